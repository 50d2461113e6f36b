//! Statistics of some rows. Those of a training set are merged from those of its cells, and are
//! never found by subtracting a fold from a total.

mod median;
mod moments;
mod products;
mod scaling;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

pub use median::medians;
pub use moments::Moments;
pub use scaling::{Scaling, Sums};

/// What one cell contributes to the training sets that contain it. A tall Gaussian training set
/// is merged from `moments`, and any other from `sums`.
#[derive(Default)]
pub struct Summary {
    pub moments: OnceLock<Moments>,
    pub sums: OnceLock<Sums>,
}

impl Summary {
    pub fn is_ready(&self, tall: bool) -> bool {
        if tall { self.moments.get().is_some() } else { self.sums.get().is_some() }
    }
}
