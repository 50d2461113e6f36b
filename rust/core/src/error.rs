/// Why a run did not finish.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The data or the settings cannot be fitted. The text names the cause and the fix.
    #[error("{0}")]
    Invalid(String),
    /// The squares of this column's values do not fit a 64-bit float.
    #[error("column {0} of X has values too large or too small to square; rescale it")]
    ColumnRange(usize),
    /// This many bytes could not be allocated.
    #[error("cannot allocate {} MB more; use fewer rows, columns or lambdas, or allow more memory", .0 / 1_000_000)]
    OutOfMemory(usize),
    /// [`Control::cancel`](crate::Control::cancel) was called.
    #[error("the run was cancelled")]
    Cancelled,
}

/// The result of anything that can fail in this crate.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn require(condition: bool, message: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message.to_owned())) }
}

/// An empty vector with room for `len` values, or an error where plain allocation would abort.
pub(crate) fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let refused = |_| Error::OutOfMemory(len.saturating_mul(size_of::<T>()));
    vector.try_reserve_exact(len).map_err(refused)?;
    Ok(vector)
}

/// `len` zeros, or an error where plain allocation would abort.
pub(crate) fn zeroed(len: usize) -> Result<Vec<f64>> {
    let mut vector = reserved(len)?;
    vector.resize(len, 0.0);
    Ok(vector)
}
