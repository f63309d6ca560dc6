//! The devices and the processes of `hlox run`.

use std::env;
use std::path::{Path, PathBuf};

use clap::{Args, value_parser};
use hlox::internal::{self, Team};
use hlox::{Module, Options};
use hlox_devices::{Seat, World};
use hlox_formats::Counts;
use hlox_ir::Exchange;

use crate::console::{Failure, Result};

const MOST: i64 = Exchange::MAX_DEVICES as i64;

#[derive(Args)]
#[command(next_help_heading = "Devices")]
pub struct Devices {
    /// Devices in each process [default: as many as the module needs]
    #[arg(long, env = "HLOX_DEVICES", value_name = "N", value_parser = value_parser!(u16).range(1..=MOST))]
    #[arg(alias = "xla_force_host_platform_device_count")]
    devices: Option<u16>,
    /// Copies of the program [default: the module's count, or else one on each device]
    #[arg(long = "num_replicas", value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = count)]
    replicas: Option<i64>,
    /// Devices that each copy is split among [default: the module's count]
    #[arg(long = "num_partitions", value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = count)]
    partitions: Option<i64>,
}

fn count(text: &str) -> std::result::Result<i64, String> {
    let count = text.parse().ok().filter(|count| *count == -1 || (1..=MOST).contains(count));
    count.ok_or(format!("expected a number from 1 to {MOST}, or -1 for the default"))
}

impl Devices {
    fn per_process(&self) -> Result<Option<usize>> {
        let flags = env::var("XLA_FLAGS").unwrap_or_default();
        match (self.devices, internal::devices_in_xla_flags(&flags)) {
            (None, Some(text)) => {
                count(text).map(|count| count.try_into().ok()).map_err(|expected| {
                    Failure::Usage(format!(
                        "the number of devices in XLA_FLAGS is `{text}`: {expected}"
                    ))
                })
            }
            (devices, _) => Ok(devices.map(usize::from)),
        }
    }

    /// What the flags ask of a module's reader.
    pub fn counts(&self, options: &Options) -> Result<Counts> {
        let given = |flag: Option<i64>| flag?.try_into().ok();
        let devices = self.per_process()?.unwrap_or(1) * processes(options);
        let (replicas, partitions) = (given(self.replicas), given(self.partitions));
        Ok(Counts { replicas, partitions, devices: Some(devices) })
    }

    /// Gives each process an equal run of the module's devices.
    pub fn team(&self, module: &Module, options: &Options) -> Result<Team> {
        let (needed, processes) = (module.devices(), processes(options));
        if !needed.is_multiple_of(processes) {
            return Err(Failure::new(format_args!(
                "the program has {needed} devices, which {processes} processes cannot share equally"
            )));
        }
        let each = needed / processes;
        if let Some(offered) = self.per_process()?.filter(|&offered| offered < each) {
            return Err(Failure::new(format_args!(
                "the program needs {each} devices in each process, but --devices is {offered}"
            )));
        }
        Ok(Team::new(module, options, Seat::all((0..needed).map(|id| (id, id / each)))))
    }
}

fn processes(options: &Options) -> usize {
    internal::world(options).map_or(1, World::processes)
}

/// One of this process's devices.
#[derive(Clone, Copy)]
pub struct Local {
    /// Its number among all.
    pub number: usize,
    /// Whether the program has others.
    pub has_company: bool,
}

impl Local {
    pub fn all(team: &Team) -> Vec<Self> {
        team.local().map(|(number, _)| Self { number, has_company: team.size() > 1 }).collect()
    }

    /// What each line about the device starts with.
    pub fn prefix(self) -> String {
        if self.has_company { format!("[{}] ", self.number) } else { String::new() }
    }

    /// The device's own file: among several, `out.device_2.npz` for `out.npz`.
    pub fn file(self, path: &Path) -> PathBuf {
        let own = path.with_extension(format!("device_{}", self.number));
        if self.has_company {
            own.with_added_extension(path.extension().unwrap_or_default())
        } else {
            path.into()
        }
    }
}

/// See [`World::file`].
pub fn process_file(path: &Path, options: &Options) -> PathBuf {
    internal::world(options).map_or_else(|| path.into(), |world| world.file(path))
}
