//! The quadratic model of a loss in the coefficients of one output.
//!
//! It is kept in units where the weights sum to 1 and the first steps are about 1 in size, so that
//! single precision has the range for it.

use super::sweep::{Coefficient, Quadratic, Term, sweep, take_steps};
use crate::kernels::{Packed, larger, sum, zeros};
use crate::objective::RowWise;
use crate::penalty::Terms;
use crate::solver::working_set::WorkingSet;

/// A coordinate that moved by less than this share of the target sits out the next short sweeps.
const CALM: f64 = 0.3;

pub struct Output {
    pub quadratic: Quadratic,
    coefficients: Vec<Coefficient>,
    /// The position in the working set of each packed coordinate, and of the intercept.
    pub positions: Vec<usize>,
    pub intercept: Option<usize>,
    /// The sum of the weights.
    pub weight: f64,
    /// The intercept's step if nothing else moved.
    pub shift: f64,
    /// The work of one sweep over all its coordinates.
    pub work: usize,
    /// All its coordinates, the dense ones first, and the state of the generator that shuffles those.
    all: Vec<u32>,
    seed: u64,
    lists: [Vec<u32>; 2],
}

/// Shuffles the dense ones of `coordinates`, which come first.
fn shuffle(coordinates: &mut [u32], terms: &[Term], seed: &mut u64) {
    let dense = coordinates.partition_point(|&k| terms[k as usize].column.is_dense());
    super::shuffle(&mut coordinates[..dense], seed);
}

impl Output {
    pub fn new() -> Self {
        let quadratic = Quadratic {
            packed: Packed::new(),
            terms: Vec::new(),
            change: zeros(0),
            level: 0.0,
            centring: 0.0,
        };
        Self {
            quadratic,
            coefficients: Vec::new(),
            positions: Vec::new(),
            intercept: None,
            weight: 0.0,
            shift: 0.0,
            work: 0,
            all: Vec::new(),
            seed: 0,
            lists: Default::default(),
        }
    }

    /// Takes the weights at the point last evaluated, and forgets the columns.
    pub fn reweigh(&mut self, rows: &dyn RowWise, output: usize) {
        let weights = rows.weights(output);
        self.weight = sum(&weights).max(f64::MIN_POSITIVE);
        self.quadratic.packed.reset(&weights, self.weight);
        self.quadratic.terms.clear();
        self.quadratic.centring = f64::from(rows.is_centred());
        self.positions.clear();
        self.all.clear();
        (self.intercept, self.work) = (None, 0);
    }

    /// Keeps the columns that have `moved`, and returns true, if all its columns are dense.
    pub fn renumber(&mut self, moved: &[Option<usize>]) -> bool {
        let Quadratic { packed, terms, .. } = &mut self.quadratic;
        if !terms.iter().all(|term| term.column.has_values()) {
            return false;
        }
        let mut places = self.positions.iter().map(|&j| moved[j]);
        let gone = terms.extract_if(.., |_| places.next().flatten().is_none());
        gone.for_each(|term| packed.release(&term.column));
        self.positions = self.positions.iter().filter_map(|&j| moved[j]).collect();
        self.all = (0..terms.len() as u32).collect();
        (self.intercept, self.work) = (None, terms.iter().map(|t| packed.cost(&t.column)).sum());
        true
    }

    pub fn pack(&mut self, rows: &dyn RowWise, position: usize) {
        let column = rows.pack(position, &mut self.quadratic.packed);
        self.work += self.quadratic.packed.cost(&column);
        self.quadratic.terms.push(Term::new(column));
        let dense = |&k: &u32| self.quadratic.terms[k as usize].column.is_dense();
        let place =
            if column.is_dense() { self.all.partition_point(dense) } else { self.all.len() };
        self.all.insert(place, self.positions.len() as u32);
        self.positions.push(position);
    }

    /// Sets the model at the current point, and starts from `trial`, in coefficients of `unit`. `limits` has the violation
    /// that each coordinate may keep, and `ridges` what the loss adds to its curvature.
    pub fn begin(&mut self, set: &WorkingSet, unit: f64, limits: &[f64], ridges: &[f64]) {
        let Quadratic { packed, terms, change, level, centring } = &mut self.quadratic;
        change.clear();
        change.resize(packed.vector_len(), 0.0);
        let (Terms { l1, l2, lower, upper, .. }, at) = (&set.terms, &set.current);
        let (per_unit, per_weight) = (1.0 / unit, 1.0 / self.weight);
        let scale = per_unit * per_weight;
        (*level, self.shift) = (0.0, self.intercept.map_or(0.0, |j| scale * at.neg_gradient[j]));
        self.coefficients.clear();
        let coefficient = |(term, &j): (&mut Term, &usize)| {
            let (column, b) = (&term.column, at.b[j] * per_unit);
            let curvature =
                larger(column.square - *centring * column.mean * column.mean, 1e-6 * column.square);
            let ridge = (set.strength.l2 * l2[j] + ridges[j]) * per_weight;
            term.neg_gradient = scale * at.neg_gradient[j] + ridges[j] * per_weight * b
                - self.shift * (column.mean + column.constant);
            let total = larger(curvature + ridge, 1e-200);
            Coefficient {
                b,
                curvature,
                inverse: 1.0 / total,
                l1: scale * set.strength.l1 * l1[j],
                lower: lower[j] * per_unit,
                upper: upper[j] * per_unit,
                gauge: total / (scale * limits[j]),
            }
        };
        self.coefficients.extend(terms.iter_mut().zip(&self.positions).map(coefficient));
        if set.trial.b != at.b {
            let step = |(at, &j): (&mut Coefficient, &usize)| {
                let start = set.trial.b[j] * per_unit;
                start - std::mem::replace(&mut at.b, start)
            };
            let steps: Vec<f64> =
                self.coefficients.iter_mut().zip(&self.positions).map(step).collect();
            take_steps(&mut self.quadratic, &steps);
        }
    }

    /// Sweeps all coordinates, and then those that are still moving by over `target` times their
    /// limit, while that is much cheaper. Returns the first sweep's worst ratio, and the work.
    pub fn improve(&mut self, target: f64) -> (f64, usize) {
        let (calm, [restless, next]) = (CALM * target, &mut self.lists);
        shuffle(&mut self.all, &self.quadratic.terms, &mut self.seed);
        let (first, mut work) =
            sweep(&mut self.quadratic, &mut self.coefficients, &self.all, calm, restless);
        let mut worst = first;
        while worst > target && work < 3 * self.work && 2 * restless.len() < self.all.len() {
            shuffle(restless, &self.quadratic.terms, &mut self.seed);
            let more;
            (worst, more) =
                sweep(&mut self.quadratic, &mut self.coefficients, restless, CALM * calm, next);
            std::mem::swap(restless, next);
            work += more;
        }
        (first, work)
    }

    /// Writes the model's minimum to `trial`.
    pub fn finish(&self, set: &mut WorkingSet, unit: f64) {
        let (mut shift, per_unit) = (self.shift - self.quadratic.level, 1.0 / unit);
        let coordinates = self.coefficients.iter().zip(&self.quadratic.terms);
        for ((at, term), &j) in coordinates.zip(&self.positions) {
            let delta = at.b - set.current.b[j] * per_unit;
            shift -= delta * term.column.constant;
            set.trial.b[j] = match at.b {
                b if b == at.lower => set.terms.lower[j],
                b if b == at.upper => set.terms.upper[j],
                b => b * unit,
            };
        }
        self.intercept.iter().for_each(|&j| set.trial.b[j] += shift * unit);
    }
}
