//! The one table of costs. They are rough, and only rank the choices of passes and schedules.
//!
//! Unless a comment names another unit, a weight is in *slots*: the time in which a core starts one
//! simple vector instruction, such as an addition. Changing one changes the code that hlox makes.

use crate::{BinaryOp, Op, UnaryOp};

/// What an op costs for each element, on a type that registers hold as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// Slots for one vector, which weigh the time to run. Ops that only move elements take none.
    pub vector: usize,
    /// Instructions for one scalar, which weigh the time to compile an array as separate scalars.
    pub scalar: usize,
}

impl Op {
    /// This op's row of the table.
    pub fn cost(&self) -> Cost {
        use {BinaryOp::*, UnaryOp::*};
        let (vector, scalar) = match self {
            Self::Unary(Real | Imag) => (0, 1),
            Self::Unary(Abs | Negate | Not | Ceil | Floor | RoundEven) => (1, 1),
            Self::Unary(IsFinite) => (1, 2),
            Self::Unary(Sign | RoundAway) => (4, 4),
            Self::Unary(Clz | Popcnt) => (10, 1),
            Self::Unary(Sqrt) => (10, 2),
            Self::Unary(Rsqrt) => (10, 4),
            Self::Unary(_) => (24, SCALAR_FUNCTION),
            Self::Binary(MulHigh) => (8, 1),
            Self::Binary(Divide) => (8, 2),
            Self::Binary(NextAfter) | Self::ReducePrecision { .. } => (8, SCALAR_FUNCTION),
            Self::Binary(Atan2 | Remainder) => (40, SCALAR_FUNCTION),
            Self::Binary(Power) => (40, 3 * SCALAR_FUNCTION),
            Self::Binary(_) | Self::Fma | Self::Compare(_) | Self::Select => (1, 1),
            Self::Convert(_) | Self::Iota { .. } => (1, 1),
            _ => (0, 1),
        };
        Cost { vector, scalar }
    }
}

/// Scalar instructions in an elementary function such as `exp`.
pub const SCALAR_FUNCTION: usize = 30;
/// Scalar instructions that find, clamp and check one window.
pub const SCALAR_WINDOW: usize = 4;
/// A factor on scalar instructions, for complex numbers and narrow floats.
pub const SCALAR_EMULATION: usize = 4;
/// A factor on the slots of a scalar loop. It takes far longer to compile than a vector one, so it
/// has to be clearly better.
pub const SCALAR_FACTOR: f64 = 1.25;
/// What is added to them, for the same reason.
pub const SCALAR_START: f64 = 100.0;

/// A vector of neighbours, or one element for all lanes.
pub const LOAD: usize = 1;
/// Each whole vector that near lanes are picked from.
pub const SHUFFLED_LOAD: usize = 2;
/// Each vector of a run that is interleaved, for each vector that is made from them.
pub const INTERLEAVING: usize = 1;
/// One vector's share of transposing a square.
pub const TRANSPOSED_LOAD: usize = 5;
/// The start of a gather.
pub const GATHER: usize = 4;
/// Each lane of a gather.
pub const GATHERED_LANE: usize = 2;
/// A vector of neighbours.
pub const STORE: usize = 2;
/// Each lane that is stored on its own.
pub const SCATTERED_LANE: usize = 3;

/// An index as a number, or clamped.
pub const INDEX: usize = 2;
/// An index divided by a constant.
pub const INDEX_DIVISION: usize = 6;
/// Counting and branching, for each trip.
pub const LOOP: usize = 2;
/// Halving the lanes of an accumulator that are still to be combined.
pub const LANE_ROUND: usize = 3;
/// Waiting for the step before, in a reduction with one scalar accumulator.
pub const LATENCY: usize = 4;
/// Likewise in a matmul, whose multiplications start two at a time.
pub const FMA_LATENCY: usize = 8;
/// A vector of a matmul's panel, from the second cache.
pub const PANEL_VECTOR: usize = 5;

/// The most that an element of a product's operand may cost, and still be computed as it is read.
pub const DECODING: usize = 16;

/// Floating-point operations that a core does in a microsecond.
pub const FLOPS_PER_MICROSECOND: f64 = 1e5;
/// Bytes that it moves in that time.
pub const BYTES_PER_MICROSECOND: f64 = 3e4;
