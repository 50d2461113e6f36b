//! The caller's arrays, and views of some of their rows.

mod audit;
mod cache;
mod calls;
mod category;
mod columns;
mod lists;
mod matrix;
mod picker;
mod rows;
mod tiles;

pub use audit::Audit;
pub use cache::ColumnCache;
pub use calls::{CallRows, Calls};
pub use category::Category;
pub use columns::Columns;
pub use lists::Lists;
pub use matrix::{Kind, Matrix, Order, Values};
pub use rows::Rows;
