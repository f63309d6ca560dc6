//! Inner products: lanes run along the sum, and are added up once for each result.
//!
//! For `f32[8,4096] x f32[4096,4096]` with the weights stored `[out, in]`, a tile is 8 rows by 3
//! columns, with a vector of partial sums for each. A step reads 11 vectors for 24 multiplications,
//! and the weights pass once, in three long runs. The same tile suits a convolution to 3 channels,
//! whose small kernel is packed column by column.

use hlox_ir::cost;

use super::axes::{Matmul, Scheme};
use super::sizes::{block_axes, even_width, few_tile_rows};
use super::{Scheduler, WANTED_BLOCKS, sums};
use crate::body::Role;
use crate::cover::cover;
use crate::domain::Cover;
use crate::program::{Nest, Partition};
use crate::simd::partition::Tiler;
use crate::walk::Walk;

/// The most rows for which this can beat transposing the weights.
const MAX_ROWS: usize = 32;

/// The most rows of a block, which the tiles of later columns find in the cache.
const MAX_BLOCK_ROWS: usize = 256;

/// The fewest steps of a pass, after which the lanes are added up.
const MIN_PASS_DEPTH: usize = 512;

/// The most columns of a tile. Each has code of its own.
const MAX_TILE_COLUMNS: usize = 4;

/// The registers that are left for what is being decoded.
const SPARE_REGISTERS: usize = 3;

impl Scheduler<'_> {
    /// The covers of each axis, if inner products are the faster way.
    pub(super) fn in_inner_products(&self, matmul: &mut Matmul) -> Option<Vec<Vec<Cover>>> {
        let Tiler { lanes, target, choice, is_hot, .. } = self.tiler;
        let ((rows, columns, depth), terms) = (matmul.sizes(), matmul.domain.unrolled.terms);
        let run = matmul.count(&[*matmul.depth.last()?]);
        let has_groups = !matmul.element.is_float() && matmul.group_on(target) > 1;
        if !is_hot || matmul.rows.is_empty() || !matmul.runs_along_sum[0] || has_groups {
            return None;
        }
        // The slots for each result.
        let steps = (terms * depth / run * run.div_ceil(lanes)) as f64;
        let own = steps + (cost::LANE_ROUND * lanes.ilog2() as usize) as f64;
        let mut across = (terms * depth * columns.div_ceil(lanes)) as f64 / columns as f64;
        if matmul.runs_along_sum[1] && rows <= MAX_ROWS {
            across += steps * (cost::TRANSPOSED_LOAD + cost::STORE) as f64 / rows as f64;
        }
        let is_small = terms * depth * columns * matmul.element.bytes() <= target.caches.second / 2;
        if own >= across || !(matmul.runs_along_sum[1] || is_small && columns < lanes) {
            return None;
        }
        (matmul.scheme, matmul.packs_rhs) = (Scheme::Inner, !matmul.runs_along_sum[1]);

        let granule = lanes * self.inner_tile(matmul).1;
        let width = choice.block(columns / WANTED_BLOCKS).clamp(1, 4 * granule);
        let mut covers = matmul.in_columns_of(width.next_multiple_of(granule), target);
        let most = choice.block(rows.div_ceil(WANTED_BLOCKS).clamp(MAX_ROWS, MAX_BLOCK_ROWS));
        block_axes(&mut covers, &matmul.rows, |axis| matmul.count(&[axis]), most);
        // A pass's part of a few rows stays in the first cache.
        let resident =
            (target.caches.first / (rows * terms * matmul.element.bytes())).max(MIN_PASS_DEPTH);
        let is_even = rows <= MAX_ROWS && depth.is_multiple_of(1 << resident.ilog2());
        matmul.block_depth(&mut covers, if is_even { 1 << resident.ilog2() } else { depth });
        Some(covers)
    }

    /// The rows and the columns of a tile.
    fn inner_tile(&self, matmul: &Matmul) -> (usize, usize) {
        let ((rows, columns, _), registers) = (matmul.sizes(), self.registers(matmul.element));
        let rows = few_tile_rows(registers, rows);
        let fitting = (registers - SPARE_REGISTERS) / (rows + matmul.domain.unrolled.terms);
        (rows, even_width(columns, fitting.min(MAX_TILE_COLUMNS)))
    }

    /// A nest for the whole tiles of columns, and one for what is left.
    pub(super) fn inner_products(
        &self,
        matmul: &Matmul,
        covers: &[Cover],
        adds_up: bool,
    ) -> Vec<Nest> {
        let (width, together) = (covers[matmul.column].width, self.inner_tile(matmul).1);
        let parts =
            [(0, width / together, together), (width - width % together, 1, width % together)];
        let parts = parts.into_iter().filter(|&(_, tiles, together)| tiles * together > 0);
        parts.map(|part| self.inner_nest(matmul, covers, part, adds_up)).collect()
    }

    /// The body has a sum for each of the columns that go together.
    fn inner_nest(
        &self,
        matmul: &Matmul,
        covers: &[Cover],
        (first, tiles, together): (usize, usize, usize),
        adds_up: bool,
    ) -> Nest {
        let (column, mut own, mut loops) = (matmul.column, covers.to_vec(), matmul.result_loops());
        own[column] =
            Cover { start: own[column].start + first, step: together, width: tiles, ..own[column] };
        let (rows, columns, _) = matmul.sizes();
        let is_tall = rows >= columns;
        loops.rotate_right(usize::from(!is_tall));
        loops.extend(matmul.depth.iter().map(|&axis| (axis, Role::Reduced)));
        let mut walk = matmul.walk(&own, &loops);
        let place = &mut walk.point.within_block[column];
        let next_tile = place.terms.first().map(|term| term.0);
        *place = &*place * together as i64 + first as i64;
        for _ in 0..together {
            if let Some((source, next)) = self.large_rhs(matmul, &mut walk).zip(next_tile) {
                let distance = source.offset.coefficient(next);
                walk.body.prefetches.extend(self.tiler.lines_ahead(&source, distance, 1));
            }
            walk.packed[1] = matmul.packed_views(1, covers, &walk.point);
            sums::store_pass(matmul, &mut walk, covers, adds_up);
            walk.point.result.constant += matmul.domain.strides()[column] as i64;
            walk.point.within_block[column].constant += 1;
        }

        let Walk { mut body, point, .. } = walk;
        body.merge_axes();
        let (lane_axis, lanes) = (body.axes.len() - 1, self.tiler.lanes);
        let last_row =
            matmul.rows.iter().rev().find_map(|&row| point.within_block[row].terms.first());
        let rows = last_row.map(|&(axis, _)| {
            (axis.index(), even_width(body.axes[axis.index()].extent, self.inner_tile(matmul).0))
        });
        let sums = together * rows.map_or(1, |rows| rows.1);
        let vectors =
            cost::FMA_LATENCY.div_ceil(sums).min(body.axes[lane_axis].extent.div_ceil(lanes));
        let widths = [(lane_axis, vectors * lanes)].into_iter().chain(rows).collect();
        let partition = Partition {
            lane_axis: Some(lane_axis),
            widths,
            interleaves: true,
            ..Partition::default()
        };
        if is_tall {
            body.prefetches = self.tiler.next_rows(&body, &partition).unwrap_or_default();
        }
        cover(body, partition, lanes).with_sums_in_runs()
    }
}
