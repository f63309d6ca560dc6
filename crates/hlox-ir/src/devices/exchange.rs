//! The one way in which devices hand arrays to each other. Every collective is made of it.

use crate::{ElementType, Order, Shape};

/// Each device gets one piece of the operands from each device on a list.
///
/// An operand's pieces lie along its first axis, and so do those of its result, in the list's
/// order. Zeros make up for a list that is shorter than the longest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Exchange {
    /// The collective that messages call it by.
    pub name: String,
    /// Lists of devices, each without repeats.
    pub lists: Vec<Vec<usize>>,
    /// One for each device.
    pub routes: Vec<Route>,
    /// What each device instead gets the sum of, added in its senders' order. Its piece is then its
    /// own position among them, and all of them share its list.
    pub sums: Option<Summed>,
}

/// What an exchange adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Summed {
    /// The senders' whole operands: an all-reduce.
    Operands,
    /// The pieces that they send: a reduce-scatter.
    Pieces,
}

/// What one device gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    /// The number of the list of its senders.
    pub list: usize,
    /// The piece that it takes from each.
    pub piece: usize,
}

impl Exchange {
    /// The types that can be summed.
    pub const SUMMED: [ElementType; 4] =
        [ElementType::F32, ElementType::F64, ElementType::S32, ElementType::S64];

    /// The number of pieces in each result.
    pub fn longest_list(&self) -> usize {
        self.lists.iter().map(Vec::len).max().unwrap_or(0).max(1)
    }

    /// Text can hold any exchange, so all of it is checked.
    pub(crate) fn fits(&self, operands: &[&Shape]) -> bool {
        let pieces = operands.iter().map(|shape| shape.dims().first().copied().unwrap_or(0)).min();
        let is_list = |list: &Vec<usize>| {
            let mut sorted = list.clone();
            sorted.order();
            sorted.push(self.routes.len());
            sorted.is_sorted_by(|earlier, later| earlier < later)
        };
        let is_route = |(device, route): (usize, &Route)| match self.lists.get(route.list) {
            Some(list) if self.sums.is_some() => {
                let has_pieces = |x: &&Shape| x.dims().first() == Some(&list.len());
                list.get(route.piece) == Some(&device)
                    && (self.sums == Some(Summed::Operands) || operands.iter().all(has_pieces))
            }
            list => list.is_some() && Some(route.piece) < pieces,
        };
        let can_sum = operands.iter().all(|shape| Self::SUMMED.contains(&shape.element()))
            && self.lists.iter().map(Vec::len).sum::<usize>() == self.routes.len();
        !self.routes.is_empty()
            && self.lists.iter().all(is_list)
            && self.routes.iter().enumerate().all(is_route)
            && (can_sum || self.sums.is_none())
    }

    pub(crate) fn results(&self, operands: &[&Shape]) -> Vec<Shape> {
        let pieces = match self.sums {
            Some(Summed::Operands) => return operands.iter().map(|&x| x.clone()).collect(),
            Some(Summed::Pieces) => 1,
            None => self.longest_list(),
        };
        let result = |x: &&Shape| Shape::new(x.element(), &[&[pieces], &x.dims()[1..]].concat());
        operands.iter().map(result).collect()
    }
}
