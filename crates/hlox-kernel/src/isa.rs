//! The instruction sets that kernels are built for.

use hlox_ir::Target;

/// An instruction set that hlox generates code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Isa {
    /// 128-bit vectors, on any CPU that Cranelift supports.
    Portable,
    /// 256-bit vectors, with FMA, F16C, BMI2 and LZCNT.
    Avx2,
    /// 512-bit vectors: AVX-512 F, CD, BW, DQ and VL.
    Avx512,
}

impl Isa {
    /// Every instruction set, the best last.
    pub const ALL: &[Self] = &[Self::Portable, Self::Avx2, Self::Avx512];

    /// The name in options and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    /// A CPU with this instruction set and no extension to it.
    pub fn target(self) -> Target {
        match self {
            Self::Portable => Target::cpu(16, 16),
            Self::Avx2 => Target { has_narrow_lanes: true, ..Target::cpu(32, 16) },
            Self::Avx512 => Target { has_narrow_lanes: true, ..Target::cpu(64, 32) },
        }
    }
}
