//! One run of a program on all its devices. If one of them fails, they all stop.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock};

use hlox_ir::{Diagnostic, Order};
use smallvec::SmallVec;

use crate::letters::Letters;
use crate::memory::SharedMemory;
use crate::transport::{Incoming, Outgoing, Transfer, Transport};
use crate::wait::{Wait, listed};
use crate::{Result, Timeouts, World, failure, lock, threads};

/// Where one of a program's devices is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    /// What users call it.
    pub id: usize,
    /// The number of its process.
    pub process: usize,
    /// How many of the program's devices in that process come before it.
    pub ordinal: usize,
}

/// The devices of a program.
#[derive(Clone, Debug)]
pub struct Team {
    /// The program's name.
    pub program: String,
    /// Processes run together only if they agree on this.
    pub fingerprint: u64,
    /// One for each device, by its number in the program.
    pub placements: Vec<Placement>,
    /// The processes, if there are several.
    pub world: Option<&'static World>,
    /// How long devices wait for each other.
    pub timeouts: Timeouts,
    /// Whether the caller's thread only waits. Otherwise it runs the first device, which is quicker.
    pub spares_caller: bool,
}

/// What the devices of this process share during a run.
struct Rendezvous<'a> {
    team: &'a Team,
    /// Only if the team has devices in other processes.
    world: Option<&'static World>,
    memory: SharedMemory,
    letters: Letters,
    stop: &'a AtomicBool,
    /// The first error, and whether `stop` had been set from outside by then.
    error: OnceLock<(Diagnostic, bool)>,
    has_ended: Vec<AtomicBool>,
}

/// A device during a run. The default is the first, on its own.
#[derive(Clone, Copy, Default)]
pub struct Device<'a> {
    /// Where it is.
    pub placement: Placement,
    /// Its number in the program.
    pub number: usize,
    rendezvous: Option<&'a Rendezvous<'a>>,
}

impl Placement {
    /// The placements of devices with these ids and processes.
    pub fn all(devices: impl IntoIterator<Item = (usize, usize)>) -> Vec<Self> {
        let mut taken = std::collections::BTreeMap::new();
        let placement = |(id, process)| {
            let count = taken.entry(process).or_insert(0);
            *count += 1;
            Self { id, process, ordinal: *count - 1 }
        };
        devices.into_iter().map(placement).collect()
    }
}

impl Team {
    /// The number and the placement of each device in this process.
    pub fn local(&self) -> impl Iterator<Item = (usize, Placement)> + Clone {
        let here = self.world.map_or(0, World::process);
        self.placements
            .iter()
            .copied()
            .enumerate()
            .filter(move |(_, placement)| placement.process == here)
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
        let world = self.world.filter(|_| local.len() < self.placements.len());
        let _turn = world.map(|world| world.begin(self, cancel)).transpose()?;
        let own_flag = AtomicBool::new(false);
        let rendezvous = Rendezvous {
            team: self,
            world,
            memory: SharedMemory::new(local.len()),
            letters: Letters::default(),
            stop: cancel.unwrap_or(&own_flag),
            error: OnceLock::new(),
            has_ended: local.iter().map(|_| AtomicBool::new(false)).collect(),
        };
        let slots: Vec<_> = inputs.into_iter().map(|x| Mutex::new((Some(x), None))).collect();
        let spared = usize::from(self.spares_caller);
        let started = threads::all_at_once(spared + local.len(), &|thread| {
            let Some(ordinal) = thread.checked_sub(spared) else { return };
            let ((number, placement), (input, output)) =
                (local[ordinal], &mut *lock(&slots[ordinal]));
            let device = Device { placement, number, rendezvous: Some(&rendezvous) };
            let _ending = Ending(device);
            let outcome = input.take().map(|input| work(device, input)).transpose();
            match outcome.and_then(|outcome| device.finish_sending(&rendezvous).map(|()| outcome)) {
                Ok(outcome) => *output = outcome,
                Err(error) => rendezvous.fail(placement, error),
            }
        });
        started.unwrap_or_else(|error| rendezvous.fail(local[0].1, error));
        if let Some((error, was_cancelled)) = rendezvous.error.get() {
            // The flag is the caller's, who must not take a failure for its own request.
            rendezvous.stop.store(*was_cancelled, Relaxed);
            return Err(error.clone());
        }
        Ok(slots.iter().filter_map(|slot| lock(slot).1.take()).collect())
    }
}

/// Tells the others that a device will send no more, even if it panics.
struct Ending<'a>(Device<'a>);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let Device { placement, rendezvous: Some(rendezvous), .. } = self.0 else { return };
        if std::thread::panicking() {
            rendezvous.fail(placement, Diagnostic::internal("it panicked"));
        }
        rendezvous.has_ended[placement.ordinal].store(true, Release);
    }
}

impl Rendezvous<'_> {
    fn fail(&self, placement: Placement, mut error: Diagnostic) {
        self.error.get_or_init(|| {
            if self.team.placements.len() > 1 {
                error = error.within(format_args!("device {}", placement.id));
            }
            self.world.iter().for_each(|world| world.fail(&error.message));
            (error, self.stop.swap(true, Relaxed))
        });
    }

    /// Fails if the run should stop.
    fn check(&self, wait: &Wait) -> Result {
        if self.stop.load(Relaxed) {
            return Err(Diagnostic::limit("the run was cancelled"));
        }
        self.world.filter(|_| wait.is_long()).map_or(Ok(()), World::check)
    }

    fn transport(&self, from: Placement, to: Placement) -> &dyn Transport {
        match self.world {
            Some(world) if from.process != to.process => world,
            _ => &self.memory,
        }
    }

    fn describe(&self, placement: Placement) -> String {
        let process = self.world.map(|_| format!(" of process {}", placement.process));
        format!("device {}{}", placement.id, process.unwrap_or_default())
    }
}

impl<'a> Device<'a> {
    /// A device that runs a program of its own.
    pub fn alone(id: usize) -> Self {
        Self { placement: Placement { id, ..Placement::default() }, ..Self::default() }
    }

    /// How many devices run the program.
    pub fn team_size(&self) -> usize {
        self.rendezvous.map_or(1, |rendezvous| rendezvous.team.placements.len())
    }

    /// How many of them are in this process.
    pub fn local_count(&self) -> usize {
        self.rendezvous.map_or(1, |rendezvous| rendezvous.has_ended.len())
    }

    /// A flag that is set once the device should stop.
    pub fn stop_flag(&self) -> Option<&'a AtomicBool> {
        self.rendezvous.map(|rendezvous| rendezvous.stop)
    }

    /// Sends and receives, and returns when all of it is done. Each list names a device once at
    /// most, and may name this one.
    pub fn exchange<'r>(
        &self,
        name: &str,
        outgoing: &[Outgoing],
        incoming: impl IntoIterator<Item = Incoming<'r>>,
    ) -> Result {
        let rendezvous =
            self.rendezvous.ok_or_else(|| Diagnostic::invalid(format!("{name} needs a team")))?;
        let mut pending = Vec::new();
        for data in outgoing {
            let peer = rendezvous.team.placements[data.to];
            pending.push((
                peer,
                rendezvous.transport(self.placement, peer).send(self.placement, peer, data)?,
            ));
        }
        for Incoming { from, name, arrays } in incoming {
            let (peer, arrays) = (
                rendezvous.team.placements[from],
                arrays.into_iter().map(|array| &mut *array).collect(),
            );
            let room = Incoming { from, name, arrays };
            pending.push((
                peer,
                rendezvous.transport(peer, self.placement).receive(peer, self.placement, room)?,
            ));
        }
        self.complete(rendezvous, name, pending)
    }

    /// Leaves bytes for another device to collect, and does not wait for it.
    pub fn post(&self, to: usize, channel: i64, bytes: Vec<u8>) -> Result {
        let (rendezvous, peer) = self.peer("send", to)?;
        let address = [self.number as u64, to as u64, channel as u64];
        match rendezvous.world.filter(|_| peer.process != self.placement.process) {
            Some(world) => rendezvous.letters.mail(world, peer.process, address, &bytes)?,
            None => rendezvous.letters.deliver(address, bytes),
        }
        Ok(())
    }

    /// The next bytes that another device has posted to this one on a channel.
    pub fn collect(&self, from: usize, channel: i64) -> Result<Vec<u8>> {
        let (rendezvous, peer) = self.peer("recv", from)?;
        let (address, mut letter) = ([from as u64, self.number as u64, channel as u64], None);
        let transfer = Box::new(|| {
            letter = rendezvous.letters.collect(rendezvous.world, address)?;
            Ok(letter.is_some())
        });
        self.complete(rendezvous, &format!("recv on channel {channel}"), vec![(peer, transfer)])?;
        Ok(letter.unwrap_or_default())
    }

    fn peer(&self, name: &str, number: usize) -> Result<(&'a Rendezvous<'a>, Placement)> {
        let found = self.rendezvous.and_then(|all| Some((all, *all.team.placements.get(number)?)));
        found.ok_or_else(|| {
            let count = self.team_size();
            Diagnostic::invalid(format!(
                "this {name} needs device {number}, but the run has {count}"
            ))
        })
    }

    /// MPI moves a message only while its process asks after it.
    fn finish_sending(&self, rendezvous: &Rendezvous) -> Result {
        let mut wait = Wait::new(rendezvous.team.timeouts);
        while rendezvous.letters.are_leaving() && !rendezvous.letters.advance(rendezvous.world)? {
            rendezvous.check(&wait)?;
            wait.pause(|| {
                format!("another process to receive what `{}` sent", rendezvous.team.program)
            })?;
        }
        Ok(())
    }

    fn complete(
        &self,
        rendezvous: &Rendezvous,
        name: &str,
        mut pending: Vec<(Placement, Transfer)>,
    ) -> Result {
        let mut wait = Wait::new(rendezvous.team.timeouts);
        loop {
            let before = pending.len();
            for at in (0..before).rev() {
                let (peer, transfer) = &mut pending[at];
                // Read first: what a device did before it ended is then sure to be seen.
                let has_ended = wait.is_long()
                    && peer.process == self.placement.process
                    && rendezvous.has_ended[peer.ordinal].load(Acquire);
                if transfer()? {
                    drop(pending.swap_remove(at));
                } else if has_ended {
                    let peer = rendezvous.describe(*peer);
                    return Err(failure(format!("{peer} has ended without coming to this {name}")));
                }
            }
            if pending.is_empty() {
                return Ok(());
            }
            if pending.len() < before {
                continue;
            }
            rendezvous.check(&wait)?;
            wait.pause(|| {
                let mut missing: Vec<_> = pending.iter().map(|&(peer, _)| peer).collect();
                missing.order_by_key(|placement| placement.id);
                missing.dedup();
                let missing =
                    listed(missing.into_iter().map(|placement| rendezvous.describe(placement)));
                format!(
                    "{missing} in {name} of `{}` on device {}",
                    rendezvous.team.program, self.placement.id
                )
            })?;
        }
    }
}
