//! Finds what one worker must compute, by going backwards from what is asked of a computation.
//!
//! A part is made from parts of the operands where [`operand_cuts`] has a rule, and is otherwise
//! cut from the whole value. So each step is right on its own. What can fail is a request that
//! reaches a carry for more than the worker's own part of it.

use hlox_ir::{Computation, ComputationId, ElementType, Module, Node, Op, Order, Span, Value};
use smallvec::SmallVec;

use super::Loop;
use super::axes::{Cut, narrowed, operand_cuts};
use super::classes::Batch;
use super::finished::{self, Masks};
use super::load::Load;

/// The most elements of a shared carry. Every worker has a copy.
const MAX_SHARED_CARRY: usize = 1 << 10;

/// The most broadcasts and reshapes between an array in memory and a window that is read in place.
const MAX_VIEWS: usize = 4;

/// A value of the source, or the worker's part of it.
pub(super) type Part = (Value, Cut);

/// The same for a parameter or a carry, by its number.
pub(super) type Input = (usize, Cut);

/// One worker's share of a computation.
pub(super) struct Recipe {
    pub id: ComputationId,
    /// What it needs of the parameters, sorted.
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    pub results: Vec<Part>,
}

/// One worker's share of a loop.
pub(super) struct LoopRecipe {
    /// First those that change, whose next values are the results of `body`.
    pub carries: Vec<Input>,
    pub condition: Recipe,
    pub body: Recipe,
}

pub(super) struct Step {
    pub action: Action,
    pub operands: Vec<Part>,
    pub results: Vec<Part>,
    pub span: Span,
}

pub(super) enum Action {
    /// An op without control flow.
    Apply(Op),
    /// The result is the operand.
    Same,
    /// Takes the worker's part of a whole array.
    Cut(usize),
    /// A dynamic slice or a gather of a whole array, starting this axis at the worker's start.
    ReadInPlace(Op, usize),
    Loop(Box<LoopRecipe>),
    Branch(Vec<Recipe>),
}

/// What a worker can have of a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Supply {
    /// All of it, since it is in memory anyway.
    Stored,
    /// This much, since it is a carry.
    Carried(Cut),
    /// Whichever parts it asks for, which the caller must then make.
    OnRequest,
    /// Nothing: it is a shared carry that is too large for each worker to have.
    Withheld,
}

/// The recipe for workers that each take `width` elements of an outermost loop, and their load, if
/// the guess is right.
pub(super) fn of_loop(
    module: &Module,
    whole: Loop,
    batch: &Batch,
    width: usize,
) -> Option<(LoopRecipe, Load)> {
    let mut planner = Planner { module, batch, width, load: Load::default() };
    let supplies = vec![Supply::Stored; module[whole.body].parameters().len()];
    Some((planner.of_loop(whole, supplies, true)?, planner.load))
}

struct Planner<'a> {
    module: &'a Module,
    batch: &'a Batch<'a>,
    width: usize,
    load: Load,
}

/// A recipe that is being found, last step first.
struct Walk<'a> {
    graph: &'a Computation,
    supplies: &'a [Supply],
    /// The parts of each value that later steps read.
    requests: Vec<SmallVec<[Cut; 2]>>,
    recipe: Recipe,
    span: Span,
}

impl Planner<'_> {
    fn of_loop(
        &mut self,
        of: Loop,
        mut supplies: Vec<Supply>,
        is_outermost: bool,
    ) -> Option<LoopRecipe> {
        let (condition, body) = (&self.module[of.condition], &self.module[of.body]);
        let masks = finished::tested(self.module, condition).zip(self.batch.of_tested(of));
        let (tested, masks) = masks
            .map(|(tested, axis)| {
                ((tested, Some(axis)), Masks::new(self.module, of, tested, axis, self.width))
            })
            .unzip();

        let mut carries: Vec<Input> = Vec::new();
        for number in of.varying(self.module) {
            let cut = self.batch.of_carry(of, number);
            if masks
                .as_ref()
                .is_some_and(|masks| !cut.is_some_and(|axis| masks.keeps(number, axis)))
            {
                return None;
            }
            if cut.is_none() && body.shape(body.parameters()[number]).count() > MAX_SHARED_CARRY {
                // If the workers do without it, what is left of the loop can still compute it.
                supplies[number] = is_outermost.then_some(Supply::Withheld)?;
            } else {
                supplies[number] = Supply::Carried(cut);
                carries.push((number, cut));
            }
        }
        let next = carries.iter().map(|&(number, cut)| (body.results()[number], cut)).collect();
        let body = self.of_computation(of.body, &supplies, next, masks.as_ref())?;

        let test = (condition.results()[0], None);
        let mut recipe =
            self.of_computation(of.condition, &supplies, vec![tested.unwrap_or(test)], None)?;
        if let Some(tested) = tested {
            let any = condition.node(test.0);
            let (initial, span) = (any.operands[1], any.span);
            let apply = |value: Value, operands| Step {
                action: Action::Apply(condition.node(value).op.clone()),
                operands,
                results: vec![(value, None)],
                span,
            };
            recipe
                .steps
                .extend([apply(initial, vec![]), apply(test.0, vec![tested, (initial, None)])]);
            recipe.results = vec![test];
        }

        let mut constant: Vec<Input> = [&body.inputs[..], &recipe.inputs].concat();
        constant.retain(|&(number, _)| !matches!(supplies[number], Supply::Carried(_)));
        constant.order();
        constant.dedup();
        carries.extend(constant);
        Some(LoopRecipe { carries, condition: recipe, body })
    }

    fn of_computation(
        &mut self,
        id: ComputationId,
        supplies: &[Supply],
        results: Vec<Part>,
        masks: Option<&Masks>,
    ) -> Option<Recipe> {
        let graph = &self.module[id];
        let recipe = Recipe { id, inputs: Vec::new(), steps: Vec::new(), results: results.clone() };
        let requests = vec![SmallVec::new(); graph.value_count()];
        let mut walk = Walk { graph, supplies, requests, recipe, span: Span::default() };
        results.into_iter().for_each(|part| walk.request(part));
        for node in graph.nodes().iter().rev() {
            walk.span = node.span;
            let asked = walk.asked_of(node);
            match node.op {
                _ if asked.is_empty() => {}
                Op::Parameter { number, .. } => walk.parameter(number, &asked)?,
                Op::Barrier => {
                    let operand = |&(x, cut): &Part| (node.operands[graph.result_number(x)], cut);
                    walk.add(
                        Action::Apply(Op::Barrier),
                        asked.iter().map(operand).collect(),
                        asked,
                    );
                }
                Op::While { condition, body } => {
                    self.inner_loop(&mut walk, node, Loop { condition, body }, &asked)?;
                }
                Op::Conditional(ref branches) => self.branches(&mut walk, node, branches, asked)?,
                _ => self.op(&mut walk, node, asked, masks)?,
            }
        }
        let mut recipe = walk.recipe;
        recipe.steps.reverse();
        recipe.inputs.order();
        recipe.inputs.dedup();
        Some(recipe)
    }

    fn op(
        &mut self,
        walk: &mut Walk,
        node: &Node,
        asked: Vec<Part>,
        masks: Option<&Masks>,
    ) -> Option<()> {
        let graph = walk.graph;
        let mut made: SmallVec<[Cut; 2]> = SmallVec::new();
        for (value, cut) in asked {
            let ruled = cut.filter(|&axis| operand_cuts(graph, node, axis).is_some());
            walk.derive((value, cut), ruled)?;
            if !made.contains(&ruled) {
                made.push(ruled);
            }
        }
        for cut in made {
            let results = node.results.iter().map(|result| (result, cut)).collect();
            if let Some(taken) = masks.and_then(|masks| masks.if_running(node, cut)) {
                walk.add(Action::Same, vec![(taken, cut)], results);
                continue;
            }
            self.load.add(graph, node, cut, self.batch.count);
            let Some(axis) = cut else {
                let operands = node.operands.iter().map(|&operand| (operand, None)).collect();
                walk.add(Action::Apply(node.op.clone()), operands, results);
                continue;
            };
            let mut cuts = operand_cuts(graph, node, axis)?;
            let op = narrowed(&node.op, axis, &cuts, self.width);
            let action = match cuts.first() {
                Some(&Some(own)) if walk.reads_in_place(node, own, self.width) => {
                    cuts[0] = None;
                    Action::ReadInPlace(op, own)
                }
                _ => Action::Apply(op),
            };
            walk.add(action, node.operands.iter().copied().zip(cuts).collect(), results);
        }
        Some(())
    }

    fn inner_loop(&mut self, walk: &mut Walk, node: &Node, of: Loop, asked: &[Part]) -> Option<()> {
        let recipe = self.of_loop(of, walk.supplies_of(&node.operands), false)?;
        let varying = &recipe.carries[..recipe.body.results.len()];
        for &(value, cut) in asked {
            let number = walk.graph.result_number(value);
            match varying.binary_search_by_key(&number, |&(number, _)| number) {
                Ok(found) => walk.derive((value, cut), varying[found].1)?,
                Err(_) => {
                    walk.add(Action::Same, vec![(node.operands[number], cut)], vec![(value, cut)])
                }
            }
        }
        let operands = recipe.carries.iter().map(|&(n, cut)| (node.operands[n], cut)).collect();
        let results = varying.iter().map(|&(n, cut)| (node.results.get(n), cut)).collect();
        walk.add(Action::Loop(Box::new(recipe)), operands, results);
        Some(())
    }

    fn branches(
        &mut self,
        walk: &mut Walk,
        node: &Node,
        branches: &[ComputationId],
        asked: Vec<Part>,
    ) -> Option<()> {
        let (mut operands, mut rest) = (vec![(node.operands[0], None)], &node.operands[1..]);
        let mut recipes = Vec::with_capacity(branches.len());
        for &id in branches {
            let branch = &self.module[id];
            let arguments = rest.split_off(..branch.parameters().len())?;
            let result = |&(x, cut): &Part| (branch.results()[walk.graph.result_number(x)], cut);
            let results = asked.iter().map(result).collect();
            let recipe = self.of_computation(id, &walk.supplies_of(arguments), results, None)?;
            operands.extend(recipe.inputs.iter().map(|&(number, cut)| (arguments[number], cut)));
            recipes.push(recipe);
        }
        walk.add(Action::Branch(recipes), operands, asked);
        Some(())
    }
}

impl Walk<'_> {
    fn request(&mut self, (value, cut): Part) {
        let requests = &mut self.requests[value.index()];
        if !requests.contains(&cut) {
            requests.push(cut);
        }
    }

    fn asked_of(&self, node: &Node) -> Vec<Part> {
        let parts = |x: Value| self.requests[x.index()].iter().map(move |&cut| (x, cut));
        node.results.iter().flat_map(parts).collect()
    }

    fn add(&mut self, action: Action, operands: Vec<Part>, results: Vec<Part>) {
        operands.iter().for_each(|&part| self.request(part));
        self.recipe.steps.push(Step { action, operands, results, span: self.span });
    }

    /// Gets a part from what there is of its value, unless that would take another worker's.
    fn derive(&mut self, (value, wanted): Part, held: Cut) -> Option<()> {
        match (wanted, held) {
            _ if wanted == held => {}
            (Some(axis), None) => {
                self.add(Action::Cut(axis), vec![(value, None)], vec![(value, wanted)]);
            }
            _ => return None,
        }
        Some(())
    }

    fn parameter(&mut self, number: usize, asked: &[Part]) -> Option<()> {
        for &(value, wanted) in asked {
            let held = match self.supplies[number] {
                Supply::Stored => None,
                Supply::Carried(cut) => cut,
                Supply::OnRequest => wanted,
                Supply::Withheld => return None,
            };
            self.derive((value, wanted), held)?;
            self.recipe.inputs.push((number, held));
        }
        Some(())
    }

    fn supplies_of(&self, arguments: &[Value]) -> Vec<Supply> {
        let supply =
            |&x: &Value| if self.is_stored(x) { Supply::Stored } else { Supply::OnRequest };
        arguments.iter().map(supply).collect()
    }

    /// Whether all of a value is there to be read, at no cost.
    fn is_stored(&self, mut value: Value) -> bool {
        for _ in 0..=MAX_VIEWS {
            let node = self.graph.node(value);
            match node.op {
                Op::Parameter { number, .. } => return self.supplies[number] == Supply::Stored,
                Op::Constant(_) | Op::Iota { .. } => return true,
                Op::Reshape(_) | Op::Broadcast { .. } => value = node.operands[0],
                _ => break,
            }
        }
        false
    }

    /// Whether a node can take its windows straight from the whole array, so that no worker copies
    /// its part. For a gather, the worker's start becomes one more component of the indices.
    fn reads_in_place(&self, node: &Node, axis: usize, width: usize) -> bool {
        let takes_a_start = match &node.op {
            Op::DynamicSlice(_) => true,
            Op::Gather(gather) => {
                let index = self.graph.shape(node.operands[1]).element();
                matches!(
                    index,
                    ElementType::S32 | ElementType::U32 | ElementType::S64 | ElementType::U64
                ) && !gather.indexing.start_axes.contains(&axis)
                    && (width == 1 || !gather.indexing.operand_batch_axes.contains(&axis))
            }
            _ => false,
        };
        takes_a_start && self.is_stored(node.operands[0])
    }
}
