//! Shape inference, which is also where each op's constraints are checked.
//!
//! Every node passes through here, so nothing is formatted unless a constraint is broken.

/// Returns an "invalid" error with a formatted message unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Diagnostic::invalid(format!($($message)+)));
        }
    };
}

mod common;
mod composite;
mod contraction;
mod control;
mod custom_call;
mod devices;
mod elementwise;
mod indexing;
mod library;
mod movement;
mod reduction;
mod sizes;
mod window;

use smallvec::{SmallVec, smallvec};

use self::common::exactly;
use crate::{Check, Diagnostic, ElementType, Module, Op, Shape};

type Shapes = SmallVec<[Shape; 1]>;
type Result<T> = std::result::Result<T, Diagnostic>;

/// The shapes of an op's results, or the constraint that its operands and attributes break.
pub fn infer(module: &Module, op: &Op, operands: &[&Shape]) -> Result<SmallVec<[Shape; 1]>> {
    let checked = apply_rule(module, op, operands).and_then(|shapes| {
        shapes.iter().try_for_each(Shape::check_limits)?;
        Ok(shapes)
    });
    checked.map_err(|error| error.within(op.name()))
}

fn apply_rule(module: &Module, op: &Op, operands: &[&Shape]) -> Result<Shapes> {
    let one = |shape: Result<Shape>| shape.map(|shape| smallvec![shape]);
    match op {
        Op::Parameter { shape, .. } => one(exactly(operands).map(|[]| shape.clone())),
        Op::Constant(literal) => one(exactly(operands).map(|[]| literal.shape().clone())),
        Op::Iota { shape, axis } => one(movement::iota(exactly(operands)?, shape, *axis)),

        Op::Unary(function) => one(elementwise::unary(exactly(operands)?, *function)),
        Op::Binary(function) => one(elementwise::binary(exactly(operands)?, *function)),
        Op::Fma => one(elementwise::fma(exactly(operands)?)),
        Op::Compare(_) => one(elementwise::compare(exactly(operands)?)),
        Op::Select => one(elementwise::select(exactly(operands)?)),
        Op::Convert(to) => one(exactly(operands).map(|[x]| x.with_element(*to))),
        Op::BitcastConvert(to) => one(elementwise::bitcast_convert(exactly(operands)?, *to)),
        Op::ReducePrecision { exponent_bits, .. } => {
            one(elementwise::reduce_precision(exactly(operands)?, *exponent_bits))
        }

        Op::Broadcast { dims, axes } => one(movement::broadcast(exactly(operands)?, dims, axes)),
        Op::Reshape(dims) => one(movement::reshape(exactly(operands)?, dims)),
        Op::Transpose(permutation) => one(movement::transpose(exactly(operands)?, permutation)),
        Op::Reverse(axes) => one(movement::reverse(exactly(operands)?, axes)),
        Op::Slice(ranges) => one(movement::slice(exactly(operands)?, ranges)),
        Op::Concatenate(axis) => one(movement::concatenate(operands, *axis)),
        Op::Pad(padding) => one(movement::pad(exactly(operands)?, padding)),
        Op::Pack(dims) => one(movement::pack(operands, dims)),

        Op::DynamicSlice(sizes) => one(indexing::dynamic_slice(operands, sizes)),
        Op::DynamicUpdateSlice => one(indexing::dynamic_update_slice(operands)),
        Op::Gather(gather) => one(indexing::gather(exactly(operands)?, gather)),
        Op::Scatter { indexing, combiner } => {
            indexing::scatter(module, operands, indexing, *combiner)
        }
        Op::Extract { offset, span } => one(indexing::extract(operands, *offset, *span)),
        Op::Insert { offsets } => one(indexing::insert(operands, offsets)),

        Op::Reduce { axes, reducer } => reduction::reduce(module, operands, axes, *reducer),
        Op::ReduceWindow { window, reducer } => {
            reduction::reduce_window(module, operands, window, *reducer)
        }
        Op::Scan { axis, reducer, .. } => reduction::scan(module, operands, *axis, *reducer),
        Op::SelectAndScatter { window, select, scatter } => one(reduction::select_and_scatter(
            module,
            exactly(operands)?,
            window,
            [*select, *scatter],
        )),
        Op::Dot(dot) => one(contraction::dot(exactly(operands)?, dot)),
        Op::Convolution(convolution) => {
            one(contraction::convolution(exactly(operands)?, convolution))
        }

        Op::Sort { axis, comparator } => library::sort(module, operands, *axis, *comparator),
        Op::TopK { k, .. } => library::top_k(exactly(operands)?, *k),
        Op::Fft { kind, lengths } => one(library::fft(exactly(operands)?, *kind, lengths)),
        Op::Cholesky { .. } => one(library::cholesky(exactly(operands)?)),
        Op::Lu => library::lu(exactly(operands)?),
        Op::TriangularSolve(solve) => {
            one(library::triangular_solve(exactly(operands)?, solve.left_side))
        }

        Op::GetDimensionSize(axis) => one(sizes::get(exactly(operands)?, *axis)),
        Op::SetDimensionSize(axis) => one(sizes::set(exactly(operands)?, *axis)),
        Op::DynamicReshape { dims, bounded } => {
            one(sizes::dynamic_reshape(operands, dims, bounded))
        }

        Op::Composite(composite) => composite::composite(module, operands, composite),

        Op::DeviceNumber => one(exactly(operands).map(|[]| Shape::scalar(ElementType::S32))),
        Op::ReplicaId | Op::PartitionId => {
            one(exactly(operands).map(|[]| Shape::scalar(ElementType::U32)))
        }
        Op::Collective(collective) => devices::collective(module, operands, collective),
        Op::Permute(_) => Ok(common::cloned(operands)),
        Op::Exchange(exchange) => devices::exchange(operands, exchange),

        Op::Constrain(_) => one(exactly(operands).map(|[x]| x.clone())),
        Op::ShardingGroup(_) => exactly(operands).map(|[_]| Shapes::new()),
        Op::CustomPartitioning(custom) => devices::custom_partitioning(module, operands, custom),
        Op::Manual(manual) => devices::manual(module, operands, manual),
        Op::ToShard(sharding) => one(exactly(operands).and_then(|[x]| sharding.shard_shape(x))),
        Op::ToGlobal(sharding) => one(exactly(operands).and_then(|[x]| sharding.global_shape(x))),

        Op::Map(function) => one(control::map(module, operands, *function)),
        Op::Call(body) | Op::Fusion { body, .. } => control::call(module, operands, *body),
        Op::While { condition, body } => control::while_loop(module, operands, *condition, *body),
        Op::Conditional(branches) => control::conditional(module, operands, branches),
        Op::Each { count, body } => control::each(module, operands, *count, *body),
        Op::Barrier => Ok(common::cloned(operands)),
        Op::CustomCall(call) => custom_call::custom_call(operands, call),
        Op::Check(Check::Size(_)) => {
            let is_size = |size| common::scalar("size", size, ElementType::S64);
            exactly::<2>(operands)?.into_iter().try_for_each(is_size).map(|()| Shapes::new())
        }
        Op::Check(_) => {
            let [actual, expected] = exactly(operands)?;
            common::same_shape(actual, expected).map(|()| Shapes::new())
        }
    }
}
