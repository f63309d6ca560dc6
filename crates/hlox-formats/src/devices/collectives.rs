//! Collectives. Reductions take the members in their group's order, so every member gets the same
//! bits, however the devices are spread over processes.

use hlox_ir::{
    BinaryOp, ComputationId, Diagnostic, Direction, ElementType, Exchange, Monoid, Op, Padding,
    Route, SliceRange, Value, ValueList,
};

use super::groups::Apply;
use super::{Grid, Groups, Result, Scope};
use crate::compose::Graph;

/// From this size on, it pays to reduce a part on each member and then to gather the parts.
const MIN_SCATTERED_BYTES: usize = 16 << 10;

/// A collective under construction.
pub struct Collective<'c, 'g> {
    pub graph: &'c mut Graph<'g>,
    pub groups: &'c Groups,
    /// What messages and traces call it.
    pub name: &'c str,
}

impl Collective<'_, '_> {
    pub fn all_gather(&mut self, arrays: &[Value], axis: usize) -> Result<ValueList> {
        if self.size()? == 1 {
            return Ok(arrays.into());
        }
        let stacks = self.groups.gather(self.graph, self.name, arrays)?;
        stacks.into_iter().map(|stack| self.join(stack, axis)).collect()
    }

    pub fn all_to_all(
        &mut self,
        arrays: &[Value],
        [split, joined]: [usize; 2],
    ) -> Result<ValueList> {
        self.scatter(arrays, split)?.into_iter().map(|stack| self.join(stack, joined)).collect()
    }

    /// The form in which array `j` goes to member `j`, and result `j` comes from there.
    pub fn all_to_all_whole(&mut self, arrays: &[Value]) -> Result<ValueList> {
        let size = self.size()?;
        if arrays.len() != size {
            return Err(
                self.invalid(format_args!("takes {size} operands, but has {}", arrays.len()))
            );
        }
        let dims = [&[1], self.graph.shape(arrays[0]).dims()].concat();
        let pieces =
            arrays.iter().map(|&x| self.graph.reshape(x, &dims)).collect::<Result<Vec<_>>>()?;
        let stack = self.graph.add(Op::Concatenate(0), &pieces)?;
        let stack = self.groups.swap(self.graph, self.name, &[stack])?[0];
        (0..size).map(|member| self.graph.piece(stack, member)).collect()
    }

    pub fn reduce_scatter(
        &mut self,
        arrays: &[Value],
        axis: usize,
        reducer: ComputationId,
    ) -> Result<ValueList> {
        self.scatter(arrays, axis)?.into_iter().map(|stack| self.fold(stack, reducer)).collect()
    }

    /// The results have the reducer's type.
    pub fn all_reduce(&mut self, arrays: &[Value], reducer: ComputationId) -> Result<ValueList> {
        if let Some(device) = self.groups.sizes().position(|size| size == 0) {
            return Err(self.invalid(format_args!("leaves device {device} out of its groups")));
        }
        self.reduce_everywhere(arrays, reducer)
    }

    /// Each group's root gets the reduction, and all others zeros. `roots` has its position for
    /// each array; without it, the root is the first member.
    pub fn reduce(
        &mut self,
        arrays: &[Value],
        roots: Option<Value>,
        reducer: ComputationId,
    ) -> Result<ValueList> {
        let position = self.graph.by_device(self.groups.positions())?;
        let totals = self.reduce_everywhere(arrays, reducer)?;
        let keep = |(number, total)| {
            let root = self.root(roots, number, arrays.len())?;
            let is_root = self.graph.compare(Direction::Eq, position, root)?;
            self.graph.zeros_unless(is_root, total)
        };
        totals.into_iter().enumerate().map(keep).collect()
    }

    /// `roots` is as in [`Self::reduce`]. A device in no group gets zeros.
    pub fn broadcast(&mut self, arrays: &[Value], roots: Option<Value>) -> Result<ValueList> {
        if roots.is_none() {
            return self.groups.broadcast(self.graph, self.name, arrays);
        }
        let stacks = self.groups.gather(self.graph, self.name, arrays)?;
        let pick = |(number, stack)| {
            let root = self.root(roots, number, arrays.len())?;
            self.graph.piece_at(stack, root)
        };
        stacks.into_iter().enumerate().map(pick).collect()
    }

    fn root(&mut self, roots: Option<Value>, number: usize, count: usize) -> Result<Value> {
        let Some(roots) = roots else { return self.graph.by_device([0]) };
        if *self.graph.shape(roots) != hlox_ir::Shape::new(ElementType::S32, &[count]) {
            return Err(self.invalid(format_args!("takes its roots as s32[{count}]")));
        }
        self.graph.piece(roots, number)
    }

    fn reduce_everywhere(&mut self, arrays: &[Value], reducer: ComputationId) -> Result<ValueList> {
        let bytes =
            arrays.iter().map(|&x| self.graph.shape(x).bytes()).fold(0, usize::saturating_add);
        let function = &self.graph.module[reducer];
        let is_summed = |&x: &Value| {
            let element = self.graph.shape(x).element();
            Exchange::SUMMED.contains(&element)
                && function.result_shapes().all(|r| r.element() == element)
        };
        let is_sum =
            function.as_monoid() == Some(Monoid(BinaryOp::Add)) && arrays.iter().all(is_summed);
        match self.groups.even_size() {
            Some(1) => arrays.iter().map(|&x| self.widen(x, reducer)).collect(),
            Some(_) if bytes >= MIN_SCATTERED_BYTES && is_sum => {
                self.groups.sum(self.graph, self.name, arrays)
            }
            Some(size) if bytes >= MIN_SCATTERED_BYTES => {
                self.reduce_in_parts(arrays, size, reducer)
            }
            _ => {
                let stacks = self.groups.gather(self.graph, self.name, arrays)?;
                stacks.into_iter().map(|stack| self.fold(stack, reducer)).collect()
            }
        }
    }

    fn reduce_in_parts(
        &mut self,
        arrays: &[Value],
        size: usize,
        reducer: ComputationId,
    ) -> Result<ValueList> {
        let mut rows = ValueList::new();
        for &x in arrays {
            let count = self.graph.shape(x).count();
            let high = (count.next_multiple_of(size) - count) as i64;
            let (row, zero) = (self.graph.reshape(x, &[count])?, self.graph.number(x, 0.0));
            rows.push(
                self.graph
                    .add(Op::Pad(vec![Padding { high, ..Padding::default() }]), &[row, zero])?,
            );
        }
        let parts = self.reduce_scatter(&rows, 0, reducer)?;
        let totals = self.all_gather(&parts, 0)?;
        let restore = |(total, &x): (Value, &Value)| {
            let shape = self.graph.shape(x).clone();
            let range = SliceRange { start: 0, limit: shape.count(), stride: 1 };
            let row = self.graph.add(Op::Slice(vec![range]), &[total])?;
            self.graph.reshape(row, shape.dims())
        };
        totals.into_iter().zip(arrays).map(restore).collect()
    }

    /// Reduces the pieces that came from the members.
    fn fold(&mut self, stack: Value, reducer: ComputationId) -> Result<Value> {
        let stack = self.widen(stack, reducer)?;
        let mut total = self.graph.piece(stack, 0)?;
        for member in 1..self.groups.longest() {
            let term = self.graph.piece(stack, member)?;
            let next = self.graph.add(Op::Map(reducer), &[total, term])?;
            total = if self.groups.sizes().all(|size| member < size) {
                next
            } else {
                let has_member =
                    self.graph.on_devices(self.groups.sizes().map(|size| member < size))?;
                self.graph.select(has_member, next, total)?
            };
        }
        Ok(total)
    }

    fn widen(&mut self, x: Value, reducer: ComputationId) -> Result<Value> {
        let element =
            self.graph.module[reducer].result_shapes().next().map(|shape| shape.element());
        self.graph.convert(x, element.ok_or_else(|| self.invalid("has a reducer with no result"))?)
    }

    /// Cuts arrays along an axis, sends part `j` to member `j`, and stacks what comes.
    fn scatter(&mut self, arrays: &[Value], axis: usize) -> Result<ValueList> {
        let size = self.size()?;
        let mut stacks = ValueList::new();
        for &x in arrays {
            let shape = self.graph.shape(x).clone();
            let mut dims = shape.dims().to_vec();
            let Some(length) = dims.get(axis).filter(|length| length.is_multiple_of(size)) else {
                return Err(
                    self.invalid(format_args!("cannot cut axis {axis} of {shape} in {size}"))
                );
            };
            dims.splice(axis..=axis, [size, length / size]);
            let parts = self.graph.reshape(x, &dims)?;
            let order = [axis].into_iter().chain((0..dims.len()).filter(|&other| other != axis));
            stacks.push(self.graph.add(Op::Transpose(order.collect()), &[parts])?);
        }
        self.groups.swap(self.graph, self.name, &stacks)
    }

    /// Joins the pieces of a stack along one of their axes.
    fn join(&mut self, stack: Value, axis: usize) -> Result<Value> {
        let mut dims = self.graph.shape(stack).dims().to_vec();
        let size = dims.remove(0);
        if axis >= dims.len() {
            return Err(
                self.invalid(format_args!("cannot join along axis {axis} of {}", dims.len()))
            );
        }
        dims[axis] *= size;
        let order = (1..=axis).chain([0]).chain(axis + 1..=dims.len());
        let moved = self.graph.add(Op::Transpose(order.collect()), &[stack])?;
        self.graph.reshape(moved, &dims)
    }

    fn size(&self) -> Result<usize> {
        self.groups
            .even_size()
            .ok_or_else(|| self.invalid("needs groups of one size that hold all devices"))
    }

    fn invalid(&self, complaint: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::invalid(format!("{} {complaint}", self.name))
    }
}

/// Sends arrays from the first id of each pair to the second. A device that gets none has zeros.
pub fn permute(
    graph: &mut Graph,
    grid: Grid,
    scope: Scope,
    pairs: &[Vec<usize>],
    arrays: &[Value],
) -> Result<ValueList> {
    const NAME: &str = "collective-permute";
    let mut lists = vec![Vec::new(); grid.devices()];
    for pair in grid.expand(scope, pairs)? {
        match pair[..] {
            [source, target] if lists[target].is_empty() => lists[target].push(source),
            _ => {
                return Err(Diagnostic::invalid(format!(
                    "{NAME} needs pairs with different targets"
                )));
            }
        }
    }
    let routes = (0..lists.len()).map(|list| Route { list, piece: 0 }).collect();
    Exchange { lists, routes, sums: false }.copy(graph, NAME, arrays)
}
