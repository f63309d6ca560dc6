//! Writes the workers of a recipe, and puts their results together.
//!
//! Each matrix of scores has some workers, which take its blocks in turn: with 4, the first has
//! blocks 0, 4, 8 and so on, so that a causal mask leaves each the same work. Sizes are static, so
//! the blocks fall into a few *kinds*, each with code of its own. A block whose assumptions fail
//! adds nothing, and is done again as the kind that has all columns.

use hlox_ir::BinaryOp::{Add, And, Divide, Multiply, Remainder};
use hlox_ir::ElementType::{Pred, S32};
use hlox_ir::{
    Builder, ComputationId, Dims, Direction, Graph, Literal, Module, Op, Shape, Span, Target,
    Value, reducer,
};
use smallvec::smallvec;

use super::Result;
use super::block::{Block, holds, in_order, integer, sizes, sorted};
use super::layout::Layout;
use super::masks::{Assumption, Visible, visible};
use super::recipe::{Port, Recipe};

/// The workers to aim for, and the same if each needs memory for sums over all the columns.
const WANTED_WORKERS: (usize, usize) = (16, 8);

/// The most widths of blocks. With `n`, a causal mask spares all but `(n + 1) / 2n` of the work.
const MAX_WIDTHS: usize = 8;

/// The least difference between two widths, in blocks' heights. Less would not repay more code.
const MIN_WIDTH_STEP: usize = 4;

/// The rows of a block: a tile's lanes, or all if they fit the cache that is next to the first.
pub fn block_rows(rows: usize, columns: usize, target: &Target) -> usize {
    let usual = target.vector_bytes;
    if rows <= 2 * usual && rows * columns * 4 <= target.caches.second / 4 {
        rows
    } else {
        usual.min(rows)
    }
}

/// The rows and the columns of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Kind {
    height: usize,
    width: usize,
}

pub struct Writer<'a> {
    recipe: &'a Recipe,
    functions: &'a [ComputationId],
    height: usize,
    /// The workers for each matrix, and the blocks of each.
    workers: usize,
    trips: usize,
    kinds: Vec<Kind>,
    /// The kind and the first column of each block; and then the same if nothing may be assumed.
    table: Vec<[usize; 2]>,
    limit: f64,
    assumptions: Vec<(usize, Assumption)>,
}

impl<'a> Writer<'a> {
    pub fn new(
        source: &Module,
        functions: &'a [ComputationId],
        recipe: &'a Recipe,
        target: &Target,
    ) -> Self {
        let (rows, columns) = (recipe.row.size, recipe.column.size);
        let height = block_rows(rows, columns, target);
        let has_sums = recipe.outputs.iter().any(|output| output.layout.contains(&recipe.column));
        let wanted = if has_sums { WANTED_WORKERS.1 } else { WANTED_WORKERS.0 };
        let blocks = rows.div_ceil(height);
        let trips = blocks.div_ceil(wanted.div_ceil(sizes(&recipe.batch).iter().product()));
        let workers = blocks.div_ceil(trips);

        let widths = (columns / (MIN_WIDTH_STEP * height)).min(MAX_WIDTHS);
        let Visible { columns: needed, limit, assumptions } = (widths > 1)
            .then(|| visible(source, recipe, height))
            .flatten()
            .unwrap_or(Visible { columns: Vec::new(), limit: 0.0, assumptions: Vec::new() });
        let widest = needed.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        let step =
            widest.div_ceil((widest / (MIN_WIDTH_STEP * height)).clamp(1, MAX_WIDTHS)).max(1);
        let mut kinds = Vec::new();
        let mut entry = |block: usize, may_skip: bool| {
            let own = needed.get(block).filter(|_| may_skip).cloned().unwrap_or(0..columns);
            let kind = Kind {
                height: rows.saturating_sub(block * height).min(height),
                width: own.len().next_multiple_of(step).min(columns),
            };
            kinds.extend(Some(kind).filter(|kind| !kinds.contains(kind)));
            let number = kinds.iter().position(|&other| other == kind).unwrap_or_default();
            [number, own.start.min(columns - kind.width)]
        };
        let all = [true, false]
            .into_iter()
            .flat_map(|may_skip| (0..workers * trips).map(move |block| (block, may_skip)));
        let table = all.map(|(block, may_skip)| entry(block, may_skip)).collect();

        Self { recipe, functions, height, workers, trips, kinds, table, limit, assumptions }
    }

    /// Whether every block reads all of a matrix's part of an input. That is copied first, so that
    /// it lies in one piece: by its worker if it has only one, and otherwise for all matrices at once.
    fn is_read_whole(&self, input: &Port) -> bool {
        let extents = self.recipe.extents(&input.layout);
        extents.columns && !extents.rows
    }

    /// The layout of an input, as the blocks get it.
    fn layout_of(&self, input: &Port) -> Layout {
        let mut sorted = in_order(self.recipe, &input.layout);
        sorted.retain(|part| self.workers > 1 || !self.recipe.batch.contains(part));
        if self.is_read_whole(input) { sorted } else { input.layout.clone() }
    }

    /// The recipe's outputs.
    pub fn write(
        &self,
        module: &mut Module,
        builder: &mut Builder,
        inputs: &[Value],
    ) -> Result<Vec<Value>> {
        let tests = (self.limit, module.add(reducer(And, Pred)));
        let graph = &mut Graph { module, builder };
        let (mut operands, mut tested) = (Vec::new(), Vec::new());
        for (input, &array) in self.recipe.inputs.iter().zip(inputs) {
            let own = sorted(graph, self.recipe, array, &input.layout)?;
            let assumed = self.assumptions.iter().filter(|(step, _)| *step == input.step);
            tested.extend(assumed.map(|&(_, assumption)| (own, assumption)));
            operands.push(if self.is_read_whole(input) && self.workers > 1 { own } else { array });
        }
        operands.insert(0, holds(graph, tested.into_iter(), tests)?);
        let shapes = operands.iter().map(|&operand| builder.shape(operand).clone());
        let body = self.worker(
            module,
            begin("attention", builder.span, [Shape::scalar(S32)].into_iter().chain(shapes)),
            tests,
        )?;
        let count = self.workers * sizes(&self.recipe.batch).iter().product::<usize>();
        let parts = builder.add(module, Op::Each { count, body }, &operands)?;
        let outputs = self.recipe.outputs.iter().zip(parts.iter());
        outputs.map(|(output, parts)| self.joined(module, builder, output, parts)).collect()
    }

    /// Its loop carries the trip, whether the block may assume, the outputs, and then what it
    /// only reads: its own number, whether the inputs are as assumed, and the inputs.
    fn worker(
        &self,
        module: &mut Module,
        mut builder: Builder,
        tests: (f64, ComputationId),
    ) -> Result<ComputationId> {
        let (parameters, span) = (builder.parameters().to_vec(), builder.span);
        let graph = &mut Graph { module, builder: &mut builder };
        let zero = integer(graph, 0);
        let whole = self.block(
            graph,
            parameters[0],
            (zero, self.trips * self.height),
            (zero, self.recipe.column.size),
        )?;
        let mut carries = vec![zero, parameters[1]];
        for output in &self.recipe.outputs {
            let step = &self.recipe.steps[output.step];
            carries.push(graph.zeros(&Shape::new(step.element, &whole.dims(step.extents)))?);
        }
        let outputs = 2..carries.len();
        carries.extend(&parameters[..2]);
        for (input, &array) in self.recipe.inputs.iter().zip(&parameters[2..]) {
            let is_copied = self.is_read_whole(input) && self.workers == 1;
            carries.push(if is_copied {
                whole.window(graph, array, &input.layout)?
            } else {
                array
            });
        }
        let shapes = Vec::from_iter(carries.iter().map(|&carry| builder.shape(carry).clone()));

        let mut branches = Vec::new();
        for &kind in &self.kinds {
            let scalars = [Shape::scalar(S32), Shape::scalar(S32)];
            let mut own = begin("block", span, shapes.iter().cloned().chain(scalars));
            let results = self.branch(&mut Graph { module, builder: &mut own }, kind, tests)?;
            branches.push(module.add(own.finish(results)));
        }
        let mut body = begin("blocks", span, shapes.iter().cloned());
        let next = self.trip(&mut Graph { module, builder: &mut body }, branches)?;
        let body = module.add(body.finish(next));

        let mut test = begin("has_block", span, shapes.into_iter());
        let graph = &mut Graph { module, builder: &mut test };
        let (trip, trips) = (graph.builder.parameters()[0], integer(graph, self.trips));
        let goes_on = graph.compare(Direction::Lt, trip, trips)?;
        let condition = module.add(test.finish(vec![goes_on]));
        let last =
            Vec::from_iter(builder.add(module, Op::While { condition, body }, &carries)?.iter());
        Ok(module.add(builder.finish(last[outputs].to_vec())))
    }

    /// Runs the next block, and gives the next carries.
    fn trip(&self, graph: &mut Graph, branches: Vec<ComputationId>) -> Result<Vec<Value>> {
        let mut carries = graph.builder.parameters().to_vec();
        let outputs = 2..2 + self.recipe.outputs.len();
        let [trip, may_assume, worker, is_sound] =
            [0, 1, outputs.end, outputs.end + 1].map(|number| carries[number]);
        let (earlier, own) = (
            graph.with_number(Multiply, trip, self.workers as f64)?,
            graph.with_number(Remainder, worker, self.workers as f64)?,
        );
        let block = graph.binary(Add, earlier, own)?;
        let later = graph.with_number(Add, block, (self.table.len() / 2) as f64)?;
        let entry = graph.select(may_assume, block, later)?;
        let [kind, first_column] = [0, 1].map(|field| {
            let all = self.table.iter().map(|entry| entry[field] as u128);
            let table =
                graph.constant(Literal::from_bits(Shape::new(S32, &[self.table.len()]), all));
            graph.piece_at(table, entry)
        });
        let first_row = graph.with_number(Multiply, block, self.height as f64)?;
        let arguments = [&carries[..], &[first_row, first_column?]].concat().repeat(branches.len());
        let results =
            graph.add_all(Op::Conditional(branches), &[&[kind?], &arguments[..]].concat())?;
        let is_done = if self.assumptions.is_empty() {
            graph.constant(Literal::integer(Pred, 1))
        } else {
            results[0]
        };
        let step = graph.convert(is_done, S32)?;
        (carries[0], carries[1]) =
            (graph.binary(Add, trip, step)?, graph.binary(And, is_done, is_sound)?);
        carries[outputs].copy_from_slice(&results[1..]);
        Ok(carries)
    }

    /// From the carries and the block's first row and column: whether it is done, and the outputs.
    fn branch(
        &self,
        graph: &mut Graph,
        kind: Kind,
        tests: (f64, ComputationId),
    ) -> Result<Vec<Value>> {
        let parameters = graph.builder.parameters().to_vec();
        let (so_far, rest) = parameters[2..].split_at(self.recipe.outputs.len());
        let &[worker, _, ref inputs @ .., first_row, first_column] = rest else {
            unreachable!("the worker gives these")
        };
        if kind.height == 0 {
            return Ok([&[graph.constant(Literal::integer(Pred, 1))], so_far].concat());
        }
        let block =
            self.block(graph, worker, (first_row, kind.height), (first_column, kind.width))?;
        let layouts = self.recipe.inputs.iter().map(|input| self.layout_of(input));
        let values = block.compute(
            graph,
            &Vec::from_iter(inputs.iter().copied().zip(layouts)),
            self.functions,
        )?;
        let is_tested = |own: &&(usize, Assumption)| {
            kind.width < self.recipe.column.size
                && !matches!(self.recipe.steps[own.0].op, Op::Parameter { .. })
        };
        let tested =
            self.assumptions.iter().filter(is_tested).map(|&(step, own)| (values[step], own));
        let mut results = vec![holds(graph, tested, tests)?];

        let (own_row, zero) =
            (graph.with_number(Multiply, parameters[0], self.height as f64)?, integer(graph, 0));
        for (output, &array) in self.recipe.outputs.iter().zip(so_far) {
            let (mut part, is_summed) =
                (values[output.step], output.layout.contains(&self.recipe.column));
            let dims: Dims = graph.shape(part).dims().into();
            let starts = &[if is_summed { first_column } else { own_row }, zero][..dims.len()];
            if is_summed {
                let before = graph.add(Op::DynamicSlice(dims), &[&[array], starts].concat())?;
                part = graph.zeros_unless(results[0], part)?;
                part = graph.binary(Add, before, part)?;
            }
            results.push(graph.add(Op::DynamicUpdateSlice, &[&[array, part], starts].concat())?);
        }
        Ok(results)
    }

    fn block(
        &self,
        graph: &mut Graph,
        worker: Value,
        rows: (Value, usize),
        columns: (Value, usize),
    ) -> Result<Block<'a>> {
        let (mut batch, mut stride) = (Vec::new(), self.workers);
        for part in self.recipe.batch.iter().rev() {
            let outer = graph.with_number(Divide, worker, stride as f64)?;
            batch.insert(0, graph.with_number(Remainder, outer, part.size as f64)?);
            stride *= part.size;
        }
        Ok(Block { recipe: self.recipe, batch, rows, columns })
    }

    /// An output from its workers' parts: blocks of rows in their order, and sums added up.
    fn joined(
        &self,
        module: &mut Module,
        builder: &mut Builder,
        output: &Port,
        parts: Value,
    ) -> Result<Value> {
        let Recipe { batch, row, column, .. } = self.recipe;
        let (element, features) = (
            builder.shape(parts).element(),
            self.recipe.extents(&output.layout).features.unwrap_or(1),
        );
        let mut summed = hlox_ir::Axes::from_iter(
            (0..batch.len()).filter(|&axis| !output.layout.contains(&batch[axis])),
        );
        let (add, matrices) = (module.add(reducer(Add, element)), sizes(batch).iter().product());
        let graph = &mut Graph { module, builder };
        let mut all = parts;
        if output.layout.contains(column) {
            summed.push(batch.len());
            all = graph.reshape(
                all,
                &[&sizes(batch)[..], &[self.workers, column.size, features]].concat(),
            )?;
        } else {
            all = graph
                .reshape(all, &[matrices, self.workers, self.trips, self.height * features])?;
            all = graph.add(Op::Transpose(smallvec![0, 2, 1, 3]), &[all])?;
            all = graph
                .reshape(all, &[matrices, self.workers * self.trips * self.height * features])?;
            let ranges =
                [matrices, row.size * features].map(|size| crate::rewriter::unit_range(0, size));
            all = graph.add(Op::Slice(ranges.into()), &[all])?;
            all = graph.reshape(all, &[&sizes(batch)[..], &[row.size, features]].concat())?;
        }
        if !summed.is_empty() {
            let zero = graph.number(all, 0.0);
            all = graph.add(Op::Reduce { axes: summed, reducer: add }, &[all, zero])?;
        }
        let parts = in_order(self.recipe, &output.layout);
        all = graph.reshape(all, &sizes(&parts))?;
        let order =
            output.layout.iter().filter_map(|part| parts.iter().position(|own| own == part));
        all = graph.add(Op::Transpose(order.collect()), &[all])?;
        all = graph.reshape(all, output.shape.dims())?;
        graph.convert(all, output.shape.element())
    }
}

fn begin(name: &str, span: Span, parameters: impl Iterator<Item = Shape>) -> Builder {
    let mut builder = Builder::new(name);
    builder.span = span;
    parameters.for_each(|shape| _ = builder.parameter(shape));
    builder
}
