//! Parallelism inside one fit. Callers cut work by the shape of the data and add the pieces up in
//! order, so no result depends on the number of threads.

use std::ops::Range;

use rayon::prelude::*;

/// Below this many array elements, waking another thread costs more than it saves, and the work
/// stays on the calling thread.
pub const WORTH_SHARING: usize = 1 << 19;

/// Applies `step` to each item. `elements` is the size of the whole job.
pub fn for_each<T: Send>(items: &mut [T], elements: usize, step: impl Fn(usize, &mut T) + Sync) {
    if elements < WORTH_SHARING || items.len() < 2 {
        items.iter_mut().enumerate().for_each(|(i, item)| step(i, item));
    } else {
        items.par_iter_mut().enumerate().for_each(|(i, item)| step(i, item));
    }
}

/// Cuts `0..len` into consecutive ranges of at most `size`.
pub fn spans(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    spans_of(0..len, size)
}

/// The same for any `range`.
pub fn spans_of(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// Applies `step` to each of the [`spans`] and returns the results in order.
pub fn map_spans<T: Send>(
    len: usize,
    size: usize,
    elements: usize,
    step: impl Fn(Range<usize>) -> T + Sync,
) -> Vec<T> {
    let mut results: Vec<_> = spans(len, size).map(|span| (span, None)).collect();
    for_each(&mut results, elements, |_, (span, result)| *result = Some(step(span.clone())));
    results.into_iter().filter_map(|(_, result)| result).collect()
}
