//! How a loop nest reads a value, and how that changes from an op's result to its operands.

use std::hash::BuildHasher;

use hlox_ir::{Computation, Node, Op, Padding, Value, gcd};
use rustc_hash::FxBuildHasher;

use super::decode::{Factor, MAX_PIECES};
use crate::canonicalise::{is_widened_in_blocks, reuses_both};
use crate::each::operand_cuts;

/// A last axis this short is unrolled, so what is broadcast along it is still computed once.
const UNROLLED_AXIS: usize = 4;

/// With this many elements, a nest of its own with vectors beats scalar code in another.
const MIN_VECTOR_WORK: usize = 64;

/// What may stand between memory and a reader. Each allows less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowed {
    Anything,
    /// The reader's loops cannot be split where the pieces of a concatenation or a pad meet.
    NoPieces,
    ViewsAndConversions,
    ViewsAndWidenings,
    Views,
}

/// One way in which one nest reads a value.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub nest: usize,
    /// Names the map from the nest's points to the value's positions.
    pub map: u64,
    /// How many elements are read, counting repeats.
    pub reads: f64,
    /// Cut the nest's results and the value into this many equal runs each, or any divisor of it:
    /// then each run of the results reads only its own run of the value.
    pub rows: usize,
    pub allowed: Allowed,
    /// A product may also decode its factors.
    pub factor: Factor,
    /// How many ops lie between the nest's root and the value.
    pub depth: usize,
    /// The axis of a gather's indices that holds their components. Each is read by code of its own.
    pub unrolled: Option<usize>,
}

impl Access {
    /// The map of a value that is read at the very position of the nest's results.
    pub const ALIGNED: u64 = 0;

    /// How the nest reads an operand of a node whose result it reads like this.
    pub fn through(self, graph: &Computation, node: &Node, number: usize) -> Self {
        let (result, operand) =
            (graph.shape(node.results.get(0)), graph.shape(node.operands[number]));
        let access = Self { depth: self.depth + 1, ..self };
        if node.op.is_elementwise() {
            return access;
        }
        let access = Self { unrolled: None, ..access };
        let keeps_axes = || squeezed(result.dims()).eq(squeezed(operand.dims()));
        if matches!(node.op, Op::Reshape(_)) && keeps_axes() {
            return access;
        }
        let share = operand.count() as f64 / result.count() as f64;
        let is_last_new = |axes: &[usize]| !axes.contains(&(result.rank() - 1));
        let reads = match &node.op {
            _ if operand.rank() == 0 && !matches!(node.op, Op::Broadcast { .. }) => 1.0,
            Op::Broadcast { dims, axes }
                if dims.last().is_some_and(|&size| size <= UNROLLED_AXIS) && is_last_new(axes) =>
            {
                self.reads / dims[dims.len() - 1] as f64
            }
            Op::Concatenate(_) | Op::Reduce { .. } => self.reads * share,
            Op::Pad(_) => self.reads * share.min(1.0),
            Op::ReduceWindow { window, .. } => {
                self.reads * window.iter().map(|axis| axis.size as f64).product::<f64>()
            }
            // Their nests hoist, pack or pass once over these operands.
            Op::Dot(_) | Op::Convolution(_) | Op::DynamicUpdateSlice | Op::Scatter { .. } => {
                operand.count() as f64
            }
            Op::Gather(_) if number == 1 => self.reads * share,
            _ => self.reads,
        };
        let allowed = match &node.op {
            Op::Dot(_) | Op::Convolution(_)
                if number == 0 && reuses_both(graph, &node.op, &node.operands) =>
            {
                let widens = is_widened_in_blocks(&node.op, operand);
                if widens { Allowed::ViewsAndWidenings } else { Allowed::Views }
            }
            Op::Dot(_) | Op::Convolution(_) => Allowed::ViewsAndConversions,
            Op::Transpose(_) if is_slow_transpose(graph, node) => Allowed::ViewsAndConversions,
            // What is fused into a scatter of single elements gets no vectors.
            Op::Scatter { indexing, .. }
                if operand.count() >= MIN_VECTOR_WORK
                    && (number == node.results.len() || indexing.window_axes.is_empty()) =>
            {
                Allowed::ViewsAndConversions
            }
            Op::Reshape(_) | Op::ReduceWindow { .. } | Op::DynamicSlice(_) | Op::Gather(_) => {
                Allowed::NoPieces
            }
            Op::Scan { .. } | Op::Scatter { .. } => Allowed::NoPieces,
            _ => Allowed::Anything,
        };
        // Ops that take positions from data, or from the operand's number, never share a map.
        let own = matches!(node.op, Op::DynamicSlice(_) | Op::Gather(_) | Op::Concatenate(_))
            .then(|| node.results.get(0));
        let map = match &node.op {
            Op::Reduce { axes, .. } => FxBuildHasher.hash_one((self.map, axes)),
            op => FxBuildHasher.hash_one((
                self.map,
                op,
                operand.dims(),
                own.map(|value| (value, number)),
            )),
        };
        let (unrolled, keeps_map) = match &node.op {
            Op::Gather(gather) if number == 1 => {
                let axis = gather.indexing.index_vector_axis;
                let outer = squeezed(&operand.dims()[..axis]);
                (Some(axis), axis + 1 >= operand.rank() && outer.eq(squeezed(result.dims())))
            }
            &Op::Concatenate(axis) => (None, self.picks_piece(node) && operand.dims()[axis] == 1),
            _ => (None, false),
        };
        let map = if keeps_map { self.map } else { map | 1 };
        let rows = gcd(self.rows, untouched_rows(graph, node, node.operands[number]));
        let factor = match node.op {
            Op::Dot(_) | Op::Convolution(_) => Factor::of(graph, node, number),
            Op::Broadcast { .. } if result.count() > MAX_PIECES * operand.count() => Factor::Other,
            Op::Gather(_) if number == 0 => Factor::Other,
            _ => self.factor,
        };
        Self { map, reads, rows, allowed: allowed.max(self.allowed), factor, unrolled, ..access }
    }

    /// Whether the node is a concatenation of which each read is known to lie in one piece.
    pub fn picks_piece(self, node: &Node) -> bool {
        matches!(node.op, Op::Concatenate(axis) if self.unrolled == Some(axis))
    }
}

/// The sizes of the axes that are longer than 1.
pub fn squeezed(dims: &[usize]) -> impl DoubleEndedIterator<Item = usize> + Clone {
    dims.iter().copied().filter(|&size| size > 1)
}

/// Whether a transpose is large and moves the last axis, so that it needs square tiles to be fast.
pub fn is_slow_transpose(graph: &Computation, node: &Node) -> bool {
    let Op::Transpose(permutation) = &node.op else { return false };
    let source = graph.shape(node.operands[0]);
    let is_long = |&axis: &usize| source.dims()[axis] > 1;
    match ((0..source.rank()).rfind(is_long), permutation.iter().copied().rfind(is_long)) {
        (Some(before), Some(after)) => {
            before != after
                && source.count() >= 1024
                && source.dims()[before].min(source.dims()[after]) >= 8
        }
        _ => false,
    }
}

/// The product of the leading axes that a node's result has just as its operand does.
pub fn untouched_rows(graph: &Computation, node: &Node, operand: Value) -> usize {
    let dims = graph.shape(operand).dims();
    let result = graph.shape(node.results.get(0)).dims();
    let is_untouched = |&axis: &usize| match &node.op {
        Op::Reshape(_) => true,
        Op::Broadcast { axes, .. } => {
            let before = |dims: &[usize], axis: usize| dims[..axis].iter().product::<usize>();
            dims[axis] == 1 || before(result, axes[axis]) == before(dims, axis)
        }
        Op::Transpose(permutation) => permutation[axis] == axis,
        Op::Reverse(axes) | Op::Reduce { axes, .. } => !axes.contains(&axis),
        Op::Slice(_) | Op::DynamicSlice(_) => result[axis] == dims[axis],
        Op::Concatenate(joined) => axis != *joined,
        Op::Pad(padding) => padding[axis] == Padding::default(),
        Op::Gather(_) if axis < result.len() => {
            let mut cuts = operand_cuts(graph, node, axis).into_iter().flatten();
            node.operands.iter().all(|&own| cuts.next() == Some(Some(axis)) || own != operand)
        }
        _ => false,
    };
    (0..dims.len()).take_while(is_untouched).map(|axis| dims[axis]).product()
}
