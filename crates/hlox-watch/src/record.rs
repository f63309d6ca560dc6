//! Spans that have ended.

use std::fmt::{self, Display, Formatter};
use std::sync::OnceLock;
use std::time::Duration;

static PROCESS: OnceLock<usize> = OnceLock::new();

/// Says which of several processes this is. Every title then starts with that.
pub fn name_process(number: usize) {
    PROCESS.get_or_init(|| number);
}

/// The value of a span's field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    /// A count or an id.
    Number(u64),
    /// Anything else.
    Text(String),
}

impl Display for Field {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// One span.
#[derive(Clone, Debug)]
pub struct Record {
    /// What kind of work it was.
    pub name: &'static str,
    /// Its own fields, and those of the spans around it.
    pub fields: Vec<(&'static str, Field)>,
    /// The position of its thread in [`Trace::threads`].
    pub thread: usize,
    /// The thread that handed this work over, if that is another.
    pub handed_from: Option<usize>,
    /// Since the Unix epoch.
    pub start: Duration,
    /// How long it lasted.
    pub duration: Duration,
}

impl Record {
    /// The field of this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.0 == name).map(|field| &field.1)
    }

    /// What logs and viewers call it, such as `[0] execute jit_f`.
    pub fn title(&self) -> String {
        let process = PROCESS.get().map(|process| format!("[p{process}] ")).unwrap_or_default();
        let device = self.field("device").map(|device| format!("[{device}] ")).unwrap_or_default();
        let subject = ["kernel", "shape", "program"].into_iter().find_map(|name| self.field(name));
        format!(
            "{process}{device}{}{}",
            self.name,
            subject.map(|s| format!(" {s}")).unwrap_or_default()
        )
    }
}

/// A line of the log.
impl Display for Record {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:.3} ms", self.title(), self.duration.as_secs_f64() * 1e3)?;
        self.fields.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// What a [`Recording`](crate::Recording) gives.
#[derive(Debug, Default)]
pub struct Trace {
    /// In the order of their ends.
    pub records: Vec<Record>,
    /// The name of each thread.
    pub threads: Vec<String>,
    /// The spans that there was no room for.
    pub dropped: usize,
}
