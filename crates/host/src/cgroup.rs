//! The limits that control groups, of version 1 or 2, put on this process.

use crate::Machine;
use crate::machine::field;

/// Version 1 has no word for "no limit", only a huge number.
const UNLIMITED_BYTES: u64 = 1 << 60;

/// Slurm has a job's limit two groups above its tasks.
const MAX_DEPTH_BELOW_LIMIT: u32 = 3;

/// A limit on CPU time.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuQuota {
    /// The group that sets it.
    pub folder: String,
    /// How many CPUs it is worth.
    pub cpus: f64,
}

/// A limit on memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    /// The group that sets it.
    pub folder: String,
    /// The limit.
    pub bytes: u64,
}

/// How a CPU quota has acted since its group was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttling {
    /// The quota's periods.
    pub periods: u64,
    /// Those in which it was used up.
    pub throttled_periods: u64,
    /// The time for which it stopped CPUs, summed over them.
    pub throttled_us: u64,
}

impl Machine {
    /// The folders of this process's group and those above it. In a container the deeper ones may
    /// not exist, since its own group is mounted as the root.
    fn groups(&self, controller: &str) -> Vec<String> {
        let text = self.read("proc/self/cgroup").unwrap_or_default();
        let find = |wanted: &str| {
            let mut lines = text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            lines.find(|(controllers, _)| controllers.split(',').any(|name| name == wanted))
        };
        // Version 2 has one line, which names no controller.
        let Some((mount, path)) = find(controller).or_else(|| find("")) else { return Vec::new() };
        let paths = std::iter::successors(Some(path.trim_end_matches('/')), |path| {
            Some(path.rsplit_once('/')?.0)
        });
        let mount = format!("sys/fs/cgroup/{mount}");
        paths.map(|path| format!("{}{path}", mount.trim_end_matches('/'))).collect()
    }

    /// The CPUs of this process's group.
    pub fn cpuset(&self) -> Option<Vec<u32>> {
        self.groups("cpuset").iter().find_map(|folder| {
            let list = |file| self.cpu_list(&format!("{folder}/{file}"));
            list("cpuset.cpus.effective").or_else(|| list("cpuset.effective_cpus"))
        })
    }

    /// The tightest CPU quota on this process.
    pub fn cpu_quota(&self) -> Option<CpuQuota> {
        let quotas = self.groups("cpu").into_iter().filter_map(|folder| {
            let read = |file| self.read(&format!("{folder}/{file}"));
            let text = read("cpu.max").or_else(|| {
                Some(format!("{} {}", read("cpu.cfs_quota_us")?, read("cpu.cfs_period_us")?))
            })?;
            let (quota, period) = text.split_once(' ')?;
            let cpus = quota.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()? as f64;
            cpus.is_normal().then_some(CpuQuota { folder, cpus })
        });
        quotas.min_by(|a, b| a.cpus.total_cmp(&b.cpus))
    }

    /// How a quota has acted so far.
    pub fn throttling(&self, quota: &CpuQuota) -> Option<Throttling> {
        let text = self.read(&format!("{}/cpu.stat", quota.folder))?;
        Some(Throttling {
            periods: field(&text, "nr_periods")?,
            throttled_periods: field(&text, "nr_throttled")?,
            // Version 1 counts nanoseconds.
            throttled_us: field(&text, "throttled_usec")
                .or_else(|| Some(field(&text, "throttled_time")? / 1000))?,
        })
    }

    /// The tightest memory limit on this process. Of equal ones, the widest group's is hit first.
    pub fn memory_limit(&self) -> Option<MemoryLimit> {
        self.memory_limits().min_by_key(|limit| limit.bytes)
    }

    /// All memory limits on this process, from the widest group's on.
    pub fn memory_limits(&self) -> impl Iterator<Item = MemoryLimit> {
        self.groups("memory").into_iter().rev().filter_map(|folder| {
            let files = ["memory.max", "memory.high", "memory.limit_in_bytes"].iter();
            let bytes = files.filter_map(|file| self.number(&format!("{folder}/{file}"))).min()?;
            (1..UNLIMITED_BYTES).contains(&bytes).then_some(MemoryLimit { folder, bytes })
        })
    }

    /// The bytes in use under a limit. Cached files are left out, since the kernel can drop them.
    pub fn memory_in_use(&self, limit: &MemoryLimit) -> Option<u64> {
        let stat = self.read(&format!("{}/memory.stat", limit.folder))?;
        // Before Linux 4.12, shared memory is not told from cached files.
        let shared = |label| field(&stat, label).unwrap_or(0);
        let sum = |own, label| Some(field(&stat, own)?.saturating_add(shared(label)));
        sum("anon", "shmem").or_else(|| sum("total_rss", "total_shmem"))
    }

    /// The processes that were killed at a limit.
    pub fn kills_at(&self, limit: &MemoryLimit) -> Option<u64> {
        match self.read(&format!("{}/memory.events", limit.folder)) {
            Some(events) => field(&events, "oom_kill"),
            None => self.kills_within(&limit.folder, MAX_DEPTH_BELOW_LIMIT),
        }
    }

    /// Version 1 counts a kill only in the victim's own group.
    fn kills_within(&self, group: &str, depth: u32) -> Option<u64> {
        let mut kills = field(&self.read(&format!("{group}/memory.oom_control"))?, "oom_kill")?;
        let entries = if depth > 0 { self.list(group) } else { Vec::new() };
        for entry in entries.iter().filter(|name| !name.starts_with("memory.")) {
            let below = self.kills_within(&format!("{group}/{entry}"), depth - 1);
            kills = kills.saturating_add(below.unwrap_or(0));
        }
        Some(kills)
    }
}

#[cfg(test)]
mod tests {
    use super::Throttling;
    use crate::machine::tests::machine;

    fn check(files: &[(&str, &str)]) {
        let (_root, machine) = machine(files);
        let quota = machine.cpu_quota().unwrap();
        let limit = machine.memory_limit().unwrap();
        let throttling = Throttling { periods: 10, throttled_periods: 8, throttled_us: 400 };
        assert_eq!((quota.cpus, machine.throttling(&quota)), (0.5, Some(throttling)));
        assert_eq!((limit.bytes, machine.memory_in_use(&limit)), (1000, Some(900)));
        assert_eq!((machine.kills_at(&limit), machine.cpuset()), (Some(1), Some(vec![2, 3])));
    }

    #[test]
    fn the_limits_of_an_outer_group_count_in_version_2() {
        check(&[
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/step/cpuset.cpus.effective", "2-3\n"),
            ("sys/fs/cgroup/job/cpu.max", "50000 100000\n"),
            ("sys/fs/cgroup/job/cpu.stat", "nr_periods 10\nnr_throttled 8\nthrottled_usec 400\n"),
            ("sys/fs/cgroup/job/memory.max", "1000\n"),
            ("sys/fs/cgroup/job/memory.stat", "anon_thp 5\nanon 800\nfile 190\nshmem 100\n"),
            ("sys/fs/cgroup/job/memory.events", "oom 3\noom_kill 1\n"),
        ]);
    }

    #[test]
    fn a_container_has_its_group_as_the_root_in_version_1() {
        check(&[
            ("proc/self/cgroup", "3:cpu,cpuacct:/docker/1\n2:memory:/docker/1\n1:cpuset:/\n0::/\n"),
            ("sys/fs/cgroup/cpuset/cpuset.effective_cpus", "2-3\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            (
                "sys/fs/cgroup/cpu,cpuacct/cpu.stat",
                "nr_periods 10\nnr_throttled 8\nthrottled_time 400000",
            ),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "total_rss 800\ntotal_shmem 100\n"),
            ("sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\noom_kill 0\n"),
            ("sys/fs/cgroup/memory/step_0/memory.oom_control", "oom_kill 0\n"),
            ("sys/fs/cgroup/memory/step_0/task_1/memory.oom_control", "oom_kill 1\n"),
        ]);
    }
}
