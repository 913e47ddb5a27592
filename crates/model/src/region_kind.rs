//! The kinds of region in a call tree.

use serde::{Deserialize, Serialize};

/// What time in a region means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RegionKind {
    /// The application computes.
    Function,
    /// A function of the system's runtime, such as libc or libm. Findings name its caller.
    Library,
    /// An MPI call. The region's name is the C name, such as `MPI_Send`.
    Mpi,
    /// The OpenMP runtime holds the thread, as in a barrier.
    OpenMp,
    /// An OpenMP worker has no parallel region to work on.
    IdleThread,
    /// The kernel works for the parent path.
    Kernel,
    /// The thread gave up its CPU under the parent path: it slept, or waited for I/O or a lock.
    Blocked,
    /// The thread could have run under the parent path, but something else had its CPU.
    Preempted,
    /// The thread is in a GPU runtime's call that waits for the GPU.
    GpuWait,
    /// It is in any other call of that runtime.
    GpuRuntime,
    /// A kernel. As a root it runs on a GPU; below a call that waits, the thread waits for it.
    GpuKernel,
    /// Work that too few samples hit to name a function. The name gives the calls around it.
    Unsampled,
    /// Measurement was off, so nothing is known of this time and it may be blamed for nothing.
    Unrecorded,
}
