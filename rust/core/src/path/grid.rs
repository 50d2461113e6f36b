//! What λ means on a training set, and which values of it a path visits.

use crate::penalty::{ColumnPenalty, Penalty, Strength};
use crate::settings::Convention;

/// Lattice points per decade.
pub const DECADE: i32 = 25;
/// The first leg reaches this many points past both ends of its stretch, since the λ max of a
/// tuning run differs a little from those of its training sets.
const MARGIN: i32 = 5;
/// The fewest points below λ max in a first leg.
const FIRST_POINTS: i32 = 10;
/// Ridge starts where an elastic net with this mixing would.
pub const RIDGE_MIXING: f64 = 1e-3;
/// A path never lets the L1 strength fall further than this in one step.
const LONGEST_STEP: f64 = 0.75;

/// The λ of the lattice with index `k`: 10^(k / 25).
#[must_use]
pub fn lattice_value(k: i32) -> f64 {
    10f64.powf(f64::from(k) / f64::from(DECADE))
}

/// The meaning of λ on one training set.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Scale {
    per_lambda: Strength,
    l1_ratio: f64,
    /// The standard deviation of a Gaussian response, and 1 for other families.
    response: f64,
    /// The L1 strength at which the first penalised column enters.
    pub entry: f64,
}

/// Where a training set's own stretch of the lattice lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Lattice {
    /// The least index whose λ is at least λ max.
    pub top: i32,
    /// The points that the stretch covers below `top`, before any extension.
    pub depth: i32,
    /// The lowest index of the first leg.
    pub first_low: i32,
    /// The points in each leg below that.
    pub stride: i32,
}

/// For each penalised coordinate: its gradient at the null model, if its bounds let it move that
/// way, its unit and its factor. A block is stood for by a typical column that would enter with it.
fn null_gradients(neg_gradients: &[f64], penalty: &Penalty) -> Vec<(f64, f64, f64)> {
    let of = |neg_gradient: f64, column: &ColumnPenalty| {
        let room = if neg_gradient > 0.0 { column.upper } else { column.lower };
        (if room == 0.0 { 0.0 } else { neg_gradient.abs() }, column.unit, column.factor)
    };
    let (p, is_penalised) = (penalty.columns.len(), |term: &(f64, f64, f64)| term.2 > 0.0);
    let Some(groups) = penalty.groups.as_ref().filter(|_| !neg_gradients.is_empty()) else {
        let mut terms = Vec::with_capacity(neg_gradients.len());
        for output in neg_gradients.chunks(p.max(1)) {
            terms.extend(output.iter().zip(&penalty.columns).map(|(&at, column)| of(at, column)));
        }
        terms.retain(is_penalised);
        return terms;
    };
    let outputs = neg_gradients.len() / p;
    let block = |block: usize| {
        let columns = groups.columns(block % groups.count());
        let (mut square, root) = (0.0, (columns.len() as f64).sqrt());
        for at in groups.coordinates(block, outputs) {
            let (gradient, unit, _) =
                of(neg_gradients[at.output as usize * p + at.column as usize], penalty.of(at));
            square += (gradient * unit).powi(2);
        }
        let units = columns.iter().map(|&j| penalty.columns[j as usize].unit.powi(2)).sum::<f64>();
        let factor = penalty.columns[columns[0] as usize].factor;
        ((square / units).sqrt(), units.sqrt() / root, factor / root)
    };
    (0..groups.blocks(outputs)).map(block).filter(is_penalised).collect()
}

impl Scale {
    pub fn new(
        (convention, l1_ratio): (Convention, f64),
        (total_weight, response): (f64, f64),
        neg_gradients: &[f64],
        penalty: &Penalty,
    ) -> Self {
        let (l1, l2) = match convention {
            Convention::Glmnet => (1.0, 1.0 / response),
            Convention::Sklearn => (1.0, 1.0),
            Convention::Textbook => (0.5 / total_weight, 1.0 / total_weight),
        };
        let entry = null_gradients(neg_gradients, penalty)
            .into_iter()
            .map(|(gradient, unit, factor)| gradient * unit / factor)
            .fold(0.0, f64::max);
        let per_lambda = Strength { l1: l1 * l1_ratio, l2: l2 * (1.0 - l1_ratio) };
        Self { per_lambda, l1_ratio, response, entry }
    }

    pub fn strength(&self, lambda: f64) -> Strength {
        Strength { l1: lambda * self.per_lambda.l1, l2: lambda * self.per_lambda.l2 }
    }

    /// `None` if no column can enter, so that the null model is the answer at every λ.
    ///
    /// Among `standardized` columns only rare levels have a smaller unit. They are meant to enter
    /// late, so they add no depth. With a `stride`, the stretch is solved in short legs, so that
    /// tuning can stop on the way.
    pub fn lattice(
        &self,
        (neg_gradients, floor): (&[f64], f64),
        penalty: &Penalty,
        standardized: bool,
        stride: Option<i32>,
    ) -> Option<Lattice> {
        let gradients = null_gradients(neg_gradients, penalty);
        let steepest = gradients.iter().map(|term| term.0).fold(0.0, f64::max);
        if steepest <= floor {
            return None;
        }
        // The λ at which each part of the penalty matters to a column with a given gradient. The L2
        // part is measured against the response, so that neither end depends on any unit.
        let (mixing, ridge) = (self.l1_ratio.max(RIDGE_MIXING), self.l1_ratio < RIDGE_MIXING);
        let l2_reach = (1.0 - self.l1_ratio) / (mixing * self.response * self.per_lambda.l2);
        let by_l1 =
            |gradient: f64, unit: f64, factor: f64| gradient * unit / (factor * self.per_lambda.l1);
        let by_l2 =
            |gradient: f64, unit: f64, factor: f64| gradient * unit * unit / factor * l2_reach;
        let largest_unit = gradients.iter().map(|term| term.1).fold(0.0, f64::max);
        let (mut highest, mut lowest) = (0f64, f64::INFINITY);
        for (gradient, unit, factor) in gradients {
            let enters =
                if ridge { by_l2(gradient, unit, factor) } else { by_l1(gradient, unit, factor) };
            highest = highest.max(enters);
            let unit = if standardized { largest_unit } else { unit };
            // `min` passes over the NaN of a part that is absent.
            lowest = lowest.min(by_l1(steepest, unit, factor)).min(by_l2(steepest, unit, factor));
        }
        let points = |ratio: f64| ratio.log10() * f64::from(DECADE);
        let unevenness = points(highest / lowest).round().clamp(0.0, f64::from(40 * DECADE)) as i32;
        let (top, depth) =
            (points(highest).ceil() as i32, unevenness + DECADE * if ridge { 6 } else { 2 });
        // Short legs end on multiples of their length, where those of other training sets do.
        // Whether ridge should go further up is judged on its first decade, so it begins with two.
        let first = if ridge { 2 * DECADE } else { FIRST_POINTS };
        let (first_low, stride) = match stride {
            Some(stride) => ((top - first).div_euclid(stride) * stride, stride),
            None => (top - depth - MARGIN, DECADE),
        };
        Some(Lattice { top, depth, first_low, stride })
    }

    /// The strengths to solve, from the strength `from`, and the position of each of `lambdas`
    /// among them. Long steps get stops in between, since a path is quicker than a leap.
    pub fn schedule(&self, from: Strength, lambdas: &[f64]) -> (Vec<Strength>, Vec<usize>) {
        let (mut strengths, mut positions, mut l1) = (Vec::new(), Vec::new(), from.l1);
        for &lambda in lambdas {
            let goal = self.strength(lambda);
            l1 = l1.min(self.entry);
            while self.per_lambda.l1 > 0.0 && l1 * LONGEST_STEP > goal.l1.max(1e-5 * self.entry) {
                l1 *= LONGEST_STEP;
                strengths.push(self.strength(l1 / self.per_lambda.l1));
            }
            positions.push(strengths.len());
            strengths.push(goal);
            l1 = goal.l1;
        }
        (strengths, positions)
    }
}

impl Lattice {
    /// The indices of a leg, descending. A path is solved in whole legs, each from the end of the
    /// one before, so that its value at a λ does not depend on how much of it was asked for.
    /// Leg 0 starts above λ max, later legs go down, and negative ones go up a decade each.
    pub fn leg(self, leg: i32) -> impl Iterator<Item = i32> + Clone {
        let (high, low) = (self.top + MARGIN, self.first_low);
        let indices = match leg {
            0 => low..=high,
            1.. => low - leg * self.stride..=low - (leg - 1) * self.stride - 1,
            _ => high - (leg + 1) * DECADE + 1..=high - leg * DECADE,
        };
        indices.rev()
    }
}
