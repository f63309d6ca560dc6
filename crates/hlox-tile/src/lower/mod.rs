//! Lowers a tile program to kernel IR.
//!
//! Sums of index terms are built from the outermost loop inwards, so the kernel builder computes
//! the worker's and each outer loop's share of an address once, outside the loops within.

mod address;
mod copy;
mod interleaved;
mod nibbles;
mod product;
mod reduce;
mod threads;
mod tile;

use hlox_kernel::{BinaryOp, Builder, CompareOp, Function, Isa, Scalar, Value};

use crate::program::{Program, Section, Stage};
pub use threads::{Frame, lower_for_threads};
use tile::Lowering;

/// The parameters of a kernel's function, by number. The context comes first.
const BUFFERS: u8 = 1;
const SCRATCH: u8 = 2;
const FIRST_TASK: u8 = 3;
const END_TASK: u8 = 4;

/// A lowered tile program.
#[derive(Debug)]
pub struct Kernel {
    /// `fn(context, buffers, scratch, first_task, end_task) -> status`.
    pub function: Function,
    /// The number of independent tasks; 1 if the work is too small for threads.
    pub tasks: usize,
    /// The memory that each thread needs for itself.
    pub scratch_bytes: usize,
}

/// Lowers a program. Its tasks are the blocks of all its sections, in order.
pub fn lower(program: &Program, isa: Isa) -> Kernel {
    let mut b = Builder::new(&program.name, isa, program.lanes, END_TASK + 1);
    let counts = || program.sections.iter().map(|section| section.blocks.iter().product::<usize>());
    let tasks = if program.is_parallel { counts().sum() } else { 1 };
    let mut earlier = 0;
    for (section, count) in program.sections.iter().zip(counts()) {
        if tasks == 1 {
            repeat(&mut b, &section.blocks, &[], &mut |b, block| {
                lower_block(b, program, section, block)
            });
            continue;
        }
        let [start, end] = [earlier, earlier + count].map(|task| integer(&mut b, task as i64));
        let first = b.binary(BinaryOp::MaxS, b.parameter(FIRST_TASK), start);
        let last = b.binary(BinaryOp::MinS, b.parameter(END_TASK), end);
        let [first, last] = [first, last].map(|task| b.binary(BinaryOp::Sub, task, start));
        counted_loop(&mut b, [first, last], 1, &[], |b, number, _| {
            let block = block_position(b, number, &section.blocks);
            lower_block(b, program, section, &block);
            Vec::new()
        });
        earlier += count;
    }
    Kernel { function: b.finish(), tasks, scratch_bytes: program.scratch_bytes }
}

fn lower_block(b: &mut Builder, program: &Program, section: &Section, block: &[Value]) {
    for Stage { passes, nests, .. } in &section.stages {
        repeat(b, passes, block, &mut |b, outer| {
            for nest in nests {
                b.fence();
                Lowering::new(b, program, nest, outer).run(&nest.steps);
            }
        });
    }
}

/// The position of a block in its grid.
fn block_position(b: &mut Builder, mut number: Value, grid: &[usize]) -> Vec<Value> {
    let mut position = vec![number; grid.len()];
    for (axis, &extent) in grid.iter().enumerate().skip(1).rev() {
        let extent = integer(b, extent as i64);
        position[axis] = b.binary(BinaryOp::RemU, number, extent);
        number = b.binary(BinaryOp::DivU, number, extent);
        position[0] = number;
    }
    position
}

/// Emits `body` inside a loop for each extent. It gets `outer` and then those loops' variables.
fn repeat(
    b: &mut Builder,
    extents: &[usize],
    outer: &[Value],
    body: &mut dyn FnMut(&mut Builder, &[Value]),
) {
    let Some((&extent, inner)) = extents.split_first() else { return body(b, outer) };
    let bounds = [0, extent as i64].map(|bound| integer(b, bound));
    counted_loop(b, bounds, 1, &[], |b, variable, _| {
        repeat(b, inner, &[outer, &[variable]].concat(), body);
        Vec::new()
    });
}

/// Emits a loop over `start..end`, and returns what it carried. `body` gets the loop variable and
/// the carried values, and returns their next ones.
fn counted_loop<Context: AsMut<Builder>>(
    context: &mut Context,
    [start, end]: [Value; 2],
    step: usize,
    initial: &[Value],
    body: impl FnOnce(&mut Context, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let b = context.as_mut();
    let mut carried = b.begin_loop(&[initial, &[start]].concat());
    let variable = carried.pop().expect("the variable is carried");
    let goes_on = b.compare(CompareOp::Lt, variable, end);
    b.exit_unless(goes_on);
    let mut next = body(context, variable, &carried);
    let b = context.as_mut();
    let step = integer(b, step as i64);
    next.push(b.binary(BinaryOp::Add, variable, step));
    b.repeat(&next);
    carried
}

fn integer(b: &mut Builder, value: i64) -> Value {
    b.integer(Scalar::I64, value)
}
