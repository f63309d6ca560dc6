//! What a loop nest computes at one point of its iteration space.

mod affine;
mod algebra;
mod merge;

use hlox_ir::{ElementType, Monoid, cost};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::index::Index;

/// An op in a body. The first ones are the axes, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OpId(pub u32);

impl OpId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn of_axis(axis: usize) -> Self {
        Self(axis as u32)
    }
}

/// A set of axes, one bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AxisSet(u128);

impl AxisSet {
    /// The most axes that a nest may have.
    pub const CAPACITY: usize = 128;

    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// One past the innermost axis in the set: how many loops a value must be inside.
    pub fn depth(self) -> usize {
        Self::CAPACITY - self.0.leading_zeros() as usize
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

/// Who iterates an axis. A body's axes are in this order, which is also that of their loops, except
/// that ordered and parallel axes may alternate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The workers, which take a block each.
    Worker,
    /// The stage around the nest, one pass after another.
    Pass,
    /// The nest, one point after another, since later points may read what earlier ones wrote.
    Ordered,
    /// The nest, in any order.
    Parallel,
    /// The nest, to feed its accumulators.
    Reduced,
}

/// A loop variable, which counts from 0 to `extent`.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub extent: usize,
    pub role: Role,
}

/// Where elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// This entry of the kernel's table: the operands, then the results.
    Slot(usize),
    /// The worker's own memory, from this byte on.
    Scratch(usize),
}

/// An element of a buffer for each point. The coefficients of `offset` are the layout's strides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub buffer: Buffer,
    pub element: ElementType,
    pub offset: Index,
}

/// An op gives an integer for use in an [`Index`], or an element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The loop variable of the axis with the op's own number.
    Axis,
    /// An index, never negative, divided by a constant; and the greatest value that this gives.
    Quotient(Index, i64, i64),
    /// An index clamped to `0..=max`.
    Clamp(Index, i64),
    /// An integer element clamped to `0..=max`.
    Start(OpId, i64),

    Constant(ElementType, u128),
    /// An index, never negative, as an element.
    Number(ElementType, Index),
    /// Copies an element from memory to a register.
    Copy(View),
    /// An elementwise op of the graph IR.
    Map(hlox_ir::Op, SmallVec<[OpId; 3]>),
    /// `lhs * rhs + sum`, the step of a matrix product.
    Mma([OpId; 3]),
    /// The same, where the bits of each factor are so many narrower numbers, multiplied apart. Of
    /// bytes, the first factor's are signed, and the second's are not.
    GroupMma([OpId; 3], u8),
    /// An instruction on each field of so many bits in two `u32`s.
    Narrow(hlox_kernel::BinaryOp, u8, [OpId; 2]),
    /// The accumulator of this number, before a step.
    Accumulator(usize),
    /// The accumulator of this number, after all steps; in a scan, after this one.
    Reduced(usize),
}

impl Op {
    pub fn index(&self) -> Option<&Index> {
        match self {
            Self::Quotient(index, ..) | Self::Clamp(index, _) | Self::Number(_, index) => {
                Some(index)
            }
            Self::Copy(view) => Some(&view.offset),
            _ => None,
        }
    }

    /// Roughly the instructions that it costs, if it reads memory in order.
    pub fn cost(&self) -> usize {
        match self {
            Self::Axis | Self::Constant(..) | Self::Accumulator(_) | Self::Reduced(_) => 0,
            Self::Copy(_) => cost::LOAD,
            Self::Mma(_) | Self::GroupMma(..) | Self::Narrow(..) => hlox_ir::Op::Fma.cost().vector,
            Self::Number(..) | Self::Clamp(..) | Self::Start(..) => cost::INDEX,
            Self::Quotient(..) => cost::INDEX_DIVISION,
            Self::Map(op, _) => op.cost().vector,
        }
    }

    /// The ops that this one reads, directly or through an index.
    pub fn operands(&self) -> impl Iterator<Item = OpId> {
        let direct = match self {
            Self::Start(operand, _) => std::slice::from_ref(operand),
            Self::Map(_, operands) => operands,
            Self::Narrow(_, _, operands) => operands.as_slice(),
            Self::Mma(operands) | Self::GroupMma(operands, _) => operands.as_slice(),
            _ => &[],
        };
        let terms = self.index().into_iter().flat_map(|index| &index.terms);
        direct.iter().copied().chain(terms.map(|term| term.0))
    }
}

/// An op with what is known about it.
#[derive(Clone, Debug)]
pub struct Def {
    pub op: Op,
    /// The type of an element; `S64` for an integer.
    pub element: ElementType,
    /// The axes along which it varies.
    pub axes: AxisSet,
}

/// A value that is carried along the reduced axes.
#[derive(Clone, Debug)]
pub struct Accumulator {
    pub initial: OpId,
    pub next: OpId,
    /// If steps may be taken in any order: how partial results combine, and the term that a step
    /// adds. `initial` is then the identity.
    pub unordered: Option<(Monoid, OpId)>,
}

impl Accumulator {
    /// Whether it adds floats, and so loses more with each term that it takes in turn.
    pub fn is_float_sum(&self, body: &Body) -> bool {
        self.unordered.is_some_and(|(monoid, _)| monoid.is_float_sum(body[self.next].element))
    }
}

/// A graph of ops over some axes, in which equal ops are one.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub axes: Vec<Axis>,
    pub ops: Vec<Def>,
    pub accumulators: Vec<Accumulator>,
    /// The copies from registers to memory. They follow all the reads of their point.
    pub stores: Vec<(View, OpId)>,
    /// What a later nest will read, to be brought into the cache at each step of the accumulators.
    /// It may lie outside its buffer.
    pub prefetches: Vec<View>,
    /// If set, a point stores only if this holds, which is the same in all lanes.
    pub guard: Option<OpId>,
    /// Whether an ordered axis ends at the first point where it does not.
    pub ends_at_guard: bool,
    /// The starts that the guard finds to be in range.
    pub needless_clamps: Vec<Op>,
    /// Whether the stores happen at each step of the reduced axes, instead of after the last.
    pub is_scan: bool,
    known: FxHashMap<Op, OpId>,
}

impl std::ops::Index<OpId> for Body {
    type Output = Def;

    fn index(&self, op: OpId) -> &Def {
        &self.ops[op.index()]
    }
}

impl Body {
    /// Adds a loop inside those so far, before any other op. Returns its variable.
    pub fn add_axis(&mut self, extent: usize, role: Role) -> Index {
        if extent == 1 {
            return Index::default();
        }
        let axis = self.axes.len();
        self.axes.push(Axis { extent, role });
        self.ops.push(Def {
            op: Op::Axis,
            element: ElementType::S64,
            axes: [axis].into_iter().collect(),
        });
        Index::of(OpId::of_axis(axis))
    }

    /// The axes with a role, outermost first.
    pub fn axes_with(&self, role: Role) -> impl DoubleEndedIterator<Item = usize> + Clone {
        let has_role =
            move |&axis: &usize| self.axes[axis].role == role && self.axes[axis].extent > 1;
        (0..self.axes.len()).filter(has_role)
    }

    pub fn add(&mut self, op: Op, element: ElementType) -> OpId {
        if let Some(&id) = self.known.get(&op) {
            return id;
        }
        let all = 0..self.axes.len();
        let axes = match op {
            Op::Accumulator(_) => all.collect(),
            Op::Reduced(_) => {
                all.filter(|&axis| self.is_scan || self.axes[axis].role != Role::Reduced).collect()
            }
            _ => op
                .operands()
                .fold(AxisSet::default(), |axes, operand| axes.union(self[operand].axes)),
        };
        let id = OpId(self.ops.len() as u32);
        self.known.insert(op.clone(), id);
        self.ops.push(Def { op, element, axes });
        id
    }

    pub fn constant(&mut self, scalar: &hlox_ir::Literal) -> OpId {
        let element = scalar.shape().element();
        self.add(Op::Constant(element, scalar.bits(0)), element)
    }

    pub fn copy(&mut self, view: View) -> OpId {
        let element = view.element;
        self.add(Op::Copy(view), element)
    }

    pub fn map(&mut self, op: hlox_ir::Op, operands: &[OpId], element: ElementType) -> OpId {
        self.add(Op::Map(op, operands.into()), element)
    }

    pub fn binary(&mut self, op: hlox_ir::BinaryOp, x: OpId, y: OpId) -> OpId {
        self.map(hlox_ir::Op::Binary(op), &[x, y], self[x].element)
    }

    pub fn compare(&mut self, direction: hlox_ir::Direction, x: OpId, y: OpId) -> OpId {
        self.map(hlox_ir::Op::Compare(direction.into()), &[x, y], ElementType::Pred)
    }

    pub fn select(&mut self, condition: OpId, x: OpId, y: OpId) -> OpId {
        self.map(hlox_ir::Op::Select, &[condition, x, y], self[x].element)
    }

    pub fn convert(&mut self, x: OpId, to: ElementType) -> OpId {
        if self[x].element == to { x } else { self.map(hlox_ir::Op::Convert(to), &[x], to) }
    }

    /// The axes along which an index varies.
    pub fn axes_of(&self, index: &Index) -> AxisSet {
        index.terms.iter().fold(AxisSet::default(), |axes, term| axes.union(self[term.0].axes))
    }

    /// The step of an index along an axis, unless it varies in some other way.
    pub fn stride(&self, index: &Index, axis: usize) -> Option<i64> {
        let variable = OpId::of_axis(axis);
        let is_affine =
            index.terms.iter().all(|&(op, _)| op == variable || !self[op].axes.contains(axis));
        is_affine.then(|| index.coefficient(variable))
    }

    /// Whether an index has only axes for terms.
    pub fn is_affine(&self, index: &Index) -> bool {
        index.terms.iter().all(|&(op, _)| self[op].op == Op::Axis)
    }

    /// The views that `roots` read, directly or not.
    pub fn reads_for(&self, roots: impl IntoIterator<Item = OpId>) -> impl Iterator<Item = &View> {
        self.needed_for(roots).into_iter().filter_map(|op| match &self[op].op {
            Op::Copy(view) => Some(view),
            _ => None,
        })
    }

    /// Of the views that an op reads, the first that varies along the most axes: the codes of
    /// quantised weights, and not their scales.
    pub fn main_read(&self, op: OpId) -> Option<&View> {
        let axes = |view: &&View| std::cmp::Reverse(self.axes_of(&view.offset).0.count_ones());
        self.reads_for([op]).min_by_key(axes)
    }

    /// The ops that `roots` read, directly or not, and `roots` themselves, in order.
    pub fn needed_for(&self, roots: impl IntoIterator<Item = OpId>) -> Vec<OpId> {
        let mut is_needed = vec![false; self.ops.len()];
        roots.into_iter().for_each(|root| is_needed[root.index()] = true);
        let mut needed = Vec::new();
        for (number, def) in self.ops.iter().enumerate().rev() {
            if is_needed[number] {
                needed.push(OpId(number as u32));
                def.op.operands().for_each(|operand| is_needed[operand.index()] = true);
            }
        }
        needed.reverse();
        needed
    }

    /// The ops that the stores read directly.
    pub fn stored(&self) -> impl Iterator<Item = OpId> {
        self.stores
            .iter()
            .flat_map(|(view, value)| view.offset.terms.iter().map(|term| term.0).chain([*value]))
            .chain(self.guard)
    }

    /// The ops that start the accumulators.
    pub fn initials(&self) -> impl Iterator<Item = OpId> {
        self.accumulators.iter().map(|accumulator| accumulator.initial)
    }

    /// The ops that advance them.
    pub fn nexts(&self) -> impl Iterator<Item = OpId> {
        self.accumulators.iter().map(|accumulator| accumulator.next)
    }

    /// Those, and what the prefetches of a step need.
    pub fn stepped(&self) -> impl Iterator<Item = OpId> {
        let terms = self.prefetches.iter().flat_map(|view| &view.offset.terms);
        self.nexts().chain(terms.map(|term| term.0))
    }

    /// The ops that the nest needs at all, in order.
    pub fn live(&self) -> Vec<OpId> {
        self.needed_for(self.stored().chain(self.initials()).chain(self.stepped()))
    }
}
