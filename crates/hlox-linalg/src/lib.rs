//! Internal to hlox: factorisations of one dense matrix at a time, with LAPACK's conventions.
//!
//! No public routine is generic, so each is compiled once: it takes bytes, aligned for the [`Number`]
//! that they hold. Subnormals must not be flushed, since the reciprocal of a huge pivot is one.

mod bidiagonal;
mod columns;
mod cuppen;
mod dispatch;
mod eigen;
mod householder;
mod iteration;
mod lanes;
mod lu;
mod panels;
mod product;
mod reductions;
mod reflector;
mod rotations;
mod scalar;
mod schur;
mod secular;
mod spectral;
mod substitution;
mod triangular;
mod tridiagonal;
#[expect(unsafe_code, reason = "lends interleaved parts of one matrix")]
mod view;
mod work;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::{Complex32, Complex64};

pub use self::panels::Threads;
use self::scalar::Scalar;
use self::view::{View, ViewMut};

/// The type of a matrix's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// A pair of `f32`.
    C64,
    /// A pair of `f64`.
    C128,
}

/// The type and the sizes of a matrix, and how its entries are stored.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// The type of the entries.
    pub number: Number,
    /// How many rows there are: at least one.
    pub rows: usize,
    /// How many columns there are: at least one.
    pub columns: usize,
    /// Whether rows are contiguous, rather than columns.
    pub is_row_major: bool,
}

/// How the square matrix of a triangular system is read.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    /// Whether rows are contiguous, rather than columns.
    pub is_row_major: bool,
    /// Whether the lower triangle counts, rather than the upper.
    pub is_lower: bool,
    /// Whether the diagonal is taken to hold ones.
    pub unit_diagonal: bool,
    /// Whether each entry is conjugated.
    pub conjugates: bool,
}

impl Triangle {
    const LOWER: Self =
        Self { is_row_major: false, is_lower: true, unit_diagonal: false, conjugates: false };
}

/// There is no memory for this many bytes of work space.
#[derive(Clone, Copy, Debug)]
pub struct OutOfMemory(pub usize);

/// Room for the eigenvalues of a complex matrix and nothing, or for their real and imaginary parts.
pub type Eigenvalues<'a> = [&'a mut [u8]; 2];

type Result<T = ()> = std::result::Result<T, OutOfMemory>;

/// Evaluates an expression in which `$T` is the Rust type for a [`Number`].
macro_rules! with_type {
    ($number:expr, $T:ident => $body:expr) => {
        match $number {
            Number::F32 => with_type!(@ $T = f32, $body),
            Number::F64 => with_type!(@ $T = f64, $body),
            Number::C64 => with_type!(@ $T = Complex32, $body),
            Number::C128 => with_type!(@ $T = Complex64, $body),
        }
    };
    (@ $T:ident = $type:ty, $body:expr) => {{
        type $T = $type;
        $body
    }};
}

impl Matrix {
    /// Replaces the lower triangle with its Cholesky factor, and the rest with zeros. A matrix
    /// that is not positive definite ends up all NaN.
    pub fn cholesky(self, a: &mut [u8], threads: Threads) {
        with_type!(self.number, T => triangular::cholesky::<T>(self.view_mut(a), threads));
    }

    /// Replaces this matrix `b` with the solution of `a x = b`.
    pub fn solve(self, triangle: Triangle, a: &[u8], b: &mut [u8], threads: Threads) {
        let square = Self { columns: self.rows, is_row_major: triangle.is_row_major, ..self };
        with_type!(self.number, T => {
            triangular::solve::<T>(triangle, square.view(a), self.view_mut(b), threads);
        });
    }

    /// Replaces the matrix with its LU factors, as LAPACK's `getrf` does. Rows are counted from 1,
    /// in `pivots` and in the result, which is the first with a pivot of zero, or else 0.
    pub fn lu(self, a: &mut [u8], pivots: &mut [i32], threads: Threads) -> Result<i32> {
        with_type!(self.number, T => lu::factorise::<T>(self.view_mut(a), pivots, threads))
    }

    /// Replaces a column-major matrix with R and the reflectors of Q, as LAPACK's `geqrf` does.
    pub fn qr(self, a: &mut [u8], taus: &mut [u8], threads: Threads) -> Result {
        with_type!(self.number, T => {
            householder::factorise::<T>(self.view_mut(a), cast_slice_mut(taus), threads)
        })
    }

    /// Replaces column-major reflectors with the first columns of Q, as LAPACK's `orgqr` does.
    pub fn multiply_reflectors(self, a: &mut [u8], taus: &[u8], threads: Threads) -> Result {
        with_type!(self.number, T => {
            householder::multiply::<T>(self.view_mut(a), numbers(taus), threads)
        })
    }

    /// The real eigenvalues, in increasing order, of the self-adjoint matrix with one triangle of
    /// `a`, which its eigenvectors may replace. Returns whether they were found: if not, they are
    /// all NaN.
    pub fn eigh(
        self,
        a: &mut [u8],
        is_lower: bool,
        wants_vectors: bool,
        values: &mut [u8],
        threads: Threads,
    ) -> Result<bool> {
        with_type!(self.number, T => {
            let (a, values) = (self.view_mut(a), cast_slice_mut(values));
            spectral::eigh::<T>(a, [is_lower, wants_vectors], values, threads)
        })
    }

    /// The real singular values, in decreasing order, and `U` and `Vᴴ`, which are thin or full as
    /// their lengths say. Returns whether they were found: if not, they are all NaN.
    pub fn svd(
        self,
        a: &[u8],
        values: &mut [u8],
        vectors: Option<[&mut [u8]; 2]>,
        threads: Threads,
    ) -> Result<bool> {
        with_type!(self.number, T => {
            let vectors = vectors.map(|[u, vh]| {
                let columns = u.len() / size_of::<T>() / self.rows;
                let rows = vh.len() / size_of::<T>() / self.columns;
                [Self { columns, ..self }.view_mut(u), Self { rows, ..self }.view_mut(vh)]
            });
            spectral::svd::<T>(self.view(a), cast_slice_mut(values), vectors, threads)
        })
    }

    /// Reduces the `active` rows and columns to Hessenberg form, as LAPACK's `gehrd` does.
    pub fn hessenberg(self, a: &mut [u8], active: Range<usize>, taus: &mut [u8]) {
        with_type!(self.number, T => {
            reductions::hessenberg::<T>(self.view_mut(a), active, numbers_mut(taus));
        });
    }

    /// Reduces a self-adjoint matrix to two real diagonals, as LAPACK's `sytrd` does.
    pub fn tridiagonal(self, a: &mut [u8], is_lower: bool, results: [&mut [u8]; 3]) -> Result {
        let [diagonal, beside, taus] = results;
        with_type!(self.number, T => {
            let diagonals = [diagonal, beside].map(numbers_mut);
            reductions::tridiagonal::<T>(self.view_mut(a), is_lower, diagonals, numbers_mut(taus))
        })
    }

    /// QR with pivoting among the columns, as LAPACK's `geqp3` does it.
    pub fn pivoted_qr(self, a: &mut [u8], order: &mut [i32], taus: &mut [u8]) {
        with_type!(self.number, T => {
            reductions::pivoted_qr::<T>(self.view_mut(a), order, numbers_mut(taus));
        });
    }

    /// Multiplies this matrix `c` by the Q of some reflectors, as LAPACK's `ormqr` does. The flags
    /// say whether Q is on the left, and whether its adjoint is meant.
    pub fn times_q(self, [reflectors, taus]: [&[u8]; 2], c: &mut [u8], flags: [bool; 2]) {
        let rows = if flags[0] { self.rows } else { self.columns };
        with_type!(self.number, T => {
            let (reflectors, taus) = (numbers(reflectors), numbers(taus));
            let reflectors = View::new(&reflectors[..rows * taus.len()], rows, taus.len());
            reductions::times_q::<T>(reflectors, taus, self.view_mut(c), flags);
        });
    }

    /// Replaces this matrix `b` with the solution of a tridiagonal system, as LAPACK's `gtsv` does.
    /// Gives the first row with a pivot of zero, from 1, or else 0.
    pub fn solve_tridiagonal(self, diagonals: [&mut [u8]; 3], b: &mut [u8]) -> i32 {
        with_type!(self.number, T => {
            reductions::solve_tridiagonal::<T>(diagonals.map(numbers_mut), self.view_mut(b))
        })
    }

    /// Replaces the matrix with its Schur form, as LAPACK's `gees` does. Returns whether it was
    /// found: if not, all results are NaN.
    pub fn schur(self, a: &mut [u8], z: &mut [u8], values: Eigenvalues) -> Result<bool> {
        with_type!(self.number, T => {
            Ok(store::<T>(eigen::schur::<T>(self.view_mut(a), self.view_mut(z))?, values))
        })
    }

    /// The eigenvalues, and the complex left and right eigenvectors that are asked for, as LAPACK's
    /// `geev` finds them. Returns whether they were found: if not, they are all NaN.
    pub fn eig(self, a: &[u8], values: Eigenvalues, sides: [Option<&mut [u8]>; 2]) -> Result<bool> {
        with_type!(self.number, T => {
            type C = num_complex::Complex<<T as Scalar>::Part>;
            let sides = sides.map(|side| side.map(|vectors| self.view_mut::<C>(vectors)));
            Ok(store::<T>(eigen::eig::<T, C>(self.view(a), sides)?, values))
        })
    }

    fn view<T: bytemuck::Pod>(self, bytes: &[u8]) -> View<'_, T> {
        if self.is_row_major {
            View::new(cast_slice(bytes), self.columns, self.rows).transposed()
        } else {
            View::new(cast_slice(bytes), self.rows, self.columns)
        }
    }

    fn view_mut<T: bytemuck::Pod>(self, bytes: &mut [u8]) -> ViewMut<'_, T> {
        let entries = cast_slice_mut(bytes);
        if self.is_row_major {
            ViewMut::new(entries, self.columns, self.rows).transposed()
        } else {
            ViewMut::new(entries, self.rows, self.columns)
        }
    }
}

/// An empty slice need not be aligned.
fn numbers<T: bytemuck::Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { cast_slice(bytes) }
}

fn numbers_mut<T: bytemuck::Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { cast_slice_mut(bytes) }
}

/// Tells whether there were any.
fn store<T: Scalar>(found: Option<Vec<Complex64>>, [values, imaginary]: Eigenvalues) -> bool {
    let value = |at: usize| found.as_ref().map_or(Complex64::nan(), |all| all[at]);
    numbers_mut(values).iter_mut().enumerate().for_each(|(at, own)| *own = T::narrow(value(at)));
    numbers_mut(imaginary).iter_mut().enumerate().for_each(|(at, own)| *own = T::of(value(at).im));
    found.is_some()
}
