//! The real kernel of a product, which sums a tile in registers.

use fearless_simd::Simd;

use super::blocks;
use super::pack::Weights;
use crate::dispatch;
use crate::lanes::{Factor, Lanes, MOST_PARTS};
use crate::scalar::Scalar;
use crate::view::{View, ViewMut};

/// The columns of a tile. Its sums take three quarters of the registers.
pub const WIDTH: usize = 6;

/// The vectors in a column of a tile. AVX-512 and NEON have 32 registers, and the others 16.
pub const fn tile_vectors<S: Simd>() -> usize {
    if Lanes::<S, f32>::LEN == MOST_PARTS || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

pub fn tile_bytes() -> usize {
    fn of<S: Simd>(_: S) -> usize {
        tile_vectors::<S>() * size_of::<Lanes<S, f32>>()
    }
    dispatch!(simd => of(simd))
}

pub fn subtract_block<R: Scalar>(mut block: ViewMut<R>, terms: &[R], weights: Weights<R>) {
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

/// Apart, so that the loop over a tile's columns is unrolled, and its sums stay in registers.
#[inline(never)]
fn subtract<R: Scalar>(entries: &mut [R], sums: &[R]) {
    entries.iter_mut().zip(sums).for_each(|(entry, &sum)| *entry -= sum);
}
