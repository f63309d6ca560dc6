//! What this process's CPU can run.

use hlox_ir::{Isa, Target};

/// Whether code for an instruction set runs here.
pub fn supports(isa: Isa) -> bool {
    #[cfg(all(target_arch = "x86_64", unix))]
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    match isa {
        Isa::Portable => true,
        #[cfg(all(target_arch = "x86_64", unix))]
        Isa::Avx2 => has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt"),
        #[cfg(all(target_arch = "x86_64", unix))]
        Isa::Avx512 => {
            supports(Isa::Avx2) && has!("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl")
        }
        _ => false,
    }
}

/// The target of an instruction set, with the extensions to it that this CPU has.
pub fn target(isa: Isa) -> Target {
    #[cfg(target_arch = "x86_64")]
    if isa == Isa::Avx512 {
        return Target {
            multiplies_bf16: is_x86_feature_detected!("avx512bf16"),
            multiplies_bytes: is_x86_feature_detected!("avx512vnni"),
            ..Target::cpu(isa)
        };
    }
    Target::cpu(isa)
}

/// The instruction set with the widest vectors that runs here.
pub fn best_isa() -> Isa {
    Isa::ALL.iter().copied().rfind(|&isa| supports(isa)).unwrap_or(Isa::Portable)
}
