//! Real or complex numbers in the lanes of a vector. A complex one takes two lanes, side by side.
//!
//! All is inlined into the caller, which has picked the instruction set.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase, SimdFloat, SimdFloatElement};
use num_complex::Complex64;

use crate::scalar::Scalar;

/// The most real numbers in any vector.
pub const MOST_PARTS: usize = 16;

type Vector<S, T> = <<T as Scalar>::Part as SimdFloatElement>::Native<S>;

#[derive(Clone, Copy)]
pub struct Lanes<S: Simd, T: Scalar>(Vector<S, T>);

/// One number, ready to multiply all lanes.
#[derive(Clone, Copy)]
pub struct Factor<S: Simd, T: Scalar> {
    re: Vector<S, T>,
    /// Negated in the real lanes.
    im: Vector<S, T>,
}

/// The sum so far of `conj(x) y`.
pub struct Dot<S: Simd, T: Scalar> {
    /// They take turns, so that no addition waits for the last. Each has the products of like
    /// parts, and those of unlike ones.
    sums: [[Vector<S, T>; 2]; 4],
}

impl<S: Simd, T: Scalar> Lanes<S, T> {
    pub const LEN: usize = Vector::<S, T>::LEN / T::PARTS;

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(SimdBase::splat(simd, T::Part::zeroed()))
    }

    /// The vector of this number among some.
    #[inline(always)]
    pub fn load(simd: S, numbers: &[T], vector: usize) -> Self {
        Self(SimdBase::from_slice(simd, cast_slice(&numbers[vector * Self::LEN..][..Self::LEN])))
    }

    #[inline(always)]
    pub fn store(self, numbers: &mut [T], vector: usize) {
        self.0.store_slice(cast_slice_mut(&mut numbers[vector * Self::LEN..][..Self::LEN]));
    }

    #[inline(always)]
    pub fn numbers(&self) -> &[T] {
        cast_slice(self.0.as_slice())
    }

    #[inline(always)]
    pub fn times(self, simd: S, factor: Factor<S, T>) -> Self {
        let product = self.0 * factor.re;
        Self(if T::IS_REAL { product } else { self.swapped(simd).mul_add(factor.im, product) })
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }

    /// `self + factor x`.
    #[inline(always)]
    pub fn plus(self, simd: S, factor: Factor<S, T>, x: Self) -> Self {
        let sum = x.0.mul_add(factor.re, self.0);
        Self(if T::IS_REAL { sum } else { x.swapped(simd).mul_add(factor.im, sum) })
    }

    /// With the two parts of each number swapped.
    #[inline(always)]
    fn swapped(self, simd: S) -> Vector<S, T> {
        SimdBase::from_fn(simd, |lane| self.0[lane ^ 1])
    }
}

impl<S: Simd, T: Scalar> Factor<S, T> {
    #[inline(always)]
    pub fn new(simd: S, number: T) -> Self {
        let number = [number];
        let parts = cast_slice::<T, T::Part>(&number);
        let im = parts[T::PARTS - 1];
        let im = SimdBase::from_fn(simd, |lane| if lane % 2 == 0 { -im } else { im });
        Self { re: SimdBase::splat(simd, parts[0]), im }
    }
}

impl<S: Simd, T: Scalar> Dot<S, T> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { sums: [[Lanes::<S, T>::zero(simd).0; 2]; 4] }
    }

    #[inline(always)]
    pub fn add(&mut self, simd: S, x: Lanes<S, T>, y: Lanes<S, T>) {
        let [[like, unlike], second, third, fourth] = self.sums;
        let unlike = if T::IS_REAL { unlike } else { x.swapped(simd).mul_add(y.0, unlike) };
        self.sums = [second, third, fourth, [x.0.mul_add(y.0, like), unlike]];
    }

    #[inline(always)]
    pub fn total(self, simd: S) -> T {
        let [a, b, c, d] = self.sums;
        let re = ((a[0] + b[0]) + (c[0] + d[0])).reduce_sum();
        let signs = Factor::<S, T>::new(simd, T::narrow(Complex64::I)).im;
        let im = (((a[1] + b[1]) + (c[1] + d[1])) * signs).reduce_sum();
        T::narrow(Complex64::new(re.widen().re, im.widen().re))
    }
}
