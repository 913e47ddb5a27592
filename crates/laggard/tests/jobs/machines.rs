//! Real jobs on made-up machines: hardware threads, NUMA nodes, GPUs and odd files.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Job, Mpi, compile};
use crate::report::{Report, number};
use crate::resources::{job, says, two_cpus};

/// The stand-in for NVML.
pub fn nvml() -> std::path::PathBuf {
    compile("gcc", "nvml.c", &["-std=gnu2x", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"])
}

/// A file tree with this machine's own processes, in which the job's two CPUs have company.
struct Tree(TempDir);

impl Tree {
    /// Each core is its CPUs and its NUMA node. A and B are the real CPUs.
    fn new(cores: &[(&str, u32)]) -> Tree {
        let (tree, [a, b]) = (Tree(TempDir::new().unwrap()), two_cpus().map(|cpu| cpu.to_string()));
        let list = |node: Option<u32>| {
            let chosen = cores.iter().filter(|core| node.is_none_or(|node| node == core.1));
            chosen
                .map(|core| core.0)
                .collect::<Vec<_>>()
                .join(",")
                .replace('A', &a)
                .replace('B', &b)
        };
        let sorted = |list: String| {
            let mut cpus: Vec<u32> = list.split(',').map(|cpu| cpu.parse().unwrap()).collect();
            cpus.sort_unstable();
            cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
        };
        for file in [
            "devices/system/cpu/online",
            "fs/cgroup/cpuset.cpus.effective",
            "fs/cgroup/cpuset/cpuset.effective_cpus",
        ] {
            tree.write(&format!("sys/{file}"), &sorted(list(None)));
        }
        for &(cpus, node) in cores {
            tree.write(
                &format!("sys/devices/system/node/node{node}/cpulist"),
                &sorted(list(Some(node))),
            );
            let cpus = cpus.replace('A', &a).replace('B', &b);
            for cpu in cpus.split(',') {
                tree.write(
                    &format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"),
                    &cpus,
                );
            }
        }
        std::fs::create_dir(tree.0.path().join("proc")).unwrap();
        std::os::unix::fs::symlink("/proc/self", tree.0.path().join("proc/self")).unwrap();
        tree
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// A job on this machine, with the stand-in for NVML on its library path.
    fn job(&self, arguments: &str) -> Job {
        let _ = std::os::unix::fs::symlink(nvml(), self.0.path().join("libnvidia-ml.so.1"));
        let root = self.0.path().to_str().unwrap();
        job(&Mpi::debian("mpich"), arguments)
            .env("LAGGARD_TEST_MACHINE", root)
            .env("LD_LIBRARY_PATH", root)
    }

    /// Two NUMA nodes, each with a real CPU and a GPU.
    fn with_gpus() -> Tree {
        let tree = Tree::new(&[("A", 0), ("B", 1)]);
        tree.write("dev/nvidiactl", "");
        tree.write("sys/bus/pci/devices/0000:1a:00.0/numa_node", "0");
        tree.write("sys/bus/pci/devices/0000:1b:00.0/numa_node", "1");
        tree
    }
}

const OF_GPUS: [&str; 4] = ["idle_gpus", "shared_gpu", "distant_gpu", "gpu_throttling"];

#[test]
fn ranks_on_the_two_threads_of_a_core_beside_a_free_one() {
    let tree = Tree::new(&[("A,B", 0), ("2000,2001", 0)]);
    let outcome = tree.job("even A B").run().succeeded();
    let report = outcome.report();
    says(report.finding("shared_cores"), "message", "while 1 other core had no work");
    says(report.finding("shared_cores"), "advice", "`mpiexec -bind-to core`");
    assert!(!outcome.folder.path().join("nvml-started").exists(), "the machine has no GPU");
}

#[test]
fn a_rank_over_two_numa_nodes_that_would_fit_in_one() {
    let tree = Tree::new(&[("A", 0), ("2000", 0), ("B", 1), ("2001", 1)]);
    let report = tree.job("openmp A,B").ranks(1).report();
    says(report.finding("numa_split"), "message", "Rank 0 is on nodes 0, 1");
    says(report.finding("numa_split"), "advice", "`mpiexec -bind-to numa`");
}

#[test]
fn ranks_beside_their_own_gpus_are_measured_and_left_in_peace() {
    let report = Tree::with_gpus().job("even A B 01").report();
    assert!(!OF_GPUS.iter().any(|kind| report.has_finding(kind)), "{}", report.0["findings"]);
    let gpu = &report.0["nodes"][0]["gpus"][1];
    let figures = [
        "ranks",
        "numa",
        "memory",
        "peak_memory_bytes",
        "clock_mhz",
        "watts",
        "peak_celsius",
        "throttled",
    ];
    let expected = json!([[1], 1, 80u64 << 30, 1 << 30, 1001.0, 250.0, 60.0, null]);
    assert_eq!(json!(figures.map(|figure| &gpu[figure])), expected);
    assert!(number(&gpu["busy"]) > 0.4);
}

#[test]
fn gpus_that_are_shared_distant_or_idle() {
    let tree = Tree::with_gpus();
    let shared = tree.job("even A B 00").report();
    says(shared.finding("shared_gpu"), "message", "Ranks 0-1 share GPU 0");
    says(shared.finding("shared_gpu"), "advice", "CUDA_VISIBLE_DEVICES=$MPI_LOCALRANKID");

    let ([a, b], crossed) = (two_cpus(), tree.job("even A B 10").report());
    assert_eq!(crossed.finding("distant_gpu")["ranks"], json!([0, 1]));
    says(crossed.finding("distant_gpu"), "advice", &format!("-bind-to user:{b},{a}"));

    let unused = tree.job("even A B").env("CUDA_VISIBLE_DEVICES", "1").report();
    says(unused.finding("idle_gpus"), "message", "1 of its 1 GPUs");
}

/// These figures of each GPU on the first node.
fn gpu_figures(report: &Report, figures: &[&str]) -> Value {
    let gpus = report.0["nodes"][0]["gpus"].as_array().unwrap().iter();
    gpus.map(|gpu| figures.iter().map(|figure| gpu[figure].clone()).collect::<Value>()).collect()
}

#[test]
fn ranks_that_each_see_only_their_own_gpu_each_read_it() {
    let tree = Tree::with_gpus();
    let job = tree.job("even A B 01").env("NVML_MODE", "task").env("CUDA_VISIBLE_DEVICES", "0");
    let report = job.report();
    let expected = json!([[0, "0000:1a:00.0", [0]], [1, "0000:1b:00.0", [1]]]);
    assert_eq!(gpu_figures(&report, &["index", "bus", "ranks"]), expected);
    assert!(!OF_GPUS.iter().any(|kind| report.has_finding(kind)), "{}", report.0["findings"]);
    assert!(number(&report.0["nodes"][0]["energy"]["gpu_joules"]) > 2.0 * 250.0);
}

#[test]
fn ranks_are_seen_behind_mps_and_on_mig_instances() {
    let tree = Tree::with_gpus();
    // Ranks that may open the same files leave the library to one of them.
    tree.write("dev/nvidia0", "");
    let mps = tree.job("even A B 00").env("NVML_MODE", "mps").report();
    says(mps.finding("shared_gpu"), "message", "Ranks 0-1 share GPU 0");

    let mig = tree.job("even A B 01").env("NVML_MODE", "mig").report();
    let expected = json!([[0, "MIG-0", [0], null], [1, "MIG-1", [1], null]]);
    assert_eq!(gpu_figures(&mig, &["part", "uuid", "ranks", "busy"]), expected);
    assert!(mig.rows("notices").any(|notice| notice["code"] == "gpu_load_unknown"));
    assert!(!OF_GPUS.iter().any(|kind| mig.has_finding(kind)), "{}", mig.0["findings"]);
}

#[test]
fn odd_files_cost_only_their_figures() {
    let tree = Tree::with_gpus();
    tree.write("proc/stat", "cpu0 18446744073709551615 1 1 1 1 1 1 1\ncpu99999999999 x\n\u{0}");
    tree.write("proc/meminfo", "MemTotal: 18446744073709551615 kB\nMemAvailable: -1");
    tree.write("sys/devices/system/cpu/online", "0-4294967295");
    tree.write("sys/class/hwmon/hwmon0/name", "odd");
    tree.write("sys/class/hwmon/hwmon0/power1_input", "5000000");
    tree.write("libnvidia-ml.so.1", "no library");
    let pipe = tree.0.path().join("sys/class/hwmon/hwmon0/temp1_input");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RUSR).unwrap();
    let report = tree.job("ring").report().whole();
    let node = &report.0["nodes"][0];
    assert_eq!(node["sensors"], json!([{"name": "odd", "unit": "watts", "value": 5.0}]));
    assert_eq!(json!([node["cpus"], node["gpus"], node["memory_bytes"]]), json!([[], [], null]));
    assert!(report.rows("threads").count() >= 4);
}
