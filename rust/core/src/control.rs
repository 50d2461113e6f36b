use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// Lets another thread watch a run and stop it.
#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    finished: AtomicUsize,
}

impl Control {
    /// Makes the run return [`Error::Cancelled`] at its next step.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// The number of requests finished so far.
    pub fn finished(&self) -> usize {
        self.finished.load(Relaxed)
    }

    pub(crate) fn finish_one(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
