//! A sharding as programs state it: by the axes of a mesh.

use hlox_ir::{BinaryOp, Diagnostic, Dims, Shape};

use super::{AxisRef, Grid, Mesh, Result, Scope, Sharding};

/// The default is an array that every device holds whole.
#[derive(Clone, Default)]
pub struct Tiling {
    pub mesh: Mesh,
    /// For each axis of the array, the axes of the mesh that cut it, the coarsest first.
    pub cuts: Vec<Vec<AxisRef>>,
    /// The axes along which devices hold terms of the array, and how those combine.
    pub unreduced: Option<(Vec<AxisRef>, BinaryOp)>,
}

impl Tiling {
    /// The number of tiles along each axis of the array.
    pub fn tiles(&self) -> Result<Dims> {
        self.cuts.iter().map(|axes| self.mesh.size_along(axes)).collect()
    }

    /// `None` if every device holds all of the array.
    pub fn sharding(&self, grid: Grid) -> Result<Option<Sharding>> {
        let (mesh, tiles) = (&self.mesh, self.tiles()?);
        let terms = match &self.unreduced {
            Some(terms) if mesh.size_along(&terms.0)? > 1 => Some(terms),
            _ if tiles.iter().all(|&count| count == 1) => return Ok(None),
            _ => None,
        };
        let (size, partitions) = (mesh.size()?, grid.partitions);
        if size != partitions {
            let message =
                format!("a mesh has {size} devices, but the program has {partitions} partitions");
            return Err(Diagnostic::invalid(message));
        }
        let groups = |axes: &[AxisRef]| grid.groups(Scope::Partitions, mesh.groups(axes)?);
        let terms = terms.map(|(axes, op)| groups(axes).map(|groups| (groups, *op))).transpose()?;
        Ok(Some(Sharding { tiles, holders: groups(&self.cuts.concat())?, terms }))
    }

    /// Keeps only the cuts that lead from `whole` to `part`. At the edge of a manual region, those
    /// are its manual axes, which come first.
    pub fn down_to(mut self, whole: &Shape, part: &Shape) -> Result<Self> {
        let misfit =
            || Diagnostic::invalid(format!("the sharding does not cut {whole} into {part}"));
        if whole == part {
            return Ok(Self::default());
        }
        if whole.element() != part.element() || [whole.rank(), part.rank()] != [self.cuts.len(); 2]
        {
            return Err(misfit());
        }
        for ((axes, &length), &wanted) in self.cuts.iter_mut().zip(whole.dims()).zip(part.dims()) {
            let mut length = length;
            for mut axis in std::mem::take(axes) {
                if length <= wanted || wanted == 0 {
                    break;
                }
                let size = self.mesh.size_along(std::slice::from_ref(&axis))?.min(length / wanted);
                axis.part = Some((axis.part.map_or(1, |(before, _)| before), size));
                axes.push(axis);
                length = Some(length / size).filter(|_| length % size == 0).ok_or_else(misfit)?;
            }
            if length != wanted {
                return Err(misfit());
            }
        }
        Ok(self)
    }
}
