//! The crate's integration tests. They share one binary, since linking is slow.

mod bounded;
mod custom_calls;
mod devices;
mod large;
mod narrow_types;
mod random;
mod runs;
