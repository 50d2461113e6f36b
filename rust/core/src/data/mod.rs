//! The caller's arrays, and views of some of their rows.

mod audit;
mod matrix;
mod rows;

pub use audit::Audit;
pub use matrix::{Matrix, Order, Values};
pub use rows::{Columns, Rows};
