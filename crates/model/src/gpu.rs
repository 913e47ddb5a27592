//! What a rank's GPU ran, and the calls in which a thread waits for that.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Nanos, PathId, Process};

/// The calls of CUDA, HIP, HSA, Level Zero, OpenCL and OpenACC that return only when the GPU is done,
/// or that programs spin on until it is. Freeing memory waits for all earlier work.
const WAITING_CALLS: &str = "\
    cudaDeviceSynchronize cudaStreamSynchronize cudaEventSynchronize cudaThreadSynchronize \
    cudaStreamQuery cudaEventQuery cudaFree cudaFreeHost cudaFreeArray \
    cuCtxSynchronize cuStreamSynchronize cuEventSynchronize cuStreamQuery cuEventQuery \
    cuMemFree cuMemFreeHost \
    cublasGetVector cublasGetMatrix cublasSetVector cublasSetMatrix \
    hipDeviceSynchronize hipStreamSynchronize hipEventSynchronize hipCtxSynchronize \
    hipStreamQuery hipEventQuery hipFree hipHostFree \
    hsa_memory_copy hsa_amd_signal_wait_any hsa_amd_signal_wait_all \
    zeEventHostSynchronize zeFenceHostSynchronize zeCommandQueueSynchronize \
    zeCommandListHostSynchronize zeEventQueryStatus zeFenceQueryStatus \
    clFinish clWaitForEvents acc_wait acc_wait_all omp_target_memcpy omp_target_memcpy_rect";
/// How the names of whole families of such calls begin. Nearly all are copies. One that is called
/// asynchronous still waits if the host's memory is not pinned, and otherwise takes next to no time.
const WAITING_FAMILIES: &str = "\
    cudaMemcpy cuMemcpy hipMemcpy hipDrvMemcpy hsa_signal_wait_ hsa_signal_group_wait_ \
    clEnqueueRead clEnqueueWrite clEnqueueMap acc_memcpy_";
/// What runtimes add to a name for a later version, and for a stream that is the thread's own.
const SUFFIXES: [&str; 5] = ["_ptsz", "_ptds", "_spt", "_v2", "_v3"];

/// Whether time in the function with this name is waiting for a GPU.
pub fn waits_for_gpu(function: &str) -> bool {
    // Tracers add a place in the source, or the parameters.
    let name = function.split(['@', '(']).next().unwrap_or_default();
    let name = SUFFIXES.iter().fold(name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name));
    WAITING_CALLS.split(' ').any(|call| call == name)
        || WAITING_FAMILIES.split(' ').any(|family| name.starts_with(family))
}

/// One kernel or copy on a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuWork {
    /// When it began, on the rank's clock.
    pub start: Nanos,
    /// When it ended.
    pub end: Nanos,
    /// A root of the kind [`GpuKernel`](crate::RegionKind::GpuKernel), which has its name.
    pub path: PathId,
}

/// A queue of work on a GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuStream {
    /// In the order of time. None overlaps the next.
    pub work: Vec<GpuWork>,
}

impl GpuStream {
    /// The work that reaches into a window.
    pub fn within(&self, window: &Range<Nanos>) -> &[GpuWork] {
        let first = self.work.partition_point(|work| work.end <= window.start);
        let end = self.work.partition_point(|work| work.start < window.end);
        &self.work[first..end.max(first)]
    }
}

impl Process {
    /// Cuts the work of its GPU streams to a window.
    pub fn clip_gpu_streams(&mut self, window: &Range<Nanos>) {
        for stream in &mut self.gpu_streams {
            stream.work = stream.within(window).to_vec();
            for work in &mut stream.work {
                work.start = work.start.max(window.start);
                work.end = work.end.min(window.end);
            }
        }
    }
}

#[test]
fn copies_and_versions_of_a_call_wait_too() {
    let waiting = "cudaMemcpy cuMemcpyHtoD_v2 cuStreamSynchronize_ptsz cuMemFree_v2 hipMemcpyDtoH \
                   hsa_signal_wait_scacquire acc_wait@start.f90:103 clFinish()";
    assert!(waiting.split(' ').all(waits_for_gpu));
    let others =
        ["cudaLaunchKernel", "cudaFreeAsync", "acc_wait_async", "clFinished", "memcpy", ""];
    assert!(!others.into_iter().any(waits_for_gpu));
}
