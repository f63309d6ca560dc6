//! What a program's uses of each argument ask of its values.
//!
//! Ops such as a gather put a need on an operand. The need then flows back, through every op that
//! only moves or converts elements and through calls, loops and branches, to the arguments.

use hlox_ir::{
    BinaryOp, Computation, ComputationId, Indexing, Module, Node, Op, Order, Shape, Value,
};

/// The most that an integer in a loop's condition may be, so that the loop ends soon.
const MAX_TRIPS: usize = 16;

/// What a value should hold. Of several needs, the least in this order wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Whole numbers from 0 to `max`, which must ascend if `sorted`.
    Index { max: usize, sorted: bool },
    /// The initial value of a reduction.
    Identity(Identity),
    /// Sort keys without ties.
    Distinct,
    /// Anything.
    Nothing,
}

/// A value that leaves the other operand of some op unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    Zero,
    One,
    AllOnes,
    Lowest,
    Highest,
}

/// A value, with the computation that it is in.
pub type Site = (ComputationId, Value);

/// The need of each of some values.
pub fn needs(module: &Module, values: &[Site]) -> Vec<Need> {
    let mut flow = Flow::new(module);
    for (index, computation) in module.computations().iter().enumerate() {
        for node in computation.nodes() {
            flow.link(ComputationId::new(index), node);
            flow.demand(ComputationId::new(index), node);
        }
    }
    flow.demands.order();
    let least = flow.spread(flow.demands.iter());
    let is_sorted = |(need, _): &&(Need, Place)| matches!(need, Need::Index { sorted: true, .. });
    let sorted = flow.spread(flow.demands.iter().filter(is_sorted));
    let need = |place: Place| match least[place] {
        Need::Index { max, .. } => Need::Index { max, sorted: sorted[place] != Need::Nothing },
        other => other,
    };
    values.iter().map(|&(id, value)| need(flow.place(id, value))).collect()
}

/// A value of any computation, numbered across the module.
type Place = usize;

struct Flow<'m> {
    module: &'m Module,
    /// The place of each computation's first value.
    starts: Vec<Place>,
    /// For each place, those whose elements it is made of.
    sources: Vec<Vec<Place>>,
    demands: Vec<(Need, Place)>,
    /// For each computation, whether it has been searched as part of a loop's condition.
    in_condition: Vec<bool>,
}

impl<'m> Flow<'m> {
    fn new(module: &'m Module) -> Self {
        let (mut starts, mut count) = (Vec::new(), 0);
        for computation in module.computations() {
            starts.push(count);
            count += computation.value_count();
        }
        let (sources, in_condition) = (vec![Vec::new(); count], vec![false; starts.len()]);
        Self { module, starts, sources, demands: Vec::new(), in_condition }
    }

    fn place(&self, id: ComputationId, value: Value) -> Place {
        self.starts[id.index()] + value.index()
    }

    /// Records that each value of `to` is made of the value of `from` at the same position.
    fn join(&mut self, to: (ComputationId, &[Value]), from: (ComputationId, &[Value])) {
        for (&target, &source) in to.1.iter().zip(from.1) {
            let (target, source) = (self.place(to.0, target), self.place(from.0, source));
            self.sources[target].push(source);
        }
    }

    /// Records where a node's results, and its callees' parameters, come from.
    fn link(&mut self, id: ComputationId, node: &Node) {
        let module = self.module;
        let (operands, results) = (&node.operands[..], node.results.iter().collect::<Vec<_>>());
        let mut call = |callee: ComputationId, arguments: &[Value]| {
            self.join((callee, module[callee].parameters()), (id, arguments));
            self.join((id, &results), (callee, module[callee].results()));
        };
        match &node.op {
            Op::Call(body) | Op::Fusion { body, .. } => call(*body, operands),
            Op::Manual(manual) => call(manual.body, operands),
            Op::Conditional(branches) => {
                let mut rest = &operands[1..];
                for &branch in branches {
                    call(branch, rest);
                    rest = &rest[module[branch].parameters().len()..];
                }
            }
            &Op::While { condition, body } => {
                call(body, operands);
                let carries = (body, module[body].parameters());
                self.join(carries, (body, module[body].results()));
                self.join((condition, module[condition].parameters()), carries);
            }
            Op::Barrier | Op::Sort { .. } => self.join((id, &results), (id, operands)),
            op => {
                for source in moved_operands(op, operands) {
                    self.join((id, &results), (id, &[*source]));
                }
            }
        }
    }

    /// Records what a node asks of its operands.
    fn demand(&mut self, id: ComputationId, node: &Node) {
        let (module, operands) = (self.module, &node.operands[..]);
        let shape = |number: usize| module[id].shape(operands[number]);
        let index = |max| Need::Index { max, sorted: false };
        let starts = |window: &[usize]| -> Vec<Need> {
            shape(0).dims().iter().zip(window).map(|(size, part)| index(size - part)).collect()
        };
        let half = operands.len() / 2;
        let (first, needs) = match &node.op {
            Op::DynamicSlice(sizes) => (1, starts(sizes)),
            Op::DynamicUpdateSlice => (2, starts(shape(1).dims())),
            Op::Gather(gather) => {
                (1, vec![indices(&gather.indexing, shape(0), &gather.slice_sizes)])
            }
            Op::Scatter { indexing, .. } => {
                let window = scatter_window(indexing, shape(0), shape(half + 1));
                (half, vec![indices(indexing, shape(0), &window)])
            }
            Op::Reduce { reducer, .. }
            | Op::ReduceWindow { reducer, .. }
            | Op::Scan { reducer, .. } => (half, identities(&module[*reducer])),
            Op::SelectAndScatter { scatter, .. } => (2, identities(&module[*scatter])),
            Op::Sort { .. } if operands.len() > 1 => (0, vec![Need::Distinct]),
            Op::Conditional(branches) => (0, vec![index(branches.len() - 1)]),
            Op::While { condition, .. } => return self.bound_trips(*condition),
            _ => return,
        };
        for (need, &operand) in needs.into_iter().zip(&operands[first..]) {
            self.demands.push((need, self.place(id, operand)));
        }
    }

    /// Asks for small integers wherever a loop's condition, or a function it calls, compares them.
    fn bound_trips(&mut self, condition: ComputationId) {
        let mut pending = vec![condition];
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut self.in_condition[id.index()], true) {
                continue;
            }
            let computation = &self.module[id];
            for node in computation.nodes() {
                match node.op {
                    Op::Call(callee) => pending.push(callee),
                    Op::Compare(_)
                        if computation.shape(node.operands[0]).element().is_integer() =>
                    {
                        let need = Need::Index { max: MAX_TRIPS, sorted: false };
                        let places = [0, 1].map(|side| self.place(id, node.operands[side]));
                        self.demands.extend(places.map(|place| (need, place)));
                    }
                    _ => {}
                }
            }
        }
    }

    /// For each place, the first of the demands that reaches it.
    fn spread<'a>(&self, demands: impl Iterator<Item = &'a (Need, Place)>) -> Vec<Need> {
        let (mut needs, mut pending) = (vec![Need::Nothing; self.sources.len()], Vec::new());
        for &(need, start) in demands.filter(|(need, _)| *need != Need::Nothing) {
            pending.push(start);
            while let Some(place) = pending.pop() {
                if needs[place] == Need::Nothing {
                    needs[place] = need;
                    pending.extend(&self.sources[place]);
                }
            }
        }
        needs
    }
}

/// The operands whose elements reappear in an op's one result, perhaps in another type.
fn moved_operands<'a>(op: &Op, operands: &'a [Value]) -> &'a [Value] {
    match op {
        Op::Convert(_)
        | Op::Constrain(_)
        | Op::ToShard(_)
        | Op::ToGlobal(_)
        | Op::ReducePrecision { .. }
        | Op::Broadcast { .. }
        | Op::Reshape(_)
        | Op::Transpose(_)
        | Op::Reverse(_)
        | Op::Slice(_)
        | Op::Pad(_)
        | Op::DynamicSlice(_)
        | Op::Gather(_) => &operands[..1],
        Op::DynamicUpdateSlice => &operands[..2],
        // JAX wraps a negative index around with a select, and clips one with a minimum.
        Op::Select => &operands[1..],
        Op::Concatenate(_) | Op::Binary(BinaryOp::Maximum | BinaryOp::Minimum) => operands,
        _ => &[],
    }
}

/// Start indices at which a window fits along every axis that is indexed.
fn indices(indexing: &Indexing, operand: &Shape, window: &[usize]) -> Need {
    let room = |&axis: &usize| operand.dims()[axis].saturating_sub(window[axis]);
    let max = indexing.start_axes.iter().map(room).min().unwrap_or(0);
    Need::Index { max, sorted: indexing.sorted }
}

/// The size of a scatter's windows along each axis of its operand.
fn scatter_window(indexing: &Indexing, operand: &Shape, updates: &Shape) -> Vec<usize> {
    let mut sizes = indexing.window_axes.iter().map(|&axis| updates.dims()[axis]);
    let is_absent = |axis| {
        indexing.collapsed_axes.contains(&axis) || indexing.operand_batch_axes.contains(&axis)
    };
    let size = |axis| if is_absent(axis) { 1 } else { sizes.next().unwrap_or(1) };
    (0..operand.rank()).map(size).collect()
}

/// For each result of a reducer, the identity of the op that makes it.
fn identities(reducer: &Computation) -> Vec<Need> {
    let identity = |&result: &Value| {
        let Op::Binary(op) = reducer.node(result).op else { return Need::Nothing };
        Need::Identity(match op {
            BinaryOp::Add | BinaryOp::Or | BinaryOp::Xor => Identity::Zero,
            BinaryOp::Multiply => Identity::One,
            BinaryOp::And => Identity::AllOnes,
            BinaryOp::Maximum => Identity::Lowest,
            BinaryOp::Minimum => Identity::Highest,
            _ => return Need::Nothing,
        })
    };
    reducer.results().iter().map(identity).collect()
}
