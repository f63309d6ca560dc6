//! What the axes of a value mean, whatever reshapes and transposes it has been through.

use smallvec::SmallVec;

/// A factor of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub label: Label,
    pub size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Label {
    /// The part of this number among those of the scores.
    Scores(usize),
    /// The axis of this number among those that only one dot's small operand has.
    Feature(usize),
}

/// The parts of an array that are longer than 1, in row-major order. A reshape keeps them.
pub type Layout = SmallVec<[Part; 6]>;

/// Why a layout does not fit some sizes.
pub enum Misfit {
    /// It would if this part were two, of which the outer had this size.
    Coarse(Part, usize),
    Other,
}

/// The parts of each axis. `[2,3,64]` under the sizes `[6,1,64]` gives `[2,3]`, `[]` and `[64]`.
pub fn by_axis(layout: &[Part], dims: &[usize]) -> Result<Vec<Layout>, Misfit> {
    let mut parts = layout.iter().copied();
    let of_axis = |&size: &usize| {
        let (mut own, mut left) = (Layout::new(), size);
        while left > 1 {
            let part = parts.next().ok_or(Misfit::Other)?;
            if !left.is_multiple_of(part.size) {
                let is_coarse = part.size.is_multiple_of(left);
                return Err(if is_coarse { Misfit::Coarse(part, left) } else { Misfit::Other });
            }
            own.push(part);
            left /= part.size;
        }
        Ok(own)
    };
    dims.iter().map(of_axis).collect()
}

/// The parts of some axes, in this order.
pub fn of_axes(all: &[Layout], axes: impl IntoIterator<Item = usize>) -> Layout {
    axes.into_iter().flat_map(|axis| all[axis].clone()).collect()
}

/// The parts of the feature axis of this number.
pub fn feature(number: usize, size: usize) -> Layout {
    Layout::from_iter((size > 1).then_some(Part { label: Label::Feature(number), size }))
}

/// The product of the feature axes, if there are any.
pub fn features(layout: &[Part]) -> Option<usize> {
    let own = layout.iter().filter(|part| matches!(part.label, Label::Feature(_)));
    own.map(|part| part.size).reduce(|x, y| x * y)
}
