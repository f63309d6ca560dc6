//! Vectors of floats, for routines that give each of several rows a lane.
//!
//! All is inlined into the caller, which has picked the instruction set.

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase, SimdFloatElement};
use rustfft::FftNum;
use rustfft::num_traits::Float;

pub const MAX_LANES: usize = 16;

/// `f32` or `f64`.
pub trait Real: FftNum + Float + Pod + SimdFloatElement {
    /// A multiple of the lanes of any vector. Work is shared out in such groups.
    const GROUP: usize = 64 / size_of::<Self>();

    fn near(number: f64) -> Self {
        Self::from_f64(number).expect("floats take any number")
    }

    /// The square root of a positive number, and otherwise NaN.
    #[inline(always)]
    fn positive_root(self) -> Self {
        Float::sqrt(if self > Self::zero() { self } else { Self::nan() })
    }
}

impl<T: FftNum + Float + Pod + SimdFloatElement> Real for T {}

pub type Vector<S, T> = <T as SimdFloatElement>::Native<S>;

/// The vector of this number among some.
#[inline(always)]
pub fn vector<S: Simd, T: Real>(simd: S, vectors: &[T], number: usize) -> Vector<S, T> {
    let lanes = Vector::<S, T>::LEN;
    SimdBase::from_slice(simd, &vectors[number * lanes..][..lanes])
}

/// Swaps the lanes of a square with its vectors, in rounds that each interleave two halves.
#[inline(always)]
fn transpose<S: Simd, T: Real>(square: &mut [Vector<S, T>; MAX_LANES]) {
    for _ in 0..Vector::<S, T>::LEN.ilog2() {
        let before = *square;
        for pair in 0..Vector::<S, T>::LEN / 2 {
            (square[2 * pair], square[2 * pair + 1]) =
                before[pair].interleave(before[pair + Vector::<S, T>::LEN / 2]);
        }
    }
}

/// Gives each row a lane of the vectors, of which there is one for each of `width` columns.
/// There must be room for the vectors of a whole last square.
#[inline(always)]
pub fn read_rows<S: Simd, T: Real>(simd: S, rows: &[T], width: usize, vectors: &mut [T]) {
    let (lanes, last) = (Vector::<S, T>::LEN, rows.len() - width);
    for first in (0..width).step_by(lanes) {
        let mut square = [SimdBase::splat(simd, T::zero()); MAX_LANES];
        for (lane, run) in square.iter_mut().enumerate().take(lanes) {
            // What is read past a row's end is never used.
            let rest = &rows[(lane * width).min(last) + first..];
            *run = if rest.len() >= lanes {
                vector(simd, rest, 0)
            } else {
                Vector::<S, T>::from_fn(simd, |at| rest[at.min(rest.len() - 1)])
            };
        }
        transpose::<S, T>(&mut square);
        let own = &mut vectors[first * lanes..][..lanes * lanes];
        for (column, vector) in square.iter().enumerate().take(lanes) {
            vector.store_slice(&mut own[column * lanes..][..lanes]);
        }
    }
}

/// The inverse of [`read_rows`].
#[inline(always)]
pub fn write_rows<S: Simd, T: Real>(simd: S, vectors: &[T], width: usize, rows: &mut [T]) {
    let lanes = Vector::<S, T>::LEN;
    // The last square goes first, so that what it writes past a row's end is replaced.
    for first in (0..width).step_by(lanes).rev() {
        let mut square = [SimdBase::splat(simd, T::zero()); MAX_LANES];
        let own = &vectors[first * lanes..][..lanes * lanes];
        for (column, run) in square.iter_mut().enumerate().take(lanes) {
            *run = vector(simd, own, column);
        }
        transpose::<S, T>(&mut square);
        for (lane, run) in square.iter().enumerate().take(lanes) {
            match rows.get_mut(lane * width + first..) {
                Some(rest) if rest.len() >= lanes => run.store_slice(&mut rest[..lanes]),
                Some(rest) => rest.copy_from_slice(&{ *run }.as_slice()[..rest.len()]),
                None => {}
            }
        }
    }
}
