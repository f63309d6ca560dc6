//! The largest buffers at the peak of a run's memory.

use std::cmp::Reverse;

use hlox_ir::{Computation, Order, Shape, Span};
use hlox_opt::plan::{Array, Place, Plan, Step};

/// How many are listed.
const MAX_LISTED: usize = 10;

/// A smaller one explains nothing.
const LEAST_BYTES: usize = 1024;

/// One of them.
#[derive(Clone)]
pub struct Held {
    /// Its size.
    pub bytes: usize,
    /// Whose memory it is.
    pub place: Place,
    /// The type of the first array in it, unless only copies fill it.
    pub shape: Option<Shape>,
    /// Where that comes from.
    pub span: Span,
}

/// The largest first. Arguments, constants and results are there throughout.
pub fn largest(entry: &Computation, plan: &Plan) -> Vec<Held> {
    let outside = plan.arrays.iter().filter(|own| !matches!(own.place, Place::Arena(_)));
    let all = outside.map(|own| own.root).chain(plan.at_peak.iter().copied());
    let bytes = |root: &Array| plan.arrays[root.index()].bytes;
    let mut roots: Vec<_> = all.filter(|root| bytes(root) >= LEAST_BYTES).collect();
    roots.order_by_key(|root| (Reverse(bytes(root)), root.index()));
    roots.dedup();
    let held = |root: &Array| {
        let place = plan.arrays[root.index()].place;
        let source = match place {
            Place::Argument(number) => {
                let parameter = entry.parameters()[number];
                Some((entry.shape(parameter), entry.node(parameter).span))
            }
            Place::Constant(number) => Some((plan.constants[number].shape(), Span::default())),
            _ => plan.steps.iter().find_map(|step| written(plan, step, *root)),
        };
        let (shape, span) = source.unzip();
        Held { bytes: bytes(root), place, shape: shape.cloned(), span: span.unwrap_or_default() }
    };
    roots.iter().take(MAX_LISTED).map(held).collect()
}

fn written<'p>(plan: &Plan, step: &Step<'p>, root: Array) -> Option<(&'p Shape, Span)> {
    let Step::Launch(launch) = step else { return None };
    let mut results = launch.node.results.iter().rev().zip(launch.arrays.iter().rev());
    let (value, _) = results.find(|(_, array)| plan.arrays[array.index()].root == root)?;
    Some((launch.computation.shape(value), launch.node.span))
}
