//! The order of the passes that come before fusion.

use std::cell::Cell;
use std::time::Duration;

use hlox_ir::{Diagnostic, Level, Module, Op, Target};
use tracing::debug_span;

use crate::contract::contract;
use crate::dce::dce;
use crate::scalar::{Scalarisation, batch_functions};
use crate::simplify::{check_inlined_size, simplify};
use crate::{allocations, attention, canonicalise, each, maps, ragged, sparse};

/// What [`optimise`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Whether passes may use the values of constants. Tests whose inputs are all constants turn
    /// this off, so that generated code does the work.
    pub fold_constants: bool,
    /// How long one op may take to fold before an alarm speaks, if not the usual time.
    pub alarm_after: Option<Duration>,
    /// How many rewrites are made, if not all. Any number gives a correct program.
    pub max_rewrites: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self { fold_constants: true, alarm_after: None, max_rewrites: None }
    }
}

/// An equivalent module that is simpler, and ready for fusion. In it:
///
/// - there is no call, map, fusion, select-and-scatter, or bitcast that changes the width;
/// - an empty array is a parameter or a constant, or passes through control flow or a custom call,
///   and no other op reads one;
/// - reducers, combiners and comparators hold only parameters, and constants and elementwise ops
///   of rank 0;
/// - each computation of control flow has one caller, and a carry that a loop only reads is
///   returned by its body as it came;
/// - no window has padding;
/// - there is no sort, top-k or allocation, unless the target has routines for them;
/// - no node is dead, and no computation is unreachable.
///
/// # Errors
/// If inlining would make the module too large, or a scalar function cannot become scalar code.
pub fn optimise(module: &Module, target: &Target, options: &Options) -> Result<Module, Diagnostic> {
    if cfg!(debug_assertions) {
        hlox_ir::verify(module, Level::Static)?;
    }
    check_inlined_size(module)?;
    let zeroed = if target.has_routines { None } else { allocations::as_zeros(module)? };
    let module = zeroed.as_ref().unwrap_or(module);
    let rewrites = Cell::new(0);
    let pass = |module: &Module, scalars: Option<&Scalarisation>, canonicalises: bool| {
        let walk = || simplify(module, scalars, (target, canonicalises), options, &rewrites);
        let simplified = verified(debug_span!("simplify").in_scope(walk)?, Level::Static)?;
        verified(debug_span!("dce").in_scope(|| dce(&simplified)), Level::Static)
    };
    // What one walk learns about a loop's carries, only the next can use in its body.
    let settle = |module: Module| {
        if has_control_flow(&module) { pass(&module, None, false) } else { Ok(module) }
    };

    let mut module = settle(pass(module, None, false)?)?;
    if let Some(looped) = debug_span!("ragged dots").in_scope(|| ragged::by_groups(&module))? {
        module = pass(&dce(&verified(looped, Level::Static)?), None, false)?;
    }
    if let Some(chunked) =
        debug_span!("vectorise maps").in_scope(|| maps::vectorise(&module, target))?
    {
        module = settle(pass(&dce(&verified(chunked, Level::Static)?), None, false)?)?;
    }
    if let Some(summed) = debug_span!("add sparse terms").in_scope(|| sparse::add_in_place(&module))
    {
        module = pass(&dce(&verified(summed, Level::Static)?), None, false)?;
    }
    let with_workers = |module: Module| match debug_span!("split batches")
        .in_scope(|| each::split_batches(&module, target))?
    {
        Some(split) => settle(pass(&dce(&verified(split, Level::Static)?), None, false)?),
        None => Ok(module),
    };
    module = with_workers(module)?;
    if let Some(blocked) =
        debug_span!("attention").in_scope(|| attention::in_blocks(&module, target))?
    {
        module = pass(&dce(&verified(blocked, Level::Static)?), None, false)?;
    }
    let has_networks = !target.has_routines
        && module.ops().any(|op| matches!(op, Op::Sort { .. } | Op::TopK { .. }));
    let scalars = debug_span!("choose scalars").in_scope(|| Scalarisation::choose(&module, target));
    if scalars.is_some() || canonicalise::is_needed(&module, target) {
        module = settle(pass(&module, scalars.as_ref(), true)?)?;
    }
    // The rows of a sort are a batch too.
    if has_networks {
        module = with_workers(module)?;
    }
    if let Some(batched) = debug_span!("batch functions").in_scope(|| batch_functions(&module)) {
        module = verified(batched, Level::Optimised)?;
    }
    verified(debug_span!("contract").in_scope(|| contract(&module)), Level::Optimised)
}

fn has_control_flow(module: &Module) -> bool {
    module.ops().any(Op::is_control_flow)
}

/// The output of a pass, which debug builds check.
pub(crate) fn verified(module: Module, level: Level) -> Result<Module, Diagnostic> {
    if cfg!(debug_assertions) {
        hlox_ir::verify(&module, level).map_err(|error| {
            Diagnostic::internal(format!("a pass broke the module: {error}")).at(error.span)
        })?;
    }
    Ok(module)
}
