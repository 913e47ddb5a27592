//! AMD's GPUs, through the files of the amdgpu driver and of its compute half, KFD.
//!
//! The runtime counts KFD's nodes, whose order need not be that of the PCI addresses. A card that is
//! partitioned has a node for each partition.

use super::drm::{Card, MIN_USED_BYTES};
use super::{Gpu, GpuState, GpuUser, number_cards};
use crate::Machine;
use crate::machine::field;

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const PROCESSES: &str = "sys/class/kfd/kfd/proc";
/// The mode of a card that could be partitioned and is not.
const SINGLE_PARTITION: &str = "SPX";

pub(super) struct AmdGpu {
    pub gpu: Gpu,
    card: Card,
    /// What KFD calls it.
    compute_id: Option<u64>,
}

/// Those that this process may use. Cards that KFD does not know come last.
pub(super) fn find(machine: &Machine, cards: &[Card]) -> Vec<AmdGpu> {
    let cards: Vec<&Card> = cards.iter().filter(|card| card.gpu.vendor == "amd").collect();
    let nodes = machine.numbered(NODES, "").into_iter();
    let mut gpus: Vec<AmdGpu> = nodes.filter_map(|node| of_node(machine, &cards, node)).collect();
    for card in cards {
        let is_listed = gpus.iter().any(|known| known.gpu.bus == card.gpu.bus);
        if !is_listed && machine.may_render(card.render_minor) {
            gpus.push(AmdGpu { gpu: card.gpu.clone(), card: card.clone(), compute_id: None });
        }
    }
    number_cards(gpus.iter_mut().map(|own| &mut own.gpu));
    gpus
}

/// `None` for the node of a CPU, and for one that this process may not use.
fn of_node(machine: &Machine, cards: &[&Card], node: u32) -> Option<AmdGpu> {
    let properties = machine.read(&format!("{NODES}/{node}/properties"))?;
    let minor = u32::try_from(field(&properties, "drm_render_minor")?).ok()?;
    if !machine.may_render(minor) {
        return None;
    }
    // The bus, the device and the function in 8, 5 and 3 bits. A partition's number is the function.
    let location = field(&properties, "location_id").unwrap_or(0);
    let domain = field(&properties, "domain").unwrap_or(0);
    let bus = format!("{domain:04x}:{:02x}:{:02x}.0", location >> 8 & 0xff, location >> 3 & 0x1f);
    let by_minor = cards.iter().find(|card| card.render_minor == minor);
    let card = *by_minor.or_else(|| cards.iter().find(|card| card.gpu.bus == bus))?;

    let mut gpu = card.gpu.clone();
    let mode = machine.read(&format!("{}/device/current_compute_partition", card.folder));
    if by_minor.is_none() || mode.is_some_and(|mode| mode != SINGLE_PARTITION) {
        gpu.part = Some(location as u32 & 7);
        gpu.memory = None;
    }
    if let Some(id) = field(&properties, "unique_id").filter(|&id| id != 0) {
        gpu.uuid = format!("GPU-{id:016x}");
    }
    let compute_id = machine.number(&format!("{NODES}/{node}/gpu_id"));
    Some(AmdGpu { gpu, card: card.clone(), compute_id })
}

impl AmdGpu {
    pub fn state(&self, machine: &Machine, with_users: bool) -> GpuState {
        let card = &self.card;
        // The card's load and memory say nothing of one partition.
        let if_whole = |file| card.number(machine, file).filter(|_| self.gpu.part.is_none());
        let microwatts = card.sensor(machine, &["power1_average", "power1_input"]);
        GpuState {
            busy: if_whole("device/gpu_busy_percent"),
            memory: if_whole("device/mem_info_vram_used"),
            clock: card.sensor(machine, &["freq1_input"]).map(|hertz| hertz / 1_000_000),
            power: microwatts.map(|micro| micro / 1000),
            temperature: card.temperature(machine),
            throttled: None,
            users: self.compute_id.filter(|_| with_users).map(|id| users(machine, id)),
        }
    }
}

fn users(machine: &Machine, compute_id: u64) -> Vec<GpuUser> {
    let mut users = Vec::new();
    for pid in machine.numbered(PROCESSES, "") {
        let bytes = machine.number(&format!("{PROCESSES}/{pid}/vram_{compute_id}")).unwrap_or(0);
        if bytes >= MIN_USED_BYTES {
            users.push(GpuUser { pid, bytes });
        }
    }
    users
}

#[cfg(test)]
mod tests {
    use crate::machine::tests::machine;
    use crate::{GpuState, GpuUser, Gpus, Machine};

    const TWO_CARDS: [(&str, &str); 8] = [
        ("sys/class/drm/card0/device/vendor", "0x1002\n"),
        ("sys/class/drm/card0/device/uevent", "PCI_SLOT_NAME=0000:03:00.0\n"),
        ("sys/class/drm/card0/device/drm/renderD128/dev", ""),
        ("sys/class/drm/card1/device/vendor", "0x1002\n"),
        ("sys/class/drm/card1/device/uevent", "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:c1:00.0\n"),
        ("sys/class/drm/card1/device/drm/renderD129/dev", ""),
        ("sys/class/drm/card1/device/gpu_busy_percent", "87\n"),
        ("dev/dri/renderD129", ""),
    ];

    fn listed(machine: &Machine) -> Vec<String> {
        let gpus = Gpus::find(machine);
        gpus.list().map(|gpu| format!("{} {:?} {}", gpu.index, gpu.part, gpu.bus)).collect()
    }

    #[test]
    fn cards_are_read_unless_they_are_another_jobs() {
        let files = [
            ("sys/class/drm/card1/device/numa_node", "3\n"),
            ("sys/class/drm/card1/device/mem_info_vram_used", "garbage\n"),
            ("sys/class/drm/card1/device/hwmon/hwmon4/freq1_input", "1700000000\n"),
            ("sys/class/drm/card1/device/hwmon/hwmon4/power1_input", "310000000\n"),
            ("sys/class/drm/card1/device/hwmon/hwmon4/temp2_input", "55000\n"),
            ("sys/class/kfd/kfd/topology/nodes/2/properties", "drm_render_minor 129\n"),
            ("sys/class/kfd/kfd/topology/nodes/2/gpu_id", "51545\n"),
            ("sys/class/kfd/kfd/proc/70/vram_51545", "900000000\n"),
            ("sys/class/kfd/kfd/proc/71/vram_51545", "4096\n"),
        ];
        let (_root, machine) = machine(&[&TWO_CARDS[..], &files].concat());
        assert_eq!(listed(&machine), ["0 None 0000:c1:00.0"]);
        let mut gpus = Gpus::find(&machine);
        assert_eq!(gpus.list().next().unwrap().numa, Some(3));
        let expected = GpuState {
            busy: Some(87),
            clock: Some(1700),
            power: Some(310_000),
            temperature: Some(55_000),
            users: Some(vec![GpuUser { pid: 70, bytes: 900_000_000 }]),
            ..GpuState::default()
        };
        assert_eq!(gpus.read(&machine, &[0], true), [expected]);
    }

    #[test]
    fn the_order_is_that_of_the_compute_nodes_and_partitions_have_no_load() {
        let second_partition = "location_id 49409\ndomain 0\ndrm_render_minor 130\n";
        let files = [
            ("dev/dri/renderD128", ""),
            ("dev/dri/renderD130", ""),
            ("sys/class/drm/card1/device/current_compute_partition", "DPX\n"),
            ("sys/class/kfd/kfd/topology/nodes/0/properties", "drm_render_minor 0\n"),
            ("sys/class/kfd/kfd/topology/nodes/1/properties", "drm_render_minor 129\n"),
            ("sys/class/kfd/kfd/topology/nodes/2/properties", second_partition),
            ("sys/class/kfd/kfd/topology/nodes/10/properties", "drm_render_minor 128\n"),
        ];
        let (_root, machine) = machine(&[&TWO_CARDS[..], &files].concat());
        let expected = ["0 Some(0) 0000:c1:00.0", "0 Some(1) 0000:c1:00.0", "1 None 0000:03:00.0"];
        assert_eq!(listed(&machine), expected);
        assert_eq!(Gpus::find(&machine).read(&machine, &[1], false)[0].busy, None);
    }
}
