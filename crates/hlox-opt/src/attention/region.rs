//! Follows the scores from the dot that makes them, through all that reads them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use hlox_ir::{Computation, Dims, Node, NodeId, Op, Target, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{Label, Layout, Misfit, Part, by_axis, of_axes};
use crate::dots::sides;

/// The most nodes of a region. It keeps the time linear, and bounds the stack.
const MAX_NODES: usize = 200;

/// The longest sum of the first dot. With more, its operands are weights that want panels.
const MAX_DEPTH: usize = 256;

/// The rows and the columns of a matrix. Fewer would not repay the launches of a block's kernels,
/// and more would not fit its 32-bit positions.
const ROWS: RangeInclusive<usize> = 32..=1 << 24;
const COLUMNS: RangeInclusive<usize> = 64..=1 << 24;

/// The fewest blocks in all. Less would leave cores idle.
const MIN_BLOCKS: usize = 4;

/// How many times as many columns as steps the first dot must have: if rows are reduced, and if
/// not. Otherwise the two dots do as well apart, each with its own epilogue.
const MIN_EXPANSION: (usize, usize) = (2, 16);

/// The scores, and what is computed from them alone.
pub struct Region {
    /// The layout of the first dot's result.
    pub parts: Layout,
    pub row: Part,
    pub column: Part,
    /// The values that are as large as the scores, and the *statistics*, which lack the columns.
    pub inside: FxHashMap<Value, Layout>,
    /// The dots of scores, and the statistics that others read, in order.
    pub outputs: Vec<Value>,
}

pub fn find_all(graph: &Computation, target: &Target) -> Vec<Region> {
    let is_seed = |node: &Node| {
        let Op::Dot(dot) = &node.op else { return false };
        let bytes = graph.shape(node.results.get(0)).count() * dot.element.accumulator().bytes();
        dot.element.is_float()
            && bytes > target.caches.shared
            && (2..=MAX_DEPTH).contains(&depth(graph, node))
    };
    let seeds = Vec::from_iter(graph.nodes().iter().filter(|node| is_seed(node)));
    let mut users = vec![Vec::new(); if seeds.is_empty() { 0 } else { graph.value_count() }];
    for (position, node) in graph.nodes().iter().enumerate().filter(|_| !seeds.is_empty()) {
        node.operands.iter().for_each(|operand| users[operand.index()].push(NodeId::new(position)));
    }
    let (mut all, mut taken) = (Vec::new(), FxHashSet::default());
    for seed in seeds {
        let is_free = |own: &Region| !own.outputs.iter().any(|output| taken.contains(output));
        if let Some(region) = around(graph, &users, seed, target).filter(is_free) {
            taken.extend(region.outputs.iter().copied());
            all.push(region);
        }
    }
    all
}

fn depth(graph: &Computation, dot: &Node) -> usize {
    graph.reduced_dims(dot).unwrap_or_default().into_iter().product()
}

/// The region of one dot, with its axes split as finely as later reshapes need.
fn around(
    graph: &Computation,
    users: &[Vec<NodeId>],
    seed: &Node,
    target: &Target,
) -> Option<Region> {
    let scores = seed.results.get(0);
    let mut sizes: Dims =
        graph.shape(scores).dims().iter().copied().filter(|&size| size > 1).collect();
    loop {
        let part = |(number, &size)| Part { label: Label::Scores(number), size };
        let parts: Layout = sizes.iter().enumerate().map(part).collect();
        let inside = FxHashMap::from_iter([(scores, parts.clone())]);
        let mut search = Search { graph, parts, inside, column: None, outputs: BTreeSet::new() };
        match search.run(users, scores) {
            Ok(()) => return search.finish(seed, target),
            Err(Misfit::Coarse(Part { label: Label::Scores(number), .. }, outer)) => {
                sizes[number] /= outer;
                sizes.insert(number, outer);
            }
            Err(_) => return None,
        }
    }
}

struct Search<'a> {
    graph: &'a Computation,
    parts: Layout,
    inside: FxHashMap<Value, Layout>,
    /// What the reductions so far run along.
    column: Option<Part>,
    outputs: BTreeSet<Value>,
}

impl Search<'_> {
    fn is_large(&self, value: &Value) -> bool {
        self.inside.get(value).is_some_and(|layout| layout.len() == self.parts.len())
    }

    fn run(&mut self, users: &[Vec<NodeId>], scores: Value) -> Result<(), Misfit> {
        let mut pending = BTreeSet::from_iter(&users[scores.index()]);
        while let Some(&id) = pending.pop_first() {
            let node = &self.graph[id];
            let read = Vec::from_iter(node.operands.iter().filter(|x| self.inside.contains_key(x)));
            if let Some(layout) = self.layout_of(node)? {
                self.inside.insert(node.results.get(0), layout);
                pending.extend(&users[node.results.get(0).index()]);
            } else if let (Op::Dot(_), &[only]) = (&node.op, &read[..])
                && self.is_large(only)
            {
                by_axis(&self.inside[only], self.graph.shape(*only).dims())?;
                self.outputs.insert(node.results.get(0));
            } else {
                self.let_out(read)?;
            }
            if self.inside.len() + self.outputs.len() > MAX_NODES {
                return Err(Misfit::Other);
            }
        }
        self.let_out(self.graph.results().iter().filter(|x| self.inside.contains_key(x)).collect())
    }

    fn let_out(&mut self, values: Vec<&Value>) -> Result<(), Misfit> {
        if values.iter().any(|value| self.is_large(value)) {
            return Err(Misfit::Other);
        }
        self.outputs.extend(values);
        Ok(())
    }

    /// The layout of a node's result, if the node belongs inside.
    fn layout_of(&mut self, node: &Node) -> Result<Option<Layout>, Misfit> {
        let mut known = node.operands.iter().filter_map(|operand| self.inside.get(operand));
        if node.op.is_elementwise() {
            return Ok(known.next().filter(|&first| known.all(|other| other == first)).cloned());
        }
        let source = node.operands[0];
        let (Some(layout), 1) = (self.inside.get(&source), known.count()) else { return Ok(None) };
        let own = || by_axis(layout, self.graph.shape(source).dims());
        Ok(match &node.op {
            Op::Reshape(_) => Some(layout.clone()),
            Op::Transpose(permutation) => Some(of_axes(&own()?, permutation.iter().copied())),
            Op::Broadcast { dims, axes } if !self.is_large(&source) => {
                let (own, column) =
                    (own()?, self.column.expect("a statistic comes from a reduction"));
                let of_axis = |axis: usize| match axes.iter().position(|&to| to == axis) {
                    Some(from) => own[from].clone(),
                    None => Layout::from_iter((dims[axis] > 1).then_some(column)),
                };
                let all = Vec::from_iter((0..dims.len()).map(of_axis));
                let fits = all.iter().zip(dims).all(|(own, &size)| {
                    size == own.iter().map(|part| part.size).product::<usize>()
                });
                Some(of_axes(&all, 0..dims.len()))
                    .filter(|all| fits && all.len() <= self.parts.len())
            }
            Op::Reduce { axes, .. } if node.results.len() == 1 && self.is_large(&source) => {
                let [part] = of_axes(&own()?, axes.iter().copied())[..] else { return Ok(None) };
                (*self.column.get_or_insert(part) == part)
                    .then(|| layout.iter().copied().filter(|&other| other != part).collect())
            }
            _ => None,
        })
    }

    /// Picks the rows and the columns, and says whether blocks of them are worth having.
    fn finish(self, seed: &Node, target: &Target) -> Option<Region> {
        let graph = self.graph;
        let first =
            graph.node(*self.outputs.iter().find(|output| !self.inside.contains_key(output))?);
        let column = self.column.or_else(|| {
            let side = first.operands.iter().position(|operand| self.is_large(operand))?;
            let (axes, summed) =
                (self.axes_of(first.operands[side])?, &dot_sides(graph, first)?[side].summed);
            of_axes(&axes, summed.iter().copied()).into_iter().max_by_key(|part| part.size)
        })?;
        let ([left, _], axes) = (dot_sides(graph, seed)?, self.axes_of(seed.results.get(0))?);
        let middle = left.batch.len() + left.free.len();
        let free = [left.batch.len()..middle, middle..axes.len()].map(|own| of_axes(&axes, own));
        let rows = &free[1 - free.iter().position(|own| own.contains(&column))?];
        let row = *rows.iter().max_by_key(|part| part.size)?;

        let expansion = if self.column.is_some() { MIN_EXPANSION.0 } else { MIN_EXPANSION.1 };
        let all_rows = graph.shape(seed.results.get(0)).count() / column.size;
        let is_worthwhile = column.size >= expansion * depth(graph, seed)
            && 4 * row.size >= expansion * depth(graph, seed)
            && ROWS.contains(&row.size)
            && COLUMNS.contains(&column.size)
            && i32::try_from(all_rows).is_ok()
            && all_rows >= MIN_BLOCKS * super::build::block_rows(row.size, column.size, target);
        let Self { parts, inside, outputs, .. } = self;
        is_worthwhile.then(|| Region {
            parts,
            row,
            column,
            inside,
            outputs: outputs.into_iter().collect(),
        })
    }

    fn axes_of(&self, value: Value) -> Option<Vec<Layout>> {
        by_axis(&self.inside[&value], self.graph.shape(value).dims()).ok()
    }
}

pub fn dot_sides(graph: &Computation, node: &Node) -> Option<[crate::dots::Side; 2]> {
    let Op::Dot(dot) = &node.op else { return None };
    Some(sides(dot, [0, 1].map(|side| graph.shape(node.operands[side]).rank())))
}
