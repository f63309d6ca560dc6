//! Guesses the batch axis of each carry, by union-find over axes.
//!
//! Each axis of a carry that changes starts a *class*. An op hands its operands' classes on to its
//! results, and joins those that meet. It *blocks* a class along which it mixes elements. In
//! `x = tanh(dot(x, w))`, the rows of `x` come back as its rows, while the sum blocks its columns.
//!
//! What comes from no such carry has no class. It fits any, so that a constant which serves two
//! axes of equal size does not join them.

use std::cmp::Reverse;

use hlox_ir::{Computation, ComputationId, Module, Node, Op, Order, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::axes::{Cut, operand_cuts};
use super::{Loop, finished};

/// The class of each axis of a value.
type Labels = SmallVec<[Option<usize>; 4]>;

#[derive(Clone, Copy)]
struct Class {
    parent: usize,
    size: usize,
    is_blocked: bool,
}

/// The labels that a loop keeps.
#[derive(Default)]
struct LoopLabels {
    /// Those of each carry. One that never changes has none.
    carries: Vec<Labels>,
    /// Those of the array whose `any` is the test.
    tested: Labels,
}

/// The classes of a loop and of all that is in it.
pub(super) struct Classes<'m> {
    module: &'m Module,
    outermost: Loop,
    classes: Vec<Class>,
    /// By the loop's body.
    loops: FxHashMap<ComputationId, LoopLabels>,
}

/// A guess: the classes that are taken for the batch.
pub(super) struct Batch<'a> {
    pub count: usize,
    classes: &'a Classes<'a>,
    chosen: FxHashSet<usize>,
}

impl Batch<'_> {
    /// The batch axis of a carry that changes.
    pub fn of_carry(&self, of: Loop, number: usize) -> Cut {
        self.find(&self.classes.loops[&of.body].carries[number])
    }

    /// The batch axis of the array whose `any` is a loop's test.
    pub fn of_tested(&self, of: Loop) -> Cut {
        self.find(&self.classes.loops[&of.body].tested)
    }

    fn find(&self, labels: &Labels) -> Cut {
        let is_chosen = |class: usize| self.chosen.contains(&self.classes.classes[class].parent);
        labels.iter().position(|label| label.is_some_and(is_chosen))
    }
}

impl<'m> Classes<'m> {
    pub fn of(module: &'m Module, outermost: Loop) -> Self {
        let mut this = Self { module, outermost, classes: Vec::new(), loops: FxHashMap::default() };
        let shapes = module[outermost.body].parameter_shapes();
        this.through_loop(outermost, shapes.map(|shape| smallvec![None; shape.rank()]).collect());
        (0..this.classes.len()).for_each(|class| this.classes[class].parent = this.root(class));
        this
    }

    /// The likeliest first: that of the most carries, and then the largest.
    pub fn guesses(&self, min_batch: usize) -> impl Iterator<Item = Batch<'_>> {
        let mut carries_by_class = FxHashMap::<usize, Vec<usize>>::default();
        for (number, labels) in self.loops[&self.outermost.body].carries.iter().enumerate() {
            for root in labels.iter().flatten().map(|&class| self.classes[class].parent) {
                carries_by_class.entry(root).or_default().push(number);
            }
        }
        let mut free: Vec<_> = carries_by_class.into_iter().collect();
        free.retain(|(class, carries)| {
            let Class { size, is_blocked, .. } = self.classes[*class];
            let is_twice_in_a_carry = carries.windows(2).any(|pair| pair[0] == pair[1]);
            (min_batch..=i32::MAX as usize).contains(&size) && !is_blocked && !is_twice_in_a_carry
        });
        free.order_by_key(|(class, carries)| {
            (Reverse((carries.len(), self.classes[*class].size)), *class)
        });
        (0..free.len()).map(move |first| {
            // Carries that never meet, such as a state and a count of steps, can share workers.
            let count = self.classes[free[first].0].size;
            let (mut chosen, mut covered) = (FxHashSet::default(), FxHashSet::default());
            for (class, carries) in [&free[first]].into_iter().chain(&free) {
                if self.classes[*class].size == count
                    && !carries.iter().any(|n| covered.contains(n))
                {
                    chosen.insert(*class);
                    covered.extend(carries.iter().copied());
                }
            }
            Batch { count, classes: self, chosen }
        })
    }

    /// The labels of a loop's results.
    fn through_loop(&mut self, of: Loop, mut carries: Vec<Labels>) -> Vec<Labels> {
        let (condition, body) = (&self.module[of.condition], &self.module[of.body]);
        let mut kept =
            LoopLabels { carries: vec![Labels::new(); carries.len()], ..Default::default() };
        for number in of.varying(self.module) {
            let dims = body.shape(body.parameters()[number]).dims();
            let own: Labels = dims.iter().map(|&size| self.new_class(size)).collect();
            self.join_all(&mut carries[number], &own);
            kept.carries[number] = own;
        }
        for (mut next, carry) in self.through(body, &carries).into_iter().zip(&carries) {
            self.join_all(&mut next, carry);
        }
        // An `any` mixes elements, but each worker will have its own.
        let tested = finished::tested(self.module, condition);
        let last = tested.unwrap_or(condition.results()[0]);
        kept.tested = self.up_to(condition, &carries, Some(last)).swap_remove(last.index());
        self.loops.insert(of.body, kept);
        carries
    }

    /// The labels of a computation's results.
    fn through(&mut self, graph: &Computation, arguments: &[Labels]) -> Vec<Labels> {
        let labels = self.up_to(graph, arguments, None);
        graph.results().iter().map(|result| labels[result.index()].clone()).collect()
    }

    /// The labels of a computation's values, all of them or up to a `last` one.
    fn up_to(
        &mut self,
        graph: &Computation,
        arguments: &[Labels],
        last: Option<Value>,
    ) -> Vec<Labels> {
        let end = last.map_or(graph.nodes().len(), |last| graph.producer(last).index() + 1);
        let mut labels: Vec<Labels> = Vec::with_capacity(graph.value_count());
        for node in &graph.nodes()[..end] {
            let operands: Vec<_> =
                node.operands.iter().map(|x| labels[x.index()].clone()).collect();
            labels.extend(match node.op {
                Op::Parameter { number, .. } => vec![arguments[number].clone()],
                Op::Barrier => operands,
                Op::While { condition, body } => {
                    self.through_loop(Loop { condition, body }, operands)
                }
                Op::Conditional(ref branches) => self.through_branches(branches, &operands[1..]),
                _ => vec![self.through_op(graph, node, operands); node.results.len()],
            });
        }
        labels
    }

    fn through_branches(&mut self, branches: &[ComputationId], mut rest: &[Labels]) -> Vec<Labels> {
        let mut merged: Vec<Labels> = Vec::new();
        for branch in branches.iter().map(|&id| &self.module[id]) {
            let arguments;
            (arguments, rest) = rest.split_at(branch.parameters().len());
            let mut results = self.through(branch, arguments);
            results.iter_mut().zip(&merged).for_each(|(own, other)| self.join_all(own, other));
            merged = results;
        }
        merged
    }

    fn through_op(&mut self, graph: &Computation, node: &Node, mut unused: Vec<Labels>) -> Labels {
        let dims = graph.shape(node.results.get(0)).dims();
        let mut labels: Labels = smallvec![None; dims.len()];
        for axis in (0..dims.len()).filter(|&axis| dims[axis] > 1) {
            let cuts = operand_cuts(graph, node, axis).unwrap_or_default();
            for (operand, cut) in unused.iter_mut().zip(cuts) {
                self.join(&mut labels[axis], cut.and_then(|own| operand[own].take()));
            }
        }
        for &class in unused.iter().flatten().flatten() {
            let root = self.root(class);
            self.classes[root].is_blocked = true;
        }
        labels
    }

    fn new_class(&mut self, size: usize) -> Option<usize> {
        let parent = self.classes.len();
        (size > 1).then(|| self.classes.push(Class { parent, size, is_blocked: false }))?;
        Some(parent)
    }

    fn root(&mut self, mut class: usize) -> usize {
        while self.classes[class].parent != class {
            self.classes[class].parent = self.classes[self.classes[class].parent].parent;
            class = self.classes[class].parent;
        }
        class
    }

    fn join(&mut self, label: &mut Option<usize>, other: Option<usize>) {
        let (Some(first), Some(second)) = (*label, other) else {
            *label = label.or(other);
            return;
        };
        let (first, second) = (self.root(first), self.root(second));
        let (kept, joined) = (first.min(second), first.max(second));
        self.classes[kept].is_blocked |= self.classes[joined].is_blocked;
        self.classes[joined].parent = kept;
    }

    fn join_all(&mut self, labels: &mut Labels, others: &Labels) {
        labels.iter_mut().zip(others).for_each(|(label, &other)| self.join(label, other));
    }
}
