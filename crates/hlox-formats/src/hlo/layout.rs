//! Where a layout puts each element, which is all that a `bitcast` keeps.
//!
//! A TPU stores the fastest axes in *tiles*. `f32[8,256]{1,0:T(8,128)}` is padded to whole tiles,
//! and lies as `[1,2,8,128]` does: the left half of each row, and then the right. A further tile
//! cuts the last axes of that array again.

use hlox_ir::{Axes, Diagnostic, Dims, Graph, Op, Order, Shape, Span, Value};
use smallvec::smallvec;

use super::Result;
use crate::grammar::hlo_cursor::Cursor;

/// The most that all tiles of a layout may hold together. A TPU's come to 2^19.
const MAX_TILED: usize = 1 << 24;

/// In a tile, `*` joins an axis to the next.
const JOINED: usize = 0;

/// An array's type with its layout.
pub struct Stored {
    shape: Shape,
    /// The axes from the slowest to the fastest.
    pub order: hlox_ir::Layout,
    tiles: Vec<Dims>,
    element_bits: u32,
}

impl Stored {
    /// `{1,0:T(8,128)(2,1)E(4)S(1)}`
    pub fn read(text: Cursor, layout: Option<Span>, shape: &Shape) -> Result<Self> {
        let mut own = Self {
            shape: shape.clone(),
            order: hlox_ir::Layout::row_major(shape.rank()),
            tiles: Vec::new(),
            element_bits: shape.element().bits(),
        };
        let Some(layout) = layout else { return Ok(own) };
        let refused = || {
            Diagnostic::unsupported(format!("the layout {} is not supported", text.quote(layout)))
                .at(layout)
        };
        let mut cursor = text.at(layout);
        cursor.expect(b'{')?;
        own.order.0.clear();
        while !cursor.eat(b':') && cursor.peek() != Some(b'}') {
            own.order.0.push(cursor.integer()?);
            cursor.eat(b',');
        }
        own.order.0.reverse();
        if !own.order.fits(shape.rank()) {
            let message =
                format!("the layout must name each of {} dimension(s) once", shape.rank());
            return Err(Diagnostic::invalid(message).at(layout));
        }
        while !cursor.eat(b'}') {
            let tag = cursor.word();
            match cursor.text(tag) {
                "T" => own.read_tiles(&mut cursor)?.then_some(()).ok_or_else(refused)?,
                "E" => match cursor.list::<u32, Vec<_>>(b"()", Cursor::integer)?[..] {
                    [bits] => own.element_bits = bits,
                    _ => return Err(refused()),
                },
                // A memory space, padding at the end and room for sizes move no element.
                "S" | "L" | "M" => _ = cursor.skip_group(b'(')?,
                _ => return Err(refused()),
            }
        }
        Ok(own)
    }

    /// Tells whether they are of a form that hlox follows.
    fn read_tiles(&mut self, cursor: &mut Cursor) -> Result<bool> {
        let size = |cursor: &mut Cursor| match cursor.eat(b'*') {
            true => Ok(JOINED),
            false => cursor.integer::<std::num::NonZeroUsize>().map(usize::from),
        };
        while cursor.peek() == Some(b'(') {
            self.tiles.push(cursor.list(b"()", size)?);
        }
        let sizes = || self.tiles.iter().flatten();
        let count = sizes().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
        Ok(count.is_some_and(|count| count <= MAX_TILED)
            && sizes().count() <= Shape::MAX_RANK
            && self.tiles.iter().all(|tile| tile.last().is_some_and(|&size| size != JOINED))
            && self.tiles.iter().skip(1).flatten().all(|&size| size != JOINED))
    }

    fn ordered_dims(&self) -> Dims {
        self.order.0.iter().map(|&axis| self.shape.dims()[axis]).collect()
    }

    /// The sizes that the first tile cuts, and the tiles without `*`.
    fn tiling(&self) -> (Dims, Vec<Dims>) {
        let (mut dims, mut tiles) = (self.ordered_dims(), self.tiles.clone());
        let Some(first) = tiles.first_mut() else { return (dims, tiles) };
        at_least(&mut dims, first.len());
        while let Some(at) = first.iter().position(|&size| size == JOINED) {
            let axis = dims.len() - first.len() + at;
            let outer = dims.remove(axis);
            dims[axis] *= outer;
            first.remove(at);
        }
        (dims, tiles)
    }

    /// The address of element `i`, counted without tiles, as pairs of a weight and a stride: `i` is
    /// divided by each weight in turn, and each quotient counts so many strides. Layouts with the
    /// same pairs put every element in the same place.
    fn addressing(&self) -> Vec<(usize, u128)> {
        /// Of `size` places, only the first `used` hold elements.
        #[derive(Clone, Copy)]
        struct Axis {
            weight: usize,
            used: usize,
            size: usize,
        }
        let (dims, tiles) = self.tiling();
        let weights = Shape::new(self.shape.element(), &dims).strides();
        let axis = |(&size, weight)| Axis { weight, used: size, size };
        let mut axes: Vec<_> = dims.iter().zip(weights).map(axis).collect();
        for tile in tiles {
            while axes.len() < tile.len() {
                axes.insert(0, Axis { weight: 1, used: 1, size: 1 });
            }
            for (at, &part) in (axes.len() - tile.len()..).zip(&tile) {
                let Axis { weight, used, size } = axes[at];
                axes.push(Axis { weight, used: used.min(part), size: part });
                let (used, size) = (used.div_ceil(part), size.div_ceil(part));
                axes[at] = Axis { weight: weight.saturating_mul(part), used, size };
            }
        }
        let (mut pairs, mut stride) = (Vec::new(), 1u128);
        for Axis { weight, used, size } in axes.into_iter().rev() {
            pairs.extend((used > 1).then_some((weight, stride)));
            stride = stride.saturating_mul(size as u128);
        }
        pairs.order();
        pairs.dedup_by(|outer, inner| {
            outer.0 % inner.0 == 0 && outer.1 == inner.1.saturating_mul((outer.0 / inner.0) as u128)
        });
        pairs
    }

    /// What each tile does to the sizes.
    fn cuts(&self) -> Result<Vec<Cut>> {
        let ((mut dims, tiles), mut cuts) = (self.tiling(), Vec::new());
        for tile in tiles {
            at_least(&mut dims, tile.len());
            let first = dims.len() - tile.len();
            let mut split = Dims::from(&dims[..first]);
            let pairs = dims[first..].iter().zip(&tile);
            split.extend(pairs.flat_map(|(size, &part)| [size.div_ceil(part), part]));
            Shape::new(self.shape.element(), &split).check_limits()?;
            let every_other = |offset| (first + offset..split.len()).step_by(2);
            let order: Axes = (0..first).chain(every_other(0)).chain(every_other(1)).collect();
            let mut padded = Dims::from(&dims[..first]);
            padded.extend(split[first..].chunks(2).map(|pair| pair[0] * pair[1]));
            let tiled: Dims = order.iter().map(|&axis| split[axis]).collect();
            let dims = std::mem::replace(&mut dims, tiled.clone());
            cuts.push(Cut { dims, padded, split, order: hlox_ir::Layout(order), tiled });
        }
        Ok(cuts)
    }

    /// The elements that memory holds, with the padding.
    fn count(&self) -> Result<usize> {
        Ok(self.cuts()?.last().map_or(self.shape.count(), |cut| cut.tiled.iter().product()))
    }

    fn without_tiles(self) -> Self {
        Self { tiles: Vec::new(), ..self }
    }

    /// The array in the order of its memory, with zeros for padding.
    fn store(&self, graph: &mut Graph, x: Value) -> Result<Value> {
        let mut x = graph.transpose(x, &self.order.0)?;
        for Cut { dims, padded, split, order, .. } in self.cuts()? {
            x = reshape(graph, x, &dims).and_then(|x| resize(graph, x, &padded))?;
            x = reshape(graph, x, &split).and_then(|x| graph.transpose(x, &order.0))?;
        }
        Ok(x)
    }

    /// The inverse of that.
    fn load(&self, graph: &mut Graph, mut x: Value) -> Result<Value> {
        for Cut { dims, padded, order, tiled, .. } in self.cuts()?.into_iter().rev() {
            x = reshape(graph, x, &tiled).and_then(|x| graph.transpose(x, &order.inverse()))?;
            x = reshape(graph, x, &padded).and_then(|x| resize(graph, x, &dims))?;
        }
        let x = reshape(graph, x, &self.ordered_dims())?;
        graph.transpose(x, &self.order.inverse())
    }
}

/// The sizes of an array as one tile pads its axes, splits them, and puts the parts in order.
struct Cut {
    dims: Dims,
    padded: Dims,
    split: Dims,
    order: hlox_ir::Layout,
    tiled: Dims,
}

/// The same bytes under another type and layout: into memory order, across, and out again.
pub fn bitcast(graph: &mut Graph, x: Value, mut from: Stored, mut to: Stored) -> Result<Value> {
    let [source, target] = [&from, &to].map(|own| own.shape.element());
    let is_packed = from.element_bits == source.bits() && to.element_bits == target.bits();
    if !is_packed && (from.element_bits, source.bits()) != (to.element_bits, target.bits()) {
        let message = "bitcast: elements with padding can only become others of their size";
        return Err(Diagnostic::unsupported(message));
    }
    let is_alike = (from.shape.count(), source.bits()) == (to.shape.count(), target.bits());
    if from.shape.count() == 0 || is_alike && from.addressing() == to.addressing() {
        (from, to) = (from.without_tiles(), to.without_tiles());
    }
    let (count, bits) = (to.count()?, |count: usize, bits: u32| count as u128 * u128::from(bits));
    if bits(from.count()?, source.bits()) != bits(count, target.bits()) {
        let message = format!("bitcast: {} and {} differ in size", from.shape, to.shape);
        return Err(Diagnostic::invalid(message));
    }
    let mut x = from.store(graph, x)?;
    if source != target {
        let pieces = (target.bits() / source.bits()) as usize;
        if pieces > 1 {
            x = graph.reshape(x, &[count, pieces])?;
        }
        x = graph.add(Op::BitcastConvert(target), &[x])?;
    }
    to.load(graph, x)
}

/// A TPU's `ConcatBitcast`: the array whose memory is that of the parts, one after another.
pub fn concatenate(graph: &mut Graph, parts: &[(Value, Stored)], to: &Stored) -> Result<Value> {
    let (whole, rank) = (to.ordered_dims(), to.shape.rank());
    let is_whole_tiles = |(_, part): &(Value, Stored)| {
        let dims = part.ordered_dims();
        (&part.order, &part.tiles) == (&to.order, &to.tiles)
            && dims.get(1..) == whole.get(1..)
            && to.tiles.first().is_none_or(|tile| {
                tile.len() < rank || tile.len() == rank && dims[0].is_multiple_of(tile[0])
            })
    };
    let mut values = Vec::from_iter(parts.iter().map(|part| part.0));
    if rank > 0 && parts.iter().all(is_whole_tiles) {
        return graph.add(Op::Concatenate(to.order.0[0]), &values);
    }
    for (value, (_, part)) in values.iter_mut().zip(parts) {
        *value = part.store(graph, *value).and_then(|x| graph.reshape(x, &[part.count()?]))?;
    }
    graph.add(Op::Concatenate(0), &values).and_then(|joined| to.load(graph, joined))
}

/// A tile may have more axes than its array.
fn at_least(dims: &mut Dims, rank: usize) {
    let missing: Dims = smallvec![1; rank.saturating_sub(dims.len())];
    dims.insert_from_slice(0, &missing);
}

fn reshape(graph: &mut Graph, x: Value, dims: &[usize]) -> Result<Value> {
    if graph.shape(x).dims() == dims { Ok(x) } else { graph.reshape(x, dims) }
}

/// Pads or cuts each axis at its end.
fn resize(graph: &mut Graph, x: Value, dims: &[usize]) -> Result<Value> {
    dims.iter().enumerate().try_fold(x, |x, (axis, &size)| graph.range(x, axis, 0..size as i64))
}
