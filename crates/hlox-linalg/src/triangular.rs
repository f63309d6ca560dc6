//! Triangular solves and Cholesky factorisations.

use crate::Triangle;
use crate::panels::{Threads, for_each_panel};
use crate::product::{adjoint, subtract_product};
use crate::scalar::Scalar;
use crate::substitution::substitute;
use crate::view::{View, ViewMut};
use crate::work::assign;

/// The largest factorisation that is not halved.
const MOST_DIRECT_ORDER: usize = 16;

pub fn solve<T: Scalar>(triangle: Triangle, a: View<T>, b: ViewMut<T>, threads: Threads) {
    for_each_panel(b, a.rows() / 2, threads, &|_, b| substitute(triangle, a, b));
}

pub fn cholesky<T: Scalar>(mut a: ViewMut<T>, threads: Threads) {
    if factorise(a.reborrow(), threads) {
        for column in 1..a.columns() {
            (0..column).for_each(|row| a[(row, column)] = T::zeroed());
        }
    } else {
        assign(a, |_, _| T::nan());
    }
}

/// Factorises each half in turn. It spoils the upper triangle, but no result depends on that.
fn factorise<T: Scalar>(a: ViewMut<T>, threads: Threads) -> bool {
    if a.rows() <= MOST_DIRECT_ORDER {
        return factorise_directly(a);
    }
    let half = (a.rows() / 2).next_multiple_of(MOST_DIRECT_ORDER);
    let (left, right) = a.split_at_column(half);
    let ((mut first, mut below), mut second) = (left.split_at_row(half), right.part(half.., ..));
    if !factorise(first.reborrow(), threads) {
        return false;
    }
    // `x Lᴴ = below` is `conj(L) xᵀ = belowᵀ`.
    let triangle = Triangle { conjugates: true, ..Triangle::LOWER };
    solve(triangle, first.view(), below.reborrow().transposed(), threads);
    let below = below.view();
    for_each_panel(second.reborrow(), half, threads, &|start, panel| {
        let (left, right) =
            (below.part(start.., ..), below.part(start..start + panel.columns(), ..));
        subtract_product(panel.part(start.., ..), left.into(), adjoint(right));
    });
    factorise(second, threads)
}

fn factorise_directly<T: Scalar>(mut a: ViewMut<T>) -> bool {
    for column in 0..a.columns() {
        let mut inverse = 0.0;
        for row in column..a.rows() {
            let subtract = |rest: T, k| rest - a[(row, k)] * a[(column, k)].conjugate();
            let rest = (0..column).fold(a[(row, column)], subtract).widen();
            a[(row, column)] = match rest.re {
                _ if row > column => T::narrow(rest * inverse),
                square if square > 0.0 => {
                    inverse = square.sqrt().recip();
                    T::of(square.sqrt())
                }
                _ => return false,
            };
        }
    }
    true
}
