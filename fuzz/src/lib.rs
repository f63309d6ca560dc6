//! What every reader must do with any bytes at all.

use hlox_formats::{Argument, Reading, Source, read_module_for, render};
use hlox_ir::DiagnosticKind;

/// Reads a file. It must give a valid module, or an error that blames the input and can be shown.
pub fn read(bytes: &[u8]) {
    let Ok(source) = Source::decode("input", bytes) else { return };
    let arguments = |count| Ok(vec![Argument { dims: [4, 6][..].into(), value: None }; count]);
    let reading =
        Reading { arguments: Some(&arguments), removes_transfers: true, ..Reading::default() };
    match read_module_for(&source, reading) {
        Ok((module, _)) => hlox_ir::verify(&module).expect("a reader gives valid modules"),
        Err(error) => {
            let text = render(&error, Some(&source));
            assert_ne!(error.kind, DiagnosticKind::Internal, "{text}");
        }
    }
}
