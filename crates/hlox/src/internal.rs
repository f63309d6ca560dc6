//! What only hlox's own command and plugin need. Any release may change it.

use std::sync::Arc;

use hlox_devices::{Device, Launch, World};
use hlox_formats::{Reading, Recorded, Signature, Source, stablehlo};
use hlox_interp::Interpreter;
use hlox_ir::{Computation, Diagnostic, Isa, Literal, Op};
pub use hlox_opt::Work;
pub use hlox_runtime::Run;
use hlox_runtime::{Buffer, ThreadPool, custom};
pub use hlox_tile::Tiling;
use tracing::info_span;
use tracing::span::EnteredSpan;

pub use crate::compile::{Jobs, KernelSummary, Limit, Stage};
pub use crate::options::MEMORY_PER_JOB;
pub use crate::team::Team;
pub use crate::units::{cache_folder, devices_in_xla_flags, parse_patience, parse_size};
use crate::{
    Array, Error, Executable, Module, Options, Shape, Subnormals, Tuning, bounded, compile,
};

/// Reads a module from the bytes of a file, which messages call `name`.
pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Module, Error> {
    Module::decode(name, bytes, Reading::default())
}

/// As [`decode`], with choices.
pub fn decode_for(name: &str, bytes: Vec<u8>, reading: Reading<'_>) -> Result<Module, Error> {
    Module::decode(name, bytes, reading)
}

/// Reads the self-checking programs in the bytes of a StableHLO test file.
pub fn decode_tests(name: &str, bytes: Vec<u8>) -> Vec<Result<Module, Error>> {
    let source = match Source::decode(name, bytes) {
        Ok(source) => Arc::new(source),
        Err(error) => return vec![Err(Error::plain(error))],
    };
    let wrap = |test| match test {
        Ok((ir, signature)) => Ok(Module { ir, signature, source: Arc::clone(&source) }),
        Err(error) => Err(Error::new(&error, Some(&source))),
    };
    stablehlo::read_tests(&source).into_iter().map(wrap).collect()
}

/// Compiles without folding constants, so that a program with no inputs still runs generated code.
pub fn compile_unfolded(module: &Module, options: &Options) -> Result<Executable, Error> {
    let ir = hlox_opt::conceal_constants(&module.ir);
    let module =
        Module { ir, signature: module.signature.clone(), source: Arc::clone(&module.source) };
    Executable::new(&module, options, |request| request.passes.fold_constants = false)
}

/// Compiles a program that may update the arguments of these numbers in place, and leave results
/// in them.
pub fn compile_donating(
    module: &Module,
    options: &Options,
    donated: &[usize],
) -> Result<Executable, Error> {
    Executable::new(module, options, |request| request.donated = donated)
}

/// Compiles every kernel with one tiling.
pub fn compile_tiled(
    module: &Module,
    options: &Options,
    tiling: Tiling,
) -> Result<Executable, Error> {
    Executable::new(module, options, |request| {
        request.tilings = compile::Tilings::everywhere(tiling)
    })
}

/// Runs a program. A donated argument is written to only if nothing else shares its memory.
pub fn execute(
    executable: &Executable,
    arguments: Vec<Array>,
    run: Run,
) -> Result<Vec<Array>, Error> {
    executable.execute(arguments, run)
}

/// Whether a run may go on for ever, and so is worth a [`Run::cancel`].
pub fn has_loops(module: &Module) -> bool {
    let mut nodes = module.ir.computations().iter().flat_map(Computation::nodes);
    nodes.any(|node| matches!(node.op, Op::While { .. }))
}

/// An estimate of the arithmetic and the memory traffic of one run.
pub fn work(module: &Module, options: &Options) -> Result<Work, Error> {
    compile::work(&module.ir, &options.request()).map_err(|error| module.error(&error))
}

/// The size of the machine code.
pub fn code_bytes(executable: &Executable) -> usize {
    executable.compiled.code_bytes
}

/// The size of the results that are left in donated arguments.
pub fn reused_bytes(executable: &Executable) -> usize {
    executable.compiled.reused_bytes()
}

/// The cause of an error.
pub fn diagnostic(error: &Error) -> &Diagnostic {
    &error.diagnostic
}

/// A module as it was read.
pub fn graph(module: &Module) -> &hlox_ir::Module {
    &module.ir
}

/// The entry's parameters and results as its caller sees them, tokens included.
pub fn signature(module: &Module) -> &Signature {
    &module.signature
}

/// The shapes of the arguments and of the results, with their bounds.
pub fn shapes(module: &Module) -> (Vec<hlox_ir::Shape>, Vec<hlox_ir::Shape>) {
    (module.signature.parameter_shapes(&module.ir), module.signature.result_shapes(&module.ir))
}

/// The run that a snapshot holds, if the module comes from one.
pub fn recorded(module: &Module) -> Option<&Recorded> {
    module.source.recorded()
}

/// Makes each loop take this many trips, or fewer if it counts up to a constant.
pub fn fix_trips(module: &mut Module, trips: u32) {
    module.ir = hlox_opt::fix_trips(&module.ir, trips);
}

/// The instruction set that the options come to, if this CPU has it.
pub fn isa(options: &Options) -> Result<Isa, Error> {
    options.runnable_isa()
}

/// The number of threads that the options come to.
pub fn threads(options: &Options) -> usize {
    options.chosen_threads()
}

/// The number of build jobs that the options come to.
pub fn jobs(options: &Options) -> Jobs {
    options.chosen_jobs()
}

/// Joins the other processes of a launch, so that teams may have devices in them.
pub fn join(options: &mut Options, launch: &Launch) -> Result<&'static World, Error> {
    let world = World::join(launch, options.patience()).map_err(Error::plain)?;
    options.world = Some(world);
    Ok(world)
}

/// The processes that have been joined.
pub fn world(options: &Options) -> Option<&'static World> {
    options.world
}

/// Makes programs time each kernel, which costs a little for each launch.
pub fn enable_profile(options: &mut Options) {
    options.is_profiled = true;
}

/// A table of where the time of all runs so far went, if the program is profiled.
pub fn profile(executable: &Executable) -> Option<String> {
    executable.compiled.profile(&executable.source)
}

/// Opens the span of a copy into or out of a device's memory: this one's, or else that of the span
/// around it.
pub fn trace_transfer(
    direction: Direction,
    device: Option<usize>,
    shape: &hlox_ir::Shape,
) -> EnteredSpan {
    let bytes = shape.bytes();
    match direction {
        Direction::ToDevice => info_span!("to device", device, %shape, bytes).entered(),
        Direction::ToHost => info_span!("to host", device, %shape, bytes).entered(),
    }
}

/// Which way a transfer goes.
#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// Into an array that programs can take.
    ToDevice,
    /// Out of one.
    ToHost,
}

/// A stage of compilation as text. Only for tuning must the CPU have the instruction set.
pub fn emit(module: &Module, options: &Options, stage: Stage) -> Result<String, Error> {
    let mut request = options.request();
    if options.tuning != Tuning::Off {
        options.runnable_isa()?;
        let tilings = options.tilings(&module.ir, &request, &ThreadPool::new(threads(options)));
        request.tilings = tilings.map_err(|error| module.error(&error))?;
    }
    compile::emit(&module.ir, &request, stage).map_err(|error| module.error(&error))
}

/// Every generated function, and every use of a library routine.
pub fn kernels(executable: &Executable) -> &[KernelSummary] {
    executable.compiled.kernels()
}

/// The memory that a run needs besides its arguments and results.
pub fn temp_bytes(executable: &Executable) -> usize {
    executable.compiled.temp_bytes(executable.pool.threads())
}

/// The results of the reference interpreter, on the module as it was read.
pub fn interpret(
    module: &Module,
    options: &Options,
    arguments: &[Array],
) -> Result<Vec<Literal>, Error> {
    interpret_on(Device::default(), module, options, arguments)
}

/// The same on one device of a team.
pub fn interpret_on(
    device: Device,
    module: &Module,
    options: &Options,
    arguments: &[Array],
) -> Result<Vec<Literal>, Error> {
    // The arguments are in memory twice, and the compiled results may be too.
    let entry = module.ir.entry();
    let shapes =
        entry.parameter_shapes().chain(entry.parameter_shapes()).chain(entry.result_shapes());
    let taken = shapes.map(hlox_ir::Shape::bytes).fold(0, usize::saturating_add);
    hlox_runtime::check_memory(taken).map_err(Error::plain)?;
    let arguments = bounded::spread(&module.parameters(), arguments.into())?;
    let arguments = arguments.iter().map(to_literal).collect::<Result<Vec<_>, _>>()?;
    let pool = ThreadPool::new(1);
    let results = Interpreter::new(&module.ir)
        .custom_calls(&|call, operands| custom::evaluate(call, operands, &pool, device.into()))
        .flush_subnormals(options.subnormals == Subnormals::Flush)
        .memory_limit(hlox_runtime::memory_limit().unwrap_or(usize::MAX).saturating_sub(taken))
        .evaluate(&arguments)
        .map_err(|error| module.error(&error))?;
    let shapes = module.results();
    if shapes.len() == results.len() {
        return Ok(results);
    }
    let buffers = results.iter().map(|result| Ok(from_literal(result)?.buffer));
    bounded::pack(&shapes, buffers.collect::<Result<_, Error>>()?)?.iter().map(to_literal).collect()
}

/// An array that takes over a buffer, in which each boolean must be 0 or 1.
///
/// # Panics
/// If the buffer does not have the shape's size.
pub fn from_buffer(shape: hlox_ir::Shape, buffer: Buffer) -> Array {
    assert_eq!(buffer.len(), shape.bytes(), "the wrong number of bytes for {shape}");
    Array { shape: Shape(shape), buffer: Arc::new(buffer) }
}

/// A copy of a literal.
pub fn from_literal(literal: &Literal) -> Result<Array, Error> {
    let _inside = trace_transfer(Direction::ToDevice, None, literal.shape());
    let buffer = Buffer::from_bytes(literal.bytes()).map_err(Error::plain)?;
    Ok(from_buffer(literal.shape().clone(), buffer))
}

/// A copy of a literal, in the form that a parameter takes it fastest.
pub fn to_argument(literal: &Literal, parameter: &hlox_ir::Shape) -> Result<Array, Error> {
    let shape = literal.shape();
    if parameter.is_static() || shape.element() != parameter.element() {
        return from_literal(literal);
    }
    let _inside = trace_transfer(Direction::ToDevice, None, shape);
    bounded::store(parameter, shape.dims(), |bytes| bytes.copy_from_slice(literal.bytes()))
}

/// The type of an array.
pub fn shape(array: &Array) -> &hlox_ir::Shape {
    &array.shape.0
}

/// A copy of an array.
pub fn to_literal(array: &Array) -> Result<Literal, Error> {
    let _inside = trace_transfer(Direction::ToHost, None, &array.shape.0);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(array.as_bytes().len()).map_err(|_| {
        Error::plain(Diagnostic::limit(format!("out of memory: cannot copy {}", array.shape)))
    })?;
    bytes.extend_from_slice(array.as_bytes());
    Ok(Literal::new(array.shape.0.clone(), bytes))
}
