//! What the headers of files say of a program's arguments, before the program has its shapes.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use hlox_ir::Diagnostic;

use super::stored::Stored;
use super::{Format, Result, Role, load, npy, npz, safetensors, unreadable};
use crate::Argument;

/// Describes `count` arguments, from the files that [`read`](super::read) will be given.
pub fn describe(paths: &[impl AsRef<Path>], count: usize) -> Result<Vec<Argument>> {
    let mut arguments = Vec::new();
    for (number, path) in paths.iter().map(AsRef::as_ref).enumerate() {
        let own = in_file(path, number, paths.len(), count);
        arguments.extend(own.map_err(|error| error.within(path.display()))?);
    }
    Ok(arguments)
}

fn in_file(path: &Path, number: usize, files: usize, count: usize) -> Result<Vec<Argument>> {
    let role = Role::Arguments;
    if !path.metadata().map_err(unreadable)?.is_file() {
        let message = "it must be a regular file, since the program takes its shapes from it";
        return Err(Diagnostic::invalid(message));
    }
    let (mut file, mut start) = (BufReader::new(File::open(path).map_err(unreadable)?), Vec::new());
    (&mut file).take(Format::SIGNATURE).read_to_end(&mut start).map_err(unreadable)?;
    file.rewind().map_err(unreadable)?;
    match Format::from_content(&start)? {
        Format::Npy if files == count => Ok(vec![npy::describe(&mut file, &role.name(number))?]),
        Format::Npy => Err(role.wrong_count(count, files)),
        _ if files > 1 => Err(Diagnostic::invalid("an archive must be the only file")),
        Format::Npz => npz::each(&mut file, role, count, |number, mut member| {
            npy::describe(&mut member, &role.name(number))
        }),
        Format::Safetensors => {
            safetensors::each(&load(path)?.1, role, count, |_, name, stored, mut data| {
                stored.describe(&mut data, name)
            })
        }
    }
}

impl Stored {
    /// Reads the data only of a scalar integer.
    pub fn describe(&self, data: &mut impl Read, name: &str) -> Result<Argument> {
        let is_number = self.shape.rank() == 0 && self.shape.element().is_integer();
        let scalar = is_number.then(|| self.read(data, name, &self.shape)).transpose()?;
        let value = scalar.and_then(|scalar| scalar.integer_at(0));
        Ok(Argument { dims: self.shape.dims().into(), value })
    }
}
