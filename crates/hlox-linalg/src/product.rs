//! Matrix products, by Goto's method. Blocks of the operands are packed so that they stay in the cache,
//! and each tile of the result is summed in registers.
//!
//! One real kernel also serves complex numbers, by Van Zee's "1m" method: `(a + bi) (c + di)` is the
//! real product of `[[a, -b], [b, a]]` and `[c, d]`, and packing writes the left operand in that form.

use std::cell::Cell;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Simd;

use crate::dispatch;
use crate::lanes::{Factor, Lanes, MOST_PARTS};
use crate::scalar::Scalar;
use crate::view::{View, ViewMut};
use crate::work::LINE_BYTES;

/// The real steps of a sum between two visits to the result. A tile's weights stay in the first cache.
const DEPTH: usize = 256;
/// The bytes of a column of the left block, which makes 192 KiB in all, for the second cache.
const BLOCK_HEIGHT_BYTES: usize = 768;
/// The columns of the right block. Each packing of a left block serves them all.
const BLOCK_WIDTH: usize = 384;
/// The columns of a tile. Its sums take three quarters of the registers.
const WIDTH: usize = 6;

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
                let (terms, flags) = (left.matrix.part(rows.clone(), steps.clone()), [left, right]);
                dispatch!(simd => pack_left(simd, terms, flags.map(|own| own.conjugates), lefts));
                let block = target.part_mut(rows, columns.clone()).parts();
                subtract_block(block, cast_slice(lefts), weights);
            }
        }
    }
    SPACE.set(space);
}

fn blocks(count: usize, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    (0..count.div_ceil(size)).map(move |block| block * size..count.min((block + 1) * size))
}

fn aligned<T: Scalar>(space: &mut Vec<u8>, count: usize) -> &mut [T] {
    let bytes = count * size_of::<T>();
    space.resize(space.len().max(bytes + LINE_BYTES), 0);
    let first = space.as_ptr().align_offset(LINE_BYTES);
    cast_slice_mut(&mut space[first..][..bytes])
}

/// The vectors in a column of a tile. AVX-512 and NEON have 32 registers, and the others 16.
const fn tile_vectors<S: Simd>() -> usize {
    if Lanes::<S, f32>::LEN == MOST_PARTS || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

fn tile_bytes() -> usize {
    fn of<S: Simd>(_: S) -> usize {
        tile_vectors::<S>() * size_of::<Lanes<S, f32>>()
    }
    dispatch!(simd => of(simd))
}

/// Writes each tile's rows, one step after another. The last row fills the last tile.
#[inline(always)]
fn pack_left<S: Simd, T: Scalar>(_: S, matrix: View<T>, conjugates: [bool; 2], packed: &mut [T]) {
    /// The most rows that are transposed at a time: the address of each takes a register.
    const BAND: usize = 8;
    let height = tile_vectors::<S>() * Lanes::<S, T>::LEN;
    let (stride, tile_size) = (height * T::PARTS, height * T::PARTS * matrix.columns());
    let packed = &mut packed[..matrix.rows().div_ceil(height) * tile_size];
    let whole = if matrix.is_column_major() { matrix.rows() / height } else { 0 };
    for step in 0..if whole > 0 { matrix.columns() } else { 0 } {
        for (tile, rows) in matrix.column(step).chunks_exact(height).enumerate() {
            packed[tile * tile_size + step * stride..][..height].copy_from_slice(rows);
        }
    }
    for (tile, packed) in packed.chunks_exact_mut(tile_size).enumerate().skip(whole) {
        for row in (0..height).step_by(BAND.min(height)) {
            let first = (tile * height + row).min(matrix.rows() - 1);
            let steps = matrix.part(first.., ..).transposed().first_columns::<BAND>();
            for (packed, rows) in packed.chunks_exact_mut(stride).zip(steps) {
                packed[row..][..BAND.min(height)].copy_from_slice(&rows[..BAND.min(height)]);
            }
        }
    }
    // A complex step is two: `x` for a weight's real part, and `i x` for its imaginary part.
    let [sign, turn] = conjugates.map(|flag| T::Part::of(if flag { -1.0 } else { 1.0 }));
    for packed in packed.chunks_exact_mut(stride).filter(|_| !T::IS_REAL) {
        let (plain, turned) = cast_slice_mut::<T, T::Part>(packed).split_at_mut(2 * height);
        for ([re, im], turned) in plain.as_chunks_mut().0.iter_mut().zip(turned.as_chunks_mut().0) {
            *im *= sign;
            *turned = [-turn * *im, turn * *re];
        }
    }
}

/// A block of the right operand, as real numbers with a row for each real step.
#[derive(Clone, Copy)]
enum Weights<'a, R> {
    Columns(View<'a, R>),
    /// Each tile's, one step after another, and how many steps there are.
    Packed(&'a [[R; WIDTH]], usize),
}

impl<'a, R: Scalar> Weights<'a, R> {
    /// Columns are read where they are. Rows, far apart, would drive each other from the cache.
    fn of<T: Scalar<Part = R>>(matrix: View<'a, T>, space: &'a mut [T]) -> Self {
        if matrix.is_column_major() {
            return Self::Columns(matrix.parts());
        }
        let (packed, depth) = (cast_slice_mut(space).as_chunks_mut().0, matrix.rows() * T::PARTS);
        for step in 0..matrix.rows() {
            let (whole, rest) = matrix.transposed().column(step).as_chunks::<WIDTH>();
            let mut put = |tile: usize, row: &[T; WIDTH]| {
                let parts = cast_slice::<T, R>(row);
                for part in 0..T::PARTS {
                    packed[tile * depth + step * T::PARTS + part] =
                        std::array::from_fn(|column| parts[column * T::PARTS + part]);
                }
            };
            whole.iter().enumerate().for_each(|(tile, row)| put(tile, row));
            if !rest.is_empty() {
                put(whole.len(), &std::array::from_fn(|at| rest[at.min(rest.len() - 1)]));
            }
        }
        Self::Packed(packed, depth)
    }

    #[inline(always)]
    fn tile(self, number: usize) -> View<'a, R> {
        match self {
            Self::Columns(matrix) => matrix.part(.., number * WIDTH..),
            Self::Packed(all, depth) => {
                View::new(all[number * depth..][..depth].as_flattened(), WIDTH, depth).transposed()
            }
        }
    }
}

fn subtract_block<R: Scalar>(mut block: ViewMut<R>, terms: &[R], weights: Weights<R>) {
    dispatch!(simd => for across in 0..block.columns().div_ceil(WIDTH) {
        subtract_tiles(simd, block.part_mut(.., across * WIDTH..), terms, weights.tile(across));
    });
}

/// Works down the first columns of a block. A last tile that is short takes half the vectors.
#[inline(always)]
fn subtract_tiles<S: Simd, R: Scalar>(
    simd: S,
    mut block: ViewMut<R>,
    terms: &[R],
    weights: View<R>,
) {
    let height = tile_vectors::<S>() * Lanes::<S, R>::LEN;
    for (rows, terms) in blocks(block.rows(), height).zip(terms.chunks(height * weights.rows())) {
        let (is_short, tile) = (2 * rows.len() <= height, block.part_mut(rows, ..));
        match (const { tile_vectors::<S>() }, is_short) {
            (4, false) => subtract_tile::<S, R, 4>(simd, tile, terms, weights),
            (2, true) => subtract_tile::<S, R, 1>(simd, tile, terms, weights),
            _ => subtract_tile::<S, R, 2>(simd, tile, terms, weights),
        }
    }
}

/// `target` may have fewer rows than a tile, and any number of columns.
#[inline(always)]
fn subtract_tile<S: Simd, R: Scalar, const VECTORS: usize>(
    simd: S,
    mut target: ViewMut<R>,
    terms: &[R],
    weights: View<R>,
) {
    let (lanes, zero) = (Lanes::<S, R>::LEN, Lanes::<S, R>::zero(simd));
    let mut sums = [[zero; VECTORS]; WIDTH];
    let terms = terms.chunks_exact(tile_vectors::<S>().max(VECTORS) * lanes);
    for (terms, weights) in terms.zip(weights.first_columns::<WIDTH>()) {
        for (sums, weight) in sums.iter_mut().zip(weights) {
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = sum.plus(simd, Factor::new(simd, weight), Lanes::load(simd, terms, vector));
            }
        }
    }
    for (column, sums) in sums.into_iter().enumerate() {
        if column >= target.columns() {
            break;
        }
        let entries = target.column_mut(column);
        if entries.len() == VECTORS * lanes {
            for (vector, sum) in sums.into_iter().enumerate() {
                Lanes::load(simd, entries, vector).minus(sum).store(entries, vector);
            }
        } else {
            let mut stored = [R::zeroed(); 4 * MOST_PARTS];
            sums.into_iter().enumerate().for_each(|(vector, sum)| sum.store(&mut stored, vector));
            subtract(entries, &stored);
        }
    }
}

#[inline(never)]
fn subtract<R: Scalar>(entries: &mut [R], sums: &[R]) {
    entries.iter_mut().zip(sums).for_each(|(entry, &sum)| *entry -= sum);
}

#[cfg(test)]
mod tests {
    use num_complex::{Complex32, Complex64};

    use super::*;
    use crate::work::Work;

    /// The numbers are small and whole, so that the sums are exact in any order.
    fn check<T: Scalar>([rows, steps, columns]: [usize; 3], flags: usize) {
        let flag = |bit: usize| flags >> bit & 1 == 1;
        let entry = |i: usize, j: usize, salt: usize| {
            let part = |shift: usize| ((i * 31 + j * 17 + i * j + salt) >> shift & 7) as f64 - 3.0;
            T::narrow(Complex64::new(part(0), part(2)))
        };
        let stored = |rows, columns, salt: usize| match flag(salt) {
            true => Work::of(columns, rows, |j, i| entry(i, j, salt)).unwrap(),
            false => Work::of(rows, columns, |i, j| entry(i, j, salt)).unwrap(),
        };
        let operands = [stored(rows, steps, 0), stored(steps, columns, 1)];
        let [left, right] = [0, 1].map(|side| {
            let own = Operand { matrix: operands[side].view(), conjugates: flag(3 + side) };
            if flag(side) { own.transposed() } else { own }
        });
        let mut target = stored(rows, columns, 2);
        let mut target = if flag(2) { target.view_mut().transposed() } else { target.view_mut() };
        subtract_product(target.reborrow(), left, right);
        let at = |own: Operand<T>, place| match own.conjugates {
            true => own.matrix[place].widen().conj(),
            false => own.matrix[place].widen(),
        };
        for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
            let sum = (0..steps).map(|k| at(left, (i, k)) * at(right, (k, j))).sum::<Complex64>();
            let sizes = [rows, steps, columns];
            assert_eq!(target[(i, j)].widen(), entry(i, j, 2).widen() - sum, "{sizes:?}, {flags}");
        }
    }

    #[test]
    fn every_layout_and_edge() {
        let sizes =
            [[1, 1, 1], [3, 0, 2], [0, 2, 2], [64, 5, 6], [201, 3, 13], [7, 259, 5], [9, 2, 389]];
        for (sizes, flags) in sizes.into_iter().flat_map(|own| (0..32).map(move |n| (own, n))) {
            check::<f32>(sizes, flags);
            check::<f64>(sizes, flags);
            check::<Complex32>(sizes, flags);
            check::<Complex64>(sizes, flags);
        }
    }
}
