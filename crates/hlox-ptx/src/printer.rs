//! The walk over a function, and where each value is.

use std::fmt::{self, Display, Formatter, Write};

use hlox_kernel::{Function, Inst, Scalar, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::addresses::{Known, analyse};
use crate::control::Scope;

/// Adds one statement.
macro_rules! emit {
    ($printer:expr, $($text:tt)*) => { $printer.statement(format_args!($($text)*)) };
}
pub(crate) use emit;

/// The prefix and the type of each class of register. Floats live in those for bits.
const CLASSES: [(&str, &str); 3] = [("%p", "pred"), ("%r", "b32"), ("%d", "b64")];

/// One lane of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    /// The number of a class, and that of a register in it.
    Register(usize, u32),
    Immediate(Scalar, u64),
}

pub type Lanes = SmallVec<[Operand; 4]>;

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Register(class, number) => write!(f, "{}{number}", CLASSES[class].0),
            Self::Immediate(Scalar::F32, bits) => write!(f, "0f{bits:08X}"),
            Self::Immediate(Scalar::F64, bits) => write!(f, "0d{bits:016X}"),
            Self::Immediate(_, bits @ ..=0xFFFF) => write!(f, "{bits}"),
            Self::Immediate(_, bits) => write!(f, "0x{bits:X}"),
        }
    }
}

/// Several operands as one, as in `{%r1, %r2}`.
pub fn braced(operands: &[Operand]) -> String {
    match operands {
        [only] => only.to_string(),
        _ => format!("{{{}}}", Vec::from_iter(operands.iter().map(Operand::to_string)).join(", ")),
    }
}

/// A type's name in an instruction that only moves it.
pub fn moved(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Bool => "pred",
        Scalar::I32 => "b32",
        Scalar::I64 => "b64",
        Scalar::F32 => "f32",
        Scalar::F64 => "f64",
    }
}

/// A function on its way to text.
pub struct Printer<'a> {
    pub function: &'a Function,
    pub is_kernel: bool,
    pub flushes: bool,
    pub known: Vec<Known>,
    pub scopes: Vec<Scope>,
    /// The registers of the `Carried` or `Merged` values that come next, the last first.
    pub received: Vec<Lanes>,
    /// Sums of a base and a scaled index, since the latest label.
    pub sums: FxHashMap<(Value, Value, u8), Operand>,
    values: Vec<Lanes>,
    counts: [u32; 3],
    text: String,
}

impl<'a> Printer<'a> {
    pub fn new(function: &'a Function, is_kernel: bool, flushes: bool) -> Self {
        Self {
            function,
            is_kernel,
            flushes,
            known: analyse(function),
            scopes: Vec::new(),
            received: Vec::new(),
            sums: FxHashMap::default(),
            values: Vec::with_capacity(function.insts.len()),
            counts: [0; 3],
            text: String::new(),
        }
    }

    /// The declarations and the statements, in braces.
    pub fn body(mut self) -> String {
        for (position, (inst, ty)) in self.function.insts.iter().enumerate() {
            let lanes = self.inst(position, inst, *ty);
            self.values.push(lanes);
        }
        let mut head = "{\n  .reg .b16 %h<1>;\n".to_owned();
        for ((prefix, ty), count) in CLASSES.into_iter().zip(self.counts) {
            _ = writeln!(head, "  .reg .{ty} {prefix}<{}>;", count.max(1));
        }
        if self.function.stack_bytes > 0 {
            _ = writeln!(head, "  .shared .align 64 .b8 block[{}];", self.function.stack_bytes);
        }
        head + &self.text + "  ret;\n}\n"
    }

    fn inst(&mut self, position: usize, inst: &Inst, ty: Type) -> Lanes {
        let count = self.lane_count(ty);
        match *inst {
            Inst::Parameter(_) if self.is_kernel => Lanes::new(),
            Inst::Parameter(number) => {
                smallvec![self.compute(ty.scalar, "mov.b64", format_args!("%a{number}"))]
            }
            Inst::Constant(bits) => smallvec![self.constant(ty.scalar, bits); count],
            Inst::Lanes(ref lanes) => {
                lanes.iter().map(|&bits| self.constant(ty.scalar, bits)).collect()
            }
            Inst::Stack(offset) => {
                let start = self.compute(Scalar::I64, "mov.u64", format_args!("block"));
                smallvec![self.compute(Scalar::I64, "add.s64", format_args!("{start}, {offset}"))]
            }

            Inst::Splat(x) => smallvec![self.lane(x, 0); count],
            Inst::Extract(x, lane) => smallvec![self.lane(x, lane.into())],
            Inst::Insert(vector, at, x) => {
                let mut lanes = self.lanes(vector);
                lanes[usize::from(at)] = self.lane(x, 0);
                lanes
            }
            Inst::Shuffle(x, y, ref pattern) => {
                let both = [self.lanes(x), self.lanes(y)].concat();
                pattern.iter().map(|&source| both[usize::from(source)]).collect()
            }
            Inst::Any(x) => {
                let lanes = self.lanes(x).into_iter();
                Lanes::from_iter(
                    lanes.reduce(|x, y| {
                        self.compute(Scalar::Bool, "or.pred", format_args!("{x}, {y}"))
                    }),
                )
            }
            Inst::Unary(..)
            | Inst::Binary(..)
            | Inst::Fma(..)
            | Inst::Compare(..)
            | Inst::Select(..)
            | Inst::Convert(..) => {
                (0..count).map(|lane| self.lanewise(inst, ty.scalar, lane)).collect()
            }

            Inst::Load(access) => self.load(access, count),
            Inst::Gather(access, indices) => self.gather(access, indices),
            Inst::Store(access, x) => self.store(access, x),
            Inst::Gpu(inst) => self.across_threads(inst, ty),
            Inst::GroupFma(..) | Inst::Lookup(..) | Inst::Narrow(..) | Inst::Prefetch(_) => {
                unreachable!("no schedule for a GPU has {inst:?}")
            }
            _ => self.control(position, inst),
        }
    }

    pub fn lane_count(&self, ty: Type) -> usize {
        if ty.vector { self.function.lanes } else { 1 }
    }

    pub fn scalar_of(&self, value: Value) -> Scalar {
        self.function.insts[value.index()].1.scalar
    }

    pub fn lanes(&self, value: Value) -> Lanes {
        self.values[value.index()].clone()
    }

    pub fn lane(&self, value: Value, lane: usize) -> Operand {
        self.values[value.index()][lane]
    }

    /// A lane for an instruction that takes no immediate.
    pub fn in_register(&mut self, value: Value, lane: usize) -> Operand {
        match self.lane(value, lane) {
            bits @ Operand::Immediate(scalar, _) => self.copy_of(scalar, bits),
            register => register,
        }
    }

    pub fn copy_of(&mut self, scalar: Scalar, x: Operand) -> Operand {
        self.compute(scalar, format_args!("mov.{}", moved(scalar)), format_args!("{x}"))
    }

    /// A guard must be a register, so booleans always are.
    fn constant(&mut self, scalar: Scalar, bits: u64) -> Operand {
        let immediate = Operand::Immediate(scalar, bits);
        if scalar == Scalar::Bool { self.copy_of(scalar, immediate) } else { immediate }
    }

    pub fn register(&mut self, scalar: Scalar) -> Operand {
        let class = if scalar == Scalar::Bool { 0 } else { scalar.bytes() / 4 };
        self.counts[class] += 1;
        Operand::Register(class, self.counts[class] - 1)
    }

    /// Adds an instruction whose result is a new register.
    pub fn compute(
        &mut self,
        scalar: Scalar,
        name: impl Display,
        operands: fmt::Arguments,
    ) -> Operand {
        let result = self.register(scalar);
        emit!(self, "{name} {result}, {operands}");
        result
    }

    pub fn statement(&mut self, text: fmt::Arguments) {
        _ = writeln!(self.text, "  {text};");
    }

    pub fn label(&mut self, name: fmt::Arguments) {
        self.sums.clear();
        _ = writeln!(self.text, "{name}:");
    }
}
