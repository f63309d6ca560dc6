//! The settings of a compilation.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use hlox_devices::{Patience, World};
use hlox_ir::Diagnostic;
use hlox_runtime::ThreadPool;

use crate::Error;
use crate::compile::{Jobs, Request, Search, Tilings, tune};

/// Several times the most that a job has been seen to take.
pub const MEMORY_PER_JOB: usize = 64 << 20;

/// Asking the system takes as long as compiling a small program.
static CPUS: LazyLock<usize> = LazyLock::new(ThreadPool::default_threads);

/// How a program is compiled and run. Start from the default, and set fields:
///
/// ```
/// let mut options = hlox::Options::default();
/// options.subnormals = hlox::Subnormals::Keep;
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The most threads that run kernels, the caller's included; at most 1,024 are used. By default,
    /// one for each CPU that the process may use. Results do not depend on it.
    pub threads: Option<NonZeroUsize>,
    /// The instruction set to generate. By default, the best that the CPU has. Compiling fails if
    /// the CPU lacks it.
    pub isa: Option<Isa>,
    /// What arithmetic does with subnormal numbers.
    pub subnormals: Subnormals,
    /// The most kernels that are built at once, in the whole process. There are never more than
    /// CPUs, or than fit in the available memory. The code does not depend on it.
    pub jobs: Option<NonZeroUsize>,
    /// The bytes that must be available for each of those jobs. By default, 64 MiB.
    pub memory_per_job: Option<NonZeroUsize>,
    /// How long compiling, waiting in a collective, or folding one op may take before a line on
    /// standard error says so. By default, 10, 10 and 1 seconds. [`Duration::MAX`] means never.
    pub alarm_after: Option<Duration>,
    /// How long a device waits for the others before the run fails. By default, 300 seconds.
    pub collective_timeout: Option<Duration>,
    /// A folder to write every stage of the compilation to, as text for people.
    pub dump: Option<PathBuf>,
    /// Whether to time several forms of the costly kernels, and keep the fastest.
    pub tuning: Tuning,
    /// A folder in which tuning results are kept and looked up. By default, there is none.
    pub cache: Option<PathBuf>,
    pub(crate) is_profiled: bool,
    pub(crate) world: Option<&'static World>,
}

/// How long to search for faster kernels. The winners may add floats in another order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tuning {
    /// Heuristics only. The cache is not read either.
    #[default]
    Off,
    /// Up to 15 candidates for a kernel.
    Short,
    /// Up to a few hundred, for more kernels.
    Long,
}

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// 128-bit vectors, on any supported CPU.
    Portable,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512 F, CD, BW, DQ and VL.
    Avx512,
}

/// What arithmetic does with `bf16`, `f32` and `f64` numbers that are too small to be normal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Subnormals {
    /// Takes them for zero, as XLA:CPU does.
    #[default]
    Flush,
    /// Computes with them, as IEEE 754 says. Some CPUs are much slower on them.
    Keep,
}

impl Options {
    pub(crate) fn chosen_threads(&self) -> usize {
        self.threads.map_or_else(|| *CPUS, NonZeroUsize::get).min(ThreadPool::MAX_THREADS)
    }

    pub(crate) fn patience(&self) -> Patience {
        Patience { alarm_after: self.alarm_after, timeout: self.collective_timeout }
    }

    pub(crate) fn chosen_jobs(&self) -> Jobs {
        let per_job = self.memory_per_job.map_or(MEMORY_PER_JOB, NonZeroUsize::get);
        let fit = hlox_runtime::available_memory().map(|bytes| bytes / per_job);
        Jobs::within(self.jobs.map(NonZeroUsize::get), *CPUS, fit)
    }

    /// What these options ask of the compiler. The CPU need not have the instruction set.
    pub(crate) fn request(&self) -> Request<'static> {
        let mut target = hlox_cpu::target(self.chosen_isa());
        target.multiplies_bf16 &= self.subnormals == Subnormals::Flush;
        Request {
            passes: hlox_opt::Options { alarm_after: self.alarm_after, ..Default::default() },
            jobs: self.chosen_jobs().count,
            is_profiled: self.is_profiled,
            ..target.into()
        }
    }

    /// The tilings that these options come to, which may take timing kernels on the pool.
    pub(crate) fn tilings(
        &self,
        module: &hlox_ir::Module,
        request: &Request,
        pool: &ThreadPool,
    ) -> Result<Tilings, Diagnostic> {
        let (cache, subnormals) = (self.cache.as_deref(), self.chosen_subnormals());
        tune(module, request, &Search { tuning: self.tuning, cache, pool, subnormals })
    }

    pub(crate) fn runnable_isa(&self) -> Result<hlox_ir::Isa, Error> {
        let isa = self.chosen_isa();
        if hlox_cpu::supports(isa) {
            return Ok(isa);
        }
        let error = Diagnostic::unsupported(format!("this CPU cannot run {}", isa.name()));
        Err(Error::plain(error.help(format!("its best is {}", hlox_cpu::best_isa().name()))))
    }

    pub(crate) fn chosen_isa(&self) -> hlox_ir::Isa {
        match self.isa {
            None => hlox_cpu::best_isa(),
            Some(Isa::Portable) => hlox_ir::Isa::Portable,
            Some(Isa::Avx2) => hlox_ir::Isa::Avx2,
            Some(Isa::Avx512) => hlox_ir::Isa::Avx512,
        }
    }

    pub(crate) fn chosen_subnormals(&self) -> hlox_runtime::Subnormals {
        match self.subnormals {
            Subnormals::Flush => hlox_runtime::Subnormals::Flush,
            Subnormals::Keep => hlox_runtime::Subnormals::Keep,
        }
    }
}
