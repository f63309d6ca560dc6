//! The instructions that the emitter uses.
//!
//! A name is the mnemonic, then perhaps the variant. Where the 64-bit instruction differs only in
//! its W bit, the 32-bit one stands for both: see [`Op::wide`].

use hlox_kernel::Type;

use self::Form::{Both, Evex, Vex, VexW0};
use self::Map::{M0F, M3A, M38};
use self::Memory::{Bytes, Full, Half, Lane, Quarter};
use self::Prefix::{Np, P66, PF2, PF3};
use super::{Condition, Reg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Prefix {
    Np,
    P66,
    PF3,
    PF2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Map {
    M0F = 1,
    M38,
    M3A,
}

/// The encodings that an instruction has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Vex,
    Evex,
    Both,
    /// Both, but only EVEX has the W bit.
    VexW0,
}

/// The size of a memory operand, beside the size of the instruction's widest vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Memory {
    Full,
    Half,
    Quarter,
    /// Four bytes, or eight with the W bit.
    Lane,
    Bytes(u8),
}

/// A VEX or EVEX instruction, all but its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    pub(super) prefix: Prefix,
    pub(super) map: Map,
    pub(super) byte: u8,
    pub(super) form: Form,
    pub(super) memory: Memory,
    pub(super) w: bool,
    /// What stands in ModRM for a register.
    pub(super) extension: Option<u8>,
    pub(super) bytes: u8,
    pub(super) mask: u8,
    pub(super) zeroing: bool,
    pub(super) immediate: Option<u8>,
}

const fn op(prefix: Prefix, map: Map, byte: u8, form: Form, memory: Memory) -> Op {
    let (w, extension, bytes, mask, zeroing, immediate) = (false, None, 16, 0, false, None);
    Op { prefix, map, byte, form, memory, w, extension, bytes, mask, zeroing, immediate }
}

impl Op {
    const fn extended(self, extension: u8) -> Self {
        Self { extension: Some(extension), ..self }
    }

    /// On vectors of up to this size.
    pub const fn sized(self, bytes: usize) -> Self {
        Self { bytes: if bytes < 16 { 16 } else { bytes as u8 }, ..self }
    }

    /// On 64-bit lanes, if `wide`.
    pub const fn wide(self, wide: bool) -> Self {
        Self { w: wide, ..self }
    }

    /// The variant of a `ps` instruction for a type: `ps`, `pd`, `ss` or `sd`.
    pub fn on(self, ty: Type) -> Self {
        let w = ty.scalar.bytes() == 8;
        let memory = if ty.vector { Full } else { Lane };
        if self.prefix == P66 {
            return Self { byte: self.byte + u8::from(!ty.vector), w, memory, ..self };
        }
        let prefix = [[PF3, PF2], [Np, P66]][usize::from(ty.vector)][usize::from(w)];
        let form = if self.form == Evex { Evex } else { VexW0 };
        Self { prefix, form, w, memory, ..self }
    }

    pub fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    /// Leaves alone the lanes where an opmask is false.
    pub fn masked(self, mask: Reg) -> Self {
        Self { mask: mask.number(), ..self }
    }

    /// Gives zero in the lanes where an opmask is false.
    pub fn zero_masked(self, mask: Reg) -> Self {
        Self { zeroing: true, ..self.masked(mask) }
    }
}

macro_rules! opcodes {
    ($($name:ident = $op:expr;)*) => {
        $(pub const $name: Op = $op;)*
        #[cfg(test)]
        pub(super) const ALL: &[(&str, Op)] = &[$((stringify!($name), $name)),*];
    };
}

opcodes! {
    // Moves.
    VMOVUPS = op(Np, M0F, 0x10, Both, Full);
    VMOVUPS_STORE = op(Np, M0F, 0x11, Both, Full);
    VMOVAPS = op(Np, M0F, 0x28, Both, Full);
    VMOVD = op(P66, M0F, 0x6E, Both, Lane);
    VMOVD_STORE = op(P66, M0F, 0x7E, Both, Lane);
    VMASKMOVPS = op(P66, M38, 0x2C, Vex, Full);
    VBROADCASTSS = op(P66, M38, 0x18, Both, Lane);
    VBROADCASTSD = op(P66, M38, 0x19, VexW0, Lane).wide(true);
    VPBROADCASTD_GENERAL = op(P66, M38, 0x7C, Evex, Lane);
    VGATHERDPS = op(P66, M38, 0x92, Both, Lane);
    VGATHERQPS = op(P66, M38, 0x93, Both, Lane);

    // Floats. See `Op::on`.
    VSQRTPS = op(Np, M0F, 0x51, Both, Full);
    VANDPS = op(Np, M0F, 0x54, Both, Full);
    VXORPS = op(Np, M0F, 0x57, Both, Full);
    VADDPS = op(Np, M0F, 0x58, Both, Full);
    VMULPS = op(Np, M0F, 0x59, Both, Full);
    VSUBPS = op(Np, M0F, 0x5C, Both, Full);
    VMINPS = op(Np, M0F, 0x5D, Both, Full);
    VDIVPS = op(Np, M0F, 0x5E, Both, Full);
    VMAXPS = op(Np, M0F, 0x5F, Both, Full);
    VCMPPS = op(Np, M0F, 0xC2, Vex, Full);
    VCMPPS_MASK = op(Np, M0F, 0xC2, Evex, Full);
    VUCOMISS = op(Np, M0F, 0x2E, Both, Lane);
    VUCOMISD = op(P66, M0F, 0x2E, VexW0, Lane).wide(true);
    VROUNDPS = op(P66, M3A, 0x08, Both, Full);
    VROUNDPD = op(P66, M3A, 0x09, VexW0, Full).wide(true);
    VROUNDSS = op(P66, M3A, 0x0A, Both, Lane);
    VROUNDSD = op(P66, M3A, 0x0B, VexW0, Lane).wide(true);
    VRANGEPS = op(P66, M3A, 0x50, Evex, Full);
    VFMADD132PS = op(P66, M38, 0x98, Both, Full);
    VFMADD213PS = op(P66, M38, 0xA8, Both, Full);
    VFMADD231PS = op(P66, M38, 0xB8, Both, Full);
    VDPBF16PS = op(PF3, M38, 0x52, Evex, Full);

    // Integers.
    VPDPBUSD = op(P66, M38, 0x50, Evex, Full);
    VPDPBUSD_VEX = op(P66, M38, 0x50, Vex, Full);
    VPMADDWD = op(P66, M0F, 0xF5, Both, Full);
    VPADDB = op(P66, M0F, 0xFC, Both, Full);
    VPADDW = op(P66, M0F, 0xFD, Both, Full);
    VPSUBB = op(P66, M0F, 0xF8, Both, Full);
    VPSUBW = op(P66, M0F, 0xF9, Both, Full);
    VPMINSB = op(P66, M38, 0x38, Both, Full);
    VPMINSW = op(P66, M0F, 0xEA, Both, Full);
    VPMINUB = op(P66, M0F, 0xDA, Both, Full);
    VPMINUW = op(P66, M38, 0x3A, Both, Full);
    VPMAXSB = op(P66, M38, 0x3C, Both, Full);
    VPMAXSW = op(P66, M0F, 0xEE, Both, Full);
    VPMAXUB = op(P66, M0F, 0xDE, Both, Full);
    VPMAXUW = op(P66, M38, 0x3E, Both, Full);
    VPMULLW = op(P66, M0F, 0xD5, Both, Full);
    VPADDD = op(P66, M0F, 0xFE, Both, Full);
    VPADDQ = op(P66, M0F, 0xD4, VexW0, Full).wide(true);
    VPSUBD = op(P66, M0F, 0xFA, Both, Full);
    VPSUBQ = op(P66, M0F, 0xFB, VexW0, Full).wide(true);
    VPMULLD = op(P66, M38, 0x40, Both, Full);
    VPMULUDQ = op(P66, M0F, 0xF4, VexW0, Full).wide(true);
    VPMINSD = op(P66, M38, 0x39, Both, Full);
    VPMINUD = op(P66, M38, 0x3B, Both, Full);
    VPMAXSD = op(P66, M38, 0x3D, Both, Full);
    VPMAXUD = op(P66, M38, 0x3F, Both, Full);
    VPAND = op(P66, M0F, 0xDB, VexW0, Full);
    VPOR = op(P66, M0F, 0xEB, VexW0, Full);
    VPXOR = op(P66, M0F, 0xEF, VexW0, Full);
    VPSLLVD = op(P66, M38, 0x47, Both, Full);
    VPSRLVD = op(P66, M38, 0x45, Both, Full);
    VPSRAVD = op(P66, M38, 0x46, Both, Full);
    VPROLVD = op(P66, M38, 0x15, Evex, Full);
    VPSLLD = op(P66, M0F, 0x72, Both, Full).extended(6);
    VPSLLQ = op(P66, M0F, 0x73, VexW0, Full).wide(true).extended(6);
    VPSRLD = op(P66, M0F, 0x72, Both, Full).extended(2);
    VPSRLQ = op(P66, M0F, 0x73, VexW0, Full).wide(true).extended(2);
    VPSRAD = op(P66, M0F, 0x72, Both, Full).extended(4);
    VPROLD = op(P66, M0F, 0x72, Evex, Full).extended(1);
    VPLZCNTD = op(P66, M38, 0x44, Evex, Full);
    VPCMPEQD = op(P66, M0F, 0x76, Vex, Full);
    VPCMPEQQ = op(P66, M38, 0x29, Vex, Full);
    VPCMPGTD = op(P66, M0F, 0x66, Vex, Full);
    VPCMPGTQ = op(P66, M38, 0x37, Vex, Full);
    VPCMPD = op(P66, M3A, 0x1F, Evex, Full);
    VPCMPUD = op(P66, M3A, 0x1E, Evex, Full);

    // Booleans.
    VBLENDMPS = op(P66, M38, 0x65, Evex, Full);
    VBLENDVPS = op(P66, M3A, 0x4A, Vex, Full);
    VTESTPS = op(P66, M38, 0x0E, Vex, Full);
    KMOVW = op(Np, M0F, 0x90, Vex, Full);
    KMOVW_STORE = op(Np, M0F, 0x91, Vex, Full);
    KMOVW_GENERAL = op(Np, M0F, 0x92, Vex, Full);
    KANDW = op(Np, M0F, 0x41, Vex, Full).sized(32);
    KANDNW = op(Np, M0F, 0x42, Vex, Full).sized(32);
    KORW = op(Np, M0F, 0x45, Vex, Full).sized(32);
    KXORW = op(Np, M0F, 0x47, Vex, Full).sized(32);
    KNOTW = op(Np, M0F, 0x44, Vex, Full);
    KORTESTW = op(Np, M0F, 0x98, Vex, Full);
    KORTESTB = op(P66, M0F, 0x98, Vex, Full);

    // Changes of width.
    VPMOVSXBD = op(P66, M38, 0x21, Both, Quarter);
    VPMOVSXWD = op(P66, M38, 0x23, Both, Half);
    VPMOVSXDQ = op(P66, M38, 0x25, Both, Half);
    VPMOVZXBD = op(P66, M38, 0x31, Both, Quarter);
    VPMOVZXWD = op(P66, M38, 0x33, Both, Half);
    VPMOVZXDQ = op(P66, M38, 0x35, Both, Half);
    VPMOVDB = op(PF3, M38, 0x31, Evex, Quarter);
    VPMOVDW = op(PF3, M38, 0x33, Evex, Half);
    VPMOVQD = op(PF3, M38, 0x35, Evex, Half);

    // Conversions.
    VCVTPS2PD = op(Np, M0F, 0x5A, Both, Half);
    VCVTPD2PS = op(P66, M0F, 0x5A, VexW0, Full).wide(true);
    VCVTSS2SD = op(PF3, M0F, 0x5A, Both, Lane);
    VCVTSD2SS = op(PF2, M0F, 0x5A, VexW0, Lane).wide(true);
    VCVTPH2PS = op(P66, M38, 0x13, Both, Half);
    VCVTPS2PH = op(P66, M3A, 0x1D, Both, Half);
    VCVTDQ2PS = op(Np, M0F, 0x5B, Both, Full);
    VCVTDQ2PD = op(PF3, M0F, 0xE6, Both, Half);
    VCVTQQ2PS = op(Np, M0F, 0x5B, Evex, Full).wide(true);
    VCVTQQ2PD = op(PF3, M0F, 0xE6, Evex, Full).wide(true);
    VCVTUDQ2PS = op(PF2, M0F, 0x7A, Evex, Full);
    VCVTUDQ2PD = op(PF3, M0F, 0x7A, Evex, Half);
    VCVTUQQ2PS = op(PF2, M0F, 0x7A, Evex, Full).wide(true);
    VCVTUQQ2PD = op(PF3, M0F, 0x7A, Evex, Full).wide(true);
    VCVTTPS2DQ = op(PF3, M0F, 0x5B, Both, Full);
    VCVTTPS2QQ = op(P66, M0F, 0x7A, Evex, Half);
    VCVTTPD2DQ = op(P66, M0F, 0xE6, VexW0, Full).wide(true);
    VCVTTPD2QQ = op(P66, M0F, 0x7A, Evex, Full).wide(true);
    VCVTTPS2UDQ = op(Np, M0F, 0x78, Evex, Full);
    VCVTTPS2UQQ = op(P66, M0F, 0x78, Evex, Half);
    VCVTTPD2UDQ = op(Np, M0F, 0x78, Evex, Full).wide(true);
    VCVTTPD2UQQ = op(P66, M0F, 0x78, Evex, Full).wide(true);
    VCVTSI2SS = op(PF3, M0F, 0x2A, Both, Lane);
    VCVTSI2SD = op(PF2, M0F, 0x2A, Both, Lane);
    VCVTUSI2SS = op(PF3, M0F, 0x7B, Evex, Lane);
    VCVTUSI2SD = op(PF2, M0F, 0x7B, Evex, Lane);
    VCVTTSS2SI = op(PF3, M0F, 0x2C, Both, Bytes(4));
    VCVTTSD2SI = op(PF2, M0F, 0x2C, Both, Bytes(8));
    VCVTTSS2USI = op(PF3, M0F, 0x78, Evex, Bytes(4));
    VCVTTSD2USI = op(PF2, M0F, 0x78, Evex, Bytes(8));

    // Moves between lanes.
    VPEXTRB = op(P66, M3A, 0x14, Vex, Bytes(1));
    VPEXTRW = op(P66, M3A, 0x15, Vex, Bytes(2));
    VPEXTRD = op(P66, M3A, 0x16, Both, Lane);
    VPINSRB = op(P66, M3A, 0x20, Vex, Bytes(1));
    VPINSRW = op(P66, M0F, 0xC4, Vex, Bytes(2));
    VPINSRD = op(P66, M3A, 0x22, Both, Lane);
    VEXTRACTF128 = op(P66, M3A, 0x19, Both, Bytes(16)).sized(32);
    VPSHUFB = op(P66, M38, 0x00, Vex, Full);
    VPERMILPS = op(P66, M3A, 0x04, Both, Full);
    VUNPCKLPS = op(Np, M0F, 0x14, Both, Full);
    VUNPCKHPS = op(Np, M0F, 0x15, Both, Full);
    VSHUFPS = op(Np, M0F, 0xC6, Both, Full);
    VBLENDPS = op(P66, M3A, 0x0C, Vex, Full);
    VPERMPD = op(P66, M3A, 0x01, Both, Full).wide(true).sized(32);
    VPERMPS = op(P66, M38, 0x16, Both, Full).sized(32);
    VPERMI2PS = op(P66, M38, 0x77, Evex, Full);
    VPERM2F128 = op(P66, M3A, 0x06, Vex, Full).sized(32);
    VSHUFF32X4 = op(P66, M3A, 0x23, Evex, Full).sized(32);

    // On general registers.
    SHLX = op(P66, M38, 0xF7, Vex, Full);
    SHRX = op(PF2, M38, 0xF7, Vex, Full);
    SARX = op(PF3, M38, 0xF7, Vex, Full);
    RORX = op(PF2, M3A, 0xF0, Vex, Full);
}

/// A legacy instruction on general registers, all but its operands.
#[derive(Clone, Copy, Debug)]
pub struct IntOp {
    pub(super) prefix: Option<u8>,
    pub(super) bytes: [u8; 2],
    pub(super) length: u8,
    pub(super) w: bool,
    /// What stands in ModRM where there is no second register.
    pub(super) extension: u8,
    pub(super) has_byte_register: bool,
}

impl IntOp {
    pub(super) const fn new(opcode: &[u8]) -> Self {
        let (bytes, length) = ([opcode[0], opcode[opcode.len() - 1]], opcode.len() as u8);
        Self { prefix: None, bytes, length, w: false, extension: 0, has_byte_register: false }
    }

    const fn prefixed(self, prefix: u8) -> Self {
        Self { prefix: Some(prefix), ..self }
    }

    const fn extended(self, extension: u8) -> Self {
        Self { extension, ..self }
    }

    const fn on_bytes(self) -> Self {
        Self { has_byte_register: true, ..self }
    }

    /// On 64 bits, if `wide`.
    pub const fn wide(self, wide: bool) -> Self {
        Self { w: wide, ..self }
    }
}

pub const MOV: IntOp = IntOp::new(&[0x8B]);
pub const MOV64: IntOp = MOV.wide(true);
pub const MOV_STORE: IntOp = IntOp::new(&[0x89]);
pub const MOV_STORE8: IntOp = IntOp::new(&[0x88]).on_bytes();
pub const MOV_STORE16: IntOp = MOV_STORE.prefixed(0x66);
pub const MOVZX8: IntOp = IntOp::new(&[0x0F, 0xB6]).on_bytes();
pub const MOVZX16: IntOp = IntOp::new(&[0x0F, 0xB7]);
pub const MOVSX8: IntOp = IntOp::new(&[0x0F, 0xBE]).on_bytes();
pub const MOVSX16: IntOp = IntOp::new(&[0x0F, 0xBF]);
pub const MOVSXD: IntOp = IntOp::new(&[0x63]).wide(true);
pub const LEA: IntOp = IntOp::new(&[0x8D]).wide(true);
pub const TEST: IntOp = IntOp::new(&[0x85]);
pub const IMUL: IntOp = IntOp::new(&[0x0F, 0xAF]);
pub const LZCNT: IntOp = IntOp::new(&[0x0F, 0xBD]).prefixed(0xF3);
pub const POPCNT: IntOp = IntOp::new(&[0x0F, 0xB8]).prefixed(0xF3);
pub const PREFETCHT1: IntOp = IntOp::new(&[0x0F, 0x18]).extended(2);
pub const NOT: IntOp = IntOp::new(&[0xF7]).extended(2);
pub const NEG: IntOp = IntOp::new(&[0xF7]).extended(3);
pub const MUL: IntOp = IntOp::new(&[0xF7]).extended(4);
pub const DIV: IntOp = IntOp::new(&[0xF7]).extended(6);
pub const IDIV: IntOp = IntOp::new(&[0xF7]).extended(7);
pub const SHL: IntOp = IntOp::new(&[0xC1]).extended(4);
pub const SHR: IntOp = IntOp::new(&[0xC1]).extended(5);
pub const SAR: IntOp = IntOp::new(&[0xC1]).extended(7);

pub fn cmov(condition: Condition) -> IntOp {
    IntOp::new(&[0x0F, 0x40 | condition.0])
}

pub fn set(condition: Condition) -> IntOp {
    IntOp::new(&[0x0F, 0x90 | condition.0]).on_bytes()
}

/// The instructions that share one pattern of opcodes, by their number in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

impl Arithmetic {
    /// The form `op reg, rm`.
    pub fn wide(self, wide: bool) -> IntOp {
        IntOp::new(&[(self as u8) << 3 | 3]).wide(wide)
    }

    pub(super) fn with_immediate(self, is_short: bool) -> IntOp {
        IntOp::new(&[if is_short { 0x83 } else { 0x81 }]).extended(self as u8)
    }
}
