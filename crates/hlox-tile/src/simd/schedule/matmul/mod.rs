//! The schedules for a matmul: a dot or a convolution in which both operands are reused.
//!
//! A worker takes a block of the result. In each *pass* over a part of the sum, it packs what it
//! must of the operands, and then computes a tile of sums at a time in registers. The left operand
//! is read wherever it lies, so a convolution needs no unfolded copy of its input.
//!
//! | Scheme | For | Lanes run along |
//! | --- | --- | --- |
//! | [`panels`] | many rows and columns | the columns |
//! | [`streamed`] | few rows, by large weights whose columns are neighbours | the columns |
//! | [`inner`] | few rows, by weights that are stored the other way; or few columns | the sum |

mod axes;
mod inner;
mod panels;
mod sizes;
mod streamed;
mod sums;

use hlox_ir::{ElementType, Literal, Order};

use super::{Scheduler, block_counts};
use crate::body::{Body, Op, OpId, Role, View};
use crate::cover::cover;
use crate::domain::{Cover, combinations};
use crate::program::{Nest, Partition, Stage};
use crate::simd::partition::Tiler;
use crate::split::Split;
use crate::walk::{Fusion, Walk};
use axes::{Matmul, Scheme};
use sizes::{tile_rows, tile_rows_by_lane};

/// The most that what follows the sum may cost, and still be repeated for each register of a tile.
const MAX_INLINE_EPILOGUE: usize = 4;

/// The most steps of a pass. A register takes them one after another, so this bounds the error.
const MAX_PASS_DEPTH: usize = 1024;

/// The most passes of that depth whose sums are added up without compensation.
const MAX_PLAIN_PASSES: usize = 32;

/// The number of blocks to aim for.
const WANTED_BLOCKS: usize = 16;

impl Scheduler<'_> {
    /// Schedules the fusion if it is such a matmul, and says whether it was.
    pub(super) fn matmul(&mut self, fusion: &Fusion, split: &Split) -> bool {
        let Some(mut matmul) = Matmul::recognise(fusion, split) else { return false };
        let covers = (self.in_inner_products(&mut matmul))
            .or_else(|| self.streamed(&mut matmul))
            .or_else(|| self.in_panels(&mut matmul));
        let Some(covers) = covers else { return false };

        let points = |axes: &[usize]| matmul.points(axes, |axis| covers[axis][0].width);
        let (rows, columns, steps) =
            (points(&matmul.rows), points(&[matmul.column]), points(&matmul.depth));
        let passes = (matmul.count(&matmul.depth) / matmul.group).div_ceil(steps);
        let bytes = matmul.element.bytes();
        let factor_bytes = steps * split.domain.unrolled.terms * bytes;
        if matmul.packs_rhs {
            matmul.panel = Some(self.scratch(columns * factor_bytes));
        }
        let is_inner = matmul.scheme == Scheme::Inner;
        if passes > 1 || is_inner || !has_light_epilogue(&split.body, matmul.column) {
            matmul.sums = Some(self.scratch(rows * columns * bytes));
        }
        let is_long = passes > MAX_PLAIN_PASSES.max(MAX_PASS_DEPTH.saturating_sub(steps));
        if is_long && matmul.element.real().is_float() {
            matmul.errors = Some(self.scratch(rows * columns * bytes));
        }
        if matmul.packs_lhs() {
            matmul.block = Some(self.scratch(rows * factor_bytes));
        }

        let (outer, inner) = covers.split_at(split.domain.result_rank());
        let all_passes = combinations(inner);
        for block in combinations(outer) {
            let stages = self.block_stages(&matmul, &block, &all_passes, passes > 1);
            self.add_section(&block, stages);
        }
        true
    }

    /// How many vectors of a type the registers hold.
    fn registers(&self, element: ElementType) -> usize {
        self.tiler.target.vector_registers / if element.is_complex() { 3 } else { 1 }
    }

    fn block_stages(
        &self,
        matmul: &Matmul,
        block: &[Cover],
        passes: &[Vec<Cover>],
        adds_up: bool,
    ) -> Vec<Stage> {
        let mut stages = Vec::new();
        if adds_up {
            let mut walk = matmul.walk(block, &matmul.result_loops());
            let zero = walk.body.constant(&Literal::integer(matmul.element, 0));
            let views = [Matmul::sums_view, Matmul::errors_view];
            let views = views.iter().filter_map(|view| view(matmul, block, &walk.point));
            walk.body.stores.extend(views.map(|view| (view, zero)));
            stages.push(Stage::once(vec![self.tiler.tile(walk.body)]));
        }
        for pass in passes {
            let covers = [block, pass].concat();
            let mut nests =
                Vec::from_iter((0..2).filter_map(|side| self.pack(matmul, &covers, side)));
            match matmul.scheme {
                Scheme::Inner => nests.extend(self.inner_products(matmul, &covers, adds_up)),
                _ => nests.push(self.multiply(matmul, &covers, adds_up)),
            }
            stages.push(Stage { passes: block_counts(pass), nests, product: None });
        }
        if matmul.errors.is_some() {
            let body = sums::corrected(matmul, block);
            stages.push(Stage::once(vec![self.tiler.tile(body)]));
        }
        if matmul.sums.is_some() {
            let mut loops = matmul.result_loops();
            loops.order_by_key(|&(axis, _)| axis);
            let mut walk = matmul.walk(block, &loops);
            walk.finished_sum = matmul.sums_view(block, &walk.point);
            walk.store_results();
            stages.push(Stage::once(vec![self.tiler.tile(walk.body)]));
        }
        stages
    }

    /// The nest that packs a pass's part of an operand, reading it in the order of its memory.
    fn pack(&self, matmul: &Matmul, covers: &[Cover], side: usize) -> Option<Nest> {
        [matmul.block, matmul.panel][side]?;
        let loops = Vec::from_iter(matmul.axes_of(side).iter().map(|&axis| (axis, Role::Parallel)));
        let mut walk = matmul.walk(covers, &loops);
        let factors = walk.terms(matmul.node).into_iter().map(|factors| factors[side]);
        let views = matmul.packed_views(side, covers, &walk.point);
        walk.body.stores.extend(views.into_iter().zip(factors));
        Some(Tiler { is_packing: true, ..self.tiler }.tile(walk.body))
    }

    /// The nest of a pass whose lanes run along the columns.
    fn multiply(&self, matmul: &Matmul, covers: &[Cover], adds_up: bool) -> Nest {
        let mut loops = matmul.result_loops();
        loops.rotate_right(usize::from(matmul.scheme == Scheme::Streamed));
        loops.extend(matmul.depth.iter().map(|&axis| (axis, Role::Reduced)));
        let mut walk = matmul.walk(covers, &loops);
        let lanes = self.tiler.lanes;
        let vectors = covers[matmul.column].width.div_ceil(lanes).min(matmul.vectors);
        walk.body.prefetches = match matmul.scheme {
            Scheme::Streamed => self.next_rows(matmul, &mut walk, covers),
            _ => self.next_panel(matmul, &mut walk, covers),
        };
        walk.packed = [0, 1].map(|side| matmul.packed_views(side, covers, &walk.point));
        if matmul.sums.is_some() {
            sums::store_pass(matmul, &mut walk, covers, adds_up);
        } else {
            walk.store_results();
        }
        let Walk { mut body, point, .. } = walk;
        let Some(&(column, _)) = point.within_block[matmul.column].terms.first() else {
            return self.tiler.tile(body);
        };
        body.merge_axes();
        let column = column.index();
        let mut widths = vec![(column, vectors * lanes)];
        let is_by_lane = self.tiler.target.multiplies_by_lane
            && matmul.scheme == Scheme::Panels
            && matmul.element.is_float()
            && matmul.domain.unrolled.terms == 1;
        let steps_by_lane = body.axes_with(Role::Reduced).next_back();
        let steps_by_lane =
            steps_by_lane.filter(|&axis| is_by_lane && body.axes[axis].extent >= lanes);
        if let Some(row) = body.axes_with(Role::Parallel).rfind(|&axis| axis != column) {
            let height = if steps_by_lane.is_some() { tile_rows_by_lane } else { tile_rows };
            widths.push((
                row,
                height(self.registers(matmul.element), body.axes[row].extent, vectors),
            ));
        }
        let partition =
            Partition { lane_axis: Some(column), widths, steps_by_lane, ..Partition::default() };
        cover(body, partition, lanes)
    }
}

/// Whether the results can be finished and stored straight from a tile's registers.
fn has_light_epilogue(body: &Body, column: usize) -> bool {
    let is_in_order = |view: &View| matches!(body.stride(&view.offset, column), Some(0 | 1));
    let epilogue = body.needed_for(body.stored());
    let reads_in_order = |op: &OpId| !matches!(&body[*op].op, Op::Copy(view) if !is_in_order(view));
    matches!(&body.stores[..], [(view, _)] if is_in_order(view))
        && epilogue.iter().all(reads_in_order)
        && epilogue.iter().map(|&op| body[op].op.cost()).sum::<usize>() <= MAX_INLINE_EPILOGUE
}
