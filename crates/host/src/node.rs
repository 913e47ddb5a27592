//! Memory, pressure and network traffic of the whole machine.

use crate::Machine;
use crate::machine::field;

/// A machine's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeMemory {
    /// All of it.
    pub total: u64,
    /// What is free or can be freed.
    pub available: u64,
}

impl Machine {
    /// Its memory now.
    pub fn memory(&self) -> Option<NodeMemory> {
        let text = self.read("proc/meminfo")?;
        let bytes = |label| field(&text, label)?.checked_mul(1024);
        Some(NodeMemory { total: bytes("MemTotal")?, available: bytes("MemAvailable")? })
    }

    /// The microseconds in which some task stalled for lack of `cpu`, `memory` or `io`.
    pub fn pressure(&self, resource: &str) -> Option<u64> {
        let text = self.read(&format!("proc/pressure/{resource}"))?;
        text.lines().next()?.rsplit_once("total=")?.1.parse().ok()
    }

    /// The processes that were killed for lack of memory.
    pub fn kills(&self) -> Option<u64> {
        field(&self.read("proc/vmstat")?, "oom_kill")
    }

    /// The bytes received and sent. The ports of fast networks count in place of their IP interfaces.
    pub fn traffic(&self) -> Option<(u64, u64)> {
        let ports = self.fabric_traffic();
        let prefixes: Vec<&str> = ports.iter().filter_map(|port| port.interface_prefix).collect();
        let text = self.read("proc/net/dev").unwrap_or_default();
        let interfaces = text.lines().filter_map(|line| {
            let (name, counters) = line.trim_start().split_once(':')?;
            let counter = |index| counters.split_ascii_whitespace().nth(index)?.parse().ok();
            let is_left_out = name == "lo" || prefixes.iter().any(|own| name.starts_with(own));
            // Each direction has eight counters, and the bytes come first.
            counter(0).zip(counter(8)).filter(|_| !is_left_out)
        });
        let all = ports.iter().map(|port| (port.received, port.sent)).chain(interfaces);
        all.reduce(|a: (u64, u64), b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1)))
    }
}

#[test]
fn node_figures_are_read_in_their_units() {
    let (_root, machine) = crate::machine::tests::machine(&[
        ("proc/meminfo", "MemTotal:  8 kB\nMemFree: 1 kB\nMemAvailable:  2 kB\n"),
        ("proc/pressure/io", "some avg10=0.00 total=77\nfull avg10=0.00 total=5\n"),
        (
            "proc/net/dev",
            "a|b\n lo: 9 0 0 0 0 0 0 0 9\n ib0: 9 0 0 0 0 0 0 0 9\neth0:1 0 0 0 0 0 0 0 2",
        ),
        ("sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data", "10\n"),
        ("sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", "20\n"),
    ]);
    assert_eq!(machine.memory(), Some(NodeMemory { total: 8192, available: 2048 }));
    assert_eq!(machine.traffic(), Some((41, 82)));
    assert_eq!(
        (machine.pressure("io"), machine.pressure("cpu"), machine.kills()),
        (Some(77), None, None)
    );
}
