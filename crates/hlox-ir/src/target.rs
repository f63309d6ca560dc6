//! What a device prefers, so that no pass asks which device it is.

use crate::ElementType;

/// An instruction set that hlox generates code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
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
}

/// The preferences of the device that a program is compiled for.
///
/// The number of threads is not among them: results must not depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The instruction set, which only the kernel IR and the code generators look at.
    pub isa: Isa,
    /// The width of a vector register.
    pub vector_bytes: usize,
    /// The number of vector registers.
    pub vector_registers: usize,
    /// How much data a block of work may touch and still find it in a core's own cache.
    pub cache_bytes: usize,
    /// Whether a concatenation or a pad may split a loop nest into one nest for each piece.
    pub splits_loops: bool,
    /// Whether one instruction adds the products of two pairs of `bf16`. It flushes subnormals.
    pub multiplies_bf16: bool,
    /// Whether one instruction adds the products of four `s8` and four `u8`.
    pub multiplies_bytes: bool,
}

impl Target {
    /// A CPU with this instruction set.
    pub fn cpu(isa: Isa) -> Self {
        let (vector_bytes, vector_registers) = match isa {
            Isa::Portable => (16, 16),
            Isa::Avx2 => (32, 16),
            Isa::Avx512 => (64, 32),
        };
        Self {
            isa,
            vector_bytes,
            vector_registers,
            cache_bytes: 512 << 10,
            splits_loops: true,
            multiplies_bf16: false,
            multiplies_bytes: false,
        }
    }

    /// How many steps of a sum of products one instruction takes, for these types.
    pub fn product_group(&self, factors: [ElementType; 2], sum: ElementType) -> usize {
        use ElementType::{Bf16, F32, S8, S32, U8};
        match (factors, sum) {
            ([Bf16, Bf16], F32) if self.multiplies_bf16 => 2,
            ([S8, U8], S32) if self.multiplies_bytes => 4,
            _ => 1,
        }
    }
}
