//! Rebuilds a module with a `Fusion` for each group, and one body for equal fusions.

use std::hash::{Hash, Hasher};

use hlox_ir::{
    Builder, Computation, ComputationId, FusionKind, Module, Node, Op, Order, Span, Target, Value,
    ValueList,
};
use rustc_hash::{FxHashMap, FxHasher};

use super::grow::{Growth, Kind, grow};
use super::merge::{Group, merge_loops, merge_rows};
use super::updates::updated_operands;
use crate::costliest;

pub fn outline(source: &Module, target: &Target) -> Module {
    let mut outliner = Outliner {
        source,
        target,
        module: Module::new(&source.name),
        shared: FxHashMap::default(),
        workers: Vec::new(),
    };
    outliner.fused(source.entry());
    outliner.module
}

struct Outliner<'a> {
    source: &'a Module,
    target: &'a Target,
    module: Module,
    /// The fusion bodies and scalar functions so far, by a hash of their structure.
    shared: FxHashMap<u64, ComputationId>,
    /// The distinct bodies of `Each`s so far: in the source, and fused.
    workers: Vec<[ComputationId; 2]>,
}

/// A computation that is being made of some nodes of `graph`.
struct Scope<'a> {
    graph: &'a Computation,
    builder: Builder,
    values: FxHashMap<Value, Value>,
    /// The value of `graph` that each parameter stands for.
    captured: Vec<Value>,
    /// The parameter that is updated in place, if it has been read already.
    target: Option<Value>,
}

impl<'a> Scope<'a> {
    fn new(graph: &'a Computation, name: &str) -> Self {
        Self {
            graph,
            builder: Builder::new(name),
            values: FxHashMap::default(),
            captured: Vec::new(),
            target: None,
        }
    }

    fn capture(&mut self, value: Value) -> Value {
        self.captured.push(value);
        self.builder.parameter(self.graph.shape(value).clone())
    }

    /// A value of `graph` in this scope. One that has not been made here becomes a parameter.
    fn get(&mut self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or_else(|| {
            let parameter = self.capture(value);
            self.values.insert(value, parameter);
            parameter
        })
    }

    /// Adds an op that makes these values of `graph`.
    fn add(
        &mut self,
        op: Op,
        operands: &[Value],
        results: impl Iterator<Item = Value> + Clone,
        span: Span,
    ) {
        self.builder.span = span;
        let shapes = results.clone().map(|value| self.graph.shape(value).clone());
        let made = self.builder.add_inferred(op, operands, shapes);
        self.values.extend(results.zip(made.iter()));
    }

    /// Adds a slice of the array that the fusion updates, read from that very parameter.
    fn read_target(&mut self, slice: &Node) {
        let target = self.target.unwrap_or_else(|| self.capture(slice.operands[0]));
        self.target = Some(target);
        let starts = slice.operands[1..].iter().map(|&start| self.get(start));
        let operands: ValueList = [target].into_iter().chain(starts).collect();
        self.add(slice.op.clone(), &operands, slice.results.iter(), slice.span);
    }

    fn finish(mut self, results: &[Value]) -> (Computation, Vec<Value>) {
        let results = results.iter().map(|&value| self.get(value)).collect();
        (self.builder.finish(results), self.captured)
    }
}

/// The decisions about one computation.
struct Decisions {
    growth: Growth,
    loops: Vec<Group>,
    kernels: Vec<Group>,
    /// For each value, whether anything outside its loop fusion reads it.
    leaves_loop: Vec<bool>,
    /// For each value, whether anything outside its kernel reads it.
    leaves_kernel: Vec<bool>,
}

impl Decisions {
    fn new(graph: &Computation, target: &Target) -> Self {
        let growth = grow(graph, target);
        let loops = merge_loops(graph, &growth);
        let kernels = merge_rows(graph, &growth, &loops, target);
        let leaving = |groups: &[Group]| {
            let mut leaves: Vec<_> = growth.first_outside_use.iter().map(Option::is_some).collect();
            groups
                .iter()
                .flat_map(|group| &group.inputs)
                .for_each(|input| leaves[input.value.index()] = true);
            leaves
        };
        Self {
            leaves_loop: leaving(&loops),
            leaves_kernel: leaving(&kernels),
            growth,
            loops,
            kernels,
        }
    }
}

impl Outliner<'_> {
    /// Adds the fused form of the entry, or of a computation of control flow.
    fn fused(&mut self, graph: &Computation) -> ComputationId {
        let decisions = Decisions::new(graph, self.target);
        let mut scope = Scope::new(graph, graph.name());
        // A kernel may have moved ahead of the parameters and constants that it reads.
        let staying = || {
            graph
                .nodes()
                .iter()
                .enumerate()
                .filter(|&(position, _)| decisions.growth.stays[position])
        };
        let is_leaf = |node: &Node| matches!(node.op, Op::Parameter { .. } | Op::Constant(_));
        staying()
            .filter(|(_, node)| is_leaf(node))
            .for_each(|(_, node)| self.copy(&mut scope, node));
        let mut kernels = decisions.kernels.iter().peekable();
        for (position, node) in staying().filter(|(_, node)| !is_leaf(node)) {
            while let Some(kernel) = kernels.next_if(|kernel| kernel.position < position) {
                self.add_kernel(&mut scope, &decisions, kernel);
            }
            self.copy(&mut scope, node);
        }
        kernels.for_each(|kernel| self.add_kernel(&mut scope, &decisions, kernel));
        self.module.add(scope.finish(graph.results()).0)
    }

    /// A core's worker is a program of its own, which the layers of a model can share.
    fn worker(&mut self, body: ComputationId) -> ComputationId {
        let known = self.workers.iter().find(|[other, _]| are_equal(self.source, body, *other));
        known.map(|&[_, fused]| fused).unwrap_or_else(|| {
            let fused = self.fused(&self.source[body]);
            self.workers.push([body, fused]);
            fused
        })
    }

    fn copy(&mut self, scope: &mut Scope, node: &Node) {
        let mut op = node.op.clone();
        let is_control_flow = op.is_control_flow();
        op.map_callees(|callee| {
            if matches!(node.op, Op::Each { .. }) && self.target.has_cores {
                self.worker(callee)
            } else if is_control_flow {
                self.fused(&self.source[callee])
            } else {
                self.share(self.source[callee].clone())
            }
        });
        let (targets, others) = node.operands.split_at(updated_operands(node).len());
        let capture = |&target: &Value| scope.target.unwrap_or_else(|| scope.capture(target));
        let mut operands: ValueList = targets.iter().map(capture).collect();
        operands.extend(others.iter().map(|&operand| scope.get(operand)));
        scope.add(op, &operands, node.results.iter(), node.span);
    }

    fn add_kernel(&mut self, outer: &mut Scope, decisions: &Decisions, kernel: &Group) {
        let mut parts = kernel.parts.clone();
        if let [only] = parts[..] {
            return self.add_loop(outer, decisions, &decisions.loops[only]);
        }
        parts.order();
        let mut scope = Scope::new(outer.graph, "rows");
        parts
            .into_iter()
            .for_each(|part| self.add_loop(&mut scope, decisions, &decisions.loops[part]));
        let kind = FusionKind::Rows { count: kernel.rows };
        self.add_fusion(outer, scope, kind, kernel, &decisions.leaves_kernel);
    }

    fn add_loop(&mut self, outer: &mut Scope, decisions: &Decisions, group: &Group) {
        let graph = outer.graph;
        let mut members: Vec<_> = group
            .parts
            .iter()
            .flat_map(|&nest| &decisions.growth.nests[nest].members)
            .copied()
            .collect();
        members.order();
        members.dedup();
        let nodes = || members.iter().map(|&member| &graph[member]);
        let most_telling = nodes()
            .max_by_key(|node| (Kind::of(graph, node) == Kind::Anchor, node.op.cost().vector));
        let mut scope = Scope::new(graph, most_telling.map_or("loop", |node| node.op.name()));
        for &member in &members {
            if decisions.growth.reads_target[member.index()] {
                scope.read_target(&graph[member]);
            } else {
                self.copy(&mut scope, &graph[member]);
            }
        }
        self.add_fusion(outer, scope, FusionKind::Loop, group, &decisions.leaves_loop);
    }

    fn add_fusion(
        &mut self,
        outer: &mut Scope,
        scope: Scope,
        kind: FusionKind,
        group: &Group,
        leaves: &[bool],
    ) {
        let graph = outer.graph;
        let is_result = |value: &Value| {
            leaves[value.index()] || !updated_operands(graph.node(*value)).is_empty()
        };
        let mut results: Vec<_> = group
            .roots
            .iter()
            .flat_map(|&root| graph[root].results.iter())
            .filter(is_result)
            .collect();
        results.order();
        let (body, captured) = scope.finish(&results);
        let span =
            costliest(&self.module, &body).map(|node| node.span).filter(|span| span.is_known());
        let op = Op::Fusion { kind, body: self.share(body) };
        let operands: ValueList = captured.into_iter().map(|value| outer.get(value)).collect();
        outer.add(op, &operands, results.into_iter(), span.unwrap_or(graph[group.roots[0]].span));
    }

    /// Adds a computation, unless an equal one is there. A collision only costs a duplicate.
    fn share(&mut self, computation: Computation) -> ComputationId {
        fn structure(computation: &Computation) -> impl Iterator<Item = (&Op, &ValueList)> {
            computation.nodes().iter().map(|node| (&node.op, &node.operands))
        }
        let mut hasher = FxHasher::default();
        structure(&computation).for_each(|node| node.hash(&mut hasher));
        computation.results().hash(&mut hasher);
        let is_equal = |&id: &ComputationId| {
            structure(&self.module[id]).eq(structure(&computation))
                && self.module[id].results() == computation.results()
        };
        let id = self
            .shared
            .get(&hasher.finish())
            .copied()
            .filter(is_equal)
            .unwrap_or_else(|| self.module.add(computation));
        self.shared.insert(hasher.finish(), id);
        id
    }
}

/// Whether two computations have the same nodes, and likewise all that they call.
fn are_equal(module: &Module, first: ComputationId, second: ComputationId) -> bool {
    let is_same = |(x, y): (&Node, &Node)| {
        let (own, others) = (x.op.callees(), y.op.callees());
        let (mut op, mut replacements) = (x.op.clone(), others.iter().copied());
        op.map_callees(|callee| replacements.next().unwrap_or(callee));
        (&op, &x.operands) == (&y.op, &y.operands)
            && own.into_iter().zip(others).all(|(x, y)| x == y || are_equal(module, x, y))
    };
    let (first, second) = (&module[first], &module[second]);
    (first.nodes().len(), first.results()) == (second.nodes().len(), second.results())
        && first.nodes().iter().zip(second.nodes()).all(is_same)
}
