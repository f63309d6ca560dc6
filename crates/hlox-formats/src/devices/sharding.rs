//! How an array is spread over devices, and the ops between the whole and one device's part.

use hlox_ir::{BinaryOp, ComputationId, Diagnostic, Dims, Literal, Op, Shape, Value};

use super::{Collective, Groups, Result};
use crate::compose::Graph;

/// An array is cut into equal tiles, and each device holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharding {
    /// The number of tiles along each axis.
    pub tiles: Dims,
    /// The members of a group hold one tile each, in row-major order.
    pub(crate) holders: Groups,
    /// For an array that is unreduced: the groups whose members hold one term of a tile each, and
    /// how terms combine.
    pub(crate) terms: Option<(Groups, BinaryOp)>,
}

impl Sharding {
    /// For each device, the number of its tile, and that of its term.
    pub fn places(&self) -> Vec<(usize, usize)> {
        let terms = self.terms.iter().flat_map(|(groups, _)| groups.positions());
        self.holders.positions().zip(terms.chain(std::iter::repeat(0))).collect()
    }

    /// The shape of the whole, given that of a part.
    pub fn whole_shape(&self, part: &Shape) -> Shape {
        let dims =
            part.dims().iter().zip(&self.tiles).map(|(size, tiles)| size.saturating_mul(*tiles));
        Shape::new(part.element(), &Dims::from_iter(dims))
    }

    /// The shape of a part, given that of the whole.
    pub fn part_shape(&self, whole: &Shape) -> Result<Shape> {
        let dims = whole.dims().iter().zip(&self.tiles).map(|(size, tiles)| size / tiles);
        let part = Shape::new(whole.element(), &Dims::from_iter(dims));
        if self.tiles.len() == whole.rank() && self.whole_shape(&part) == *whole {
            return Ok(part);
        }
        Err(Diagnostic::invalid(format!("{whole} cannot be cut into {:?} equal tiles", self.tiles)))
    }

    /// A device's part of a whole array.
    pub fn part_of(&self, whole: &Literal, device: usize) -> Result<Literal> {
        let (shape, (tile, term)) = (self.part_shape(whole.shape())?, self.places()[device]);
        if shape.count() == 0 || term > 0 && matches!(self.terms, Some((_, BinaryOp::Add))) {
            return Ok(Literal::new(shape.clone(), vec![0; shape.bytes()]));
        }
        let (dims, width) = (shape.dims(), shape.element().bytes());
        let (strides, whole_strides) = (shape.strides(), whole.shape().strides());
        let source = |at: usize| -> usize {
            let index = |axis| self.start(tile, axis, dims) + at / strides[axis] % dims[axis];
            (0..dims.len()).map(|axis| index(axis) * whole_strides[axis]).sum()
        };
        let row = dims.last().copied().unwrap_or(1);
        let rows = (0..shape.count())
            .step_by(row)
            .map(|at| &whole.bytes()[source(at) * width..][..row * width]);
        Ok(Literal::new(shape.clone(), Vec::from_iter(rows).concat()))
    }

    /// Where a tile of these sizes starts along an axis.
    fn start(&self, tile: usize, axis: usize, dims: &[usize]) -> usize {
        tile / self.tiles[axis + 1..].iter().product::<usize>() % self.tiles[axis] * dims[axis]
    }

    /// Each device's part of an array that all of them have whole. The first term is all of a sum.
    pub(crate) fn split(&self, graph: &mut Graph, whole: Value) -> Result<Value> {
        let shape = self.part_shape(graph.shape(whole))?;
        let mut part = whole;
        if shape != *graph.shape(whole) {
            if graph.shape(whole).dims().iter().any(|&size| i32::try_from(size).is_err()) {
                return Err(Diagnostic::limit("a sharded array has an axis that is too long"));
            }
            let mut operands = vec![whole];
            for axis in 0..shape.rank() {
                let starts =
                    self.holders.positions().map(|tile| self.start(tile, axis, shape.dims()));
                operands.push(graph.by_device(starts)?);
            }
            part = graph.add(Op::DynamicSlice(shape.dims().into()), &operands)?;
        }
        let Some((groups, BinaryOp::Add)) = &self.terms else { return Ok(part) };
        let is_first = graph.on_devices(groups.positions().map(|term| term == 0))?;
        graph.zeros_unless(is_first, part)
    }

    /// The whole array on every device. `reducer` combines the terms, if there are any.
    pub(crate) fn join(
        &self,
        graph: &mut Graph,
        mut part: Value,
        reducer: Option<ComputationId>,
    ) -> Result<Value> {
        if let (Some((groups, _)), Some(reducer)) = (&self.terms, reducer) {
            part =
                Collective { graph, groups, name: "all-reduce" }.all_reduce(&[part], reducer)?[0];
        }
        let shape = graph.shape(part).clone();
        if self.tiles.len() != shape.rank() {
            return Err(Diagnostic::invalid(format!(
                "a sharding of {shape} has {} axes",
                self.tiles.len()
            )));
        }
        if self.holders.longest() == 1 {
            return Ok(part);
        }
        let stack = self.holders.gather(graph, "all-gather", &[part])?[0];
        let tiles = graph.reshape(stack, &[&self.tiles[..], shape.dims()].concat())?;
        let order = (0..shape.rank()).flat_map(|axis| [axis, shape.rank() + axis]);
        let interleaved = graph.add(Op::Transpose(order.collect()), &[tiles])?;
        graph.reshape(interleaved, self.whole_shape(&shape).dims())
    }
}
