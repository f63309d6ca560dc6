//! What passes need to know about the operands of a dot.

use hlox_ir::{Axes, Dot, ElementType};

/// The roles of the axes of one operand.
pub(crate) struct Side {
    pub batch: Axes,
    pub summed: Axes,
    /// The other axes, in order.
    pub free: Axes,
}

impl Side {
    /// The transpose that puts the batch axes first, once the summed ones are gone.
    pub fn order_after_sum(&self) -> Axes {
        let place = |&axis: &usize| axis - self.summed.iter().filter(|&&gone| gone < axis).count();
        self.batch.iter().chain(&self.free).map(place).collect()
    }
}

/// The left and the right side of a dot whose operands have these ranks.
pub(crate) fn sides(dot: &Dot, ranks: [usize; 2]) -> [Side; 2] {
    let side = |rank: usize, batch: &Axes, summed: &Axes| Side {
        batch: batch.clone(),
        summed: summed.clone(),
        free: (0..rank).filter(|axis| !batch.contains(axis) && !summed.contains(axis)).collect(),
    };
    [
        side(ranks[0], &dot.lhs_batch, &dot.lhs_contracting),
        side(ranks[1], &dot.rhs_batch, &dot.rhs_contracting),
    ]
}

/// The dot with these sides.
pub(crate) fn from_sides([left, right]: [Side; 2], element: ElementType) -> Box<Dot> {
    Box::new(Dot {
        lhs_batch: left.batch,
        rhs_batch: right.batch,
        lhs_contracting: left.summed,
        rhs_contracting: right.summed,
        element,
    })
}
