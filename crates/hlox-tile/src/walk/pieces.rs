//! Concatenate and pad. Where a nest lies within one piece, only that piece is walked. Elsewhere
//! they take the conditional form: every piece is read at a clamped position, and one is selected.

use hlox_ir::{
    BinaryOp, Computation, Direction, ElementType, Literal, Node, NodeId, Op, Padding, Value,
};
use rustc_hash::FxHashMap;

use super::Walk;
use crate::body::{self, OpId};
use crate::index::{Index, Position};

/// A way of splitting an axis that would spare the nest a test.
#[derive(Clone, Copy, Debug)]
pub enum Seam {
    /// A piece starts at this position.
    Cut { axis: usize, at: usize },
    /// Pieces alternate with this period.
    Period { axis: usize, period: usize },
}

pub fn boundaries(graph: &Computation) -> FxHashMap<NodeId, Vec<i64>> {
    let of_node = |(number, node): (usize, &Node)| {
        let Op::Concatenate(axis) = node.op else { return None };
        let ends = node.operands.iter().scan(0, |end, &operand| {
            *end += graph.shape(operand).dims()[axis] as i64;
            Some(*end)
        });
        Some((NodeId::new(number), [0].into_iter().chain(ends).collect()))
    };
    graph.nodes().iter().enumerate().filter_map(of_node).collect()
}

impl Walk<'_> {
    pub(super) fn concatenate(&mut self, value: Value, axis: usize, position: Position) -> OpId {
        let operands = &self.graph.node(value).operands;
        let starts = &self.fusion.boundaries[&self.graph.producer(value)];
        if self.fusion.product.is_some()
            && operands.iter().all(|&x| self.dims(x) == self.dims(operands[0]))
        {
            return self.equal_pieces(operands, axis, position);
        }
        let (low, high) = self.body.range(&position[axis]);
        let piece_at =
            |index: i64| starts[1..operands.len()].partition_point(|&start| start <= index);
        let (first, last) = (piece_at(low), piece_at(high));
        let mut chosen = None;
        for piece in first..=last {
            let mut inside = position.clone();
            inside[axis] = position[axis].clone() + -starts[piece];
            if first != last {
                inside[axis] =
                    self.kept_within(inside[axis].clone(), starts[piece + 1] - starts[piece] - 1);
            }
            let element = self.element(operands[piece], inside);
            chosen = Some(chosen.map_or(element, |earlier| {
                let is_earlier = self.is_below(&position[axis], starts[piece]);
                self.body.select(is_earlier, earlier, element)
            }));
        }
        chosen.expect("a concatenation has an operand")
    }

    /// In a product, a division tells pieces of one size apart. The domain is then factored until
    /// the piece has an axis of its own, which can be unrolled.
    fn equal_pieces(&mut self, pieces: &[Value], axis: usize, mut position: Position) -> OpId {
        let number;
        (number, position[axis]) = self.body.divide(&position[axis], self.dims(pieces[0])[axis]);
        let (low, high) = self.body.range(&number);
        let first = low.clamp(0, pieces.len() as i64 - 1);
        let mut chosen = self.element(pieces[first as usize], position.clone());
        for piece in first + 1..=high.min(pieces.len() as i64 - 1) {
            let element = self.element(pieces[piece as usize], position.clone());
            let is_earlier = self.is_below(&number, piece);
            chosen = self.body.select(is_earlier, chosen, element);
        }
        chosen
    }

    pub(super) fn pad(&mut self, node: &Node, padding: &[Padding], position: Position) -> OpId {
        let filler = self.element(node.operands[1], Position::new());
        let mut inside = Position::new();
        let mut tests = Vec::new();
        for ((index, padding), &size) in
            position.iter().zip(padding).zip(self.dims(node.operands[0]))
        {
            let period = if size > 1 { padding.interior + 1 } else { 1 };
            let last = ((size - 1) * period) as i64;
            let (low, high) = self.body.range(index);
            if high < padding.low || low > padding.low + last {
                return filler;
            }
            let mut spread = index.clone() + -padding.low;
            if low < padding.low {
                let before = self.is_below(index, padding.low);
                tests.push(self.body.map(
                    Op::Unary(hlox_ir::UnaryOp::Not),
                    &[before],
                    ElementType::Pred,
                ));
            }
            if high > padding.low + last {
                tests.push(self.is_below(index, padding.low + last + 1));
            }
            spread = self.kept_within(spread, last);
            let (source, phase) = self.body.divide(&spread, period);
            match self.body.range(&phase) {
                (0, 0) => {}
                (1.., _) => return filler,
                _ => {
                    self.note_period(index, period);
                    tests.push(self.is_below(&phase, 1));
                }
            }
            inside.push(source);
        }
        let element = self.element(node.operands[0], inside);
        match tests.into_iter().reduce(|all, test| self.body.binary(BinaryOp::And, all, test)) {
            Some(is_inside) => self.body.select(is_inside, element, filler),
            None => element,
        }
    }

    /// A search for seams leaves the index as it is, so that it finds those of inner pieces too.
    fn kept_within(&mut self, index: Index, max: i64) -> Index {
        if self.seams.is_some() { index } else { self.body.clamp(index, max) }
    }

    /// Tests `index < bound`, and notes the cut that would make the test needless.
    fn is_below(&mut self, index: &Index, bound: i64) -> OpId {
        if let Some(seams) = &mut self.seams
            && let [(axis, step)] = index.terms[..]
            && axis.index() < self.body.axes.len()
        {
            let distance =
                if step > 0 { bound - index.constant - 1 } else { index.constant - bound };
            seams.push(Seam::Cut { axis: axis.index(), at: (distance / step.abs() + 1) as usize });
        }
        let fits = self.body.range(index).1.max(bound) <= i32::MAX.into();
        let element = if fits { ElementType::S32 } else { ElementType::S64 };
        let number = self.body.add(body::Op::Number(element, index.clone()), element);
        let bound = self.body.constant(&Literal::integer(element, bound.into()));
        self.body.compare(Direction::Lt, number, bound)
    }

    fn note_period(&mut self, index: &Index, period: usize) {
        if let Some(seams) = &mut self.seams
            && let [(axis, step)] = index.terms[..]
            && axis.index() < self.body.axes.len()
        {
            let period = period / hlox_ir::gcd(period, step.unsigned_abs() as usize);
            seams.push(Seam::Period { axis: axis.index(), period });
        }
    }
}
