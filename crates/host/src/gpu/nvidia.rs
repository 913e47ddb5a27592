//! NVIDIA's GPUs, through NVML.

use std::sync::{Arc, OnceLock};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::{Gpu, GpuState, GpuUser, numa_node, number_cards};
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
pub(super) struct NvidiaGpus(Arc<OnceLock<Vec<NvidiaGpu>>>);

/// A card, or one MIG instance on it.
pub(super) struct NvidiaGpu {
    pub gpu: Gpu,
    card: Arc<Device<'static>>,
    /// Under MIG the card has no load, and tells only root of its memory and processes.
    instance: Option<Device<'static>>,
}

impl NvidiaGpus {
    /// Starting NVML can take seconds, so a thread of its own does it and then ends.
    pub fn load(machine: &Machine) -> NvidiaGpus {
        let library = NvidiaGpus::default();
        if machine.may_use_nvidia() {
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

    /// Empty until the library is ready.
    pub fn devices(&self) -> &[NvidiaGpu] {
        self.0.get().map_or(&[], Vec::as_slice)
    }
}

/// In the order of their PCI addresses. NVML also counts cards that this process may not open, which
/// CUDA does not, so its numbers are not kept.
fn devices(machine: &Machine) -> Option<Vec<NvidiaGpu>> {
    let nvml: &'static Nvml = Box::leak(Box::new(Nvml::init().ok()?));
    let mut devices = Vec::new();
    for index in 0..nvml.device_count().ok()?.min(MAX_GPUS) {
        if let Ok(card) = nvml.device_by_index(index) {
            devices.extend(of_card(machine, Arc::new(card)));
        }
    }
    devices.sort_by(|a, b| a.gpu.bus.cmp(&b.gpu.bus));
    number_cards(devices.iter_mut().map(|own| &mut own.gpu));
    Some(devices)
}

/// The card's instances that this process may use, or else the card itself.
fn of_card(machine: &Machine, card: Arc<Device<'static>>) -> Vec<NvidiaGpu> {
    let bus = card.pci_info().map_or(String::new(), |pci| {
        format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device)
    });
    let numa = numa_node(machine, &format!("sys/bus/pci/devices/{bus}"));
    let describe = |device: &Device, part| Gpu {
        vendor: "nvidia",
        index: 0,
        part,
        name: device.name().unwrap_or_default(),
        uuid: device.uuid().unwrap_or_default(),
        bus: bus.clone(),
        numa,
        memory: device.memory_info().ok().map(|memory| memory.total),
    };
    let mut devices = Vec::new();
    // The count is the most that there could be, and the numbers in use may have gaps.
    for part in 0..card.mig_device_count().unwrap_or(0).min(MAX_GPUS) {
        if let Ok(instance) = card.mig_device_by_index(part) {
            let gpu = describe(&instance, Some(part));
            devices.push(NvidiaGpu { gpu, card: card.clone(), instance: Some(instance) });
        }
    }
    if devices.is_empty() {
        devices.push(NvidiaGpu { gpu: describe(&card, None), card, instance: None });
    }
    devices
}

impl NvidiaGpu {
    pub fn state(&self, with_users: bool) -> GpuState {
        let card = &*self.card;
        let own = self.instance.as_ref().unwrap_or(card);
        let celsius = card.temperature(TemperatureSensor::Gpu).ok();
        let reasons = card.current_throttle_reasons().ok();
        GpuState {
            busy: own.utilization_rates().ok().map(|rates| rates.gpu.into()),
            memory: own.memory_info().ok().map(|memory| memory.used),
            clock: card.clock_info(Clock::SM).ok().map(u64::from),
            power: card.power_usage().ok().map(u64::from),
            temperature: celsius.map(|celsius| u64::from(celsius) * 1000),
            throttled: reasons.map(|reasons| reasons.intersects(THROTTLED_REASONS)),
            users: with_users.then(|| users(own).ok()).flatten(),
        }
    }
}

/// Under MPS the plain list may have only the server. Its clients have a list of their own.
fn users(device: &Device) -> Result<Vec<GpuUser>, NvmlError> {
    let mut processes = device.running_compute_processes()?;
    processes.extend(device.mps_running_compute_processes().unwrap_or_default());
    let mut users = Vec::new();
    for process in processes {
        let bytes = match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => bytes,
            UsedGpuMemory::Unavailable => 0,
        };
        users.push(GpuUser { pid: process.pid, bytes });
    }
    users.sort_by_key(|user| user.pid);
    users.dedup_by_key(|user| user.pid);
    Ok(users)
}
