//! AMD's and Intel's GPUs, through the files of the amdgpu, i915 and xe drivers.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use super::{Gpu, GpuState, numa_node};
use crate::Machine;
use crate::equipment::{AMD_VENDOR, INTEL_VENDOR};
use crate::machine::field;

/// A runtime opens every GPU and keeps a little on each, so less than this is no use of one.
const MIN_USED_BYTES: u64 = 4 << 20;
/// The most descriptors of one process that are looked at.
const MAX_DESCRIPTORS: usize = 512;
/// The address of the graphics that are built into Intel's processors.
const INTEGRATED_GPU_BUS: &str = "0000:00:02.0";

pub(super) struct Card {
    pub gpu: Gpu,
    folder: String,
    hwmon: String,
    /// What AMD's compute driver calls it.
    compute_id: Option<u64>,
    /// Those of an Intel card at the last reading.
    counters: Option<IntelCounters>,
}

/// Intel's drivers give no load and no power, only counters from whose growth these follow.
#[derive(Clone, Copy)]
struct IntelCounters {
    time: Instant,
    asleep_ms: Option<u64>,
    microjoules: Option<u64>,
}

impl IntelCounters {
    /// The share of the time since `before` in which the card slept.
    fn asleep_share(self, before: IntelCounters) -> Option<f64> {
        Some(self.asleep_ms?.checked_sub(before.asleep_ms?)? as f64 / self.ms_since(before))
    }

    /// The mean power since `before`.
    fn milliwatts(self, before: IntelCounters) -> Option<f64> {
        Some(self.microjoules?.checked_sub(before.microjoules?)? as f64 / self.ms_since(before))
    }

    fn ms_since(self, before: IntelCounters) -> f64 {
        (self.time - before.time).as_secs_f64() * 1e3
    }
}

/// A scheduler keeps other jobs' GPUs from this one by their device files; sysfs shows them all.
fn may_use(machine: &Machine, minor: u32) -> bool {
    let path = machine.path(&format!("dev/dri/renderD{minor}")).into_os_string().into_vec();
    // SAFETY: the path is a C string.
    CString::new(path).is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::W_OK) } == 0)
}

fn compute_id(machine: &Machine, minor: u32) -> Option<u64> {
    let folder = "sys/class/kfd/kfd/topology/nodes";
    machine.numbered(folder, "").into_iter().find_map(|node| {
        let properties = machine.read(&format!("{folder}/{node}/properties"))?;
        let is_it = field(&properties, "drm_render_minor")? == u64::from(minor);
        machine.number(&format!("{folder}/{node}/gpu_id")).filter(|_| is_it)
    })
}

fn card(machine: &Machine, number: u32) -> Option<Card> {
    let folder = format!("sys/class/drm/card{number}");
    let device = format!("{folder}/device");
    let read = |file| machine.read(&format!("{device}/{file}"));
    let (vendor, maker) = match &*read("vendor")? {
        AMD_VENDOR => ("amd", "AMD"),
        INTEL_VENDOR => ("intel", "Intel"),
        _ => return None,
    };
    let bus = read("uevent")?.lines().find_map(|l| l.strip_prefix("PCI_SLOT_NAME="))?.to_owned();
    let minor = machine.numbered(&format!("{device}/drm"), "renderD").pop()?;
    let chip = machine.numbered(&format!("{device}/hwmon"), "hwmon").first().copied().unwrap_or(0);
    let model = || format!("{maker} {}", read("device").unwrap_or_default());
    (bus != INTEGRATED_GPU_BUS && may_use(machine, minor)).then(|| Card {
        gpu: Gpu {
            vendor,
            index: 0,
            name: read("product_name").filter(|name| !name.is_empty()).unwrap_or_else(model),
            uuid: read("unique_id").map_or(String::new(), |id| format!("GPU-{id}")),
            numa: numa_node(machine, &device),
            memory: machine.number(&format!("{device}/mem_info_vram_total")),
            bus,
        },
        hwmon: format!("{device}/hwmon/hwmon{chip}"),
        compute_id: compute_id(machine, minor),
        counters: None,
        folder,
    })
}

pub(super) fn cards(machine: &Machine) -> Vec<Card> {
    let numbers = machine.numbered("sys/class/drm", "card").into_iter();
    let mut cards: Vec<Card> = numbers.filter_map(|number| card(machine, number)).collect();
    cards.sort_by_key(|card| (card.gpu.vendor, card.gpu.bus.clone()));
    for alike in cards.chunk_by_mut(|a, b| a.gpu.vendor == b.gpu.vendor) {
        alike.iter_mut().zip(0..).for_each(|(card, index)| card.gpu.index = index);
    }
    cards
}

impl Card {
    pub fn state(&mut self, machine: &Machine) -> GpuState {
        let first = |folder: &str, files: &[&str]| {
            files.iter().find_map(|file| machine.number(&format!("{folder}/{file}")))
        };
        let own = |files| first(&self.folder, files);
        let chip = |files| first(&self.hwmon, files);
        let temperature = chip(&["temp1_input", "temp2_input"]);
        if self.gpu.vendor == "amd" {
            return GpuState {
                busy: own(&["device/gpu_busy_percent"]),
                memory: own(&["device/mem_info_vram_used"]),
                clock: chip(&["freq1_input"]).map(|hertz| hertz / 1_000_000),
                power: chip(&["power1_average", "power1_input"]).map(|micro| micro / 1000),
                temperature,
                ..GpuState::default()
            };
        }
        let now = IntelCounters {
            asleep_ms: own(&[
                "gt/gt0/rc6_residency_ms",
                "device/tile0/gt0/gtidle/idle_residency_ms",
            ]),
            microjoules: chip(&["energy1_input", "energy2_input"]),
            time: Instant::now(),
        };
        let before = self.counters.replace(now);
        let asleep = before.and_then(|before| now.asleep_share(before));
        let throttled =
            own(&["gt/gt0/throttle_reason_status", "device/tile0/gt0/freq0/throttle/status"]);
        GpuState {
            busy: asleep.map(|share| (100.0 - 100.0 * share).round() as u64),
            clock: own(&["gt/gt0/rps_act_freq_mhz", "device/tile0/gt0/freq0/act_freq"]),
            power: before.and_then(|before| now.milliwatts(before)).map(|power| power as u64),
            throttled: throttled.map(|status| status != 0),
            temperature,
            ..GpuState::default()
        }
    }
}

/// Each card's index in `cards` with a process that uses it, and that process's bytes there.
pub(super) fn users(machine: &Machine, cards: &[Card]) -> Vec<(usize, u32, u64)> {
    let mut users = BTreeMap::<(usize, u32), u64>::new();
    for (index, id) in cards.iter().enumerate().filter_map(|(i, card)| Some((i, card.compute_id?)))
    {
        for pid in machine.numbered("sys/class/kfd/kfd/proc", "") {
            let bytes = machine.number(&format!("sys/class/kfd/kfd/proc/{pid}/vram_{id}"));
            users.insert((index, pid), bytes.unwrap_or(0));
        }
    }
    if cards.iter().any(|card| card.gpu.vendor == "intel") {
        let owner = |path: &str| machine.path(path).metadata().ok().map(|file| file.uid());
        let user = owner("proc/self");
        for pid in
            machine.processes().into_iter().filter(|pid| owner(&format!("proc/{pid}")) == user)
        {
            for (bus, bytes) in clients(machine, pid) {
                if let Some(index) = cards.iter().position(|card| card.gpu.bus == bus) {
                    let most = users.entry((index, pid)).or_default();
                    *most = bytes.max(*most);
                }
            }
        }
    }
    let users = users.into_iter().filter(|&(_, bytes)| bytes >= MIN_USED_BYTES);
    users.map(|((index, pid), bytes)| (index, pid, bytes)).collect()
}

/// The PCI addresses of the GPUs that a process has open, each with its bytes there.
fn clients(machine: &Machine, pid: u32) -> impl Iterator<Item = (String, u64)> {
    let descriptors = machine.process(Some(pid)).descriptors().into_iter();
    descriptors.take(MAX_DESCRIPTORS).filter_map(move |descriptor| {
        let target = machine.path(&format!("proc/{pid}/fd/{descriptor}")).read_link().ok()?;
        target.starts_with("/dev/dri").then_some(())?;
        let text = machine.read(&format!("proc/{pid}/fdinfo/{descriptor}"))?;
        let after = |label| text.lines().find_map(|line| Some(line.strip_prefix(label)?.trim()));
        let size = after("drm-total-vram0:").or_else(|| after("drm-total-local0:"))?;
        let (number, unit) = size.split_once(' ').unwrap_or((size, ""));
        let shift = ["", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit)? * 10;
        Some((after("drm-pdev:")?.to_owned(), number.parse::<u64>().ok()?.checked_mul(1 << shift)?))
    })
}

#[cfg(test)]
mod tests {
    use crate::machine::tests::machine;
    use crate::{GpuState, Gpus};

    #[test]
    fn amd_cards_are_read_unless_they_are_another_jobs() {
        let (_root, machine) = machine(&[
            ("dev/dri/renderD129", ""),
            ("sys/class/drm/card0/device/vendor", "0x1002\n"),
            ("sys/class/drm/card0/device/uevent", "PCI_SLOT_NAME=0000:03:00.0\n"),
            ("sys/class/drm/card0/device/drm/renderD128/dev", ""),
            ("sys/class/drm/card1/device/vendor", "0x1002\n"),
            ("sys/class/drm/card1/device/uevent", "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:c1:00.0\n"),
            ("sys/class/drm/card1/device/drm/renderD129/dev", ""),
            ("sys/class/drm/card1/device/numa_node", "3\n"),
            ("sys/class/drm/card1/device/gpu_busy_percent", "87\n"),
            ("sys/class/drm/card1/device/mem_info_vram_used", "garbage\n"),
            ("sys/class/drm/card1/device/hwmon/hwmon4/freq1_input", "1700000000\n"),
            ("sys/class/drm/card1/device/hwmon/hwmon4/power1_input", "310000000\n"),
            ("sys/class/drm/card1/device/hwmon/hwmon4/temp2_input", "55000\n"),
            ("sys/class/kfd/kfd/topology/nodes/2/properties", "drm_render_minor 129\n"),
            ("sys/class/kfd/kfd/topology/nodes/2/gpu_id", "51545\n"),
            ("sys/class/kfd/kfd/proc/70/vram_51545", "900000000\n"),
            ("sys/class/kfd/kfd/proc/71/vram_51545", "4096\n"),
        ]);
        let [(gpu, state)] = &Gpus::find(&machine).read(&machine, true)[..] else { panic!() };
        assert_eq!((&*gpu.bus, gpu.index, gpu.numa), ("0000:c1:00.0", 0, Some(3)));
        let expected = GpuState {
            busy: Some(87),
            clock: Some(1700),
            power: Some(310_000),
            temperature: Some(55_000),
            users: vec![(70, 900_000_000)],
            ..GpuState::default()
        };
        assert_eq!(*state, expected);
    }

    #[test]
    fn an_intel_card_that_never_sleeps_is_busy() {
        let (root, machine) = machine(&[
            ("dev/dri/renderD128", ""),
            ("sys/class/drm/card0/device/vendor", "0x8086\n"),
            ("sys/class/drm/card0/device/uevent", "PCI_SLOT_NAME=0000:3a:00.0\n"),
            ("sys/class/drm/card0/device/drm/renderD128/dev", ""),
            ("sys/class/drm/card0/device/tile0/gt0/gtidle/idle_residency_ms", "800\n"),
            ("sys/class/drm/card0/device/tile0/gt0/freq0/act_freq", "1600\n"),
            ("sys/class/drm/card0/device/tile0/gt0/freq0/throttle/status", "1\n"),
            ("proc/self/stat", ""),
            ("proc/70/fd/0", ""),
            ("proc/70/fdinfo/5", "drm-pdev:\t0000:3a:00.0\ndrm-total-vram0:\t64 MiB\n"),
        ]);
        std::os::unix::fs::symlink("/dev/dri/renderD128", root.path().join("proc/70/fd/5"))
            .unwrap();
        let mut gpus = Gpus::find(&machine);
        assert_eq!(gpus.read(&machine, false)[0].1.busy, None);
        let state = gpus.read(&machine, true).remove(0).1;
        assert_eq!((state.busy, state.clock, state.throttled), (Some(100), Some(1600), Some(true)));
        assert_eq!(state.users, [(70, 64 << 20)]);
    }
}
