//! Hoisted values that are larger than what they are made from, such as `exp(iota)`.
//!
//! All invariant work moves out of a loop, so that a sum of such an *expansion* is taken once. But a
//! loop that reads the expansion itself may do better to compute it again than to load it.

use hlox_ir::{Computation, Op, Shape, Value, cost};
use rustc_hash::FxHashMap;

/// The most bytes of expansions that one walk keeps across loops.
pub(super) const BUDGET: usize = 64 << 20;

/// A value of this many bytes is worth keeping, however small its operands are.
const SMALL_BYTES: usize = 4096;

/// The slots in which a vector comes from the second cache.
const LOAD_COST: usize = 6;

/// Weights of this size leave a core's caches, so it is faster to read their codes and decode them.
const MIN_DECODED_BYTES: usize = 1 << 20;

/// A left operand that is this many times as large as the right one is the product's weights.
const MATRIX_RATIO: usize = 64;

/// The longest chain of ops that is made again. It bounds the stack.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Default)]
struct Expansion {
    /// The largest array in memory that it is made from.
    source_bytes: usize,
    /// The slots of its arithmetic, but for conversions, which any reader can do.
    cost: usize,
    depth: usize,
}

/// Those of one computation.
#[derive(Default)]
pub(super) struct Expansions(FxHashMap<Value, Expansion>);

impl Expansions {
    /// Looks at the nodes from number `first` on, which were just hoisted.
    pub fn note(&mut self, graph: &Computation, first: usize) {
        for node in graph.nodes()[first..].iter().filter(|node| can_be_remade(&node.op)) {
            let is_free = matches!(node.op, Op::Convert(_));
            let mut own = Expansion::default();
            for operand in node.operands.iter().map(|&operand| self.of(graph, operand)) {
                own.source_bytes = own.source_bytes.max(operand.source_bytes);
                own.cost = own.cost.saturating_add(operand.cost);
                own.depth = own.depth.max(operand.depth + 1);
            }
            own.cost = own.cost.saturating_add(if is_free { 0 } else { node.op.cost().vector });
            let value = node.results.get(0);
            let grows = graph.shape(value).bytes() > own.source_bytes.max(SMALL_BYTES);
            if grows && own.depth <= MAX_DEPTH {
                self.0.insert(value, own);
            }
        }
    }

    /// What making a value again costs, if it is an expansion.
    pub fn cost(&self, value: Value) -> Option<usize> {
        self.0.get(&value).map(|expansion| expansion.cost)
    }

    fn of(&self, graph: &Computation, value: Value) -> Expansion {
        let node = graph.node(value);
        let source_bytes = match node.op {
            Op::Iota { .. } => 0,
            Op::Broadcast { .. } => graph.shape(node.operands[0]).bytes(),
            _ => graph.shape(value).bytes(),
        };
        self.0.get(&value).copied().unwrap_or(Expansion { source_bytes, ..Default::default() })
    }
}

/// Whether fusion can compute an op inside its reader.
pub(super) fn can_be_remade(op: &Op) -> bool {
    use Op::*;
    op.is_elementwise()
        || matches!(op, Constant(_) | Iota { .. } | Broadcast { .. } | Reshape(_) | Transpose(_))
        || matches!(op, Reverse(_) | Slice(_) | DynamicSlice(_) | Concatenate(_) | Pad(_))
}

/// The dearest expansion that is worth making again for an operand of this reader. Most others
/// would have to store it on every trip.
pub(super) fn repeatable_cost(
    reader: &Op,
    operands: &[&Shape],
    number: usize,
    decodes: bool,
) -> usize {
    let is_weights = || number == 1 || operands[1].count() <= operands[0].count() / MATRIX_RATIO;
    match reader {
        Op::Dot(_) if decodes && operands[number].bytes() >= MIN_DECODED_BYTES && is_weights() => {
            cost::DECODING
        }
        _ if can_be_remade(reader) || matches!(reader, Op::Reduce { .. }) => LOAD_COST,
        _ => 0,
    }
}
