//! The one way into the core: on our own thread pool, without the GIL, and open to Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use nestnet_core::{Control, Error, WORTH_SHARING};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

pyo3::create_exception!(nestnet._core, ColumnRangeError, PyValueError, "A column is out of range.");

const POLL: Duration = Duration::from_millis(50);

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::ColumnRange(column) => ColumnRangeError::new_err(column),
        Error::Cancelled => PyRuntimeError::new_err(error.to_string()),
    }
}

/// The cores that this process may use, given its affinity and its container's quota.
#[pyfunction]
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The latest pool, and the process that made it. It is locked only while the GIL is held, so a
/// fork never copies it locked.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

fn pool(_gil: Python, threads: usize) -> PyResult<Arc<ThreadPool>> {
    let mut latest = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child has the pool but not its threads, and must not even shut it down.
    std::mem::forget(latest.take_if(|(owner, _)| *owner != std::process::id()));
    if let Some((_, pool)) =
        latest.as_ref().filter(|(_, pool)| pool.current_num_threads() == threads)
    {
        return Ok(pool.clone());
    }
    let builder =
        ThreadPoolBuilder::new().num_threads(threads).thread_name(|k| format!("nestnet-{k}"));
    let failed = |error| {
        PyMemoryError::new_err(format!("cannot start {threads} threads ({error}); lower n_threads"))
    };
    let pool = Arc::new(builder.build().map_err(failed)?);
    *latest = Some((std::process::id(), pool.clone()));
    Ok(pool)
}

/// Runs `work`, and turns its error or its panic into an ordinary exception.
pub fn guarded<T>(work: impl FnOnce() -> nestnet_core::Result<T>) -> PyResult<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        PyRuntimeError::new_err(format!("internal error in nestnet: {}", text.unwrap_or("unknown")))
    });
    outcome?.map_err(raise)
}

/// Runs `work`, which reads about `elements` values, and tells `watch` how much is finished.
///
/// The work owns what it reads, so an interrupt returns at once and leaves it to wind down.
pub fn execute<T: Send + 'static>(
    py: Python,
    (threads, elements): (usize, usize),
    watch: Option<&Bound<PyAny>>,
    work: impl FnOnce(&Control) -> nestnet_core::Result<T> + Send + 'static,
) -> PyResult<T> {
    if elements < WORTH_SHARING {
        return guarded(|| work(&Control::default()));
    }
    let (control, (sender, mut receiver)) = (Arc::new(Control::default()), mpsc::channel());
    let shared = control.clone();
    // Nobody listens after an interrupt.
    pool(py, threads.max(1))?.spawn(move || drop(sender.send(guarded(|| work(&shared)))));
    loop {
        let receiver = &mut receiver;
        if let Ok(outcome) = py.detach(move || receiver.recv_timeout(POLL)) {
            return outcome;
        }
        let tell = |()| watch.map_or(Ok(()), |watch| watch.call1((control.finished(),)).map(drop));
        py.check_signals().and_then(tell).inspect_err(|_| control.cancel())?;
    }
}
