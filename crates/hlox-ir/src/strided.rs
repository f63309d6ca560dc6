//! Copies elements that lie any number of bytes apart into a dense array.

use smallvec::SmallVec;

use crate::Shape;

/// For each axis, the bytes from one element to the next. They may be zero or negative.
pub type Strides = SmallVec<[isize; 4]>;

/// A transposing copy reads this many rows at a time, so that their cache lines stay in the cache.
const STRIP: usize = 16;

/// An array within some bytes.
pub struct Strided<'a> {
    /// Its type.
    pub shape: &'a Shape,
    /// All that holds its elements.
    pub bytes: &'a [u8],
    /// Where the first element is.
    pub origin: usize,
    /// How they are spaced.
    pub strides: Strides,
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    from: isize,
    to: usize,
}

impl Strided<'_> {
    /// Fills `target`, which has the size of the shape, with the axes in this order from the innermost.
    pub fn copy_to(&self, target: &mut [u8], order: impl Iterator<Item = usize>) {
        if target.is_empty() {
            return;
        }
        let (run, mut axes) = self.axes(order);
        // The axis that is closest to dense in the source goes next to that which is in the target.
        if let [_, others @ ..] = axes.as_mut_slice()
            && let Some(closest) = (0..others.len()).min_by_key(|&n| others[n].from.unsigned_abs())
        {
            others[..=closest].rotate_right(1);
        }
        axes.resize(axes.len().max(2), Axis { size: 1, from: 0, to: 0 });
        self.copy_axes(self.origin, target, run, &axes);
    }

    /// The bytes that are contiguous on both sides, and the axes outside them, the innermost first.
    fn axes(&self, order: impl Iterator<Item = usize>) -> (usize, SmallVec<[Axis; 4]>) {
        let (mut run, mut axes) = (self.shape.element().bytes(), SmallVec::<[Axis; 4]>::new());
        let mut to = run;
        for axis in order {
            let (size, from) = (self.shape.dims()[axis], self.strides[axis]);
            match axes.last_mut() {
                _ if size == 1 => {}
                None if from == run as isize => run *= size,
                Some(inner) if from == inner.from * inner.size as isize => inner.size *= size,
                _ => axes.push(Axis { size, from, to }),
            }
            to *= size;
        }
        (run, axes)
    }

    fn copy_axes(&self, origin: usize, target: &mut [u8], run: usize, axes: &[Axis]) {
        match *axes {
            // With a constant length, each copy is one move.
            [columns, rows] => match run {
                1 => self.copy_plane(origin, target, 1, columns, rows),
                2 => self.copy_plane(origin, target, 2, columns, rows),
                4 => self.copy_plane(origin, target, 4, columns, rows),
                8 => self.copy_plane(origin, target, 8, columns, rows),
                _ => self.copy_plane(origin, target, run, columns, rows),
            },
            [ref inner @ .., outer] => {
                for index in 0..outer.size {
                    let origin = origin.wrapping_add_signed(index as isize * outer.from);
                    self.copy_axes(origin, &mut target[index * outer.to..], run, inner);
                }
            }
            [] => unreachable!("there are at least two axes"),
        }
    }

    #[inline(always)]
    fn copy_plane(&self, origin: usize, target: &mut [u8], run: usize, columns: Axis, rows: Axis) {
        for first in (0..columns.size).step_by(STRIP) {
            for row in 0..rows.size {
                for column in first..columns.size.min(first + STRIP) {
                    let offset = row as isize * rows.from + column as isize * columns.from;
                    let source = &self.bytes[origin.wrapping_add_signed(offset)..][..run];
                    target[row * rows.to + column * columns.to..][..run].copy_from_slice(source);
                }
            }
        }
    }
}
