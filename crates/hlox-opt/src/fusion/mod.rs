//! Fusion: decides which values exist in memory, and which loops compute them.
//!
//! 1. [`grow`] gives each value that must be in memory a loop nest, which takes in its producers.
//!    [`chains`] cuts those that would keep too much alive.
//! 2. [`merge`] joins nests over one iteration space, and then those that can share rows.
//! 3. [`outline`] makes a `Fusion` of each, and shares equal ones.

mod access;
mod chains;
mod decode;
mod grow;
mod merge;
mod outline;
mod recompute;
mod updates;

use hlox_ir::{Diagnostic, Level, Module, Target};

pub(crate) use self::access::untouched_rows;
use crate::optimise::verified;

/// An equivalent of an optimised module, in which every loop over an array is in a `Fusion`.
///
/// What is left around them is parameters, constants, control flow, library ops, scalar code,
/// and reshapes and barriers, which only alias. Equal fusions share one body.
///
/// A fusion that returns a dynamic-update-slice or a scatter takes each array that it updates as
/// a parameter, of which it reads at most the elements that it replaces. Its kernel writes only those.
pub fn fuse(module: &Module, target: &Target) -> Result<Module, Diagnostic> {
    let _inside = tracing::debug_span!("fuse").entered();
    verified(outline::outline(module, target), Level::Fused)
}
