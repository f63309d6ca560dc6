//! Groups of devices.

use super::Result;
use crate::{Diagnostic, Order};

/// Lists of devices, of which no two share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Groups {
    lists: Vec<Vec<usize>>,
    /// For each device, its list and its position there.
    places: Vec<Option<(usize, usize)>>,
}

impl Groups {
    /// The order of the lists does not matter. Each number must be below `devices`.
    pub fn new(mut lists: Vec<Vec<usize>>, devices: usize) -> Result<Self> {
        lists.retain(|list| !list.is_empty());
        lists.order();
        let mut places = vec![None; devices];
        for (number, list) in lists.iter().enumerate() {
            for (position, &device) in list.iter().enumerate() {
                if places[device].replace((number, position)).is_some() {
                    return Err(Diagnostic::invalid(format!("device {device} is in two groups")));
                }
            }
        }
        Ok(Self { lists, places })
    }

    /// The size of the largest group.
    pub fn longest(&self) -> usize {
        self.lists.iter().map(Vec::len).max().unwrap_or(1)
    }

    /// For each device, the size of its group, or 0 if it has none.
    pub fn sizes(&self) -> impl Iterator<Item = usize> + Clone {
        self.places.iter().map(|place| place.map_or(0, |(list, _)| self.lists[list].len()))
    }

    /// For each device, its position in its group, or 0 if it has none.
    pub fn positions(&self) -> impl Iterator<Item = usize> + Clone {
        self.places.iter().map(|place| place.map_or(0, |(_, position)| position))
    }

    /// The size of the groups, if all have the same and no device is left out.
    pub fn even_size(&self) -> Option<usize> {
        Some(self.longest()).filter(|&longest| self.sizes().all(|size| size == longest))
    }

    /// The groups, in the order of their first members.
    pub fn lists(&self) -> &[Vec<usize>] {
        &self.lists
    }

    /// For each device, the number of its group and its position there.
    pub fn places(&self) -> &[Option<(usize, usize)>] {
        &self.places
    }
}
