//! Tiny real matrices, whose rows are too short for vectors. Each of several matrices gets a lane.
//!
//! Forward elimination is both a Cholesky factorisation and a triangular solve: each row loses its
//! multiples of the earlier ones, and is divided by its pivot.

use fearless_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};

use super::{Problem, Solve};
use crate::library::vectors::{Real, Vector, read_rows, vector, write_rows};

impl Problem {
    /// The numbers in the work space for a matrix, and in that for a result.
    pub(super) fn across_sizes<T: Real>(&self) -> [usize; 2] {
        [self.order, self.width].map(|columns| (self.order * columns + T::GROUP) * T::GROUP)
    }

    #[inline(always)]
    pub(super) fn across<S: Simd, T: Real>(
        &self,
        simd: S,
        [a, b]: [&[T]; 2],
        result: &mut [T],
        work: &mut [T],
    ) {
        let (lanes, matrix_size, size) =
            (Vector::<S, T>::LEN, self.order * self.order, self.order * self.width);
        let (triangles, x) = work.split_at_mut(self.across_sizes::<T>()[0]);
        // Each turn is given all that is left, so that whole vectors can go past its last matrix.
        for first in (0..result.len() / size).step_by(lanes) {
            let (a, b, result) =
                (&a[first * matrix_size..], &b[first * size..], &mut result[first * size..]);
            read_rows(simd, b, size, x);
            match self.solve {
                Some(solve) => {
                    read_rows(simd, a, matrix_size, triangles);
                    self.substitute_across(simd, solve, triangles, x);
                }
                None => self.factorise_across(simd, x),
            }
            write_rows(simd, x, size, result);
        }
    }

    #[inline(always)]
    fn substitute_across<S: Simd, T: Real>(&self, simd: S, solve: Solve, a: &[T], x: &mut [T]) {
        let (Solve { matrix, triangle }, view) = (solve, self.result);
        for row in 0..self.order {
            for column in 0..self.width {
                let mut rest = vector(simd, x, view.at(row, column));
                for earlier in 0..row {
                    rest -= vector(simd, a, matrix.at(row, earlier))
                        * vector(simd, x, view.at(earlier, column));
                }
                if !triangle.unit_diagonal {
                    rest /= vector(simd, a, matrix.at(row, row));
                }
                set::<S, T>(x, view.at(row, column), rest);
            }
        }
    }

    #[inline(always)]
    fn factorise_across<S: Simd, T: Real>(&self, simd: S, x: &mut [T]) {
        let (zero, nan) = (Vector::<S, T>::splat(simd, T::zero()), SimdBase::splat(simd, T::nan()));
        let (view, mut pivot) = (self.result, zero);
        for row in 0..self.order {
            (0..row).for_each(|column| set::<S, T>(x, view.at(row, column), zero));
            for column in row..self.order {
                let mut rest = vector(simd, x, view.at(row, column));
                for earlier in 0..row {
                    rest -= vector(simd, x, view.at(earlier, row))
                        * vector(simd, x, view.at(earlier, column));
                }
                if column == row {
                    pivot = rest.simd_gt(zero).select(rest, nan).sqrt();
                }
                set::<S, T>(
                    x,
                    view.at(row, column),
                    if column == row { pivot } else { rest / pivot },
                );
            }
        }
        // A pivot that is not positive became a NaN, which reached every later pivot.
        let has_failed = pivot.is_nan();
        for place in (0..self.order * self.order).take_while(|_| has_failed.any_true()) {
            set::<S, T>(x, place, has_failed.select(nan, vector(simd, x, place)));
        }
    }
}

#[inline(always)]
fn set<S: Simd, T: Real>(vectors: &mut [T], number: usize, value: Vector<S, T>) {
    let lanes = Vector::<S, T>::LEN;
    value.store_slice(&mut vectors[number * lanes..][..lanes]);
}
