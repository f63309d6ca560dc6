//! Checks what the code generators take on trust: that loops and branches nest, that each operand
//! is defined on every path to its use, and that types, lanes and stack offsets fit.

use hlox_ir::Diagnostic;

use crate::Scalar::{Bool, F32, F64, I32, I64};
use crate::{
    Access, BinaryOp, CompareOp, ConvertOp, Function, GpuInst, Inst, Scalar, Type, UnaryOp, Value,
};

/// A rule that an instruction breaks.
type Broken = &'static str;

/// Checks that a function is well formed. A failure is a bug in whatever built it.
pub fn verify(function: &Function) -> Result<(), Diagnostic> {
    let mut verifier =
        Verifier { function, usable: Vec::new(), defined: Vec::new(), open: Vec::new() };
    let fail = |place: String, rule| {
        Diagnostic::internal(format!("kernel `{}` is malformed at {place}: {rule}", function.name))
    };
    for (index, (inst, ty)) in function.insts.iter().enumerate() {
        verifier
            .step(index, inst, *ty)
            .map_err(|rule| fail(format!("v{index} = {inst:?}"), rule))?;
    }
    require(verifier.open.is_empty(), "a loop or a branch is still open")
        .map_err(|rule| fail("its end".into(), rule))
}

fn require(holds: bool, rule: Broken) -> Result<(), Broken> {
    if holds { Ok(()) } else { Err(rule) }
}

fn is_integer(scalar: Scalar) -> bool {
    matches!(scalar, I32 | I64)
}

/// An open loop or branch. `kept` counts the defined values that stay usable when it closes.
enum Open<'a> {
    Loop { start: usize, kept: Option<usize> },
    Then { kept: usize },
    Else { kept: usize, results: &'a [Value] },
}

struct Verifier<'a> {
    function: &'a Function,
    usable: Vec<bool>,
    /// The usable values, in order.
    defined: Vec<usize>,
    open: Vec<Open<'a>>,
}

impl<'a> Verifier<'a> {
    fn step(&mut self, index: usize, inst: &'a Inst, ty: Type) -> Result<(), Broken> {
        let mut usable = true;
        inst.for_each_operand(|x| usable &= self.usable.get(x.index()) == Some(&true));
        require(usable, "an operand is not defined here")?;
        require(!ty.vector || self.function.lanes > 1, "a scalar function has a vector")?;
        require(self.types_fit(inst, ty), "types, lanes or offsets do not fit")?;
        self.structure(index, inst)?;
        self.usable.push(inst.has_value());
        self.defined.push(index);
        Ok(())
    }

    fn type_of(&self, value: Value) -> Type {
        self.function.insts[value.index()].1
    }

    fn types_fit(&self, inst: &Inst, ty: Type) -> bool {
        let is = |value: Value, ty: Type| self.type_of(value) == ty;
        let (lanes, word) = (self.function.lanes, Type::scalar(I64));
        let has_lanes = |ty: Type| ty.vector && ty.scalar != Bool;
        match *inst {
            Inst::Parameter(_) => ty == word,
            Inst::Constant(bits) => bits <= ty.scalar.all_ones(),
            Inst::Lanes(ref bits) => ty.vector && bits.len() == lanes,
            Inst::Stack(offset) => ty == word && offset <= self.function.stack_bytes,
            Inst::Unary(op, x) => is(x, ty) && unary_takes(op, ty.scalar),
            Inst::Binary(op, x, y) => is(x, ty) && is(y, ty) && binary_takes(op, ty.scalar),
            Inst::Fma(x, y, z) => is(x, ty) && is(y, ty) && is(z, ty) && ty.scalar.is_float(),
            Inst::Narrow(_, bits, x, y) => {
                is(x, ty) && is(y, ty) && ty == Type::vector(Scalar::I32) && matches!(bits, 8 | 16)
            }
            Inst::Lookup(table, code) => {
                is(table, ty) && is(code, ty.with(Scalar::I32)) && ty == Type::vector(Scalar::F32)
            }
            Inst::GroupFma(x, y, z, _) => {
                is(x, ty) && is(y, ty) && is(z, ty) && ty.vector && ty.scalar.bytes() == 4
            }
            Inst::Prefetch(address) => is(address.base, word),
            Inst::Compare(op, x, y) => {
                let operands = self.type_of(x);
                let unsigned = matches!(op, CompareOp::LtU | CompareOp::LeU);
                let ordered =
                    is_integer(operands.scalar) || operands.scalar.is_float() && !unsigned;
                is(y, operands) && ty == operands.with(Bool) && ordered
            }
            Inst::Select(condition, x, y) => is(condition, ty.with(Bool)) && is(x, ty) && is(y, ty),
            Inst::Convert(op, x) => {
                let from = self.type_of(x);
                from.vector == ty.vector && converts(op, from.scalar, ty.scalar)
            }
            Inst::Splat(x) => ty.vector && is(x, Type::scalar(ty.scalar)),
            Inst::Extract(x, lane) => {
                let from = self.type_of(x);
                has_lanes(from) && ty == Type::scalar(from.scalar) && usize::from(lane) < lanes
            }
            Inst::Insert(vector, lane, x) => {
                let operands = is(vector, ty) && is(x, Type::scalar(ty.scalar));
                has_lanes(ty) && operands && usize::from(lane) < lanes
            }
            Inst::Shuffle(x, y, ref pattern) => {
                let in_range = pattern.iter().all(|&lane| usize::from(lane) < 2 * lanes);
                has_lanes(ty) && is(x, ty) && is(y, ty) && pattern.len() == lanes && in_range
            }
            Inst::Any(x) => ty == Type::scalar(Bool) && is(x, Type::vector(Bool)),
            Inst::Load(access) => self.access_fits(access, ty),
            Inst::Gather(access, indices) => {
                let indices = self.type_of(indices);
                let vectors = ty.vector && indices.vector;
                vectors && is_integer(indices.scalar) && self.access_fits(access, ty)
            }
            Inst::Store(access, x) => self.access_fits(access, self.type_of(x)),
            Inst::Call(_, ref arguments) => {
                ty == word && arguments.len() <= 6 && arguments.iter().all(|&x| is(x, word))
            }
            Inst::Gpu(GpuInst::Thread | GpuInst::Block | GpuInst::Barrier) => true,
            Inst::Gpu(GpuInst::FromThread(x, bits)) => is(x, ty) && ty.scalar != Bool && bits < 32,
            Inst::Gpu(GpuInst::Mma(_, [a, b, c])) => {
                is(a, Type::vector(I32)) && is(b, Type::vector(I32)) && is(c, ty) && ty.vector
            }
            Inst::Gpu(GpuInst::InAnyThread(x)) => is(x, Type::scalar(Bool)),
            Inst::Gpu(GpuInst::IsFlagSet(address) | GpuInst::Fragment(address, _)) => {
                is(address, word)
            }
            Inst::Carried(x) => is(x, ty),
            Inst::ExitUnless(x) | Inst::If(x) => is(x, Type::scalar(Bool)),
            Inst::ReturnIfFailed(x) => is(x, word),
            Inst::Loop | Inst::Repeat(_) | Inst::Else(_) | Inst::EndIf(_) | Inst::Merged => true,
        }
    }

    fn access_fits(&self, Access { address, storage, lanes }: Access, ty: Type) -> bool {
        let is_word = |value| self.type_of(value) == Type::scalar(I64);
        let most_lanes = if ty.vector { self.function.lanes } else { 1 };
        is_word(address.base)
            && address.index.is_none_or(|(x, scale)| is_word(x) && matches!(scale, 1 | 2 | 4 | 8))
            && storage.scalar() == ty.scalar
            && (1..=most_lanes).contains(&lanes.into())
    }

    fn structure(&mut self, index: usize, inst: &'a Inst) -> Result<(), Broken> {
        let previous = self.function.insts[..index].last().map(|(inst, _)| inst);
        let defined = self.defined.len();
        match inst {
            Inst::Parameter(number) => {
                require(usize::from(*number) == index && index < 6, "a parameter is out of place")?
            }
            Inst::Carried(_) => require(
                matches!(previous, Some(Inst::Loop | Inst::Carried(_))),
                "a carried value is not at the start of a loop",
            )?,
            Inst::Merged => require(
                matches!(previous, Some(Inst::EndIf(_) | Inst::Merged)),
                "a merged value does not follow a branch",
            )?,
            Inst::Loop => self.open.push(Open::Loop { start: index, kept: None }),
            Inst::If(_) => self.open.push(Open::Then { kept: defined }),
            Inst::ExitUnless(_) => match self.open.last_mut() {
                Some(Open::Loop { kept: kept @ None, .. }) => *kept = Some(defined),
                _ => return Err("an exit is not the only one directly in a loop"),
            },
            Inst::Repeat(next) => {
                let Some(Open::Loop { start, kept: Some(kept) }) = self.open.pop() else {
                    return Err("no loop with an exit is open");
                };
                self.passes_on(next, start)?;
                self.forget_after(kept);
            }
            Inst::Else(results) => {
                let Some(Open::Then { kept }) = self.open.pop() else {
                    return Err("no true side is open");
                };
                self.forget_after(kept);
                self.open.push(Open::Else { kept, results });
            }
            Inst::EndIf(own) => {
                let Some(Open::Else { kept, results }) = self.open.pop() else {
                    return Err("no false side is open");
                };
                self.passes_on(results, index)?;
                self.passes_on(own, index)?;
                self.forget_after(kept);
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks values against those that receive them, after the instruction at `join`.
    fn passes_on(&self, values: &[Value], join: usize) -> Result<(), Broken> {
        let given = values.iter().map(|&value| self.type_of(value));
        let received = self.function.received_after(join).iter().map(|&(_, ty)| ty);
        require(given.eq(received), "the values passed on are not those received")
    }

    fn forget_after(&mut self, kept: usize) {
        for index in self.defined.drain(kept..) {
            self.usable[index] = false;
        }
    }
}

fn unary_takes(op: UnaryOp, scalar: Scalar) -> bool {
    use UnaryOp::*;
    match op {
        Not => !scalar.is_float(),
        Neg => scalar != Bool,
        Abs | Sqrt | Floor | Ceil | Trunc | RoundEven => scalar.is_float(),
        Clz | Popcnt => is_integer(scalar),
    }
}

fn binary_takes(op: BinaryOp, scalar: Scalar) -> bool {
    use BinaryOp::*;
    match op {
        Add | Sub | Mul => scalar != Bool,
        Div | Lesser | Greater | Minimum | Maximum => scalar.is_float(),
        And | Or | Xor => !scalar.is_float(),
        Shl | ShrU | ShrS | Rotl | MinS | MinU | MaxS | MaxU | MulHighU => is_integer(scalar),
        DivS | DivU | RemS | RemU => is_integer(scalar),
    }
}

fn converts(op: ConvertOp, from: Scalar, to: Scalar) -> bool {
    use ConvertOp::*;
    matches!(
        (op, from, to),
        (Bitcast | FromHalf, I32, F32)
            | (Bitcast | ToHalf, F32, I32)
            | (Bitcast, I64, F64)
            | (Bitcast, F64, I64)
            | (ExtendS | ExtendU, I32, I64)
            | (Wrap, I64, I32)
            | (Float, F32, F64)
            | (Float, F64, F32)
            | (FromS | FromU, I32 | I64, F32 | F64)
            | (ToS | ToU, F32 | F64, I32 | I64)
    )
}
