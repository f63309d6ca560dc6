//! The one way in from C: it turns an argument struct into a call of a safe function.

use std::any::Any;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crate::error::{Code, Error, Result};

/// A function of the API. It returns null, or an error that the caller must destroy.
pub(crate) type Function = unsafe extern "C" fn(args: *mut Header) -> *const Error;

/// How many entries that only fail follow a table's own. Each release of XLA adds a few.
pub(crate) const SPARE_ENTRIES: usize = 128;

/// The start of nearly every struct of the API.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// The end of the last field that the struct's author knows.
    pub struct_size: usize,
    pub extension_start: *const c_void,
}

impl Header {
    pub const fn new(struct_size: usize) -> Self {
        Self { struct_size, extension_start: std::ptr::null() }
    }

    /// Refuses a struct from a version of the API that lacks some of the fields we use.
    pub fn require(&self, needed: usize) -> Result<()> {
        let found = self.struct_size;
        if found >= needed {
            return Ok(());
        }
        Err(Error::invalid(format!("struct_size is {found}, but must be at least {needed}")))
    }
}

/// A parameter of an entry, which stands for one or more neighbouring fields.
pub(crate) trait Input: Sized {
    /// Those fields.
    type Raw;

    /// # Safety
    /// The fields must be as the API describes them, and the result must not outlive the call.
    unsafe fn read(raw: *mut Self::Raw) -> Result<Self>;
}

/// The result of an entry, which fills the fields after those of its parameters.
pub(crate) trait Output {
    /// Those fields.
    type Raw;

    /// The bytes at their end that an older client's struct may lack.
    const OPTIONAL_BYTES: usize = 0;

    fn into_raw(self) -> Result<Self::Raw>;
}

/// A function of [`Input`]s that returns an [`Output`].
pub(crate) trait EntryPoint<Signature> {
    /// Gives `visit` the bytes of each parameter and of the result. Returns the least size of a struct.
    fn lay_out(visit: impl FnMut(Range<usize>)) -> usize;

    /// # Safety
    /// `args` must point at such fields.
    unsafe fn apply(self, args: *mut Header) -> Result<()>;
}

/// Places fields as a C compiler does.
struct Cursor(usize);

impl Cursor {
    const START: Self = Self(size_of::<Header>());

    fn place<T>(&mut self) -> usize {
        let offset = self.0.next_multiple_of(align_of::<T>());
        self.0 = offset + size_of::<T>();
        offset
    }
}

macro_rules! entries {
    () => { entries!(@); };
    ($first:ident $($rest:ident)*) => { entries!(@ $first $($rest)*); entries!($($rest)*); };
    (@ $($input:ident)*) => {
        impl<Fun, Res, $($input),*> EntryPoint<fn($($input),*) -> Res> for Fun
        where
            Fun: FnOnce($($input),*) -> Res,
            Res: Output,
            $($input: Input,)*
        {
            fn lay_out(mut visit: impl FnMut(Range<usize>)) -> usize {
                let mut cursor = Cursor::START;
                $(visit(cursor.place::<$input::Raw>()..cursor.0);)*
                visit(cursor.place::<Res::Raw>()..cursor.0);
                cursor.0 - Res::OPTIONAL_BYTES
            }

            unsafe fn apply(self, args: *mut Header) -> Result<()> {
                let mut cursor = Cursor::START;
                // SAFETY: the caller's promise.
                unsafe {
                    let result =
                        self($($input::read(args.byte_add(cursor.place::<$input::Raw>()).cast())?),*);
                    let (offset, raw) = (cursor.place::<Res::Raw>(), ManuallyDrop::new(result.into_raw()?));
                    let bytes = cursor.0.min((*args).struct_size).saturating_sub(offset);
                    args.cast::<u8>().add(offset).copy_from((&raw const raw).cast(), bytes);
                }
                Ok(())
            }
        }
    };
}

entries!(A B C D E F G H I J K);

/// Checks the size of the arguments, calls `entry`, and lets no panic out.
///
/// # Safety
/// `args` must be null, or point at the argument struct that `entry` stands for.
pub(crate) unsafe fn call<Signature, E: EntryPoint<Signature>>(
    name: &str,
    entry: E,
    args: *mut Header,
) -> *const Error {
    let mut entry = Some(entry);
    // SAFETY: the caller's promise, and `guarded` calls this only if the struct is long enough.
    let mut apply = || entry.take().map_or(Ok(()), |entry| unsafe { entry.apply(args) });
    // SAFETY: the caller's promise.
    let size = unsafe { args.as_ref() }.map(|header| header.struct_size);
    guarded(name, size, E::lay_out(drop), &mut apply)
}

/// What all entries share, so that it is compiled once.
#[inline(never)]
fn guarded(
    name: &str,
    size: Option<usize>,
    least_size: usize,
    apply: &mut dyn FnMut() -> Result<()>,
) -> *const Error {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let header = size.map(Header::new).ok_or_else(|| Error::null("its arguments"));
        header.and_then(|header| header.require(least_size)).map_err(|e| e.within(name))?;
        apply()
    }));
    match outcome.unwrap_or_else(|payload| Err(panicked(name, payload.as_ref()))) {
        Ok(()) => std::ptr::null(),
        Err(error) => Arc::into_raw(Arc::new(error)),
    }
}

fn panicked(name: &str, payload: &dyn Any) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
    Error::new(Code::Internal, format!("a bug in hlox stopped {name}: {text}"))
}

/// The C function for a safe function, or for an entry that hlox lacks.
macro_rules! function {
    ($name:ident) => {
        $crate::abi::function!($name, || -> $crate::error::Result<()> {
            let message = concat!("hlox does not have ", stringify!($name));
            Err($crate::error::Error::unimplemented(message))
        })
    };
    ($name:ident, $entry:expr) => {{
        unsafe extern "C" fn function(
            args: *mut $crate::abi::Header,
        ) -> *const $crate::error::Error {
            let entry = $entry;
            // SAFETY: the API's contract. Tests compare each entry with its struct in the header.
            unsafe { $crate::abi::call(stringify!($name), entry, args) }
        }
        function as $crate::abi::Function
    }};
}
pub(crate) use function;
