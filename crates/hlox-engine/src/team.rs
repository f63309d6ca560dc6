//! The devices that run a module together.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hlox_devices::{Device, Placement};
use hlox_formats::Source;

use crate::{Error, Module, Result, Settings};

/// A [`hlox_devices::Team`] whose errors point into a module's source.
pub struct Team {
    /// The devices.
    pub devices: hlox_devices::Team,
    pub(crate) source: Arc<Source>,
}

impl Team {
    /// Without placements, the devices are in this process, and have the ids 0, 1 and so on.
    pub fn new(module: &Module, settings: &Settings, placements: Option<Vec<Placement>>) -> Self {
        let here = settings.world.map_or(0, hlox_devices::World::process);
        let placements = placements
            .unwrap_or_else(|| Placement::all((0..module.devices()).map(|id| (id, here))));
        let is_spread = placements.iter().any(|own| own.process != placements[0].process);
        let devices = hlox_devices::Team {
            program: module.name().into(),
            fingerprint: if is_spread { fingerprint(module, settings, &placements) } else { 0 },
            placements,
            world: settings.world,
            timeouts: settings.timeouts(),
            spares_caller: false,
        };
        Self { devices, source: Arc::clone(&module.source) }
    }

    /// See [`hlox_devices::Team::run`].
    pub fn run<I: Send, O: Send>(
        &self,
        inputs: Vec<I>,
        cancel: Option<&AtomicBool>,
        work: impl Fn(Device, I) -> Result<O> + Sync,
    ) -> Result<Vec<O>> {
        hlox_runtime::check_process()?;
        let work =
            |device: Device<'_>, input| work(device, input).map_err(|error| error.diagnostic);
        self.devices.run(inputs, cancel, work).map_err(|e| Error::new(e, Some(&self.source)))
    }
}

/// A hash of all that decides which collectives a run makes, and in what order.
fn fingerprint(module: &Module, settings: &Settings, placements: &[Placement]) -> u64 {
    let hasher = &mut DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), settings.backend().target(), placements).hash(hasher);
    module.signature().parameters.iter().for_each(|port| port.donation.is_some().hash(hasher));
    for computation in module.graph().computations() {
        computation.nodes().iter().for_each(|node| (&node.op, &node.operands).hash(hasher));
        computation.results().hash(hasher);
    }
    hasher.finish()
}
