//! What the environment says about MPI: whether it launched this process, and where its library is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The library with the standard ABI of MPI 5.
const LIBRARY: &str = "libmpi_abi.so.1";

/// How a launcher such as `mpiexec` has started this process.
#[derive(Debug)]
pub struct Launch {
    /// The libraries to try, in order.
    pub(crate) libraries: Vec<PathBuf>,
}

impl Launch {
    /// `None` unless this is one of several processes. `variable` reads the environment.
    pub fn detect(variable: impl Fn(&str) -> Option<OsString>) -> Option<Self> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let size = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"].map(variable);
        // Slurm counts its tasks whether or not it offers them MPI.
        let is_launched = size[..2].iter().any(Option::is_some)
            || ["PMI_PORT", "PMI_FD", "PMIX_RANK"].iter().any(|name| variable(name).is_some());
        if !is_launched || size.into_iter().flatten().next().is_some_and(|size| size == "1") {
            return None;
        }
        if let Some(library) = variable("HLOX_MPI_LIBRARY") {
            return Some(Self { libraries: vec![library.into()] });
        }
        // The loader does not look in an environment of conda's or pip's.
        let launcher = fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
        let path = variable("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).map(|bin| bin.join("mpiexec")).filter(|p| p.exists());
        let programs = launcher.into_iter().chain(on_path).chain(env::current_exe());
        let beside = programs.filter_map(|program| library_beside(&program));
        Some(Self { libraries: beside.chain([LIBRARY.into()]).collect() })
    }
}

fn library_beside(program: &Path) -> Option<PathBuf> {
    Some(program.parent()?.parent()?.join("lib").join(LIBRARY)).filter(|path| path.exists())
}
