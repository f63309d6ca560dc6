//! Picks the programs out of a folder, such as one that XLA has dumped to.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hlox_ir::Order;

use crate::console::{Failure, Result};

/// How XLA ends the name of each form of a module, from the best to replay to the worst. A star
/// stands for any text.
const FORMS: [&str; 10] = [
    ".snapshot.*pb",
    ".snapshot.*txt",
    ".hlo_unoptimized_snapshot.pb",
    ".hlo_unoptimized_snapshot.*txt",
    ".before_optimizations.txt",
    ".before_optimizations.hlo.pb",
    ".before_optimizations.hlo.pbtxt",
    "after_optimizations.txt",
    "after_optimizations.hlo.pb",
    "after_optimizations.hlo.pbtxt",
];

/// The paths, with each folder replaced by the programs in it.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut programs = Vec::new();
    for path in paths {
        programs.extend(if path.is_dir() { programs_in(path)? } else { vec![path.clone()] });
    }
    Ok(programs)
}

fn programs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let unreadable = |e| Failure::new(format_args!("cannot read {}: {e}", folder.display()));
    let mut modules = BTreeMap::<String, Vec<(usize, PathBuf)>>::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if let Some((module, rank)) = classify(&name).filter(|_| path.is_file()) {
            modules.entry(module.into()).or_default().push((rank, path));
        }
    }
    if modules.is_empty() {
        let folder = folder.display();
        return Err(Failure::new(format_args!(
            "the directory {folder} has no dump of XLA's, and no .hlo, .mlir or .mlirbc file"
        )));
    }
    let best = |mut files: Vec<(usize, PathBuf)>| {
        files.order();
        let best = files[0].0;
        files.into_iter().filter(move |file| file.0 == best).map(|file| file.1)
    };
    Ok(modules.into_values().flat_map(best).collect())
}

/// The module that a file holds, and the rank of its form.
fn classify(name: &str) -> Option<(&str, usize)> {
    let is_form = |form: &&str| {
        let (middle, end) = form.split_once('*').unwrap_or(("", form));
        name.contains(middle) && name.ends_with(end)
    };
    if let Some(rank) = FORMS.iter().position(is_form) {
        let mut dots = name.match_indices('.').map(|(at, _)| at);
        let end = dots.nth(usize::from(name.starts_with("module_")))?;
        return Some((&name[..end], rank));
    }
    let is_program = [".hlo", ".mlir", ".mlirbc"].iter().any(|ending| name.ends_with(ending));
    (is_program && !name.starts_with('.')).then_some((name, 0))
}
