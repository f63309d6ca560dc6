//! Finds launches that are too small to share out, but may run at the same time.
//!
//! A *fork* is a run of launches that falls into *strands*, none of which writes what another
//! touches. A strand stays on one core, and so finds its own results in the cache:
//!
//! ```text
//! a = exp(x)   b = sum(a)   c = exp(y)   d = sum(c)   e = b + d
//! \------ strand -----/   \------ strand -----/     joins them, and so ends the fork
//! ```

use std::ops::Range;

use hlox_ir::{Computation, Module, Node, Op, Order, Target, cost};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Array, Launch, Step};
use crate::Work;

/// The longest launch in a fork, as a multiple of what waking a core costs.
const MAX_LAUNCH_COST: usize = 16;

/// The most steps in a fork, which keeps the time to find one linear.
const MAX_STEPS: usize = 128;

/// The slots of a call, and those of each flop in a library routine.
const CALL_COST: usize = 16;
const ROUTINE_FLOP_COST: f64 = 0.125;

/// The slots for each element of a sort, which is mostly scalar code.
const SORTED_ELEMENT_COST: f64 = 32.0;

/// Steps that run as strands.
#[derive(Debug)]
pub struct Fork {
    /// All are launches or copies.
    pub steps: Range<usize>,
    /// The numbers of each strand's steps, in order.
    pub strands: Vec<Vec<usize>>,
}

/// A step that may join a fork.
struct Task {
    cost: usize,
    /// The root and the size of each array. Those from `first_written` on are written.
    buffers: SmallVec<[(Array, usize); 6]>,
    first_written: usize,
}

/// A fork that is still growing.
#[derive(Default)]
struct Draft {
    first: usize,
    /// The steps and the cost of each strand. One that has joined another is left empty.
    strands: Vec<(Vec<usize>, usize)>,
    /// For each buffer, the step that last wrote it, and those that have read it since.
    users: FxHashMap<Array, (Option<usize>, SmallVec<[usize; 2]>)>,
    /// For each step from the first on, its strand.
    owners: Vec<usize>,
    /// The size of the buffers written, which cannot share memory during the fork.
    bytes: usize,
}

/// `buffer` gives the root and the size of an array.
pub fn find(
    module: &Module,
    steps: &[Step],
    buffer: impl Fn(Array) -> (Array, usize),
    target: &Target,
) -> Vec<Fork> {
    let mut costs = FxHashMap::default();
    let task = |step: &Step| {
        let (cost, written) = match step {
            &Step::Copy { to, .. } => (buffer(to).1 / target.vector_bytes * cost::STORE, 1),
            Step::Launch(Launch { computation, node, .. }) => {
                let estimate = || launch_cost(module, computation, node, target);
                match node.op {
                    Op::Fusion { body, .. } => {
                        (*costs.entry(body).or_insert_with(estimate), node.results.len())
                    }
                    _ => (estimate(), node.results.len()),
                }
            }
            _ => return None,
        };
        let buffers: SmallVec<_> = step.launched_arrays().into_iter().map(&buffer).collect();
        (cost <= MAX_LAUNCH_COST * target.launch_cost).then(|| Task {
            cost,
            first_written: buffers.len() - written,
            buffers,
        })
    };
    let tasks: Vec<_> = steps.iter().filter(|_| target.has_cores).map(task).collect();
    let (mut forks, mut draft, mut index) = (Vec::new(), Draft::default(), 0);
    while let Some(task) = tasks.get(index) {
        let met = task.as_ref().map(|task| draft.met_by(task)).unwrap_or_default();
        let latest = met.iter().copied().max();
        let is_in_one = met.windows(2).all(|pair| draft.owner(pair[0]) == draft.owner(pair[1]));
        // The step could have run beside the end of the strand that it follows.
        let branches_off =
            latest.filter(|&step| draft.strands[draft.owner(step)].0.last() != Some(&step));
        let is_full = draft.bytes > target.caches.shared || draft.owners.len() >= MAX_STEPS;
        index = match (task, branches_off) {
            (None, _) => index + 1,
            _ if is_full || !is_in_one && draft.gains(target) => index,
            (_, Some(step)) if !draft.gains(target) => step + 1,
            (Some(task), _) => {
                draft.add(task, &met);
                index += 1;
                continue;
            }
        };
        forks.extend(
            std::mem::replace(&mut draft, Draft { first: index, ..Draft::default() })
                .finish(target),
        );
    }
    forks.extend(draft.finish(target));
    forks
}

impl Draft {
    fn owner(&self, step: usize) -> usize {
        self.owners[step - self.first]
    }

    /// The steps that must come before a task.
    fn met_by(&self, task: &Task) -> SmallVec<[usize; 8]> {
        let mut met = SmallVec::new();
        for (place, (root, _)) in task.buffers.iter().enumerate() {
            let Some((writer, readers)) = self.users.get(root) else { continue };
            met.extend(
                writer
                    .iter()
                    .chain(readers.iter().filter(|_| place >= task.first_written))
                    .copied(),
            );
        }
        met
    }

    /// Adds the next step to the strands that it meets, which become one.
    fn add(&mut self, task: &Task, met: &[usize]) {
        let index = self.first + self.owners.len();
        let own = met.first().map_or(self.strands.len(), |&step| self.owner(step));
        self.strands.resize(self.strands.len().max(own + 1), Default::default());
        for &step in met {
            let other = self.owner(step);
            if other != own {
                let (steps, cost) = std::mem::take(&mut self.strands[other]);
                steps.iter().for_each(|step| self.owners[step - self.first] = own);
                self.strands[own].0.extend(steps);
                self.strands[own].1 += cost;
            }
        }
        self.strands[own].0.push(index);
        self.strands[own].1 += task.cost;
        self.owners.push(own);
        for (place, &(root, bytes)) in task.buffers.iter().enumerate() {
            let (writer, readers) = self.users.entry(root).or_default();
            if place < task.first_written {
                readers.push(index);
            } else {
                self.bytes += if writer.replace(index).is_none() { bytes } else { 0 };
                readers.clear();
            }
        }
    }

    /// Whether what can run beside the longest strand repays a second core.
    fn gains(&self, target: &Target) -> bool {
        let costs = || self.strands.iter().map(|strand| strand.1);
        let longest = costs().max().unwrap_or(0);
        costs().sum::<usize>() - longest >= (target.launch_cost / 2).max(longest / 2)
    }

    fn finish(self, target: &Target) -> Option<Fork> {
        self.gains(target).then(|| {
            let mut strands: Vec<_> = self.strands.into_iter().map(|strand| strand.0).collect();
            strands.retain(|steps| !steps.is_empty());
            strands.iter_mut().for_each(|steps| steps.order());
            Fork { steps: self.first..self.first + self.owners.len(), strands }
        })
    }
}

/// Roughly the slots of a launch, or the greatest number if it must keep its turn.
fn launch_cost(module: &Module, graph: &Computation, node: &Node, target: &Target) -> usize {
    let Work { flops, bytes } = match node.op {
        Op::Each { .. } => return usize::MAX,
        ref op if op.may_fail() || op.involves_devices() => return usize::MAX,
        _ => Work::of_node(module, graph, node),
    };
    let arithmetic = match node.op {
        Op::Fusion { body, .. } => fusion_cost(module, &module[body], target),
        Op::Sort { .. } => graph.shape(node.operands[0]).count() as f64 * SORTED_ELEMENT_COST,
        _ => flops * ROUTINE_FLOP_COST,
    };
    (arithmetic + (cost::STORE as f64) * bytes / target.vector_bytes as f64) as usize + CALL_COST
}

fn fusion_cost(module: &Module, body: &Computation, target: &Target) -> f64 {
    let cost = |node: &Node| {
        let lanes = target.vector_bytes / body.shape(node.results.get(0)).element().bytes().max(4);
        match node.op {
            Op::Fusion { body, .. } => fusion_cost(module, &module[body], target),
            _ => {
                Work::of_node(module, body, node).flops * node.op.cost().vector.max(1) as f64
                    / lanes as f64
            }
        }
    };
    body.nodes().iter().map(cost).sum()
}
