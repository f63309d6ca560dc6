//! Hands cuts along the links until nothing changes.

use std::cmp::Reverse;

use hlox_ir::{Order, Role};
use smallvec::SmallVec;

use super::{Cell, Deferred, Kind, Link, Network};
use crate::digits::{Devices, Digit, Digits};
use crate::split::Split;

/// Manual regions nest once for each axis of a mesh at most, which 4,096 devices limit to this.
const MAX_DEPTH: u8 = 12;

/// Where links disagree, those that act in an earlier stage win.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Ops that leave elements as they are, if they are their operands' only users.
    Unshared,
    /// All such ops.
    Shared,
    /// The free factors of every op.
    Free,
    /// Every factor.
    Summed,
    /// Broadcasts also act forwards: a small array decides for a large one only in the end.
    Broadcast,
}

impl Link {
    /// Whether cuts of a factor go from the operands to the results, and the other way.
    fn directions(&self, stage: Stage, role: Role) -> [bool; 2] {
        let passes = stage > Stage::Unshared || !self.is_shared;
        let is_due = stage > Stage::Free || stage == Stage::Free && role == Role::Free;
        match self.kind {
            Kind::Elementwise | Kind::Edge | Kind::View => [passes; 2],
            Kind::Window => [passes, is_due],
            Kind::Broadcast => [stage == Stage::Broadcast, is_due],
            Kind::Entry | Kind::Exit | Kind::Other => [is_due; 2],
        }
    }
}

/// The longest cuts of a factor that no array contradicts.
#[derive(Clone, Default)]
struct Offer {
    digits: Digits,
    is_final: bool,
}

impl Offer {
    fn meet(&mut self, digits: &[Digit], may_grow: bool) {
        let shared = self.digits.iter().zip(digits).take_while(|(a, b)| a == b).count();
        if shared < self.digits.len().min(digits.len()) {
            self.digits.truncate(shared);
            self.is_final = true;
        } else if may_grow && !self.is_final && digits.len() > shared {
            self.digits = digits.into();
        }
    }
}

impl Network<'_> {
    pub fn spread(&mut self) {
        let mut users = vec![SmallVec::<[usize; 2]>::new(); self.shardings.cells.len()];
        for (number, link) in self.links.iter().enumerate() {
            link.cells.iter().for_each(|&cell| users[cell].push(number));
        }
        self.settle(&users, |link, cells, _| deepen(link, cells));
        self.shardings.results.iter().for_each(|&cell| self.shardings.cells[cell].depth = 0);
        for cell in self.shardings.cells.iter_mut().filter(|cell| cell.depth > 0) {
            (cell.split, cell.open) = (Split::whole(cell.dims.len()), 0);
        }
        self.settle(&users, hand_on_terms);

        let mut deferred = std::mem::take(&mut self.deferred);
        deferred.retain(|own| self.shardings.cells[own.cell].depth == 0);
        deferred.order_by_key(|own| own.round);
        for round in [&[][..]].into_iter().chain(deferred.chunk_by(|a, b| a.round == b.round)) {
            for Deferred { cell, axis, digits, is_open, .. } in round {
                let cell = &mut self.shardings.cells[*cell];
                cell.barred.retain(|digit| !digits.contains(digit));
                cell.split.axes[*axis] = digits.clone();
                cell.open |= u32::from(*is_open) << axis;
            }
            use Stage::*;
            for stage in [Unshared, Shared, Free, Summed, Broadcast] {
                self.settle(&users, |link, cells, devices| hand_on(link, stage, cells, devices));
            }
        }
    }

    /// Has each link act, in the program's order, and again whenever one of its cells has changed.
    fn settle(
        &mut self,
        users: &[SmallVec<[usize; 2]>],
        act: impl Fn(&Link, &mut [Cell], &Devices) -> Changed,
    ) {
        let mut waiting = Vec::from_iter((0..self.links.len()).rev());
        let mut is_waiting = vec![true; self.links.len()];
        while let Some(link) = waiting.pop() {
            is_waiting[link] = false;
            for cell in act(&self.links[link], &mut self.shardings.cells, self.devices) {
                let woken = users[cell]
                    .iter()
                    .filter(|&&user| !std::mem::replace(&mut is_waiting[user], true));
                waiting.extend(woken);
            }
        }
    }
}

type Changed = SmallVec<[usize; 4]>;

/// What is computed from an array in a manual region is in it too.
fn deepen(link: &Link, cells: &mut [Cell]) -> Changed {
    let (operands, results) = link.cells.split_at(link.operands);
    let deepest = operands.iter().map(|&cell| cells[cell].depth).max().unwrap_or(0);
    let depth = match link.kind {
        Kind::Entry => (deepest + 1).min(MAX_DEPTH),
        Kind::Exit => deepest.saturating_sub(1),
        _ => deepest,
    };
    let changed: Changed = results.iter().copied().filter(|&x| cells[x].depth < depth).collect();
    changed.iter().for_each(|&cell| cells[cell].depth = depth);
    changed
}

/// An unreduced array stays so as a carry, or as the result of a branch.
fn hand_on_terms(link: &Link, cells: &mut [Cell], devices: &Devices) -> Changed {
    let (Kind::Edge, Some((&target, sources))) = (link.kind, link.cells.split_last()) else {
        return Changed::new();
    };
    let terms = sources.iter().find_map(|&source| cells[source].split.terms.clone());
    let cell = &mut cells[target];
    let Some((digits, op)) = terms.filter(|_| cell.open == u32::MAX && cell.split.terms.is_none())
    else {
        return Changed::new();
    };
    if !devices
        .are_independent(cell.split.digits().chain(digits.iter().chain(&cell.barred).copied()))
    {
        return Changed::new();
    }
    cell.split.terms = Some((digits, op));
    Changed::from_elem(target, 1)
}

fn hand_on(link: &Link, stage: Stage, cells: &mut [Cell], devices: &Devices) -> Changed {
    let (rule, mut changed) = (&link.rule, Changed::new());
    if link.cells.iter().all(|&cell| cells[cell].split.is_whole())
        || link.cells.iter().any(|&cell| cells[cell].depth > 0)
    {
        return changed;
    }
    let directions = |factor: usize| link.directions(stage, rule.factors[factor].role);
    let is_result = |array: usize| array >= link.operands;
    let (mut offers, order) = offers(link, cells, devices, |array, factor| {
        directions(factor)[usize::from(is_result(array))]
    });
    for array in (link.operands..link.cells.len()).chain(0..link.operands) {
        // An operand gains nothing from a cut that the result cannot have.
        if link.kind == Kind::Elementwise && array == 0 && link.operands > 0 {
            let result = &cells[link.cells[link.operands]].split;
            for (factor, own) in result.by_factor(devices, rule, link.operands) {
                if offers[factor].starts_with(own) {
                    offers[factor].truncate(own.len());
                }
            }
        }
        let (wanted, cell) =
            (Split::of_factors(devices, rule, array, &offers), &mut cells[link.cells[array]]);
        for &factor in order.iter().filter(|&&own| directions(own)[usize::from(!is_result(array))])
        {
            let axis = rule.arrays[array].iter().position(|factors| factors.contains(&factor));
            if axis.is_some_and(|axis| cell.extend(axis, &wanted.axes[axis], devices)) {
                changed.push(link.cells[array]);
            }
        }
    }
    changed
}

/// The cuts that each factor is offered, and the factors that have any. Two may want one digit:
/// the one that a larger array offers comes first.
fn offers(
    link: &Link,
    cells: &[Cell],
    devices: &Devices,
    is_source: impl Fn(usize, usize) -> bool,
) -> (Vec<Digits>, Vec<usize>) {
    let by_factor = |array: usize| {
        let found = cells[link.cells[array]].split.by_factor(devices, &link.rule, array);
        found.into_iter().map(move |(factor, digits)| (array, factor, digits))
    };
    let found = Vec::from_iter((0..link.cells.len()).flat_map(by_factor));
    let mut offers = vec![Offer::default(); link.rule.factors.len()];
    for &(array, factor, digits) in &found {
        offers[factor].meet(digits, is_source(array, factor));
    }
    let offers = Vec::from_iter(offers.into_iter().map(|offer| offer.digits));
    let is_offered = |&&(_, factor, digits): &&(usize, usize, &[Digit])| {
        !offers[factor].is_empty() && digits.starts_with(&offers[factor])
    };
    let ranked = found.iter().filter(is_offered).map(|&(array, factor, _)| {
        let size: usize = cells[link.cells[array]].dims.iter().product();
        let tiles = if link.kind == Kind::Elementwise { devices.count(&offers[factor]) } else { 0 };
        (Reverse(size), Reverse(tiles), array, factor)
    });
    let (mut ranked, mut is_seen) = (Vec::from_iter(ranked), vec![false; offers.len()]);
    ranked.order();
    let order = ranked.into_iter().map(|own| own.3);
    let order = order.filter(|&factor| !std::mem::replace(&mut is_seen[factor], true)).collect();
    (offers, order)
}

impl Cell {
    /// Cuts an axis further, as far towards `wanted` as the cell allows. Says whether it did.
    fn extend(&mut self, axis: usize, wanted: &[Digit], devices: &Devices) -> bool {
        let before = self.split.axes[axis].len();
        if self.open >> axis & 1 == 1 && wanted.starts_with(&self.split.axes[axis]) {
            for &digit in &wanted[before..] {
                let taken = self.split.digits().chain(self.barred.iter().copied());
                if !devices.are_independent(taken.chain([digit])) {
                    break;
                }
                self.split.axes[axis].push(digit);
            }
        }
        self.split.axes[axis].len() > before
    }
}
