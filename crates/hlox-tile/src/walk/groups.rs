//! The factors of a product of narrow numbers, several steps of the sum at a time.

use hlox_ir::{BinaryOp, ElementType, Literal, Node};

use super::Walk;
use crate::body::{Op, OpId, View};
use crate::index::Index;

impl Walk<'_> {
    /// The factors of [`Walk::group`] steps from the walk's point, each side's in the bits of one
    /// number of the sum's type. `None` unless the left ones lie so in memory already.
    pub fn groups(&mut self, node: &Node) -> Option<[OpId; 2]> {
        let (mut lhs, mut rhs) = (Vec::new(), Vec::new());
        for _ in 0..self.group {
            let [left, right] = self.stored_factors(node);
            lhs.push(left);
            rhs.push(right);
            self.point.reduced.constant += 1;
        }
        self.point.reduced.constant -= self.group as i64;

        let word = self.graph.shape(node.results.get(0)).element().accumulator();
        let rhs = match self.packed[1].first() {
            Some(_) => rhs[0],
            None => self.read_whole(&rhs, word).unwrap_or_else(|| self.joined(&rhs, word)),
        };
        Some([self.read_whole(&lhs, word)?, rhs])
    }

    /// One read in place of those of neighbours that fill an aligned word.
    fn read_whole(&mut self, parts: &[OpId], word: ElementType) -> Option<OpId> {
        let Op::Copy(first) = &self.body[parts[0]].op else { return None };
        let (offset, rest) = first.offset.split_multiples(parts.len() as i64);
        let follows = |(step, &part): (i64, &OpId)| {
            self.body[part].op == Op::Copy(View { offset: first.offset.clone() + step, ..*first })
        };
        let is_whole = rest == Index::default()
            && self.body.is_affine(&offset)
            && (0..).zip(parts).all(follows);
        let view = View { buffer: first.buffer, element: word, offset };
        is_whole.then(|| self.body.copy(view))
    }

    fn joined(&mut self, parts: &[OpId], word: ElementType) -> OpId {
        let bitcast = hlox_ir::Op::BitcastConvert;
        let width = 32 / parts.len();
        let unsigned = if width == 8 { ElementType::U8 } else { ElementType::U16 };
        let mut all = self.body.constant(&Literal::integer(ElementType::U32, 0));
        for (number, &part) in parts.iter().enumerate() {
            let bits = self.body.map(bitcast(unsigned), &[part], unsigned);
            let bits = self.body.convert(bits, ElementType::U32);
            let shift = Literal::integer(ElementType::U32, (number * width) as i128);
            let shift = self.body.constant(&shift);
            let placed = self.body.binary(BinaryOp::ShiftLeft, bits, shift);
            all = self.body.binary(BinaryOp::Or, all, placed);
        }
        self.body.map(bitcast(word), &[all], word)
    }
}
