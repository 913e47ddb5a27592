//! The law on a rank's share of its node's ports on a fast network.

use std::time::{Duration, Instant};

use laggard_host::{Machine, Port};

use crate::Moment;
use crate::law::{Control, Fabric, Observation};

/// A port that is stalled for less than this share of the time is not congested.
const NOISE_STALL_SHARE: f64 = 0.02;
/// This share more gives the full signal.
const FULL_SIGNAL_STALL_SHARE: f64 = 0.2;
/// A rank that sends less than this share of a port's rate has nothing to give up.
const MIN_BUSY_SHARE: f64 = 5e-4;
/// The time between readings, where those are cheap.
const PERIOD: Duration = Duration::from_millis(20);
/// Some adapters answer through their firmware, slowly and one reader at a time. So the period is at
/// least this many times the last reading's length, up to the longest one.
const PERIOD_PER_READING_TIME: u32 = 50;
const MAX_PERIOD: Duration = Duration::from_millis(200);

struct WatchedPort {
    port: Port,
    /// Its counter at the last reading.
    stalled_seconds: Option<f64>,
}

pub(crate) struct Ports {
    machine: Machine,
    ports: Vec<WatchedPort>,
    pub control: Control,
    last_reading: Instant,
    /// The rank's bytes at the last reading.
    last_sent: u64,
    /// When the next reading is.
    pub due: Instant,
    /// Whether any has ever been congested.
    pub has_stalled: bool,
}

impl Ports {
    /// `None` if the machine has none.
    pub fn new(machine: Machine, sensitivity: f64, now: Instant) -> Option<Ports> {
        let ports: Vec<_> = machine
            .fabric_ports()
            .into_iter()
            .map(|port| WatchedPort { stalled_seconds: port.stalled_seconds(&machine), port })
            .collect();
        if ports.is_empty() {
            return None;
        }
        Some(Ports {
            machine,
            ports,
            control: Control::new(sensitivity, Fabric::Lossless),
            last_reading: now,
            last_sent: 0,
            due: now + PERIOD,
            has_stalled: false,
        })
    }

    /// Observes. `sent` is all the payload that the rank has sent.
    pub fn turn(&mut self, now: Moment, sent: u64) {
        let seconds = (now.instant - self.last_reading).as_secs_f64();
        let bytes = (sent - self.last_sent) as f64;
        self.last_reading = now.instant;
        self.last_sent = sent;

        let started = Instant::now();
        let stall_share = self.read_longest_stall() / seconds.max(1e-6);
        self.due =
            now.instant + (PERIOD_PER_READING_TIME * started.elapsed()).clamp(PERIOD, MAX_PERIOD);

        let signal = ((stall_share - NOISE_STALL_SHARE) / FULL_SIGNAL_STALL_SHARE).clamp(0.0, 1.0);
        self.has_stalled |= signal > 0.0;
        let rates = self.ports.iter().map(|watched| watched.port.bytes_per_second);
        let is_busy = bytes > MIN_BUSY_SHARE * rates.fold(f64::INFINITY, f64::min) * seconds;
        let seen = Observation { seconds, clock: now.clock, bytes, is_busy, signal, queue: 0.0 };
        self.control = self.control.step(&seen);
    }

    /// The most seconds that any port was stalled for since the last reading. A counter that was
    /// reset, or cannot be read, shows no stall.
    fn read_longest_stall(&mut self) -> f64 {
        let mut longest: f64 = 0.0;
        for watched in &mut self.ports {
            let counter = watched.port.stalled_seconds(&self.machine);
            if let (Some(now), Some(before)) = (counter, watched.stalled_seconds) {
                longest = longest.max(now - before);
            }
            watched.stalled_seconds = counter;
        }
        longest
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
