//! Finds the ragged dots that JAX has spelled as dense ones, so that they do each group's rows only.
//!
//! Their left operand is `select(starts[g] <= m && m < ends[g], broadcast(x), 0)`, for each group
//! `g` and each row `m`.

use hlox_expand::{Repeated, dot_by_groups};
use hlox_ir::Direction::{self, Ge, Gt, Le, Lt};
use hlox_ir::ElementType::{S32, S64};
use hlox_ir::{BinaryOp, Computation, Diagnostic, Module, Op, Site, Value};

/// A copy of a simplified module with a loop for each ragged dot, unless it has none.
pub(crate) fn by_groups(source: &Module) -> Result<Option<Module>, Diagnostic> {
    let masked = |graph: &Computation, op: &Op, operands: &[Value]| {
        matches!(op, Op::Dot(_)).then(|| Masked::of(graph, operands[0]))?
    };
    let has_ragged = |graph: &Computation| {
        graph.nodes().iter().any(|node| masked(graph, &node.op, &node.operands).is_some())
    };
    if !source.computations().iter().any(has_ragged) {
        return Ok(None);
    }
    let module = source.rewrite(|module, builder, Site { op, operands, .. }| {
        let (Some(lhs), Op::Dot(dot)) = (masked(builder, op, operands), op) else {
            return Ok(None);
        };
        let paired = lhs.axes.map(|axis| dot.paired_axis(axis));
        let is_alike = |own: &Masked| (own.axes.map(Some), own.bounds) == (paired, lhs.bounds);
        let whole = Repeated::once(operands[1], builder.shape(operands[1]));
        let rhs =
            Masked::of(builder, operands[1]).filter(is_alike).map_or(whole, |own| own.repeated);
        let result =
            dot_by_groups(module, builder, (dot, [lhs.repeated, rhs]), lhs.axes, lhs.bounds)?;
        Ok(Some(smallvec::smallvec![result]))
    });
    module.map(Some)
}

/// An array that is repeated for each group, with zeros outside that group's rows.
struct Masked {
    repeated: Repeated,
    /// The axes of the groups and of the rows.
    axes: [usize; 2],
    /// The starts and the ends.
    bounds: [Value; 2],
}

impl Masked {
    fn of(graph: &Computation, value: Value) -> Option<Self> {
        let operands = |value: Value, op: Op| {
            Some(graph.node(value)).filter(|node| node.op == op).map(|node| &node.operands)
        };
        // The lesser and the greater side of a comparison.
        let ordered = |test: Value, [less, greater]: [Direction; 2]| {
            let forward = operands(test, Op::Compare(less.into())).map(|own| [own[0], own[1]]);
            forward
                .or_else(|| operands(test, Op::Compare(greater.into())).map(|own| [own[1], own[0]]))
        };
        let broadcast = |value: Value| match &graph.node(value).op {
            Op::Broadcast { dims, axes } => Some(Repeated {
                source: graph.node(value).operands[0],
                axes: axes.clone(),
                dims: dims.clone(),
            }),
            _ => None,
        };
        let select = operands(value, Op::Select)?;
        let tests = operands(select[0], Op::Binary(BinaryOp::And))?;
        let ([starts, rows], [same_rows, ends]) =
            (ordered(tests[0], [Le, Ge])?, ordered(tests[1], [Lt, Gt])?);
        let (starts, ends, repeated) =
            (broadcast(starts)?, broadcast(ends)?, broadcast(select[1])?);
        let (rows, filler) =
            (broadcast(rows).filter(|_| rows == same_rows)?, broadcast(select[2])?);
        let (&[group], &[row]) = (&starts.axes[..], &rows.axes[..]) else { return None };
        let is_zero = matches!(&graph.node(filler.source).op, Op::Constant(own)
            if own.shape().rank() == 0 && (own.float_at(0) == Some(0.0) || own.integer_at(0) == Some(0)));
        let counts_rows = matches!(&graph.node(rows.source).op, Op::Iota { shape, .. }
            if matches!(shape.element(), S32 | S64) && i32::try_from(shape.count()).is_ok());
        let has_axes = ends.axes == starts.axes && group != row && !repeated.axes.contains(&group);
        (is_zero && counts_rows && has_axes).then_some(Self {
            repeated,
            axes: [group, row],
            bounds: [starts.source, ends.source],
        })
    }
}
