//! The schedule for a matmul: a dot or a convolution in which both operands are reused.
//!
//! A block has a rectangle of the sums in its registers. In each pass, it copies a panel of each
//! operand to shared memory, from whatever layout that has, and multiplies them. For
//! `bf16[4096,4096]` squared, a block has 128 x 64 sums and a pass 64 terms, so each element that is
//! read serves 64 or 128 products. The sums then go through shared memory to the ops that follow.

use std::cmp::Reverse;

use hlox_ir::ElementType::{self, Bf16, F16, F32, S8, S32, U8, U32};
use hlox_ir::{Literal, Node, Order};
use hlox_kernel::Factors;

use super::blocks::{Rectangle, point, size};
use super::nest::suits_vectors;
use super::{LANES, Schedule};
use crate::body::{Body, Buffer, Op, OpId, Role, View};
use crate::domain::Domain;
use crate::index::Index;
use crate::program::{Nest, Panel, Product, Stage};
use crate::walk::{Fusion, Walk};

/// The threads that [`Product`] is lowered for.
const THREADS: usize = 256;

/// The columns of a block, and its rows: twice as many if that leaves [`BUSY_BLOCKS`].
const SIDE: usize = 64;
const BUSY_BLOCKS: usize = 256;

/// The bytes of terms in a pass, without tensor cores and with them.
const PASS_BYTES: (usize, usize) = (64, 128);

/// What is added to each line in shared memory, so that lines start in different banks.
const PADDING_BYTES: usize = 16;

/// With fewer rows, columns or terms, most of a block's products would be padding.
const MIN_SIZE: usize = 16;

/// A longer sum needs more than two levels to stay accurate.
const MAX_DEPTH: usize = 32 << 10;

/// Fewer blocks than this are slower than teams of threads, unless their sums are this short.
const FEW_BLOCKS: (usize, usize) = (16, 1024);

/// A matmul, with each axis of its domain sorted by the operands that vary along it.
struct Matmul<'a> {
    fusion: &'a Fusion<'a>,
    domain: &'a Domain,
    node: &'a Node,
    batch: Vec<usize>,
    /// The operand and the axes of the rows, and those of the columns.
    sides: [(usize, Vec<usize>); 2],
    depth: Vec<usize>,
    /// How many blocks there are along the batch, the rows and the columns.
    blocks: [usize; 3],
    passes: usize,
    product: Product,
    /// For each side, whether its neighbours in memory lie across the terms.
    reads_across: [bool; 2],
}

/// `plain` is the body with one axis for each of the domain's.
pub fn schedule(
    fusion: &Fusion,
    domain: &Domain,
    plain: &Body,
    threads: usize,
) -> Option<Schedule> {
    let matmul = Matmul::recognise(fusion, domain, plain).filter(|_| threads == THREADS)?;
    let Product { panels, sums: (start, pitch), elements: [_, sum], .. } = matmul.product;
    let packs = [0, 1]
        .map(|side| matmul.vectorised(&matmul.line_axes(side), |lanes| matmul.pack(side, lanes)));
    let passes = Vec::from_iter((matmul.passes > 1).then_some(matmul.passes));
    let multiply = Stage { passes, nests: packs.into(), product: Some(matmul.product) };
    let finish = matmul.vectorised(&matmul.sides[1].1, |lanes| matmul.finish(lanes));
    let [rows, columns] = panels.map(|panel| panel.start..panel.start + matmul.bytes(panel));
    let sums = start..start + panels[0].width * pitch * sum.bytes();
    Some(Schedule {
        stages: vec![multiply, Stage::once(vec![finish])],
        workers: matmul.blocks.iter().product(),
        scratch: vec![rows, columns, sums],
    })
}

fn on_tensor_cores(stored: [ElementType; 2], sum: ElementType) -> Option<Factors> {
    match (stored, sum) {
        ([Bf16, Bf16], F32) => Some(Factors::Bf16),
        ([F16, F16], F32) => Some(Factors::F16),
        ([S8, S8], S32 | U32) => Some(Factors::S8),
        ([U8, U8], S32 | U32) => Some(Factors::U8),
        _ => None,
    }
}

impl<'a> Matmul<'a> {
    fn recognise(fusion: &'a Fusion, domain: &'a Domain, plain: &Body) -> Option<Self> {
        let [accumulator] = &plain.accumulators[..] else { return None };
        let (Op::Mma([lhs, rhs, _]), sum) =
            (&plain[accumulator.next].op, plain[accumulator.next].element)
        else {
            return None;
        };
        let (operands, graph) = ([*lhs, *rhs], fusion.graph);
        let node = graph.nodes().iter().find(|node| graph.reduced_dims(node).is_some())?;
        let owner = |axis| operands.map(|operand| plain[operand].axes.contains(axis));
        let owned_by = |test: &dyn Fn([bool; 2]) -> bool| {
            Vec::from_iter(plain.axes_with(Role::Parallel).filter(|&axis| test(owner(axis))))
        };
        let mut sides =
            [0, 1].map(|side| (side, owned_by(&|varies| varies[side] && !varies[1 - side])));
        // The results are stored along the columns.
        sides.order_by_key(|side| side.1.last().copied());
        let stride = |operand: OpId, axis| {
            let strides =
                plain.reads_for([operand]).filter_map(|view| plain.stride(&view.offset, axis));
            strides.map(i64::abs).filter(|&stride| stride > 0).min().unwrap_or(i64::MAX)
        };
        let mut depth = Vec::from_iter(plain.axes_with(Role::Reduced));
        depth.order_by_key(|&axis| Reverse(stride(*lhs, axis)));
        let (batch, [rows, columns, terms]) = (
            owned_by(&|[left, right]| left == right),
            [&sides[0].1, &sides[1].1, &depth].map(|axes| size(domain, axes)),
        );
        if rows.min(columns).min(terms) < MIN_SIZE
            || terms > MAX_DEPTH
            || sum.bytes() < 4
            || sum.is_complex()
        {
            return None;
        }

        let stored = [0, 1].map(|side| graph.shape(node.operands[side]).element());
        let factors = on_tensor_cores(stored, sum);
        let (factor, pass_bytes) =
            factors.map_or((sum, PASS_BYTES.0), |_| (stored[0], PASS_BYTES.1));
        let blocks_of =
            |height| [size(domain, &batch), rows.div_ceil(height), columns.div_ceil(SIDE)];
        let count = |height| blocks_of(height).iter().product::<usize>();
        let height = if sum.bytes() == 4 && rows > SIDE && count(2 * SIDE) >= BUSY_BLOCKS {
            2 * SIDE
        } else {
            SIDE
        };
        if count(height) < FEW_BLOCKS.0 && terms > FEW_BLOCKS.1 {
            return None;
        }
        let (pass, padding) = (pass_bytes / factor.bytes(), PADDING_BYTES / factor.bytes());
        let reads_across = sides.each_ref().map(|(operand, axes)| {
            stride(operands[*operand], axes[axes.len() - 1])
                < stride(operands[*operand], depth[depth.len() - 1])
        });
        let mut end = 0;
        let panels =
            [(height, reads_across[0]), (SIDE, reads_across[1])].map(|(width, reads_across)| {
                // Only 16-bit numbers can be transposed on their way to a tensor core.
                let is_across = factors.is_none() || reads_across && factor.bytes() == 2;
                let (lines, length) = if is_across { (pass, width) } else { (width, pass) };
                let start = end;
                end += lines * (length + padding) * factor.bytes();
                Panel { start, width, is_across, pitch: length + padding }
            });
        // They start apart from both panels only so that the verifier can tell which a view is of.
        let sums = (PADDING_BYTES, SIDE + 2 * LANES);
        let product = Product { panels, depth: pass, elements: [factor, sum], factors, sums };
        let blocks = blocks_of(height);
        Some(Self {
            fusion,
            domain,
            node,
            batch,
            sides,
            depth,
            blocks,
            passes: terms.div_ceil(pass),
            product,
            reads_across,
        })
    }

    fn bytes(&self, panel: Panel) -> usize {
        let lines = if panel.is_across { self.product.depth } else { panel.width };
        lines * panel.pitch * self.product.elements[0].bytes()
    }

    /// The axes along which an operand's neighbours lie.
    fn line_axes(&self, side: usize) -> Vec<usize> {
        if self.reads_across[side] { self.sides[side].1.clone() } else { self.depth.clone() }
    }

    /// A nest with vectors along the last of some axes if that suits it, and else without.
    fn vectorised(&self, axes: &[usize], build: impl Fn(usize) -> (Body, Rectangle)) -> Nest {
        let suits = |(body, rectangle): &(Body, Rectangle)| {
            rectangle.lane_axis().is_some_and(|axis| suits_vectors(body, axis))
        };
        let divides = self.domain.axes[axes[axes.len() - 1]].extent.is_multiple_of(LANES);
        let (body, rectangle) =
            divides.then(|| build(LANES)).filter(suits).unwrap_or_else(|| build(1));
        rectangle.nest(body, THREADS, false)
    }

    /// The nest that copies one panel. It has zeros past the last term.
    fn pack(&self, side: usize, lanes: usize) -> (Body, Rectangle) {
        let (Product { panels, depth, elements: [factor, _], .. }, (operand, axes)) =
            (self.product, &self.sides[side]);
        let (panel, turns) = (panels[side], usize::from(self.reads_across[side]));
        fn turned<T>(mut pair: [T; 2], turns: usize) -> [T; 2] {
            pair.rotate_left(turns);
            pair
        }
        let mut body = Body::default();
        let (worker, pass) = (
            body.add_axis(self.blocks.iter().product(), Role::Worker),
            body.add_axis(self.passes, Role::Pass),
        );
        let rectangle = Rectangle::new(&mut body, turned([panel.width, depth], turns), lanes);
        let block = body.unflatten(worker, &self.blocks);
        let sizes = [size(self.domain, axes), size(self.domain, &self.depth)];
        let (offsets, are_inside) = rectangle.place(
            &mut body,
            turned([&block[1 + side], &pass], turns),
            turned(sizes, turns),
        );
        let ([across, term], [_, has_term]) = (turned(offsets, turns), turned(are_inside, turns));
        let point = point(
            &mut body,
            self.domain,
            [
                (self.batch.clone(), block[0].clone()),
                (axes.clone(), across),
                (self.depth.clone(), term),
            ],
        );

        let mut walk = Walk::new(self.fusion, (body, point));
        let (stored, mut body) = (walk.stored_factors(self.node)[*operand], walk.body);
        let (value, zero) =
            (body.convert(stored, factor), body.constant(&Literal::integer(factor, 0)));
        let value = has_term.map_or(value, |has_term| body.select(has_term, value, zero));
        let is_turned = panel.is_across != self.reads_across[side];
        let [line, along] = turned([rectangle.line.clone(), rectangle.along()], is_turned.into());
        let view = View {
            buffer: Buffer::Scratch(panel.start),
            element: factor,
            offset: &line * panel.pitch as i64 + along,
        };
        body.stores.push((view, value));
        (body, rectangle)
    }

    /// The nest that takes the sums through the rest of the fusion.
    fn finish(&self, lanes: usize) -> (Body, Rectangle) {
        let Product { panels, sums: (start, pitch), elements: [_, element], .. } = self.product;
        let mut body = Body::default();
        let worker = body.add_axis(self.blocks.iter().product(), Role::Worker);
        let rectangle = Rectangle::new(&mut body, panels.map(|panel| panel.width), lanes);
        let (block, axes) = (
            body.unflatten(worker, &self.blocks),
            self.sides.each_ref().map(|side| side.1.clone()),
        );
        let (offsets, are_inside) = rectangle.place(
            &mut body,
            [&block[1], &block[2]],
            axes.each_ref().map(|axes| size(self.domain, axes)),
        );
        body.guard = body.all(are_inside.into_iter().flatten());
        let offsets = axes.into_iter().zip(offsets).chain([(self.batch.clone(), block[0].clone())]);
        let point = point(&mut body, self.domain, offsets);

        let mut walk = Walk::new(self.fusion, (body, point));
        let offset: Index = &rectangle.line * pitch as i64 + rectangle.along();
        walk.finished_sum = Some(View { buffer: Buffer::Scratch(start), element, offset });
        walk.store_results();
        (walk.body, rectangle)
    }
}
