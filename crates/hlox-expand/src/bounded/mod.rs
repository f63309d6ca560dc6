//! Makes a program with bounded shapes static.
//!
//! Each array is stored at its bounds, and the real size of each bounded axis travels beside it as
//! an `s64` scalar. The padding holds anything at all, so an op that could carry it into a result
//! first fills it with something harmless. This file walks computations and handles control flow.

mod chunks;
mod contraction;
mod indexing;
mod movement;
mod reduction;
mod reshape;
mod rules;
mod sizes;

use hlox_ir::{
    Axes, Builder, Computation, ComputationId, Diagnostic, ElementType, Graph, Module, Node, Op,
    Order, Port, Shape, Signature, Value, ValueList,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Result;

/// The most nodes that repeating functions may add to a program.
const MAX_ADDED_NODES: usize = 1 << 21;

/// For each axis, its size if it is bounded. That is never negative, and never past the bound.
type Sizes = SmallVec<[Option<Value>; 4]>;

/// An array at its bounds.
#[derive(Clone)]
struct Padded {
    value: Value,
    sizes: Sizes,
}

/// The bounded axes of each array in a list.
type Pattern = Vec<Axes>;

/// A computation, the pattern of its parameters, and axes that its results must give sizes for.
type Request = (ComputationId, Pattern, Pattern);

struct Padder<'m> {
    source: &'m Module,
    module: Module,
    builder: Builder,
    /// The computation that meets each request, and the pattern of its results.
    instances: FxHashMap<Request, (ComputationId, Pattern)>,
    nodes_left: usize,
}

/// Gives the entry a parameter for each bounded axis of its parameters, after all the arrays, and
/// likewise a result. The ports of the results learn which of their axes are bounded.
pub fn pad(source: Module, signature: &mut Signature) -> Result<Module> {
    let nodes = || source.computations().iter().flat_map(Computation::nodes);
    let is_about_sizes = |node: &Node| {
        matches!(
            node.op,
            Op::GetDimensionSize(_) | Op::SetDimensionSize(_) | Op::DynamicReshape { .. }
        )
    };
    let is_static = |port: &Port| port.bounded.is_empty();
    if signature.parameters.iter().all(is_static) && !nodes().any(is_about_sizes) {
        return Ok(source);
    }
    let entry = source.entry();
    let mut padder = Padder {
        source: &source,
        module: Module::new(&source.name),
        builder: Builder::new(entry.name()),
        instances: FxHashMap::default(),
        nodes_left: nodes().count() + MAX_ADDED_NODES,
    };
    let arrays = signature.parameters.iter().filter(|port| !port.is_token);
    let results = padder.entry(&arrays.map(|port| port.bounded.clone()).collect())?;
    let ports = signature.results.iter_mut().filter(|port| !port.is_token);
    let pattern = pattern_of(&results);
    ports.zip(&pattern).for_each(|(port, axes)| port.bounded = axes.clone());
    let values = padder.flatten(&results, &pattern);
    let Padder { mut module, builder, .. } = padder;
    module.add(builder.finish(values.into_vec()));
    Ok(module)
}

impl Padded {
    fn bounded_axes(&self) -> Axes {
        (0..self.sizes.len()).filter(|&axis| self.sizes[axis].is_some()).collect()
    }

    fn is_static(&self) -> bool {
        self.sizes.iter().all(Option::is_none)
    }
}

fn values_of(arrays: &[Padded]) -> ValueList {
    arrays.iter().map(|array| array.value).collect()
}

fn pattern_of(arrays: &[Padded]) -> Pattern {
    arrays.iter().map(Padded::bounded_axes).collect()
}

/// The axes that are bounded in either pattern. The second may be shorter.
fn union(mut pattern: Pattern, other: &Pattern) -> Pattern {
    for (axes, more) in pattern.iter_mut().zip(other) {
        axes.extend_from_slice(more);
        axes.order();
        axes.dedup();
    }
    pattern
}

impl<'m> Padder<'m> {
    fn graph(&mut self) -> Graph<'_> {
        Graph { module: &self.module, builder: &mut self.builder }
    }

    fn shape(&self, value: Value) -> Shape {
        self.builder.shape(value).clone()
    }

    fn fixed(&self, value: Value) -> Padded {
        Padded { value, sizes: smallvec::smallvec![None; self.builder.shape(value).rank()] }
    }

    /// Builds another computation, from which `build` returns some values.
    fn nested(
        &mut self,
        name: &str,
        build: impl FnOnce(&mut Self, &Computation) -> Result<ValueList>,
    ) -> Result<ComputationId> {
        let outer = std::mem::replace(&mut self.builder, Builder::new(name));
        self.builder.span = outer.span;
        let results = build(self, &outer)?;
        let inner = std::mem::replace(&mut self.builder, outer);
        Ok(self.module.add(inner.finish(results.into_vec())))
    }

    fn entry(&mut self, pattern: &Pattern) -> Result<Vec<Padded>> {
        let entry = self.source.entry();
        let mut parameters = self.parameters(entry, pattern);
        // The caller has checked the sizes, unless it runs a dump of this very pass.
        for parameter in &mut parameters {
            for axis in parameter.bounded_axes() {
                let (size, bound) = (self.size(parameter, axis), self.bound(parameter, axis));
                parameter.sizes[axis] = Some(self.clamped(size, bound)?);
            }
        }
        let results = self.block(entry, parameters)?;
        results.into_iter().map(|result| self.computed_by_rows(result)).collect()
    }

    fn parameters(&mut self, computation: &Computation, pattern: &Pattern) -> Vec<Padded> {
        let sizes = pattern.iter().flatten().map(|_| Shape::scalar(ElementType::S64));
        let shapes = computation.parameter_shapes().cloned().chain(sizes);
        let values: ValueList = shapes.map(|shape| self.builder.parameter(shape)).collect();
        self.unflatten(&values, pattern)
    }

    /// The arrays, and then the sizes of the axes in the pattern.
    fn flatten(&mut self, arrays: &[Padded], pattern: &Pattern) -> ValueList {
        let mut values = values_of(arrays);
        for (array, axes) in arrays.iter().zip(pattern) {
            values.extend(axes.iter().map(|&axis| self.size(array, axis)));
        }
        values
    }

    fn unflatten(&self, values: &[Value], pattern: &Pattern) -> Vec<Padded> {
        let (arrays, sizes) = values.split_at(pattern.len());
        let mut sizes = sizes.iter().copied();
        let attach = |(&value, axes): (&Value, &Axes)| {
            let mut array = self.fixed(value);
            axes.iter().for_each(|&axis| array.sizes[axis] = sizes.next());
            array
        };
        arrays.iter().zip(pattern).map(attach).collect()
    }

    /// Adds the nodes of a computation to the one that is being built.
    fn block(&mut self, block: &'m Computation, arguments: Vec<Padded>) -> Result<Vec<Padded>> {
        self.nodes_left = self.nodes_left.checked_sub(block.nodes().len()).ok_or_else(|| {
            Diagnostic::limit("the functions of this program repeat into more than 2^21 nodes")
        })?;
        let mut arrays: Vec<Padded> = Vec::with_capacity(block.value_count());
        for node in block.nodes() {
            self.builder.span = node.span;
            let operands: Vec<_> =
                node.operands.iter().map(|x| arrays[x.index()].clone()).collect();
            let results = match &node.op {
                Op::Parameter { number, .. } => Ok(vec![arguments[*number].clone()]),
                // Inlining lets a loop that stops early take in the ops before it.
                Op::Call(body) | Op::Fusion { body, .. } => {
                    self.block(&self.source[*body], operands)
                }
                Op::While { condition, body } => self.while_loop(*condition, *body, &operands),
                Op::Conditional(branches) => self.conditional(branches, &operands),
                op => self.with_new_callees(op).and_then(|op| self.apply(op, &operands)),
            };
            arrays.extend(results.map_err(|error| error.at(node.span))?);
        }
        Ok(block.results().iter().map(|result| arrays[result.index()].clone()).collect())
    }

    fn instance(&mut self, request: Request) -> Result<(ComputationId, Pattern)> {
        if let Some(known) = self.instances.get(&request) {
            return Ok(known.clone());
        }
        let (source, mut pattern) = (&self.source[request.0], Pattern::new());
        let id = self.nested(source.name(), |padder, _| {
            let parameters = padder.parameters(source, &request.1);
            let results = padder.block(source, parameters)?;
            pattern = union(pattern_of(&results), &request.2);
            Ok(padder.flatten(&results, &pattern))
        })?;
        self.instances.insert(request, (id, pattern.clone()));
        Ok((id, pattern))
    }

    /// For an op whose callees take scalars, and so no sizes.
    fn with_new_callees(&mut self, op: &Op) -> Result<Op> {
        let mut callees = FxHashMap::default();
        for id in op.callees() {
            let scalars = vec![Axes::new(); self.source[id].parameters().len()];
            callees.insert(id, self.instance((id, scalars, Pattern::new()))?.0);
        }
        let mut op = op.clone();
        op.map_callees(|id| callees[&id]);
        Ok(op)
    }

    /// An axis of a carry is bounded if it is so on any trip.
    fn while_loop(
        &mut self,
        condition: ComputationId,
        body: ComputationId,
        carries: &[Padded],
    ) -> Result<Vec<Padded>> {
        let mut pattern = pattern_of(carries);
        let body = loop {
            match self.instance((body, pattern.clone(), pattern.clone()))? {
                (body, next) if next == pattern => break body,
                (_, next) => pattern = next,
            }
        };
        let (condition, _) = self.instance((condition, pattern.clone(), Pattern::new()))?;
        let operands = self.flatten(carries, &pattern);
        let results = self.graph().add_all(Op::While { condition, body }, &operands)?;
        Ok(self.unflatten(&results, &pattern))
    }

    /// An axis of a result is bounded if it is so in any branch.
    fn conditional(&mut self, branches: &[ComputationId], all: &[Padded]) -> Result<Vec<Padded>> {
        let (mut operands, mut rest) = (values_of(&all[..1]), &all[1..]);
        let (mut requests, mut pattern) = (Vec::new(), Pattern::new());
        for &branch in branches {
            let arguments;
            (arguments, rest) = rest.split_at(self.source[branch].parameters().len());
            let taken = pattern_of(arguments);
            operands.extend(self.flatten(arguments, &taken));
            pattern = union(self.instance((branch, taken.clone(), Pattern::new()))?.1, &pattern);
            requests.push((branch, taken));
        }
        let instance = |(branch, taken)| Ok(self.instance((branch, taken, pattern.clone()))?.0);
        let branches = requests.into_iter().map(instance).collect::<Result<_>>()?;
        let results = self.graph().add_all(Op::Conditional(branches), &operands)?;
        Ok(self.unflatten(&results, &pattern))
    }
}
