//! What some steps need of the block that runs them.

use std::collections::hash_map::Entry;

use hlox_ir::{ComputationId, Module, Op, Order, Target};
use hlox_opt::plan::{Array, Plan, Step};
use hlox_tile::{Program, simt};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::kernels::{SHARED_BYTES, THREADS};
use crate::split::{arrays, points};

/// One thread visits this many points faster than a warp gets to its barriers.
const SERIAL_POINTS: usize = 32;

/// With more points outside its loops, a region needs threads for those too.
const SERIAL_SETUP_POINTS: usize = 1024;

/// The threads for some steps, by the largest of those that run most often. Where there are many
/// workers, what comes before and after their loops never counts.
pub fn threads_for(module: &Module, plan: &Plan, steps: &[Step], has_company: bool) -> usize {
    let (mut depth, mut in_loops, mut setup) = (0, None, Vec::new());
    for step in steps {
        depth += i32::from(matches!(step, Step::Loop { .. }))
            - i32::from(matches!(step, Step::Repeat(_)));
        let own = points(module, plan, step);
        if depth > 0 { in_loops = in_loops.max(own) } else { setup.extend(own) }
    }
    let is_slight = has_company || setup.iter().sum::<usize>() <= SERIAL_SETUP_POINTS;
    let most = in_loops.filter(|_| is_slight).or_else(|| setup.into_iter().chain(in_loops).max());
    match most.unwrap_or(0) {
        ..=SERIAL_POINTS => 1,
        most => most.clamp(simt::WARP, THREADS).next_power_of_two(),
    }
}

/// Its threads, its code and its memory.
pub struct Needs {
    pub threads: usize,
    pub programs: FxHashMap<ComputationId, Program>,
    /// The arrays that they touch, each by its root, in the order of the steps.
    pub roots: Vec<Array>,
    /// The most that any of the programs needs.
    pub scratch_bytes: usize,
    pub exchange_bytes: usize,
}

impl Needs {
    pub fn of(module: &Module, plan: &Plan, steps: &[Step], threads: usize) -> Result<Self> {
        let launches = steps
            .iter()
            .filter_map(|step| if let Step::Launch(own) = step { Some(own.node) } else { None });
        let mut programs = FxHashMap::default();
        for node in launches {
            let Op::Fusion { kind, body } = node.op else {
                unreachable!("a block runs only fusions")
            };
            if let Entry::Vacant(entry) = programs.entry(body) {
                let program = simt::build(module, body, kind, &Target::gpu(), threads);
                entry.insert(program.map_err(|error| error.at(node.span))?);
            }
        }
        let (mut seen, roots) = (FxHashSet::default(), steps.iter().flat_map(arrays));
        let roots =
            roots.map(|array| plan.arrays[array.index()].root).filter(|&root| seen.insert(root));
        let most = |bytes: fn(&Program) -> usize| programs.values().map(bytes).max().unwrap_or(0);
        let (scratch_bytes, exchange_bytes) =
            (most(Program::scratch_bytes), most(Program::exchange_bytes));
        Ok(Self { threads, roots: roots.collect(), scratch_bytes, exchange_bytes, programs })
    }

    /// Whether the scratch fits in shared memory, and what is then left of that.
    pub fn shared_room(&self) -> (bool, usize) {
        let room = SHARED_BYTES - self.exchange_bytes;
        room.checked_sub(self.scratch_bytes).map_or((false, room), |left| (true, left))
    }

    /// The programs, in a fixed order.
    pub fn into_programs(self) -> Vec<Program> {
        let mut programs = Vec::from_iter(self.programs);
        programs.order_by_key(|own| own.0.index());
        programs.into_iter().map(|own| own.1).collect()
    }
}

/// Those of some roots that no step writes. No other buffer takes their place while they are alive,
/// but one may once they are dead, and by then each load from them has been made.
pub fn unwritten(plan: &Plan, steps: &[Step], roots: &[Array]) -> FxHashSet<Array> {
    let mut left = FxHashSet::from_iter(roots.iter().copied());
    for step in steps {
        let read = match step {
            Step::Launch(launch) => launch.node.operands.len(),
            Step::Copy { .. } | Step::Load { .. } => 1,
            _ => 0,
        };
        arrays(step).skip(read).for_each(|array| _ = left.remove(&plan.arrays[array.index()].root));
    }
    left
}
