//! A dot or a convolution seen as rows, columns and depth, and the views that its nests use.

use std::cmp::Reverse;

use hlox_ir::{ElementType, Node, Order, Target};

use super::panels::MIN_COLUMNS;
use super::sizes::block_axes;
use crate::body::{Buffer, Op, OpId, Role, View};
use crate::domain::{Cover, Domain, Point};
use crate::index::Index;
use crate::split::Split;
use crate::walk::{Fusion, Walk};

/// The module that has planned a matmul.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Panels,
    Streamed,
    Inner,
}

/// A matmul, with each axis of its domain sorted by the operands that vary along it.
pub struct Matmul<'a> {
    pub fusion: &'a Fusion<'a>,
    pub domain: &'a Domain,
    pub node: &'a Node,
    pub element: ElementType,
    /// The axes of the left operand alone.
    pub rows: Vec<usize>,
    /// Whether those axes step through the left operand as one would, so that a tile can span them.
    pub rows_are_one_run: bool,
    /// The innermost axis of the right operand alone.
    pub column: usize,
    /// The summed axes, in the order of the left operand's memory.
    pub depth: Vec<usize>,
    /// Whether the columns of the right operand are neighbours in memory.
    pub rhs_is_contiguous: bool,
    /// Whether the rows of the left operand are neighbours in memory, and not its steps.
    pub lhs_is_transposed: bool,
    /// For each operand, whether its steps are.
    pub runs_along_sum: [bool; 2],
    /// Whether the left operand is computed from what is in memory.
    lhs_is_computed: bool,

    pub scheme: Scheme,
    /// The vectors of columns in a tile.
    pub vectors: usize,
    /// How many neighbours along the innermost summed axis each step takes.
    pub group: usize,
    pub packs_rhs: bool,
    /// Where a worker packs the left operand, if it does.
    pub block: Option<Buffer>,
    /// Where a worker packs the right operand, if it does.
    pub panel: Option<Buffer>,
    /// Where a worker keeps the sums of its block, unless they go straight to the results.
    pub sums: Option<Buffer>,
    /// Where it keeps what rounding took from those sums, if they have many passes.
    pub errors: Option<Buffer>,
}

impl<'a> Matmul<'a> {
    pub fn recognise(fusion: &'a Fusion<'a>, split: &'a Split) -> Option<Self> {
        let body = &split.body;
        let [accumulator] = &body.accumulators[..] else { return None };
        let Op::Mma([lhs, rhs, _]) = body[accumulator.next].op else { return None };
        let only = |this: OpId, other: OpId| {
            let is_own = move |&axis: &usize| {
                body[this].axes.contains(axis) && !body[other].axes.contains(axis)
            };
            body.axes_with(Role::Parallel).filter(is_own)
        };
        let rows: Vec<_> = only(lhs, rhs).collect();
        let column = only(rhs, lhs).max_by_key(|&axis| body.axes[axis].extent.min(MIN_COLUMNS))?;
        let rows_are_one_run = body.reads_for([lhs]).all(|view| {
            let stride = |axis: usize| view.offset.coefficient(OpId::of_axis(axis));
            let joins = |pair: &[usize]| {
                stride(pair[0]) == stride(pair[1]) * body.axes[pair[1]].extent as i64
            };
            rows.windows(2).all(joins)
        });
        let reads = [lhs, rhs].map(|factor| body.main_read(factor));
        let stride = |side: usize, axis: usize| body.stride(&reads[side]?.offset, axis);
        let mut depth: Vec<_> = body.axes_with(Role::Reduced).collect();
        depth.order_by_key(|&axis| Reverse(stride(0, axis).map_or(i64::MAX, i64::abs)));
        let runs_along_sum = [0, 1].map(|side| {
            let step = depth.last().and_then(|&axis| stride(side, axis));
            step == Some(1) || step == Some(split.domain.unrolled.terms as i64)
        });
        Some(Self {
            fusion,
            domain: &split.domain,
            node: fusion.product?,
            element: body[lhs].element,
            rows_are_one_run,
            column,
            depth,
            rhs_is_contiguous: reads[1].is_none() || matches!(stride(1, column), Some(0 | 1)),
            lhs_is_transposed: rows.last().is_some_and(|&row| stride(0, row) == Some(1)),
            rows,
            runs_along_sum,
            lhs_is_computed: matches!(body[lhs].op, Op::Map(..)),
            scheme: Scheme::Panels,
            vectors: 1,
            group: 1,
            packs_rhs: false,
            block: None,
            panel: None,
            sums: None,
            errors: None,
        })
    }

    /// The points of some axes that are so wide.
    pub fn points(&self, axes: &[usize], width: impl Fn(usize) -> usize) -> usize {
        axes.iter().map(|&axis| width(axis)).product()
    }

    /// All the points of some axes.
    pub fn count(&self, axes: &[usize]) -> usize {
        self.points(axes, |axis| self.domain.axes[axis].extent)
    }

    /// The rows, the columns, and the steps.
    pub fn sizes(&self) -> (usize, usize, usize) {
        (self.count(&self.rows), self.count(&[self.column]), self.count(&self.depth))
    }

    /// The points of all other axes, each of which has blocks of its own.
    pub fn batches(&self) -> usize {
        let (rows, columns, depth) = self.sizes();
        self.domain.size() / (rows * columns * depth)
    }

    pub fn operand_bytes(&self, side: usize) -> usize {
        self.fusion.graph.shape(self.node.operands[side]).bytes()
    }

    pub fn packs_lhs(&self) -> bool {
        self.lhs_is_computed && self.group == 1 && self.scheme != Scheme::Inner
    }

    pub fn walk(&self, covers: &[Cover], loops: &[(usize, Role)]) -> Walk<'a> {
        let mut walk = Walk::new(self.fusion, self.domain.open_with(covers, loops.iter().copied()));
        walk.group = self.group;
        walk
    }

    /// Covers with blocks of all the rows and so many columns. It also picks the group.
    pub fn in_columns_of(&mut self, width: usize, target: &Target) -> Vec<Vec<Cover>> {
        let columns = self.count(&[self.column]);
        // A block of one column would have no vector.
        if columns % width != 1 && self.scheme != Scheme::Inner {
            self.group = self.group_on(target);
        }
        let width = |axis: usize| match axis {
            _ if axis == self.column => width,
            _ if self.rows.contains(&axis) => self.count(&[axis]),
            _ => 1,
        };
        let whole = self.domain.whole().into_iter().enumerate();
        whole.map(|(axis, all)| all.in_blocks_of(width(axis)).collect()).collect()
    }

    /// A walk over the whole domain, with this many steps at a time, if they fit its last axis.
    fn walk_in_groups(&self, group: usize) -> Option<Walk<'a>> {
        let mut covers = self.domain.whole();
        if group > 1 {
            let is_last = self.depth.last() == Some(&(covers.len() - 1));
            let last = covers.last_mut().filter(|_| is_last && self.domain.unrolled.terms == 1)?;
            last.width.is_multiple_of(group).then_some(())?;
            *last = Cover { step: group, width: last.width / group, ..*last };
        }
        let mut walk = Walk::new(self.fusion, self.domain.open(&covers));
        walk.group = group;
        Some(walk)
    }

    /// How many steps one instruction can take, given where the left operand lies.
    pub fn group_on(&self, target: &Target) -> usize {
        let group = self.fusion.group_on(target);
        let fits = group > 1
            && self.walk_in_groups(group).and_then(|mut walk| walk.groups(self.node)).is_some();
        if fits { group } else { 1 }
    }

    /// Whether a vector of the right factors is one load, with nothing to compute or to shuffle.
    pub fn reads_rhs_whole(&self) -> bool {
        let mut walk = self.walk_in_groups(self.group).expect("the group fits");
        let [_, rhs] = walk.factors(self.node);
        match &walk.body[rhs].op {
            Op::Copy(view) => walk.body.stride(&view.offset, self.column) == Some(1),
            op => !matches!(op, Op::Map(..)),
        }
    }

    /// Covers the summed axes with passes of at most `most` steps.
    pub fn block_depth(&self, covers: &mut [Vec<Cover>], most: usize) {
        let grouped = self.depth.last().copied().filter(|_| self.group > 1);
        let step = |axis: usize| if grouped == Some(axis) { self.group } else { 1 };
        let steps = |axis: usize| self.domain.axes[axis].extent / step(axis);
        self.depth.iter().for_each(|&axis| {
            covers[axis] = Cover::range(0, steps(axis)).in_blocks_of(1).collect()
        });
        block_axes(covers, &self.depth, steps, most);
        for cover in grouped.map_or(&mut [][..], |axis| &mut covers[axis]) {
            (cover.start, cover.step) = (self.group * cover.start, self.group);
        }
    }

    pub fn result_loops(&self) -> Vec<(usize, Role)> {
        self.rows.iter().chain([&self.column]).map(|&axis| (axis, Role::Parallel)).collect()
    }

    pub fn sums_view(&self, covers: &[Cover], point: &Point) -> Option<View> {
        Some(self.result_view(self.sums?, covers, point))
    }

    pub fn errors_view(&self, covers: &[Cover], point: &Point) -> Option<View> {
        Some(self.result_view(self.errors?, covers, point))
    }

    fn result_view(&self, buffer: Buffer, covers: &[Cover], point: &Point) -> View {
        let offset =
            self.offset_in_block(&[&self.rows[..], &[self.column]].concat(), covers, point);
        View { buffer, element: self.element, offset }
    }

    /// The axes of an operand, in the order of its memory.
    pub fn axes_of(&self, side: usize) -> Vec<usize> {
        self.ordered(side, [self.lhs_is_transposed, self.rhs_is_contiguous][side])
    }

    fn ordered(&self, side: usize, ends_with_own: bool) -> Vec<usize> {
        let own = if side == 0 { &self.rows } else { std::slice::from_ref(&self.column) };
        let mut groups = [own, &self.depth];
        groups.rotate_left(usize::from(ends_with_own));
        groups.concat()
    }

    /// Where each term's factor is in the packed copy of an operand, if there is one.
    pub fn packed_views(&self, side: usize, covers: &[Cover], point: &Point) -> Vec<View> {
        let Some(buffer) = [self.block, self.panel][side] else { return Vec::new() };
        let axes = self.ordered(side, [self.lhs_is_transposed, self.scheme != Scheme::Inner][side]);
        let first = self.offset_in_block(&axes, covers, point);
        let plane = self.points(&axes, |axis| covers[axis].width);
        let view = |term: usize| View {
            buffer,
            element: self.element,
            offset: first.clone() + (term * plane) as i64,
        };
        (0..self.domain.unrolled.terms).map(view).collect()
    }

    /// The row-major offset of a point in the block's part of some axes.
    pub fn offset_in_block(&self, axes: &[usize], covers: &[Cover], point: &Point) -> Index {
        axes.iter().fold(Index::default(), |offset, &axis| {
            &offset * covers[axis].width as i64 + point.within_block[axis].clone()
        })
    }
}
