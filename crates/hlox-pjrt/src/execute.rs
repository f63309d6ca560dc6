//! Runs a program. The first device has the caller's thread. No lock is held meanwhile, so
//! callbacks may come back in. On a GPU, the call returns once the work is in the queue.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hlox_devices::Timeouts;
use hlox_engine::{Array, DeviceArray};
use hlox_ir::{DiagnosticKind, ElementType, Order, Shape};
use hlox_runtime::Run;
use smallvec::SmallVec;

use crate::abi::{ExecuteOptions, Launch};
use crate::buffer::Buffer;
use crate::context::ExecuteContext;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::executable::Executable;
use crate::ffi::{LogicalDevice, RunData};
use crate::interrupt::{self, Listener};
use crate::load::Loaded;
use crate::ports::Port;
use crate::stop::Stoppable;
use crate::{profile, watcher};

/// The arrays of each device.
type Lists = SmallVec<[Vec<DeviceArray>; 1]>;

/// A device's results, and the end of its run if that is still to come.
pub(crate) type Outcome = (Vec<DeviceArray>, Option<Arc<Event>>);

/// Only the device `chosen` runs, if that is given.
pub(crate) fn execute(
    loaded: &Loaded,
    options: &ExecuteOptions,
    launch: Launch,
    chosen: Option<&'static Device>,
) -> Result<()> {
    hlox_runtime::check_process()?;
    if loaded.is_deleted() {
        return Err(Error::invalid("the executable has been deleted"));
    }
    let executable = &loaded.executable;
    let devices = chosen.as_ref().map_or(loaded.devices(), std::slice::from_ref);
    let (found, needed) = (launch.num_devices(), devices.len());
    if found != needed {
        return Err(Error::invalid(format!("got arguments for {found} devices, not for {needed}")));
    }
    let (kept, context) = options.contents()?;
    let buffers =
        (0..needed).map(|device| launch.arguments(device)).collect::<Result<SmallVec<[_; 1]>>>()?;
    let (twin, team) = (profile::twin(executable)?, &executable.engine.team.devices);
    let place = match chosen.filter(|_| team.placements.len() > 1) {
        Some(device) => {
            Some(team.local().find(|own| own.1.id == device.place.id).ok_or_else(|| {
                Error::invalid(format!("device {} is not one of the program's", device.place.id))
            })?)
        }
        None => None,
    };
    let mut arguments = take_arguments(&executable.parameters.list, &buffers, kept)?;
    let code = (twin.as_deref().unwrap_or(&executable.engine), executable.has_loops);
    let outcome = match place.zip(executable.meeting.as_ref()) {
        None => run(code, devices, place.map(|own| own.0), arguments, context)?,
        Some(((_, placement), meeting)) => {
            let run_all = |all: Vec<_>| {
                let mut outcomes =
                    run(code, loaded.devices(), None, all.into(), context)?.into_iter().flatten();
                Ok(loaded.devices().iter().map(|_| outcomes.next()).collect())
            };
            let own = (placement.ordinal, arguments.remove(0));
            meeting
                .join(own, team.timeouts.timeout.unwrap_or(Timeouts::TIMEOUT), run_all)?
                .map(|own| [own].into())
        }
    };
    let mut outcomes = outcome.into_iter().flatten();
    for (number, device) in devices.iter().enumerate() {
        let (arrays, end) = match outcomes.next() {
            Some((arrays, end)) => (Some(arrays), end),
            None => (None, Some(Event::ready(Err(Error::interrupted())))),
        };
        let buffers = results(executable, device, arrays, end.as_ref())?;
        launch
            .finish(number, buffers.into_iter(), || end.unwrap_or_else(|| Event::ready(Ok(()))))?;
    }
    Ok(())
}

/// `None` if the run was interrupted. The call then succeeds and its results fail: Python raises
/// KeyboardInterrupt at once, where an exception of ours would get past the user's `except` first.
/// With a `number`, that device runs without the others.
fn run(
    (engine, has_loops): (&hlox_engine::Executable, bool),
    devices: &[&Device],
    number: Option<usize>,
    mut arguments: Lists,
    context: Option<&ExecuteContext>,
) -> Result<Option<SmallVec<[Outcome; 1]>>> {
    let is_alone = number.is_some() || engine.grid.devices() == 1 && !devices.is_empty();
    let (id, was_interrupted) = (RunData::new_id(), AtomicBool::new(false));
    let launch = |run: Run, arrays| {
        let logical = LogicalDevice::new(engine.grid, run.device.number);
        let data =
            RunData::new(context, id, devices[run.device.placement.ordinal].ordinal(), logical);
        let outcome = engine.launch(arrays, Run { user_data: Some(&data), ..run });
        if data.is_interrupted() {
            was_interrupted.store(true, Relaxed);
        }
        outcome
    };
    let alone = || {
        let mut device = hlox_devices::Device::alone(devices[0].place.id);
        device.number = number.unwrap_or(0);
        Run::from(device)
    };
    let (outcome, is_signalled) = if is_alone && devices[0].is_gpu() {
        // Even without loops of its own, it may wait for a run that is stopped.
        let listener = interrupt::listen();
        let stoppable = has_loops.then(|| Stoppable::new(listener)).transpose()?;
        let run = Run { cancel: stoppable.as_ref().map(|run| &run.cancel), ..alone() };
        let outcome = match launch(run, arguments.remove(0)) {
            Ok((results, end)) => Ok([(results, Some(follow(end, stoppable)?))].into()),
            Err(error) => Err(error),
        };
        (outcome, listener.is_some_and(Listener::has_heard))
    } else {
        let cancel = if has_loops || !is_alone { interrupt::watch() } else { None };
        let complete = |run: Run, arrays| {
            let (results, end) = launch(run, arrays)?;
            end.wait(run.cancel)?;
            Ok((results, None))
        };
        let outcome = if is_alone {
            complete(Run { cancel, ..alone() }, arguments.remove(0)).map(|own| [own].into())
        } else {
            let work = |device: hlox_devices::Device<'_>, own| complete(device.into(), own);
            engine.team.run(arguments.into_vec(), cancel, work).map(SmallVec::from_vec)
        };
        (outcome, cancel.is_some_and(|flag| flag.load(Relaxed)))
    };
    match outcome {
        Err(_) if is_signalled || was_interrupted.load(Relaxed) => {
            interrupt::repeat();
            Ok(None)
        }
        outcome => Ok(Some(outcome?)),
    }
}

/// The event for the end of a GPU's run.
fn follow(end: hlox_engine::Event, stoppable: Option<Arc<Stoppable>>) -> Result<Arc<Event>> {
    stoppable.iter().for_each(|run| run.launched(&end));
    watcher::submit(move || {
        let _unfinished = stoppable;
        // Memory is taken at the launch, so only a stop can end a run at a limit.
        end.wait(None).map_err(|error| match error.kind {
            DiagnosticKind::Limit => Error::interrupted(),
            _ => error.into(),
        })
    })
}

/// A device's buffers, which hold errors if there are no arrays.
fn results(
    executable: &Executable,
    device: &Device,
    arrays: Option<Vec<DeviceArray>>,
    end: Option<&Arc<Event>>,
) -> Result<SmallVec<[Arc<Buffer>; 8]>> {
    let mut arrays = arrays.map(Vec::into_iter);
    let buffer = |port: &Port| {
        let (mut kind, memory) = (Arc::clone(&port.kind), device.memory(port.memory));
        let contents = match &mut arrays {
            Some(_) if port.is_token => {
                Ok(memory.hold(Array::from_bytes(Shape::new(ElementType::Pred, &[0]), &[])?)?)
            }
            Some(arrays) => {
                let array = arrays.next().expect("an array for each result");
                kind = kind.of(array.shape());
                let is_on_card = matches!(array.memory(), hlox_engine::Memory::Device(..));
                if is_on_card == memory.is_on_card() && kind.layout.is_row_major() {
                    Ok(array)
                } else if let Some(Err(error)) = end.map(|end| end.wait()) {
                    Err(error)
                } else {
                    Ok(memory.hold(kind.lay_out(array.download(Some(device.place.id))?)?)?)
                }
            }
            None => Err(Error::interrupted()),
        };
        Ok(Buffer::new(kind, memory, contents, end.cloned()))
    };
    executable.results.list.iter().map(buffer).collect()
}

/// The arrays for a run. Donated buffers give theirs up, but only once all are known to be good.
fn take_arguments(ports: &[Port], lists: &[&[Option<&Buffer>]], kept: &[i64]) -> Result<Lists> {
    let mut donated = SmallVec::new();
    let arrays = lists
        .iter()
        .map(|buffers| arguments(ports, buffers, kept, &mut donated))
        .collect::<Result<_>>()?;
    donated.into_iter().for_each(Buffer::delete);
    Ok(arrays)
}

/// The arrays of one device. Its buffers that are to be given up are added to `all_donated`.
fn arguments<'a>(
    ports: &[Port],
    buffers: &[Option<&'a Buffer>],
    kept: &[i64],
    all_donated: &mut SmallVec<[&'a Buffer; 8]>,
) -> Result<Vec<DeviceArray>> {
    let (expected, found) = (ports.len(), buffers.len());
    if expected != found {
        let message = format!("the program has {expected} parameters, but got {found} arguments");
        return Err(Error::invalid(message));
    }
    let mut arrays = Vec::with_capacity(expected);
    let mut donated = SmallVec::<[&Buffer; 8]>::new();
    for (number, (port, buffer)) in ports.iter().zip(buffers).enumerate() {
        let blame = |error: Error| error.within(&format!("argument {number}"));
        let buffer = buffer.ok_or_else(|| blame(Error::null_of::<Buffer>()))?;
        if port.is_token {
            continue;
        }
        let (expected, found) = (&port.kind.shape, &buffer.kind.shape);
        if found.element() != expected.element() || !expected.admits(found.dims()) {
            return Err(blame(Error::invalid(format!("got {found} in place of {expected}"))));
        }
        arrays.push(buffer.row_major_array().map_err(blame)?);
        if port.is_donated && !kept.contains(&(number as i64)) {
            donated.push(buffer);
        }
    }
    if !donated.is_empty() {
        check_donated_once(buffers, &donated)?;
        all_donated.extend(donated);
    }
    Ok(arrays)
}

/// XLA refuses this on every device, so a program that does it would run only here.
fn check_donated_once(buffers: &[Option<&Buffer>], donated: &[&Buffer]) -> Result<()> {
    let mut uses: SmallVec<[(*const Buffer, usize); 8]> =
        buffers.iter().flatten().map(|&buffer| ptr::from_ref(buffer)).zip(0..).collect();
    uses.order();
    let is_donated = |address| donated.iter().any(|&buffer| ptr::eq(buffer, address));
    match uses.windows(2).find(|pair| pair[0].0 == pair[1].0 && is_donated(pair[0].0)) {
        Some(&[(_, first), (_, second)]) => Err(Error::invalid(format!(
            "arguments {first} and {second} are the same buffer, so it cannot be donated"
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored::Stored;

    /// `x * factor + [0, 1, 2]` with `x` donated, as the first release stored it. Every later
    /// release must open this very file.
    const VERSION_1: &[u8] = include_bytes!("../samples/version_1.bin");

    fn bytes(elements: &[f32]) -> Vec<u8> {
        elements.iter().flat_map(|x| x.to_le_bytes()).collect()
    }

    /// Returns `x` after a run.
    fn run_sample(kept: &[i64]) -> Arc<Buffer> {
        let stored = Stored::decode(VERSION_1).unwrap();
        let executable =
            Executable::compile(stored, &Default::default(), vec![Default::default()]).unwrap();
        let ports = &executable.parameters.list;
        let buffer = |port: &Port, elements: &[f32]| {
            let array = Array::from_bytes(port.kind.shape.clone(), &bytes(elements)).unwrap();
            let memory = Device::all(&[1], 0)[0].default_memory();
            Buffer::holding(Arc::clone(&port.kind), memory, array).unwrap()
        };
        let (x, factor) = (buffer(&ports[0], &[1.0, 2.0, 3.0]), buffer(&ports[1], &[10.0]));
        let arguments =
            take_arguments(ports, &[&[Some(&x), Some(&factor)]], kept).unwrap().remove(0);
        let (mut results, _) = executable.engine.launch(arguments, Run::default()).unwrap();
        assert_eq!(
            results.remove(0).download(None).unwrap().as_bytes(),
            bytes(&[10.0, 21.0, 32.0])
        );
        x
    }

    #[test]
    fn an_executable_stored_by_the_first_release_runs() {
        assert!(run_sample(&[]).is_deleted());
    }

    #[test]
    fn an_argument_that_must_not_be_donated_is_kept() {
        assert_eq!(run_sample(&[0]).host_array().unwrap().as_bytes(), bytes(&[1.0, 2.0, 3.0]));
    }
}
