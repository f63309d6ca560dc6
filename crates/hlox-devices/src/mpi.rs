//! The few calls of MPI that hlox makes, through the standard ABI of MPI 5.
//!
//! A request owns its bytes. MPI cannot always take one back, so those are then never freed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::sync::Mutex;
use std::{mem, ptr};

use hlox_ir::Diagnostic;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::{Result, failure, lock};

/// A communicator, a type, a request or an error handler.
type Handle = usize;

/// The sender, the tag, the error, and five that are private.
type Status = [c_int; 8];

const COMM_WORLD: Handle = 0x101;
const ERRORS_RETURN: Handle = 0x143;
const BYTE: Handle = 0x247;
const ANY_SOURCE: c_int = -1;
const THREAD_SERIALIZED: c_int = 2048;
const MAX_ERROR_STRING: usize = 512;

/// The greatest tag that every MPI has.
pub const MAX_TAG: usize = 32767;

macro_rules! functions {
    ($($field:ident = $symbol:literal($($parameter:ty),*);)*) => {
        /// A library that has been loaded. It stays for as long as the process does.
        pub struct Functions {
            $($field: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl Functions {
            fn open(path: &PathBuf) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the user's MPI is trusted, and the standard gives these their types. Its
                // plugins look for its symbols among the global ones.
                unsafe {
                    let library = Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL)?;
                    let functions = Self { $($field: *library.get($symbol.as_bytes())?,)* };
                    mem::forget(library);
                    Ok(functions)
                }
            }
        }
    };
}

functions! {
    abi_version = "MPI_Abi_get_version"(*mut c_int, *mut c_int);
    is_initialised = "MPI_Initialized"(*mut c_int);
    initialise = "MPI_Init_thread"(*mut c_void, *mut c_void, c_int, *mut c_int);
    thread_level = "MPI_Query_thread"(*mut c_int);
    finalise = "MPI_Finalize"();
    duplicate = "MPI_Comm_dup"(Handle, *mut Handle);
    set_error_handler = "MPI_Comm_set_errhandler"(Handle, Handle);
    rank = "MPI_Comm_rank"(Handle, *mut c_int);
    size = "MPI_Comm_size"(Handle, *mut c_int);
    send = "MPI_Isend_c"(*const u8, i64, Handle, c_int, c_int, Handle, *mut Handle);
    receive = "MPI_Irecv_c"(*mut u8, i64, Handle, c_int, c_int, Handle, *mut Handle);
    test = "MPI_Test"(*mut Handle, *mut c_int, *mut Status);
    probe = "MPI_Iprobe"(c_int, c_int, Handle, *mut c_int, *mut Status);
    error_string = "MPI_Error_string"(c_int, *mut c_char, *mut c_int);
}

/// A communicator of all processes.
pub struct Mpi {
    functions: Functions,
    /// One thread at a time calls the library.
    communicator: Mutex<Handle>,
    /// Whether the library was initialised by hlox, and not by the program around it.
    is_ours: bool,
    pub rank: usize,
    pub size: usize,
}

/// A message on its way.
pub struct Request<'a> {
    mpi: &'a Mpi,
    /// `None` once it is complete.
    handle: Option<Handle>,
    bytes: Vec<u8>,
}

impl Functions {
    /// The first of some libraries that has the standard ABI.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut causes = Vec::new();
        for path in paths {
            match Self::open(path) {
                Ok(functions) if functions.has_standard_abi() => return Ok(functions),
                Ok(_) => causes.push(format!("{}: it has another ABI", path.display())),
                Err(error) => causes.push(error.to_string()),
            }
        }
        let message = format!("several processes need an MPI 5 library: {}", causes.join("; "));
        Err(Diagnostic::unsupported(message).help(
            "install MPICH 5 with `conda install -c conda-forge mpich` or `pip install mpich`, and \
             use its mpiexec; or name a libmpi_abi.so in HLOX_MPI_LIBRARY",
        ))
    }

    fn has_standard_abi(&self) -> bool {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it may be called at any time, and writes only these.
        unsafe { (self.abi_version)(&raw mut major, &raw mut minor) == 0 && major == 1 }
    }

    /// Blocks until all processes have called it.
    pub fn start(self) -> Result<Mpi> {
        let (mut is_initialised, mut level, mut rank, mut size) = (0, 0, 0, 0);
        let mut communicator = 0;
        // SAFETY: the calls are in the standard's order, and write only these variables.
        unsafe {
            self.check((self.is_initialised)(&raw mut is_initialised))?;
            let (null, level_at) = (ptr::null_mut(), &raw mut level);
            self.check(match is_initialised {
                0 => (self.initialise)(null, null, THREAD_SERIALIZED, level_at),
                _ => (self.thread_level)(level_at),
            })?;
            if level < THREAD_SERIALIZED {
                return Err(failure("MPI was initialised without support for threads"));
            }
            self.check((self.duplicate)(COMM_WORLD, &raw mut communicator))?;
            self.check((self.set_error_handler)(communicator, ERRORS_RETURN))?;
            self.check((self.rank)(communicator, &raw mut rank))?;
            self.check((self.size)(communicator, &raw mut size))?;
        }
        let (communicator, is_ours) = (Mutex::new(communicator), is_initialised == 0);
        Ok(Mpi { functions: self, communicator, is_ours, rank: rank as usize, size: size as usize })
    }

    fn check(&self, code: c_int) -> Result {
        if code == 0 {
            return Ok(());
        }
        let (mut text, mut length) = ([0u8; MAX_ERROR_STRING + 1], 0);
        // SAFETY: there is room for the longest message.
        unsafe { (self.error_string)(code, text.as_mut_ptr().cast(), &raw mut length) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Err(failure(format!("MPI failed: {text}")))
    }
}

impl Mpi {
    pub fn send(&self, to: usize, tag: usize, bytes: Vec<u8>) -> Result<Request<'_>> {
        self.request(bytes, |start, count, communicator, handle| {
            // SAFETY: the request keeps the bytes for as long as MPI may read them.
            unsafe {
                (self.functions.send)(start, count, BYTE, to as _, tag as _, communicator, handle)
            }
        })
    }

    /// A shorter message leaves zeros at the end, and a longer one is an error.
    pub fn receive(&self, from: usize, tag: usize, length: usize) -> Result<Request<'_>> {
        let receive = self.functions.receive;
        self.request(vec![0; length], |start, count, communicator, handle| {
            // SAFETY: the request keeps the bytes, unread, for as long as MPI may write them.
            unsafe { receive(start, count, BYTE, from as _, tag as _, communicator, handle) }
        })
    }

    fn request(
        &self,
        mut bytes: Vec<u8>,
        start: impl FnOnce(*mut u8, i64, Handle, *mut Handle) -> c_int,
    ) -> Result<Request<'_>> {
        let (communicator, mut handle) = (lock(&self.communicator), 0);
        let code = start(bytes.as_mut_ptr(), bytes.len() as i64, *communicator, &raw mut handle);
        self.functions.check(code)?;
        Ok(Request { mpi: self, handle: Some(handle), bytes })
    }

    /// A process from which a message with this tag has come.
    pub fn probe(&self, tag: usize) -> Result<Option<usize>> {
        let (communicator, mut has_come, mut status) = (lock(&self.communicator), 0, [0; 8]);
        let probe = self.functions.probe;
        // SAFETY: it writes only these variables.
        let code = unsafe {
            probe(ANY_SOURCE, tag as _, *communicator, &raw mut has_come, &raw mut status)
        };
        self.functions.check(code).map(|()| (has_come != 0).then_some(status[0] as usize))
    }

    /// Blocks until all processes have called it. MPI ends the process at any later call.
    pub fn finish(&self) {
        let _alone = lock(&self.communicator);
        if self.is_ours {
            // SAFETY: it takes no memory of ours.
            unsafe { (self.functions.finalise)() };
        }
    }
}

impl Request<'_> {
    /// The bytes, once the request is complete.
    pub fn poll(&mut self) -> Result<Option<&[u8]>> {
        if let Some(handle) = &mut self.handle {
            let (_alone, functions) = (lock(&self.mpi.communicator), &self.mpi.functions);
            let mut is_complete = 0;
            // SAFETY: the handle is active, and a null status is one to ignore.
            functions.check(unsafe {
                (functions.test)(handle, &raw mut is_complete, ptr::null_mut())
            })?;
            if is_complete == 0 {
                return Ok(None);
            }
            self.handle = None;
        }
        Ok(Some(&self.bytes))
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        if self.handle.is_some() {
            mem::forget(mem::take(&mut self.bytes));
        }
    }
}
