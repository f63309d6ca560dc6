//! The pieces of each format's text that the other embeds: HLO's shardings, which StableHLO holds
//! as strings, and MLIR's dictionaries, in which HLO holds the attributes of a custom call.

pub mod config;
pub mod dense;
pub mod hlo_cursor;
pub mod meshes;
pub mod mlir_cursor;
pub mod mlir_types;
pub mod rule;
pub mod sharding;
pub mod window;

use hlox_ir::{Diagnostic, Span};

use crate::Result;

/// The deepest that HLO's tuples, or instructions written as operands, may nest.
pub const MAX_HLO_NESTING: usize = 64;

/// The deepest that MLIR's regions, attributes and tuple types may nest. Readers recurse this far.
pub const MAX_MLIR_NESTING: usize = 100;

/// The depth one level further into HLO, unless that is past the limit.
pub fn nested(depth: usize, what: &str) -> Result<usize> {
    if depth < MAX_HLO_NESTING {
        return Ok(depth + 1);
    }
    Err(Diagnostic::limit(format!("{what} are nested too deeply: the limit is {MAX_HLO_NESTING}")))
}

/// The error for going past [`MAX_MLIR_NESTING`].
pub fn too_deep() -> Diagnostic {
    Diagnostic::limit(format!("the nesting depth exceeds the limit of {MAX_MLIR_NESTING}"))
}

/// For an error in a text of its own, whose places mean nothing in the program's.
pub fn without_place(mut error: Diagnostic) -> Diagnostic {
    error.span = Span::default();
    error
}
