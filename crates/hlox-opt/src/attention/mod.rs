//! Attention in linear memory: a dot, the ops on its rows, and the dots that follow, in blocks.
//!
//! The result of a dot with short sums is far larger than its operands: it has *scores* for every
//! row and column. If they only pass through elementwise ops and reductions of rows into other
//! dots, a worker can make, use and forget them for a block of rows at a time:
//!
//! ```text
//! s = dot(q, k)                    [H,T,S]     each head, and each 64 rows of q:
//! p = exp(s - max(s)) / sum(...)   [H,T,S]       s = dot(k, q[rows])             [S,64]
//! o = dot(p, v)                    [H,T,64]      p = exp(s - max(s)) / sum(...)  [S,64]
//!                                                o[rows] = dot(p, v)             [64,64]
//! ```
//!
//! A block is stored transposed, so that each row has a lane, and no operand needs packing. A dot
//! over the rows, as in a gradient, adds each block's part to the worker's sums. A gradient makes
//! the scores again, and each value rounds as the program says.
//!
//! 1. [`region`] follows the scores forwards to the *outputs*, with the [`layout`] of each value.
//! 2. [`recipe`] goes backwards from the outputs that can be made together, to small inputs.
//! 3. [`masks`] finds, by [`intervals`], the columns of each block that add nothing to them.
//! 4. [`build`] writes the workers, whose blocks [`block`] writes.

mod block;
mod build;
mod intervals;
mod layout;
mod masks;
mod recipe;
mod region;

use hlox_ir::{
    Builder, Computation, ComputationId, Diagnostic, Module, NodeId, Op, Target, Value, ValueList,
};
use rustc_hash::FxHashMap;

use self::recipe::Recipe;

type Result<T> = std::result::Result<T, Diagnostic>;

/// The longest chain of cheap ops that is copied ahead of its place, to be an input in time.
const MAX_LATE_OPS: usize = 4;

/// A copy of a simplified module in which workers do such ops, unless it has none. It has dead code.
pub(crate) fn in_blocks(source: &Module, target: &Target) -> Result<Option<Module>> {
    let mut is_worker = vec![!target.has_cores; source.computations().len()];
    let mut all = FxHashMap::default();
    for (index, graph) in source.computations().iter().enumerate().rev() {
        for node in graph.nodes() {
            let has_workers = is_worker[index] || matches!(node.op, Op::Each { .. });
            node.op.callees().iter().for_each(|callee| is_worker[callee.index()] |= has_workers);
        }
        if !is_worker[index] {
            all.extend(
                recipes(graph, target).into_iter().map(|(place, own)| ((index, place), own)),
            );
        }
    }
    if all.is_empty() {
        return Ok(None);
    }
    let (mut module, mut functions) = (Module::new(&source.name), Vec::<ComputationId>::new());
    for (index, graph) in source.computations().iter().enumerate() {
        let mut copier = Copier {
            graph,
            functions: &functions,
            builder: Builder::new(graph.name()),
            copies: vec![None; graph.value_count()],
        };
        for (position, node) in graph.nodes().iter().enumerate() {
            if let Some(recipe) = all.get(&(index, NodeId::new(position))) {
                let inputs =
                    Vec::from_iter(recipe.inputs.iter().map(|input| copier.value(input.value)));
                copier.builder.span = node.span;
                let writer = build::Writer::new(source, &functions, recipe, target);
                let results = writer.write(&mut module, &mut copier.builder, &inputs)?;
                for (output, result) in recipe.outputs.iter().zip(results) {
                    copier.copies[output.value.index()] = Some(result);
                }
            }
            copier.node(NodeId::new(position));
        }
        let results = graph.results().iter().map(|&result| copier.value(result)).collect();
        let copy = module.add(copier.builder.finish(results));
        functions.push(copy);
    }
    Ok(Some(module))
}

/// Each recipe takes the place of its first output, and makes those whose inputs are ready by then.
fn recipes(graph: &Computation, target: &Target) -> Vec<(NodeId, Recipe)> {
    let mut all = Vec::new();
    for region in region::find_all(graph, target) {
        let mut own: Vec<(NodeId, Recipe)> = Vec::new();
        let is_whole = region.outputs.iter().all(|&output| {
            if let Some((place, recipe)) = own.last_mut()
                && let Some(more) = recipe.clone().with_output(graph, &region, output)
                && more
                    .inputs
                    .iter()
                    .all(|input| is_ready(graph, input.value, *place, MAX_LATE_OPS))
            {
                *recipe = more;
                return true;
            }
            let alone = Recipe::new(&region).with_output(graph, &region, output);
            alone.map(|recipe| own.push((graph.producer(output), recipe))).is_some()
        });
        all.extend(own.into_iter().filter(|_| is_whole));
    }
    all
}

/// Whether a value comes before a place, or is a few cheap ops away from those that do.
fn is_ready(graph: &Computation, value: Value, place: NodeId, late_ops: usize) -> bool {
    let node = graph.node(value);
    let is_cheap = node.op.is_elementwise()
        || matches!(node.op, Op::Parameter { .. } | Op::Constant(_) | Op::Iota { .. })
        || matches!(
            node.op,
            Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_)
        );
    let operands_are_ready =
        || node.operands.iter().all(|&x| is_ready(graph, x, place, late_ops - 1));
    graph.producer(value) < place || is_cheap && late_ops > 0 && operands_are_ready()
}

/// Copies nodes in their order, or sooner if they are asked for.
struct Copier<'a> {
    graph: &'a Computation,
    functions: &'a [ComputationId],
    builder: Builder,
    copies: Vec<Option<Value>>,
}

impl Copier<'_> {
    fn value(&mut self, value: Value) -> Value {
        self.node(self.graph.producer(value));
        self.copies[value.index()].expect("its node has been copied")
    }

    fn node(&mut self, id: NodeId) {
        let node = &self.graph[id];
        if node.results.iter().any(|result| self.copies[result.index()].is_some()) {
            return;
        }
        let operands: ValueList =
            node.operands.iter().map(|&operand| self.value(operand)).collect();
        let mut op = node.op.clone();
        op.map_callees(|callee| self.functions[callee.index()]);
        self.builder.span = node.span;
        let results = self.builder.add_like(self.graph, node, op, &operands);
        node.results
            .iter()
            .zip(results)
            .for_each(|(own, copy)| self.copies[own.index()] = Some(copy));
    }
}
