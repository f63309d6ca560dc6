//! Arithmetic on whole columns. The loops are inlined into a caller that has picked its vectors.

use fearless_simd::Simd;

use crate::dispatch;
use crate::lanes::{Dot, Factor, Lanes};
use crate::scalar::Scalar;

/// `xᴴ y`.
#[inline(always)]
pub fn dot<S: Simd, T: Scalar>(simd: S, x: &[T], y: &[T]) -> T {
    let lanes = Lanes::<S, T>::LEN;
    let (x, y) = (x.chunks_exact(lanes), y[..x.len()].chunks_exact(lanes));
    let (mut sum, mut rest) = (Dot::new(simd), T::zeroed());
    for (&x, &y) in x.remainder().iter().zip(y.remainder()) {
        rest += x.conjugate() * y;
    }
    for (x, y) in x.zip(y) {
        sum.add(simd, Lanes::load(simd, x, 0), Lanes::load(simd, y, 0));
    }
    sum.total(simd) + rest
}

/// `y += factor x`.
#[inline(always)]
pub fn add_multiple<S: Simd, T: Scalar>(simd: S, y: &mut [T], factor: T, x: &[T]) {
    let lanes = Lanes::<S, T>::LEN;
    let (x, rest) = x.split_at(x.len() - x.len() % lanes);
    let ((y, y_rest), wide) = (y.split_at_mut(x.len()), Factor::new(simd, factor));
    for (y, x) in y.chunks_exact_mut(lanes).zip(x.chunks_exact(lanes)) {
        Lanes::load(simd, y, 0).plus(simd, wide, Lanes::load(simd, x, 0)).store(y, 0);
    }
    for (y, &x) in y_rest.iter_mut().zip(rest) {
        *y += factor * x;
    }
}

/// The Euclidean length, even where its square would overflow or underflow.
pub fn length<T: Scalar>(x: &[T]) -> f64 {
    real_length(bytemuck::cast_slice::<T, T::Part>(x))
}

fn real_length<T: Scalar>(x: &[T]) -> f64 {
    let square = dispatch!(simd => dot(simd, x, x)).widen().re;
    if square.is_nan() || square.is_finite() && square > T::TINY {
        return square.sqrt();
    }
    let largest = x.iter().fold(f64::MIN_POSITIVE, |most, entry| most.max(entry.size()));
    let scale = largest.min(f64::MAX);
    x.iter().map(|entry| (entry.size() / scale).powi(2)).sum::<f64>().sqrt() * scale
}
