//! Schur forms and eigenvectors of any square matrix, in double precision, with LAPACK's conventions.

use std::ops::Range;

use num_complex::Complex64;

use crate::Result;
use crate::columns::length;
use crate::scalar::Scalar;
use crate::schur::Schur;
use crate::spectral::normalise;
use crate::view::{View, ViewMut};
use crate::work::{Work, assign};

/// An eigenvector is scaled down as it is found, before an entry grows past this.
const LARGE: f64 = 1e100;

/// A matrix under a similarity that rounds nothing, and the Schur form of that.
struct Balanced<W> {
    schur: Schur<W>,
    /// The row of the matrix that each row came from.
    rows: Vec<usize>,
    /// What each column was multiplied by, and its row divided by.
    scales: Vec<f64>,
    /// What all entries were divided by.
    size: f64,
}

/// Replaces `a` with `T`, and gives its eigenvalues unless there are none to be found.
pub fn schur<T: Scalar>(a: ViewMut<T>, z: ViewMut<T>) -> Result<Option<Vec<Complex64>>> {
    let Some(Balanced { schur, rows, size, .. }) = balanced(a.view(), false)? else {
        [a, z].into_iter().for_each(|matrix| assign(matrix, |_, _| T::nan()));
        return Ok(None);
    };
    let places = inverse(&rows);
    assign(a, |row, column| T::narrow(schur.at(row, column) * size));
    assign(z, |row, column| T::narrow(schur.z.view()[(places[row], column)].widen()));
    Ok(Some(schur.eigenvalues().into_iter().map(|value| value * size).collect()))
}

/// The eigenvalues, with the left and the right eigenvectors that are asked for. Each has length 1,
/// and its largest entry is real.
pub fn eig<T: Scalar, C: Scalar>(
    a: View<T>,
    sides: [Option<ViewMut<C>>; 2],
) -> Result<Option<Vec<Complex64>>> {
    let Some(Balanced { schur, rows, scales, size }) = balanced(a, true)? else {
        sides.into_iter().flatten().for_each(|matrix| assign(matrix, |_, _| C::nan()));
        return Ok(None);
    };
    let (values, order) = (schur.eigenvalues(), a.rows());
    let mut complex = Schur {
        t: Work::of(order, order, |row, column| schur.at(row, column))?,
        z: Work::of(order, order, |row, column| schur.z.view()[(row, column)].widen())?,
    };
    complex.iterate();
    for (is_left, vectors) in [true, false].into_iter().zip(sides) {
        let Some(mut vectors) = vectors else { continue };
        for (column, value) in values.iter().enumerate() {
            // Both of a conjugate pair come from the one above the real axis.
            let (is_paired, is_below) =
                (T::IS_REAL && value.im != 0.0, T::IS_REAL && value.im < 0.0);
            let first = column - usize::from(is_below);
            let at = first + usize::from(is_paired && complex.at(first, first).im < 0.0);
            let mut vector = eigenvector(&complex, at, is_left);
            let unscaled = |(entry, &scale): (&mut Complex64, &f64)| {
                *entry *= if is_left { 1.0 / scale } else { scale }
            };
            vector.iter_mut().zip(&scales).for_each(unscaled);
            for (entry, &row) in unit(vector).zip(&rows) {
                let imaginary = if is_below { -entry.im } else { entry.im };
                let imaginary = if T::IS_REAL && !is_paired { 0.0 } else { imaginary };
                vectors[(row, column)] = C::narrow(Complex64::new(entry.re, imaginary));
            }
        }
    }
    Ok(Some(values.into_iter().map(|value| value * size).collect()))
}

/// By back substitution in `T`, or for a left one in `Tᴴ` with its rows and columns in reverse.
fn eigenvector(schur: &Schur<Complex64>, at: usize, is_left: bool) -> Vec<Complex64> {
    let (z, last) = (schur.z.view(), schur.z.view().rows() - 1);
    let place = |index: usize| if is_left { last - index } else { index };
    let entry = |row, column| match is_left {
        true => schur.at(last - column, last - row).conj(),
        false => schur.at(row, column),
    };
    let (own, mut x) = (place(at), vec![Complex64::ZERO; place(at) + 1]);
    let least = f64::TINY.sqrt().max(f64::EPSILON * entry(own, own).l1_norm());
    x[own] = Complex64::ONE;
    for column in (0..=own).rev() {
        if column < own {
            let gap = entry(column, column) - entry(own, own);
            x[column] = x[column].over(if gap.l1_norm() < least { least.into() } else { gap });
        }
        let size = x[column].l1_norm();
        x.iter_mut().filter(|_| size > LARGE).for_each(|own| *own /= size);
        (0..column).for_each(|row| x[row] = x[row] - entry(row, column) * x[column]);
    }
    let mut vector = vec![Complex64::ZERO; last + 1];
    for (index, &factor) in x.iter().enumerate() {
        vector
            .iter_mut()
            .enumerate()
            .for_each(|(row, sum)| *sum += z[(row, place(index))] * factor);
    }
    vector
}

fn unit(vector: Vec<Complex64>) -> impl Iterator<Item = Complex64> {
    let largest = vector.iter().copied().rev().max_by(|a, b| a.norm().total_cmp(&b.norm()));
    let largest = largest.unwrap_or(Complex64::ONE);
    let length = vector.iter().map(|entry| entry.over(largest).norm_sqr()).sum::<f64>().sqrt();
    vector
        .into_iter()
        .map(move |own| if own == largest { Complex64::ONE } else { own.over(largest) } / length)
}

fn balanced<T: Scalar>(a: View<T>, scales_rows: bool) -> Result<Option<Balanced<T::Wide>>> {
    let (order, (rows, active)) = (a.rows(), isolate(a));
    let entry = |row: usize, column: usize| Scalar::narrow(a[(rows[row], rows[column])].widen());
    let mut wide = Work::<T::Wide>::of(order, order, entry)?;
    let Some(size) = normalise(&mut wide) else { return Ok(None) };
    let mut scales = vec![1.0; order];
    while scales_rows && even_out(wide.view_mut(), active.clone(), &mut scales) {}
    Ok(Schur::of(wide, active)?.map(|schur| Balanced { schur, rows, scales, size }))
}

/// An order of the rows and columns in which the matrix is triangular outside a range. The
/// eigenvalues there are exact, however sensitive they are.
fn isolate<T: Scalar>(a: View<T>) -> (Vec<usize>, Range<usize>) {
    let (mut rows, mut active) = (Vec::from_iter(0..a.rows()), 0..a.rows());
    let is_alone = |a: View<T>, among: &[usize], own: usize| {
        among.iter().all(|&other| other == own || a[(own, other)].size() == 0.0)
    };
    while let Some(at) = active.clone().rfind(|&at| is_alone(a, &rows[active.clone()], rows[at])) {
        active.end -= 1;
        rows.swap(at, active.end);
    }
    while let Some(at) =
        active.clone().find(|&at| is_alone(a.transposed(), &rows[active.clone()], rows[at]))
    {
        rows.swap(at, active.start);
        active.start += 1;
    }
    (rows, active)
}

/// One round of Parlett and Reinsch's balancing: a power of two brings each row's length near its
/// column's. Tells whether anything changed.
fn even_out<W: Scalar>(mut a: ViewMut<W>, active: Range<usize>, scales: &mut [f64]) -> bool {
    const WORTHWHILE: f64 = 0.95;
    let mut has_changed = false;
    for at in active.clone() {
        let row = Vec::from_iter(active.clone().map(|other| a[(at, other)]));
        let (column, row) = (length(&a.column_mut(at)[active.clone()]), length(&row));
        let factor = ((row.log2() - column.log2()) / 2.0).round().exp2();
        if column * factor + row / factor < WORTHWHILE * (column + row)
            && (1.0 / LARGE..LARGE).contains(&(scales[at] * factor))
        {
            for other in (0..a.rows()).filter(|&other| other != at) {
                a[(other, at)] *= W::of(factor);
                a[(at, other)] *= W::of(1.0 / factor);
            }
            (scales[at], has_changed) = (scales[at] * factor, true);
        }
    }
    has_changed
}

fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut places = vec![0; permutation.len()];
    permutation.iter().enumerate().for_each(|(place, &from)| places[from] = place);
    places
}
