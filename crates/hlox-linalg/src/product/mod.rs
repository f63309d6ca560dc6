//! Matrix products, by Goto's method. Blocks of the operands are packed so that they stay in the cache,
//! and each tile of the result is summed in registers.
//!
//! One real kernel also serves complex numbers, by Van Zee's "1m" method: `(a + bi) (c + di)` is the
//! real product of `[[a, -b], [b, a]]` and `[c, d]`, and packing writes the left operand in that form.

mod pack;
#[cfg(test)]
mod tests;
mod tile;

use std::cell::Cell;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use self::pack::{Weights, pack_left};
use self::tile::{WIDTH, subtract_block, tile_bytes};
use crate::dispatch;
use crate::scalar::Scalar;
use crate::view::{View, ViewMut};
use crate::work::LINE_BYTES;

/// The real steps of a sum between two visits to the result. A tile's weights stay in the first cache.
const DEPTH: usize = 256;
/// The bytes of a column of the left block, which makes 192 KiB in all, for the second cache.
const BLOCK_HEIGHT_BYTES: usize = 768;
/// The columns of the right block. Each packing of a left block serves them all.
const BLOCK_WIDTH: usize = 384;

/// A matrix, or its conjugate.
#[derive(Clone, Copy)]
pub struct Operand<'a, T> {
    pub matrix: View<'a, T>,
    pub conjugates: bool,
}

impl<'a, T> From<View<'a, T>> for Operand<'a, T> {
    fn from(matrix: View<'a, T>) -> Self {
        Self { matrix, conjugates: false }
    }
}

impl<T> Operand<'_, T> {
    fn transposed(self) -> Self {
        Self { matrix: self.matrix.transposed(), ..self }
    }
}

pub fn adjoint<T>(matrix: View<T>) -> Operand<T> {
    Operand { matrix: matrix.transposed(), conjugates: true }
}

/// `target -= left right`.
pub fn subtract_product<T: Scalar>(target: ViewMut<T>, left: Operand<T>, right: Operand<T>) {
    thread_local!(static SPACE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let (mut target, left, right) = match target.is_column_major() {
        true => (target, left, right),
        false => (target.transposed(), right.transposed(), left.transposed()),
    };
    let (rows, columns, steps) = (target.rows(), target.columns(), left.matrix.columns());
    let (height, block_height) =
        (tile_bytes() / size_of::<T>(), BLOCK_HEIGHT_BYTES / size_of::<T>());
    let depth = steps.min(DEPTH / T::PARTS);
    let left_size = rows.min(block_height).next_multiple_of(height) * depth * T::PARTS;
    let right_size = columns.min(BLOCK_WIDTH).next_multiple_of(WIDTH) * depth;
    let mut space = SPACE.take();
    let (lefts, rights) = aligned::<T>(&mut space, left_size + right_size).split_at_mut(left_size);

    for columns in blocks(columns, BLOCK_WIDTH) {
        for steps in blocks(steps, DEPTH / T::PARTS) {
            let weights = Weights::of(right.matrix.part(steps.clone(), columns.clone()), rights);
            for rows in blocks(rows, block_height) {
                let terms = left.matrix.part(rows.clone(), steps.clone());
                dispatch!(simd => pack_left(simd, terms, [left.conjugates, right.conjugates], lefts));
                let block = target.part_mut(rows, columns.clone()).parts();
                subtract_block(block, cast_slice(lefts), weights);
            }
        }
    }
    SPACE.set(space);
}

fn blocks(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count.div_ceil(size)).map(move |block| block * size..count.min((block + 1) * size))
}

fn aligned<T: Scalar>(space: &mut Vec<u8>, count: usize) -> &mut [T] {
    let bytes = count * size_of::<T>();
    space.resize(space.len().max(bytes + LINE_BYTES), 0);
    let first = space.as_ptr().align_offset(LINE_BYTES);
    cast_slice_mut(&mut space[first..][..bytes])
}
