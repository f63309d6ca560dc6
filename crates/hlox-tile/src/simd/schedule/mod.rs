//! Cuts the iteration space of a fusion into pieces and blocks, and builds a nest for each.

mod loops;
mod matmul;
mod pieces;
mod rows;

use std::ops::Range;

use hlox_ir::{
    Computation, ComputationId, Diagnostic, FusionKind, Module, Op, Shape, Target, cost,
};
use hlox_kernel::element;

use crate::TuningChoice;
use crate::body::Buffer;
use crate::domain::{Cover, Domain, any_node, domain_of, has_long_indices};
use crate::program::{Program, Section, Stage};
use crate::simd::partition::Tiler;
use crate::split::split;
use crate::walk::{Fusion, Place};

/// The tile program of a fusion, or of any computation on scalars.
pub fn build(
    module: &Module,
    body: ComputationId,
    kind: FusionKind,
    target: &Target,
    choice: TuningChoice,
) -> Result<Program, Diagnostic> {
    let graph = &module[body];
    let has_long_indices = has_long_indices(module, graph);
    let is_wide = has_long_indices
        || any_node(module, graph, &|graph, node| has_wide_vectors(module, graph, node));
    let lanes = target.vector_bytes / if is_wide { 8 } else { 4 };
    let is_hot = work(module, graph) / lanes >= target.launch_cost;
    let mut scheduler = Scheduler {
        tiler: Tiler { target, lanes, is_hot, choice, is_packing: false },
        sections: Vec::new(),
        scratch: Vec::new(),
        scratch_bytes: 0,
    };
    match kind {
        FusionKind::Rows { count } => scheduler.rows(module, graph, count)?,
        FusionKind::Loop => {
            let slot = |number| Place { buffer: Buffer::Slot(number), row_length: None };
            let operands = graph.parameters().len();
            let results = (operands..operands + graph.results().len()).map(slot).collect();
            let fusion = Fusion::new(module, graph, (0..operands).map(slot).collect(), results);
            let split = split(&fusion, domain_of(graph)?, 0, target);
            if !scheduler.matmul(&fusion, &split) {
                scheduler.loops(&fusion, split);
            }
        }
    }
    let Scheduler { sections, scratch, scratch_bytes, .. } = scheduler;
    let program = Program {
        name: graph.name().into(),
        lanes,
        has_long_indices,
        grid: None,
        is_parallel: is_hot && !choice.is_serial(),
        line_bytes: target.caches.line,
        buffer_bytes: graph
            .parameter_shapes()
            .chain(graph.result_shapes())
            .map(Shape::bytes)
            .collect(),
        scratch,
        scratch_bytes,
        sections,
    };
    if cfg!(debug_assertions) {
        crate::verify::verify(&program)?;
    }
    Ok(program)
}

/// A program under construction.
struct Scheduler<'a> {
    tiler: Tiler<'a>,
    sections: Vec<Section>,
    scratch: Vec<Range<usize>>,
    scratch_bytes: usize,
}

impl Scheduler<'_> {
    /// Sets aside some of each worker's memory.
    fn scratch(&mut self, bytes: usize) -> Buffer {
        let start = self.scratch_bytes;
        self.scratch_bytes += bytes.next_multiple_of(self.tiler.target.alignment);
        self.scratch.push(start..start + bytes);
        Buffer::Scratch(start)
    }

    /// How much stays in the first cache, beside what only streams through it.
    fn resident_bytes(&self) -> usize {
        self.tiler.target.caches.first / 4 * 3
    }

    /// Adds a section whose blocks are those of `covers`.
    fn add_section(&mut self, covers: &[Cover], stages: Vec<Stage>) {
        self.sections.push(Section { blocks: block_counts(covers), stages });
    }
}

fn block_counts(covers: &[Cover]) -> Vec<usize> {
    covers.iter().map(|cover| cover.blocks).filter(|&blocks| blocks > 1).collect()
}

/// A block width near `wanted` that is a multiple of `granule`. One that divides the extent is
/// preferred, since an edge block is a second copy of the code.
fn block_width(extent: usize, wanted: usize, granule: usize) -> usize {
    let granules = (wanted / granule).max(1);
    if extent <= granules * granule * 3 / 2 {
        return extent;
    }
    let nearby = (granules.div_ceil(2)..=granules * 3 / 2).map(|count| count * granule);
    let even = nearby
        .filter(|width| extent.is_multiple_of(*width))
        .min_by_key(|width| width.abs_diff(wanted));
    even.unwrap_or(granules * granule)
}

/// Whether a node can put 64-bit numbers into the lanes of a vector.
fn has_wide_vectors(module: &Module, graph: &Computation, node: &hlox_ir::Node) -> bool {
    let is_wide = |graph: &Computation, node: &hlox_ir::Node| {
        node.results.iter().any(|value| {
            let result = graph.shape(value).element();
            let operand =
                node.operands.last().map_or(result, |&operand| graph.shape(operand).element());
            result.accumulator().real().bytes() == 8
                || node.op.is_elementwise() && element::needs_64_bits(&node.op, operand, result)
        })
    };
    let mut arrays = node.results.iter().chain(node.operands.iter().copied());
    let callee_is_wide = |&callee: &ComputationId| any_node(module, &module[callee], &is_wide);
    arrays.any(|value| graph.shape(value).count() > 1)
        && (is_wide(graph, node) || node.op.callees().iter().any(callee_is_wide))
}

/// Roughly the scalar instructions that a fusion executes.
fn work(module: &Module, graph: &Computation) -> usize {
    let (mut nested, mut per_point) = (0usize, cost::STORE * graph.results().len());
    for node in graph.nodes() {
        match node.op {
            Op::Fusion { body, .. } => nested = nested.saturating_add(work(module, &module[body])),
            Op::Parameter { ref shape, .. } => {
                per_point += if shape.count() > 1 { cost::LOAD } else { 0 }
            }
            _ => per_point += node.op.cost().vector,
        }
    }
    let is_matmul = |node: &hlox_ir::Node| matches!(node.op, Op::Dot(_) | Op::Convolution(_));
    match nested {
        0 if graph.nodes().iter().any(is_matmul) => Domain::of(graph).size(),
        0 => Domain::of(graph).size().saturating_mul(per_point),
        _ => nested,
    }
}
