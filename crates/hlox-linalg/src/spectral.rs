//! Eigenvalues of self-adjoint matrices, and singular values.
//!
//! Reflectors reduce the matrix to two real diagonals, and then turn the vectors of those into its own.
//! All is done in double precision, on finite entries of moderate size, so nothing overflows or spins
//! on a NaN.

use std::cmp::Ordering;

use num_complex::Complex64;

use crate::iteration::Bands;
use crate::panels::Threads;
use crate::rotations::Basis;
use crate::scalar::Scalar;
use crate::view::{View, ViewMut};
use crate::work::{Work, assign, rank};
use crate::{Result, bidiagonal, cuppen, householder, tridiagonal};

/// With so many rows for each column, a QR first is quicker, if it has the columns to work by products.
const LEAST_TALL_RATIO: usize = 2;
const LEAST_TALL_ORDER: usize = 32;

/// Values, and the matrices of vectors that were asked for. There is none if the iteration fails.
type Found<W> = Option<(Vec<f64>, Vec<Work<W>>)>;

pub fn eigh<T: Scalar>(
    a: ViewMut<T>,
    [is_lower, wants_vectors]: [bool; 2],
    values: &mut [T::Part],
    threads: Threads,
) -> Result<bool> {
    let wide = Work::<T::Wide>::of(a.rows(), a.rows(), |row, column| {
        Scalar::narrow(match row.cmp(&column) {
            Ordering::Less => Complex64::ZERO,
            Ordering::Equal => a[(row, row)].widen().re.into(),
            _ if is_lower => a[(row, column)].widen(),
            _ => a[(column, row)].widen().conj(),
        })
    })?;
    let found = solve_eigh(wide, wants_vectors, threads)?;
    Ok(store(found, values, Vec::from_iter(wants_vectors.then_some((a, false)))))
}

fn solve_eigh<W: Scalar>(
    mut a: Work<W>,
    wants_vectors: bool,
    threads: Threads,
) -> Result<Found<W>> {
    let Some(scale) = normalise(&mut a) else { return Ok(None) };
    let order = a.view().rows();
    let mut taus = vec![W::zeroed(); order - 1];
    tridiagonal::reduce(a.view_mut(), &mut taus)?;
    let reflectors = a.view().part(1.., ..order - 1);
    let (mut values, mut beside) = (diagonal(a.view()), diagonal(reflectors));
    // Small values keep more digits if sweeps end at them.
    let is_reversed = values[0].abs() < values[order - 1].abs();
    if is_reversed {
        values.reverse();
        beside.reverse();
    }
    let mut bands = Bands { diagonal: &mut values, beside: &mut beside };
    let mut basis = wants_vectors.then(|| Work::new(order, order)).transpose()?;
    let is_found = match &mut basis {
        Some(basis) => cuppen::find_eigenvectors(bands, basis.view_mut(), threads)?,
        None => bands.find_eigenvalues(&mut Basis::new(0, threads)?),
    };
    let (ranked, mut vectors) = (rank(&values, |value| value), Vec::new());
    if let Some(basis) = basis.as_ref().map(Work::view) {
        let mut own = Work::of(order, order, |row, column| {
            W::of(basis[(if is_reversed { order - 1 - row } else { row }, ranked[column])])
        })?;
        householder::apply(reflectors, &taus, own.view_mut().part(1.., ..), threads)?;
        vectors.push(own);
    }
    Ok(is_found.then(|| (ranked.iter().map(|&at| values[at] * scale).collect(), vectors)))
}

/// `vectors` are `U` and `Vᴴ`, thin or full.
pub fn svd<T: Scalar>(
    a: View<T>,
    values: &mut [T::Part],
    vectors: Option<[ViewMut<T>; 2]>,
    threads: Threads,
) -> Result<bool> {
    let mut vectors = vectors.map_or(Vec::new(), |[u, vh]| vec![u, vh.transposed()]);
    // If `a` is `U S Vᴴ`, its transpose is `conj(V) S Uᵀ`.
    let a = if a.rows() < a.columns() {
        vectors.reverse();
        a.transposed()
    } else {
        a
    };
    let tall =
        Work::<T::Wide>::of(a.rows(), a.columns(), |i, j| Scalar::narrow(a[(i, j)].widen()))?;
    let found = solve_svd(tall, vectors.first().map(ViewMut::columns), threads)?;
    Ok(store(found, values, vectors.into_iter().zip([false, true]).collect()))
}

/// Of a matrix that is not wide. With a number of left vectors, it gives `U` and `V`.
fn solve_svd<W: Scalar>(
    mut a: Work<W>,
    lefts: Option<usize>,
    threads: Threads,
) -> Result<Found<W>> {
    let Some(scale) = normalise(&mut a) else { return Ok(None) };
    let (rows, order) = (a.view().rows(), a.view().columns());
    let mut found = match rows >= LEAST_TALL_RATIO * order && order >= LEAST_TALL_ORDER {
        true => svd_by_qr(a, lefts, threads)?,
        false => svd_by_bands(a, lefts, threads)?,
    };
    found.iter_mut().flat_map(|(values, _)| values).for_each(|value| *value *= scale);
    Ok(found)
}

/// If `R` is `U S Vᴴ`, then `Q R` is `(Q U) S Vᴴ`.
fn svd_by_qr<W: Scalar>(
    mut a: Work<W>,
    lefts: Option<usize>,
    threads: Threads,
) -> Result<Found<W>> {
    let (order, mut taus) = (a.view().columns(), vec![W::zeroed(); a.view().columns()]);
    householder::factorise(a.view_mut(), &mut taus, threads)?;
    let a = a.view();
    let r = Work::of(order, order, |i, j| if i <= j { a[(i, j)] } else { W::zeroed() })?;
    let mut found = svd_by_bands(r, lefts.map(|_| order), threads)?;
    if let Some(((_, vectors), lefts)) = found.as_mut().zip(lefts) {
        let square = vectors[0].view();
        vectors[0] = left_vectors(a, &taus, lefts, &|i, j| square[(i, j)], threads)?;
    }
    Ok(found)
}

fn svd_by_bands<W: Scalar>(
    mut a: Work<W>,
    lefts: Option<usize>,
    threads: Threads,
) -> Result<Found<W>> {
    let order = a.view().columns();
    let (mut left_taus, mut right_taus) = (vec![W::zeroed(); order], vec![W::zeroed(); order - 1]);
    let right = bidiagonal::reduce(a.view_mut(), [&mut left_taus, &mut right_taus])?;
    let right = right.view().part(1.., ..order - 1);
    let (mut signed, mut beside) = (diagonal(a.view()), diagonal(right));
    let basis = || Basis::new(lefts.map_or(0, |_| order), threads);
    let mut bases = [basis()?, basis()?];
    if !(Bands { diagonal: &mut signed, beside: &mut beside }).find_singular_values(&mut bases) {
        return Ok(None);
    }
    let ranked = rank(&signed, |value| -value.abs());
    let values = ranked.iter().map(|&at| signed[at].abs()).collect();
    let Some(lefts) = lefts else { return Ok(Some((values, Vec::new()))) };
    let [left_entry, right_entry] = bases.each_mut().map(Basis::finish);
    let u = left_vectors(
        a.view(),
        &left_taus,
        lefts,
        &|i, j| W::of(left_entry(i, ranked[j])),
        threads,
    )?;
    let mut v = Work::of(order, order, |row, column| {
        W::of(right_entry(row, ranked[column]) * signed[ranked[column]].signum())
    })?;
    householder::apply(right, &right_taus, v.view_mut().part(1.., ..), threads)?;
    Ok(Some((values, vec![u, v])))
}

/// The first columns of a product: the Q of some reflectors, times a square that the identity extends.
fn left_vectors<W: Scalar>(
    reflectors: View<W>,
    taus: &[W],
    count: usize,
    square: &dyn Fn(usize, usize) -> W,
    threads: Threads,
) -> Result<Work<W>> {
    let mut u = Work::new(reflectors.rows(), count)?;
    assign(u.view_mut().part(..taus.len(), ..taus.len()), square);
    (taus.len()..count).for_each(|at| u.view_mut()[(at, at)] = W::of(1.0));
    householder::apply(reflectors, taus, u.view_mut(), threads)?;
    Ok(u)
}

/// Divides a finite matrix by a power of two near its largest entry, and returns that.
pub fn normalise<W: Scalar>(matrix: &mut Work<W>) -> Option<f64> {
    const EXPONENT: u64 = 0x7FF << 52;
    let parts = bytemuck::cast_slice_mut::<W, f64>(matrix.entries_mut());
    let largest = f64::from_bits(parts.iter().map(|part| part.to_bits() & EXPONENT).max()?);
    let scale = largest.is_finite().then(|| largest.max(f64::MIN_POSITIVE))?;
    parts.iter_mut().for_each(|part| *part /= scale);
    Some(scale)
}

fn diagonal<W: Scalar>(matrix: View<W>) -> Vec<f64> {
    (0..matrix.columns()).map(|at| matrix[(at, at)].widen().re).collect()
}

/// Each matrix of vectors comes with whether it is to be conjugated. With no answer, all are NaN.
fn store<T: Scalar>(
    found: Found<T::Wide>,
    values: &mut [T::Part],
    vectors: Vec<(ViewMut<T>, bool)>,
) -> bool {
    let Some((found, bases)) = found else {
        values.fill(Scalar::nan());
        vectors.into_iter().for_each(|(matrix, _)| assign(matrix, |_, _| T::nan()));
        return false;
    };
    values.iter_mut().zip(found).for_each(|(value, found)| *value = Scalar::of(found));
    for ((matrix, conjugates), basis) in vectors.into_iter().zip(&bases) {
        let basis = basis.view();
        assign(matrix, |row, column| {
            let entry = T::narrow(basis[(row, column)].widen());
            if conjugates { entry.conjugate() } else { entry }
        });
    }
    true
}
