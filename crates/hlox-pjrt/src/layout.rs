//! How arrays lie in memory. Programs work on row-major arrays, and others are copied for them.

use std::sync::Arc;

use hlox_engine::Array;
use hlox_ir::{Shape, Strided, Strides};
use smallvec::{SmallVec, smallvec};

use crate::abi::MemoryLayout;
use crate::client::Client;
use crate::element;
use crate::error::{Error, Result};

/// `PJRT_Layouts_MemoryLayout`: the axes, from that which varies fastest to the slowest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout(SmallVec<[i64; 4]>);

impl Layout {
    pub fn row_major(rank: usize) -> Self {
        Self((0..rank as i64).rev().collect())
    }

    pub fn new(minor_to_major: &[i64], rank: usize) -> Result<Self> {
        let has_all = || (0..rank as i64).all(|axis| minor_to_major.contains(&axis));
        if minor_to_major.len() == rank && has_all() {
            return Ok(Self(minor_to_major.into()));
        }
        Err(Error::invalid(format!("the layout {minor_to_major:?} is not an order of {rank} axes")))
    }

    /// Reads `{1,0}`. What follows a colon is advice on tiles and packing, which CPUs do not take.
    pub fn parse(text: &str, rank: usize) -> Result<Self> {
        let inner = text.strip_prefix('{').and_then(|rest| rest.split([':', '}']).next());
        let axes = inner.and_then(|inner| {
            inner.split_terminator(',').map(|axis| axis.trim().parse().ok()).collect()
        });
        let axes: Vec<_> = axes.ok_or_else(|| Error::invalid(format!("`{text}` is no layout")))?;
        Self::new(&axes, rank)
    }

    pub fn axes(&self) -> impl Iterator<Item = usize> {
        self.minor_to_major().iter().map(|&axis| axis as usize)
    }

    pub fn minor_to_major(&self) -> &[i64] {
        &self.0
    }

    pub fn is_row_major(&self) -> bool {
        self.0.is_sorted_by(|a, b| a > b)
    }

    /// As in HLO text: `{1,0}`.
    pub fn serialize(&self) -> Vec<u8> {
        let axes: Vec<_> = self.0.iter().map(i64::to_string).collect();
        format!("{{{}}}", axes.join(",")).into_bytes()
    }
}

pub(crate) fn default(_: &Client, _element: u32, dims: &[i64]) -> Arc<Layout> {
    Arc::new(Layout::row_major(dims.len()))
}

/// A shape and a layout.
pub(crate) struct ArrayType {
    pub shape: Shape,
    pub layout: Layout,
    /// The shape's sizes, as the API lends them out.
    pub dims: SmallVec<[i64; 4]>,
    /// Only the result of a program has any.
    pub bounds: Option<Box<Bounds>>,
}

/// What an array could be at most, as the API lends it out.
pub(crate) struct Bounds {
    pub dims: Vec<i64>,
    pub axes: Vec<usize>,
}

impl ArrayType {
    pub fn new(shape: Shape, layout: Layout) -> Self {
        Self {
            dims: shape.dims().iter().map(|&size| size as i64).collect(),
            shape,
            layout,
            bounds: None,
        }
    }

    /// The type of an array that a port of this type gives.
    pub fn of(self: &Arc<Self>, real: &Shape) -> Arc<Self> {
        if self.shape.is_static() {
            return Arc::clone(self);
        }
        let bounds = Bounds { dims: self.dims.to_vec(), axes: self.shape.bounded_axes().collect() };
        let real = Self::new(real.clone(), self.layout.clone());
        Arc::new(Self { bounds: Some(Box::new(bounds)), ..real })
    }

    pub fn row_major(shape: Shape) -> Self {
        let layout = Layout::row_major(shape.rank());
        Self::new(shape, layout)
    }

    /// A type as a client describes it.
    pub fn checked(element: u32, dims: &[i64], layout: Option<&MemoryLayout>) -> Result<Self> {
        let sizes: Option<hlox_ir::Dims> = dims.iter().map(|&n| usize::try_from(n).ok()).collect();
        let sizes = sizes.ok_or_else(|| Error::invalid(format!("{dims:?} has a negative size")))?;
        let shape = Shape::new(element::from_number(element)?, &sizes);
        shape.check_limits()?;
        Self::row_major(shape).with_layout(layout)
    }

    pub fn with_layout(mut self, layout: Option<&MemoryLayout>) -> Result<Self> {
        if let Some(layout) = layout {
            self.layout = Layout::new(layout.minor_to_major()?, self.shape.rank())?;
        }
        Ok(self)
    }

    /// For each axis, the bytes between neighbours along it.
    pub fn strides(&self) -> Strides {
        let mut strides: Strides = smallvec![0; self.dims.len()];
        let mut stride = self.shape.element().bytes() as isize;
        for &axis in &self.layout.0 {
            strides[axis as usize] = stride;
            stride *= self.dims[axis as usize] as isize;
        }
        strides
    }

    /// The elements in some bytes of this type.
    pub fn view<'a>(&'a self, bytes: &'a [u8]) -> Strided<'a> {
        Strided { shape: &self.shape, bytes, origin: 0, strides: self.strides() }
    }

    /// A copy of some elements, as this type has them. Only if that is row-major may a program see it.
    pub fn copy_of(&self, elements: &Strided) -> Result<Array> {
        let mut buffer = hlox_runtime::Buffer::new(self.shape.bytes())?;
        elements.copy_to(&mut buffer, self.layout.axes());
        self.shape.element().normalise(&mut buffer);
        Ok(Array::new(self.shape.clone(), buffer))
    }

    /// An array of this type in row-major order.
    pub fn to_row_major(&self, array: Array) -> Result<Array> {
        Self::row_major(self.shape.clone()).copy_of(&self.view(array.as_bytes()))
    }

    /// A row-major array in this type's order.
    pub fn lay_out(&self, array: Array) -> Result<Array> {
        if self.layout.is_row_major() {
            return Ok(array);
        }
        self.copy_of(&Self::row_major(self.shape.clone()).view(array.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use hlox_ir::ElementType;

    use super::*;

    #[test]
    fn each_element_lands_in_its_place() {
        let bytes: Vec<u8> = (0..4000u32).map(|n| (n % 251) as u8).collect();
        let shape = Shape::new(ElementType::U16, &[3, 1, 2, 19]);
        let sources = [[76, 76, 38, 2], [2, 9, 6, 12], [-100, 0, 0, -2], [200, 7, 76, 4], [0; 4]];
        let layouts = [[3, 2, 1, 0], [0, 1, 2, 3], [2, 0, 3, 1]];
        for (strides, order) in sources.into_iter().flat_map(|s| layouts.map(|order| (s, order))) {
            let kind = ArrayType::new(shape.clone(), Layout::new(&order, 4).unwrap());
            let source =
                Strided { shape: &shape, bytes: &bytes, origin: 1000, strides: strides.into() };
            let copy = kind.copy_of(&source).unwrap();
            for n in 0..shape.count() as isize {
                let offset = |by: &[isize]| n / 38 * by[0] + n / 19 % 2 * by[2] + n % 19 * by[3];
                let (from, to) = (1000 + offset(&strides), offset(&kind.strides()));
                let found = &copy.as_bytes()[to as usize..][..2];
                assert_eq!(found, &bytes[from as usize..][..2], "{strides:?} to {order:?}");
            }
        }
    }
}
