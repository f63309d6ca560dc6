//! Finds the updates of a summing scatter that meet, and merges them if the array is too large to widen.
//!
//! Sorting the windows brings together those that start at one place, and their updates are summed
//! in a wide type first. The updates `a b c` for the places `7 2 7` become `b a+c 0` for `2 7 7`.

use hlox_ir::BinaryOp::{Add, Maximum, Multiply, ShiftRightLogical};
use hlox_ir::ElementType::{S32, S64, U64};
use hlox_ir::{
    Axes, ComputationId, Dims, Direction, ElementType, FloatFormat, Gather, Indexing, Monoid, Op,
    Order, SHORT_FOLD, Shape, Target, Value,
};

use super::reductions::reducer_of;
use super::scatters::is_sorted_first;
use crate::rewriter::Rewriter;
use crate::windows::{by_rows, fits, window_sizes};

/// One window in `2^SAMPLING_BITS` is looked at, so that looking costs little beside the scatter.
const SAMPLING_BITS: u32 = 4;

/// How many sampled windows make a place crowded. It then has about 770, and would lose 8e-6.
const CROWD: i128 = 48;

/// The fewest windows that are merged at a time. Sorting fewer would not repay the launches.
const MIN_CHUNK: usize = 1024;

/// 2^64 over the golden ratio: the top bits of its multiples are evenly spread.
const FIBONACCI_HASH: i128 = 0x9e37_79b9_7f4a_7c15;

/// A scatter whose windows are numbered along the first axis of its indices and of its updates.
#[derive(Clone)]
pub(super) struct FlatScatter {
    indexing: Indexing,
    combiner: ComputationId,
    array: Value,
    /// A row of components for each window.
    indices: Value,
    updates: Value,
}

impl FlatScatter {
    pub fn new(b: &mut Rewriter, scatter: &Op, operands: &[Value]) -> Self {
        let &Op::Scatter { indexing: ref given, combiner } = scatter else {
            unreachable!("only a scatter has windows to list")
        };
        let (dims, vector_axis) = (b.dims(operands[2]), given.index_vector_axis);
        let across: Axes = (0..dims.len()).filter(|a| !given.window_axes.contains(a)).collect();
        let sizes = |axes: &[usize]| axes.iter().map(|&axis| dims[axis]).collect::<Dims>();
        let (grid, windows) = (sizes(&across), sizes(&across).iter().product::<usize>());
        let updates = b.transpose(operands[2], &[&across[..], &given.window_axes].concat());
        let updates = b.reshape(updates, &[&[windows], &sizes(&given.window_axes)[..]].concat());

        let mut order: Axes = (0..b.shape(operands[1]).rank()).collect();
        order.order_by_key(|&axis| axis == vector_axis);
        let (indices, components) = (b.transpose(operands[1], &order), given.start_axes.len());
        let is_short = b.element_type(indices) == S32 && i32::try_from(windows).is_ok();
        let index_type = if is_short { S32 } else { S64 };
        let indices = b.convert(indices, index_type);
        let mut columns = vec![b.reshape(indices, &[windows, components])];
        for &axis in &given.indices_batch_axes {
            let axis = axis - usize::from(axis > vector_axis);
            let numbers = b.add(Op::Iota { shape: Shape::new(index_type, &grid), axis }, &[]);
            columns.push(b.reshape(numbers, &[windows, 1]));
        }
        let mut collapsed_axes = given.collapsed_axes.clone();
        collapsed_axes.extend_from_slice(&given.operand_batch_axes);
        collapsed_axes.order();
        let indexing = Indexing {
            collapsed_axes,
            start_axes: given.start_axes.iter().chain(&given.operand_batch_axes).copied().collect(),
            ..by_rows(1, given.window_axes.len())
        };
        let indices = b.add(Op::Concatenate(1), &columns);
        Self { indexing, combiner, array: operands[0], indices, updates }
    }

    fn windows(&self, b: &Rewriter) -> usize {
        b.shape(self.indices).dims()[0]
    }

    pub fn scatter(&self, b: &mut Rewriter) -> Value {
        let indexing = Box::new(self.indexing.clone());
        let operands = [self.array, self.indices, self.updates];
        b.add(Op::Scatter { indexing, combiner: self.combiner }, &operands)
    }

    /// The row-major position where each of these rows of indices starts, or -1 if it is dropped.
    fn places(&self, b: &mut Rewriter, indices: Value) -> Value {
        let shape = b.shape(self.array).clone();
        let sizes = window_sizes(&self.indexing, shape.rank(), &b.dims(self.updates));
        let nowhere = b.full(&Shape::new(S64, &b.dims(indices)[..1]), -1);
        let (mut limits, mut terms) = (Vec::new(), Vec::new());
        for (component, &axis) in self.indexing.start_axes.iter().enumerate() {
            let start = b.index_axis(indices, 1, component);
            let start = b.convert(start, S64);
            limits.push((start, shape.dims()[axis] - sizes[axis]));
            terms.push(b.binary_with(Multiply, start, shape.strides()[axis] as i128));
        }
        let places = terms[1..].iter().fold(terms[0], |sum, &term| b.binary(Add, sum, term));
        let fits = fits(b, limits.into_iter());
        b.select(fits, places, nowhere)
    }

    /// Counts a sample of the windows by a hash of their places. Samples are unevenly spaced, so
    /// that they miss no place that comes with a period.
    pub fn is_crowded(&self, b: &mut Rewriter) -> Value {
        let samples = self.windows(b) >> SAMPLING_BITS;
        let numbers = b.iota(S64, samples);
        let firsts = b.binary_with(Multiply, numbers, 1 << SAMPLING_BITS);
        let offsets = hash(b, numbers, SAMPLING_BITS);
        let sampled = b.binary(Add, firsts, offsets);
        let sampled = rows_at(b, self.indices, sampled);
        let (places, buckets) = (self.places(b, sampled), samples.next_power_of_two());
        let (hashes, is_kept) =
            (hash(b, places, buckets.ilog2()), b.compare_with(Direction::Ge, places, 0));
        let (zeros, ones) = (b.full(&Shape::new(S32, &[buckets]), 0), b.convert(is_kept, S32));
        let combiner = reducer_of(b, Monoid(Add), S32);
        let counts = add_to_rows(b, combiner, [zeros, hashes, ones], false);
        let (reducer, zero) = (reducer_of(b, Monoid(Maximum), S32), b.integer(S32, 0));
        let most = b.add(Op::Reduce { axes: Axes::from_slice(&[0]), reducer }, &[counts, zero]);
        b.compare_with(Direction::Ge, most, CROWD)
    }

    /// The places in rising order, and the window that has each.
    fn sorted(&self, b: &mut Rewriter, target: &Target) -> (Value, Value) {
        let (places, numbers) = (self.places(b, self.indices), b.iota(S64, self.windows(b)));
        let less = b.computation("less", &vec![Shape::scalar(S64); 4], |b, x| {
            vec![b.add(Op::Compare(Direction::Lt.into()), &x[..2])]
        });
        let comparator = b.function(&less);
        let sorted = super::add(b, Op::Sort { axis: 0, comparator }, &[places, numbers], target);
        (sorted[0], sorted[1])
    }

    /// The same scatter with its windows grouped, and their places. The sort is stable, so each
    /// place takes its updates in the same order. Windows must coincide if they overlap.
    pub fn by_place(&self, b: &mut Rewriter, target: &Target) -> (Self, Value) {
        let (places, order) = self.sorted(b, target);
        let [indices, updates] = [self.indices, self.updates].map(|array| rows_at(b, array, order));
        let indexing = Indexing { grouped: true, ..self.indexing.clone() };
        (Self { indexing, indices, updates, ..*self }, places)
    }

    /// The scatter with all the updates that meet summed first.
    pub fn merged(&self, b: &mut Rewriter, target: &Target) -> Value {
        let op = Op::Scatter { indexing: Box::new(self.indexing.clone()), combiner: self.combiner };
        if is_sorted_first(b, &op, &[self.array, self.indices, self.updates], target) {
            let (grouped, places) = self.by_place(b, target);
            let firsts = grouped.first_rows(b, places, target);
            return grouped.with_sums(b, firsts, |_| grouped.indices);
        }
        let (places, order) = self.sorted(b, target);
        let firsts = self.first_rows(b, places, target);
        let (add, zeros) = (reducer_of(b, Monoid(Add), S64), b.full(&b.shape(order).clone(), 0));
        let rows = add_to_rows(b, add, [zeros, order, firsts], false);
        self.with_sums(b, rows, |b| rows_at(b, self.indices, order))
    }

    /// For each of the sorted places, the first row that has it.
    fn first_rows(&self, b: &mut Rewriter, places: Value, target: &Target) -> Value {
        let numbers = b.iota(S64, self.windows(b));
        let (zero, zeros) = (b.integer(S64, 0), b.full(&b.shape(numbers).clone(), 0));
        let before = b.pad_axis(places, zero, 0, [1, -1]);
        let is_first = b.add(Op::Compare(Direction::Ne.into()), &[places, before]);
        let firsts = b.select(is_first, numbers, zeros);
        let reducer = reducer_of(b, Monoid(Maximum), S64);
        let start =
            if self.indexing.grouped { b.constant(Monoid(Maximum).identity(S64)) } else { zero };
        super::add(b, Op::Scan { axis: 0, reverse: false, reducer }, &[firsts, start], target)[0]
    }

    /// Sums each update into its row of `rows`, and scatters those sums at the given indices.
    fn with_sums(
        &self,
        b: &mut Rewriter,
        rows: Value,
        indices: impl FnOnce(&mut Rewriter) -> Value,
    ) -> Value {
        let element = b.element_type(self.array);
        // At worst, a sum in `f32` loses a quarter of its last place with each term.
        let fits_f32 = |format: FloatFormat| self.windows(b) <= 1 << (22 - format.mantissa_bits);
        let is_narrow_and_short =
            element.bits() == 16 && element.float_format().is_some_and(fits_f32);
        let wide = if is_narrow_and_short { ElementType::accumulator } else { ElementType::widest };
        let widened = hlox_ir::widen(&b.shared.module, self.combiner, wide);
        let combiner = b.function(widened.expect("it adds or subtracts").entry());
        let nothing = b.constant(Monoid(Add).identity(wide(element)));
        let (blank, updates) =
            (b.fill(nothing, &b.dims(self.updates)), b.convert(self.updates, wide(element)));
        let sums = add_to_rows(b, combiner, [blank, rows, updates], self.indexing.grouped);

        let (indices, updates) = (indices(b), b.convert(sums, element));
        let combiner = reducer_of(b, Monoid(Add), element);
        Self { combiner, indices, updates, ..self.clone() }.scatter(b)
    }

    /// Merges a chunk of the windows at a time, in a loop. Its memory is then a small share of the
    /// updates', and a place still takes few sums.
    pub fn merged_in_chunks(&self, b: &mut Rewriter, target: &Target) -> Value {
        let windows = self.windows(b);
        let chunks = (windows / MIN_CHUNK).min(SHORT_FOLD);
        let (length, end) = (windows / chunks, windows / chunks * chunks);
        let [indices, updates] =
            [self.indices, self.updates].map(|x| b.slice_axis(x, 0, end..windows));
        let array = Self { indices, updates, ..self.clone() }.scatter(b);

        let carries = [b.integer(S64, 0), array, self.indices, self.updates];
        let shapes = carries.map(|carry| b.shape(carry).clone());
        let condition = b.computation("has_chunk", &shapes, |b, carries| {
            vec![b.compare_with(Direction::Lt, carries[0], end as i128)]
        });
        let body = b.computation("merge_chunk", &shapes, |b, carries| {
            let [indices, updates] = [carries[2], carries[3]].map(|whole| {
                let mut sizes = b.dims(whole);
                let mut operands = vec![b.integer(S64, 0); 1 + sizes.len()];
                (operands[0], operands[1], sizes[0]) = (whole, carries[0], length);
                b.add(Op::DynamicSlice(sizes), &operands)
            });
            let array =
                Self { array: carries[1], indices, updates, ..self.clone() }.merged(b, target);
            vec![b.binary_with(Add, carries[0], length as i128), array, carries[2], carries[3]]
        });
        let [condition, body] = [condition, body].map(|part| b.shared.module.add(part));
        b.add_all(Op::While { condition, body }, &carries)[1]
    }
}

/// A number of this many bits for each `s64`.
fn hash(b: &mut Rewriter, x: Value, bits: u32) -> Value {
    let x = b.convert(x, U64);
    let mixed = b.binary_with(Multiply, x, FIBONACCI_HASH);
    let top = b.binary_with(ShiftRightLogical, mixed, (64 - bits).into());
    b.convert(top, S64)
}

fn rows_at(b: &mut Rewriter, array: Value, rows: Value) -> Value {
    let mut slice_sizes = b.dims(array);
    slice_sizes[0] = 1;
    let indexing = by_rows(1, slice_sizes.len() - 1);
    b.add(Op::Gather(Box::new(Gather { indexing, slice_sizes })), &[array, rows])
}

/// Scatters whole rows. The operands are the array, the numbers of the rows, and the updates.
fn add_to_rows(
    b: &mut Rewriter,
    combiner: ComputationId,
    operands: [Value; 3],
    grouped: bool,
) -> Value {
    let indexing = Box::new(Indexing { grouped, ..by_rows(1, b.shape(operands[0]).rank() - 1) });
    b.add(Op::Scatter { indexing, combiner }, &operands)
}
