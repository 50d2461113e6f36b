//! Ridge, lasso and elastic-net models for Gaussian, class, count and survival responses.
//!
//! # One model
//!
//! [`ElasticNet`] cross-validates a path of penalties, and fits a [`Model`]. X is a [`Matrix`], which
//! borrows dense, sparse, categorical or genotype columns. The [`Family`] is the distribution of y, and
//! [`Settings`] has the other options.
//!
//! ```
#![doc = include_str!("../examples/lasso.rs")]
//! ```
//!
//! # Many training sets at once
//!
//! Nested cross-validation, and other resampling of your own, is built on [`run`]. Whatever is
//! learned from a training set is a function of its rows and the [`Settings`] alone, bit for bit.
//!
//! | Item | Role |
//! | --- | --- |
//! | [`Problem`] | X, the [`Outcomes`] and the settings, with the rows divided into *cells*, such as folds. |
//! | [`Task`] | The cells to train and test on, and a [`Request`] for each path to fit there. |
//! | [`run`] | Answers tasks in parallel. A [`Control`] lets another thread watch or cancel it. |
//! | [`Report`], [`Fit`], [`Leg`] | A task's held-out scores, accuracy and [`Coefficients`]. |
//! | [`WarmStart`] | Where a fit ended, for a later request to go on from. |
//!
//! Unlike [`ElasticNet`], this layer checks shapes but trusts values: y must be finite and in its
//! family's range, and X may have NaNs only under [`Settings::impute`].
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

mod elastic_net;

#[cfg(test)]
mod testing;

pub use coefficients::Coefficients;
pub use control::Control;
pub use data::{Audit, Calls, Category, Matrix, Order, Values};
pub use elastic_net::{Curve, ElasticNet, Model};
pub use error::{Error, Result};
pub use estimates::{Demand, Footprint, demand};
pub use family::{Family, Outcomes, Sample, log_cumulative_hazard};
pub use parallel::WORTH_SHARING;
pub use path::{DECADE, Lattice, RIDGE_MIXING, lattice_value};
pub use predictions::predict_each;
pub use problem::Problem;
pub use runner::{Lanes, run};
pub use score::{FoldScorer, Metric, Scorer, pool};
pub use settings::{ClassWeight, Convention, Impute, Method, ScreenBy, Settings};
pub use task::{Detail, Factors, Fit, Lambdas, Leg, Report, Request, Task, WarmStart};
pub use training::Description;
