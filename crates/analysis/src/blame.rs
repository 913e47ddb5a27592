//! Which of the application's functions answers for a call path, and how the time there was spent.

use laggard_model::network::HELD;
use laggard_model::{CallTree, PathId, RegionKind};

/// How time was spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manner {
    /// On a CPU, in the application or its runtime.
    Computing,
    /// Reading or writing files.
    Io,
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
}

impl Manner {
    /// Its name in a finding.
    pub fn code(self) -> &'static str {
        match self {
            Manner::Computing => "computing",
            Manner::Io => "io",
            Manner::Sleeping => "sleeping",
            Manner::Blocked => "blocked",
            Manner::Kernel => "kernel",
            Manner::Gpu => "gpu",
            Manner::Mpi => "mpi",
            Manner::OpenMp => "openmp",
            Manner::Unsampled => "unsampled",
            Manner::Preempted => "preempted",
        }
    }
}

/// Who answers for the time in a path.
#[derive(Clone, Copy)]
pub struct Blame {
    /// The path itself, or the nearest above it that is no helper of the runtime.
    pub owner: PathId,
    /// How the time was spent.
    pub manner: Manner,
}

const SLEEPS: &[&str] = &["sleep", "usleep", "nanosleep", "clock_nanosleep", "pause", "thrd_sleep"];

const FILE_CALLS: &[&str] = &[
    "close",
    "creat",
    "fclose",
    "fdatasync",
    "fflush",
    "fgets",
    "fopen",
    "fprintf",
    "fputc",
    "fputs",
    "fread",
    "fscanf",
    "fseek",
    "fstat",
    "fsync",
    "ftruncate",
    "fwrite",
    "lseek",
    "mkdir",
    "msync",
    "open",
    "openat",
    "pread",
    "printf",
    "puts",
    "pwrite",
    "pwritev",
    "read",
    "readv",
    "rename",
    "stat",
    "sync",
    "unlink",
    "vfprintf",
    "write",
    "writev",
];

const FILE_PREFIXES: &[&str] = &[
    "_IO_",
    "_gfortran_st_",
    "_gfortran_transfer_",
    "for_write",
    "for_read",
    "std::basic_filebuf",
];

/// For inputs that do not say which library a function is in, and for what was inlined.
const HELPERS: &[&str] = &[
    "MPI_Wtick",
    "MPI_Wtime",
    "PMPI_Wtime",
    "acos",
    "asin",
    "atan",
    "atan2",
    "calloc",
    "clock",
    "clock_gettime",
    "cos",
    "erf",
    "erfc",
    "exp",
    "free",
    "gettimeofday",
    "log",
    "malloc",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "omp_get_wtime",
    "pow",
    "rand",
    "realloc",
    "sin",
    "sincos",
    "sqrt",
    "syscall",
    "tan",
    "tanh",
];

const HELPER_PREFIXES: &[&str] =
    &["std::", "__gnu_cxx::", "core::", "alloc::", "operator new", "operator delete", "_mm"];

/// A C library's function without the decorations of its internal name: `__GI___libc_write`.
fn plain(name: &str) -> &str {
    let mut name = name.split('@').next().unwrap_or(name);
    for prefix in ["GI_", "libc_", "vdso_"] {
        name = name.trim_start_matches('_');
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    let suffixes = ["_chk", "_nocancel", "_unlocked", "64"];
    suffixes.iter().fold(name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name))
}

/// What a function of the runtime says about the time below it.
fn hint(name: &str) -> Option<Manner> {
    if SLEEPS.contains(&plain(name)) || name.contains("this_thread::sleep") || name == "[sleeping]"
    {
        return Some(Manner::Sleeping);
    }
    let is_io =
        FILE_CALLS.contains(&plain(name)) || FILE_PREFIXES.iter().any(|p| name.starts_with(p));
    (is_io || name == "[I/O]").then_some(Manner::Io)
}

fn is_helper(name: &str) -> bool {
    HELPERS.contains(&plain(name))
        || HELPER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.starts_with('[')
        || name.contains("+0x")
        || hint(name).is_some()
}

/// The blame for every path, by its id.
pub fn assign(tree: &CallTree) -> Vec<Blame> {
    // For each path: the nearest application function, and what the helpers below that one suggest.
    let mut callers: Vec<(Option<PathId>, Option<Manner>)> = Vec::new();
    let mut blames: Vec<Blame> = Vec::new();
    for path in (0..tree.path_count() as u32).map(PathId) {
        let (name, kind, parent) = (tree.name(path), tree.kind(path), tree.parent(path));
        let (caller, above) = parent.map_or((None, None), |parent| callers[parent.index()]);
        let suggested = above.or_else(|| hint(name));
        let (is_own, manner) = match kind {
            RegionKind::Function | RegionKind::Mpi if is_helper(name) => (false, suggested),
            RegionKind::Function => (true, None),
            RegionKind::Mpi => (true, Some(Manner::Mpi)),
            RegionKind::Unsampled | RegionKind::Unrecorded => (true, Some(Manner::Unsampled)),
            RegionKind::Library => (false, suggested),
            RegionKind::Kernel => (false, suggested.or(Some(Manner::Kernel))),
            RegionKind::Blocked if name == HELD => (true, Some(Manner::Blocked)),
            RegionKind::Blocked => (false, suggested.or(Some(Manner::Blocked))),
            RegionKind::Preempted => (false, Some(Manner::Preempted)),
            RegionKind::GpuWait => (false, Some(Manner::Gpu)),
            RegionKind::OpenMp | RegionKind::IdleThread => (false, Some(Manner::OpenMp)),
        };
        // A state says how the time went but not where, so its parent answers even if a helper.
        let is_state =
            matches!(kind, RegionKind::Kernel | RegionKind::Blocked | RegionKind::Preempted);
        let fallback =
            parent.filter(|_| is_state).map_or(path, |parent| blames[parent.index()].owner);
        let caller = if is_own { Some(path) } else { caller };
        let passed_on = manner.filter(|&manner| match manner {
            Manner::Mpi | Manner::Gpu => true,
            Manner::Io | Manner::Sleeping => !is_own,
            _ => false,
        });
        callers.push((caller, passed_on));
        blames.push(Blame {
            owner: caller.unwrap_or(fallback),
            manner: manner.unwrap_or(Manner::Computing),
        });
    }
    blames
}

/// For each path, the nearest at or above it that is the application's own.
pub fn owners(tree: &CallTree) -> impl Iterator<Item = PathId> {
    assign(tree).into_iter().map(|blame| blame.owner)
}

/// Whether a delay in this path only means that a rank was slow to start.
#[inline]
pub fn is_startup(tree: &CallTree, path: u32) -> bool {
    tree.mpi_function(PathId(path)).is_some_and(|function| function.is_init())
}
