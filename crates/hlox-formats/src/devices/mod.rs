//! Programs for several devices, whichever format they come from.
//!
//! Every device runs the same graph. What differs between them is looked up in tables by the
//! device's number, and each collective is an [`Exchange`](hlox_ir::Exchange) among ordinary ops.

mod collectives;
mod grid;
mod groups;
mod mesh;
mod parts;
mod sharding;
mod tiling;

use hlox_ir::{Diagnostic, ElementType, Exchange, Literal, Op, Shape, Value};

pub use self::collectives::{Collective, permute};
pub use self::grid::{Counts, Grid, Scope};
pub use self::groups::Groups;
pub use self::mesh::{AxisRef, Mesh, iota};
pub use self::parts::{Edge, Parts, on_one_device, uneven_edge};
pub use self::sharding::Sharding;
pub use self::tiling::Tiling;
use crate::compose::Graph;

type Result<T> = std::result::Result<T, Diagnostic>;

impl Graph<'_> {
    /// An `s32` scalar that is each device's own entry of a table.
    pub fn by_device(&mut self, table: impl IntoIterator<Item = usize>) -> Result<Value> {
        self.table_entry(ElementType::S32, table)
    }

    /// The same for `pred`.
    pub fn on_devices(&mut self, table: impl IntoIterator<Item = bool>) -> Result<Value> {
        self.table_entry(ElementType::Pred, table.into_iter().map(usize::from))
    }

    fn table_entry(
        &mut self,
        element: ElementType,
        table: impl IntoIterator<Item = usize>,
    ) -> Result<Value> {
        let table: Vec<_> = table.into_iter().map(|entry| entry as u128).collect();
        if table.iter().all(|&entry| entry == table[0]) {
            return Ok(self.constant(Literal::from_bits(Shape::scalar(element), [table[0]])));
        }
        let table = self.constant(Literal::from_bits(Shape::new(element, &[table.len()]), table));
        let device = self.add(Op::CustomCall(Exchange::device_number().into()), &[])?;
        self.piece_at(table, device)
    }

    /// The part of an array at an index of its first axis, without that axis.
    pub fn piece_at(&mut self, x: Value, index: Value) -> Result<Value> {
        let dims = self.shape(x).dims()[1..].to_vec();
        let zero = self.constant(Literal::integer(self.shape(index).element(), 0));
        let operands = [&[x, index][..], &vec![zero; dims.len()]].concat();
        let piece = self.add(Op::DynamicSlice([&[1], &dims[..]].concat().into()), &operands)?;
        self.reshape(piece, &dims)
    }

    /// The same at a known index.
    pub fn piece(&mut self, x: Value, index: usize) -> Result<Value> {
        let index = self.constant(Literal::integer(ElementType::S32, index as i128));
        self.piece_at(x, index)
    }

    /// An array of zeros.
    pub fn zeros(&mut self, shape: &Shape) -> Result<Value> {
        let zero = self.constant(Literal::integer(shape.element(), 0));
        self.broadcast(zero, shape.dims(), &[])
    }

    /// `x` where a scalar is true, and otherwise zeros.
    pub fn zeros_unless(&mut self, keeps: Value, x: Value) -> Result<Value> {
        let zeros = self.zeros(&self.shape(x).clone())?;
        self.select(keeps, x, zeros)
    }
}
