//! Givens rotations, and the product of the many that a QR iteration makes.
//!
//! Each rotation mixes two neighbouring columns, and treats all rows alike. So many are saved up, and
//! then applied to one strip of rows at a time, which stays in the cache.

use std::ops::Range;

use fearless_simd::{Simd, SimdBase, SimdFloat, f64x8};

use crate::panels::{LEAST_SHARED_WORK, Threads, share};
use crate::work::Work;
use crate::{Result, dispatch};

/// The rows of a strip: enough vectors to hide the wait from one rotation to the next.
const STRIP: usize = 16;
/// This many rotations repay bringing a strip into the cache, and fit beside it.
const MOST_SAVED: usize = 1 << 13;

#[derive(Clone, Copy)]
pub struct Rotation {
    pub cos: f64,
    pub sin: f64,
}

impl Rotation {
    pub const NONE: Self = Self { cos: 1.0, sin: 0.0 };

    /// The one that takes `[x, y]` to `[length, 0]`, and that length. Neither may be huge.
    pub fn onto_axis(x: f64, y: f64) -> (Self, f64) {
        /// Numbers whose squares underflow are first scaled by this power of two.
        const SCALE: f64 = f64::from_bits((1023 + 600) << 52);
        let square = x * x + y * y;
        if square >= f64::MIN_POSITIVE / f64::EPSILON {
            let length = square.sqrt();
            (Self { cos: x / length, sin: y / length }, length)
        } else if y == 0.0 {
            (Self::NONE, x)
        } else {
            let (own, length) = Self::onto_axis(x * SCALE, y * SCALE);
            (own, length / SCALE)
        }
    }

    pub fn on(self, x: f64, y: f64) -> (f64, f64) {
        (self.cos * x + self.sin * y, self.cos * y - self.sin * x)
    }
}

/// An orthogonal matrix that starts as the identity. One of order 0 only drops its rotations.
pub struct Basis<'a> {
    /// Each column holds a strip, as a column-major matrix of its own.
    strips: Work<f64>,
    order: usize,
    /// The columns of each saved sweep, which has a rotation for each pair of neighbours.
    sweeps: Vec<Range<usize>>,
    rotations: Vec<Rotation>,
    threads: Threads<'a>,
}

impl<'a> Basis<'a> {
    pub fn new(order: usize, threads: Threads<'a>) -> Result<Self> {
        let mut strips = Work::new(STRIP * order, order.div_ceil(STRIP))?;
        (0..order).for_each(|at| strips.view_mut()[(at * STRIP + at % STRIP, at / STRIP)] = 1.0);
        Ok(Self { strips, order, sweeps: Vec::new(), rotations: Vec::new(), threads })
    }

    /// Gives room for the rotations of a sweep over some columns.
    pub fn sweep(&mut self, columns: Range<usize>) -> &mut [Rotation] {
        if self.rotations.len() >= MOST_SAVED {
            self.apply();
        }
        let first = self.rotations.len();
        self.rotations.resize(first + columns.len() - 1, Rotation::NONE);
        self.sweeps.push(columns);
        &mut self.rotations[first..]
    }

    /// The entry at each row and column, after all rotations.
    pub fn finish(&mut self) -> impl Fn(usize, usize) -> f64 {
        self.apply();
        let strips = self.strips.view();
        move |row, column| strips[(column * STRIP + row % STRIP, row / STRIP)]
    }

    fn apply(&mut self) {
        let (sweeps, rotations) = (&self.sweeps[..], &self.rotations[..]);
        let strips = self.strips.entries_mut().as_chunks_mut().0.chunks_mut(self.order.max(1));
        let work = |strip: &mut [_]| dispatch!(simd => rotate(simd, strip, sweeps, rotations));
        match rotations.len() * self.order < LEAST_SHARED_WORK {
            true => strips.for_each(work),
            false => share(strips, self.threads, work),
        }
        self.sweeps.clear();
        self.rotations.clear();
    }
}

#[inline(always)]
fn rotate<S: Simd>(
    simd: S,
    strip: &mut [[f64; STRIP]],
    sweeps: &[Range<usize>],
    mut rotations: &[Rotation],
) {
    for sweep in sweeps {
        let (columns, own) = (&mut strip[sweep.clone()], &rotations[..sweep.len() - 1]);
        rotations = &rotations[own.len()..];
        let mut x = [0, 8].map(|row| f64x8::from_slice(simd, &columns[0][row..row + 8]));
        for (at, &Rotation { cos, sin }) in own.iter().enumerate() {
            for (x, row) in x.iter_mut().zip([0, 8]) {
                let y = f64x8::from_slice(simd, &columns[at + 1][row..row + 8]);
                x.mul_add(cos, y * sin).store_slice(&mut columns[at][row..row + 8]);
                *x = x.mul_add(-sin, y * cos);
            }
        }
        for (x, row) in x.into_iter().zip([0, 8]) {
            x.store_slice(&mut columns[own.len()][row..row + 8]);
        }
    }
}
