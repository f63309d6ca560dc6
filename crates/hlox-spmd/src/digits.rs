//! The place of a device in a mesh, as digits in a mixed radix.
//!
//! An axis of 12 devices has three digits, of the sizes 2, 2 and 3. A digit is known by its value
//! on each device, so meshes that cut the devices alike share digits, whatever their axes are
//! called. No later step needs to know of meshes or of parts of axes.

use std::cell::RefCell;

use hlox_ir::{AxisRef, Diagnostic, Grid, Groups, Mesh, Order, Scope, ShardLayout, Sharding};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Result;
use crate::split::Split;

/// A number that each device has, below a prime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digit(u32);

/// The digits of one number, the most significant first.
pub type Digits = SmallVec<[Digit; 4]>;

/// The devices of a program, and the digits that its meshes give them.
pub struct Devices {
    pub grid: Grid,
    /// For each digit, its radix and its value in each partition.
    digits: Vec<(usize, Vec<usize>)>,
    by_values: FxHashMap<Vec<usize>, Digit>,
    by_axis: FxHashMap<Mesh, FxHashMap<AxisRef, Digits>>,
    /// The digits of each whole axis of each mesh.
    axes: Vec<Digits>,
    // Each answer takes a pass over all devices, and few questions differ.
    independent: RefCell<FxHashMap<Digits, bool>>,
    groups: RefCell<FxHashMap<[Digits; 2], Groups>>,
}

impl Devices {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            digits: Vec::new(),
            by_values: FxHashMap::default(),
            by_axis: FxHashMap::default(),
            axes: Vec::new(),
            independent: RefCell::default(),
            groups: RefCell::default(),
        }
    }

    /// A sharding of an array of some rank, in digits.
    pub fn split(&mut self, sharding: &Sharding, rank: usize) -> Result<Split> {
        let (mesh, mut split) = (&sharding.mesh, Split::whole(rank));
        for (axis, cuts) in sharding.cuts.iter().enumerate() {
            let digits = self.digits(mesh, cuts)?;
            match split.axes.get_mut(axis).filter(|_| sharding.cuts.len() == rank) {
                Some(own) => *own = digits,
                None if digits.is_empty() => {}
                None => {
                    let count = sharding.cuts.len();
                    let message = format!("an array of rank {rank} has a sharding of {count} axes");
                    return Err(Diagnostic::invalid(message));
                }
            }
        }
        if let Some((axes, op)) = &sharding.unreduced {
            split = split.with_terms(&self.digits(mesh, axes)?, *op);
        }
        if !self.are_independent(split.digits()) {
            return Err(Diagnostic::invalid("the axes of a mesh that are named together overlap"));
        }
        Ok(split)
    }

    /// The digits of some axes of a mesh.
    pub fn digits(&mut self, mesh: &Mesh, axes: &[AxisRef]) -> Result<Digits> {
        let mut digits = Digits::new();
        for axis in axes {
            if let Some(known) = self.by_axis.get(mesh).and_then(|known| known.get(axis)) {
                digits.extend_from_slice(known);
                continue;
            }
            let own = self.add_axis(mesh, axis)?;
            digits.extend_from_slice(&own);
            self.by_axis.entry(mesh.clone()).or_default().insert(axis.clone(), own);
        }
        Ok(digits)
    }

    /// The digits of the axes of a mesh whose names pass a test.
    pub fn named(&mut self, mesh: &Mesh, is_wanted: impl Fn(&String) -> bool) -> Result<Digits> {
        let names = mesh.axes.iter().map(|axis| &axis.0).filter(|name| is_wanted(name));
        let axes = names.map(|name| AxisRef { name: name.clone(), part: None });
        self.digits(mesh, &Vec::from_iter(axes))
    }

    fn add_axis(&mut self, mesh: &Mesh, axis: &AxisRef) -> Result<Digits> {
        let axis_alone = std::slice::from_ref(axis);
        let (mut rest, mut digits) = (mesh.size_along(axis_alone)?, Digits::new());
        if rest == 1 {
            return Ok(digits);
        }
        let (size, partitions) = (mesh.size()?, self.grid.partitions);
        if size != partitions {
            let message =
                format!("a mesh has {size} devices, but the program has {partitions} partitions");
            return Err(Diagnostic::invalid(message));
        }
        let groups =
            Grid { replicas: 1, partitions }.groups(Scope::Partitions, mesh.groups(axis_alone)?)?;
        while let Some(radix) = (2..=rest).find(|&prime| rest.is_multiple_of(prime)) {
            rest /= radix;
            let values = Vec::from_iter(groups.positions().map(|at| at / rest % radix));
            let next = Digit(self.digits.len() as u32);
            digits.push(*self.by_values.entry(values.clone()).or_insert(next));
            if digits.last() == Some(&next) {
                self.digits.push((radix, values));
            }
        }
        if axis.part.is_none() && !self.axes.contains(&digits) {
            self.axes.push(digits.clone());
        }
        Ok(digits)
    }

    /// How many numbers some digits can spell.
    pub fn count(&self, digits: &[Digit]) -> usize {
        digits.iter().map(|digit| self.digits[digit.0 as usize].0).product()
    }

    /// The number that some digits spell on each device.
    pub fn numbers(&self, digits: &[Digit]) -> impl Iterator<Item = usize> {
        (0..self.grid.devices()).map(move |device| {
            digits.iter().fold(0, |number, digit| {
                let (radix, values) = &self.digits[digit.0 as usize];
                number * radix + values[device % self.grid.partitions]
            })
        })
    }

    /// The most leading digits that cut a length into equal parts.
    pub fn dividing<'d>(&self, digits: &'d [Digit], length: usize) -> &'d [Digit] {
        let divides = |&end: &usize| length.is_multiple_of(self.count(&digits[..end]));
        &digits[..(1..=digits.len()).take_while(divides).count()]
    }

    /// The most leading digits that make up whole axes of meshes.
    pub fn whole_axes<'d>(&self, digits: &'d [Digit]) -> &'d [Digit] {
        let longest = |rest: &[Digit]| {
            self.axes.iter().filter(|axis| rest.starts_with(axis)).map(Digits::len).max()
        };
        let mut end = 0;
        while let Some(length) = longest(&digits[end..]) {
            end += length;
        }
        &digits[..end]
    }

    /// Whether each number that some digits spell is on equally many devices. Only then can they
    /// cut one array.
    pub fn are_independent(&self, digits: impl IntoIterator<Item = Digit>) -> bool {
        let mut digits = Digits::from_iter(digits);
        digits.order();
        if digits.len() < 2 {
            return true;
        }
        // Each digit at least doubles the count, so this keeps it from overflowing.
        if digits.len() > self.grid.partitions.ilog2() as usize {
            return false;
        }
        *self.independent.borrow_mut().entry(digits).or_insert_with_key(|digits| {
            let radices = digits.iter().map(|&digit| self.count(&[digit]));
            let count = radices.fold(1, usize::saturating_mul);
            self.grid.partitions.is_multiple_of(count) && {
                let mut holders = vec![0; count];
                self.numbers(digits).for_each(|number| holders[number] += 1);
                holders.iter().all(|&own| own == holders[0])
            }
        })
    }

    /// The groups whose members spell each number of `along` in turn, and agree on `beside`.
    pub fn groups(&self, along: &[Digit], beside: impl IntoIterator<Item = Digit>) -> Groups {
        let mut beside = Digits::from_iter(beside.into_iter().filter(|x| !along.contains(x)));
        beside.order();
        beside.dedup();
        let mut known = self.groups.borrow_mut();
        let groups = known.entry([along.into(), beside]).or_insert_with_key(|[along, beside]| {
            let holders = self.holders(&[&beside[..], along].concat());
            // Devices that spell the same number hold the same data, and each joins one group.
            let lists = holders.chunks(self.count(along)).flat_map(|members| {
                (0..members[0].len()).map(|copy| members.iter().map(|own| own[copy]).collect())
            });
            Groups::new(lists.collect(), self.grid.devices()).expect("each device has one number")
        });
        groups.clone()
    }

    /// For each device, one of its replica that spells in `from` what it spells in `to`. It is the
    /// device itself where possible, and no device is named twice.
    pub fn sources(&self, from: &[Digit], to: &[Digit]) -> Vec<Option<usize>> {
        let mut sources = Vec::from_iter((0..self.grid.devices()).map(Some));
        for (has, wants) in self.holders(from).iter().zip(&self.holders(to)) {
            let spare = has.iter().filter(|device| wants.binary_search(device).is_err());
            let lacking = wants.iter().filter(|device| has.binary_search(device).is_err());
            lacking.zip(spare).for_each(|(&target, &source)| sources[target] = Some(source));
        }
        sources
    }

    /// For each replica, and each number that some digits spell, the devices that spell it.
    fn holders(&self, digits: &[Digit]) -> Vec<Vec<usize>> {
        let count = self.count(digits);
        let mut holders = vec![Vec::new(); self.grid.replicas * count];
        for (device, number) in self.numbers(digits).enumerate() {
            holders[device / self.grid.partitions * count + number].push(device);
        }
        holders
    }

    /// Which shard each device holds. `None` if every device holds all of the array.
    pub fn layout(&self, split: &Split) -> Option<ShardLayout> {
        let cuts = Digits::from_iter(split.axes.iter().flatten().copied());
        let terms = split.terms.as_ref();
        (!split.is_whole()).then(|| ShardLayout {
            tiles: split.axes.iter().map(|digits| self.count(digits)).collect(),
            holders: self.groups(&cuts, split.digits()),
            terms: terms.map(|(digits, op)| (self.groups(digits, split.digits()), *op)),
        })
    }
}
