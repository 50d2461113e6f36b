//! The points of a path that is solved in [blocks](super): which to evaluate next, and
//! where to start them from.
//!
//! A path is smooth but for its kinks. So a few points go ahead, some penalties apart, and those
//! between them start from a gradient that is interpolated along the path. Most of these meet their
//! accuracy the first time that they are evaluated. The constants gave the fewest passes on tall
//! logistic and Poisson paths of 20 to 200 columns.

use crate::kernels::{POINTS, axpy};
use crate::penalty::Strength;

/// The penalties from one point that goes ahead to the next.
const STRIDE: usize = 4;
/// A point with a larger KKT ratio lies too far off the path to interpolate from.
const ROUGH: f64 = 30.0;

/// The latest point for a penalty.
#[derive(Clone)]
pub struct Node {
    pub b: Vec<f64>,
    pub neg_gradient: Vec<f64>,
    /// The sum of the rows' second derivatives, which scales the shared Hessian.
    pub weight: f64,
    pub kkt_ratio: f64,
    pub rounds: usize,
}

/// Penalties are numbered from that of the solution which the path starts at.
pub struct Nodes {
    strengths: Vec<Strength>,
    evaluated: Vec<Option<Node>>,
    /// The first penalty that is not solved.
    unsolved: usize,
    /// The last that has been evaluated.
    frontier: usize,
}

impl Nodes {
    pub fn new((strength, start): (Strength, Node), ahead: &[Strength]) -> Self {
        let mut evaluated = vec![None; ahead.len() + 1];
        evaluated[0] = Some(start);
        Self { strengths: [&[strength], ahead].concat(), evaluated, unsolved: 1, frontier: 0 }
    }

    pub fn strength(&self, k: usize) -> Strength {
        self.strengths[k]
    }

    pub fn frontier(&self) -> usize {
        self.frontier
    }

    pub fn get(&self, k: usize) -> Option<&Node> {
        self.evaluated[k].as_ref()
    }

    pub fn rounds(&self, k: usize) -> usize {
        self.get(k).map_or(0, |node| node.rounds)
    }

    pub fn is_finished(&self) -> bool {
        self.unsolved == self.strengths.len()
    }

    /// The points before the first that is unsolved.
    pub fn solved(&self) -> impl Iterator<Item = &Node> {
        self.evaluated[..self.unsolved].iter().flatten()
    }

    pub fn insert(&mut self, k: usize, node: Node) {
        (self.evaluated[k], self.frontier) = (Some(node), self.frontier.max(k));
        self.unsolved += (self.unsolved..=self.frontier).take_while(|&k| self.is_solved(k)).count();
    }

    fn is_solved(&self, k: usize) -> bool {
        self.get(k).is_some_and(|node| node.kkt_ratio <= 1.0)
    }

    /// The first point at or after penalty `k`, or else the last of all.
    fn after(&self, k: usize) -> &Node {
        let mut later = self.evaluated[k.min(self.frontier)..].iter().flatten();
        later.next().expect("the frontier has a point")
    }

    /// Two points that span the middle of the next block, where the Hessian should be right.
    pub fn next_stretch(&self) -> (&Node, &Node) {
        let earlier = &self.evaluated[..self.frontier.min(self.unsolved + STRIDE - 1)];
        let from = earlier.iter().flatten().last().expect("the start is a point");
        (from, self.after(self.unsolved + POINTS - 1))
    }

    /// The penalties of the next round, ascending.
    pub fn next_block(&self) -> Vec<usize> {
        let (frontier, size) =
            (self.frontier, |k: usize| self.strength(k).l1 + self.strength(k).l2);
        let mut block: Vec<_> =
            (self.unsolved..=frontier).filter(|&k| !self.is_solved(k)).collect();
        // Rough points come first, and last those that would be interpolated from them.
        block.sort_by_key(|&k| match (self.after(k).kkt_ratio > ROUGH, self.rounds(k)) {
            (true, 1..) => 0,
            (false, _) => 1,
            (true, 0) => 2,
        });
        let within_reach =
            |&k: &usize| k == frontier + 1 || size(k) >= Strength::REACH * size(frontier);
        let end = (frontier + 1..self.strengths.len()).take_while(within_reach).last();
        let end = end.unwrap_or(frontier);
        // Enough go ahead to leave a full block for the round after.
        let wanted = (2 * POINTS).saturating_sub(block.len()).div_ceil(STRIDE + 1);
        let mut ahead: Vec<_> =
            (1..=wanted.min(POINTS / STRIDE)).map(|m| end.min(frontier + m * STRIDE)).collect();
        ahead.dedup();
        ahead.retain(|&k| k > frontier);
        // A pass costs as much for fewer points, so the block is filled.
        block.extend((frontier + 1..end).filter(|k| !ahead.contains(k)));
        block.truncate(POINTS - ahead.len());
        block.extend(ahead);
        block.sort_unstable();
        block
    }

    /// A point near the solution at penalty `k`, with its gradient and weight: the latest one if
    /// it has any, and else Lagrange's polynomial through up to four others.
    pub fn estimate(&self, k: usize) -> Node {
        let node = |j: usize| self.get(j);
        let place = |j: usize| self.strength(k).place_of(self.strength(j));
        let usable = |j: &usize| node(*j).is_some() && place(*j).is_finite();
        let before = (0..k).rev().filter(|j| usable(j) && place(*j) > place(k));
        let Some(last) = before.clone().next().filter(|_| node(k).is_none()) else {
            return self.evaluated[..=k].iter().flatten().last().expect("the start is one").clone();
        };
        let mut after = (k..=self.frontier).filter(|j| usable(j) && place(*j) < place(k));
        let mut around: Vec<_> = after.next().into_iter().chain([last]).collect();
        // Points that lay closer together than this would magnify their errors.
        let apart = place(last) - place(if around.len() == 2 { around[0] } else { k });
        let most = around.len() + 2;
        for j in after.take(1).chain(before) {
            let clear = |&i: &usize| (place(i) - place(j)).abs() >= 0.5 * apart;
            if around.len() < most && around.iter().all(clear) {
                around.push(j);
            }
        }
        let mut b = vec![0.0; self.after(0).b.len()];
        let (mut neg_gradient, mut log_weight) = (b.clone(), 0.0);
        for (j, node) in around.iter().filter_map(|&j| Some((j, node(j)?))) {
            let others = around.iter().filter(|&&i| i != j);
            let share: f64 =
                others.map(|&i| (place(k) - place(i)) / (place(j) - place(i))).product();
            axpy(share, &node.b, &mut b);
            axpy(share, &node.neg_gradient, &mut neg_gradient);
            log_weight += share * node.weight.ln();
        }
        Node { b, neg_gradient, weight: log_weight.exp(), kkt_ratio: f64::INFINITY, rounds: 0 }
    }
}
