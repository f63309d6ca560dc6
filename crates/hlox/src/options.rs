//! The settings of a compilation.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use hlox_engine::Settings;

/// How a program is compiled and run. Start from the default, and set fields:
///
/// ```
/// let mut options = hlox::Options::default();
/// options.subnormals = hlox::Subnormals::Keep;
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The kind of device that runs the program. Compiling fails if the machine has none.
    pub target: Target,
    /// The most threads that run kernels, the caller's included; at most 1,024 are used. By default,
    /// one for each CPU that the process may use. Results do not depend on it.
    pub threads: Option<NonZeroUsize>,
    /// The instruction set to generate. By default, the best that the CPU has. Compiling fails if
    /// the CPU lacks it.
    pub isa: Option<Isa>,
    /// What arithmetic does with subnormal numbers.
    pub subnormals: Subnormals,
    /// Whether an array that a product takes as its weights keeps a packed copy, for as long as it
    /// lives. Later runs on it are faster, and it takes twice the memory. A GPU ignores this.
    pub keep_packed: bool,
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
}

/// A kind of device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// The host's processor.
    #[default]
    Cpu,
    /// An NVIDIA GPU, through its driver. Each run copies its arguments there, and its results back.
    Cuda,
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
    pub(crate) fn settings(&self) -> Settings {
        Settings {
            target: match self.target {
                Target::Cpu => hlox_engine::Platform::Cpu,
                Target::Cuda => hlox_engine::Platform::Cuda,
            },
            threads: self.threads,
            isa: self.isa.map(|isa| match isa {
                Isa::Portable => hlox_engine::Isa::Portable,
                Isa::Avx2 => hlox_engine::Isa::Avx2,
                Isa::Avx512 => hlox_engine::Isa::Avx512,
            }),
            subnormals: match self.subnormals {
                Subnormals::Flush => hlox_runtime::Subnormals::Flush,
                Subnormals::Keep => hlox_runtime::Subnormals::Keep,
            },
            keeps_packed: self.keep_packed,
            jobs: self.jobs,
            memory_per_job: self.memory_per_job,
            alarm_after: self.alarm_after,
            collective_timeout: self.collective_timeout,
            dump: self.dump.clone(),
            tuning: match self.tuning {
                Tuning::Off => hlox_engine::Tuning::Off,
                Tuning::Short => hlox_engine::Tuning::Short,
                Tuning::Long => hlox_engine::Tuning::Long,
            },
            cache: self.cache.clone(),
            ..Settings::default()
        }
    }
}
