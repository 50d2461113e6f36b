//! Python bindings: arrays in and out, the GIL, interrupts and errors. No arithmetic.
//!
//! `python/nestnet/_core.pyi` documents the interface.

// PyO3 hands over arguments by value.
#![allow(clippy::needless_pass_by_value)]

mod arrays;
mod bytes;
mod data;
mod execute;
mod fitting;
mod models;
mod outcomes;
mod reports;
mod ridge;
mod settings;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        data::{Audit, Category, Footprint, Matrix, Problem},
        execute::{ColumnRangeError, idle_threads, usable_cores},
        fitting::{Demand, Request, lattice, run},
        models::{Coefficients, predict},
        outcomes::{Family, Hazard, Outcomes, pool, score_targets},
        reports::{Description, Fit, Lattice, Leg, Report, WarmStart},
        ridge::{RidgeReport, run_ridge},
    };

    #[pymodule_export]
    const DECADE: i32 = nestnet_core::DECADE;

    #[pymodule_export]
    const RIDGE_MIXING: f64 = nestnet_core::RIDGE_MIXING;

    #[pymodule_export]
    const DEBUG_BUILD: bool = cfg!(debug_assertions);
}
