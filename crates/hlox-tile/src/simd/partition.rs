//! Loop vectorisation by a cost model: picks the axis that lanes run along, and a tile's size.
//!
//! Each axis that may be reordered is tried, and so is scalar code. Take the row sums of an
//! `f32[64,1000]` with 16 lanes. Along the rows, each of 4 x 1000 steps gathers 16 elements. Along
//! the summed axis, each of 64 x 63 steps reads one vector, and the lanes are added up once for
//! each row. That is cheaper, and its tile is four vectors wide, so that four sums are under way.

use hlox_ir::{ElementType, Order, Target, cost};

use super::narrow::in_words;
use crate::body::{Body, Op, OpId, Role, View};
use crate::cover::{MAX_NEAR_STRIDE, cover, is_transposed, max_shuffled_stride};
use crate::program::{Nest, Partition};
use crate::{TuningChoice, interleave};

/// An axis this short is unrolled whole, so that what does not vary along it is computed once.
const SHORT_AXIS: usize = interleave::MAX_RUN;

/// The most instructions, roughly, that one tile may grow to.
const MAX_TILE_COST: usize = 1000;

/// The most that a body may cost and still be repeated for each row of a transposed square.
const MAX_TRANSPOSING_COST: usize = 12;

/// From this cost on, a body is bound by latency and not by memory, and gains from more vectors.
const MIN_HEAVY_COST: usize = 16;

/// The independent chains that keep the arithmetic units busy.
const CHAINS: usize = 4;

/// What the choice of a partition depends on, besides the body.
#[derive(Clone, Copy)]
pub struct Tiler<'a> {
    pub target: &'a Target,
    pub lanes: usize,
    /// Whether the kernel runs long enough to repay the time that unrolled code takes to compile.
    pub is_hot: bool,
    pub choice: TuningChoice,
    /// Whether the nest packs a product's operand, and so transposes in squares at any cost.
    pub is_packing: bool,
}

impl Tiler<'_> {
    /// Covers a body with the tiles that suit it best.
    pub fn tile(&self, mut body: Body) -> Nest {
        body.merge_axes();
        let has_words = self.target.has_narrow_lanes && 4 * self.lanes == self.target.vector_bytes;
        if let Some((words, axis)) = has_words.then(|| in_words(&body, self.lanes)).flatten() {
            let partition = self.around(&words, &words.live(), Some(axis));
            return cover(words, partition, self.lanes);
        }
        let partition = self.choose(&body);
        body.prefetches = self.next_rows(&body, &partition).unwrap_or_default();
        cover(body, partition, self.lanes).with_sums_in_runs()
    }

    /// In a product of a large matrix and a few vectors, the lines that the next tile of rows will read.
    pub fn next_rows(&self, body: &Body, partition: &Partition) -> Option<Vec<View>> {
        let (&[(axis, width), (row, rows)], [sum, ..]) =
            (&partition.widths[..], &body.accumulators[..])
        else {
            return None;
        };
        let Op::Mma([lhs, rhs, _]) = body[sum.next].op else { return None };
        let matrix = body.main_read(if body[lhs].axes.contains(row) { lhs } else { rhs })?;
        let points: usize = body.axes.iter().map(|axis| axis.extent).product();
        let is_streamed = body.axes[axis].role == Role::Reduced
            && body.stride(&matrix.offset, axis) == Some(1)
            && points * matrix.element.bytes() > self.target.caches.second;
        let pitch =
            body.stride(&matrix.offset, row).filter(|_| is_streamed && shares_factor(body, row))?;
        let lines = |row: usize| {
            self.lines_ahead(matrix, row as i64 * pitch, width * matrix.element.bytes())
        };
        Some((rows..2 * rows).flat_map(lines).collect())
    }

    /// The lines of so many bytes, from a distance in elements past a view.
    pub fn lines_ahead(&self, view: &View, distance: i64, bytes: usize) -> Vec<View> {
        let first = &(view.offset.clone() + distance) * view.element.bytes() as i64;
        let line = |start: usize| View {
            buffer: view.buffer,
            element: ElementType::U8,
            offset: first.clone() + start as i64,
        };
        (0..bytes).step_by(self.target.caches.line).map(line).collect()
    }

    /// The partition with the least estimated cost.
    pub fn choose(&self, body: &Body) -> Partition {
        let live = body.live();
        let reorders = body.accumulators.iter().all(|accumulator| accumulator.unordered.is_some());
        let mut reduced = body.axes_with(Role::Reduced).filter(|_| reorders);
        // Only on the innermost axis are the points of a vector neighbours in a scan's order.
        let innermost = reduced.next_back();
        let reduced = reduced.filter(|_| !body.is_scan).chain(innermost);
        // Lanes outside an ordered loop would each write to a place of their own.
        let last_ordered = body.axes_with(Role::Ordered).next_back();
        let parallel = body.axes_with(Role::Parallel).filter(|&axis| Some(axis) > last_ordered);
        let lane_axes = parallel.chain(reduced).rev().map(Some);
        let partitions = lane_axes.chain([None]).map(|axis| self.around(body, &live, axis));
        let costs = partitions.map(|partition| (self.cost(body, &live, &partition), partition));
        let mut ranked = Vec::from_iter(costs);
        ranked.order_by(|a, b| a.0.total_cmp(&b.0));
        ranked.swap_remove(self.choice.lane_rank().min(ranked.len() - 1)).1
    }

    /// The tile that goes with a choice of lane axis.
    fn around(&self, body: &Body, live: &[OpId], lane_axis: Option<usize>) -> Partition {
        let Some(axis) = lane_axis else { return Partition::default() };
        let vectors = body.axes[axis].extent.div_ceil(self.lanes);
        let varying = live.iter().filter(|&&op| body[op].axes.contains(axis));
        let weight = varying.map(|&op| body[op].op.cost()).sum::<usize>().max(1);
        let accumulators = body.accumulators.len();
        let is_guarded =
            |other: usize| body.guard.is_some_and(|guard| body[guard].axes.contains(other));
        let mut others = body
            .axes_with(Role::Parallel)
            .rev()
            .filter(|&other| other != axis && !is_guarded(other));

        if accumulators == 0
            && (weight <= MAX_TRANSPOSING_COST || self.is_packing)
            && let Some(across) =
                others.clone().find(|&other| self.transposes(body, live, axis, other))
        {
            let widths = vec![(axis, self.lanes), (across, self.lanes)];
            return Partition {
                lane_axis,
                widths,
                looks_ahead: self.is_hot,
                ..Partition::default()
            };
        }

        let registers = self.target.vector_registers / 2;
        let budget = (MAX_TILE_COST / weight).clamp(1, (registers / accumulators.max(1)).max(1));
        let is_reduced = body.axes[axis].role == Role::Reduced;
        let wanted = match accumulators {
            0 if self.is_hot => {
                (self.target.vector_registers / 8).min(if weight < MIN_HEAVY_COST { 2 } else { 4 })
            }
            0 => 1,
            _ if body.is_scan && is_reduced => 1,
            _ if is_reduced => CHAINS,
            _ if vectors <= 2 * CHAINS => vectors,
            _ => CHAINS,
        };
        let wanted = if body.is_scan && is_reduced { wanted } else { self.choice.vectors(wanted) };
        let neighbour = others.next().map(|other| (other, body.axes[other].extent));
        let rows = match neighbour {
            Some((other, extent))
                if extent <= SHORT_AXIS
                    && (other > axis || reads_runs(body, live, axis, other)) =>
            {
                extent
            }
            Some((_, extent)) if accumulators > 0 && !is_reduced => {
                CHAINS.div_ceil(vectors).min(extent)
            }
            Some((other, extent)) if is_reduced && self.is_hot && shares_factor(body, other) => {
                CHAINS.min(extent)
            }
            _ => 1,
        };
        let rows = if rows <= budget { rows } else { 1 };
        let mut widths = vec![(axis, self.lanes * wanted.min(budget / rows).min(vectors))];
        widths.extend(neighbour.filter(|_| rows > 1).map(|(other, _)| (other, rows)));
        Partition { lane_axis, widths, interleaves: true, ..Partition::default() }
    }

    /// Whether some operand is far apart along `axis`, but contiguous along `across`.
    fn transposes(&self, body: &Body, live: &[OpId], axis: usize, across: usize) -> bool {
        let is_transposed = |op: &OpId| matches!(&body[*op].op, Op::Copy(view) if is_transposed(body, view, axis, across));
        // Rows that follow each other in memory are interleaved for less.
        let extent = body.axes[across].extent;
        let is_far = |op: &&OpId| {
            let stride = body[**op].op.index().and_then(|index| body.stride(index, axis));
            extent > SHORT_AXIS || stride != Some(extent as i64)
        };
        extent > MAX_NEAR_STRIDE as usize && live.iter().filter(is_far).any(is_transposed)
    }

    /// Roughly the instructions that a nest executes.
    fn cost(&self, body: &Body, live: &[OpId], partition: &Partition) -> f64 {
        let lane_axis = partition.lane_axis;
        // An op runs once for each trip of the loops that it is inside, and for each of its values.
        let executions = |axes: crate::body::AxisSet| -> f64 {
            let along = |axis: usize| match body.axes[axis].extent {
                extent if !axes.contains(axis) => extent.div_ceil(partition.width(axis)),
                extent if lane_axis == Some(axis) => extent.div_ceil(self.lanes),
                extent => extent,
            };
            (0..axes.depth()).map(|axis| along(axis) as f64).product()
        };
        let stride = |view: &View| partition.stride(body, view);
        let used_lanes = lane_axis.map_or(1, |axis| body.axes[axis].extent.min(self.lanes));
        let transposed = |view: &View| match partition.widths[..] {
            [(axis, _), (across, width)] => {
                width == self.lanes && is_transposed(body, view, axis, across)
            }
            _ => false,
        };
        let rows = partition.widths.get(1).map_or(1, |width| width.1);
        let interleaving = |view: &View, all: &mut dyn Iterator<Item = &View>| {
            interleave::access(body, (partition, rows), view, all)?;
            // Narrow elements are shuffled as words.
            let words = (stride(view)? as usize * view.element.bytes().min(4)).div_ceil(4);
            Some(cost::INTERLEAVING * words)
        };
        let sources = || {
            live.iter()
                .filter_map(|&op| if let Op::Copy(view) = &body[op].op { Some(view) } else { None })
        };
        let mut total = 0.0;
        for &op in live {
            let cost =
                match &body[op].op {
                    Op::Copy(view) => interleaving(view, &mut sources()).unwrap_or_else(|| {
                        match stride(view).map(i64::abs) {
                            Some(0 | 1) => cost::LOAD,
                            Some(stride) if stride <= max_shuffled_stride(self.lanes) => {
                                cost::SHUFFLED_LOAD * stride as usize
                            }
                            _ if transposed(view) => cost::TRANSPOSED_LOAD,
                            _ => cost::GATHER + cost::GATHERED_LANE * used_lanes,
                        }
                    }),
                    op => op.cost(),
                };
            total += cost as f64 * executions(body[op].axes);
        }
        for (view, _) in &body.stores {
            let cost = if stride(view).is_some_and(|stride| stride.abs() <= 1) {
                cost::STORE
            } else if let Some(cost) = interleaving(view, &mut body.stores.iter().map(|own| &own.0))
            {
                cost::STORE + cost
            } else {
                cost::SCATTERED_LANE * used_lanes
            };
            total += cost as f64 * executions(body.axes_of(&view.offset));
        }
        for accumulator in &body.accumulators {
            let kept = (0..body.axes.len())
                .filter(|&axis| body.is_scan || body.axes[axis].role != Role::Reduced);
            total += match lane_axis.map(|axis| body.axes[axis].role) {
                Some(Role::Reduced) => {
                    // One test serves all lanes of a boolean.
                    let is_boolean = body[accumulator.next].element == ElementType::Pred;
                    let rounds = if is_boolean { 1 } else { self.lanes.ilog2() as usize };
                    (cost::LANE_ROUND * rounds) as f64 * executions(kept.collect())
                }
                Some(_) => 0.0,
                // One chain waits for each step.
                None => cost::LATENCY as f64 * executions(body[accumulator.next].axes),
            };
        }
        if lane_axis.is_none() { cost::SCALAR_FACTOR * total + cost::SCALAR_START } else { total }
    }
}

/// Whether a body is a product with a factor that is the same along an axis, as the vector of a
/// matrix-vector product is.
fn shares_factor(body: &Body, axis: usize) -> bool {
    body.nexts().any(|next| match body[next].op {
        Op::Mma([lhs, rhs, _]) => body[lhs].axes.contains(axis) != body[rhs].axes.contains(axis),
        _ => false,
    })
}

/// Whether some operand has all of the axis `across` side by side, for each point of `axis`.
fn reads_runs(body: &Body, live: &[OpId], axis: usize, across: usize) -> bool {
    let strides =
        |view: &View| [axis, across].map(|own| body.stride(&view.offset, own).map(i64::abs));
    let of_runs = [Some(body.axes[across].extent as i64), Some(1)];
    live.iter().any(|&op| matches!(&body[op].op, Op::Copy(view) if strides(view) == of_runs))
}
