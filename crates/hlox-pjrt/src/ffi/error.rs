//! How a handler reports its outcome, at once or later.

use std::ffi::CString;
use std::ptr;
use std::sync::{Condvar, Mutex, PoisonError};

use hlox_ir::{Diagnostic, DiagnosticKind};

use crate::error::Code;
use crate::lock;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// `XLA_FFI_Error`. Its codes are those of PJRT.
#[derive(Debug)]
pub struct Error {
    pub code: u32,
    pub message: CString,
}

impl Error {
    pub(super) fn new(code: Code, message: impl Into<String>) -> Self {
        let message = CString::new(message.into().replace('\0', "")).unwrap_or_default();
        Self { code: code as u32, message }
    }

    /// Null, or an error that the receiver owns.
    pub fn into_raw(outcome: Result) -> *mut Self {
        outcome.err().map_or(ptr::null_mut(), |error| Box::into_raw(Box::new(error)))
    }

    /// # Safety
    /// `raw` must come from [`Error::into_raw`], and not be used again.
    pub unsafe fn from_raw(raw: *mut Self) -> Result {
        // SAFETY: the caller's promise.
        if raw.is_null() { Ok(()) } else { Err(*unsafe { Box::from_raw(raw) }) }
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        let code = Code::from_number(error.code);
        let kind = match code {
            Code::InvalidArgument => DiagnosticKind::Invalid,
            Code::ResourceExhausted => DiagnosticKind::Limit,
            Code::Unimplemented => DiagnosticKind::Unsupported,
            _ => DiagnosticKind::CallFailed,
        };
        let mut own = Self::new(kind, error.message.to_string_lossy());
        own.code = Some(code as u8);
        own
    }
}

/// `XLA_FFI_Future`.
#[derive(Default)]
pub struct Future {
    outcome: Mutex<Option<Result>>,
    finished: Condvar,
}

impl Future {
    pub fn finish(&self, outcome: Result) {
        *lock(&self.outcome) = Some(outcome);
        self.finished.notify_one();
    }

    pub fn wait(&self) -> Result {
        let mut outcome = lock(&self.outcome);
        loop {
            if let Some(outcome) = outcome.take() {
                return outcome;
            }
            outcome = self.finished.wait(outcome).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
