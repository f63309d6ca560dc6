//! Builds in parallel, within a budget that holds for the whole process.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use hlox_ir::{Diagnostic, Order};
use hlox_runtime::{FloatMode, Subnormals};

/// The work that repays starting a thread, in microseconds.
const WORK_PER_WORKER: usize = 400;

/// Walking a fusion recurses once for each op in its longest chain.
const STACK_BYTES: usize = 8 << 20;

static PROCESS: Permits = Permits::new();

/// How many build jobs may run at once, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jobs {
    /// At least 1.
    pub count: usize,
    /// The tightest of the limits.
    pub limit: Limit,
}

/// What may bound the number of jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The CPUs that the process may use.
    Cpus,
    /// The setting.
    Asked,
    /// The available memory.
    Memory,
}

impl Jobs {
    /// As many as the tightest of these limits allows.
    pub fn within(asked: Option<usize>, cpus: usize, fit_in_memory: Option<usize>) -> Self {
        let limits =
            [(asked, Limit::Asked), (Some(cpus), Limit::Cpus), (fit_in_memory, Limit::Memory)];
        let known =
            limits.into_iter().filter_map(|(count, limit)| Some(Self { count: count?, limit }));
        let tightest = known.min_by_key(|jobs| jobs.count).expect("the CPUs are known");
        Self { count: tightest.count.max(1), ..tightest }
    }
}

/// Counts the threads that are building.
struct Permits {
    taken: Mutex<usize>,
    freed: Condvar,
}

struct Permit<'a>(&'a Permits);

impl Permits {
    const fn new() -> Self {
        Self { taken: Mutex::new(0), freed: Condvar::new() }
    }

    fn wait(&self, most: usize) -> Permit<'_> {
        let taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = self.freed.wait_while(taken, |taken| *taken >= most);
        *taken.unwrap_or_else(PoisonError::into_inner) += 1;
        Permit(self)
    }

    fn try_take(&self, most: usize) -> Option<Permit<'_>> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        (*taken < most).then(|| {
            *taken += 1;
            Permit(self)
        })
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.taken.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        self.0.freed.notify_all();
    }
}

/// The result of `build` for each item, or its first error, whatever the number of jobs. `cost`
/// estimates an item's microseconds. The caller builds too, and alone if there is little to share.
pub fn build_all<T: Sync, R: Send>(
    most: usize,
    items: &[T],
    cost: impl Fn(&T) -> usize,
    build: impl Fn(&T) -> Result<R, Diagnostic> + Sync,
) -> Result<Vec<R>, Diagnostic> {
    build_within(&PROCESS, most, items, cost, build)
}

fn build_within<T: Sync, R: Send>(
    permits: &Permits,
    most: usize,
    items: &[T],
    cost: impl Fn(&T) -> usize,
    build: impl Fn(&T) -> Result<R, Diagnostic> + Sync,
) -> Result<Vec<R>, Diagnostic> {
    let mut queue: Vec<_> = items.iter().map(cost).zip(0..items.len()).collect();
    queue.order_by(|a, b| b.cmp(a));
    let shareable: usize = queue.iter().skip(1).map(|entry| entry.0).sum();
    let wanted = (shareable / WORK_PER_WORKER).min(items.len().saturating_sub(1));

    let (next, outer) = (AtomicUsize::new(0), tracing::Span::current());
    let work = |_permit: Permit| {
        let _inside = tracing::debug_span!(parent: &outer, "build").entered();
        let claimed = std::iter::from_fn(|| queue.get(next.fetch_add(1, Ordering::Relaxed)));
        claimed.map(|&(_, at)| (at, guarded(|| build(&items[at])))).collect::<Vec<_>>()
    };
    let own = permits.wait(most);
    let mut built = thread::scope(|scope| {
        let start = |permit| {
            let worker = thread::Builder::new().name("hlox-build".into()).stack_size(STACK_BYTES);
            worker.spawn_scoped(scope, || work(permit)).ok()
        };
        let workers: Vec<_> = (0..wanted).map_while(|_| start(permits.try_take(most)?)).collect();
        let mut built = work(own);
        built.extend(workers.into_iter().flat_map(|w| w.join().expect("each job is guarded")));
        built
    });
    built.order_by_key(|entry| entry.0);
    built.into_iter().map(|entry| entry.1).collect()
}

/// Runs the compiler in the standard floating-point mode, and turns a panic into an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, Diagnostic>) -> Result<T, Diagnostic> {
    hlox_runtime::check_process()?;
    let _mode = FloatMode::enter(Subnormals::Keep);
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = format!("the compiler failed: {}", panic_message(&*payload));
        Err(Diagnostic::internal(message).help("this is a bug in hlox, not in the program"))
    })
}

fn panic_message(payload: &dyn Any) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no reason was given")
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn the_tightest_limit_decides_but_one_job_always_runs() {
        let jobs = |count, limit| Jobs { count, limit };
        assert_eq!(Jobs::within(None, 8, Some(100)), jobs(8, Limit::Cpus));
        assert_eq!(Jobs::within(Some(3), 8, None), jobs(3, Limit::Asked));
        assert_eq!(Jobs::within(Some(30), 8, Some(100)), jobs(8, Limit::Cpus));
        assert_eq!(Jobs::within(Some(3), 8, Some(2)), jobs(2, Limit::Memory));
        assert_eq!(Jobs::within(None, 8, Some(0)), jobs(1, Limit::Memory));
    }

    #[test]
    fn little_work_stays_on_the_calling_thread() {
        let thread = |_: &i32| Ok(thread::current().id());
        let threads = build_within(&Permits::new(), 8, &[0; 30], |_| 10, thread).unwrap();
        assert_eq!(threads, [thread::current().id(); 30]);
    }

    #[test]
    fn much_work_is_shared_and_comes_back_in_order() {
        let together = Barrier::new(3);
        let double = |&x: &usize| {
            together.wait();
            Ok(2 * x)
        };
        let doubled = build_within(&Permits::new(), 3, &[1, 3, 2], |x| x * 1000, double);
        assert_eq!(doubled.unwrap(), [2, 6, 4]);
        let fail = |x: &usize| Err::<(), _>(Diagnostic::invalid(x.to_string()));
        let error = build_within(&Permits::new(), 3, &[1, 3, 2], |x| x * 1000, fail).unwrap_err();
        assert_eq!(error.message, "1");
    }

    #[test]
    fn the_cap_holds_across_threads_that_compile_at_once() {
        let (permits, running, peak) = (Permits::new(), AtomicUsize::new(0), AtomicUsize::new(0));
        let job = |_: &i32| {
            peak.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            thread::yield_now();
            Ok(running.fetch_sub(1, Ordering::SeqCst))
        };
        thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| build_within(&permits, 2, &[0; 20], |_| 1000, job).unwrap());
            }
        });
        assert!(peak.into_inner() <= 2);
        assert_eq!(*permits.taken.lock().unwrap(), 0);
    }
}
