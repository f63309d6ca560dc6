//! Internal to hlox: the graph IR. It reads no file format and names no instruction set.
//!
//! The IR is HLO without tuples, tokens or layouts. A node has any number of results, each a
//! row-major array. Readers flatten tuples, and treat a token as an empty tuple. Each [`Level`]
//! allows fewer ops than the one before.

mod accumulation;
mod attributes;
mod builder;
pub mod compare;
mod composite;
mod copy;
pub mod cost;
mod custom_call;
mod devices;
mod diagnostic;
mod element;
mod elementwise;
mod float;
mod graph;
mod infer;
mod literal;
mod module;
mod op;
mod ordering;
mod packing;
mod print;
mod properties;
mod shape;
mod signature;
mod strided;
mod target;
mod verify;

pub use accumulation::{SHORT_FOLD, widen};
pub use attributes::*;
pub use builder::Builder;
pub use composite::*;
pub use copy::Site;
pub use custom_call::{Alias, Callers, Config, ConfigValue, CustomCall, Layout, Slot};
pub use devices::*;
pub use diagnostic::{Details, Diagnostic, DiagnosticKind, Label, Span};
pub use element::{ElementKind, ElementType};
pub use elementwise::{BinaryOp, Comparison, Direction, UnaryOp};
pub use float::{FloatFormat, Specials};
pub use graph::{Graph, reducer};
pub use infer::infer;
pub use literal::Literal;
pub use module::{Computation, ComputationId, Module, Node, NodeId, Results, Value, ValueList};
pub use op::{FusionKind, Op};
pub use ordering::Order;
pub use packing::Packing;
pub use print::joined;
pub use properties::Monoid;
pub use shape::{Axes, Dims, Shape, gcd, reshape_groups};
pub use signature::{Donation, Port, Program, Signature};
pub use strided::{Strided, Strides};
pub use target::{Caches, Mma, Target};
pub use verify::{Level, verify, verify_calls};
