//! Functions as text, for people and for tests of structure.

use std::fmt::{self, Debug, Display, Formatter, Write};

use crate::{Access, Address, Callee, Function, GpuInst, Inst, Scalar, Storage, Type, Value};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[{}", self.base)?;
        if let Some((index, scale)) = self.index {
            write!(f, " + {index}*{scale}")?;
        }
        match self.offset {
            0 => f.write_str("]"),
            offset @ ..0 => write!(f, " - {}]", offset.unsigned_abs()),
            offset => write!(f, " + {offset}]"),
        }
    }
}

/// One instruction to a line, indented by two spaces for each loop or branch around it.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "function {} lanes={} stack={} {{", self.name, self.lanes, self.stack_bytes)?;
        let mut depth = 1usize;
        for (index, (inst, ty)) in self.insts.iter().enumerate() {
            if matches!(inst, Inst::Else(_) | Inst::EndIf(_) | Inst::Repeat(_)) {
                depth = depth.saturating_sub(1);
            }
            write!(f, "{:1$}", "", 2 * depth)?;
            if inst.has_value() {
                write!(f, "v{index}: {}", Name(ty.scalar))?;
                if ty.vector {
                    write!(f, "x{}", self.lanes)?;
                }
                f.write_str(" = ")?;
            }
            self.write_inst(f, inst, *ty)?;
            writeln!(f)?;
            if matches!(inst, Inst::Loop | Inst::If(_) | Inst::Else(_)) {
                depth += 1;
            }
        }
        writeln!(f, "}}")
    }
}

impl Function {
    fn write_inst(&self, f: &mut Formatter<'_>, inst: &Inst, ty: Type) -> fmt::Result {
        match inst {
            Inst::Parameter(number) => write!(f, "parameter {number}"),
            Inst::Constant(bits) => write!(f, "constant {}", Number(ty.scalar, *bits)),
            Inst::Lanes(lanes) => {
                write!(f, "lanes{}", List(lanes.iter().map(|&bits| Number(ty.scalar, bits))))
            }
            Inst::Stack(offset) => write!(f, "stack {offset}"),
            Inst::Unary(op, x) => write!(f, "{} {x}", Name(op)),
            Inst::Binary(op, x, y) => write!(f, "{} {x}, {y}", Name(op)),
            Inst::Narrow(op, bits, x, y) => {
                write!(f, "{}.{bits} {x}, {y}", format!("{op:?}").to_lowercase())
            }
            Inst::Lookup(table, code) => write!(f, "lookup {table}, {code}"),
            Inst::GroupFma(x, y, z, steps) => write!(f, "group_fma.{steps} {x}, {y}, {z}"),
            Inst::Fma(x, y, z) => write!(f, "fma {x}, {y}, {z}"),
            Inst::Compare(op, x, y) => write!(f, "{} {x}, {y}", Name(op)),
            Inst::Select(condition, x, y) => write!(f, "select {condition}, {x}, {y}"),
            Inst::Convert(op, x) => write!(f, "{} {x}", Name(op)),
            Inst::Splat(x) => write!(f, "splat {x}"),
            Inst::Extract(x, lane) => write!(f, "extract {x}[{lane}]"),
            Inst::Insert(vector, lane, x) => write!(f, "insert {vector}[{lane}], {x}"),
            Inst::Shuffle(x, y, pattern) => write!(f, "shuffle {x}, {y}, {pattern:?}"),
            Inst::Any(x) => write!(f, "any {x}"),
            Inst::Load(access) => self.write_access(f, "load", access, None, ty.vector),
            &Inst::Prefetch(address) => {
                let line = Access { address, storage: Storage::U8, lanes: 1 };
                self.write_access(f, "prefetch", &line, None, false)
            }
            Inst::Gather(access, x) => self.write_access(f, "gather", access, Some(*x), true),
            Inst::Store(access, x) => {
                let vector = self.insts.get(x.index()).is_some_and(|(_, ty)| ty.vector);
                self.write_access(f, "store", access, Some(*x), vector)
            }
            Inst::Call(Callee::Function(number), xs) => {
                write!(f, "call #{number}{}", List(xs.iter()))
            }
            Inst::Call(Callee::Host { name, .. }, xs) => {
                write!(f, "call @{name}{}", List(xs.iter()))
            }
            Inst::Call(Callee::Rare(function), xs) => {
                write!(f, "call @{}{}", function.name(), List(xs.iter()))
            }
            Inst::Gpu(GpuInst::FromThread(x, bits)) => write!(f, "from_thread {x}, {bits}"),
            Inst::Gpu(GpuInst::Mma(factors, xs)) => {
                write!(f, "mma.{}{}", Name(factors), List(xs.iter()))
            }
            Inst::Gpu(GpuInst::Fragment(x, is_transposed)) => {
                write!(f, "fragment {x}{}", if *is_transposed { ", transposed" } else { "" })
            }
            Inst::Gpu(GpuInst::InAnyThread(x)) => write!(f, "in_any_thread {x}"),
            Inst::Gpu(GpuInst::IsFlagSet(address)) => write!(f, "is_flag_set {address}"),
            Inst::Gpu(inst) => write!(f, "{}", Name(inst)),
            Inst::Loop => f.write_str("loop"),
            Inst::Carried(x) => write!(f, "carried {x}"),
            Inst::ExitUnless(x) => write!(f, "exit_unless {x}"),
            Inst::Repeat(xs) => write!(f, "repeat{}", List(xs.iter())),
            Inst::If(x) => write!(f, "if {x}"),
            Inst::Else(xs) => write!(f, "else{}", List(xs.iter())),
            Inst::EndIf(xs) => write!(f, "end_if{}", List(xs.iter())),
            Inst::Merged => f.write_str("merged"),
            Inst::ReturnIfFailed(x) => write!(f, "return_if_failed {x}"),
        }
    }

    fn write_access(
        &self,
        f: &mut Formatter<'_>,
        verb: &str,
        access: &Access,
        operand: Option<Value>,
        vector: bool,
    ) -> fmt::Result {
        write!(f, "{verb}.{} {}", Name(access.storage), access.address)?;
        if let Some(operand) = operand {
            write!(f, ", {operand}")?;
        }
        if vector && usize::from(access.lanes) < self.lanes {
            write!(f, " mask={}", access.lanes)?;
        }
        Ok(())
    }
}

/// The name of a variant, in snake case.
struct Name<T>(T);

impl<T: Debug> Display for Name<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (position, letter) in format!("{:?}", self.0).char_indices() {
            if position > 0 && letter.is_ascii_uppercase() {
                f.write_char('_')?;
            }
            f.write_char(letter.to_ascii_lowercase())?;
        }
        Ok(())
    }
}

struct Number(Scalar, u64);

impl Display for Number {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self(Scalar::Bool, bits) => write!(f, "{}", bits != 0),
            Self(Scalar::F32, bits) => write!(f, "{:?}", f32::from_bits(bits as u32)),
            Self(Scalar::F64, bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Self(integer, bits) => write!(f, "{}", integer.signed(bits)),
        }
    }
}

/// Items between commas, after a space if there are any.
struct List<I>(I);

impl<I: Iterator<Item: Display> + Clone> Display for List<I> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut items = self.0.clone().enumerate();
        items.try_for_each(|(index, item)| write!(f, "{} {item}", if index > 0 { "," } else { "" }))
    }
}
