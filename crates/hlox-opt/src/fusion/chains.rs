//! Cuts the nests that would keep many large arrays alive at once.
//!
//! As one kernel, a sum of 100 products needs them all in memory. With the sum so far stored after
//! every few terms, the schedule can free those before it makes the next.

use hlox_ir::{Computation, Op, Order, Value};
use rustc_hash::FxHashMap;

use super::grow::{Kind, Nest};

/// The most temporaries that a kernel holds without question. Solvers combine up to seven stages.
pub const MAX_TEMPORARIES: usize = 8;

/// The temporaries that each part of a cut nest reads. Each cut costs a store and a load.
const TEMPORARIES_IN_A_PART: usize = 4;

/// Temporaries that take no more than this together are not worth a kernel.
pub const NEGLIGIBLE_BYTES: usize = 256 << 10;

/// Smaller arrays are not counted, which keeps the sets of them short.
const MIN_BYTES: usize = 1 << 10;

/// For each value, whether it should be stored. `None` if no nest needs a cut.
pub fn cuts(graph: &Computation, nests: &[Nest]) -> Option<Vec<bool>> {
    let mut is_cut = None;
    for nest in nests.iter().filter(|nest| nest.inputs.len() > MAX_TEMPORARIES) {
        let inputs = nest.inputs.iter().map(|input| input.value);
        let mut temporaries: Vec<_> = inputs.filter(|&x| is_temporary(graph, x)).collect();
        temporaries.dedup();
        if temporaries.len() > MAX_TEMPORARIES {
            let is_cut = is_cut.get_or_insert_with(|| vec![false; graph.value_count()]);
            cut_nest(graph, nest, &temporaries).iter().for_each(|x| is_cut[x.index()] = true);
        }
    }
    is_cut
}

pub fn is_temporary(graph: &Computation, value: Value) -> bool {
    graph.shape(value).bytes() >= MIN_BYTES
        && !matches!(graph.node(value).op, Op::Parameter { .. } | Op::Constant(_))
}

/// Follows which temporaries each member needs, and stores one that needs too many.
fn cut_nest(graph: &Computation, nest: &Nest, temporaries: &[Value]) -> Vec<Value> {
    let mut needs: FxHashMap<Value, Vec<Value>> =
        temporaries.iter().map(|&value| (value, vec![value])).collect();
    let mut cuts = Vec::new();
    // Members were added from the root backwards.
    for node in nest.members[1..].iter().rev().map(|&member| &graph[member]) {
        let value = node.results.get(0);
        let of_operands = node.operands.iter().filter_map(|operand| needs.get(operand));
        let mut needed: Vec<Value> = of_operands.flatten().copied().collect();
        needed.order();
        needed.dedup();
        let bytes = needed.iter().map(|&x| graph.shape(x).bytes()).fold(0, usize::saturating_add);
        if Kind::of(graph, node) == Kind::Compute
            && needed.len() >= TEMPORARIES_IN_A_PART
            && bytes > NEGLIGIBLE_BYTES.max(graph.shape(value).bytes())
        {
            cuts.push(value);
            needed = vec![value];
        }
        needs.insert(value, needed);
    }
    cuts
}
