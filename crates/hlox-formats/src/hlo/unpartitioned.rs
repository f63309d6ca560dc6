//! Modules that XLA has yet to partition. Their shapes are those of whole arrays.

use hlox_ir::{Builder, Diagnostic, Module, Shape, Value, ValueList};

use super::outline::{Instruction, Outline};
use super::sharding::{Meshes, shardy_meshes, shardy_tilings, tilings};
use super::types::{Tree, Type, read_type};
use super::{COLLECTIVES, Result};
use crate::compose::Graph;
use crate::devices::{Edge, Parts, Tiling, on_one_device, uneven_edge};
use crate::{Sharding, Signature};

/// What a module says about its devices.
pub struct Unpartitioned<'a> {
    outline: &'a Outline<'a>,
    /// Whether all devices run the entry. Otherwise the first one does.
    pub is_repeated: bool,
    meshes: Meshes,
}

/// For each array among the entry's parameters, and among its results.
pub type Shardings = [Vec<Option<Sharding>>; 2];

impl<'a> Unpartitioned<'a> {
    /// Shardings outlive partitioning, so other signs must tell. Only a module before it has
    /// manual regions, and only one after it has a schedule, or collectives outside such regions.
    pub fn detect(outline: &'a Outline<'a>) -> Result<Option<Self>> {
        let is_partitioned = |instruction: &Instruction| {
            let opcode = outline.text.text(instruction.opcode).trim_end_matches("-start");
            opcode == "partition-id" || COLLECTIVES.contains(&opcode)
        };
        let (grid, is_manual) = (outline.grid, has_manual_regions(outline));
        if !is_manual
            && (grid.partitions == 1
                || outline.is_scheduled
                || outline.all_instructions().iter().any(is_partitioned))
        {
            return Ok(None);
        }
        let is_repeated = is_manual || grid.replicas > 1;
        let found = Self { outline, is_repeated, meshes: meshes(outline)? };
        let entry = &outline.computations[outline.entry];
        let mut is_cut = false;
        for (at, own) in outline.instructions(entry).iter().enumerate() {
            if at == entry.root || outline.text.text(own.opcode) == "parameter" {
                is_cut |= found.shardings(own)?.iter().any(Option::is_some);
            }
        }
        Ok((is_manual || is_cut).then_some(found))
    }

    /// The sharding of each array that a parameter or the root gives. One that would leave uneven
    /// tiles is not followed.
    pub fn shardings(&self, instruction: &Instruction) -> Result<Vec<Option<Sharding>>> {
        let sharding = |(shape, tiling): (Shape, Tiling)| {
            let sharding = tiling.sharding(self.outline.grid)?;
            Ok(sharding.filter(|sharding| sharding.part_shape(&shape).is_ok()))
        };
        let all = self.stated(instruction)?.into_iter().map(sharding).collect::<Result<_>>();
        all.map_err(|error| error.at(instruction.span()))
    }

    /// What the arrays of an edge become. `sources` give its operands.
    pub fn cross(
        &self,
        (graph, parts): (&mut Graph, &mut Parts),
        edge: Edge,
        instruction: &Instruction,
        (sources, arrays): (&[&Instruction], &[Value]),
    ) -> Result<ValueList> {
        let mut declared = Vec::new();
        self.declared(instruction)?.for_each(&mut |shape| declared.push(shape.clone()));
        let tilings = self.tilings_at(edge, instruction, sources)?;
        if [declared.len(), tilings.len()] != [arrays.len(); 2] {
            return Err(uneven_edge());
        }
        let each = arrays.iter().zip(&declared).zip(tilings);
        let grid = self.outline.grid;
        each.map(|((&x, after), tiling)| parts.cross(graph, grid, edge, (x, after), tiling))
            .collect()
    }

    /// The tiling of each array on the outer side of an edge.
    fn tilings_at(
        &self,
        edge: Edge,
        instruction: &Instruction,
        sources: &[&Instruction],
    ) -> Result<Vec<Tiling>> {
        let (key, outside) = match edge {
            Edge::Entry => ("xla.sdy.in_shardings", sources),
            Edge::Exit => ("xla.sdy.out_shardings", &[instruction][..]),
        };
        if let Some(attributes) = self.outline.attribute(instruction, "frontend_attributes")
            && let Some(tilings) = shardy_tilings(attributes, key, &self.meshes)?
        {
            let declared = self.declared(instruction)?;
            return Ok(by_array(&declared, tilings)?.into_iter().map(|own| own.1).collect());
        }
        let stated = outside.iter().map(|own| self.stated(own)).collect::<Result<Vec<_>>>()?;
        Ok(stated.into_iter().flatten().map(|(_, tiling)| tiling).collect())
    }

    fn declared(&self, instruction: &Instruction) -> Result<Type> {
        let none = Ok(Type::Tuple([].into()));
        instruction.declared.map_or(none, |span| read_type(&mut self.outline.text.at(span)))
    }

    fn stated(&self, instruction: &Instruction) -> Result<Vec<(Shape, Tiling)>> {
        let Some(span) = instruction.sharding else {
            return by_array(&self.declared(instruction)?, vec![Tiling::default()]);
        };
        let tilings = tilings(&mut self.outline.text.at(span));
        tilings.and_then(|all| by_array(&self.declared(instruction)?, all)).map_err(|e| e.at(span))
    }

    /// Adds an entry that gathers the arguments of the present one, has the first device call it,
    /// and splits the results.
    pub fn run_once(&self, module: &mut Module, [parameters, results]: &Shardings) -> Result<()> {
        let (work, mut parts) = (module.entry_id(), Parts::default());
        let mut builder = Builder::new(module[work].name());
        builder.span = self.outline.computations[self.outline.entry].name;
        let graph = &mut Graph { module, builder: &mut builder };
        let shapes = module[work].parameter_shapes().zip(parameters);
        let wholes =
            shapes.map(|(shape, sharding)| parts.parameter(graph, shape, sharding.clone()));
        let wholes = wholes.collect::<Result<Vec<_>>>()?;
        let wholes = on_one_device(module, &mut builder, (self.outline.grid, 0), work, &wholes)?;
        let graph = &mut Graph { module, builder: &mut builder };
        let split = |(&whole, to): (_, &Option<_>)| parts.split(graph, whole, to.as_ref());
        let own = wholes.iter().zip(results).map(split).collect::<Result<_>>()?;
        module.add(builder.finish(own));
        Ok(())
    }
}

/// The size of the largest mesh, if there are manual regions. `as_text` states no count.
pub fn partitions_needed(outline: &Outline) -> Result<usize> {
    if !has_manual_regions(outline) {
        return Ok(1);
    }
    let spans = outline.all_instructions().iter().filter_map(|own| own.sharding);
    let stated = spans.flat_map(|span| tilings(&mut outline.text.at(span)).unwrap_or_default());
    let mut meshes = stated.map(|tiling| tiling.mesh).chain(meshes(outline)?.into_values());
    meshes.try_fold(1, |most, mesh| Ok(mesh.size()?.max(most)))
}

pub fn record(signature: &mut Signature, shardings: Shardings) {
    let sides = [&mut signature.parameters, &mut signature.results];
    for (ports, shardings) in sides.into_iter().zip(shardings) {
        let arrays = ports.iter_mut().filter(|port| !port.is_token);
        arrays.zip(shardings).for_each(|(port, sharding)| port.sharding = sharding);
    }
}

/// The edge of a manual region that an instruction is, if any.
pub fn edge(outline: &Outline, instruction: &Instruction) -> Option<Edge> {
    let mut target = outline.attribute(instruction, "custom_call_target")?;
    target.eat(b'"');
    let name = target.word();
    Edge::of(target.text(name))
}

fn has_manual_regions(outline: &Outline) -> bool {
    outline.custom_calls.iter().any(|&at| edge(outline, &outline.all_instructions()[at]).is_some())
}

fn meshes(outline: &Outline) -> Result<Meshes> {
    let Some(span) = outline.frontend_attributes else { return Ok(Meshes::default()) };
    shardy_meshes(outline.text.at(span)).map_err(|error| error.at(span))
}

/// Pairs the arrays of a type with their tilings. Tokens may have them too, and one may serve all.
fn by_array(declared: &Type, tilings: Vec<Tiling>) -> Result<Vec<(Shape, Tiling)>> {
    fn add<'t>(leaves: &mut Vec<Option<&'t Shape>>, tree: &'t Type) {
        match tree {
            Tree::Array(shape, _) => leaves.push(Some(shape)),
            Tree::Tuple(members) if members.is_empty() => leaves.push(None),
            Tree::Tuple(members) => members.iter().for_each(|member| add(leaves, member)),
        }
    }
    let mut leaves = Vec::new();
    add(&mut leaves, declared);
    if leaves.len() != tilings.len() {
        leaves.retain(Option::is_some);
    }
    if ![1, leaves.len()].contains(&tilings.len()) {
        return Err(Diagnostic::invalid(format!("{declared} has {} shardings", tilings.len())));
    }
    let pairs = leaves.into_iter().zip(tilings.into_iter().cycle());
    Ok(pairs.filter_map(|(shape, tiling)| Some((shape?.clone(), tiling))).collect())
}
