//! Keeps two ranks of one machine out of each other's way.

use laggard_host::Machine;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::link::Link;
use crate::Notice;

#[derive(Serialize, Deserialize, JsonSchema)]
struct RankPlacement {
    host: String,
    /// Hosts that are containers may share a kernel, and so its CPUs.
    kernel: String,
    /// The CPUs that the rank may use, its present one first.
    cpus: Vec<usize>,
}

fn allowed_cpus() -> Vec<usize> {
    // SAFETY: an empty set is all zeros, the set has the size given, and each CPU is within it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set);
        let all = 0..libc::CPU_SETSIZE as usize;
        let mut cpus: Vec<_> = all.filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect();
        let present = libc::sched_getcpu() as usize;
        cpus.sort_by_key(|&cpu| cpu != present);
        cpus
    }
}

fn bind(cpu: usize) {
    // SAFETY: as above.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set);
    }
}

/// A CPU for each rank. Two cores are best, then two threads of one core, then one CPU.
fn choose(cpus: [&[usize]; 2], core: impl Fn(usize) -> usize) -> Option<[usize; 2]> {
    let pairs = cpus[0].iter().flat_map(|&a| cpus[1].iter().map(move |&b| [a, b]));
    pairs.min_by_key(|&[a, b]| (a == b, core(a) == core(b)))
}

/// Binds ranks that share a machine to a CPU each, and gives the ranks' hosts.
pub fn bind_apart(link: &Link, notices: &mut Vec<Notice>) -> Vec<String> {
    let machine = Machine::local();
    let host = machine.name().unwrap_or_default();
    let kernel = machine.boot_id().unwrap_or_else(|| host.clone());
    let [first, second] = link.exchange(RankPlacement { host, kernel, cpus: allowed_cpus() });
    let topology = machine.topology();
    let core = |cpu: usize| {
        let at = topology.binary_search_by_key(&cpu, |place| place.cpu as usize);
        at.map_or(cpu, |at| topology[at].core as usize)
    };
    let chosen = choose([&first.cpus, &second.cpus], core);
    if let Some([a, b]) = chosen.filter(|_| first.kernel == second.kernel) {
        bind(if link.leads { a } else { b });
        const REMEDY: &str = "Give each a core of its own, as with `--bind-to core`.";
        if a == b {
            let message = format!(
                "Both ranks are confined to CPU {a}, so these are the scheduler's times and not the network's. {REMEDY}"
            );
            notices.push(Notice::doubt("shared_cpu", message));
        } else if core(a) == core(b) {
            let message = format!(
                "The ranks' CPUs, {a} and {b}, are threads of one core, which shortens the flight and slows the rest. {REMEDY}"
            );
            notices.push(Notice::new("shared_core", message));
        }
    }
    vec![first.host, second.host]
}

/// The nanoseconds that this thread has waited for a CPU.
pub fn waited_ns() -> u64 {
    // SAFETY: it takes no arguments and cannot fail.
    Machine::local().run_queue_wait(unsafe { libc::gettid() } as u32).unwrap_or(0)
}

#[test]
fn ranks_move_only_to_get_apart() {
    let check = |a: &[usize], b: &[usize]| choose([a, b], |cpu| cpu / 2).unwrap();
    assert_eq!(check(&[5, 0, 1], &[2, 0]), [5, 2]);
    assert_eq!(check(&[0, 1, 2], &[0, 1, 2]), [0, 2]);
    assert_eq!(check(&[0, 1], &[0]), [1, 0]);
    assert_eq!(check(&[3], &[3]), [3, 3]);
}
