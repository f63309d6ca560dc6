//! What a computation takes and returns.

use hlox_ir::{Diagnostic, Span, Value, ValueList};
use smallvec::SmallVec;

use super::Reader;
use crate::Sharding;
use crate::compose::Graph;
use crate::hlo::outline::Instruction;
use crate::hlo::types::{Type, read_type, starts_type};
use crate::hlo::unpartitioned::Unpartitioned;
use crate::hlo::{Result, ops};

impl<'a> Reader<'a> {
    /// Gives the sharding of each result, and makes parts of them if every device has the wholes.
    pub(super) fn split(
        &mut self,
        spread: &Unpartitioned,
        root: &Instruction,
        results: &mut [Value],
    ) -> Result<Vec<Option<Sharding>>> {
        let mut shardings = spread.shardings(root)?;
        shardings.resize(results.len(), None);
        let graph = &mut Graph { module: self.module, builder: &mut self.builder };
        for (result, sharding) in results.iter_mut().zip(&mut shardings) {
            if root.sharding.is_none() {
                *sharding = self.parts.origin(*result);
            }
            let cuts = sharding.as_ref().filter(|_| spread.is_repeated);
            *result = self.parts.split(graph, *result, cuts)?;
        }
        Ok(shardings)
    }

    /// Defines the parameters in the order of their numbers, each tuple as a run of arrays. Gives
    /// those arrays, and any shardings.
    pub(super) fn parameters(
        &mut self,
        instructions: impl Iterator<Item = &'a Instruction>,
        spread: Option<&Unpartitioned>,
    ) -> Result<(ValueList, Vec<Option<Sharding>>)> {
        let (mut arrays, mut shardings) = (ValueList::new(), Vec::new());
        let mut numbered = SmallVec::<[(usize, &Instruction); 8]>::new();
        for instruction in instructions {
            let mut cursor = self.text.at(instruction.arguments);
            cursor.expect(b'(')?;
            numbered.push((cursor.integer()?, instruction));
            cursor.expect(b')')?;
        }
        numbered.sort_by_key(|&(number, _)| number);
        for (expected, &(number, instruction)) in numbered.iter().enumerate() {
            let span = instruction.span();
            if number != expected {
                return Err(Diagnostic::invalid(if number < expected {
                    format!("parameter {number} is defined twice")
                } else {
                    format!("found parameter {number}, but parameter {expected} is missing")
                })
                .at(span));
            }
            self.attributes(instruction).finish()?;
            let declared = self.declared_type(instruction)?;
            let declared = ops::needed(declared.as_ref()).map_err(|error| error.at(span))?;
            self.builder.span = span;
            let (first, mut shapes) = (arrays.len(), SmallVec::<[_; 4]>::new());
            declared.for_each(&mut |shape| shapes.push(shape));
            shardings.extend(spread.map_or(Ok(Vec::new()), |all| all.shardings(instruction))?);
            let graph = &mut Graph { module: self.module, builder: &mut self.builder };
            for shape in shapes {
                let cuts = spread.filter(|spread| spread.is_repeated);
                let sharding = cuts.and_then(|_| shardings[arrays.len()].clone());
                arrays.push(self.parts.parameter(graph, shape, sharding)?);
            }
            self.define(instruction.name, declared.filled(&arrays[first..]))?;
        }
        Ok((arrays, shardings))
    }

    /// Checks `(x: f32[2], y: f32[]) -> f32[2]`.
    pub(super) fn check_signature(
        &self,
        signature: Span,
        arguments: &[Value],
        results: &[Value],
    ) -> Result<()> {
        let mut cursor = self.text.at(signature);
        let parameters: Vec<_> = cursor.list(b"()", |cursor| {
            if !starts_type(cursor) {
                cursor.name("a parameter")?;
                cursor.expect(b':')?;
            }
            read_type(cursor)
        })?;
        cursor.expect(b'-')?;
        cursor.expect(b'>')?;
        let sides = [
            ("takes", Type::Tuple(parameters.into()), arguments),
            ("returns", read_type(&mut cursor)?, results),
        ];
        for (verb, declared, values) in sides {
            if !self.have_type(values, &declared) {
                let actual = Type::flat(values.iter().map(|&v| self.builder.shape(v).clone()));
                let message =
                    format!("the body {verb} {actual}, but the signature says {declared}");
                return Err(Diagnostic::invalid(message).at(signature));
            }
        }
        Ok(())
    }
}
