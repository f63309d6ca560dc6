//! Which shard of a global array each device holds.

use std::fmt;

use super::{Groups, Result};
use crate::print::joined as joined_by;
use crate::{BinaryOp, Diagnostic, Dims, Literal, Order, Shape};

/// An array is cut into equal tiles, and each device holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardLayout {
    /// The number of tiles along each axis.
    pub tiles: Dims,
    /// The members of a group hold one tile each, in row-major order.
    pub holders: Groups,
    /// For an array that is unreduced: the groups whose members hold one term of a tile each, and
    /// how terms combine.
    pub terms: Option<(Groups, BinaryOp)>,
}

impl ShardLayout {
    /// For each device, the number of its tile, and that of its term.
    pub fn places(&self) -> Vec<(usize, usize)> {
        let terms = self.terms.iter().flat_map(|(groups, _)| groups.positions());
        self.holders.positions().zip(terms.chain(std::iter::repeat(0))).collect()
    }

    /// The devices in the order of their tiles and terms, with the number of terms of each tile, and
    /// that of the copies of each term.
    pub fn tile_assignment(&self) -> (Vec<usize>, [usize; 2]) {
        let places = self.places();
        let terms = self.terms.as_ref().map_or(1, |(groups, _)| groups.longest());
        let mut devices = Vec::from_iter(0..places.len());
        devices.order_by_key(|&device| places[device]);
        (devices, [terms, places.len() / terms / self.tiles.iter().product::<usize>()])
    }

    /// The shape of the global array, given that of a shard.
    pub fn global_shape(&self, shard: &Shape) -> Shape {
        joined(shard, &self.tiles)
    }

    /// The shape of a shard, given that of the global array.
    pub fn shard_shape(&self, global: &Shape) -> Result<Shape> {
        cut(global, &self.tiles)
    }

    /// A device's shard of a global array.
    pub fn shard_of(&self, global: &Literal, device: usize) -> Result<Literal> {
        let (shape, (tile, term)) = (self.shard_shape(global.shape())?, self.places()[device]);
        if shape.count() == 0 || term > 0 && matches!(self.terms, Some((_, BinaryOp::Add))) {
            return Ok(Literal::new(shape.clone(), vec![0; shape.bytes()]));
        }
        let (dims, width) = (shape.dims(), shape.element().bytes());
        let (strides, global_strides) = (shape.strides(), global.shape().strides());
        let source = |at: usize| -> usize {
            let index = |axis| self.start(tile, axis, dims) + at / strides[axis] % dims[axis];
            (0..dims.len()).map(|axis| index(axis) * global_strides[axis]).sum()
        };
        let row = dims.last().copied().unwrap_or(1);
        let rows = (0..shape.count())
            .step_by(row)
            .map(|at| &global.bytes()[source(at) * width..][..row * width]);
        Ok(Literal::new(shape.clone(), Vec::from_iter(rows).concat()))
    }

    /// Where a tile of these sizes starts along an axis.
    pub fn start(&self, tile: usize, axis: usize, dims: &[usize]) -> usize {
        tile / self.tiles[axis + 1..].iter().product::<usize>() % self.tiles[axis] * dims[axis]
    }
}

/// As HLO writes a sharding: `{devices=[2,1,2]0,1,2,3 last_tile_dim_replicate}`.
impl fmt::Display for ShardLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (devices, [terms, copies]) = self.tile_assignment();
        let last =
            [(terms, "unreduced"), (copies, "replicated")].into_iter().filter(|own| own.0 > 1);
        let tiles = self.tiles.iter().copied().chain(last.clone().map(|own| own.0));
        write!(f, "{{devices=[{}]{}", joined_by(tiles, ","), joined_by(&devices, ","))?;
        match (terms, copies) {
            (1, 1) => f.write_str("}"),
            (1, _) => f.write_str(" last_tile_dim_replicate}"),
            _ => write!(f, " last_tile_dims={{{}}}}}", joined_by(last.map(|own| own.1), ",")),
        }
    }
}

pub(super) fn joined(shard: &Shape, tiles: &[usize]) -> Shape {
    let dims = shard.dims().iter().zip(tiles).map(|(size, tiles)| size.saturating_mul(*tiles));
    Shape::new(shard.element(), &Dims::from_iter(dims))
}

pub(super) fn cut(global: &Shape, tiles: &[usize]) -> Result<Shape> {
    let dims = global.dims().iter().zip(tiles).map(|(size, tiles)| size / tiles);
    let shard = Shape::new(global.element(), &Dims::from_iter(dims));
    if tiles.len() == global.rank() && joined(&shard, tiles) == *global {
        return Ok(shard);
    }
    Err(Diagnostic::invalid(format!("{global} cannot be cut into {tiles:?} equal tiles")))
}
