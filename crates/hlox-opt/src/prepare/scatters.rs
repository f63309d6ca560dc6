//! A scatter of many updates into a small array is a reduction, and is blocked like one.

use hlox_ir::{
    Axes, Computation, ComputationId, Dims, Indexing, Module, Monoid, Op, Target, Value,
};

use super::reductions::slice;
use crate::rewriter::Rewriter;

/// With fewer elements in the updates, a second thread does not pay.
const MIN_UPDATES: usize = 1 << 16;

/// Each block has a copy of the array to fill and to merge, so it needs this many updates for each
/// element.
const UPDATES_PER_ELEMENT: usize = 8;

const MAX_BLOCKS: usize = 8;

/// How many blocks to cut the first axis of the updates into, if more than one.
pub(super) fn blocks(
    module: &Module,
    graph: &Computation,
    indexing: &Indexing,
    combiner: ComputationId,
    operands: &[Value],
) -> Option<usize> {
    module[combiner].as_monoid()?;
    let (array, updates) = (graph.shape(operands[0]), graph.shape(operands[2]));
    let can_block = updates.count() >= MIN_UPDATES
        && array.element() == array.element().accumulator()
        && !array.element().is_complex()
        && indexing.operand_batch_axes.is_empty()
        && indexing.index_vector_axis > 0
        && !indexing.window_axes.contains(&0);
    let most = updates.count() / array.count() / UPDATES_PER_ELEMENT;
    let blocks = most.min(MAX_BLOCKS).min(*updates.dims().first()?);
    (can_block && blocks > 1).then(|| 1 << blocks.ilog2())
}

/// Each block scatters into an array of its own. What is left over goes into the given array.
pub(super) fn in_blocks(
    b: &mut Rewriter,
    indexing: &Indexing,
    combiner: ComputationId,
    operands: &[Value],
    blocks: usize,
    target: &Target,
) -> Value {
    let monoid: Monoid = b.shared.module[combiner].as_monoid().expect("only monoids are blocked");
    let (mut array, length) = (operands[0], b.dims(operands[2])[0]);
    let width = length / blocks;
    if length > blocks * width {
        let [indices, updates] = [1, 2].map(|at| slice(b, operands[at], 0, blocks * width, length));
        let scatter = Op::Scatter { indexing: Box::new(indexing.clone()), combiner };
        array = b.add(scatter, &[array, indices, updates]);
    }

    let after_block = |axes: &Axes| axes.iter().map(|axis| axis + 1).collect();
    let indexing = Box::new(Indexing {
        window_axes: after_block(&indexing.window_axes),
        collapsed_axes: after_block(&indexing.collapsed_axes),
        operand_batch_axes: Axes::from_slice(&[0]),
        indices_batch_axes: Axes::from_slice(&[0]),
        start_axes: after_block(&indexing.start_axes),
        index_vector_axis: indexing.index_vector_axis + 1,
        sorted: false,
    });
    let [indices, updates] = [1, 2].map(|at| {
        let whole = slice(b, operands[at], 0, 0, blocks * width);
        b.reshape(whole, &[&[blocks, width], &b.dims(whole)[1..]].concat())
    });
    let identity = b.constant(monoid.identity(b.element_type(array)));
    let blank = b.fill(identity, &Dims::from_iter([blocks].into_iter().chain(b.dims(array))));
    let parts = b.add(Op::Scatter { indexing, combiner }, &[blank, indices, updates]);
    let merge = Op::Reduce { axes: Axes::from_slice(&[0]), reducer: combiner };
    let merged = super::add(b, merge, &[parts, identity], target)[0];
    b.binary(monoid.0, array, merged)
}
