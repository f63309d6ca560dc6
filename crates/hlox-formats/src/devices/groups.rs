//! Groups of devices, and the two exchanges within them that collectives are made of.

use hlox_ir::{Diagnostic, Exchange, Op, Route, Value, ValueList};

use super::Result;
use crate::compose::Graph;

/// Lists of devices, of which no two share one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groups {
    lists: Vec<Vec<usize>>,
    /// For each device, its list and its position there.
    places: Vec<Option<(usize, usize)>>,
}

impl Groups {
    /// The order of the lists does not matter. Each number must be below `devices`.
    pub fn new(mut lists: Vec<Vec<usize>>, devices: usize) -> Result<Self> {
        lists.retain(|list| !list.is_empty());
        lists.sort_unstable();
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

    /// Each array as all members have it, stacked along a new first axis.
    pub fn gather(&self, graph: &mut Graph, name: &str, arrays: &[Value]) -> Result<ValueList> {
        let pieces = as_pieces(graph, arrays)?;
        self.exchange(self.lists.clone(), |_| 0).apply(graph, name, &pieces)
    }

    /// Piece `j` of each array goes to member `j`, which stacks what it gets.
    pub fn swap(&self, graph: &mut Graph, name: &str, arrays: &[Value]) -> Result<ValueList> {
        self.exchange(self.lists.clone(), |position| position).apply(graph, name, arrays)
    }

    /// The sum of each array over all members. No device may be left out.
    pub fn sum(&self, graph: &mut Graph, name: &str, arrays: &[Value]) -> Result<ValueList> {
        let exchange = self.exchange(self.lists.clone(), |position| position);
        Exchange { sums: true, ..exchange }.apply(graph, name, arrays)
    }

    /// Each array as the first member has it.
    pub fn broadcast(&self, graph: &mut Graph, name: &str, arrays: &[Value]) -> Result<ValueList> {
        let firsts = self.lists.iter().map(|list| vec![list[0]]).collect();
        self.exchange(firsts, |_| 0).copy(graph, name, arrays)
    }

    fn exchange(&self, mut lists: Vec<Vec<usize>>, piece: fn(usize) -> usize) -> Exchange {
        let none = Route { list: lists.len(), piece: 0 };
        let route = |(list, position)| Route { list, piece: piece(position) };
        lists.push(Vec::new());
        Exchange {
            lists,
            routes: self.places.iter().map(|place| place.map_or(none, route)).collect(),
            sums: false,
        }
    }
}

/// Adds an exchange to a graph.
pub trait Apply {
    /// The results, for arrays whose pieces lie along their first axis.
    fn apply(&self, graph: &mut Graph, name: &str, arrays: &[Value]) -> Result<ValueList>;

    /// The same for whole arrays, when no device has more than one sender.
    fn copy(&self, graph: &mut Graph, name: &str, arrays: &[Value]) -> Result<ValueList> {
        let pieces = as_pieces(graph, arrays)?;
        let copies = self.apply(graph, name, &pieces)?;
        copies.into_iter().map(|copy| graph.piece(copy, 0)).collect()
    }
}

impl Apply for Exchange {
    fn apply(&self, graph: &mut Graph, name: &str, arrays: &[Value]) -> Result<ValueList> {
        let senders = || self.routes.iter().map(|route| &self.lists[route.list]).enumerate();
        if senders().all(|(device, list)| list.iter().all(|&sender| sender == device)) {
            if senders().all(|(_, list)| !list.is_empty()) {
                return Ok(arrays.into());
            }
            let receives = graph.on_devices(senders().map(|(_, list)| !list.is_empty()))?;
            return arrays.iter().map(|&x| graph.zeros_unless(receives, x)).collect();
        }
        if arrays.is_empty() {
            return Ok(ValueList::new());
        }
        let shapes: Vec<_> = arrays.iter().map(|&x| graph.shape(x).clone()).collect();
        graph.add_all(Op::CustomCall(self.to_call(name, &shapes).into()), arrays)
    }
}

fn as_pieces(graph: &mut Graph, arrays: &[Value]) -> Result<ValueList> {
    arrays.iter().map(|&x| graph.reshape(x, &[&[1], graph.shape(x).dims()].concat())).collect()
}
