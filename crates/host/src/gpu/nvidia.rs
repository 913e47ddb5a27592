//! NVIDIA's GPUs, through NVML.

use std::sync::{Arc, OnceLock};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::{Device, Nvml};

use super::{Gpu, GpuState, numa_node};
use crate::Machine;

/// More than any node has, in case the library gives a wrong count.
const MAX_GPUS: u32 = 256;
/// Rust's default for a thread.
const LOADER_STACK_BYTES: usize = 2 << 20;
/// The reasons for a lower clock that come from heat or power, and not from idleness.
const THROTTLED_REASONS: ThrottleReasons = ThrottleReasons::SW_POWER_CAP
    .union(ThrottleReasons::HW_SLOWDOWN)
    .union(ThrottleReasons::SW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);

/// The devices, once NVML is ready. That is never shut down, since the job may be using it too.
#[derive(Default)]
pub(super) struct NvidiaGpus(Arc<OnceLock<Vec<(Gpu, Device<'static>)>>>);

impl NvidiaGpus {
    /// Starting NVML can take seconds, so a thread of its own does it and then ends.
    pub fn load(machine: &Machine) -> NvidiaGpus {
        let library = NvidiaGpus::default();
        if machine.has_nvidia_driver() {
            let slot = library.0.clone();
            let machine = machine.clone();
            // Without a stack size, `spawn` would read the environment, which the job may be changing.
            let thread = std::thread::Builder::new()
                .name("laggard-nvml".into())
                .stack_size(LOADER_STACK_BYTES);
            drop(thread.spawn(move || drop(slot.set(devices(&machine).unwrap_or_default()))));
        }
        library
    }

    pub fn read(&self, users: bool) -> impl Iterator<Item = (Gpu, GpuState)> {
        let devices = self.0.get().into_iter().flatten();
        devices.map(move |(gpu, device)| (gpu.clone(), state(device, users)))
    }
}

fn devices(machine: &Machine) -> Option<Vec<(Gpu, Device<'static>)>> {
    let nvml: &'static Nvml = Box::leak(Box::new(Nvml::init().ok()?));
    let describe = |index| {
        let device = nvml.device_by_index(index).ok()?;
        let bus = device.pci_info().map_or(String::new(), |pci| {
            format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device)
        });
        let gpu = Gpu {
            vendor: "nvidia",
            index,
            name: device.name().unwrap_or_default(),
            uuid: device.uuid().unwrap_or_default(),
            numa: numa_node(machine, &format!("sys/bus/pci/devices/{bus}")),
            memory: device.memory_info().ok().map(|memory| memory.total),
            bus,
        };
        Some((gpu, device))
    };
    Some((0..nvml.device_count().ok()?.min(MAX_GPUS)).filter_map(describe).collect())
}

fn state(device: &Device, users: bool) -> GpuState {
    let processes = users.then(|| device.running_compute_processes().ok()).flatten();
    let bytes = |memory| if let UsedGpuMemory::Used(bytes) = memory { bytes } else { 0 };
    GpuState {
        busy: device.utilization_rates().ok().map(|rates| rates.gpu.into()),
        memory: device.memory_info().ok().map(|memory| memory.used),
        clock: device.clock_info(Clock::SM).ok().map(u64::from),
        power: device.power_usage().ok().map(u64::from),
        temperature: device.temperature(TemperatureSensor::Gpu).ok().map(|c| u64::from(c) * 1000),
        throttled: device
            .current_throttle_reasons()
            .ok()
            .map(|why| why.intersects(THROTTLED_REASONS)),
        users: (processes.into_iter().flatten())
            .map(|process| (process.pid, bytes(process.used_gpu_memory)))
            .collect(),
    }
}
