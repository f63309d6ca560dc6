//! What this process's CPU can run.

use hlox_ir::Target;
use hlox_kernel::Isa;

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
        #[cfg(not(all(target_arch = "x86_64", unix)))]
        _ => false,
    }
}

/// The target of an instruction set, with the extensions to it that this CPU has. Products of `bf16`
/// pairs flush subnormals, so only a program that does so gets them.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn target(isa: Isa, flushes_subnormals: bool) -> Target {
    #[cfg(target_arch = "x86_64")]
    if isa != Isa::Portable {
        use hlox_ir::ElementType::{Bf16, F32, S8, S16, S32, U8};
        use hlox_ir::Mma;
        const ALL: &[Mma] = &[
            Mma { factors: [Bf16; 2], sum: F32, steps: 2 },
            Mma { factors: [S16; 2], sum: S32, steps: 2 },
            Mma { factors: [S8, U8], sum: S32, steps: 4 },
            Mma { factors: [U8, S8], sum: S32, steps: 4 },
        ];
        let (has_bf16, has_bytes) = match isa {
            Isa::Avx512 => (
                flushes_subnormals && is_x86_feature_detected!("avx512bf16"),
                is_x86_feature_detected!("avx512vnni"),
            ),
            _ => (false, is_x86_feature_detected!("avxvnni")),
        };
        let products = &ALL[usize::from(!has_bf16)..if has_bytes { ALL.len() } else { 2 }];
        return Target { products, ..isa.target() };
    }
    isa.target()
}

/// The instruction set with the widest vectors that runs here.
pub fn best_isa() -> Isa {
    Isa::ALL.iter().copied().rfind(|&isa| supports(isa)).unwrap_or(Isa::Portable)
}
