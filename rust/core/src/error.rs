/// Why a run did not finish.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The data or the settings cannot be fitted. The text names the cause and the fix.
    #[error("{0}")]
    Invalid(String),
    /// The squares of this column's values do not fit a 64-bit float.
    #[error("column {0} of X has values too large or too small to square; rescale it")]
    ColumnRange(usize),
    /// [`Control::cancel`](crate::Control::cancel) was called.
    #[error("the run was cancelled")]
    Cancelled,
}

/// The result of anything that can fail in this crate.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn require(condition: bool, message: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message.to_owned())) }
}
