//! The syntax of protocol buffers in text form, which knows no message.

use std::collections::BTreeMap;
use std::str::FromStr;

use hlox_ir::Diagnostic;

use super::Result;

/// Reading recurses, so it stops at the depth at which the binary form's decoder does.
const MAX_DEPTH: usize = 100;
/// How many characters of the text an error quotes.
const QUOTED: usize = 20;

/// A message whose fields are known by name.
pub trait Fields {
    /// Reads one value of a field. It takes nothing, and gives `false`, if there is no such field.
    fn read_field(&mut self, name: &str, parser: &mut Parser) -> Result<bool>;
}

/// What a field holds.
pub trait Value {
    /// Takes one value: the field's own, or the next of its list.
    fn read(&mut self, parser: &mut Parser) -> Result<()>;
}

pub struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text, depth: 0 }
    }

    /// Reads the whole text as the fields of a message.
    pub fn whole<M: Fields + Default>(mut self) -> Result<M> {
        let mut message = M::default();
        while self.peek().is_some() {
            self.field(&mut message)?;
        }
        Ok(message)
    }

    /// The next byte that is no space and in no comment.
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        self.rest.bytes().next()
    }

    /// Takes a mark of punctuation, if it is next.
    pub fn eat(&mut self, mark: u8) -> bool {
        let is_next = self.peek() == Some(mark);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    /// Takes a name or a number, which is empty if something else is next.
    pub fn word(&mut self) -> &'a str {
        self.peek();
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.+-".contains(byte);
        let word;
        (word, self.rest) = self.rest.split_at(self.rest.bytes().take_while(is_part).count());
        word
    }

    /// Takes a word that `meaning` can make sense of.
    fn token<T>(&mut self, what: &str, meaning: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let before = self.rest;
        meaning(self.word()).ok_or_else(|| {
            self.rest = before;
            self.expected(what)
        })
    }

    fn expected(&mut self, what: &str) -> Diagnostic {
        self.peek();
        let found = self.rest.split_whitespace().next().map_or("the end".into(), |found| {
            format!("`{}`", found.chars().take(QUOTED).collect::<String>().escape_debug())
        });
        self.error(&format!("expected {what}, but found {found}"))
    }

    fn error(&self, cause: &str) -> Diagnostic {
        let line = self.text[..self.text.len() - self.rest.len()].split('\n').count();
        Diagnostic::invalid(format!("line {line} of this protocol buffer is not valid: {cause}"))
    }

    fn message(&mut self, message: &mut dyn Fields) -> Result<()> {
        let end = match () {
            () if self.eat(b'{') => b'}',
            () if self.eat(b'<') => b'>',
            () => return Err(self.expected("`{`")),
        };
        if self.depth == MAX_DEPTH {
            return Err(self.error(&format!("messages nest more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        while !self.eat(end) {
            self.field(message)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn field(&mut self, message: &mut dyn Fields) -> Result<()> {
        let name = match self.peek() {
            // An extension, or the type of an `Any`.
            Some(b'[') if self.rest.contains(']') => {
                self.rest = self.rest.split_once(']').unwrap_or_default().1;
                ""
            }
            _ => self.token("a field", |name| (!name.is_empty()).then_some(name))?,
        };
        if !self.eat(b':') && !matches!(self.peek(), Some(b'{' | b'<' | b'[')) {
            return Err(self.expected("`:` or `{`"));
        }
        let mut value = |parser: &mut Self| {
            if message.read_field(name, parser)? { Ok(()) } else { parser.skip_value() }
        };
        if !self.eat(b'[') {
            value(self)?;
        } else if !self.eat(b']') {
            value(self)?;
            while !self.eat(b']') {
                if !self.eat(b',') {
                    return Err(self.expected("`,` or `]`"));
                }
                value(self)?;
            }
        }
        _ = self.eat(b',') || self.eat(b';');
        Ok(())
    }

    fn skip_value(&mut self) -> Result<()> {
        match self.peek() {
            Some(b'{' | b'<') => self.message(&mut ()),
            Some(b'"' | b'\'') => self.bytes().map(drop),
            _ => self.token("a value", |word| (!word.is_empty()).then_some(())),
        }
    }

    /// Takes an integer that fits the type.
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Result<T> {
        self.token("an integer in its field's range", |word| integer(word)?.try_into().ok())
    }

    /// Takes a float, which is rounded once.
    pub fn float<T: FromStr>(&mut self) -> Result<T> {
        let number = |word: &str| word.parse().ok();
        self.token("a number", |word| {
            number(word).or_else(|| number(word.strip_suffix(['f', 'F'])?))
        })
    }

    /// Takes a member of an enumeration, whose names are listed by number in any case.
    pub fn member(&mut self, names: &[&str]) -> Result<i64> {
        self.token("a name that hlox knows for this field", |word| {
            let place = names.iter().position(|name| name.eq_ignore_ascii_case(word));
            place.map(|place| place as i64).or_else(|| integer(word)?.try_into().ok())
        })
    }

    pub fn boolean(&mut self) -> Result<bool> {
        self.token("`true` or `false`", |word| match word {
            "true" | "True" | "t" | "1" => Some(true),
            "false" | "False" | "f" | "0" => Some(false),
            _ => None,
        })
    }

    /// Takes a string, or several in a row, which are joined.
    fn bytes(&mut self) -> Result<Vec<u8>> {
        if !matches!(self.peek(), Some(b'"' | b'\'')) {
            return Err(self.expected("a string"));
        }
        let mut bytes = Vec::new();
        while let Some(quote @ (b'"' | b'\'')) = self.peek() {
            self.rest = &self.rest[1..];
            loop {
                let is_plain = |byte: &u8| ![quote, b'\\', b'\n'].contains(byte);
                let (plain, rest) =
                    self.rest.split_at(self.rest.bytes().take_while(is_plain).count());
                bytes.extend_from_slice(plain.as_bytes());
                if rest.is_empty() || rest.starts_with('\n') {
                    return Err(self.error("a string has no end"));
                }
                self.rest = &rest[1..];
                if !rest.starts_with('\\') {
                    break;
                }
                self.rest = unescape(self.rest, &mut bytes)
                    .ok_or_else(|| self.error("a string has an unknown escape"))?;
            }
        }
        Ok(bytes)
    }
}

fn integer(word: &str) -> Option<i128> {
    let (sign, size) = word.strip_prefix('-').map_or((1, word), |size| (-1, size));
    let (digits, radix) = match size.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&size[2..], 16),
        [b'0', ..] => (size, 8),
        _ => (size, 10),
    };
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

/// Adds what the text after a backslash stands for, and gives the text after that.
fn unescape<'a>(text: &'a str, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let number = |text: &'a str, radix: u32, most: usize| {
        let count = text.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        Some((u32::from_str_radix(&text[..count], radix).ok()?, &text[count..]))
    };
    let (letter, rest) = (*text.as_bytes().first()?, text.get(1..)?);
    let (byte, rest) = match letter {
        b'0'..=b'7' => number(text, 8, 3)?,
        b'x' | b'X' => number(rest, 16, 2)?,
        b'u' | b'U' => {
            let (code, rest) = number(rest, 16, if letter == b'u' { 4 } else { 8 })?;
            bytes.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
            return Some(rest);
        }
        b'\\' | b'\'' | b'"' | b'?' => (letter.into(), rest),
        // The control codes 7 to 13, in order.
        _ => (7 + "abtnvfr".find(char::from(letter))? as u32, rest),
    };
    bytes.push(byte.try_into().ok()?);
    Some(rest)
}

/// A message of which nothing is kept.
impl Fields for () {
    fn read_field(&mut self, _: &str, _: &mut Parser) -> Result<bool> {
        Ok(false)
    }
}

/// An entry of a map.
impl Fields for (String, Vec<u8>) {
    fn read_field(&mut self, name: &str, parser: &mut Parser) -> Result<bool> {
        match name {
            "key" => self.0.read(parser)?,
            "value" => self.1.read(parser)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl<M: Fields> Fields for Box<M> {
    fn read_field(&mut self, name: &str, parser: &mut Parser) -> Result<bool> {
        M::read_field(self, name, parser)
    }
}

impl<M: Fields> Value for M {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        parser.message(self)
    }
}

impl Value for i64 {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        parser.integer().map(|value| *self = value)
    }
}

impl Value for u64 {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        parser.integer().map(|value| *self = value)
    }
}

impl Value for f32 {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        parser.float().map(|value| *self = value)
    }
}

impl Value for bool {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        parser.boolean().map(|value| *self = value)
    }
}

impl Value for Vec<u8> {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        parser.bytes().map(|value| *self = value)
    }
}

impl Value for String {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        *self =
            Self::from_utf8(parser.bytes()?).map_err(|_| parser.error("a name is not UTF-8"))?;
        Ok(())
    }
}

impl<T: Value + Default> Value for Option<T> {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        self.get_or_insert_default().read(parser)
    }
}

impl<T: Value + Default> Value for Vec<T> {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        let mut value = T::default();
        value.read(parser).map(|()| self.push(value))
    }
}

impl Value for BTreeMap<String, Vec<u8>> {
    fn read(&mut self, parser: &mut Parser) -> Result<()> {
        let mut entry = <(String, Vec<u8>)>::default();
        entry.read(parser).map(|()| self.extend([entry]))
    }
}
