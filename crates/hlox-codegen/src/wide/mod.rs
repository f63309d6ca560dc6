//! The wide emitter: kernel IR to System V x86-64 code with AVX2 or AVX-512.
//!
//! [`fold`] and [`analysis`] look ahead, and then one forward pass chooses instructions and
//! registers together. Integers and booleans are in general registers, floats and vectors in
//! vector registers, and boolean vectors in opmasks. AVX2 has none of those, so there a boolean
//! vector fills a register with lanes of all ones or all zeros. `rax` and `k0` never hold a value:
//! any instruction may use them.

mod analysis;
mod booleans;
mod constants;
mod control;
mod convert;
mod fold;
mod frame;
mod integer;
mod lanewise;
mod memory;
mod moves;
mod registers;
mod shuffle;
#[cfg(test)]
mod tests;
mod x86;

use hlox_ir::Diagnostic;
use hlox_kernel::Isa;
use hlox_kernel::{Function, Inst, Scalar, Type, Value};

use self::analysis::Analysis;
use self::control::{OpenBranch, OpenLoop};
use self::fold::Kind;
use self::frame::Frame;
use self::registers::{Location, Registers};
use self::x86::{Assembler, Class, Label, Reg, RegSet};
use crate::Code;

/// These keep every offset in the code and in the frame within 32 bits.
const MAX_INSTRUCTIONS: usize = 1 << 22;
const MAX_STACK_BYTES: u32 = 1 << 30;

/// Generates code for a function that was built for AVX2 or AVX-512.
pub(crate) fn compile(function: &Function, isa: Isa) -> Result<Code, Diagnostic> {
    let name = &function.name;
    if function.insts.len() > MAX_INSTRUCTIONS || function.stack_bytes > MAX_STACK_BYTES {
        return Err(Diagnostic::limit(format!("kernel {name} is too large to compile")));
    }
    let mut emitter = Emitter::new(function, isa);
    let entry = emitter.asm.label();
    emitter.asm.place(entry);
    let body = emitter.asm.begin_next();
    for (position, (inst, ty)) in (0..).zip(&function.insts) {
        if emitter.analysis.facts[position as usize].kind == Kind::Computed {
            emitter.position = position;
            emitter.emit(inst, *ty).map_err(|Lacking| {
                Diagnostic::internal(format!("{} lacks {inst:?} on {ty:?}, in {name}", isa.name()))
            })?;
            emitter.unlock();
        }
    }
    let Emitter { mut asm, frame, exit, written, .. } = emitter;
    asm.set(Reg::RAX, 0);
    asm.begin(exit);
    frame.enclose(&mut asm, entry, body, written);
    Ok(asm.finish())
}

/// An instruction that the legaliser should have expanded.
struct Lacking;

/// The state of the forward pass.
struct Emitter<'a> {
    function: &'a Function,
    is_avx512: bool,
    register_bytes: usize,
    analysis: Analysis<'a>,
    asm: Assembler,
    /// The index of the instruction that is being emitted.
    position: u32,
    /// The registers of each class that may hold values.
    usable: [RegSet; 3],
    registers: Registers,
    /// The registers that the current instruction has asked for.
    locked: RegSet,
    /// The registers that any instruction has.
    written: RegSet,
    locations: Vec<Location>,
    frame: Frame,
    loops: Vec<OpenLoop>,
    branches: Vec<OpenBranch<'a>>,
    /// The block that returns `rax`.
    exit: Label,
}

impl<'a> Emitter<'a> {
    fn new(function: &'a Function, isa: Isa) -> Self {
        let is_avx512 = isa == Isa::Avx512;
        let analysis = Analysis::new(function, is_avx512);
        let mut asm = Assembler::new(function.insts.len());
        Self {
            function,
            is_avx512,
            register_bytes: if is_avx512 { 64 } else { 32 },
            position: 0,
            usable: [
                RegSet::first(Class::General, 16) - Reg::RAX.into() - Reg::RSP.into(),
                RegSet::first(Class::Mask, 8) - Reg::K0.into(),
                RegSet::first(Class::Vector, if is_avx512 { 32 } else { 16 }),
            ],
            registers: Registers::EMPTY,
            locked: RegSet::EMPTY,
            written: RegSet::EMPTY,
            locations: vec![Location::default(); analysis.facts.len()],
            frame: Frame::new(function.stack_bytes),
            loops: Vec::new(),
            branches: Vec::new(),
            exit: asm.label(),
            analysis,
            asm,
        }
    }

    fn emit(&mut self, inst: &'a Inst, ty: Type) -> Result<(), Lacking> {
        let is_general = self.class(self.current()) == Class::General;
        let is_boolean = ty.scalar == Scalar::Bool;
        match *inst {
            Inst::Parameter(number) => _ = self.define(Reg::ARGUMENTS[usize::from(number)]),
            Inst::Constant(_) | Inst::Lanes(_) | Inst::Stack(_) => {}
            Inst::Carried(_) | Inst::Merged => {}
            Inst::Gpu(_) => unreachable!("the function was built for a CPU"),

            Inst::Unary(op, x) if is_general => self.integer_unary(op, x, ty)?,
            Inst::Unary(_, x) if is_boolean => self.boolean_not(x, ty),
            Inst::Unary(op, x) => self.lanewise_unary(op, x, ty)?,
            Inst::Binary(op, x, y) if is_general => self.integer_binary(op, x, y, ty)?,
            Inst::Binary(op, x, y) if is_boolean => self.boolean_binary(op, x, y, ty)?,
            Inst::Binary(op, x, y) if ty.scalar.is_float() => self.float_binary(op, x, y, ty)?,
            Inst::Binary(op, x, y) => self.lanewise_integer_binary(op, x, y, ty)?,
            Inst::Narrow(op, bits, x, y) => self.narrow(op, bits, x, y, ty),
            Inst::Lookup(table, code) => self.apply(x86::opcodes::VPERMPS.sized(64), (code, table)),
            Inst::GroupFma(x, y, z, 2) if !ty.scalar.is_float() => self.pair_fma(x, y, z, ty),
            Inst::GroupFma(x, y, z, _) => self.group_fma(x, y, z, ty),
            Inst::Fma(x, y, z) => self.fma(x, y, z, ty),
            Inst::Compare(op, x, y) if ty.vector => self.vector_compare(op, x, y)?,
            Inst::Compare(..) | Inst::Any(_) => self.scalar_test(inst),
            Inst::Select(condition, x, y) if is_general => self.integer_select(condition, x, y, ty),
            Inst::Select(condition, x, y) => self.lanewise_select(condition, x, y, ty),
            Inst::Convert(op, x) if ty.vector => self.vector_convert(op, x, ty)?,
            Inst::Convert(op, x) => self.scalar_convert(op, x, ty)?,

            Inst::Splat(x) if is_boolean => self.boolean_splat(x, ty),
            Inst::Splat(x) => self.splat(x, ty),
            Inst::Extract(x, lane) => self.extract(x, lane.into(), ty),
            Inst::Insert(vector, lane, x) => self.insert(vector, lane.into(), x, ty),
            Inst::Shuffle(x, y, ref pattern) => self.shuffle(x, y, pattern, ty),

            Inst::Load(access) => self.load(access, ty),
            Inst::Gather(access, indices) => self.gather(access, indices, ty)?,
            Inst::Store(access, x) => self.store(access, x),
            Inst::Prefetch(address) => self.prefetch(address),
            Inst::Call(callee, ref arguments) => self.call(callee, arguments),

            Inst::Loop => self.begin_loop(),
            Inst::ExitUnless(condition) => self.exit_unless(condition),
            Inst::Repeat(ref next) => self.repeat(next),
            Inst::If(condition) => self.begin_if(condition),
            Inst::Else(ref values) => self.begin_else(values),
            Inst::EndIf(ref values) => self.end_if(values),
            Inst::ReturnIfFailed(status) => self.return_if_failed(status),
        }
        Ok(())
    }

    /// The value of the instruction that is being emitted.
    fn current(&self) -> Value {
        Value(self.position)
    }

    fn inst(&self, value: Value) -> &'a Inst {
        &self.function.insts[value.index()].0
    }

    fn type_of(&self, value: Value) -> Type {
        self.function.insts.get(value.index()).map_or(Type::vector(Scalar::Bool), |&(_, ty)| ty)
    }

    fn class(&self, value: Value) -> Class {
        self.analysis.facts[value.index()].class
    }

    /// The size of a value in a general or a vector register.
    fn bytes(&self, ty: Type) -> usize {
        match ty.scalar {
            Scalar::Bool if ty.vector => self.register_bytes,
            scalar if ty.vector => scalar.bytes() * self.function.lanes,
            scalar => scalar.bytes(),
        }
    }
}

/// Whether the lanes of a type have 64 bits.
fn is_wide(ty: Type) -> bool {
    ty.scalar.bytes() == 8
}
