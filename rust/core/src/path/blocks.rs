//! Tall GLMs: several penalties move towards their solutions together.
//!
//! A pass over the rows at one point is limited by memory, and one at eight points is a matrix
//! product. So each round evaluates a block of points exactly. Between rounds each moves to the
//! minimum of a quadratic with its own gradient and a shared Hessian, which needs no rows. A
//! point leaves the block when it meets its accuracy, and the next penalty takes its place.

use super::{PathSolver, Position};
use crate::Result;
use crate::kernels::{POINTS, Strided, axpy, combine, dot, padded};
use crate::objective::{Gram, LeastSquares, RowWise};
use crate::penalty::{Accuracy, Strength, Terms};
use crate::settings::Method;
use crate::solver::{Pace, Solution, Solver, point_of, values_at};

/// With fewer rows to a column, most columns stay at zero and a working set is quicker.
const ROWS_PER_COLUMN: usize = 12;
/// With more columns, factoring their Hessian in each round costs more than the round.
const MOST_COLUMNS: usize = 700;
/// A point that takes more rounds is left to the solver that searches along its steps.
const MOST_ROUNDS: usize = 10;
/// A new point's penalty is at least this share of that of the point it is predicted from.
const REACH: f64 = 0.45;

/// A penalty, and the latest point for it.
#[derive(Clone)]
struct Node {
    strength: Strength,
    b: Vec<f64>,
    neg_gradient: Vec<f64>,
    /// The sum of the rows' second derivatives, which scales the shared Hessian.
    weight: f64,
    kkt_ratio: f64,
    rounds: usize,
}

fn times(gram: &Gram, vector: &[f64]) -> Vec<f64> {
    let terms: Vec<_> = (0..).zip(vector.iter().copied()).filter(|term| term.1 != 0.0).collect();
    let mut product = vec![0.0; padded(gram.size)];
    combine(gram.columns(), &terms, &mut product);
    product.truncate(gram.size);
    product
}

/// The BFGS update, which makes the Hessian exact on the step between two points.
fn learn(gram: &mut Gram, from: &Node, to: &Node) {
    let step: Vec<f64> = to.b.iter().zip(&from.b).map(|(to, from)| to - from).collect();
    let (expected, weight) = (times(gram, &step), from.weight.midpoint(to.weight));
    let seen: Vec<f64> = from
        .neg_gradient
        .iter()
        .zip(&to.neg_gradient)
        .map(|(from, to)| (from - to) / weight)
        .collect();
    let (old, new) = (dot(&step, &expected), dot(&step, &seen));
    if new > 0.2 * old && old > 0.2 * new {
        for (j, column) in gram.data.chunks_exact_mut(padded(gram.size)).enumerate() {
            axpy(seen[j] / new, &seen, column);
            axpy(-expected[j] / old, &expected, column);
        }
    }
}

impl PathSolver<'_> {
    fn rows(&self) -> &dyn RowWise {
        self.objective.rows().expect("blocks are chosen only with rows")
    }

    /// Whether blocks are best, if there is `enough` to solve to repay their Hessian.
    pub(super) fn suits_blocks(&self, enough: bool, pace: &Pace) -> bool {
        let (p, tiles) =
            (self.penalty.columns.len(), self.objective.rows().and_then(RowWise::tiles_for_blocks));
        let tall =
            |tiles| tiles > 1 && self.count >= ROWS_PER_COLUMN * p && p <= MOST_COLUMNS && enough;
        tiles.is_some_and(|tiles| {
            pace.forced().map_or(tall(tiles), |method| method == Method::Blocks)
        })
    }

    fn gram_at(&mut self, b: &[f64]) -> Gram {
        self.objective.evaluate(b, &mut vec![0.0; b.len()]);
        self.rows().gram()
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
        self.objective.evaluate(&b, &mut neg_gradient);
        let (mut gram, weight) = (self.rows().gram(), self.rows().weights(0).iter().sum());
        // The first node is the latest solution. Those that follow are evaluated, and some solved.
        let mut nodes = vec![Node {
            strength: from.strength,
            b,
            neg_gradient,
            weight,
            kkt_ratio: 0.0,
            rounds: 0,
        }];
        let (mut solutions, mut violations) = (Vec::new(), vec![0.0; size]);
        // The evaluations that a new Hessian costs, and those that an old one has wasted.
        let (price, mut waste) = ((4 + costs.evaluation / costs.rows / 16) as f64, 0.0);
        while solutions.len() < strengths.len() {
            self.control.check()?;
            let ahead = &strengths[solutions.len() + nodes.len() - 1..];
            let moved = self.propose(&gram, &mut nodes, ahead, accuracy)?;
            let points: Vec<f64> = moved.iter().flat_map(|&k| nodes[k].b.iter().copied()).collect();
            let mut neg_gradients = vec![0.0; points.len()];
            let weights =
                self.rows().evaluate_many(Strided { data: &points, len: size }, &mut neg_gradients);
            let mut sound = true;
            for ((&k, neg_gradient), weight) in
                moved.iter().zip(neg_gradients.chunks(size)).zip(weights)
            {
                let node = &mut nodes[k];
                terms.violations(node.strength, accuracy, (&node.b, neg_gradient), &mut violations);
                let worst = violations.iter().fold(0.0, |worst: f64, ratio| worst.max(ratio.abs()));
                let finite = dot(neg_gradient, neg_gradient).is_finite() && weight.is_normal();
                node.neg_gradient.copy_from_slice(neg_gradient);
                (node.weight, node.rounds) = (weight, node.rounds + 1);
                node.kkt_ratio = if finite { worst } else { f64::INFINITY };
                sound &=
                    finite && (worst <= 1.0 || node.rounds < MOST_ROUNDS.min(accuracy.max_iter));
                waste += f64::from(worst > 1.0 && node.rounds >= 2);
            }
            let last = nodes.len() - 1;
            if sound && waste > price {
                (gram, waste) = (self.gram_at(&nodes[last].b), 0.0);
            } else if sound {
                learn(&mut gram, &nodes[last.saturating_sub(2)], &nodes[last]);
            }
            let solved = nodes[1..].iter().take_while(|node| node.kkt_ratio <= 1.0).count();
            solutions.extend(nodes[1..=solved].iter().map(|node| Solution {
                point: point_of(&coordinates, &node.b),
                kkt_ratio: node.kkt_ratio,
                iterations: node.rounds,
            }));
            nodes.drain(..solved);
            if !sound {
                break;
            }
        }
        Ok(solutions)
    }

    /// Moves each unsolved node to the minimum of its quadratic, and fills the block with new ones
    /// from `ahead`. Returns the positions of those that moved.
    fn propose(
        &self,
        gram: &Gram,
        nodes: &mut Vec<Node>,
        ahead: &[Strength],
        accuracy: Accuracy,
    ) -> Result<Vec<usize>> {
        let (known, size) = (nodes.len(), |strength: Strength| strength.l1 + strength.l2);
        let mut moved: Vec<usize> = (1..known).filter(|&k| nodes[k].kkt_ratio > 1.0).collect();
        let last = nodes[known - 1].clone();
        // The weight is taken to go on changing as it has. A step meets its mean on the way.
        let trend =
            nodes.get(known.wrapping_sub(2)).map_or(1.0, |before| last.weight / before.weight);
        for (k, &strength) in ahead.iter().take(POINTS - moved.len()).enumerate() {
            if k > 0 && size(strength) < REACH * size(last.strength) {
                break;
            }
            let weight = last.weight * trend.clamp(0.9, 1.1).powf(0.5 * (k + 1) as f64);
            moved.push(nodes.len());
            nodes.push(Node { strength, weight, rounds: 0, ..last.clone() });
        }

        let coordinates = self.coordinates_of(0..self.penalty.columns.len());
        let mut quadratic = LeastSquares::new(gram, vec![0.0; gram.size], 0.0);
        let mut solver = Solver::new(&mut quadratic, self.penalty, Pace::new(None), self.control);
        let start = point_of(&coordinates, &nodes[moved[0]].b);
        solver.restart(coordinates.clone(), &start, Strength::default());
        for &k in &moved {
            let (scale, node) = (1.0 / nodes[k].weight, &mut nodes[k]);
            let mut tilt = times(gram, &node.b);
            axpy(scale, &node.neg_gradient, &mut tilt);
            solver.tilt(tilt);
            let strength = Strength { l1: scale * node.strength.l1, l2: scale * node.strength.l2 };
            let (floor, noise) = (0.1 * scale * accuracy.floor, 0.1 * scale * accuracy.noise);
            let closer =
                Accuracy { tol: 0.1 * accuracy.tol, floor, noise, max_iter: 50, sharpen: false };
            node.b = values_at(&solver.solve(strength, closer)?.point, &coordinates);
        }
        Ok(moved)
    }
}
