//! Asks the client how to partition the calls that it has marked, such as JAX's
//! `custom_partitioning`.
//!
//! A question has a line for the call's key, and one for each operand and result, such as
//! `operand f32[8,4] {devices=[2,1]0,1}`. An answer has a line with the sharding of each of these,
//! and then a module.

use std::sync::OnceLock;

use hlox_formats::{Counts, Reading, parse_shardings};
use hlox_ir::{Diagnostic, Grid};
use hlox_spmd::{Host, OnShards, Placed};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Answers a question, or gives no bytes for a call that it has no rule for.
pub type Partitioner = Box<dyn Fn(&str) -> Result<Vec<u8>> + Send + Sync>;

static PARTITIONER: OnceLock<Partitioner> = OnceLock::new();

/// Names the one function that this process asks.
pub fn register_partitioner(partitioner: Partitioner) {
    _ = PARTITIONER.set(partitioner);
}

pub(crate) struct Client;

impl Host for Client {
    fn partition(
        &self,
        key: &str,
        grid: Grid,
        operands: &[Placed],
        results: &[Placed],
    ) -> Result<Option<OnShards>> {
        let Some(ask) = PARTITIONER.get() else { return Ok(None) };
        let mut question = key.escape_debug().to_string();
        for (role, arrays) in [("operand", operands), ("result", results)] {
            for Placed { shape, layout } in arrays {
                let sharding = layout.as_ref().map_or("{replicated}".into(), |own| own.to_string());
                question += &format!("\n{role} {shape} {sharding}");
            }
        }
        let answer = ask(&question)?;
        if answer.is_empty() {
            return Ok(None);
        }
        let mut parts = answer.splitn(operands.len() + results.len() + 1, |&byte| byte == b'\n');
        let [operands, results] = [operands, results].map(|arrays| {
            let lines = parts.by_ref().take(arrays.len());
            let each = lines.map(|line| parse_shardings(&String::from_utf8_lossy(line)));
            each.collect::<Result<Vec<_>>>().map(|all| all.concat())
        });
        let (replicas, partitions) = (Some(grid.replicas), Some(grid.partitions));
        let counts = Counts { replicas, partitions, devices: None };
        let reading = Reading { counts, is_partitioned: true, ..Reading::default() };
        let source =
            hlox_formats::decode("<partition>", parts.next().unwrap_or_default().to_vec())?;
        // Its places are not those of the program.
        let unplaced = |error: Diagnostic| Diagnostic::new(error.kind, error.to_string());
        let written = hlox_formats::read(&source, reading).map_err(unplaced)?;
        let partitioned = hlox_spmd::partition(&written, self).map_err(unplaced)?;
        let module = partitioned.map_or(written, |own| own.program).module;
        Ok(Some(OnShards { module, operands: operands?, results: results? }))
    }
}
