//! Files under `/proc` and `/sys`.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use rustix::fs::{Dir, Mode, OFlags};

/// The first Linux that handles this processor's CPU timers as task work.
pub const FIRST_SAFE_CPU_TIMERS: (u32, u32) =
    if cfg!(target_arch = "aarch64") { (5, 16) } else { (5, 10) };
/// Only an endless file is longer: `maps` of a large process has a few megabytes.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// Process trees are far shallower, so this only ends a circle of wrong ids.
const MAX_ANCESTORS: usize = 32;

/// The number after `label` at the start of a line, with or without a colon between them.
pub(crate) fn field(text: &str, label: &str) -> Option<u64> {
    let is_gap = |c: char| c == ':' || c.is_ascii_whitespace();
    let rest = text.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(is_gap))?;
    rest.split(is_gap).find(|word| !word.is_empty())?.parse().ok()
}

/// A machine, as seen by this process through the file tree under a root.
#[derive(Clone, Debug)]
pub struct Machine {
    root: PathBuf,
}

/// Where a thread that is off the CPU entered the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockedIn {
    /// The system call's number, or -1 in a page fault.
    pub system_call: i64,
    /// The thread's stack pointer.
    pub stack_pointer: u64,
    /// The instruction that it will go on at.
    pub instruction: u64,
}

impl Machine {
    /// The machine that this process runs on.
    pub fn local() -> Machine {
        Machine::at("/")
    }

    /// For tests, the machine in the folder that `LAGGARD_TEST_MACHINE` names.
    pub fn supplied() -> Option<Machine> {
        std::env::var_os("LAGGARD_TEST_MACHINE").map(Machine::at)
    }

    /// The [supplied](Machine::supplied) machine in a test, and otherwise the local one.
    pub fn supplied_or_local() -> Machine {
        Machine::supplied().unwrap_or_else(Machine::local)
    }

    /// The machine whose `proc` and `sys` are under `root`.
    pub fn at(root: impl Into<PathBuf>) -> Machine {
        Machine { root: root.into() }
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// No file stays open, since descriptors are the job's. An odd file cannot block or be endless.
    pub(crate) fn read(&self, path: &str) -> Option<String> {
        let mut options = File::options();
        let file = options.read(true).custom_flags(libc::O_NONBLOCK).open(self.path(path)).ok()?;
        let mut bytes = Vec::with_capacity(2048);
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// The number that a file begins with.
    pub(crate) fn number(&self, path: &str) -> Option<u64> {
        self.read(path)?.split_ascii_whitespace().next()?.parse().ok()
    }

    /// The numbers of a folder's entries that are `prefix` and a number, in order.
    pub(crate) fn numbered(&self, folder: &str, prefix: &str) -> Vec<u32> {
        let names = self.list(folder);
        let mut numbers: Vec<u32> =
            names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    pub(crate) fn list(&self, folder: &str) -> Vec<String> {
        // `opendir` would call the job's `malloc`, which then reserves an arena for the probe's thread.
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(self.path(folder), flags, Mode::empty()).and_then(Dir::new);
        let entries = folder.into_iter().flatten().map_while(Result::ok);
        let names = entries.filter_map(|entry| entry.file_name().to_str().ok().map(str::to_owned));
        names.filter(|name| name != "." && name != "..").collect()
    }

    /// The host's name.
    pub fn name(&self) -> Option<String> {
        self.read("proc/sys/kernel/hostname")
    }

    /// Text that is the same for all processes under one running kernel.
    pub fn boot_id(&self) -> Option<String> {
        self.read("proc/sys/kernel/random/boot_id")
    }

    /// How this process's time namespace shifts the kernel's clocks, as opaque text.
    pub fn clock_shift(&self) -> Option<String> {
        Some(self.read("proc/self/timens_offsets")?.split_whitespace().collect())
    }

    /// The kernel's major and minor version.
    pub fn kernel_version(&self) -> Option<(u32, u32)> {
        let release = self.read("proc/sys/kernel/osrelease")?;
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// Whether a CPU timer fires only on the way back to the program. On older kernels it can fire in
    /// a system call that is about to sleep, and so interrupt that.
    pub fn has_safe_cpu_timers(&self) -> bool {
        self.kernel_version() >= Some(FIRST_SAFE_CPU_TIMERS)
    }

    /// Whether the kernel itself keeps time by the cycle counter, having found it steady and equal
    /// on all CPUs.
    pub fn trusts_cycle_counter(&self) -> bool {
        self.clock_source().is_some_and(|source| matches!(&*source, "tsc" | "arch_sys_counter"))
    }

    /// The nanoseconds that a thread of this process has waited for a CPU.
    pub fn run_queue_wait(&self, tid: u32) -> Option<u64> {
        self.read(&format!("proc/self/task/{tid}/schedstat"))?.split(' ').nth(1)?.parse().ok()
    }

    /// Where a thread of this process is blocked; `None` if it is running.
    pub fn blocked_in(&self, tid: u32) -> Option<BlockedIn> {
        let line = self.read(&format!("proc/self/task/{tid}/syscall"))?;
        let mut fields = line.split(' ');
        let system_call = fields.next()?.parse().ok()?;
        let mut address = || u64::from_str_radix(fields.next_back()?.strip_prefix("0x")?, 16).ok();
        let instruction = address()?;
        Some(BlockedIn { system_call, stack_pointer: address()?, instruction })
    }

    /// The signals that this process ignores: bit 0 for signal 1, and so on.
    pub fn ignored_signals(&self) -> Option<u64> {
        u64::from_str_radix(&self.status_field("self", "SigIgn:")?, 16).ok()
    }

    /// Unlike `stat`, `status` escapes the process's name, so no name can shift its fields.
    pub(crate) fn status_field(&self, process: &str, label: &str) -> Option<String> {
        let status = self.read(&format!("proc/{process}/status"))?;
        Some(status.lines().find_map(|line| line.strip_prefix(label))?.trim().to_owned())
    }

    /// The file that is mapped at an address of this process.
    pub fn mapped_file(&self, address: u64) -> Option<String> {
        self.read("proc/self/maps")?.lines().find_map(|line| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            let path = line.splitn(6, ' ').nth(5)?.trim_start();
            range.contains(&address).then(|| path.trim_end_matches(" (deleted)").to_owned())
        })
    }

    /// The ids of this process's parent, grandparent and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = String> {
        let parent = |process: &String| self.status_field(process, "PPid:");
        std::iter::successors(parent(&"self".to_owned()), parent).take(MAX_ANCESTORS)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn machine(files: &[(&str, &str)]) -> (tempfile::TempDir, Machine) {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let machine = Machine::at(root.path());
        (root, machine)
    }

    #[test]
    fn threads_are_read_and_odd_files_cost_one_figure() {
        let (_root, machine) = machine(&[
            ("proc/sys/kernel/osrelease", "4.18.0-553.el8_10.x86_64\n"),
            ("proc/self/task/7/syscall", "230 0x0 0x0 0x7ffc0 0x0 0x0 0x0 0x7ffc8 0x7f15\n"),
            ("proc/self/task/7/schedstat", "900 42 3\n"),
            ("proc/self/task/8/syscall", "running\n"),
            ("proc/self/task/8/schedstat", "\n"),
        ]);
        assert_eq!(machine.kernel_version(), Some((4, 18)));
        assert!(!machine.has_safe_cpu_timers());
        let blocked = BlockedIn { system_call: 230, stack_pointer: 0x7ffc8, instruction: 0x7f15 };
        assert_eq!((machine.blocked_in(7), machine.run_queue_wait(7)), (Some(blocked), Some(42)));
        assert_eq!((machine.blocked_in(8), machine.run_queue_wait(8)), (None, None));
    }
}
