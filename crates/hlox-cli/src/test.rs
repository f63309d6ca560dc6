//! `hlox test`: runs StableHLO files that check their own results.

use std::path::{Path, PathBuf};
use std::{fmt, fs, panic};

use clap::Args;
use hlox_devices::Device;
use hlox_engine::{Build, Module, Settings, Team};
use hlox_ir::{DiagnosticKind, Op, Order};

use crate::console::{Failure, Result, print};

#[derive(Args)]
pub struct Test {
    /// StableHLO files, or folders to search for .mlir and .mlirbc files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Test the reference interpreter instead of generated code
    #[arg(long)]
    interpret: bool,
}

/// What became of one program.
enum Outcome {
    Passed,
    /// With the whole message.
    Failed(String),
    /// With the reason.
    Skipped(String),
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Test {
    pub fn execute(self, settings: &Settings) -> Result<()> {
        // A missing instruction set must not pass for a reason to skip each file.
        settings.device_name()?;

        let (mut files, mut programs) = (Tally::default(), Tally::default());
        for path in self.files()? {
            let outcomes = guarded(|| self.run_file(&path, settings)).unwrap_or_else(|o| vec![o]);
            report(&path, &outcomes)?;
            outcomes.iter().for_each(|outcome| programs.count(outcome));
            outcomes.iter().max_by_key(|o| o.weight()).into_iter().for_each(|o| files.count(o));
        }
        let Tally { passed, failed, skipped } = programs;
        print(format_args!(
            "programs in these files: passed {passed}, failed {failed}, skipped {skipped}"
        ))?;
        print(&files)?;
        if files.failed > 0 { Err(Failure::Reported) } else { Ok(()) }
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in &self.paths {
            let before = files.len();
            if path.is_dir() {
                search(path, &mut files).map_err(|error| {
                    Failure::new(format_args!("cannot search {}: {error}", path.display()))
                })?;
            } else {
                files.push(path.clone());
            }
            if files.len() == before {
                return Err(Failure::new(format_args!("no .mlir file is in {}", path.display())));
            }
            files[before..].order();
        }
        Ok(files)
    }

    /// An outcome for each program in a file, and at least one.
    fn run_file(&self, path: &Path, settings: &Settings) -> Vec<Outcome> {
        let name = path.display().to_string();
        let bytes = match fs::File::open(path).and_then(hlox_formats::load) {
            Ok(bytes) => bytes,
            Err(error) => return vec![Outcome::Failed(format!("error: cannot read it: {error}"))],
        };
        if let Some(marker) = disabling_marker(&String::from_utf8_lossy(&bytes)) {
            return vec![Outcome::Skipped(format!("it is marked {marker}"))];
        }
        let tests = Module::decode_tests(&name, bytes);
        if tests.is_empty() {
            return vec![Outcome::Skipped("no function without parameters has a check".into())];
        }
        let run = |test: std::result::Result<Module, hlox_engine::Error>| {
            let outcome = guarded(|| self.run(&test?, settings));
            outcome.map_or_else(|panic| panic, |outcome| outcome.unwrap_or_else(Outcome::from))
        };
        tests.into_iter().map(run).collect()
    }

    fn run(
        &self,
        test: &Module,
        settings: &Settings,
    ) -> std::result::Result<Outcome, hlox_engine::Error> {
        let arguments = vec![Vec::new(); test.devices()];
        if self.interpret {
            let interpret =
                |device: Device<'_>, own: Vec<_>| test.interpret(device, settings, &own);
            Team::new(test, settings, None).run(arguments, None, interpret)?;
        } else {
            let build = Build { conceals_constants: true, ..Build::default() };
            test.build(settings, build)?.run_on_devices(arguments)?;
        }
        let graph = test.graph();
        let has_only_tokens = graph.entry().nodes().is_empty();
        Ok(match has_only_tokens || always_checks(graph) {
            true => Outcome::Passed,
            false => Outcome::Skipped("all its checks are in regions that may not have run".into()),
        })
    }
}

/// Adds the MLIR files under a folder. Links to folders are not followed, since they may loop.
fn search(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            search(&path, files)?;
        } else if path.extension().is_some_and(|end| end == "mlir" || end == "mlirbc") {
            files.push(path);
        }
    }
    Ok(())
}

/// `RUN-DISABLED`, with the reason in parentheses after it if there is one.
fn disabling_marker(text: &str) -> Option<&str> {
    const MARKER: &str = "RUN-DISABLED";
    let comments = text.lines().filter_map(|line| line.strip_prefix("//"));
    let line = comments.map(str::trim_start).find(|line| line.starts_with(MARKER))?;
    let reason_end = line.find(')').filter(|_| line[MARKER.len()..].starts_with('('));
    Some(reason_end.map_or(MARKER, |end| &line[..=end]))
}

/// Whether every run of a module comes to a check.
fn always_checks(module: &hlox_ir::Module) -> bool {
    let mut checks: Vec<bool> = Vec::new();
    for computation in module.computations() {
        let reaches = computation.nodes().iter().any(|node| match &node.op {
            Op::Check(_) => true,
            Op::Call(callee) | Op::While { condition: callee, .. } => checks[callee.index()],
            Op::Conditional(branches) => branches.iter().all(|branch| checks[branch.index()]),
            _ => false,
        });
        checks.push(reaches);
    }
    checks[module.entry_id().index()]
}

/// Turns a panic into a failure, so that the other tests still run.
fn guarded<T>(work: impl FnOnce() -> T) -> std::result::Result<T, Outcome> {
    panic::catch_unwind(panic::AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Outcome::Failed(format!("internal error: hlox panicked: {text}"))
    })
}

/// Prints each failure, and each reason for a skip once.
fn report(path: &Path, outcomes: &[Outcome]) -> Result<()> {
    let part = if outcomes.len() > 1 { "part of " } else { "" };
    let mut reasons = std::collections::HashSet::new();
    for outcome in outcomes {
        match outcome {
            Outcome::Failed(message) => {
                print(format_args!("FAILED {}\n{message}", path.display()))?
            }
            Outcome::Skipped(reason) if reasons.insert(reason) => {
                print(format_args!("skipped {part}{}: {reason}", path.display()))?;
            }
            _ => {}
        }
    }
    Ok(())
}

impl Outcome {
    /// A file counts as its weightiest outcome.
    fn weight(&self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Skipped(_) => 1,
            Self::Failed(_) => 2,
        }
    }
}

impl From<hlox_engine::Error> for Outcome {
    fn from(error: hlox_engine::Error) -> Self {
        match &error.diagnostic {
            cause if cause.kind == DiagnosticKind::Unsupported => Self::Skipped(cause.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl Tally {
    fn count(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Passed => self.passed += 1,
            Outcome::Failed(_) => self.failed += 1,
            Outcome::Skipped(_) => self.skipped += 1,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}
