//! Reductions: short ones unrolled, those across a concatenation split, and long ones blocked.

use hlox_ir::{
    Axes, Builder, Computation, ComputationId, Dims, ElementType, Monoid, Op, Padding, Shape,
    Target, Value, ValueList, WindowAxis,
};

use super::Form;
use crate::rewriter::{Rewriter, unit_range};

/// The terms in a block along the last axis, which some dozens of lanes share.
const ROW_BLOCK: usize = 1 << 14;

/// The bounds on the terms in a block along another axis, which each lane adds one by one.
const COLUMN_BLOCK: (usize, usize) = (32, 512);

/// The most pieces that a reduction is split into.
const MAX_PIECES: usize = 8;

/// The most nodes that are searched for a concatenation.
const MAX_SEARCHED: usize = 32;

/// A reduction is a window that spans its axes.
pub(super) fn unrolled(
    b: &mut Rewriter,
    axes: &[usize],
    reducer: ComputationId,
    operands: &[Value],
) -> ValueList {
    let dims = b.dims(operands[0]);
    let size = |axis: usize| if axes.contains(&axis) { dims[axis] } else { 1 };
    let along =
        |axis| WindowAxis { size: size(axis), stride: 1, dilation: 1, padding: Padding::default() };
    let window: Vec<_> = (0..dims.len()).map(along).collect();
    let kept: Dims =
        (0..dims.len()).filter(|axis| !axes.contains(axis)).map(|axis| dims[axis]).collect();
    super::windows::unrolled(b, &window, reducer, operands)
        .into_iter()
        .map(|result| b.reshape(result, &kept))
        .collect()
}

/// One of `axes`, and where on it the concatenations and pads behind `value` change pieces.
pub(super) fn seams(
    graph: &Computation,
    value: Value,
    axes: &[usize],
) -> Option<(usize, Vec<usize>)> {
    let mut seams = Vec::new();
    let mut pending = vec![value];
    for _ in 0..MAX_SEARCHED {
        let Some(node) = pending.pop().map(|value| graph.node(value)) else { break };
        let size = |operand: Value, axis: usize| graph.shape(operand).dims()[axis] as i64;
        match &node.op {
            op if op.is_elementwise() => pending.extend(&node.operands),
            &Op::Concatenate(axis) => {
                let mut end = 0;
                for &operand in node.operands.iter().take(MAX_PIECES + 1) {
                    end += size(operand, axis);
                    seams.push((axis, end));
                }
            }
            Op::Pad(padding) => {
                let edges = |(axis, padding): (usize, &Padding)| {
                    [(axis, padding.low), (axis, size(value, axis) - padding.high)]
                };
                seams.extend(padding.iter().enumerate().flat_map(edges));
            }
            _ => {}
        }
    }
    let dims = graph.shape(value).dims();
    seams.retain(|&(axis, at)| axes.contains(&axis) && 0 < at && at < dims[axis] as i64);
    seams.sort_unstable();
    seams.dedup();
    let axis = seams.last()?.0;
    let cuts: Vec<_> =
        seams.iter().filter(|seam| seam.0 == axis).map(|seam| seam.1 as usize).collect();
    (cuts.len() < MAX_PIECES).then_some((axis, cuts))
}

/// How a long reduction is done in two stages. That bounds the error of a sum, and gives threads
/// independent work, in a way that does not depend on how many there are.
#[derive(Clone, Copy)]
pub(crate) struct Blocking {
    /// A block spans the reduced axes after this one, and `width` of this one.
    axis: usize,
    width: usize,
}

impl Blocking {
    pub fn of(dims: &[usize], axes: &[usize]) -> Option<Self> {
        let mut reduced =
            (0..dims.len()).rev().filter(|axis| axes.contains(axis) && dims[*axis] > 1).peekable();
        let columns: usize = dims[reduced.peek()? + 1..].iter().product();
        let block = if columns == 1 {
            ROW_BLOCK
        } else {
            (2 * ROW_BLOCK / columns).clamp(COLUMN_BLOCK.0, COLUMN_BLOCK.1)
        };
        if axes.iter().map(|&axis| dims[axis]).product::<usize>() <= 4 * block {
            return None;
        }
        let mut wanted = block;
        let axis = reduced.find(|&axis| {
            let is_too_long = dims[axis] > wanted;
            wanted /= if is_too_long { 1 } else { dims[axis] };
            is_too_long
        })?;
        let even =
            (wanted.div_ceil(2)..=2 * wanted).filter(|&width| dims[axis].is_multiple_of(width));
        Some(Self {
            axis,
            width: even.min_by_key(|width| width.abs_diff(wanted)).unwrap_or(wanted),
        })
    }
}

/// A reduction by a monoid in a split or blocked form. Partial results are kept in the wide type.
pub(super) fn in_parts(
    b: &mut Rewriter,
    axes: &[usize],
    reducer: ComputationId,
    operands: &[Value],
    form: &Form,
    target: &Target,
) -> Value {
    let monoid = b.shared.module[reducer].as_monoid().expect("only monoids have these forms");
    let element = b.element_type(operands[0]);
    let wide = element.accumulator();
    let [array, initial] = [0, 1].map(|number| b.convert(operands[number], wide));
    let reducer = reducer_of(b, monoid, wide);
    let identity = b.constant(monoid.identity(wide));
    let reduce = |b: &mut Rewriter, axes: &[usize], array: Value, initial: Value| {
        super::add(b, Op::Reduce { axes: axes.into(), reducer }, &[array, initial], target)[0]
    };
    let mut dims = b.dims(array);
    let parts = match *form {
        Form::Split { axis, ref cuts } => {
            let ends = [&[0], &cuts[..], &[dims[axis]]].concat();
            let mut initials = std::iter::once(initial);
            let piece = |ends: &[usize]| {
                let piece = slice(b, array, axis, ends[0], ends[1]);
                reduce(b, axes, piece, initials.next().unwrap_or(identity))
            };
            ends.windows(2).map(piece).collect()
        }
        Form::Blocked(Blocking { axis, width }) => {
            let (size, blocks) = (dims[axis], dims[axis] / width);
            let whole = slice(b, array, axis, 0, blocks * width);
            dims[axis] = width;
            dims.insert(axis, blocks);
            let whole = b.reshape(whole, &dims);
            let within: Axes =
                axes.iter().filter(|&&other| other >= axis).map(|other| other + 1).collect();
            let across: Axes = axes.iter().copied().filter(|&other| other <= axis).collect();
            let partial = b.add(Op::Reduce { axes: within, reducer }, &[whole, identity]);
            let mut parts = vec![reduce(b, &across, partial, initial)];
            if blocks * width < size {
                let rest = slice(b, array, axis, blocks * width, size);
                parts.push(reduce(b, axes, rest, identity));
            }
            parts
        }
        _ => unreachable!("no other form has parts"),
    };
    let total = parts[1..].iter().fold(parts[0], |total, &part| b.binary(monoid.0, total, part));
    b.convert(total, element)
}

pub(super) fn slice(
    b: &mut Rewriter,
    array: Value,
    axis: usize,
    start: usize,
    end: usize,
) -> Value {
    let mut ranges: Vec<_> =
        b.shape(array).dims().iter().map(|&size| unit_range(0, size)).collect();
    ranges[axis] = unit_range(start, end - start);
    b.add(Op::Slice(ranges), &[array])
}

/// The scalar function that applies a monoid.
pub(super) fn reducer_of(b: &mut Rewriter, monoid: Monoid, element: ElementType) -> ComputationId {
    let mut function = Builder::new(monoid.0.name());
    let operands = [(); 2].map(|()| function.parameter(Shape::scalar(element)));
    let result =
        function.add_inferred(Op::Binary(monoid.0), &operands, [Shape::scalar(element)]).get(0);
    let shared = &mut *b.shared;
    shared
        .functions
        .intern(&mut shared.module, &function.finish(vec![result]))
        .expect("it is scalar arithmetic")
}
