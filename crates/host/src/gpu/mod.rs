//! GPUs: NVIDIA's through its management library, AMD's and Intel's through their kernel drivers.
//!
//! A scheduler can give each process of a job other GPUs, so all that is here is one process's view.
//! A card that is divided is listed as its parts: MIG instances, partitions or tiles.

mod access;
mod amd;
mod drm;
mod intel;
mod nvidia;

pub use self::access::GpuAccess;
use crate::Machine;

/// A GPU, or a part of one, that this process may use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    /// `nvidia`, `amd` or `intel`.
    pub vendor: &'static str,
    /// The card's number among those of the vendor that this process may use.
    pub index: u32,
    /// Its number on a card that is divided.
    pub part: Option<u32>,
    /// Its product name.
    pub name: String,
    /// The vendor's unique id for it, if any.
    pub uuid: String,
    /// The card's PCI address, as sysfs spells it.
    pub bus: String,
    /// The NUMA node that it is attached to.
    pub numa: Option<u32>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
}

/// What a GPU is doing. A part has the power and temperature of its whole card.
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
    /// The processes that use it. `None` if they were not asked for, or the driver does not say.
    pub users: Option<Vec<GpuUser>>,
}

/// A process that uses a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuUser {
    /// Its id.
    pub pid: u32,
    /// Its memory there.
    pub bytes: u64,
}

/// The GPUs that this process may use.
pub struct Gpus {
    amd: Vec<amd::AmdGpu>,
    intel: Vec<intel::Tile>,
    nvidia: nvidia::NvidiaGpus,
}

impl Gpus {
    /// Finds them. No library is loaded unless its kernel driver has a GPU for this process.
    pub fn find(machine: &Machine) -> Gpus {
        let cards = drm::cards(machine);
        Gpus {
            amd: amd::find(machine, &cards),
            intel: intel::find(machine, &cards),
            nvidia: nvidia::NvidiaGpus::load(machine),
        }
    }

    /// Each vendor's, in the order in which its runtime counts them. NVIDIA's join the end of the
    /// list once their library is ready.
    pub fn list(&self) -> impl Iterator<Item = &Gpu> {
        let amd = self.amd.iter().map(|own| &own.gpu);
        let intel = self.intel.iter().map(|own| &own.gpu);
        amd.chain(intel).chain(self.nvidia.devices().iter().map(|own| &own.gpu))
    }

    /// The states of the GPUs at these places in the [list](Self::list). With `with_users`, the search
    /// for their processes is made too, which costs more.
    pub fn read(&mut self, machine: &Machine, places: &[usize], with_users: bool) -> Vec<GpuState> {
        let first_intel = self.amd.len();
        let first_nvidia = first_intel + self.intel.len();
        let reads_intel = places.iter().any(|place| (first_intel..first_nvidia).contains(place));
        let clients = (with_users && reads_intel).then(|| intel::clients(machine));
        let mut states = Vec::new();
        for &place in places {
            states.push(if place < first_intel {
                self.amd[place].state(machine, with_users)
            } else if place < first_nvidia {
                self.intel[place - first_intel].state(machine, clients.as_deref())
            } else {
                self.nvidia.devices()[place - first_nvidia].state(with_users)
            });
        }
        states
    }
}

/// Numbers the cards in the order in which they first appear.
fn number_cards<'a>(gpus: impl Iterator<Item = &'a mut Gpu>) {
    let mut buses: Vec<String> = Vec::new();
    for gpu in gpus {
        let known = buses.iter().position(|bus| *bus == gpu.bus);
        gpu.index = known.unwrap_or(buses.len()) as u32;
        if known.is_none() {
            buses.push(gpu.bus.clone());
        }
    }
}

/// The file holds -1 where the firmware does not say.
fn numa_node(machine: &Machine, device: &str) -> Option<u32> {
    machine.number(&format!("{device}/numa_node"))?.try_into().ok()
}
