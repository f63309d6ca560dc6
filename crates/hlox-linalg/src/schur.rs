//! Francis's QR algorithm, which finds the Schur form `T = Zᴴ A Z` of any square matrix.
//!
//! From Hessenberg form, each sweep chases a bulge down the diagonal, made by two shifts near the
//! last eigenvalues. That drives an entry below the diagonal to zero, and the matrix splits there.
//! For a real matrix, a block of 2 by 2 such as `[[1, -2], [3, 1]]` stays for each conjugate pair.

use std::ops::Range;

use num_complex::Complex64;

use crate::Result;
use crate::reductions::{hessenberg, times_q};
use crate::reflector::Reflector;
use crate::scalar::Scalar;
use crate::view::ViewMut;
use crate::work::{Work, assign};

/// After so many sweeps without a split, one with other shifts breaks a cycle.
const SWEEPS_BEFORE_A_CHANGE: usize = 10;
const MAX_SWEEPS: usize = 30 * SWEEPS_BEFORE_A_CHANGE;

/// A matrix on its way to `T`, and the `Z` so far.
pub struct Schur<W> {
    pub t: Work<W>,
    pub z: Work<W>,
}

impl<W: Scalar> Schur<W> {
    /// The form of a finite matrix of moderate size, unless the sweeps do not converge. Outside the
    /// `active` rows and columns, it is triangular already.
    pub fn of(mut t: Work<W>, active: Range<usize>) -> Result<Option<Self>> {
        let order = t.view().rows();
        let (mut z, mut taus) = (Work::new(order, order)?, vec![W::of(0.0); order - 1]);
        hessenberg(t.view_mut(), active, &mut taus);
        assign(z.view_mut(), |row, column| W::of(f64::from(row == column)));
        times_q(t.view().part(1.., ..), &taus, z.view_mut().part(1.., 1..), [true, false]);
        for column in 0..order {
            (column + 2..order).for_each(|row| t.view_mut()[(row, column)] = W::of(0.0));
        }
        let mut own = Self { t, z };
        Ok(own.iterate().then_some(own))
    }

    pub fn at(&self, row: usize, column: usize) -> Complex64 {
        self.t.view()[(row, column)].widen()
    }

    fn set(&mut self, row: usize, column: usize, value: Complex64) {
        self.t.view_mut()[(row, column)] = W::narrow(value);
    }

    /// In the order of the diagonal. Of a conjugate pair, the one above the real axis is first.
    pub fn eigenvalues(&self) -> Vec<Complex64> {
        let mut values = Vec::from_iter((0..self.t.view().rows()).map(|at| self.at(at, at)));
        for at in (1..values.len()).filter(|&at| self.at(at, at - 1) != Complex64::ZERO) {
            values[at - 1].im =
                self.at(at, at - 1).norm().sqrt() * self.at(at - 1, at).norm().sqrt();
            values[at].im = -values[at - 1].im;
        }
        values
    }

    /// Takes a Hessenberg matrix to the Schur form, and tells whether that worked.
    pub fn iterate(&mut self) -> bool {
        let (mut end, mut sweeps) = (self.t.view().rows(), 0);
        while end > 0 && sweeps < MAX_SWEEPS {
            let start = (1..end).rfind(|&row| self.is_negligible(row)).unwrap_or(0);
            if start > 0 {
                self.set(start, start - 1, Complex64::ZERO);
            }
            if end - start > 2 {
                sweeps += 1;
                self.sweep(start..end, self.shifts(end, sweeps % SWEEPS_BEFORE_A_CHANGE == 0));
                continue;
            } else if end - start == 2 {
                self.split_block(start);
            }
            (end, sweeps) = (start, 0);
        }
        end == 0
    }

    /// Whether the entry left of the diagonal is lost in the rounding of its neighbours.
    fn is_negligible(&self, row: usize) -> bool {
        let size = |row, column| self.at(row, column).l1_norm();
        let mut near = size(row - 1, row - 1) + size(row, row);
        if near == 0.0 {
            let others = [row - 1, row + 1].into_iter();
            let others = others.filter(|other| (1..self.t.view().rows()).contains(other));
            near = others.map(|other| size(other, other - 1)).sum();
        }
        size(row, row - 1) <= W::TINY.max(f64::EPSILON * near)
    }

    /// The `z` for which the block at a row has the eigenvalue `d + z` and the eigenvector `[z, c]`.
    /// Its other eigenvalue, `d - b c / z`, is the one that is nearer to `d`.
    fn offset(&self, row: usize) -> Complex64 {
        let [a, b, c, d] = self.block(row);
        let scale = [a - d, b, c].iter().fold(W::TINY, |most, own| most.max(own.l1_norm()));
        let half = (a - d) / scale / 2.0;
        let root = (half * half + b / scale * (c / scale)).sqrt();
        (if (half.conj() * root).re < 0.0 { half - root } else { half + root }) * scale
    }

    fn block(&self, row: usize) -> [Complex64; 4] {
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(down, right)| self.at(row + down, row + right))
    }

    fn shifts(&self, end: usize, is_exceptional: bool) -> [Complex64; 2] {
        let ([_, b, c, d], z) = (self.block(end - 2), self.offset(end - 2));
        if is_exceptional {
            let size = c.l1_norm() + self.at(end - 2, end - 3).l1_norm();
            return [0.66, -0.66].map(|im| d + Complex64::new(0.75, im) * size);
        }
        let nearer = if z == Complex64::ZERO { d } else { d - b * c.over(z) };
        [nearer, if W::IS_REAL { nearer.conj() } else { nearer }]
    }

    fn sweep(&mut self, Range { start, end }: Range<usize>, [first, second]: [Complex64; 2]) {
        // The first column of `(T - first) (T - second)`, scaled against underflow.
        let [a, b, c, d] = self.block(start);
        let scale = (a - second).l1_norm() + c.l1_norm();
        let (c, below) = (c / scale, self.at(start + 2, start + 1));
        let column =
            [(a - first) * ((a - second) / scale) + b * c, c * (a - first + d - second), c * below];
        self.reflect(start, &mut column.map(W::narrow), end);
        for row in start + 1..end - 1 {
            let mut bulge =
                Vec::from_iter((row..end.min(row + 3)).map(|at| self.t.view()[(at, row - 1)]));
            self.reflect(row, &mut bulge, end);
            self.set(row, row - 1, bulge[0].widen());
            (row + 1..row + bulge.len()).for_each(|at| self.set(at, row - 1, Complex64::ZERO));
        }
    }

    /// Makes a block of 2 by 2 triangular, or if a real one cannot be, makes its diagonal even.
    fn split_block(&mut self, row: usize) {
        let is_pair = |own: &Self| W::IS_REAL && own.offset(row).im != 0.0;
        let [a, b, c, d] = self.block(row).map(|entry| entry.re);
        if is_pair(self) && a != d {
            let angle = ((d - a) / (b + c)).atan() / 2.0;
            self.reflect(row, &mut [angle.cos(), angle.sin()].map(W::of), row + 2);
            (row..row + 2).for_each(|at| self.set(at, at, ((a + d) / 2.0).into()));
        }
        if !is_pair(self) {
            self.reflect(
                row,
                &mut [self.offset(row), self.at(row + 1, row)].map(W::narrow),
                row + 2,
            );
            self.set(row + 1, row, Complex64::ZERO);
        }
    }

    /// Changes the basis from a row on, so that its first vector is along `x`.
    fn reflect(&mut self, row: usize, x: &mut [W], end: usize) {
        let (reflector, mut t): (_, ViewMut<W>) = (Reflector::of(x), self.t.view_mut());
        reflector.on_rows(t.part_mut(row.., row..));
        reflector.on_columns(t.part(..end.min(row + 4), row..));
        reflector.on_columns(self.z.view_mut().part(.., row..));
    }
}
