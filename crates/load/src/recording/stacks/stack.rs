//! A stack with names, and which of its levels a call path shows.

use std::sync::Arc;

use laggard_model::python::Origin;
use laggard_model::{Frame, is_offset_name};

use crate::symbols::CodeLocation;

/// Parts of the names of the C library's functions in which a thread waits for another.
const THREAD_WAITS: &[&str] = &[
    "sched_yield",
    "pthread_cond_",
    "pthread_barrier_wait",
    "pthread_spin_lock",
    "pthread_join",
    "sem_wait",
];
/// How the names of the OpenMP runtimes' functions for locks begin.
const LOCK_ENTRIES: &[&str] = &[
    "GOMP_critical",
    "GOMP_atomic",
    "GOMP_ordered",
    "omp_set_lock",
    "omp_set_nest_lock",
    "__kmpc_critical",
    "__kmpc_end_critical",
    "__kmpc_unset_",
    "omp_unset_",
    "__kmpc_ordered",
    "__kmpc_set_lock",
    "__kmpc_set_nest_lock",
];

/// Whose code a frame is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CodeOwner {
    Application,
    /// The C library, the loader and the languages' runtimes.
    Runtime,
    OpenMp,
    Mpi,
    Probe,
    /// A Python interpreter and its own extension modules. A finished stack has none of these frames.
    Interpreter,
    /// mpi4py's extension module. In a finished stack it counts as MPI.
    Mpi4py,
}

/// One function on a stack.
#[derive(Clone)]
pub(super) struct Level {
    /// All functions at its address, of which it is the one at `index`.
    pub places: Arc<[CodeLocation]>,
    pub index: usize,
    pub owner: CodeOwner,
    pub origin: Option<Arc<Origin>>,
}

impl Level {
    pub fn place(&self) -> &CodeLocation {
        &self.places[self.index]
    }

    fn is_applications(&self) -> bool {
        self.owner == CodeOwner::Application && self.place().function != "_start"
    }

    /// Whether it is the first name below a runtime's function that has none. gfortran's runtime enters
    /// such a function by a tail call to end each `write` statement.
    fn says_more_than(&self, caller: &Level) -> bool {
        [self.owner, caller.owner] == [CodeOwner::Runtime; 2]
            && is_offset_name(&caller.place().function)
            && !is_offset_name(&self.place().function)
    }

    pub fn waits_for_gpu(&self) -> bool {
        laggard_model::waits_for_gpu(&self.place().function)
    }
}

/// The place among its `callers` of the function that a region's body was made from. That need not be the last:
/// GCC gives the call of the runtime the line of whatever was inlined before it.
fn opener_of(body: &Level, callers: &[&Level]) -> Option<usize> {
    let frame = callers.iter().rposition(|level| level.index == 0)?;
    (frame..callers.len()).rfind(|&at| callers[at].place().function == body.place().function)
}

/// A named stack, from the root down.
#[derive(Clone, Default)]
pub(in crate::recording) struct Stack(pub(super) Vec<Level>);

impl Stack {
    /// Without the MPI library's and the probe's frames at its end, such as a Fortran binding's.
    pub fn at_call_site(mut self) -> Stack {
        let is_caller = |level: &Level| !matches!(level.owner, CodeOwner::Mpi | CodeOwner::Probe);
        self.0.truncate(self.0.iter().rposition(is_caller).map_or(0, |caller| caller + 1));
        self
    }

    /// Whether the thread is in the OpenMP runtime and not in the application's code below that.
    pub fn is_in_open_mp(&self) -> bool {
        let mut own = self.0.iter().rev().filter(|level| level.owner != CodeOwner::Runtime);
        own.next().is_some_and(|level| level.owner == CodeOwner::OpenMp)
    }

    /// Whether any of it is the application's code, beside that which starts the process.
    pub fn has_application(&self) -> bool {
        self.after_start_up().first().is_some_and(Level::is_applications)
    }

    /// Whether the thread is in the OpenMP runtime, or in code which that has called.
    pub fn is_in_parallel_region(&self) -> bool {
        self.0.iter().any(|level| level.owner == CodeOwner::OpenMp)
    }

    /// Whether it has Python's code, or that of a module which Python calls.
    pub fn is_in_python(&self) -> bool {
        self.0.iter().any(|level| level.origin.is_some())
    }

    /// Whether the OpenMP runtime has started its thread.
    pub fn is_started_by_open_mp(&self) -> bool {
        let mut own = self
            .0
            .iter()
            .filter(|level| !matches!(level.owner, CodeOwner::Runtime | CodeOwner::Probe));
        own.next().is_some_and(|level| level.owner == CodeOwner::OpenMp)
    }

    /// Whether it is in the application's code that the runtime has called.
    pub fn runs_in_parallel_region(&self) -> bool {
        let below_runtime = self.0.iter().skip_while(|level| level.owner != CodeOwner::OpenMp);
        below_runtime.into_iter().any(Level::is_applications) && !self.is_in_open_mp()
    }

    /// The levels below the innermost of the application's.
    fn in_libraries(&self) -> &[Level] {
        &self.0[self.0.iter().rposition(Level::is_applications).map_or(0, |own| own + 1)..]
    }

    /// Whether the thread is in the OpenMP runtime, or in a call in which it waits for another.
    pub fn waits_for_thread(&self) -> bool {
        let waits =
            |level: &Level| THREAD_WAITS.iter().any(|name| level.place().function.contains(name));
        self.is_in_open_mp() || self.in_libraries().iter().any(waits) && !self.waits_for_gpu()
    }

    /// Whether it is in one of the OpenMP runtime's calls for locks.
    pub fn waits_for_lock(&self) -> bool {
        let entry = self.in_libraries().iter().find(|level| level.owner == CodeOwner::OpenMp);
        entry.is_some_and(|level| {
            LOCK_ENTRIES.iter().any(|name| level.place().function.starts_with(name))
        })
    }

    pub fn waits_for_gpu(&self) -> bool {
        self.0.iter().any(Level::waits_for_gpu)
    }

    /// The innermost function of the application that has a frame of its own.
    pub fn innermost_function(&self) -> Option<&str> {
        let level = self.0.iter().rfind(|level| level.is_applications() && level.index == 0)?;
        Some(&level.place().function)
    }

    /// Without the runtime's and the probe's frames at its end.
    pub fn before_region(mut self) -> Stack {
        self.0.truncate(self.0.len() - self.in_libraries().len());
        self
    }

    /// Its first level, if that is the body of a parallel region.
    pub fn region_body(mut self) -> Option<Stack> {
        self.0.truncate(1);
        self.0.first()?.place().outlined.then_some(self)
    }

    /// This stack with the `body` of its region, if it lacks that. A body that ends by jumping to another
    /// function has no frame.
    pub fn with_region_body(&self, body: &Stack) -> Option<Stack> {
        let runtime = self.0.iter().position(|level| level.owner == CodeOwner::OpenMp)?;
        let first = runtime + self.0[runtime..].iter().position(Level::is_applications)?;
        let body = body.0.last().filter(|_| !self.0[first].place().outlined)?;
        Some(Stack([&self.0[..first], std::slice::from_ref(body), &self.0[first..]].concat()))
    }

    /// Down to the body of its outermost parallel region, if that has a frame.
    pub fn up_to_region_body(&self) -> Option<Stack> {
        let runtime = self.0.iter().position(|level| level.owner == CodeOwner::OpenMp)?;
        let body = runtime + self.0[runtime..].iter().position(Level::is_applications)?;
        self.0[body].place().outlined.then(|| Stack(self.0[..=body].to_vec()))
    }

    /// This stack down to its parallel region, or to the call in which it waits, and from there a worker's.
    pub fn continued_by(&self, worker: &Stack) -> Stack {
        let is_open_mp = |level: &Level| level.owner == CodeOwner::OpenMp;
        let region = self.0.iter().position(is_open_mp);
        let above = &self.0[..region.unwrap_or(self.0.len() - self.in_libraries().len())];
        if let Some(work) = worker.0.iter().position(is_open_mp) {
            return Stack([above, &worker.0[work..]].concat());
        }
        // A main thread that takes part in a pool waits in a function that the workers run too.
        let work = worker.after_start_up();
        let in_worker = |own: &Level| {
            work.iter().position(|level| {
                level.is_applications() && level.place().function == own.place().function
            })
        };
        match above.last().and_then(in_worker) {
            Some(common) => Stack([&above[..above.len() - 1], &work[common..]].concat()),
            None => Stack([above, work].concat()),
        }
    }

    /// Without the code that starts the process or the thread.
    fn after_start_up(&self) -> &[Level] {
        // In a stripped executable `_start` has no name, but it is all that comes before the runtime.
        let second_function = self.0.get(1).map(|level| &level.place().function);
        let has_start = second_function.is_some_and(|name| name.starts_with("__libc_start"));
        let levels = &self.0[usize::from(has_start)..];
        let first_own = levels.iter().position(Level::is_applications);
        &levels[first_own.unwrap_or(levels.len().saturating_sub(1))..]
    }

    /// The levels that a call path shows. A library's own are cut to where it was entered.
    pub(super) fn shown(&self) -> Vec<&Level> {
        let mut shown: Vec<&Level> = Vec::new();
        for level in self.after_start_up() {
            if matches!(level.owner, CodeOwner::Probe | CodeOwner::OpenMp)
                || level.place().is_nameless_region()
            {
                continue;
            }
            if let Some(caller) = shown.last() {
                let is_inner =
                    caller.owner != CodeOwner::Application && level.owner != CodeOwner::Application;
                if is_inner && !level.says_more_than(caller) {
                    continue;
                }
                // A parallel region stands in for the function that it was made from.
                if level.place().outlined {
                    shown.truncate(opener_of(level, &shown).unwrap_or(shown.len()));
                }
            }
            shown.push(level);
            if level.waits_for_gpu() {
                break;
            }
        }
        shown
    }

    pub fn frames(&self) -> Vec<Frame> {
        let frame = |level: &Level| Frame {
            function: level.place().function.clone(),
            source: level.place().source_line(),
        };
        self.shown().into_iter().map(frame).collect()
    }

    /// The innermost function and line, for a name such as "solve (grid.c:12)".
    pub fn describe_site(&self) -> Option<String> {
        let place = self.shown().last()?.place();
        Some(match place.source_line() {
            Some(line) => format!("{} ({})", place.function, line.short()),
            None => place.function.clone(),
        })
    }
}
