//! A compiled program, and one run of it.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hlox_devices::Device;
use hlox_ir::Diagnostic;

use crate::{Buffer, Context, FloatMode, Subnormals, ThreadPool, Thunk, ThunkKind, check_memory};

/// The layout of the table of addresses that each run fills in. It starts with the *bases*: the
/// arena, the constants, the cancel flag, each argument and each result. The lists that thunks
/// read follow.
#[derive(Debug)]
pub struct Table {
    /// The size of each argument.
    pub argument_bytes: Vec<usize>,
    /// The size of each result.
    pub result_bytes: Vec<usize>,
    /// For each result, the argument that it is left in, unless it needs a new buffer.
    pub reused: Vec<Option<usize>>,
    /// The arguments that are written to, or reused.
    pub consumed: Vec<usize>,
    /// The arguments that must be aligned as hlox's own buffers are.
    pub aligned: Vec<usize>,
    /// The entries after the bases.
    pub slots: Vec<Slot>,
}

/// An address within one of a run's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The position of the buffer's own address in the table.
    pub base: usize,
    /// The distance from there.
    pub offset: usize,
}

impl Table {
    /// The position of the arena's address.
    pub const ARENA: usize = 0;
    /// The position of the constants' address.
    pub const CONSTANTS: usize = 1;
    /// The position of the address of a byte that every loop reads, and stops at unless it is 0.
    pub const CANCEL: usize = 2;

    /// The position of an argument's address.
    pub fn argument(&self, number: usize) -> usize {
        Self::CANCEL + 1 + number
    }

    /// The position of a result's address.
    pub fn result(&self, number: usize) -> usize {
        self.argument(self.argument_bytes.len()) + number
    }

    /// The position of the next slot to be added.
    pub fn end(&self) -> usize {
        self.result(self.result_bytes.len()) + self.slots.len()
    }

    /// The size of the results that are left in arguments.
    pub fn reused_bytes(&self) -> usize {
        self.reused.iter().flatten().map(|&number| self.argument_bytes[number]).sum()
    }

    /// Fills in [`Self::aligned`]. Nothing else that a routine gets can be someone else's memory.
    pub fn align_for(&mut self, thunks: &[Thunk]) {
        let (arguments, first_slot) =
            (self.argument(0)..self.result(0), self.end() - self.slots.len());
        for thunk in thunks {
            let ThunkKind::Routine(routine) = &thunk.kind else { continue };
            let slots = &self.slots[thunk.buffers - first_slot..][..routine.aligned_operands()];
            let bases = slots.iter().map(|slot| slot.base).filter(|base| arguments.contains(base));
            self.aligned.extend(bases.map(|base| base - arguments.start));
        }
        self.aligned.sort_unstable();
        self.aligned.dedup();
    }
}

/// What the caller may give one run, besides its arguments.
#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    /// Setting it, from any thread or a signal handler, fails the run when a loop next goes round.
    pub cancel: Option<&'a AtomicBool>,
    /// For custom calls.
    pub user_data: Option<&'a dyn Any>,
    /// The device that it is on.
    pub device: Device<'a>,
    /// Its number in traces.
    pub id: u64,
}

impl<'a> From<Device<'a>> for Run<'a> {
    /// A run that stops with the rest of the device's team.
    fn from(device: Device<'a>) -> Self {
        Self { cancel: device.stop_flag(), device, ..Self::default() }
    }
}

/// All that a run needs but the machine code itself.
pub struct Program {
    /// Where buffers are.
    pub table: Table,
    /// The bytes of all constants.
    pub constants: Buffer,
    /// Everything that the runtime may be asked to do.
    pub thunks: Vec<Thunk>,
    /// The numbers of the thunks that make up a run. Generated code may ask for the others.
    pub main: Vec<usize>,
    /// The size of a run's temporary memory, a multiple of 64.
    pub arena_bytes: usize,
    /// The size of each thread's own memory, a multiple of 64.
    pub scratch_bytes: usize,
    /// Whether runs time each thunk.
    pub is_profiled: bool,
}

impl Program {
    /// The memory that a run on this many threads needs besides its arguments and results.
    pub fn temp_bytes(&self, threads: usize) -> usize {
        self.arena_bytes.saturating_add(self.scratch_bytes.saturating_mul(threads))
    }

    /// Runs on the calling thread, with help from the pool, and returns the results. An argument
    /// that the program consumes is copied first, unless this is the only reference to it.
    ///
    /// # Safety
    /// Every function must still be mapped, and given the buffers that it was generated for. No
    /// thunk may write a constant or an argument that is not consumed, or reach outside a buffer.
    pub unsafe fn run(
        &self,
        pool: &ThreadPool,
        subnormals: Subnormals,
        mut arguments: Vec<Arc<Buffer>>,
        run: Run,
    ) -> Result<Vec<Arc<Buffer>>, Diagnostic> {
        let Table { argument_bytes, result_bytes, reused, consumed, aligned, .. } = &self.table;
        // One of a bounded shape has its sizes after the elements.
        let is_short = |(buffer, &bytes): (&Arc<Buffer>, &usize)| buffer.len() < bytes;
        if arguments.len() != argument_bytes.len()
            || arguments.iter().zip(argument_bytes).any(is_short)
        {
            return Err(Diagnostic::invalid("the arguments do not have the parameters' sizes"));
        }
        let temp_bytes = self.temp_bytes(pool.threads());
        let sizes = argument_bytes.iter().chain(result_bytes);
        let total = sizes.fold(temp_bytes, |total, &bytes| total.saturating_add(bytes));
        check_memory(total - self.table.reused_bytes())?;
        let arena = Buffer::new(temp_bytes)?;
        for &number in consumed {
            let argument = &mut arguments[number];
            match Arc::get_mut(argument) {
                Some(buffer) if !buffer.is_foreign() => buffer.drop_packed(),
                _ => *argument = Arc::new(Buffer::from_bytes(argument)?),
            }
        }
        for &number in aligned {
            let argument = &mut arguments[number];
            if !argument.address().addr().is_multiple_of(Buffer::ALIGNMENT) {
                *argument = Arc::new(Buffer::from_bytes(argument)?);
            }
        }
        let result = |(&bytes, reused): (&usize, &Option<usize>)| match *reused {
            Some(number) => Ok(Arc::clone(&arguments[number])),
            None => Buffer::new(bytes).map(Arc::new),
        };
        let results = result_bytes.iter().zip(reused).map(result).collect::<Result<Vec<_>, _>>()?;

        let never = AtomicBool::new(false);
        let cancel = run.cancel.unwrap_or(&never).as_ptr().cast();
        let mut table = Vec::with_capacity(self.table.end());
        table.extend([arena.address(), self.constants.address(), cancel]);
        table.extend(arguments.iter().chain(&results).map(|buffer| buffer.address()));
        let _mode = FloatMode::enter(subnormals);
        // SAFETY: the caller's promise, and every buffer has the size that was planned.
        unsafe { self.run_on(pool, &mut table, run) }.map(|()| results)
    }

    /// Completes a table that has its bases, and runs on it.
    ///
    /// # Safety
    /// As for [`Program::run`]. The arena must have [`Program::temp_bytes`] for this pool.
    pub(crate) unsafe fn run_on(
        &self,
        pool: &ThreadPool,
        table: &mut Vec<*mut u8>,
        run: Run,
    ) -> Result<(), Diagnostic> {
        for slot in &self.table.slots {
            table.push(table[slot.base].wrapping_add(slot.offset));
        }
        let context = Context {
            pool,
            run,
            thunks: &self.thunks,
            table,
            scratch: table[Table::ARENA].wrapping_add(self.arena_bytes),
            scratch_bytes: self.scratch_bytes,
            charged: self.is_profiled.then(Cell::default),
            error: Cell::new(None),
        };
        // SAFETY: the caller's promise.
        self.main.iter().try_for_each(|&thunk| unsafe { context.perform(thunk) })
    }
}
