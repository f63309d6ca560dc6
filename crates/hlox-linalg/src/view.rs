//! Borrowed matrices. The upper and lower parts of one lie interleaved, so slices cannot hold them.

use std::marker::PhantomData;
use std::ops::{Bound, Index, IndexMut, Range, RangeBounds};
use std::{array, slice};

use crate::scalar::Scalar;

/// A matrix whose columns or rows are contiguous. It borrows its entries as a `Borrow` would.
#[derive(Clone, Copy)]
pub struct Strided<T, Borrow> {
    start: *mut T,
    rows: usize,
    columns: usize,
    /// From one row to the next, and from one column to the next. No two entries share a place.
    strides: [usize; 2],
    borrow: PhantomData<Borrow>,
}

pub type View<'a, T> = Strided<T, &'a T>;
pub type ViewMut<'a, T> = Strided<T, &'a mut T>;

// SAFETY: it gives no access that the borrow would not.
unsafe impl<T, Borrow: Send> Send for Strided<T, Borrow> {}
// SAFETY: likewise.
unsafe impl<T, Borrow: Sync> Sync for Strided<T, Borrow> {}

impl<T, Borrow> Strided<T, Borrow> {
    fn over(entries: *mut [T], rows: usize, columns: usize) -> Self {
        assert_eq!(rows.checked_mul(columns), Some(entries.len()));
        Self { start: entries.cast(), rows, columns, strides: [1, rows], borrow: PhantomData }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Otherwise its transpose is.
    pub fn is_column_major(&self) -> bool {
        self.strides[0] == 1
    }

    pub fn view(&self) -> View<'_, T> {
        self.alias(0..self.rows, 0..self.columns)
    }

    pub fn transposed(self) -> Self {
        let [down, right] = self.strides;
        Self { rows: self.columns, columns: self.rows, strides: [right, down], ..self }
    }

    pub fn part(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        self.alias(within(rows, self.rows), within(columns, self.columns))
    }

    pub fn split_at_row(self, row: usize) -> (Self, Self) {
        (self.alias(0..row, 0..self.columns), self.alias(row..self.rows, 0..self.columns))
    }

    pub fn split_at_column(self, column: usize) -> (Self, Self) {
        (self.alias(0..self.rows, 0..column), self.alias(0..self.rows, column..self.columns))
    }

    /// The caller answers for the new borrow.
    #[inline(always)]
    fn alias<Other>(&self, rows: Range<usize>, columns: Range<usize>) -> Strided<T, Other> {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        assert!(columns.start <= columns.end && columns.end <= self.columns);
        let (start, strides) = (self.place(rows.start, columns.start), self.strides);
        Strided { start, rows: rows.len(), columns: columns.len(), strides, borrow: PhantomData }
    }

    #[inline(always)]
    fn place(&self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_add(row * self.strides[0] + column * self.strides[1])
    }
}

impl<'a, T> View<'a, T> {
    /// A column-major matrix.
    pub fn new(entries: &'a [T], rows: usize, columns: usize) -> Self {
        Self::over(std::ptr::from_ref(entries).cast_mut(), rows, columns)
    }

    /// Of a column-major matrix.
    #[inline(always)]
    pub fn column(self, column: usize) -> &'a [T] {
        assert!(self.is_column_major() && column < self.columns);
        // SAFETY: these are entries of the view.
        unsafe { slice::from_raw_parts(self.place(0, column), self.rows) }
    }
}

impl<T: Copy> View<'_, T> {
    /// Each row's first entries. The last column stands in for any that are missing.
    #[inline(always)]
    pub fn first_columns<const N: usize>(self) -> impl ExactSizeIterator<Item = [T; N]> {
        assert!(self.columns > 0);
        let starts: [_; N] = array::from_fn(|column| self.place(0, column.min(self.columns - 1)));
        // SAFETY: these are entries of the view.
        (0..self.rows)
            .map(move |row| array::from_fn(|at| unsafe { *starts[at].add(row * self.strides[0]) }))
    }
}

impl<'a, T: Scalar> View<'a, T> {
    /// A column-major matrix as real numbers. The parts of a complex row are two rows.
    pub fn parts(self) -> View<'a, T::Part> {
        self.into_parts()
    }
}

impl<'a, T: Scalar> ViewMut<'a, T> {
    /// As for a [`View`].
    pub fn parts(self) -> ViewMut<'a, T::Part> {
        self.into_parts()
    }
}

impl<T: Scalar, Borrow> Strided<T, Borrow> {
    fn into_parts<Other>(self) -> Strided<T::Part, Other> {
        assert!(self.is_column_major());
        let (rows, strides) = (self.rows * T::PARTS, [1, self.strides[1] * T::PARTS]);
        Strided {
            start: self.start.cast(),
            rows,
            columns: self.columns,
            strides,
            borrow: PhantomData,
        }
    }
}

impl<'a, T> ViewMut<'a, T> {
    /// A column-major matrix.
    pub fn new(entries: &'a mut [T], rows: usize, columns: usize) -> Self {
        Self::over(entries, rows, columns)
    }

    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        self.alias(0..self.rows, 0..self.columns)
    }

    pub fn part_mut(
        &mut self,
        rows: impl RangeBounds<usize>,
        columns: impl RangeBounds<usize>,
    ) -> ViewMut<'_, T> {
        self.reborrow().part(rows, columns)
    }

    /// Of a column-major matrix.
    #[inline(always)]
    pub fn column_mut(&mut self, column: usize) -> &mut [T] {
        assert!(self.is_column_major() && column < self.columns);
        // SAFETY: these are entries of the view, which stays borrowed.
        unsafe { slice::from_raw_parts_mut(self.place(0, column), self.rows) }
    }
}

impl<T, Borrow> Index<(usize, usize)> for Strided<T, Borrow> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (row, column): (usize, usize)) -> &T {
        assert!(row < self.rows && column < self.columns);
        // SAFETY: it is an entry of the view.
        unsafe { &*self.place(row, column) }
    }
}

impl<T> IndexMut<(usize, usize)> for ViewMut<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        assert!(row < self.rows && column < self.columns);
        // SAFETY: it is an entry of the view, which stays borrowed.
        unsafe { &mut *self.place(row, column) }
    }
}

#[inline(always)]
fn within(range: impl RangeBounds<usize>, count: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(&before) => before + 1,
        Bound::Unbounded => 0,
    };
    match range.end_bound() {
        Bound::Included(&last) => start..last + 1,
        Bound::Excluded(&end) => start..end,
        Bound::Unbounded => start..count,
    }
}
