//! How long InfiniBand ports had data to send and were not allowed to.

use crate::Machine;

/// `port_xmit_wait` counts ticks, whose length sysfs does not give. NVIDIA documents the time in
/// which the port would have sent this many bytes for its Quantum hardware.
const BYTES_PER_TICK: f64 = 8.0;

/// One port that is up and counts its stalls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The device and the port's number, such as `mlx5_0/1`.
    pub name: String,
    /// Its speed.
    pub bytes_per_second: f64,
    counter: String,
}

impl Machine {
    /// The ports, by name.
    pub fn infiniband_ports(&self) -> Vec<Port> {
        let mut ports = Vec::new();
        for device in self.list("sys/class/infiniband") {
            let folder = format!("sys/class/infiniband/{device}/ports");
            ports.extend(self.numbered(&folder, "").into_iter().filter_map(|number| {
                let read = |name| self.read(&format!("{folder}/{number}/{name}"));
                // Such as "100 Gb/sec (4X EDR)" and "4: ACTIVE".
                let gigabits: f64 = read("rate")?.split(' ').next()?.parse().ok()?;
                let is_up = read("state").is_none_or(|state| state.contains("ACTIVE"));
                let counter = format!("{folder}/{number}/counters/port_xmit_wait");
                let is_usable = is_up && gigabits > 0.0 && self.number(&counter).is_some();
                let name = format!("{device}/{number}");
                let bytes_per_second = gigabits * 1e9 / 8.0;
                is_usable.then_some(Port { name, bytes_per_second, counter })
            }));
        }
        ports.sort_by(|a, b| a.name.cmp(&b.name));
        ports
    }
}

impl Port {
    /// The stalled time since the counter was reset. `None` if it cannot be read, or has 32 bits and
    /// has stopped at its greatest value.
    pub fn stalled_seconds(&self, machine: &Machine) -> Option<f64> {
        let ticks = machine.number(&self.counter).filter(|&ticks| ticks != u32::MAX.into())?;
        Some(ticks as f64 * BYTES_PER_TICK / self.bytes_per_second)
    }
}

#[test]
fn ports_that_are_down_or_odd_are_left_out() {
    let (_root, machine) = crate::machine::tests::machine(&[
        ("sys/class/infiniband/mlx5_0/ports/1/rate", "100 Gb/sec (4X EDR)\n"),
        ("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n"),
        ("sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_wait", "3125000000\n"),
        ("sys/class/infiniband/mlx5_0/ports/2/rate", "10 Gb/sec (4X SDR)\n"),
        ("sys/class/infiniband/mlx5_0/ports/2/state", "1: DOWN\n"),
        ("sys/class/infiniband/mlx5_0/ports/2/counters/port_xmit_wait", "0\n"),
        ("sys/class/infiniband/mlx4_0/ports/1/rate", "2.5 Gb/sec (1X SDR)\n"),
        ("sys/class/infiniband/mlx4_0/ports/1/counters/port_xmit_wait", "4294967295\n"),
        ("sys/class/infiniband/qib0/ports/1/rate", "40 Gb/sec (4X QDR)\n"),
        ("sys/class/infiniband/qib0/ports/1/counters/port_xmit_wait", "N/A (no PMA)\n"),
    ]);
    let ports = machine.infiniband_ports();
    let read = ports.iter().map(|port| (port.name.as_str(), port.stalled_seconds(&machine)));
    assert_eq!(read.collect::<Vec<_>>(), [("mlx4_0/1", None), ("mlx5_0/1", Some(2.0))]);
}
