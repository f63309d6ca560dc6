//! The address of each value of a tile: a base that is computed outside the loop, a constant
//! offset, and the step between lanes.

use hlox_ir::Order;
use hlox_kernel::{Address, BinaryOp, ConvertOp, Scalar, Value};
use smallvec::SmallVec;

use super::tile::Lowering;
use super::{BUFFERS, SCRATCH, integer};
use crate::body::{Buffer, View};
use crate::index::Index;
use crate::program::Slot;

/// How the lanes of a value lie in a buffer, counted in elements from the value's address.
#[derive(Clone, Copy)]
enum Spread {
    /// They are one element.
    Same,
    /// Each is this far from the one before.
    Strided(i64),
    /// Each is at its own lane of this vector.
    Scattered(Value),
}

/// An index at one slot of a tile, sorted by what its terms vary with.
struct Terms {
    constant: i64,
    /// Scalars and their coefficients, those of the outermost loops first.
    uniform: SmallVec<[(Value, i64); 4]>,
    spread: Spread,
}

impl Lowering<'_> {
    /// Where one slot of a view is, and the index of each lane from there if they have no stride.
    pub fn address(&mut self, view: &View, slot: Slot) -> (Address, Option<Value>) {
        let Terms { constant, mut uniform, spread } = self.terms(&view.offset, slot);
        let bytes = view.element.bytes() as i64;
        let (base, start) = match (view.buffer, self.frame) {
            (Buffer::Slot(number), Some(frame)) => (frame.buffers[number], 0),
            (Buffer::Slot(number), None) => {
                (self.b.load_fixed(Address::at(self.b.parameter(BUFFERS), 8 * number as i32)), 0)
            }
            (Buffer::Scratch(start), Some(frame)) => (frame.scratch, start as i64),
            (Buffer::Scratch(start), None) => (self.b.parameter(SCRATCH), start as i64),
        };
        // The innermost term stays out of the base, so that views with equal strides share it.
        let index = uniform.pop().map(|(term, coefficient)| match coefficient * bytes {
            scale @ (1 | 2 | 4 | 8) => (term, scale as u8),
            stride => (self.with_constant(BinaryOp::Mul, term, stride), 1),
        });
        let base = self
            .sum(base, uniform.into_iter().map(|(term, coefficient)| (term, coefficient * bytes)));
        let indices = if let Spread::Scattered(indices) = spread { Some(indices) } else { None };
        (self.moved(Address { base, index, offset: 0 }, start + constant * bytes), indices)
    }

    /// An address some bytes further on.
    pub fn moved(&mut self, address: Address, bytes: i64) -> Address {
        match i32::try_from(i64::from(address.offset) + bytes) {
            // Backends may add the size of a vector to an offset.
            Ok(offset) if offset.unsigned_abs() < 1 << 30 => Address { offset, ..address },
            _ => {
                Address { base: self.with_constant(BinaryOp::Add, address.base, bytes), ..address }
            }
        }
    }

    /// An index as an `I64` scalar, or as a vector if it varies by lane.
    pub fn index_value(&mut self, index: &Index, slot: Slot) -> Value {
        let Terms { constant, uniform, spread } = self.terms(index, slot);
        let zero = integer(self.b, 0);
        let mut scalar = self.sum(zero, uniform);
        let lanes = match spread {
            Spread::Same => return self.with_constant(BinaryOp::Add, scalar, constant),
            Spread::Strided(stride) => self.lane_steps(constant, stride),
            Spread::Scattered(lanes) => self.with_constant(BinaryOp::Add, lanes, constant),
        };
        if self.index_lane == Scalar::I32 {
            scalar = self.b.convert(ConvertOp::Wrap, scalar, Scalar::I32);
        }
        self.b.binary(BinaryOp::Add, lanes, scalar)
    }

    /// The vector `start + lane * stride`.
    pub fn lane_steps(&mut self, start: i64, stride: i64) -> Value {
        self.b.lane_constants(self.index_lane, |lane| (start + lane as i64 * stride) as u64)
    }

    fn terms(&mut self, index: &Index, slot: Slot) -> Terms {
        let mut ordered = index.terms.clone();
        ordered.order_by_key(|term| self.body[term.0].axes.depth());
        let (mut constant, mut stride) = (index.constant, 0);
        let (mut uniform, mut varying) = (SmallVec::new(), SmallVec::<[_; 2]>::new());
        for (op, coefficient) in ordered {
            if let Some(origin) = self.origins.get(op.index()) {
                let mut steps = self.partition.place_of(op.index()).map_or(0, |place| slot[place]);
                if self.varies_by_lane(op) {
                    (steps, stride) = (steps * self.b.lanes(), coefficient);
                }
                constant += coefficient * (origin.offset + steps as i64);
                uniform.extend(origin.variable.map(|variable| (variable, coefficient)));
            } else if self.varies_by_lane(op) {
                varying.push((self.value(op, slot).parts()[0], coefficient));
            } else {
                uniform.push((self.value(op, slot).parts()[0], coefficient));
            }
        }
        let spread = match stride {
            0 if varying.is_empty() => Spread::Same,
            _ if varying.is_empty() => Spread::Strided(stride),
            _ => {
                let steps = if stride == 0 {
                    self.b.integer(self.index_lane, 0)
                } else {
                    self.lane_steps(0, stride)
                };
                let lanes = self.sum(steps, varying);
                Spread::Scattered(self.b.splat(lanes))
            }
        };
        Terms { constant, uniform, spread }
    }

    fn sum(&mut self, start: Value, terms: impl IntoIterator<Item = (Value, i64)>) -> Value {
        terms.into_iter().fold(start, |sum, (term, coefficient)| {
            let product = self.with_constant(BinaryOp::Mul, term, coefficient);
            self.b.binary(BinaryOp::Add, sum, product)
        })
    }
}
