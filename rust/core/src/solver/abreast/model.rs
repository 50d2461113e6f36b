//! The quadratic models of a loss at `POINTS` penalties, and sweeps that step in all of them at once.
//!
//! Each is the model of [`descent`](crate::solver::descent), in the change δ from a point whose
//! gradient is exact, and in units where its weights sum to 1 and its first steps are about 1.

use std::array::from_fn;

use super::Strengths;
use super::members::{Known, LONG, Members};
use crate::kernels::{Abreast, GappedColumn, ModelRow, POINTS, larger, smaller, vectorized};
use crate::objective::Sums;
use crate::penalty::Accuracy;
use crate::solver::descent::shuffle;
use crate::{Control, Result};

/// Steps go this much of the way to the minimum. With momentum, 1.3 can diverge.
const RELAXATION: f64 = 1.1;
/// A column of one entry sits out the short sweeps once it moves by less than this share of the target.
const CALM: f32 = 0.1;
/// What a step costs beside its column, in entries.
const STEP: usize = 8;
/// After this many sweeps in one direction, momentum adds half of the last.
const LAG: f32 = 3.0;
/// Correlated columns crawl in a fixed order, but momentum needs one sweep to be like the next.
const SHUFFLE_EVERY: usize = 4;

type Singles = Abreast<f32>;

/// How far to take each point.
pub struct Aim {
    pub accuracy: Accuracy,
    /// The scale of its tolerance, and the multiple of its limits to aim at.
    pub scales: Abreast,
    pub target: Abreast,
    /// Its largest violation, or 0 if it is to stay where it is.
    pub largest: Abreast,
}

/// A member's part in the models, in the units of its packed column.
#[repr(C, align(32))]
struct Coefficient {
    delta: Singles,
    /// The δ that makes the coefficient zero.
    zero: Singles,
    /// The penalised negative gradient at δ = 0, for a positive and a negative coefficient.
    rising: Singles,
    falling: Singles,
    /// 1 / the curvature that steps assume, and that curvature less the ridge.
    inverse: Singles,
    curvature: Singles,
    /// What turns a step into the violation that caused it, as a multiple of its target.
    gauge: Singles,
    mean: Singles,
    column: GappedColumn,
    bounds: [f32; 2],
}

#[inline(always)]
fn most(a: Singles, b: Singles) -> Singles {
    from_fn(|m| if a[m] > b[m] { a[m] } else { b[m] })
}

#[inline(always)]
fn least(a: Singles, b: Singles) -> Singles {
    from_fn(|m| if a[m] < b[m] { a[m] } else { b[m] })
}

impl Coefficient {
    /// The δ that take it to each bound.
    #[inline(always)]
    fn room(&self, per_unit: Singles) -> [Singles; 2] {
        let [lower, upper] = self.bounds;
        [
            from_fn(|m| lower * per_unit[m] + self.zero[m]),
            from_fn(|m| upper * per_unit[m] + self.zero[m]),
        ]
    }
}

/// What the models were when the last sweep but one ended.
struct Momentum {
    /// Each δ then, and when the last sweep began.
    deltas: Vec<[Singles; 2]>,
    changes: Vec<Singles>,
    level: Singles,
    /// The sweeps in a row that have gone on in the direction of the one before.
    streak: Singles,
}

/// `now`, carried on by a `share` of its change from `before`, which becomes `now`.
#[inline(always)]
fn carried(now: Singles, before: &mut Singles, share: Singles) -> Singles {
    let before = std::mem::replace(before, now);
    from_fn(|m| now[m] + share[m] * (now[m] - before[m]))
}

pub struct Models<'m, 'a> {
    rows: &'m mut [ModelRow],
    members: &'m mut Members<'a>,
    coefficients: Vec<Coefficient>,
    /// The weighted mean of the change in η, which the intercept takes back if `centring` is 1.
    level: Singles,
    centring: f32,
    /// The intercept's step if nothing else moved.
    shift: Abreast,
    /// 1 / the size of each point's first steps, and whether it takes any.
    per_unit: Singles,
    moves: Abreast<bool>,
}

impl<'m, 'a> Models<'m, 'a> {
    /// `rows` have their weights, and `members` their gradients.
    pub fn new(
        rows: &'m mut [ModelRow],
        members: &'m mut Members<'a>,
        (Strengths { l1, l2, .. }, sums): (Strengths, &Sums),
        Aim { accuracy, scales, target, largest }: Aim,
        centred: bool,
    ) -> Self {
        let (per_weight, moves) = (sums.weights.map(f64::recip), largest.map(|size| size > 0.0));
        let per_unit =
            from_fn(|m| if moves[m] { (sums.weights[m] / largest[m]) as f32 } else { 1.0 });
        let (centring, moving) = (f64::from(centred), moves.map(f64::from));
        let scale: Abreast = from_fn(|m| f64::from(per_unit[m]) * per_weight[m] * moving[m]);
        let pull = sums.residuals.map(|sum| f64::from(members.has_intercept) * sum);
        let mut coefficients = Vec::with_capacity(members.columns());
        let Members { store, known, list, b, neg_gradient, .. } = &*members;
        let columns = list[..members.columns()].iter().zip(&b[..]).zip(&neg_gradient[..]);
        vectorized!({
            for row in rows.iter_mut() {
                let weight: Singles = from_fn(|m| row.weight[m] * per_weight[m] as f32);
                // Smaller ones would make subnormal products, which are slow.
                let weight = from_fn(|m| if weight[m] > 1e-20 { weight[m] } else { 0.0 });
                *row = ModelRow { weight, change: [0.0; POINTS] };
            }
            for ((&k, b), neg_gradient) in columns {
                let Known { term, entries: column, constant, .. } = known[k as usize];
                let ([mean, square], unit) = (store.get(column).moments(rows), column.unit);
                let (wide, per): (Abreast, f64) = (from_fn(|m| mean[m].into()), 1.0 / unit);
                let descent: Abreast = from_fn(|m| {
                    neg_gradient[m] - l2[m] * term.l2 * b[m] - pull[m] * (wide[m] * unit + constant)
                });
                let ridge: Abreast = from_fn(|m| l2[m] * per_weight[m] * (term.l2 * per * per));
                let total: Abreast = from_fn(|m| {
                    let square = f64::from(square[m]);
                    let spread = larger(square - centring * wide[m] * wide[m], 1e-5 * square);
                    larger(spread + ridge[m], 1e-10) * (1.0 / RELAXATION)
                });
                let allowed: Abreast = from_fn(|m| term.limit(accuracy, scales[m]) * target[m]);
                coefficients.push(Coefficient {
                    delta: [0.0; POINTS],
                    zero: from_fn(|m| -((b[m] * unit) as f32) * per_unit[m]),
                    rising: from_fn(|m| ((descent[m] - l1[m] * term.l1) * scale[m] * per) as f32),
                    falling: from_fn(|m| ((descent[m] + l1[m] * term.l1) * scale[m] * per) as f32),
                    inverse: from_fn(|m| moving[m] as f32 / total[m] as f32),
                    curvature: from_fn(|m| (total[m] - ridge[m]) as f32),
                    gauge: from_fn(|m| {
                        smaller(total[m] * unit / (scale[m] * allowed[m]), 1e30) as f32
                    }),
                    mean,
                    column,
                    bounds: [(term.lower * unit) as f32, (term.upper * unit) as f32],
                });
            }
        });
        let (shift, centring) = (from_fn(|m| pull[m] * per_weight[m]), centring as f32);
        Self { rows, members, coefficients, level: [0.0; POINTS], centring, shift, per_unit, moves }
    }

    /// Steps once in each of `order`, and leaves in `restless` those that moved by enough to repay
    /// another step. Returns the worst violation as a multiple of its target, and the work.
    fn sweep(&mut self, order: &[u32], restless: &mut Vec<u32>) -> (f32, usize) {
        let (rows, coefficients) = (&mut self.rows[..], &mut self.coefficients[..]);
        let (centring, per_unit, start) = (self.centring, self.per_unit, self.level);
        restless.resize(order.len(), 0);
        let (store, out) = (&self.members.store, &mut restless[..]);
        let calm = CALM / (STEP + 1) as f32;
        let (level, worst, count, work) = vectorized!(move || {
            let (mut level, mut worst, mut count, mut work) = (start, [0.0; POINTS], 0, 0);
            for &j in order {
                let at = &mut coefficients[j as usize];
                let column = store.get(at.column);
                let product = column.dot(rows);
                let rest: Singles = from_fn(|m| {
                    (at.curvature[m] * at.delta[m] - product[m]) + at.mean[m] * level[m]
                });
                let rising = from_fn(|m| (at.rising[m] + rest[m]) * at.inverse[m]);
                let falling = from_fn(|m| (at.falling[m] + rest[m]) * at.inverse[m]);
                let mut delta = least(most(at.zero, rising), falling);
                if at.bounds != [f32::NEG_INFINITY, f32::INFINITY] {
                    let [lower, upper] = at.room(per_unit);
                    delta = least(most(delta, lower), upper);
                }
                let steps: Singles = from_fn(|m| delta[m] - at.delta[m]);
                at.delta = delta;
                column.add(steps, rows);
                level = from_fn(|m| level[m] + steps[m] * (centring * at.mean[m]));

                let (ratios, cost) =
                    (from_fn(|m| steps[m].abs() * at.gauge[m]), at.column.len() + STEP);
                (worst, work) = (most(ratios, worst), work + cost);
                out[count] = j;
                let bar = calm * cost as f32;
                count += usize::from(ratios.iter().fold(false, |any, &ratio| any | (ratio > bar)));
            }
            (level, worst, count, work)
        });
        self.level = level;
        restless.truncate(count);
        (worst.into_iter().fold(0.0, f32::max), work)
    }

    /// Moves the members until every violation is about its target, or `budget` sweeps are spent, and
    /// returns those spent. After each full sweep come short ones, for twice its work. The slowest
    /// directions are among rare columns that share their rows, and those are cheap to visit again.
    pub fn minimise(mut self, budget: f64, control: &Control) -> Result<f64> {
        let mut all: Vec<u32> = (0..self.coefficients.len() as u32).collect();
        let long = self.coefficients.partition_point(|at| at.column.len() < LONG);
        let (mut restless, mut next, mut momentum) = (Vec::new(), Vec::new(), None);
        let (mut spent, mut seed) = (0.0, budget.to_bits());
        for count in 0.. {
            control.check()?;
            if count % SHUFFLE_EVERY == 0 {
                shuffle(&mut all[long..], &mut seed);
            }
            let (first, whole) = self.sweep(&all, &mut restless);
            let (mut worst, mut work) = (first, whole);
            while worst > 1.0 && work < 3 * whole {
                let more;
                (worst, more) = self.sweep(&restless, &mut next);
                std::mem::swap(&mut restless, &mut next);
                work += more;
            }
            spent += work as f64 / whole.max(1) as f64;
            if first <= 1.0 || spent >= budget || whole == 0 {
                break;
            }
            match &mut momentum {
                Some(momentum) => self.carry(momentum),
                None => momentum = Some(self.at_rest()),
            }
        }
        self.finish();
        Ok(spent)
    }

    fn at_rest(&self) -> Momentum {
        Momentum {
            deltas: self.coefficients.iter().map(|at| [at.delta; 2]).collect(),
            changes: self.rows.iter().map(|row| row.change).collect(),
            level: self.level,
            streak: [0.0; POINTS],
        }
    }

    /// Nesterov's step: goes on in the direction of the last sweep, and further the longer that has
    /// held. The rows move with it in one pass. Only a coefficient that stops at zero or a bound
    /// needs its column.
    fn carry(&mut self, Momentum { deltas, changes, level, streak }: &mut Momentum) {
        let (rows, store, per_unit) = (&mut self.rows[..], &self.members.store, self.per_unit);
        vectorized!({
            let mut agreement = [0.0; POINTS];
            for (at, [ended, began]) in self.coefficients.iter().zip(&*deltas) {
                let along = |m: usize| (at.delta[m] - ended[m]) * (at.delta[m] - began[m]);
                agreement = from_fn(|m| agreement[m] + at.curvature[m] * along(m));
            }
            *streak = from_fn(|m| if agreement[m] > 0.0 { streak[m] + 1.0 } else { 0.0 });
            let share: Singles = from_fn(|m| streak[m] / (streak[m] + LAG));
            for (row, before) in rows.iter_mut().zip(changes) {
                row.change = carried(row.change, before, share);
            }
            self.level = carried(self.level, level, share);
            for (at, [ended, began]) in self.coefficients.iter_mut().zip(deltas) {
                let ([lower, upper], Coefficient { delta, zero, .. }) = (at.room(per_unit), &*at);
                let lower = from_fn(|m| if delta[m] >= zero[m] { zero[m] } else { lower[m] });
                let upper = from_fn(|m| if delta[m] <= zero[m] { zero[m] } else { upper[m] });
                let ahead = carried(at.delta, ended, share);
                at.delta = least(most(ahead, lower), upper);
                *began = at.delta;
                let steps: Singles = from_fn(|m| at.delta[m] - ahead[m]);
                if steps.iter().fold(false, |any, &step| any | (step != 0.0)) {
                    store.get(at.column).add(steps, rows);
                    let pull = at.mean.map(|mean| self.centring * mean);
                    self.level = from_fn(|m| self.level[m] + steps[m] * pull[m]);
                }
            }
        });
    }

    fn finish(self) {
        let Self { members: Members { known, list, b, before, .. }, per_unit, moves, .. } = self;
        let units = per_unit.map(|per_unit| 1.0 / f64::from(per_unit));
        let mut shift: Abreast = from_fn(|m| self.shift[m] - f64::from(self.level[m]) * units[m]);
        before.clear();
        before.extend_from_slice(b);
        vectorized!({
            for ((at, &k), b) in self.coefficients.iter().zip(&*list).zip(&mut b[..]) {
                let Known { term, constant, .. } = &known[k as usize];
                let ([lower, upper], per) = (at.room(per_unit), 1.0 / at.column.unit);
                let new: Abreast = from_fn(|m| {
                    let delta = at.delta[m];
                    let new = b[m] + f64::from(delta) * units[m] * per;
                    let new = if delta == lower[m] { term.lower } else { larger(new, term.lower) };
                    let new = if delta == upper[m] { term.upper } else { smaller(new, term.upper) };
                    let new = if delta == at.zero[m] { 0.0 } else { new };
                    if moves[m] { new } else { b[m] }
                });
                shift = from_fn(|m| shift[m] - (new[m] - b[m]) * constant);
                *b = new;
            }
        });
        if let Some(intercept) = b.get_mut(self.coefficients.len()) {
            *intercept = from_fn(|m| intercept[m] + if moves[m] { shift[m] } else { 0.0 });
        }
    }
}
