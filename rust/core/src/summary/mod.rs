//! Statistics of some rows. Those of a training set are merged from those of its cells, and are
//! never found by subtracting a fold from a total.

mod median;
mod moments;
mod narrow;
mod products;
mod scaling;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub use median::{Middle, medians};
pub use moments::Moments;
pub use scaling::{KeptSums, Scaling, Sums};

use crate::design::Rounded;

/// What one cell contributes to the training sets that contain it. A tall Gaussian training set
/// is merged from `moments`, and any other from `sums`.
#[derive(Default)]
pub struct Summary {
    pub moments: OnceLock<Moments>,
    pub sums: OnceLock<KeptSums>,
    /// Of each column, if medians fill them.
    pub middles: OnceLock<Option<Vec<Middle>>>,
    /// For checking the columns outside a working set.
    pub rounded: OnceLock<Arc<Rounded>>,
}

/// A part of a [`Summary`]. `Rounded` comes with the sums.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Moments,
    Rounded,
    Sums,
}

impl Summary {
    pub fn has(&self, need: Need) -> bool {
        match need {
            Need::Moments => self.moments.get().is_some(),
            Need::Rounded => self.rounded.get().is_some(),
            Need::Sums => self.sums.get().is_some(),
        }
    }
}
