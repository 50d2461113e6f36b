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

mod coefficients;
mod control;
mod data;
mod design;
mod error;
mod estimates;
mod family;
mod fit;
mod kernels;
mod objective;
mod parallel;
mod path;
mod problem;
mod runner;
mod score;
mod solver;
mod task;
mod training;

pub use coefficients::Coefficients;
pub use control::Control;
pub use data::{Audit, Matrix, Order, Values};
pub use error::{Error, Result};
pub use estimates::Footprint;
pub use family::{Family, Sample};
pub use parallel::WORTH_SHARING;
pub use path::{Convention, Lattice, lattice_value};
pub use problem::{ClassWeight, Impute, Outcomes, Problem, ScreenBy, Settings};
pub use runner::run;
pub use score::{Metric, Scorer};
pub use task::{Description, Detail, Fit, Lambdas, Leg, Report, Request, Task};
