//! The reader of HLO text: dumps old and new, before and after optimisation, and XLA's tests.
//!
//! It goes over the text twice. The first pass finds the outline: where each part of each
//! instruction lies. The second turns computations into IR, callees first and parameters first,
//! which is not always the order of the text.

mod attributes;
mod collectives;
mod computation;
mod constant;
pub(crate) mod cursor;
mod custom_call;
mod expand;
mod meshes;
mod ops;
mod order;
mod outline;
mod sharding;
mod signature;
#[cfg(test)]
mod tests;
mod types;
mod unpartitioned;
mod window;

use hlox_ir::{Diagnostic, Module, verify_calls};

pub(crate) use self::collectives::OPCODES as COLLECTIVES;
use self::computation::{Context, Reader};
use self::order::Order;
use self::outline::Outline;
pub(crate) use self::sharding::parse_tilings;
use self::unpartitioned::Unpartitioned;
use crate::{Reading, Signature, Source, bounded};

type Result<T> = std::result::Result<T, Diagnostic>;

/// The deepest that tuples, or instructions written as operands, may nest.
pub const MAX_NESTING: usize = 64;

/// Reads a module. Tuples and tokens are flattened away, and layouts matter only to `bitcast` and
/// `custom-call`.
pub fn parse(text: &str) -> Result<Module> {
    read(text, Reading::default()).map(|(module, _)| module)
}

/// As [`parse`], with the entry's signature.
pub(crate) fn read(text: &str, reading: Reading<'_>) -> Result<(Module, Signature)> {
    if text.len() > Source::MAX_BYTES {
        return Err(Diagnostic::limit("the text is too large: it exceeds 4 GiB"));
    }
    let mut outline = Outline::read(text)?;
    if outline.grid.partitions <= 1 {
        outline.grid.partitions = unpartitioned::partitions_needed(&outline)?;
    }
    outline.grid = reading.counts.resolve(outline.grid)?;
    let order = Order::of(&outline)?;
    let spread = if reading.is_partitioned { None } else { Unpartitioned::detect(&outline)? };
    let context = Context {
        outline: &outline,
        order: &order,
        spread: spread.as_ref(),
        removes_transfers: reading.removes_transfers,
    };
    let (mut module, mut shardings) = (Module::new(outline.name), Default::default());
    for computation in order.computations() {
        let read;
        (read, shardings) = Reader::read(context, &module, computation)?;
        module.add(read);
    }
    let once = spread.filter(|spread| !spread.is_repeated);
    once.iter().try_for_each(|spread| spread.run_once(&mut module, &shardings))?;
    verify_calls(&module)?;
    let mut signature = signature::read(&outline, &module)?;
    signature.runs_once = once.is_some();
    unpartitioned::record(&mut signature, shardings);
    Ok((bounded::pad(module, &mut signature)?, signature))
}

/// The depth one level further in, unless that is past the limit.
fn nested(depth: usize, what: &str) -> Result<usize> {
    if depth < MAX_NESTING {
        return Ok(depth + 1);
    }
    Err(Diagnostic::limit(format!("{what} are nested too deeply: the limit is {MAX_NESTING}")))
}
