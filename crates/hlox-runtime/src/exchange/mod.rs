//! The custom calls about devices.

mod sum;

use hlox_devices::{Device, Incoming, Outgoing};
use hlox_ir::{CustomCall, Diagnostic, Exchange, Shape};

use crate::custom::{Handler, Invocation};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// An exchange, with the tables that tell a device whom it sends to.
struct Routine {
    exchange: Exchange,
    /// For each device, the lists that it is on.
    memberships: Vec<Vec<usize>>,
    /// For each list, the devices that receive from it.
    receivers: Vec<Vec<usize>>,
    /// The size of one piece of each operand.
    piece_bytes: Vec<usize>,
}

/// The target of each call whose name has [`Exchange::PREFIX`].
pub fn instantiate(call: &CustomCall, operands: &[Shape]) -> Result<Box<dyn Handler>> {
    if call.target == Exchange::DEVICE_NUMBER && *call == Exchange::device_number() {
        return Ok(Box::new(|invocation: Invocation| {
            invocation.results[0].copy_from_slice(&(invocation.device.number as i32).to_le_bytes());
            Ok(())
        }));
    }
    let exchange = Exchange::from_call(call, operands)?;
    if exchange.sums {
        return Ok(Box::new(sum::Sum(exchange)));
    }
    let mut memberships = vec![Vec::new(); exchange.routes.len()];
    let mut receivers = vec![Vec::new(); exchange.lists.len()];
    for (list, senders) in exchange.lists.iter().enumerate() {
        senders.iter().for_each(|&sender| memberships[sender].push(list));
    }
    for (device, route) in exchange.routes.iter().enumerate() {
        receivers[route.list].push(device);
    }
    let piece_bytes = operands.iter().map(|shape| shape.bytes() / shape.dims()[0]).collect();
    Ok(Box::new(Routine { exchange, memberships, receivers, piece_bytes }))
}

/// What messages call an exchange, if it is one for this device's team.
fn name_on<'c>(device: Device, call: &'c CustomCall, exchange: &Exchange) -> Result<&'c str> {
    let name = &call.target[Exchange::PREFIX.len()..];
    let (needed, found) = (exchange.routes.len(), device.team_size());
    if needed == found {
        return Ok(name);
    }
    Err(Diagnostic::invalid(format!(
        "this {name} is among {needed} devices, but the run has {found}"
    )))
}

impl Handler for Routine {
    fn call(&self, Invocation { call, operands, results, device, .. }: Invocation) -> Result {
        let Self { exchange: Exchange { lists, routes, .. }, piece_bytes, .. } = self;
        let name = name_on(device, call, &self.exchange)?;
        let send = |&to: &usize| {
            let arrays = operands.iter().zip(piece_bytes);
            let arrays = arrays.map(|(array, &bytes)| &array[routes[to].piece * bytes..][..bytes]);
            Outgoing { to, name, arrays: arrays.collect() }
        };
        let receivers = self.memberships[device.number].iter().flat_map(|&l| &self.receivers[l]);
        let outgoing: Vec<_> = receivers.map(send).collect();

        let mut rooms: Vec<&mut [u8]> = results.iter_mut().map(|result| &mut **result).collect();
        let incoming = lists[routes[device.number].list].iter().map(|&from| {
            let pieces = rooms.iter_mut().zip(piece_bytes);
            let arrays = pieces.filter_map(|(room, &bytes)| room.split_off_mut(..bytes)).collect();
            Incoming { from, name, arrays }
        });
        device.exchange(name, &outgoing, incoming)?;
        rooms.into_iter().for_each(|unfilled| unfilled.fill(0));
        Ok(())
    }
}
