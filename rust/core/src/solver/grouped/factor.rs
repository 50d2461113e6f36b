//! A direct solver for the Hessian on the nonzero blocks, in the penalty's units v = b / unit.
//!
//! That Hessian is M - S Sᵀ. M is the loss's plus a diagonal, and S has the column √(l1 / ‖v‖³) v
//! for each block. Several responses have the same M, so it is inverted once, and Woodbury's identity
//! takes S off: the cost does not grow with their number.

use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::{Mat, Side};

use super::frame::{Frame, Member};
use crate::solver::{LARGEST_FACTOR, WorkingSet};

/// The share of the diagonal that is added to it, since the Hessian may be singular.
const RIDGE: f64 = 1e-10;

/// The rows of M.
pub struct Layout {
    /// Each row's member, and its place in `Frame::positions` for the first output.
    rows: Vec<(usize, usize)>,
    /// The outputs that share M. It is 1 if M covers them all.
    outputs: usize,
}

impl Layout {
    /// `is_free` tells whether an element of a member may move.
    pub fn new(frame: &Frame, set: &WorkingSet, is_free: impl Fn(&Member, usize) -> bool) -> Self {
        let shared = set.objective.has_one_hessian()
            && frame.members.iter().all(|member| member.bounds.is_none());
        let first = frame.members.first().filter(|_| shared);
        let outputs = first.map_or(1, |member| member.span.len() / member.width);
        let mut rows = Vec::new();
        for (index, member) in frame.members.iter().enumerate() {
            let free = (0..member.span.len() / outputs).filter(|&at| is_free(member, at));
            rows.extend(free.map(|at| (index, member.span.start + at)));
        }
        Self { rows, outputs }
    }

    /// What its factor costs, in dense elements read.
    pub fn price(&self, set: &WorkingSet) -> f64 {
        let (m, cubes) = (self.rows.len() as f64, if self.outputs > 1 { 4.0 } else { 1.0 });
        let price = m * m * (set.costs.hessian_entry as f64 + cubes * m / 6.0);
        if self.rows.len() > LARGEST_FACTOR { f64::INFINITY } else { price }
    }
}

pub struct Factor {
    /// The member of each row, and its position in the working set for each output.
    members: Vec<usize>,
    positions: Mat<usize>,
    /// With one output, the factor of the whole Hessian. Otherwise that of I - Sᵀ M⁻¹ S.
    cholesky: Llt<f64>,
    /// For several outputs, M⁻¹ and the entries of S.
    shared: Option<[Mat<f64>; 2]>,
}

impl Factor {
    /// `None` if rounding has left the Hessian indefinite.
    pub fn new(Layout { rows, outputs }: Layout, frame: &Frame, set: &WorkingSet) -> Option<Self> {
        let (m, unit) = (rows.len(), &set.terms.unit);
        let (members, member): (Vec<_>, _) =
            (rows.iter().map(|row| row.0).collect(), |i: usize| &frame.members[rows[i].0]);
        let positions = Mat::from_fn(m, outputs, |i, k| {
            frame.positions[rows[i].1 + k * member(i).width] as usize
        });
        let s = Mat::from_fn(m, outputs, |i, k| {
            let (j, across) = (positions[(i, k)], member(i).across());
            if across > 0.0 {
                across.sqrt() * set.current.b[j] / (unit[j] * member(i).norm)
            } else {
                0.0
            }
        });
        let (first, mut loss) = (positions.col_as_slice(0), vec![0.0; m * m]);
        set.objective.hessian_block(first, first, &mut loss, m.max(1));
        let units: Vec<f64> = first.iter().map(|&j| unit[j]).collect();
        let mut matrix = Mat::from_fn(m, m, |i, j| loss[j * m + i] * units[i] * units[j]);
        for j in 0..m {
            matrix[(j, j)] = (matrix[(j, j)] + member(j).l2 + member(j).across()) * (1.0 + RIDGE);
            for i in (j..m).take_while(|&i| outputs == 1 && members[i] == members[j]) {
                matrix[(i, j)] -= s[(i, 0)] * s[(j, 0)];
            }
        }
        let factor = matrix.llt(Side::Lower).ok()?;
        if outputs == 1 {
            return Some(Self { members, positions, cholesky: factor, shared: None });
        }
        let (inverse, products) = (factor.inverse(), &s * s.transpose());
        let mut inner = Mat::<f64>::identity(frame.members.len(), frame.members.len());
        for j in 0..m {
            (0..m).for_each(|i| {
                inner[(members[i], members[j])] -= inverse[(i, j)] * products[(i, j)];
            });
        }
        Some(Self {
            members,
            positions,
            cholesky: inner.llt(Side::Lower).ok()?,
            shared: Some([inverse, s]),
        })
    }

    /// Takes `unit` times a gradient in v, by position in the working set, and leaves the Newton
    /// step over `unit`. Both are what the bases of the blocks need.
    pub fn solve(&self, unit: &[f64], vector: &mut [f64]) {
        let (m, outputs) = self.positions.shape();
        let each = || (0..outputs).flat_map(|k| (0..m).map(move |i| (i, k)));
        let mut x = Mat::from_fn(m, outputs, |i, k| {
            vector[self.positions[(i, k)]] / unit[self.positions[(i, k)]]
        });
        if let Some([inverse, s]) = &self.shared {
            let (plain, mut along) = (inverse * &x, Mat::zeros(self.cholesky.L().nrows(), 1));
            each().for_each(|at| along[(self.members[at.0], 0)] += s[at] * plain[at]);
            self.cholesky.solve_in_place(&mut along);
            each().for_each(|at| x[at] += s[at] * along[(self.members[at.0], 0)]);
            x = inverse * x;
        } else {
            self.cholesky.solve_in_place(&mut x);
        }
        vector.fill(0.0);
        each().for_each(|at| vector[self.positions[at]] = x[at] / unit[self.positions[at]]);
    }
}
