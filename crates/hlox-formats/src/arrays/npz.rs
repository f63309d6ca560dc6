//! NumPy's archive: a zip file of .npy files.

use std::io::{self, Read, Seek, SeekFrom, Write};

use hlox_ir::{Diagnostic, Literal, Shape};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Result, Role, npy};

/// From here on, a member with its header may need zip64.
const LARGE_MEMBER: usize = 1 << 31;

/// As a trait object, so that the reader of archives is compiled once.
pub trait Archive: Read + Seek {}

impl<T: Read + Seek> Archive for T {}

pub fn read(file: &mut dyn Archive, role: Role, shapes: &[&Shape]) -> Result<Vec<Literal>> {
    each(file, role, shapes.len(), |number, mut member| {
        npy::read(&mut member, &role.name(number), shapes[number])
    })
}

/// Reads the member for each of `count` numbers.
pub fn each<T>(
    file: &mut dyn Archive,
    role: Role,
    count: usize,
    read: impl Fn(usize, &mut dyn Read) -> Result<T>,
) -> Result<Vec<T>> {
    let mut archive = ZipArchive::new(file).map_err(damaged)?;
    let mut names = Vec::new();
    for name in archive.file_names() {
        let name = name.map_err(damaged)?;
        names.push(name.strip_suffix(".npy").unwrap_or(&name).to_owned());
    }
    let places = role.locate(&names, count)?;
    let member = |(number, place)| read(number, &mut archive.by_index(place).map_err(damaged)?);
    places.into_iter().enumerate().map(member).collect()
}

fn damaged(error: ZipError) -> Diagnostic {
    Diagnostic::invalid(format!("the .npz archive is truncated, damaged or unusual: {error}"))
}

pub fn write(role: Role, arrays: &[(&Shape, &[u8])], out: impl Write + Seek) -> io::Result<()> {
    let mut archive = ZipWriter::new(Deferring { out, outcome: Ok(()), position: 0, end: 0 });
    for (number, (shape, bytes)) in arrays.iter().enumerate() {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(bytes.len() >= LARGE_MEMBER);
        archive.start_file(format!("{}.npy", role.name(number)), options)?;
        npy::write(shape, bytes, &mut archive)?;
    }
    archive.finish()?.outcome
}

/// Keeps the first failure of an empty file for later, and from then on only pretends. A
/// `ZipWriter` that has met one tries again when it is dropped, and prints to standard error.
struct Deferring<W> {
    out: W,
    outcome: io::Result<()>,
    position: u64,
    end: u64,
}

impl<W> Deferring<W> {
    fn attempt(&mut self, act: impl FnOnce(&mut W) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = act(&mut self.out);
        }
    }
}

impl<W: Write> Write for Deferring<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Deferring<W> {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.attempt(|out| out.seek(place).map(drop));
        self.position = match place {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
