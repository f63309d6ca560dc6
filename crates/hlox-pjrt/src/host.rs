//! Arrays to and from the caller's memory.

use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use hlox_engine::{Array, DeviceArray, Direction, trace_transfer};
use hlox_ir::{ElementType, Strided, Strides};

use crate::abi::{Address, InOut, MemoryLayout, Out};
use crate::buffer::Buffer;
use crate::client::Client;
use crate::device::{Device, Memory};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::layout::ArrayType;
use crate::{interrupt, watcher};

/// The `PJRT_HostBufferSemantics` that let a buffer use the caller's memory.
const ZERO_COPY: [u32; 2] = [2, 3];

/// Below this size, a copy is cheaper than telling the caller when its memory is free again.
const LEAST_BORROWED: usize = 4096;

/// Below this size, a copy is cheaper than waiting for a GPU to read the caller's memory.
const LEAST_UPLOADED_IN_PLACE: usize = 256 << 10;

#[expect(clippy::too_many_arguments, reason = "the fields of the API's struct")]
pub(crate) fn buffer_from_host(
    _: &Client,
    data: Address,
    element: u32,
    dims: &[i64],
    byte_strides: &[i64],
    semantics: u32,
    device: Option<&Device>,
    memory: Option<&Memory>,
    layout: Option<&MemoryLayout>,
) -> Result<(Arc<Event>, Arc<Buffer>)> {
    let memory = Memory::choose(device, memory)?;
    let dense = ArrayType::checked(element, dims, None)?;
    let strides = match byte_strides.len() {
        0 => dense.strides(),
        count if count == dims.len() => byte_strides.iter().map(|&by| by as isize).collect(),
        count => return Err(Error::invalid(format!("got {count} strides for {}", dense.shape))),
    };
    let kind = dense.with_layout(layout)?;
    // SAFETY: the API's contract: the caller has such an array there, until the event.
    let elements = unsafe { elements(data, &kind, strides) }?;
    if memory.is_on_card() {
        let array = if elements.bytes.len() >= LEAST_UPLOADED_IN_PLACE && watcher::is_idle() {
            // SAFETY: as above. The upload below is over with it when it returns.
            unsafe { borrow(&kind, &elements, || ()) }?
        } else {
            kind.copy_of(&elements)?
        };
        return Ok((Event::ready(Ok(())), Buffer::holding(Arc::new(kind), memory, array)?));
    }
    let _inside = trace_transfer(Direction::ToDevice, Some(memory.device.place.id), &kind.shape);
    // XLA:CPU borrows only at this alignment. Code that later changes its NumPy array relies on it.
    let may_borrow = ZERO_COPY.contains(&semantics)
        && elements.bytes.len() >= LEAST_BORROWED
        && elements.bytes.as_ptr().addr().is_multiple_of(hlox_runtime::Buffer::ALIGNMENT);
    let (done, array) = if may_borrow {
        let done = Event::later();
        let event = Arc::clone(&done);
        // SAFETY: as above.
        (done, unsafe { borrow(&kind, &elements, move || event.happen(Ok(()))) }?)
    } else {
        (Event::ready(Ok(())), kind.copy_of(&elements)?)
    };
    Ok((done, Buffer::holding(Arc::new(kind), memory, array)?))
}

#[expect(clippy::too_many_arguments, reason = "the fields of the API's struct")]
pub(crate) fn view(
    _: &Client,
    data: Address,
    dims: &[i64],
    element: u32,
    layout: Option<&MemoryLayout>,
    device: Option<&Device>,
    on_delete: Option<extern "C" fn(Address, Address)>,
    on_delete_data: Address,
    _stream: i64,
    buffer: Out<Arc<Buffer>>,
    memory: Option<&Memory>,
) -> Result<()> {
    let memory = Memory::choose(device, memory)?;
    if memory.device.is_gpu() {
        return Err(Error::unimplemented(
            "hlox cannot use GPU memory that it did not allocate: copy the array through the host",
        ));
    }
    let kind = ArrayType::checked(element, dims, layout)?;
    let release = move || _ = on_delete.map(|on_delete| on_delete(data, on_delete_data));
    // SAFETY: the API's contract: the caller has such an array there, until `on_delete`.
    let array = unsafe { borrow(&kind, &elements(data, &kind, kind.strides())?, release) }?;
    buffer.set(Buffer::holding(Arc::new(kind), memory, array)?)
}

/// Without a target, this only tells the size.
pub(crate) fn buffer_to_host(
    buffer: &Buffer,
    layout: Option<&MemoryLayout>,
    target: Address,
    InOut(room): InOut<usize>,
) -> Result<Option<Arc<Event>>> {
    let (kind, needed) = (&buffer.kind, buffer.size());
    if target == Address::NULL {
        *room = needed;
        // An empty array may have no address, and its caller still waits for an event.
        return Ok((needed == 0).then(|| Event::ready(Ok(()))));
    }
    if *room < needed {
        let message = format!("{} takes {needed} bytes, but got room for {room}", kind.shape);
        return Err(Error::invalid(message));
    }
    let wanted = ArrayType::new(kind.shape.clone(), kind.layout.clone()).with_layout(layout)?;
    let (kind, device) = (Arc::clone(kind), Some(buffer.device().place.id));
    let copy = move |array: DeviceArray| {
        // SAFETY: the API's contract: the caller has that much room there, until the event.
        let target = unsafe { slice::from_raw_parts_mut(target.pointer(), needed) };
        if wanted.layout == kind.layout && matches!(array.memory(), hlox_engine::Memory::Device(..))
        {
            return Ok(array.read(device, target)?);
        }
        let array = array.download(device)?;
        let _inside = trace_transfer(Direction::ToHost, device, &kind.shape);
        kind.view(array.as_bytes()).copy_to(target, wanted.layout.axes());
        Ok(())
    };
    when_ready(buffer, copy).map(Some)
}

pub(crate) fn bytes_to_host(
    buffer: &Buffer,
    target: Address,
    offset: usize,
    count: usize,
) -> Result<Arc<Event>> {
    if offset.checked_add(count).is_none_or(|end| end > buffer.size()) {
        let shape = &buffer.kind.shape;
        return Err(Error::invalid(format!("{shape} has no {count} bytes at {offset}")));
    }
    if count == 0 {
        return when_ready(buffer, |_| Ok(()));
    }
    if target == Address::NULL {
        return Err(Error::null("the target"));
    }
    when_ready(buffer, move |array| {
        // SAFETY: the API's contract: the caller has that much room there, until the event.
        let target = unsafe { slice::from_raw_parts_mut(target.pointer(), count) };
        Ok(array.memory().read(offset, target)?)
    })
}

/// Has `copy` read a buffer: at once, unless that would wait for a GPU's runs.
fn when_ready(
    buffer: &Buffer,
    copy: impl FnOnce(DeviceArray) -> Result<()> + Send + 'static,
) -> Result<Arc<Event>> {
    let array = buffer.array()?;
    if !buffer.memory().is_on_card() {
        return copy(array).map(|()| Event::ready(Ok(())));
    }
    let ready = buffer.ready_event();
    let is_next = ready.is_ready() && watcher::is_idle();
    let work = move || ready.wait().and_then(|()| copy(array));
    if is_next {
        return work().map(|()| Event::ready(Ok(())));
    }
    interrupt::listen();
    watcher::submit(work)
}

/// An array in the elements' own memory if programs can read them there, or else a copy. Unless
/// this fails, `release` is called as soon as the memory is no longer needed.
///
/// # Safety
/// The elements must stay where they are until then.
unsafe fn borrow(
    kind: &ArrayType,
    elements: &Strided,
    release: impl Fn() + Send + Sync + 'static,
) -> Result<Array> {
    struct Lender<F: Fn()>(F);
    impl<F: Fn()> Drop for Lender<F> {
        fn drop(&mut self) {
            self.0();
        }
    }

    let (element, bytes) = (kind.shape.element(), elements.bytes);
    let mut axes = kind.dims.iter().zip(&elements.strides).zip(kind.strides());
    let is_usable = !bytes.is_empty()
        && axes.all(|((&size, &found), dense)| size == 1 || found == dense)
        && bytes.as_ptr().addr().is_multiple_of(element.real().bytes())
        && !element.is_sub_byte()
        && (element != ElementType::Pred || bytes.iter().all(|&byte| byte <= 1));
    if !is_usable {
        return kind.copy_of(elements).inspect(|_| release());
    }
    let (start, lender) = (NonNull::from(bytes).cast(), Box::new(Lender(release)));
    // SAFETY: the caller's promise, and the checks above.
    let buffer = unsafe { hlox_runtime::Buffer::foreign(start, bytes.len(), lender) };
    Ok(Array::new(kind.shape.clone(), buffer))
}

/// # Safety
/// One allocation must hold an element at each index, for as long as the result is used.
unsafe fn elements(data: Address, kind: &ArrayType, strides: Strides) -> Result<Strided<'_>> {
    let shape = &kind.shape;
    if shape.count() == 0 {
        return Ok(Strided { shape, bytes: &[], origin: 0, strides });
    }
    if data == Address::NULL {
        return Err(Error::null("the elements"));
    }
    let (mut before, mut after) = (0usize, shape.element().bytes());
    for (&size, &stride) in shape.dims().iter().zip(&strides) {
        let side = if stride < 0 { &mut before } else { &mut after };
        *side = side.saturating_add(stride.unsigned_abs().saturating_mul(size - 1));
    }
    let len = before.saturating_add(after);
    if isize::try_from(len).is_err() {
        return Err(Error::invalid(format!("the strides {strides:?} are too large for {shape}")));
    }
    // SAFETY: the bytes reach from the lowest element to the highest.
    let bytes = unsafe { slice::from_raw_parts(data.pointer::<u8>().sub(before), len) };
    Ok(Strided { shape, bytes, origin: before, strides })
}
