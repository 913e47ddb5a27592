//! Regions that are not a named function: a state of the thread, or code that has no name.

use laggard_format::network::HELD;
use serde::{Deserialize, Serialize};

use crate::RegionKind;

macro_rules! labels {
    ($($(#[$doc:meta])* $label:ident = $name:expr, $kind:ident;)*) => {
        /// What a region with a name in square brackets stands for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Label {
            $($(#[$doc])* $label,)*
        }

        impl Label {
            const ALL: &[Label] = &[$(Label::$label),*];

            /// The region's name.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Label::$label => $name,)*
                }
            }

            /// The region's kind.
            pub const fn kind(self) -> RegionKind {
                match self {
                    $(Label::$label => RegionKind::$kind,)*
                }
            }
        }
    };
}

labels! {
    /// The thread runs in the kernel.
    Kernel = "[kernel]", Kernel;
    /// The kernel provides pages that it has touched.
    PageFaults = "[page faults]", Kernel;
    /// It sleeps for a set time.
    Sleeping = "[sleeping]", Blocked;
    /// It waits for input or output.
    InputOutput = "[I/O]", Blocked;
    /// It waits for a lock.
    Lock = "[lock]", Blocked;
    /// It is blocked for any other reason.
    Blocked = "[blocked]", Blocked;
    /// The governor holds its send back.
    HeldByGovernor = HELD, Blocked;
    /// Something else has its CPU.
    Preempted = "[preempted]", Preempted;
    /// It waits for a GPU.
    GpuWait = "[waiting for the GPU]", GpuWait;
    /// It waits for a copy to or from a GPU.
    GpuCopy = "[copy on the GPU]", GpuWait;
    /// As the place of waiting: a GPU that has no work.
    GpuIdle = "[idle GPU]", IdleThread;
    /// It is in the OpenMP runtime.
    OpenMpRuntime = "[OpenMP runtime]", OpenMp;
    /// It has no work, or waits for another thread of its rank.
    WaitingForThreads = "[waiting for threads]", IdleThread;
    /// The program has paused the recording.
    Paused = "[recording paused]", Unrecorded;
    /// The recording is damaged there.
    Lost = "[lost to damage]", Unrecorded;
    /// Only the totals of calls are kept.
    OnlyTotals = "[only totals]", Unrecorded;
    /// The process has started and the program has not: scripts that end in `exec`, the dynamic
    /// loader, and the constructors of libraries.
    Loading = "[loading the program]", Unsampled;
    /// Code in no known binary.
    UnknownCode = "[unknown code]", Library;
    /// The outer frames of a stack that could not be unwound to its root.
    UnknownCallers = "[unknown callers]", Library;
    /// Code that the kernel maps into every process.
    Vdso = "[vdso]", Library;
    /// A stub through which a shared library is called.
    Plt = "[plt]", Library;
    /// A Python interpreter with no frame: it starts, compiles the script or shuts down.
    Interpreter = "[Python interpreter]", Library;
    /// Python's machinery for finding and loading modules.
    Imports = "[imports]", Library;
    /// Python's collector of reference cycles.
    GarbageCollection = "[garbage collection]", Library;
    /// The thread waits for Python's global interpreter lock.
    Gil = "[waiting for the GIL]", Library;
    /// mpi4py turns an object into a message, or a message into an object.
    Pickling = "[pickling]", Library;
    /// The rest of mpi4py's own work.
    Mpi4py = "[mpi4py]", Library;
    /// Laggard's probe.
    Probe = "[probe]", Library;
    /// As an origin of MPI memory: the library's own threads.
    LibraryThreads = "[library threads]", Library;
    /// As an origin of MPI memory: calls whose stack is not their thread's.
    Coroutines = "[calls in coroutines]", Library;
    /// As an origin of MPI memory: all the small ones together.
    Others = "[others]", Library;
}

impl Label {
    /// The label with this whole name. Recordings and exported traces hold only the name.
    pub fn named(name: &str) -> Option<Label> {
        Label::ALL.iter().copied().find(|label| label.name() == name)
    }
}

/// The name for code in a binary without symbols, such as `solver+0x1a40`.
pub fn offset_name(binary: &str, offset: u64) -> String {
    format!("{binary}+{offset:#x}")
}

/// Whether [`offset_name`] made this name.
pub fn is_offset_name(name: &str) -> bool {
    name.rsplit_once("+0x").is_some_and(|(_, digits)| u64::from_str_radix(digits, 16).is_ok())
}

#[test]
fn only_a_whole_offset_is_one() {
    assert!(is_offset_name(&offset_name("libstdc++.so.6", 0x1a40)));
    assert!(!is_offset_name("the code between MPI_Send in a+0x10 and MPI_Recv"));
}
