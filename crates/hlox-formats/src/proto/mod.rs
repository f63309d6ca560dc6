//! XLA's binary protocol buffers: modules, and snapshots that also hold a run.
//!
//! A module becomes HLO text, so one reader checks both forms, and errors have a line to show.

mod arrays;
mod attributes;
mod data;
mod devices;
mod program;
mod text;

use hlox_ir::{Diagnostic, Literal};
use prost::Message;

use self::devices::Assignment;
use self::program::{Module, Snapshot, Wrapper};

type Result<T> = std::result::Result<T, Diagnostic>;

/// The run in a snapshot, with tuples flattened.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// What each device was given.
    pub arguments: Vec<Vec<Literal>>,
    /// What it gave, if the snapshot was taken afterwards.
    pub results: Option<Vec<Literal>>,
}

/// XLA's messages all begin with field 1, whose tag is the same byte as a line feed. A large
/// snapshot has the length of its message before that.
pub fn is_proto(bytes: &[u8]) -> bool {
    let is_control = |&byte: &u8| byte < b' ' && byte != 0 && !byte.is_ascii_whitespace();
    let starts_message = |bytes: &[u8]| matches!(bytes, [b'\n', 1..=255, ..]);
    let mut rest = bytes;
    let has_length = prost::decode_length_delimiter(&mut rest).is_ok();
    (starts_message(bytes) || has_length && starts_message(rest))
        && bytes.iter().take(1024).any(is_control)
}

/// The text of the module in a message. No message names its type, so each is tried in turn.
pub fn decode(bytes: &[u8]) -> Result<(String, Option<Recorded>)> {
    if let Some(module) = Module::decode(bytes).ok().filter(is_program) {
        return Ok((text::write(&module)?, None));
    }
    let mut rest = bytes;
    let plain = Wrapper::decode(bytes).ok().filter(|_| bytes[0] == b'\n');
    if let Some(Wrapper { module: Some(mut module), partitions }) =
        plain.or_else(|| Wrapper::decode_length_delimited(&mut rest).ok())
        && is_program(&module)
    {
        let mut devices = Vec::new();
        for inputs in &partitions {
            let mut arguments = arrays::flatten(&inputs.arguments)?;
            for _ in &inputs.descriptors {
                arrays::read_serialised(&mut rest, &mut arguments)?;
            }
            devices.push(arguments);
        }
        if devices.len() > 1 {
            module
                .assignment
                .get_or_insert(Assignment { replicas: 1, partitions: devices.len() as i64 });
        }
        let recorded =
            (!devices.is_empty()).then_some(Recorded { arguments: devices, results: None });
        return Ok((text::write(&module)?, recorded));
    }
    if let Ok(Snapshot { hlo: Some(hlo), arguments, result }) = Snapshot::decode(bytes)
        && let Some(module) = hlo.module.filter(is_program)
    {
        let results = result.map(|result| arrays::flatten(&[result])).transpose()?;
        let has_run = !arguments.is_empty() || results.is_some();
        let recorded = Recorded { arguments: vec![arrays::flatten(&arguments)?], results };
        return Ok((text::write(&module)?, has_run.then_some(recorded)));
    }
    Err(Diagnostic::invalid("this protocol buffer is truncated, or holds no HLO module")
        .help("hlox reads HloModuleProto, HloProto, HloSnapshot and HloUnoptimizedSnapshot"))
}

fn is_program(module: &Module) -> bool {
    module.computations.iter().any(|computation| !computation.instructions.is_empty())
}
