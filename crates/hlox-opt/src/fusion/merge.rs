//! Joins nests that read each other's results, or the same inputs.
//!
//! Each group has a position among the nodes. Two join only if one can move to the other's
//! position without passing anything that it depends on or that depends on it, so no cycle forms.

use hlox_ir::{Computation, Dims, Node, NodeId, Op, Order, Target, Value, gcd};
use smallvec::SmallVec;

use super::access::{Access, is_slow_transpose, squeezed};
use super::chains::{MAX_TEMPORARIES, NEGLIGIBLE_BYTES, is_temporary};
use super::grow::{Growth, Input, MAX_NEST_SIZE, MAX_SEAMS};
use crate::canonicalise::reuses_both;

/// The most inputs and roots of a loop fusion. Each needs a register for its address.
const MAX_LOOP_ARRAYS: usize = 32;

/// The most of a rows fusion on a core, where only the time to compile limits them.
const MAX_ROWS_ARRAYS: usize = 128;

/// The most readers of a group that are checked before it is moved later.
const MAX_READERS: usize = 64;

/// Nests that will be one loop fusion, or loop fusions that will be one row fusion.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub position: usize,
    /// The nests or the loop fusions, by number.
    pub parts: SmallVec<[usize; 2]>,
    pub roots: SmallVec<[NodeId; 2]>,
    /// What it reads from outside itself.
    pub inputs: Vec<Input>,
    pub rows: usize,
    size: usize,
    seams: usize,
    deadline: usize,
    has_64_bits: bool,
    has_slow_transpose: bool,
}

/// The loop fusions of a computation, in order.
pub fn merge_loops(graph: &Computation, growth: &Growth) -> Vec<Group> {
    let is_64_bits = |&id: &NodeId| {
        let shape = graph.shape(graph[id].results.get(0));
        shape.count() > 1 && shape.element().real().bytes() == 8
    };
    let groups = growth.nests.iter().enumerate().map(|(number, nest)| Group {
        position: nest.root.index(),
        parts: smallvec::smallvec![number],
        roots: smallvec::smallvec![nest.root],
        inputs: nest.inputs.clone(),
        rows: nest.rows,
        size: nest.size,
        seams: nest.seams,
        deadline: nest.deadline,
        has_64_bits: nest.members.iter().any(is_64_bits),
        has_slow_transpose: nest
            .members
            .iter()
            .any(|&member| is_slow_transpose(graph, &graph[member])),
    });
    Merger::new(graph, growth, groups.collect(), MAX_LOOP_ARRAYS)
        .run(&|pair| share_a_loop(graph, pair))
}

/// The kernels of a computation, in order.
pub fn merge_rows(
    graph: &Computation,
    growth: &Growth,
    loops: &[Group],
    target: &Target,
) -> Vec<Group> {
    let most_arrays = if target.has_cores { MAX_ROWS_ARRAYS } else { MAX_LOOP_ARRAYS };
    let groups = loops
        .iter()
        .enumerate()
        .map(|(number, group)| Group { parts: smallvec::smallvec![number], ..group.clone() });
    Merger::new(graph, growth, groups.collect(), most_arrays)
        .run(&|pair| share_rows(graph, pair, target))
}

/// Two groups that might join.
struct Pair<'a> {
    earlier: &'a Group,
    later: &'a Group,
    /// The ways in which the later reads the earlier's results.
    edges: SmallVec<[Input; 4]>,
}

impl Pair<'_> {
    /// For each array that both read, how the two do.
    fn shared_inputs(&self, graph: &Computation) -> impl Iterator<Item = (&Input, &Input)> {
        let pairs = self
            .earlier
            .inputs
            .iter()
            .flat_map(|first| self.later.inputs.iter().map(move |second| (first, second)));
        pairs.filter(|(first, second)| {
            first.value == second.value && graph.shape(first.value).count() > 1
        })
    }
}

/// If two groups can be one loop nest, and gain by it: the rows of that nest.
fn share_a_loop(graph: &Computation, pair: &Pair) -> Option<usize> {
    let Pair { earlier, later, edges } = pair;
    let shape = |group: &Group| graph.shape(graph[group.roots[0]].results.get(0));
    let roots = || earlier.roots.iter().chain(&later.roots).map(|&root| &graph[root]);
    let has_own_loops = roots().any(|root| {
        matches!(root.op, Op::Scan { .. } | Op::DynamicUpdateSlice | Op::Scatter { .. })
    });
    let reads_alike = || {
        let is_streamed = |input: &Input| graph.shape(input.value).count() >= shape(later).count();
        earlier.seams == later.seams
            && pair
                .shared_inputs(graph)
                .any(|(first, second)| first.map == second.map && is_streamed(first))
    };
    let fits = !has_own_loops
        && squeezed(shape(earlier).dims()).eq(squeezed(shape(later).dims()))
        && edges.iter().all(|edge| edge.map == Access::ALIGNED)
        && earlier.size + later.size <= MAX_NEST_SIZE
        && earlier.seams + later.seams <= MAX_SEAMS
        && (!edges.is_empty() || reads_alike());
    if !fits {
        return None;
    }

    let reduced = |group: &Group| -> Option<Dims> {
        group.roots.iter().find_map(|&root| graph.reduced_dims(&graph[root]))
    };
    let has_product = roots().any(|root| matches!(root.op, Op::Dot(_) | Op::Convolution(_)));
    let is_matmul = |root: &Node| {
        matches!(root.op, Op::Dot(_) | Op::Convolution(_))
            && reuses_both(graph, &root.op, &root.operands)
    };
    let suits = match (reduced(earlier), reduced(later)) {
        (None, None) => true,
        (Some(first), Some(second)) => first == second && edges.is_empty() && !has_product,
        // Lanes are as many as the widest type allows, and a product is not cut into pieces.
        _ if has_product
            && (earlier.has_64_bits != later.has_64_bits || earlier.seams + later.seams > 0) =>
        {
            false
        }
        _ if roots().any(is_matmul) => true,
        // What follows a reduction may run without lanes, so it must be small beside its vectors.
        (Some(dims), None) => {
            later.size <= 4
                || shape(later).count() <= 4
                || dims.iter().product::<usize>() >= Target::MAX_LANES * later.size
        }
        (None, Some(_)) => has_product && earlier.size <= 4,
    };
    suits.then(|| gcd(earlier.rows, later.rows))
}

/// If two groups gain by running on the same rows together: how many rows there are.
fn share_rows(graph: &Computation, pair: &Pair, target: &Target) -> Option<usize> {
    let Pair { earlier, later, edges } = pair;
    let mut rows =
        edges.iter().fold(gcd(earlier.rows, later.rows), |rows, edge| gcd(rows, edge.rows));
    if edges.is_empty() {
        let shared = pair
            .shared_inputs(graph)
            .filter(|(input, _)| graph.shape(input.value).bytes() >= target.caches.first);
        rows = shared.map(|(first, second)| gcd(rows, gcd(first.rows, second.rows))).max()?;
    }
    let transposes = earlier.has_slow_transpose || later.has_slow_transpose;
    if rows < target.min_parallel_rows || transposes && !target.transposes_in_registers {
        return None;
    }
    let inputs =
        earlier.inputs.iter().chain(&later.inputs).filter(|input| input.rows.is_multiple_of(rows));
    let results =
        earlier.roots.iter().chain(&later.roots).flat_map(|&root| graph[root].results.iter());
    let mut arrays: SmallVec<[Value; 16]> =
        inputs.map(|input| input.value).chain(results).collect();
    arrays.order();
    arrays.dedup();
    let bytes: usize = arrays.iter().map(|&value| graph.shape(value).bytes()).sum();
    // What fits the first cache is there however it is ordered.
    let fits_cache = bytes >= target.caches.first && bytes / rows <= 3 * target.caches.second / 2;
    (fits_cache && earlier.has_64_bits == later.has_64_bits).then_some(rows)
}

struct Merger<'a> {
    graph: &'a Computation,
    growth: &'a Growth,
    /// A group that has joined another is left empty.
    groups: Vec<Group>,
    /// For each root, its group now.
    owners: Vec<Option<usize>>,
    /// For each value, a root of each group that reads it, in order.
    readers: Vec<SmallVec<[NodeId; 2]>>,
    most_arrays: usize,
}

impl<'a> Merger<'a> {
    fn new(
        graph: &'a Computation,
        growth: &'a Growth,
        groups: Vec<Group>,
        most_arrays: usize,
    ) -> Self {
        let mut owners = vec![None; graph.nodes().len()];
        let mut readers = vec![SmallVec::new(); graph.value_count()];
        for (number, group) in groups.iter().enumerate() {
            group.roots.iter().for_each(|root| owners[root.index()] = Some(number));
            group.inputs.iter().for_each(|input| readers[input.value.index()].push(group.roots[0]));
        }
        Self { graph, growth, groups, owners, readers, most_arrays }
    }

    fn run(mut self, joins: &dyn Fn(&Pair) -> Option<usize>) -> Vec<Group> {
        // For each value, the two groups that have read it most recently.
        let mut recent: Vec<[Option<NodeId>; 2]> = vec![[None; 2]; self.graph.value_count()];
        for number in 0..self.groups.len() {
            while self.groups[number].inputs.len() <= self.most_arrays {
                let inputs = || self.groups[number].inputs.iter().map(|input| input.value);
                let producers = inputs().map(|value| self.graph.producer(value));
                let siblings = inputs().flat_map(|value| recent[value.index()]).flatten();
                let others = producers.chain(siblings).filter_map(|root| self.owners[root.index()]);
                let mut plans = others
                    .filter(|&other| other != number)
                    .filter_map(|other| self.plan(number, other, joins));
                let Some(plan) = plans.next() else { break };
                drop(plans);
                self.join(number, plan);
            }
            let Group { inputs, roots, .. } = &self.groups[number];
            for input in inputs {
                let [last, before] = &mut recent[input.value.index()];
                if last.is_none_or(|last| self.owners[last.index()] != Some(number)) {
                    *before = last.replace(roots[0]);
                }
            }
        }
        self.groups.retain(|group| !group.roots.is_empty());
        self.groups.order_by_key(|group| group.position);
        self.groups
    }

    fn owner(&self, value: Value) -> Option<usize> {
        self.owners[self.graph.producer(value).index()]
    }

    /// If two groups should join: the other one, and the position and the rows of the two.
    fn plan(
        &self,
        this: usize,
        other: usize,
        joins: &dyn Fn(&Pair) -> Option<usize>,
    ) -> Option<[usize; 3]> {
        let is_earlier = self.groups[this].position < self.groups[other].position;
        let (first, second) = if is_earlier { (this, other) } else { (other, this) };
        let (earlier, later) = (&self.groups[first], &self.groups[second]);
        if earlier.inputs.len() > self.most_arrays
            || self.array_count(first, second) > self.most_arrays
        {
            return None;
        }
        let (edges, others): (SmallVec<_>, SmallVec<[_; 4]>) =
            later.inputs.iter().copied().partition(|input| self.owner(input.value) == Some(first));
        let pair = Pair { earlier, later, edges };
        let rows = joins(&pair).filter(|_| !self.keeps_too_much_alive(&pair))?;

        let made_at = |value: Value| {
            self.owner(value)
                .map_or(self.graph.producer(value).index(), |owner| self.groups[owner].position)
        };
        let is_made_early = |input: &Input| {
            made_at(input.value) < earlier.position
                || matches!(self.graph.node(input.value).op, Op::Parameter { .. } | Op::Constant(_))
        };
        if others.iter().all(is_made_early) {
            return Some([other, earlier.position, rows]);
        }
        let is_read_late = |value: Value| {
            let readers = &self.readers[value.index()];
            let mut groups = readers.iter().filter_map(|root| self.owners[root.index()]);
            self.growth.first_outside_use[value.index()]
                .is_none_or(|position| position > later.position)
                && readers.len() <= MAX_READERS
                && groups
                    .all(|reader| reader == first || self.groups[reader].position >= later.position)
        };
        let mut results = earlier.roots.iter().flat_map(|&root| self.graph[root].results.iter());
        (later.position < earlier.deadline && results.all(is_read_late)).then_some([
            other,
            later.position,
            rows,
        ])
    }

    /// Whether joining would undo a cut that frees memory, or make many large arrays at once for no other reason
    /// than that they read the same one.
    fn keeps_too_much_alive(&self, Pair { earlier, later, edges }: &Pair) -> bool {
        let is_large_temporary = |&&root: &&NodeId| {
            let value = self.graph[root].results.get(0);
            self.graph.shape(value).bytes() > NEGLIGIBLE_BYTES / MAX_TEMPORARIES
                && self.growth.first_outside_use[value.index()] != Some(self.graph.nodes().len())
        };
        let made = earlier.roots.iter().chain(&later.roots).filter(is_large_temporary);
        let frees_memory = || earlier.inputs.iter().any(|x| is_temporary(self.graph, x.value));
        edges.iter().any(|edge| self.growth.is_cut[edge.value.index()]) && frees_memory()
            || edges.is_empty() && made.count() > MAX_TEMPORARIES
    }

    /// The arrays that two groups would read from outside, or write for others to read.
    fn array_count(&self, first: usize, second: usize) -> usize {
        let is_outside = |owner: Option<usize>| owner != Some(first) && owner != Some(second);
        let groups = [&self.groups[first], &self.groups[second]];
        let inputs = groups
            .iter()
            .flat_map(|group| &group.inputs)
            .filter(|input| is_outside(self.owner(input.value)));
        let is_exported = |value: &Value| {
            self.growth.first_outside_use[value.index()].is_some()
                || self.readers[value.index()]
                    .iter()
                    .any(|root| is_outside(self.owners[root.index()]))
        };
        let results = groups
            .iter()
            .flat_map(|group| &group.roots)
            .flat_map(|&root| self.graph[root].results.iter());
        inputs.count() + results.filter(is_exported).count()
    }

    fn join(&mut self, this: usize, [other, position, rows]: [usize; 3]) {
        let absorbed = std::mem::take(&mut self.groups[other]);
        absorbed.roots.iter().for_each(|root| self.owners[root.index()] = Some(this));
        let group = &mut self.groups[this];
        (group.position, group.rows) = (position, rows);
        group.parts.extend(absorbed.parts);
        group.roots.extend(absorbed.roots);
        group.size += absorbed.size;
        group.seams += absorbed.seams;
        group.deadline = group.deadline.min(absorbed.deadline);
        group.has_64_bits |= absorbed.has_64_bits;
        group.has_slow_transpose |= absorbed.has_slow_transpose;
        group.inputs.extend(absorbed.inputs);
        group
            .inputs
            .retain(|input| self.owners[self.graph.producer(input.value).index()] != Some(this));
        group.inputs.order_by_key(|input| (std::cmp::Reverse(input.value), input.map, input.rows));
        group.inputs.dedup_by_key(|input| (input.value, input.map, input.rows));
    }
}
