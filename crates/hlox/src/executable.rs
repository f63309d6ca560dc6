//! Compiled programs.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use hlox_devices::Device;
use hlox_formats::{Grid, Source};
use hlox_runtime::{Run, Subnormals, ThreadPool};
use hlox_watch::{Alarm, Operation};
use tracing::info_span;

use crate::compile::{Compiled, Request, compile, dump};
use crate::team::Team;
use crate::{Array, Error, Module, Options, Shape, bounded};

/// A program in machine code. Any number of threads may run it at once.
pub struct Executable {
    name: String,
    pub(crate) compiled: Compiled,
    pub(crate) pool: Arc<ThreadPool>,
    /// For each of several local devices, its share of the threads.
    shares: OnceLock<Vec<Arc<ThreadPool>>>,
    /// Whether the first device does all the work, and so needs all the threads.
    runs_once: bool,
    grid: Grid,
    team: Team,
    subnormals: Subnormals,
    parameters: Vec<Shape>,
    results: Vec<Shape>,
    pub(crate) source: Arc<Source>,
}

impl Executable {
    /// `adjust` may change what the options ask of the compiler.
    pub(crate) fn new<'a>(
        module: &Module,
        options: &Options,
        adjust: impl FnOnce(&mut Request<'a>),
    ) -> Result<Self, Error> {
        hlox_runtime::check_process().map_err(Error::plain)?;
        options.runnable_isa()?;
        let (name, mut request) = (module.ir.name.clone(), options.request());
        adjust(&mut request);
        let _inside = info_span!("compile", program = name).entered();
        let pool = shared_pool(options.chosen_threads(), 0);
        request.tilings =
            options.tilings(&module.ir, &request, &pool).map_err(|e| module.error(&e))?;
        let _alarm = Alarm::arm(Operation::Compilation, &name, options.alarm_after);
        let dumped = options.dump.iter().try_for_each(|folder| dump(&module.ir, &request, folder));
        let compiled = dumped.and_then(|()| compile(&module.ir, &request));
        Ok(Self {
            name,
            compiled: compiled.map_err(|error| module.error(&error))?,
            pool,
            shares: OnceLock::new(),
            runs_once: module.signature.runs_once,
            grid: module.signature.grid,
            team: Team::here(module, options),
            subnormals: options.chosen_subnormals(),
            parameters: module.parameters(),
            results: module.results(),
            source: Arc::clone(&module.source),
        })
    }

    /// Runs the program to its end on the calling thread, which other threads may help.
    ///
    /// # Errors
    /// If the arguments do not have the shapes of [`Module::parameters`], memory runs out, a size
    /// exceeds its bound, one of the program's `check` ops fails, or it needs several devices.
    pub fn run(&self, arguments: &[Array]) -> Result<Vec<Array>, Error> {
        if self.grid.devices() > 1 {
            let message =
                format!("the program has {} devices: call `run_on_devices`", self.grid.devices());
            return Err(Error::invalid(message));
        }
        self.execute(arguments.to_vec(), Run::default())
    }

    /// Runs the program on all of its [devices](Module::devices) at once, each on a thread, and
    /// gives the results of each. Device `d` is partition `d % partitions` of replica
    /// `d / partitions`.
    ///
    /// # Errors
    /// As for [`Executable::run`] on any device, if there is not one list of arguments for each, or
    /// if a collective outlasts [`Options::collective_timeout`].
    pub fn run_on_devices(&self, arguments: &[Vec<Array>]) -> Result<Vec<Vec<Array>>, Error> {
        let (devices, found) = (self.grid.devices(), arguments.len());
        if found != devices {
            let message =
                format!("the program has {devices} devices, but got arguments for {found}");
            return Err(Error::invalid(message));
        }
        self.team.run(arguments.to_vec(), None, |device, own| self.execute(own, device.into()))
    }

    pub(crate) fn execute(&self, arguments: Vec<Array>, run: Run) -> Result<Vec<Array>, Error> {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let _inside = info_span!(
            "execute",
            device = run.device.seat.id,
            program = self.name,
            run_id = RUNS.fetch_add(1, Ordering::Relaxed) + 1,
            replica = run.device.number / self.grid.partitions,
            partition = run.device.number % self.grid.partitions,
        )
        .entered();
        self.check(&arguments)?;
        let arguments = bounded::spread(&self.parameters, arguments)?;
        let buffers = arguments.into_iter().map(|argument| argument.buffer).collect();
        let results = (self.compiled.run(self.pool_of(run.device), self.subnormals, buffers, run))
            .map_err(|error| Error::new(&error, Some(&self.source)))?;
        bounded::pack(&self.results, results)
    }

    fn pool_of(&self, device: Device) -> &ThreadPool {
        let count = device.local_count();
        if count == 1 || self.runs_once {
            return &self.pool;
        }
        let (each, spare) = (self.pool.threads() / count, self.pool.threads() % count);
        let share = |place| shared_pool((each + usize::from(place < spare)).max(1), place);
        let shares = self.shares.get_or_init(|| (0..count).map(share).collect());
        shares.get(device.seat.place).unwrap_or(&self.pool)
    }

    fn check(&self, arguments: &[Array]) -> Result<(), Error> {
        let (expected, found) = (self.parameters.len(), arguments.len());
        if expected != found {
            let plural = if expected == 1 { "" } else { "s" };
            let message = format!("the program takes {expected} argument{plural}, but got {found}");
            return Err(Error::invalid(message));
        }
        for (number, (expected, argument)) in self.parameters.iter().zip(arguments).enumerate() {
            let found = argument.shape();
            if found.0.element() != expected.0.element() || !expected.0.admits(found.dims()) {
                let message = format!("argument {number} is {found}, but must be {expected}");
                return Err(Error::invalid(message));
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable")
            .field("parameters", &self.parameters)
            .field("results", &self.results)
            .finish_non_exhaustive()
    }
}

/// Devices in the same place with the same number of threads share them, whatever they run. The
/// last executable to go ends them.
fn shared_pool(threads: usize, place: usize) -> Arc<ThreadPool> {
    static POOLS: Mutex<Vec<([usize; 2], Weak<ThreadPool>)>> = Mutex::new(Vec::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    pools.retain(|(_, pool)| pool.strong_count() > 0);
    let found =
        pools.iter().filter(|(key, _)| *key == [threads, place]).find_map(|p| p.1.upgrade());
    found.unwrap_or_else(|| {
        let pool = Arc::new(ThreadPool::new(threads));
        pools.push(([threads, place], Arc::downgrade(&pool)));
        pool
    })
}
