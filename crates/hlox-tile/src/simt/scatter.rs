//! The schedule for a scatter whose windows are grouped by their places.
//!
//! Each element of each window has a thread. That of a group's first window goes through the group
//! in order, and the others do nothing. For the places `2 7 7`, one thread applies the first update,
//! and one the other two. So no two threads meet, and no atomics decide the order of a sum.

use hlox_ir::{BinaryOp, Direction, ElementType, Op, UnaryOp};

use super::{LANES, Schedule};
use crate::body::{Body, Role};
use crate::cover::cover;
use crate::domain::{Domain, Point};
use crate::index::Index;
use crate::program::{Partition, Stage, Threads};
use crate::walk::{Fusion, Walk};

pub fn schedule(fusion: &Fusion, domain: &Domain, threads: usize) -> Option<Schedule> {
    let root = fusion.graph.node(fusion.graph.results()[0]);
    let Op::Scatter { indexing, combiner } = &root.op else { return None };
    let windows =
        domain.axes.first().filter(|axis| indexing.grouped && axis.role == Role::Ordered)?.extent;
    let (mut body, extents) =
        (Body::default(), Vec::from_iter(domain.axes.iter().map(|axis| axis.extent)));
    let (flat, step) =
        (body.add_axis(domain.size(), Role::Parallel), body.add_axis(windows, Role::Ordered));
    let mut position = body.unflatten(flat, &extents);
    let first = position[0].clone();
    let (own, is_inside) = body.within(first.clone() + step, windows);
    let before = body.clamp(first.clone() + -1, windows as i64 - 1);
    position[0] = own.clone();
    let result = Index::flatten(&position, &extents);
    let point = Point { result, ..Point::default() };

    let mut walk = Walk::new(fusion, (body, point));
    let fits = walk.scatter(root, indexing, *combiner);
    let [continues, follows] =
        [own, before].map(|other| walk.are_equal_rows(root.operands[1], [&first, &other]));
    let mut body = walk.body;
    let [number, zero] = [first, Index::default()].map(|index| body.number(index));
    let (is_start, differs) = (
        body.compare(Direction::Eq, number, zero),
        body.map(Op::Unary(UnaryOp::Not), &[follows], ElementType::Pred),
    );
    let leads = body.binary(BinaryOp::Or, is_start, differs);
    body.guard = body.all([leads, continues].into_iter().chain(is_inside).chain(fits));
    body.ends_at_guard = true;
    let threads = vec![Threads { axis: 0, step: 1, width: threads, spans_blocks: true }];
    let nest = cover(body, Partition { threads, ..Partition::default() }, LANES);
    Some(Schedule { stages: vec![Stage::once(vec![nest])], workers: 1, scratch: Vec::new() })
}
