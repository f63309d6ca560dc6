//! The form in which a matmul's kernel reads its weights fastest.

use crate::{Axes, Dims, ElementType, Shape, Strided};

/// A reshape and a transpose.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    /// The weights, with some of their axes split.
    pub split: Shape,
    /// The axes of that, in the packed order.
    pub order: Axes,
}

impl Packing {
    /// Axes of size 1 are left out, and need not be listed.
    pub fn new(element: ElementType, dims: &[usize], order: impl Iterator<Item = usize>) -> Self {
        let long = |dims: &[usize]| dims.iter().copied().filter(|&size| size > 1).collect::<Dims>();
        let order = order.filter(|&axis| dims[axis] > 1).map(|axis| long(&dims[..axis]).len());
        Self { split: Shape::new(element, &long(dims)), order: order.collect() }
    }

    /// The packed array's.
    pub fn shape(&self) -> Shape {
        let dims: Dims = self.order.iter().map(|&axis| self.split.dims()[axis]).collect();
        Shape::new(self.split.element(), &dims)
    }

    /// The transpose that undoes this one.
    pub fn inverse(&self) -> Axes {
        let mut inverse = self.order.clone();
        self.order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
        inverse
    }

    /// Fills `packed` from the bytes of the weights.
    pub fn apply(&self, weights: &[u8], packed: &mut [u8]) {
        let bytes = |stride: usize| (stride * self.split.element().bytes()) as isize;
        let strides = self.split.strides().into_iter().map(bytes).collect();
        let source = Strided { shape: &self.split, bytes: weights, origin: 0, strides };
        source.copy_to(packed, self.order.iter().rev().copied());
    }
}
