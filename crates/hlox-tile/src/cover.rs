//! Covers a body with tiles, and composes its views with each of them.

use hlox_ir::SHORT_FOLD;

use crate::body::{Body, Op, OpId, Role, View};
use crate::interleave;
use crate::program::{
    Access, Mask, Nest, Partition, PartitionedView, Slot, Step, Threads, Tile, Tiles,
};

/// The largest stride at which shuffles cost less than transposing a square.
pub const MAX_NEAR_STRIDE: i64 = 4;

/// The largest at which whole vectors and shuffles cost less than a gather of so many lanes.
pub fn max_shuffled_stride(lanes: usize) -> i64 {
    (lanes as i64 * 3 / 4).clamp(MAX_NEAR_STRIDE, interleave::MAX_RUN as i64)
}

/// The size of the tiles at some depth of a nest, and their mask.
type Size = (Slot, Option<Mask>);

/// Whole tiles where they fit, and narrower ones at the edges.
pub fn cover(body: Body, partition: Partition, lanes: usize) -> Nest {
    let nest = Coverer { body: &body, partition: &partition, lanes };
    let is_outer = |&axis: &usize| matches!(body.axes[axis].role, Role::Ordered | Role::Parallel);
    let outer: Vec<_> = (0..body.axes.len()).filter(is_outer).collect();
    let reduced: Vec<_> = body.axes_with(Role::Reduced).collect();
    let reduce = |size, leaf: &dyn Fn(Size) -> Vec<Step>| {
        Step::Reduce(nest.tile(size, body.initials()), nest.rows(&reduced, size, leaf))
    };
    let advance = |size| nest.tile(size, body.stepped());
    let steps = nest.rows(&outer, ([1; Partition::MAX_AXES], None), &|size| match body.is_scan {
        true => vec![reduce(size, &|size| vec![Step::Scan(advance(size)), nest.store(size)])],
        false if body.accumulators.is_empty() => vec![nest.store(size)],
        false => {
            vec![reduce(size, &|size| vec![Step::Accumulate(advance(size))]), nest.store(size)]
        }
    });
    Nest { body, partition, steps }
}

struct Coverer<'a> {
    body: &'a Body,
    partition: &'a Partition,
    lanes: usize,
}

impl Coverer<'_> {
    /// The rows of tiles along the first of some axes, with those along the others inside.
    fn rows(&self, axes: &[usize], size: Size, leaf: &dyn Fn(Size) -> Vec<Step>) -> Vec<Step> {
        let Some((&axis, inner)) = axes.split_first() else { return leaf(size) };
        let (extent, width) = (self.body.axes[axis].extent, self.partition.width(axis));
        if extent == 1 {
            return self.rows(inner, size, leaf);
        }
        if let Some(&Threads { width, .. }) = self.partition.threads_along(axis) {
            let (count, mask) =
                (extent.div_ceil(width), Some(Mask(extent % width)).filter(|mask| mask.0 > 0));
            let tiles = Tiles { axis, start: 0, count, width, mask, run: None };
            return vec![Step::Tiles(tiles, self.rows(inner, size, leaf))];
        }
        let (left, tiles) = (extent % width, extent.div_ceil(width));
        let mut rows = [(0, extent / width, width), (extent - left, 1, left)];
        // A low tile of sums would wait for each step, so 32 rows are 6, 6, 5, 5, 5 and 5.
        if self.partition.place_of(axis) == Some(1) && !self.body.accumulators.is_empty() {
            let (low, higher) = (extent / tiles, extent % tiles);
            rows = [(0, higher, low + 1), (higher * (low + 1), tiles - higher, low)];
        }
        let step = |(start, count, width): (usize, usize, usize)| {
            let (mut counts, mut mask) = (size.0, None);
            if self.partition.lane_axis == Some(axis) {
                counts[0] = width.div_ceil(self.lanes);
                mask = Some(Mask(width % self.lanes)).filter(|mask| mask.0 > 0);
            } else if let Some(place) = self.partition.place_of(axis) {
                counts[place] = width;
            }
            let steps = self.rows(inner, (counts, mask.or(size.1)), leaf);
            Step::Tiles(Tiles { axis, start, count, width, mask, run: None }, steps)
        };
        rows.into_iter().filter(|&(_, count, width)| count * width > 0).map(step).collect()
    }

    /// The tile that computes some ops.
    fn tile(&self, size: Size, roots: impl Iterator<Item = OpId>) -> Tile {
        let copy = |op: OpId| match &self.body[op].op {
            Op::Copy(view) => Some((op, view)),
            _ => None,
        };
        let copies = Vec::from_iter(self.body.needed_for(roots).into_iter().filter_map(copy));
        let sources = self.partition_all(&copies, size, Self::partition_src);
        Tile { counts: size.0, mask: size.1, sources, destinations: Vec::new() }
    }

    fn store(&self, size: Size) -> Step {
        let stores = Vec::from_iter(self.body.stores.iter().map(|(view, op)| (*op, view)));
        let destinations = self.partition_all(&stores, size, Self::partition_dst);
        Step::Store(Tile { destinations, ..self.tile(size, self.body.stored()) })
    }

    /// The views that a tile reads, or those that it writes: interleaved, or else each on its own.
    fn partition_all(
        &self,
        views: &[(OpId, &View)],
        size: Size,
        alone: fn(&Self, &View, Size) -> PartitionedView,
    ) -> Vec<(OpId, PartitionedView)> {
        let partition = |&(op, view): &(OpId, &View)| {
            let (own, all) = (alone(self, view, size), views.iter().map(|other| other.1));
            let access = interleave::access(self.body, (self.partition, size.0[1]), view, all);
            (op, PartitionedView { access: access.unwrap_or(own.access), ..own })
        };
        views.iter().map(partition).collect()
    }

    fn partition_src(&self, view: &View, size: Size) -> PartitionedView {
        let plain = self.partition_dst(view, size);
        let transposes = matches!(self.partition.widths[..], [(axis, _), (across, _)]
            if (2..=self.lanes).contains(&size.0[1]) && is_transposed(self.body, view, axis, across));
        let parts = if view.element.is_complex() { 2 } else { 1 };
        let access = match plain.access {
            Access::Strided(stride) if transposes => Access::Transposed(stride),
            Access::Strided(stride) if stride.abs() * parts <= max_shuffled_stride(self.lanes) => {
                Access::Shuffled(stride)
            }
            other => other,
        };
        PartitionedView { access, ..plain }
    }

    /// What lies between the lanes must not be written, so only a reversal is shuffled.
    fn partition_dst(&self, view: &View, (_, mask): Size) -> PartitionedView {
        let access = match self.partition.stride(self.body, view) {
            Some(0) => Access::Uniform,
            Some(1) => Access::Contiguous,
            Some(-1) => Access::Shuffled(-1),
            Some(stride) => Access::Strided(stride),
            None => Access::Indexed,
        };
        PartitionedView {
            view: view.clone(),
            access,
            mask: mask.filter(|_| access != Access::Uniform),
        }
    }
}

impl Nest {
    pub fn with_sums_in_runs(mut self) -> Self {
        if self.body.accumulators.iter().any(|accumulator| accumulator.is_float_sum(&self.body)) {
            self.steps.iter_mut().for_each(|step| _ = sum_in_runs(step, false));
        }
        self
    }
}

/// Cascade summation: cuts the loops of a reduction into runs, so that no accumulator takes many
/// terms in turn. A million terms become 8 runs of 32 of 32 runs of 128. Returns how many terms the
/// step still adds to the accumulators around it.
fn sum_in_runs(step: &mut Step, is_reducing: bool) -> usize {
    let terms = |steps: &mut [Step], is_reducing| -> usize {
        steps.iter_mut().map(|step| sum_in_runs(step, is_reducing)).sum()
    };
    match step {
        Step::Store(_) => 0,
        Step::Accumulate(_) | Step::Scan(_) => 1,
        Step::Reduce(_, steps) => terms(steps, true),
        Step::Tiles(tiles, steps) => {
            let each = terms(steps, is_reducing);
            // Two runs would gain too little.
            if !is_reducing || each * tiles.count <= 2 * SHORT_FOLD {
                return if is_reducing { each * tiles.count } else { 0 };
            }
            tiles.run = Some((SHORT_FOLD / each).max(1));
            tiles.count.div_ceil(tiles.run_lengths().last().unwrap_or(1))
        }
    }
}

/// Whether a view is read best along `across`, with the vectors then transposed onto `axis`.
pub fn is_transposed(body: &Body, view: &View, axis: usize, across: usize) -> bool {
    let is_far = |stride: i64| stride.abs() > MAX_NEAR_STRIDE;
    !view.element.is_complex()
        && body.stride(&view.offset, across) == Some(1)
        && body.stride(&view.offset, axis).is_some_and(is_far)
}
