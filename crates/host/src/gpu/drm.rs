//! The graphics cards in sysfs, which is where AMD's and Intel's drivers describe theirs.

use super::{Gpu, numa_node};
use crate::Machine;
use crate::equipment::{AMD_VENDOR, INTEL_VENDOR};

/// A runtime opens every GPU and keeps a little on each, so less than this is no use of one.
pub(super) const MIN_USED_BYTES: u64 = 4 << 20;
/// The address of the graphics that are built into Intel's processors.
const INTEGRATED_GPU_BUS: &str = "0000:00:02.0";

#[derive(Clone)]
pub(super) struct Card {
    /// The card as a whole, without its number.
    pub gpu: Gpu,
    pub folder: String,
    /// The number of its file in `/dev/dri`.
    pub render_minor: u32,
    hwmon: String,
}

/// AMD's and Intel's in the order of their PCI addresses, whether or not this process may use them.
pub(super) fn cards(machine: &Machine) -> Vec<Card> {
    let numbers = machine.numbered("sys/class/drm", "card").into_iter();
    let mut cards: Vec<Card> = numbers.filter_map(|number| Card::read(machine, number)).collect();
    cards.retain(|card| card.gpu.bus != INTEGRATED_GPU_BUS);
    cards.sort_by(|a, b| a.gpu.bus.cmp(&b.gpu.bus));
    cards
}

impl Card {
    fn read(machine: &Machine, number: u32) -> Option<Card> {
        let folder = format!("sys/class/drm/card{number}");
        let device = format!("{folder}/device");
        let read = |file| machine.read(&format!("{device}/{file}"));
        let (vendor, maker) = match &*read("vendor")? {
            AMD_VENDOR => ("amd", "AMD"),
            INTEL_VENDOR => ("intel", "Intel"),
            _ => return None,
        };
        let uevent = read("uevent")?;
        let bus = uevent.lines().find_map(|line| line.strip_prefix("PCI_SLOT_NAME="))?;
        let chips = machine.numbered(&format!("{device}/hwmon"), "hwmon");
        let model = || format!("{maker} {}", read("device").unwrap_or_default());
        Some(Card {
            gpu: Gpu {
                vendor,
                name: read("product_name").filter(|name| !name.is_empty()).unwrap_or_else(model),
                uuid: read("unique_id").map_or(String::new(), |id| format!("GPU-{id}")),
                bus: bus.to_owned(),
                numa: numa_node(machine, &device),
                memory: machine.number(&format!("{device}/mem_info_vram_total")),
                ..Gpu::default()
            },
            render_minor: machine.numbered(&format!("{device}/drm"), "renderD").pop()?,
            hwmon: format!("{device}/hwmon/hwmon{}", chips.first().unwrap_or(&0)),
            folder,
        })
    }

    /// The number in one of its files.
    pub fn number(&self, machine: &Machine, file: &str) -> Option<u64> {
        machine.number(&format!("{}/{file}", self.folder))
    }

    /// The first of these sensors that it has.
    pub fn sensor(&self, machine: &Machine, files: &[&str]) -> Option<u64> {
        files.iter().find_map(|file| machine.number(&format!("{}/{file}", self.hwmon)))
    }

    pub fn temperature(&self, machine: &Machine) -> Option<u64> {
        self.sensor(machine, &["temp1_input", "temp2_input"])
    }
}
