//! Small real matrices, one at a time, in strips of as many columns as a vector has lanes.
//!
//! A strip has a vector for each row, and is found by forward substitution. For a solve, the
//! coefficients are the given triangle. For an upper Cholesky factor, they are the strips so far.

use fearless_simd::{Simd, SimdBase, SimdFloat};

use super::{Problem, Solve};
use crate::library::vectors::{Real, Vector, read_rows, vector, write_rows};

/// Rows are brought up to date this many at a time, so that none waits for its last product.
const BLOCK_ROWS: usize = 4;

/// Where the coefficients come from, and how a row is completed.
trait Rule<S: Simd, T: Real> {
    /// Where a row's vector is, counted in vectors.
    fn place(&self, row: usize) -> usize;
    /// The multiple of an earlier row to subtract from a row.
    fn coefficient(&self, work: &[T], row: usize, earlier: usize) -> T;
    fn finish(&mut self, row: usize, entries: Vector<S, T>) -> Vector<S, T>;
}

#[inline(always)]
fn substitute<S: Simd, T: Real>(simd: S, rule: &mut impl Rule<S, T>, work: &mut [T], rows: usize) {
    let lanes = Vector::<S, T>::LEN;
    for first in (0..rows).step_by(BLOCK_ROWS) {
        let numbers = [0, 1, 2, 3].map(|row| (first + row).min(rows - 1));
        let mut block = [vector(simd, work, rule.place(first)); BLOCK_ROWS];
        for (entries, &row) in block.iter_mut().zip(&numbers) {
            *entries = vector(simd, work, rule.place(row));
        }
        for earlier in 0..first {
            let source = -vector(simd, work, rule.place(earlier));
            for (entries, &row) in block.iter_mut().zip(&numbers) {
                *entries = source.mul_add(rule.coefficient(work, row, earlier), *entries);
            }
        }
        for own in 0..BLOCK_ROWS {
            if first + own < rows {
                let done = rule.finish(first + own, block[own]);
                done.store_slice(&mut work[rule.place(first + own) * lanes..][..lanes]);
                for later in own + 1..BLOCK_ROWS {
                    block[later] = (-done)
                        .mul_add(rule.coefficient(work, numbers[later], first + own), block[later]);
                }
            }
        }
    }
}

struct Substitution<'a, T> {
    solve: Solve,
    a: &'a [T],
    reciprocals: &'a [T],
    is_reversed: bool,
}

impl<S: Simd, T: Real> Rule<S, T> for Substitution<'_, T> {
    #[inline(always)]
    fn place(&self, row: usize) -> usize {
        if self.is_reversed { self.reciprocals.len() - 1 - row } else { row }
    }

    #[inline(always)]
    fn coefficient(&self, _: &[T], row: usize, earlier: usize) -> T {
        self.a[self.solve.matrix.at(row, earlier)]
    }

    #[inline(always)]
    fn finish(&mut self, row: usize, entries: Vector<S, T>) -> Vector<S, T> {
        let (pivot, reciprocal) = (self.a[self.solve.matrix.at(row, row)], self.reciprocals[row]);
        match self.solve.triangle.unit_diagonal {
            true => entries,
            // The reciprocal of a huge or a tiny number has lost its digits.
            false if (reciprocal * pivot - T::one()).abs() < T::near(1e-6) => entries * reciprocal,
            false => entries / pivot,
        }
    }
}

struct Factorisation<'a, T> {
    /// The vectors from strip to strip.
    pitch: usize,
    /// The first column of the current strip.
    first: usize,
    /// The diagonal so far, each entry with its reciprocal.
    pivots: &'a mut [[T; 2]],
}

impl<S: Simd, T: Real> Rule<S, T> for Factorisation<'_, T> {
    #[inline(always)]
    fn place(&self, row: usize) -> usize {
        self.first / Vector::<S, T>::LEN * self.pitch + row
    }

    #[inline(always)]
    fn coefficient(&self, work: &[T], row: usize, earlier: usize) -> T {
        let lanes = Vector::<S, T>::LEN;
        work[(row / lanes * self.pitch + earlier) * lanes + row % lanes]
    }

    #[inline(always)]
    fn finish(&mut self, row: usize, entries: Vector<S, T>) -> Vector<S, T> {
        if let Some(lane) = row.checked_sub(self.first) {
            let pivot = entries[lane].positive_root();
            self.pivots[row] = [pivot, T::one() / pivot];
        }
        entries * self.pivots[row][1]
    }
}

impl Problem {
    /// The numbers that [`Self::in_strips`] works in.
    pub(super) fn strips_size<T: Real>(&self) -> usize {
        let (side, strips) = (
            self.order.next_multiple_of(T::GROUP),
            if self.solve.is_some() { 1 } else { self.order },
        );
        side * (strips.next_multiple_of(T::GROUP) + 2)
    }

    #[inline(always)]
    pub(super) fn in_strips<S: Simd, T: Real>(
        &self,
        simd: S,
        [a, b]: [&[T]; 2],
        result: &mut [T],
        work: &mut [T],
    ) {
        let (order, lanes) = (self.order, Vector::<S, T>::LEN);
        let (work, diagonal) = work.split_at_mut(work.len() - 2 * order);
        let Some(solve) = self.solve else {
            return self.factorise_in_strips(simd, a, result, work, diagonal.as_chunks_mut().0);
        };
        for (row, reciprocal) in diagonal[..order].iter_mut().enumerate() {
            *reciprocal = T::one() / a[solve.matrix.at(row, row)];
        }
        let mut rule = Substitution {
            solve,
            a,
            reciprocals: &diagonal[..order],
            is_reversed: !solve.triangle.is_lower,
        };
        for first in (0..self.width).step_by(lanes) {
            self.read_strip(simd, self.is_row_major, b, first, work);
            substitute(simd, &mut rule, work, order);
            self.write_strip(simd, self.is_row_major, work, first, result);
        }
    }

    #[inline(always)]
    fn factorise_in_strips<S: Simd, T: Real>(
        &self,
        simd: S,
        a: &[T],
        result: &mut [T],
        work: &mut [T],
        pivots: &mut [[T; 2]],
    ) {
        let (order, lanes) = (self.order, Vector::<S, T>::LEN);
        // The columns of the upper factor are the rows of the lower one.
        let (pitch, is_row_major) = (order.next_multiple_of(lanes), !self.is_row_major);
        for first in (0..order).step_by(lanes) {
            let (start, end) = (first * pitch, order.min(first + lanes));
            self.read_strip(simd, is_row_major, a, first, &mut work[start..]);
            substitute(simd, &mut Factorisation { pitch, first, pivots }, work, end);
            let strip = &mut work[start..][..order * lanes];
            for (row, entries) in strip.chunks_exact_mut(lanes).enumerate().skip(first) {
                for (column, entry) in (first..).zip(entries) {
                    *entry = if column < row {
                        T::zero()
                    } else if column == row {
                        pivots[row][0]
                    } else {
                        *entry
                    };
                }
            }
            self.write_strip(simd, is_row_major, &work[start..], first, result);
        }
        // A pivot that is not positive becomes a NaN, which reaches every later pivot.
        if pivots[order - 1][0].is_nan() {
            result.fill(T::nan());
        }
    }

    #[inline(always)]
    fn read_strip<S: Simd, T: Real>(
        &self,
        simd: S,
        is_row_major: bool,
        matrix: &[T],
        first: usize,
        strip: &mut [T],
    ) {
        let (lanes, count) = (Vector::<S, T>::LEN, Vector::<S, T>::LEN.min(self.width - first));
        if !is_row_major {
            return read_rows(
                simd,
                &matrix[first * self.order..][..count * self.order],
                self.order,
                strip,
            );
        }
        for (row, entries) in strip.chunks_exact_mut(lanes).take(self.order).enumerate() {
            // What is read past a row's end is never used.
            match matrix[row * self.width + first..].get(..lanes) {
                Some(whole) => entries.copy_from_slice(whole),
                None => {
                    entries[..count].copy_from_slice(&matrix[row * self.width + first..][..count])
                }
            }
        }
    }

    #[inline(always)]
    fn write_strip<S: Simd, T: Real>(
        &self,
        simd: S,
        is_row_major: bool,
        strip: &[T],
        first: usize,
        matrix: &mut [T],
    ) {
        let (lanes, count) = (Vector::<S, T>::LEN, Vector::<S, T>::LEN.min(self.width - first));
        if !is_row_major {
            return write_rows(
                simd,
                strip,
                self.order,
                &mut matrix[first * self.order..][..count * self.order],
            );
        }
        for (row, entries) in matrix.chunks_exact_mut(self.width).zip(strip.chunks_exact(lanes)) {
            match row[first..].get_mut(..lanes) {
                Some(whole) => whole.copy_from_slice(entries),
                None => row[first..].iter_mut().zip(entries).for_each(|(to, &from)| *to = from),
            }
        }
    }
}
