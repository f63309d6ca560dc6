//! Gives a split plan its code and its addresses.

use hlox_backend::profile::Origin;
use hlox_backend::{DeviceMemory, KernelSummary, Layout, Summary, routine_name};
use hlox_ir::{Module, Span};
use hlox_opt::plan::{Launch, Plan, Step};
use hlox_runtime::{Routine, Slot, Table, Tally};

use crate::Result;
use crate::driver::Card;
use crate::kernels::{Kernels, body_of};
use crate::modules::Code;
use crate::run::{Action, Program, Resident, Thunk, ThunkKind};
use crate::split::{Command, Split};
use crate::table::Entry;

pub struct Linker<'p> {
    module: &'p Module,
    plan: &'p Plan<'p>,
    layout: Layout<'p>,
    kernels: &'p Kernels,
    scratch: Slot,
    thunks: Vec<Thunk>,
    listed: Vec<KernelSummary>,
    is_profiled: bool,
}

impl<'p> Linker<'p> {
    pub fn new(
        module: &'p Module,
        plan: &'p Plan,
        mut layout: Layout<'p>,
        kernels: &'p Kernels,
        is_profiled: bool,
    ) -> Self {
        let scratch =
            layout.reserve(kernels.list.iter().map(|own| own.scratch_bytes).max().unwrap_or(0));
        let functions = kernels.list.iter().map(|own| &own.code.function);
        let listed = functions
            .map(|own| KernelSummary { name: own.name.clone(), backend: "ptx", lanes: own.lanes })
            .collect();
        Self { module, plan, layout, kernels, scratch, thunks: Vec::new(), listed, is_profiled }
    }

    pub fn link(mut self, split: &Split, code: Vec<(&'static Card, Code)>) -> Result<Program> {
        let main = self.actions(&split.commands, split)?;
        let Self { module, layout, thunks, listed: kernels, is_profiled, .. } = self;
        let bytes = layout.constants()?;
        let code_bytes = code.first().map_or(0, |(_, code)| code.bytes);
        let resident = |(card, code): (&'static Card, Code)| {
            let constants = card.allocate(bytes.len(), None)?;
            constants.write(0, &bytes).map(|()| Resident { card, code: code.functions, constants })
        };
        let residents = code.into_iter().map(resident).collect::<Result<_>>()?;
        let sees = |thunk: &Thunk| matches!(&thunk.kind, ThunkKind::Routine { routine, .. } if routine.sees_its_thread());
        let Layout { table, arena_bytes, largest, .. } = layout;
        let summary = Summary {
            kernels,
            code_bytes,
            largest,
            reused_bytes: table.reused_bytes(),
            sees_its_thread: thunks.iter().any(sees),
        };
        let decision = Slot { base: Table::ARENA, offset: split.decision };
        Ok(Program {
            results: module.entry().result_shapes().cloned().collect(),
            residents,
            table,
            arena_bytes,
            decision,
            thunks,
            main,
            summary,
            is_profiled,
        })
    }

    fn actions(&mut self, commands: &[Command], split: &Split) -> Result<Vec<Action>> {
        let action = |command: &Command| {
            let thunk = match *command {
                Command::Loop { ref head, ref body } => {
                    return Ok(Action::Loop {
                        head: self.actions(head, split)?,
                        body: self.actions(body, split)?,
                    });
                }
                Command::Repeat { trips, ref body } => {
                    return Ok(Action::Repeat { trips, body: self.actions(body, split)? });
                }
                Command::Branch([ref first, ref second]) => {
                    return Ok(Action::Branch([
                        self.actions(first, split)?,
                        self.actions(second, split)?,
                    ]));
                }
                Command::Region(number) => {
                    let span = |step: &Step| {
                        if let Step::Launch(own) = step { Some(own.node.span) } else { None }
                    };
                    self.kernel(
                        number,
                        None,
                        split.regions[number].steps.iter().find_map(span).unwrap_or_default(),
                    )
                }
                Command::Launch(launch) => match body_of(&launch.node.op) {
                    Some(body) => {
                        self.kernel(self.kernels.grids[&body], Some(launch), launch.node.span)
                    }
                    None => self.routine(launch)?,
                },
                Command::Copy { from, to } => {
                    let bytes = self.plan.arrays[to.index()].bytes;
                    let origin = Origin::copy(bytes);
                    let slots = vec![self.layout.slot(from), self.layout.slot(to)];
                    Thunk {
                        kind: ThunkKind::Copy { bytes },
                        slots,
                        name: origin.name.clone(),
                        origin,
                        tally: Tally::default(),
                    }
                }
            };
            self.thunks.push(thunk);
            Ok(Action::Perform(self.thunks.len() - 1))
        };
        commands.iter().map(action).collect()
    }

    fn kernel(&mut self, number: usize, launch: Option<&Launch>, span: Span) -> Thunk {
        let kernel = &self.kernels.list[number];
        let slot = |entry: &Entry| match *entry {
            Entry::Listed(number) => {
                self.layout.slot(launch.expect("only a launch lists arrays").arrays[number])
            }
            Entry::Array(array) => self.layout.slot(array),
            Entry::Constant(number) => self.layout.constant(&kernel.constants[number]),
            Entry::Arena => Slot { base: Table::ARENA, offset: 0 },
            Entry::Scratch => self.scratch,
            Entry::Flag => Slot { base: Table::CANCEL, offset: 0 },
        };
        let slots = kernel.entries.iter().map(slot).collect();
        let name = &kernel.code.function.name;
        let origin = match launch {
            Some(launch) => self.origin(launch, name),
            None => Origin { name: name.clone(), span, ..Origin::default() },
        };
        Thunk {
            kind: ThunkKind::Kernel { number, blocks: kernel.blocks },
            slots,
            name: name.clone(),
            origin,
            tally: Tally::default(),
        }
    }

    /// Only a profile reads it, and it takes a walk over the fusion.
    fn origin(&self, launch: &Launch, name: &str) -> Origin {
        if self.is_profiled { Origin::of(self.module, launch, name) } else { Origin::default() }
    }

    fn routine(&mut self, launch: &Launch) -> Result<Thunk> {
        let &Launch { computation, node, ref arrays } = launch;
        let (routine, name) =
            (Box::new(Routine::new(self.module, computation, node, None)?), routine_name(&node.op));
        self.listed.push(KernelSummary { name: name.clone(), backend: "host", lanes: 1 });
        let sizes = arrays.iter().map(|array| self.plan.arrays[array.index()].bytes).collect();
        Ok(Thunk {
            kind: ThunkKind::Routine { routine, sizes, operands: node.operands.len() },
            slots: arrays.iter().map(|&array| self.layout.slot(array)).collect(),
            origin: self.origin(launch, &name),
            name,
            tally: Tally::default(),
        })
    }
}
