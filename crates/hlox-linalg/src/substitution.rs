//! Forward and back substitution, on one thread.

use std::ops::Range;

use fearless_simd::Simd;

use crate::columns::{add_multiple, dot};
use crate::lanes::{Factor, Lanes, MOST_PARTS};
use crate::product::{Operand, subtract_product};
use crate::scalar::Scalar;
use crate::view::{View, ViewMut};
use crate::work::assign;
use crate::{Triangle, dispatch};

/// Up to this many unknowns do not repay a copy into vectors.
const MOST_SCALAR_ENTRIES: usize = 16;
/// Up to this many right-hand sides do not repay packing the matrix.
const MOST_SINGLE_COLUMNS: usize = 4;
/// The largest system that is not halved.
const MOST_DIRECT_ORDER: usize = 16;
/// The vectors of right-hand sides that are solved for together, so that none waits for its last sum.
const STRIP_VECTORS: usize = 4;

impl Triangle {
    /// Each row in its turn, and those that are known by then.
    #[inline(always)]
    fn steps(self, order: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        (0..order).map(move |step| match self.is_lower {
            true => (step, 0..step),
            false => (order - 1 - step, order - step..order),
        })
    }

    #[inline(always)]
    fn entry<T: Scalar>(self, a: View<T>, row: usize, column: usize) -> T {
        if self.conjugates { a[(row, column)].conjugate() } else { a[(row, column)] }
    }
}

/// Replaces `b` with the solution of `a x = b`.
pub fn substitute<T: Scalar>(triangle: Triangle, a: View<T>, b: ViewMut<T>) {
    if a.rows() * b.columns() <= MOST_SCALAR_ENTRIES {
        return by_entries(triangle, a, b);
    }
    if b.columns() <= MOST_SINGLE_COLUMNS {
        return by_columns(triangle, a, b);
    }
    if a.rows() <= MOST_DIRECT_ORDER {
        return dispatch!(simd => in_strips(simd, triangle, a, b));
    }
    let half = (a.rows() / 2).next_multiple_of(MOST_DIRECT_ORDER);
    let (top, bottom) = b.split_at_row(half);
    let mut halves = [(0..half, top), (half..a.rows(), bottom)];
    if !triangle.is_lower {
        halves.reverse();
    }
    let [(early, mut known), (late, mut rest)] = halves;
    substitute(triangle, a.part(early.clone(), early.clone()), known.reborrow());
    let between = Operand { matrix: a.part(late.clone(), early), conjugates: triangle.conjugates };
    subtract_product(rest.reborrow(), between, known.view().into());
    substitute(triangle, a.part(late.clone(), late), rest);
}

fn by_entries<T: Scalar>(triangle: Triangle, a: View<T>, mut b: ViewMut<T>) {
    for (row, known) in triangle.steps(a.rows()) {
        let inverse = T::of(1.0).over(triangle.entry(a, row, row));
        for column in 0..b.columns() {
            let subtract = |rest, at| rest - triangle.entry(a, row, at) * b[(at, column)];
            let rest = known.clone().fold(b[(row, column)], subtract);
            b[(row, column)] = if triangle.unit_diagonal { rest } else { rest * inverse };
        }
    }
}

/// Gives each right-hand side a lane.
#[inline(always)]
fn in_strips<S: Simd, T: Scalar>(simd: S, triangle: Triangle, a: View<T>, mut b: ViewMut<T>) {
    let (order, width) = (a.rows(), STRIP_VECTORS * Lanes::<S, T>::LEN);
    let mut factors = [[T::zeroed(); MOST_DIRECT_ORDER]; MOST_DIRECT_ORDER];
    for (row, known) in triangle.steps(order) {
        known.for_each(|column| factors[row][column] = -triangle.entry(a, row, column));
        factors[row][row] = T::of(1.0).over(triangle.entry(a, row, row));
    }
    let zero = Lanes::<S, T>::zero(simd);
    let mut x = [[zero; STRIP_VECTORS]; MOST_DIRECT_ORDER];
    for first in (0..b.columns()).step_by(width) {
        let mut strip = b.part_mut(.., first..).transposed();
        read_strip(simd, strip.view(), &mut x[..order]);
        for (row, known) in triangle.steps(order) {
            let mut rest = x[row];
            for (&factor, found) in factors[row][known.clone()].iter().zip(&x[known]) {
                for (rest, &found) in rest.iter_mut().zip(found) {
                    *rest = rest.plus(simd, Factor::new(simd, factor), found);
                }
            }
            for rest in rest.iter_mut().filter(|_| !triangle.unit_diagonal) {
                *rest = rest.times(simd, Factor::new(simd, factors[row][row]));
            }
            x[row] = rest;
        }
        write_strip(&x[..order], strip.reborrow());
    }
}

/// Each column's first entries. The last row fills any lanes that are left.
#[inline(always)]
fn read_strip<S: Simd, T: Scalar>(simd: S, strip: View<T>, x: &mut [[Lanes<S, T>; STRIP_VECTORS]]) {
    let lanes = Lanes::<S, T>::LEN;
    for vector in 0..STRIP_VECTORS {
        let rest = strip.part((vector * lanes).min(strip.rows() - 1).., ..);
        if rest.is_column_major() && rest.rows() >= lanes {
            for (column, x) in x.iter_mut().enumerate() {
                x[vector] = Lanes::load(simd, rest.column(column), 0);
            }
        } else {
            for (x, entries) in x.iter_mut().zip(rest.transposed().first_columns::<MOST_PARTS>()) {
                x[vector] = Lanes::load(simd, &entries, 0);
            }
        }
    }
}

#[inline(always)]
fn write_strip<S: Simd, T: Scalar>(x: &[[Lanes<S, T>; STRIP_VECTORS]], mut strip: ViewMut<T>) {
    let lanes = Lanes::<S, T>::LEN;
    for vector in 0..STRIP_VECTORS.min(strip.rows().div_ceil(lanes)) {
        let mut rest = strip.part_mut(vector * lanes.., ..);
        if rest.is_column_major() && rest.rows() >= lanes {
            for (column, x) in x.iter().enumerate() {
                x[vector].store(rest.column_mut(column), 0);
            }
        } else {
            for lane in 0..lanes.min(rest.rows()) {
                for (column, x) in x[..rest.columns()].iter().enumerate() {
                    rest[(lane, column)] = x[vector].numbers()[lane];
                }
            }
        }
    }
}

/// Reads `a` once, along whichever of its rows and columns are contiguous.
fn by_columns<T: Scalar>(triangle: Triangle, a: View<T>, b: ViewMut<T>) {
    // `conj(a) x = b` is `a conj(x) = conj(b)`. The loop over rows conjugates `a`, as `dot` does.
    let (order, flips) = (a.rows(), triangle.conjugates == a.is_column_major());
    let adjust = |entry: T| if flips { entry.conjugate() } else { entry };
    let divide = |rest: T, pivot| if triangle.unit_diagonal { rest } else { rest.over(pivot) };
    let mut all = vec![T::zeroed(); order * b.columns()];
    assign(ViewMut::new(&mut all, order, b.columns()), |row, column| adjust(b[(row, column)]));
    dispatch!(simd => for (at, known) in triangle.steps(order) {
        let unknown = if triangle.is_lower { at + 1..order } else { 0..at };
        for x in all.chunks_exact_mut(order) {
            if a.is_column_major() {
                let found = divide(x[at], a[(at, at)]);
                x[at] = found;
                add_multiple(simd, &mut x[unknown.clone()], -found, &a.column(at)[unknown.clone()]);
            } else {
                let row = a.transposed().column(at);
                let rest = x[at] - dot(simd, &row[known.clone()], &x[known.clone()]);
                x[at] = divide(rest, row[at].conjugate());
            }
        }
    });
    assign(b, |row, column| adjust(all[column * order + row]));
}
