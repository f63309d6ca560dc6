//! Types. A program repeats a few spellings many times, so each is read once.

use hlox_ir::Diagnostic;

use super::Parser;
use crate::grammar::mlir_types::{element_type, open_size, sizes};
use crate::stablehlo::Result;
use crate::stablehlo::program::{Attribute, Fields, Type, TypeId, Types};
use crate::stablehlo::quantized::Quantization;

impl<'a> Parser<'a> {
    /// Any type.
    pub(super) fn one_type(&mut self) -> Result<TypeId> {
        let (start, text) = (self.cursor.position(), self.cursor.rest());
        let known = short_tensor(text).and_then(|spelling| self.type_ids.get_key_value(spelling));
        if let Some((spelling, &id)) = known {
            self.cursor.advance(spelling.len());
            return Ok(id);
        }
        if self.cursor.eat_word("tuple") || self.cursor.eat_word("!stablehlo.future") {
            let mut members = Types::new();
            self.list(["<", ">"], |parser| parser.nested(Self::one_type).map(|m| members.push(m)))?;
            return Ok(self.program.new_type(Type::Tuple(members)));
        }
        self.cursor.eat("!");
        if !self.cursor.peek().is_ascii_alphabetic() {
            return Err(self.cursor.expected("a type"));
        }
        self.cursor.word()?;
        if self.cursor.peek() == b'<' {
            self.cursor.skip_brackets()?;
        }
        let span = self.span_from(start);
        let spelling = &text[..span.end as usize - start];
        if let Some(&id) = self.type_ids.get(spelling) {
            return Ok(id);
        }
        let whole = self.with_element_spelled_out(spelling);
        let whole = whole.as_deref().unwrap_or(spelling);
        let read = Quantization::split(whole).and_then(|quantized| match quantized {
            Some((plain, quantization)) => Ok((leaf_type(&plain)?, Some(quantization))),
            None => Ok((leaf_type(whole)?, None)),
        });
        let (new, quantization) = match read.map_err(|error| error.at(span)) {
            Err(error) if error.kind == hlox_ir::DiagnosticKind::Unsupported => {
                (Type::Refused(error), None)
            }
            other => other?,
        };
        let id =
            self.program.new_quantized_type(new, quantization).map_err(|error| error.at(span))?;
        self.type_ids.insert(spelling, id);
        Ok(id)
    }

    /// A tensor type whose element type is an alias, with its definition in its place.
    fn with_element_spelled_out(&self, spelling: &str) -> Option<String> {
        let (before, rest) = spelling.split_at(spelling.find('!')?);
        let (name, after) = rest.split_at(rest.find([',', '>', ' '])?);
        Some([before, self.alias_texts.get(name)?, after].concat())
    }

    /// `!name = type`. Old files have the word `type` before it.
    pub(super) fn type_alias(&mut self) -> Result<()> {
        let (start, text) = (self.cursor.position(), self.cursor.rest());
        self.cursor.name_after("!")?;
        let span = self.span_from(start);
        self.cursor.expect("=")?;
        self.cursor.eat_word("type");
        let (from, definition) = (self.cursor.position(), self.cursor.rest());
        let id = self.one_type()?;
        // Tuples of named tuples could double in size with each line.
        let is_tuple = |&id: &TypeId| matches!(self.program.get(id), Type::Tuple(_));
        if matches!(self.program.get(id), Type::Tuple(members) if members.iter().any(is_tuple)) {
            return Err(
                Diagnostic::unsupported("an alias of nested tuples is not supported").at(span)
            );
        }
        let name = &text[..span.end as usize - start];
        self.type_ids.insert(name, id);
        self.alias_texts.insert(name, &definition[..self.span_from(from).end as usize - from]);
        Ok(())
    }

    /// `type {attributes} loc(...)`, as in a function's signature.
    pub(super) fn annotated_type(&mut self) -> Result<(TypeId, Attribute<'a>)> {
        let (id, mut fields) = (self.one_type()?, Fields::new());
        self.optional_dictionary(&mut fields)?;
        self.cursor.skip_location()?;
        Ok((id, Attribute::Record(fields)))
    }

    /// `type, type`
    pub(super) fn bare_types(&mut self) -> Result<Types> {
        let mut types = Types::new();
        loop {
            types.push(self.one_type()?);
            if !self.cursor.eat(",") {
                return Ok(types);
            }
        }
    }

    /// `(type, type)`
    pub(super) fn type_list(&mut self) -> Result<Types> {
        let mut types = Types::new();
        self.list(["(", ")"], |parser| parser.annotated_type().map(|(id, _)| types.push(id)))?;
        Ok(types)
    }

    /// One type, or any number in parentheses.
    pub(super) fn result_types(&mut self) -> Result<Types> {
        match self.cursor.peek() {
            b'(' => self.type_list(),
            _ => Ok(smallvec::smallvec![self.one_type()?]),
        }
    }

    /// `(types) -> types`
    pub(super) fn function_type(&mut self) -> Result<(Types, Types)> {
        let operands = self.type_list()?;
        self.cursor.expect("->")?;
        Ok((operands, self.result_types()?))
    }
}

/// The likely spelling of the tensor type that a text begins with.
fn short_tensor(text: &str) -> Option<&str> {
    let inside = text.strip_prefix("tensor<")?.as_bytes();
    let close = inside.iter().position(|&byte| byte == b'>')?;
    let is_complex = inside.get(close + 1) == Some(&b'>');
    Some(&text[.."tensor<".len() + close + 1 + usize::from(is_complex)])
}

/// Any type but a tuple.
pub fn leaf_type(spelling: &str) -> Result<Type> {
    if matches!(spelling, "!stablehlo.token" | "!mhlo.token") {
        return Ok(Type::Token);
    }
    let inside = spelling.strip_prefix("tensor").map(str::trim_start);
    match inside.and_then(|inside| inside.strip_prefix('<')?.strip_suffix('>')) {
        Some(inside) => tensor(inside),
        None => Err(Diagnostic::unsupported(format!("the type `{spelling}` is not supported"))),
    }
}

/// `2x3xf32`, `?x3xf32`, or `?x3xf32, #stablehlo.bounds<8, ?>`
fn tensor(inside: &str) -> Result<Type> {
    let (dims, rest) = sizes(inside)?;
    if rest.starts_with('*') {
        let message = format!("the unranked shape `tensor<{inside}>` is not supported");
        return Err(Diagnostic::unsupported(message));
    }
    match rest.split_once(',').filter(|(_, encoding)| encoding.trim_start().starts_with('#')) {
        Some((element, encoding)) => {
            Type::bounded(element_type(element.trim())?, &dims, &bounds(encoding.trim())?)
        }
        None => Type::array(element_type(rest)?, &dims),
    }
}

/// `#stablehlo.bounds<8, ?>`, or the older `#stablehlo.type_extensions<bounds = [8, ?]>`
fn bounds(encoding: &str) -> Result<Vec<Option<usize>>> {
    let list = match encoding.split_once('.').and_then(|(_, rest)| rest.split_once('<')) {
        Some(("bounds", rest)) => rest.strip_suffix('>'),
        Some(("type_extensions", rest)) => rest.split(['[', ']']).nth(1),
        _ => None,
    };
    let unknown = || Diagnostic::unsupported(format!("the encoding `{encoding}` is not supported"));
    list.ok_or_else(unknown)?.split(',').map(open_size).collect()
}
