//! Lays out blocks of a product's operands in the order in which its tiles read them.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Simd;

use super::tile::{WIDTH, tile_vectors};
use crate::lanes::Lanes;
use crate::scalar::Scalar;
use crate::view::View;

/// Writes each tile's rows, one step after another. The last row fills the last tile.
/// `conjugates` has a flag for each operand: that of the right one is applied here too.
#[inline(always)]
pub fn pack_left<S: Simd, T: Scalar>(
    _: S,
    matrix: View<T>,
    conjugates: [bool; 2],
    packed: &mut [T],
) {
    /// The most rows that are transposed at a time: the address of each takes a register.
    const BAND: usize = 8;
    let height = tile_vectors::<S>() * Lanes::<S, T>::LEN;
    let (stride, tile_size) = (height * T::PARTS, height * T::PARTS * matrix.columns());
    let packed = &mut packed[..matrix.rows().div_ceil(height) * tile_size];
    let whole = if matrix.is_column_major() { matrix.rows() / height } else { 0 };
    for step in (0..matrix.columns()).take_while(|_| whole > 0) {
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
pub enum Weights<'a, R> {
    Columns(View<'a, R>),
    /// Each tile's, one step after another, and how many steps there are.
    Packed(&'a [[R; WIDTH]], usize),
}

impl<'a, R: Scalar> Weights<'a, R> {
    /// Columns are read where they are. Rows, far apart, would drive each other from the cache.
    pub fn of<T: Scalar<Part = R>>(matrix: View<'a, T>, space: &'a mut [T]) -> Self {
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
    pub fn tile(self, number: usize) -> View<'a, R> {
        match self {
            Self::Columns(matrix) => matrix.part(.., number * WIDTH..),
            Self::Packed(all, depth) => {
                View::new(all[number * depth..][..depth].as_flattened(), WIDTH, depth).transposed()
            }
        }
    }
}
