//! Runs tasks in parallel.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{Scope, ThreadPool};

use crate::error::require;
use crate::fit::answer;
use crate::summary::Need;
use crate::{Control, Factors, Lambdas, Problem, Report, Request, Result, Task, WORTH_SHARING};

/// The most memory that the rotations, or the scalings, in the warm starts of one run may take.
/// Leaving one out changes no result.
const WARM_BYTES: usize = 128 << 20;

/// How many tasks run at once. The calling thread is one lane, and the others are on `pool`, or
/// else on the current pool.
#[derive(Debug, Clone, Copy)]
pub struct Lanes<'a> {
    count: usize,
    pool: Option<&'a ThreadPool>,
}

impl From<usize> for Lanes<'_> {
    fn from(count: usize) -> Self {
        Self { count, pool: None }
    }
}

impl<'a> From<(usize, &'a ThreadPool)> for Lanes<'a> {
    fn from((count, pool): (usize, &'a ThreadPool)) -> Self {
        Self { count, pool: Some(pool) }
    }
}

impl Problem<'_> {
    /// Whether no part of `task` is shared among threads, so that it needs no current pool.
    #[must_use]
    pub fn keeps_to_one_thread(&self, task: &Task) -> bool {
        // A path on cross-products shares nothing but passes over X, of which medians are dearest.
        let passes = 16 * self.x.rows() * self.x.columns();
        self.effort(task) < WORTH_SHARING || (self.is_tall(&task.train) && passes < WORTH_SHARING)
    }
}

/// Applies `work` to each item in order, at most `lanes` at a time, and stops after a failure.
/// The error is that of the first item to fail, whichever thread met it.
fn in_lanes<T: Sync, R: Send + Sync>(
    items: &[T],
    lanes: Lanes,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, results): (_, Vec<OnceLock<Result<R>>>) =
        (AtomicUsize::new(0), items.iter().map(|_| OnceLock::new()).collect());
    let lane = || {
        loop {
            let at = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(at) else { return };
            if results[at].get_or_init(|| work(item)).is_err() {
                next.store(items.len(), Relaxed);
            }
        }
    };
    match (lanes.count.min(items.len()), lanes.pool) {
        (0 | 1, _) => lane(),
        (count, Some(pool)) => {
            let busy = AtomicUsize::new(count);
            let counted = || {
                let _done = Leaving(&busy);
                lane();
            };
            pool.in_place_scope(|scope| {
                fan_out(scope, count, &counted);
                // The scope would wait asleep, and waking takes longer than a small task.
                while busy.load(Relaxed) > 0 {
                    std::thread::yield_now();
                }
            });
        }
        (count, None) => rayon::in_place_scope(|scope| fan_out(scope, count, &lane)),
    }
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Counts a lane as finished, even if it panics.
struct Leaving<'a>(&'a AtomicUsize);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn fan_out<'a>(scope: &Scope<'a>, count: usize, lane: &'a (impl Fn() + Sync)) {
    (1..count).for_each(|_| scope.spawn(|_| lane()));
    lane();
}

fn validate(problem: &Problem, request: &Request) -> Result<()> {
    require(request.target < problem.targets(), "there is no such target")?;
    require((0.0..=1.0).contains(&request.l1_ratio), "l1_ratio must be between 0 and 1")?;
    require(request.tol > 0.0, "tol must be positive")?;
    if let Some(Factors { columns, values }) = request.factors.as_deref() {
        let usable = values.iter().all(|value| (0.0..f64::INFINITY).contains(value));
        let ascending = columns.len() == values.len() && columns.is_sorted_by(|a, b| a < b);
        require(
            usable && ascending,
            "factors must be finite and not negative, for ascending columns",
        )?;
    }
    if let Lambdas::Given(lambdas) | Lambdas::GivenLeg(lambdas) = &request.lambdas {
        let descending = lambdas.is_sorted_by(|a, b| a >= b) && lambdas.last() >= Some(&0.0);
        let usable = descending && (lambdas[0].is_finite() || lambdas.len() == 1);
        require(usable, "lambdas must be finite, descending and not negative")?;
    }
    if let Some(model) = request.start.as_ref().and_then(|start| start.model.as_ref()) {
        let single = model.intercepts.len() == problem.settings.family.outputs();
        require(single && model.basis.is_empty(), "start must be one model")?;
        model.validate(problem.x.columns())?;
    }
    Ok(())
}

/// The part of its cells' summaries that `task` is merged from.
fn need(problem: &Problem, task: &Task) -> Need {
    let scans = |request: &Request| {
        let most = |factors: &Factors| factors.has_most_of(problem.x.columns());
        request.l1_ratio > 0.0
            && request.screen.is_none()
            && request.factors.as_deref().is_none_or(most)
    };
    if problem.is_tall(&task.train) {
        Need::Moments
    } else if problem.shares_rounded(&task.train) && task.requests.iter().any(scans) {
        Need::Rounded
    } else {
        Need::Sums
    }
}

/// Makes the summaries that `tasks` need and their problems lack, each once.
fn summarise(tasks: &[(&Problem, Task)], lanes: Lanes, control: &Control) -> Result<()> {
    let mut cells = Vec::new();
    for (problem, task) in tasks.iter().filter(|(problem, task)| problem.merges(&task.train)) {
        let need = need(problem, task);
        let tests = task.tests.iter().filter(|cells| problem.tests_by_moments(&task.train, cells));
        for &cell in task.train.iter().chain(tests.flatten()) {
            if problem.summaries.get(cell as usize).is_some_and(|summary| !summary.has(need)) {
                cells.push((*problem, cell, need));
            }
        }
    }
    cells.sort_by_key(|&(problem, cell, need)| (std::ptr::from_ref(problem), cell, need));
    cells.dedup_by_key(|&mut (problem, cell, need)| (std::ptr::from_ref(problem), cell, need));
    let alike = cells.chunk_by(|a, b| std::ptr::eq(a.0, b.0) && a.2 == b.2);
    let groups = alike.flat_map(|cells| {
        // Cells of a column-major matrix share cache lines. Reading them together saves a fifth of
        // a nested run on 100,000 × 60.
        let together = cells[0].2 == Need::Moments && cells[0].0.x.is_column_major();
        cells.chunks(if together { cells.len().div_ceil(lanes.count.max(1)).min(16) } else { 1 })
    });
    in_lanes(&groups.collect::<Vec<_>>(), lanes, |group| {
        let cells: Vec<u32> = group.iter().map(|&(_, cell, _)| cell).collect();
        group[0].0.summarise(&cells, group[0].2, control)
    })?;
    Ok(())
}

/// Answers each task on its problem, running at most `lanes` of them at once. They run on the
/// current rayon pool or, given `(count, &pool)`, on the calling thread and that pool.
///
/// A report depends on its task's training and test rows alone, and a model on its training rows
/// alone, bit for bit: not on the other tasks, nor on `lanes` or the number of threads.
///
/// # Errors
/// If a request or a training set cannot be fitted, or `control` is cancelled.
pub fn run<'a>(
    tasks: &[(&Problem, Task)],
    lanes: impl Into<Lanes<'a>>,
    control: &Control,
) -> Result<Vec<Report>> {
    for (problem, task) in tasks {
        let distinct = task.train.is_sorted_by(|a, b| a < b);
        require(distinct, "a task's training cells must be distinct and ascending")?;
        task.requests.iter().try_for_each(|request| validate(problem, request))?;
    }
    let lanes = lanes.into();
    summarise(tasks, lanes, control)?;

    // The longest go first, so that no thread is left alone with one at the end.
    let mut order: Vec<usize> = (0..tasks.len()).collect();
    order.sort_by_cached_key(|&at| std::cmp::Reverse(tasks[at].0.effort(&tasks[at].1)));
    let keeps = |task: &Task| task.is_refitted() || task.requests.iter().any(Request::may_continue);
    let allowance = WARM_BYTES / tasks.iter().filter(|(_, task)| keeps(task)).count().max(1);
    let reports =
        in_lanes(&order, lanes, |&at| answer(tasks[at].0, &tasks[at].1, allowance, control))?;
    let mut reports: Vec<_> = order.into_iter().zip(reports).collect();
    reports.sort_by_key(|&(at, _)| at);
    Ok(reports.into_iter().map(|(_, report)| report).collect())
}
