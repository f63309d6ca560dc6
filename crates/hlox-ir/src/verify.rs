//! Checks a whole module against the IR's invariants:
//!
//! - there is an entry, each callee comes before its callers, and calls nest within the limit;
//! - each operand is a result of an earlier node, and each returned value exists;
//! - the parameters are numbered without gaps or repeats;
//! - each op belongs to the module's level;
//! - each node's results are what shape inference says.

use smallvec::SmallVec;

use crate::{Computation, Diagnostic, FusionKind, Module, Node, Op, Shape, infer};

/// How far a module has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// As a reader gives it: the ops are those of the program.
    AsWritten,
    /// One device's: it has no sharding.
    Partitioned,
    /// It has no composite, no collective but exchanges, and no bounded axis either.
    Static,
    /// It has no call, map or select-and-scatter either.
    Optimised,
    /// Each loop over an array is in a fusion, which no other level has.
    Fused,
}

impl Op {
    /// The last level that may hold this op.
    pub fn last_level(&self) -> Level {
        match self {
            Self::Constrain(_) | Self::Manual(_) | Self::ToShard(_) | Self::ToGlobal(_) => {
                Level::AsWritten
            }
            Self::ShardingGroup(_) | Self::CustomPartitioning(_) => Level::AsWritten,
            Self::Composite(_) | Self::Collective(_) | Self::Permute(_) => Level::Partitioned,
            Self::ReplicaId | Self::PartitionId => Level::Partitioned,
            Self::GetDimensionSize(_) | Self::SetDimensionSize(_) | Self::DynamicReshape { .. } => {
                Level::Partitioned
            }
            Self::Call(_) | Self::Map(_) | Self::SelectAndScatter { .. } => Level::Static,
            _ => Level::Fused,
        }
    }
}

/// Checks every invariant. Readers and passes keep them all, so a failure is a bug in one of
/// those, unless it is about the depth of calls.
pub fn verify(module: &Module, level: Level) -> Result<(), Diagnostic> {
    if module.computations().is_empty() {
        return Err(Diagnostic::internal("the module has no computation"));
    }
    verify_calls(module)?;
    verify_level(module, level)?;
    module.computations().iter().try_for_each(|computation| {
        verify_computation(module, computation).map_err(|error| {
            let message = format!("in `{}`: {error}", computation.name());
            Diagnostic::internal(message).at(error.span)
        })
    })
}

/// Checks that callees come first, and that they nest at most [`Module::MAX_DEPTH`] deep. This is
/// the one invariant that building each node does not establish.
pub fn verify_calls(module: &Module) -> Result<(), Diagnostic> {
    let mut depths: Vec<usize> = Vec::with_capacity(module.computations().len());
    for computation in module.computations() {
        let mut depth = 0;
        for node in computation.nodes() {
            for callee in node.op.callees() {
                let Some(below) = depths.get(callee.index()) else {
                    let message = format!("`{}` calls a later computation", computation.name());
                    return Err(Diagnostic::internal(message).at(node.span));
                };
                depth = depth.max(below + 1);
            }
            if depth > Module::MAX_DEPTH {
                let limit = Module::MAX_DEPTH;
                let message = format!("calls are nested too deeply: the limit is {limit} levels");
                return Err(Diagnostic::limit(message).at(node.span));
            }
        }
        depths.push(depth);
    }
    Ok(())
}

fn verify_level(module: &Module, level: Level) -> Result<(), Diagnostic> {
    let mut is_in_fusion = vec![false; module.computations().len()];
    for (number, computation) in module.computations().iter().enumerate().rev() {
        for node in computation.nodes() {
            let is_allowed = match node.op {
                Op::Fusion { kind, body } => {
                    is_in_fusion[body.index()] = kind == FusionKind::Loop;
                    level == Level::Fused
                }
                _ if level == Level::Fused && loops(computation, node) => is_in_fusion[number],
                _ => level <= node.op.last_level(),
            };
            if !is_allowed {
                let message =
                    format!("`{}` cannot stand here at the level {level:?}", node.op.name());
                return Err(Diagnostic::internal(message).at(node.span));
            }
        }
    }
    Ok(())
}

/// Whether a node needs a generated loop.
fn loops(computation: &Computation, node: &Node) -> bool {
    use Op::*;
    match node.op {
        Iota { .. } | Broadcast { .. } | Transpose(_) | Reverse(_) | Slice(_) | Concatenate(_) => {
            true
        }
        Pad(_) | DynamicSlice(_) | DynamicUpdateSlice | Gather(_) | Scatter { .. } => true,
        Reduce { .. } | ReduceWindow { .. } | Scan { .. } | Dot(_) | Convolution(_) => true,
        _ => node.op.is_elementwise() && computation.shape(node.results.get(0)).rank() > 0,
    }
}

fn verify_computation(module: &Module, computation: &Computation) -> Result<(), Diagnostic> {
    let mut parameter_nodes = 0;
    for node in computation.nodes() {
        verify_node(module, computation, node).map_err(|error| error.at(node.span))?;
        parameter_nodes += usize::from(matches!(node.op, Op::Parameter { .. }));
    }
    let is_in_place = |(position, &value)| match computation.node(value).op {
        Op::Parameter { number, .. } => number == position,
        _ => false,
    };
    let parameters = computation.parameters();
    if parameter_nodes != parameters.len() || !parameters.iter().enumerate().all(is_in_place) {
        return Err(Diagnostic::internal("the parameter numbers have a gap or a repeat"));
    }
    if computation.results().iter().any(|value| value.index() >= computation.value_count()) {
        return Err(Diagnostic::internal("a returned value is not defined"));
    }
    Ok(())
}

fn verify_node(module: &Module, computation: &Computation, node: &Node) -> Result<(), Diagnostic> {
    let name = node.op.name();
    if node.operands.iter().any(|value| value.index() >= node.results.first as usize) {
        return Err(Diagnostic::internal(format!("{name} reads a value before its definition")));
    }
    let operands: SmallVec<[&Shape; 4]> =
        node.operands.iter().map(|&value| computation.shape(value)).collect();
    let inferred = infer(module, &node.op, &operands)?;
    let recorded = node.results.iter().map(|value| computation.shape(value));
    if !recorded.clone().eq(&inferred) {
        let recorded: Vec<_> = recorded.map(Shape::to_string).collect();
        let inferred: Vec<_> = inferred.iter().map(Shape::to_string).collect();
        let message = format!("{name} is recorded as {recorded:?}, but gives {inferred:?}");
        return Err(Diagnostic::internal(message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builder, ComputationId, ElementType, UnaryOp, Value};

    /// What the verifier says of a computation that takes a scalar and then adds one node.
    fn verdict(op: Op, operands: &[usize], result: ElementType) -> String {
        let mut builder = Builder::new("f");
        builder.parameter(Shape::scalar(ElementType::F32));
        let operands: Vec<_> = operands.iter().map(|&index| Value::new(index)).collect();
        let results = builder.add_inferred(op, &operands, [Shape::scalar(result)]);
        let mut module = Module::new("m");
        module.add(builder.finish(results.iter().collect()));
        verify(&module, Level::Static)
            .map_or_else(|error| error.to_string(), |()| "valid".to_owned())
    }

    #[test]
    fn finds_each_broken_invariant() {
        use ElementType::{F32, S32};
        let negate = || Op::Unary(UnaryOp::Negate);
        let parameter = |number| Op::Parameter { number, shape: Shape::scalar(F32) };
        assert_eq!(verdict(negate(), &[0], F32), "valid");
        assert!(verdict(negate(), &[0], S32).contains("is recorded as"));
        assert!(verdict(negate(), &[1], F32).contains("before its definition"));
        assert!(verdict(Op::ReplicaId, &[], ElementType::U32).contains("at the level Static"));
        assert!(verdict(parameter(0), &[], F32).contains("a gap or a repeat"));
        assert!(verdict(parameter(2), &[], F32).contains("a gap or a repeat"));
        assert!(
            verdict(Op::Call(ComputationId::new(0)), &[0], F32).contains("a later computation")
        );
    }
}
