//! One run of a program on all its devices. If one of them fails, they all stop.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock};

use hlox_ir::Diagnostic;
use smallvec::SmallVec;

use crate::memory::SharedMemory;
use crate::transport::{Incoming, Outgoing, Transfer, Transport};
use crate::wait::{Wait, listed};
use crate::{Patience, Result, World, crew, failure, lock};

/// Where one of a program's devices is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seat {
    /// What users call it.
    pub id: usize,
    /// The number of its process.
    pub process: usize,
    /// How many of the program's devices in that process come before it.
    pub place: usize,
}

/// The devices of a program.
#[derive(Clone, Debug)]
pub struct Team {
    /// The program's name.
    pub program: String,
    /// Processes run together only if they agree on this.
    pub fingerprint: u64,
    /// One for each device, by its number in the program.
    pub seats: Vec<Seat>,
    /// The processes, if there are several.
    pub world: Option<&'static World>,
    /// How long devices wait for each other.
    pub patience: Patience,
    /// Whether the caller's thread only waits. Otherwise it runs the first device, which is quicker.
    pub spares_caller: bool,
}

/// What the devices of this process share during a run.
struct Round<'a> {
    team: &'a Team,
    /// Only if the team has devices in other processes.
    world: Option<&'static World>,
    memory: SharedMemory,
    stop: &'a AtomicBool,
    /// The first error, and whether `stop` had been set from outside by then.
    error: OnceLock<(Diagnostic, bool)>,
    has_ended: Vec<AtomicBool>,
}

/// A device during a run. The default is the first, on its own.
#[derive(Clone, Copy, Default)]
pub struct Device<'a> {
    /// Where it is.
    pub seat: Seat,
    /// Its number in the program.
    pub number: usize,
    round: Option<&'a Round<'a>>,
}

impl Seat {
    /// The seats of devices with these ids and processes.
    pub fn all(devices: impl IntoIterator<Item = (usize, usize)>) -> Vec<Self> {
        let mut taken = std::collections::BTreeMap::new();
        let seat = |(id, process)| {
            let count = taken.entry(process).or_insert(0);
            *count += 1;
            Self { id, process, place: *count - 1 }
        };
        devices.into_iter().map(seat).collect()
    }
}

impl Team {
    /// The number and the seat of each device in this process.
    pub fn local(&self) -> impl Iterator<Item = (usize, Seat)> + Clone {
        let here = self.world.map_or(0, World::process);
        self.seats.iter().copied().enumerate().filter(move |(_, seat)| seat.process == here)
    }

    /// Calls `work` for each local device with its input, all at once, and gives their outputs or
    /// else the first error. Setting `cancel` stops them.
    ///
    /// # Panics
    /// Unless there is one input for each local device.
    pub fn run<I: Send, O: Send>(
        &self,
        inputs: Vec<I>,
        cancel: Option<&AtomicBool>,
        work: impl Fn(Device, I) -> Result<O> + Sync,
    ) -> Result<Vec<O>> {
        let local: SmallVec<[_; 8]> = self.local().collect();
        assert_eq!(inputs.len(), local.len(), "each local device takes one input");
        if local.is_empty() {
            return Ok(Vec::new());
        }
        let world = self.world.filter(|_| local.len() < self.seats.len());
        let _turn = world.map(|world| world.begin(self, cancel)).transpose()?;
        let own_flag = AtomicBool::new(false);
        let round = Round {
            team: self,
            world,
            memory: SharedMemory::new(local.len()),
            stop: cancel.unwrap_or(&own_flag),
            error: OnceLock::new(),
            has_ended: local.iter().map(|_| AtomicBool::new(false)).collect(),
        };
        let desks: Vec<_> = inputs.into_iter().map(|x| Mutex::new((Some(x), None))).collect();
        let spared = usize::from(self.spares_caller);
        let started = crew::all_at_once(spared + local.len(), &|thread| {
            let Some(place) = thread.checked_sub(spared) else { return };
            let ((number, seat), (input, output)) = (local[place], &mut *lock(&desks[place]));
            let device = Device { seat, number, round: Some(&round) };
            let _ending = Ending(device);
            match input.take().map(|input| work(device, input)).transpose() {
                Ok(outcome) => *output = outcome,
                Err(error) => round.fail(seat, error),
            }
        });
        started.unwrap_or_else(|error| round.fail(local[0].1, error));
        if let Some((error, was_cancelled)) = round.error.get() {
            // The flag is the caller's, who must not take a failure for its own request.
            round.stop.store(*was_cancelled, Relaxed);
            return Err(error.clone());
        }
        Ok(desks.iter().filter_map(|desk| lock(desk).1.take()).collect())
    }
}

/// Tells the others that a device will send no more, even if it panics.
struct Ending<'a>(Device<'a>);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let Device { seat, round: Some(round), .. } = self.0 else { return };
        if std::thread::panicking() {
            round.fail(seat, Diagnostic::internal("it panicked"));
        }
        round.has_ended[seat.place].store(true, Release);
    }
}

impl Round<'_> {
    fn fail(&self, seat: Seat, mut error: Diagnostic) {
        self.error.get_or_init(|| {
            if self.team.seats.len() > 1 {
                error.message = format!("device {}: {}", seat.id, error.message);
            }
            self.world.iter().for_each(|world| world.fail(&error.message));
            (error, self.stop.swap(true, Relaxed))
        });
    }

    fn transport(&self, from: Seat, to: Seat) -> &dyn Transport {
        match self.world {
            Some(world) if from.process != to.process => world,
            _ => &self.memory,
        }
    }

    fn describe(&self, seat: Seat) -> String {
        let process = self.world.map(|_| format!(" of process {}", seat.process));
        format!("device {}{}", seat.id, process.unwrap_or_default())
    }
}

impl<'a> Device<'a> {
    /// A device that runs a program of its own.
    pub fn alone(id: usize) -> Self {
        Self { seat: Seat { id, ..Seat::default() }, ..Self::default() }
    }

    /// How many devices run the program.
    pub fn team_size(&self) -> usize {
        self.round.map_or(1, |round| round.team.seats.len())
    }

    /// How many of them are in this process.
    pub fn local_count(&self) -> usize {
        self.round.map_or(1, |round| round.has_ended.len())
    }

    /// A flag that is set once the device should stop.
    pub fn stop_flag(&self) -> Option<&'a AtomicBool> {
        self.round.map(|round| round.stop)
    }

    /// Sends and receives, and returns when all of it is done. Each list names a device once at
    /// most, and may name this one.
    pub fn exchange<'r>(
        &self,
        name: &str,
        outgoing: &[Outgoing],
        incoming: impl IntoIterator<Item = Incoming<'r>>,
    ) -> Result {
        let round =
            self.round.ok_or_else(|| Diagnostic::invalid(format!("{name} needs a team")))?;
        let mut pending = Vec::new();
        for data in outgoing {
            let peer = round.team.seats[data.to];
            pending.push((peer, round.transport(self.seat, peer).send(self.seat, peer, data)?));
        }
        for Incoming { from, name, arrays } in incoming {
            let (peer, arrays) =
                (round.team.seats[from], arrays.into_iter().map(|array| &mut *array).collect());
            let room = Incoming { from, name, arrays };
            pending.push((peer, round.transport(peer, self.seat).receive(peer, self.seat, room)?));
        }
        self.complete(round, name, pending)
    }

    fn complete(&self, round: &Round, name: &str, mut pending: Vec<(Seat, Transfer)>) -> Result {
        let mut wait = Wait::new(round.team.patience);
        loop {
            let before = pending.len();
            for at in (0..before).rev() {
                let (peer, transfer) = &mut pending[at];
                // Read first: what a device did before it ended is then sure to be seen.
                let has_ended = wait.is_long()
                    && peer.process == self.seat.process
                    && round.has_ended[peer.place].load(Acquire);
                if transfer()? {
                    drop(pending.swap_remove(at));
                } else if has_ended {
                    let peer = round.describe(*peer);
                    return Err(failure(format!("{peer} has ended without coming to this {name}")));
                }
            }
            if pending.is_empty() {
                return Ok(());
            }
            if round.stop.load(Relaxed) {
                return Err(Diagnostic::limit("the run was cancelled"));
            }
            if pending.len() < before {
                continue;
            }
            round.world.filter(|_| wait.is_long()).map_or(Ok(()), World::check)?;
            wait.pause(|| {
                let mut missing: Vec<_> = pending.iter().map(|&(peer, _)| peer).collect();
                missing.sort_unstable_by_key(|seat| seat.id);
                missing.dedup();
                let missing = listed(missing.into_iter().map(|seat| round.describe(seat)));
                format!(
                    "{missing} in {name} of `{}` on device {}",
                    round.team.program, self.seat.id
                )
            })?;
        }
    }
}
