//! Tall GLMs and Cox models: several penalties move towards their solutions together.
//!
//! A pass over the rows at one point is limited by memory, and one at eight points is a matrix
//! product. So each round evaluates a block of points exactly. Between rounds each moves to the
//! minimum of a quadratic with a shared Hessian, which needs no rows.

mod nodes;

use nodes::{Node, Nodes};

use super::{PathSolver, Position};
use crate::Result;
use crate::kernels::{Strided, axpy, combine, dot, padded};
use crate::objective::{Blockwise, Gram, LeastSquares};
use crate::penalty::{Accuracy, Strength, Terms};
use crate::settings::Method;
use crate::solver::{Pace, Solution, Solver, point_of, values_at};

/// With fewer rows to a column, most columns stay at zero and a working set is quicker.
const ROWS_PER_COLUMN: usize = 12;
/// With more coefficients the Hessian is dear, and waits until one in `IN_USE` of them is nonzero.
const FEW_COEFFICIENTS: usize = 700;
const IN_USE: usize = 10;
/// With more entries to a row, or with more coefficients, factoring it costs more than it saves.
const ENTRIES_PER_ROW: usize = 500;
const MOST_COEFFICIENTS: usize = 3000;
/// A point that takes more rounds is left to the solver that searches along its steps.
const MOST_ROUNDS: usize = 10;
/// Until η has moved this far, as a root mean square, a new Hessian would be much like the old one.
const DRIFT: f64 = 0.3;

fn times(gram: &Gram, vector: &[f64]) -> Vec<f64> {
    let terms: Vec<_> = (0..).zip(vector.iter().copied()).filter(|term| term.1 != 0.0).collect();
    let mut product = vec![0.0; padded(gram.size)];
    combine(gram.columns(), &terms, &mut product);
    product.truncate(gram.size);
    product
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The BFGS update, which makes the Hessian exact on the step between two points.
fn learn(gram: &mut Gram, from: &Node, to: &Node) {
    let (step, weight) = (difference(&to.b, &from.b), from.weight.midpoint(to.weight));
    let (expected, mut seen) =
        (times(gram, &step), difference(&from.neg_gradient, &to.neg_gradient));
    seen.iter_mut().for_each(|change| *change /= weight);
    let (old, new) = (dot(&step, &expected), dot(&step, &seen));
    if new > 0.2 * old && old > 0.2 * new {
        for (j, column) in gram.data.chunks_exact_mut(padded(gram.size)).enumerate() {
            axpy(seen[j] / new, &seen, column);
            axpy(-expected[j] / old, &expected, column);
        }
    }
}

impl PathSolver<'_> {
    fn blockwise(&self) -> &dyn Blockwise {
        self.objective.blockwise().expect("blocks are chosen only where they can be used")
    }

    /// Whether blocks are best, if there is `enough` to solve to repay their Hessian.
    pub(super) fn suits_blocks(&self, enough: bool, pace: &Pace) -> bool {
        let p = self.penalty.columns.len();
        // Quadratics with groups are dearer, and need as many rows to each coefficient.
        let size = p * self.outputs;
        let rows = ROWS_PER_COLUMN * if self.penalty.groups.is_some() { size } else { p };
        let tall = self.count >= rows.max(size * size / ENTRIES_PER_ROW) && enough;
        self.objective.blockwise().filter(|_| p > 0).is_some_and(|rows| {
            let most = if rows.is_dense() { MOST_COEFFICIENTS } else { FEW_COEFFICIENTS };
            let best = tall && size <= most && rows.is_quick();
            pace.forced().map_or(best, |method| method == Method::Blocks)
        })
    }

    /// Whether a working set is quicker for now, from a point with this many `nonzeros`.
    pub(super) fn puts_off_blocks(&self, nonzeros: usize) -> bool {
        let size = self.penalty.columns.len() * self.outputs;
        size > FEW_COEFFICIENTS && IN_USE * nonzeros < size
    }

    /// The [Hessian](Blockwise::gram) at `b`, where it writes the negative gradient.
    fn gram_at(&mut self, b: &[f64], neg_gradient: &mut [f64]) -> (Gram, f64) {
        self.objective.evaluate(b, neg_gradient);
        self.objective.freeze_hessian();
        self.blockwise().gram()
    }

    /// The solutions at the first of `strengths`: all of them, unless the quadratics fail.
    pub(super) fn trace_in_blocks(
        &mut self,
        from: &Position,
        strengths: &[Strength],
        accuracy: Accuracy,
    ) -> Result<Vec<Solution>> {
        let coordinates = self.coordinates_of(0..self.penalty.columns.len());
        let (size, terms) = (coordinates.len(), Terms::new(self.penalty, &coordinates));
        let costs = self.objective.select(&coordinates);
        let (b, mut neg_gradient) = (values_at(&from.point, &coordinates), vec![0.0; size]);
        let (mut gram, weight) = self.gram_at(&b, &mut neg_gradient);
        let mut violations = vec![0.0; size];
        let mut kkt_ratio = |strength: Strength, b: &[f64], neg_gradient: &[f64]| {
            terms.violations(strength, accuracy, (b, neg_gradient), &mut violations);
            let worst = violations.iter().fold(0.0, |worst: f64, ratio| worst.max(ratio.abs()));
            if dot(neg_gradient, neg_gradient).is_finite() { worst } else { f64::INFINITY }
        };
        let mut anchor = b.clone();
        let start = Node { b, neg_gradient, weight, kkt_ratio: 0.0, rounds: 0 };
        let mut path = Nodes::new((from.strength, start.clone()), strengths);
        // Above λ max, the start is the solution.
        for (k, &strength) in (1..).zip(strengths).filter(|(_, next)| next.l1 > from.strength.l1) {
            let kkt_ratio = kkt_ratio(strength, &start.b, &start.neg_gradient);
            if kkt_ratio <= 1.0 {
                path.insert(k, Node { kkt_ratio, ..start.clone() });
            }
        }
        // The evaluations that a new Hessian costs, and those that an old one has wasted. An
        // evaluation has a pass for each output, and a Hessian has one for each pair of them.
        let (width, others) = (costs.evaluation / costs.rows / self.outputs, self.outputs - 1);
        let (price, mut waste) = ((4 + width * others.max(2) / 32) as f64, 0.0);
        let mut sound = true;
        while sound && !path.is_finished() {
            self.control.check()?;
            let block = path.next_block();
            let points = self.propose(&gram, &path, &block, accuracy)?;
            let mut neg_gradients = vec![0.0; points.len()];
            let weights = self
                .blockwise()
                .evaluate_many(Strided { data: &points, len: size }, &mut neg_gradients);
            let found = points.chunks(size).zip(neg_gradients.chunks(size)).zip(weights);
            for (&k, ((b, neg_gradient), weight)) in block.iter().zip(found) {
                let kkt_ratio = kkt_ratio(path.strength(k), b, neg_gradient);
                let (rounds, failed) = (path.rounds(k) + 1, kkt_ratio > 1.0);
                sound &= kkt_ratio.is_finite() && weight.is_normal();
                sound &= !failed || rounds < MOST_ROUNDS.min(accuracy.max_iter);
                // Only the first try of a point beyond the others is expected to fail.
                waste += f64::from(failed && k <= path.frontier());
                let (b, neg_gradient) = (b.to_vec(), neg_gradient.to_vec());
                let node = Node { b, neg_gradient, weight, kkt_ratio, rounds };
                path.get(k).inspect(|earlier| learn(&mut gram, earlier, &node));
                path.insert(k, node);
            }
            if sound && !path.is_finished() {
                let (from, to) = path.next_stretch();
                let moved = difference(&to.b, &anchor);
                let is_near = dot(&moved, &times(&gram, &moved)) < DRIFT * DRIFT;
                if waste > if is_near { 4.0 * price } else { price } {
                    gram = self.gram_at(&to.b, &mut vec![0.0; size]).0;
                    (anchor, waste) = (to.b.clone(), 0.0);
                }
                learn(&mut gram, from, to);
            }
        }

        let solution = |node: &Node| Solution {
            point: point_of(&coordinates, &node.b),
            kkt_ratio: node.kkt_ratio,
            iterations: node.rounds,
        };
        Ok(path.solved().skip(1).map(solution).collect())
    }

    /// The minimum of the quadratic at each penalty of `block`, one after another.
    fn propose(
        &self,
        gram: &Gram,
        path: &Nodes,
        block: &[usize],
        accuracy: Accuracy,
    ) -> Result<Vec<f64>> {
        let coordinates = self.coordinates_of(0..self.penalty.columns.len());
        let mut quadratic = LeastSquares::new(gram, &vec![0.0; gram.size], 0.0);
        quadratic.width = gram.size / self.outputs;
        let mut solver = Solver::new(&mut quadratic, self.penalty, Pace::new(None), self.control);
        let start = point_of(&coordinates, &path.solved().last().expect("the start is solved").b);
        solver.restart(coordinates.clone(), &start, Strength::default());
        let mut points = Vec::with_capacity(block.len() * gram.size);
        for &k in block {
            let (node, Strength { l1, l2 }) = (path.estimate(k), path.strength(k));
            let (scale, mut tilt) = (1.0 / node.weight, times(gram, &node.b));
            axpy(scale, &node.neg_gradient, &mut tilt);
            solver.tilt(tilt);
            let (floor, noise) = (0.1 * scale * accuracy.floor, 0.1 * scale * accuracy.noise);
            let closer =
                Accuracy { tol: 0.1 * accuracy.tol, floor, noise, max_iter: 50, sharpen: false };
            let solution = solver.solve(Strength { l1: scale * l1, l2: scale * l2 }, closer)?;
            points.extend(values_at(&solution.point, &coordinates));
        }
        Ok(points)
    }
}
