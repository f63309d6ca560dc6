//! The devices that run a module together.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hlox_devices::{Device, Seat};
use hlox_formats::Source;
use hlox_ir::{Computation, Op};

use crate::{Error, Module, Options};

/// A [`hlox_devices::Team`] whose errors point into a module's source.
pub struct Team {
    devices: hlox_devices::Team,
    source: Arc<Source>,
}

impl Team {
    /// `seats` has one for each of the module's devices.
    pub fn new(module: &Module, options: &Options, seats: Vec<Seat>) -> Self {
        let is_spread = seats.iter().any(|seat| seat.process != seats[0].process);
        let devices = hlox_devices::Team {
            program: module.ir.name.clone(),
            fingerprint: if is_spread { fingerprint(module, options, &seats) } else { 0 },
            seats,
            world: options.world,
            patience: options.patience(),
            spares_caller: calls_python(module),
        };
        Self { devices, source: Arc::clone(&module.source) }
    }

    /// A team of devices in this process, with the ids 0, 1 and so on.
    pub fn here(module: &Module, options: &Options) -> Self {
        let process = options.world.map_or(0, hlox_devices::World::process);
        Self::new(module, options, Seat::all((0..module.devices()).map(|id| (id, process))))
    }

    /// The number and the seat of each device in this process.
    pub fn local(&self) -> impl Iterator<Item = (usize, Seat)> + Clone {
        self.devices.local()
    }

    /// The number of devices in all processes.
    pub fn size(&self) -> usize {
        self.devices.seats.len()
    }

    /// See [`hlox_devices::Team::run`].
    pub fn run<I: Send, O: Send>(
        &self,
        inputs: Vec<I>,
        cancel: Option<&AtomicBool>,
        work: impl Fn(Device, I) -> Result<O, Error> + Sync,
    ) -> Result<Vec<O>, Error> {
        hlox_runtime::check_process().map_err(Error::plain)?;
        let work =
            |device: Device<'_>, input| work(device, input).map_err(|error| *error.diagnostic);
        self.devices.run(inputs, cancel, work).map_err(|e| Error::new(&e, Some(&self.source)))
    }
}

/// Python's callbacks see the settings of their thread, which must not differ between devices.
fn calls_python(module: &Module) -> bool {
    let mut nodes = module.ir.computations().iter().flat_map(Computation::nodes);
    nodes.any(|node| matches!(&node.op, Op::CustomCall(call) if call.target.contains("python")))
}

/// A hash of all that decides which collectives a run makes, and in what order.
fn fingerprint(module: &Module, options: &Options, seats: &[Seat]) -> u64 {
    let hasher = &mut DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), options.request().target, seats).hash(hasher);
    module.signature.parameters.iter().for_each(|port| port.donation.is_some().hash(hasher));
    for computation in module.ir.computations() {
        computation.nodes().iter().for_each(|node| (&node.op, &node.operands).hash(hasher));
        computation.results().hash(hasher);
    }
    hasher.finish()
}
