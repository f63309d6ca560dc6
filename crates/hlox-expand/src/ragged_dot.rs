//! CHLO's `ragged_dot`, as a loop over the groups. If each index of a batch has groups of its own,
//! it becomes dense dots under masks.

use hlox_ir::ElementType::{self, S64};
use hlox_ir::{
    Axes, BinaryOp, Builder, Dims, Direction, Dot, Graph, Literal, Module, Op, RaggedDot,
    Raggedness, Shape, Value,
};
use smallvec::smallvec;

use crate::{Repeated, Result, dot_by_groups};

pub fn expand(
    module: &mut Module,
    builder: &mut Builder,
    ragged: &RaggedDot,
    [lhs, rhs, sizes]: [Value; 3],
) -> Result<Value> {
    let raggedness = ragged.raggedness([lhs, rhs].map(|x| builder.shape(x).rank()));
    let is_plain = builder.shape(sizes).rank() == 1
        && [lhs, rhs, sizes].iter().all(|&x| builder.shape(x).count() > 0);
    if is_plain && raggedness != Some(Raggedness::Batch) {
        return by_groups(module, builder, ragged, [lhs, rhs, sizes]);
    }
    let graph = &mut Graph { module, builder };
    let dense = |graph: &mut Graph| graph.add(Op::Dot(Box::new(ragged.dot.clone())), &[lhs, rhs]);
    match raggedness {
        Some(Raggedness::Summed { place }) => {
            sum_each_group(graph, ragged.dot.clone(), [lhs, rhs, sizes], place)
        }
        Some(Raggedness::Free { ragged, group }) => {
            dense(graph).and_then(|dense| choose_group(graph, dense, sizes, ragged, group))
        }
        _ => dense(graph),
    }
}

/// The left operand gets a first axis of groups. That is summed along with the right one's, or if
/// it has none, becomes a batch axis of both.
fn by_groups(
    module: &mut Module,
    builder: &mut Builder,
    ragged: &RaggedDot,
    [lhs, rhs, sizes]: [Value; 3],
) -> Result<Value> {
    let (graph, mut dot) = (&mut Graph { module, builder }, ragged.dot.clone());
    let (groups, bounds) = (graph.shape(sizes).count(), bounds(graph, sizes)?);
    let repeated = |source: Value, batch: &mut Axes, summed: &mut Axes| {
        batch.iter_mut().chain(summed).for_each(|axis| *axis += 1);
        let dims: Dims = [&[groups], graph.shape(source).dims()].concat().into();
        Repeated { source, axes: (1..dims.len()).collect(), dims }
    };
    let lhs = repeated(lhs, &mut dot.lhs_batch, &mut dot.lhs_contracting);
    let (rhs, paired, [left, right]) = match ragged.group_axis {
        Some(axis) => (
            Repeated::once(rhs, graph.shape(rhs)),
            axis,
            [&mut dot.lhs_contracting, &mut dot.rhs_contracting],
        ),
        None => (
            repeated(rhs, &mut dot.rhs_batch, &mut dot.rhs_contracting),
            0,
            [&mut dot.lhs_batch, &mut dot.rhs_batch],
        ),
    };
    left.insert(0, 0);
    right.insert(0, paired);
    dot_by_groups(module, builder, (&dot, [lhs, rhs]), [0, ragged.ragged_axis + 1], bounds)
}

/// Where each group starts, and where it ends.
fn bounds(graph: &mut Graph<'_>, sizes: Value) -> Result<[Value; 2]> {
    let sizes = graph.convert(sizes, S64)?;
    let ends = running_sums(graph, sizes)?;
    Ok([graph.binary(BinaryOp::Subtract, ends, sizes)?, ends])
}

/// Keeps, of a row's products with every group's matrix, that with its own.
fn choose_group(
    graph: &mut Graph<'_>,
    dense: Value,
    sizes: Value,
    ragged: usize,
    group: usize,
) -> Result<Value> {
    let own = within_groups(graph, dense, sizes, &(0..=ragged).collect::<Axes>(), group)?;
    let (one, groups) = (graph.number(own, 1.0), graph.shape(own).dims()[group]);
    let ones = graph.broadcast(one, &[groups], &[])?;
    graph.add(contract(group, graph.shape(own).element()), &[own, ones])
}

/// Repeats both operands for each group, along a new first axis, and batches over that.
fn sum_each_group(
    graph: &mut Graph<'_>,
    mut dot: Dot,
    [lhs, rhs, sizes]: [Value; 3],
    place: usize,
) -> Result<Value> {
    let groups = graph.shape(sizes).dims()[graph.shape(sizes).rank() - 1];
    let mut side = |operand: Value, batch: &mut Axes, summed: &mut Axes| {
        batch.iter_mut().chain(summed.iter_mut()).for_each(|axis| *axis += 1);
        let leading = [&batch[..], &summed[..=place]].concat();
        batch.insert(0, 0);
        let dims: Dims = [&[groups], graph.shape(operand).dims()].concat().into();
        let repeated = graph.broadcast(operand, &dims, &(1..dims.len()).collect::<Axes>())?;
        within_groups(graph, repeated, sizes, &leading, 0)
    };
    let lhs = side(lhs, &mut dot.lhs_batch, &mut dot.lhs_contracting)?;
    let rhs = side(rhs, &mut dot.rhs_batch, &mut dot.rhs_contracting)?;
    graph.add(Op::Dot(Box::new(dot)), &[lhs, rhs])
}

/// `x` with zeros where the index along the last of `axes` is outside the group that `group_axis`
/// counts. The sizes are one list for all, or a list for each index along the other `axes`.
fn within_groups(
    graph: &mut Graph<'_>,
    x: Value,
    sizes: Value,
    axes: &[usize],
    group_axis: usize,
) -> Result<Value> {
    let [starts, ends] = bounds(graph, sizes)?;
    let (outer, ragged) = (&axes[..axes.len() - 1], axes[axes.len() - 1]);
    let outer = if graph.shape(sizes).rank() == 1 { &[] } else { outer };
    let (shape, places) = (graph.shape(x).with_element(S64), [outer, &[group_axis]].concat());
    let index = graph.add(Op::Iota { shape: shape.clone(), axis: ragged }, &[])?;
    let mut test = |direction: Direction, bounds: Value| {
        let bounds = graph.broadcast(bounds, shape.dims(), &places)?;
        graph.compare(direction, index, bounds)
    };
    let (has_begun, goes_on) = (test(Direction::Ge, starts)?, test(Direction::Lt, ends)?);
    let is_inside = graph.binary(BinaryOp::And, has_begun, goes_on)?;
    let zero = graph.constant(Literal::integer(graph.shape(x).element(), 0));
    let zeros = graph.spread(zero, x)?;
    graph.select(is_inside, x, zeros)
}

/// The inclusive sums along the last axis, as a product with a triangle of ones.
fn running_sums(graph: &mut Graph<'_>, x: Value) -> Result<Value> {
    let last = graph.shape(x).rank() - 1;
    let square = Shape::new(S64, &[graph.shape(x).dims()[last]; 2]);
    let [rows, columns] =
        [0, 1].map(|axis| graph.add(Op::Iota { shape: square.clone(), axis }, &[]));
    let triangle = graph.compare(Direction::Le, rows?, columns?)?;
    let triangle = graph.convert(triangle, S64)?;
    graph.add(contract(last, S64), &[x, triangle])
}

/// The dot over one axis of the left operand and the first of the right.
fn contract(axis: usize, element: ElementType) -> Op {
    Op::Dot(Box::new(Dot {
        lhs_batch: Axes::new(),
        rhs_batch: Axes::new(),
        lhs_contracting: smallvec![axis],
        rhs_contracting: smallvec![0],
        element,
    }))
}
