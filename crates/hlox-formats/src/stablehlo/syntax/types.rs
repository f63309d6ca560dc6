//! Types. A program repeats a few spellings many times, so each is read once.

use hlox_ir::{Diagnostic, ElementType};

use super::Parser;
use crate::stablehlo::Result;
use crate::stablehlo::program::{Attribute, Fields, Type, TypeId, Types};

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
        let new = match leaf_type(spelling).map_err(|error| error.at(span)) {
            Err(error) if error.kind == hlox_ir::DiagnosticKind::Unsupported => {
                Type::Refused(Box::new(error))
            }
            other => other?,
        };
        let id = self.program.new_type(new);
        self.type_ids.insert(spelling, id);
        Ok(id)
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
    let (mut dims, mut rest) = (Vec::new(), inside.trim());
    while rest.starts_with(|c: char| c.is_ascii_digit() || c == '?') {
        let (size, tail) = rest.split_once('x').unwrap_or((rest, ""));
        dims.push(open_size(size)?);
        rest = tail.trim_start();
    }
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

fn open_size(size: &str) -> Result<Option<usize>> {
    let known = Some(size.trim()).filter(|&size| size != "?");
    let invalid = |_| Diagnostic::invalid(format!("`{size}` is not a size that fits in 64 bits"));
    known.map(str::parse).transpose().map_err(invalid)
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

/// The element type that MLIR spells so.
pub fn element_type(name: &str) -> Result<ElementType> {
    Ok(match name {
        "i1" => ElementType::Pred,
        "i2" | "si2" => ElementType::S2,
        "i4" | "si4" => ElementType::S4,
        "i8" | "si8" => ElementType::S8,
        "i16" | "si16" => ElementType::S16,
        "i32" | "si32" => ElementType::S32,
        "i64" | "si64" | "index" => ElementType::S64,
        "ui2" => ElementType::U2,
        "ui4" => ElementType::U4,
        "ui8" => ElementType::U8,
        "ui16" => ElementType::U16,
        "ui32" => ElementType::U32,
        "ui64" => ElementType::U64,
        "f4E2M1FN" => ElementType::F4E2M1Fn,
        "f6E2M3FN" => ElementType::F6E2M3Fn,
        "f6E3M2FN" => ElementType::F6E3M2Fn,
        "f8E3M4" => ElementType::F8E3M4,
        "f8E4M3" => ElementType::F8E4M3,
        "f8E4M3FN" => ElementType::F8E4M3Fn,
        "f8E4M3FNUZ" => ElementType::F8E4M3Fnuz,
        "f8E4M3B11FNUZ" => ElementType::F8E4M3B11Fnuz,
        "f8E5M2" => ElementType::F8E5M2,
        "f8E5M2FNUZ" => ElementType::F8E5M2Fnuz,
        "f8E8M0FNU" => ElementType::F8E8M0Fnu,
        "bf16" => ElementType::Bf16,
        "f16" => ElementType::F16,
        "f32" => ElementType::F32,
        "f64" => ElementType::F64,
        "complex<f32>" => ElementType::C64,
        "complex<f64>" => ElementType::C128,
        _ => {
            let message = format!("the element type `{name}` is not supported");
            return Err(Diagnostic::unsupported(message));
        }
    })
}
