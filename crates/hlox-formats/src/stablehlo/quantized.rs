//! Quantized types: integers that stand for `(integer - zero point) * scale`.
//!
//! To the rest of the reader, such a tensor has its storage type.

use hlox_ir::{Diagnostic, ElementKind, ElementType};

use super::Result;
use super::program::{Program, Type, TypeId};
use crate::grammar::mlir_types::element_type;

const PREFIX: &str = "!quant.uniform<";

/// What the integers of a tensor mean.
#[derive(Clone, Debug)]
pub struct Quantization {
    pub storage: ElementType,
    pub expressed: ElementType,
    /// The least and the greatest integer.
    pub range: [i64; 2],
    /// The axis with a scale and a zero point for each index, unless all share one.
    pub axis: Option<usize>,
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
}

impl Quantization {
    /// The storage type with so many bits.
    pub fn storage(bits: u32, is_signed: bool) -> Result<ElementType> {
        let name = format!("{}{bits}", if is_signed { "i" } else { "ui" });
        let refusal = || Diagnostic::unsupported(format!("quantized `{name}` is not supported"));
        element_type(&name).ok().filter(|_| (2..=32).contains(&bits)).ok_or_else(refusal)
    }

    /// Takes the quantized element type out of a type's spelling, and leaves its storage type.
    pub fn split(spelling: &str) -> Result<Option<(String, Self)>> {
        let Some((before, rest)) = spelling.split_once(PREFIX) else { return Ok(None) };
        let malformed =
            || Diagnostic::invalid("expected a type such as `!quant.uniform<i8:f32, 0.1:-30>`");
        let (types, rest) = rest.split_once(',').ok_or_else(malformed)?;
        let (parameters, after) = rest.split_once('>').ok_or_else(malformed)?;
        if types.contains('{') {
            return Err(Diagnostic::unsupported("quantization by blocks is not supported"));
        }
        let words = Vec::from_iter(
            types.split([':', '<', '>']).map(str::trim).filter(|word| !word.is_empty()),
        );
        let (name, words) = words.split_first().ok_or_else(malformed)?;
        let bits = name.trim_start_matches(['s', 'u', 'i']).parse();
        let bits = bits
            .map_err(|_| Diagnostic::unsupported(format!("quantized `{name}` is not supported")))?;
        let storage = Self::storage(bits, !name.starts_with('u'))?;
        let integer = |word: &str| word.trim().parse::<i64>().map_err(|_| malformed());
        let (range, words) = match words {
            [low, high, rest @ ..] if types.contains('<') => {
                ([integer(low)?, integer(high)?], rest)
            }
            _ => (whole_range(storage), words),
        };
        let (expressed, axis) = match words {
            [expressed] => (expressed, None),
            [expressed, axis] => (expressed, Some(axis.parse().map_err(|_| malformed())?)),
            _ => return Err(malformed()),
        };
        let pair = |pair: &str| {
            let (scale, zero_point) = pair.split_once(':').unwrap_or((pair, "0"));
            let scale = match scale.trim().strip_prefix("0x") {
                Some(bits) => u64::from_str_radix(bits, 16).ok().map(f64::from_bits),
                None => scale.trim().parse().ok(),
            };
            Ok((scale.ok_or_else(malformed)?, integer(zero_point)?))
        };
        let pairs = parameters.trim().trim_matches(['{', '}']).split(',');
        let (scales, zero_points) = pairs.map(pair).collect::<Result<_>>()?;
        let own =
            Self { storage, expressed: element_type(expressed)?, range, axis, scales, zero_points };
        let prefix = if storage.kind() == ElementKind::Signed { "i" } else { "ui" };
        Ok(Some((format!("{before}{prefix}{bits}{after}"), own)))
    }

    /// Whether an integer means the same in both, along whichever axis.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.storage, self.expressed, &self.scales, &self.zero_points)
            == (other.storage, other.expressed, &other.scales, &other.zero_points)
    }

    /// The specification's constraints on quantized types.
    fn check(&self, declared: &Type) -> Result<()> {
        let ([low, high], [least, greatest]) = (self.range, whole_range(self.storage));
        let count = match (self.axis, declared) {
            (None, _) => Some(1),
            (Some(axis), Type::Tensor(shape) | Type::Bounded(shape, _)) => {
                shape.dims().get(axis).copied()
            }
            (Some(axis), Type::Unbounded(open)) => {
                (axis < open.rank()).then_some(self.scales.len())
            }
            _ => None,
        };
        let fault = match () {
            _ if !self.expressed.is_float() => "must express a floating-point type",
            _ if low < least || high > greatest || low >= high => {
                "has a range that its storage cannot hold"
            }
            _ if count != Some(self.scales.len()) || count != Some(self.zero_points.len()) => {
                "must have one scale and zero point, or one for each index of its axis"
            }
            _ if !self.scales.iter().all(|scale| scale.is_finite() && *scale > 0.0) => {
                "must have positive scales"
            }
            _ if !self.zero_points.iter().all(|own| (least..=greatest).contains(own)) => {
                "has a zero point that its storage cannot hold"
            }
            _ => return Ok(()),
        };
        Err(Diagnostic::invalid(format!("a quantized type {fault}")))
    }
}

fn whole_range(storage: ElementType) -> [i64; 2] {
    let least = if storage.kind() == ElementKind::Signed { -1 << (storage.bits() - 1) } else { 0 };
    [least, least + (1 << storage.bits()) - 1]
}

impl Program<'_> {
    /// Adds a type that may be quantized.
    pub fn new_quantized_type(
        &mut self,
        new: Type,
        quantization: Option<Quantization>,
    ) -> Result<TypeId> {
        let own = quantization.filter(|_| !matches!(new, Type::Refused(_)));
        own.iter().try_for_each(|own| own.check(&new))?;
        let id = self.new_type(new);
        self.quantizations.extend(own.map(|own| (id.0, own)));
        Ok(id)
    }

    pub fn quantization(&self, id: TypeId) -> Option<&Quantization> {
        self.quantizations.get(&id.0)
    }
}
