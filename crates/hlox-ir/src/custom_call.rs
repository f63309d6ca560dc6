//! Calls of functions that the host provides by name.

use std::collections::BTreeMap;

use crate::{Axes, Diagnostic, Dims, ElementType, Literal, Order, Shape};

/// A call of a registered target.
///
/// Its arrays are row-major like all others. Where the target wants another layout, readers
/// transpose around the call, and a [`Slot`] remembers which axis is which.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CustomCall {
    /// The name that the target is registered under.
    pub target: String,
    /// The attributes that the target reads.
    pub config: Config,
    /// Whether the call does more than compute its results.
    pub has_side_effect: bool,
    /// What the target takes: the operands in order, with tokens among them.
    pub operand_slots: Vec<Slot>,
    /// What the target gives: the results in order, with tokens among them.
    pub result_slots: Vec<Slot>,
    /// The results as they are stored.
    pub result_shapes: Vec<Shape>,
    /// The results that start out as an operand.
    pub aliases: Vec<Alias>,
    /// Which devices make the call, where they all hold its arrays whole.
    pub callers: Callers,
    /// How many leading axes of all its arrays, as the target sees them, it treats as a batch.
    pub batch_rank: usize,
}

/// The devices that make a call on global arrays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Callers {
    /// The first if the call has a side effect, and otherwise each.
    #[default]
    Unstated,
    /// Each of them.
    Each,
    /// The one of this number.
    Device(usize),
}

impl CustomCall {
    /// XLA's target that leaves its results as it finds them.
    pub const ALLOCATE: &str = "AllocateBuffer";
    /// The target behind `rng`.
    pub const RANDOM_STATE: &str = "hlox.random-state";
    /// Hands arrays to another device, without waiting for it. Operands: the `s32` number of that
    /// device, which is negative for none, and then the arrays.
    pub const SEND: &str = "hlox.send";
    /// The next arrays that the device of this number has sent on the same `channel`, or else zeros.
    pub const RECEIVE: &str = "hlox.recv";
    /// Operands: those of XLA's op, as `s64` if they are indices, then the `s32` numbers of the
    /// devices in the group.
    pub const RAGGED_ALL_TO_ALL: &str = "hlox.ragged-all-to-all";
    /// From the `s32` row that each step of an LU swaps with, counted from 0, to the order of the rows.
    pub const PERMUTATION: &str = "hlox.pivots-to-permutation";
    /// With a name after it, a target that gives zeros for the results that alias no operand.
    pub const STAND_IN: &str = "hlox.stand-in.";
    /// That name, for a constant whose values are not in its dump.
    pub const ELIDED: &str = "constant";

    /// A call on row-major arrays.
    pub fn row_major(target: &str, operands: &[Shape], results: Vec<Shape>) -> Self {
        let slot = |shape: &Shape| Slot::Array(Layout::row_major(shape.rank()));
        Self {
            target: target.into(),
            operand_slots: operands.iter().map(slot).collect(),
            result_slots: results.iter().map(slot).collect(),
            result_shapes: results,
            ..Self::default()
        }
    }

    /// What the call replaces, if it is a stand-in.
    pub fn stands_in_for(&self) -> Option<&str> {
        self.target.strip_prefix(Self::STAND_IN)
    }

    /// The error for a call that hlox cannot make.
    pub fn refusal(&self, reason: &str) -> Diagnostic {
        let name = self.target.escape_debug();
        Diagnostic::unsupported(format!("the custom call `{name}` is not supported: {reason}"))
            .help("to time the rest of a dump, `hlox run --stand-ins` gives zeros in its place")
    }

    /// The call that gives a state of Threefry: a key that it never gives again, and a zero.
    pub fn random_state() -> Self {
        let state = vec![Shape::new(ElementType::U64, &[2])];
        Self { has_side_effect: true, ..Self::row_major(Self::RANDOM_STATE, &[], state) }
    }

    /// The device that makes a call on global arrays for all, if one does.
    pub fn owner(&self) -> Option<usize> {
        match self.callers {
            Callers::Unstated => self.has_side_effect.then_some(0),
            Callers::Each => None,
            Callers::Device(number) => Some(number),
        }
    }

    /// The operand that a result starts out as.
    pub fn aliased_operand(&self, result: usize) -> Option<usize> {
        self.aliases.iter().find(|alias| alias.result == result).map(|alias| alias.operand)
    }

    /// The result whose memory an operand is passed in.
    pub fn aliased_result(&self, operand: usize) -> Option<usize> {
        self.aliases.iter().find(|alias| alias.operand == operand).map(|alias| alias.result)
    }

    /// The layout of each operand.
    pub fn operand_layouts(&self) -> impl Iterator<Item = &Layout> + Clone {
        self.operand_slots.iter().filter_map(Slot::layout)
    }

    /// The layout of each result.
    pub fn result_layouts(&self) -> impl Iterator<Item = &Layout> + Clone {
        self.result_slots.iter().filter_map(Slot::layout)
    }

    /// Whether the call must run, once and in its turn. Passing a token asks for that too.
    pub fn has_effect(&self) -> bool {
        let mut slots = self.operand_slots.iter().chain(&self.result_slots);
        self.has_side_effect || slots.any(|slot| *slot == Slot::Token)
    }
}

/// A place in a target's signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// A token, for which the node has no value.
    Token,
    /// The node's next operand or result.
    Array(Layout),
}

impl Slot {
    /// The layout, unless this is a token.
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Token => None,
            Self::Array(layout) => Some(layout),
        }
    }
}

/// For each axis of a stored array, the axis that it is to the target. A column-major matrix has
/// `[1, 0]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout(pub Axes);

impl Layout {
    /// The layout in which the target sees an array as it is stored.
    pub fn row_major(rank: usize) -> Self {
        Self((0..rank).collect())
    }

    /// The layout of a batch of column-major matrices.
    pub fn column_major(rank: usize) -> Self {
        let mut layout = Self::row_major(rank);
        layout.0[rank.saturating_sub(2)..].reverse();
        layout
    }

    /// Whether this names each of `rank` axes once.
    pub fn fits(&self, rank: usize) -> bool {
        self.0.len() == rank && (0..rank).all(|axis| self.0.contains(&axis))
    }

    /// The transposition from a stored array to the one that the target sees.
    pub fn inverse(&self) -> Axes {
        let mut inverse: Axes = (0..self.0.len()).collect();
        inverse.order_by_key(|&stored| self.0[stored]);
        inverse
    }

    /// The sizes that the target sees.
    pub fn logical_dims(&self, stored: &Shape) -> Dims {
        self.inverse().iter().map(|&axis| stored.dims()[axis]).collect()
    }
}

/// A result and an operand that are the same memory to the target. Tokens are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alias {
    /// The result's number.
    pub result: usize,
    /// The operand's number.
    pub operand: usize,
}

/// Attributes, sorted by name.
pub type Config = BTreeMap<String, ConfigValue>;

/// An attribute of a custom call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConfigValue {
    /// A scalar, or an array of rank 1, of one of [`ConfigValue::TYPES`].
    Numbers(Literal),
    /// Any bytes.
    String(Vec<u8>),
    /// More attributes.
    Dictionary(Config),
}

impl ConfigValue {
    /// The types that numbers may have, with their names in MLIR.
    pub const TYPES: [(ElementType, &str); 11] = [
        (ElementType::Pred, "i1"),
        (ElementType::S8, "i8"),
        (ElementType::S16, "i16"),
        (ElementType::S32, "i32"),
        (ElementType::S64, "i64"),
        (ElementType::U8, "ui8"),
        (ElementType::U16, "ui16"),
        (ElementType::U32, "ui32"),
        (ElementType::U64, "ui64"),
        (ElementType::F32, "f32"),
        (ElementType::F64, "f64"),
    ];

    /// The name in MLIR of a type that numbers may have.
    pub fn type_name(element: ElementType) -> Option<&'static str> {
        Self::TYPES.iter().find(|(known, _)| *known == element).map(|&(_, name)| name)
    }

    /// The value of an integer or a boolean.
    pub fn integer(&self) -> Option<i128> {
        match self {
            Self::Numbers(literal) if literal.shape().rank() == 0 => literal.integer_at(0),
            _ => None,
        }
    }

    /// An attribute that is the code of one of some letters, as LAPACK's options are.
    pub fn letter(config: &Config, key: &str, choices: &str) -> Result<char, Diagnostic> {
        let code = config.get(key).and_then(Self::integer);
        choices.chars().find(|&letter| code == Some(letter as i128)).ok_or_else(|| {
            Diagnostic::invalid(format!("`{key}` must be the code of one of the letters {choices}"))
        })
    }
}
