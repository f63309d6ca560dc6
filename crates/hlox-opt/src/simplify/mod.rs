//! One walk over a module that copies it through the [`Rewriter`], inlining calls on the way.
//!
//! While it copies a loop or a branch, the computations around it are still open. So a node goes
//! to the outermost one where its operands are known, which hoists invariant code, and a body or
//! a branch takes in only the outer values that it asks for.

mod control;
mod expansions;
mod scopes;
mod unroll;

use std::cell::Cell;

use hlox_ir::{Computation, ComputationId, Diagnostic, Module, Node, Op, Span, Target, Value};
use smallvec::SmallVec;

use self::scopes::{Placed, ScopeKind, Scopes};
use crate::canonicalise::{self, Form};
use crate::functions::Functions;
use crate::rewriter::{Rewriter, Shared};
use crate::scalar::{self, Scalarisation};
use crate::{Options, fold};

/// The most nodes that inlining may add to a module. Nested calls can multiply without bound.
const MAX_INLINED_NODES: usize = 1 << 21;

/// A short list of placed values.
type PlacedList = SmallVec<[Placed; 4]>;

/// A simplified copy of `source`, in which the nodes that `scalars` names are scalar code. It may hold
/// dead code, and each loop body, condition and branch has one caller. `rewrites` counts the rules that
/// have fired, in this walk and those before it.
pub(crate) fn simplify(
    source: &Module,
    scalars: Option<&Scalarisation>,
    (target, canonicalises): (&Target, bool),
    options: &Options,
    rewrites: &Cell<usize>,
) -> Result<Module, Diagnostic> {
    let shared = Shared {
        module: Module::new(source.name.as_str()),
        functions: Functions::default(),
        fold_budget: options.fold_constants.then_some(fold::TOTAL_BUDGET),
        alarm_after: options.alarm_after,
        rewrites: rewrites.get(),
        max_rewrites: options.max_rewrites.unwrap_or(usize::MAX),
    };
    let functions = vec![None; source.computations().len()];
    let (scopes, target) = (Scopes::new(shared, target), canonicalises.then_some(target));
    let mut walk = Walk { source, scalars, target, scopes, functions, is_in_function: false };
    let entry = walk.closed_computation(source.entry_id())?;
    rewrites.set(walk.scopes.shared.rewrites);
    let mut module = walk.scopes.shared.module;
    module.add(entry);
    Ok(module)
}

/// Refuses a module that would be too large with every call inlined.
pub(crate) fn check_inlined_size(module: &Module) -> Result<(), Diagnostic> {
    let written: usize = module.computations().iter().map(|c| c.nodes().len()).sum();
    let mut sizes: Vec<usize> = Vec::with_capacity(module.computations().len());
    for computation in module.computations() {
        let mut size = 0;
        for node in computation.nodes() {
            size += 1 + node.op.callees().iter().map(|id| sizes[id.index()]).sum::<usize>();
            if size > written + MAX_INLINED_NODES {
                let message = format!(
                    "inlining the calls in `{}` exceeds the limit of {MAX_INLINED_NODES} added nodes",
                    computation.name()
                );
                return Err(Diagnostic::limit(message).at(node.span));
            }
        }
        sizes.push(size);
    }
    Ok(())
}

struct Walk<'a> {
    source: &'a Module,
    scalars: Option<&'a Scalarisation>,
    /// What the other nodes are canonicalised for, if they are.
    target: Option<&'a Target>,
    scopes: Scopes,
    /// The copy of each scalar function that has one so far.
    functions: Vec<Option<ComputationId>>,
    /// Whether a scalar function is being copied, in which no control flow may stay.
    is_in_function: bool,
}

impl Walk<'_> {
    /// Copies a computation whose signature stays as it is.
    fn closed_computation(&mut self, id: ComputationId) -> Result<Computation, Diagnostic> {
        let source = &self.source[id];
        self.scopes.open(source.name(), ScopeKind::Closed);
        let parameter = |&value: &Value| {
            let parameter =
                self.rewriter(source.node(value).span).parameter(source.shape(value).clone());
            self.scopes.here(parameter)
        };
        let arguments: PlacedList = source.parameters().iter().map(parameter).collect();
        let results = self.inline(id, &arguments)?;
        let results = self.scopes.import_all(&results, self.scopes.level());
        Ok(self.scopes.close().graph.builder.finish(results.to_vec()))
    }

    fn function(&mut self, id: ComputationId) -> Result<ComputationId, Diagnostic> {
        if let Some(copy) = self.functions[id.index()] {
            return Ok(copy);
        }
        let was_in_function = std::mem::replace(&mut self.is_in_function, true);
        let function = self.closed_computation(id)?;
        self.is_in_function = was_in_function;
        let function = scalar::dissolve(&mut self.scopes.shared, function);
        let Shared { module, functions, .. } = &mut self.scopes.shared;
        Ok(*self.functions[id.index()].insert(functions.intern(module, &function)?))
    }

    /// Copies the nodes of a computation into the open scopes, and returns its results.
    fn inline(
        &mut self,
        id: ComputationId,
        arguments: &[Placed],
    ) -> Result<PlacedList, Diagnostic> {
        let source = &self.source[id];
        let mut values: Vec<Placed> = Vec::with_capacity(source.value_count());
        for node in source.nodes() {
            let operands: PlacedList = node.operands.iter().map(|v| values[v.index()]).collect();
            match &node.op {
                Op::Parameter { number, .. } => values.push(arguments[*number]),
                Op::Call(body) | Op::Fusion { body, .. } => {
                    values.extend(self.inline(*body, &operands)?);
                }
                Op::While { condition, body } => {
                    values.extend(self.copy_while(id, node, *condition, *body, &operands)?);
                }
                Op::Conditional(branches) => {
                    values.extend(self.copy_conditional(id, node, branches, &operands)?);
                }
                &Op::Each { count, body } => {
                    values.extend(self.copy_each(id, node, count, body, &operands)?);
                }
                _ => values.extend(self.copy_node(id, node, &operands)?),
            }
        }
        Ok(source.results().iter().map(|result| values[result.index()]).collect())
    }

    fn copy_node(
        &mut self,
        id: ComputationId,
        node: &Node,
        operands: &[Placed],
    ) -> Result<PlacedList, Diagnostic> {
        let mut op = node.op.clone();
        let callees = op.callees().into_iter().map(|callee| self.function(callee));
        let mut callees = callees.collect::<Result<SmallVec<[_; 2]>, _>>()?.into_iter();
        op.map_callees(|callee| callees.next().unwrap_or(callee));

        let shapes: SmallVec<_> =
            node.results.iter().map(|v| self.source[id].shape(v).clone()).collect();
        let expands = node.results.iter().take(1).any(|result| self.is_scalarised(id, result));
        // Scalars that were hoisted as one pack would come back in through memory.
        let level = if expands {
            self.scopes.level()
        } else {
            self.scopes.level_for(&op, operands, &shapes)
        };
        let (operands, target) = (self.scopes.import_for(&op, operands, level), self.target);
        let results = self.scopes.add_at(level, node.span, |b| {
            if expands {
                scalar::expand(b, &op, &operands, &shapes)
            } else if let Some(target) = target
                && let Some(form) = Form::of(&b.shared.module, b, &op, &operands, target)
            {
                canonicalise::add_in_form(b, op, &operands, form, target)
            } else {
                b.add_inferred(op, &operands, shapes)
            }
        });
        Ok(results.into_iter().map(|value| Placed { level, value }).collect())
    }

    fn is_scalarised(&self, id: ComputationId, value: Value) -> bool {
        self.scalars.is_some_and(|scalars| scalars.is_scalarised(id, value))
    }

    /// A rewriter for the innermost scope.
    fn rewriter(&mut self, span: Span) -> Rewriter<'_> {
        self.scopes.rewriter(self.scopes.level(), span)
    }
}
