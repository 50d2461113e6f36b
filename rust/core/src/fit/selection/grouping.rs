//! Ties the columns of a training set together, as the settings' groups and `joint` ask.

use crate::Factors;
use crate::data::Columns;
use crate::penalty::Penalty;
use crate::training::TrainingSet;

/// The penalty on some of the usable columns, under a request's `factors`.
pub fn penalty(set: &TrainingSet, columns: &Columns, factors: Option<&Factors>) -> Penalty {
    let (settings, mut penalty) = (set.settings(), set.penalty(columns, factors));
    // A set with two of the classes is binomial, as if no other row had a third.
    let several = |classes| set.sample(0).classes_present(classes).len() > 2;
    let family = settings.family;
    let joint = settings.joint && family.outputs() > 1 && family.classes().is_none_or(several);
    let Some(&last) = settings.groups.iter().max() else {
        return if joint { penalty.grouped(&columns.index, true) } else { penalty };
    };
    // A column that is constant in this set counts, and one with an infinite factor does not.
    let mut sizes = vec![0f64; last as usize + 1];
    for (j, &group) in (0..).zip(&settings.groups) {
        let factor = settings.factor(j).max(factors.map_or(0.0, |factors| factors.of(j)));
        sizes[group as usize] += f64::from(factor.is_finite());
    }
    let labels: Vec<u32> = columns.index.iter().map(|&j| settings.groups[j as usize]).collect();
    for (column, &group) in penalty.columns.iter_mut().zip(&labels) {
        column.factor *= sizes[group as usize].sqrt();
    }
    penalty.grouped(&labels, joint)
}
