//! Packs weights once: constants now, a loop's before it, and arguments when they are first seen.
//!
//! A matmul reads its right operand a panel of columns at a time. The packed form has each panel
//! in one piece, and the product reads it through views that undo that, so its kernel has nothing
//! left to pack:
//!
//! ```text
//! packed = transpose(reshape(w, [512,4,64]), [1,0,2])     made once, as f32[4,512,64]
//! y = dot(x, reshape(transpose(packed, [1,0,2]), [512,256]))
//! ```

use hlox_ir::{
    Axes, Builder, Computation, ComputationId, Diagnostic, Dims, Graph, Literal, Module, Node,
    NodeId, Op, Packing, Target, Value, ValueList,
};
use rustc_hash::FxHashMap;

use crate::dce::dce;
use crate::dots::sides;

type Result<T> = std::result::Result<T, Diagnostic>;

/// A product with no more rows gains too little from a packed copy to repay its memory.
const MAX_UNPACKED_ROWS: usize = 16;

/// With more rows, packing takes too little of a product's time to repay a copy across a loop.
const MAX_ROWS_IN_LOOPS: usize = 1024;

/// The most bytes of such copies.
const LOOP_BUDGET: usize = 256 << 20;

/// An argument's number, and a packed form of it that the program takes after all others.
pub type PackedArgument = (usize, Packing);

/// How long an array stays the same.
#[derive(Clone, Copy, Default)]
struct Lifetime {
    /// The number of loops around its reader that never change it.
    loops: usize,
    /// Whether it outlives the run.
    is_kept: bool,
}

/// An optimised module that reads packed weights, unless it has none. `keeps` says which arguments
/// will keep their packed forms.
///
/// # Errors
/// Only on a fault of hlox's own.
pub fn pack_weights(
    source: &Module,
    target: &Target,
    keeps: impl Fn(usize) -> bool,
) -> Result<Option<(Module, Vec<PackedArgument>)>> {
    if !target.has_cores || !source.ops().any(|op| matches!(op, Op::Dot(_) | Op::Convolution(_))) {
        return Ok(None);
    }
    let (lifetimes, mut choices, mut budget) =
        (lifetimes(source, keeps), FxHashMap::default(), LOOP_BUDGET);
    for (index, graph) in source.computations().iter().enumerate() {
        for (position, node) in graph.nodes().iter().enumerate() {
            let choice = choose(graph, node, &lifetimes[index], &mut budget, target);
            choices.extend(choice.map(|packing| ((index, position), packing)));
        }
    }
    if choices.is_empty() {
        return Ok(None);
    }

    let _inside = tracing::debug_span!("pack weights").entered();
    let mut module = Module::new(&source.name);
    let mut copies: Vec<(ComputationId, Vec<PackedArgument>)> = Vec::new();
    for (index, graph) in source.computations().iter().enumerate() {
        let mut packer = Packer::new(graph, &lifetimes[index]);
        for (position, node) in graph.nodes().iter().enumerate() {
            packer
                .copy(&mut module, &copies, NodeId::new(position), choices.get(&(index, position)))
                .map_err(|error| error.at(node.span))?;
        }
        let mut results = Vec::from_iter(graph.results().iter().map(|x| packer.values[x.index()]));
        if index != source.entry_id().index() {
            results.extend(&packer.builder.parameters()[graph.parameters().len()..]);
        }
        copies.push((module.add(packer.builder.finish(results)), packer.wanted));
    }
    Ok(copies.pop().map(|(_, arguments)| (dce(&module), arguments)))
}

/// That of each parameter of each computation.
fn lifetimes(module: &Module, keeps: impl Fn(usize) -> bool) -> Vec<Vec<Lifetime>> {
    let of_graph = |graph: &Computation| vec![Lifetime::default(); graph.parameters().len()];
    let mut all = Vec::from_iter(module.computations().iter().map(of_graph));
    for (number, own) in all[module.entry_id().index()].iter_mut().enumerate() {
        own.is_kept = keeps(number);
    }
    for (index, graph) in module.computations().iter().enumerate().rev() {
        for node in graph.nodes() {
            let Op::While { body, .. } = node.op else { continue };
            let is_invariant =
                |&n: &usize| module[body].results()[n] == module[body].parameters()[n];
            for number in (0..node.operands.len()).filter(is_invariant) {
                let outer = lifetime(graph, node.operands[number], &all[index]);
                all[body.index()][number] = Lifetime { loops: outer.loops + 1, ..outer };
            }
        }
    }
    all
}

fn lifetime(graph: &Computation, value: Value, parameters: &[Lifetime]) -> Lifetime {
    match graph.node(value).op {
        Op::Parameter { number, .. } => parameters[number],
        ref op => Lifetime { loops: 0, is_kept: matches!(op, Op::Constant(_)) },
    }
}

/// The views between an array and a product's right operand, which is one stretch of it, and then
/// the array.
fn views(graph: &Computation, product: &Node) -> ValueList {
    let source = |&value: &Value| {
        let node = graph.node(value);
        let dims = graph.shape(value).dims();
        let is_stretch = match node.op {
            Op::Reshape(_) => true,
            Op::DynamicSlice(_) => {
                let leading = dims.iter().take_while(|&&size| size == 1).count();
                dims[leading..] == graph.shape(node.operands[0]).dims()[leading..]
            }
            _ => false,
        };
        is_stretch.then(|| node.operands[0])
    };
    std::iter::successors(Some(product.operands[1]), source).collect()
}

/// How the weights of a node should be packed, if it is a product that gains by that.
fn choose(
    graph: &Computation,
    node: &Node,
    parameters: &[Lifetime],
    budget: &mut usize,
    target: &Target,
) -> Option<Packing> {
    let shape = |number: usize| graph.shape(node.operands[number]);
    let (column, summed): (usize, Axes) = match &node.op {
        Op::Dot(dot) => {
            let [_, right] = sides(dot, [0, 1].map(|number| shape(number).rank()));
            (right.free.iter().copied().rfind(|&axis| shape(1).dims()[axis] > 1)?, right.summed)
        }
        Op::Convolution(own) if own.feature_groups * own.batch_groups == 1 => (
            own.kernel.batch,
            own.kernel.spatial.iter().copied().chain([own.kernel.feature]).collect(),
        ),
        _ => return None,
    };
    let (weights, result) = (shape(1), graph.shape(node.results.get(0)));
    let (dims, sum) = (weights.dims(), result.element().accumulator());
    let depth: usize = summed.iter().map(|&axis| dims[axis]).product();
    let rows = result.count() / (weights.count() / depth);
    let last = *summed.last()?;
    let group = target.product_group([shape(0).element(), weights.element()], sum);
    let widest = target.panel_width(sum);
    let width = [widest, widest / 4 * 3, widest / 2].into_iter().find(|&width| {
        dims[column].is_multiple_of(width) && width * sum.bytes() >= target.vector_bytes * 2
    })?;
    let is_packed = group == 1 && dims[column] == width && column + 1 == dims.len();
    let is_read_whole =
        if group == 1 { weights.element() == sum } else { dims[last].is_multiple_of(group) };
    if rows <= MAX_UNPACKED_ROWS
        || weights.bytes() <= target.caches.first
        || is_packed
        || !is_read_whole
    {
        return None;
    }

    let array = *views(graph, node).last()?;
    let (own, stretches) =
        (lifetime(graph, array, parameters), graph.shape(array).count() / weights.count());
    if !own.is_kept {
        // The innermost loop takes another stretch on each trip.
        (own.loops > usize::from(stretches > 1) && rows <= MAX_ROWS_IN_LOOPS).then_some(())?;
        *budget = budget.checked_sub(graph.shape(array).bytes())?;
    }
    // Each axis is split in two, of which the inner is mostly 1.
    let inner = |axis: usize| {
        if axis == column {
            width
        } else if axis == last {
            group
        } else {
            1
        }
    };
    let split = (0..dims.len()).flat_map(|axis| [dims[axis] / inner(axis), inner(axis)]);
    let split: Dims = [stretches].into_iter().chain(split).collect();
    let outer = (0..dims.len()).filter(|axis| !summed.contains(axis)).chain(summed.iter().copied());
    let order =
        [0].into_iter().chain(outer.map(|axis| 1 + 2 * axis)).chain([2 + 2 * column, 2 + 2 * last]);
    Some(Packing::new(weights.element(), &split, order))
}

/// Copies one computation.
struct Packer<'a> {
    source: &'a Computation,
    lifetimes: &'a [Lifetime],
    builder: Builder,
    values: Vec<Value>,
    packed: FxHashMap<(Value, Packing), Value>,
    /// What its caller must give it, after its own parameters.
    wanted: Vec<PackedArgument>,
}

impl<'a> Packer<'a> {
    fn new(source: &'a Computation, lifetimes: &'a [Lifetime]) -> Self {
        let mut builder = Builder::new(source.name());
        for &parameter in source.parameters() {
            builder.span = source.node(parameter).span;
            builder.parameter(source.shape(parameter).clone());
        }
        Self {
            source,
            lifetimes,
            builder,
            values: Vec::new(),
            packed: FxHashMap::default(),
            wanted: Vec::new(),
        }
    }

    fn copy(
        &mut self,
        module: &mut Module,
        copies: &[(ComputationId, Vec<PackedArgument>)],
        id: NodeId,
        packing: Option<&Packing>,
    ) -> Result<()> {
        let node = &self.source[id];
        self.builder.span = node.span;
        let (mut op, mut operands) = (node.op.clone(), self.operands(node));
        op.map_callees(|callee| copies[callee.index()].0);
        if let Some(packing) = packing {
            operands[1] = self.unpacked(module, node, packing)?;
        }
        let results = match (&node.op, &mut op) {
            (&Op::Parameter { number, .. }, _) => {
                smallvec::smallvec![self.builder.parameters()[number]]
            }
            (&Op::While { body, .. }, Op::While { condition, .. })
                if !copies[body.index()].1.is_empty() =>
            {
                let mut test = Builder::from(module[*condition].clone());
                for (number, packing) in &copies[body.index()].1 {
                    operands.push(self.packed(module, node.operands[*number], packing)?);
                    test.parameter(packing.shape());
                }
                let goes_on = test.results().to_vec();
                *condition = module.add(test.finish(goes_on));
                self.builder.add(module, op, &operands)?.iter().take(node.results.len()).collect()
            }
            _ => self.builder.add_like(self.source, node, op, &operands),
        };
        self.values.extend(results);
        Ok(())
    }

    fn operands(&self, node: &Node) -> ValueList {
        node.operands.iter().map(|operand| self.values[operand.index()]).collect()
    }

    /// A product's right operand, as a view of its packed form.
    fn unpacked(&mut self, module: &Module, product: &Node, packing: &Packing) -> Result<Value> {
        let mut views = views(self.source, product);
        let array = views.pop().expect("the operand is among them");
        let packed = self.packed(module, array, packing)?;
        let graph = &mut Graph { module, builder: &mut self.builder };
        let mut value = graph.add(Op::Transpose(packing.inverse()), &[packed])?;
        value = graph.reshape(value, self.source.shape(array).dims())?;
        for view in views.into_iter().rev().map(|view| self.source.node(view)) {
            let mut operands = self.operands(view);
            operands[0] = value;
            value = self.builder.add_like(self.source, view, view.op.clone(), &operands)[0];
        }
        Ok(value)
    }

    /// The packed form of an array of the source.
    fn packed(&mut self, module: &Module, array: Value, packing: &Packing) -> Result<Value> {
        if let Some(&known) = self.packed.get(&(array, packing.clone())) {
            return Ok(known);
        }
        let Lifetime { loops, is_kept } = lifetime(self.source, array, self.lifetimes);
        let graph = &mut Graph { module, builder: &mut self.builder };
        let packed = match &self.source.node(array).op {
            Op::Constant(literal) => {
                let mut bytes = vec![0; literal.bytes().len()];
                packing.apply(literal.bytes(), &mut bytes);
                graph.constant(Literal::new(packing.shape(), bytes))
            }
            &Op::Parameter { number, .. } if is_kept || loops > 0 => {
                self.wanted.push((number, packing.clone()));
                graph.builder.parameter(packing.shape())
            }
            _ => {
                let split = graph.reshape(self.values[array.index()], packing.split.dims())?;
                graph.add(Op::Transpose(packing.order.clone()), &[split])?
            }
        };
        self.packed.insert((array, packing.clone()), packed);
        Ok(packed)
    }
}
