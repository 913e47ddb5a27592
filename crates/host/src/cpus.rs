//! The CPUs: how they are arranged, and what they spend their time on.

use crate::Machine;
use crate::launcher::marks_a_rank;

/// More CPUs than any kernel supports.
const MAX_CPUS: u32 = 1 << 14;

/// Where a hardware thread is. A core or a cache is named by its lowest CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuPlace {
    /// Its number.
    pub cpu: u32,
    /// Its core.
    pub core: u32,
    /// Its last-level cache.
    pub cache: Option<u32>,
    /// Its NUMA node.
    pub numa: Option<u32>,
    /// Its socket.
    pub socket: Option<u32>,
}

/// A CPU's microseconds since the machine started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of proc(5)")]
pub struct CpuTimes {
    pub cpu: u32,
    pub user: u64,
    pub system: u64,
    pub idle: u64,
    pub iowait: u64,
    pub irq: u64,
    pub steal: u64,
}

/// `/proc` counts time in hundredths of a second, whatever the kernel's own tick.
pub(crate) fn microseconds(ticks: u64) -> u64 {
    ticks.saturating_mul(10_000)
}

/// The CPUs of a list such as `0-3,8`.
pub(crate) fn parse_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: u32 = first.parse().ok()?;
        let last: u32 = last.parse().ok()?;
        if last >= MAX_CPUS || cpus.last().is_some_and(|&previous| previous >= first) {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

/// A CPU's line of `/proc/stat`. Niced time counts as `user`, and soft interrupts as `irq`.
fn parse_times(line: &str) -> Option<CpuTimes> {
    let (cpu, rest) = line.strip_prefix("cpu")?.split_once(' ')?;
    let mut times = rest.split(' ').map(|ticks| ticks.parse().ok().map(microseconds));
    let mut next = || times.next().flatten();
    Some(CpuTimes {
        cpu: cpu.parse().ok()?,
        user: next()?.saturating_add(next()?),
        system: next()?,
        idle: next()?,
        iowait: next()?,
        irq: next()?.saturating_add(next()?),
        steal: next().unwrap_or(0),
    })
}

impl Machine {
    pub(crate) fn cpu_list(&self, path: &str) -> Option<Vec<u32>> {
        parse_list(&self.read(path)?)
    }

    /// The CPUs that are online. One whose core is not known counts as a core of its own.
    pub fn topology(&self) -> Vec<CpuPlace> {
        let nodes = self.numbered("sys/devices/system/node", "node").into_iter();
        let nodes: Vec<_> = nodes
            .filter_map(|node| {
                Some((node, self.cpu_list(&format!("sys/devices/system/node/node{node}/cpulist"))?))
            })
            .collect();
        let last_level = self.numbered("sys/devices/system/cpu/cpu0/cache", "index").pop();
        let place = |cpu: u32| {
            let first = |file: &str| {
                self.cpu_list(&format!("sys/devices/system/cpu/cpu{cpu}/{file}"))?.first().copied()
            };
            // On AArch64 this is the firmware's number, which can be large.
            let socket = self
                .number(&format!("sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"));
            CpuPlace {
                cpu,
                core: first("topology/thread_siblings_list").unwrap_or(cpu),
                cache: last_level.and_then(|i| first(&format!("cache/index{i}/shared_cpu_list"))),
                numa: nodes.iter().find(|(_, cpus)| cpus.contains(&cpu)).map(|&(node, _)| node),
                socket: socket.and_then(|socket| socket.try_into().ok()),
            }
        };
        let online = self.cpu_list("sys/devices/system/cpu/online");
        online.unwrap_or_default().into_iter().map(place).collect()
    }

    /// The times of each CPU.
    pub fn cpu_times(&self) -> Vec<CpuTimes> {
        self.read("proc/stat").unwrap_or_default().lines().filter_map(parse_times).collect()
    }

    /// The CPUs of the process that launched this rank. A wrapper script in between is already
    /// bound as the rank is, and is known by having a rank in its environment.
    pub fn launcher_cpus(&self) -> Option<Vec<u32>> {
        let is_wrapper = |process: &String| {
            let variables = self.read(&format!("proc/{process}/environ")).unwrap_or_default();
            let mut names =
                variables.split('\0').filter_map(|entry| Some(entry.split_once('=')?.0));
            names.any(marks_a_rank)
        };
        let launcher = self.ancestors().find(|process| !is_wrapper(process))?;
        parse_list(&self.status_field(&launcher, "Cpus_allowed_list:")?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tests::machine;

    #[test]
    fn odd_lists_are_refused() {
        assert_eq!(parse_list("0-2,8"), Some(vec![0, 1, 2, 8]));
        for odd in ["", "x", "0-4294967295", "0-9,0-9", "-1"] {
            assert_eq!(parse_list(odd), None, "{odd}");
        }
    }

    #[test]
    fn a_wrapper_script_is_not_taken_for_the_launcher() {
        for variable in ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_STEP_ID"] {
            let (_root, machine) = machine(&[
                ("proc/self/status", "PPid:\t20\n"),
                ("proc/20/environ", &format!("HOME=/\0{variable}=1\0")),
                ("proc/20/status", "PPid:\t10\nCpus_allowed_list:\t1\n"),
                ("proc/10/status", "Cpus_allowed_list:\t0-1\n"),
            ]);
            assert_eq!(machine.launcher_cpus(), Some(vec![0, 1]), "{variable}");
        }
    }

    #[test]
    fn topology_and_times_are_read_as_far_as_they_are_there() {
        let (_root, machine) = machine(&[
            ("sys/devices/system/cpu/online", "0,4-5\n"),
            ("sys/devices/system/cpu/cpu0/cache/index3/shared_cpu_list", "0,4\n"),
            ("sys/devices/system/cpu/cpu4/cache/index3/shared_cpu_list", "0,4\n"),
            ("sys/devices/system/cpu/cpu4/topology/thread_siblings_list", "0,4\n"),
            ("sys/devices/system/cpu/cpu4/topology/physical_package_id", "268435456\n"),
            ("sys/devices/system/cpu/cpu5/topology/physical_package_id", "-1\n"),
            ("sys/devices/system/node/node2/cpulist", "0,4\n"),
            ("proc/stat", "cpu  9 9 9 9 9 9 9 9\ncpu4 1 2 3 4 5 6 7 8 0 0\ncpu5 1 x\nintr 5\n"),
        ]);
        let known =
            CpuPlace { cpu: 4, core: 0, cache: Some(0), numa: Some(2), socket: Some(1 << 28) };
        let unknown = CpuPlace { cpu: 5, core: 5, cache: None, numa: None, socket: None };
        assert_eq!(machine.topology()[1..], [known, unknown]);
        let [times] = machine.cpu_times()[..] else { panic!("one line is whole") };
        assert_eq!((times.cpu, times.user, times.irq, times.steal), (4, 30_000, 130_000, 80_000));
    }
}
