//! Internal to hlox: readers of programs, readers and writers of arrays.

pub mod arrays;
mod bounded;
mod compose;
mod devices;
pub mod hlo;
mod proto;
mod read;
mod render;
mod signature;
mod source;
pub mod stablehlo;

pub use devices::{Counts, Grid, Sharding};
pub use proto::Recorded;
pub use read::{Argument, Arguments, Reading, read_module, read_module_for};
pub use render::{locate, render};
pub use signature::{Donation, Port, Signature};
pub use source::Source;
pub use stablehlo::bytecode::NEWEST_STABLEHLO;
