//! Proves bounds on an index, by interval analysis with branch and bound.
//!
//! Plain intervals forget that terms depend on each other. For `x` in `0..=11`, they put
//! `3 * x - 11 * (x / 4)`, which transposes a 3 x 4 matrix, in `-22..=33`. So a quotient is first
//! traded for its remainder: `3 * (x % 4) + x / 4` is in `0..=11`. Where that does not suffice, the
//! range of one variable is halved, and each half is tried on its own.

use std::collections::BTreeSet;

use hlox_ir::Order;

use crate::body::{Body, Op, OpId};
use crate::index::Index;

/// The least and the greatest value.
pub type Interval = (i128, i128);

/// The most halves that one proof may try. The transposes of a large model take over 100,000.
const MAX_BOXES: usize = 1 << 20;

/// `Ok` if an index stays within `allowed` while each axis is within its interval. Otherwise the
/// best bounds for some part of the space, which are exact unless the search gave up.
pub fn prove(
    body: &Body,
    axes: &[Interval],
    index: &Index,
    allowed: Interval,
) -> Result<(), Interval> {
    let (needed, direct) = (terms_behind(body, index, true), terms_behind(body, index, false));
    let mut start = vec![(0, 0); needed.last().map_or(0, |op| op.index() + 1)];
    let mut variables = Vec::new();
    for &op in &needed {
        start[op.index()] = match body[op].op {
            Op::Axis => axes[op.index()],
            Op::Start(_, max) | Op::Clamp(_, max) => (0, max.into()),
            _ => continue,
        };
        variables.push(op.index());
    }
    join_summands(body, &needed, index, &mut start);
    // The bounds are exact already in an axis that nothing divides or clamps.
    let inner = needed.iter().filter_map(|&op| body[op].op.index()).flat_map(|own| &own.terms);
    let clamps = needed.iter().filter(|&&op| matches!(body[op].op, Op::Clamp(..)));
    let entangled =
        BTreeSet::from_iter(inner.map(|term| &term.0).chain(clamps).map(|op| op.index()));
    let is_entangled = |at: &usize| entangled.contains(at);
    let (mut boxes, mut tried) = (vec![start], 0);
    while let Some(mut ranges) = boxes.pop() {
        for &op in &needed {
            ranges[op.index()] = match &body[op].op {
                Op::Quotient(dividend, divisor, _) => {
                    let ((low, high), divisor) =
                        (bounds(body, &ranges, dividend), (*divisor).into());
                    (low.div_euclid(divisor), high.div_euclid(divisor))
                }
                Op::Clamp(index, max) => {
                    let (low, high) = bounds(body, &ranges, index);
                    let (max, own) = ((*max).into(), ranges[op.index()]);
                    (low.clamp(0, max).max(own.0), high.clamp(0, max).min(own.1))
                }
                _ => continue,
            };
        }
        let found = bounds(body, &ranges, index);
        // No point has the values that such a box gives its clamps.
        let is_empty = variables.iter().any(|&at| ranges[at].0 > ranges[at].1);
        if is_empty || allowed.0 <= found.0 && found.1 <= allowed.1 {
            continue;
        }
        tried += 1;
        let width = |&at: &usize| ranges[at].1 - ranges[at].0;
        // Halving a clamp tells more than halving what it clamps.
        let is_direct = |&at: &usize| direct.iter().any(|op| op.index() == at);
        let open = variables.iter().copied().filter(|at| width(at) > 0 && is_entangled(at));
        let widest = open.max_by_key(|at| (is_direct(at), width(at)));
        let Some(at) = widest.filter(|_| tried < MAX_BOXES && !body.is_affine(index)) else {
            return Err(found);
        };
        let (mut upper, middle) = (ranges.clone(), (ranges[at].0 + ranges[at].1).div_euclid(2));
        (ranges[at].1, upper[at].0) = (middle, middle + 1);
        boxes.extend([upper, ranges]);
    }
    Ok(())
}

/// Two variables that only ever occur as `a + k * b` are one, if that takes every value in its range:
/// an axis and the start of a slice, or a block and the row in it. Halving each in turn would never
/// close in on the diagonal where a quotient steps.
fn join_summands(body: &Body, needed: &BTreeSet<OpId>, index: &Index, ranges: &mut [Interval]) {
    let all = Vec::from_iter(needed.iter().filter_map(|&op| body[op].op.index()).chain([index]));
    let is_free = |op: &OpId| matches!(body[*op].op, Op::Axis | Op::Start(..));
    let first = |op| all.iter().map(|own| own.coefficient(op)).find(|&own| own != 0).unwrap_or(1);
    let mut free = Vec::from_iter(needed.iter().copied().filter(is_free));
    free.order_by_key(|&op| first(op).abs());
    for (at, &b) in free.iter().enumerate() {
        let with_factor = |&a: &OpId| {
            let (k, (low, high)) = (first(b) / first(a), ranges[a.index()]);
            let is_multiple =
                |own: &&Index| own.coefficient(a).checked_mul(k) == Some(own.coefficient(b));
            let has_no_gap = (1..=high - low + 1).contains(&k.into());
            (has_no_gap && all.iter().all(is_multiple)).then_some((a.index(), i128::from(k)))
        };
        if let Some((a, k)) = free[..at].iter().find_map(with_factor) {
            let (low, high) = std::mem::take(&mut ranges[b.index()]);
            ranges[a] = (ranges[a].0 + k * low, ranges[a].1 + k * high);
        }
    }
}

/// The ops that an index is made of, in order. What a start is read from tells nothing of its value.
fn terms_behind(body: &Body, index: &Index, enters_clamps: bool) -> BTreeSet<OpId> {
    let (mut found, mut pending) = (BTreeSet::new(), index.terms.to_vec());
    while let Some((op, _)) = pending.pop() {
        if found.insert(op) && (enters_clamps || !matches!(body[op].op, Op::Clamp(..))) {
            pending.extend(body[op].op.index().into_iter().flat_map(|own| &own.terms));
        }
    }
    found
}

/// Takes the ops out of an index one by one, the last first.
fn bounds(body: &Body, ranges: &[Interval], index: &Index) -> Interval {
    let (mut rest, mut low, mut high) = (index.clone(), 0, 0);
    let mut add = |coefficient: i64, (least, most): Interval| {
        let ends = [least, most].map(|end| end * i128::from(coefficient));
        (low, high) = (low + ends[0].min(ends[1]), high + ends[0].max(ends[1]));
    };
    let width = |op: OpId, coefficient: i64| {
        (ranges[op.index()].1 - ranges[op.index()].0) * i128::from(coefficient).abs()
    };
    while let Some((op, mut coefficient)) = rest.terms.pop() {
        if let Op::Quotient(dividend, divisor, _) = &body[op].op {
            // For any `k`, `k * dividend` is `k * divisor` quotients and `k` remainders.
            let left = |k: i64| rest.clone() + dividend * -k;
            let spread = |&k: &i64| {
                let others =
                    left(k).terms.iter().map(|&(op, factor)| width(op, factor)).sum::<i128>();
                others + width(op, coefficient + k * divisor) + i128::from(k.abs() * (divisor - 1))
            };
            let cancelling =
                dividend.terms.iter().map(|&(term, step)| rest.coefficient(term) / step);
            let k = [0, -coefficient / divisor]
                .into_iter()
                .chain(cancelling)
                .min_by_key(spread)
                .unwrap_or(0);
            add(k, (0, (divisor - 1).into()));
            (rest, coefficient) = (left(k), coefficient + k * divisor);
        }
        add(coefficient, ranges[op.index()]);
    }
    (low + i128::from(rest.constant), high + i128::from(rest.constant))
}
