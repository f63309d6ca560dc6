//! Cholesky factorisations and triangular solves, on batches of matrices.
//!
//! Small real ones are computed here, where every variant is one canonical problem seen through strides.
//! The others go to `hlox-linalg`. Floats narrower than f32 are computed in f32, and rounded once.

mod across;
mod batch;
pub mod lapack;
mod strips;
#[cfg(test)]
mod tests;

use bytemuck::{cast_slice, cast_slice_mut};
use hlox_ir::{ElementType, FloatFormat, MatrixOp, Shape, TriangularSolve};
use hlox_linalg::dispatch;
use hlox_linalg::{Matrix, Triangle};

pub use self::batch::MatrixBatch;
use super::Result;
use super::vectors::Real;
use super::workers::{Scratch, Workers};

/// Smaller matrices with fewer right-hand sides than this are worked on across the batch.
const LEAST_FOR_STRIPS: usize = 12;
/// With more right-hand sides than this, threads share those of one matrix.
const MOST_STRIP_COLUMNS: usize = 1024;
/// Larger matrices are worth dividing into blocks, which are then multiplied.
const MOST_SMALL_ORDER: usize = 64;

/// Where the entries of a matrix are. A negative stride wraps around.
#[derive(Clone, Copy)]
struct View {
    origin: usize,
    row_stride: usize,
    column_stride: usize,
}

impl View {
    /// A row-major matrix with this many columns, or its transpose.
    fn new(columns: usize, transposed: bool) -> Self {
        let (row_stride, column_stride) = if transposed { (1, columns) } else { (columns, 1) };
        Self { origin: 0, row_stride, column_stride }
    }

    fn reverse_rows(self, rows: usize) -> Self {
        let origin = self.at(rows.saturating_sub(1), 0);
        Self { origin, row_stride: self.row_stride.wrapping_neg(), ..self }
    }

    fn transpose(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    #[inline(always)]
    fn at(self, row: usize, column: usize) -> usize {
        let (down, right) =
            (row.wrapping_mul(self.row_stride), column.wrapping_mul(self.column_stride));
        self.origin.wrapping_add(down).wrapping_add(right)
    }
}

/// An op on `order` by `order` matrices, whose results are seen as `order` by `width`.
pub struct Problem {
    order: usize,
    width: usize,
    /// For a factorisation, this makes the factor upper triangular.
    result: View,
    /// Whether the rows of a solution, or of a lower factor, are contiguous.
    is_row_major: bool,
    /// Absent for a factorisation.
    solve: Option<Solve>,
}

#[derive(Clone, Copy)]
struct Solve {
    /// This makes the matrix lower triangular, and puts it on the left.
    matrix: View,
    /// The matrix once it is on the left. `conj(a) x = b` is `a conj(x) = conj(b)`.
    triangle: Triangle,
}

impl Problem {
    pub fn cholesky(a: &Shape, lower: bool) -> Self {
        let order = a.dims()[a.rank() - 1];
        Self {
            order,
            width: order,
            result: View::new(order, lower),
            is_row_major: lower,
            solve: None,
        }
    }

    pub fn solve(b: &Shape, options: TriangularSolve) -> Self {
        let TriangularSolve { left_side, lower, unit_diagonal, matrix_op } = options;
        let (rows, columns) = (b.dims()[b.rank() - 2], b.dims()[b.rank() - 1]);
        // Transposing both sides moves the matrix from the right to the left.
        let (order, width) = if left_side { (rows, columns) } else { (columns, rows) };
        let transposed = (matrix_op != MatrixOp::None) == left_side;
        let (mut matrix, mut result) =
            (View::new(order, transposed), View::new(columns, !left_side));
        if lower == transposed {
            matrix = matrix.reverse_rows(order).transpose().reverse_rows(order).transpose();
            result = result.reverse_rows(order);
        }
        let triangle = Triangle {
            is_row_major: !transposed,
            is_lower: lower != transposed,
            unit_diagonal,
            conjugates: matrix_op == MatrixOp::Adjoint,
        };
        Self {
            order,
            width,
            result,
            is_row_major: left_side,
            solve: Some(Solve { matrix, triangle }),
        }
    }

    pub fn run(
        &self,
        workers: Workers,
        element: ElementType,
        operands: &[&[u8]],
        result: &mut [u8],
    ) -> Result {
        let count = result.len() / (self.order * self.width * element.bytes());
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let Some(number) = batch::number(element) else {
            return self.run_widened(workers, element, operands, result);
        };
        let across_batch = self.order.max(self.width) < LEAST_FOR_STRIPS && count > 2;
        let has_strips = self.order <= MOST_SMALL_ORDER && self.width <= MOST_STRIP_COLUMNS;
        match element {
            ElementType::F32 if across_batch => self.run_across::<f32>(workers, [a, b], result),
            ElementType::F64 if across_batch => self.run_across::<f64>(workers, [a, b], result),
            ElementType::F32 if has_strips => self.run_in_strips::<f32>(workers, [a, b], result),
            ElementType::F64 if has_strips => self.run_in_strips::<f64>(workers, [a, b], result),
            _ => {
                let Self { order: rows, width: columns, is_row_major, .. } = *self;
                let matrix = Matrix { number, rows, columns, is_row_major };
                MatrixBatch { matrix, count }.for_each(
                    workers,
                    [a, b],
                    [result],
                    |[a, b], [result], threads| {
                        result.copy_from_slice(b);
                        match self.solve {
                            Some(solve) => matrix.solve(solve.triangle, a, result, threads),
                            None => matrix.cholesky(result, threads),
                        }
                        Ok(())
                    },
                )
            }
        }
    }

    fn run_widened(
        &self,
        workers: Workers,
        element: ElementType,
        operands: &[&[u8]],
        result: &mut [u8],
    ) -> Result {
        let (format, width) = (element.float_format().expect("a float"), element.bytes());
        let widened = operands.iter().map(|bytes| widen(format, width, bytes));
        let widened = widened.collect::<Result<Vec<_>>>()?;
        let operands: Vec<&[u8]> = widened.iter().map(|numbers| cast_slice(numbers)).collect();
        let mut wide = Scratch::<f32>::new(result.len() / width)?;
        self.run(workers, ElementType::F32, &operands, cast_slice_mut(&mut wide))?;
        for (bytes, &number) in result.chunks_mut(width).zip(&*wide) {
            bytes.copy_from_slice(&format.encode(number.into()).to_le_bytes()[..width]);
        }
        Ok(())
    }

    fn run_in_strips<T: Real>(
        &self,
        workers: Workers,
        operands: [&[u8]; 2],
        result: &mut [u8],
    ) -> Result {
        let ([a, b], result): ([&[T]; 2], &mut [T]) =
            (operands.map(cast_slice), cast_slice_mut(result));
        let (matrix_size, result_size) = (self.order * self.order, self.order * self.width);
        let size = workers
            .part_size(result.len() / result_size, matrix_size * self.width.div_ceil(T::GROUP));
        let operands = a.chunks(size * matrix_size).zip(b.chunks(size * result_size));
        workers.for_each(operands.zip(result.chunks_mut(size * result_size)), |((a, b), result)| {
            let mut work = Scratch::new(self.strips_size::<T>())?;
            let operands = a.chunks(matrix_size).zip(b.chunks(result_size));
            for ((a, b), result) in operands.zip(result.chunks_mut(result_size)) {
                dispatch!(simd => self.in_strips(simd, [a, b], result, &mut work));
            }
            Ok(())
        })
    }

    fn run_across<T: Real>(
        &self,
        workers: Workers,
        operands: [&[u8]; 2],
        result: &mut [u8],
    ) -> Result {
        let ([a, b], result): ([&[T]; 2], &mut [T]) =
            (operands.map(cast_slice), cast_slice_mut(result));
        let (matrices, results) =
            (T::GROUP * self.order * self.order, T::GROUP * self.order * self.width);
        let size = workers.part_size(result.len().div_ceil(results), results);
        let operands = a.chunks(size * matrices).zip(b.chunks(size * results));
        workers.for_each(operands.zip(result.chunks_mut(size * results)), |((a, b), result)| {
            let mut work = Scratch::new(self.across_sizes::<T>().iter().sum())?;
            dispatch!(simd => self.across(simd, [a, b], result, &mut work));
            Ok(())
        })
    }
}

fn widen(format: FloatFormat, width: usize, bytes: &[u8]) -> Result<Scratch<f32>> {
    let mut numbers = Scratch::new(bytes.len() / width)?;
    for (number, bytes) in numbers.iter_mut().zip(bytes.chunks(width)) {
        let bits = bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        *number = format.decode(bits) as f32;
    }
    Ok(numbers)
}
