//! Writes a recipe out for one block.

use hlox_ir::BinaryOp::{Add, And};
use hlox_ir::ElementType::{Pred, S32};
use hlox_ir::{
    Axes, ComputationId, Dims, Direction, Dot, Graph, Literal, Op, Order, Shape, UnaryOp, Value,
};
use smallvec::smallvec;

use super::Result;
use super::layout::{Label, Layout, Part};
use super::masks::Assumption;
use super::recipe::{Extents, Recipe};

/// A stretch of the rows, or of the columns: where it starts, and its length.
pub type Stretch = (Value, usize);

/// Where a block lies in the scores.
pub struct Block<'a> {
    pub recipe: &'a Recipe,
    /// The index of each part of the batch.
    pub batch: Vec<Value>,
    pub rows: Stretch,
    pub columns: Stretch,
}

impl Block<'_> {
    pub fn dims(&self, Extents { columns, rows, features }: Extents) -> Dims {
        [columns.then_some(self.columns.1), rows.then_some(self.rows.1), features]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The block's part of an array, with its axes in the order of a step's.
    pub fn window(&self, graph: &mut Graph, array: Value, layout: &[Part]) -> Result<Value> {
        let (recipe, zero) = (self.recipe, integer(graph, 0));
        let stretch = |&part: &Part| match recipe.batch.iter().position(|&own| own == part) {
            Some(number) => (self.batch[number], 1),
            None if part == recipe.row => self.rows,
            None if part == recipe.column => self.columns,
            None => (zero, part.size),
        };
        let mut own = graph.reshape(array, &sizes(layout))?;
        if !layout.is_empty() {
            let (starts, sizes): (Vec<_>, Dims) = layout.iter().map(stretch).unzip();
            own = graph.add(Op::DynamicSlice(sizes), &[&[own], &starts[..]].concat())?;
        }
        let order = in_order(recipe, layout)
            .into_iter()
            .filter_map(|part| layout.iter().position(|&own| own == part));
        own = graph.add(Op::Transpose(order.collect()), &[own])?;
        graph.reshape(own, &self.dims(recipe.extents(layout)))
    }

    /// The value of each step.
    pub fn compute(
        &self,
        graph: &mut Graph,
        inputs: &[(Value, Layout)],
        functions: &[ComputationId],
    ) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(self.recipe.steps.len());
        for step in &self.recipe.steps {
            graph.builder.span = step.span;
            let operands = Vec::from_iter(step.operands.iter().map(|&own| values[own]));
            let dims = self.dims(step.extents);
            values.push(match &step.op {
                &Op::Parameter { number, .. } => {
                    self.window(graph, inputs[number].0, &inputs[number].1)?
                }
                Op::Broadcast { axes, .. } => graph.broadcast(operands[0], &dims, axes)?,
                Op::Iota { .. } => {
                    let offsets =
                        graph.add(Op::Iota { shape: Shape::new(S32, &dims), axis: 0 }, &[])?;
                    let start = if step.extents.rows { self.rows.0 } else { self.columns.0 };
                    let positions = graph.binary(Add, offsets, start)?;
                    graph.convert(positions, step.element)?
                }
                // Transposed once, the block's rows are a panel that the dot need not pack.
                Op::Dot(dot) if step.extents.is_large() => {
                    let rows = graph.add(Op::Transpose(smallvec![1, 0]), &[operands[1]])?;
                    let panel = graph.add(Op::Barrier, &[rows])?;
                    let dot = Dot { rhs_contracting: smallvec![0], ..(**dot).clone() };
                    graph.add(Op::Dot(Box::new(dot)), &[operands[0], panel])?
                }
                op => {
                    let mut op = op.clone();
                    op.map_callees(|callee| functions[callee.index()]);
                    graph.add(op, &operands)?
                }
            });
        }
        Ok(values)
    }
}

/// The same parts with the batch first, and then as a step has them.
pub fn in_order(recipe: &Recipe, layout: &[Part]) -> Layout {
    let mut sorted = Layout::from_slice(layout);
    sorted.order_by_key(|&part| {
        (
            matches!(part.label, Label::Feature(_)),
            part == recipe.row,
            part == recipe.column,
            part.label,
        )
    });
    sorted
}

pub fn sizes(layout: &[Part]) -> Dims {
    layout.iter().map(|part| part.size).collect()
}

pub fn integer(graph: &mut Graph, value: usize) -> Value {
    graph.constant(Literal::integer(S32, value as i128))
}

/// An array with its parts in that order, as one axis each.
pub fn sorted(graph: &mut Graph, recipe: &Recipe, array: Value, layout: &[Part]) -> Result<Value> {
    let places = in_order(recipe, layout)
        .into_iter()
        .filter_map(|part| layout.iter().position(|&own| own == part));
    let parts = graph.reshape(array, &sizes(layout))?;
    graph.add(Op::Transpose(places.collect()), &[parts])
}

/// Whether all elements of these arrays are as assumed. `all` is the reducer for that.
pub fn holds(
    graph: &mut Graph,
    arrays: impl Iterator<Item = (Value, Assumption)>,
    (limit, all): (f64, ComputationId),
) -> Result<Value> {
    let mut so_far = graph.constant(Literal::integer(Pred, 1));
    for (array, assumption) in arrays {
        let wide = graph.convert(array, graph.shape(array).element().accumulator())?;
        let [limit, zero] = [limit, 0.0].map(|bound| graph.number(wide, bound));
        let each = match assumption {
            Assumption::Bounded => {
                let size = graph.unary(UnaryOp::Abs, wide)?;
                graph.compare(Direction::Le, size, limit)?
            }
            Assumption::Positive => graph.compare(Direction::Gt, wide, zero)?,
            Assumption::Counting => {
                let shape = graph.shape(wide).clone();
                let positions = graph.add(Op::Iota { axis: shape.rank() - 1, shape }, &[])?;
                graph.compare(Direction::Eq, wide, positions)?
            }
        };
        let (count, yes) = (graph.shape(each).count(), graph.constant(Literal::integer(Pred, 1)));
        let (each, axes): (_, Axes) = (graph.reshape(each, &[count])?, smallvec![0]);
        let own = graph.add(Op::Reduce { axes, reducer: all }, &[each, yes])?;
        so_far = graph.binary(And, so_far, own)?;
    }
    Ok(so_far)
}
