//! Walks a loop fusion back from its results, to build the body of a nest.
//!
//! Each value is asked for at a position. Views only change the position, and answers are kept by
//! (value, position), so a shared value is never walked as a tree.

mod groups;
mod indexing;
mod pieces;
mod reductions;

use hlox_ir::{Computation, Module, Node, NodeId, Op, Target, Value};
use rustc_hash::FxHashMap;

use crate::body::{self, Body, Buffer, OpId, View};
use crate::domain::Point;
use crate::index::{Index, Position};

pub use pieces::Seam;

/// Where an operand or a result of a fusion is.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub buffer: Buffer,
    /// For an array of which the buffer holds only the current block: the elements in one row.
    pub row_length: Option<usize>,
}

/// A loop fusion, and where its operands and results are.
pub struct Fusion<'a> {
    pub module: &'a Module,
    pub graph: &'a Computation,
    operands: Vec<Place>,
    results: Vec<Place>,
    /// Its dot or convolution, if it has one.
    pub product: Option<&'a Node>,
    /// For each concatenation, where each operand starts, and where the last ends.
    boundaries: FxHashMap<NodeId, Vec<i64>>,
}

impl<'a> Fusion<'a> {
    pub fn new(
        module: &'a Module,
        graph: &'a Computation,
        operands: Vec<Place>,
        results: Vec<Place>,
    ) -> Self {
        let product =
            graph.nodes().iter().find(|node| matches!(node.op, Op::Dot(_) | Op::Convolution(_)));
        Self { module, graph, operands, results, product, boundaries: pieces::boundaries(graph) }
    }

    /// How many steps of its product one instruction could take, going by the types.
    pub fn group_on(&self, target: &Target) -> usize {
        self.product.map_or(1, |node| {
            let factors = [0, 1].map(|side| self.graph.shape(node.operands[side]).element());
            target.product_group(
                factors,
                self.graph.shape(node.results.get(0)).element().accumulator(),
            )
        })
    }

    /// Whether the fusion holds a concatenation or a pad.
    pub fn has_pieces(&self) -> bool {
        self.graph.nodes().iter().any(|node| matches!(node.op, Op::Concatenate(_) | Op::Pad(_)))
    }
}

/// A position that has been given a number, so that elementwise ops pass it on for free.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct At(u32);

/// The state of one walk.
pub struct Walk<'a> {
    fusion: &'a Fusion<'a>,
    graph: &'a Computation,
    pub body: Body,
    pub point: Point,
    positions: Vec<Position>,
    position_numbers: FxHashMap<Position, At>,
    answers: FxHashMap<(Value, At), OpId>,
    /// The first row of the current block.
    pub first_row: Index,
    /// If set, the sum that the fusion's dot or convolution has already left in memory.
    pub finished_sum: Option<View>,
    /// The packed copies, if any, of the two operands of the fusion's dot or convolution, for
    /// each term of a step.
    pub packed: [Vec<View>; 2],
    /// The term that is being walked.
    term: usize,
    /// How many steps of its sum the product takes at a time. See [`Walk::groups`].
    pub group: usize,
    /// If set, the walk only collects the seams that it crosses, and its body must not be run.
    pub seams: Option<Vec<Seam>>,
    /// Whether the body may get a guard. A nest that holds several points may not.
    pub branches: bool,
}

impl<'a> Walk<'a> {
    pub fn new(fusion: &'a Fusion<'a>, (body, point): (Body, Point)) -> Self {
        Self {
            fusion,
            graph: fusion.graph,
            body,
            point,
            positions: Vec::new(),
            position_numbers: FxHashMap::default(),
            answers: FxHashMap::default(),
            first_row: Index::default(),
            finished_sum: None,
            packed: Default::default(),
            term: 0,
            group: 1,
            seams: None,
            branches: false,
        }
    }

    /// Adds all that the fusion computes and stores at the walk's point.
    pub fn store_results(&mut self) {
        let root = self.graph.node(self.graph.results()[0]);
        match &root.op {
            Op::DynamicUpdateSlice => self.update_slice(root),
            Op::Scatter { indexing, combiner } => _ = self.scatter(root, indexing, *combiner),
            Op::Scan { axis, reverse, reducer } => self.scan(root, *axis, *reverse, *reducer),
            _ => {
                for &result in self.graph.results() {
                    let position =
                        self.body.unflatten(self.point.result.clone(), self.dims(result));
                    let element = self.element(result, position.clone());
                    self.store(result, &position, element);
                }
            }
        }
    }

    fn dims(&self, value: Value) -> &'a [usize] {
        self.graph.shape(value).dims()
    }

    fn view(&self, place: Place, value: Value, position: &[Index]) -> View {
        let mut offset = Index::flatten(position, self.dims(value));
        offset.add_multiple(&self.first_row, -(place.row_length.unwrap_or(0) as i64));
        View { buffer: place.buffer, element: self.graph.shape(value).element(), offset }
    }

    /// Where a value goes, if the fusion returns it.
    fn destination(&self, value: Value, position: &[Index]) -> Option<View> {
        let number = self.graph.results().iter().position(|&result| result == value)?;
        Some(self.view(self.fusion.results[number], value, position))
    }

    fn store(&mut self, value: Value, position: &[Index], element: OpId) {
        self.body.stores.extend(self.destination(value, position).map(|view| (view, element)));
    }

    /// The element of a value at a position within it.
    fn element(&mut self, value: Value, position: Position) -> OpId {
        let next = At(self.positions.len() as u32);
        let at = *self.position_numbers.entry(position).or_insert_with_key(|position| {
            self.positions.push(position.clone());
            next
        });
        self.element_at(value, at)
    }

    fn element_at(&mut self, value: Value, at: At) -> OpId {
        if let Some(&answer) = self.answers.get(&(value, at)) {
            return answer;
        }
        let node = self.graph.node(value);
        let answer = if node.op.is_elementwise() {
            let operands =
                node.operands.iter().map(|&operand| self.element_at(operand, at)).collect();
            self.body
                .add(body::Op::Map(node.op.clone(), operands), self.graph.shape(value).element())
        } else if self.graph.reduced_dims(node).is_some() {
            let position = self.positions[at.0 as usize].clone();
            let answers = self.reduction(node, &position);
            self.answers
                .extend(node.results.iter().zip(&answers).map(|(value, &op)| ((value, at), op)));
            answers[self.graph.result_number(value)]
        } else {
            self.moved(value, self.positions[at.0 as usize].clone())
        };
        self.answers.insert((value, at), answer);
        answer
    }

    /// The element of a leaf, or of an op that only moves elements.
    fn moved(&mut self, value: Value, mut position: Position) -> OpId {
        let node = self.graph.node(value);
        let source = match &node.op {
            Op::Parameter { number, .. } => {
                let view = self.view(self.fusion.operands[*number], value, &position);
                return self.body.copy(view);
            }
            Op::Constant(scalar) => return self.body.constant(scalar),
            Op::Iota { shape, axis } => {
                let number = body::Op::Number(shape.element(), position.swap_remove(*axis));
                return self.body.add(number, shape.element());
            }
            Op::Concatenate(axis) => return self.concatenate(value, *axis, position),
            Op::Pad(padding) => return self.pad(node, padding, position),
            Op::Broadcast { axes, .. } => {
                let sizes = self.dims(node.operands[0]).iter();
                let kept = |(&axis, &size): (&usize, &usize)| &position[axis] * i64::from(size > 1);
                axes.iter().zip(sizes).map(kept).collect()
            }
            Op::Reshape(dims) => self.reshaped(&position, dims, self.dims(node.operands[0])),
            Op::Transpose(permutation) => {
                let mut source = position.clone();
                permutation.iter().zip(position).for_each(|(&axis, index)| source[axis] = index);
                source
            }
            Op::Reverse(axes) => {
                for &axis in axes {
                    position[axis] = &position[axis] * -1 + (self.dims(value)[axis] as i64 - 1);
                }
                position
            }
            Op::Slice(ranges) => {
                let axes = position.iter().zip(ranges);
                axes.map(|(index, range)| index * range.stride as i64 + range.start as i64)
                    .collect()
            }
            Op::DynamicSlice(sizes) => {
                self.shifted(position, &node.operands[1..], sizes, node.operands[0])
            }
            Op::Gather(gather) => self.gathered(node, gather, &position),
            op => unreachable!("{} cannot be inside a loop fusion", op.name()),
        };
        self.element(node.operands[0], source)
    }

    /// The same element under other sizes. Each run of axes with equal products on the two sides
    /// is converted on its own, so that the indices of one never end up in the divisions of another.
    fn reshaped(&mut self, position: &[Index], from: &[usize], to: &[usize]) -> Position {
        let mut source = Position::new();
        let mut start = 0;
        while source.len() < to.len() {
            let (mut end, mut last) = (start, source.len() + 1);
            let (mut have, mut need) = (1, to[source.len()]);
            while have != need {
                if have < need {
                    (have, end) = (have * from[end], end + 1);
                } else {
                    (need, last) = (need * to[last], last + 1);
                }
            }
            let flat = Index::flatten(&position[start..end], &from[start..end]);
            source.extend(self.body.unflatten(flat, &to[source.len()..last]));
            start = end;
        }
        source
    }

    /// Adds the ops of a computation on scalars, and returns its results.
    fn inline(&mut self, callee: hlox_ir::ComputationId, arguments: &[OpId]) -> Vec<OpId> {
        let callee = &self.fusion.module[callee];
        let mut ops: Vec<OpId> = Vec::with_capacity(callee.value_count());
        for node in callee.nodes() {
            ops.push(match &node.op {
                Op::Parameter { number, .. } => arguments[*number],
                Op::Constant(scalar) => self.body.constant(scalar),
                op => {
                    let operands =
                        node.operands.iter().map(|operand| ops[operand.index()]).collect();
                    self.body.add(
                        body::Op::Map(op.clone(), operands),
                        callee.shape(node.results.get(0)).element(),
                    )
                }
            });
        }
        callee.results().iter().map(|result| ops[result.index()]).collect()
    }
}
