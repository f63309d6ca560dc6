//! What LAPACK's `gehrd`, `sytrd`, `geqp3`, `ormqr` and `gtsv` do, one reflector or row at a time.

use std::ops::Range;

use crate::Result;
use crate::columns::length;
use crate::reflector::Reflector;
use crate::scalar::Scalar;
use crate::view::{View, ViewMut};
use crate::work::Work;

/// Leaves `Qᴴ a Q`, which is zero below its first subdiagonal, with the reflectors in that place.
/// Outside the `active` rows and columns, `a` must be triangular already.
pub fn hessenberg<T: Scalar>(mut a: ViewMut<T>, active: Range<usize>, taus: &mut [T]) {
    taus.fill(T::of(0.0));
    for below in active.start + 1..active.end {
        let reflector = Reflector::of(&mut a.column_mut(below - 1)[below..active.end]);
        reflector.on_columns(a.part_mut(..active.end, below..));
        reflector.on_rows(a.part_mut(below.., below..));
        taus[below - 1] = reflector.tau;
    }
}

/// LAPACK treats the upper triangle as it does the lower with all rows and columns in reverse.
pub fn tridiagonal<T: Scalar>(
    mut a: ViewMut<T>,
    is_lower: bool,
    [diagonal, beside]: [&mut [T::Part]; 2],
    taus: &mut [T],
) -> Result {
    let order = a.rows();
    let place = |at: usize| if is_lower { at } else { order - 1 - at };
    let mut lower = Work::of(order, order, |row, column| a[(place(row), place(column))])?;
    crate::tridiagonal::reduce(lower.view_mut(), taus)?;
    let lower = lower.view();
    for column in 0..order {
        (column..order).for_each(|row| a[(place(row), place(column))] = lower[(row, column)]);
    }
    for (below, entries) in [&mut *diagonal, beside].into_iter().enumerate() {
        for (column, entry) in entries.iter_mut().enumerate() {
            *entry = Scalar::narrow(lower[(column + below, column)].widen());
        }
    }
    if !is_lower {
        diagonal.reverse();
        beside.reverse();
        taus.reverse();
    }
    Ok(())
}

/// QR in which each step takes the longest column that is left. Those whose entry of `order` is not
/// zero go first. `order` ends with the number of each column, from 1.
pub fn pivoted_qr<T: Scalar>(mut a: ViewMut<T>, order: &mut [i32], taus: &mut [T]) {
    let fixed: Vec<_> = (0..order.len()).filter(|&column| order[column] != 0).collect();
    order.iter_mut().zip(1..).for_each(|(entry, number)| *entry = number);
    let mut swap = |a: ViewMut<T>, first, second| {
        swap_rows(a.transposed(), first, second);
        order.swap(first, second);
    };
    fixed.iter().enumerate().for_each(|(place, &column)| swap(a.reborrow(), place, column));
    for (step, tau) in taus.iter_mut().enumerate() {
        if step >= fixed.len() {
            let length = |column: usize| length(&a.view().column(column)[step..]);
            let lengths = (step..a.columns()).rev().map(|column| (length(column), column));
            let longest = lengths.max_by(|x, y| x.0.total_cmp(&y.0)).map_or(step, |own| own.1);
            swap(a.reborrow(), step, longest);
        }
        let reflector = Reflector::of(&mut a.column_mut(step)[step..]);
        reflector.on_rows(a.part_mut(step.., step + 1..));
        *tau = reflector.tau;
    }
}

/// Multiplies `c` by the `Q` of some reflectors or by its adjoint, from one side.
pub fn times_q<T: Scalar>(
    reflectors: View<T>,
    taus: &[T],
    mut c: ViewMut<T>,
    [is_left, is_adjoint]: [bool; 2],
) {
    for turn in 0..taus.len() {
        let step = if is_left == is_adjoint { turn } else { taus.len() - 1 - turn };
        let rest = (step + 1..reflectors.rows()).map(|row| reflectors[(row, step)]);
        let own = Reflector::stored(rest, taus[step]);
        let own = if is_left == is_adjoint { own } else { own.adjoint() };
        match is_left {
            true => own.on_rows(c.part_mut(step.., ..)),
            false => own.on_columns(c.part_mut(.., step..)),
        }
    }
}

/// Gaussian elimination with partial pivoting. Entry `i` of each diagonal is in row `i`. Gives the
/// first step whose pivot is zero, from 1, or else 0.
pub fn solve_tridiagonal<T: Scalar>(diagonals: [&mut [T]; 3], mut b: ViewMut<T>) -> i32 {
    let ([lower, main, upper], order, zero) = (diagonals, b.rows(), T::of(0.0));
    for row in 0..order {
        let next = row + 1;
        // A swap fills a second upper diagonal, which takes the lower one's place.
        let mut pivot = [main[row], upper[row], zero];
        if next < order {
            let mut other =
                [lower[next], main[next], if next + 1 < order { upper[next] } else { zero }];
            if other[0].size() > pivot[0].size() {
                std::mem::swap(&mut pivot, &mut other);
                swap_rows(b.reborrow(), row, next);
            }
            let factor = other[0].over(pivot[0]);
            [main[row], upper[row], lower[next]] = pivot;
            (main[next], upper[next]) =
                (other[1] - factor * pivot[1], other[2] - factor * pivot[2]);
            for column in 0..b.columns() {
                b[(next, column)] = b[(next, column)] - factor * b[(row, column)];
            }
        }
        if pivot[0].size() == 0.0 {
            return next as i32;
        }
    }
    for column in 0..b.columns() {
        let mut later = [zero; 2];
        for row in (0..order).rev() {
            let second = lower.get(row + 1).copied().unwrap_or(zero);
            let first = if row + 1 < order { upper[row] } else { zero };
            let known = first * later[0] + second * later[1];
            later = [(b[(row, column)] - known).over(main[row]), later[0]];
            b[(row, column)] = later[0];
        }
    }
    0
}

fn swap_rows<T: Scalar>(mut a: ViewMut<T>, first: usize, second: usize) {
    for column in 0..a.columns() {
        (a[(first, column)], a[(second, column)]) = (a[(second, column)], a[(first, column)]);
    }
}
