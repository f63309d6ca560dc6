//! Lanewise instructions.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, Opcode, types};
use hlox_kernel::{BinaryOp, CompareOp, ConvertOp, Inst, Scalar, Type, UnaryOp, Value};

use super::translate::Translator;

impl Translator<'_> {
    pub fn unary(&mut self, op: UnaryOp, x: Value, ty: Type) -> clif::Value {
        let x = self.get(x);
        let ins = self.cursor.ins();
        match op {
            UnaryOp::Not if ty == Type::scalar(Scalar::Bool) => ins.bxor_imm_u(x, 1),
            UnaryOp::Not => ins.bnot(x),
            UnaryOp::Neg if ty.scalar.is_float() => ins.fneg(x),
            UnaryOp::Neg => ins.ineg(x),
            UnaryOp::Abs => ins.fabs(x),
            UnaryOp::Sqrt => ins.sqrt(x),
            UnaryOp::Floor => ins.floor(x),
            UnaryOp::Ceil => ins.ceil(x),
            UnaryOp::Trunc => ins.trunc(x),
            UnaryOp::RoundEven => ins.nearest(x),
            UnaryOp::Clz => ins.clz(x),
            UnaryOp::Popcnt => ins.popcnt(x),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, x: Value, y: Value, ty: Type) -> clif::Value {
        use BinaryOp::*;
        // Arm's minimum and maximum differ from these only between two zeros, or with a NaN first.
        let op = match op {
            Lesser if cfg!(target_arch = "aarch64") && self.is_normal_constant(x, ty) => Minimum,
            Greater if cfg!(target_arch = "aarch64") && self.is_normal_constant(x, ty) => Maximum,
            _ => op,
        };
        let (x, y) = match (op, self.inst(x), self.inst(y)) {
            // Only the second operand can come from memory.
            (Add | Mul, Inst::Constant(_), _) => (self.get(y), self.get(x)),
            // Cranelift shifts every lane by one scalar.
            (Shl | ShrU | ShrS, _, &Inst::Splat(count)) => (self.get(x), self.get(count)),
            (Shl | ShrU | ShrS, _, &Inst::Constant(count)) => {
                (self.get(x), self.cursor.ins().iconst(types::I64, count as i64))
            }
            _ => (self.get(x), self.get(y)),
        };
        let opcode = match (op, ty.scalar.is_float()) {
            (Lesser | Greater, _) => {
                let (low, high) = if op == Lesser { (x, y) } else { (y, x) };
                let condition = self.cursor.ins().fcmp(FloatCC::LessThan, low, high);
                return self.choose(condition, x, y, ty);
            }
            (MulHighU, _) if ty.vector => return self.high_products(x, y),
            (Add, true) => Opcode::Fadd,
            (Sub, true) => Opcode::Fsub,
            (Mul, true) => Opcode::Fmul,
            (Add, false) => Opcode::Iadd,
            (Sub, false) => Opcode::Isub,
            (Mul, false) => Opcode::Imul,
            (Div, _) => Opcode::Fdiv,
            (Minimum, _) => Opcode::Fmin,
            (Maximum, _) => Opcode::Fmax,
            (And, _) => Opcode::Band,
            (Or, _) => Opcode::Bor,
            (Xor, _) => Opcode::Bxor,
            (Shl, _) => Opcode::Ishl,
            (ShrU, _) => Opcode::Ushr,
            (ShrS, _) => Opcode::Sshr,
            (Rotl, _) => Opcode::Rotl,
            (MinS, _) => Opcode::Smin,
            (MinU, _) => Opcode::Umin,
            (MaxS, _) => Opcode::Smax,
            (MaxU, _) => Opcode::Umax,
            (MulHighU, _) => Opcode::Umulhi,
            (DivS, _) => Opcode::Sdiv,
            (DivU, _) => Opcode::Udiv,
            (RemS, _) => Opcode::Srem,
            (RemU, _) => Opcode::Urem,
        };
        let ty = self.clif_type(ty);
        let (inst, graph) = self.cursor.ins().Binary(opcode, ty, x, y);
        graph.first_result(inst)
    }

    fn high_products(&mut self, x: clif::Value, y: clif::Value) -> clif::Value {
        let [x_low, y_low] = [x, y].map(|value| self.cursor.ins().uwiden_low(value));
        let [x_high, y_high] = [x, y].map(|value| self.cursor.ins().uwiden_high(value));
        let low = self.cursor.ins().imul(x_low, y_low);
        let high = self.cursor.ins().imul(x_high, y_high);
        self.pick(low, high, types::I32X4, |lane| 2 * lane + 1)
    }

    /// Four products of signed bytes for each lane, in the one form that Cranelift makes `sdot` of.
    pub fn byte_products(&mut self, operands: [Value; 3]) -> clif::Value {
        let [x, y, z] = operands.map(|operand| self.get(operand));
        let [x, y] = [x, y].map(|words| self.bitcast(words, types::I8X16));
        let halves =
            |own: &mut Self, x| [own.cursor.ins().swiden_low(x), own.cursor.ins().swiden_high(x)];
        let (x, y) = (halves(self, x), halves(self, y));
        let [low, high] = [0, 1].map(|half| {
            let products = self.cursor.ins().imul(x[half], y[half]);
            let [low, high] = halves(self, products);
            self.cursor.ins().iadd_pairwise(low, high)
        });
        let sums = self.cursor.ins().iadd_pairwise(low, high);
        self.cursor.ins().iadd(sums, z)
    }

    pub fn compare(&mut self, op: CompareOp, x: Value, y: Value) -> clif::Value {
        let ty = self.type_of(x);
        let (x, y) = (self.get(x), self.get(y));
        let (integer, float) = match op {
            CompareOp::Eq => (IntCC::Equal, FloatCC::Equal),
            CompareOp::Ne => (IntCC::NotEqual, FloatCC::NotEqual),
            CompareOp::Lt => (IntCC::SignedLessThan, FloatCC::LessThan),
            CompareOp::Le => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            CompareOp::LtU => (IntCC::UnsignedLessThan, FloatCC::LessThan),
            CompareOp::LeU => (IntCC::UnsignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        };
        let ins = self.cursor.ins();
        let holds =
            if ty.scalar.is_float() { ins.fcmp(float, x, y) } else { ins.icmp(integer, x, y) };
        if self.fills_half(ty) { self.cursor.ins().swiden_low(holds) } else { holds }
    }

    pub fn select(&mut self, condition: Value, x: Value, y: Value, ty: Type) -> clif::Value {
        let is_random = self.tests_data(condition);
        let [mut condition, x, y] = [condition, x, y].map(|operand| self.get(operand));
        // On x86, Cranelift selects floats by a branch, which spares the wait for the test if it is guessed right.
        if cfg!(target_arch = "x86_64") && is_random && !ty.vector && ty.scalar.is_float() {
            let own = self.clif_type(ty);
            let mask = self.cursor.ins().bmask(own.as_int(), condition);
            let mask = self.bitcast(mask, own);
            return self.cursor.ins().bitselect(mask, x, y);
        }
        if self.fills_half(ty) {
            condition = self.low_halves(condition);
        }
        self.choose(condition, x, y, ty)
    }

    fn is_normal_constant(&self, float: Value, ty: Type) -> bool {
        match *self.inst(float) {
            Inst::Constant(bits) if ty.scalar == Scalar::F32 => {
                f32::from_bits(bits as u32).is_normal()
            }
            Inst::Constant(bits) => f64::from_bits(bits).is_normal(),
            _ => false,
        }
    }

    /// Whether a test orders an element from memory and another, or a constant.
    fn tests_data(&self, condition: Value) -> bool {
        let &Inst::Compare(CompareOp::Lt | CompareOp::Le, x, y) = self.inst(condition) else {
            return false;
        };
        let is_loaded = |value: Value| matches!(self.inst(value), Inst::Load(_));
        let is_fixed = |value: Value| matches!(self.inst(value), Inst::Load(_) | Inst::Constant(_));
        (is_loaded(x) || is_loaded(y)) && is_fixed(x) && is_fixed(y)
    }

    /// Selects by a boolean scalar, or by a mask with lanes as wide as the values'.
    fn choose(
        &mut self,
        condition: clif::Value,
        x: clif::Value,
        y: clif::Value,
        ty: Type,
    ) -> clif::Value {
        if !ty.vector {
            return self.cursor.ins().select(condition, x, y);
        }
        let mask = self.bitcast(condition, self.clif_type(ty));
        self.cursor.ins().bitselect(mask, x, y)
    }

    pub fn convert(&mut self, op: ConvertOp, x: Value, ty: Type) -> clif::Value {
        let (from, to) = (self.type_of(x), self.clif_type(ty));
        let x = self.get(x);
        if op == ConvertOp::Bitcast {
            return self.bitcast(x, to);
        } else if ty.vector {
            return self.convert_vector(op, x, from.scalar, ty.scalar);
        }
        let ins = self.cursor.ins();
        match op {
            ConvertOp::ExtendS => ins.sextend(to, x),
            ConvertOp::ExtendU => ins.uextend(to, x),
            ConvertOp::Wrap => ins.ireduce(to, x),
            ConvertOp::Float if ty.scalar == Scalar::F64 => ins.fpromote(to, x),
            ConvertOp::Float => ins.fdemote(to, x),
            ConvertOp::FromS => ins.fcvt_from_sint(to, x),
            ConvertOp::FromU => ins.fcvt_from_uint(to, x),
            // The forms that do not saturate trap.
            ConvertOp::ToS => ins.fcvt_to_sint_sat(to, x),
            ConvertOp::ToU => ins.fcvt_to_uint_sat(to, x),
            _ => unreachable!("{op:?} is expanded"),
        }
    }

    fn convert_vector(
        &mut self,
        op: ConvertOp,
        x: clif::Value,
        from: Scalar,
        to: Scalar,
    ) -> clif::Value {
        use Scalar::{F32, F64, I32};
        match (op, from, to) {
            (ConvertOp::ExtendS, ..) => self.cursor.ins().swiden_low(x),
            (ConvertOp::ExtendU, ..) => self.cursor.ins().uwiden_low(x),
            (ConvertOp::Wrap, ..) => self.low_halves(x),
            (ConvertOp::Float, F32, _) => self.cursor.ins().fvpromote_low(x),
            (ConvertOp::Float, ..) => self.cursor.ins().fvdemote(x),
            (ConvertOp::FromS, I32, F32) => self.cursor.ins().fcvt_from_sint(types::F32X4, x),
            (ConvertOp::FromS, I32, F64) => {
                let long = self.cursor.ins().swiden_low(x);
                self.cursor.ins().fcvt_from_sint(types::F64X2, long)
            }
            (ConvertOp::ToS, F32, I32) => self.truncate(x, types::I32X4),
            (ConvertOp::ToS, F64, I32) => {
                // x86 has this conversion only as exactly this pattern.
                let long = self.truncate(x, types::I64X2);
                let zeros = self.vector_constant(Type::vector(Scalar::I64), |_| 0);
                self.cursor.ins().snarrow(long, zeros)
            }
            _ => unreachable!("{op:?} from {from:?} to {to:?} is expanded"),
        }
    }

    /// The quickest conversion of a vector to signed integers, which on x86 does not saturate.
    fn truncate(&mut self, x: clif::Value, to: clif::Type) -> clif::Value {
        let ins = self.cursor.ins();
        if cfg!(target_arch = "x86_64") {
            ins.x86_cvtt2dq(to, x)
        } else {
            ins.fcvt_to_sint_sat(to, x)
        }
    }
}
