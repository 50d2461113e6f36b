//! The one way into the core: on our own thread pool, without the GIL, and open to Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError, mpsc};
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
        Error::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
        Error::Cancelled => PyRuntimeError::new_err(error.to_string()),
    }
}

/// The cores that this process may use, given its affinity and its container's quota.
#[pyfunction]
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The pools that no call is using, and the process that made them. Each call takes a pool for
/// itself, so calls from several threads run side by side. This is locked only while the GIL is
/// held, so a fork never copies it locked.
static IDLE: Mutex<(u32, Vec<ThreadPool>)> = Mutex::new((0, Vec::new()));

fn with_idle_pools<T>(_gil: Python, action: impl FnOnce(&mut Vec<ThreadPool>) -> T) -> T {
    let (owner, pools) = &mut *IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    if std::mem::replace(owner, std::process::id()) != std::process::id() {
        // A forked child has the pools but not their threads, and must not even shut them down.
        std::mem::forget(std::mem::take(pools));
    }
    action(pools)
}

/// The threads that are already started and free, whose stacks need no more memory.
#[pyfunction]
pub fn idle_threads(py: Python) -> usize {
    with_idle_pools(py, |pools| pools.iter().map(ThreadPool::current_num_threads).sum())
}

/// glibc hands freed memory back once there is twice as much as the largest block ever freed, up
/// to 32 MiB. Each task would then fault its buffers in again, which can be a sixth of its time.
/// Freeing one such block, untouched, settles that as any large array would.
fn keep_freed_memory() {
    let mut block = Vec::<u8>::new();
    std::hint::black_box((block.try_reserve_exact(31 << 20).is_ok(), block));
}

/// A pool of `threads` threads, or of fewer if the system will not start that many.
fn take_pool(py: Python, threads: usize) -> PyResult<ThreadPool> {
    let idle = with_idle_pools(py, |pools| {
        pools.retain(|pool| pool.current_num_threads() == threads);
        pools.pop()
    });
    let builder =
        ThreadPoolBuilder::new().num_threads(threads).thread_name(|k| format!("nestnet-{k}"));
    let build = || builder.build().inspect(|_| keep_freed_memory());
    idle.map_or_else(build, Ok).or_else(|error| match threads {
        1 => Err(PyMemoryError::new_err(format!("cannot start a thread: {error}"))),
        _ => take_pool(py, threads / 2),
    })
}

/// Runs `work`, and turns its error or its panic into an ordinary exception.
pub fn guarded<T>(work: impl FnOnce() -> nestnet_core::Result<T>) -> PyResult<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let text = formatted.or(panic.downcast_ref::<&str>().copied());
        PyRuntimeError::new_err(format!("internal error in nestnet: {}", text.unwrap_or("unknown")))
    });
    outcome?.map_err(raise)
}

/// Runs `work` on the calling thread, with a pool to help it. It must be too brief to need Ctrl-C.
///
/// Handing work over and waiting costs two wake-ups, and the system may then put the woken threads
/// on one core for milliseconds.
pub fn execute_here<T: Send>(
    py: Python,
    threads: usize,
    work: impl FnOnce(&ThreadPool, &Control) -> nestnet_core::Result<T> + Send,
) -> PyResult<T> {
    let pool = take_pool(py, threads.max(1))?;
    let outcome = py.detach(|| guarded(|| work(&pool, &Control::default())));
    with_idle_pools(py, |pools| pools.push(pool));
    outcome
}

/// Runs `work`, which reads about `elements` values, and tells `watch` how much is finished.
///
/// An interrupt cancels the work and waits for it to stop, since the caller may then unmap the
/// arrays that it reads.
pub fn execute<T: Send>(
    py: Python,
    (threads, elements): (usize, usize),
    watch: Option<&Bound<PyAny>>,
    work: impl FnOnce(&Control) -> nestnet_core::Result<T> + Send,
) -> PyResult<T> {
    let control = &Control::default();
    if elements < WORTH_SHARING {
        return guarded(|| work(control));
    }
    let (pool, (sender, mut receiver)) = (take_pool(py, threads.max(1))?, mpsc::channel());
    let outcome = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(guarded(|| work(control)))));
        let mut interrupt = Ok(());
        loop {
            let receiver = &mut receiver;
            if let Ok(outcome) = py.detach(move || receiver.recv_timeout(POLL)) {
                return interrupt.and(outcome);
            }
            let tell =
                |()| watch.map_or(Ok(()), |watch| watch.call1((control.finished(),)).map(drop));
            interrupt = interrupt
                .and_then(|()| py.check_signals())
                .and_then(tell)
                .inspect_err(|_| control.cancel());
        }
    });
    with_idle_pools(py, |pools| pools.push(pool));
    outcome
}
