//! Small all-reduces that do not wait for each other go as one, and dead code goes.
//!
//! A node's *wave* is the most small all-reduces on any path to it. Those of one wave are
//! independent. So the nodes are put in the order of their waves, with the all-reduces last in each.

use hlox_ir::{
    Builder, CollectiveKind, Computation, ElementType, Groups, Module, Monoid, Node, Op, Order,
    Value, ValueList,
};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A larger all-reduce spends more time on its bytes than on starting, even between hosts.
const MAX_SMALL_BYTES: usize = 256 << 10;

/// The operands of a combined one are all alive at once.
const MAX_COMBINED_BYTES: usize = 8 << 20;

/// What all-reduces must share to go as one.
type Kind<'m> = (&'m Groups, Monoid, ElementType);

pub fn combine(source: &Module) -> Module {
    let mut module = Module::new(&source.name);
    for computation in source.computations() {
        let mut builder = Builder::new(computation.name());
        let mut values = vec![Value::new(0); computation.value_count()];
        for nodes in ordered(source, computation) {
            let operands = nodes.iter().flat_map(|node| &node.operands);
            let operands = ValueList::from_iter(operands.map(|x| values[x.index()]));
            let results = nodes.iter().flat_map(|node| node.results.iter());
            let shapes = results.clone().map(|x| computation.shape(x).clone());
            builder.span = nodes[0].span;
            let copies = builder.add_inferred(nodes[0].op.clone(), &operands, shapes);
            results.zip(copies.iter()).for_each(|(x, copy)| values[x.index()] = copy);
        }
        module
            .add(builder.finish(computation.results().iter().map(|x| values[x.index()]).collect()));
    }
    module
}

/// Whether any computation has two small all-reduces.
pub fn is_worthwhile(module: &Module) -> bool {
    module.computations().iter().any(|computation| {
        computation
            .nodes()
            .iter()
            .filter_map(|node| small(module, computation, node))
            .nth(1)
            .is_some()
    })
}

/// The kind and the size of a node that is a small all-reduce.
fn small<'m>(
    module: &Module,
    computation: &Computation,
    node: &'m Node,
) -> Option<(Kind<'m>, usize)> {
    let Op::Collective(collective) = &node.op else { return None };
    let reducer =
        &module[collective.reducer.filter(|_| collective.kind == CollectiveKind::AllReduce)?];
    let kind =
        (&collective.groups, reducer.as_monoid()?, reducer.result_shapes().next()?.element());
    let bytes =
        node.operands.iter().map(|&x| computation.shape(x).bytes()).fold(0, usize::saturating_add);
    (bytes <= MAX_SMALL_BYTES).then_some((kind, bytes))
}

/// The live nodes in their new order. Those in one list become one node.
fn ordered<'m>(module: &Module, computation: &'m Computation) -> Vec<SmallVec<[&'m Node; 1]>> {
    let (mut lists, mut open) = (Vec::new(), FxHashMap::default());
    let (mut waves, mut last_effect) = (vec![0; computation.value_count()], 0);
    for node in live_nodes(module, computation) {
        let mut wave = node.operands.iter().map(|x| waves[x.index()]).max().unwrap_or(0);
        if module.has_effect(&node.op) {
            wave = wave.max(last_effect);
            last_effect = wave;
        }
        let small = small(module, computation, node);
        node.results.iter().for_each(|x| waves[x.index()] = wave + usize::from(small.is_some()));
        let Some((kind, bytes)) = small else {
            lists.push(((wave, false), smallvec![node]));
            continue;
        };
        let (list, total) = open.entry((wave, kind)).or_insert((0, usize::MAX));
        if total.saturating_add(bytes) > MAX_COMBINED_BYTES {
            (*list, *total) = (lists.len(), 0);
            lists.push(((wave, true), SmallVec::new()));
        }
        lists[*list].1.push(node);
        *total += bytes;
    }
    lists.order_by_key(|list| list.0);
    lists.into_iter().map(|list| list.1).collect()
}

fn live_nodes<'m>(module: &Module, computation: &'m Computation) -> impl Iterator<Item = &'m Node> {
    let (mut is_used, mut live) = (vec![false; computation.value_count()], Vec::new());
    computation
        .results()
        .iter()
        .chain(computation.parameters())
        .for_each(|x| is_used[x.index()] = true);
    for node in computation.nodes().iter().rev() {
        if node.results.iter().any(|x| is_used[x.index()]) || module.has_effect(&node.op) {
            node.operands.iter().for_each(|x| is_used[x.index()] = true);
            live.push(node);
        }
    }
    live.into_iter().rev()
}
