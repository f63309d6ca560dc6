//! A first walk over the whole of a domain, which finds how its axes should be divided.

use hlox_ir::{Order, Target};

use crate::body::{Body, Op, OpId, Role};
use crate::domain::{Cover, Domain};
use crate::interleave::MAX_RUN;
use crate::walk::{Fusion, Seam, Walk};

/// The most pieces that a nest is split into, unless one concatenation alone has more.
const MAX_PIECES: usize = 128;

/// The most ops in a body that holds several positions, as estimated from one that has every piece.
const MAX_UNROLLED_OPS: usize = 1024;

/// A domain that is ready to be cut into blocks.
pub struct Split {
    /// Its axes are fine enough to spare the divisions of reshapes, where that is possible.
    pub domain: Domain,
    /// For each axis, the pieces within which no concatenation or pad changes its source.
    pub pieces: Vec<Vec<Cover>>,
    /// The body over the whole domain. If the fusion has pieces, it only serves for estimates.
    pub body: Body,
}

/// Splits a domain, whose first `fixed` axes must stay as they are.
pub fn split(fusion: &Fusion, mut domain: Domain, fixed: usize, target: &Target) -> Split {
    let written_sums = domain.axes.len() - domain.result_rank();
    loop {
        let mut walk = Walk::new(fusion, domain.open(&domain.whole()));
        walk.seams = Some(Vec::new());
        walk.store_results();
        let seams = walk.seams.unwrap_or_default();
        // Each piece of a concatenation may want a factor of its own.
        let is_cut = |axis: usize| {
            let is_own = |seam: &Seam| matches!(*seam, Seam::Cut { axis: own, .. } if own == axis);
            target.splits_loops
                && domain.axes[axis].role == Role::Parallel
                && seams.iter().any(is_own)
        };
        if let Some((axis, extent)) =
            wanted_factor(&walk.body, |axis| axis >= fixed && !is_cut(axis))
        {
            domain.factor(axis, extent);
            continue;
        }
        if target.splits_loops
            && fusion.product.is_some()
            && let Some(axis) = short_sum(&domain, &seams, written_sums, fusion.group_on(target))
        {
            domain.unroll(axis);
            continue;
        }
        let mut pieces: Vec<_> = domain.whole().into_iter().map(|cover| vec![cover]).collect();
        // Pieces that alternate in memory share a nest, which can then write whole vectors.
        let most_unrolled = |axis: usize| match axis + 1 == domain.axes.len() {
            true => (MAX_UNROLLED_OPS / walk.body.ops.len()).min(MAX_RUN),
            false => 1,
        };
        // Tests cost the most on inner axes, so those are the first to be split.
        for axis in
            (fixed..domain.result_rank()).rev().filter(|_| target.splits_loops && !seams.is_empty())
        {
            let so_far: usize = pieces.iter().map(Vec::len).product();
            let allowed =
                if so_far == 1 { MAX_PIECES.max(seams.len() + 1) } else { MAX_PIECES / so_far };
            if domain.axes[axis].role == Role::Parallel
                && let Some(covers) =
                    split_axis(axis, domain.axes[axis].extent, &seams, allowed, most_unrolled(axis))
            {
                let divides = |op: &OpId| {
                    let def = &walk.body[*op];
                    matches!(def.op, Op::Quotient(..)) && def.axes.contains(axis)
                };
                pieces[axis] = covers;
                if walk.body.live().iter().any(divides) {
                    pieces[axis]
                        .iter_mut()
                        .for_each(|piece| factor_piece(fusion, &domain, axis, piece));
                }
            }
        }
        return Split { domain, pieces, body: walk.body };
    }
}

/// A short summed axis that factoring has left, such as the two halves of a byte of 4-bit weights.
/// Unrolled, it needs no test for the piece, and its terms share what they read.
fn short_sum(domain: &Domain, seams: &[Seam], written_sums: usize, group: usize) -> Option<usize> {
    let sums = domain.result_rank()..domain.axes.len();
    if domain.unrolled.terms > 1 || sums.len() <= written_sums {
        return None;
    }
    let cut = seams.iter().filter_map(|seam| match *seam {
        Seam::Cut { axis, .. } => Some(axis),
        Seam::Period { .. } => None,
    });
    let is_short = |axis: &usize| sums.contains(axis) && domain.axes[*axis].extent <= MAX_RUN;
    // One instruction takes a whole group already.
    let last = Some(sums.end - 1).filter(|&axis| group == 1 || domain.axes[axis].extent != group);
    cut.chain(last).find(is_short)
}

fn factor_piece(fusion: &Fusion, domain: &Domain, axis: usize, piece: &mut Cover) {
    let mut covers = domain.whole();
    covers[axis] = *piece;
    let mut walk = Walk::new(fusion, domain.open(&covers));
    walk.store_results();
    let wanted =
        wanted_factor(&walk.body, |own| own == axis && piece.width > 1 && piece.unrolled == 1);
    piece.inner = wanted.map_or(1, |(_, extent)| extent);
}

/// An axis, and the extent of an inner part of it, that would make a division exact.
fn wanted_factor(body: &Body, may_split: impl Fn(usize) -> bool) -> Option<(usize, usize)> {
    body.live().into_iter().find_map(|op| {
        let Op::Quotient(dividend, divisor, _) = &body[op].op else { return None };
        dividend.terms.iter().find_map(|&(term, step)| {
            let extent = body.axes.get(term.index())?.extent;
            let factor = (divisor / step.abs()) as usize;
            let divides = divisor % step == 0 && factor < extent && extent.is_multiple_of(factor);
            (divides && may_split(term.index())).then_some((term.index(), factor))
        })
    })
}

/// The pieces of an axis, unless there would be more than `allowed`.
fn split_axis(
    axis: usize,
    extent: usize,
    seams: &[Seam],
    allowed: usize,
    most_unrolled: usize,
) -> Option<Vec<Cover>> {
    let (mut cuts, mut step) = (vec![0, extent], 1usize);
    for seam in seams {
        match *seam {
            Seam::Cut { axis: cut_axis, at } if cut_axis == axis && at < extent => cuts.push(at),
            Seam::Period { axis: cut_axis, period } if cut_axis == axis => {
                step = step.saturating_mul(period / hlox_ir::gcd(period, step)).min(extent);
            }
            _ => {}
        }
    }
    cuts.order();
    cuts.dedup();
    if (cuts.len() > 2 || step > 1) && extent <= most_unrolled {
        return Some(vec![Cover { unrolled: extent, ..Cover::range(0, 1) }]);
    }
    let phases = |ends: &[usize]| {
        let (first, end) = (ends[0], ends[1]);
        let whole = if (2..=most_unrolled).contains(&step) { (end - first) / step } else { 0 };
        let rest = first + whole * step;
        let phase = move |start: usize| Cover {
            step,
            ..Cover::range(start, start + (end - start).div_ceil(step))
        };
        let together = (whole > 0).then(|| Cover { width: whole, unrolled: step, ..phase(first) });
        together.into_iter().chain((rest..end.min(rest + step)).map(phase))
    };
    let pieces: Vec<_> = cuts.windows(2).flat_map(phases).take(allowed + 1).collect();
    (pieces.len() <= allowed).then_some(pieces)
}
