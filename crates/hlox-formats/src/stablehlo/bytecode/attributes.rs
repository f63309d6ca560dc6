//! Attributes. Only those that the import may look at are decoded.

use hlox_ir::{Diagnostic, DiagnosticKind, ElementKind, ElementType, Shape};

use super::Reader;
use super::ops::{self, OpInfo, SKIPPED};
use super::stream::{Stream, corrupt, lookup};
use super::tables::Encoding::{Builtin, Sdy, Text, Vhlo};
use crate::grammar::dense::{Elements, literal_from_bytes};
use crate::stablehlo::Result;
use crate::stablehlo::kind::OpKind;
use crate::stablehlo::program::{Attribute, Fields, Integers};

impl<'a> Reader<'a> {
    /// An operation's attributes, as the generic form of today's StableHLO has them.
    pub(super) fn op_attributes(
        &mut self,
        info: OpInfo,
        dictionary: Option<usize>,
        properties: Option<usize>,
    ) -> Result<Fields<'a>> {
        let mut fields = Fields::new();
        if let (Some(number), Some(names)) = (properties, info.properties) {
            let stream = *lookup(&self.tables.properties, number, "list of properties")?;
            self.properties(stream, names, info.kind == OpKind::Module, &mut fields)?;
        }
        // Beside properties, a dictionary holds hints, which only these two ops depend on.
        let is_needed = properties.is_none() && info.properties.is_some()
            || matches!(info.kind, OpKind::Module | OpKind::CustomCall);
        if let Some(number) = dictionary.filter(|_| is_needed)
            && let Attribute::Record(more) = self.attribute(number)?
        {
            fields.extend(more);
        }
        Ok(ops::upgrade(info.kind, fields))
    }

    fn properties(
        &mut self,
        mut stream: Stream<'a>,
        names: &'static str,
        are_optional: bool,
        fields: &mut Fields<'a>,
    ) -> Result<()> {
        for name in names.split_ascii_whitespace() {
            let (number, is_there) =
                if are_optional { stream.flagged()? } else { (stream.number()?, true) };
            if is_there && name != SKIPPED {
                fields.push(self.field(name, number)?);
            }
        }
        if stream.is_empty() { Ok(()) } else { Err(corrupt("an op has too many properties")) }
    }

    /// Counts work that the size of the file does not bound by itself.
    pub(super) fn spend(&mut self, work: usize) -> Result<()> {
        let message = "the attributes expand to far more than the size of the file";
        self.budget = self.budget.checked_sub(work).ok_or_else(|| Diagnostic::limit(message))?;
        Ok(())
    }

    /// Counts some bytes as the attributes that would take as much memory.
    pub(super) fn spend_bytes(&mut self, bytes: usize) -> Result<()> {
        self.spend(bytes / size_of::<Attribute<'_>>())
    }

    pub(super) fn attribute(&mut self, number: usize) -> Result<Attribute<'a>> {
        self.spend(1)?;
        match self.nested(|reader| reader.decode(number)) {
            Err(error) if error.kind == DiagnosticKind::Unsupported => {
                Ok(Attribute::Refused(error))
            }
            other => other,
        }
    }

    fn decode(&mut self, number: usize) -> Result<Attribute<'a>> {
        let (encoding, mut stream) = self.tables.attribute(number)?;
        if encoding == Text {
            return Ok(Attribute::Opaque);
        }
        let stream = &mut stream;
        Ok(match (encoding, stream.number()?) {
            (Vhlo, 1) | (Builtin, 0) => {
                Attribute::List(stream.list(|stream| self.attribute(stream.number()?))?)
            }
            (Vhlo, 6) | (Builtin, 1) => Attribute::Record(stream.list(|stream| {
                let name = self.key(stream.number()?)?;
                self.field(name, stream.number()?)
            })?),
            (Vhlo, 14) | (Builtin, 2) => {
                let bytes = self.tables.bytes(stream.number()?)?;
                self.spend_bytes(bytes.len())?;
                str::from_utf8(bytes).map_or(Attribute::Opaque, Attribute::Name)
            }
            (Builtin, 4) => self.attribute(stream.number()?)?,
            (Builtin, 7) => Attribute::Integer(1),
            // A boolean, or the version of a custom call's interface.
            (Vhlo, 2 | 5) => Attribute::Integer(stream.number()? as i128),
            (Vhlo, 8 | 9) | (Builtin, 8 | 9) => self.scalar(stream)?,
            (Vhlo, 15) | (Builtin, 18) => {
                let id = self.type_id(stream.number()?)?;
                self.dense(number, self.program.tensor(id)?.clone(), stream)?
            }
            (Builtin, 17) => {
                let shape = Shape::new(self.element(stream.number()?)?, &[stream.count()?]);
                self.dense(number, shape, stream)?
            }
            (Vhlo, 17) => {
                let results = self.function_results(stream.number()?)?;
                results.map_or(Attribute::Opaque, Attribute::Signature)
            }
            (Vhlo, 3) => member(stream, &["EQ", "NE", "GE", "GT", "LE", "LT"])?,
            (Vhlo, 4) => member(stream, &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"])?,
            (Vhlo, 7) => member(stream, &["FFT", "IFFT", "RFFT", "IRFFT"])?,
            (Vhlo, 12) => member(stream, &["DEFAULT", "THREE_FRY", "PHILOX"])?,
            (Vhlo, 13) => member(stream, &["INVALID", "UNIFORM", "NORMAL"])?,
            (Vhlo, 16) => member(stream, &["INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])?,
            (Vhlo, 10) => self.alias(stream)?,
            (Vhlo, code @ 21..=25) => self.vhlo_mesh_part(code, stream)?,
            (Sdy, code) => self.shardy(code, stream)?,
            _ => Attribute::Opaque,
        })
    }

    fn field(&mut self, name: &'a str, number: usize) -> Result<(&'a str, Attribute<'a>)> {
        let value = match name {
            "backend_config" | "mhlo.backend_config" => self.backend_config(number),
            _ => self.attribute(number),
        };
        Ok((name, value?))
    }

    pub(super) fn key(&mut self, number: usize) -> Result<&'a str> {
        match self.attribute(number)? {
            Attribute::Name(name) => Ok(name),
            _ => Err(corrupt("a key of a dictionary is not a name")),
        }
    }

    /// A type, and the bits of a number of that type.
    pub(super) fn scalar_bits(&self, stream: &mut Stream<'a>) -> Result<(ElementType, u64)> {
        let element = self.element(stream.number()?)?;
        let bits = if element.bytes() == 1 { stream.byte()?.into() } else { stream.signed()? };
        Ok((element, bits as u64 & u64::MAX >> 64u32.saturating_sub(element.bits())))
    }

    fn scalar(&self, stream: &mut Stream<'a>) -> Result<Attribute<'a>> {
        let (element, bits) = self.scalar_bits(stream)?;
        Ok(match (element.float_format(), element.kind()) {
            (Some(format), _) => Attribute::Float(format.decode(bits)),
            (_, ElementKind::Signed) => {
                let unused = 128 - element.bits();
                Attribute::Integer(i128::from(bits) << unused >> unused)
            }
            _ => Attribute::Integer(bits.into()),
        })
    }

    fn dense(
        &mut self,
        number: usize,
        shape: Shape,
        data: &mut Stream<'a>,
    ) -> Result<Attribute<'a>> {
        let literal = match self.literals.get(&number) {
            Some(literal) => literal.clone(),
            None => {
                let literal = literal_from_bytes(data.blob()?.to_vec(), &shape)?;
                self.literals.insert(number, literal.clone());
                literal
            }
        };
        Ok(Attribute::Dense(Box::new(Elements { shape, literal })))
    }

    /// Which operand a result of a custom call overwrites.
    fn alias(&mut self, stream: &mut Stream<'a>) -> Result<Attribute<'a>> {
        self.spend(stream.0.len())?;
        let result: Integers = stream.list(Stream::signed)?;
        Ok(Attribute::Record(vec![
            ("output_tuple_indices", Attribute::Integers(result)),
            ("operand_index", Attribute::Integer(stream.signed()?.into())),
            ("operand_tuple_indices", Attribute::Integers(stream.list(Stream::signed)?)),
        ]))
    }
}

fn member(stream: &mut Stream<'_>, names: &[&'static str]) -> Result<Attribute<'static>> {
    lookup(names, stream.number()?, "member of an enumeration").map(|&name| Attribute::Name(name))
}
