//! The sections of a file, and the tables that its operations refer to by number. Entries are
//! only found here; they are decoded if something needs them.

use super::stream::{Stream, corrupt, lookup};
use super::{MAGIC, NEWEST_STABLEHLO, too_new};
use crate::stablehlo::Result;

/// The versions of MLIR's format in which something changed.
pub mod since {
    pub const DIALECT_VERSIONS: usize = 1;
    pub const REGION_SECTIONS: usize = 2;
    pub const USE_ORDERS: usize = 3;
    pub const OPTIONAL_LOCATIONS: usize = 4;
    pub const PROPERTIES: usize = 5;
    pub const NEWEST: usize = 6;
}

/// Whose encoding an attribute or a type has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Builtin,
    Vhlo,
    Sdy,
    Stablehlo,
    Quant,
    /// MLIR's text, up to a zero byte.
    Text,
    Other,
}

/// An attribute or a type, not yet decoded.
pub type Encoded<'a> = (Encoding, Stream<'a>);

/// A file, divided up.
#[derive(Default)]
pub struct Tables<'a> {
    pub file: &'a [u8],
    pub version: usize,
    /// The dialect and the name of each op.
    pub op_names: Vec<(&'a str, &'a str)>,
    pub attributes: Vec<Encoded<'a>>,
    pub types: Vec<Encoded<'a>>,
    pub properties: Vec<Stream<'a>>,
    pub operations: Stream<'a>,
    strings: Vec<&'a [u8]>,
    dialects: Vec<&'a str>,
}

impl<'a> Tables<'a> {
    /// Divides up a file that starts with [`MAGIC`].
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let mut stream = Stream(file);
        stream.take(MAGIC.len())?;
        let version = stream.number()?;
        check_versions(version, &String::from_utf8_lossy(stream.terminated()?))?;
        let mut sections = [None; 9];
        while !stream.is_empty() {
            let (id, content) = stream.section(file)?;
            match sections.get_mut(usize::from(id)) {
                Some(section @ None) => *section = Some(content),
                _ => return Err(corrupt(format_args!("section {id} is unknown or repeated"))),
            }
        }
        let [Some(strings), Some(dialects), Some(data), Some(sizes), Some(operations), .., last] =
            sections
        else {
            return Err(corrupt("a section is missing"));
        };
        let mut tables = Self { file, version, operations, ..Self::default() };
        tables.read_strings(strings)?;
        tables.read_dialects(dialects)?;
        tables.read_entries(sizes, data)?;
        if version >= since::PROPERTIES {
            let mut properties = last.ok_or_else(|| corrupt("a section is missing"))?;
            tables.properties = properties.list(|stream| stream.blob().map(Stream))?;
        }
        Ok(tables)
    }

    /// The bytes of a string.
    pub fn bytes(&self, number: usize) -> Result<&'a [u8]> {
        lookup(&self.strings, number, "string").copied()
    }

    /// A string that is a name or a path.
    pub fn string(&self, number: usize) -> Result<&'a str> {
        const MAX_BYTES: usize = 4096;
        let bytes = Some(self.bytes(number)?).filter(|bytes| bytes.len() <= MAX_BYTES);
        let name = bytes.and_then(|bytes| str::from_utf8(bytes).ok());
        name.ok_or_else(|| corrupt("a name is too long, or is not valid UTF-8"))
    }

    /// An attribute.
    pub fn attribute(&self, number: usize) -> Result<Encoded<'a>> {
        lookup(&self.attributes, number, "attribute").copied()
    }

    /// The lengths come first, last string first. Each counts a closing zero byte.
    fn read_strings(&mut self, mut stream: Stream<'a>) -> Result<()> {
        let lengths: Vec<usize> = stream.list(Stream::number)?;
        self.strings.reserve(lengths.len());
        for &length in lengths.iter().rev() {
            self.strings.push(&stream.take(length)?[..length.saturating_sub(1)]);
        }
        Ok(())
    }

    fn read_dialects(&mut self, mut stream: Stream<'a>) -> Result<()> {
        for _ in 0..stream.count()? {
            let (name, has_version) = self.flagged_since(since::DIALECT_VERSIONS, &mut stream)?;
            self.dialects.push(self.string(name)?);
            if has_version {
                stream.section(self.file)?;
            }
        }
        if self.version >= since::OPTIONAL_LOCATIONS {
            self.op_names.reserve(stream.count()?);
        }
        while !stream.is_empty() {
            let dialect = *lookup(&self.dialects, stream.number()?, "dialect")?;
            for _ in 0..stream.count()? {
                let (name, _is_registered) = self.flagged_since(since::PROPERTIES, &mut stream)?;
                self.op_names.push((dialect, self.string(name)?));
            }
        }
        Ok(())
    }

    fn flagged_since(&self, version: usize, stream: &mut Stream<'a>) -> Result<(usize, bool)> {
        if self.version >= version { stream.flagged() } else { Ok((stream.number()?, false)) }
    }

    /// The sizes are in runs of one dialect: all the attributes, then all the types.
    fn read_entries(&mut self, mut sizes: Stream<'a>, mut data: Stream<'a>) -> Result<()> {
        let (attributes, types) = (sizes.count()?, sizes.count()?);
        self.attributes.reserve(attributes + types);
        while !sizes.is_empty() {
            let own = match *lookup(&self.dialects, sizes.number()?, "dialect")? {
                "builtin" => Encoding::Builtin,
                "vhlo" => Encoding::Vhlo,
                "sdy" => Encoding::Sdy,
                "stablehlo" => Encoding::Stablehlo,
                "quant" => Encoding::Quant,
                _ => Encoding::Other,
            };
            for _ in 0..sizes.count()? {
                let (size, is_own) = sizes.flagged()?;
                let encoding = if is_own { own } else { Encoding::Text };
                self.attributes.push((encoding, Stream(data.take(size)?)));
            }
        }
        if self.attributes.len() != attributes + types {
            return Err(corrupt("it miscounts its attributes and types"));
        }
        self.types = self.attributes.split_off(attributes);
        Ok(())
    }
}

fn check_versions(format: usize, producer: &str) -> Result<()> {
    let stablehlo = producer.strip_prefix("StableHLO_v").and_then(|version| {
        let numbers = version.split('.').map(|number| number.parse::<i64>().ok());
        numbers.collect::<Option<Vec<_>>>().map(|numbers| (version, numbers))
    });
    match stablehlo {
        // The last number of a version never changes the format.
        Some((version, numbers)) if numbers.iter().take(2).gt(&NEWEST_STABLEHLO[..2]) => {
            Err(too_new(format_args!("StableHLO {version}")))
        }
        _ if format > since::NEWEST => {
            Err(too_new(format_args!("version {format} of MLIR bytecode")))
        }
        _ => Ok(()),
    }
}
