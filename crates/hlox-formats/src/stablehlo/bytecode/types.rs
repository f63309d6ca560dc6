//! Types, in VHLO's encoding and in MLIR's own. Each is decoded once.

use std::borrow::Cow;

use hlox_ir::{Diagnostic, DiagnosticKind, ElementType};

use super::stream::{Stream, corrupt, lookup};
use super::tables::Encoding::{Builtin, Quant, Stablehlo, Text, Vhlo};
use super::{Reader, too_new};
use crate::grammar::mlir_types::element_type;
use crate::stablehlo::program::{Integers, Type, TypeId, Types};
use crate::stablehlo::quantized::Quantization;
use crate::stablehlo::{MAX_MLIR_NESTING, Result, syntax, too_deep};

type Declared = (Type, Option<Quantization>);

/// A type that has been decoded.
#[derive(Clone, Copy)]
pub struct KnownType {
    id: TypeId,
    /// How many types it holds at any depth, itself included.
    size: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    /// The type of a value.
    #[inline]
    pub(super) fn type_id(&mut self, number: usize) -> Result<TypeId> {
        self.known_type(number).map(|known| known.id)
    }

    /// The results of a function's type, if that is what this is.
    pub(super) fn function_results(&mut self, number: usize) -> Result<Option<Types>> {
        let (encoding, mut stream) = *lookup(&self.tables.types, number, "type")?;
        if encoding != Vhlo || stream.number()? != 8 {
            return Ok(None);
        }
        self.spend(stream.0.len())?;
        stream.list::<_, ()>(|stream| stream.number().map(drop))?;
        stream.list(|stream| self.type_id(stream.number()?)).map(Some)
    }

    /// The type of a number.
    pub(super) fn element(&self, number: usize) -> Result<ElementType> {
        let (encoding, mut stream) = *lookup(&self.tables.types, number, "type")?;
        if !matches!((encoding, stream.number()?), (Vhlo, 1) | (Builtin, 9)) {
            return element_type(&self.scalar_name(number)?);
        }
        element_type(&format!("complex<{}>", self.scalar_name(stream.number()?)?))
    }

    fn known_type(&mut self, number: usize) -> Result<KnownType> {
        if let Some(known) = *lookup(&self.types, number, "type")? {
            return Ok(known);
        }
        let mut members = Vec::new();
        let (new, quantization) = match self.nested(|reader| reader.new_type(number, &mut members))
        {
            Err(error) if error.kind == DiagnosticKind::Unsupported => (Type::Refused(error), None),
            other => other?,
        };
        // Tuples share members, so neither their size nor their depth shows in their own bytes.
        let size = members.iter().fold(1, |size, member| member.size.saturating_add(size));
        let depth = 1 + members.iter().map(|member| member.depth).max().unwrap_or(0);
        if size > self.tables.file.len() {
            return Err(Diagnostic::limit("a tuple has more members than the file has bytes"));
        }
        if depth > MAX_MLIR_NESTING {
            return Err(too_deep());
        }
        let id = self.program.new_quantized_type(new, quantization)?;
        Ok(*self.types[number].insert(KnownType { id, size, depth }))
    }

    fn new_type(&mut self, number: usize, members: &mut Vec<KnownType>) -> Result<Declared> {
        let (encoding, mut stream) = self.tables.types[number];
        match (encoding, stream.number()?) {
            (Vhlo, 20) | (Builtin, 13) => self.tensor(stream, None),
            (Vhlo, 21) | (Builtin, 14) => {
                let encoding = stream.number()?;
                self.tensor(stream, Some(encoding))
            }
            (Vhlo, 25) | (Builtin, 18) => {
                Err(Diagnostic::unsupported("an unranked shape is not supported"))
            }
            (Vhlo, 22) | (Stablehlo, 0) => Ok((Type::Token, None)),
            // A future counts as a tuple.
            (Vhlo, 23 | 42) | (Builtin, 15) => {
                *members = stream.list(|stream| self.known_type(stream.number()?))?;
                Ok((Type::Tuple(members.iter().map(|member| member.id).collect()), None))
            }
            _ => Ok((syntax::leaf_type(&self.scalar_name(number)?)?, None)),
        }
    }

    fn tensor(&mut self, mut stream: Stream<'a>, encoding: Option<usize>) -> Result<Declared> {
        let (dims, number) = (open_sizes(&mut stream)?, stream.number()?);
        let quantization = self.quantization(number)?;
        let element =
            quantization.as_ref().map_or_else(|| self.element(number), |own| Ok(own.storage))?;
        let Some(encoding) = encoding else {
            return Ok((Type::array(element, &dims)?, quantization));
        };
        let (dialect, mut bounds) = *lookup(&self.tables.attributes, encoding, "attribute")?;
        if !matches!((dialect, bounds.number()?), (Vhlo, 18)) {
            return Err(Diagnostic::unsupported("a tensor type's encoding is not supported"));
        }
        Ok((Type::bounded(element, &dims, &open_sizes(&mut bounds)?)?, quantization))
    }

    /// What an element type says, if it is quantized.
    fn quantization(&mut self, number: usize) -> Result<Option<Quantization>> {
        let (encoding, mut stream) = *lookup(&self.tables.types, number, "type")?;
        let is_per_axis = match (encoding, stream.number()?) {
            (Vhlo, 24) | (Quant, 4) => false,
            (Vhlo, 30) | (Quant, 5) => true,
            _ => return Ok(None),
        };
        self.spend(stream.0.len())?;
        let (is_signed, storage) = (stream.number()? & 1 == 1, self.element(stream.number()?)?);
        let storage = Quantization::storage(
            if storage.is_integer() { storage.bits() } else { 0 },
            is_signed,
        )?;
        let expressed = self.element(stream.number()?)?;
        let scale = |stream: &mut Stream| Ok(f64::from_bits(stream.signed()? as u64));
        Ok(Some(if is_per_axis {
            let (axis, range) = (Some(stream.number()?), [stream.signed()?, stream.signed()?]);
            let (scales, zero_points) = (stream.list(scale)?, stream.list(Stream::signed)?);
            Quantization { storage, expressed, range, axis, scales, zero_points }
        } else {
            let (scales, zero_points) = (vec![scale(&mut stream)?], vec![stream.signed()?]);
            let range = [stream.signed()?, stream.signed()?];
            Quantization { storage, expressed, range, axis: None, scales, zero_points }
        }))
    }

    /// How MLIR's text spells a type, leaving out any parameters.
    fn scalar_name(&self, number: usize) -> Result<Cow<'a, str>> {
        let (encoding, mut stream) = *lookup(&self.tables.types, number, "type")?;
        if encoding == Text {
            // Any spelling that is longer is only quoted in a message.
            let length = stream.0.len().saturating_sub(1).min(80);
            return Ok(String::from_utf8_lossy(&stream.0[..length]));
        }
        let code = stream.number()?;
        let names: &[&str] = match (encoding, code) {
            (Builtin, 0) => {
                let bits = stream.number()?;
                let prefix = ["i", "si", "ui"].get(bits & 3);
                let prefix = prefix.ok_or_else(|| corrupt("an integer has no known sign"))?;
                return Ok(format!("{prefix}{}", bits >> 2).into());
            }
            (Builtin, _) => &BUILTIN_NAMES,
            (Vhlo, _) => &VHLO_NAMES,
            _ => &[],
        };
        let name =
            names.get(code).ok_or_else(|| too_new(format_args!("the type with code {code}")));
        name.map(|&name| name.into())
    }
}

/// VHLO's types, by code.
#[rustfmt::skip]
const VHLO_NAMES: [&str; 43] = [
    "i1", "complex", "bf16", "f16", "f32", "f64", "f8E4M3FN", "f8E5M2", "function", "index",
    "i4", "i8", "i16", "i32", "i64", "ui4", "ui8", "ui16", "ui32", "ui64",
    "tensor", "tensor", "token", "tuple", "!quant.uniform", "tensor", "!shape.witness",
    "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3B11FNUZ",
    "!quant.uniform", "i2", "ui2", "none", "tf32", "f8E4M3", "f8E3M4", "f4E2M1FN", "f6E2M3FN",
    "f6E3M2FN",
    "f8E8M0FNU", "memref", "!stablehlo.future",
];

/// MLIR's own types, by code.
#[rustfmt::skip]
const BUILTIN_NAMES: [&str; 33] = [
    "integer", "index", "function", "bf16", "f16", "f32", "f64", "f80", "f128", "complex",
    "memref", "memref", "none", "tensor", "tensor", "tuple", "memref", "memref", "tensor", "vector",
    "vector", "tf32", "f8E5M2", "f8E4M3", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ",
    "f8E3M4", "f4E2M1FN",
    "f6E2M3FN", "f6E3M2FN", "f8E8M0FNU",
];

/// A negative size is one that is left open.
fn open_sizes(stream: &mut Stream<'_>) -> Result<Vec<Option<usize>>> {
    let sizes: Integers = stream.list(Stream::signed)?;
    Ok(sizes.iter().map(|&size| size.try_into().ok()).collect())
}
