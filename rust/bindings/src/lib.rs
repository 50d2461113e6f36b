//! Python bindings: arrays in and out, the GIL, interrupts and errors. No arithmetic.
//!
//! `python/nestnet/_core.pyi` documents the interface.

// PyO3 hands over arguments by value.
#![allow(clippy::needless_pass_by_value)]

mod convert;
mod data;
mod execute;
mod fitting;
mod scoring;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        data::{Matrix, Problem},
        execute::{ColumnRangeError, idle_threads, usable_cores},
        fitting::run,
        scoring::{expand, predict, row_losses, score},
    };

    #[pymodule_export]
    const DEBUG_BUILD: bool = cfg!(debug_assertions);
}
