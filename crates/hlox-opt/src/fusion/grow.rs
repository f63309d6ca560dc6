//! Greedy producer-consumer fusion, in reverse topological order.
//!
//! Nodes are visited after all their users, so each knows every way in which it is read. It then
//! joins the loop nests of all those users, or stays in memory and starts a nest of its own.
//!
//! Take `e = exp(x)`, `s = reduce(e)` and `y = e / broadcast(s)`. The result `y` starts a nest, and
//! the broadcast joins it. `s` would be summed anew for each element, so it starts a second. `e` is
//! read by both and is costly to repeat, so it starts a third. Were it `x + 1`, both would get a copy.

use hlox_ir::{Computation, Node, NodeId, Op, Order, Target, Value, gcd};
use smallvec::SmallVec;

use super::access::{Access, Allowed, is_slow_transpose, squeezed, untouched_rows};
use super::chains::cuts;
use super::decode::{Decodings, Factor};
use super::recompute::{Recomputation, expansions, recomputations};
use super::updates::{in_place_updates, is_replaced_by, updated_operands};

/// The most arithmetic in one nest, in instructions, and the longest chain of ops in it.
pub const MAX_NEST_SIZE: usize = 400;

/// The most places where the pieces of concatenations and pads meet in a nest. The nest's code is
/// repeated for each piece. A concatenation that is a nest's root may have any number.
pub const MAX_SEAMS: usize = 16;

/// The most copies of a value's code, even if they compute different elements.
const MAX_COPIES: usize = 8;

/// The largest expanded value that may be stored, should its readers fail to share rows after all,
/// as a multiple of the shared cache.
const MAX_EXPANDED_CACHES: usize = 8;

/// What a node can be to a loop nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Never in one: it is scalar code, control flow, a library call, or already in memory.
    Outside,
    /// Always the root of one, since it decides the loops.
    Anchor,
    /// Only changes positions, or needs no operand.
    View,
    /// A concatenation or a pad.
    Pieces,
    /// Computes elements, or fetches them from where data says.
    Compute,
}

impl Kind {
    pub fn of(graph: &Computation, node: &Node) -> Self {
        let is_scalar = || graph.shape(node.results.get(0)).rank() == 0;
        match node.op {
            Op::Reduce { .. } | Op::ReduceWindow { .. } | Op::Dot(_) | Op::Convolution(_) => {
                Self::Anchor
            }
            Op::Scan { .. } | Op::DynamicUpdateSlice | Op::Scatter { .. } => Self::Anchor,
            Op::Constant(_) if is_scalar() => Self::View,
            Op::Iota { .. } | Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) => {
                Self::View
            }
            Op::Reverse(_) | Op::Slice(_) | Op::DynamicSlice(_) => Self::View,
            Op::Concatenate(_) | Op::Pad(_) => Self::Pieces,
            Op::Gather(_) => Self::Compute,
            ref op if op.is_elementwise() && !is_scalar() => Self::Compute,
            _ => Self::Outside,
        }
    }
}

/// A value that a nest reads from memory. See [`Access`].
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub value: Value,
    pub map: u64,
    pub rows: usize,
}

/// The nodes that compute one root from values in memory.
#[derive(Debug)]
pub struct Nest {
    pub root: NodeId,
    /// Its nodes, the root included. Other nests may have some of them too.
    pub members: Vec<NodeId>,
    pub inputs: Vec<Input>,
    /// Its arithmetic, in instructions.
    pub size: usize,
    pub seams: usize,
    /// Its results can be computed in this many equal runs without harm to its inner loops.
    pub rows: usize,
    /// The position of the first later node that may update one of its inputs in place.
    pub deadline: usize,
}

/// The nests of a computation, and what is left outside them.
pub struct Growth {
    /// In the order of their roots.
    pub nests: Vec<Nest>,
    /// For each node, whether it stays in the computation as it is.
    pub stays: Vec<bool>,
    /// For each value, the position of the first node that stays and reads it. A result of the
    /// computation is read after the last node.
    pub first_outside_use: Vec<Option<usize>>,
    /// For each value, whether it is stored so that what it is made from can be freed.
    pub is_cut: Vec<bool>,
    /// For each node, whether it reads the very window that its nest updates in place.
    pub reads_target: Vec<bool>,
}

struct Grower<'a> {
    graph: &'a Computation,
    target: &'a Target,
    growth: Growth,
    recomputations: Vec<Recomputation>,
    decodings: Decodings,
    is_expanded: Vec<bool>,
    accesses: Vec<SmallVec<[Access; 1]>>,
    /// For each value, whether a nest updates it in place.
    is_target: Vec<bool>,
    /// For each value, the position of the last node that may update its memory in place.
    updated_at: Vec<Option<usize>>,
}

pub fn grow(graph: &Computation, target: &Target) -> Growth {
    let growth = grow_with(graph, target, vec![false; graph.value_count()]);
    cuts(graph, &growth.nests).map_or(growth, |is_cut| grow_with(graph, target, is_cut))
}

fn grow_with(graph: &Computation, target: &Target, is_cut: Vec<bool>) -> Growth {
    let (nodes, values) = (graph.nodes().len(), graph.value_count());
    let mut grower = Grower {
        graph,
        target,
        growth: Growth {
            nests: Vec::new(),
            stays: vec![false; nodes],
            first_outside_use: vec![None; values],
            is_cut,
            reads_target: vec![false; nodes],
        },
        recomputations: recomputations(graph),
        decodings: Decodings::new(graph, target),
        is_expanded: expansions(graph, target),
        accesses: vec![SmallVec::new(); values],
        is_target: vec![false; values],
        updated_at: in_place_updates(graph),
    };
    for result in graph.results() {
        grower.growth.first_outside_use[result.index()] = Some(nodes);
    }
    (0..nodes).rev().for_each(|position| grower.visit(NodeId::new(position)));
    grower.growth.nests.reverse();
    grower.growth
}

impl Grower<'_> {
    fn visit(&mut self, id: NodeId) {
        let node = &self.graph[id];
        let kind = Kind::of(self.graph, node);
        if matches!(kind, Kind::Outside | Kind::Anchor) {
            for value in node.results.iter() {
                let accesses = self.take_accesses(value);
                self.read_from_memory(value, &accesses);
            }
            return if kind == Kind::Anchor { self.start_nest(id) } else { self.keep(id) };
        }
        let value = node.results.get(0);
        let accesses = self.take_accesses(value);
        let is_stored = self.growth.first_outside_use[value.index()].is_some()
            || self.is_target[value.index()]
            || self.growth.is_cut[value.index()];
        if let [access] = accesses[..]
            && !is_stored
            && is_replaced_by(
                self.graph,
                node,
                access,
                &self.graph[self.growth.nests[access.nest].root],
            )
        {
            self.growth.reads_target[id.index()] = true;
            return self.join(id, access);
        }
        let joins = (kind == Kind::View || !is_stored) && self.should_join(id, kind, &accesses);
        if joins {
            accesses.iter().for_each(|&access| self.join(id, access));
        } else {
            self.read_from_memory(value, &accesses);
        }
        if is_stored || !joins {
            if matches!(node.op, Op::Reshape(_) | Op::Constant(_)) {
                self.keep(id)
            } else {
                self.start_nest(id)
            }
        }
    }

    /// The distinct ways in which a value is read.
    fn take_accesses(&mut self, value: Value) -> SmallVec<[Access; 1]> {
        let mut accesses = std::mem::take(&mut self.accesses[value.index()]);
        accesses.order_by_key(|access| (access.nest, access.map));
        accesses.dedup_by(|next, kept| {
            let is_same = (next.nest, next.map) == (kept.nest, kept.map);
            if is_same {
                kept.rows = gcd(kept.rows, next.rows);
                kept.allowed = kept.allowed.max(next.allowed);
                kept.factor = kept.factor.max(next.factor);
                kept.depth = kept.depth.max(next.depth);
                kept.unrolled = kept.unrolled.filter(|_| kept.unrolled == next.unrolled);
            }
            is_same
        });
        accesses
    }

    fn should_join(&self, id: NodeId, kind: Kind, accesses: &[Access]) -> bool {
        let node = &self.graph[id];
        if node.operands.is_empty() {
            return true;
        }
        let value = node.results.get(0);
        let count = self.graph.shape(value).count() as f64;
        let reads: f64 = accesses.iter().map(|access| access.reads).sum();
        let allowed =
            accesses.iter().map(|access| access.allowed).max().unwrap_or(Allowed::Anything);
        let nests = || accesses.iter().map(|access| &self.growth.nests[access.nest]);
        if accesses.iter().any(|access| access.depth > MAX_NEST_SIZE)
            || self.outlives_its_source(id, accesses)
        {
            return false;
        }
        let is_decoded =
            |access: &Access| self.decodings.is_decoded(self.graph, value, access.factor);
        if accesses.iter().all(is_decoded) {
            return true;
        }
        let fits = match kind {
            Kind::View => {
                let wants_squares = allowed < Allowed::ViewsAndConversions && 4.0 * reads > count;
                return !(wants_squares && is_slow_transpose(self.graph, node));
            }
            Kind::Pieces if accesses.iter().all(|access| access.picks_piece(node)) => {
                allowed <= Allowed::NoPieces
            }
            Kind::Pieces => {
                // Without a split, each read costs one of every piece.
                let is_sparse = reads * node.operands.len() as f64 <= count;
                let seams = seams(node);
                (allowed == Allowed::Anything || allowed == Allowed::NoPieces && is_sparse)
                    && nests().all(|nest| nest.seams + seams <= MAX_SEAMS)
            }
            _ if matches!(node.op, Op::Convert(_)) => {
                let widens =
                    self.graph.shape(node.operands[0]).bytes() < self.graph.shape(value).bytes();
                allowed
                    <= if widens {
                        Allowed::ViewsAndWidenings
                    } else {
                        Allowed::ViewsAndConversions
                    }
            }
            _ => allowed <= Allowed::NoPieces,
        };
        let repeats =
            if self.is_better_repeated(value, accesses) { MAX_COPIES as f64 } else { 1.1 };
        let is_computed_seldom = reads <= repeats * count && accesses.len() <= MAX_COPIES;
        let Recomputation { is_cheap, reads_arrays, .. } = self.recomputations[value.index()];
        let is_broadcast =
            reads_arrays && accesses.iter().any(|access| access.reads > (2.0 * count).max(64.0));
        // A pad under a small window is read at many offsets, but has no code to copy.
        let is_free = kind == Kind::Pieces && accesses.len() <= 4 * MAX_COPIES;
        fits && nests().all(|nest| nest.size <= MAX_NEST_SIZE)
            && (is_computed_seldom || (is_cheap || is_free) && !is_broadcast)
    }

    /// Whether a value is too large to keep. If its readers can share its rows, they keep only those.
    fn is_better_repeated(&self, value: Value, accesses: &[Access]) -> bool {
        let rows = |access: &Access| gcd(access.rows, self.growth.nests[access.nest].rows);
        let shares_rows = accesses.iter().map(rows).fold(0, gcd) >= self.target.min_parallel_rows;
        let most = MAX_EXPANDED_CACHES * self.target.caches.shared;
        self.is_expanded[value.index()] && (!shares_rows || self.graph.shape(value).bytes() > most)
    }

    /// Whether joining would read a small part of an array after its update, and so force a copy.
    fn outlives_its_source(&self, id: NodeId, accesses: &[Access]) -> bool {
        let node = &self.graph[id];
        if !matches!(node.op, Op::Slice(_) | Op::DynamicSlice(_) | Op::Gather(_)) {
            return false;
        }
        let mut source = node.operands[0];
        while let Op::Reshape(_) = self.graph.node(source).op {
            source = self.graph.node(source).operands[0];
        }
        let is_small =
            4 * self.graph.shape(node.results.get(0)).count() <= self.graph.shape(source).count();
        let is_late = |update: usize| {
            accesses.iter().any(|access| self.growth.nests[access.nest].root.index() >= update)
        };
        is_small
            && self.updated_at[source.index()]
                .is_some_and(|update| update > id.index() && is_late(update))
    }

    fn keep(&mut self, id: NodeId) {
        self.growth.stays[id.index()] = true;
        for operand in &self.graph[id].operands {
            self.growth.first_outside_use[operand.index()] = Some(id.index());
        }
    }

    fn read_from_memory(&mut self, value: Value, accesses: &[Access]) {
        for &Access { nest, map, rows, .. } in accesses {
            let nest = &mut self.growth.nests[nest];
            nest.inputs.push(Input { value, map, rows });
            let update =
                self.updated_at[value.index()].filter(|&update| update > nest.root.index());
            nest.deadline = nest.deadline.min(update.unwrap_or(usize::MAX));
        }
    }

    fn start_nest(&mut self, root: NodeId) {
        let node = &self.graph[root];
        let count = self.graph.shape(node.results.get(0)).count();
        let targets = updated_operands(node);
        targets.iter().for_each(|target| self.is_target[target.index()] = true);
        let inputs = targets.iter().map(|&value| Input { value, map: u64::MAX, rows: 1 }).collect();
        let rows = match node.op {
            Op::Reduce { .. } => untouched_rows(self.graph, node, node.operands[0]),
            _ if Kind::of(self.graph, node) == Kind::Anchor => 1,
            _ => count,
        };
        let nest = self.growth.nests.len();
        self.growth.nests.push(Nest {
            root,
            members: Vec::new(),
            inputs,
            size: 0,
            seams: 0,
            rows,
            deadline: usize::MAX,
        });
        let reads = count as f64;
        self.join(
            root,
            Access {
                nest,
                map: Access::ALIGNED,
                reads,
                rows: count,
                allowed: Allowed::Anything,
                factor: Factor::Other,
                depth: 0,
                unrolled: None,
            },
        );
    }

    fn join(&mut self, id: NodeId, access: Access) {
        let node = &self.graph[id];
        let nest = &mut self.growth.nests[access.nest];
        let is_whole = access.picks_piece(node) || access.factor != Factor::Other;
        let seams = if is_whole { 0 } else { seams(node) };
        let is_first_copy = nest.members.last() != Some(&id);
        if is_first_copy {
            nest.members.push(id);
            nest.seams += seams;
        }
        nest.size += node.op.cost().vector;
        if seams > 0 {
            nest.rows = gcd(nest.rows, access.through(self.graph, node, 0).rows);
        }
        let is_uniform =
            node.operands.first().is_some_and(|&operand| self.graph.shape(operand).count() == 1);
        let ignores_position = node.op.is_elementwise()
            || matches!(node.op, Op::Constant(_) | Op::Reshape(_))
            || is_uniform;
        if access.map == Access::ALIGNED
            && !ignores_position
            && !matches!(node.op, Op::Reduce { .. })
        {
            nest.rows = gcd(nest.rows, whole_rows(self.graph.shape(node.results.get(0)).dims()));
        }
        let targets =
            updated_operands(node).len() + usize::from(self.growth.reads_target[id.index()]);
        for (number, operand) in node.operands.iter().enumerate().skip(targets) {
            self.accesses[operand.index()].push(access.through(self.graph, node, number));
        }
    }
}

/// The number of places where a node's pieces meet.
fn seams(node: &Node) -> usize {
    match &node.op {
        Op::Concatenate(_) => node.operands.len() - 1,
        Op::Pad(padding) => padding
            .iter()
            .map(|axis| {
                usize::from(axis.low > 0) + usize::from(axis.high > 0) + axis.interior.min(4)
            })
            .sum(),
        _ => 0,
    }
}

/// The number of runs that leave an array's last axes whole, and long enough for a vector.
fn whole_rows(dims: &[usize]) -> usize {
    let mut leading: SmallVec<[usize; 4]> = squeezed(dims).collect();
    let mut run = 1;
    while run < 16 && leading.len() > 1 {
        run *= leading.pop().unwrap_or(1);
    }
    leading.iter().product()
}
