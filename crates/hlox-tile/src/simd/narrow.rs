//! Full-width lanes for 8- and 16-bit integers, and for booleans.
//!
//! Elsewhere each such element has a 32-bit lane. If all arrays of a nest have one narrow width and
//! are read in order, a lane can hold a whole *word* of them instead: `u8[1024] + u8[1024]` becomes
//! `u32[256] + u32[256]`, with an addition that carries nothing from field to field. A boolean is
//! a field that holds 0 or 1.

use hlox_ir::BinaryOp::*;
use hlox_ir::ElementType::{self, Pred, U32};
use hlox_ir::{BinaryOp, Direction, ElementKind, Literal, Op as Map, UnaryOp};
use hlox_kernel::BinaryOp::{self as Instruction, MaxS, MaxU, MinS, MinU, Mul, Sub};

use crate::body::{Body, Op, OpId, Role, View};

/// The same nest on words, and the axis that counts them, if it has only ops that words can do.
pub fn in_words(source: &Body, lanes: usize) -> Option<(Body, usize)> {
    let (axis, bytes) =
        (source.axes.len().checked_sub(1)?, source.stores.first()?.0.element.bytes());
    let (fields, own) = (4 / bytes, source.axes[axis]);
    let is_plain =
        source.accumulators.is_empty() && source.guard.is_none() && own.role == Role::Parallel;
    if fields < 2 || !is_plain || !own.extent.is_multiple_of(fields) || own.extent < fields * lanes
    {
        return None;
    }
    let mut words = Words {
        source,
        body: source.clone(),
        axis,
        bits: 8 * bytes as u32,
        copies: vec![None; source.ops.len()],
    };
    words.body.axes[axis].extent /= fields;
    for op in source.live().into_iter().filter(|&op| source[op].axes.contains(axis)) {
        words.copies[op.index()] = match &source[op].op {
            Op::Axis => None,
            Op::Copy(view) => Some(words.view(view).map(|view| words.body.copy(view))?),
            Op::Map(function, operands) if words.holds(source[op].element) => {
                Some(words.map(function, operands, source[op].element)?)
            }
            _ => return None,
        };
    }
    let stores = source.stores.iter().map(|(view, op)| Some((words.view(view)?, words.word(*op)?)));
    words.body.stores = stores.collect::<Option<_>>()?;
    Some((words.body, axis))
}

struct Words<'a> {
    source: &'a Body,
    body: Body,
    axis: usize,
    /// The width of a field.
    bits: u32,
    /// The word for each op of the source that varies along the axis.
    copies: Vec<Option<OpId>>,
}

impl Words<'_> {
    fn holds(&self, element: ElementType) -> bool {
        element == Pred || element.is_integer() && element.bits() == self.bits
    }

    /// The view of whole, aligned words.
    fn view(&self, view: &View) -> Option<View> {
        let (variable, fields) = (OpId::of_axis(self.axis), i64::from(32 / self.bits));
        let mut others = view.offset.clone();
        others.add_term(variable, -1);
        let (mut offset, rest) = others.split_multiples(fields);
        offset.add_term(variable, 1);
        let fits = self.holds(view.element) && 8 * view.element.bytes() as u32 == self.bits;
        (fits
            && self.source.stride(&view.offset, self.axis) == Some(1)
            && rest == Default::default())
        .then_some(View { buffer: view.buffer, element: U32, offset })
    }

    /// What does not vary along the axis is repeated in each field.
    fn word(&mut self, op: OpId) -> Option<OpId> {
        self.copies[op.index()].or_else(|| {
            self.holds(self.source[op].element).then_some(())?;
            let (wide, all, ones) =
                (self.body.convert(op, U32), self.constant(self.full()), self.each(1));
            let field = self.body.binary(And, wide, all);
            Some(self.body.binary(Multiply, field, ones))
        })
    }

    /// The greatest value of a field.
    fn full(&self) -> u32 {
        (1 << self.bits) - 1
    }

    fn constant(&mut self, word: u32) -> OpId {
        self.body.constant(&Literal::integer(U32, word.into()))
    }

    /// A constant in each field.
    fn each(&mut self, field: u32) -> OpId {
        self.constant((field & self.full()) * (u32::MAX / self.full()))
    }

    fn narrow(&mut self, op: Instruction, x: OpId, y: OpId) -> OpId {
        self.body.add(Op::Narrow(op, self.bits as u8, [x, y]), U32)
    }

    fn map(&mut self, op: &Map, operands: &[OpId], result: ElementType) -> Option<OpId> {
        let element = self.source[operands[operands.len() - 1]].element;
        let words =
            operands.iter().map(|&operand| self.word(operand)).collect::<Option<Vec<_>>>()?;
        let [least, greatest] =
            if element.kind() == ElementKind::Signed { [MinS, MaxS] } else { [MinU, MaxU] };
        let (zero, one, all) = (self.each(0), self.each(1), self.each(u32::MAX));
        Some(match (op, &words[..]) {
            (Map::Convert(Pred), &[x]) => self.narrow(MinU, x, one),
            (Map::Convert(_), &[x]) => x,
            (Map::BitcastConvert(_), &[x]) if element != Pred && result != Pred => x,
            (Map::Unary(UnaryOp::Not), &[x]) => {
                self.body.binary(Xor, x, if element == Pred { one } else { all })
            }
            (&Map::Binary(op @ (And | Or | Xor)), &[x, y]) => self.body.binary(op, x, y),
            (Map::Binary(Minimum), &[x, y]) => self.narrow(least, x, y),
            (Map::Binary(Maximum), &[x, y]) => self.narrow(greatest, x, y),
            (Map::Select, &[test, x, y]) => {
                let (mask, difference) =
                    (self.narrow(Sub, zero, test), self.body.binary(Xor, x, y));
                let change = self.body.binary(And, mask, difference);
                self.body.binary(Xor, y, change)
            }
            (Map::Compare(how), &[x, y]) => {
                // `x > y` unless `max(x, y)` is `y`.
                let (other, is_negated) = match how.direction {
                    Direction::Ne | Direction::Eq => ([x, y], how.direction == Direction::Eq),
                    Direction::Gt | Direction::Le => {
                        ([self.narrow(greatest, x, y), y], how.direction == Direction::Le)
                    }
                    Direction::Lt | Direction::Ge => {
                        ([self.narrow(least, x, y), y], how.direction == Direction::Ge)
                    }
                };
                let difference = self.body.binary(Xor, other[0], other[1]);
                let differs = self.narrow(MinU, difference, one);
                if is_negated { self.body.binary(Xor, differs, one) } else { differs }
            }
            _ if element == Pred => return None,
            (Map::Unary(UnaryOp::Negate), &[x]) => self.narrow(Sub, zero, x),
            (Map::Unary(UnaryOp::Abs), &[x]) if greatest == MaxS => {
                let negated = self.narrow(Sub, zero, x);
                self.narrow(MaxS, x, negated)
            }
            (Map::Binary(Add), &[x, y]) => self.narrow(Instruction::Add, x, y),
            (Map::Binary(Subtract), &[x, y]) => self.narrow(Sub, x, y),
            (Map::Binary(Multiply), &[x, y]) => self.multiply(x, y),
            (
                &Map::Binary(op @ (ShiftLeft | ShiftRightLogical | ShiftRightArithmetic)),
                &[x, _],
            ) => {
                let Op::Constant(_, count) = self.source[operands[1]].op else { return None };
                self.shift(op, x, u32::try_from(count).ok().filter(|&count| count < self.bits)?)
            }
            _ => return None,
        })
    }

    /// Bytes are multiplied as 16-bit numbers: the even ones, and then the odd.
    fn multiply(&mut self, x: OpId, y: OpId) -> OpId {
        let of_pairs = |body: &mut Body, x, y| body.add(Op::Narrow(Mul, 16, [x, y]), U32);
        let whole = of_pairs(&mut self.body, x, y);
        if self.bits == 16 {
            return whole;
        }
        let [low, high, eight] = [0x00ff_00ff, 0xff00_ff00, 8].map(|word| self.constant(word));
        let body = &mut self.body;
        let (lowered, y) = (body.binary(ShiftRightLogical, x, eight), body.binary(And, y, high));
        let (even, odd) = (body.binary(And, whole, low), of_pairs(body, lowered, y));
        body.binary(Or, even, odd)
    }

    /// The word is shifted, and the bits that came from other fields are cleared.
    fn shift(&mut self, op: BinaryOp, x: OpId, count: u32) -> OpId {
        let (full, distance) = (self.full(), self.constant(count));
        let (of_word, kept) =
            if op == ShiftLeft { (op, full << count) } else { (ShiftRightLogical, full >> count) };
        let (shifted, kept) = (self.body.binary(of_word, x, distance), self.each(kept));
        let shifted = self.body.binary(And, shifted, kept);
        if op != ShiftRightArithmetic {
            return shifted;
        }
        let sign = self.each(1 << (self.bits - 1 - count));
        let flipped = self.body.binary(Xor, shifted, sign);
        self.narrow(Sub, flipped, sign)
    }
}
