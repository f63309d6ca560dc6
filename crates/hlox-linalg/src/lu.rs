//! LU factorisation with partial pivoting.

use fearless_simd::Simd;

use crate::columns::add_multiple;
use crate::panels::{Threads, for_each_panel};
use crate::product::subtract_product;
use crate::scalar::Scalar;
use crate::substitution::substitute;
use crate::view::ViewMut;
use crate::work::{Work, assign};
use crate::{Result, Triangle, dispatch};

/// The most pivots that are found without halving.
const MOST_DIRECT_PIVOTS: usize = 16;

pub fn factorise<T: Scalar>(
    mut a: ViewMut<T>,
    pivots: &mut [i32],
    threads: Threads,
) -> Result<i32> {
    // Pivots are searched for down the columns, so those should be contiguous.
    let mut work = Work::of(a.rows(), a.columns(), |row, column| a[(row, column)])?;
    factorise_halves(work.view_mut(), pivots, threads);
    let factors = work.view();
    assign(a.reborrow(), |row, column| factors[(row, column)]);
    pivots.iter_mut().for_each(|pivot| *pivot += 1);
    let singular = (0..pivots.len()).find(|&step| factors[(step, step)].size() == 0.0);
    Ok(singular.map_or(0, |step| step as i32 + 1))
}

/// Pivots are counted from 0 here, and from the first row of `a`.
fn factorise_halves<T: Scalar>(a: ViewMut<T>, pivots: &mut [i32], threads: Threads) {
    if pivots.len() <= MOST_DIRECT_PIVOTS {
        return dispatch!(simd => factorise_directly(simd, a, pivots));
    }
    let half = (pivots.len() / 2).next_multiple_of(MOST_DIRECT_PIVOTS);
    let (early, late) = pivots.split_at_mut(half);
    let (mut left, mut right) = a.split_at_column(half);
    factorise_halves(left.reborrow(), early, threads);
    let (triangle, below) = left.view().split_at_row(half);
    for_each_panel(right.reborrow(), half, threads, &|_, mut panel| {
        swap_rows(panel.reborrow(), early);
        let (mut top, bottom) = panel.split_at_row(half);
        substitute(Triangle { unit_diagonal: true, ..Triangle::LOWER }, triangle, top.reborrow());
        subtract_product(bottom, below.into(), top.view().into());
    });
    factorise_halves(right.part(half.., ..), late, threads);
    swap_rows(left.part(half.., ..), late);
    late.iter_mut().for_each(|pivot| *pivot += half as i32);
}

#[inline(always)]
fn factorise_directly<S: Simd, T: Scalar>(simd: S, mut a: ViewMut<T>, pivots: &mut [i32]) {
    for (step, pivot) in pivots.iter_mut().enumerate() {
        let offset = largest(&a.column_mut(step)[step..]);
        *pivot = (step + offset) as i32;
        swap_rows(a.part_mut(step.., ..), &[offset as i32]);

        let (mut done, mut rest) = a.reborrow().split_at_column(step + 1);
        let column = done.column_mut(step);
        let (diagonal, multiples) = (column[step], &mut column[step + 1..]);
        // Below a pivot of zero there is nothing to eliminate.
        if diagonal.size() != 0.0 {
            multiples.iter_mut().for_each(|entry| *entry = entry.over(diagonal));
        }
        for column in 0..rest.columns() {
            let (above, below) = rest.column_mut(column).split_at_mut(step + 1);
            add_multiple(simd, below, -above[step], multiples);
        }
    }
}

/// The place of the first of the largest entries. As in LAPACK, a NaN wins only in the first place.
#[inline(always)]
fn largest<T: Scalar>(column: &[T]) -> usize {
    // Sizes are in the order of their bits, whose maximum the compiler can take in vectors.
    let bits = |entry: &T| if entry.size() > 0.0 { entry.size().to_bits() as i64 } else { 0 };
    let most = column.iter().map(bits).fold(0, i64::max);
    column
        .iter()
        .position(|entry| bits(entry) == most)
        .filter(|_| !column[0].size().is_nan())
        .unwrap_or(0)
}

fn swap_rows<T>(mut a: ViewMut<T>, pivots: &[i32]) {
    for column in 0..a.columns() {
        let column = a.column_mut(column);
        pivots.iter().enumerate().for_each(|(row, &pivot)| column.swap(row, pivot as usize));
    }
}
