//! A program as MLIR's generic form sees it: the seam between a syntax and the import.
//!
//! Attributes have the names of the generic form, whichever form was read.

use hlox_ir::{Axes, AxisRef, Config, Diagnostic, Mesh, Shape, Span};
use smallvec::SmallVec;

use super::kind::OpKind;
use super::quantized::Quantization;
use super::unbounded::Unbounded;
use crate::grammar::dense::Elements;

/// A position in [`Program::types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(pub u32);

/// A result or a block argument. A region's own values are numbered after all that it can capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub u32);

/// Consecutive values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Values {
    /// The first one's number.
    pub first: u32,
    /// How many there are.
    pub count: u32,
}

impl Values {
    /// Each value in turn.
    pub fn iter(self) -> impl ExactSizeIterator<Item = ValueId> + Clone {
        (self.first..self.first + self.count).map(ValueId)
    }
}

/// A short list of types.
pub type Types = SmallVec<[TypeId; 4]>;

/// A short list of whole numbers.
pub type Integers = SmallVec<[i64; 4]>;

/// Attributes by name.
pub type Fields<'a> = Vec<(&'a str, Attribute<'a>)>;

/// The type of a value.
#[derive(Debug)]
pub enum Type {
    /// An array.
    Tensor(Shape),
    /// An array that has some of its sizes only once the program is specialised.
    Unbounded(Unbounded),
    /// An array at its bounds, and the axes whose real sizes only a run knows.
    Bounded(Shape, Axes),
    /// A tuple.
    Tuple(Types),
    /// A token, which holds no array.
    Token,
    /// A type that hlox lacks. The error is raised only if something needs it.
    Refused(Diagnostic),
}

/// A value that is known before the program runs.
#[derive(Debug)]
pub enum Attribute<'a> {
    /// A whole number. Booleans are 0 and 1, and a unit attribute is 1.
    Integer(i128),
    /// A real number.
    Float(f64),
    /// A string, a symbol or a member of an enumeration.
    Name(&'a str),
    /// A flat list of whole numbers or booleans.
    Integers(Integers),
    /// Any other list.
    List(Vec<Attribute<'a>>),
    /// A dictionary or a structure.
    Record(Fields<'a>),
    /// An array.
    Dense(Box<Elements>),
    /// An array of this type, whose bytes are in [`Program::resources`].
    Resource(TypeId, &'a str),
    /// A `backend_config` that is a dictionary.
    Config(Config),
    /// A `backend_config` that is a string.
    Bytes(Vec<u8>),
    /// A mesh of devices.
    Mesh(Box<Mesh>),
    /// An axis of one.
    Axis(Box<AxisRef>),
    /// The result types of a function.
    Signature(Types),
    /// An array whose type hlox lacks.
    Refused(Diagnostic),
    /// Anything that has no bearing on results.
    Opaque,
}

impl Attribute<'_> {
    /// The ids in an array of devices, in row-major order. Negative ones are only padding.
    pub fn device_ids(&self) -> Result<Vec<usize>, Diagnostic> {
        Ok(self.device_lists()?.concat())
    }

    /// The same, row by row.
    pub fn device_lists(&self) -> Result<Vec<Vec<usize>>, Diagnostic> {
        const MAX_ENTRIES: usize = 1 << 22;
        let wrong = || Diagnostic::invalid("expected an array of the ids of devices");
        let Self::Dense(table) = self else { return Err(wrong()) };
        if table.shape.count() > MAX_ENTRIES || !table.shape.element().is_integer() {
            return Err(wrong());
        }
        let (ids, width) = (table.in_full()?, table.shape.dims().last().copied().unwrap_or(1));
        let id = |at: usize| ids.integer_at(at)?.try_into().ok();
        let starts = (0..table.shape.count()).step_by(width.max(1));
        Ok(starts.map(|start| (start..start + width).filter_map(id).collect()).collect())
    }
}

/// One application of an op.
#[derive(Debug)]
pub struct Operation<'a> {
    /// What it does.
    pub kind: OpKind,
    /// Its name as written, for messages.
    pub name: &'a str,
    /// Where that name stands.
    pub span: Span,
    /// Where its location is: an offset in text, or the number of an attribute in bytecode.
    pub location: Option<u32>,
    /// What it reads.
    pub operands: SmallVec<[ValueId; 4]>,
    /// What it defines.
    pub results: Values,
    /// Its attributes and properties.
    pub attributes: Fields<'a>,
    /// The code nested in it.
    pub regions: Vec<Region<'a>>,
}

impl<'a> Operation<'a> {
    /// An operation with nothing in it yet.
    pub fn new(kind: OpKind, name: &'a str, span: Span) -> Self {
        let (operands, results, attributes, regions) = Default::default();
        Self { kind, name, span, location: None, operands, results, attributes, regions }
    }

    /// Calls `visit` on each operation nested in this one.
    pub fn walk<'p>(&'p self, visit: &mut impl FnMut(&'p Self)) {
        self.regions.iter().for_each(|region| region.walk(visit));
    }
}

/// A region, which in StableHLO is a single block.
#[derive(Debug)]
pub struct Region<'a> {
    /// The block's arguments. Any value before the first of them is captured from outside.
    pub arguments: Values,
    /// The operations, in order.
    pub operations: Vec<Operation<'a>>,
}

impl<'a> Region<'a> {
    /// Calls `visit` on each operation in the region, at any depth.
    pub fn walk<'p>(&'p self, visit: &mut impl FnMut(&'p Operation<'a>)) {
        for operation in &self.operations {
            visit(operation);
            operation.walk(visit);
        }
    }
}

/// Everything that was read.
#[derive(Debug, Default)]
pub struct Program<'a> {
    /// The outermost operations: modules or functions.
    pub operations: Vec<Operation<'a>>,
    /// The types that it mentions.
    pub types: Vec<Type>,
    /// What the integers of those that are quantized mean, by their numbers.
    pub quantizations: rustc_hash::FxHashMap<u32, Quantization>,
    /// The declared type of each value.
    pub value_types: Vec<TypeId>,
    /// The bytes of each `dense_resource`, by name.
    pub resources: rustc_hash::FxHashMap<&'a str, Vec<u8>>,
    /// For each symbol whose definition has an op that hlox lacks, why it was left out.
    pub passed_over: rustc_hash::FxHashMap<&'a str, Diagnostic>,
    /// Why the first op of the kind [`OpKind::Refused`] is refused.
    pub refusal: Option<Diagnostic>,
}

impl Program<'_> {
    /// Adds a type.
    pub fn new_type(&mut self, new: Type) -> TypeId {
        self.types.push(new);
        TypeId(self.types.len() as u32 - 1)
    }

    /// Adds a value of each type.
    pub fn new_values(&mut self, types: impl ExactSizeIterator<Item = TypeId>) -> Values {
        let values = Values { first: self.value_types.len() as u32, count: types.len() as u32 };
        self.value_types.extend(types);
        values
    }

    /// The type behind an id.
    pub fn get(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }

    /// A value's declared type.
    pub fn type_of(&self, value: ValueId) -> TypeId {
        self.value_types[value.0 as usize]
    }

    /// The shape of a type that must be an array.
    pub fn tensor(&self, id: TypeId) -> Result<&Shape, Diagnostic> {
        match self.get(id) {
            Type::Tensor(shape) | Type::Bounded(shape, _) => Ok(shape),
            Type::Unbounded(open) => Err(open.unknown()),
            Type::Tuple(_) | Type::Token => {
                Err(Diagnostic::invalid("expected a tensor, not a tuple or a token"))
            }
            Type::Refused(error) => Err(error.clone()),
        }
    }

    /// The arrays in some types, with tuples flattened.
    pub fn leaves(
        &self,
        types: impl IntoIterator<Item = TypeId>,
    ) -> Result<SmallVec<[&Shape; 4]>, Diagnostic> {
        let mut leaves = SmallVec::new();
        types.into_iter().try_for_each(|id| self.push_leaves(id, &mut leaves))?;
        Ok(leaves)
    }

    fn push_leaves<'p>(
        &'p self,
        id: TypeId,
        leaves: &mut SmallVec<[&'p Shape; 4]>,
    ) -> Result<(), Diagnostic> {
        match self.get(id) {
            Type::Tuple(members) => members.iter().try_for_each(|&m| self.push_leaves(m, leaves)),
            Type::Token => Ok(()),
            _ => self.tensor(id).map(|shape| leaves.push(shape)),
        }
    }

    /// Whether two types are the same, however they were spelled.
    pub fn same_type(&self, left: TypeId, right: TypeId) -> bool {
        left == right
            || match (self.get(left), self.get(right)) {
                (Type::Tensor(left), Type::Tensor(right)) => left == right,
                (Type::Unbounded(left), Type::Unbounded(right)) => left == right,
                (Type::Bounded(left, a), Type::Bounded(right, b)) => (left, a) == (right, b),
                (Type::Tuple(left), Type::Tuple(right)) => {
                    left.len() == right.len()
                        && left.iter().zip(right).all(|(&l, &r)| self.same_type(l, r))
                }
                (Type::Token, Type::Token) => true,
                // Using either is an error, and that one names the cause.
                (Type::Refused(_), _) | (_, Type::Refused(_)) => true,
                _ => false,
            }
    }

    /// A type as messages print it.
    pub fn describe(&self, id: TypeId) -> String {
        match self.get(id) {
            Type::Tensor(shape) => shape.to_string(),
            Type::Unbounded(open) => open.to_string(),
            Type::Bounded(shape, axes) => shape.with_bounded(axes).to_string(),
            Type::Tuple(members) => {
                let members: Vec<_> = members.iter().map(|&id| self.describe(id)).collect();
                format!("({})", members.join(", "))
            }
            Type::Token => "a token".into(),
            Type::Refused(_) => "an unsupported type".into(),
        }
    }
}
