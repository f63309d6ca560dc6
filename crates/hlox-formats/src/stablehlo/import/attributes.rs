//! Attributes by name, as the Rust types that ops want.

use hlox_ir::{Axes, Diagnostic, Shape, Span};
use smallvec::SmallVec;

use crate::stablehlo::Result;
use crate::stablehlo::program::{Attribute, Integers, Operation, TypeId};

/// The longest list that an op can use: a pair for each axis.
pub const MAX_LIST: usize = 2 * Shape::MAX_RANK;

/// The attributes of an operation, or the fields of one of them.
#[derive(Clone, Copy)]
pub struct Attributes<'p> {
    fields: &'p [(&'p str, Attribute<'p>)],
    op_name: &'p str,
    span: Span,
}

/// A type that some attributes can be read as.
pub trait FromAttribute<'p>: Sized {
    /// What those are called in messages.
    const EXPECTED: &'static str;

    /// The attribute as this type, if it is one of them.
    fn read(attribute: &'p Attribute<'p>) -> Option<Self>;
}

impl<'p> Attributes<'p> {
    /// Those of an operation.
    pub fn of(operation: &'p Operation<'p>) -> Self {
        Self { fields: &operation.attributes, op_name: operation.name, span: operation.span }
    }

    /// The fields of a record in the same operation.
    pub fn with_fields(self, fields: &'p [(&'p str, Attribute<'p>)]) -> Self {
        Self { fields, ..self }
    }

    /// An attribute that may be absent.
    pub fn optional<T: FromAttribute<'p>>(self, key: &str) -> Result<Option<T>> {
        match self.fields.iter().find(|(name, _)| *name == key) {
            None => Ok(None),
            Some((_, Attribute::Refused(error))) => Err(error.clone()),
            Some((_, attribute)) => {
                T::read(attribute).map(Some).ok_or_else(|| self.wrong(key, T::EXPECTED))
            }
        }
    }

    /// An attribute that must be there.
    pub fn required<T: FromAttribute<'p>>(self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| {
            let message = format!("`{}` is missing the attribute `{key}`", self.op_name);
            Diagnostic::invalid(message).at(self.span)
        })
    }

    /// An attribute that is zero, false or empty when absent.
    pub fn or_default<T: FromAttribute<'p> + Default>(self, key: &str) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or_default())
    }

    /// A member of an enumeration.
    pub fn member<T>(self, key: &str, from_name: impl Fn(&str) -> Option<T>) -> Result<T> {
        let name = self.required(key)?;
        from_name(name).ok_or_else(|| self.wrong(key, &format!("a known value, but is `{name}`")))
    }

    /// The fields of a structure.
    pub fn record(self, key: &str) -> Result<Self> {
        self.fields_of(key, self.required(key)?)
    }

    /// The members of a list of structures or of lists, which is empty when absent.
    pub fn items(self, key: &str) -> Result<&'p [Attribute<'p>]> {
        match self.optional::<&Attribute>(key)? {
            None => Ok(&[]),
            Some(Attribute::Integers(none)) if none.is_empty() => Ok(&[]),
            Some(Attribute::List(items)) => Ok(items),
            Some(_) => Err(self.wrong(key, "a list")),
        }
    }

    /// The fields of a structure that was found under `key`.
    pub fn fields_of(self, key: &str, structure: &'p Attribute<'p>) -> Result<Self> {
        match structure {
            Attribute::Record(fields) => Ok(self.with_fields(fields)),
            _ => Err(self.wrong(key, "a structure")),
        }
    }

    /// A list of a known length, whose entries are all `default` when it is absent or empty.
    pub fn list<T: Copy>(self, key: &str, length: usize, default: T) -> Result<SmallVec<[T; 4]>>
    where
        SmallVec<[T; 4]>: FromAttribute<'p>,
    {
        match self.or_default::<SmallVec<[T; 4]>>(key)? {
            list if list.len() == length => Ok(list),
            list if list.is_empty() => Ok(smallvec::smallvec![default; length]),
            _ => Err(self.wrong(key, &format!("a list of {length} numbers"))),
        }
    }

    /// The error for an attribute that is not what it must be.
    pub fn wrong(self, key: &str, expected: &str) -> Diagnostic {
        Diagnostic::invalid(format!("`{key}` of `{}` must be {expected}", self.op_name))
            .at(self.span)
    }
}

macro_rules! from_attribute {
    ($($type:ty, $expected:literal, $pattern:pat => $value:expr;)*) => {$(
        impl<'p> FromAttribute<'p> for $type {
            const EXPECTED: &'static str = $expected;

            fn read(attribute: &'p Attribute<'p>) -> Option<Self> {
                match attribute {
                    $pattern => $value,
                    #[allow(unreachable_patterns, reason = "some types read any attribute")]
                    _ => None,
                }
            }
        }
    )*};
}

from_attribute! {
    &'p Attribute<'p>, "an attribute", any => Some(any);
    &'p str, "a name", Attribute::Name(name) => Some(name);
    &'p [TypeId], "a function type", Attribute::Signature(results) => Some(results);
    bool, "true or false", &Attribute::Integer(value @ (0 | 1)) => Some(value == 1);
    f64, "a floating-point number", &Attribute::Float(value) => Some(value);
    i64, "a whole number", &Attribute::Integer(value) => value.try_into().ok();
    u32, "a small number that is not negative", &Attribute::Integer(value) => value.try_into().ok();
    u64, "a number that is not negative", &Attribute::Integer(value) => value.try_into().ok();
    usize, "a number that is not negative", &Attribute::Integer(value) => value.try_into().ok();
    Integers, "a list of whole numbers", any => integers(any);
    Axes, "a list of numbers that are not negative", any => sizes(&integers(any)?);
}

/// The numbers in a list of any nesting, in row-major order.
fn integers(attribute: &Attribute<'_>) -> Option<Integers> {
    match attribute {
        Attribute::Integers(integers) => Some(integers.clone()),
        Attribute::List(rows) => rows.iter().try_fold(Integers::new(), |mut all, row| {
            all.extend(integers(row)?);
            Some(all)
        }),
        Attribute::Dense(elements) if elements.shape.count() <= MAX_LIST => {
            literal_integers(&elements.literal, elements.shape.count())
        }
        _ => None,
    }
}

/// The first `count` elements of an array of integers, which repeats if it is a scalar.
pub fn literal_integers(literal: &hlox_ir::Literal, count: usize) -> Option<Integers> {
    let step = literal.shape().rank().min(1);
    (0..count).map(|index| literal.integer_at(index * step)?.try_into().ok()).collect()
}

/// The numbers as sizes, if none is negative.
pub fn sizes(integers: &[i64]) -> Option<Axes> {
    integers.iter().map(|&integer| integer.try_into().ok()).collect()
}
