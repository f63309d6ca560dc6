//! Writes recipes out. Each new computation first takes the worker's *start* on the batch axis.

use hlox_ir::{
    Axes, BinaryOp, Builder, Computation, ComputationId, Diagnostic, ElementType, Gather, Graph,
    Literal, Module, Op, Order, Shape, Span, Value, ValueList,
};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::Split;
use super::axes::part_shape;
use super::recipe::{Action, Input, LoopRecipe, Part, Recipe};
use crate::rewriter::unit_range;

type Result<T> = std::result::Result<T, Diagnostic>;

/// The most elements of a shared carry that the workers return, each its own copy. A larger one
/// comes from what is left of the loop, which takes longer but needs no memory for each worker.
const MAX_RETURNED_SHARED: usize = 16;

pub(super) struct Writer<'a> {
    pub module: &'a mut Module,
    pub source: &'a Module,
    /// The copy in `module` of each computation of `source` so far.
    pub copies: &'a [ComputationId],
    pub width: usize,
}

impl Writer<'_> {
    /// The body of the `Each` for a loop. It takes the loop's operands, and returns the carries
    /// that change.
    pub fn worker(&mut self, split: &Split, span: Span) -> Result<ComputationId> {
        let &Split { batch, width, ref recipe } = split;
        let op = self.while_loop(recipe)?;
        let (mut builder, number) = begin("worker", span);
        let shapes = self.source[recipe.body.id].parameter_shapes();
        let wholes: Vec<_> = shapes.map(|shape| builder.parameter(shape.clone())).collect();
        let graph = &mut Graph { module: self.module, builder: &mut builder };
        let mut start = graph.with_number(BinaryOp::Multiply, number, width as f64)?;
        if !batch.is_multiple_of(width) {
            start = graph.with_number(BinaryOp::Minimum, start, (batch - width) as f64)?;
        }
        let mut carries = vec![start];
        for &(carry, cut) in &recipe.carries {
            let whole = wholes[carry];
            carries.push(cut.map_or(Ok(whole), |axis| own_part(graph, whole, axis, start, width))?);
        }
        let last = graph.add_all(op, &carries)?;
        let mut rows = Vec::new();
        for &part in &last[1..=varying(recipe).len()] {
            rows.push(graph.reshape(part, &[graph.shape(part).count()])?);
        }
        Ok(self.module.add(builder.finish(rows)))
    }

    fn while_loop(&mut self, recipe: &LoopRecipe) -> Result<Op> {
        let (condition, test) = self.write(&recipe.condition, &recipe.carries)?;
        let (body, next) = self.write(&recipe.body, &recipe.carries)?;
        let mut results = body.parameters().to_vec();
        results[1..=next.len()].copy_from_slice(&next);
        let condition = self.module.add(condition.finish(test));
        Ok(Op::While { condition, body: self.module.add(body.finish(results)) })
    }

    /// A computation that takes these inputs, and the recipe's results in it.
    fn write(&mut self, recipe: &Recipe, inputs: &[Input]) -> Result<(Builder, Vec<Value>)> {
        let source: &Computation = &self.source[recipe.id];
        let span = source.nodes().first().map_or_else(Span::default, |node| node.span);
        let (mut builder, start) = begin(source.name(), span);
        let mut values = FxHashMap::<Part, Value>::default();
        for &(parameter, cut) in inputs {
            let parameter = source.parameters()[parameter];
            let shape = part_shape(source.shape(parameter), cut, self.width);
            values.insert((parameter, cut), builder.parameter(shape));
        }
        for step in &recipe.steps {
            builder.span = step.span;
            let operands: ValueList = step.operands.iter().map(|part| values[part]).collect();
            let results = self.act(&mut builder, &step.action, operands, start)?;
            values.extend(step.results.iter().copied().zip(results));
        }
        Ok((builder, recipe.results.iter().map(|part| values[part]).collect()))
    }

    fn act(
        &mut self,
        builder: &mut Builder,
        action: &Action,
        mut operands: ValueList,
        start: Value,
    ) -> Result<ValueList> {
        let graph = &mut Graph { module: self.module, builder };
        match action {
            Action::Same => Ok(operands),
            Action::Apply(op) => {
                let mut op = op.clone();
                op.map_callees(|function| self.copies[function.index()]);
                graph.add_all(op, &operands)
            }
            &Action::Cut(axis) => {
                Ok(smallvec![own_part(graph, operands[0], axis, start, self.width)?])
            }
            Action::ReadInPlace(Op::Gather(gather), axis) => {
                Ok(smallvec![gather_in_place(graph, gather.clone(), &operands, *axis, start)?])
            }
            Action::ReadInPlace(slice, axis) => {
                operands[1 + axis] = start;
                graph.add_all(slice.clone(), &operands)
            }
            Action::Loop(recipe) => {
                let op = self.while_loop(recipe)?;
                operands.insert(0, start);
                Ok(builder.add(self.module, op, &operands)?.iter().skip(1).collect())
            }
            Action::Branch(recipes) => {
                let (mut all, mut rest) = (vec![operands[0]], operands[1..].iter().copied());
                let mut branches = Vec::with_capacity(recipes.len());
                for recipe in recipes {
                    let (branch, results) = self.write(recipe, &recipe.inputs)?;
                    branches.push(self.module.add(branch.finish(results)));
                    all.push(start);
                    all.extend(rest.by_ref().take(recipe.inputs.len()));
                }
                Ok(builder.add(self.module, Op::Conditional(branches), &all)?.iter().collect())
            }
        }
    }
}

/// Replaces a loop's `results` by what the `rows` that its workers return make up.
pub(super) fn replace_results(
    graph: &mut Graph,
    split: &Split,
    rows: &[Value],
    results: &mut [Value],
) -> Result<()> {
    for (&(carry, cut), &rows) in varying(&split.recipe).iter().zip(rows) {
        let shape = graph.shape(results[carry]).clone();
        if let Some(axis) = cut {
            let joined = joined(graph, rows, split, shape.dims()[..axis].iter().product())?;
            results[carry] = graph.reshape(joined, shape.dims())?;
        } else if shape.count() <= MAX_RETURNED_SHARED {
            let first = graph.piece(rows, 0)?;
            results[carry] = graph.reshape(first, shape.dims())?;
        }
    }
    Ok(())
}

/// The parts side by side, as a matrix with a row for each of the indices before the batch axis.
fn joined(graph: &mut Graph, rows: Value, split: &Split, height: usize) -> Result<Value> {
    let &[count, size] = graph.shape(rows).dims() else { unreachable!("each row is flat") };
    let run = size / height;
    let parts = graph.reshape(rows, &[count, height, run])?;
    let parts = graph.add(Op::Transpose(Axes::from_slice(&[1, 0, 2])), &[parts])?;
    let all = graph.reshape(parts, &[height, count * run])?;
    let (overlap, last) =
        ((count * split.width - split.batch) * (run / split.width), (count - 1) * run);
    if overlap == 0 {
        return Ok(all);
    }
    let [before, after] =
        [(0, last), (last + overlap, count * run - last - overlap)].map(|(first, size)| {
            graph.add(Op::Slice(vec![unit_range(0, height), unit_range(first, size)]), &[all])
        });
    graph.add(Op::Concatenate(1), &[before?, after?])
}

fn varying(recipe: &LoopRecipe) -> &[Input] {
    &recipe.carries[..recipe.body.results.len()]
}

/// A new computation, and its first parameter.
fn begin(name: &str, span: Span) -> (Builder, Value) {
    let mut builder = Builder::new(name);
    builder.span = span;
    let start = builder.parameter(Shape::scalar(ElementType::S32));
    (builder, start)
}

fn own_part(
    graph: &mut Graph,
    whole: Value,
    axis: usize,
    start: Value,
    width: usize,
) -> Result<Value> {
    let part = part_shape(graph.shape(whole), Some(axis), width);
    let mut operands = vec![graph.constant(Literal::integer(ElementType::S32, 0)); 1 + part.rank()];
    (operands[0], operands[1 + axis]) = (whole, start);
    graph.add(Op::DynamicSlice(part.dims().into()), &operands)
}

/// A gather that was narrowed to the worker's part of an array, made to read all of that array.
fn gather_in_place(
    graph: &mut Graph,
    mut gather: Box<Gather>,
    operands: &[Value],
    axis: usize,
    start: Value,
) -> Result<Value> {
    let indexing = &mut gather.indexing;
    if let Some(pair) = indexing.operand_batch_axes.iter().position(|&batch| batch == axis) {
        indexing.operand_batch_axes.remove(pair);
        indexing.indices_batch_axes.remove(pair);
        indexing.collapsed_axes.push(axis);
        indexing.collapsed_axes.order();
    }
    indexing.start_axes.push(axis);
    indexing.sorted = false;

    let (shape, vector_axis) = (graph.shape(operands[1]).clone(), indexing.index_vector_axis);
    let mut dims = shape.dims().to_vec();
    dims.resize(dims.len().max(vector_axis + 1), 1);
    let given = graph.reshape(operands[1], &dims)?;
    dims[vector_axis] = 1;
    let start = graph.convert(start, shape.element())?;
    let starts = graph.broadcast(start, &dims, &[])?;
    let indices = graph.add(Op::Concatenate(vector_axis), &[given, starts])?;
    graph.add(Op::Gather(gather), &[operands[0], indices])
}
