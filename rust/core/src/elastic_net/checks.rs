//! Checks the values that [`Problem`](crate::Problem) takes on trust.

use std::fmt::Debug;

use crate::error::require;
use crate::{ClassWeight, Error, Family, Matrix, Outcomes, Result, Settings};

pub fn length(name: &str, len: usize, allowed: &[usize]) -> Result<()> {
    if allowed.contains(&len) {
        return Ok(());
    }
    let allowed: Vec<_> = allowed.iter().map(usize::to_string).collect();
    Err(Error::Invalid(format!("{name} has {len} values, but needs {}", allowed.join(" or "))))
}

/// Names the first of `values` that is not as `wanted`.
pub fn each<T: Copy + Debug>(
    name: &str,
    values: &[T],
    wanted: &str,
    holds: impl Fn(T) -> bool,
) -> Result<()> {
    values.iter().position(|&value| !holds(value)).map_or(Ok(()), |at| {
        Err(Error::Invalid(format!("{name}[{at}] is {:?}, but must be {wanted}", values[at])))
    })
}

fn is_weight(value: f64) -> bool {
    (0.0..f64::INFINITY).contains(&value)
}

pub fn settings(settings: &Settings, width: usize) -> Result<()> {
    let Settings { family, penalty_factor, bounds, groups, .. } = settings;
    match *family {
        Family::MultiTask { responses } => require(responses > 0, "responses must be 1 or more"),
        Family::Multinomial { classes } => require(classes > 1, "classes must be 2 or more"),
        Family::Tweedie { power } => require(is_weight(power - 1.0), "power must be 1 or more"),
        Family::NegativeBinomial { theta } => {
            require(theta > 0.0 && theta.is_finite(), "theta must be positive and finite")
        }
        Family::Gaussian | Family::Binomial | Family::Cox { .. } => Ok(()),
    }?;
    length("penalty_factor", penalty_factor.len(), &[0, width])?;
    length("bounds", bounds.len(), &[0, width])?;
    length("groups", groups.len(), &[0, width])?;
    each("penalty_factor", penalty_factor, "0 or more", |factor| factor >= 0.0)?;
    each("bounds", bounds, "a range that holds 0", |(low, high)| low <= 0.0 && 0.0 <= high)?;
    each("groups", groups, "below the number of columns", |group| (group as usize) < width)?;
    let mut of_group = vec![None; groups.len()];
    let mut pairs = groups.iter().zip(penalty_factor).filter(|(_, factor)| factor.is_finite());
    let shared = pairs.all(|(&group, v)| *of_group[group as usize].get_or_insert(v) == v);
    require(shared, "the columns of a group must have one penalty_factor, or infinity")?;
    if let Some(weight) = &settings.class_weight {
        require(family.classes().is_some(), "class_weight is only for classes")?;
        if let ClassWeight::Given(weights) = weight {
            length("class_weight", weights.len(), family.classes().as_slice())?;
            each("class_weight", weights, "finite and positive", |w| w > 0.0 && w.is_finite())?;
        }
    }
    Ok(())
}

pub fn shapes(family: Family, x: &Matrix, outcomes: &Outcomes, folds: &[u32]) -> Result<()> {
    let n = x.rows();
    require(n > 0 && x.columns() > 0, "X must have rows and columns")?;
    let lengths = if family.is_cox() { vec![2 * n, 4 * n] } else { vec![n * family.responses()] };
    length("y", outcomes.y.len(), &lengths)?;
    outcomes.weights.map_or(Ok(()), |weights| length("weights", weights.len(), &[n]))?;
    let offsets = [n * family.outputs()];
    outcomes.offset.map_or(Ok(()), |offset| length("offset", offset.len(), &offsets))?;
    length("folds", folds.len(), &[n])?;
    each("folds", folds, "below the number of rows", |fold| (fold as usize) < n)
}

pub fn predictors(x: &Matrix, imputes: bool) -> Result<()> {
    let audit = x.audit();
    let refuse = |counts: &[u32], fault: &str| {
        let first = counts.iter().position(|&count| count > 0);
        first.map_or(Ok(()), |j| Err(Error::Invalid(format!("column {j} of X has {fault}"))))
    };
    refuse(&audit.infinite, "an infinite value; make it finite, or NaN to impute it")?;
    if imputes {
        Ok(())
    } else {
        refuse(&audit.missing, "a NaN; set settings.impute before fitting")
    }
}

pub fn outcomes(family: Family, outcomes: &Outcomes, n: usize) -> Result<()> {
    let Outcomes { y, weights, offset } = *outcomes;
    each("offset", offset.unwrap_or_default(), "finite", f64::is_finite)?;
    each("weights", weights.unwrap_or_default(), "finite and not negative", is_weight)?;
    require(weights.is_none_or(|all| all.iter().any(|&w| w > 0.0)), "weights must not all be 0")?;
    match family {
        Family::Gaussian | Family::MultiTask { .. } => each("y", y, "finite", f64::is_finite),
        Family::Binomial => each("y", y, "from 0 to 1", |y| (0.0..=1.0).contains(&y)),
        Family::Multinomial { classes } => {
            let is_code = |y: f64| (0.0..classes as f64).contains(&y) && y.fract() == 0.0;
            each("y", y, "a class, counting from 0", is_code)
        }
        Family::Tweedie { power: 2.0.. } => {
            each("y", y, "finite and positive", |y| y > 0.0 && y.is_finite())
        }
        Family::Tweedie { .. } | Family::NegativeBinomial { .. } => {
            each("y", y, "finite and not negative", is_weight)
        }
        Family::Cox { .. } => {
            let part = |k: usize| y.chunks(n).nth(k).unwrap_or_default();
            each("time", part(0), "finite", f64::is_finite)?;
            each("event", part(1), "0 or 1", |event| event == 0.0 || event == 1.0)?;
            let spans: Vec<_> = part(2).iter().zip(part(0)).collect();
            each("(start, time)", &spans, "ascending", |(start, time)| start < time)?;
            each("stratum", part(3), "finite", f64::is_finite)
        }
    }
}
