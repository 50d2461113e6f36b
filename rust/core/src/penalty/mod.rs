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

/// The penalty on each coordinate of a working set, per unit of [`Strength`].
#[derive(Default)]
pub struct Terms {
    pub l1: Vec<f64>,
    pub l2: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// What turns a penalised coefficient into the penalty's units, and 0 for the others.
    size: Vec<f64>,
    /// The coordinate's share of the tolerance and of the floor.
    slack: Vec<f64>,
    floor: Vec<f64>,
    /// With groups, the blocks, and each coordinate's unit: 1 if it is unpenalised.
    partition: Option<Partition>,
    pub unit: Vec<f64>,
}

impl Terms {
    pub fn new(penalty: &Penalty, coordinates: &[Coordinate]) -> Self {
        let columns: Vec<&ColumnPenalty> = coordinates.iter().map(|&at| penalty.of(at)).collect();
        let per_unit: Vec<f64> = columns.iter().map(|column| 1.0 / column.unit).collect();
        macro_rules! each {
            (|$column:pat_param, $per_unit:pat_param| $value:expr) => {
                columns.iter().zip(&per_unit).map(|($column, &$per_unit)| $value).collect()
            };
        }
        let unpenalised = |per_unit: f64| penalty.least_l1.min(penalty.least_factor * per_unit);
        let partition =
            penalty.groups.as_ref().map(|all| Partition::new(all, coordinates, &columns));
        let unit = |column: &&ColumnPenalty| if column.factor > 0.0 { column.unit } else { 1.0 };
        Self {
            unit: partition.as_ref().map_or_else(Vec::new, |_| columns.iter().map(unit).collect()),
            partition,
            l1: each!(|column, per_unit| column.factor * per_unit),
            l2: each!(|column, per_unit| column.factor * per_unit * per_unit),
            lower: each!(|column, _unit| column.lower),
            upper: each!(|column, _unit| column.upper),
            size: each!(|column, per_unit| if column.factor > 0.0 { per_unit } else { 0.0 }),
            slack: each!(|column, per_unit| if column.factor > 0.0 {
                column.factor * per_unit
            } else {
                unpenalised(per_unit)
            }),
            floor: per_unit.iter().map(|per_unit| per_unit.clamp(1e-4, 1.0)).collect(),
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
                spare[j] =
                    b[j].abs() * (strength.l1 * l1[j] + 0.5 * strength.l2 * l2[j] * b[j].abs());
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
                let least = larger(accuracy.floor * floor[j], accuracy.noise);
                out[j] = larger(accuracy.tol * scale * slack[j], least);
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
                let (descent, kink) =
                    (neg_gradient[j] - strength.l2 * l2[j] * b[j], strength.l1 * l1[j]);
                let up = larger(descent - if b[j] >= 0.0 { kink } else { -kink }, 0.0);
                let down = smaller(descent + if b[j] <= 0.0 { kink } else { -kink }, 0.0);
                let allowed = if b[j] < upper[j] { up } else { 0.0 }
                    + if b[j] > lower[j] { down } else { 0.0 };
                out[j] = allowed / out[j];
            }
        });
    }
}
