//! Tile programs for cores with vector registers.
//!
//! `schedule` cuts an iteration space into blocks for the workers, and `partition` picks the shape
//! of a tile.

mod narrow;
mod partition;
mod schedule;

pub use schedule::build;
