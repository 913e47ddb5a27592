//! The counters of fast networks: their traffic, and how long a port had data and could not send it.
//!
//! | Network | Folder under `/sys/class` | Traffic | Stalls |
//! |---|---|---|---|
//! | InfiniBand | `infiniband/*/ports/*/counters` | `port_xmit_data`, in 4 bytes | `port_xmit_wait`, in ticks |
//! | Omni-Path | the same | the same, in flits of 8 bytes | the same |
//! | EFA | `infiniband/*/ports/*/hw_counters` | `tx_bytes` | none |
//! | Slingshot | `cxi/*/device/telemetry` | `hni_sts_tx_ok_octets` | `hni_tx_paused_N`, in clock cycles |
//!
//! The sources are Linux's `drivers/infiniband` (`core/sysfs.c`, `hw/hfi1`, `hw/efa/efa_verbs.c`) and
//! HPE's shs-cxi-driver (`cass_telem.c`, `cass_sysfs.c`, `cass_core.h`).

use crate::Machine;

const INFINIBAND: &str = "sys/class/infiniband";
const SLINGSHOT: &str = "sys/class/cxi";

/// `port_xmit_wait` counts ticks, whose length sysfs does not give. NVIDIA documents the time in
/// which the port would have sent this many bytes for its Quantum hardware. It is also a flit's.
const BYTES_PER_TICK: f64 = 8.0;
/// That counter has 32 bits, and stops here: after 1.4 s of stalls at 200 Gbit/s.
const MAX_TICKS: u64 = u32::MAX as u64;

/// Slingshot pauses each class of traffic by itself. These carry RDMA, and class 6 carries IP.
const RDMA_CLASSES: std::ops::Range<u32> = 0..6;

/// A generation of Slingshot's adapter.
struct Cassini {
    clock_hertz: f64,
    usual_megabits_per_second: u64,
}

const CASSINI_1: Cassini = Cassini { clock_hertz: 1e9, usual_megabits_per_second: 200_000 };
const CASSINI_2: Cassini = Cassini { clock_hertz: 1.1e9, usual_megabits_per_second: 400_000 };

/// One port that is up and counts its stalls, or one class of traffic on such a port.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The device with the port's number or the class, such as `mlx5_0/1` or `cxi0/class0`.
    pub name: String,
    /// Its speed.
    pub bytes_per_second: f64,
    counter: String,
    seconds_per_count: f64,
    /// The value at which the counter stops.
    greatest_count: u64,
}

/// The bytes that a node's adapters of one network have received and sent.
pub(crate) struct FabricTraffic {
    pub received: u64,
    pub sent: u64,
    /// How the names of the IP interfaces begin whose traffic these counters include.
    pub interface_prefix: Option<&'static str>,
}

impl Machine {
    /// The names of the adapters of fast networks, whatever the state of their ports.
    pub fn fabric_devices(&self) -> Vec<String> {
        let mut devices = [self.list(INFINIBAND), self.list(SLINGSHOT)].concat();
        devices.sort();
        devices
    }

    /// The ports of InfiniBand, Omni-Path and Slingshot that are up, by name. An Ethernet port that
    /// could carry RoCE is none: whether the network is set up for that cannot be seen from here.
    pub fn fast_ports(&self) -> Vec<String> {
        let mut ports = self.list(SLINGSHOT);
        ports.retain(|device| {
            self.number(&format!("{SLINGSHOT}/{device}/device/properties/link")) != Some(0)
        });
        for device in self.list(INFINIBAND) {
            let folder = format!("{INFINIBAND}/{device}/ports");
            for number in self.numbered(&folder, "") {
                let read = |name| self.read(&format!("{folder}/{number}/{name}"));
                let is_up = read("state").is_some_and(|state| state.ends_with("ACTIVE"));
                if is_up && read("link_layer").is_none_or(|layer| layer != "Ethernet") {
                    ports.push(format!("{device}/{number}"));
                }
            }
        }
        ports.sort();
        ports
    }

    /// The ports that count their stalls, by name.
    pub fn fabric_ports(&self) -> Vec<Port> {
        let mut ports = Vec::new();
        for device in self.list(INFINIBAND) {
            let numbers = self.numbered(&format!("{INFINIBAND}/{device}/ports"), "");
            ports.extend(numbers.into_iter().filter_map(|own| self.infiniband_port(&device, own)));
        }
        for device in self.list(SLINGSHOT) {
            ports.extend(self.slingshot_classes(&device));
        }
        ports.retain(|port| port.bytes_per_second > 0.0 && self.counter(&port.counter).is_some());
        ports.sort_by(|a, b| a.name.cmp(&b.name));
        ports
    }

    fn infiniband_port(&self, device: &str, number: u32) -> Option<Port> {
        let folder = format!("{INFINIBAND}/{device}/ports/{number}");
        // Such as "100 Gb/sec (4X EDR)" and "4: ACTIVE".
        let gigabits: f64 =
            self.read(&format!("{folder}/rate"))?.split(' ').next()?.parse().ok()?;
        let state = self.read(&format!("{folder}/state"));
        let bytes_per_second = gigabits * 1e9 / 8.0;
        state.is_none_or(|state| state.contains("ACTIVE")).then(|| Port {
            name: format!("{device}/{number}"),
            bytes_per_second,
            counter: format!("{folder}/counters/port_xmit_wait"),
            seconds_per_count: BYTES_PER_TICK / bytes_per_second,
            greatest_count: MAX_TICKS,
        })
    }

    fn slingshot_classes(&self, device: &str) -> Vec<Port> {
        let folder = format!("{SLINGSHOT}/{device}/device");
        if self.number(&format!("{folder}/properties/link")) == Some(0) {
            return Vec::new();
        }
        let version =
            self.read(&format!("{folder}/properties/cassini_version")).unwrap_or_default();
        let cassini = if version.starts_with('2') { CASSINI_2 } else { CASSINI_1 };
        let speed = self.number(&format!("{folder}/properties/speed")).filter(|&speed| speed > 0);
        let class = |class| Port {
            name: format!("{device}/class{class}"),
            bytes_per_second: speed.unwrap_or(cassini.usual_megabits_per_second) as f64 * 1e6 / 8.0,
            counter: format!("{folder}/telemetry/hni_tx_paused_{class}"),
            seconds_per_count: 1.0 / cassini.clock_hertz,
            greatest_count: u64::MAX,
        };
        RDMA_CLASSES.map(class).collect()
    }

    /// The traffic of each port. IP interfaces do not see it, since RDMA passes the kernel by.
    pub(crate) fn fabric_traffic(&self) -> Vec<FabricTraffic> {
        let mut all = Vec::new();
        let mut add = |received: String, sent: String, unit: u64, interface_prefix| {
            let bytes = |file: &str| self.counter(file)?.checked_mul(unit);
            if let Some((received, sent)) = bytes(&received).zip(bytes(&sent)) {
                all.push(FabricTraffic { received, sent, interface_prefix });
            }
        };
        for device in self.list(INFINIBAND) {
            for number in self.numbered(&format!("{INFINIBAND}/{device}/ports"), "") {
                let file = |name| format!("{INFINIBAND}/{device}/ports/{number}/{name}");
                if self.path(&file("counters/port_xmit_data")).exists() {
                    let unit = if device.starts_with("hfi1") { 8 } else { 4 };
                    let received = file("counters/port_rcv_data");
                    add(received, file("counters/port_xmit_data"), unit, Some("ib"));
                } else {
                    add(file("hw_counters/rx_bytes"), file("hw_counters/tx_bytes"), 1, None);
                }
            }
        }
        for device in self.list(SLINGSHOT) {
            let file =
                |way| format!("{SLINGSHOT}/{device}/device/telemetry/hni_sts_{way}_ok_octets");
            add(file("rx"), file("tx"), 1, Some("hsn"));
        }
        all
    }

    /// Slingshot's counters have the time of their reading after an `@`.
    fn counter(&self, file: &str) -> Option<u64> {
        self.read(file)?.split('@').next()?.parse().ok()
    }
}

impl Port {
    /// The stalled time since the counter was reset. `None` if it has stopped at its greatest value,
    /// or can no longer be read.
    pub fn stalled_seconds(&self, machine: &Machine) -> Option<f64> {
        let count = machine.counter(&self.counter).filter(|&count| count != self.greatest_count)?;
        Some(count as f64 * self.seconds_per_count)
    }
}

#[cfg(test)]
mod tests {
    use crate::machine::tests::machine;

    #[track_caller]
    fn check_stalls(files: &[(&str, &str)], expected: &[(&str, Option<u64>)]) {
        let (_root, machine) = machine(files);
        let ports = machine.fabric_ports();
        let milliseconds = |seconds: f64| (seconds * 1e3).round() as u64;
        let read =
            ports.iter().map(|own| (&*own.name, own.stalled_seconds(&machine).map(milliseconds)));
        assert_eq!(read.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_fast_port_is_up_and_not_ethernet() {
        let (_root, machine) = machine(&[
            ("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n"),
            ("sys/class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand\n"),
            ("sys/class/infiniband/mlx5_0/ports/2/state", "1: DOWN\n"),
            ("sys/class/infiniband/rxe0/ports/1/state", "4: ACTIVE\n"),
            ("sys/class/infiniband/rxe0/ports/1/link_layer", "Ethernet\n"),
        ]);
        assert_eq!(machine.fast_ports(), ["mlx5_0/1"]);
    }

    #[test]
    fn ports_that_are_down_or_odd_are_left_out() {
        check_stalls(
            &[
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
            ],
            &[("mlx4_0/1", None), ("mlx5_0/1", Some(2000))],
        );
    }

    #[test]
    fn slingshot_counts_pauses_in_cycles_of_its_own_clock() {
        check_stalls(
            &[
                (
                    "sys/class/cxi/cxi0/device/telemetry/hni_tx_paused_0",
                    "4294967295@17.000000005\n",
                ),
                ("sys/class/cxi/cxi0/device/telemetry/hni_tx_paused_6", "9@17.000000005\n"),
                ("sys/class/cxi/cxi1/device/properties/cassini_version", "2.0\n"),
                ("sys/class/cxi/cxi1/device/telemetry/hni_tx_paused_1", "2200000000@17.1\n"),
                ("sys/class/cxi/cxi2/device/properties/link", "0\n"),
                ("sys/class/cxi/cxi2/device/telemetry/hni_tx_paused_0", "0@17.1\n"),
            ],
            &[("cxi0/class0", Some(4295)), ("cxi1/class1", Some(2000))],
        );
    }

    #[test]
    fn each_network_counts_traffic_in_its_own_unit_and_once() {
        let (_root, machine) = machine(&[
            ("proc/net/dev", "hsn0: 9 0 0 0 0 0 0 0 9\neth0: 1 0 0 0 0 0 0 0 2"),
            ("sys/class/cxi/cxi0/device/telemetry/hni_sts_rx_ok_octets", "10@17.5\n"),
            ("sys/class/cxi/cxi0/device/telemetry/hni_sts_tx_ok_octets", "20@17.5\n"),
            ("sys/class/infiniband/hfi1_0/ports/1/counters/port_rcv_data", "100\n"),
            ("sys/class/infiniband/hfi1_0/ports/1/counters/port_xmit_data", "200\n"),
            ("sys/class/infiniband/rdmap0s6/ports/1/hw_counters/rx_bytes", "10000\n"),
            ("sys/class/infiniband/rdmap0s6/ports/1/hw_counters/tx_bytes", "20000\n"),
        ]);
        assert_eq!(machine.traffic(), Some((10_811, 21_622)));
    }
}
