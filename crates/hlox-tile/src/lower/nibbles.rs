//! Decodes 4-bit numbers by a table in one register.
//!
//! `(convert(byte & 15) - 8) * scale` can only have 16 values. So the same ops are applied to the
//! lanes `0, 1, .. 15`, and one instruction picks each lane's value by the byte's low bits. The
//! builder moves the table out of the loops that it is the same in, and drops the unused ops.

use hlox_ir::BinaryOp::{And, ShiftLeft, ShiftRightArithmetic, ShiftRightLogical};
use hlox_ir::{ElementKind, Op};
use hlox_kernel::element::{self, Element};
use hlox_kernel::{Builder, Isa, Scalar, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const BITS: u32 = 4;

/// For each vector that depends on one 4-bit code alone: the code, and the table of its values.
#[derive(Default)]
pub struct Tables(FxHashMap<Element, (Value, Element)>);

impl Tables {
    /// [`element::apply`], with the same bits.
    pub fn apply(&mut self, b: &mut Builder, op: &Op, operands: &[Element]) -> Element {
        let mut result = element::apply(b, op, operands);
        let is_vector = |x: &Element| b.type_of(x.parts()[0]).vector;
        if b.isa() != Some(Isa::Avx512) || b.lanes() != 1 << BITS || !is_vector(&result) {
            return result;
        }
        let known = self.extended(b, op, operands).or_else(|| first(b, op, operands, result));
        if let Some((code, table)) = known {
            if table.ty.is_float() && b.type_of(table.parts()[0]).vector {
                result = Element::from_parts(table.ty, &[b.lookup(table.parts()[0], code)]);
            }
            self.0.insert(result, (code, table));
        }
        result
    }

    /// The table of a cheap op whose vectors all have the same code.
    fn extended(&self, b: &mut Builder, op: &Op, operands: &[Element]) -> Option<(Value, Element)> {
        let &(code, _) =
            operands.iter().find_map(|x| self.0.get(x)).filter(|_| op.cost().vector <= 1)?;
        let table = |x: &Element| match self.0.get(x) {
            Some(&(own, table)) => (own == code).then_some(table),
            None => (!b.type_of(x.parts()[0]).vector).then_some(*x),
        };
        let tables: SmallVec<[_; 3]> = operands.iter().map(table).collect::<Option<_>>()?;
        Some((code, element::apply(b, op, &tables)))
    }
}

/// The table of a mask or a shift that leaves four bits of an integer.
fn first(
    b: &mut Builder,
    op: &Op,
    operands: &[Element],
    result: Element,
) -> Option<(Value, Element)> {
    let (&Op::Binary(op), &[x, y]) = (op, operands) else { return None };
    let (constant, ty) = (b.constant_bits(y.parts()[0])?, x.ty);
    let rest = ty.bits().checked_sub(BITS).filter(|_| ty.is_integer() && ty.bits() <= 32)?;
    let is_signed = ty.kind() == ElementKind::Signed;
    let (code, is_extended, shift) = match op {
        And if constant == (1 << BITS) - 1 && rest > 0 => (x, false, 0),
        _ if constant != u64::from(rest) || rest == 0 => return None,
        ShiftLeft => (x, is_signed, rest),
        ShiftRightLogical => (result, false, 0),
        ShiftRightArithmetic if is_signed => (result, true, 0),
        _ => return None,
    };
    let value =
        |lane: usize| (lane as i32 - (i32::from(is_extended && lane >= 8) << BITS)) << shift;
    let table = b.lane_constants(Scalar::I32, |lane| u64::from(value(lane) as u32));
    Some((code.parts()[0], Element::from_parts(ty, &[table])))
}
