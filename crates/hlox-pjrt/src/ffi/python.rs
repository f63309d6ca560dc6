//! What the Python package calls through ctypes, and the targets that call back into it. The
//! library itself never links Python.

use std::ffi::{CStr, CString, c_char};
use std::sync::Arc;

use hlox_ir::{ConfigValue, CustomCall, Diagnostic, DiagnosticKind, Shape, Slot};
use hlox_runtime::FloatMode;
use hlox_runtime::custom::{self, CallTarget, Handler, Invocation};

use super::abi::Bundle;
use super::context::RunData;
use super::handler::{Foreign, addresses, normalise_results};
use super::state::{self, TypeInfo};
use crate::abi::Address;
use crate::profile;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// The type under which jaxlib gives each run its [`Callbacks`].
const CALLBACKS_TYPE: i64 = 7357244197867843242;

/// XLA's `FfiLoadedHostCallbacks`: the Python objects that a program's calls pick by `index`.
#[repr(C)]
struct Callbacks {
    objects: *const Address,
    count: u32,
}

/// Where a Python function says how it ended. Its return value would not do, since ctypes leaves
/// that undefined after an exception. One that was interrupted does not reply.
#[derive(Default)]
struct Reply(Option<Result>);

/// Calls a Python object. `signature` has a line for the operands and one for the results, and
/// `arrays` has the address of each that is not a token.
type Trampoline = unsafe extern "C" fn(
    reply: &mut Reply,
    callback: Address,
    signature: *const c_char,
    arrays: *const *mut u8,
);

/// Readies the library behind a target, given its name.
type Load = unsafe extern "C" fn(reply: &mut Reply, target: *const c_char);

/// Says how to partition a call, through `hlox_answer`.
type Partition =
    unsafe extern "C" fn(reply: &mut Reply, question: *const c_char, answer: &mut Vec<u8>);

/// What a Python function replies, or nothing if it was interrupted.
fn ask(call: impl FnOnce(&mut Reply)) -> Option<Result> {
    let (_mode, mut reply) = (FloatMode::host(), Reply::default());
    call(&mut reply);
    reply.0
}

fn interrupted() -> Result {
    Err(Diagnostic::new(DiagnosticKind::CallFailed, "it was interrupted"))
}

/// Ends a call into Python, with an error unless `message` is null.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_reply(reply: &mut Reply, message: *const c_char) {
    // SAFETY: ctypes passes a string that ends with a zero.
    let error = (!message.is_null()).then(|| unsafe { text(message) });
    reply.0 = Some(error.map_or(Ok(()), |e| Err(Diagnostic::new(DiagnosticKind::CallFailed, e))));
}

/// Makes a target call the Python object that its attribute `index` picks.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_register_callback(name: *const c_char, trampoline: Trampoline) {
    // SAFETY: likewise.
    custom::register(&unsafe { text(name) }, Arc::new(Python(trampoline)));
}

/// Makes a Python function answer the questions of [`hlox_engine::register_partitioner`].
#[unsafe(no_mangle)]
extern "C" fn hlox_register_partitioner(partition: Partition) {
    hlox_engine::register_partitioner(Box::new(move |question| {
        let (question, mut answer) = (CString::new(question).unwrap_or_default(), Vec::new());
        // SAFETY: the package passes such a function.
        let replied = ask(|reply| unsafe { partition(reply, question.as_ptr(), &mut answer) });
        replied.unwrap_or_else(interrupted).map(|()| answer)
    }));
}

/// Gives the answer to such a question.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_answer(answer: &mut Vec<u8>, bytes: *const u8, length: usize) {
    // SAFETY: ctypes passes so many bytes.
    *answer = unsafe { std::slice::from_raw_parts(bytes, length) }.to_vec();
}

/// Starts a profile, and tells whether none was under way.
#[unsafe(no_mangle)]
extern "C" fn hlox_start_profile() -> bool {
    profile::start()
}

/// Ends it, and hands its text to a function.
#[unsafe(no_mangle)]
extern "C" fn hlox_end_profile(take: extern "C" fn(*const c_char)) {
    let text = std::panic::catch_unwind(profile::finish).unwrap_or("the profile failed".into());
    take(CString::new(text).unwrap_or_default().as_ptr());
}

/// Registers a handler of the XLA FFI. Without a bundle, the target has the untyped interface.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_register_handler(
    name: *const c_char,
    bundle: Option<&Bundle>,
    load: Load,
) {
    // SAFETY: likewise.
    let (bundle, name) = (bundle.copied(), unsafe { CStr::from_ptr(name) });
    let own_name = name.to_owned();
    let target = move |call: &CustomCall, operands: &[Shape]| {
        let bundle = bundle.ok_or_else(|| {
            Diagnostic::unsupported("targets with XLA's old, untyped interface are not supported")
                .help("write a handler for the XLA FFI, and register it with `api_version=1`")
        })?;
        // SAFETY: the package passes such a function.
        let loaded = ask(|reply| unsafe { load(reply, own_name.as_ptr()) });
        let unusable = |mut error: Diagnostic| {
            error.kind = DiagnosticKind::Unsupported;
            error
        };
        loaded.map_or_else(interrupted, |outcome| outcome.map_err(unusable))?;
        // SAFETY: whoever registered the capsules vouches for them.
        unsafe { Foreign::new(bundle) }?.instantiate(call, operands)
    };
    custom::register(&name.to_string_lossy(), Arc::new(target));
}

/// Registers a type of the XLA FFI. It fails if the name or the id belongs to another.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_register_type(
    name: *const c_char,
    id: &mut i64,
    info: Option<&TypeInfo>,
) -> bool {
    // SAFETY: ctypes passes a string that ends with a zero.
    state::register_type(&unsafe { text(name) }, id, info.and_then(|info| info.deleter)).is_ok()
}

unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// A target that calls back.
struct Python(Trampoline);

impl CallTarget for Python {
    fn instantiate(&self, call: &CustomCall, operands: &[Shape]) -> Result<Box<dyn Handler>> {
        let index = call.config.get("index").and_then(ConfigValue::integer);
        let index = index.and_then(|index| u32::try_from(index).ok());
        let index = index.ok_or_else(|| Diagnostic::invalid("it needs a number as its `index`"))?;
        let mut layouts = call.operand_layouts().chain(call.result_layouts());
        if !layouts.all(|layout| layout.0.is_sorted()) {
            return Err(Diagnostic::unsupported("a Python callback takes only row-major arrays"));
        }
        let lines =
            [line(&call.operand_slots, operands), line(&call.result_slots, &call.result_shapes)];
        let signature = CString::new(lines.join("\n")).expect("no shape has a zero byte");
        Ok(Box::new(Callback { trampoline: self.0, index, signature }))
    }
}

/// As in `token f32[2,3]`.
fn line(slots: &[Slot], shapes: &[Shape]) -> String {
    let mut shapes = shapes.iter();
    let word = |slot: &Slot| {
        slot.layout().and_then(|_| shapes.next()).map_or("token".to_owned(), Shape::to_string)
    };
    slots.iter().map(word).collect::<Vec<_>>().join(" ")
}

struct Callback {
    trampoline: Trampoline,
    index: u32,
    signature: CString,
}

impl Callback {
    fn object(&self, run: &RunData) -> Option<Address> {
        let callbacks = run.get(CALLBACKS_TYPE).ok()?;
        // SAFETY: jaxlib keeps the list and its objects until the run has ended.
        unsafe {
            let Callbacks { objects, count } = callbacks.pointer::<Callbacks>().as_ref()?;
            (self.index < *count).then(|| objects.add(self.index as usize).read())
        }
    }
}

impl Handler for Callback {
    fn sees_its_thread(&self) -> bool {
        true
    }

    fn call(&self, mut invocation: Invocation) -> Result {
        let run = RunData::of(invocation.user_data)?;
        let object = self.object(run).ok_or_else(|| {
            Diagnostic::invalid(format!("the run was not given the callback {}", self.index))
        })?;
        let arrays = addresses(&mut invocation);
        let Self { trampoline, signature, .. } = self;
        // SAFETY: the arrays are those of the signature, and only results are written.
        let reply = ask(|reply| unsafe {
            trampoline(reply, object, signature.as_ptr(), arrays.as_ptr());
        });
        reply.unwrap_or_else(|| {
            run.interrupt();
            interrupted()
        })?;
        normalise_results(invocation);
        Ok(())
    }
}
