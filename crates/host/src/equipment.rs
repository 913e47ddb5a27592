//! What a machine has and what it forbids, to explain why something cannot be measured.

use nvml_wrapper::Nvml;

use crate::Machine;

/// PCI vendor ids, as sysfs spells them.
pub(crate) const AMD_VENDOR: &str = "0x1002";
pub(crate) const INTEL_VENDOR: &str = "0x8086";

impl Machine {
    /// The name of the clock that the kernel keeps time by.
    pub fn clock_source(&self) -> Option<String> {
        self.read("sys/devices/system/clocksource/clocksource0/current_clocksource")
    }

    /// The setting `kernel.perf_event_paranoid`. Above 2, only root may open perf events.
    pub fn perf_paranoia(&self) -> Option<i32> {
        self.read("proc/sys/kernel/perf_event_paranoid")?.parse().ok()
    }

    /// The number of AMD's and Intel's graphics cards, whether or not this process may use them.
    pub fn drm_cards(&self) -> usize {
        let vendor = |card| self.read(&format!("sys/class/drm/card{card}/device/vendor"));
        let vendors = self.numbered("sys/class/drm", "card").into_iter().filter_map(vendor);
        vendors.filter(|vendor| [AMD_VENDOR, INTEL_VENDOR].contains(&vendor.as_str())).count()
    }

    pub(crate) fn has_nvidia_driver(&self) -> bool {
        !self.list("proc/driver/nvidia/gpus").is_empty() || self.path("dev/nvidiactl").exists()
    }

    /// The number of GPUs that NVML shows, or why it does not start. `None` without NVIDIA's driver.
    pub fn nvidia_gpus(&self) -> Option<Result<u32, String>> {
        let count = || Nvml::init().and_then(|nvml| nvml.device_count());
        self.has_nvidia_driver().then(|| count().map_err(|error| error.to_string()))
    }
}
