//! Arrays in and out of files: .npy, .npz and .safetensors.
//!
//! A reader is told which shapes to expect, and checks each header against them before it
//! allocates. So no file, however it lies, takes more memory than itself and the program's arrays.

mod describe;
mod destination;
mod header;
mod npy;
mod npz;
mod safetensors;
mod stored;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::Path;

use hlox_ir::{Diagnostic, Literal, Shape};

pub use describe::describe;
pub use destination::{Destination, discard_drafts};

type Result<T> = std::result::Result<T, Diagnostic>;

/// What a list of arrays is to a program, which gives them their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `arg0`, `arg1`, ...
    Arguments,
    /// `out0`, `out1`, ...
    Results,
}

impl Role {
    fn prefix(self) -> &'static str {
        match self {
            Self::Arguments => "arg",
            Self::Results => "out",
        }
    }

    /// The name of an array in a file.
    pub fn name(self, number: usize) -> String {
        format!("{}{number}", self.prefix())
    }

    /// The number in a name of ours, or in the name that `numpy.savez` gives an unnamed array.
    fn number(self, name: &str) -> Option<usize> {
        name.strip_prefix(self.prefix()).or_else(|| name.strip_prefix("arr_"))?.parse().ok()
    }

    fn demand(self, count: usize) -> String {
        let plural = if count == 1 { "" } else { "s" };
        match self {
            Self::Arguments => format!("the program takes {count} argument{plural}"),
            Self::Results => format!("the program has {count} result{plural}"),
        }
    }

    fn wrong_count(self, count: usize, files: usize) -> Diagnostic {
        Diagnostic::invalid(format!("{}, but got {files}", self.demand(count))).help(
            self.with_hint("repeat the option with one .npy file for each array, or give one .npz"),
        )
    }

    /// The help for too few arrays.
    fn with_hint(self, help: &str) -> String {
        const CAPTURED: &str = "JAX may pass the arrays over 1 KiB that a function captures as extra arguments, before its own";
        if self == Self::Arguments { format!("{help}. {CAPTURED}") } else { help.into() }
    }

    /// For each of `count` arrays, its place among an archive's names. Names of no number are
    /// passed over, so one archive may hold both arguments and results.
    fn locate(self, names: &[impl AsRef<str>], count: usize) -> Result<Vec<usize>> {
        let mut places = vec![None; count];
        for (place, name) in names.iter().map(AsRef::as_ref).enumerate() {
            let Some(number) = self.number(name) else { continue };
            let problem = match places.get_mut(number).map(|slot| slot.replace(place)) {
                Some(None) => continue,
                Some(Some(other)) => format!("both {} and {name} are there", names[other].as_ref()),
                None => format!("it holds {name}, but {}", self.demand(count)),
            };
            return Err(Diagnostic::invalid(problem));
        }
        let missing = |number| {
            let mut shown: Vec<&str> = names.iter().take(8).map(AsRef::as_ref).collect();
            shown.extend((names.len() > shown.len()).then_some("..."));
            let held = if shown.is_empty() { "nothing".into() } else { shown.join(", ") };
            Diagnostic::invalid(format!("{} is missing: {}", self.name(number), self.demand(count)))
                .help(self.with_hint(&format!("the file holds {held}")))
        };
        places.into_iter().enumerate().map(|(n, place)| place.ok_or_else(|| missing(n))).collect()
    }
}

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// NumPy's file of one array.
    Npy,
    /// NumPy's zip archive of .npy files.
    Npz,
    /// Hugging Face's archive.
    Safetensors,
}

impl Format {
    /// The bytes that suffice to tell the formats apart.
    const SIGNATURE: u64 = 9;

    /// The format that a file's name asks for. Only writing goes by names.
    pub fn from_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "npy" => Some(Self::Npy),
            "npz" => Some(Self::Npz),
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }

    fn from_content(start: &[u8]) -> Result<Self> {
        match start {
            _ if start.starts_with(npy::MAGIC) => Ok(Self::Npy),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Ok(Self::Safetensors),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Self::Npz),
            [] => Err(Diagnostic::invalid("the file is empty")),
            _ => Err(Diagnostic::invalid("not a .npy, .npz or .safetensors file")),
        }
    }

    /// Refuses arrays that this format cannot hold.
    pub fn check(self, shapes: &[&Shape]) -> Result<()> {
        let problem = match self {
            Self::Npy if shapes.len() != 1 => {
                format!("a .npy file holds one array, but there are {}", shapes.len())
            }
            Self::Safetensors => match shapes.iter().find(|s| !safetensors::holds(s.element())) {
                Some(shape) => format!("a .safetensors file cannot hold {shape}"),
                None => return Ok(()),
            },
            _ => return Ok(()),
        };
        Err(Diagnostic::invalid(problem).help("write a .npz file"))
    }

    /// Writes arrays, given as shapes and row-major bytes, that have passed [`Format::check`].
    pub fn write(
        self,
        role: Role,
        arrays: &[(&Shape, &[u8])],
        out: &mut (impl Write + Seek),
    ) -> io::Result<()> {
        match self {
            Self::Npy => arrays.iter().try_for_each(|(shape, bytes)| npy::write(shape, bytes, out)),
            Self::Npz => npz::write(role, arrays, out),
            Self::Safetensors => safetensors::write(role, arrays, out),
        }
    }
}

/// Reads arrays of these shapes, from one archive or from one .npy file for each.
pub fn read(paths: &[impl AsRef<Path>], role: Role, shapes: &[&Shape]) -> Result<Vec<Literal>> {
    let mut arrays = Vec::new();
    for (number, path) in paths.iter().map(AsRef::as_ref).enumerate() {
        let in_file = |error: Diagnostic| error.within(path.display());
        let (format, bytes) = load(path).map_err(in_file)?;
        let found = match format {
            Format::Npy if paths.len() == shapes.len() => {
                npy::read(&mut &*bytes, &role.name(number), shapes[number]).map(|array| vec![array])
            }
            Format::Npy => return Err(role.wrong_count(shapes.len(), paths.len())),
            _ if paths.len() > 1 => Err(Diagnostic::invalid("an archive must be the only file")),
            Format::Npz => npz::read(&mut Cursor::new(&*bytes), role, shapes),
            Format::Safetensors => safetensors::read(&bytes, role, shapes),
        };
        arrays.extend(found.map_err(in_file)?);
    }
    Ok(arrays)
}

/// A whole file, which may be a pipe. One of another format is refused at its first bytes.
fn load(path: &Path) -> Result<(Format, Vec<u8>)> {
    let mut file = File::open(path).map_err(unreadable)?;
    let mut bytes = Vec::new();
    (&mut file).take(Format::SIGNATURE).read_to_end(&mut bytes).map_err(unreadable)?;
    let format = Format::from_content(&bytes)?;
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    Ok((format, bytes))
}

fn unreadable(error: io::Error) -> Diagnostic {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Diagnostic::invalid("the file is truncated"),
        _ => Diagnostic::invalid(format!("cannot read it: {error}")),
    }
}
