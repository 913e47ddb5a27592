//! GPUs: NVIDIA's through its management library, AMD's and Intel's through their kernel drivers.

mod drm;
mod nvidia;

use crate::Machine;

/// A GPU that this process may use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    /// `nvidia`, `amd` or `intel`.
    pub vendor: &'static str,
    /// Its number among the vendor's, in the order of their PCI addresses.
    pub index: u32,
    /// Its product name.
    pub name: String,
    /// The vendor's unique id for it, if any.
    pub uuid: String,
    /// Its PCI address, as sysfs spells it.
    pub bus: String,
    /// The NUMA node that it is attached to.
    pub numa: Option<u32>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
}

/// What a GPU is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuState {
    /// The percentage of recent time in which it had work.
    pub busy: Option<u64>,
    /// Bytes in use.
    pub memory: Option<u64>,
    /// Its clock in MHz.
    pub clock: Option<u64>,
    /// Milliwatts.
    pub power: Option<u64>,
    /// Thousandths of a degree Celsius.
    pub temperature: Option<u64>,
    /// Whether heat or a power limit slows it.
    pub throttled: Option<bool>,
    /// The processes that use it, each with its bytes there.
    pub users: Vec<(u32, u64)>,
}

/// The GPUs of a machine.
pub struct Gpus {
    cards: Vec<drm::Card>,
    nvidia: nvidia::NvidiaGpus,
}

impl Gpus {
    /// Finds them. No library is loaded unless its kernel driver has a GPU.
    pub fn find(machine: &Machine) -> Gpus {
        Gpus { cards: drm::cards(machine), nvidia: nvidia::NvidiaGpus::load(machine) }
    }

    /// Each GPU with its state. NVIDIA's join the end of the list once their library is ready. With
    /// `users`, the search for their processes is made too, which costs more.
    pub fn read(&mut self, machine: &Machine, users: bool) -> Vec<(Gpu, GpuState)> {
        let mut all: Vec<_> =
            self.cards.iter_mut().map(|card| (card.gpu.clone(), card.state(machine))).collect();
        if users {
            for (card, pid, bytes) in drm::users(machine, &self.cards) {
                all[card].1.users.push((pid, bytes));
            }
        }
        all.extend(self.nvidia.read(users));
        all
    }
}

/// The file holds -1 where the firmware does not say.
fn numa_node(machine: &Machine, device: &str) -> Option<u32> {
    machine.number(&format!("{device}/numa_node"))?.try_into().ok()
}
