//! The ops that make some outputs for one matrix of scores, of any number of rows and columns.

use hlox_ir::{Axes, Computation, Dot, ElementType, Node, Op, Order, Span, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::layout::{Layout, Part, by_axis, feature, features, of_axes};
use super::region::{Region, dot_sides};

/// The most steps, and the longest chain of them. A mask of random bits needs a few hundred.
const MAX_STEPS: usize = 1000;
const MAX_CHAIN: usize = 500;

/// The axes of a step's result, in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Extents {
    pub columns: bool,
    pub rows: bool,
    pub features: Option<usize>,
}

impl Extents {
    /// Whether it is as large as the scores.
    pub fn is_large(self) -> bool {
        self.columns && self.rows
    }

    /// Whether it has one element for each row, or for each column.
    pub fn is_line(self) -> bool {
        self.columns != self.rows && self.features.is_none()
    }
}

/// An op whose sizes are still to be filled in. A parameter stands for an input.
#[derive(Clone)]
pub struct Step {
    pub op: Op,
    pub operands: SmallVec<[usize; 3]>,
    pub extents: Extents,
    pub element: ElementType,
    pub span: Span,
}

/// A value of the source, and its step.
#[derive(Clone)]
pub struct Port {
    pub value: Value,
    pub layout: Layout,
    pub step: usize,
    pub shape: hlox_ir::Shape,
}

#[derive(Clone)]
pub struct Recipe {
    pub row: Part,
    pub column: Part,
    /// The other parts of the scores. A worker has one index of each.
    pub batch: Layout,
    pub steps: Vec<Step>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    known: FxHashMap<(Value, Layout), usize>,
}

impl Recipe {
    pub fn new(&Region { ref parts, row, column, .. }: &Region) -> Self {
        let batch = parts.iter().copied().filter(|part| ![row, column].contains(part)).collect();
        let (steps, inputs, outputs, known) = Default::default();
        Self { row, column, batch, steps, inputs, outputs, known }
    }

    /// The same with one more output, unless that cannot be made in blocks.
    pub fn with_output(self, graph: &Computation, region: &Region, value: Value) -> Option<Self> {
        let mut tracer = Tracer { graph, region, recipe: self, chain: 0 };
        let (step, layout) = match region.inside.get(&value) {
            Some(layout) => (tracer.step(value, layout)?, layout.clone()),
            None => tracer.last_dot(graph.node(value))?,
        };
        tracer.recipe.outputs.push(Port { value, layout, step, shape: graph.shape(value).clone() });
        Some(tracer.recipe)
    }

    pub fn extents(&self, layout: &[Part]) -> Extents {
        let [columns, rows] = [self.column, self.row].map(|part| layout.contains(&part));
        Extents { columns, rows, features: features(layout) }
    }
}

struct Tracer<'a> {
    graph: &'a Computation,
    region: &'a Region,
    recipe: Recipe,
    chain: usize,
}

impl Tracer<'_> {
    /// The step for a value with this layout.
    fn step(&mut self, value: Value, layout: &Layout) -> Option<usize> {
        let key = (value, layout.clone());
        if let Some(&known) = self.recipe.known.get(&key) {
            return Some(known);
        }
        let inside = self.region.inside.get(&value);
        let is_small = self.chain < MAX_CHAIN && self.recipe.steps.len() < MAX_STEPS;
        (is_small && inside.is_none_or(|own| own == layout)).then_some(())?;
        self.chain += 1;
        let computed = self.computed(value, layout, inside.is_some());
        self.chain -= 1;
        let step = match computed? {
            Some(step) => step,
            None if inside.is_some() => return None,
            None => {
                let (number, shape) = (self.recipe.inputs.len(), self.graph.shape(value).clone());
                let step =
                    self.push(Op::Parameter { number, shape: shape.clone() }, &[], value, layout);
                self.recipe.inputs.push(Port { value, layout: layout.clone(), step, shape });
                step
            }
        };
        self.recipe.known.insert(key, step);
        Some(step)
    }

    /// The step that computes a value, or none if it should be an input. It fails as a whole if an
    /// operand does.
    fn computed(
        &mut self,
        value: Value,
        layout: &Layout,
        is_inside: bool,
    ) -> Option<Option<usize>> {
        let (node, shape) = (self.graph.node(value), self.graph.shape(value));
        let (extents, axes) = (self.recipe.extents(layout), by_axis(layout, shape.dims()).ok());
        let is_position = !shape.element().is_float() && extents.features.is_none();
        let step = match (&node.op, axes) {
            (Op::Reshape(_), _) => self.step(node.operands[0], layout)?,
            (Op::Constant(_), _) if shape.rank() == 0 => {
                self.push(node.op.clone(), &[], value, layout)
            }
            (Op::Iota { .. }, _)
                if [self.recipe.row, self.recipe.column].iter().any(|&own| layout[..] == [own]) =>
            {
                self.push(node.op.clone(), &[], value, layout)
            }
            (op, _) if op.is_elementwise() && (is_inside || extents.is_large() || is_position) => {
                let operands = node.operands.iter().map(|&operand| self.step(operand, layout));
                let operands: SmallVec<[_; 3]> = operands.collect::<Option<_>>()?;
                self.push(op.clone(), &operands, value, layout)
            }
            (Op::Transpose(permutation), Some(axes)) => {
                let mut order = Axes::from_iter(0..axes.len());
                order.order_by_key(|&axis| permutation[axis]);
                self.step(node.operands[0], &of_axes(&axes, order))?
            }
            (Op::Broadcast { axes: kept, .. }, Some(axes)) if extents.features.is_none() => {
                let sizes = self.graph.shape(node.operands[0]).dims();
                let long =
                    kept.iter().zip(sizes).filter(|(_, size)| **size > 1).map(|(&axis, _)| axis);
                let source = self.step(node.operands[0], &of_axes(&axes, long))?;
                let Extents { columns, rows, .. } = self.recipe.steps[source].extents;
                let places = [columns.then_some(0), rows.then_some(usize::from(extents.columns))];
                let op = Op::Broadcast {
                    dims: smallvec![],
                    axes: places.into_iter().flatten().collect(),
                };
                self.push(op, &[source], value, layout)
            }
            (&Op::Reduce { reducer, .. }, _) if is_inside => {
                let terms = self.step(node.operands[0], &self.region.inside[&node.operands[0]])?;
                let initial = self.step(node.operands[1], &Layout::new())?;
                self.push(
                    Op::Reduce { axes: smallvec![0], reducer },
                    &[terms, initial],
                    value,
                    layout,
                )
            }
            (Op::Dot(_), Some(axes)) if extents.is_large() => return self.first_dot(node, &axes),
            _ => return Some(None),
        };
        Some(Some(step))
    }

    /// A dot that makes scores from one operand with rows, and one with columns.
    fn first_dot(&mut self, node: &Node, axes: &[Layout]) -> Option<Option<usize>> {
        let sides = dot_sides(self.graph, node)?;
        let mut free = axes[sides[0].batch.len()..].iter();
        let layouts = [0, 1].map(|number| {
            let (side, dims) = (&sides[number], self.graph.shape(node.operands[number]).dims());
            let of_axis = |axis: usize| match (place(&side.batch, axis), place(&side.summed, axis))
            {
                (Some(at), _) => axes[at].clone(),
                (_, Some(at)) => feature(at, dims[axis]),
                _ => free.next().cloned().unwrap_or_default(),
            };
            (0..dims.len()).flat_map(of_axis).collect::<Layout>()
        });
        let extents = layouts.each_ref().map(|layout| self.recipe.extents(layout));
        if extents.iter().any(|own| own.is_large() || own.features.is_none()) {
            return Some(None);
        }
        let order = if extents[0].columns { [0, 1] } else { [1, 0] };
        let [lhs, rhs] = order.map(|side| self.step(node.operands[side], &layouts[side]));
        let (value, layout) = (node.results.get(0), of_axes(axes, 0..axes.len()));
        let op = dot([1, 1], self.graph.shape(value).element());
        Some(Some(self.push(op, &[lhs?, rhs?], value, &layout)))
    }

    /// A dot that sums scores over their columns, or over their rows. Its step has the wide type.
    fn last_dot(&mut self, node: &Node) -> Option<(usize, Layout)> {
        let large = node.operands.iter().position(|x| self.region.inside.contains_key(x))?;
        let (scores, other) = (node.operands[large], node.operands[1 - large]);
        let (sides, layout) = (dot_sides(self.graph, node)?, &self.region.inside[&scores]);
        let (own, small) = (&sides[large], &sides[1 - large]);
        let (axes, dims) = (
            by_axis(layout, self.graph.shape(scores).dims()).ok()?,
            self.graph.shape(other).dims(),
        );
        let of_axis = |axis: usize| match (place(&small.batch, axis), place(&small.summed, axis)) {
            (Some(at), _) => axes[own.batch[at]].clone(),
            (_, Some(at)) => axes[own.summed[at]].clone(),
            _ => feature(axis, dims[axis]),
        };
        let other_axes = Vec::from_iter((0..dims.len()).map(of_axis));
        let mut free = [of_axes(&axes, own.free.clone()), of_axes(&other_axes, small.free.clone())];
        free.rotate_left(large);
        let result: Layout = of_axes(&axes, own.batch.clone())
            .into_iter()
            .chain(free.into_iter().flatten())
            .collect();
        let other_layout = of_axes(&other_axes, 0..dims.len());
        let (kept, summed) = (self.recipe.extents(&result), self.recipe.extents(&other_layout));
        let element = self.graph.shape(node.results.get(0)).element();
        let is_plain =
            kept.columns != kept.rows && (summed.columns, summed.rows) == (kept.rows, kept.columns);
        (is_plain && element.is_float()).then_some(())?;

        let operands = [self.step(scores, layout)?, self.step(other, &other_layout)?];
        let op = dot([usize::from(summed.rows), 0], element.accumulator());
        let step = self.push(op, &operands, node.results.get(0), &result);
        self.recipe.steps[step].element = element.accumulator();
        Some((step, result))
    }

    fn push(&mut self, op: Op, operands: &[usize], value: Value, layout: &[Part]) -> usize {
        let (extents, element) = (self.recipe.extents(layout), self.graph.shape(value).element());
        let span = self.graph.node(value).span;
        self.recipe.steps.push(Step { op, operands: operands.into(), extents, element, span });
        self.recipe.steps.len() - 1
    }
}

fn place(axes: &[usize], axis: usize) -> Option<usize> {
    axes.iter().position(|&own| own == axis)
}

/// The dot over one axis of each operand.
fn dot([lhs, rhs]: [usize; 2], element: ElementType) -> Op {
    let (lhs_contracting, rhs_contracting) = (smallvec![lhs], smallvec![rhs]);
    Op::Dot(Box::new(Dot {
        lhs_batch: smallvec![],
        rhs_batch: smallvec![],
        lhs_contracting,
        rhs_contracting,
        element,
    }))
}
