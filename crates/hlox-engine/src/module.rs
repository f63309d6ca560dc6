//! Programs that have been read and checked.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use hlox_formats::{Reading, Recorded, Source, stablehlo};
use hlox_ir::{CustomCall, Diagnostic, Level, Op, Program, Shape, Signature};
use hlox_spmd::Gathered;

use crate::partitioners::Client;
use crate::{Error, Result, stand_ins};

/// A valid program, in which every op has been checked against its operands.
#[derive(Clone)]
pub struct Module {
    pub(crate) written: Program,
    /// One device's program, unless that is the one above. All three share their constants.
    partitioned: Option<Program>,
    /// Its static form, likewise.
    pub(crate) lowered: Option<Program>,
    pub(crate) source: Arc<Source>,
    recorded: Option<Recorded>,
}

/// Partitions a program, and then expands it. Only these tell the shapes that one device sees.
fn lower(
    written: &Program,
    source: &Source,
) -> std::result::Result<[Option<Program>; 2], Diagnostic> {
    let verified = |program: Option<Program>, level| match &program {
        Some(new) if cfg!(debug_assertions) => {
            hlox_ir::verify(&new.module, level).map(|()| program)
        }
        _ => Ok(program),
    };
    let partitioned =
        tracing::debug_span!("partition").in_scope(|| hlox_spmd::partition(written, &Client))?;
    let gathered = partitioned.iter().flat_map(|own| &own.gathered);
    let gathered = gathered.filter(|_| tracing::span_enabled!(tracing::Level::INFO));
    let places =
        hlox_formats::places(source, &Vec::from_iter(gathered.clone().map(|own| own.span)));
    for (Gathered { op, shape, axis, bytes, .. }, place) in gathered.zip(places) {
        let _logged = tracing::info_span!(
            "not partitioned",
            op,
            gathers = %shape,
            axis,
            bytes_on_each_device = bytes,
            source = place.line,
        )
        .entered();
    }
    let partitioned = verified(partitioned.map(|own| own.program), Level::Partitioned)?;
    let expanded = hlox_expand::expand(partitioned.as_ref().unwrap_or(written))?;
    Ok([partitioned, verified(expanded, Level::Static)?])
}

impl Module {
    fn new(
        written: std::result::Result<Program, Diagnostic>,
        source: Arc<Source>,
        recorded: Option<Recorded>,
    ) -> Result<Self> {
        match written.and_then(|written| Ok((lower(&written, &source)?, written))) {
            Ok(([partitioned, lowered], written)) => {
                Ok(Self { written, partitioned, lowered, source, recorded })
            }
            Err(error) => Err(Error::new(error, Some(&source))),
        }
    }

    /// A program that was built in memory.
    pub fn from_program(program: Program) -> Result<Self> {
        let header = format!("HloModule {}", program.module.name);
        Self::new(Ok(program), Arc::new(hlox_formats::decode("<program>", header)?), None)
    }

    /// Reads HLO or StableHLO text.
    pub fn parse(text: &str) -> Result<Self> {
        Self::decode("<text>", text.into(), Reading::default())
    }

    /// Reads a file in any format.
    pub fn open(path: &Path, reading: Reading<'_>) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = File::open(path).and_then(hlox_formats::load);
        let bytes = bytes.map_err(|e| Error::invalid(format!("cannot read {name}: {e}")))?;
        Self::decode(&name, bytes, reading)
    }

    /// Reads the bytes of a file, which messages call `name`.
    pub fn decode(name: &str, bytes: Vec<u8>, reading: Reading<'_>) -> Result<Self> {
        let _inside = tracing::info_span!("parse", file = name, bytes = bytes.len()).entered();
        let mut source = hlox_formats::decode(name, bytes).map_err(|error| error.within(name))?;
        let (written, recorded) = (hlox_formats::read(&source, reading), source.release_arrays());
        let replace = if reading.has_stand_ins { stand_ins::replace_calls } else { Ok };
        Self::new(written.and_then(replace), Arc::new(source), recorded)
    }

    /// Reads the self-checking programs in the bytes of a StableHLO test file.
    pub fn decode_tests(name: &str, bytes: Vec<u8>) -> Vec<Result<Self>> {
        let source = match hlox_formats::decode(name, bytes) {
            Ok(source) => Arc::new(source),
            Err(error) => return vec![Err(error.into())],
        };
        let wrap = |test| Self::new(test, Arc::clone(&source), None);
        stablehlo::read_tests(&source).into_iter().map(wrap).collect()
    }

    /// Makes each loop take this many trips, or fewer if it counts up to a constant.
    pub fn with_trips(self, trips: u32) -> Result<Self> {
        let fixed = hlox_opt::fix_trips(&self.written.module, trips);
        self.with_graph(fixed)
    }

    pub(crate) fn with_graph(
        self,
        graph: std::result::Result<hlox_ir::Module, Diagnostic>,
    ) -> Result<Self> {
        let signature = self.written.signature;
        Self::new(graph.map(|module| Program { module, signature }), self.source, self.recorded)
    }

    /// The run that a snapshot holds, if the module comes from one.
    pub fn recorded(&self) -> Option<&Recorded> {
        self.recorded.as_ref()
    }

    /// The program that each device runs, with its collectives.
    pub fn partitioned(&self) -> &Program {
        self.partitioned.as_ref().unwrap_or(&self.written)
    }

    /// The graph that each device runs, with static shapes.
    pub fn graph(&self) -> &hlox_ir::Module {
        &self.lowered.as_ref().unwrap_or(self.partitioned()).module
    }

    /// The entry's parameters and results as its caller sees them, tokens included.
    pub fn signature(&self) -> &Signature {
        &self.lowered.as_ref().unwrap_or(self.partitioned()).signature
    }

    /// The program's name.
    pub fn name(&self) -> &str {
        &self.graph().name
    }

    /// The shape of each argument that a device takes.
    pub fn parameters(&self) -> Vec<Shape> {
        self.signature().parameter_shapes(self.graph())
    }

    /// The shape of each result that a device gives.
    pub fn results(&self) -> Vec<Shape> {
        self.signature().result_shapes(self.graph())
    }

    /// How many devices run the program together.
    pub fn devices(&self) -> usize {
        self.signature().grid.devices()
    }

    /// Whether a run may go on for ever, and so is worth a way to cancel it.
    pub fn has_loops(&self) -> bool {
        self.graph().ops().any(|op| matches!(op, Op::While { .. }))
    }

    /// Whether a device must hear from others to finish.
    pub fn has_exchanges(&self) -> bool {
        let targets = [CustomCall::SEND, CustomCall::RECEIVE, CustomCall::RAGGED_ALL_TO_ALL];
        self.graph().ops().any(|op| match op {
            Op::CustomCall(call) => targets.contains(&&*call.target),
            _ => matches!(op, Op::Exchange(_)),
        })
    }

    /// An error that points into this program's source.
    pub(crate) fn error(&self, diagnostic: Diagnostic) -> Error {
        Error::new(diagnostic, Some(&self.source))
    }
}
