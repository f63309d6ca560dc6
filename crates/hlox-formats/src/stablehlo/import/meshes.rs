//! What the attributes about devices come to.

use hlox_ir::{BinaryOp, Diagnostic};
use rustc_hash::FxHashMap;

use super::attributes::Attributes;
use crate::devices::{AxisRef, Mesh, Tiling};
use crate::stablehlo::Result;
use crate::stablehlo::program::Attribute;
use crate::{Grid, Sharding};

/// A program's devices, and the meshes that it names.
#[derive(Clone, Copy)]
pub struct Meshes<'p> {
    pub grid: Grid,
    pub named: &'p FxHashMap<&'p str, &'p Mesh>,
}

impl<'p> Meshes<'p> {
    /// The mesh that a sharding or some groups hold or name.
    pub fn of(self, fields: Attributes<'p>) -> Result<&'p Mesh> {
        match fields.required::<&Attribute>("mesh")? {
            Attribute::Mesh(mesh) => Ok(mesh),
            Attribute::Name(name) => {
                self.named.get(name).copied().ok_or_else(|| {
                    Diagnostic::invalid(format!("the mesh `@{name}` is not defined"))
                })
            }
            _ => Err(fields.wrong("mesh", "a mesh")),
        }
    }

    /// The lists of ids in a collective: a table, or the axes of a mesh.
    pub fn replica_groups(self, attributes: Attributes<'p>) -> Result<Vec<Vec<usize>>> {
        match attributes.required::<&Attribute>("replica_groups")? {
            Attribute::Record(fields) => {
                let fields = attributes.with_fields(fields);
                self.of(fields)?.groups(&axes(fields.items("axes")?, None)?)
            }
            table => table.device_lists(),
        }
    }

    /// How a sharding spreads an array over some axes of its mesh, or else over all. `None` if
    /// every device holds all of it.
    pub fn sharding(
        self,
        fields: Attributes<'p>,
        only: Option<&[AxisRef]>,
    ) -> Result<Option<Sharding>> {
        let cuts = |dim: &Attribute| match dim {
            Attribute::List(own) => axes(own, only),
            _ => Err(fields.wrong("dims", "lists of axes")),
        };
        let reduction = match fields.optional("reduction")? {
            None | Some("sum") => BinaryOp::Add,
            Some("max") => BinaryOp::Maximum,
            Some("min") => BinaryOp::Minimum,
            Some(_) => return Err(fields.wrong("reduction", "sum, max or min")),
        };
        let tiling = Tiling {
            mesh: self.of(fields)?.clone(),
            cuts: fields.items("dims")?.iter().map(cuts).collect::<Result<_>>()?,
            unreduced: Some((axes(fields.items("unreduced")?, only)?, reduction)),
        };
        tiling.sharding(self.grid)
    }
}

/// The axes in a list, or those of them that are named in `only`.
pub fn axes(list: &[Attribute<'_>], only: Option<&[AxisRef]>) -> Result<Vec<AxisRef>> {
    let axis = |item: &Attribute| match item {
        Attribute::Axis(axis) => Ok(AxisRef::clone(axis)),
        Attribute::Name(name) => Ok(AxisRef { name: (*name).into(), part: None }),
        _ => Err(Diagnostic::invalid("expected an axis of a mesh")),
    };
    let mut axes = list.iter().map(axis).collect::<Result<Vec<_>>>()?;
    axes.retain(|axis| only.is_none_or(|only| only.iter().any(|other| other.name == axis.name)));
    Ok(axes)
}
