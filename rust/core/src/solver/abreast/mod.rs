//! Coordinate descent on sparse columns at up to `POINTS` penalties abreast.
//!
//! A step on a sparse column is a chain of single loads, which a vector instruction makes for eight
//! points at little more cost. Each starts from the path extrapolated to its penalty, and the
//! furthest takes about twice the sweeps that a single step down the path would.
//!
//! A round evaluates every column exactly, which both tests the points and finds the columns to sweep.

mod members;
mod model;

use std::array::from_fn;

use members::Members;
use model::{Aim, Models};

use super::{Point, Solution};
use crate::kernels::{Abreast, Buffer, ModelRow, POINTS, larger, vectorized, zeros};
use crate::objective::{Coordinate, EntryWise, Sums};
use crate::penalty::{Accuracy, Penalty, Strength};
use crate::{Control, Result};

/// The share of its violation that a round aims at. More would be spent before all columns are in.
const SWEPT_TO: f64 = 0.025;
/// Nor does it aim at less than this share of the limit.
const INSIDE: f64 = 0.8;
/// Points that take more evaluations are left to the solver that takes one penalty at a time.
const MOST_ROUNDS: usize = 14;
/// So are those that take more sweeps than a factor of the Hessian would cost, within these limits.
const COLUMNS_PER_SWEEP: f64 = 8.0;
const SWEEPS: [f64; 2] = [40.0, 300.0];

/// Each point's penalty. Spare points repeat the last.
#[derive(Clone, Copy)]
struct Strengths {
    l1: Abreast,
    l2: Abreast,
    count: usize,
}

impl Strengths {
    fn new(all: &[Strength]) -> Self {
        let at = |m: usize| all[m.min(all.len() - 1)];
        Self { l1: from_fn(|m| at(m).l1), l2: from_fn(|m| at(m).l2), count: all.len() }
    }

    #[inline(always)]
    fn at(&self, m: usize) -> Strength {
        Strength { l1: self.l1[m], l2: self.l2[m] }
    }
}

pub struct SolverAbreast<'a> {
    objective: &'a dyn EntryWise,
    control: &'a Control,
    members: Members<'a>,
    strengths: Strengths,
    residuals: Buffer<Abreast>,
    rows: Buffer<ModelRow>,
}

impl<'a> SolverAbreast<'a> {
    /// Starts from the `latest` solution, and the `earlier` one before it. `coordinates` are those
    /// of the latest, the unpenalised ones and the intercept, sorted.
    pub fn new(
        (objective, penalty, control): (&'a dyn EntryWise, &'a Penalty, &'a Control),
        coordinates: &[Coordinate],
        [earlier, latest]: [(&Point, Strength); 2],
    ) -> Self {
        Self {
            objective,
            control,
            members: Members::new((objective, penalty), coordinates, [earlier.0, latest.0]),
            strengths: Strengths::new(&[earlier.1, latest.1]),
            residuals: zeros(objective.height() + 1),
            rows: zeros(objective.height()),
        }
    }

    /// The solutions at the first of `strengths`: all of them, unless it gives up.
    pub fn solve(&mut self, strengths: &[Strength], accuracy: Accuracy) -> Result<Vec<Solution>> {
        self.extrapolate(strengths);
        // What each point's next step must bring its objective under.
        let (mut ceilings, mut spent) = ([f64::MAX; POINTS], 0.0);
        // Each point's KKT ratio and rounds, once it has passed.
        let mut passed = [None; POINTS];
        for round in 0..=MOST_ROUNDS.min(accuracy.max_iter) {
            self.control.check()?;
            let Some((sums, values, scales)) = self.evaluate(&ceilings) else { continue };
            self.members.enlist((&self.residuals, sums.residuals), self.strengths.l1);
            let [ratios, largest] = self.violations(accuracy, scales);
            let tolerated = self.rows.len().max(256) as f64 * f64::EPSILON;
            for m in 0..POINTS {
                passed[m] = passed[m].or((ratios[m] <= 1.0).then_some((ratios[m], round)));
                let ceiling = values[m] + tolerated * values[m].abs().max(sums.weights[m]);
                ceilings[m] = if passed[m].is_some() { f64::MAX } else { ceiling };
            }
            let allowed = self.members.columns() as f64 / COLUMNS_PER_SWEEP;
            let budget = allowed.clamp(SWEEPS[0], SWEEPS[1]) - spent;
            if passed.iter().all(Option::is_some) || budget <= 0.0 {
                break;
            }
            let aim = Aim {
                accuracy,
                scales,
                target: ratios.map(|ratio| (SWEPT_TO * ratio).max(INSIDE)),
                largest: from_fn(|m| if passed[m].is_some() { 0.0 } else { largest[m] }),
            };
            let centred = self.objective.is_centred();
            let models = Models::new(
                &mut self.rows,
                &mut self.members,
                (self.strengths, &sums),
                aim,
                centred,
            );
            spent += models.minimise(budget, self.control)?;
        }
        let passed: Vec<_> = passed[..strengths.len()].iter().map_while(|&found| found).collect();
        let solution = |(point, (kkt_ratio, iterations))| Solution { point, kkt_ratio, iterations };
        Ok(self.members.points(passed.len()).into_iter().zip(passed).map(solution).collect())
    }

    /// Carries the path on in a straight line to `strengths`.
    fn extrapolate(&mut self, strengths: &[Strength]) {
        let Strengths { l1, count, .. } = self.strengths;
        let (base, last) = (count.saturating_sub(2), count - 1);
        self.strengths = Strengths::new(strengths);
        let reach = self.strengths.l1.map(|to| (l1[last] - to) / (l1[base] - l1[last]));
        let sound =
            |reach: f64| if (0.0..3.0 * POINTS as f64).contains(&reach) { reach } else { 0.0 };
        self.members.extrapolate([base, last], reach.map(sound));
    }

    /// Finds the residuals and weights. Returns their sums, each point's objective and the scale of its
    /// tolerance. If an objective is not under its ceiling, that point's step is halved instead.
    fn evaluate(&mut self, ceilings: &Abreast) -> Option<(Sums, Abreast, Abreast)> {
        let (members, strengths) = (&self.members, self.strengths);
        let terms = (&members.labels()[..], &members.b[..]);
        let sums = self.objective.evaluate(terms, &mut self.residuals, &mut self.rows);
        let (values, sizes) = vectorized!({
            let (mut values, mut sizes) = (sums.losses, [0.0; POINTS]);
            for (&k, b) in members.list.iter().zip(&members.b[..]) {
                let term = &members.known[k as usize].term;
                values = from_fn(|m| values[m] + term.value(strengths.at(m), b[m]));
                sizes = from_fn(|m| larger(b[m].abs() * term.size, sizes[m]));
            }
            (values, sizes)
        });
        // The sweeps' single precision must have the range for the weights.
        let sound = |m: usize| values[m] <= ceilings[m] && sums.weights[m] < 1e30;
        let failed = from_fn(|m| !(sound(m) && sums.residuals[m].abs() < 1e200));
        if failed.contains(&true) {
            self.members.halve(failed);
            return None;
        }
        Some((sums, values, from_fn(|m| strengths.l1[m] + strengths.l2[m] * sizes[m])))
    }

    /// Each point's worst violation as a multiple of its limit, and its largest.
    fn violations(&self, accuracy: Accuracy, scales: Abreast) -> [Abreast; 2] {
        let (Members { list, known, b, neg_gradient, .. }, strengths) =
            (&self.members, self.strengths);
        vectorized!({
            let [mut ratios, mut largest] = [[0.0; POINTS]; 2];
            for ((&k, b), neg_gradient) in list.iter().zip(&b[..]).zip(&neg_gradient[..]) {
                let term = &known[k as usize].term;
                let found: Abreast =
                    from_fn(|m| term.violation(strengths.at(m), b[m], neg_gradient[m]).abs());
                ratios = from_fn(|m| larger(found[m] / term.limit(accuracy, scales[m]), ratios[m]));
                largest = from_fn(|m| larger(found[m], largest[m]));
            }
            [ratios, largest]
        })
    }
}
