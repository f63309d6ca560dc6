//! QR iterations, which make a real tridiagonal or bidiagonal matrix diagonal.
//!
//! A sweep rotates the first two rows and columns of a block as a shifted QR step would, and chases
//! the bulge that this makes down the diagonal. The last entry beside the diagonal then shrinks
//! fast. Wherever one is negligible, the matrix splits. The largest entry is to be about 1.

use std::ops::Range;

use crate::rotations::{Basis, Rotation};
use crate::scalar::Scalar;

/// A value takes two sweeps on average.
const MOST_SWEEPS_PER_VALUE: usize = 30;
/// After so many sweeps without a split, small entries have stalled a bulge, and are given up.
const SWEEPS_BEFORE_A_STALL: usize = 10;
/// A shift cannot tell singular values apart that are much nearer than this.
const TOLERANCE: f64 = 2.0 * f64::EPSILON;

/// The diagonal, and the one beside it.
pub struct Bands<'a> {
    pub diagonal: &'a mut [f64],
    pub beside: &'a mut [f64],
}

/// Whether an entry of a symmetric matrix hardly moves even the lesser of the two beside it.
pub fn is_negligible(entry: f64, diagonal: &[f64]) -> bool {
    let [x, y] = [diagonal[0].abs(), diagonal[1].abs()];
    // The first test is only quicker.
    entry.abs() <= f64::EPSILON * x.max(y) && entry.abs() <= f64::EPSILON * x.sqrt() * y.sqrt()
}

impl Bands<'_> {
    /// Leaves the eigenvalues of a symmetric matrix on the diagonal, and tells whether that worked.
    pub fn find_eigenvalues(&mut self, vectors: &mut Basis) -> bool {
        let (mut end, mut sweeps) = (self.diagonal.len(), 0);
        for _ in 0..MOST_SWEEPS_PER_VALUE * end {
            let floor = match sweeps < SWEEPS_BEFORE_A_STALL {
                true => f64::TINY,
                false => f64::TINY.max(TOLERANCE * self.largest(self.last_block(end))),
            };
            for at in self.last_block(end).skip(1) {
                let entry = self.beside[at - 1];
                if entry.abs() <= floor || is_negligible(entry, &self.diagonal[at - 1..]) {
                    (self.beside[at - 1], sweeps) = (0.0, 0);
                }
            }
            match self.last_block(end) {
                Range { end: 1, .. } => return true,
                block if block.len() == 1 => end -= 1,
                block => {
                    self.sweep_symmetric(block.clone(), vectors.sweep(block));
                    sweeps += 1;
                }
            }
        }
        false
    }

    /// Leaves the singular values of an upper bidiagonal matrix on the diagonal, with any signs, and
    /// tells whether that worked.
    pub fn find_singular_values(&mut self, [left, right]: &mut [Basis; 2]) -> bool {
        let mut end = self.diagonal.len();
        for _ in 0..MOST_SWEEPS_PER_VALUE * end {
            let block = self.last_block(end);
            if block.len() == 1 {
                end -= 1;
                if end == 0 {
                    return true;
                }
            } else if let Some(least) = self.least_singular_value(block.clone()) {
                let rotations = [left.sweep(block.clone()), right.sweep(block.clone())];
                // The square of so small a shift would be lost beside that of the largest entry.
                match least < f64::EPSILON.sqrt() * self.largest(block.clone()) {
                    true => self.sweep_unshifted(block, rotations),
                    false => self.sweep_shifted(block, rotations),
                }
            }
        }
        false
    }

    /// The rows before `end` that no zero parts.
    fn last_block(&self, end: usize) -> Range<usize> {
        self.beside[..end - 1].iter().rposition(|&own| own == 0.0).map_or(0, |at| at + 1)..end
    }

    fn largest(&self, block: Range<usize>) -> f64 {
        let entries = self.beside[block.start..block.end - 1].iter().chain(&self.diagonal[block]);
        entries.fold(0.0, |most, entry| if entry.abs() > most { entry.abs() } else { most })
    }

    /// With Wilkinson's shift: that eigenvalue of the last 2 by 2 block which is nearer its end.
    fn sweep_symmetric(&mut self, Range { start, end }: Range<usize>, rotations: &mut [Rotation]) {
        let (d, e) = (&mut self.diagonal[start..end], &mut self.beside[start..end - 1]);
        let last = e.len();
        let half = (d[last - 1] - d[last]) / 2.0;
        let root = Rotation::onto_axis(half, e[last - 1]).1.copysign(half);
        let shift = d[last] - e[last - 1] / (half + root) * e[last - 1];
        let (mut x, mut bulge) = (d[0] - shift, e[0]);
        for (at, rotation) in rotations.iter_mut().enumerate() {
            let (own @ Rotation { cos, sin }, length) = Rotation::onto_axis(x, bulge);
            if at > 0 {
                e[at - 1] = length;
            }
            let moved = sin * (d[at + 1] - d[at]) + 2.0 * cos * e[at];
            (d[at], d[at + 1]) = (d[at] + sin * moved, d[at + 1] - sin * moved);
            (x, *rotation) = (cos * moved - e[at], own);
            if let Some(next) = e.get_mut(at + 1) {
                (bulge, *next) = (sin * *next, cos * *next);
            }
        }
        e[last - 1] = x;
    }

    /// Demmel and Kahan's estimate, unless it shows that the block can be split, which is then done.
    fn least_singular_value(&mut self, Range { start, end }: Range<usize>) -> Option<f64> {
        let (d, e) = (&self.diagonal[start..end], &mut self.beside[start..end - 1]);
        if e[e.len() - 1].abs() <= TOLERANCE * d[e.len()].abs() {
            e[e.len() - 1] = 0.0;
            return None;
        }
        let (mut so_far, mut least) = (d[0].abs(), d[0].abs());
        for (beside, next) in e.iter_mut().zip(&d[1..]) {
            if beside.abs() <= TOLERANCE * so_far + f64::TINY {
                *beside = 0.0;
                return None;
            }
            so_far = next.abs() * (so_far / (so_far + beside.abs()));
            least = least.min(so_far);
        }
        Some(least)
    }

    /// Golub and Kahan's sweep, shifted by the lesser singular value of the last 2 by 2 block.
    fn sweep_shifted(&mut self, block: Range<usize>, [lefts, rights]: [&mut [Rotation]; 2]) {
        let (e, d) = (&mut self.beside[block.start..block.end - 1], &mut self.diagonal[block]);
        let last = e.len();
        let (upper, lower) = (d[last - 1].abs(), d[last].abs());
        let length = |x: f64| Rotation::onto_axis(x, e[last - 1]).1;
        let shift = 2.0 * upper / (length(upper + lower) + length(upper - lower)) * lower;
        let (mut x, mut bulge) = ((d[0].abs() - shift) * (d[0].signum() + shift / d[0]), e[0]);
        for (at, (left, right)) in lefts.iter_mut().zip(rights).enumerate() {
            let length;
            (*right, length) = Rotation::onto_axis(x, bulge);
            if at > 0 {
                e[at - 1] = length;
            }
            let (upper, beside) = right.on(d[at], e[at]);
            (*left, d[at]) = Rotation::onto_axis(upper, right.sin * d[at + 1]);
            (x, d[at + 1]) = left.on(beside, right.cos * d[at + 1]);
            if let Some(next) = e.get_mut(at + 1) {
                (bulge, *next) = (left.sin * *next, left.cos * *next);
            }
        }
        e[last - 1] = x;
    }

    /// Demmel and Kahan's sweep. It subtracts nothing, so tiny values keep their digits, and it takes
    /// a zero on the diagonal straight to the end.
    fn sweep_unshifted(&mut self, block: Range<usize>, [lefts, rights]: [&mut [Rotation]; 2]) {
        let (e, d) = (&mut self.beside[block.start..block.end - 1], &mut self.diagonal[block]);
        let (mut left, mut right, last) = (Rotation::NONE, Rotation::NONE, e.len());
        for at in 0..last {
            let length;
            (right, length) = Rotation::onto_axis(d[at] * right.cos, e[at]);
            if at > 0 {
                e[at - 1] = left.sin * length;
            }
            (left, d[at]) = Rotation::onto_axis(left.cos * length, right.sin * d[at + 1]);
            (lefts[at], rights[at]) = (left, right);
        }
        let end = d[last] * right.cos;
        (e[last - 1], d[last]) = (end * left.sin, end * left.cos);
    }
}
