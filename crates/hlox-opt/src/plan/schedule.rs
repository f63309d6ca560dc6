//! The order of a computation's nodes.
//!
//! The given order has good locality, and is kept unless [another](super::peak) needs much less
//! memory. Then a node that would like to write over an array waits for that array's other readers.
//! When only waiting nodes are left, the one whose copies cost least goes first. Nodes that have an
//! effect keep their order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hlox_ir::{Computation, Module, NodeId, Op, Order, Value};
use smallvec::SmallVec;

use super::aliases::Relation;
use super::peak::leanest_order;

/// What a computation is to its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its parameters are never written.
    Entry,
    /// Each result replaces the parameter of the same number.
    LoopBody,
    Other,
}

/// The ids of all nodes, each after those that it reads.
pub fn schedule(
    module: &Module,
    computation: &Computation,
    relations: &[Relation],
    role: Role,
) -> Vec<NodeId> {
    let overwrites = overwrites(computation, relations, role);
    let order = leanest_order(module, computation, relations);
    if overwrites.is_empty() {
        return order;
    }
    let mut scheduler = Scheduler::new(computation, relations);
    order.iter().enumerate().for_each(|(rank, id)| scheduler.nodes[id.index()].rank = rank);
    scheduler.chain_effects(module);
    for (node, array) in overwrites {
        scheduler.order_overwrite(node, array);
    }
    scheduler.run()
}

/// Each node that would like to write over an array, with that array's root.
fn overwrites(
    computation: &Computation,
    relations: &[Relation],
    role: Role,
) -> Vec<(NodeId, Value)> {
    let own = relations.iter().enumerate().filter(|(index, of)| of.root.index() == *index);
    let mut overwrites: Vec<_> =
        own.filter_map(|(_, of)| Some((computation.producer(of.root), of.updates?))).collect();
    if role == Role::LoopBody {
        for (&result, &carry) in computation.results().iter().zip(computation.parameters()) {
            let origin = relations[result.index()].origin;
            if !matches!(computation.node(origin).op, Op::Parameter { .. } | Op::Constant(_)) {
                overwrites.push((computation.producer(origin), carry));
            }
        }
    }
    let mut is_returned = vec![false; relations.len()];
    for result in computation.results() {
        is_returned[relations[result.index()].root.index()] = true;
    }
    overwrites.retain(|&(_, array)| {
        let is_read_only = match computation.node(array).op {
            Op::Parameter { .. } => role == Role::Entry,
            Op::Constant(_) => true,
            _ => false,
        };
        !is_read_only && !is_returned[array.index()] && computation.shape(array).rank() > 0
    });
    overwrites
}

#[derive(Clone, Default)]
struct NodeState {
    users: SmallVec<[NodeId; 4]>,
    /// The roots that it reads, sorted, each once.
    reads: SmallVec<[Value; 4]>,
    /// Its operands that are not computed yet.
    missing: usize,
    /// The size of the arrays that it would like to write over, and that others have yet to read.
    contested_bytes: u128,
    /// Its place in the order that is wanted.
    rank: usize,
    is_done: bool,
}

#[derive(Clone, Default)]
struct ArrayState {
    /// Its readers that have not run.
    readers: usize,
    /// Each node that waits for it, and how many readers are left when it may go: itself, or none.
    waiters: Vec<(NodeId, usize)>,
}

struct Scheduler<'a> {
    computation: &'a Computation,
    nodes: Vec<NodeState>,
    arrays: Vec<ArrayState>,
    /// The nodes that have their operands. A node is listed again whenever its cost falls.
    ready: BinaryHeap<Reverse<(u128, usize, NodeId)>>,
}

impl<'a> Scheduler<'a> {
    fn new(computation: &'a Computation, relations: &[Relation]) -> Self {
        let mut nodes = vec![NodeState::default(); computation.nodes().len()];
        let mut arrays = vec![ArrayState::default(); relations.len()];
        for (index, node) in computation.nodes().iter().enumerate() {
            for &operand in &node.operands {
                nodes[computation.producer(operand).index()].users.push(NodeId::new(index));
            }
            let NodeState { reads, missing, .. } = &mut nodes[index];
            *missing = node.operands.len();
            if !matches!(node.op, Op::Reshape(_) | Op::Barrier) {
                reads.extend(node.operands.iter().map(|operand| relations[operand.index()].root));
                reads.order();
                reads.dedup();
                reads.iter().for_each(|root| arrays[root.index()].readers += 1);
            }
        }
        Self { computation, nodes, arrays, ready: BinaryHeap::new() }
    }

    /// Makes each node that has an effect wait for the one before it.
    fn chain_effects(&mut self, module: &Module) {
        let mut previous: Option<usize> = None;
        for (index, node) in self.computation.nodes().iter().enumerate() {
            if module.has_effect(&node.op)
                && let Some(previous) = previous.replace(index)
            {
                self.nodes[previous].users.push(NodeId::new(index));
                self.nodes[index].missing += 1;
            }
        }
    }

    fn order_overwrite(&mut self, id: NodeId, root: Value) {
        let (node, array) = (&mut self.nodes[id.index()], &mut self.arrays[root.index()]);
        let own_reads = usize::from(node.reads.binary_search(&root).is_ok());
        if array.readers > own_reads {
            array.waiters.push((id, own_reads));
            node.contested_bytes += self.computation.shape(root).bytes() as u128;
        }
    }

    fn run(mut self) -> Vec<NodeId> {
        let mut order = Vec::with_capacity(self.nodes.len());
        (0..self.nodes.len()).for_each(|index| self.offer(NodeId::new(index)));
        while let Some(Reverse((.., id))) = self.ready.pop() {
            let node = &mut self.nodes[id.index()];
            if node.is_done {
                continue;
            }
            let NodeState { users, reads, .. } = std::mem::take(node);
            node.is_done = true;
            order.push(id);
            reads.into_iter().for_each(|root| self.finish_reading(root));
            for user in users {
                self.nodes[user.index()].missing -= 1;
                self.offer(user);
            }
        }
        order
    }

    fn finish_reading(&mut self, root: Value) {
        let array = &mut self.arrays[root.index()];
        array.readers -= 1;
        let left = array.readers;
        if left > 1 {
            return;
        }
        let freed: Vec<_> = array.waiters.extract_if(.., |&mut (_, own)| own == left).collect();
        for (id, _) in freed {
            let node = &mut self.nodes[id.index()];
            if !node.is_done {
                node.contested_bytes -= self.computation.shape(root).bytes() as u128;
                self.offer(id);
            }
        }
    }

    fn offer(&mut self, id: NodeId) {
        let node = &self.nodes[id.index()];
        if node.missing == 0 {
            self.ready.push(Reverse((node.contested_bytes, node.rank, id)));
        }
    }
}
