//! Buffer assignment by move coalescing, as in a register allocator.
//!
//! Each array starts with a buffer of its own, and whatever hands an array on is a move. The two
//! sides of a move share a buffer unless their lives overlap. Moves that are left become copies.
//!
//! In a loop with the body `b = dynamic-update-slice(a, u, i)`, `a` moves to `b` at the update, and
//! `b` to `a` at the end of a trip. If nothing reads `a` after the update, they share a buffer, and
//! the loop copies nothing. If something does, both are alive there, and the copies stay.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use hlox_ir::{Module, Order, Target};

use super::arena::{self, Request};
use super::flatten::Draft;
use super::liveness::{Life, Time, extend};
use super::moves::{Move, ParallelMove, sequence};
use super::{Array, ArrayInfo, Place, Plan, Step, forks};

pub fn assign<'m>(module: &Module, draft: Draft<'m>, target: &Target) -> Plan<'m> {
    let Draft { steps, moves, overwrites, scalars, arrays, constants, donated, results, liveness } =
        draft;
    let mut buffers = Buffers(Vec::with_capacity(arrays.len()));
    for ((bytes, place), life) in arrays.into_iter().zip(liveness.finish()) {
        buffers.add(bytes, place, life);
    }
    donated.iter().for_each(|array| buffers.0[array.index()].is_read_only = false);
    // The moves that run most often get the first chance.
    let mut by_cost: Vec<_> = moves.iter().collect();
    by_cost.order_by_key(|parallel| (Reverse(parallel.loop_depth), parallel.branch_depth));
    for pair in by_cost.iter().flat_map(|parallel| &parallel.pairs).chain(&overwrites) {
        buffers.try_to_share(pair.from, pair.to);
    }
    let (steps, times): (Vec<_>, Vec<_>) = buffers.insert_copies(steps, &moves).into_iter().unzip();
    let buffer = |array: Array| (buffers.root(array), buffers.0[array.index()].bytes);
    let forks = forks::find(module, &steps, buffer, target);
    for Range { start, end } in forks.iter().map(|fork| fork.steps.clone()) {
        let arrays = steps[start..end].iter().flat_map(Step::launched_arrays);
        arrays.for_each(|array| buffers.keep_during(array, times[start]..times[end - 1] + 1));
    }
    let consumed = buffers.0.iter().filter_map(Buffer::consumed_argument).collect();
    let (arrays, arena_bytes, at_peak) = buffers.place(target);
    Plan { steps, forks, scalars, arrays, constants, results, consumed, arena_bytes, at_peak }
}

/// A union-find forest over arrays. Each root stands for one buffer.
struct Buffers(Vec<Buffer>);

struct Buffer {
    parent: Array,
    bytes: usize,
    place: Option<Place>,
    is_read_only: bool,
    /// Whether it is the root of several arrays.
    is_shared: bool,
    /// The disjoint ranges in which it is in use, as start and end.
    busy: BTreeMap<Time, Time>,
}

impl Buffer {
    fn consumed_argument(&self) -> Option<usize> {
        match self.place {
            Some(Place::Argument(number)) if self.is_shared => Some(number),
            _ => None,
        }
    }

    fn is_busy_during(&self, range: Range<Time>) -> bool {
        self.busy.range(..range.end).next_back().is_some_and(|(_, &end)| end > range.start)
    }
}

impl Buffers {
    fn add(&mut self, bytes: usize, place: Option<Place>, mut life: Life) -> Array {
        life.order_by_key(|range| range.start);
        let mut disjoint = Life::new();
        life.into_iter().for_each(|range| extend(&mut disjoint, range));
        let mut busy = BTreeMap::new();
        busy.extend(disjoint.into_iter().map(|range| (range.start, range.end)));
        let array = Array(self.0.len() as u32);
        let is_read_only = matches!(place, Some(Place::Argument(_) | Place::Constant(_)));
        self.0.push(Buffer { parent: array, bytes, place, is_read_only, is_shared: false, busy });
        array
    }

    fn root(&self, mut array: Array) -> Array {
        while self.0[array.index()].parent != array {
            array = self.0[array.index()].parent;
        }
        array
    }

    /// The buffer with fewer ranges joins the other, which keeps both the work and the trees small.
    fn try_to_share(&mut self, first: Array, second: Array) {
        let mut roots = [first, second].map(|array| self.root(array).index());
        roots.order_by_key(|&root| self.0[root].busy.len());
        let Ok([small, large]) = self.0.get_disjoint_mut(roots) else { return };
        let place = match (small.place, large.place) {
            (place, None) | (None, place) => place,
            (argument @ Some(Place::Argument(_)), Some(Place::Result(_)))
            | (Some(Place::Result(_)), argument @ Some(Place::Argument(_))) => argument,
            _ => return,
        };
        let conflicts = small.is_read_only
            || large.is_read_only
            || small.busy.iter().any(|(&start, &end)| large.is_busy_during(start..end));
        if !conflicts {
            (small.parent, small.is_shared) = (large.parent, false);
            (large.place, large.is_shared) = (place, true);
            large.busy.extend(std::mem::take(&mut small.busy));
        }
    }

    fn insert_copies<'m>(
        &mut self,
        steps: Vec<(Step<'m>, Time)>,
        moves: &[ParallelMove],
    ) -> Vec<(Step<'m>, Time)> {
        let mut all = Vec::with_capacity(steps.len());
        let (mut steps, mut taken) = (steps.into_iter(), 0);
        for parallel in moves {
            all.extend(steps.by_ref().take(parallel.before - taken));
            taken = parallel.before;
            let of_roots =
                |pair: &Move| Move { from: self.root(pair.from), to: self.root(pair.to) };
            let pairs: Vec<_> = parallel.pairs.iter().map(of_roots).collect();
            let copies = sequence(pairs.into_iter(), |like| {
                let life = std::iter::once(parallel.time..parallel.time + 1).collect();
                self.add(self.0[like.index()].bytes, None, life)
            });
            all.extend(
                copies
                    .into_iter()
                    .map(|Move { from, to }| (Step::Copy { from, to }, parallel.time)),
            );
        }
        all.extend(steps);
        all
    }

    /// From here on, only the first start and the last end of a buffer's ranges count.
    fn keep_during(&mut self, array: Array, during: Range<Time>) {
        let root = self.root(array);
        let busy = &mut self.0[root.index()].busy;
        let start = busy.keys().fold(during.start, |least, &start| least.min(start));
        let end = busy.values().fold(during.end, |most, &end| most.max(end));
        *busy = BTreeMap::from([(start, end)]);
    }

    /// The place of each array, the size of the arena, and what fills it most.
    fn place(mut self, target: &Target) -> (Vec<ArrayInfo>, usize, Vec<Array>) {
        let request = |(index, buffer): (usize, &Buffer)| {
            let (first, last) = (buffer.busy.first_key_value()?, buffer.busy.last_key_value()?);
            // A buffer whose life ends as another's starts may be the same, but may not overlap it.
            let request = Request { life: *first.0..last.1 + 1, bytes: buffer.bytes };
            (buffer.place.is_none() && buffer.bytes > 0).then_some((index, request))
        };
        let (roots, requests): (Vec<_>, Vec<_>) =
            self.0.iter().enumerate().filter_map(request).unzip();
        let (offsets, arena_bytes) = arena::pack(&requests, target);
        let peak = arena::peak(&requests);
        let alive = roots.iter().zip(&requests).filter(|(_, own)| own.life.contains(&peak));
        let at_peak = alive.map(|(&root, _)| Array(root as u32)).collect();
        for (root, offset) in roots.into_iter().zip(offsets) {
            self.0[root].place = Some(Place::Arena(offset));
        }
        let info = |buffer: &Buffer| {
            let root = self.root(buffer.parent);
            let place = self.0[root.index()].place.unwrap_or(Place::Arena(0));
            ArrayInfo { place, bytes: buffer.bytes, root }
        };
        (self.0.iter().map(info).collect(), arena_bytes, at_peak)
    }
}
