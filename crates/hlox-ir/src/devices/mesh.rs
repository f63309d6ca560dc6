//! Devices laid out along named axes, and the short ways of listing them.

use super::{Grid, Result};
use crate::{Diagnostic, Layout, Order, Shape};

/// An array of ids.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mesh {
    /// The name and the size of each axis.
    pub axes: Vec<(String, usize)>,
    /// The ids in row-major order, unless they count up from 0.
    pub ids: Vec<usize>,
}

/// An axis of a mesh, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AxisRef {
    /// The name of the axis.
    pub name: String,
    /// For a part: the size of what comes before it in the axis, and its own.
    pub part: Option<(usize, usize)>,
}

fn count(sizes: impl IntoIterator<Item = usize>) -> Result<usize> {
    let count = sizes.into_iter().try_fold(1usize, usize::checked_mul);
    match count.filter(|&count| count <= Grid::MAX_DEVICES).ok_or_else(Grid::too_many)? {
        0 => Err(Diagnostic::invalid("an axis of devices is empty")),
        count => Ok(count),
    }
}

impl Mesh {
    /// The ids from 0 up, laid out with these sizes and then transposed. No order leaves them so.
    pub fn iota(dims: &[usize], order: &[usize]) -> Result<Vec<usize>> {
        let ids = 0..count(dims.iter().copied())?;
        if order.is_empty() {
            return Ok(ids.collect());
        }
        if dims.len() > Shape::MAX_RANK || !Layout(order.into()).fits(dims.len()) {
            return Err(Diagnostic::invalid("a transposition of devices must name each axis once"));
        }
        Ok(order.iter().fold(vec![0], |outer, &axis| {
            let stride: usize = dims[axis + 1..].iter().product();
            outer
                .iter()
                .flat_map(|start| (0..dims[axis]).map(move |at| start + at * stride))
                .collect()
        }))
    }

    /// The number of devices.
    pub fn size(&self) -> Result<usize> {
        count(self.axes.iter().map(|axis| axis.1))
    }

    /// The number of devices along some axes together.
    pub fn size_along(&self, axes: &[AxisRef]) -> Result<usize> {
        count(self.spans(axes)?.into_iter().map(|(size, _)| size))
    }

    /// The lists of ids that differ only along some axes, of which the last varies fastest.
    pub fn groups(&self, axes: &[AxisRef]) -> Result<Vec<Vec<usize>>> {
        let (size, mut spans) = (self.size()?, self.spans(axes)?);
        if !self.ids.is_empty() && self.ids.len() != size {
            return Err(Diagnostic::invalid(format!(
                "a mesh of {size} lists {} ids",
                self.ids.len()
            )));
        }
        self.size_along(axes)?;
        spans.retain(|&(size, _)| size > 1);
        let offsets = spans.iter().fold(vec![0], |outer, &(size, stride)| {
            outer.iter().flat_map(|start| (0..size).map(move |at| start + at * stride)).collect()
        });
        spans.order_by_key(|&(_, stride)| stride);
        if !spans.is_sorted_by(|inner, outer| outer.1.is_multiple_of(inner.0 * inner.1)) {
            return Err(Diagnostic::invalid("the axes of a mesh that are named together overlap"));
        }
        let is_first =
            |at: &usize| spans.iter().all(|&(size, stride)| (at / stride).is_multiple_of(size));
        let id = |at: usize| self.ids.get(at).copied().unwrap_or(at);
        let group = |first: usize| offsets.iter().map(|offset| id(first + offset)).collect();
        Ok((0..size).filter(is_first).map(group).collect())
    }

    /// The size and the stride of each axis.
    fn spans(&self, axes: &[AxisRef]) -> Result<Vec<(usize, usize)>> {
        self.size()?;
        let span = |AxisRef { name, part }: &AxisRef| {
            let missing =
                || Diagnostic::invalid(format!("the mesh has no such axis or part: `{name:.100}`"));
            let at = self.axes.iter().position(|axis| axis.0 == *name).ok_or_else(missing)?;
            let (whole, inner) = (self.axes[at].1, count(self.axes[at + 1..].iter().map(|a| a.1))?);
            let (before, size) = part.unwrap_or((1, whole));
            let outer = before.checked_mul(size).filter(|&outer| whole.is_multiple_of(outer));
            Ok((size, whole / outer.ok_or_else(missing)? * inner))
        };
        axes.iter().map(span).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_follow_the_order_of_the_axes_and_of_the_ids() {
        let mesh =
            Mesh { axes: vec![("a".into(), 4), ("b".into(), 2)], ids: (0..8).rev().collect() };
        let axis = |name: &str, part| AxisRef { name: name.into(), part };
        assert_eq!(mesh.groups(&[axis("a", None)]).unwrap(), [[7, 5, 3, 1], [6, 4, 2, 0]]);
        let mixed = [axis("b", None), axis("a", Some((1, 2)))];
        assert_eq!(mesh.groups(&mixed).unwrap(), [[7, 3, 6, 2], [5, 1, 4, 0]]);
        assert!(mesh.groups(&[axis("a", None), axis("a", Some((2, 2)))]).is_err());
        assert!(mesh.groups(&[axis("a", Some((0, 3)))]).is_err());
    }

    #[test]
    fn an_iota_is_reshaped_and_then_transposed() {
        assert_eq!(Mesh::iota(&[2, 3], &[1, 0]).unwrap(), [0, 3, 1, 4, 2, 5]);
        assert!(Mesh::iota(&[2, 3], &[1, 1]).is_err() && Mesh::iota(&[1 << 40], &[]).is_err());
    }
}
