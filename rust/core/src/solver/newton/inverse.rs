//! The quadratic model behind each step: the free coordinates, and an inverse Hessian on them.
//!
//! The inverse is a Cholesky factor while that is affordable and a diagonal otherwise, corrected
//! by recent steps. It only chooses directions, so staleness costs steps but never accuracy.

use super::cholesky::{BATCH, Cholesky};
use super::lbfgs::Lbfgs;
use crate::Result;
use crate::kernels::{Buffer, dot, larger, padded, vectorized, zeros};
use crate::objective::{Costs, Gram, Hessian};
use crate::penalty::Strength;
use crate::solver::working_set::{Iterate, WorkingSet};

/// The most free coordinates that get a factor.
pub const LARGEST_FACTOR: usize = 6000;
/// Each dependent column costs a factor digits. With several, as when descent leaves more nonzero
/// coefficients than rows, its diagonal is raised by this share, and a step then sheds the surplus.
const LIFT: f64 = 1e-9;

pub(super) struct InverseHessian {
    /// 1 for a free coordinate and 0 for a fixed one.
    pub free: Vec<f64>,
    /// The free coordinates in the factor's order. Empty while the inverse is diagonal.
    order: Vec<usize>,
    count: usize,
    factor: Cholesky,
    pub factored: bool,
    /// The diagonal did so badly that a factor is used whatever its size.
    escalated: bool,
    /// The Hessian's diagonal, ridge included. With a factor, only free coordinates have it.
    diagonal: Vec<f64>,
    /// The same without the ridge, for all coordinates. Empty until it is needed.
    bare: Vec<f64>,
    /// The L2 strength that the inverse was made with.
    ridge: f64,
    /// What was added to the factor's diagonal besides.
    damping: f64,
    pub lbfgs: Lbfgs,
    /// Recent steps had a part in the last product.
    corrected: bool,
    pub costs: Costs,
    /// The time spent on steps that a fresh inverse would have saved.
    waste: usize,
    /// No step has been taken since the inverse was made.
    pub fresh: bool,
    /// For tall data, the Hessian of the whole working set, which saves a pass over the rows for
    /// each entrant.
    whole: Option<Gram>,
    buffer: Buffer,
    /// Room for the Hessian's columns of a batch of entrants.
    block: Vec<f64>,
}

impl WorkingSet<'_> {
    /// Without a penalty, separable classes or empty cells have no finite optimum, and a Newton
    /// step along such a direction can be absurdly long. Curvature in proportion to the gradient
    /// bounds it, and vanishes as the fit converges.
    fn damping(&self) -> f64 {
        if self.strength.l1 > 0.0 || self.objective.hessian() != Hessian::Varying {
            return 0.0;
        }
        let (Iterate { b, neg_gradient, .. }, terms) = (&self.current, &self.terms);
        let loose = |&j: &usize| {
            self.strength.l2 * terms.l2[j] == 0.0 && terms.lower[j] < b[j] && b[j] < terms.upper[j]
        };
        let most =
            |values: &[f64]| (0..b.len()).filter(loose).map(|j| values[j].abs()).fold(0.0, larger);
        // One far value makes a column's other rows tiny, and its coefficient rightly huge.
        most(neg_gradient) / most(b).max(1e3)
    }
}

impl InverseHessian {
    pub fn new() -> Self {
        Self {
            free: Vec::new(),
            order: Vec::new(),
            count: 0,
            factor: Cholesky::new(),
            factored: true,
            escalated: false,
            diagonal: Vec::new(),
            bare: Vec::new(),
            ridge: 0.0,
            damping: 0.0,
            lbfgs: Lbfgs::default(),
            corrected: false,
            costs: Costs::default(),
            waste: 0,
            fresh: false,
            whole: None,
            buffer: zeros(0),
            block: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Moves to a working set of `len` coordinates. Old coordinate `j` stays free at `moved[j]`.
    pub fn renumber(&mut self, moved: &[Option<usize>], len: usize) {
        self.lbfgs.clear();
        self.forget_curvature();
        (0..moved.len()).rev().filter(|&j| moved[j].is_none()).for_each(|j| self.fix(j));
        let (mut free, mut diagonal) = (vec![0.0; len], vec![1.0; len]);
        for (old, new) in moved.iter().enumerate().filter_map(|(old, &new)| Some((old, new?))) {
            (free[new], diagonal[new]) = (self.free[old], self.diagonal[old]);
        }
        self.order.iter_mut().for_each(|j| *j = moved[*j].expect("a free coordinate is kept"));
        (self.free, self.diagonal) = (free, diagonal);
        self.buffer.resize(padded(len), 0.0);
    }

    pub fn fix(&mut self, j: usize) {
        if std::mem::take(&mut self.free[j]) == 0.0 {
            return;
        }
        self.count -= 1;
        self.unlearn(j);
        if let Some(position) = self.order.iter().rposition(|&other| other == j) {
            self.order.remove(position);
            self.factor.remove(position);
        }
    }

    /// Learns from the step that `write` describes, in which the coordinates `stopped` were fixed.
    pub fn learn(&mut self, stopped: &[usize], write: impl FnOnce(&mut [f64], &mut [f64])) {
        self.lbfgs.push(self.free.len(), write);
        stopped.iter().for_each(|&j| self.unlearn(j));
    }

    /// A factor is accurate enough to be spoilt by a slightly wrong step; a diagonal is not.
    fn unlearn(&mut self, j: usize) {
        self.lbfgs.fix(j, self.diagonal[j], if self.factored { 1e-3 } else { 0.1 });
    }

    /// Frees `entrants`. One at 0 that depends on the free ones stays fixed, unless it is `exchange`.
    pub fn admit(
        &mut self,
        set: &mut WorkingSet,
        entrants: &[usize],
        exchange: Option<usize>,
    ) -> Result<()> {
        if self.factored
            && !self.affords_factor(set.objective.hessian(), self.count + entrants.len())
        {
            self.refresh_with(set, self.count + entrants.len())?;
        }
        if self.factored {
            let forced = |j: usize| Some(j) == exchange || set.current.b[j] != 0.0;
            return self.append(set, entrants, 0.0, forced);
        }
        entrants.iter().for_each(|&j| self.free[j] = 1.0);
        self.count += entrants.len();
        Ok(())
    }

    /// Appends them to the factor, with their diagonal entries raised by the share `lift`.
    fn append(
        &mut self,
        set: &WorkingSet,
        entrants: &[usize],
        lift: f64,
        forced: impl Fn(usize) -> bool,
    ) -> Result<()> {
        self.factor.reserve(self.order.len() + entrants.len(), self.free.len());
        let mut block = std::mem::take(&mut self.block);
        for batch in entrants.chunks(BATCH) {
            set.control.check()?;
            let size = self.order.len();
            self.order.extend(batch);
            block.clear();
            block.resize(self.order.len() * batch.len(), 0.0);
            self.write_curvature(set, batch, &mut block)?;
            for (a, column) in block.chunks_exact_mut(self.order.len()).enumerate() {
                column[size + a] *= 1.0 + lift;
                column[size + a] += (self.ridge * set.terms.l2[batch[a]]).max(self.damping);
                self.diagonal[batch[a]] = column[size + a];
            }
            self.order.truncate(size);
            for &a in self.factor.append(&block, batch.len(), |a| forced(batch[a])) {
                self.free[batch[a]] = 1.0;
                self.order.push(batch[a]);
            }
            self.count = self.order.len();
        }
        self.block = block;
        Ok(())
    }

    fn forget_curvature(&mut self) {
        self.whole = None;
        self.bare.clear();
    }

    fn keeps_whole(&self) -> bool {
        self.costs.hessian_entry > 8 * self.free.len() && self.free.len() <= 8 * self.count.max(16)
    }

    /// Writes the Hessian's `columns`, in the rows of `order`.
    fn write_curvature(
        &mut self,
        set: &WorkingSet,
        columns: &[usize],
        out: &mut [f64],
    ) -> Result<()> {
        let len = self.free.len();
        if !self.keeps_whole() {
            set.objective.hessian_block(&self.order, columns, out, self.order.len());
            return Ok(());
        }
        let whole = self.whole.get_or_insert_with(|| Gram::of(set.objective, len, set.control));
        set.control.check()?;
        for (out, &j) in out.chunks_exact_mut(self.order.len()).zip(columns) {
            out.iter_mut().zip(&self.order).for_each(|(out, &i)| *out = whole.entry(i, j));
        }
        Ok(())
    }

    /// Whether a factor of this size costs hundreds of evaluations, since the outputs share those.
    fn is_outpaced(&self, count: usize) -> bool {
        self.costs.shared && count > 800
    }

    fn affords_factor(&self, hessian: Hessian, count: usize) -> bool {
        // With many rows to a column the Hessian is dear, and often near enough to diagonal.
        let plentiful = count > 300 && self.costs.rows > 8 * count;
        let dear = plentiful || self.is_outpaced(count);
        let cheap = count <= 64 || (count * count <= self.costs.evaluation && !dear);
        hessian != Hessian::ConstantDiagonal && count <= LARGEST_FACTOR && (cheap || self.escalated)
    }

    fn factor_cost(&self) -> usize {
        let size = if self.keeps_whole() { self.free.len() } else { self.count };
        size * (size * self.costs.hessian_entry / 2 + self.costs.hessian_column)
            + self.count.pow(3) / 12
    }

    /// Makes the inverse anew, at the point last evaluated.
    pub fn refresh(&mut self, set: &mut WorkingSet) -> Result<()> {
        self.refresh_with(set, self.count)
    }

    fn refresh_with(&mut self, set: &mut WorkingSet, expected: usize) -> Result<()> {
        if set.objective.hessian() == Hessian::Varying {
            self.forget_curvature();
        }
        set.objective.freeze_hessian();
        (self.ridge, self.fresh) = (set.strength.l2, true);
        self.factored = self.affords_factor(set.objective.hessian(), expected);
        // A factor that would be quick to use can be earned over several penalties.
        if self.factored || expected * expected > self.costs.evaluation {
            self.waste = 0;
        }
        self.damping = set.damping();
        let singular = self.factor.dependent > 1 && set.strength.l1 > 0.0;
        self.factor.truncate(0);
        let mut order = std::mem::take(&mut self.order);
        if self.factored {
            if order.is_empty() {
                order.extend((0..self.free.len()).filter(|&j| self.free[j] > 0.0));
            }
            self.lbfgs.clear();
            return self.append(set, &order, if singular { LIFT } else { 0.0 }, |_| true);
        }
        if self.bare.is_empty() {
            self.bare.resize(self.free.len(), 0.0);
            set.objective.diagonal(&mut self.bare);
        }
        for ((diagonal, bare), l2) in self.diagonal.iter_mut().zip(&self.bare).zip(&set.terms.l2) {
            *diagonal = larger(bare + self.ridge * l2, 1e-300);
        }
        Ok(())
    }

    /// Prepares for a new penalty.
    pub fn begin(&mut self, set: &mut WorkingSet) -> Result<()> {
        // An unpenalised fit may have ended where the curvature all but vanishes.
        let reusable =
            set.strength != Strength::default() || set.objective.hessian() != Hessian::Varying;
        if self.factored && self.count > 0 && reusable { Ok(()) } else { self.refresh(set) }
    }

    /// Whether the inverse is a factor with no direction of next to no curvature.
    pub fn is_regular(&self) -> bool {
        self.factored && !self.factor.fragile
    }

    /// Whether a step lands on the minimum over the free coordinates.
    pub fn is_exact(&self, hessian: Hessian, ridge: f64) -> bool {
        let matches = match hessian {
            Hessian::Varying => false,
            Hessian::Constant => self.is_regular(),
            Hessian::ConstantDiagonal => true,
        };
        matches && self.ridge == ridge
    }

    /// Counts a step that the inverse was too poor to finish with. As in ski rental, a factor is
    /// bought once such steps have cost as much as it does.
    pub fn charge(&mut self, set: &mut WorkingSet) -> Result<()> {
        self.waste += if self.factored {
            self.costs.evaluation + self.count * self.count
        } else {
            self.costs.evaluation / if self.is_outpaced(self.count) { 4 } else { 1 }
        };
        if self.waste > self.factor_cost() && (self.factored || self.count <= LARGEST_FACTOR) {
            self.escalate(set)?;
        }
        Ok(())
    }

    /// Makes the best inverse that there is room for.
    pub fn escalate(&mut self, set: &mut WorkingSet) -> Result<()> {
        self.escalated |= !self.factored;
        self.refresh(set)
    }

    /// Multiplies `vector` by the inverse Hessian on the free coordinates. The others become 0.
    /// If it is the vector of the last call times a known `multiple`, that can save time.
    pub fn apply(&mut self, vector: &mut [f64], multiple: Option<f64>) {
        let multiple = multiple.filter(|_| !self.corrected);
        self.corrected = !self.lbfgs.is_empty();
        let Self { free, order, factor, factored, diagonal, buffer, .. } = self;
        self.lbfgs.apply(vector, |vector, latest| {
            if *factored {
                if let Some(multiple) = multiple {
                    factor.solve_again(multiple, buffer);
                } else {
                    order.iter().zip(&mut buffer[..]).for_each(|(&j, packed)| *packed = vector[j]);
                    factor.solve(buffer);
                }
                vector.fill(0.0);
                order.iter().zip(buffer.iter()).for_each(|(&j, &packed)| vector[j] = packed);
                return;
            }
            let divide = |scale: f64, out: &mut [f64]| {
                vectorized!({
                    for ((out, free), diagonal) in out.iter_mut().zip(&*free).zip(&*diagonal) {
                        *out *= scale * free / diagonal;
                    }
                });
            };
            // Scale the diagonal to the curvature that the latest step met.
            let scale = latest.map_or(1.0, |(change, curvature)| {
                let scaled = &mut buffer[..change.len()];
                scaled.copy_from_slice(change);
                divide(1.0, scaled);
                curvature / dot(scaled, change).max(1e-300)
            });
            divide(scale, vector);
        });
    }
}
