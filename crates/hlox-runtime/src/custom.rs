//! The targets of custom calls: one registry for the whole process.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Once, PoisonError, RwLock};

use hlox_devices::Device;
use hlox_ir::{CustomCall, Diagnostic, DiagnosticKind, Literal, Shape};

use crate::exchange::{ragged, transfers};
use crate::{Buffer, Run, ThreadPool};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// What a name stands for.
pub trait CallTarget: Send + Sync {
    /// Checks one call at compile time, and prepares what will run it. The operands' shapes are
    /// those in memory, like the results'; the call's layouts tell which axis is which.
    fn instantiate(&self, call: &CustomCall, operands: &[Shape]) -> Result<Box<dyn Handler>>;
}

impl<F> CallTarget for F
where
    F: Fn(&CustomCall, &[Shape]) -> Result<Box<dyn Handler>> + Send + Sync,
{
    fn instantiate(&self, call: &CustomCall, operands: &[Shape]) -> Result<Box<dyn Handler>> {
        self(call, operands)
    }
}

/// One call in a compiled program. Several runs may be in it at once.
pub trait Handler: Send + Sync {
    /// Writes the results. It runs on its device's thread, with no lock held, in the
    /// program's floating-point mode: foreign code needs [`FloatMode::host`](crate::FloatMode::host).
    fn call(&self, invocation: Invocation<'_, '_>) -> Result;

    /// Whether each array must start at a multiple of [`Buffer::ALIGNMENT`].
    fn needs_aligned_arrays(&self) -> bool {
        false
    }

    /// Whether it sees settings that belong to its thread, as Python's callbacks do.
    fn sees_its_thread(&self) -> bool {
        false
    }
}

impl<F: Fn(Invocation<'_, '_>) -> Result + Send + Sync> Handler for F {
    fn call(&self, invocation: Invocation<'_, '_>) -> Result {
        self(invocation)
    }
}

/// What a handler works on. Each array is aligned for its elements.
pub struct Invocation<'a, 'r> {
    /// The call that the handler was made for.
    pub call: &'a CustomCall,
    /// The operands. One that a result aliases is empty here: its bytes are in that result.
    pub operands: &'a [&'a [u8]],
    /// The results, whose bytes are arbitrary at first unless they alias an operand.
    pub results: &'a mut [&'r mut [u8]],
    /// The threads that may help.
    pub pool: &'a ThreadPool,
    /// What the caller of the run passed along.
    pub user_data: Option<&'a dyn Any>,
    /// The device that makes the call.
    pub device: Device<'a>,
}

impl Invocation<'_, '_> {
    /// An operand's bytes, wherever they are. An aliased one changes with its result.
    pub fn operand(&self, number: usize) -> &[u8] {
        self.call.aliased_result(number).map_or(self.operands[number], |at| self.results[at])
    }

    /// Makes a result a copy of an operand of the same size, unless it aliases that operand.
    pub fn copy_operand(&mut self, operand: usize, result: usize) {
        match self.call.aliased_result(operand) {
            None => self.results[result].copy_from_slice(self.operands[operand]),
            Some(holder) => {
                if let Ok([from, to]) = self.results.get_disjoint_mut([holder, result]) {
                    to.copy_from_slice(from);
                }
            }
        }
    }
}

/// The targets of one name.
#[derive(Clone, Default)]
struct Registration {
    registered: Option<Arc<dyn CallTarget>>,
    fallback: Option<Arc<dyn CallTarget>>,
}

static REGISTRY: RwLock<BTreeMap<String, Registration>> = RwLock::new(BTreeMap::new());

/// Gives a name to a target, in place of any that had it. Compiled programs keep their handlers.
pub fn register(name: &str, target: Arc<dyn CallTarget>) {
    update(name, |entry| entry.registered = Some(target));
}

/// Names a target of hlox's own, which serves unless a usable one is registered under that name.
pub fn register_fallback(name: &str, target: Arc<dyn CallTarget>) {
    update(name, |entry| entry.fallback = Some(target));
}

fn update(name: &str, change: impl FnOnce(&mut Registration)) {
    let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
    change(registry.entry(name.to_owned()).or_default());
}

/// The targets of a name, in the order in which they are tried.
fn find(name: &str) -> impl Iterator<Item = Arc<dyn CallTarget>> {
    static BUILT_IN: Once = Once::new();
    BUILT_IN.call_once(crate::library::register_lapack);
    let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    let Registration { registered, fallback } = registry.get(name).cloned().unwrap_or_default();
    registered.into_iter().chain(fallback.or_else(|| built_in(name)))
}

fn built_in(name: &str) -> Option<Arc<dyn CallTarget>> {
    match name {
        "dce_sink" => Some(Arc::new(sink)),
        CustomCall::ALLOCATE => Some(Arc::new(allocate)),
        CustomCall::RANDOM_STATE => Some(Arc::new(crate::draws::instantiate)),
        CustomCall::SEND => Some(Arc::new(transfers::send)),
        CustomCall::RECEIVE => Some(Arc::new(transfers::receive)),
        CustomCall::RAGGED_ALL_TO_ALL => Some(Arc::new(ragged::instantiate)),
        CustomCall::PERMUTATION => Some(Arc::new(crate::library::permutation)),
        _ if name.starts_with(CustomCall::STAND_IN) => Some(Arc::new(stand_in)),
        _ => None,
    }
}

fn stand_in(_: &CustomCall, _: &[Shape]) -> Result<Box<dyn Handler>> {
    Ok(Box::new(|Invocation { call, results, .. }: Invocation| {
        let own =
            results.iter_mut().enumerate().filter(|own| call.aliased_operand(own.0).is_none());
        own.for_each(|(_, result)| result.fill(0));
        Ok(())
    }))
}

fn allocate(_: &CustomCall, _: &[Shape]) -> Result<Box<dyn Handler>> {
    Ok(Box::new(|invocation: Invocation| {
        // Only some bytes are values of the narrowest types.
        for (result, shape) in invocation.results.iter_mut().zip(&invocation.call.result_shapes) {
            shape.element().normalise(result);
        }
        Ok(())
    }))
}

/// The target through which JAX keeps a value from being optimised away. It does nothing.
fn sink(call: &CustomCall, _: &[Shape]) -> Result<Box<dyn Handler>> {
    if !call.result_shapes.is_empty() {
        return Err(Diagnostic::invalid("it has no results"));
    }
    Ok(Box::new(|_: Invocation| Ok(())))
}

/// A call with its handler.
pub(crate) struct Site {
    pub call: CustomCall,
    pub handler: Box<dyn Handler>,
}

impl Site {
    pub fn new(call: &CustomCall, operands: &[Shape]) -> Result<Self> {
        let mut targets = find(&call.target);
        let Some(target) = targets.next() else {
            return Err(call.refusal("no target of that name is registered"));
        };
        let handler = match (target.instantiate(call, operands), targets.next()) {
            (Err(error), Some(own)) if error.kind == DiagnosticKind::Unsupported => {
                own.instantiate(call, operands).map_err(|_| error)
            }
            (outcome, _) => outcome,
        };
        Ok(Self { call: call.clone(), handler: handler.map_err(|error| blame(call, error))? })
    }

    pub fn run(
        &self,
        pool: &ThreadPool,
        Run { user_data, device, .. }: Run,
        operands: &[&[u8]],
        results: &mut [&mut [u8]],
    ) -> Result {
        let invocation =
            Invocation { call: &self.call, operands, results, pool, user_data, device };
        self.handler.call(invocation).map_err(|error| blame(&self.call, error))
    }
}

fn blame(call: &CustomCall, error: Diagnostic) -> Diagnostic {
    error.within(format_args!("custom call `{}`", call.target.escape_debug()))
}

/// Whether a target takes this call.
pub fn is_possible(call: &CustomCall, operands: &[Shape]) -> bool {
    Site::new(call, operands).is_ok()
}

/// Makes one call on literals, for the interpreter.
pub fn evaluate(
    call: &CustomCall,
    operands: &[Literal],
    pool: &ThreadPool,
    run: Run,
) -> Result<Vec<Literal>> {
    let shapes: Vec<_> = operands.iter().map(|operand| operand.shape().clone()).collect();
    let site = Site::new(call, &shapes)?;
    let input = |(number, operand): (usize, &Literal)| {
        Buffer::from_bytes(call.aliased_result(number).map_or(operand.bytes(), |_| &[]))
    };
    let output = |(number, shape): (usize, &Shape)| match call.aliased_operand(number) {
        Some(operand) => Buffer::from_bytes(operands[operand].bytes()),
        None => Buffer::new(shape.bytes()),
    };
    let inputs = operands.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;
    let mut outputs =
        call.result_shapes.iter().enumerate().map(output).collect::<Result<Vec<_>>>()?;
    let read: Vec<&[u8]> = inputs.iter().map(|buffer| &buffer[..]).collect();
    let mut written: Vec<&mut [u8]> = outputs.iter_mut().map(|buffer| &mut buffer[..]).collect();
    site.run(pool, run, &read, &mut written)?;
    let literal = |(shape, bytes): (&Shape, &Buffer)| Literal::new(shape.clone(), bytes.to_vec());
    Ok(call.result_shapes.iter().zip(&outputs).map(literal).collect())
}
