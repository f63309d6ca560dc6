//! What the schedules share that give each block a rectangle of a domain.

use crate::body::{Body, OpId, Role};
use crate::cover::cover;
use crate::domain::{Domain, Point};
use crate::index::Index;
use crate::program::{Nest, Partition, Threads};

use super::LANES;

/// The point of a domain at which each group of its axes has this row-major offset. The axes of no
/// group are at 0.
pub fn point(
    body: &mut Body,
    domain: &Domain,
    offsets: impl IntoIterator<Item = (Vec<usize>, Index)>,
) -> Point {
    let all = Vec::from_iter(domain.axes.iter().map(|axis| axis.extent));
    let mut position = vec![Index::default(); all.len()];
    for (axes, offset) in offsets {
        let extents = Vec::from_iter(axes.iter().map(|&axis| all[axis]));
        axes.iter()
            .zip(body.unflatten(offset, &extents))
            .for_each(|(&axis, index)| position[axis] = index);
    }
    let rank = domain.result_rank();
    let [result, reduced] =
        [0..rank, rank..all.len()].map(|part| Index::flatten(&position[part.clone()], &all[part]));
    Point { result, reduced, ..Point::default() }
}

/// The number of points along some axes.
pub fn size(domain: &Domain, axes: &[usize]) -> usize {
    axes.iter().map(|&axis| domain.axes[axis].extent).product()
}

/// The lines of a block's rectangle, the threads along each line, and each thread's neighbours.
pub struct Rectangle {
    first_axis: usize,
    lanes: usize,
    pub line: Index,
    /// The place in the line, in runs of `lanes`.
    run: Index,
    lane: Index,
}

impl Rectangle {
    /// Adds the axes. Both sizes are powers of two, and a line has several runs.
    pub fn new(body: &mut Body, [lines, length]: [usize; 2], lanes: usize) -> Self {
        let first_axis = body.axes.len();
        let [line, run, lane] =
            [lines, length / lanes, lanes].map(|extent| body.add_axis(extent, Role::Parallel));
        Self { first_axis, lanes, line, run, lane }
    }

    /// The place in the line.
    pub fn along(&self) -> Index {
        &self.run * self.lanes as i64 + self.lane.clone()
    }

    /// The point's offsets in a matrix of `sizes`, whose rectangle of this number it is, and whether
    /// it is inside. A point outside takes the place of one on the edge.
    pub fn place(
        &self,
        body: &mut Body,
        numbers: [&Index; 2],
        sizes: [usize; 2],
    ) -> ([Index; 2], [Option<OpId>; 2]) {
        let [lines, runs] = [0, 1].map(|at| body.axes[self.first_axis + at].extent as i64);
        let (line, has_line) = body.within(numbers[0] * lines + self.line.clone(), sizes[0]);
        let (run, has_run) =
            body.within(numbers[1] * runs + self.run.clone(), sizes[1] / self.lanes);
        ([line, &run * self.lanes as i64 + self.lane.clone()], [has_line, has_run])
    }

    pub fn lane_axis(&self) -> Option<usize> {
        (self.lanes > 1).then_some(self.first_axis + 2)
    }

    /// Neighbouring threads stand along a line, or `across` the lines.
    pub fn nest(&self, body: Body, threads: usize, across: bool) -> Nest {
        let (fast, slow) =
            (self.first_axis + usize::from(!across), self.first_axis + usize::from(across));
        let width = body.axes[fast].extent;
        let spread = |axis, step, width| Threads { axis, step, width, spans_blocks: false };
        let threads = vec![spread(fast, 1, width), spread(slow, width, threads / width)];
        let widths = Vec::from_iter(self.lane_axis().map(|axis| (axis, LANES)));
        cover(
            body,
            Partition { lane_axis: self.lane_axis(), widths, threads, ..Partition::default() },
            LANES,
        )
    }
}
