//! Products of narrow numbers, on a target that multiplies several of them with one instruction.
//!
//! It reads a group of the left operand as one word, so the summed axis must be that operand's
//! last, in whole groups. Bytes must have the signs that the instruction takes. A target that
//! cannot multiply bytes takes them as 16-bit pairs. All this is exact, since integer sums wrap.

use hlox_ir::ElementType::{S8, S16, U8};
use hlox_ir::{
    Axes, BinaryOp, Computation, Convolution, Dot, ElementType, Monoid, Op, Order, Padding, Shape,
    Target, Value,
};

use super::reductions::reducer_of;
use crate::dots::{Side, from_sides, sides};
use crate::rewriter::Rewriter;

/// A copy that outgrows the caches costs each element about as much as this many multiplications.
const MIN_USES_OF_A_COPY: usize = 64;

// The side whose bytes may change their sign.
const FLIPPED_IN_DOT: usize = 1;
const FLIPPED_IN_CONVOLUTION: usize = 0;

fn types(graph: &Computation, operands: &[Value]) -> [ElementType; 2] {
    [0, 1].map(|side| graph.shape(operands[side]).element())
}

/// The types that an instruction takes in place of these, and its steps. If bytes must change their
/// sign, those of one side do.
fn arrangement(
    types: [ElementType; 2],
    flipped: usize,
    element: ElementType,
    target: &Target,
) -> Option<([ElementType; 2], usize)> {
    let mut changed = types;
    if let [S8 | U8, S8 | U8] = types {
        changed[flipped] = if types[flipped] == S8 { U8 } else { S8 };
    }
    let fits_16_bits = |own: &ElementType| own.is_integer() && own.bits() <= 8 || *own == S16;
    let pairs = types.iter().all(fits_16_bits).then_some([S16; 2]);
    let with_steps = |types| (types, target.product_group(types, element.accumulator()));
    [types, changed].into_iter().chain(pairs).map(with_steps).find(|&(_, steps)| steps > 1)
}

/// Whether one instruction could take several steps, once the operands are arranged for it.
pub(super) fn suit_convolution(
    graph: &Computation,
    convolution: &Convolution,
    operands: &[Value],
    target: &Target,
) -> bool {
    let element = convolution.element;
    element.is_integer()
        && summed_feature(convolution).is_some()
        && arrangement(types(graph, operands), FLIPPED_IN_CONVOLUTION, element, target).is_some()
}

/// Likewise, unless that needs a wider copy of a large operand, which few products would read.
pub(super) fn suit_dot(
    graph: &Computation,
    dot: &Dot,
    operands: &[Value],
    target: &Target,
) -> bool {
    let Some((wanted, _)) =
        arrangement(types(graph, operands), FLIPPED_IN_DOT, dot.element, target)
    else {
        return false;
    };
    let shapes = [0, 1].map(|side| graph.shape(operands[side]));
    let axes = sides(dot, shapes.map(Shape::rank));
    let widens_in_vain = |side: usize| {
        let uses: usize =
            axes[1 - side].free.iter().map(|&axis| shapes[1 - side].dims()[axis]).product();
        wanted[side].bytes() > shapes[side].element().bytes()
            && shapes[side].count() * wanted[side].bytes() > target.caches.shared
            && uses < MIN_USES_OF_A_COPY
    };
    !dot.lhs_contracting.is_empty() && !(0..2).any(widens_in_vain)
}

/// Whether the operands are as the instruction needs them, given the last summed axis on the left.
pub(super) fn are_arranged(
    graph: &Computation,
    operands: &[Value],
    summed: Option<usize>,
    element: ElementType,
    target: &Target,
) -> bool {
    let group = target.product_group(types(graph, operands), element.accumulator());
    let dims = graph.shape(operands[0]).dims();
    group > 1
        && summed.is_some_and(|axis| axis + 1 == dims.len() && dims[axis].is_multiple_of(group))
        && !matches!(graph.node(operands[0]).op, Op::Transpose(_))
}

/// The summed axis of a convolution's input, if every output feature reads all of it.
pub(super) fn summed_feature(convolution: &Convolution) -> Option<usize> {
    (convolution.feature_groups * convolution.batch_groups == 1)
        .then_some(convolution.input.feature)
}

/// The dot with its operands arranged.
pub(super) fn arranged(b: &mut Rewriter, dot: &Dot, operands: &[Value], target: &Target) -> Value {
    let (wanted, group) =
        arrangement(types(b, operands), FLIPPED_IN_DOT, dot.element, target).expect("it has one");
    let [left, right] = sides(dot, [0, 1].map(|side| b.shape(operands[side]).rank()));
    let [(mut lhs, _), (mut rhs, lost)] =
        [0, 1].map(|side| retyped(b, operands[side], wanted[side]));
    let correction = lost.map(|lost| (sums(b, operands[0], &left, dot.element, target), lost));

    let order = [&left.batch[..], &left.free, &left.summed].concat();
    let (batch, kept) = (left.batch.len(), order.len() - left.summed.len());
    lhs = b.add(Op::Transpose(order.as_slice().into()), &[lhs]);
    lhs = in_whole_groups(b, lhs, order.len() - 1, group);
    lhs = in_memory(b, lhs);
    rhs = in_whole_groups(b, rhs, right.summed[right.summed.len() - 1], group);
    let left = Side {
        batch: (0..batch).collect(),
        free: (batch..kept).collect(),
        summed: (kept..order.len()).collect(),
    };
    let result = b.add(Op::Dot(from_sides([left, right], dot.element)), &[lhs, rhs]);
    corrected(b, result, correction, &Axes::from_iter(0..kept))
}

/// The convolution with its operands arranged. Its padding is already in its input.
pub(super) fn arranged_convolution(
    b: &mut Rewriter,
    convolution: &Convolution,
    operands: &[Value],
    target: &Target,
) -> Value {
    let Convolution { input, kernel, output, element, .. } = convolution;
    let (wanted, group) = arrangement(types(b, operands), FLIPPED_IN_CONVOLUTION, *element, target)
        .expect("it has one");
    let [(mut lhs, lost), (mut rhs, _)] =
        [0, 1].map(|side| retyped(b, operands[side], wanted[side]));
    let summed = kernel.spatial.iter().copied().chain([kernel.feature]).collect();
    let side = Side { batch: Axes::new(), summed, free: smallvec::smallvec![kernel.batch] };
    let correction = lost.map(|lost| (sums(b, operands[1], &side, *element, target), lost));

    let order = [&[input.batch], &input.spatial[..], &[input.feature]].concat();
    let last = order.len() - 1;
    lhs = b.transpose(lhs, &order);
    lhs = in_whole_groups(b, lhs, last, group);
    lhs = in_memory(b, lhs);
    rhs = in_whole_groups(b, rhs, kernel.feature, group);
    let mut own = convolution.clone();
    (own.input.batch, own.input.spatial, own.input.feature) = (0, (1..last).collect(), last);
    let result = b.add(Op::Convolution(Box::new(own)), &[lhs, rhs]);
    corrected(b, result, correction, &[output.feature])
}

/// An operand in the type that the instruction takes, and what each element has lost by that.
fn retyped(b: &mut Rewriter, x: Value, to: ElementType) -> (Value, Option<i128>) {
    let lost = match (b.element_type(x), to) {
        (U8, S8) => 128,
        (S8, U8) => -128,
        _ => return (b.convert(x, to), None),
    };
    let bits = b.add(Op::BitcastConvert(U8), &[x]);
    let flipped = b.binary_with(BinaryOp::Xor, bits, 128);
    (b.add(Op::BitcastConvert(to), &[flipped]), Some(lost))
}

/// `x·y = x·(y - lost) + lost·Σx`, where the sums have these axes of the result.
fn corrected(b: &mut Rewriter, result: Value, by: Option<(Value, i128)>, axes: &[usize]) -> Value {
    let Some((sums, lost)) = by else { return result };
    let scaled = b.binary_with(BinaryOp::Multiply, sums, lost);
    let spread = b.broadcast(scaled, &b.dims(result), axes);
    b.binary(BinaryOp::Add, result, spread)
}

/// Keeps a product from reading through a transpose or a conversion, which have no whole words.
fn in_memory(b: &mut Rewriter, x: Value) -> Value {
    let is_view = matches!(b.op(x), Op::Transpose(_) | Op::Convert(_));
    if is_view { b.add(Op::Barrier, &[x]) } else { x }
}

/// The sums of an operand alone, with its batch axes and then its free ones.
fn sums(b: &mut Rewriter, x: Value, side: &Side, element: ElementType, target: &Target) -> Value {
    let (wide, zero) = (b.convert(x, element), b.integer(element, 0));
    let mut axes = side.summed.clone();
    axes.order();
    let reducer = reducer_of(b, Monoid(BinaryOp::Add), element);
    let sums = super::add(b, Op::Reduce { axes, reducer }, &[wide, zero], target)[0];
    b.add(Op::Transpose(side.order_after_sum()), &[sums])
}

fn in_whole_groups(b: &mut Rewriter, x: Value, axis: usize, group: usize) -> Value {
    let dims = b.dims(x);
    let mut padding = vec![Padding::default(); dims.len()];
    padding[axis].high = (dims[axis].next_multiple_of(group) - dims[axis]) as i64;
    let zero = b.integer(b.element_type(x), 0);
    b.add(Op::Pad(padding), &[x, zero])
}
