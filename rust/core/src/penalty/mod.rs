//! The penalty and the bounds in the solver's units, where every column has variance 1.

mod groups;

pub use groups::{Block, Groups, Partition};

use crate::kernels::{elementwise, larger, max_of, smaller};
use crate::objective::Coordinate;

/// The penalty is Σ v (`l1` |b| + `l2` b² / 2). With [groups], |b| is the norm of a block.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Strength {
    pub l1: f64,
    pub l2: f64,
}

impl Strength {
    /// A path is foreseen down to this share of a penalty: eight steps of the lattice.
    pub const REACH: f64 = 0.45;

    /// The place of `other` on an axis along which the path is nearly straight about this penalty:
    /// ln λ for ridge, and otherwise λ.
    pub fn place_of(self, other: Self) -> f64 {
        if self.l1 > 0.0 { other.l1 } else { other.l2.ln() }
    }
}

/// How one column is penalised.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct ColumnPenalty {
    /// The penalty factor v.
    pub factor: f64,
    /// The column's standard deviation on the scale that the penalty applies to.
    pub unit: f64,
    pub lower: f64,
    pub upper: f64,
    /// The column's root mean square in the solver's units: 1 if it is centred.
    pub norm: f64,
}

impl ColumnPenalty {
    pub const FREE: Self =
        Self { factor: 0.0, unit: 1.0, lower: f64::NEG_INFINITY, upper: f64::INFINITY, norm: 1.0 };

    pub fn is_unbounded(&self) -> bool {
        self.lower.is_infinite() && self.upper.is_infinite()
    }

    /// What the standardized column is multiplied by to have the L2 penalty b².
    pub fn ridge_scale(&self) -> f64 {
        self.unit / self.factor.sqrt()
    }
}

/// The penalties of a design's columns.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Penalty {
    pub columns: Vec<ColumnPenalty>,
    /// `None` if each coefficient is penalised by itself.
    pub groups: Option<Groups>,
    /// The least positive penalty factor. Unpenalised columns meet that column's accuracy.
    least_factor: f64,
    least_l1: f64,
}

impl Penalty {
    pub fn new(columns: Vec<ColumnPenalty>, least_factor: f64) -> Self {
        let penalised = columns.iter().filter(|column| column.factor > 0.0);
        let least_l1 =
            penalised.map(|column| column.factor / column.unit).fold(least_factor, f64::min);
        Self { columns, groups: None, least_factor, least_l1 }
    }

    /// Ties the columns that have the same label together, and if `joint` their outputs too. A
    /// group's columns must have one factor.
    pub fn grouped(self, labels: &[u32], joint: bool) -> Self {
        Self { groups: Groups::new(labels, &self.columns, joint), ..self }
    }

    /// The positions of the unpenalised columns.
    pub fn unpenalised(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|&j| self.columns[j].factor == 0.0).collect()
    }

    #[inline]
    pub fn term(&self, coordinate: Coordinate) -> Term {
        let &ColumnPenalty { factor, unit, lower, upper, .. } = self.of(coordinate);
        let per_unit = 1.0 / unit;
        let (size, slack) = if factor > 0.0 {
            (per_unit, factor * per_unit)
        } else {
            (0.0, self.least_l1.min(self.least_factor * per_unit))
        };
        let (l1, floor) = (factor * per_unit, per_unit.clamp(1e-4, 1.0));
        Term { l1, l2: l1 * per_unit, lower, upper, size, slack, floor }
    }

    pub fn of(&self, coordinate: Coordinate) -> &ColumnPenalty {
        self.columns.get(coordinate.column as usize).unwrap_or(&ColumnPenalty::FREE)
    }
}

/// The accuracy asked of a solution: see `docs/objective.md`.
#[derive(Debug, Clone, Copy)]
pub struct Accuracy {
    pub tol: f64,
    /// A violation this small is always accepted.
    pub floor: f64,
    /// The rounding error of a gradient. No violation need be below it, in any units.
    pub noise: f64,
    pub max_iter: usize,
    /// Ends with a true Newton step. Nearly separable data has so little curvature that a small
    /// violation can still hide a visible error in the coefficients.
    pub sharpen: bool,
}

/// The penalty on one coordinate, per unit of [`Strength`].
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub l1: f64,
    pub l2: f64,
    pub lower: f64,
    pub upper: f64,
    /// What turns a penalised coefficient into the penalty's units, and 0 for the others.
    pub size: f64,
    /// The coordinate's share of the tolerance and of the floor.
    slack: f64,
    floor: f64,
}

impl Term {
    #[inline(always)]
    pub fn value(&self, strength: Strength, b: f64) -> f64 {
        b.abs() * (strength.l1 * self.l1 + 0.5 * strength.l2 * self.l2 * b.abs())
    }

    /// The violation that it may keep, where the penalty's gradient is of this `scale`.
    #[inline(always)]
    pub fn limit(&self, accuracy: Accuracy, scale: f64) -> f64 {
        let least = larger(accuracy.floor * self.floor, accuracy.noise);
        larger(accuracy.tol * scale * self.slack, least)
    }

    /// Its violation of the optimality conditions. The sign is the way it wants to move.
    #[inline(always)]
    pub fn violation(&self, strength: Strength, b: f64, neg_gradient: f64) -> f64 {
        let (descent, kink) = (neg_gradient - strength.l2 * self.l2 * b, strength.l1 * self.l1);
        let up = larger(descent - if b >= 0.0 { kink } else { -kink }, 0.0);
        let down = smaller(descent + if b <= 0.0 { kink } else { -kink }, 0.0);
        (if b < self.upper { up } else { 0.0 }) + if b > self.lower { down } else { 0.0 }
    }
}

/// The [`Term`] of each coordinate of a working set, field by field.
#[derive(Default)]
pub struct Terms {
    pub l1: Vec<f64>,
    pub l2: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    size: Vec<f64>,
    slack: Vec<f64>,
    floor: Vec<f64>,
    /// With groups, the blocks, and each coordinate's unit: 1 if it is unpenalised.
    partition: Option<Partition>,
    pub unit: Vec<f64>,
}

impl Terms {
    pub fn new(penalty: &Penalty, coordinates: &[Coordinate]) -> Self {
        let columns: Vec<&ColumnPenalty> = coordinates.iter().map(|&at| penalty.of(at)).collect();
        let all: Vec<Term> = coordinates.iter().map(|&at| penalty.term(at)).collect();
        let partition =
            penalty.groups.as_ref().map(|all| Partition::new(all, coordinates, &columns));
        let unit = |column: &&ColumnPenalty| if column.factor > 0.0 { column.unit } else { 1.0 };
        Self {
            unit: partition.as_ref().map_or_else(Vec::new, |_| columns.iter().map(unit).collect()),
            partition,
            l1: all.iter().map(|term| term.l1).collect(),
            l2: all.iter().map(|term| term.l2).collect(),
            lower: all.iter().map(|term| term.lower).collect(),
            upper: all.iter().map(|term| term.upper).collect(),
            size: all.iter().map(|term| term.size).collect(),
            slack: all.iter().map(|term| term.slack).collect(),
            floor: all.iter().map(|term| term.floor).collect(),
        }
    }

    pub fn value(&self, strength: Strength, b: &[f64], spare: &mut [f64]) -> f64 {
        if let Some(blocks) = self.blocks(strength) {
            return self.value_of_blocks(blocks, strength, b);
        }
        let n = b.len();
        let (l1, l2, spare) = (&self.l1[..n], &self.l2[..n], &mut spare[..n]);
        elementwise!(n, {
            for j in 0..n {
                spare[j] = Term { l1: l1[j], l2: l2[j], ..Term::default() }.value(strength, b[j]);
            }
        });
        crate::kernels::sum(spare)
    }

    /// Writes the violation that each coordinate may keep at `b`.
    pub fn limits(&self, strength: Strength, accuracy: Accuracy, b: &[f64], out: &mut [f64]) {
        let n = b.len();
        let (size, slack, floor, out) =
            (&self.size[..n], &self.slack[..n], &self.floor[..n], &mut out[..n]);
        elementwise!(n, {
            let mut scale = strength.l1;
            if strength.l2 > 0.0 {
                (0..n).for_each(|j| out[j] = b[j].abs() * size[j]);
                scale += strength.l2 * max_of(out);
            }
            for j in 0..n {
                let term = Term { slack: slack[j], floor: floor[j], ..Term::default() };
                out[j] = term.limit(accuracy, scale);
            }
        });
    }

    /// Writes each coordinate's violation of the optimality conditions as a multiple of its limit.
    /// The sign is the way the coordinate wants to move. A block's has no sign.
    pub fn violations(
        &self,
        strength: Strength,
        accuracy: Accuracy,
        (b, neg_gradient): (&[f64], &[f64]),
        out: &mut [f64],
    ) {
        self.limits(strength, accuracy, b, out);
        if let Some(blocks) = self.blocks(strength) {
            return self.violations_of_blocks((blocks, strength), (b, neg_gradient), out);
        }
        let n = b.len();
        let (l1, l2, lower, upper) =
            (&self.l1[..n], &self.l2[..n], &self.lower[..n], &self.upper[..n]);
        let (neg_gradient, out) = (&neg_gradient[..n], &mut out[..n]);
        elementwise!(n, {
            for j in 0..n {
                let (l1, l2, lower, upper) = (l1[j], l2[j], lower[j], upper[j]);
                let term = Term { l1, l2, lower, upper, ..Term::default() };
                out[j] = term.violation(strength, b[j], neg_gradient[j]) / out[j];
            }
        });
    }
}
