//! Matmuls whose batch is the last axis in memory, as in `einsum("ikb,kjb->ijb")`.
//!
//! Each matrix then has one element in a cache line. Small ones are multiplied side by side, one
//! in each lane, as a sum of products of broadcasts. Large ones are first transposed.

use hlox_ir::{Axes, BinaryOp, Computation, Dims, Dot, Monoid, Op, Target, Value};

use super::reductions::reducer_of;
use crate::dots::{Side, from_sides, sides};
use crate::rewriter::Rewriter;

/// With a shorter batch, a line holds neighbours of the same matrix too.
const MIN_BATCH: usize = 16;

/// From so many rows and columns on, a matmul's tiles repay the transposes.
const MIN_TRANSPOSED: usize = 12;

/// For each operand, which batch axis is its last axis, if one is.
fn last_batches(graph: &Computation, sides: &[Side; 2], operands: &[Value]) -> [Option<usize>; 2] {
    [0, 1].map(|side| {
        let dims = graph.shape(operands[side]).dims();
        let last =
            dims.iter().rposition(|&size| size > 1).filter(|&last| dims[last] >= MIN_BATCH)?;
        sides[side].batch.iter().position(|&axis| axis == last)
    })
}

pub(super) fn applies(graph: &Computation, dot: &Dot, operands: &[Value], target: &Target) -> bool {
    let sides = sides(dot, [0, 1].map(|side| graph.shape(operands[side]).rank()));
    let is_matrix = |side: usize| {
        sides[side].free.iter().any(|&axis| graph.shape(operands[side]).dims()[axis] > 1)
    };
    target.has_cores
        && dot.element.real().is_float()
        && (0..2).all(is_matrix)
        && last_batches(graph, &sides, operands) != [None; 2]
}

pub(super) fn rewrite(b: &mut Rewriter, dot: &Dot, operands: &[Value], target: &Target) -> Value {
    let mut sides = sides(dot, [0, 1].map(|side| b.shape(operands[side]).rank()));
    let lasts = last_batches(b, &sides, operands);
    let width = |side: usize| {
        sides[side].free.iter().map(|&axis| b.dims(operands[side])[axis]).product::<usize>()
    };
    if lasts[0] == lasts[1] && width(0).min(width(1)) < MIN_TRANSPOSED {
        return side_by_side(b, dot, &sides, operands, lasts[0].unwrap_or_default(), target);
    }
    let mut moved = [operands[0], operands[1]];
    for side in (0..2).filter(|&side| lasts[side].is_some()) {
        let Side { batch, summed, free } = &mut sides[side];
        let mut groups = [batch, free, summed];
        groups[1..].rotate_left(side);
        let order: Axes = groups.iter().flat_map(|group| group.iter().copied()).collect();
        groups.into_iter().flatten().zip(0..).for_each(|(axis, place)| *axis = place);
        let transposed = b.transpose(moved[side], &order);
        // Otherwise the product would read through the transpose.
        moved[side] = b.add(Op::Barrier, &[transposed]);
    }
    let product = super::add(b, Op::Dot(from_sides(sides, dot.element)), &moved, target)[0];
    // Nor should it write through one, as the program moves the batch back.
    b.add(Op::Barrier, &[product])
}

/// The products have the result's axes, with the summed ones and then one batch axis at the end.
fn side_by_side(
    b: &mut Rewriter,
    dot: &Dot,
    sides: &[Side; 2],
    operands: &[Value],
    last: usize,
    target: &Target,
) -> Value {
    let (wide, batch) = (dot.element.accumulator(), sides[0].batch.len());
    let kept = batch + sides[0].free.len() + sides[1].free.len();
    let rank = kept + sides[0].summed.len();
    let place = |axis: usize| if axis == last { rank - 1 } else { axis - usize::from(axis > last) };
    let mut dims: Dims = smallvec::smallvec![1; rank];
    let places = [0, 1].map(|number| {
        let (side, sizes) = (&sides[number], b.dims(operands[number]));
        let first_free = batch + number * sides[0].free.len();
        let mut places: Axes = smallvec::smallvec![0; sizes.len()];
        for (axes, first) in [(&side.batch, 0), (&side.free, first_free), (&side.summed, kept)] {
            for (&axis, own) in axes.iter().zip((first..).map(place)) {
                (places[axis], dims[own]) = (own, sizes[axis]);
            }
        }
        places
    });
    let [x, y] = [0, 1].map(|side| {
        let factor = b.convert(operands[side], wide);
        b.broadcast(factor, &dims, &places[side])
    });
    let (products, zero) = (b.binary(BinaryOp::Multiply, x, y), b.integer(wide, 0));
    let reduce = Op::Reduce {
        axes: (kept - 1..rank - 1).collect(),
        reducer: reducer_of(b, Monoid(BinaryOp::Add), wide),
    };
    let sums = super::add(b, reduce, &[products, zero], target)[0];
    let sums = b.transpose(sums, &Axes::from_iter((0..kept).map(|axis| place(axis).min(kept - 1))));
    b.convert(sums, dot.element)
}
