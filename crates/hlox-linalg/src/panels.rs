//! Sharing the parts of a matrix among threads.

use std::sync::Mutex;

use crate::scalar::Scalar;
use crate::view::ViewMut;

/// A thread's turn is a multiple of these columns. The threads have no say, so no result depends on them.
const PANEL_COLUMNS: usize = 96;

/// Fewer multiplications than this in a part are not worth waking a thread for.
pub const LEAST_SHARED_WORK: usize = 1 << 19;

/// Calls a function once with each number below a count, on any threads, and waits for them all.
pub type Threads<'a> = &'a dyn Fn(usize, &(dyn Fn(usize) + Sync));

/// Works on each panel of columns, given with the number of its first. `depth` is roughly how many
/// multiplications an entry takes.
pub fn for_each_panel<T: Scalar>(
    mut matrix: ViewMut<T>,
    depth: usize,
    threads: Threads,
    work: &(dyn Fn(usize, ViewMut<T>) + Sync),
) {
    let least_work = (matrix.rows() * PANEL_COLUMNS * depth).max(1);
    let width = PANEL_COLUMNS * LEAST_SHARED_WORK.div_ceil(least_work);
    if matrix.columns() <= width {
        return work(0, matrix);
    }
    let mut panels = Vec::new();
    while matrix.columns() > 0 {
        let own = matrix.columns().min(width);
        let (panel, rest) = matrix.split_at_column(own);
        panels.push((panels.len() * width, panel));
        matrix = rest;
    }
    share(panels.into_iter(), threads, |(first, panel)| work(first, panel));
}

pub fn share<Part>(
    parts: impl ExactSizeIterator<Item = Part> + Send,
    threads: Threads,
    work: impl Fn(Part) + Sync,
) {
    let (count, queue) = (parts.len(), Mutex::new(parts));
    threads(count, &|_| {
        if let Some(part) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            work(part);
        }
    });
}
