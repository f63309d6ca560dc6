//! The forms of top-k. XLA's `ApproxTopK` is answered exactly.

use hlox_ir::{Axes, ComputationId, ConfigValue, Direction, ElementType, Op, SliceRange};
use hlox_ir::{Shape, Value, ValueList};

use super::attributes::Attributes;
use super::dynamic_calls::{DYNAMIC_APPROX_TOP_K, DYNAMIC_REDUCE_WINDOW};
use super::translate::Translation;
use crate::stablehlo::Result;
use crate::stablehlo::kind::OpKind;
use crate::stablehlo::program::{Attribute, Operation};

/// The op for the attributes of `chlo.top_k` or `mhlo.topk`.
pub fn top_k(attributes: Attributes<'_>) -> Result<Op> {
    let largest = attributes.optional("largest")?.unwrap_or(true);
    Ok(Op::TopK { k: attributes.required("k")?, largest })
}

/// The function that orders the elements, if an operation is an `ApproxTopK`, or that combines
/// them, if it reduces dynamic windows.
pub fn scalar_function<'p>(operation: &'p Operation<'p>) -> Result<Option<&'p str>> {
    const KEY: &str = "called_computations";
    let attributes = Attributes::of(operation);
    if operation.kind != OpKind::CustomCall
        || !matches!(
            attributes.required("call_target_name")?,
            "ApproxTopK" | DYNAMIC_APPROX_TOP_K | DYNAMIC_REDUCE_WINDOW
        )
    {
        return Ok(None);
    }
    match attributes.items(KEY)? {
        [Attribute::Name(name)] => Ok(Some(name)),
        _ => Err(attributes.wrong(KEY, "one function")),
    }
}

impl Translation<'_> {
    /// The operands are some arrays, and then a padding value for each, which is never needed.
    /// The results may be longer than the `k` that was asked for.
    pub fn exact_top_k(
        &mut self,
        comparator: ComputationId,
        results: &[Shape],
    ) -> Result<ValueList> {
        let dims = results.last().ok_or_else(|| self.invalid("must have a result"))?.dims();
        self.operands.truncate(self.operands.len() / 2);
        let axis = self.reduction_axis(dims.len())?;
        if let [values, indices] = self.operands[..]
            && self.counts_along(indices, axis)
            && let Some(largest) = self.prefers_largest(comparator)
        {
            let mut swap: Axes = (0..dims.len()).collect();
            swap.swap(axis, dims.len() - 1);
            let rows = self.graph.add(Op::Transpose(swap.clone()), &[values])?;
            let best = self.graph.add_all(Op::TopK { k: dims[axis], largest }, &[rows])?;
            return self.on_each(Op::Transpose(swap), &best);
        }
        let sorted = self.graph.add_all(Op::Sort { axis, comparator }, &self.operands)?;
        let ranges = dims.iter().map(|&limit| SliceRange { start: 0, limit, stride: 1 });
        self.on_each(Op::Slice(ranges.collect()), &sorted)
    }

    fn on_each(&mut self, op: Op, arrays: &[Value]) -> Result<ValueList> {
        arrays.iter().map(|&array| self.graph.add(op.clone(), &[array])).collect()
    }

    fn reduction_axis(&self, rank: usize) -> Result<usize> {
        let axis = match self.config()?.get("reduction_dim") {
            Some(ConfigValue::Numbers(axis)) if axis.shape().rank() == 0 => axis.integer_at(0),
            _ => None,
        };
        let axis = axis.and_then(|axis| usize::try_from(axis).ok()).filter(|&axis| axis < rank);
        axis.ok_or_else(|| self.attributes.wrong("reduction_dim", "an axis of the result"))
    }

    fn counts_along(&self, indices: Value, wanted: usize) -> bool {
        matches!(&self.graph.builder.node(indices).op,
            Op::Iota { shape, axis } if *axis == wanted && shape.element() == ElementType::S32)
    }

    /// The direction of a comparator that only compares the first array's elements.
    fn prefers_largest(&self, comparator: ComputationId) -> Option<bool> {
        let function = &self.graph.module[comparator];
        let root = function.node(*function.results().first()?);
        let is_plain = root.operands[..] == *function.parameters().get(..2)?;
        match root.op {
            Op::Compare(how) if is_plain && how.direction == Direction::Gt => Some(true),
            Op::Compare(how) if is_plain && how.direction == Direction::Lt => Some(false),
            _ => None,
        }
    }
}
