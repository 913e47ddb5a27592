//! The law on a rank's share of its node's InfiniBand ports.

use std::time::{Duration, Instant};

use laggard_host::{Machine, Port};

use crate::Moment;
use crate::law::{Control, Fabric, Observation};

/// A port that is stalled for less than this share of the time is not congested.
const NOISE: f64 = 0.02;
/// This share more gives the full signal.
const FULL: f64 = 0.2;
/// A rank that sends less than this share of a port's rate has nothing to give up.
const LEAST_SHARE: f64 = 5e-4;
const PERIOD: Duration = Duration::from_millis(20);

pub(crate) struct Ports {
    machine: Machine,
    /// Each with its last count of stalled seconds.
    ports: Vec<(Port, Option<f64>)>,
    pub control: Control,
    /// When they were last read, and the rank's bytes then.
    last: (Instant, u64),
    pub due: Instant,
    /// Whether any has ever been congested.
    pub has_stalled: bool,
}

impl Ports {
    /// `None` if the machine has none.
    pub fn new(machine: Machine, sensitivity: f64, now: Instant) -> Option<Ports> {
        let with_count = |port: Port| {
            let stalled = port.stalled_seconds(&machine);
            (port, stalled)
        };
        let ports: Vec<_> = machine.infiniband_ports().into_iter().map(with_count).collect();
        let (control, due) = (Control::new(sensitivity, Fabric::Lossless), now + PERIOD);
        let ports = Ports { machine, ports, control, last: (now, 0), due, has_stalled: false };
        (!ports.ports.is_empty()).then_some(ports)
    }

    /// Observes. `sent` is all the payload that the rank has sent.
    pub fn turn(&mut self, now: Moment, sent: u64) {
        let (then, before) = std::mem::replace(&mut self.last, (now.instant, sent));
        let (seconds, bytes) = ((now.instant - then).as_secs_f64(), (sent - before) as f64);
        let (mut stalled, mut slowest, started) = (0.0, f64::INFINITY, Instant::now());
        for (port, count) in &mut self.ports {
            // A counter that was reset, or cannot be read, shows no stall.
            let before = std::mem::replace(count, port.stalled_seconds(&self.machine));
            stalled = count.zip(before).map_or(0.0, |(now, before)| now - before).max(stalled);
            slowest = port.bytes_per_second.min(slowest);
        }
        // Some adapters answer through their firmware, slowly and one reader at a time.
        self.due = now.instant + PERIOD.max(50 * started.elapsed()).min(10 * PERIOD);
        let signal = ((stalled / seconds.max(1e-6) - NOISE) / FULL).clamp(0.0, 1.0);
        self.has_stalled |= signal > 0.0;
        let is_busy = bytes > LEAST_SHARE * slowest * seconds;
        let seen = Observation { seconds, clock: now.clock, bytes, is_busy, signal, queue: 0.0 };
        self.control = self.control.step(&seen);
    }
}

#[test]
fn stalls_limit_a_heavy_sender_by_its_sensitivity_until_they_end() {
    let root = tempfile::tempdir().unwrap();
    let port = root.path().join("sys/class/infiniband/mlx5_0/ports/1");
    std::fs::create_dir_all(port.join("counters")).unwrap();
    let write = |name: &str, text: String| std::fs::write(port.join(name), text).unwrap();
    write("rate", "8 Gb/sec (1X QDR)\n".into());
    // The rank offers `offered` bytes a second. The port stalls half the time, for one second.
    let limits = |sensitivity, offered: f64| {
        write("counters/port_xmit_wait", "0\n".into());
        let start = Instant::now();
        let mut ports = Ports::new(Machine::at(root.path()), sensitivity, start).unwrap();
        let mut sent = 0;
        let limits = (1..=120u32).map(|turn| {
            write("counters/port_xmit_wait", format!("{}\n", turn.min(50) * 1_250_000));
            sent += (0.02 * ports.control.limit().unwrap_or(offered).min(offered)) as u64;
            ports.turn(Moment { instant: start + turn * PERIOD, clock: 0.0 }, sent);
            ports.control.limit().map(|limit| (100.0 * limit / offered).round())
        });
        let limits: Vec<_> = limits.collect();
        (limits[49], limits[119])
    };
    assert_eq!(limits(0.0, 1e8), (Some(55.0), None));
    assert_eq!(limits(43.0, 1e8), (Some(98.0), None));
    assert_eq!(limits(0.0, 1e4), (None, None));
}
