//! An order of a computation's nodes that keeps few temporaries alive at once.
//!
//! A program that makes 100 terms and then adds them up should add each as soon as it is made. Two
//! orders are tried beside the given one: the same, and one that goes depth first from the results.
//! Both are list schedules, in which a node that frees as much as it takes goes at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hlox_ir::{Computation, Module, NodeId, Op, Order, Value};
use smallvec::SmallVec;

use super::aliases::Relation;

/// A lower peak is not worth the search.
const NEGLIGIBLE_BYTES: u128 = 256 << 10;

/// The given order has better locality, so another must save one part in so many.
const MIN_SAVING: u128 = 8;

/// The ids of all nodes, each after those that it reads. Effects keep their order.
pub fn leanest_order(module: &Module, graph: &Computation, relations: &[Relation]) -> Vec<NodeId> {
    let given: Vec<usize> = (0..graph.nodes().len()).collect();
    let sizes = temporary_sizes(graph, relations);
    let mut best = given.clone();
    if sizes.iter().sum::<u128>() > NEGLIGIBLE_BYTES {
        let needs = Needs::new(module, graph, relations, sizes);
        let peak = needs.peak(&given);
        let mut to_beat = peak.saturating_sub(NEGLIGIBLE_BYTES.max(peak / MIN_SAVING));
        for order in [given, needs.depth_first()].map(|order| needs.freeing_early(&order)) {
            let peak = needs.peak(&order);
            if peak < to_beat {
                (best, to_beat) = (order, peak);
            }
        }
    }
    best.into_iter().map(NodeId::new).collect()
}

/// For each value that starts a buffer, and is neither given nor returned, its bytes.
fn temporary_sizes(graph: &Computation, relations: &[Relation]) -> Vec<u128> {
    let size = |(index, relation): (usize, &Relation)| {
        let (value, shape) = (Value::new(index), graph.shape(Value::new(index)));
        let is_given = matches!(graph.node(value).op, Op::Parameter { .. } | Op::Constant(_));
        let is_new = relation.origin == value && !is_given && shape.rank() > 0;
        if is_new { shape.bytes() as u128 } else { 0 }
    };
    let mut sizes: Vec<_> = relations.iter().enumerate().map(size).collect();
    graph.results().iter().for_each(|result| sizes[relations[result.index()].origin.index()] = 0);
    sizes
}

/// What the nodes need, by their positions. A buffer goes by the index of the value that starts it.
struct Needs {
    sizes: Vec<u128>,
    /// For each node: those that must come before it, and after it.
    before: Vec<SmallVec<[usize; 4]>>,
    after: Vec<SmallVec<[usize; 4]>>,
    /// For each node: the bytes that it takes, and the buffers that it reads or starts.
    taken: Vec<u128>,
    buffers: Vec<SmallVec<[usize; 4]>>,
    /// For each buffer, the nodes that touch it.
    users: Vec<SmallVec<[usize; 2]>>,
}

impl Needs {
    fn new(module: &Module, graph: &Computation, relations: &[Relation], sizes: Vec<u128>) -> Self {
        let mut needs = Self {
            before: Vec::new(),
            after: vec![SmallVec::new(); graph.nodes().len()],
            taken: Vec::new(),
            buffers: Vec::new(),
            users: vec![SmallVec::new(); sizes.len()],
            sizes,
        };
        let mut last_effect = None;
        for (position, node) in graph.nodes().iter().enumerate() {
            let mut before: SmallVec<[usize; 4]> =
                node.operands.iter().map(|&operand| graph.producer(operand).index()).collect();
            if module.has_effect(&node.op) {
                before.extend(last_effect.replace(position));
            }
            before.iter().for_each(|&earlier| needs.after[earlier].push(position));
            let values = node.operands.iter().copied().chain(node.results.iter());
            let origins = values.map(|value| relations[value.index()].origin.index());
            let mut buffers: SmallVec<[usize; 4]> =
                origins.filter(|&at| needs.sizes[at] > 0).collect();
            buffers.order();
            buffers.dedup();
            buffers.iter().for_each(|&buffer| needs.users[buffer].push(position));
            needs.taken.push(node.results.iter().map(|value| needs.sizes[value.index()]).sum());
            needs.before.push(before);
            needs.buffers.push(buffers);
        }
        needs
    }

    fn user_counts(&self) -> Vec<usize> {
        self.users.iter().map(SmallVec::len).collect()
    }

    fn peak(&self, order: &[usize]) -> u128 {
        let (mut left, mut alive, mut peak) = (self.user_counts(), 0, 0);
        for &node in order {
            alive += self.taken[node];
            peak = peak.max(alive);
            for &buffer in &self.buffers[node] {
                left[buffer] -= 1;
                alive -= if left[buffer] == 0 { self.sizes[buffer] } else { 0 };
            }
        }
        peak
    }

    /// Each node after what it needs, and of that the longest chain first, as Sethi and Ullman do.
    fn depth_first(&self) -> Vec<usize> {
        let mut depths: Vec<u128> = Vec::with_capacity(self.before.len());
        for (before, taken) in self.before.iter().zip(&self.taken) {
            depths.push(taken + before.iter().map(|&node| depths[node]).max().unwrap_or(0));
        }
        let ends = (0..depths.len()).rev().filter(|&node| self.after[node].is_empty());
        let mut pending: Vec<_> = ends.map(|node| (node, false)).collect();
        let (mut order, mut is_seen) = (Vec::new(), vec![false; depths.len()]);
        while let Some((node, is_ready)) = pending.pop() {
            if is_ready {
                order.push(node);
            } else if !std::mem::replace(&mut is_seen[node], true) {
                let mut before = self.before[node].clone();
                before.order_by_key(|&node| (depths[node], Reverse(node)));
                pending.push((node, true));
                pending.extend(before.into_iter().map(|node| (node, false)));
            }
        }
        order
    }

    /// The same order, except that a node goes as soon as it frees at least what it takes.
    fn freeing_early(&self, order: &[usize]) -> Vec<usize> {
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &node)| ranks[node] = rank);
        let mut missing: Vec<usize> = self.before.iter().map(SmallVec::len).collect();
        let (mut left, mut freed) = (self.user_counts(), vec![0; order.len()]);
        let entry =
            |node: usize, freed: u128| Reverse((freed < self.taken[node], ranks[node], node));
        let first = order.iter().filter(|&&node| missing[node] == 0);
        // A node is listed again whenever it would free more.
        let mut ready: BinaryHeap<_> = first.map(|&node| entry(node, 0)).collect();
        let (mut result, mut is_done) = (Vec::new(), vec![false; order.len()]);
        while let Some(Reverse((.., node))) = ready.pop() {
            if std::mem::replace(&mut is_done[node], true) {
                continue;
            }
            result.push(node);
            for &buffer in &self.buffers[node] {
                left[buffer] -= 1;
                if left[buffer] == 1
                    && let Some(&last) = self.users[buffer].iter().find(|&&user| !is_done[user])
                {
                    freed[last] += self.sizes[buffer];
                    ready.extend((missing[last] == 0).then(|| entry(last, freed[last])));
                }
            }
            for &later in &self.after[node] {
                missing[later] -= 1;
                ready.extend((missing[later] == 0).then(|| entry(later, freed[later])));
            }
        }
        result
    }
}
