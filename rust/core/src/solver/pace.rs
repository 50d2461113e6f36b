//! Which solver is quicker, judged from the shape of the working set and the sweeps taken so far.
//!
//! Costs are counted in dense elements read, never in time, so the choice is a function of the
//! training set alone. The constants were fitted on the benchmarks' wide, sparse and large jobs.

use super::WorkingSet;
use crate::objective::Hessian;
use crate::penalty::Strength;
use crate::settings::Method;

/// The evaluations that Newton's method makes with a diagonal in place of a factor.
const DIAGONAL_EVALUATIONS: f64 = 14.0;
/// The share of a factor's cost that keeping it up takes at each penalty.
const TURNOVER: f64 = 0.06;
/// The evaluations that Newton steps with a factor, and descent, take at a penalty: on a quadratic,
/// and on any other loss.
const NEWTON_EVALUATIONS: [f64; 2] = [1.5, 2.5];
const DESCENT_EVALUATIONS: [f64; 2] = [1.3, 2.7];
/// What a step of descent costs beside its column. Those on dense columns wait for each other.
const DENSE_STEP: f64 = 350.0;
const SPARSE_STEP: f64 = 40.0;
/// A sweep is in single precision and in cache, and costs this share of an evaluation.
const SWEEP: f64 = 0.3;
/// Descent gives up after this many sweeps at one penalty, however dear a factor is.
const MOST_SWEEPS: f64 = 300.0;

#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Pace {
    forced: Option<Method>,
    descends: bool,
    /// The sweeps that descent is expected to take at a penalty.
    sweeps: f64,
    /// How much more descent has lately cost than Newton steps would have.
    regret: f64,
    /// The penalties that a new factor would serve, since none is kept between legs.
    pub horizon: usize,
}

/// What one penalty is expected to cost.
struct Forecast {
    newton: f64,
    /// The price of changing to Newton steps.
    factor: f64,
    /// For descent: its evaluations, and each sweep.
    evaluations: f64,
    sweep: f64,
}

impl Forecast {
    fn new(set: &WorkingSet, horizon: usize) -> Self {
        let all = set.coordinates.len() as f64;
        let k = set.current.b.iter().filter(|&&b| b != 0.0).count() as f64;
        let (evaluation, entry) = (set.costs.evaluation as f64, set.costs.hessian_entry as f64);
        let varies = set.objective.hessian() == Hessian::Varying;
        // An L2 part changes the Hessian from one penalty to the next.
        let steps = NEWTON_EVALUATIONS[usize::from(varies || set.strength.l2 > 0.0)];
        let rounds = DESCENT_EVALUATIONS[usize::from(varies)];
        let dense = evaluation > all * set.costs.rows as f64;
        let latency = if dense { DENSE_STEP } else { SPARSE_STEP };
        let factor = k * (k * entry / 2.0 + set.costs.hessian_column as f64) + k.powi(3) / 6.0;
        let turnover = TURNOVER + 1.0 / horizon.max(4) as f64;
        let newton =
            (turnover * factor + steps * evaluation).min(DIAGONAL_EVALUATIONS * evaluation);
        Self {
            newton,
            // Newton's method goes without a factor that would cost more than this.
            factor: factor.min(2.0 * DIAGONAL_EVALUATIONS * evaluation),
            evaluations: rounds * evaluation,
            // A sweep is over the nonzero coordinates and a few more.
            sweep: SWEEP * evaluation * (k + 1.0) / (all + 1.0) + k * latency,
        }
    }
}

impl Pace {
    pub fn new(forced: Option<Method>) -> Self {
        Self { forced, descends: false, sweeps: 6.0, regret: 0.0, horizon: usize::MAX }
    }

    pub fn forced(&self) -> Option<Method> {
        self.forced
    }

    /// If descent is to solve the next penalty, the sweeps that it may take before it gives up.
    pub(super) fn budget_for_descent(&mut self, set: &mut WorkingSet) -> Option<f64> {
        // With no penalty there may be no finite optimum, which only Newton steps can show.
        let suits = set.strength != Strength::default()
            && set.objective.hessian() != Hessian::ConstantDiagonal
            && set.objective.rows().is_some();
        if !suits || self.forced.is_some() {
            return (suits && self.forced == Some(Method::Descent)).then_some(1e9);
        }
        // Ridge has no zeros to find, and quasi-Newton steps on it are conjugate gradients.
        if set.strength.l1 == 0.0 {
            return None;
        }
        let cost = Forecast::new(set, self.horizon);
        // Leaving a factor behind must be worth making it again.
        self.descends |= cost.evaluations + self.sweeps * cost.sweep < 0.8 * cost.newton;
        let affordable = (cost.newton + cost.factor - self.regret) / cost.sweep;
        self.descends
            .then(|| affordable.clamp(4.0 * self.sweeps, MOST_SWEEPS.max(4.0 * self.sweeps)))
    }

    /// Notes that descent took `sweeps`, and returns whether its result stands.
    pub(super) fn record(&mut self, set: &WorkingSet, sweeps: f64, finished: bool) -> bool {
        let cost = Forecast::new(set, self.horizon);
        self.regret = (self.regret + cost.evaluations + sweeps * cost.sweep - cost.newton).max(0.0);
        self.sweeps =
            if finished { self.sweeps.midpoint(sweeps) } else { sweeps.max(2.0 * self.sweeps) };
        // As in ski rental, a factor is bought once going without has cost as much as it does.
        if !finished || self.regret > cost.factor {
            (self.descends, self.regret) = (false, 0.0);
        }
        finished || self.forced.is_some()
    }
}
