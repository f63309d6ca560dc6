//! Work space.

use crate::scalar::Scalar;
use crate::view::{View, ViewMut};
use crate::{OutOfMemory, Result};

/// A vector that starts at a multiple of this lies in one line of the cache.
pub const LINE_BYTES: usize = 64;

/// A column-major matrix that starts as zeros.
pub struct Work<T> {
    /// The entries, after some that align them.
    memory: Vec<T>,
    rows: usize,
    columns: usize,
}

impl<T: Scalar> Work<T> {
    pub fn new(rows: usize, columns: usize) -> Result<Self> {
        let (mut memory, count) = (Vec::<T>::new(), rows * columns);
        let spare = LINE_BYTES / size_of::<T>();
        memory.try_reserve_exact(count + spare).map_err(|_| OutOfMemory(count * size_of::<T>()))?;
        memory.resize(memory.as_ptr().align_offset(LINE_BYTES).min(spare) + count, T::zeroed());
        Ok(Self { memory, rows, columns })
    }

    /// With a function of each row and column.
    pub fn of(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> T) -> Result<Self> {
        let mut own = Self::new(rows, columns)?;
        assign(own.view_mut(), entry);
        Ok(own)
    }

    pub fn view(&self) -> View<'_, T> {
        View::new(self.entries(), self.rows, self.columns)
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        let (rows, columns) = (self.rows, self.columns);
        ViewMut::new(self.entries_mut(), rows, columns)
    }

    pub fn entries(&self) -> &[T] {
        &self.memory[self.memory.len() - self.rows * self.columns..]
    }

    pub fn entries_mut(&mut self) -> &mut [T] {
        let first = self.memory.len() - self.rows * self.columns;
        &mut self.memory[first..]
    }
}

/// Sets each entry to a function of its row and column.
pub fn assign<T>(mut matrix: ViewMut<T>, entry: impl Fn(usize, usize) -> T) {
    // A few rows at a time, so that neither layout on either side leaves the cache.
    const BAND: usize = 32;
    for first in (0..matrix.rows()).step_by(BAND) {
        for column in 0..matrix.columns() {
            for row in first..matrix.rows().min(first + BAND) {
                matrix[(row, column)] = entry(row, column);
            }
        }
    }
}

/// The places of some values, in the order of a key.
pub fn rank(values: &[f64], key: fn(f64) -> f64) -> Vec<usize> {
    let mut places = Vec::from_iter(0..values.len());
    places.sort_by(|&x, &y| key(values[x]).total_cmp(&key(values[y])));
    places
}
