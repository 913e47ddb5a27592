//! The memory at hand for an analysis, and keeping within it.
//!
//! Loading foresees the need, and refuses early. How much a run waited shows only later, so a thread
//! also watches what is left, and ends the process with the same advice before the kernel would.

use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Error, anyhow};
use laggard_host::{Machine, MemoryLimit};
use laggard_units::describe_bytes;
use laggard_workers::Workers;
use rustix::process::{Resource, getrlimit};

use crate::team::say_for;

const LOOK_EVERY: Duration = Duration::from_millis(4);
/// What is left free, since memory fills between two looks: one part in so many, within bounds.
const MARGIN: u64 = 8;
const MARGINS: [u64; 2] = [8 << 20, 256 << 20];

static EXIT_CODE: AtomicI32 = AtomicI32::new(1);

/// Chooses the exit code for when the memory runs out.
pub fn exit_with(code: i32) {
    EXIT_CODE.store(code, Relaxed);
}

#[derive(Clone)]
enum Bound {
    Stated,
    Machine,
    Group(MemoryLimit),
    Addresses,
}

/// How many more bytes this process can have, and what decides that.
#[derive(Clone)]
pub struct MemoryBudget {
    free: u64,
    bound: Bound,
    process: usize,
    /// The processes of the analysis, and those among them that draw on the same memory.
    processes: usize,
    sharers: usize,
}

fn machine() -> Machine {
    std::env::var_os("LAGGARD_TEST_MACHINE").map_or(Machine::local(), Machine::at)
}

/// This process's bytes.
struct Use {
    addresses: u64,
    /// The addresses that are private and can be written.
    data: u64,
    /// What is in memory, and backed by no file.
    anonymous: u64,
}

fn own_use() -> Option<Use> {
    let text = std::fs::read_to_string("/proc/self/statm").ok()?;
    let page = rustix::param::page_size() as u64;
    let bytes = |field| Some(text.split(' ').nth(field)?.parse::<u64>().ok()? * page);
    Some(Use {
        addresses: bytes(0)?,
        data: bytes(5)?,
        anonymous: bytes(1)?.saturating_sub(bytes(2)?),
    })
}

impl Bound {
    /// What is free now, where other processes take from it too.
    fn free(&self, machine: &Machine) -> Option<u64> {
        match self {
            Bound::Machine => Some(machine.memory()?.1),
            Bound::Group(limit) => {
                Some(limit.bytes.saturating_sub(machine.memory_in_use(limit).unwrap_or(0)))
            }
            Bound::Stated | Bound::Addresses => None,
        }
    }
}

/// What `ulimit -v` and `-d` leave. A list that grows takes up to twice the addresses that it fills.
fn addresses() -> Option<u64> {
    let used = own_use()?;
    let left = [(Resource::As, used.addresses), (Resource::Data, used.data)]
        .map(|(resource, used)| Some(getrlimit(resource).current?.saturating_sub(used)));
    let left = left.into_iter().flatten().min()?;
    // Otherwise each thread's heap takes 64 MiB of them at once.
    #[cfg(target_env = "gnu")]
    // SAFETY: it only changes a setting of the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
    Some(left / 2)
}

impl MemoryBudget {
    /// `stated` stands in for all that the system says. This is collective.
    pub fn at_hand(stated: Option<u64>, workers: &Workers) -> MemoryBudget {
        let machine = machine();
        let shared =
            std::iter::once(Bound::Machine).chain(machine.memory_limits().map(Bound::Group));
        let shared = shared.filter_map(|own| Some((own.free(&machine)?, own)));
        let found = shared.chain(addresses().map(|free| (free, Bound::Addresses)));
        let (free, bound) = (stated.map(|bytes| (bytes, Bound::Stated)))
            .or(found.min_by_key(|bound| bound.0))
            .unwrap_or((u64::MAX, Bound::Stated));
        let pool = match &bound {
            Bound::Machine => Some((machine.boot_id(), String::new())),
            Bound::Group(limit) => Some((machine.boot_id(), limit.folder.clone())),
            Bound::Stated | Bound::Addresses => None,
        };
        let pools = workers.all_gather(pool.clone());
        let sharers = pools.iter().filter(|other| pool.is_some() && **other == pool).count();
        let (process, processes) = (workers.own(), workers.count());
        MemoryBudget { free, bound, process, processes, sharers: sharers.max(1) }
    }

    fn margin(&self) -> u64 {
        (self.free / MARGIN).clamp(MARGINS[0], MARGINS[1]).min(self.free / 2)
    }

    /// The bytes that an analysis may plan on.
    pub fn bytes(&self) -> u64 {
        (self.free - self.margin()) / self.sharers as u64
    }

    /// Says what is needed, if that is known, and the ways out.
    pub fn refusal(&self, need: Option<u64>) -> Error {
        let (free, each) =
            (describe_bytes(self.free), if self.processes > 1 { " a process" } else { "" });
        let mut there = match &self.bound {
            Bound::Stated => format!("--max-memory allows {free}"),
            Bound::Machine => format!("this machine has {free} free"),
            Bound::Group(limit) => {
                format!(
                    "{free} is free under the cgroup's limit of {}",
                    describe_bytes(limit.bytes)
                )
            }
            Bound::Addresses => format!("`ulimit -v` or `-d` leaves room for {free}"),
        };
        if self.sharers > 1 {
            there += &format!(" for {} processes", self.sharers);
        }
        let need = match need {
            Some(need) => format!("about {}", describe_bytes(need + self.margin())),
            None => format!("more than {}", describe_bytes(self.bytes())),
        };
        anyhow!(
            "the analysis needs {need} of memory{each}, and {there}; have `laggard report` read a window \
             of the run with --from and --to, or spread it over {} machines with `mpirun -n K laggard \
             report INPUT --distributed`",
            if self.processes > 1 { "more" } else { "several" },
        )
    }

    /// From now on, ends the process when the room is nearly used up.
    pub fn watch(&self) {
        static ONCE: Once = Once::new();
        let budget = self.clone();
        let watch = move || {
            let (machine, margin, before) = (machine(), budget.margin(), own_use()?.anonymous);
            let mut looked_at = 0;
            loop {
                std::thread::sleep(LOOK_EVERY);
                let used = own_use()?.anonymous.saturating_sub(before);
                if used < looked_at + margin / 8 {
                    continue;
                }
                looked_at = used;
                let free = budget.bound.free(&machine).unwrap_or(u64::MAX);
                if free.min(budget.free.saturating_sub(used)) < margin {
                    say_for(budget.process, budget.refusal(None));
                    // SAFETY: it ends the process at once. The handlers of an orderly exit could
                    // meet the other threads at work.
                    unsafe { libc::_exit(EXIT_CODE.load(Relaxed)) };
                }
            }
        };
        ONCE.call_once(|| drop(std::thread::Builder::new().spawn::<_, Option<()>>(watch)));
    }
}
