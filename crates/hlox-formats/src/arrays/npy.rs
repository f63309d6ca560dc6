//! NumPy's file of one array: a signature, a version, a header and the data.

use std::io::{self, Read, Write};

use hlox_ir::{Diagnostic, Literal, Shape};

use super::stored::Stored;
use super::{Result, header, unreadable};
use crate::Argument;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Far more than the header of any array within the limit on rank.
const MAX_HEADER: usize = u16::MAX as usize;

/// NumPy starts the data at a multiple of this.
const ALIGNMENT: usize = 64;

pub fn read(file: &mut impl Read, name: &str, expected: &Shape) -> Result<Literal> {
    read_header(file, name)?.read(file, name, expected)
}

pub fn describe(file: &mut impl Read, name: &str) -> Result<Argument> {
    read_header(file, name)?.describe(file, name)
}

fn read_header(file: &mut impl Read, name: &str) -> Result<Stored> {
    let mut start = [0; 8];
    file.read_exact(&mut start).map_err(unreadable)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => {
            let message = format!("version {major}.{minor} of the .npy format is not supported");
            return Err(Diagnostic::unsupported(message));
        }
        _ => return Err(Diagnostic::invalid(format!("{name} is not a .npy array"))),
    };
    let mut length = [0; 4];
    file.read_exact(&mut length[..length_bytes]).map_err(unreadable)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_HEADER {
        return Err(Diagnostic::limit(format!("the header of {name} exceeds {MAX_HEADER} bytes")));
    }
    let mut text = vec![0; length];
    file.read_exact(&mut text).map_err(unreadable)?;
    header::parse(&String::from_utf8_lossy(&text)).map_err(|error| error.within(name))
}

pub fn write(shape: &Shape, bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    let text = header::print(shape);
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let padded = format!("{text:width$}\n", width = length - 1);
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat())?;
    out.write_all(bytes)
}
