//! Collectives, and the ways in which HLO writes their groups.

use hlox_ir::{Diagnostic, ValueList};

use super::Result;
use super::attributes::Attributes;
use super::cursor::Cursor;
use super::meshes::{axes, device_ids, iota_ids, mesh};
use super::types::Type;
use crate::Grid;
use crate::compose::Graph;
use crate::devices::{Collective, Scope, permute};

/// The opcodes that [`apply`] takes.
pub const OPCODES: [&str; 7] = [
    "all-gather",
    "all-reduce",
    "reduce-scatter",
    "collective-reduce",
    "all-to-all",
    "collective-broadcast",
    "collective-permute",
];

type Lists = Vec<Vec<usize>>;

/// Adds the nodes of a collective.
pub fn apply(
    graph: &mut Graph,
    grid: Grid,
    opcode: &str,
    mut arrays: ValueList,
    declared: &Type,
    a: &mut Attributes,
) -> Result<ValueList> {
    a.skip("constrain_layout");
    let has_channel = a.optional("channel_id", Cursor::integer::<i64>)?.is_some();
    let scope = match (has_channel, a.flag("use_global_device_ids", false)?) {
        (_, true) => Scope::Devices,
        (false, _) => Scope::Replicas,
        _ if OPCODES[..4].contains(&opcode) => Scope::WholeReplicas,
        _ => Scope::Partitions,
    };
    if opcode == "collective-permute" {
        return permute(graph, grid, scope, &a.required("source_target_pairs", lists)?, &arrays);
    }
    let groups = &grid.groups(scope, replica_groups(a)?)?;
    let roots = if a.flag("has_dynamic_root", false)? { arrays.pop() } else { None };
    let mut collective = Collective { graph, groups, name: opcode };
    let mut results = match opcode {
        "all-gather" => return collective.all_gather(&arrays, a.one_dimension()?),
        "collective-broadcast" => return collective.broadcast(&arrays, roots),
        "all-to-all" if a.has("dimensions") => {
            return collective.all_to_all(&arrays, [a.one_dimension()?; 2]);
        }
        "all-to-all" => return collective.all_to_all_whole(&arrays),
        "all-reduce" => collective.all_reduce(&arrays, a.callee("to_apply")?),
        "collective-reduce" => collective.reduce(&arrays, roots, a.callee("to_apply")?),
        _ => collective.reduce_scatter(&arrays, a.one_dimension()?, a.callee("to_apply")?),
    }?;
    // The reducer may be wider than the arrays.
    let mut elements = Vec::new();
    declared.for_each(&mut |shape| elements.push(shape.element()));
    for (result, element) in results.iter_mut().zip(elements).filter(|pair| pair.1.is_float()) {
        *result = graph.convert(*result, element)?;
    }
    Ok(results)
}

/// `{{0,1},{2,3}}`, `[2,2]<=[4]`, or `mesh['a'=2,'b'=2] {'b'}`. Between a mesh and its axes may
/// stand `, device_ids=(...)`, which looks like the next attribute.
fn replica_groups(a: &mut Attributes) -> Result<Lists> {
    let mut unfinished = None;
    let read = a.optional("replica_groups", |cursor| match cursor.peek() {
        Some(b'{') => lists(cursor),
        Some(b'[') => iota_lists(cursor),
        _ => match (mesh(cursor)?, cursor.peek()) {
            (mesh, Some(b'{')) => mesh.groups(&axes(cursor)?),
            (mesh, _) => {
                unfinished = Some(mesh);
                Ok(Lists::new())
            }
        },
    })?;
    let Some(mut mesh) = unfinished else { return Ok(read.unwrap_or_default()) };
    a.required("device_ids", |cursor| {
        mesh.ids = device_ids(cursor)?;
        mesh.groups(&axes(cursor)?)
    })
}

fn lists(cursor: &mut Cursor) -> Result<Lists> {
    cursor.list(b"{}", |cursor| cursor.list(b"{}", Cursor::integer::<usize>))
}

/// `[groups,size]<=[2,4]T(1,0)`
fn iota_lists(cursor: &mut Cursor) -> Result<Lists> {
    let dims: Vec<usize> = cursor.list(b"[]", Cursor::integer::<usize>)?;
    cursor.expect(b'<')?;
    cursor.expect(b'=')?;
    match (&dims[..], iota_ids(cursor)?) {
        (&[groups, size], ids) if groups.checked_mul(size) == Some(ids.len()) => {
            Ok(ids.chunks(size).map(Vec::from).collect())
        }
        (_, ids) => Err(Diagnostic::invalid(format!("{} ids do not make these groups", ids.len()))),
    }
}
