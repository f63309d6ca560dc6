//! The real tridiagonal form `Qᴴ A Q` of a self-adjoint matrix, as LAPACK's `sytrd` finds it.
//!
//! A reflector `I - τ v vᴴ` on both sides takes `v wᴴ + w vᴴ` from `A`, where `w` comes from `A v`.
//! Reading `A` is what takes the time, so the pass that updates it also finds the next `A v`.

use fearless_simd::Simd;

use crate::columns::dot;
use crate::householder::make_reflector;
use crate::lanes::{Dot, Factor, Lanes};
use crate::scalar::Scalar;
use crate::view::ViewMut;
use crate::work::Work;
use crate::{Result, dispatch};

/// Reads the lower triangle of a column-major matrix. It leaves two diagonals there, and the
/// reflectors below them.
pub fn reduce<T: Scalar>(mut a: ViewMut<T>, taus: &mut [T]) -> Result {
    let order = a.rows();
    let mut space = Work::<T>::new(order, 4)?;
    let mut vectors = space.entries_mut().chunks_mut(order);
    let [mut v, mut w, mut next_v, mut next_w] = [(); 4].map(|()| vectors.next().expect("four"));
    for step in 0..order {
        let column = &mut a.column_mut(step)[step..];
        for (entry, row) in column.iter_mut().zip(step..) {
            *entry -= v[row] * w[step].conjugate() + w[row] * v[step].conjugate();
        }
        column[0] = T::of(column[0].widen().re);
        let (Some(tau), below) = (taus.get_mut(step), step + 1) else { break };
        *tau = make_reflector(&mut column[1..]);
        next_v[below..].copy_from_slice(&column[1..]);
        next_v[below] = T::of(1.0);

        let (x, product) = (&next_v[below..], &mut next_w[below..]);
        let (rest, update) = (a.part_mut(below.., below..), [&v[below..], &w[below..]]);
        let along = dispatch!(simd => update_and_multiply(simd, rest, update, x, product));
        let along = T::of(0.5) * tau.conjugate() * along;
        product.iter_mut().zip(x).for_each(|(entry, &x)| *entry = *tau * (*entry - along * x));
        (v, w, next_v, next_w) = (next_v, next_w, v, w);
    }
    Ok(())
}

/// `a -= v wᴴ + w vᴴ` and then `product = a x`, on the lower triangle alone. Returns `xᴴ a x`.
#[inline(always)]
fn update_and_multiply<S: Simd, T: Scalar>(
    simd: S,
    mut a: ViewMut<T>,
    [v, w]: [&[T]; 2],
    x: &[T],
    product: &mut [T],
) -> T {
    let (order, lanes) = (a.rows(), Lanes::<S, T>::LEN);
    product.fill(T::zeroed());
    for own in 0..order {
        let (column, factors) =
            (a.column_mut(own), [-w[own].conjugate(), -v[own].conjugate(), x[own]]);
        column[own] = T::of((column[own] + T::of(2.0) * v[own] * factors[0]).widen().re);
        // The column's mirror image, a row, adds a dot to the product.
        let (mut mirrored, mut sum) = (Dot::new(simd), column[own] * x[own]);
        // The odd rows go first, so that the vectors of all columns cover the same rows.
        let first = own + 1 + (order - own - 1) % lanes;
        for row in own + 1..first {
            column[row] += v[row] * factors[0] + w[row] * factors[1];
            product[row] += column[row] * factors[2];
            sum += column[row].conjugate() * x[row];
        }
        let [for_v, for_w, for_column] = [
            Factor::new(simd, factors[0]),
            Factor::new(simd, factors[1]),
            Factor::new(simd, factors[2]),
        ];
        let targets =
            column[first..].chunks_exact_mut(lanes).zip(product[first..].chunks_exact_mut(lanes));
        let sources = v[first..].chunks_exact(lanes).zip(w[first..].chunks_exact(lanes));
        for (((column, product), (v, w)), x) in
            targets.zip(sources).zip(x[first..].chunks_exact(lanes))
        {
            let entries = Lanes::load(simd, column, 0)
                .plus(simd, for_v, Lanes::load(simd, v, 0))
                .plus(simd, for_w, Lanes::load(simd, w, 0));
            entries.store(column, 0);
            Lanes::load(simd, product, 0).plus(simd, for_column, entries).store(product, 0);
            mirrored.add(simd, entries, Lanes::load(simd, x, 0));
        }
        product[own] += sum + mirrored.total(simd);
    }
    dot(simd, x, product)
}
