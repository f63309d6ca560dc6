//! Regions as computations. A region may use values from outside, and a computation may not.

use hlox_ir::{
    Axes, Builder, Composite, ComputationId, Diagnostic, ElementType, Op, Order, ScanLoop, Shape,
    Value, ValueList,
};

use super::Importer;
use super::attributes::Attributes;
use super::fold::source;
use super::specialise::Given;
use crate::stablehlo::Result;
use crate::stablehlo::kind::OpKind;
use crate::stablehlo::program::{Operation, Region, ValueId};

/// Constants up to this size are repeated in a region, where the optimiser can see their values.
/// Larger ones are passed in, so that each is stored once.
const MAX_REPEATED_ELEMENTS: usize = 256;

/// What some regions use from outside.
struct Captures {
    /// The values of the source.
    values: Vec<ValueId>,
    /// Those of their arrays that are not repeated inside, and so become more parameters.
    passed: ValueList,
    /// The size of the largest constant that is repeated.
    max_repeated: usize,
}

impl<'p> Importer<'p> {
    /// Captured arrays become more carries, which the body returns unchanged.
    pub(super) fn while_loop(&mut self, operation: &'p Operation<'p>) -> Result<ValueList> {
        let [condition, body] = operation.regions.as_slice() else {
            return Err(Diagnostic::invalid("a while loop must have two regions"));
        };
        let captures = self.captures(&operation.regions, MAX_REPEATED_ELEMENTS);
        let given = self.carries(operation, body);
        let condition =
            self.computation("condition", condition, given.as_ref(), &captures, false)?;
        let body = self.computation("body", body, given.as_ref(), &captures, true)?;
        let mut carries = self.arrays(&operation.operands);
        let declared = carries.len();
        carries.extend(captures.passed);
        let mut results = self.add(Op::While { condition, body }, &carries)?;
        results.truncate(declared);
        for (number, known) in given.iter().flat_map(|given| &given.arrays).enumerate() {
            if known.elements.is_some() {
                results[number] = carries[number];
            }
        }
        Ok(results)
    }

    /// Captured arrays become the step's last arguments.
    pub(super) fn scan(&mut self, operation: &'p Operation<'p>) -> Result<ValueList> {
        let (attributes, operands) = (Attributes::of(operation), self.arrays(&operation.operands));
        let counts: Axes = attributes.required("operandSegmentSizes")?;
        let split = counts.first().and_then(|&inputs| operands.split_at_checked(inputs));
        let (Some((inputs, carries)), [region]) = (split, operation.regions.as_slice()) else {
            return Err(Diagnostic::invalid("a scan must have inputs, carries and one region"));
        };
        let axis = attributes.required("dimension")?;
        let size = inputs.first().and_then(|&x| self.builder.shape(x).dims().get(axis).copied());
        let length = size.or(attributes.optional("scan_dim_size")?);
        let length = length
            .ok_or_else(|| Diagnostic::invalid(format!("there is no axis {axis} to scan")))?;
        let captures = self.captures(&operation.regions, MAX_REPEATED_ELEMENTS);
        let step = self.computation("step", region, None, &captures, false)?;
        let (inputs, carries) = (inputs.len(), carries.len());
        let is_reversed = attributes.or_default("is_reverse")?;
        let scan = ScanLoop { step, inputs, carries, axis, length, is_reversed };
        self.add(Composite::Scan(scan).into(), &[operands, captures.passed].concat())
    }

    /// Captured arrays become each branch's arguments.
    pub(super) fn conditional(&mut self, operation: &'p Operation<'p>) -> Result<ValueList> {
        let mut operands = self.arrays(&operation.operands);
        let index = if operation.kind == OpKind::If { ElementType::Pred } else { ElementType::S32 };
        if !matches!(operands[..], [only] if *self.builder.shape(only) == Shape::scalar(index)) {
            let message = format!("`{}` must have one operand, of type {index}[]", operation.name);
            return Err(Diagnostic::invalid(message));
        }
        if let Some(branch) = self.taken_branch(operands[0], &operation.regions) {
            return self.block(branch).map(ValueList::from_vec);
        }
        let mut branches = Vec::new();
        for region in &operation.regions {
            let captures = self.captures(std::slice::from_ref(region), MAX_REPEATED_ELEMENTS);
            branches.push(self.computation("branch", region, None, &captures, false)?);
            operands.extend(captures.passed);
        }
        self.add(Op::Conditional(branches), &operands)
    }

    /// The regions of any other op. Their parameters are fixed, so they may capture only constants.
    pub(super) fn closed_regions(
        &mut self,
        operation: &'p Operation<'p>,
    ) -> Result<Vec<ComputationId>> {
        operation.regions.iter().map(|region| self.closed_region(operation, region, None)).collect()
    }

    pub(super) fn closed_region(
        &mut self,
        operation: &'p Operation<'p>,
        region: &'p Region<'p>,
        given: Option<&Given>,
    ) -> Result<ComputationId> {
        let captures = self.captures(std::slice::from_ref(region), usize::MAX);
        if let Some(&value) = captures.passed.first() {
            let name = operation.name;
            let message =
                format!("a region of `{name}` that captures a non-constant is not supported");
            let definition = self.builder.node(value).span;
            return Err(Diagnostic::unsupported(message).label(definition, "it uses this"));
        }
        self.computation("region", region, given, &captures, false)
    }

    fn captures(&self, regions: &'p [Region<'p>], max_repeated: usize) -> Captures {
        let mut values = Vec::new();
        for region in regions {
            let is_outer = |value: &&ValueId| value.0 < region.arguments.first;
            region.walk(&mut |operation| values.extend(operation.operands.iter().filter(is_outer)));
        }
        values.order();
        values.dedup();
        let mut passed = self.arrays(&values);
        passed.retain(|&mut value| !is_repeated(&self.builder, value, max_repeated));
        Captures { values, passed, max_repeated }
    }

    fn computation(
        &mut self,
        name: &str,
        region: &'p Region<'p>,
        given: Option<&Given>,
        captures: &Captures,
        returns_captures: bool,
    ) -> Result<ComputationId> {
        let outer = std::mem::replace(&mut self.builder, Builder::new(name));
        self.builder.span = outer.span;
        self.bind_parameters(region.arguments, given)?;
        let declared = self.builder.parameters().len();
        let outer_bindings = self.bind_captures(&outer, captures);
        let mut results = self.block(region)?;
        if returns_captures {
            results.extend(&self.builder.parameters()[declared..]);
        }
        for (value, binding) in captures.values.iter().zip(outer_bindings) {
            self.bindings[value.0 as usize] = binding;
        }
        let inner = std::mem::replace(&mut self.builder, outer);
        Ok(self.module.add(inner.finish(results)))
    }

    /// Binds captured values to arrays of the new computation, and returns their old bindings.
    fn bind_captures(&mut self, outer: &Builder, captures: &Captures) -> Vec<ValueList> {
        let Self { bindings, builder, .. } = self;
        let mut bring_in = |&value: &Value| {
            if is_repeated(outer, value, captures.max_repeated) {
                repeat(outer, value, builder)
            } else {
                builder.parameter(outer.shape(value).clone())
            }
        };
        let rebind = |value: &ValueId| {
            let binding = &mut bindings[value.0 as usize];
            let inner = binding.iter().map(&mut bring_in).collect();
            std::mem::replace(binding, inner)
        };
        captures.values.iter().map(rebind).collect()
    }
}

/// Whether a value is a constant of at most this size, or a broadcast of one.
fn is_repeated(builder: &Builder, value: Value, max_elements: usize) -> bool {
    let mut node = source(builder, value);
    if let Op::Broadcast { .. } = node.op {
        node = source(builder, node.operands[0]);
    }
    matches!(&node.op, Op::Constant(literal) if literal.shape().count() <= max_elements)
}

fn repeat(outer: &Builder, value: Value, inner: &mut Builder) -> Value {
    let node = source(outer, value);
    let operands: ValueList = node.operands.iter().map(|&x| repeat(outer, x, inner)).collect();
    inner.add_inferred(node.op.clone(), &operands, [outer.shape(value).clone()]).get(0)
}
