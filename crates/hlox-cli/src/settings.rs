//! The settings that every subcommand takes, from flags or from the environment.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use hlox::Tuning;
use hlox::internal::{cache_folder, parse_patience, parse_size};
use hlox_runtime::ThreadPool;

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// Threads that run kernels [default: the CPUs that the process may use]
    #[arg(long, global = true, env = "HLOX_THREADS", value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..=ThreadPool::MAX_THREADS as i64))]
    threads: Option<u16>,
    /// Instruction set to generate [default: the best that the CPU has]
    #[arg(long, global = true, env = "HLOX_ISA", ignore_case = true)]
    isa: Option<Isa>,
    /// Whether arithmetic takes subnormal numbers for zero, as XLA:CPU does [default: flush]
    #[arg(long, global = true, env = "HLOX_SUBNORMALS", value_name = "MODE", ignore_case = true)]
    subnormals: Option<Subnormals>,
    /// Most build jobs at once [default: the CPUs that the process may use]
    #[arg(long, global = true, env = "HLOX_JOBS", value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Memory that must be available for each build job [default: 64MiB]
    #[arg(long, global = true, env = "HLOX_MEMORY_PER_JOB", value_name = "SIZE")]
    #[arg(value_parser = |text: &str| parse_size(text).map_err(expected))]
    memory_per_job: Option<NonZeroUsize>,
    /// Time before a slow-operation alarm speaks [default: by operation]
    #[arg(long, global = true, env = "HLOX_ALARM_AFTER", value_name = "SECONDS|off")]
    #[arg(value_parser = |text: &str| parse_patience(text).map_err(expected))]
    alarm_after: Option<Duration>,
    /// Time that a device waits for the others before the run fails [default: 300]
    #[arg(long, global = true, env = "HLOX_COLLECTIVE_TIMEOUT", value_name = "SECONDS|off")]
    #[arg(value_parser = |text: &str| parse_patience(text).map_err(expected))]
    collective_timeout: Option<Duration>,
    /// Write a trace in Chrome's JSON format, which Perfetto opens
    #[arg(long, global = true, env = "HLOX_TRACE", value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Write every stage of compilation to this folder
    #[arg(long, global = true, env = "HLOX_DUMP", value_name = "DIR", alias = "xla_dump_to")]
    dump: Option<PathBuf>,
    /// Print each step and its time: info, debug, or a list such as info,hlox_opt=debug
    #[arg(long, global = true, env = "HLOX_LOG", value_name = "FILTER")]
    pub log: Option<String>,
    /// Search for faster kernels: 0 heuristics only, 1 a short search, 2 a long one
    #[arg(long, global = true, env = "HLOX_TUNE", value_name = "LEVEL", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u8).range(0..=2))]
    tune: u8,
    /// Folder for tuning results [default: hlox in the user's cache folder]
    #[arg(long, global = true, env = "HLOX_CACHE", value_name = "off|DIR")]
    cache: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Isa {
    Avx512,
    Avx2,
    Portable,
}

#[derive(Clone, Copy, ValueEnum)]
enum Subnormals {
    Flush,
    Keep,
}

fn expected(what: &str) -> String {
    format!("expected {what}")
}

impl Settings {
    /// `defaults`, with whatever the user set.
    pub fn over(&self, mut defaults: hlox::Options) -> hlox::Options {
        if let Some(threads) = self.threads {
            defaults.threads = NonZeroUsize::new(threads.into());
        }
        if let Some(isa) = self.isa {
            defaults.isa = Some(match isa {
                Isa::Avx512 => hlox::Isa::Avx512,
                Isa::Avx2 => hlox::Isa::Avx2,
                Isa::Portable => hlox::Isa::Portable,
            });
        }
        if let Some(subnormals) = self.subnormals {
            defaults.subnormals = match subnormals {
                Subnormals::Flush => hlox::Subnormals::Flush,
                Subnormals::Keep => hlox::Subnormals::Keep,
            };
        }
        (defaults.jobs, defaults.memory_per_job) = (self.jobs, self.memory_per_job);
        (defaults.alarm_after, defaults.dump) = (self.alarm_after, self.dump.clone());
        defaults.collective_timeout = self.collective_timeout;
        defaults.tuning = [Tuning::Off, Tuning::Short, Tuning::Long][usize::from(self.tune)];
        defaults.cache = cache_folder(self.cache.as_deref());
        defaults
    }

    /// The library's default options, with whatever the user set.
    pub fn options(&self) -> hlox::Options {
        self.over(hlox::Options::default())
    }
}
