//! Goto's algorithm. A block is some rows of one *panel* of columns, whose part of the right
//! operand each pass packs, unless it lies so already.
//!
//! For `f32[512,2048] x f32[2048,1024]` with 32 registers of 16 lanes, a panel is 64 columns, and
//! a pass packs 1,024 of its rows: 256 KiB, or half of the second cache. A tile is 6 rows of 4
//! vectors, so each step reads 4 vectors and 6 scalars for 24 multiplications.

use super::axes::Matmul;
use super::sizes::{MAX_TILE_ROWS, best_vectors, block_axes, even_width, tile_rows};
use super::{MAX_PASS_DEPTH, Scheduler, WANTED_BLOCKS};
use crate::body::View;
use crate::domain::Cover;
use crate::simd::partition::Tiler;
use crate::walk::Walk;

/// With fewer columns than this, lanes are better used along another axis.
pub const MIN_COLUMNS: usize = 6;

/// The bounds on the rows of a block: enough to repay packing, and few enough to share out.
const BLOCK_ROWS: (usize, usize) = (96, 512);

/// A block with more rows spends too little of its time on packing to gain from prefetches.
const MAX_PREFETCHING_ROWS: usize = 256;

impl Scheduler<'_> {
    /// The covers of each axis, if the product has rows and columns enough.
    pub(super) fn in_panels(&self, matmul: &mut Matmul) -> Option<Vec<Vec<Cover>>> {
        let (rows, columns, depth) = matmul.sizes();
        let last_row = *matmul.rows.last().filter(|_| columns >= MIN_COLUMNS)?;
        let Tiler { lanes, target, choice, .. } = self.tiler;

        let registers = self.registers(matmul.element);
        let inner_rows = if matmul.rows_are_one_run { rows } else { matmul.count(&[last_row]) };
        let usual = best_vectors(registers, inner_rows, columns.div_ceil(lanes));
        let most_vectors = choice.vectors(usual).min(registers / 3).max(1);
        matmul.vectors = even_width(columns.div_ceil(lanes), most_vectors);
        let panel_width = lanes * matmul.vectors;
        let step_bytes = matmul.domain.unrolled.terms * matmul.element.bytes();
        let panels = matmul.batches() * columns.div_ceil(panel_width);
        let most_steps =
            (target.caches.second / 2 / (panel_width * step_bytes)).min(MAX_PASS_DEPTH);

        let mut covers = matmul.in_columns_of(panel_width, target);
        matmul.block_depth(&mut covers, choice.depth(most_steps));
        // One that stays in the first cache is as good as packed.
        let is_near = depth / matmul.group * columns * step_bytes <= self.resident_bytes()
            || columns <= panel_width.max(target.panel_width(matmul.element))
            || rows <= MAX_TILE_ROWS / 2;
        matmul.packs_rhs = !(is_near && matmul.reads_rhs_whole());

        let fewest = if matmul.packs_rhs { BLOCK_ROWS.0 } else { BLOCK_ROWS.0 / 4 };
        // A packed block shares the cache with the panel.
        let most = if matmul.packs_lhs() { BLOCK_ROWS.0 } else { BLOCK_ROWS.1 };
        let block_rows = rows.div_ceil(WANTED_BLOCKS.div_ceil(panels)).clamp(fewest, most);
        let extent = |axis: usize| matmul.count(&[axis]);
        block_axes(&mut covers, &matmul.rows, extent, choice.block(block_rows));
        Some(covers)
    }

    /// Lines of what the next pass will read of the right operand, so that it does not wait for
    /// memory. Each step takes its own row, and later tiles take later lines.
    pub(super) fn next_panel(
        &self,
        matmul: &Matmul,
        walk: &mut Walk,
        covers: &[Cover],
    ) -> Vec<View> {
        let points = |axes: &[usize]| matmul.points(axes, |axis| covers[axis].width);
        let (rows, width) = (points(&matmul.rows), covers[matmul.column].width);
        let is_wanted = rows <= MAX_PREFETCHING_ROWS && matmul.rhs_is_contiguous;
        let Some(source) = self.large_rhs(matmul, walk).filter(|_| is_wanted) else {
            return Vec::new();
        };
        let is_cached = matmul.operand_bytes(1) <= 2 * self.tiler.target.caches.second;
        let distance = match matmul.packs_rhs {
            true if matmul.group > 1 => return Vec::new(),
            true => width,
            false if is_cached => return Vec::new(),
            false => points(&matmul.depth) * matmul.group * matmul.count(&[matmul.column]),
        };
        let share = (width * matmul.group * source.element.bytes()).div_ceil(rows);
        let height = tile_rows(self.registers(matmul.element), rows, matmul.vectors);
        let row = matmul.offset_in_block(&matmul.rows, covers, &walk.point);
        let mut lines = self.tiler.lines_ahead(&source, distance as i64, height * share);
        lines.iter_mut().for_each(|line| line.offset.add_multiple(&row, share as i64));
        lines
    }

    /// What the walk's point reads of a right operand that outgrows the second cache, if that is
    /// at a fixed distance from column to column.
    pub(super) fn large_rhs(&self, matmul: &Matmul, walk: &mut Walk) -> Option<View> {
        let bytes = matmul.operand_bytes(1);
        let [_, rhs] =
            (bytes > self.tiler.target.caches.second).then(|| walk.stored_factors(matmul.node))?;
        let &(column, _) = walk.point.within_block[matmul.column].terms.first()?;
        let source = walk.body.main_read(rhs)?;
        walk.body.stride(&source.offset, column.index()).map(|_| source.clone())
    }
}
