//! Ridge, lasso and elastic-net paths on many training sets at once.
//!
//! A [`Problem`] holds data whose rows are divided into cells, such as folds. A [`Task`] names
//! the cells to train on and to test on, and the paths to fit; [`run`] answers tasks in parallel.
//! Whatever is learned from a training set is a function of its rows and the [`Settings`] alone.
//!
//! This example chooses a lasso penalty by cross-validation. Run it with
//! `cargo run --release --example cross_validate`.
//!
//! ```
#![doc = include_str!("../examples/cross_validate.rs")]
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

// Each group of modules uses only those above it.

mod control;
mod error;
mod kernels;
mod parallel;

mod data;
mod linalg;

mod coefficients;
mod design;
mod family;

mod objective;
mod score;

mod penalty;
mod settings;

mod solver;
mod spectrum;
mod summary;

mod path;
mod predictions;
mod problem;

mod training;

mod task;

mod estimates;
mod fit;

mod runner;

#[cfg(test)]
mod testing;

pub use coefficients::Coefficients;
pub use control::Control;
pub use data::{Audit, Calls, Category, Matrix, Order, Values};
pub use error::{Error, Result};
pub use estimates::{Demand, Footprint, demand};
pub use family::{Family, Outcomes, Sample, log_cumulative_hazard};
pub use parallel::WORTH_SHARING;
pub use path::{DECADE, Lattice, RIDGE_MIXING, lattice_value};
pub use predictions::predict_each;
pub use problem::Problem;
pub use runner::{Lanes, run};
pub use score::{FoldScorer, Metric, Scorer};
pub use settings::{ClassWeight, Convention, Impute, Method, ScreenBy, Settings};
pub use task::{Detail, Factors, Fit, Lambdas, Leg, Report, Request, Task, WarmStart};
pub use training::Description;
