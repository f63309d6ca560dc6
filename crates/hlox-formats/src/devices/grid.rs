//! Replicas and partitions, and what the ids in a collective stand for.

use hlox_ir::{Diagnostic, ElementType, Exchange, Value};

use super::{Groups, Result};
use crate::compose::Graph;

/// The devices of a program. The number of each is `replica * partitions + partition`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// How many copies of the program run together.
    pub replicas: usize,
    /// Among how many devices each copy is split.
    pub partitions: usize,
}

/// What a caller wants in place of the counts that a program states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// See [`Grid::replicas`].
    pub replicas: Option<usize>,
    /// See [`Grid::partitions`].
    pub partitions: Option<usize>,
    /// The devices on offer, which replicas fill if the program states no counts.
    pub devices: Option<usize>,
}

/// What the ids in a collective's groups are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Replicas. Each partition has groups of its own.
    Replicas,
    /// Partitions. Each replica has groups of its own.
    Partitions,
    /// Replicas with all their partitions, which XLA lists one replica after another.
    WholeReplicas,
    /// The same, but one partition after another, as StableHLO has it.
    WholeReplicasByPartition,
    /// The numbers of devices.
    Devices,
}

impl Counts {
    /// The devices for a program that states these.
    pub(crate) fn resolve(self, stated: Grid) -> Result<Grid> {
        let partitions = self.partitions.unwrap_or(stated.partitions).max(1);
        let filling = self.devices.filter(|_| stated == Grid::ONE).map(|all| all / partitions);
        let replicas = self.replicas.or(filling).unwrap_or(stated.replicas).max(1);
        if replicas.saturating_mul(partitions) > Exchange::MAX_DEVICES {
            return Err(too_many());
        }
        Ok(Grid { replicas, partitions })
    }
}

pub fn too_many() -> Diagnostic {
    Diagnostic::limit(format!("a program runs on {} devices at most", Exchange::MAX_DEVICES))
}

impl Grid {
    /// A single device.
    pub const ONE: Self = Self { replicas: 1, partitions: 1 };

    /// How many devices there are.
    pub fn devices(self) -> usize {
        self.replicas * self.partitions
    }

    /// The `u32` that `replica-id` gives, or else `partition-id`.
    pub(crate) fn own_id(self, graph: &mut Graph, is_replica: bool) -> Result<Value> {
        let id =
            |device| if is_replica { device / self.partitions } else { device % self.partitions };
        graph.table_entry(ElementType::U32, (0..self.devices()).map(id))
    }

    /// The groups that some lists of ids stand for. No list at all is one list of all.
    pub(crate) fn groups(self, scope: Scope, mut lists: Vec<Vec<usize>>) -> Result<Groups> {
        if lists.is_empty() {
            lists.push((0..self.ids(scope).0).collect());
        }
        Groups::new(self.expand(scope, &lists)?, self.devices())
    }

    /// Lists of the numbers of devices, for lists of ids.
    pub(crate) fn expand(self, scope: Scope, lists: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
        let (count, kind) = self.ids(scope);
        if let Some(id) = lists.iter().flatten().find(|&&id| id >= count) {
            return Err(Diagnostic::invalid(format!("there is no {kind} {id}: the program has {count}"))
                .help("state the counts in the module's header, or with --num_replicas and --num_partitions"));
        }
        // Even as pairs, each id is named twice at most.
        if lists.iter().map(|list| list.len().max(1)).sum::<usize>() > 2 * count {
            return Err(Diagnostic::invalid(format!("a {kind} is named too often")));
        }
        let partitions = self.partitions;
        let mut expanded = Vec::new();
        for list in lists {
            let each = |step: usize, offset: usize| list.iter().map(move |id| id * step + offset);
            let in_each_partition = (0..partitions).map(|partition| each(partitions, partition));
            match scope {
                Scope::Devices => expanded.push(list.clone()),
                Scope::Replicas => expanded.extend(in_each_partition.map(Vec::from_iter)),
                Scope::Partitions => {
                    expanded.extend(
                        (0..self.replicas).map(|r| Vec::from_iter(each(1, r * partitions))),
                    );
                }
                Scope::WholeReplicas => {
                    expanded.push(each(partitions, 0).flat_map(|at| at..at + partitions).collect());
                }
                Scope::WholeReplicasByPartition => {
                    expanded.push(in_each_partition.flatten().collect())
                }
            }
        }
        Ok(expanded)
    }

    fn ids(self, scope: Scope) -> (usize, &'static str) {
        match scope {
            Scope::Devices => (self.devices(), "device"),
            Scope::Partitions => (self.partitions, "partition"),
            _ => (self.replicas, "replica"),
        }
    }
}
