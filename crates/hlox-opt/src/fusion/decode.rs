//! Which operands of products are *decoded* by the product's own kernel, as it reads or packs them.
//!
//! `(convert(codes) - 8) * broadcast(scales)` takes three instructions for each vector, and reads a
//! quarter of the bytes that it would take in memory. So it is never stored.

use hlox_ir::{Computation, Node, Op, Target, Value, cost};

use super::grow::Kind;
use crate::canonicalise::{is_widened_in_blocks, reuses_both};
use crate::dots::sides;

/// The most slots for an integer operand. More would cost it the instructions for groups.
const MAX_INTEGER_COST: usize = 2;

/// The most pieces, such as the 4-bit numbers in a word.
pub const MAX_PIECES: usize = 8;

/// A smaller operand stays in the first cache, and its own kernel is quicker to compile.
const MIN_ELEMENTS: usize = 1 << 13;

/// A right operand with fewer columns may be read anew for each row.
const MIN_COLUMNS: usize = 16;

/// What a value is to the product that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Factor {
    /// It is read once for each block of rows.
    Weights { is_integer: bool },
    /// It is packed again for each panel of columns, which only pays if it is narrow in memory.
    Left,
    /// No factor, or one that is read too often.
    Other,
}

impl Factor {
    /// An operand of a dot or a convolution.
    pub fn of(graph: &Computation, node: &Node, number: usize) -> Self {
        let shape = |number: usize| graph.shape(node.operands[number]);
        let sum = graph.shape(node.results.get(0)).element();
        let weights = Self::Weights { is_integer: !sum.is_float() };
        let columns = match &node.op {
            Op::Dot(_) if !reuses_both(graph, &node.op, &node.operands) => {
                let is_matrix = shape(number).count() >= shape(1 - number).count();
                return if is_matrix { Self::Weights { is_integer: false } } else { Self::Other };
            }
            Op::Dot(dot) => {
                let [_, right] = sides(dot, [0, 1].map(|number| shape(number).rank()));
                right.free.iter().map(|&axis| shape(1).dims()[axis]).product()
            }
            Op::Convolution(own) if number == 1 => {
                shape(1).dims()[own.kernel.batch] / own.feature_groups
            }
            _ => return Self::Other,
        };
        let is_packed_anyway =
            shape(0).element() == sum.accumulator() && is_widened_in_blocks(&node.op, shape(0));
        match number {
            1 if columns >= MIN_COLUMNS => weights,
            0 if sum.is_float() && (columns <= 4 * MIN_COLUMNS || is_packed_anyway) => Self::Left,
            _ => Self::Other,
        }
    }
}

/// What it takes to compute one element of a value from arrays that no kernel makes.
#[derive(Clone, Copy, Default)]
struct Decoding {
    cost: usize,
    /// The bytes read from arrays that are as large as the value.
    bytes: usize,
}

/// The decoding of each value that has a cheap one.
pub struct Decodings(Vec<Option<Decoding>>);

impl Decodings {
    pub fn new(graph: &Computation, target: &Target) -> Self {
        let mut all = vec![None; graph.value_count()];
        let has_product = |node: &Node| matches!(node.op, Op::Dot(_) | Op::Convolution(_));
        if target.splits_loops && graph.nodes().iter().any(has_product) {
            for node in graph.nodes() {
                for value in node.results.iter() {
                    all[value.index()] = decoding(graph, node, value, &all);
                }
            }
        }
        Self(all)
    }

    /// Whether a product should compute this value itself.
    pub fn is_decoded(&self, graph: &Computation, value: Value, factor: Factor) -> bool {
        let shape = graph.shape(value);
        let is_worthwhile = |Decoding { cost, bytes }| match factor {
            Factor::Weights { is_integer } => {
                bytes <= shape.element().bytes() && (!is_integer || cost <= MAX_INTEGER_COST)
            }
            Factor::Left => bytes <= 1,
            Factor::Other => false,
        };
        shape.count() >= MIN_ELEMENTS && self.0[value.index()].is_some_and(is_worthwhile)
    }
}

fn decoding(
    graph: &Computation,
    node: &Node,
    value: Value,
    all: &[Option<Decoding>],
) -> Option<Decoding> {
    let (shape, first) = (graph.shape(value), node.operands.first().map(|&x| graph.shape(x)));
    let operands = match node.op {
        Op::Broadcast { .. } | Op::Iota { .. } => return Some(Decoding::default()),
        _ if Kind::of(graph, node) == Kind::Outside || matches!(node.op, Op::Constant(_)) => {
            return Some(Decoding { cost: 0, bytes: shape.element().bytes() });
        }
        Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::DynamicSlice(_) => {
            &node.operands[..1]
        }
        // A lookup in a small table, such as that of 4-bit normal floats.
        Op::Gather(ref gather)
            if first?.count() < MIN_ELEMENTS && gather.slice_sizes[..] == [1] =>
        {
            &node.operands[1..]
        }
        Op::Concatenate(_) if node.operands.len() <= MAX_PIECES => node
            .operands
            .iter()
            .all(|&piece| Some(graph.shape(piece)) == first)
            .then_some(&node.operands[..])?,
        ref op if op.is_elementwise() => &node.operands[..],
        _ => return None,
    };
    let is_joined = matches!(node.op, Op::Concatenate(_));
    let join =
        |so_far: usize, next: usize| if is_joined { so_far.max(next) } else { so_far + next };
    let mut own = Decoding::default();
    for operand in operands {
        let Decoding { cost, bytes } = all[operand.index()]?;
        own = Decoding { cost: join(own.cost, cost), bytes: join(own.bytes, bytes) };
    }
    own.cost += node.op.cost().vector + if is_joined { MAX_INTEGER_COST + 1 } else { 0 };
    (own.cost <= cost::DECODING).then_some(own)
}
