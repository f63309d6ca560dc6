//! Runs the routines of `hlox-linalg` on each matrix of a batch.

use bytemuck::{cast_slice_mut, from_bytes_mut};
use hlox_ir::{Diagnostic, ElementType, Shape};
use hlox_linalg::{Matrix, Number, OutOfMemory, Threads};

use crate::library::Result;
use crate::library::workers::Workers;
use crate::{FloatMode, Subnormals};

/// Matrices of one type and size, one after another.
#[derive(Clone, Copy)]
pub struct MatrixBatch {
    pub matrix: Matrix,
    pub count: usize,
}

type Routine<'a, const IN: usize, const OUT: usize> =
    dyn Fn([&[u8]; IN], [&mut [u8]; OUT], Threads) -> Result<(), OutOfMemory> + Sync + 'a;

/// The arrays of a routine: for the whole batch, or for some of its matrices.
struct Arrays<'a, const IN: usize, const OUT: usize> {
    operands: [&'a [u8]; IN],
    results: [&'a mut [u8]; OUT],
    count: usize,
}

impl<const IN: usize, const OUT: usize> Arrays<'_, IN, OUT> {
    /// Takes away the first `count` matrices, or all that are left.
    fn take(&mut self, count: usize) -> Self {
        let (all, count) = (self.count, count.min(self.count));
        self.count -= count;
        let first = |bytes: usize| ..bytes / all * count;
        let operands = self.operands.each_mut().map(|x| x.split_off(first(x.len())));
        let results = self.results.each_mut().map(|x| x.split_off_mut(first(x.len())));
        let (operands, results) =
            (operands.map(Option::unwrap_or_default), results.map(Option::unwrap_or_default));
        Self { operands, results, count }
    }
}

pub fn number(element: ElementType) -> Option<Number> {
    match element {
        ElementType::F32 => Some(Number::F32),
        ElementType::F64 => Some(Number::F64),
        ElementType::C64 => Some(Number::C64),
        ElementType::C128 => Some(Number::C128),
        _ => None,
    }
}

impl MatrixBatch {
    /// An array as row-major matrices, if it has the type and the axes for that.
    pub fn new(shape: &Shape) -> Option<Self> {
        let &[ref batch @ .., rows, columns] = shape.dims() else { return None };
        let matrix = Matrix { number: number(shape.element())?, rows, columns, is_row_major: true };
        Some(Self { matrix, count: batch.iter().product() })
    }

    /// Calls `work` with each matrix's share of every array. If there are fewer matrices than
    /// threads, it may use them all.
    pub fn for_each<const IN: usize, const OUT: usize>(
        self,
        workers: Workers,
        operands: [&[u8]; IN],
        results: [&mut [u8]; OUT],
        work: impl Fn([&[u8]; IN], [&mut [u8]; OUT], Threads) -> Result<(), OutOfMemory> + Sync,
    ) -> Result {
        self.share_out(workers, Arrays { operands, results, count: self.count }, &work)
    }

    /// It is compiled once for each number of arrays, not for each routine.
    fn share_out<const IN: usize, const OUT: usize>(
        self,
        workers: Workers,
        mut rest: Arrays<IN, OUT>,
        work: &Routine<IN, OUT>,
    ) -> Result {
        // The pool's threads take this mode over.
        let _mode = FloatMode::enter(Subnormals::Keep);
        let Matrix { rows, columns, .. } = self.matrix;
        let nanoseconds = (rows * columns).saturating_mul(8 + rows.min(columns) / 8) + 100;
        let (across, within) = workers.across_or_within(self.count);
        let size = across.part_size(self.count, nanoseconds);
        across.for_each((0..self.count.div_ceil(size)).map(|_| rest.take(size)), |mut part| {
            while part.count > 0 {
                let Arrays { operands, results, .. } = part.take(1);
                work(operands, results, &|count, turn| share(within, count, turn)).map_err(
                    |OutOfMemory(bytes)| {
                        let message = format!("out of memory: a factorisation needs {bytes} bytes");
                        Diagnostic::limit(message)
                    },
                )?;
            }
            Ok(())
        })
    }

    /// Computes `Op::Lu`.
    pub fn lu(self, workers: Workers, a: &[u8], results: &mut [&mut [u8]]) -> Result {
        let [factors, pivots, singular] = results else { unreachable!("`lu` has three results") };
        let results = [&mut **factors, pivots, singular];
        self.for_each(workers, [a], results, |[a], [factors, pivots, singular], threads| {
            factors.copy_from_slice(a);
            *from_bytes_mut(singular) = self.matrix.lu(factors, cast_slice_mut(pivots), threads)?;
            Ok(())
        })
    }
}

fn share(workers: Workers, count: usize, turn: &(dyn Fn(usize) + Sync)) {
    let infallible = |number| {
        turn(number);
        Ok(())
    };
    _ = workers.for_each(0..count, infallible);
}
