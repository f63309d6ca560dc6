//! Attributes that hold typed numbers.

use super::Parser;
use crate::grammar::config;
use crate::grammar::dense::{Elements, literal};
use crate::stablehlo::Result;
use crate::stablehlo::program::{Attribute, Type, TypeId};

impl<'a> Parser<'a> {
    /// `dense<...> : type` or `dense_resource<name> : type`
    pub(super) fn elements(&mut self) -> Result<(TypeId, Attribute<'a>)> {
        let is_resource = self.cursor.eat_word("dense_resource");
        if !is_resource {
            self.cursor.expect_word("dense")?;
        }
        // The type comes last, but says how to read the elements.
        let mut inside = self.cursor;
        inside.expect("<")?;
        let start = inside.position();
        self.cursor.skip_brackets()?;
        self.cursor.expect(":")?;
        let id = self.one_type()?;
        let attribute = match self.program.get(id) {
            Type::Refused(error) => return Ok((id, Attribute::Refused(error.clone()))),
            _ if is_resource => Attribute::Resource(id, inside.word_or_string()?),
            _ => {
                let elements = self.program.tensor(id).and_then(|shape| {
                    Ok(Elements { literal: literal(&mut inside, shape)?, shape: shape.clone() })
                });
                Attribute::Dense(
                    elements.map_err(|error| error.at(inside.span_from(start)))?.into(),
                )
            }
        };
        inside.expect(">")?;
        Ok((id, attribute))
    }

    /// The value of a `backend_config`. A fault in a dictionary is raised only if it is needed.
    pub(super) fn backend_config(&mut self) -> Result<Attribute<'a>> {
        match self.cursor.peek() {
            b'"' => Ok(Attribute::Bytes(config::string(&mut self.cursor)?)),
            b'{' => {
                let mut after = self.cursor;
                after.skip_brackets()?;
                let config = config::dictionary(&mut self.cursor, self.nesting);
                self.cursor = after;
                Ok(config.map_or_else(Attribute::Refused, Attribute::Config))
            }
            _ => self.attribute(),
        }
    }
}
