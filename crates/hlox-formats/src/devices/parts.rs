//! Programs that are written on whole arrays, although each device holds only a part of them.
//!
//! No op is partitioned. Parts are gathered wherever the whole is read, and a manual region takes
//! its parts of wholes. A part that only passes from one place to the next stays where it is:
//! nothing then reads its whole, so the gather is pruned.

use hlox_ir::{Builder, ComputationId, Diagnostic, Module, Op, Shape, Value, ValueList};
use rustc_hash::FxHashMap;

use super::{Grid, Result, Scope, Sharding, Tiling};
use crate::compose::Graph;

/// For each whole in a computation, the part that it was gathered from.
#[derive(Default)]
pub struct Parts(FxHashMap<Value, (Sharding, Value)>);

/// A custom call with which XLA marks the edge of a manual region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    /// From wholes to parts.
    Entry,
    Exit,
}

impl Edge {
    pub fn of(target: &str) -> Option<Self> {
        match target {
            "SPMDFullToShardShape" | "xla.sdy.GlobalToLocalShape" => Some(Self::Entry),
            "SPMDShardToFullShape" | "xla.sdy.LocalToGlobalShape" => Some(Self::Exit),
            _ => None,
        }
    }
}

impl Parts {
    /// The sharding that a whole was gathered from.
    pub fn origin(&self, whole: Value) -> Option<Sharding> {
        self.0.get(&whole).map(|(sharding, _)| sharding.clone())
    }

    pub fn split(&self, graph: &mut Graph, whole: Value, to: Option<&Sharding>) -> Result<Value> {
        match (to, self.0.get(&whole)) {
            (None, _) => Ok(whole),
            (Some(wanted), Some((known, part))) if wanted == known => Ok(*part),
            (Some(wanted), _) => wanted.split(graph, whole),
        }
    }

    /// `reducer` combines the terms of an array that is unreduced.
    pub fn join(
        &mut self,
        graph: &mut Graph,
        part: Value,
        from: Option<Sharding>,
        reducer: Option<ComputationId>,
    ) -> Result<Value> {
        let Some(sharding) = from else { return Ok(part) };
        let whole = sharding.join(graph, part, reducer)?;
        self.0.insert(whole, (sharding, part));
        Ok(whole)
    }

    /// Adds a parameter that takes a part, and gives the whole.
    pub fn parameter(
        &mut self,
        graph: &mut Graph,
        whole: &Shape,
        sharding: Option<Sharding>,
    ) -> Result<Value> {
        let shape = sharding.as_ref().map_or(Ok(whole.clone()), |own| own.part_shape(whole))?;
        let part = graph.builder.parameter(shape);
        self.join(graph, part, sharding, None)
    }

    /// What an array becomes across an edge, where it has the shape `after`.
    pub fn cross(
        &mut self,
        graph: &mut Graph,
        grid: Grid,
        edge: Edge,
        (array, after): (Value, &Shape),
        tiling: Tiling,
    ) -> Result<Value> {
        let before = graph.shape(array);
        if edge == Edge::Exit {
            let sharding = tiling.down_to(after, before)?.sharding(grid)?;
            return self.join(graph, array, sharding, None);
        }
        let sharding = tiling.down_to(before, after)?.sharding(grid)?;
        self.split(graph, array, sharding.as_ref())
    }
}

/// The error for an edge whose operands, results and shardings do not pair up.
pub fn uneven_edge() -> Diagnostic {
    Diagnostic::invalid("the edge of a manual region needs a result and a sharding for each array")
}

/// Has one device call `work`, and hand the results to the others.
pub fn on_one_device(
    module: &mut Module,
    builder: &mut Builder,
    (grid, owner): (Grid, usize),
    work: ComputationId,
    arguments: &[Value],
) -> Result<ValueList> {
    let branches = vec![work, idle(module, work)?];
    let (graph, devices) = (&mut Graph { module, builder }, 0..grid.devices());
    let is_owner = graph.on_devices(devices.clone().map(|device| device == owner))?;
    let results = graph.add_all(Op::Conditional(branches), &[&[is_owner], arguments].concat())?;
    let members = [owner].into_iter().chain(devices.filter(|&device| device != owner));
    grid.groups(Scope::Devices, vec![members.collect()])?.broadcast(graph, "broadcast", &results)
}

/// A computation without parameters, which gives zeros in place of another's results.
fn idle(module: &mut Module, work: ComputationId) -> Result<ComputationId> {
    let mut builder = Builder::new("idle");
    let graph = &mut Graph { module, builder: &mut builder };
    let zeros = module[work].result_shapes().map(|x| graph.zeros(x)).collect::<Result<_>>()?;
    Ok(module.add(builder.finish(zeros)))
}
