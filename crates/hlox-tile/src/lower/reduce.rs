//! `reduce` and `scan`: accumulators in registers, and the shuffles that combine their lanes.

use hlox_ir::{BinaryOp, ElementType};
use hlox_kernel::element::{self, Element};
use hlox_kernel::{Builder, CompareOp, Scalar, UnaryOp, Value};
use smallvec::SmallVec;

use super::tile::{Lowering, slots};
use crate::body::{Accumulator, Role};
use crate::program::{Slot, Step, Tile};

/// The value of each accumulator at each slot of a tile.
#[derive(Default)]
pub struct Accumulators {
    counts: Slot,
    /// What the loops carry. It is empty outside a reduction.
    running: Vec<Element>,
    /// What the stores read, in the same order.
    finished: Vec<Element>,
    /// What each starts from.
    initial: Vec<Element>,
    /// In a scan, what the runs before the current one have added up.
    earlier: Vec<Option<Element>>,
}

impl Accumulators {
    fn at(&self, number: usize, [vector, row]: Slot) -> usize {
        (number * self.counts[1] + row) * self.counts[0] + vector
    }

    pub fn running(&self, number: usize, slot: Slot) -> Element {
        self.running[self.at(number, slot)]
    }

    pub fn finished(&self, number: usize, slot: Slot) -> Element {
        self.finished[self.at(number, slot)]
    }

    pub fn registers(&self) -> Vec<Value> {
        self.running.iter().flat_map(Element::parts).copied().collect()
    }

    pub fn set_registers(&mut self, mut registers: &[Value]) {
        for element in &mut self.running {
            let (parts, rest) = registers.split_at(element.parts().len());
            (*element, registers) = (Element::from_parts(element.ty, parts), rest);
        }
    }
}

impl Lowering<'_> {
    /// The lane axis, if it is a reduced one.
    fn reduced_lane_axis(&self) -> Option<usize> {
        self.partition.lane_axis.filter(|&axis| self.body.axes[axis].role == Role::Reduced)
    }

    /// Loops carry values of one type, so an accumulator is a vector whenever the nest has lanes.
    fn carried(&mut self, value: Element) -> Element {
        if self.partition.lane_axis.is_some() { self.splat(value) } else { value }
    }

    pub fn reduce(&mut self, tile: &Tile, steps: &[Step]) {
        let mut counts = tile.counts;
        if let Some(axis) = self.reduced_lane_axis() {
            counts[0] = self.partition.width(axis).div_ceil(self.b.lanes());
        }
        self.compute(tile, self.body.initials());
        let mut running = Vec::new();
        for accumulator in &self.body.accumulators {
            running.extend(
                slots(counts).map(|slot| self.carried(self.value(accumulator.initial, slot))),
            );
        }
        let (finished, initial, earlier) =
            (running.clone(), running.clone(), vec![None; running.len()]);
        self.accumulators = Accumulators { counts, running, finished, initial, earlier };
        self.run(steps);
        self.accumulators.finished = std::mem::take(&mut self.accumulators.running);
        if let Some(axis) = self.reduced_lane_axis().filter(|_| !self.body.is_scan) {
            for (number, accumulator) in self.body.accumulators.iter().enumerate() {
                for row in 0..counts[1] {
                    let first = self.accumulators.at(number, [0, row]);
                    let vectors = self.accumulators.finished[first..][..counts[0]].to_vec();
                    self.accumulators.finished[first] =
                        self.across_lanes(combiner(accumulator), vectors, axis);
                }
            }
        }
        let Some(team) = self.team() else { return };
        let each = counts[0] * counts[1];
        for at in 0..self.accumulators.finished.len() {
            let (op, own) =
                (combiner(&self.body.accumulators[at / each]), self.accumulators.finished[at]);
            self.accumulators.finished[at] = self.across_threads(op, own, team);
        }
    }

    /// Runs `steps` with the sums of floats starting anew, and then adds on what they were before.
    pub fn partial_sums(&mut self, steps: impl FnOnce(&mut Self)) {
        let Accumulators { counts, running, earlier, .. } = &self.accumulators;
        let (before, earlier, each) = (running.clone(), earlier.clone(), counts[0] * counts[1]);
        let is_sum = |at: &usize| self.body.accumulators[at / each].is_float_sum(self.body);
        let sums: Vec<usize> = (0..before.len()).filter(is_sum).collect();
        for &at in &sums {
            self.accumulators.running[at] = self.accumulators.initial[at];
            if self.body.is_scan {
                self.accumulators.earlier[at] = Some(self.with_earlier_runs(at, before[at]));
            }
        }
        steps(self);
        for &at in &sums {
            self.accumulators.running[at] =
                self.combine(BinaryOp::Add, before[at], self.accumulators.running[at]);
        }
        self.accumulators.earlier = earlier;
    }

    fn with_earlier_runs(&mut self, at: usize, sum: Element) -> Element {
        match self.accumulators.earlier[at] {
            Some(earlier) => self.combine(BinaryOp::Add, earlier, sum),
            None => sum,
        }
    }

    pub fn accumulate(&mut self, tile: &Tile) {
        self.compute(tile, self.body.stepped());
        for view in &self.body.prefetches {
            let (address, _) = self.address(view, Slot::default());
            self.b.prefetch(address);
        }
        for (number, accumulator) in self.body.accumulators.iter().enumerate() {
            for slot in slots(tile.counts) {
                let at = self.accumulators.at(number, slot);
                let mut next = self.carried(self.value(accumulator.next, slot));
                let active = self.active_lanes(tile, tile.mask, slot);
                if active < self.b.lanes() && self.reduced_lane_axis().is_some() {
                    let mask = first_lanes(self.b, active);
                    next = element::apply(
                        self.b,
                        &hlox_ir::Op::Select,
                        &[mask, next, self.accumulators.running[at]],
                    );
                }
                self.accumulators.running[at] = next;
            }
        }
    }

    pub fn scan(&mut self, tile: &Tile) {
        if self.reduced_lane_axis().is_none() {
            self.accumulate(tile);
            for at in 0..self.accumulators.running.len() {
                self.accumulators.finished[at] =
                    self.with_earlier_runs(at, self.accumulators.running[at]);
            }
            return;
        }
        let lanes = self.b.lanes();
        for (number, accumulator) in self.body.accumulators.iter().enumerate() {
            let (op, term) =
                (combiner(accumulator), accumulator.unordered.expect("lanes need a monoid").1);
            self.compute(tile, [accumulator.initial, term]);
            for slot in slots(tile.counts) {
                let identity = self.splat(self.value(accumulator.initial, slot));
                let mut prefix = self.splat(self.value(term, slot));
                for distance in (0..lanes.ilog2()).map(|bit| 1 << bit) {
                    let earlier = self.shuffle(identity, prefix, |lane| lanes + lane - distance);
                    prefix = self.combine(op, earlier, prefix);
                }
                let at = self.accumulators.at(number, slot);
                let before = self.accumulators.running[at];
                let in_run = self.combine(op, before, prefix);
                self.accumulators.finished[at] = self.with_earlier_runs(at, in_run);
                // The same sum as the last lane's, but the next tile need not wait for a shuffle.
                // One may follow a masked tile too, if the axis is factored.
                let last = self.active_lanes(tile, tile.mask, slot) - 1;
                let total = self.shuffle(prefix, prefix, |_| last);
                self.accumulators.running[at] = self.combine(op, before, total);
            }
        }
    }

    /// Combines all lanes of some vectors pairwise, into a scalar.
    fn across_lanes(&mut self, op: BinaryOp, mut vectors: Vec<Element>, axis: usize) -> Element {
        while vectors.len() > 1 {
            let pair = |pair: &[Element]| {
                pair.get(1).map_or(pair[0], |&second| self.combine(op, pair[0], second))
            };
            vectors = vectors.chunks(2).map(pair).collect();
        }
        let mut total = vectors[0];
        if total.ty == ElementType::Pred && matches!(op, BinaryOp::And | BinaryOp::Or) {
            // All lanes are true unless any is false.
            let flip =
                |b: &mut Builder, x| if op == BinaryOp::And { b.unary(UnaryOp::Not, x) } else { x };
            let flipped = flip(self.b, total.parts()[0]);
            let any = self.b.any(flipped);
            return Element::from_parts(total.ty, &[flip(self.b, any)]);
        }
        let used = self.body.axes[axis].extent.min(self.b.lanes()).next_power_of_two();
        for distance in (0..used.ilog2()).rev().map(|bit| 1 << bit) {
            let other = self.shuffle(total, total, |lane| lane ^ distance);
            total = self.combine(op, total, other);
        }
        let parts: SmallVec<[_; 2]> =
            self.numbers(total).into_iter().map(|part| self.b.extract(part, 0)).collect();
        self.element_of(total.ty, &parts)
    }

    fn shuffle(&mut self, x: Element, y: Element, source: impl Fn(usize) -> usize) -> Element {
        let pairs = self.numbers(x).into_iter().zip(self.numbers(y));
        let parts: SmallVec<[_; 2]> = pairs.map(|(x, y)| self.b.shuffle(x, y, &source)).collect();
        self.element_of(x.ty, &parts)
    }

    /// An element's parts in a form that can change lanes, which booleans cannot.
    pub fn numbers(&mut self, x: Element) -> SmallVec<[Value; 2]> {
        if x.ty == ElementType::Pred { element::encode(self.b, x) } else { x.parts().into() }
    }

    pub fn element_of(&mut self, ty: ElementType, numbers: &[Value]) -> Element {
        if ty == ElementType::Pred {
            element::decode(self.b, ty, numbers)
        } else {
            Element::from_parts(ty, numbers)
        }
    }
}

fn combiner(accumulator: &Accumulator) -> BinaryOp {
    accumulator.unordered.expect("lanes run along a reduced axis only for monoids").0.0
}

/// True in the first `count` lanes.
fn first_lanes(b: &mut Builder, count: usize) -> Element {
    let lanes = b.lane_constants(Scalar::I32, |lane| lane as u64);
    let count = b.integer(Scalar::I32, count as i64);
    Element::from_parts(ElementType::Pred, &[b.compare(CompareOp::Lt, lanes, count)])
}
