//! The nest of computations that are open during a walk, and how values cross between them.

use hlox_ir::{Literal, Op, Shape, Span, Target, Value, ValueList};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::expansions::{self, Expansions};
use crate::rewriter::{Graph, Rewriter, Shared};
use crate::scalar::MAX_HELD_ELEMENTS;

/// How many views in a row are made again inside a scope, rather than passed in.
const MAX_REMADE_VIEWS: usize = 3;

/// The most scalars that go into a loop one by one in place of the array that they make up. More
/// would only be spilled, and an array that a kernel reads would be stored on every trip.
const MAX_UNPACKED_INTO_LOOP: usize = 4;

/// A value in the open computation at some depth of the nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Placed {
    pub level: usize,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScopeKind {
    /// The entry or a scalar function: nothing crosses its edge.
    Closed,
    /// Values come in, but no work moves out, since it might not have been needed.
    Branch,
    /// The body or the condition of a loop: values come in, and invariant work moves out.
    Loop,
    /// The body of an `Each`: values come in through memory, and no work moves out.
    Worker,
}

pub(super) struct Scope {
    pub graph: Graph,
    /// The values of the scope around this one that became its last parameters, in order.
    pub captures: Vec<Value>,
    kind: ScopeKind,
    /// The outermost level that work may move to.
    floor: usize,
    /// What stands in this scope for values of the one around it.
    imports: FxHashMap<Value, Value>,
    expansions: Expansions,
}

pub(super) struct Scopes {
    pub shared: Shared,
    open: Vec<Scope>,
    /// How many more bytes of expansions may be kept across loops.
    budget: usize,
    /// Whether the kernels of products decode their weights.
    decodes: bool,
}

impl Scopes {
    pub fn new(shared: Shared, target: &Target) -> Self {
        Self { shared, open: Vec::new(), budget: expansions::BUDGET, decodes: target.splits_loops }
    }

    pub fn open(&mut self, name: &str, kind: ScopeKind) {
        let floor = match self.open.last() {
            Some(outer) if kind == ScopeKind::Loop => outer.floor,
            _ => self.open.len(),
        };
        let (graph, (captures, imports, expansions)) = (Graph::new(name), Default::default());
        self.open.push(Scope { graph, captures, kind, floor, imports, expansions });
    }

    pub fn close(&mut self) -> Scope {
        self.open.pop().expect("a scope is open")
    }

    /// The level of the innermost scope.
    pub fn level(&self) -> usize {
        self.open.len() - 1
    }

    pub fn is_in_loop(&self) -> bool {
        self.open.iter().any(|scope| scope.kind == ScopeKind::Loop)
    }

    /// Places a value of the innermost scope.
    pub fn here(&self, value: Value) -> Placed {
        Placed { level: self.level(), value }
    }

    pub fn rewriter(&mut self, level: usize, span: Span) -> Rewriter<'_> {
        Rewriter::new(&mut self.shared, &mut self.open[level].graph, span)
    }

    /// The level where an op belongs. One that cannot fail is safe to run ahead of a loop that then
    /// makes no trip.
    pub fn level_for(&self, op: &Op, operands: &[Placed], shapes: &[Shape]) -> usize {
        let floor = self.open[self.level()].floor;
        let outermost = operands.iter().map(|operand| operand.level).fold(floor, usize::max);
        let stays = match op {
            // Loading a scalar on each trip costs no more than reloading a spilled one.
            Op::Barrier | Op::Extract { .. } => true,
            _ if op.may_fail() || outermost == self.level() => true,
            // These would be sparse terms, which the loop can add in place.
            Op::Scatter { .. } | Op::DynamicUpdateSlice => {
                let Scope { graph, expansions, .. } = &self.open[operands[0].level];
                expansions.cost(operands[0].value).is_some()
                    || matches!(graph.builder.node(operands[0].value).op, Op::Broadcast { .. })
            }
            _ => {
                let graph = |placed: &Placed| &self.open[placed.level].graph.builder;
                let read = operands.iter().map(|x| graph(x).shape(x.value).bytes()).max();
                let most = self.budget.max(read.unwrap_or(0));
                !expansions::can_be_remade(op) && shapes.iter().any(|shape| shape.bytes() > most)
            }
        };
        if stays { self.level() } else { outermost }
    }

    /// Adds nodes at a level, and notes them if they were hoisted there.
    pub fn add_at(
        &mut self,
        level: usize,
        span: Span,
        add: impl FnOnce(&mut Rewriter) -> ValueList,
    ) -> ValueList {
        let first = self.open[level].graph.builder.nodes().len();
        let results = add(&mut self.rewriter(level, span));
        if level < self.level() {
            let Scope { graph, expansions, .. } = &mut self.open[level];
            expansions.note(&graph.builder, first);
        }
        results
    }

    /// [`Self::import_all`] for the operands of an op.
    pub fn import_for(&mut self, op: &Op, operands: &[Placed], level: usize) -> ValueList {
        let shape = |placed: &Placed| self.open[placed.level].graph.builder.shape(placed.value);
        let shapes: SmallVec<[_; 4]> = operands.iter().map(shape).collect();
        let costs: SmallVec<[_; 4]> = (0..shapes.len())
            .map(|number| expansions::repeatable_cost(op, &shapes, number, self.decodes))
            .collect();
        drop(shapes);
        let import = |(&operand, most_cost)| self.import_within(operand, level, most_cost);
        operands.iter().zip(costs).map(import).collect()
    }

    /// What stands at `level` for each of these values, which are of that level or of outer ones.
    pub fn import_all(&mut self, values: &[Placed], level: usize) -> ValueList {
        values.iter().map(|&value| self.import(value, level)).collect()
    }

    pub fn import(&mut self, placed: Placed, level: usize) -> Value {
        self.import_within(placed, level, 0)
    }

    fn import_within(&mut self, placed: Placed, level: usize, most_cost: usize) -> Value {
        let import = |value, level| self.import_once(value, level, MAX_REMADE_VIEWS, most_cost);
        (placed.level + 1..=level).fold(placed.value, import)
    }

    /// Brings in a value from the scope just outside `level`. What costs nothing to make is made
    /// again, so that rules and fusion can see it. So is an expansion that costs at most
    /// `most_cost`, or is too large to keep.
    fn import_once(
        &mut self,
        outer: Value,
        level: usize,
        mut views_left: usize,
        most_cost: usize,
    ) -> Value {
        if let Some(&inner) = self.open[level].imports.get(&outer) {
            return inner;
        }
        let around = &self.open[level - 1].graph.builder;
        let (node, shape) = (around.node(outer), around.shape(outer).clone());
        let cost = self.open[level - 1].expansions.cost(outer);
        let is_remade = match node.op {
            Op::Constant(_) | Op::Iota { .. } => true,
            Op::Broadcast { .. } | Op::Reshape(_) if views_left > 0 => true,
            _ if cost.is_some() => {
                let is_kept = cost > Some(most_cost) && shape.bytes() <= self.budget;
                self.budget -= if is_kept { shape.bytes() } else { 0 };
                views_left = MAX_REMADE_VIEWS + 1;
                !is_kept
            }
            Op::Pack(_) => {
                let is_in_worker =
                    || self.open[..level].iter().any(|s| s.kind == ScopeKind::Worker);
                let fits = match self.open[level].kind {
                    ScopeKind::Branch => true,
                    ScopeKind::Worker => false,
                    // Each worker would load its own copy on every trip.
                    _ if is_in_worker() => shape.count() <= MAX_HELD_ELEMENTS,
                    _ => shape.count() <= MAX_UNPACKED_INTO_LOOP,
                };
                fits && views_left > 0
            }
            _ => false,
        };
        let span = node.span;
        let inner = if shape.count() == 0 {
            self.rewriter(level, span).constant(Literal::new(shape, Vec::new()))
        } else if is_remade {
            let (op, mut operands) = (node.op.clone(), node.operands.clone());
            for operand in &mut operands {
                *operand = self.import_once(*operand, level, views_left - 1, most_cost);
            }
            self.add_at(level, span, |b| b.add_inferred(op, &operands, [shape].into()))[0]
        } else {
            return self.capture(outer, level);
        };
        self.open[level].imports.insert(outer, inner);
        inner
    }

    /// Makes a value of the scope just outside `level` its next parameter.
    pub fn capture(&mut self, outer: Value, level: usize) -> Value {
        let around = &self.open[level - 1].graph.builder;
        let (shape, span) = (around.shape(outer).clone(), around.node(outer).span);
        let inner = self.rewriter(level, span).parameter(shape);
        self.open[level].captures.push(outer);
        self.open[level].imports.insert(outer, inner);
        inner
    }
}
