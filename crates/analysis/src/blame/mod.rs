//! Which of the application's functions is blamed for a call path, and how the time there was spent.
//!
//! Time in `main > write_output > fwrite > [I/O]` is of no use as a cost of `[I/O]`. Its *owner* is
//! `write_output`, which the user can change, and its *manner* is [`Manner::Io`]. The regions below the
//! owner are *helpers*.

mod libraries;
mod python;
mod runtime;

use laggard_model::{CallTree, Label, PathId, RegionKind};
use rustc_hash::FxHashMap;

pub use self::libraries::is_library_routine;
pub use self::python::Overhead;
use self::python::Python;

/// How time was spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Manner {
    /// On a CPU, in the application or its runtime.
    Computing,
    /// Reading or writing files.
    Io,
    /// On a CPU, turning numbers into text or text into numbers.
    Formatting,
    /// Asleep for a set time.
    Sleeping,
    /// Off the CPU by its own doing, for a reason that the stack does not tell.
    Blocked,
    /// In the kernel.
    Kernel,
    /// Waiting for a GPU.
    Gpu,
    /// In the MPI library.
    Mpi,
    /// In the OpenMP runtime.
    OpenMp,
    /// Not known, for lack of samples.
    Unsampled,
    /// Ready to run, but without a CPU.
    Preempted,
    /// In what Python does for itself.
    Python(Overhead),
}

impl Manner {
    /// Its name in a finding.
    pub fn code(self) -> &'static str {
        match self {
            Manner::Computing => "computing",
            Manner::Io => "io",
            Manner::Formatting => "formatting",
            Manner::Sleeping => "sleeping",
            Manner::Blocked => "blocked",
            Manner::Kernel => "kernel",
            Manner::Gpu => "gpu",
            Manner::Mpi => "mpi",
            Manner::OpenMp => "openmp",
            Manner::Unsampled => "unsampled",
            Manner::Preempted => "preempted",
            Manner::Python(overhead) => overhead.code(),
        }
    }
}

/// Who is blamed for the time in a path.
#[derive(Clone, Copy)]
pub struct Blame {
    /// The path itself, or the nearest above it that is no helper of the runtime.
    pub owner: PathId,
    /// How the time was spent.
    pub manner: Manner,
    /// Whether the path is a routine of a library that Python calls, and so a helper with a useful name.
    pub is_routine: bool,
}

/// What a function of the runtime, or a thread's state, says about the time in and below it.
fn suggested_manner(tree: &CallTree, path: PathId) -> Option<Manner> {
    let name = tree.name(path);
    match tree.label(path) {
        Some(Label::Sleeping) => Some(Manner::Sleeping),
        Some(Label::InputOutput) => Some(Manner::Io),
        Some(label) => Overhead::of_label(label).map(Manner::Python),
        // A Python function may have any name.
        _ if tree.is_python(path) => python::formats_text(tree, path).then_some(Manner::Formatting),
        _ if runtime::sleeps(name) => Some(Manner::Sleeping),
        _ if runtime::formats_text(name) => Some(Manner::Formatting),
        _ if runtime::does_file_io(name) => Some(Manner::Io),
        _ => None,
    }
}

/// Whether a function is the runtime's, or has no name that a user could act on.
fn is_helper(tree: &CallTree, path: PathId) -> bool {
    tree.label(path).is_some()
        || tree.is_offset(path)
        || python::is_comprehension(tree, path)
        || !tree.is_python(path) && runtime::is_helper(tree.name(path))
        || suggested_manner(tree, path).is_some()
}

fn is_system_call(tree: &CallTree, path: PathId) -> bool {
    tree.label(path) == Some(Label::Kernel) || tree.kind(path) == RegionKind::Blocked
}

/// What the last region of a path adds to it.
struct Role {
    /// Whether it is blamed itself, and not its caller.
    is_owner: bool,
    /// `None` for plain computing.
    manner: Option<Manner>,
}

impl Role {
    /// `inherited` is the manner that the regions above it pass down.
    fn of(tree: &CallTree, path: PathId, inherited: Option<Manner>, is_routine: bool) -> Role {
        let owner = |manner| Role { is_owner: true, manner };
        let helper = |manner| Role { is_owner: false, manner };
        let suggested = match inherited {
            // A function such as `fprintf` enters the kernel only to write what it has formatted.
            Some(Manner::Formatting) if is_system_call(tree, path) => Some(Manner::Io),
            _ => inherited.or_else(|| suggested_manner(tree, path)),
        };
        match tree.kind(path) {
            RegionKind::Function | RegionKind::Mpi if is_helper(tree, path) => helper(suggested),
            RegionKind::Function if is_routine => helper(suggested),
            RegionKind::Function => owner(inherited.filter(|own| matches!(own, Manner::Python(_)))),
            // A spin that sleeps between its polls: once the message is there, only the sleep is left.
            RegionKind::Mpi if inherited == Some(Manner::Sleeping) => helper(inherited),
            RegionKind::Mpi => owner(Some(Manner::Mpi)),
            RegionKind::Unsampled | RegionKind::Unrecorded => owner(Some(Manner::Unsampled)),
            RegionKind::Library => helper(suggested),
            RegionKind::Kernel => helper(suggested.or(Some(Manner::Kernel))),
            RegionKind::Blocked if tree.label(path) == Some(Label::HeldByGovernor) => {
                owner(Some(Manner::Blocked))
            }
            RegionKind::Blocked => helper(suggested.or(Some(Manner::Blocked))),
            RegionKind::Preempted => helper(Some(Manner::Preempted)),
            RegionKind::GpuWait => helper(Some(Manner::Gpu)),
            RegionKind::GpuRuntime => helper(inherited),
            // As a root it is on a GPU's own stream, where it does not wait.
            RegionKind::GpuKernel => owner(tree.parent(path).map(|_| Manner::Gpu)),
            RegionKind::OpenMp | RegionKind::IdleThread => helper(Some(Manner::OpenMp)),
        }
    }

    /// The manner that also holds for the helpers below it.
    fn passed_down(&self) -> Option<Manner> {
        self.manner.filter(|&manner| match manner {
            Manner::Mpi | Manner::Gpu | Manner::Python(_) => true,
            Manner::Io | Manner::Formatting | Manner::Sleeping => !self.is_owner,
            _ => false,
        })
    }
}

/// What a path passes down to those below it.
#[derive(Clone, Copy, Default)]
struct Inherited {
    /// The nearest owner at or above it.
    owner: Option<PathId>,
    manner: Option<Manner>,
}

/// The runtime's functions without a name that are seen to format text or else to use files.
fn manners_of_nameless(tree: &CallTree) -> FxHashMap<PathId, Manner> {
    let is_nameless =
        |&path: &PathId| tree.kind(path) == RegionKind::Library && tree.is_offset(path);
    let mut manners = FxHashMap::default();
    for callee in (0..tree.path_count() as u32).map(PathId) {
        if let Some(function) = tree.parent(callee).filter(is_nameless) {
            match suggested_manner(tree, callee) {
                Some(Manner::Formatting) => _ = manners.insert(function, Manner::Formatting),
                Some(Manner::Io) => _ = manners.entry(function).or_insert(Manner::Io),
                _ => {}
            }
        }
    }
    manners
}

/// The blame for every path, by its id.
pub fn assign(tree: &CallTree) -> Vec<Blame> {
    // A parent has a lower id than its children, so it is always done before them.
    let python = Python::of(tree);
    let shown_by_callees = manners_of_nameless(tree);
    let mut inherited: Vec<Inherited> = Vec::new();
    let mut blames: Vec<Blame> = Vec::new();
    for path in (0..tree.path_count() as u32).map(PathId) {
        let parent = tree.parent(path);
        let above = parent.map_or(Inherited::default(), |parent| inherited[parent.index()]);
        let is_routine = python.is_routine(path);
        let is_imported = above.manner == Some(Manner::Python(Overhead::Imports));
        let manner = above.manner.filter(|_| !(is_imported && python.runs_program(path)));
        let mut role = Role::of(tree, path, manner, is_routine);
        let owner = if role.is_owner { Some(path) } else { above.owner };
        // With no owner above, a helper is blamed itself. A thread's state says how the time went but
        // not where, so it goes with its parent.
        let is_state = matches!(
            tree.kind(path),
            RegionKind::Kernel | RegionKind::Blocked | RegionKind::Preempted
        );
        let is_state = is_state || tree.label(path).and_then(Overhead::of_label).is_some();
        let stand_in =
            parent.filter(|_| is_state).map_or(path, |parent| blames[parent.index()].owner);
        inherited.push(Inherited { owner, manner: role.passed_down() });
        role.manner = role.manner.or(shown_by_callees.get(&path).copied());
        blames.push(Blame {
            owner: owner.unwrap_or(stand_in),
            manner: role.manner.unwrap_or(Manner::Computing),
            is_routine: is_routine && !tree.is_offset(path) && tree.label(path).is_none(),
        });
    }
    blames
}

/// For each path, the nearest at or above it that is the application's own.
pub fn owners(tree: &CallTree) -> impl Iterator<Item = PathId> {
    assign(tree).into_iter().map(|blame| blame.owner)
}

/// Whether a path is in a function that opens, closes or looks at a file, and not in its data.
pub fn looks_up_files(tree: &CallTree, path: PathId) -> bool {
    let function = if is_system_call(tree, path) { tree.parent(path) } else { Some(path) };
    function.is_some_and(|function| runtime::looks_up_files(tree.name(function)))
}

/// Whether a delay in this path only means that a rank was slow to start.
#[inline]
pub fn is_startup(tree: &CallTree, path: u32) -> bool {
    tree.mpi_function(PathId(path)).is_some_and(|function| function.is_init())
}
