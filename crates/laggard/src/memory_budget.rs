//! The memory that is available for an analysis, and keeping within it.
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

/// The analysis fills a few megabytes in this time, which is less than the least margin.
const CHECK_PERIOD: Duration = Duration::from_millis(4);
/// Memory fills between two checks, so what is free over this is left free, within these bounds.
const FREE_TO_MARGIN_RATIO: u64 = 8;
const MIN_MARGIN_BYTES: u64 = 8 << 20;
const MAX_MARGIN_BYTES: u64 = 256 << 20;
/// The machine is asked again only when the use has grown by the margin over this.
const MARGIN_TO_GROWTH_RATIO: u64 = 8;

static EXIT_CODE: AtomicI32 = AtomicI32::new(1);

/// Chooses the exit code for when the memory runs out.
pub fn exit_with(code: i32) {
    EXIT_CODE.store(code, Relaxed);
}

/// What decides how much memory there is.
#[derive(Clone)]
enum LimitSource {
    /// `--max-memory`
    Stated,
    Machine,
    /// A cgroup.
    Group(MemoryLimit),
    /// `ulimit -v` or `-d`
    Addresses,
}

/// How many more bytes this process can have, and what decides that.
#[derive(Clone)]
pub struct MemoryBudget {
    free: u64,
    limit: LimitSource,
    process: usize,
    /// The processes of the analysis, and those among them that draw on the same memory.
    processes: usize,
    sharing_processes: usize,
}

/// This process's bytes.
struct OwnUse {
    addresses: u64,
    /// The addresses that are private and can be written.
    data: u64,
    /// What is in memory, and backed by no file.
    anonymous: u64,
}

fn own_use() -> Option<OwnUse> {
    let text = std::fs::read_to_string("/proc/self/statm").ok()?;
    let page = rustix::param::page_size() as u64;
    let bytes = |field| Some(text.split(' ').nth(field)?.parse::<u64>().ok()? * page);
    Some(OwnUse {
        addresses: bytes(0)?,
        data: bytes(5)?,
        anonymous: bytes(1)?.saturating_sub(bytes(2)?),
    })
}

impl LimitSource {
    /// What is free now, where other processes take from it too.
    fn free(&self, machine: &Machine) -> Option<u64> {
        match self {
            LimitSource::Machine => Some(machine.memory()?.available),
            LimitSource::Group(limit) => {
                Some(limit.bytes.saturating_sub(machine.memory_in_use(limit).unwrap_or(0)))
            }
            LimitSource::Stated | LimitSource::Addresses => None,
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
    pub fn available(stated: Option<u64>, workers: &Workers) -> MemoryBudget {
        let machine = Machine::supplied_or_local();
        let shared = std::iter::once(LimitSource::Machine)
            .chain(machine.memory_limits().map(LimitSource::Group));
        let shared = shared.filter_map(|own| Some((own.free(&machine)?, own)));
        let found = shared.chain(addresses().map(|free| (free, LimitSource::Addresses)));
        let (free, limit) = (stated.map(|bytes| (bytes, LimitSource::Stated)))
            .or(found.min_by_key(|&(free, _)| free))
            .unwrap_or((u64::MAX, LimitSource::Stated));
        let pool = match &limit {
            LimitSource::Machine => Some((machine.boot_id(), String::new())),
            LimitSource::Group(limit) => Some((machine.boot_id(), limit.folder.clone())),
            LimitSource::Stated | LimitSource::Addresses => None,
        };
        let pools = workers.all_gather(pool.clone());
        let sharing_processes =
            pools.iter().filter(|other| pool.is_some() && **other == pool).count();
        let process = workers.own();
        let processes = workers.count();
        MemoryBudget {
            free,
            limit,
            process,
            processes,
            sharing_processes: sharing_processes.max(1),
        }
    }

    fn margin(&self) -> u64 {
        (self.free / FREE_TO_MARGIN_RATIO)
            .clamp(MIN_MARGIN_BYTES, MAX_MARGIN_BYTES)
            .min(self.free / 2)
    }

    /// The bytes that an analysis may plan on.
    pub fn bytes(&self) -> u64 {
        (self.free - self.margin()) / self.sharing_processes as u64
    }

    /// Says what is needed, if that is known, and the ways out.
    pub fn refusal(&self, need: Option<u64>) -> Error {
        let free = describe_bytes(self.free);
        let each = if self.processes > 1 { " a process" } else { "" };
        let mut there = match &self.limit {
            LimitSource::Stated => format!("--max-memory allows {free}"),
            LimitSource::Machine => format!("this machine has {free} free"),
            LimitSource::Group(limit) => {
                format!(
                    "{free} is free under the cgroup's limit of {}",
                    describe_bytes(limit.bytes)
                )
            }
            LimitSource::Addresses => format!("`ulimit -v` or `-d` leaves room for {free}"),
        };
        if self.sharing_processes > 1 {
            there += &format!(" for {} processes", self.sharing_processes);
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

    /// From now on, ends the process when the memory is nearly used up. Where no thread can be
    /// started for that, only the loader's forecast guards the budget.
    pub fn watch(&self) {
        static ONCE: Once = Once::new();
        let budget = self.clone();
        ONCE.call_once(|| {
            drop(std::thread::Builder::new().spawn(move || budget.exit_when_used_up()))
        });
    }

    /// Returns only if the process's use cannot be read.
    fn exit_when_used_up(&self) -> Option<()> {
        let machine = Machine::supplied_or_local();
        let margin = self.margin();
        let used_before = own_use()?.anonymous;
        let mut used_at_last_check = 0;
        loop {
            std::thread::sleep(CHECK_PERIOD);
            let used = own_use()?.anonymous.saturating_sub(used_before);
            if used < used_at_last_check + margin / MARGIN_TO_GROWTH_RATIO {
                continue;
            }
            used_at_last_check = used;
            let free = self.limit.free(&machine).unwrap_or(u64::MAX);
            if free.min(self.free.saturating_sub(used)) < margin {
                say_for(self.process, self.refusal(None));
                // SAFETY: it ends the process at once. The handlers of an orderly exit could meet
                // the other threads at work.
                unsafe { libc::_exit(EXIT_CODE.load(Relaxed)) };
            }
        }
    }
}
