//! A sharding in digits.

use hlox_ir::{Axes, AxisRule, BinaryOp, Dims, Order, Shape};
use smallvec::{SmallVec, smallvec};

use crate::digits::{Devices, Digit, Digits};

/// How a global array is spread over the devices.
///
/// Along each axis, a device holds the tile whose number its digits spell. Tiles are equally long,
/// so the last ones may be padded, and padding may hold anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    pub axes: SmallVec<[Digits; 4]>,
    /// The sorted digits along which devices hold terms of the array, and how those combine.
    pub terms: Option<(Digits, BinaryOp)>,
}

impl Split {
    /// That of an array which each device holds whole.
    pub fn whole(rank: usize) -> Self {
        Self { axes: smallvec![Digits::new(); rank], terms: None }
    }

    pub fn is_whole(&self) -> bool {
        self.terms.is_none() && self.axes.iter().all(Digits::is_empty)
    }

    pub fn term_digits(&self) -> &[Digit] {
        self.terms.as_ref().map_or(&[], |(digits, _)| digits)
    }

    /// All that it uses.
    pub fn digits(&self) -> impl Iterator<Item = Digit> + Clone {
        self.axes.iter().flatten().chain(self.term_digits()).copied()
    }

    /// The same with more terms.
    pub fn with_terms(mut self, digits: &[Digit], op: BinaryOp) -> Self {
        if !digits.is_empty() {
            let mut all = Digits::from_vec([self.term_digits(), digits].concat());
            all.order();
            self.terms = Some((all, op));
        }
        self
    }

    /// The same without some digits among its terms.
    pub fn without_terms(mut self, digits: &[Digit]) -> Self {
        self.terms.iter_mut().for_each(|(own, _)| own.retain(|digit| !digits.contains(digit)));
        self.terms.take_if(|(own, _)| own.is_empty());
        self
    }

    /// The sizes of a shard, given the global ones.
    pub fn shard_dims(&self, devices: &Devices, global: &[usize]) -> Dims {
        let axes = global.iter().zip(&self.axes);
        axes.map(|(size, digits)| size.div_ceil(devices.count(digits))).collect()
    }

    pub fn shard_shape(&self, devices: &Devices, global: &Shape) -> Shape {
        Shape::new(global.element(), &self.shard_dims(devices, global.dims()))
    }

    /// The digits that cut each factor of one of a rule's arrays.
    pub fn by_factor(
        &self,
        devices: &Devices,
        rule: &AxisRule,
        array: usize,
    ) -> SmallVec<[(usize, &[Digit]); 4]> {
        let mut found = SmallVec::new();
        for (factors, digits) in rule.arrays[array].iter().zip(&self.axes) {
            let mut rest = &digits[..];
            for &number in factors {
                let factor = rule.factors[number];
                let own = if factor.is_even { devices.dividing(rest, factor.size) } else { rest };
                found.push((number, own));
                rest = if devices.count(own) == factor.size { &rest[own.len()..] } else { &[] };
            }
        }
        found
    }

    /// That of one of a rule's arrays, given the digits that cut each factor.
    pub fn of_factors(devices: &Devices, rule: &AxisRule, array: usize, cuts: &[Digits]) -> Self {
        let axis = |factors: &Axes| {
            let reached = &factors[..reached_factors(devices, rule, factors, cuts)];
            reached.iter().flat_map(|&factor| cuts[factor].iter().copied()).collect()
        };
        Self { axes: rule.arrays[array].iter().map(axis).collect(), terms: None }
    }
}

/// How many factors of an axis can be cut. Tiles are contiguous, so each one needs those before it
/// to be cut all the way.
pub fn reached_factors(
    devices: &Devices,
    rule: &AxisRule,
    factors: &[usize],
    cuts: &[Digits],
) -> usize {
    let is_partial = |&factor: &usize| devices.count(&cuts[factor]) != rule.factors[factor].size;
    factors.iter().position(is_partial).map_or(factors.len(), |last| last + 1)
}
