//! Puts windows, reductions, scatters and products into the forms that make good loop nests.
//!
//! Afterwards no window has padding: a `Pad` stands before it. Splitting and blocking reassociate
//! a reduction or a scatter; the other forms are exact.

mod groups;
mod products;
mod reductions;
mod scatters;
mod windows;

use hlox_ir::{Computation, Module, Op, Padding, Target, Value, ValueList, WindowAxis};

pub(crate) use products::reuses_both;

use crate::rewriter::Rewriter;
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
    /// The operands of a dot are arranged for an instruction that takes several steps at once.
    Grouped,
    /// A matrix-vector product becomes a reduction, so that it can be blocked.
    AsReduction,
    /// One step of the reducer for each slice.
    Unrolled,
    /// A reduction of each piece between these cuts of an axis.
    Split { axis: usize, cuts: Vec<usize> },
    /// A reduction of each block, then of their results.
    Blocked(Blocking),
    /// A scatter of each of this many blocks of the updates, then a reduction of their results.
    InBlocks(usize),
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
        match op {
            _ if operands.iter().any(|&operand| graph.shape(operand).count() == 0) => None,
            Op::Convolution(convolution) if is_padded(&convolution.window) => Some(Self::Padded),
            Op::Convolution(convolution) => {
                let (summed, element) = (groups::summed_feature(convolution), convolution.element);
                let is_ready = operand.element() == element.accumulator()
                    || groups::are_arranged(graph, operands, summed, element, target);
                (!is_ready).then_some(Self::Widened)
            }
            Op::Dot(dot) if reuses_both(graph, op, operands) => {
                let summed = dot.lhs_contracting.last().copied();
                let is_ready = operand.element() == dot.element.accumulator()
                    || groups::are_arranged(graph, operands, summed, dot.element, target);
                let has_groups = groups::of_dot(graph, dot, operands, target) > 1;
                (!is_ready).then_some(if has_groups { Self::Grouped } else { Self::Widened })
            }
            Op::Scatter { indexing, combiner } => {
                scatters::blocks(module, graph, indexing, *combiner, operands).map(Self::InBlocks)
            }
            Op::Dot(dot) => {
                products::is_long_matrix_vector(graph, dot, operands).then_some(Self::AsReduction)
            }
            Op::ReduceWindow { window, .. } if is_padded(window) => Some(Self::Padded),
            Op::ReduceWindow { window, .. } => {
                let size = window.iter().fold(1usize, |size, axis| size.saturating_mul(axis.size));
                (size <= MAX_UNROLLED_WINDOW && size < operand.count()).then_some(Self::Unrolled)
            }
            Op::Reduce { axes, reducer } => {
                let size: usize = axes.iter().map(|&axis| operand.dims()[axis]).product();
                if size <= MAX_UNROLLED_REDUCTION {
                    return (size < operand.count()).then_some(Self::Unrolled);
                }
                module[*reducer].as_monoid()?;
                let seams = target
                    .splits_loops
                    .then(|| reductions::seams(graph, operands[0], axes))
                    .flatten();
                let split = seams.map(|(axis, cuts)| Self::Split { axis, cuts });
                split.or_else(|| Blocking::of(operand.dims(), axes).map(Self::Blocked))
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
        (Form::Grouped, Op::Dot(dot)) => groups::arranged(b, dot, operands, target),
        (Form::Widened, _) => products::widened(b, op, operands),
        (Form::AsReduction, Op::Dot(dot)) => products::as_reduction(b, dot, operands, target),
        (form, Op::Reduce { axes, reducer }) => {
            reductions::in_parts(b, axes, *reducer, operands, &form, target)
        }
        _ => unreachable!("`Form::of` gives {} no such form", op.name()),
    };
    smallvec::smallvec![result]
}
