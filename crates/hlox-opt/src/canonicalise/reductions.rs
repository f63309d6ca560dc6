//! Reductions: short ones unrolled, those across a concatenation split, and long ones blocked.

use std::ops::Range;

use hlox_ir::{
    Axes, Computation, ComputationId, Dims, ElementType, Monoid, Op, Order, Padding, Shape, Target,
    Value, ValueList, WindowAxis,
};

use super::Form;
use crate::rewriter::Rewriter;

/// The terms in a block along the last axis, which some dozens of lanes share.
const ROW_BLOCK: usize = 1 << 14;

/// The bounds on the terms in a block along another axis, which each lane adds one by one.
const COLUMN_BLOCK: (usize, usize) = (32, 512);

/// The fewest terms in such a block on a device that needs many folds. Each result of a block is
/// written and read again.
const MIN_ROWS_IN_CACHE: usize = 8;

/// The most results of blocks. The terms may never be in memory, and these would be.
const MAX_PARTIAL_RESULTS: usize = 1 << 22;

/// The most pieces that a reduction is split into.
const MAX_PIECES: usize = 8;

/// The most nodes that are searched for a concatenation.
const MAX_SEARCHED: usize = 32;

/// The longest rows that a tile can take apart by shuffles.
const MAX_SHORT_ROW: usize = 8;

/// The fewest such rows that repay a copy of the code for each column.
const MIN_SHORT_ROWS: usize = 256;

/// Whether a reduction is of many rows that are too short to fill a vector. Unrolled, it would
/// round a narrow float at each step.
pub(super) fn has_short_rows(
    shape: &Shape,
    axes: &[usize],
    monoid: Option<Monoid>,
    target: &Target,
) -> bool {
    let (element, &[axis]) = (shape.element(), axes) else { return false };
    let is_narrow = element.is_float() && element != element.accumulator();
    let rounds =
        monoid.is_some_and(|own| own.is_float_sum(element) || own.is_float_product(element));
    target.transposes_in_registers
        && shape.dims()[axis..].iter().product::<usize>() <= MAX_SHORT_ROW
        && shape.count() / shape.dims()[axis] >= MIN_SHORT_ROWS
        && !(is_narrow && rounds)
}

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
    seams.order();
    seams.dedup();
    let axis = seams.last()?.0;
    let cuts: Vec<_> =
        seams.iter().filter(|seam| seam.0 == axis).map(|seam| seam.1 as usize).collect();
    (cuts.len() < MAX_PIECES).then_some((axis, cuts))
}

/// How a long reduction is done in two stages. That gives threads independent work, in a way that
/// does not depend on how many there are.
#[derive(Clone, Copy)]
pub(crate) struct Blocking {
    /// A block spans the reduced axes after this one, and `width` of this one.
    axis: usize,
    width: usize,
}

impl Blocking {
    /// The blocks that suit a monoid, whose terms are spread over lanes.
    pub fn of(shape: &Shape, axes: &[usize], target: &Target) -> Option<Self> {
        let dims = shape.dims();
        let last = (0..dims.len()).rfind(|axis| axes.contains(axis) && dims[*axis] > 1)?;
        let block = match dims[last + 1..].iter().product() {
            1usize => ROW_BLOCK,
            columns => {
                let usual = (2 * ROW_BLOCK / columns).clamp(COLUMN_BLOCK.0, COLUMN_BLOCK.1);
                // Blocks that fit the first cache can join a rows fusion, which reads them anyway.
                let cached = target.caches.first / (columns * shape.element().bytes());
                let is_cached = target.min_parallel_folds > 0 && cached >= MIN_ROWS_IN_CACHE;
                if is_cached { usual.min(cached) } else { usual }
            }
        };
        Self::near(dims, axes, block.max(dims.iter().product::<usize>() / MAX_PARTIAL_RESULTS))
    }

    /// Blocks of about this many terms, if there would be more than four.
    pub fn near(dims: &[usize], axes: &[usize], block: usize) -> Option<Self> {
        if axes.iter().map(|&axis| dims[axis]).product::<usize>() <= 4 * block {
            return None;
        }
        let mut reduced =
            (0..dims.len()).rev().filter(|axis| axes.contains(axis) && dims[*axis] > 1);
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

/// A reduction in a split or blocked form. The partial results of a monoid are kept in the wide
/// type. Any other reducer must ignore its initial values.
pub(super) fn in_parts(
    b: &mut Rewriter,
    axes: &[usize],
    reducer: ComputationId,
    operands: &[Value],
    form: &Form,
    target: &Target,
) -> ValueList {
    let Some(monoid) = b.shared.module[reducer].as_monoid() else {
        let identities = &operands[operands.len() / 2..];
        return reduce_parts(b, axes, reducer, operands, identities, form, target);
    };
    let element = b.element_type(operands[0]);
    let wide = element.accumulator();
    let operands = [0, 1].map(|number| b.convert(operands[number], wide));
    let (reducer, identity) = (reducer_of(b, monoid, wide), b.constant(monoid.identity(wide)));
    let total = reduce_parts(b, axes, reducer, &operands, &[identity], form, target)[0];
    smallvec::smallvec![b.convert(total, element)]
}

fn reduce_parts(
    b: &mut Rewriter,
    axes: &[usize],
    reducer: ComputationId,
    operands: &[Value],
    identities: &[Value],
    form: &Form,
    target: &Target,
) -> ValueList {
    let (arrays, initials) = operands.split_at(identities.len());
    let reduce = |b: &mut Rewriter, axes: &[usize], arrays: &[Value], initials: &[Value]| {
        let operands = [arrays, initials].concat();
        super::add(b, Op::Reduce { axes: axes.into(), reducer }, &operands, target)
    };
    let slices = |b: &mut Rewriter, axis: usize, range: Range<usize>| -> ValueList {
        arrays.iter().map(|&array| b.slice_axis(array, axis, range.clone())).collect()
    };
    let mut dims = b.dims(arrays[0]);
    let parts = match *form {
        Form::Split { axis, ref cuts } => {
            let ends = [&[0], &cuts[..], &[dims[axis]]].concat();
            let piece = |ends: &[usize]| {
                let pieces = slices(b, axis, ends[0]..ends[1]);
                reduce(b, axes, &pieces, if ends[0] == 0 { initials } else { identities })
            };
            ends.windows(2).map(piece).collect()
        }
        Form::Blocked(Blocking { axis, width }) => {
            let (size, blocks) = (dims[axis], dims[axis] / width);
            let mut whole = slices(b, axis, 0..blocks * width);
            dims[axis] = width;
            dims.insert(axis, blocks);
            whole.iter_mut().for_each(|array| *array = b.reshape(*array, &dims));
            whole.extend_from_slice(identities);
            let within: Axes =
                axes.iter().filter(|&&other| other >= axis).map(|other| other + 1).collect();
            let across: Axes = axes.iter().copied().filter(|&other| other <= axis).collect();
            let partial = b.add_all(Op::Reduce { axes: within, reducer }, &whole);
            let mut parts = vec![reduce(b, &across, &partial, initials)];
            if blocks * width < size {
                let rest = slices(b, axis, blocks * width..size);
                parts.push(reduce(b, axes, &rest, identities));
            }
            parts
        }
        _ => unreachable!("no other form has parts"),
    };
    let dims = b.dims(parts[0][0]);
    let combine =
        |total: ValueList, part: ValueList| b.map(reducer, &[&total[..], &part].concat(), &dims);
    parts.into_iter().reduce(combine).expect("there is a part")
}

/// The scalar function that applies a monoid.
pub(super) fn reducer_of(b: &mut Rewriter, monoid: Monoid, element: ElementType) -> ComputationId {
    let shapes = [Shape::scalar(element), Shape::scalar(element)];
    let function =
        b.computation(monoid.0.name(), &shapes, |b, x| vec![b.binary(monoid.0, x[0], x[1])]);
    b.function(&function)
}
