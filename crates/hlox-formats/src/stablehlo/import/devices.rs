//! Ops that each device runs on its own arrays, and that may involve the others.

use hlox_ir::{Diagnostic, Op, ValueList};

use super::Importer;
use super::attributes::Attributes;
use crate::Grid;
use crate::compose::Graph;
use crate::devices::{Collective, Scope, permute};
use crate::stablehlo::Result;
use crate::stablehlo::program::{Attribute, Operation};

/// The devices of a `run_parallel`, and the function that each runs.
pub fn parallel_programs<'p>(operation: &'p Operation<'p>) -> Result<(Grid, Vec<&'p str>)> {
    let attributes = Attributes::of(operation);
    if attributes.optional::<&Attribute>("infeed")?.is_some() {
        return Err(Diagnostic::unsupported("an infeed is not supported").at(operation.span));
    }
    let name =
        |item: &Attribute<'p>| if let Attribute::Name(name) = *item { Some(name) } else { None };
    let row = |row: &Attribute<'p>| match row {
        Attribute::List(names) => names.iter().map(name).collect::<Option<Vec<_>>>(),
        _ => None,
    };
    let rows: Option<Vec<_>> = attributes.items("programs")?.iter().map(row).collect();
    let is_table = |rows: &Vec<Vec<_>>| {
        rows.first().is_some_and(|first| {
            !first.is_empty() && rows.iter().all(|row| row.len() == first.len())
        })
    };
    let rows = rows
        .filter(is_table)
        .ok_or_else(|| attributes.wrong("programs", "a table of functions"))?;
    Ok((Grid { replicas: rows.len(), partitions: rows[0].len() }, rows.concat()))
}

impl<'p> Importer<'p> {
    /// `name` is the collective's name in HLO.
    pub(super) fn collective(
        &mut self,
        operation: &'p Operation<'p>,
        name: &str,
    ) -> Result<ValueList> {
        let (attributes, meshes) = (Attributes::of(operation), self.meshes);
        let reducer = self.closed_regions(operation)?.pop();
        let reducer = reducer.ok_or_else(|| Diagnostic::invalid(format!("{name} needs a region")));
        let mut arrays = self.arrays(&operation.operands);
        let (graph, scope) = (&mut self.graph(), scope(attributes, name)?);
        if name == "collective-permute" {
            let pairs = attributes.required::<&Attribute>("source_target_pairs")?.device_lists()?;
            return permute(graph, meshes.grid, scope, &pairs, &arrays);
        }
        let groups = &meshes.grid.groups(scope, meshes.replica_groups(attributes)?)?;
        let roots = if attributes.or_default("has_dynamic_root")? { arrays.pop() } else { None };
        let (mut collective, axis) =
            (Collective { graph, groups, name }, |key| attributes.required(key));
        match name {
            "all-gather" => collective.all_gather(&arrays, axis("all_gather_dim")?),
            "all-reduce" => collective.all_reduce(&arrays, reducer?),
            "all-to-all" => collective
                .all_to_all(&arrays, [axis("split_dimension")?, axis("concat_dimension")?]),
            "collective-broadcast" => collective.broadcast(&arrays, roots),
            "collective-reduce" => collective.reduce(&arrays, roots, reducer?),
            _ => collective.reduce_scatter(&arrays, axis("scatter_dimension")?, reducer?),
        }
    }

    /// All devices run the whole test. Here each calls its own function on its own operands, and
    /// then gets the results of all.
    pub(super) fn run_parallel(&mut self, operation: &'p Operation<'p>) -> Result<ValueList> {
        let (grid, names) = parallel_programs(operation)?;
        let branches: Option<_> =
            names.iter().map(|name| self.imported.get(name).copied()).collect();
        let Some(branches) = branches.filter(|_| grid == self.meshes.grid) else {
            return Err(Diagnostic::unsupported(
                "`run_parallel` needs static shapes, and all devices",
            ));
        };
        let operands = self.arrays(&operation.operands);
        let graph = &mut self.graph();
        let device = graph.by_device(0..grid.devices())?;
        let own = graph.add_all(Op::Conditional(branches), &[&[device], &operands[..]].concat())?;
        let stacks =
            grid.groups(Scope::Devices, Vec::new())?.gather(graph, "run_parallel", &own)?;
        let all = (0..grid.devices()).flat_map(|device| stacks.iter().map(move |&x| (x, device)));
        all.map(|(stack, device)| graph.piece(stack, device)).collect()
    }

    pub(super) fn graph(&mut self) -> Graph<'_> {
        Graph { module: &self.module, builder: &mut self.builder }
    }
}

fn scope(attributes: Attributes<'_>, name: &str) -> Result<Scope> {
    let channel: i64 = match attributes.optional::<&Attribute>("channel_handle")? {
        Some(handle) => attributes.fields_of("channel_handle", handle)?.required("handle")?,
        None => attributes.or_default("channel_id")?,
    };
    Ok(match name {
        _ if attributes.or_default("use_global_device_ids")? => Scope::Devices,
        _ if channel <= 0 => Scope::Replicas,
        "all-to-all" | "collective-broadcast" | "collective-permute" => Scope::Partitions,
        _ => Scope::WholeReplicasByPartition,
    })
}
