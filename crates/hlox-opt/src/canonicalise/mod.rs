//! Puts windows, reductions, scatters and products into the forms that make good loop nests.
//!
//! Afterwards no window has padding: a `Pad` stands before it. Splitting, blocking and widening change
//! how a fold rounds, and phases leave out products with zeros; the other forms are exact.

mod batch_last;
mod collisions;
mod extremes;
mod folds;
mod groups;
mod matmuls;
mod networks;
mod phases;
mod reductions;
mod scatters;
mod select_and_scatter;
mod short_sorts;
mod windows;

use hlox_ir::{
    Computation, ElementType, Module, Monoid, Op, Padding, Target, Value, ValueList, WindowAxis,
};

pub(crate) use matmuls::{is_widened_in_blocks, reuses_both};
pub(crate) use windows::as_slices as window_as_slices;

use crate::rewriter::Rewriter;
use crate::widen::widened;
use collisions::FlatScatter;
use phases::Phases;
use reductions::Blocking;

/// The longest reduction that becomes elementwise ops on slices.
const MAX_UNROLLED_REDUCTION: usize = 4;

/// The largest window that does.
const MAX_UNROLLED_WINDOW: usize = 16;

/// A better way to write an op.
pub(crate) enum Form {
    /// The window's padding becomes a pad of the operand.
    Padded,
    /// The left operand of a product is widened first, since it is read many times.
    Widened,
    /// The operands of a product are arranged for an instruction that takes several steps at once.
    Grouped,
    /// A matrix-vector product becomes a reduction, so that it can be blocked.
    AsReduction,
    /// The long sum of a dot is cut into this many runs, whose results are added up.
    InRuns(usize),
    /// A dot whose batch is the last axis of an operand runs its lanes along that, or moves it.
    BatchLast,
    /// One step of the reducer for each slice.
    Unrolled,
    /// A reduction of each piece between these cuts of an axis.
    Split { axis: usize, cuts: Vec<usize> },
    /// An `argmax` or an `argmin` finds this extreme, and then its place.
    TwoPasses(Monoid),
    /// A reduction of each block, then of their results.
    Blocked(Blocking),
    /// A scatter of each of this many blocks of the updates, then a reduction of their results.
    InBlocks(usize),
    /// A scatter sorts its windows first, so that each place can have a thread.
    ByPlace,
    /// A scan of each block, and one of their totals.
    BlockedScan,
    /// A fold is carried in the wider type that this gives for each of its own.
    Carried(fn(ElementType) -> ElementType),
    /// The updates of a scatter that meet are summed apart, in a wider type.
    Merged,
    /// The same in a loop, so as to need little memory.
    MergedInChunks,
    /// A scatter takes this form only if its indices show that many updates meet.
    IfCrowded(Box<Form>),
    /// A convolution of a dilated input becomes some of the input as it is.
    Phased(Phases),
    /// A select-and-scatter becomes a window that picks positions, and a scatter.
    Picked,
    /// A sort or a top-k becomes a loop over the stages of a sorting network.
    Network,
    /// A sort of short rows becomes swaps of their columns.
    Swaps,
}

impl Form {
    pub fn of(
        module: &Module,
        graph: &Computation,
        op: &Op,
        operands: &[Value],
        target: &Target,
    ) -> Option<Self> {
        let is_padded =
            |window: &[WindowAxis]| window.iter().any(|axis| axis.padding != Padding::default());
        let operand = graph.shape(*operands.first()?);
        let accurate_form = || folds::accurate_form(module, graph, op, operands);
        let parallel_form = || folds::parallel_form(module, graph, op, operands, target);
        match op {
            _ if operands.iter().any(|&operand| graph.shape(operand).count() == 0) => None,
            Op::SelectAndScatter { .. } => Some(Self::Picked),
            &Op::Sort { axis, .. } if short_sorts::pays(graph, axis, operands) => Some(Self::Swaps),
            Op::Sort { .. } | Op::TopK { .. } => (!target.has_routines).then_some(Self::Network),
            Op::Convolution(convolution) if is_padded(&convolution.window) => {
                let phases = Phases::of(convolution, operand.dims());
                Some(phases.map_or(Self::Padded, Self::Phased))
            }
            Op::Convolution(convolution) => {
                let (summed, element) = (groups::summed_feature(convolution), convolution.element);
                let is_ready = target.widens_factors
                    || operand.element() == element.accumulator()
                    || groups::are_arranged(graph, operands, summed, element, target);
                let has_groups = groups::suit_convolution(graph, convolution, operands, target);
                (!is_ready).then_some(if has_groups { Self::Grouped } else { Self::Widened })
            }
            Op::Dot(dot) if batch_last::applies(graph, dot, operands, target) => {
                Some(Self::BatchLast)
            }
            Op::Dot(dot) if reuses_both(graph, op, operands) => {
                let summed = dot.lhs_contracting.last().copied();
                let is_ready = target.widens_factors
                    || operand.element() == dot.element.accumulator()
                    || groups::are_arranged(graph, operands, summed, dot.element, target);
                let has_groups = groups::suit_dot(graph, dot, operands, target);
                match (is_ready, has_groups) {
                    (false, true) => Some(Self::Grouped),
                    (false, false) if !is_widened_in_blocks(op, operand) => Some(Self::Widened),
                    _ => matmuls::runs_of_thin(graph, dot, operands, target).map(Form::InRuns),
                }
            }
            Op::Scatter { .. } => scatters::form(module, graph, op, operands, target),
            Op::Dot(dot) => matmuls::matrix_vector_form(graph, dot, operands, target),
            Op::ReduceWindow { window, .. } if is_padded(window) => Some(Self::Padded),
            Op::ReduceWindow { window, .. } => {
                let size = window.iter().fold(1usize, |size, axis| size.saturating_mul(axis.size));
                let is_unrolled = size <= MAX_UNROLLED_WINDOW && size < operand.count();
                is_unrolled.then_some(Self::Unrolled).or_else(accurate_form)
            }
            Op::Scan { .. } => accurate_form().or_else(parallel_form),
            Op::Reduce { axes, reducer } => {
                let size: usize = axes.iter().map(|&axis| operand.dims()[axis]).product();
                if size <= MAX_UNROLLED_REDUCTION {
                    return (size < operand.count()).then_some(Self::Unrolled);
                }
                let monoid = module[*reducer].as_monoid();
                if reductions::has_short_rows(operand, axes, monoid, target) {
                    return Some(Self::Unrolled);
                }
                if monoid.is_none_or(|monoid| monoid.is_float_product(operand.element())) {
                    let extreme =
                        target.has_cores.then(|| extremes::recognise(module, graph, op, operands));
                    let two_passes = extreme.flatten().map(Self::TwoPasses);
                    return two_passes.or_else(accurate_form).or_else(parallel_form);
                }
                let seams = target
                    .splits_loops
                    .then(|| reductions::seams(graph, operands[0], axes))
                    .flatten();
                let split = seams.map(|(axis, cuts)| Self::Split { axis, cuts });
                split.or_else(|| Blocking::of(operand, axes, target).map(Self::Blocked))
            }
            _ => None,
        }
    }
}

/// Whether any node of a module has a better form.
pub(crate) fn is_needed(module: &Module, target: &Target) -> bool {
    module.computations().iter().any(|graph| {
        graph
            .nodes()
            .iter()
            .any(|node| Form::of(module, graph, &node.op, &node.operands, target).is_some())
    })
}

/// Adds an op in its best form.
pub(crate) fn add(b: &mut Rewriter, op: Op, operands: &[Value], target: &Target) -> ValueList {
    match Form::of(&b.shared.module, b, &op, operands, target) {
        Some(form) => add_in_form(b, op, operands, form, target),
        None => b.add_all(op, operands),
    }
}

pub(crate) fn add_in_form(
    b: &mut Rewriter,
    op: Op,
    operands: &[Value],
    form: Form,
    target: &Target,
) -> ValueList {
    let result = match (form, &op) {
        (Form::Padded, _) => {
            let (op, operands) = windows::with_explicit_padding(b, op, operands);
            return add(b, op, &operands, target);
        }
        (Form::Unrolled, Op::ReduceWindow { window, reducer }) => {
            return windows::unrolled(b, window, *reducer, operands);
        }
        (Form::Unrolled, Op::Reduce { axes, reducer }) => {
            return reductions::unrolled(b, axes, *reducer, operands);
        }
        (Form::InBlocks(blocks), Op::Scatter { indexing, combiner }) => {
            scatters::in_blocks(b, indexing, *combiner, operands, blocks, target)
        }
        (Form::TwoPasses(monoid), _) => {
            return extremes::in_two_passes(b, op, operands, monoid, target);
        }
        (Form::Carried(wide), _) => {
            let add = |b: &mut Rewriter, op, operands: &[Value]| add(b, op, operands, target);
            return widened(b, &op, operands, wide, add).expect("the reducer can be widened");
        }
        (Form::BlockedScan, &Op::Scan { axis, reverse, reducer }) => {
            return folds::scan_in_blocks(b, axis, reverse, reducer, operands, target);
        }
        (Form::Network, &Op::Sort { axis, comparator }) => {
            return networks::sort(b, axis, comparator, operands);
        }
        (Form::Swaps, &Op::Sort { axis, comparator }) => {
            return short_sorts::sort(b, axis, comparator, operands);
        }
        (Form::Network, &Op::TopK { k, largest }) => {
            return networks::top_k(b, k, largest, operands[0]);
        }
        (Form::ByPlace, _) => FlatScatter::new(b, &op, operands).by_place(b, target).0.scatter(b),
        (Form::Merged, _) => FlatScatter::new(b, &op, operands).merged(b, target),
        (Form::MergedInChunks, _) => FlatScatter::new(b, &op, operands).merged_in_chunks(b, target),
        (Form::IfCrowded(form), _) => scatters::if_crowded(b, &op, operands, *form, target),
        (Form::Phased(phases), Op::Convolution(convolution)) => {
            phases.convolve(b, convolution, operands, target)
        }
        (Form::Picked, Op::SelectAndScatter { window, select, scatter }) => {
            select_and_scatter::as_scatter(b, window, *select, *scatter, operands, target)
        }
        (Form::Grouped, Op::Dot(dot)) => groups::arranged(b, dot, operands, target),
        (Form::Grouped, Op::Convolution(convolution)) => {
            groups::arranged_convolution(b, convolution, operands, target)
        }
        (Form::InRuns(runs), Op::Dot(dot)) => matmuls::in_runs(b, dot, operands, runs, target),
        (Form::BatchLast, Op::Dot(dot)) => batch_last::rewrite(b, dot, operands, target),
        (Form::Widened, _) => matmuls::widened(b, op, operands),
        (Form::AsReduction, Op::Dot(dot)) => matmuls::as_reduction(b, dot, operands, target),
        (form, Op::Reduce { axes, reducer }) => {
            return reductions::in_parts(b, axes, *reducer, operands, &form, target);
        }
        _ => unreachable!("`Form::of` gives {} no such form", op.name()),
    };
    smallvec::smallvec![result]
}
