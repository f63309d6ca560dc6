//! NVIDIA's driver, which is opened at run time. All work of a card goes through one stream, in order.

mod handles;

use std::ffi::{CStr, CString, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::{ptr, slice};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use hlox_ir::{Diagnostic, Shape};
use hlox_runtime::in_units;

pub use self::handles::{Allocation, Function, Marker, Module};
use crate::Result;

/// CUDA 11.8, the first that reads our PTX.
const OLDEST_DRIVER: i32 = 11080;

/// Ampere.
const OLDEST_CAPABILITY: i32 = 8;

/// The room for the assembler's complaints.
const LOG_BYTES: usize = 4096;

/// One of the driver's handles.
#[derive(Clone, Copy)]
struct Handle<T>(T);

// SAFETY: any thread may use them, once it has made their context current.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: likewise.
unsafe impl<T> Sync for Handle<T> {}

/// One of the GPUs that the driver shows.
pub struct Card {
    pub ordinal: usize,
    pub name: String,
    pub capability: String,
    context: Handle<sys::CUcontext>,
    stream: Handle<sys::CUstream>,
}

fn check(what: &str, status: CUresult) -> Result {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            Err(Diagnostic::limit(format!("out of memory: the GPU cannot {what}")))
        }
        _ => Err(Diagnostic::internal(format!("the GPU failed to {what}: {status:?}"))),
    }
}

fn lacks<T>(cause: String) -> Result<T> {
    Err(Diagnostic::unsupported(cause))
}

fn unusable(cause: Diagnostic) -> Diagnostic {
    Diagnostic::unsupported(format!("the target `cuda` cannot run here: {cause}"))
        .help("it needs an NVIDIA card of compute capability 8.0 or later, and driver 520 or later")
}

/// Gives the number of cards.
fn start_driver() -> Result<usize> {
    let (mut version, mut count) = (0, 0);
    // SAFETY: the library is there before it is called, and each pointer is to a local.
    unsafe {
        if !sys::is_culib_present() {
            return lacks("NVIDIA's driver, libcuda.so.1, was not found".into());
        }
        let status = sys::cuInit(0);
        if status != CUresult::CUDA_ERROR_NO_DEVICE {
            check("start", status)?;
            check("tell its version", sys::cuDriverGetVersion(&mut version))?;
            check("count its cards", sys::cuDeviceGetCount(&mut count))?;
        }
    }
    match (count, version) {
        (..1, _) => lacks("the driver finds no card".into()),
        (_, ..OLDEST_DRIVER) => {
            lacks(format!("the driver has CUDA {}.{}", version / 1000, version % 1000 / 10))
        }
        _ => Ok(count as usize),
    }
}

impl Card {
    /// The card of the device with this id. Devices take the cards in turn.
    pub fn of(device: usize) -> Result<&'static Self> {
        let (cards, ordinal) = Self::all().map(|cards| (cards, device % cards.len()))?;
        let card = cards[ordinal].get_or_init(|| Self::open(ordinal).map_err(unusable));
        card.as_ref().map_err(Clone::clone)
    }

    pub fn count() -> Result<usize> {
        Self::all().map(<[_]>::len)
    }

    /// A card is opened on its first use, since a context takes much of its memory.
    fn all() -> Result<&'static [OnceLock<Result<Self>>]> {
        static CARDS: OnceLock<Result<Vec<OnceLock<Result<Card>>>>> = OnceLock::new();
        hlox_runtime::check_process()?;
        let unopened = |count| (0..count).map(|_| OnceLock::new()).collect();
        CARDS
            .get_or_init(|| start_driver().map(unopened).map_err(unusable))
            .as_deref()
            .map_err(Clone::clone)
    }

    fn open(ordinal: usize) -> Result<Self> {
        let (mut device, mut name) = (0, [0u8; 256]);
        let (mut context, mut stream, mut pool) =
            (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: the driver has been started, and each pointer is to a local.
        unsafe {
            check("open", sys::cuDeviceGet(&mut device, ordinal as i32))?;
            check(
                "tell its name",
                sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device),
            )?;
            let name = CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let number = |attribute| {
                let mut number = 0;
                check(
                    "tell its capability",
                    sys::cuDeviceGetAttribute(&mut number, attribute, device),
                )
                .map(|()| number)
            };
            let major = number(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let capability = format!(
                "{major}.{}",
                number(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?
            );
            if major < OLDEST_CAPABILITY {
                return lacks(format!("the {name} has compute capability {capability}"));
            }
            check("make a context", sys::cuDevicePrimaryCtxRetain(&mut context, device))?;
            let card = Self {
                ordinal,
                name,
                capability,
                context: Handle(context),
                stream: Handle(stream),
            };
            let alone = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            card.call("make a stream", |_| sys::cuStreamCreate(&mut stream, alone))?;
            // The pool grows as it is used. Without this, it would shrink at every wait.
            let (threshold, mut kept) =
                (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            card.call("find its pool", |_| sys::cuDeviceGetDefaultMemPool(&mut pool, device))?;
            card.call("set up its pool", |_| {
                sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast())
            })?;
            Ok(Self { stream: Handle(stream), ..card })
        }
    }

    /// Calls the driver in the card's context, and then gives the thread its own back.
    fn call(&self, what: &str, call: impl FnOnce(sys::CUstream) -> CUresult) -> Result {
        hlox_runtime::check_process()?;
        // SAFETY: the context lives as long as the process.
        check(what, unsafe { sys::cuCtxPushCurrent_v2(self.context.0) })?;
        let status = call(self.stream.0);
        // SAFETY: it undoes the push.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        check(what, status)
    }

    /// Memory for an array of this shape, if it is for one.
    pub fn allocate(&'static self, bytes: usize, shape: Option<&Shape>) -> Result<Allocation> {
        let shape = shape.map(tracing::field::display);
        let (_inside, mut address) = (tracing::debug_span!("allocate", shape, bytes).entered(), 0);
        if bytes > 0 {
            // SAFETY: the pointer is to a local.
            let outcome = self.call("allocate", |stream| unsafe {
                sys::cuMemAllocAsync(&mut address, bytes, stream)
            });
            outcome.map_err(|mut error| {
                error.message = format!("{error} {}", in_units(bytes));
                error
            })?;
        }
        Ok(Allocation { card: self, address, bytes })
    }

    /// Waits for all work so far, and then fills `host` from an address.
    pub fn read(&self, address: u64, host: &mut [u8]) -> Result {
        // A copy that waits may hold the driver's lock, which stopping a loop needs.
        self.synchronise()?;
        if !host.is_empty() {
            // SAFETY: the copy has ended before `host` is given back.
            self.call("copy to the host", |stream| unsafe {
                sys::cuMemcpyDtoHAsync_v2(host.as_mut_ptr().cast(), address, host.len(), stream)
            })?;
        }
        self.synchronise()
    }

    pub fn write(&self, address: u64, host: &[u8]) -> Result {
        if host.is_empty() {
            return Ok(());
        }
        // SAFETY: the driver stages memory that is not pinned before it returns.
        self.call("copy from the host", |stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(address, host.as_ptr().cast(), host.len(), stream)
        })
    }

    pub fn copy(&self, from: u64, to: u64, bytes: usize) -> Result {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: it touches no memory of the host.
        self.call("copy", |stream| unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream) })
    }

    pub fn synchronise(&self) -> Result {
        // SAFETY: it only waits.
        self.call("finish its work", |stream| unsafe { sys::cuStreamSynchronize(stream) })
    }

    /// New bytes of the host, all zero, and the address at which the card sees them. They are never freed.
    pub fn map(&self, count: usize) -> Result<(&'static [AtomicU8], u64)> {
        let (mut start, mut address) = (ptr::null_mut(), 0);
        // SAFETY: the driver gives `count` bytes, which are cleared before they are seen.
        unsafe {
            self.call("pin memory", |_| {
                sys::cuMemHostAlloc(&mut start, count, sys::CU_MEMHOSTALLOC_DEVICEMAP)
            })?;
            self.call("map memory", |_| sys::cuMemHostGetDevicePointer_v2(&mut address, start, 0))?;
            start.cast::<u8>().write_bytes(0, count);
            Ok((slice::from_raw_parts(start.cast(), count), address))
        }
    }

    /// Has the driver assemble PTX, or find it in its cache.
    pub fn load(&'static self, ptx: &str) -> Result<Module> {
        use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let (text, mut log) =
            (CString::new(ptx).expect("PTX has no zero byte"), vec![0u8; LOG_BYTES]);
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values: [*mut c_void; 2] =
            [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        let mut module = ptr::null_mut();
        // SAFETY: the text ends with a zero, and the log is as long as is said.
        let outcome = self.call("assemble a kernel", |_| unsafe {
            sys::cuModuleLoadDataEx(
                &mut module,
                text.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        });
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        outcome.map_err(|error| error.help(format!("the driver says: {}", log.trim_end())))?;
        Ok(Module { card: self, handle: Handle(module) })
    }

    /// A marker that is not yet in the stream. One that `is_timed` is slower.
    pub fn marker(&'static self, is_timed: bool) -> Result<Marker> {
        let flags = if is_timed { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        let mut event = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        self.call("make an event", |_| unsafe { sys::cuEventCreate(&mut event, flags) })?;
        Ok(Marker { card: self, handle: Handle(event) })
    }
}
