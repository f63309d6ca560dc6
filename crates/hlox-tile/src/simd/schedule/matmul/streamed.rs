//! Few rows by large weights, which are read once and in order, as fast as memory gives them.
//!
//! For `f32[8,4096] x f32[4096,4096]`, a block is 256 columns, whose sums stay in the first cache.
//! A pass adds 8 rows of the weights to them, a tile at a time. So it reads 8 runs of 1 KiB, and
//! asks for the next 8 meanwhile. Nothing is packed: quantised weights are decoded in registers.

use super::axes::{Matmul, Scheme};
use super::sizes::{even_width, few_tile_rows};
use super::{Scheduler, WANTED_BLOCKS};
use crate::body::{OpId, Role, View};
use crate::domain::Cover;
use crate::simd::partition::Tiler;
use crate::walk::Walk;

/// With more rows, a packed panel repays its cost: if the weights may be cached, and if not.
const MAX_ROWS: (usize, usize) = (8, 32);

/// Weights of so many times a core's part of the shared cache come from memory.
const UNCACHED: usize = 4;

/// The rows of the weights in a pass. Fewer would store the sums too often, and more would be too
/// many runs for the caches to follow.
const PASS_DEPTH: usize = 8;

/// The fewest columns of a block. Shorter runs are read slowly.
const MIN_WIDTH: usize = 256;

/// The most vectors in a tile. So many keep the multipliers busy with one row.
const MAX_VECTORS: usize = 8;

impl Scheduler<'_> {
    /// The covers of each axis, if the product is of this kind.
    pub(super) fn streamed(&self, matmul: &mut Matmul) -> Option<Vec<Vec<Cover>>> {
        let Tiler { lanes, target, choice, .. } = self.tiler;
        let ((rows, columns, depth), bytes) = (matmul.sizes(), matmul.element.bytes());
        let steps = depth * matmul.domain.unrolled.terms * matmul.batches();
        let size = steps * columns * bytes;
        let is_large = columns >= MIN_WIDTH / 2 && size >= target.caches.second;
        let most = if size < UNCACHED * target.caches.shared { MAX_ROWS.0 } else { MAX_ROWS.1 };
        if rows > most || !is_large || !matmul.rhs_is_contiguous {
            return None;
        }
        let registers = self.registers(matmul.element);
        // Each vector needs a register for each row, and one for the weights if rows share them.
        let each = few_tile_rows(registers, rows) + usize::from(rows > 1);
        let fitting = ((registers - 1) / each).clamp(1, MAX_VECTORS);
        let usual = if fitting > 3 { 1 << fitting.ilog2() } else { fitting };
        (matmul.scheme, matmul.vectors) = (Scheme::Streamed, choice.vectors(usual).min(fitting));

        let resident = (target.caches.first / 4 / (rows * bytes)).max(MIN_WIDTH);
        let shared = columns / (WANTED_BLOCKS / 4).div_ceil(matmul.batches());
        let width = even_width(columns, choice.block(shared.clamp(MIN_WIDTH, resident)));
        let mut covers =
            matmul.in_columns_of(width.next_multiple_of(lanes * matmul.vectors), target);
        matmul.block_depth(&mut covers, choice.depth(PASS_DEPTH / matmul.group));
        Some(covers)
    }

    /// The lines that the same tile will read in the next pass.
    pub(super) fn next_rows(
        &self,
        matmul: &Matmul,
        walk: &mut Walk,
        covers: &[Cover],
    ) -> Vec<View> {
        let pass = walk.body.axes_with(Role::Pass).next_back();
        let Some((source, pass)) = self.large_rhs(matmul, walk).zip(pass) else {
            return Vec::new();
        };
        let width = covers[matmul.column].width.min(matmul.vectors * self.tiler.lanes);
        let distance = source.offset.coefficient(OpId::of_axis(pass));
        self.tiler.lines_ahead(&source, distance, width * source.element.bytes())
    }
}
