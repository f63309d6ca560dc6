//! Arithmetic in vector registers: on vectors of numbers, and on float scalars.

use hlox_kernel::{BinaryOp, Type, UnaryOp, Value};

use super::x86::opcodes::*;
use super::x86::{Class, Reg, Rm};
use super::{Emitter, Lacking, is_wide};

/// The predicate of `vcmpps` that holds where an operand is NaN.
const UNORDERED: u8 = 3;

impl Emitter<'_> {
    /// `result = op(x, y)`.
    pub(super) fn apply(&mut self, op: Op, (x, y): (Value, Value)) {
        let (x, y, result) = (self.reg(x), self.operand(y), self.result());
        self.asm.op3(op, result, x, y);
    }

    /// `result = op(x)`.
    pub(super) fn apply_unary(&mut self, op: Op, x: Value) {
        let (x, result) = (self.operand(x), self.result());
        self.asm.op2(op, result, x);
    }

    /// `op(x, y)` in a temporary.
    pub(super) fn step(&mut self, op: Op, x: Reg, y: impl Into<Rm>) -> Reg {
        let reg = self.temporary(Class::Vector);
        self.asm.op3(op, reg, x, y);
        reg
    }

    /// `op(x)` in a temporary.
    pub(super) fn unary_step(&mut self, op: Op, x: impl Into<Rm>) -> Reg {
        let reg = self.temporary(Class::Vector);
        self.asm.op2(op, reg, x);
        reg
    }

    pub(super) fn lanewise_unary(
        &mut self,
        op: UnaryOp,
        x: Value,
        ty: Type,
    ) -> Result<(), Lacking> {
        let (bytes, wide) = (self.bytes(ty), is_wide(ty));
        let sign = 1 << (8 * ty.scalar.bytes() - 1);
        let round =
            [[VROUNDSS, VROUNDSD], [VROUNDPS, VROUNDPD]][usize::from(ty.vector)][usize::from(wide)];
        match op {
            UnaryOp::Not => self.with_bits(VPXOR.wide(wide), x, u64::MAX, ty),
            UnaryOp::Neg if ty.scalar.is_float() => {
                self.with_bits(VXORPS.on(Type::vector(ty.scalar)), x, sign, ty);
            }
            UnaryOp::Neg => {
                let (x, result) = (self.operand(x), self.fresh_result());
                self.zero(result);
                self.asm.op3(if wide { VPSUBQ } else { VPSUBD }.sized(bytes), result, result, x);
            }
            UnaryOp::Abs => self.with_bits(VANDPS.on(Type::vector(ty.scalar)), x, sign - 1, ty),
            UnaryOp::Sqrt => self.float_unary(VSQRTPS.on(ty), x, ty),
            UnaryOp::RoundEven => self.float_unary(round.with(8), x, ty),
            UnaryOp::Floor => self.float_unary(round.with(9), x, ty),
            UnaryOp::Ceil => self.float_unary(round.with(10), x, ty),
            UnaryOp::Trunc => self.float_unary(round.with(11), x, ty),
            UnaryOp::Clz if self.is_avx512 => self.apply_unary(VPLZCNTD.wide(wide).sized(bytes), x),
            UnaryOp::Clz | UnaryOp::Popcnt => return Err(Lacking),
        }
        Ok(())
    }

    /// A bitwise instruction with a constant, which reads a whole vector even for a scalar.
    pub(super) fn with_bits(&mut self, op: Op, x: Value, bits: u64, ty: Type) {
        let constant = match ty.vector {
            true => self.splat_constant(ty, bits),
            false => self.table(16, ty.scalar.bytes(), |_| bits),
        };
        let (x, result) = (self.reg(x), self.result());
        self.asm.op3(op.sized(self.bytes(ty)), result, x, constant);
    }

    /// A scalar instruction takes its upper lanes from a second operand. Making that `x` too
    /// spares it a wait for an unrelated value.
    pub(super) fn float_unary(&mut self, op: Op, x: Value, ty: Type) {
        if ty.vector {
            self.apply_unary(op.sized(self.bytes(ty)), x)
        } else {
            self.apply(op, (x, x))
        }
    }

    pub(super) fn float_binary(
        &mut self,
        op: BinaryOp,
        x: Value,
        y: Value,
        ty: Type,
    ) -> Result<(), Lacking> {
        let (instruction, operands) = match op {
            BinaryOp::Add => (VADDPS, self.commute(x, y)),
            BinaryOp::Mul => (VMULPS, self.commute(x, y)),
            BinaryOp::Sub => (VSUBPS, (x, y)),
            BinaryOp::Div => (VDIVPS, (x, y)),
            BinaryOp::Lesser => (VMINPS, (x, y)),
            BinaryOp::Greater => (VMAXPS, (x, y)),
            BinaryOp::Minimum | BinaryOp::Maximum if self.is_avx512 => {
                self.extremum(op, x, y, ty);
                return Ok(());
            }
            _ => return Err(Lacking),
        };
        self.apply(instruction.on(ty).sized(self.bytes(ty)), operands);
        Ok(())
    }

    /// `vrange` orders the zeros but drops a NaN, which a masked sum brings back.
    fn extremum(&mut self, op: BinaryOp, x: Value, y: Value, ty: Type) {
        let bytes = self.bytes(ty);
        let (x, y) = self.commute(x, y);
        let (x, y, has_nan) = (self.reg(x), self.reg(y), self.temporary(Class::Mask));
        let result = self.fresh_result();
        let mode = if op == BinaryOp::Minimum { 4 } else { 5 };
        self.asm.op3(VCMPPS_MASK.on(ty).sized(bytes).with(UNORDERED), has_nan, x, y);
        self.asm.op3(VRANGEPS.on(ty).sized(bytes).with(mode), result, x, y);
        self.asm.op3(VADDPS.on(ty).sized(bytes).masked(has_nan), result, x, y);
    }

    /// The instruction overwrites one operand: one that is done with, or else one in memory.
    pub(super) fn fma(&mut self, x: Value, y: Value, z: Value, ty: Type) {
        let merit = |value| match self.dying(value) {
            Some(reg) if Some(reg) == self.wanted() => 3,
            Some(_) => 2,
            None => u8::from(self.held(value).is_none()),
        };
        let (x, y) = if merit(y) > merit(x) { (y, x) } else { (x, y) };
        let (op, overwritten, (in_register, anywhere)) = if merit(z) >= merit(x) {
            (VFMADD231PS, z, self.commute(x, y))
        } else if self.held(y).is_none() && self.held(z).is_some() {
            (VFMADD132PS, x, (z, y))
        } else {
            (VFMADD213PS, x, (y, z))
        };
        if self.held(overwritten).is_some() {
            self.reg(overwritten);
        }
        let (in_register, anywhere) = (self.reg(in_register), self.operand(anywhere));
        let result = self.result_over(overwritten);
        self.asm.op3(op.on(ty).sized(self.bytes(ty)), result, in_register, anywhere);
    }

    pub(super) fn group_fma(&mut self, x: Value, y: Value, sum: Value, ty: Type) {
        let of_bytes = if self.is_avx512 { VPDPBUSD } else { VPDPBUSD_VEX };
        let (op, (in_register, anywhere)) =
            if ty.scalar.is_float() { (VDPBF16PS, self.commute(x, y)) } else { (of_bytes, (y, x)) };
        if self.held(sum).is_some() {
            self.reg(sum);
        }
        let (in_register, anywhere) = (self.reg(in_register), self.operand(anywhere));
        let result = self.result_over(sum);
        self.asm.op3(op.sized(self.bytes(ty)), result, in_register, anywhere);
    }

    pub(super) fn narrow(&mut self, op: BinaryOp, bits: u8, x: Value, y: Value, ty: Type) {
        let [of_bytes, of_words] = match op {
            BinaryOp::Add => [VPADDB, VPADDW],
            BinaryOp::Sub => [VPSUBB, VPSUBW],
            BinaryOp::MinS => [VPMINSB, VPMINSW],
            BinaryOp::MinU => [VPMINUB, VPMINUW],
            BinaryOp::MaxS => [VPMAXSB, VPMAXSW],
            BinaryOp::MaxU => [VPMAXUB, VPMAXUW],
            BinaryOp::Mul if bits == 16 => [VPMULLW; 2],
            _ => unreachable!("no instruction does {op:?} on {bits} bits"),
        };
        // These cannot broadcast from memory.
        let (x, y, result) = (self.reg(x), self.reg(y), self.result());
        self.asm.op3(
            if bits == 8 { of_bytes } else { of_words }.sized(self.bytes(ty)),
            result,
            x,
            y,
        );
    }

    pub(super) fn pair_fma(&mut self, x: Value, y: Value, sum: Value, ty: Type) {
        if self.held(sum).is_some() {
            self.reg(sum);
        }
        // This instruction cannot broadcast from memory.
        let (x, y, products) = (self.reg(x), self.reg(y), self.temporary(Class::Vector));
        self.asm.op3(VPMADDWD.sized(self.bytes(ty)), products, x, y);
        let result = self.result_over(sum);
        self.asm.op3(VPADDD.sized(self.bytes(ty)), result, result, products);
    }

    pub(super) fn lanewise_integer_binary(
        &mut self,
        op: BinaryOp,
        x: Value,
        y: Value,
        ty: Type,
    ) -> Result<(), Lacking> {
        use BinaryOp::*;
        let (bytes, wide) = (self.bytes(ty), is_wide(ty));
        // AVX2 has few instructions for 64-bit lanes.
        let has_width = self.is_avx512 || !wide;
        let instruction = match op {
            Add if wide => VPADDQ,
            Add => VPADDD,
            Sub if wide => VPSUBQ,
            Sub => VPSUBD,
            And => VPAND,
            Or => VPOR,
            Xor => VPXOR,
            Mul if has_width => VPMULLD,
            MinS if has_width => VPMINSD,
            MinU if has_width => VPMINUD,
            MaxS if has_width => VPMAXSD,
            MaxU if has_width => VPMAXUD,
            _ => return self.lanewise_sequence(op, x, y, ty),
        };
        let operands = if op == Sub { (x, y) } else { self.commute(x, y) };
        self.apply(instruction.wide(wide).sized(bytes), operands);
        Ok(())
    }

    /// The integer instructions with several forms or several steps.
    fn lanewise_sequence(
        &mut self,
        op: BinaryOp,
        x: Value,
        y: Value,
        ty: Type,
    ) -> Result<(), Lacking> {
        let wide = is_wide(ty);
        match op {
            BinaryOp::Shl => self.lane_shift(if wide { VPSLLQ } else { VPSLLD }, VPSLLVD, x, y, ty),
            BinaryOp::ShrU => {
                self.lane_shift(if wide { VPSRLQ } else { VPSRLD }, VPSRLVD, x, y, ty)
            }
            BinaryOp::ShrS if self.is_avx512 || !wide => self.lane_shift(VPSRAD, VPSRAVD, x, y, ty),
            BinaryOp::Rotl if self.is_avx512 => self.lane_shift(VPROLD, VPROLVD, x, y, ty),
            BinaryOp::Mul => self.multiply_by_halves(x, y, self.bytes(ty)),
            BinaryOp::MulHighU if !wide => self.multiply_high(x, y, self.bytes(ty)),
            _ => return Err(Lacking),
        }
        Ok(())
    }

    fn lane_shift(&mut self, by_constant: Op, by_lane: Op, x: Value, count: Value, ty: Type) {
        let (bytes, wide) = (self.bytes(ty), is_wide(ty));
        let Some(count) = self.constant_count(count) else {
            return self.apply(by_lane.wide(wide).sized(bytes), (x, count));
        };
        let (x, result) = (self.reg(x), self.result());
        self.asm.op2(by_constant.wide(wide).sized(bytes).with(count), result, x);
    }

    /// The low 64 bits of products, from three products of 32 bits.
    fn multiply_by_halves(&mut self, x: Value, y: Value, bytes: usize) {
        let [multiply, add] = [VPMULUDQ, VPADDQ].map(|op| op.sized(bytes));
        let [down, up] = [VPSRLQ, VPSLLQ].map(|op| op.sized(bytes).with(32));
        let (x, y) = (self.reg(x), self.reg(y));
        let (cross, other) = (self.unary_step(down, x), self.unary_step(down, y));
        self.asm.op3(multiply, cross, cross, y);
        self.asm.op3(multiply, other, other, x);
        self.asm.op3(add, cross, cross, other);
        self.asm.op2(up, cross, cross);
        self.asm.op3(multiply, other, x, y);
        let result = self.result();
        self.asm.op3(add, result, cross, other);
    }

    /// The high halves of 32-bit products, from the whole products of the even and the odd lanes.
    fn multiply_high(&mut self, x: Value, y: Value, bytes: usize) {
        let (multiply, down) = (VPMULUDQ.sized(bytes), VPSRLQ.sized(bytes).with(32));
        let (x, y) = (self.reg(x), self.reg(y));
        let (odd, even) = (self.unary_step(down, x), self.unary_step(down, y));
        self.asm.op3(multiply, odd, odd, even);
        self.asm.op3(multiply, even, x, y);
        // Within each 128 bits, the lanes come out as 0, 2, 1, 3.
        self.asm.op3(VSHUFPS.sized(bytes).with(0b11_01_11_01), even, even, odd);
        let result = self.result();
        self.asm.op2(VPERMILPS.sized(bytes).with(0b11_01_10_00), result, even);
    }
}
