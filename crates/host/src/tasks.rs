//! Processes and their threads.

use std::os::unix::fs::MetadataExt;

use crate::Machine;
use crate::cpus::{microseconds, parse_list};
use crate::machine::field;

/// The most processes of one job that are followed on a node, which bounds the cost of a reading.
const MAX_DESCENDANTS: usize = 4096;

/// A process or thread: its folder in `/proc`.
#[derive(Clone, Debug)]
pub struct Task<'a> {
    machine: &'a Machine,
    folder: String,
}

/// What `stat` says of a task. Times are microseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// Its name.
    pub name: String,
    /// Whether it is on a CPU or ready for one.
    pub is_running: bool,
    /// Page faults that needed no I/O.
    pub minor_faults: u64,
    /// Those that did.
    pub major_faults: u64,
    /// Time in its own code.
    pub user: u64,
    /// Time in the kernel.
    pub system: u64,
    /// The time of the children that it has waited for.
    pub children: u64,
    /// The threads of its process.
    pub threads: u64,
    /// The CPU that it last ran on.
    pub cpu: u32,
}

/// A thread's microseconds on a CPU, and waiting for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the type's comment covers its fields")]
pub struct Schedule {
    pub running: u64,
    pub waiting: u64,
}

/// How often a thread has left its CPU, and where it may run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Switches {
    /// Because it blocked.
    pub voluntary: Option<u64>,
    /// Because it was preempted.
    pub involuntary: Option<u64>,
    /// For another CPU.
    pub migrations: Option<u64>,
    /// The CPUs that it may use.
    pub cpus: Option<Vec<u32>>,
}

/// What a blocked thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockedOn {
    /// A mutex, an OpenMP critical section or a file lock.
    Lock,
    /// Another thread or an event, with no time limit.
    Wake,
    /// A timer, I/O or anything else that may come by itself.
    Other,
}

/// The microseconds that a thread of this process has run. It needs no file, so it is cheap enough
/// to ask of every idle thread. The id 0 is the calling thread.
pub fn thread_cpu_time(tid: u32) -> Option<u64> {
    // The kernel's encoding of a thread's scheduler clock, as pthread_getcpuclockid gives it.
    cpu_time((!tid << 3 | 6) as libc::clockid_t)
}

/// The microseconds that all threads of this process have run.
pub fn process_cpu_time() -> Option<u64> {
    cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn cpu_time(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000)
}

impl Machine {
    /// A process; with `None`, this one.
    pub fn process(&self, pid: Option<u32>) -> Task<'_> {
        let folder = pid.map_or("proc/self".into(), |pid| format!("proc/{pid}"));
        Task { machine: self, folder }
    }

    /// The variables that this process was started with.
    pub fn first_environment(&self) -> impl Iterator<Item = (String, String)> + use<> {
        let text = self.read("proc/self/environ").unwrap_or_default();
        let pairs = text.split('\0').filter_map(|entry| entry.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect::<Vec<_>>().into_iter()
    }

    /// A process and its descendants, this one aside; none if it has ended.
    pub fn family(&self, root: u32) -> Vec<u32> {
        let mut found = vec![root];
        let mut next = 0;
        found.retain(|&root| self.process(Some(root)).is_alive());
        while let Some(&pid) = found.get(next).filter(|_| found.len() < MAX_DESCENDANTS) {
            let process = self.process(Some(pid));
            let children =
                process.threads().into_iter().flat_map(|tid| process.thread(tid).children());
            found.extend(children.filter(|&child| child != std::process::id()));
            next += 1;
        }
        found
    }

    /// The ids of all processes.
    pub fn processes(&self) -> Vec<u32> {
        self.numbered("proc", "")
    }
}

impl<'a> Task<'a> {
    fn read(&self, file: &str) -> Option<String> {
        self.machine.read(&format!("{}/{file}", self.folder))
    }

    /// The file that a process runs.
    pub fn executable(&self) -> Option<std::path::PathBuf> {
        self.machine.path(&format!("{}/exe", self.folder)).read_link().ok()
    }

    /// Whether a process was started with this variable in its environment.
    pub fn has_variable(&self, name: &str) -> bool {
        let settings = self.read("environ").unwrap_or_default();
        settings.split('\0').any(|setting| setting.split('=').next() == Some(name))
    }

    /// The ids of a process's threads, in order.
    pub fn threads(&self) -> Vec<u32> {
        self.machine.numbered(&format!("{}/task", self.folder), "")
    }

    /// The number of a process's threads. The folder has a link for each, besides its own two.
    pub fn thread_count(&self) -> Option<u64> {
        self.machine.path(&format!("{}/task", self.folder)).metadata().ok()?.nlink().checked_sub(2)
    }

    /// One of a process's threads.
    pub fn thread(&self, tid: u32) -> Task<'a> {
        Task { machine: self.machine, folder: format!("{}/task/{tid}", self.folder) }
    }

    /// Whether a process is there, and is more than what is left of one that has ended.
    pub fn is_alive(&self) -> bool {
        self.resident().is_some_and(|bytes| bytes > 0) || self.thread_count() > Some(1)
    }

    /// The numbers of its open files.
    pub fn descriptors(&self) -> Vec<u32> {
        self.machine.numbered(&format!("{}/fd", self.folder), "")
    }

    /// The processes that a thread has started.
    fn children(&self) -> Vec<u32> {
        let list = self.read("children").unwrap_or_default();
        list.split(' ').filter_map(|pid| pid.parse().ok()).collect()
    }

    /// Its `stat`. The name may hold anything, so the fields are counted from its last bracket.
    pub fn stat(&self) -> Option<Stat> {
        let text = self.read("stat")?;
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').take(37).collect();
        // By the numbers of proc(5), where the state is the third.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Stat {
            name: name.to_owned(),
            is_running: fields[0] == "R",
            minor_faults: number(10)?,
            major_faults: number(12)?,
            user: microseconds(number(14)?),
            system: microseconds(number(15)?),
            children: microseconds(number(16)?.saturating_add(number(17)?)),
            threads: number(20)?,
            cpu: number(39)?.try_into().ok()?,
        })
    }

    /// When it was started, in nanoseconds of `CLOCK_BOOTTIME`. The kernel rounds that down to a
    /// clock tick of 10 ms, so this is the tick's middle. Some sandboxes give 0 for it.
    pub fn started(&self) -> Option<u64> {
        let text = self.read("stat")?;
        let ticks: u64 = text.rsplit_once(") ")?.1.split(' ').nth(22 - 3)?.parse().ok()?;
        (ticks > 0).then(|| (microseconds(ticks) + microseconds(1) / 2).saturating_mul(1000))
    }

    /// A thread's `schedstat`.
    pub fn schedule(&self) -> Option<Schedule> {
        let text = self.read("schedstat")?;
        let mut times = text.split(' ').map(|nanos| Some(nanos.parse::<u64>().ok()? / 1000));
        Some(Schedule { running: times.next()??, waiting: times.next()?? })
    }

    /// A thread's switches.
    pub fn switches(&self) -> Switches {
        let status = self.read("status").unwrap_or_default();
        let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
        let cpus = cpus.and_then(|list| parse_list(list.trim()));
        // A thread that has one CPU cannot move, and `sched` is slow to read.
        let is_pinned = cpus.as_ref().is_some_and(|cpus| cpus.len() == 1);
        let sched = (!is_pinned).then(|| self.read("sched")).flatten();
        Switches {
            voluntary: field(&status, "voluntary_ctxt_switches"),
            involuntary: field(&status, "nonvoluntary_ctxt_switches"),
            migrations: sched.and_then(|text| field(&text, "se.nr_migrations")),
            cpus,
        }
    }

    /// What a thread waits for; `None` if it runs, or may not be looked at.
    pub fn waiting(&self) -> Option<BlockedOn> {
        let text = self.read("syscall")?;
        let words: Vec<&str> = text.split(' ').collect();
        let argument = |i: usize| u64::from_str_radix(words.get(i + 1)?.get(2..)?, 16).ok();
        Some(match words[0].parse::<libc::c_long>().ok()? {
            libc::SYS_futex => {
                let operation = argument(1)? as i32 & 0x7f;
                let value = argument(2)? as i32;
                // A contended mutex holds 2 in the C library, and -1 in GCC's OpenMP runtime.
                // Condition variables, joins and barriers wait in other ways or for other values.
                match (operation, value) {
                    (libc::FUTEX_WAIT, 2 | -1) | (libc::FUTEX_LOCK_PI, _) => BlockedOn::Lock,
                    _ if argument(3)? == 0 => BlockedOn::Wake,
                    _ => BlockedOn::Other,
                }
            }
            libc::SYS_flock | libc::SYS_semop | libc::SYS_semtimedop => BlockedOn::Lock,
            libc::SYS_fcntl if argument(1)? == libc::F_SETLKW as u64 => BlockedOn::Lock,
            _ => BlockedOn::Other,
        })
    }

    /// A process's resident bytes.
    pub fn resident(&self) -> Option<u64> {
        // SAFETY: the call only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        self.read("statm")?.split(' ').nth(1)?.parse::<u64>().ok()?.checked_mul(page)
    }

    /// A process's peak of resident bytes.
    pub fn peak_resident(&self) -> Option<u64> {
        field(&self.read("status")?, "VmHWM")?.checked_mul(1024)
    }

    /// The bytes that it has read and written through system calls.
    pub fn input_output(&self) -> Option<(u64, u64)> {
        let text = self.read("io")?;
        field(&text, "rchar").zip(field(&text, "wchar"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tests::machine;

    #[test]
    fn no_name_shifts_the_fields() {
        let stat = format!(
            "7 (a) R 1\n(b) S 1 1 1 0 -1 0 11 0 12 0 30 4 0 0 20 0 3{} 5 0",
            " 0".repeat(18)
        );
        let (_root, machine) = machine(&[("proc/7/stat", &stat), ("proc/8/stat", "8 (cut) R 1")]);
        let Stat { name, is_running, major_faults, user, threads, cpu, .. } =
            machine.process(Some(7)).stat().unwrap();
        assert_eq!((&*name, is_running, major_faults), ("a) R 1\n(b", false, 12));
        assert_eq!((user, threads, cpu), (300_000, 3, 5));
        assert_eq!(machine.process(Some(8)).stat(), None);
    }

    #[test]
    fn a_mutex_is_told_from_a_condition_variable() {
        for (arguments, expected) in [
            ("0x80 0x2 0x0", BlockedOn::Lock),
            ("0x189 0x0 0x0", BlockedOn::Wake),
            ("0x189 0x0 0x7ffc0", BlockedOn::Other),
        ] {
            let line = format!("{} 0x5500 {arguments} 0x0 0x0 0x7ffc8 0x7f15", libc::SYS_futex);
            let (_root, machine) = machine(&[("proc/self/task/7/syscall", &line)]);
            assert_eq!(machine.process(None).thread(7).waiting(), Some(expected));
        }
    }
}
