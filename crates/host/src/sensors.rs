//! Temperature, power and energy: hwmon, powercap and Cray's `pm_counters`.

use crate::Machine;

/// Each is a file to read, and a large node has a few for each socket.
const MAX_SENSORS: usize = 32;
/// Chips that are slow to ask, that wake a device, or that are read as part of a GPU.
const SKIPPED_CHIPS: [&str; 9] =
    ["nvme", "drivetemp", "power_meter", "acpitz", "mlx5", "spd5118", "amdgpu", "i915", "xe"];

/// What a sensor measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// Thousandths of a degree Celsius.
    Temperature,
    /// Milliwatts.
    Power,
    /// Millijoules since the first reading.
    Energy,
}

/// One figure that this user may read.
#[derive(Clone, Debug)]
pub struct Sensor {
    /// Its chip or domain.
    pub name: String,
    /// What it measures.
    pub quantity: Quantity,
    file: String,
    /// From the file's unit to the quantity's.
    scale: f64,
    /// Where an energy counter starts over.
    range: Option<u64>,
    /// An energy counter's last value, and its growth since the first.
    last: u64,
    sum: u64,
}

impl Machine {
    /// The sensors. Of each chip only the first is taken, which stands for the whole of it: the
    /// temperatures of single cores are fetched by interrupting them.
    pub fn sensors(&self) -> Vec<Sensor> {
        use Quantity::{Energy, Power, Temperature};
        let mut sensors = Vec::new();
        let mut add = |name: &str, quantity, file: String, scale, range| {
            if let Some(last) = self.number(&file) {
                sensors.push(Sensor {
                    name: name.into(),
                    quantity,
                    file,
                    scale,
                    range,
                    last,
                    sum: 0,
                });
            }
        };
        for chip in self.numbered("sys/class/hwmon", "hwmon") {
            let file = |name: &str| format!("sys/class/hwmon/hwmon{chip}/{name}");
            if let Some(name) =
                self.read(&file("name")).filter(|name| !SKIPPED_CHIPS.contains(&&**name))
            {
                add(&name, Temperature, file("temp1_input"), 1.0, None);
                add(&name, Power, file("power1_input"), 1e-3, None);
                add(&name, Energy, file("energy1_input"), 1e-3, None);
            }
        }
        for zone in self.numbered("sys/class/powercap", "intel-rapl:") {
            let file = |name: &str| format!("sys/class/powercap/intel-rapl:{zone}/{name}");
            let name = self.read(&file("name")).unwrap_or_default();
            add(&name, Energy, file("energy_uj"), 1e-3, self.number(&file("max_energy_range_uj")));
        }
        for (part, name) in [("", "node"), ("cpu_", "cpu"), ("memory_", "memory")] {
            add(name, Power, format!("sys/cray/pm_counters/{part}power"), 1e3, None);
            add(name, Energy, format!("sys/cray/pm_counters/{part}energy"), 1e3, None);
        }
        sensors.truncate(MAX_SENSORS);
        sensors
    }
}

impl Sensor {
    /// Its value now.
    pub fn read(&mut self, machine: &Machine) -> Option<u64> {
        let mut value = machine.number(&self.file)?;
        if self.quantity == Quantity::Energy {
            let last = std::mem::replace(&mut self.last, value);
            let wrapped = || self.range.unwrap_or(0).saturating_sub(last).saturating_add(value);
            self.sum = self.sum.saturating_add(value.checked_sub(last).unwrap_or_else(wrapped));
            value = self.sum;
        }
        Some((value as f64 * self.scale) as u64)
    }
}

#[test]
fn units_are_converted_and_energy_goes_on_past_the_end_of_its_counter() {
    let energy = "sys/class/powercap/intel-rapl:0/energy_uj";
    let (root, machine) = crate::machine::tests::machine(&[
        ("sys/class/hwmon/hwmon0/name", "nvme\n"),
        ("sys/class/hwmon/hwmon0/temp1_input", "30000\n"),
        ("sys/class/hwmon/hwmon1/name", "coretemp\n"),
        ("sys/class/hwmon/hwmon1/temp1_input", "61000\n"),
        ("sys/class/powercap/intel-rapl:0/max_energy_range_uj", "10000\n"),
        (energy, "9000\n"),
        ("sys/cray/pm_counters/power", "350 W 1700000000 us\n"),
    ]);
    let mut sensors = machine.sensors();
    std::fs::write(root.path().join(energy), "2000\n").unwrap();
    let values: Vec<_> = sensors.iter_mut().filter_map(|sensor| sensor.read(&machine)).collect();
    assert_eq!(values, [61_000, 3, 350_000]);
}
