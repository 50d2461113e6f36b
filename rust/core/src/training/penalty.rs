//! The penalty on a training set's standardized columns: factors, units, bounds and groups.

use super::TrainingSet;
use crate::data::{Columns, Kind};
use crate::penalty::{ColumnPenalty, Penalty};
use crate::{Convention, Factors};

/// A level with under this share of the rows is scaled like one with this share. Scaled by its own
/// small deviation it would be nearly unpenalised, and would fit noise.
const RARE: f64 = 0.05;

impl TrainingSet<'_> {
    fn factor(&self, column: u32, factors: Option<&Factors>) -> f64 {
        factors.map_or_else(|| self.settings().factor(column), |factors| factors.of(column))
    }

    /// A column's standard deviation on the scale that the penalty applies to.
    pub(super) fn unit(&self, j: usize, factors: Option<&Factors>) -> f64 {
        let (settings, sd) = (self.settings(), self.scaling.sd[j]);
        if !settings.standardize {
            return sd;
        }
        let is_level = matches!(self.problem.x.kind(j), Kind::Level(_));
        let floored = is_level && self.factor(j as u32, factors) > 0.0;
        let unit = if floored { (sd / (RARE * (1.0 - RARE)).sqrt()).min(1.0) } else { 1.0 };
        match settings.convention {
            Convention::Textbook => unit * (1.0 - 1.0 / self.total_weight).sqrt(),
            _ => unit,
        }
    }

    /// The penalty on some of the usable columns, under a request's `factors`.
    pub fn penalty(&self, columns: &Columns, factors: Option<&Factors>) -> Penalty {
        let (settings, family) = (self.settings(), self.settings().family);
        let of_column = |&column: &u32| {
            let j = column as usize;
            let (mean, sd) = (self.scaling.mean[j], self.scaling.sd[j]);
            let (lower, upper) =
                settings.bounds.get(j).unwrap_or(&(f64::NEG_INFINITY, f64::INFINITY));
            ColumnPenalty {
                factor: self.factor(column, factors),
                unit: self.unit(j, factors),
                lower: lower * sd,
                upper: upper * sd,
                norm: if settings.centres() { 1.0 } else { (mean / sd).hypot(1.0) },
            }
        };
        let all = factors.map_or(&settings.penalty_factor, |factors| &factors.values);
        let least = all.iter().copied().filter(|factor| factor.is_normal()).reduce(f64::min);
        let mut penalty =
            Penalty::new(columns.index.iter().map(of_column).collect(), least.unwrap_or(1.0));

        // A set with two of the classes is binomial, as if no other row had a third.
        let joint =
            settings.joint && family.outputs() > 1 && self.classes().is_none_or(|count| count > 2);
        let Some(&highest) = settings.groups.iter().max() else {
            return if joint { penalty.grouped(&columns.index, true) } else { penalty };
        };
        // A column that is constant in this set counts, and one with an infinite factor does not.
        let mut sizes = vec![0f64; highest as usize + 1];
        for (j, &group) in (0..).zip(&settings.groups) {
            sizes[group as usize] +=
                f64::from(settings.factor(j).max(self.factor(j, factors)).is_finite());
        }
        let labels: Vec<u32> = columns.index.iter().map(|&j| settings.groups[j as usize]).collect();
        for (column, &group) in penalty.columns.iter_mut().zip(&labels) {
            column.factor *= sizes[group as usize].sqrt();
        }
        penalty.grouped(&labels, joint)
    }
}
