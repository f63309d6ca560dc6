//! The first pass: where each computation, and each part of each instruction, lies in the text.

use std::ops::Range;

use hlox_ir::{Diagnostic, Grid, Order, Span};
use rustc_hash::FxHashMap;

use super::Result;
use super::attributes::is_ignored;
use super::types::{skip_type, starts_type};
use crate::grammar::hlo_cursor::Cursor;

/// A module whose types, operands and attribute values are still text.
pub struct Outline<'a> {
    pub text: Cursor<'a>,
    pub name: &'a str,
    pub computations: Vec<Computation>,
    /// The position of the entry in `computations`.
    pub entry: usize,
    pub grid: Grid,
    pub is_scheduled: bool,
    /// The header's `entry_computation_layout`, unless a computation is marked `ENTRY`.
    pub unmarked_entry: Option<Span>,
    /// The rows of the tables of files, functions, locations and frames, by their numbers.
    pub tables: [FxHashMap<usize, Span>; 4],
    pub frontend_attributes: Option<Span>,
    /// The header's `input_output_alias`.
    pub aliases: Option<Span>,
    /// The header's `buffer_donor`.
    pub donors: Option<Span>,
    /// The header's lists of the parameters and the results that propagation may cut.
    pub open: [Vec<bool>; 2],
    /// Their positions among all instructions.
    pub custom_calls: Vec<usize>,
    instructions: Vec<Instruction>,
    attributes: Vec<Attribute>,
}

/// `name (parameters) -> result { instructions }`.
pub struct Computation {
    pub name: Span,
    pub signature: Option<Span>,
    /// The position among its instructions of the one marked `ROOT`, or else of the last.
    pub root: usize,
    instructions: Range<usize>,
    attributes: Range<usize>,
}

/// `name = type opcode(arguments), attributes`.
pub struct Instruction {
    pub name: Span,
    pub declared: Option<Span>,
    pub opcode: Span,
    /// With the parentheses.
    pub arguments: Span,
    pub sharding: Option<Span>,
    attributes: Range<u32>,
}

/// `key=value`.
#[derive(Clone, Copy)]
pub struct Attribute {
    pub key: Span,
    pub value: Span,
}

impl Instruction {
    /// Reads `type opcode(arguments)`, where the type may be left out.
    pub fn read_unnamed(cursor: &mut Cursor) -> Result<Self> {
        let declared = if starts_type(cursor) { Some(skip_type(cursor)?) } else { None };
        let opcode = cursor.name("an opcode")?;
        let arguments = cursor.skip_group(b'(')?;
        Ok(Self { name: opcode, declared, opcode, arguments, sharding: None, attributes: 0..0 })
    }

    /// `opcode(arguments)`.
    pub fn span(&self) -> Span {
        Span { start: self.opcode.start, end: self.arguments.end }
    }
}

impl<'a> Outline<'a> {
    /// Finds the outline of a whole text.
    pub fn read(text: &'a str) -> Result<Self> {
        let mut cursor = Cursor::new(text);
        let mut outline = Self {
            text: cursor,
            name: "module",
            computations: Vec::new(),
            entry: 0,
            grid: Grid::ONE,
            is_scheduled: false,
            unmarked_entry: None,
            tables: Default::default(),
            frontend_attributes: None,
            custom_calls: Vec::new(),
            aliases: None,
            donors: None,
            open: Default::default(),
            instructions: Vec::new(),
            attributes: Vec::new(),
        };
        outline.read_header(&mut cursor)?;
        let mut entry = None;
        while cursor.peek().is_some() {
            if outline.read_table(&mut cursor)? {
                continue;
            }
            let is_entry = cursor.eat_word("ENTRY");
            let computation = outline.read_computation(&mut cursor)?;
            if is_entry && let Some(first) = entry.replace(outline.computations.len()) {
                return Err(Diagnostic::invalid("the module has more than one ENTRY")
                    .at(computation.name)
                    .label(outline.computations[first].name, "this is the first"));
            }
            outline.computations.push(computation);
        }
        outline.entry = match (entry, outline.computations.len()) {
            (Some(entry), _) => entry,
            (None, 0) => return Err(cursor.unexpected("a computation")),
            (None, count) => count - 1,
        };
        outline.unmarked_entry.take_if(|_| entry.is_some());
        Ok(outline)
    }

    /// The instructions of a computation.
    pub fn instructions(&self, computation: &Computation) -> &[Instruction] {
        &self.instructions[computation.instructions.clone()]
    }

    /// The parameters of a computation with their numbers, in that order.
    pub fn parameters(&self, computation: &Computation) -> Result<Vec<(usize, &Instruction)>> {
        let (all, mut numbered) = (self.instructions(computation), Vec::new());
        for instruction in all.iter().filter(|own| self.text.text(own.opcode) == "parameter") {
            let mut cursor = self.text.at(instruction.arguments);
            cursor.expect(b'(')?;
            numbered.push((cursor.integer()?, instruction));
            cursor.expect(b')')?;
        }
        numbered.order_by_key(|&(number, _)| number);
        Ok(numbered)
    }

    pub fn all_instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The value of one of an instruction's [attributes](Self::attributes).
    pub fn attribute(&self, instruction: &Instruction, key: &str) -> Option<Cursor<'a>> {
        let found = self.attributes(instruction).iter().find(|own| self.text.text(own.key) == key);
        found.map(|attribute| self.text.at(attribute.value))
    }

    /// The attributes of an instruction, but for those that never matter.
    pub fn attributes(&self, instruction: &Instruction) -> &[Attribute] {
        &self.attributes[instruction.attributes.start as usize..instruction.attributes.end as usize]
    }

    /// The attributes of all the instructions of a computation.
    pub fn all_attributes(&self, computation: &Computation) -> &[Attribute] {
        &self.attributes[computation.attributes.clone()]
    }

    /// Reads the `HloModule` line, if there is one.
    fn read_header(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        if !cursor.eat_word("HloModule") {
            return Ok(());
        }
        self.name = self.text.text(cursor.name("the module's name")?);
        cursor.eat(b':');
        while let Some(Attribute { key, value }) = next_attribute(cursor)? {
            match cursor.text(key) {
                "entry_computation_layout" => self.unmarked_entry = Some(value),
                "num_partitions" => self.grid.partitions = cursor.at(value).integer()?,
                "replica_count" => self.grid.replicas = cursor.at(value).integer()?,
                "is_scheduled" => self.is_scheduled = cursor.text(value) == "true",
                "frontend_attributes" => self.frontend_attributes = Some(value),
                "input_output_alias" => self.aliases = Some(value),
                "buffer_donor" => self.donors = Some(value),
                "allow_spmd_sharding_propagation_to_parameters" => {
                    self.open[0] = flags(cursor.text(value))
                }
                "allow_spmd_sharding_propagation_to_output" => {
                    self.open[1] = flags(cursor.text(value))
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads one of the tables that metadata refers to, if one comes next.
    fn read_table(&mut self, cursor: &mut Cursor) -> Result<bool> {
        let titles = ["FileNames", "FunctionNames", "FileLocations", "StackFrames"];
        let Some(table) = titles.iter().position(|title| cursor.eat_word(title)) else {
            return Ok(false);
        };
        while cursor.peek().is_some_and(|byte| byte.is_ascii_digit()) {
            self.tables[table].insert(cursor.integer()?, cursor.skip_value()?);
        }
        Ok(true)
    }

    fn read_computation(&mut self, cursor: &mut Cursor<'a>) -> Result<Computation> {
        let name = cursor.name("a computation")?;
        let signature = skip_signature(cursor)?;
        cursor.expect(b'{')?;
        let (first, first_attribute) = (self.instructions.len(), self.attributes.len());
        let mut root = None;
        loop {
            let is_root = cursor.eat_word("ROOT");
            let instruction = self.read_instruction(cursor)?;
            if is_root && let Some(other) = root.replace(self.instructions.len()) {
                return Err(Diagnostic::invalid("the computation has more than one ROOT")
                    .at(instruction.name)
                    .label(self.instructions[other].name, "this is the first"));
            }
            self.instructions.push(instruction);
            if cursor.eat(b'}') {
                break;
            }
        }
        while next_attribute(cursor)?.is_some() {}
        Ok(Computation {
            name,
            signature,
            root: root.unwrap_or(self.instructions.len() - 1) - first,
            instructions: first..self.instructions.len(),
            attributes: first_attribute..self.attributes.len(),
        })
    }

    fn read_instruction(&mut self, cursor: &mut Cursor<'a>) -> Result<Instruction> {
        let name = cursor.name("an instruction")?;
        cursor.expect(b'=')?;
        let unnamed = Instruction::read_unnamed(cursor)?;
        let first = self.attributes.len() as u32;
        let opcode = cursor.text(unnamed.opcode);
        let keeps_all = matches!(opcode, "custom-call" | "send" | "recv");
        if opcode == "custom-call" {
            self.custom_calls.push(self.instructions.len());
        }
        let mut sharding = None;
        while let Some(attribute) = next_attribute(cursor)? {
            match cursor.text(attribute.key) {
                "sharding" => sharding = Some(attribute.value),
                key if keeps_all || !is_ignored(key) => self.attributes.push(attribute),
                _ => {}
            }
        }
        Ok(Instruction {
            name,
            sharding,
            attributes: first..self.attributes.len() as u32,
            ..unnamed
        })
    }
}

/// `{true,false}`
fn flags(list: &str) -> Vec<bool> {
    list.split(',').map(|flag| flag.contains("true")).collect()
}

pub fn next_attribute(cursor: &mut Cursor) -> Result<Option<Attribute>> {
    if !cursor.eat(b',') {
        return Ok(None);
    }
    let key = cursor.name("an attribute")?;
    cursor.expect(b'=')?;
    Ok(Some(Attribute { key, value: cursor.skip_value()? }))
}

fn skip_signature(cursor: &mut Cursor) -> Result<Option<Span>> {
    if cursor.peek() != Some(b'(') {
        return Ok(None);
    }
    let start = cursor.skip_group(b'(')?.start as usize;
    cursor.expect(b'-')?;
    cursor.expect(b'>')?;
    skip_type(cursor)?;
    Ok(Some(cursor.since(start)))
}
