//! Sharing the parts of a matrix among threads.

use std::sync::Mutex;

use crate::scalar::Scalar;
use crate::view::ViewMut;

/// The columns in one thread's turn. It is fixed, so that no result depends on the threads.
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
    if matrix.columns() <= PANEL_COLUMNS
        || matrix.rows() * PANEL_COLUMNS * depth < LEAST_SHARED_WORK
    {
        return work(0, matrix);
    }
    let mut panels = Vec::new();
    while matrix.columns() > 0 {
        let width = matrix.columns().min(PANEL_COLUMNS);
        let (panel, rest) = matrix.split_at_column(width);
        panels.push((panels.len() * PANEL_COLUMNS, panel));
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
