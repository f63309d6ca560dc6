//! What a run measured: the JSON of `--report`, and the line of times.

use std::fmt;
use std::io::{self, Write};

use hlox_engine::{KernelSummary, StandIn};
use hlox_ir::Order;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub parse_seconds: f64,
    pub compile_seconds: f64,
    pub run_seconds: Vec<f64>,
    pub isa: &'static str,
    pub threads: usize,
    pub jobs: usize,
    pub devices: usize,
    pub temp_bytes: usize,
    pub kernels: Vec<Kernel>,
    pub stand_ins: Vec<Replaced>,
}

#[derive(Serialize)]
pub struct Replaced {
    /// `constant`, or the target of a call.
    name: String,
    shapes: Vec<String>,
    source: Option<String>,
}

impl Replaced {
    pub fn new(StandIn { call, shapes, place }: &StandIn) -> Self {
        let (name, source) = (call.clone().unwrap_or("constant".into()), place.line.clone());
        Self { name, shapes: shapes.iter().map(ToString::to_string).collect(), source }
    }
}

#[derive(Serialize)]
pub struct Kernel {
    name: String,
    backend: &'static str,
    lanes: usize,
}

impl Kernel {
    pub fn new(summary: &KernelSummary) -> Self {
        Self { name: summary.name.clone(), backend: summary.backend, lanes: summary.lanes }
    }
}

impl Report {
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // MPICH's `gforker` launcher drops output from the first character that is not ASCII.
        let time = |seconds| {
            if self.devices > 1 { time(seconds).replace('µ', "u") } else { time(seconds) }
        };
        let mut runs = self.run_seconds.clone();
        runs.order_by(f64::total_cmp);
        write!(f, "parse {}, compile {}", time(self.parse_seconds), time(self.compile_seconds))?;
        if let Some(upper) = runs.get(runs.len() / 2) {
            write!(f, ", run {}", time((runs[(runs.len() - 1) / 2] + upper) / 2.0))?;
        }
        if runs.len() > 1 {
            write!(f, " (median of {}, best {})", runs.len(), time(runs[0]))?;
        }
        let plural = if self.threads == 1 { "" } else { "s" };
        write!(f, " on {}, {} thread{plural}", self.isa, self.threads)?;
        if self.devices > 1 { write!(f, ", {} devices", self.devices) } else { Ok(()) }
    }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.1} µs", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
