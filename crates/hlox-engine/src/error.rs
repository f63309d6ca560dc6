//! Errors, ready to be shown.

use std::fmt;

use hlox_formats::Source;
use hlox_ir::Diagnostic;

/// A diagnostic, which displays with the source lines that it points at.
#[derive(Clone)]
pub struct Error {
    message: String,
    /// The cause.
    pub diagnostic: Diagnostic,
}

impl Error {
    pub(crate) fn new(diagnostic: Diagnostic, source: Option<&Source>) -> Self {
        Self { message: hlox_formats::render(&diagnostic, source), diagnostic }
    }

    /// An error about bad input that is no part of a program.
    pub fn invalid(message: String) -> Self {
        Diagnostic::invalid(message).into()
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(diagnostic, None)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same as `Display`, so that `unwrap` and a failing `main` stay readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
