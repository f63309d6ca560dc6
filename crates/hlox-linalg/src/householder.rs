//! QR factorisation, in LAPACK's terms: Q is a product of reflectors `I - τ v vᴴ`, each `v` is
//! stored below the diagonal without its leading 1, and the diagonal of R is real.

use fearless_simd::Simd;

use crate::columns::{add_multiple, dot, length};
use crate::panels::{Threads, for_each_panel};
use crate::product::{adjoint, subtract_product};
use crate::scalar::Scalar;
use crate::view::{View, ViewMut};
use crate::work::{Work, assign};
use crate::{Result, dispatch};

/// How many reflectors are applied together, as matrix products.
const BLOCK: usize = 32;

pub fn factorise<T: Scalar>(mut a: ViewMut<T>, taus: &mut [T], threads: Threads) -> Result {
    for (taus, first) in taus.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
        let (mut block, rest) = a.part_mut(first.., first..).split_at_column(taus.len());
        for (step, tau) in taus.iter_mut().enumerate() {
            let (mut column, later) = block.part_mut(step.., step..).split_at_column(1);
            *tau = make_reflector(column.column_mut(0));
            reflect(column.column_mut(0), tau.conjugate(), later);
        }
        reflect_by_block(block.view(), taus, true, rest, threads)?;
    }
    Ok(())
}

/// Replaces reflectors with the first columns of their Q.
pub fn multiply<T: Scalar>(mut q: ViewMut<T>, taus: &[T], threads: Threads) -> Result {
    let reflectors = Work::of(q.rows(), taus.len(), |row, column| q[(row, column)])?;
    assign(q.reborrow(), |row, column| T::of(f64::from(row == column)));
    // From the last block to the first, so that all before a block is still the identity.
    for (number, taus) in taus.chunks(BLOCK).enumerate().rev() {
        let first = number * BLOCK;
        let block = reflectors.view().part(first.., first..);
        reflect_by_block(block, taus, false, q.part_mut(first.., first..), threads)?;
    }
    Ok(())
}

/// Multiplies `target` by the Q of some reflectors, from the left.
pub fn apply<T: Scalar>(
    reflectors: View<T>,
    taus: &[T],
    mut target: ViewMut<T>,
    threads: Threads,
) -> Result {
    for (number, taus) in taus.chunks(BLOCK).enumerate().rev() {
        let first = number * BLOCK;
        let block = reflectors.part(first.., first..);
        reflect_by_block(block, taus, false, target.part_mut(first.., ..), threads)?;
    }
    Ok(())
}

/// Replaces a column with its entry of R and its `v`, and returns `τ`.
pub fn make_reflector<T: Scalar>(column: &mut [T]) -> T {
    let (head, rest) = (column[0].widen(), length(&column[1..]));
    if rest == 0.0 && head.im == 0.0 {
        return T::zeroed();
    }
    let length = -head.norm().hypot(rest).copysign(head.re);
    // A subnormal length has too few digits to make the reflector unitary.
    if length.abs() < T::TINY {
        let scale = T::of(1.0 / T::TINY);
        column.iter_mut().for_each(|entry| *entry *= scale);
        let tau = make_reflector(column);
        column[0] = column[0].over(scale);
        return tau;
    }
    let divisor = T::narrow(head - length);
    column[0] = T::of(length);
    column[1..].iter_mut().for_each(|entry| *entry = entry.over(divisor));
    T::narrow((length - head) / length)
}

/// The first entry of `v` is taken to be 1.
#[inline(always)]
pub fn reflect_column<S: Simd, T: Scalar>(simd: S, v: &[T], tau: T, column: &mut [T]) {
    let factor = tau * (column[0] + dot(simd, &v[1..], &column[1..]));
    column[0] -= factor;
    add_multiple(simd, &mut column[1..], -factor, &v[1..]);
}

fn reflect<T: Scalar>(v: &[T], tau: T, mut target: ViewMut<T>) {
    if tau.size() != 0.0 {
        dispatch!(simd => for column in 0..target.columns() {
            reflect_column(simd, v, tau, target.column_mut(column));
        });
    }
}

/// Applies the product of the first reflectors, or its adjoint.
fn reflect_by_block<T: Scalar>(
    reflectors: View<T>,
    taus: &[T],
    is_adjoint: bool,
    mut target: ViewMut<T>,
    threads: Threads,
) -> Result {
    let (count, rows) = (taus.len(), reflectors.rows());
    if count < BLOCK / 2 || target.columns() < BLOCK {
        for turn in 0..count {
            let step = if is_adjoint { turn } else { count - 1 - turn };
            let tau = if is_adjoint { taus[step].conjugate() } else { taus[step] };
            reflect(&reflectors.column(step)[step..], tau, target.part_mut(step.., ..));
        }
        return Ok(());
    }
    let v = Work::of(rows, count, |row, column| {
        if row > column { reflectors[(row, column)] } else { T::of(f64::from(row == column)) }
    })?;
    // Every panel packs `Vᴴ`, which is quicker from columns.
    let v = v.view();
    let vh = Work::of(count, rows, |row, column| v[(column, row)].conjugate())?;
    let t = block_factor(v, vh.view(), taus)?;
    let t = if is_adjoint { adjoint(t.view()) } else { t.view().into() };
    for_each_panel(target, 2 * count, threads, &|_, panel| {
        let mut space = vec![T::zeroed(); 2 * count * panel.columns()];
        let space = ViewMut::new(&mut space, 2 * count, panel.columns());
        let (mut products, mut factors) = space.split_at_row(count);
        // The signs of these two cancel.
        subtract_product(products.reborrow(), vh.view().into(), panel.view().into());
        subtract_product(factors.reborrow(), t, products.view().into());
        subtract_product(panel, v.into(), factors.view().into());
    });
    Ok(())
}

/// The upper triangular `T` for which the product of the reflectors is `I - V T Vᴴ`.
fn block_factor<T: Scalar>(v: View<T>, vh: View<T>, taus: &[T]) -> Result<Work<T>> {
    let count = taus.len();
    let (mut negated, mut t) = (Work::new(count, count)?, Work::new(count, count)?);
    subtract_product(negated.view_mut(), vh.into(), v.into());
    for (column, &tau) in taus.iter().enumerate() {
        let (earlier, own) = t.entries_mut().split_at_mut(column * count);
        for (k, earlier) in earlier.chunks(count).enumerate() {
            let factor = tau * negated.view()[(k, column)];
            own.iter_mut().zip(&earlier[..=k]).for_each(|(own, &entry)| *own += factor * entry);
        }
        own[column] = tau;
    }
    Ok(t)
}
