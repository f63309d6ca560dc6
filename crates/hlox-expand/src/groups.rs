//! A ragged dot that does each group's rows only, as a loop over the blocks of rows that it has:
//!
//! ```text
//! for g in groups:
//!   for m in starts[g]..ends[g] by 48:
//!     y[m..m+48] += mask(dot(x[m..m+48], w[g]))
//! ```

use hlox_ir::BinaryOp::{Add, And, Maximum, Minimum};
use hlox_ir::Direction::{Ge, Lt};
use hlox_ir::ElementType::S64;
use hlox_ir::{Axes, Builder, Dims, Dot, Graph, Literal, Module, Op, Shape, Value};

use crate::Result;

/// Reading a group's weights takes as long as multiplying them by so many rows.
const WEIGHT_ROWS: usize = 16;

/// An operand, as a broadcast that need not be made.
#[derive(Clone)]
pub struct Repeated {
    /// What is broadcast.
    pub source: Value,
    /// Where its axes go.
    pub axes: Axes,
    /// The operand's sizes.
    pub dims: Dims,
}

impl Repeated {
    /// An array as it is.
    pub fn once(source: Value, shape: &Shape) -> Self {
        Self { source, axes: (0..shape.rank()).collect(), dims: shape.dims().into() }
    }
}

/// A dot whose left operand has an axis of groups and one of rows, and counts as zero unless
/// `starts[group] <= row < ends[group]`. Products with those zeros are left out. No array is empty.
///
/// # Errors
/// If the dot does not fit its operands.
pub fn dot_by_groups(
    module: &mut Module,
    builder: &mut Builder,
    (dot, operands): (&Dot, [Repeated; 2]),
    axes: [usize; 2],
    bounds: [Value; 2],
) -> Result<Value> {
    let shapes =
        operands.each_ref().map(|own| Shape::new(builder.shape(own.source).element(), &own.dims));
    let free = (0..shapes[0].rank())
        .filter(|axis| !dot.lhs_batch.contains(axis) && !dot.lhs_contracting.contains(axis));
    let kept: Axes = dot.lhs_batch.iter().copied().chain(free).collect();
    let [groups, rows] = axes.map(|axis| shapes[0].dims()[axis]);
    let ragged = Ragged {
        dot: Dot { element: dot.element.accumulator(), ..dot.clone() },
        result: hlox_ir::infer(module, &Op::Dot(Box::new(dot.clone())), &shapes.each_ref())?
            .remove(0),
        axes: [
            axes.map(Some),
            axes.map(|axis| dot.paired_axis(axis)),
            axes.map(|axis| kept.iter().position(|&own| own == axis)),
        ],
        operands,
        bounds,
        groups,
        rows,
        // Half a block is wasted for each group, and the weights are read for each block.
        block: (2 * WEIGHT_ROWS * rows / groups).isqrt().max(1).next_multiple_of(4).min(rows),
    };
    ragged.in_a_loop(module, builder)
}

struct Ragged {
    dot: Dot,
    result: Shape,
    operands: [Repeated; 2],
    bounds: [Value; 2],
    /// Where the groups and the rows are in the two operands, and in the result.
    axes: [[Option<usize>; 2]; 3],
    groups: usize,
    rows: usize,
    block: usize,
}

impl Ragged {
    /// The carries are the group, its next row or 0, the sums, the two operands and the bounds.
    fn in_a_loop(&self, module: &mut Module, builder: &mut Builder) -> Result<Value> {
        let graph = &mut Graph { module, builder };
        let (zero, sums) =
            (integer(graph, 0), graph.zeros(&self.result.with_element(self.dot.element))?);
        let [starts, ends] = self.bounds.map(|bounds| graph.convert(bounds, S64));
        let carries =
            [zero, zero, sums, self.operands[0].source, self.operands[1].source, starts?, ends?];
        let begin = |name: &str| {
            let mut own = Builder::new(name);
            own.span = builder.span;
            let parameters = carries.map(|carry| own.parameter(builder.shape(carry).clone()));
            (own, parameters)
        };

        let (mut work, [group, first, sums, lhs, rhs, _, ends]) = begin("block");
        let graph = &mut Graph { module, builder: &mut work };
        let end = graph.piece_at(ends, group)?;
        let sums = self.add_block(graph, [lhs, rhs, sums], group, [first, end])?;
        let (skip, unchanged) = begin("no_block");
        let branches =
            vec![module.add(work.finish(vec![sums])), module.add(skip.finish(vec![unchanged[2]]))];

        let (mut body, mut next) = begin("ragged");
        let graph = &mut Graph { module, builder: &mut body };
        let (start, end) = (graph.piece_at(next[5], next[0])?, graph.piece_at(next[6], next[0])?);
        let first = graph.binary(Maximum, next[1], start)?;
        next[1] = graph.with_number(Minimum, first, self.rows as f64)?;
        let end = graph.with_number(Minimum, end, self.rows as f64)?;
        let has_rows = graph.compare(Lt, next[1], end)?;
        next[2] =
            graph.add(Op::Conditional(branches), &[&[has_rows], &next[..], &next].concat())?;
        let row = graph.with_number(Add, next[1], self.block as f64)?;
        let (goes_on, zero) = (graph.compare(Lt, row, end)?, integer(graph, 0));
        let next_group = graph.with_number(Add, next[0], 1.0)?;
        (next[0], next[1]) =
            (graph.select(goes_on, next[0], next_group)?, graph.select(goes_on, row, zero)?);
        let body = module.add(body.finish(next.to_vec()));

        let (mut test, [group, ..]) = begin("has_group");
        let graph = &mut Graph { module, builder: &mut test };
        let groups = integer(graph, self.groups);
        let goes_on = graph.compare(Lt, group, groups)?;
        let condition = module.add(test.finish(vec![goes_on]));

        let graph = &mut Graph { module, builder };
        let sums = graph.add_all(Op::While { condition, body }, &carries)?[2];
        graph.convert(sums, self.result.element())
    }

    /// Adds the product of a block of rows from `first` on. At the array's end, it starts earlier.
    fn add_block(
        &self,
        graph: &mut Graph,
        [lhs, rhs, sums]: [Value; 3],
        group: Value,
        [first, end]: [Value; 2],
    ) -> Result<Value> {
        let (zero, start) = (
            integer(graph, 0),
            graph.with_number(Minimum, first, (self.rows - self.block) as f64)?,
        );
        let window = |array: usize, axis: usize, size: usize| match self.axes[array] {
            [Some(own), _] if own == axis => (group, 1),
            [_, Some(own)] if own == axis => (start, self.block),
            _ => (zero, size),
        };
        let mask = |graph: &mut Graph, x: Value, axis: usize| {
            let rows =
                graph.add(Op::Iota { shape: graph.shape(x).with_element(S64), axis }, &[])?;
            let rows = graph.binary(Add, rows, start)?;
            let (has_begun, goes_on) =
                (graph.compare(Ge, rows, first)?, graph.compare(Lt, rows, end)?);
            let (is_own, zeros) =
                (graph.binary(And, has_begun, goes_on)?, graph.zeros(&graph.shape(x).clone())?);
            graph.select(is_own, x, zeros)
        };
        let mut blocks = [lhs, rhs];
        for (side, Repeated { axes, dims, .. }) in self.operands.iter().enumerate() {
            let (starts, sizes): (Vec<_>, Dims) =
                axes.iter().map(|&axis| window(side, axis, dims[axis])).unzip();
            let part =
                graph.add(Op::DynamicSlice(sizes), &[&[blocks[side]], &starts[..]].concat())?;
            let dims: Dims = (0..dims.len()).map(|axis| window(side, axis, dims[axis]).1).collect();
            blocks[side] = graph.broadcast(part, &dims, axes)?;
            if let (Some(axis), None) = (self.axes[side][1], self.axes[2][1]) {
                blocks[side] = mask(graph, blocks[side], axis)?;
            }
        }
        let mut product = graph.add(Op::Dot(Box::new(self.dot.clone())), &blocks)?;
        if let Some(axis) = self.axes[2][1] {
            product = mask(graph, product, axis)?;
        }
        let dims: Dims = graph.shape(product).dims().into();
        let starts = Vec::from_iter((0..dims.len()).map(|axis| window(2, axis, 0).0));
        let before = graph.add(Op::DynamicSlice(dims), &[&[sums], &starts[..]].concat())?;
        let after = graph.binary(Add, before, product)?;
        graph.add(Op::DynamicUpdateSlice, &[&[sums, after], &starts[..]].concat())
    }
}

fn integer(graph: &mut Graph, value: usize) -> Value {
    graph.constant(Literal::integer(S64, value as i128))
}
