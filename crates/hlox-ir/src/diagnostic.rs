//! Errors about a program, and the places in its source that they point at.

use std::fmt;
use std::ops::{Deref, DerefMut};

/// A range of bytes in the text that a module was read from. The default is "nowhere".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
}

impl Span {
    /// Whether the span points anywhere.
    pub fn is_known(self) -> bool {
        self != Self::default()
    }
}

/// Whose fault an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiagnosticKind {
    /// The input breaks a rule of its format or of an op.
    Invalid,
    /// The input is valid, but uses something that hlox does not have.
    Unsupported,
    /// The input is past a stated limit, or past the machine's memory.
    Limit,
    /// A `check` op found a difference.
    CheckFailed,
    /// The target of a custom call reported an error.
    CallFailed,
    /// A bug in hlox.
    Internal,
}

/// A remark on a second place in the source.
#[derive(Clone, Debug)]
pub struct Label {
    /// Where.
    pub span: Span,
    /// What to notice there.
    pub message: String,
}

/// An error in the user's terms. It is boxed, since nearly every function of a reader returns one.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Details>);

/// The fields of a [`Diagnostic`].
#[derive(Clone, Debug)]
pub struct Details {
    /// Whose fault it is.
    pub kind: DiagnosticKind,
    /// The cause, in lower case and without a full stop.
    pub message: String,
    /// The main place.
    pub span: Span,
    /// Other places that explain it.
    pub labels: Vec<Label>,
    /// What to do about it.
    pub help: Option<String>,
    /// The status code that the target of a custom call gave, for whoever ran the program.
    pub code: Option<u8>,
}

impl Diagnostic {
    /// An error of any kind, with no place yet.
    pub fn new(kind: DiagnosticKind, message: impl Into<String>) -> Self {
        Self::of(kind, message.into())
    }

    #[cold]
    #[inline(never)]
    fn of(kind: DiagnosticKind, message: String) -> Self {
        let (span, labels) = (Span::default(), Vec::new());
        Self(Box::new(Details { kind, message, span, labels, help: None, code: None }))
    }

    /// See [`DiagnosticKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(DiagnosticKind::Invalid, message)
    }

    /// See [`DiagnosticKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(DiagnosticKind::Unsupported, message)
    }

    /// See [`DiagnosticKind::Limit`].
    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(DiagnosticKind::Limit, message)
    }

    /// See [`DiagnosticKind::Internal`].
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(DiagnosticKind::Internal, message)
    }

    /// Places the error, unless it already has a place, which is then the more precise one.
    pub fn at(mut self, span: Span) -> Self {
        if !self.span.is_known() {
            self.span = span;
        }
        self
    }

    /// Puts what the error is in, such as a file or an op, before the cause.
    pub fn within(mut self, whole: impl fmt::Display) -> Self {
        self.message = format!("{whole}: {}", self.message);
        self
    }

    /// Adds a remark on a second place.
    pub fn label(mut self, span: Span, message: impl Into<String>) -> Self {
        self.labels.push(Label { span, message: message.into() });
        self
    }

    /// Says what to do about the error.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl Deref for Diagnostic {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}
