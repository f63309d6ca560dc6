//! Rules for ops that only rearrange elements. All are exact.
//!
//! They keep one form: a broadcast makes an array larger or reorders it, its operand has no axis
//! of size 1 and is neither a broadcast nor a transpose, and an iota has one axis.

use hlox_ir::{Axes, Dims, Literal, Op, Order, Shape, Value, ValueList};

use crate::rewriter::Rewriter;

/// The most slots of arithmetic that are copied to spare a transpose, which costs about as much.
const MAX_TRANSPOSED_COST: usize = 12;

/// An operand that is broadcast this many times over may be read in any order.
const SMALL_SHARE: usize = 8;

/// The operand and the axes of a broadcast whose operand has no axis of size 1.
pub(super) fn as_broadcast(b: &Rewriter, value: Value) -> Option<(Value, Axes)> {
    let Op::Broadcast { axes, .. } = b.op(value) else { return None };
    let source = b.operand(value, 0);
    (!b.shape(source).dims().contains(&1)).then(|| (source, axes.clone()))
}

/// The operand and the permutation of a transpose.
pub(super) fn as_transpose(b: &Rewriter, value: Value) -> Option<(Value, Axes)> {
    let Op::Transpose(permutation) = b.op(value) else { return None };
    Some((b.operand(value, 0), permutation.clone()))
}

/// `outer[inner[i]]` for each `i`.
pub(super) fn compose(outer: &[usize], inner: &[usize]) -> Axes {
    inner.iter().map(|&axis| outer[axis]).collect()
}

pub(super) fn inverse(permutation: &[usize]) -> Axes {
    let mut inverse = Axes::from_slice(permutation);
    permutation.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}

/// A constant whose elements are all the same is a broadcast of one of them.
pub(super) fn splat_constant(b: &mut Rewriter, literal: &Literal) -> Option<Value> {
    let (shape, bytes) = (literal.shape(), literal.bytes());
    let width = shape.element().bytes();
    b.shared.fold_budget?;
    if shape.rank() == 0 || bytes.is_empty() || bytes[width..] != bytes[..bytes.len() - width] {
        return None;
    }
    let scalar = b.constant(literal.element_at(0));
    Some(b.fill(scalar, shape.dims()))
}

/// A vector of integers that counts from 0 is an iota, which a kernel can index by without a gather.
pub(super) fn constant_as_iota(b: &mut Rewriter, literal: &Literal) -> Option<Value> {
    let shape = literal.shape();
    b.shared.fold_budget?;
    let counts = |at: usize| literal.integer_at(at) == Some(at as i128);
    (shape.rank() == 1 && shape.element().is_integer() && (0..shape.count()).all(counts))
        .then(|| b.add(Op::Iota { shape: shape.clone(), axis: 0 }, &[]))
}

/// An iota of several axes is a broadcast of an iota of one.
pub(super) fn iota_as_broadcast(b: &mut Rewriter, shape: &Shape, axis: usize) -> Option<Value> {
    let size = shape.dims()[axis];
    if size == 1 {
        return Some(b.full(shape, 0));
    }
    (shape.rank() > 1).then(|| {
        let line = b.add(Op::Iota { shape: Shape::new(shape.element(), &[size]), axis: 0 }, &[]);
        b.broadcast(line, shape.dims(), &[axis])
    })
}

pub(super) fn broadcast(
    b: &mut Rewriter,
    x: Value,
    dims: &[usize],
    axes: &[usize],
) -> Option<Value> {
    if b.shape(x).dims() == dims && axes.is_sorted() {
        return b.fire("broadcast_to_itself", |_| Some(x));
    }
    first_of!(b:
        broadcast_of_unit_axes(x, dims, axes),
        broadcast_of_view(x, dims, axes),
        broadcast_as_reshape(x, dims, axes),
    )
}

fn broadcast_of_unit_axes(
    b: &mut Rewriter,
    x: Value,
    dims: &[usize],
    axes: &[usize],
) -> Option<Value> {
    b.shape(x).dims().contains(&1).then(|| {
        let pairs = b.shape(x).dims().iter().copied().zip(axes.iter().copied());
        let (sizes, axes): (Dims, Axes) = pairs.filter(|&(size, _)| size != 1).unzip();
        let squeezed = b.reshape(x, &sizes);
        b.broadcast(squeezed, dims, &axes)
    })
}

/// A broadcast of a broadcast, or of a transpose, is one broadcast.
fn broadcast_of_view(b: &mut Rewriter, x: Value, dims: &[usize], axes: &[usize]) -> Option<Value> {
    let undone = || as_transpose(b, x).map(|(source, permutation)| (source, inverse(&permutation)));
    let (source, inner) = as_broadcast(b, x).or_else(undone)?;
    Some(b.broadcast(source, dims, &compose(axes, &inner)))
}

/// A scalar stays a broadcast, which is how other rules know that an array is uniform.
fn broadcast_as_reshape(
    b: &mut Rewriter,
    x: Value,
    dims: &[usize],
    axes: &[usize],
) -> Option<Value> {
    let adds_unit_axes = b.shape(x).count() == dims.iter().product::<usize>() && axes.is_sorted();
    (adds_unit_axes && !axes.is_empty()).then(|| b.reshape(x, dims))
}

pub(super) fn reshape(b: &mut Rewriter, x: Value, shape: &Shape) -> Option<Value> {
    let dims = shape.dims();
    if b.shape(x) == shape {
        b.fire("reshape_to_itself", |_| Some(x))
    } else if b.shape(x).rank() == 0 {
        b.fire("reshape_of_scalar", |b| Some(b.fill(x, dims)))
    } else if let Some(literal) = b.literal(x).map(|known| known.reinterpret(shape.clone())) {
        b.fire("reshape_of_constant", |b| Some(b.constant(literal)))
    } else if let Op::Reshape(_) = b.op(x) {
        b.fire("reshape_of_reshape", |b| Some(b.reshape(b.operand(x, 0), dims)))
    } else {
        first_of!(b: reshape_of_broadcast(x, shape))
    }
}

/// `reshape(broadcast(x))` is a broadcast of `x`, if each axis of `x` comes through whole.
fn reshape_of_broadcast(b: &mut Rewriter, value: Value, shape: &Shape) -> Option<Value> {
    let (source, axes) = as_broadcast(b, value)?;
    let before = b.shape(value);
    let (old_strides, new_strides) = (before.strides(), shape.strides());
    let same_axis = |&old: &usize| {
        let wanted = (before.dims()[old], old_strides[old]);
        (0..shape.rank()).find(|&new| (shape.dims()[new], new_strides[new]) == wanted)
    };
    let axes = axes.iter().map(same_axis).collect::<Option<Axes>>()?;
    Some(b.broadcast(source, shape.dims(), &axes))
}

pub(super) fn transpose(
    b: &mut Rewriter,
    x: Value,
    permutation: &[usize],
    shape: &Shape,
) -> Option<Value> {
    if permutation.iter().filter(|&&axis| b.shape(x).dims()[axis] != 1).is_sorted() {
        return b.fire("transpose_as_reshape", |b| Some(b.reshape(x, shape.dims())));
    }
    if let Some((source, inner)) = as_transpose(b, x) {
        let both = compose(&inner, permutation);
        return b.fire("transpose_of_transpose", |b| Some(b.transpose(source, &both)));
    }
    let Some((source, axes)) = as_broadcast(b, x) else {
        return first_of!(b: transpose_of_arithmetic(x, permutation));
    };
    let axes = compose(&inverse(permutation), &axes);
    b.fire("transpose_of_broadcast", |b| Some(b.broadcast(source, shape.dims(), &axes)))
}

/// `transpose(f(transpose(x), broadcast(y)))` is `f(x, broadcast(y))` for a cheap elementwise `f`,
/// if the transposes undo each other.
fn transpose_of_arithmetic(b: &mut Rewriter, x: Value, permutation: &[usize]) -> Option<Value> {
    let (mut pending, mut members, mut cost) = (vec![x], Vec::new(), 0);
    let keeps_last = |order: &[usize], dims: &[usize]| {
        let is_long = |axis: &usize| dims[*axis] > 1;
        order.iter().copied().rfind(is_long) == (0..dims.len()).rfind(is_long)
    };
    while let Some(value) = pending.pop() {
        let node = b.node(value);
        let source = || b.shape(node.operands[0]);
        match &node.op {
            _ if members.contains(&value) => continue,
            op if op.is_elementwise() => {
                cost += op.cost().vector.max(1);
                pending.extend(&node.operands);
            }
            Op::Transpose(inner) if keeps_last(&compose(inner, permutation), source().dims()) => {}
            Op::Broadcast { axes, .. } => {
                let places = compose(&inverse(permutation), axes);
                let is_small = SMALL_SHARE * source().count() <= b.shape(x).count();
                (is_small || places.iter().max() == places.last()).then_some(())?;
            }
            _ => return None,
        }
        (cost <= MAX_TRANSPOSED_COST).then(|| members.push(value))?;
    }
    members.order();
    let mut copies = Vec::with_capacity(members.len());
    for &member in &members {
        let node = b.node(member).clone();
        let copy_of = |operand: &Value| copies[members.partition_point(|own| own < operand)];
        copies.push(match node.op.is_elementwise() {
            true => b.add(node.op, &node.operands.iter().map(copy_of).collect::<ValueList>()),
            false => b.transpose(member, permutation),
        });
    }
    copies.pop()
}

/// Reversing an axis twice changes nothing.
pub(super) fn reverse_of_reverse(b: &mut Rewriter, x: Value, axes: &[usize]) -> Option<Value> {
    let Op::Reverse(inner) = b.op(x) else { return None };
    let once = (0..b.shape(x).rank()).filter(|axis| inner.contains(axis) != axes.contains(axis));
    Some(b.add(Op::Reverse(once.collect()), &[b.operand(x, 0)]))
}

/// Nor does reversing one along which elements repeat.
pub(super) fn reverse_of_repeats(b: &mut Rewriter, x: Value, axes: &[usize]) -> Option<Value> {
    let (rank, dims) = (b.shape(x).rank(), b.dims(x));
    let varying = as_broadcast(b, x).map_or_else(|| (0..rank).collect(), |(_, axes)| axes);
    let matters = |axis: &usize| dims[*axis] > 1 && varying.contains(axis);
    match axes.iter().copied().filter(matters).collect::<Axes>() {
        kept if kept.is_empty() => Some(x),
        kept => (kept.len() < axes.len()).then(|| b.add(Op::Reverse(kept), &[x])),
    }
}
