//! Ops that are written in steps: `-start`, `-update` and `-done`.

use hlox_ir::Diagnostic;

use super::{Reader, element};
use crate::hlo::Result;
use crate::hlo::attributes::Attributes;
use crate::hlo::types::{Item, Type};

impl Reader<'_> {
    /// An asynchronous op is done as it starts. It gives its operands, its results and a context.
    pub(super) fn start(
        &mut self,
        opcode: &str,
        operands: &[Item],
        declared: &Type,
        attributes: &mut Attributes,
    ) -> Result<Item> {
        attributes.skip("async_execution_thread");
        attributes.skip("cross_program_prefetch_index");
        let base = match &opcode[..opcode.len() - "-start".len()] {
            "all-reduce" => return self.apply("all-reduce", operands, Some(declared), attributes),
            "async" => "fusion",
            base => base,
        };
        let members = if let Type::Tuple(members) = declared { &members[..] } else { &[] };
        let [_, results, context @ ..] = members else {
            return Err(Diagnostic::invalid(format!("{opcode:.100} gives a tuple of two or more")));
        };
        let results = self.apply(base, operands, Some(results), attributes)?;
        let context = self.zeros(&Type::Tuple(context.into()))?;
        Ok(Item::Tuple([Item::Tuple(operands.into()), results, context].into()))
    }
}

/// Whether an op takes what [`Reader::start`] gives.
pub fn is_later_step(opcode: &str) -> bool {
    (opcode.ends_with("-done") || opcode.ends_with("-update"))
        && !matches!(opcode, "send-done" | "recv-done")
}

pub fn later_step(opcode: &str, operands: &[Item]) -> Result<Item> {
    match operands {
        [started] if opcode == "all-reduce-done" || opcode.ends_with("-update") => {
            Ok(started.clone())
        }
        [started] => element(started, 1).cloned(),
        _ => Err(Diagnostic::invalid(format!("{opcode:.100}: expected one operand"))),
    }
}
