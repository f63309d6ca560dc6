//! The iteration space of a fusion, and the parts that it is cut into.

use hlox_ir::{Computation, Diagnostic, Indexing, Module, Op, Order};

use crate::body::{Axis, AxisSet, Body, Role};
use crate::index::Index;

/// The axes that a loop fusion iterates: those of its results, then the reduced ones. They may be
/// finer than the arrays' own axes, since only the row-major order of each group matters.
#[derive(Clone, Debug)]
pub struct Domain {
    pub axes: Vec<Axis>,
    pub unrolled: Unrolled,
}

/// A short axis of a product's sum that has no loop: each step adds a *term* for each position.
#[derive(Clone, Copy, Debug)]
pub struct Unrolled {
    pub terms: usize,
    /// The distance from term to term among the reduced axes.
    pub stride: usize,
}

impl Default for Unrolled {
    fn default() -> Self {
        Self { terms: 1, stride: 1 }
    }
}

impl Domain {
    pub fn of(fusion: &Computation) -> Self {
        let result = fusion.results()[0];
        let root = fusion.node(result);
        let with = |role| move |&extent: &usize| Axis { extent, role };
        let last_operand = || fusion.shape(root.operands[root.operands.len() - 1]).dims();
        let mut axes: Vec<_> = match &root.op {
            Op::DynamicUpdateSlice => {
                fusion.shape(root.operands[1]).dims().iter().map(with(Role::Parallel)).collect()
            }
            Op::Scatter { indexing, .. } => {
                let loops = scatter_loops(indexing, last_operand().len());
                loops.iter().map(|&(axis, role)| with(role)(&last_operand()[axis])).collect()
            }
            _ => fusion.shape(result).dims().iter().map(with(Role::Parallel)).collect(),
        };
        if let Op::Scan { axis, .. } = root.op {
            let scanned = axes.remove(axis);
            axes.push(Axis { role: Role::Reduced, ..scanned });
        }
        let reduced = fusion.nodes().iter().find_map(|node| fusion.reduced_dims(node));
        axes.extend(reduced.iter().flatten().map(with(Role::Reduced)));
        axes.retain(|axis| axis.extent > 1);
        Self { axes, unrolled: Unrolled::default() }
    }

    /// Makes the first axis count `rows` equal runs of the results.
    pub fn lead_with_rows(&mut self, rows: usize) {
        let mut leading = 1;
        while leading % rows != 0 {
            leading *= self.axes.remove(0).extent;
        }
        let extents = [rows, leading / rows].into_iter().filter(|&extent| extent > 1);
        self.axes.splice(0..0, extents.map(|extent| Axis { extent, role: Role::Parallel }));
    }

    /// Splits an axis in two, of which the inner has this extent.
    pub fn factor(&mut self, axis: usize, extent: usize) {
        self.axes[axis].extent /= extent;
        self.axes.insert(axis + 1, Axis { extent, ..self.axes[axis] });
    }

    /// Takes a reduced axis out of the loops.
    pub fn unroll(&mut self, axis: usize) {
        let stride = self.strides()[axis];
        self.unrolled = Unrolled { terms: self.axes.remove(axis).extent, stride };
    }

    /// The row-major stride of each axis: among those of the results, or among the reduced ones.
    pub fn strides(&self) -> Vec<usize> {
        let (mut strides, mut result, mut reduced) = (vec![0; self.axes.len()], 1, 1);
        for (stride, axis) in strides.iter_mut().zip(&self.axes).rev() {
            reduced *= if reduced == self.unrolled.stride { self.unrolled.terms } else { 1 };
            let next = if axis.role == Role::Reduced { &mut reduced } else { &mut result };
            *stride = *next;
            *next *= axis.extent;
        }
        strides
    }

    /// The number of points.
    pub fn size(&self) -> usize {
        self.axes.iter().fold(1, |size, axis| size.saturating_mul(axis.extent))
    }

    /// The number of axes before the reduced ones.
    pub fn result_rank(&self) -> usize {
        self.axes.iter().filter(|axis| axis.role != Role::Reduced).count()
    }

    /// Covers for the whole of each axis.
    pub fn whole(&self) -> Vec<Cover> {
        self.axes.iter().map(|axis| Cover::range(0, axis.extent)).collect()
    }

    /// An empty body over a part of the domain, and where each of its points lies.
    pub fn open(&self, covers: &[Cover]) -> (Body, Point) {
        self.open_with(covers, self.axes.iter().map(|axis| axis.role).enumerate())
    }

    /// The same with the loops listed, outermost first. Other axes stay at their block's start.
    pub fn open_with(
        &self,
        covers: &[Cover],
        loops: impl Iterator<Item = (usize, Role)>,
    ) -> (Body, Point) {
        let mut body = Body::default();
        let mut blocks = Vec::with_capacity(covers.len());
        for (cover, axis) in covers.iter().zip(&self.axes) {
            let role = if axis.role == Role::Reduced { Role::Pass } else { Role::Worker };
            blocks.push(body.add_axis(cover.blocks, role));
        }
        let mut within_block = vec![Index::default(); covers.len()];
        for (axis, role) in loops {
            let Cover { width, inner, .. } = covers[axis];
            within_block[axis] = &body.add_axis(width / inner, role) * inner as i64;
            within_block[axis].add_multiple(&body.add_axis(inner, role), 1);
        }
        let (mut result, mut reduced) = (Index::default(), Index::default());
        for ((axis, cover), stride) in covers.iter().enumerate().zip(self.strides()) {
            let flat =
                if self.axes[axis].role == Role::Reduced { &mut reduced } else { &mut result };
            flat.constant += (stride * cover.start) as i64;
            flat.add_multiple(&blocks[axis], (stride * cover.step * cover.width) as i64);
            flat.add_multiple(&within_block[axis], (stride * cover.step) as i64);
        }
        (body, Point { result, reduced, blocks, within_block, unrolled: self.unrolled })
    }
}

/// The domain of a loop fusion, unless it is too large.
pub fn domain_of(graph: &Computation) -> Result<Domain, Diagnostic> {
    let domain = Domain::of(graph);
    // Each axis has an extent of 2 or more and becomes at most two, however it is factored.
    if domain.size() as u128 >= 1 << (AxisSet::CAPACITY / 2 - 2) {
        let span = graph.node(graph.results()[0]).span;
        return Err(Diagnostic::limit("this op is too large: it exceeds 2^62 steps").at(span));
    }
    Ok(domain)
}

/// Whether a test holds for a node of a fusion, or of a fusion within it.
pub fn any_node(
    module: &Module,
    graph: &Computation,
    test: &dyn Fn(&Computation, &hlox_ir::Node) -> bool,
) -> bool {
    graph.nodes().iter().any(|node| match node.op {
        Op::Fusion { body, .. } => any_node(module, &module[body], test),
        _ => test(graph, node),
    })
}

/// Whether an index in a fusion can pass 32 bits.
pub fn has_long_indices(module: &Module, fusion: &Computation) -> bool {
    any_node(module, fusion, &|graph, node| {
        node.results.iter().any(|value| graph.shape(value).count() > i32::MAX as usize)
    })
}

/// The axes of a scatter's updates in the order of their loops. Batches never meet, so they come
/// first, as do the rows of `x[:, columns] += updates`. Within one, whole windows apply in order.
pub fn scatter_loops(indexing: &Indexing, rank: usize) -> Vec<(usize, Role)> {
    let across = (0..rank).filter(|axis| !indexing.window_axes.contains(axis));
    let of_indices = (0..).filter(|&axis| axis != indexing.index_vector_axis);
    let role = |axis| match indexing.indices_batch_axes.contains(&axis) {
        true => Role::Parallel,
        false => Role::Ordered,
    };
    let mut loops: Vec<_> = across.zip(of_indices.map(role)).collect();
    let first_ordered = loops.iter().find(|own| own.1 == Role::Ordered).map_or(0, |own| own.0);
    let unspanned = indexing.collapsed_axes.len() + indexing.operand_batch_axes.len();
    let (rows, within): (Vec<_>, Vec<_>) = indexing
        .spanned_axes(indexing.window_axes.len() + unspanned)
        .partition(|&(axis, own)| own < first_ordered && !indexing.start_axes.contains(&axis));
    let parallel = |(_, axis): (usize, usize)| (axis, Role::Parallel);
    loops.extend(rows.into_iter().map(parallel));
    loops.order_by_key(|&(axis, role)| (role == Role::Ordered, axis));
    loops.extend(within.into_iter().map(parallel));
    loops
}

/// A point of a domain, in terms of a body's axes.
#[derive(Default)]
pub struct Point {
    /// Its row-major offset among the axes of the results.
    pub result: Index,
    /// Its row-major offset among the reduced axes.
    pub reduced: Index,
    /// For each axis, the number of its block.
    pub blocks: Vec<Index>,
    /// For each axis, its place in its block.
    pub within_block: Vec<Index>,
    pub unrolled: Unrolled,
}

/// Evenly spaced positions on one axis, in `blocks` runs of `width` each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cover {
    pub start: usize,
    pub step: usize,
    pub width: usize,
    pub blocks: usize,
    /// If more than 1, a block is two loops, of which the inner has this extent.
    pub inner: usize,
    /// How many neighbours each position stands for. The body has code for each.
    pub unrolled: usize,
}

impl Cover {
    pub fn range(start: usize, end: usize) -> Self {
        Self { start, step: 1, width: end - start, blocks: 1, inner: 1, unrolled: 1 }
    }

    /// The same positions in blocks of `width`, then those that are left over, if any.
    pub fn in_blocks_of(self, width: usize) -> impl Iterator<Item = Self> {
        let width = width.next_multiple_of(self.inner);
        let (blocks, left) = (self.width / width, self.width % width);
        let edge = Self { start: self.start + blocks * width * self.step, width: left, ..self };
        [Self { width, blocks, ..self }, edge]
            .into_iter()
            .filter(|cover| cover.width * cover.blocks > 0)
    }
}

/// Each way of picking one cover for every axis, in row-major order.
pub fn combinations(choices: &[Vec<Cover>]) -> Vec<Vec<Cover>> {
    choices.iter().fold(vec![Vec::new()], |prefixes, covers| {
        let extend =
            |prefix: &Vec<Cover>, cover: &Cover| prefix.iter().chain([cover]).copied().collect();
        prefixes
            .iter()
            .flat_map(|prefix| covers.iter().map(move |cover| extend(prefix, cover)))
            .collect()
    })
}
