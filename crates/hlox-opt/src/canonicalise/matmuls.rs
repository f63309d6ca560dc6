//! Dots and convolutions.

use hlox_ir::{
    Axes, BinaryOp, Computation, Dims, Dot, ElementType, Monoid, Op, Order, Shape, Target, Value,
};

use smallvec::smallvec;

use super::Form;
use super::reductions::{Blocking, reducer_of};
use crate::dots::{Side, sides};
use crate::rewriter::Rewriter;

/// The most elements of a left operand that is widened whole. Up to here its copy stays in the
/// last cache, and is made only once.
const MAX_WIDENED: usize = 1 << 20;

/// The fewest columns of a matrix whose rows are worth reading in order.
const MIN_STREAMED_COLUMNS: usize = 128;

/// The most runs that a sum is cut into.
const MAX_RUNS: usize = 16;

/// The largest result that makes too few blocks, the shortest run of its sum, and the fewest runs.
const MAX_THIN_RESULT: usize = 1 << 13;
const MIN_THIN_RUN: usize = 1024;
const MIN_THIN_RUNS: usize = 4;

/// Quantised weights share a scale among this many rows, or a divisor of it. A run that holds whole
/// groups finds its scales without a division.
const SCALED_ROWS: usize = 128;

/// Whether the kernel of a product widens its left operand by itself, a block at a time.
pub(crate) fn is_widened_in_blocks(op: &Op, lhs: &Shape) -> bool {
    matches!(op, Op::Dot(_)) && lhs.count() > MAX_WIDENED
}

/// Whether a dot or a convolution reads each element of both operands more than once.
pub(crate) fn reuses_both(graph: &Computation, op: &Op, operands: &[Value]) -> bool {
    !matches!(op, Op::Dot(dot) if matrix_and_vector(graph, dot, operands).is_some())
}

/// If one operand of a dot has no free axis: the other operand and its axes, then that one.
fn matrix_and_vector(
    graph: &Computation,
    dot: &Dot,
    operands: &[Value],
) -> Option<[(Value, Side); 2]> {
    let [left, right] = sides(dot, [0, 1].map(|number| graph.shape(operands[number]).rank()));
    let is_vector = |value: Value, side: &Side| {
        side.free.iter().all(|&axis| graph.shape(value).dims()[axis] == 1)
    };
    if is_vector(operands[1], &right) {
        Some([(operands[0], left), (operands[1], right)])
    } else {
        is_vector(operands[0], &left).then_some([(operands[1], right), (operands[0], left)])
    }
}

/// The form of a matrix-vector product whose sums are long.
pub(super) fn matrix_vector_form(
    graph: &Computation,
    dot: &Dot,
    operands: &[Value],
    target: &Target,
) -> Option<Form> {
    let [(matrix, side), _] = matrix_and_vector(graph, dot, operands)?;
    let shape = graph.shape(matrix);
    Blocking::of(shape, &side.summed, target).filter(|_| dot.element != ElementType::Pred)?;
    let bytes = shape.count() * dot.element.accumulator().bytes();
    let (&[axis], true) = (&side.summed[..], target.has_cores && side.batch.is_empty()) else {
        return Some(Form::AsReduction);
    };
    let (rows, columns) = (shape.dims()[axis], shape.dims()[shape.rank() - 1]);
    if axis + 1 == shape.rank()
        || columns < MIN_STREAMED_COLUMNS
        || bytes <= 2 * target.caches.second
    {
        return Some(Form::AsReduction);
    }
    let most = (bytes / target.caches.second).min(MAX_RUNS);
    let groups = if rows.is_multiple_of(SCALED_ROWS) { rows / SCALED_ROWS } else { rows };
    (1..=most).rfind(|&runs| groups.is_multiple_of(runs)).map(Form::InRuns)
}

/// How many runs to cut the sum of a matmul into, if its result is too small to share out.
pub(super) fn runs_of_thin(
    graph: &Computation,
    dot: &Dot,
    operands: &[Value],
    target: &Target,
) -> Option<usize> {
    let ([lhs, rhs], &[axis]) =
        ([0, 1].map(|side| graph.shape(operands[side])), &dot.lhs_contracting[..])
    else {
        return None;
    };
    let depth = lhs.dims()[axis];
    let is_thin = (lhs.count() / depth).saturating_mul(rhs.count() / depth) <= MAX_THIN_RESULT;
    let is_plain = dot.lhs_batch.is_empty() && lhs.element() == dot.element.accumulator();
    let most = (depth / MIN_THIN_RUN).min(MAX_RUNS);
    (MIN_THIN_RUNS..=most)
        .rfind(|&runs| depth.is_multiple_of(runs))
        .filter(|_| target.has_cores && is_thin && is_plain)
}

/// A dot as one for each run of its summed axis. A thread then reads whole stretches of memory. A
/// matrix that multiplies a vector goes on the right, where its kernel streams it.
pub(super) fn in_runs(
    b: &mut Rewriter,
    dot: &Dot,
    operands: &[Value],
    runs: usize,
    target: &Target,
) -> Value {
    let mut sides = [(operands[0], dot.lhs_contracting[0]), (operands[1], dot.rhs_contracting[0])];
    if b.shape(operands[1]).count() == b.shape(operands[1]).dims()[sides[1].1] {
        sides.reverse();
    }
    let [lhs, rhs] = sides.map(|(operand, axis)| {
        let mut dims = b.dims(operand);
        dims[axis] /= runs;
        dims.insert(axis, runs);
        b.reshape(operand, &dims)
    });
    let (wide, [left, right]) = (dot.element.accumulator(), sides.map(|(_, axis)| axis));
    let each = Dot {
        lhs_batch: smallvec![left],
        rhs_batch: smallvec![right],
        lhs_contracting: smallvec![left + 1],
        rhs_contracting: smallvec![right + 1],
        element: wide,
    };
    let parts = b.add(Op::Dot(Box::new(each)), &[lhs, rhs]);
    let reduce =
        Op::Reduce { axes: smallvec![0], reducer: reducer_of(b, Monoid(BinaryOp::Add), wide) };
    let zero = b.integer(wide, 0);
    let sums = super::add(b, reduce, &[parts, zero], target)[0];
    let shape = b.infer(&Op::Dot(Box::new(dot.clone())), operands).remove(0);
    let sums = b.reshape(sums, shape.dims());
    b.convert(sums, dot.element)
}

/// A matrix-vector product as a multiplication in the matrix's own layout, and a sum.
pub(super) fn as_reduction(
    b: &mut Rewriter,
    dot: &Dot,
    operands: &[Value],
    target: &Target,
) -> Value {
    let [(matrix, in_matrix), (vector, in_vector)] =
        matrix_and_vector(b, dot, operands).expect("one is a vector");
    let (dims, wide) = (b.dims(matrix), dot.element.accumulator());
    let paired = |side: &Side| side.batch.iter().chain(&side.summed).copied().collect::<Axes>();
    let mut pairs: Vec<_> = paired(&in_vector).into_iter().zip(paired(&in_matrix)).collect();
    pairs.order();
    let axes: Axes = pairs.iter().map(|pair| pair.1).collect();
    let [matrix, vector] = [matrix, vector].map(|operand| b.convert(operand, wide));
    let vector = b.reshape(vector, &axes.iter().map(|&axis| dims[axis]).collect::<Dims>());
    let vector = b.broadcast(vector, &dims, &axes);
    let products = b.binary(BinaryOp::Multiply, matrix, vector);

    let reduce = Op::Reduce {
        axes: in_matrix.summed.clone(),
        reducer: reducer_of(b, Monoid(BinaryOp::Add), wide),
    };
    let zero = b.integer(wide, 0);
    let sums = super::add(b, reduce, &[products, zero], target)[0];
    let sums = b.add(Op::Transpose(in_matrix.order_after_sum()), &[sums]);
    let shape = b.infer(&Op::Dot(Box::new(dot.clone())), operands).remove(0);
    let sums = b.reshape(sums, shape.dims());
    b.convert(sums, dot.element)
}

/// A product whose left operand already has the type that it is summed in.
pub(super) fn widened(b: &mut Rewriter, op: Op, operands: &[Value]) -> Value {
    let wide = b.infer(&op, operands)[0].element().accumulator();
    let lhs = b.convert(operands[0], wide);
    b.add(op, &[lhs, operands[1]])
}
