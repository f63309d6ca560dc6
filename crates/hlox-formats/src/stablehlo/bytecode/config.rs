//! The attributes that a custom call hands to its target. Unlike all others, they keep their types.

use hlox_ir::{Config, ConfigValue, Diagnostic, DiagnosticKind, ElementType, Literal, Shape};

use super::Reader;
use super::stream::Stream;
use super::tables::Encoding::{Builtin, Text, Vhlo};
use crate::stablehlo::Result;
use crate::stablehlo::program::Attribute;

impl<'a> Reader<'a> {
    /// The value of a `backend_config`. A fault in a dictionary is raised only if it is needed.
    pub(super) fn backend_config(&mut self, number: usize) -> Result<Attribute<'a>> {
        match self.config_value(number) {
            Ok(ConfigValue::Dictionary(config)) => Ok(Attribute::Config(config)),
            Ok(ConfigValue::String(bytes)) => Ok(Attribute::Bytes(bytes)),
            Ok(ConfigValue::Numbers(_)) => Ok(Attribute::Opaque),
            Err(error) if error.kind == DiagnosticKind::Unsupported => {
                Ok(Attribute::Refused(error))
            }
            Err(error) => Err(error),
        }
    }

    fn config_value(&mut self, number: usize) -> Result<ConfigValue> {
        self.spend(1)?;
        let (encoding, mut stream) = self.tables.attribute(number)?;
        let code = if encoding == Text { 0 } else { stream.number()? };
        Ok(ConfigValue::Numbers(match (encoding, code) {
            (Vhlo, 6) | (Builtin, 1) => {
                return self.nested(|reader| reader.config(stream)).map(ConfigValue::Dictionary);
            }
            (Vhlo, 14) | (Builtin, 2) => {
                let bytes = self.tables.bytes(stream.number()?)?;
                self.spend_bytes(bytes.len())?;
                return Ok(ConfigValue::String(bytes.to_vec()));
            }
            (Vhlo, 2) => Literal::integer(ElementType::Pred, stream.number()? as i128),
            (Vhlo, 8 | 9) | (Builtin, 8 | 9) => {
                let (element, bits) = self.scalar_bits(&mut stream)?;
                Literal::from_bits(Shape::scalar(element), [bits.into()])
            }
            _ => {
                let Attribute::Dense(elements) = self.attribute(number)? else {
                    let message = "an attribute of a custom call has a type that is not supported";
                    return Err(Diagnostic::unsupported(message));
                };
                self.spend_bytes(elements.shape.bytes())?;
                elements.in_full()?
            }
        }))
    }

    fn config(&mut self, mut stream: Stream<'a>) -> Result<Config> {
        stream.list(|stream| {
            let name = self.key(stream.number()?)?;
            self.spend_bytes(name.len())?;
            Ok((name.into(), self.config_value(stream.number()?)?))
        })
    }
}
