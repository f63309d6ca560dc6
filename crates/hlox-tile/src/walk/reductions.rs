//! Ops that accumulate along the reduced axes of the nest.

use hlox_ir::{
    BinaryOp, ComputationId, Convolution, Dot, ElementType, Literal, Monoid, Node, Op, WindowAxis,
};

use super::Walk;
use crate::body::{self, Accumulator, OpId};
use crate::domain::Unrolled;
use crate::index::{Index, Position};

impl Walk<'_> {
    /// The results of a node that has reduced axes, at a position.
    pub(super) fn reduction(&mut self, node: &Node, position: &[Index]) -> Vec<OpId> {
        let (source, reducer): (Position, _) = match &node.op {
            Op::Reduce { axes, reducer } => (
                interleave(
                    self.dims(node.operands[0]).len(),
                    axes,
                    self.reduced_position(node),
                    position,
                ),
                reducer,
            ),
            Op::ReduceWindow { window, reducer } => {
                let offsets = self.reduced_position(node);
                let axes = window.iter().zip(position).zip(&offsets);
                (
                    axes.map(|((axis, index), offset)| in_window(axis, index, offset)).collect(),
                    reducer,
                )
            }
            _ => {
                let sum = match self.finished_sum.clone() {
                    Some(view) => self.body.copy(view),
                    None => self.sum_of_products(node),
                };
                return vec![
                    self.body.convert(sum, self.graph.shape(node.results.get(0)).element()),
                ];
            }
        };
        self.accumulate(node, &source, *reducer)
    }

    pub(super) fn scan(&mut self, node: &Node, axis: usize, reverse: bool, reducer: ComputationId) {
        let mut dims = self.dims(node.operands[0]).to_vec();
        let last = dims.remove(axis) as i64 - 1;
        let mut position = self.body.unflatten(self.point.result.clone(), &dims);
        position.insert(
            axis,
            if reverse { &self.point.reduced * -1 + last } else { self.point.reduced.clone() },
        );
        self.body.is_scan = true;
        for (result, element) in node.results.iter().zip(self.accumulate(node, &position, reducer))
        {
            self.store(result, &position, element);
        }
    }

    fn reduced_position(&mut self, node: &Node) -> Position {
        let dims = self.graph.reduced_dims(node).unwrap_or_default();
        self.body.unflatten(self.point.reduced.clone(), &dims)
    }

    /// Reduces the arrays that `node` takes, each read at `source`, into its initial values.
    fn accumulate(&mut self, node: &Node, source: &Position, reducer: ComputationId) -> Vec<OpId> {
        let (arrays, initials) = node.operands.split_at(node.results.len());
        let terms: Vec<_> =
            arrays.iter().map(|&array| self.element(array, source.clone())).collect();
        let initials: Vec<_> =
            initials.iter().map(|&initial| self.element(initial, Position::new())).collect();
        if let Some(monoid) = self.fusion.module[reducer].as_monoid()
            && !monoid.is_float_product(self.body[terms[0]].element)
        {
            return vec![self.accumulate_unordered(monoid, initials[0], terms[0])];
        }
        let first = self.body.accumulators.len();
        let mut arguments = Vec::new();
        for (number, &term) in terms.iter().enumerate() {
            arguments.push(
                self.body.add(body::Op::Accumulator(first + number), self.body[term].element),
            );
        }
        arguments.extend(terms);
        let nexts = self.inline(reducer, &arguments);
        let accumulators = initials.into_iter().zip(nexts);
        accumulators
            .map(|(initial, next)| self.carry(Accumulator { initial, next, unordered: None }))
            .collect()
    }

    /// Each lane starts from the identity, so any other initial value joins in once, at the end.
    fn accumulate_unordered(&mut self, monoid: Monoid, initial: OpId, term: OpId) -> OpId {
        let element = self.body[term].element;
        let wide = element.accumulator();
        let term = self.body.convert(term, wide);
        let is =
            |scalar: Literal| self.body[initial].op == body::Op::Constant(element, scalar.bits(0));
        let is_zero_sum = monoid.0 == BinaryOp::Add && is(Literal::integer(element, 0));
        let is_neutral = is_zero_sum || is(monoid.identity(element));
        let initial = self.body.convert(initial, wide);
        let start = if is_neutral { initial } else { self.body.constant(&monoid.identity(wide)) };

        let so_far = self.body.add(body::Op::Accumulator(self.body.accumulators.len()), wide);
        let next = self.body.binary(monoid.0, so_far, term);
        let mut total =
            self.carry(Accumulator { initial: start, next, unordered: Some((monoid, term)) });
        if !is_neutral {
            total = self.body.binary(monoid.0, initial, total);
        }
        self.body.convert(total, element)
    }

    /// Adds an accumulator, and returns its final value.
    fn carry(&mut self, accumulator: Accumulator) -> OpId {
        let element = self.body[accumulator.next].element;
        self.body.accumulators.push(accumulator);
        self.body.add(body::Op::Reduced(self.body.accumulators.len() - 1), element)
    }

    /// A dot or a convolution at the walk's point, before it is rounded to the result's type.
    pub fn sum_of_products(&mut self, node: &Node) -> OpId {
        let terms = self.terms(node);
        let [lhs, rhs] = terms[0];
        let element = self.body[lhs].element;
        let initial = self.body.constant(&Literal::integer(element, 0));
        let so_far = self.body.add(body::Op::Accumulator(self.body.accumulators.len()), element);
        if self.group > 1 {
            let is_unsigned = self.graph.shape(node.operands[0]).element() == ElementType::U8;
            let operands = if is_unsigned { [rhs, lhs, so_far] } else { [lhs, rhs, so_far] };
            let next = self.body.add(body::Op::GroupMma(operands, self.group as u8), element);
            return self.carry(Accumulator { initial, next, unordered: None });
        }
        let add =
            |sum, [lhs, rhs]: [OpId; 2]| self.body.add(body::Op::Mma([lhs, rhs, sum]), element);
        let next = terms.into_iter().fold(so_far, add);
        let product = self.body.binary(BinaryOp::Multiply, lhs, rhs);
        self.carry(Accumulator { initial, next, unordered: Some((Monoid(BinaryOp::Add), product)) })
    }

    /// The [`Walk::factors`] of each term of a step.
    pub fn terms(&mut self, node: &Node) -> Vec<[OpId; 2]> {
        let (Unrolled { terms, stride }, first) =
            (self.point.unrolled, self.point.reduced.constant);
        let factors = |term: usize| {
            (self.term, self.point.reduced.constant) = (term, first + (term * stride) as i64);
            self.factors(node)
        };
        let all = (0..terms).map(factors).collect();
        (self.term, self.point.reduced.constant) = (0, first);
        all
    }

    /// The two elements that a dot or a convolution multiplies at the walk's point.
    pub fn factors(&mut self, node: &Node) -> [OpId; 2] {
        if self.group > 1 {
            return self.groups(node).expect("the schedule has found the groups");
        }
        let element: ElementType = self.graph.shape(node.results.get(0)).element().accumulator();
        self.stored_factors(node).map(|factor| self.body.convert(factor, element))
    }

    /// The same before they are converted.
    pub fn stored_factors(&mut self, node: &Node) -> [OpId; 2] {
        let result = node.results.get(0);
        let position = self.body.unflatten(self.point.result.clone(), self.dims(result));
        let reduced = self.reduced_position(node);
        let [in_lhs, in_rhs] = match &node.op {
            Op::Dot(dot) => self.dot_sources(node, dot, &position, &reduced),
            Op::Convolution(convolution) => {
                self.convolution_sources(node, convolution, &position, &reduced)
            }
            op => unreachable!("{} multiplies nothing", op.name()),
        };
        [(0, in_lhs), (1, in_rhs)].map(|(side, position)| {
            match self.packed[side].get(self.term).cloned() {
                Some(view) => self.body.copy(view),
                None => self.element(node.operands[side], position),
            }
        })
    }

    fn dot_sources(
        &self,
        node: &Node,
        dot: &Dot,
        position: &[Index],
        reduced: &[Index],
    ) -> [Position; 2] {
        let (batch, free) = position.split_at(dot.lhs_batch.len());
        let mut free = free.iter();
        let sides =
            [(0, &dot.lhs_batch, &dot.lhs_contracting), (1, &dot.rhs_batch, &dot.rhs_contracting)];
        sides.map(|(side, batch_axes, summed_axes)| {
            let index_of = |axis: usize| {
                let find = |axes: &[usize]| axes.iter().position(|&listed| listed == axis);
                let listed = find(batch_axes)
                    .map(|at| &batch[at])
                    .or(find(summed_axes).map(|at| &reduced[at]));
                listed.or_else(|| free.next()).expect("the result has each free axis").clone()
            };
            (0..self.dims(node.operands[side]).len()).map(index_of).collect()
        })
    }

    fn convolution_sources(
        &mut self,
        node: &Node,
        convolution: &Convolution,
        position: &[Index],
        reduced: &[Index],
    ) -> [Position; 2] {
        let Convolution { input, kernel, output, window, feature_groups, batch_groups, .. } =
            convolution;
        let (dims, kernel_dims) = (self.dims(node.results.get(0)), self.dims(node.operands[1]));
        let (feature, summed_feature) = (&position[output.feature], &reduced[window.len()]);
        let mut group_start = |groups: usize, size: usize| match groups {
            1 => Index::default(),
            _ => &self.body.quotient(feature, (dims[output.feature] / groups) as i64) * size as i64,
        };
        let mut in_input: Position = position.into();
        in_input[input.batch] =
            group_start(*batch_groups, dims[output.batch]) + position[output.batch].clone();
        in_input[input.feature] =
            group_start(*feature_groups, kernel_dims[kernel.feature]) + summed_feature.clone();
        let mut in_kernel: Position = position.into();
        in_kernel[kernel.batch] = feature.clone();
        in_kernel[kernel.feature] = summed_feature.clone();
        for (number, axis) in window.iter().enumerate() {
            in_input[input.spatial[number]] =
                in_window(axis, &position[output.spatial[number]], &reduced[number]);
            in_kernel[kernel.spatial[number]] = reduced[number].clone();
        }
        [in_input, in_kernel]
    }
}

/// Where a window's element is. Fusion has already turned the window's padding into a pad.
fn in_window(axis: &WindowAxis, window: &Index, offset: &Index) -> Index {
    window * axis.stride as i64 + offset * axis.dilation as i64
}

/// A position with `reduced` on `axes` and `kept` on the others.
fn interleave(rank: usize, axes: &[usize], reduced: Position, kept: &[Index]) -> Position {
    let (mut reduced, mut kept) = (reduced.into_iter(), kept.iter().cloned());
    (0..rank)
        .filter_map(|axis| if axes.contains(&axis) { reduced.next() } else { kept.next() })
        .collect()
}
