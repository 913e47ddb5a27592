//! Shares the reading of a node's GPUs among the job's processes there.
//!
//! Processes that may open the same GPUs, and were told the same of them, have one *view*. The first of
//! each view lists its GPUs, so that few processes load a vendor's library. Each GPU is then read by
//! the first process that lists it.

use std::hash::{DefaultHasher, Hash, Hasher};

use laggard_format::resources::{GpuFacts, Metric, Setup, pair};
use laggard_host::{Gpu, GpuAccess, GpuState, Gpus, Machine};

use crate::duty::claim;
use crate::reading::ReadingBuilder;
use crate::schedule::ReadingDepth;

/// The variables that choose among GPUs.
const CHOOSING_VARIABLES: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"];

pub struct GpuReader {
    job: u64,
    gpus: Gpus,
    /// How many GPUs the recording knows of.
    announced: usize,
    /// The places in the list of those that this process reads.
    own: Vec<usize>,
}

/// This process's view, or `None` if it may use no GPU.
pub fn view(machine: &Machine, setup: &Setup) -> Option<u32> {
    let mut hasher = DefaultHasher::new();
    match machine.gpu_access() {
        GpuAccess::Nothing => return None,
        GpuAccess::Files(files) => files.hash(&mut hasher),
        GpuAccess::Unknown => std::process::id().hash(&mut hasher),
    }
    CHOOSING_VARIABLES.map(|name| setup.environment.get(name)).hash(&mut hasher);
    Some(hasher.finish() as u32)
}

impl GpuReader {
    /// `None` if another process lists the GPUs of this view.
    pub fn if_first(machine: &Machine, job: u64, view: u32) -> Option<GpuReader> {
        let new = || GpuReader { job, gpus: Gpus::find(machine), announced: 0, own: Vec::new() };
        claim(job, &format!("view-{view:x}")).then(new)
    }

    pub fn read(&mut self, machine: &Machine, depth: ReadingDepth, reading: &mut ReadingBuilder) {
        if self.gpus.list().count() > self.announced {
            self.announce(reading);
        }
        let states = self.gpus.read(machine, &self.own, depth >= ReadingDepth::Threads);
        for (&place, state) in self.own.iter().zip(states) {
            put(place as u32, state, reading);
        }
    }

    /// Lists the GPUs, and takes the new ones that nobody reads yet.
    fn announce(&mut self, reading: &mut ReadingBuilder) {
        let all: Vec<GpuFacts> = self.gpus.list().cloned().map(facts).collect();
        for (place, gpu) in all.iter().enumerate().skip(self.announced) {
            // The name of a duty must be short.
            let mut hasher = DefaultHasher::new();
            gpu.identity().hash(&mut hasher);
            if claim(self.job, &format!("gpu-{:x}", hasher.finish())) {
                self.own.push(place);
            }
        }
        self.announced = all.len();
        reading.facts.gpus = all;
    }
}

fn facts(Gpu { vendor, index, part, name, uuid, bus, numa, memory }: Gpu) -> GpuFacts {
    GpuFacts { vendor: vendor.to_owned(), index, part, name, uuid, bus, numa, memory }
}

fn put(subject: u32, state: GpuState, reading: &mut ReadingBuilder) {
    for (metric, value) in [
        (Metric::GpuBusy, state.busy),
        (Metric::GpuMemory, state.memory),
        (Metric::GpuClock, state.clock),
        (Metric::GpuPower, state.power),
        (Metric::GpuTemperature, state.temperature),
        (Metric::GpuThrottled, state.throttled.map(u64::from)),
        (Metric::GpuProcesses, state.users.as_ref().map(|users| users.len() as u64)),
    ] {
        reading.put(metric, subject, value);
    }
    for user in state.users.into_iter().flatten() {
        reading.put(Metric::GpuUse, pair(user.pid, subject), Some(user.bytes));
    }
}
