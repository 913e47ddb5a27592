//! How this process's [clock](laggard_probe_core::clock) relates to others.

use std::sync::OnceLock;

use laggard_format::meta::Anchor;
use laggard_host::Machine;
use laggard_probe_core::clock::{now, read, steady, use_cycles};
use laggard_probe_core::condense::room::Moment;

use crate::meetings;

const TEST_MARK: &str = " test ";

/// This process's clock, and how it relates to others.
pub struct Clock {
    /// Equal for processes that read the same ticks.
    pub identity: String,
    /// The first anchor, from before `MPI_Init`.
    pub first: Anchor,
    ticks_per_millisecond: u64,
    /// What a test has added, in nanoseconds and as a share.
    offset: i64,
    drift: f64,
}

impl Clock {
    /// Chooses the source of ticks, once, and says whether that is the cycle counter. No tick may be
    /// read before.
    pub fn choose_ticks(machine: &Machine) -> bool {
        static USES_CYCLES: OnceLock<bool> = OnceLock::new();
        let cycles = *USES_CYCLES.get_or_init(|| machine.trusts_cycle_counter());
        use_cycles(cycles);
        cycles
    }

    /// Takes the first anchor.
    pub fn start(machine: &Machine) -> Clock {
        let cycles = Clock::choose_ticks(machine);
        let source = if cycles { Some("cycles".to_owned()) } else { machine.clock_shift() };
        let kernel = machine.boot_id().or_else(|| machine.name());
        let identity = format!("{} {}", kernel.unwrap_or_default(), source.unwrap_or_default());
        Clock {
            identity,
            first: true_anchor(),
            ticks_per_millisecond: 1_000_000,
            offset: 0,
            drift: 0.0,
        }
    }

    /// Takes the rate of ticks from the time that has passed since the start.
    ///
    /// `LAGGARD_TEST_CLOCK=SECONDS,PPM` then gives the rank a clock of its own, whose offset and
    /// drift are those figures times the rank.
    pub fn calibrate(&mut self, rank: u32) {
        let later = true_anchor();
        let elapsed = (later.steady - self.first.steady).max(1) as f64;
        let rate = later.ticks.saturating_sub(self.first.ticks) as f64 / elapsed;
        self.ticks_per_millisecond = (rate * 1e6) as u64;

        let setting = std::env::var("LAGGARD_TEST_CLOCK").unwrap_or_default();
        let figures = setting.split_once(',').map(|(a, b)| (a.parse::<f64>(), b.parse::<f64>()));
        if let Some((Ok(seconds), Ok(ppm))) = figures {
            self.identity += &format!("{TEST_MARK}{rank}");
            self.offset = (seconds * 1e9 * f64::from(rank)) as i64;
            self.drift = ppm * 1e-6 * f64::from(rank);
            self.first.wall += self.offset;
        }
    }

    /// The approximate number of ticks in this many microseconds.
    pub fn ticks_in(&self, microseconds: u64) -> u64 {
        microseconds * self.ticks_per_millisecond / 1000
    }

    /// The approximate nanoseconds of these ticks. It is safe in a signal handler.
    pub fn nanos_in(&self, ticks: u64) -> u64 {
        (u128::from(ticks) * 1_000_000).checked_div(self.ticks_per_millisecond.into()).unwrap_or(0)
            as u64
    }

    /// The rate of ticks, to within about a thousandth.
    pub fn ticks_per_nanosecond(&self) -> f64 {
        self.ticks_per_millisecond as f64 / 1e6
    }

    /// Whether a test has given the rank a clock of its own.
    pub fn is_simulated(&self) -> bool {
        self.identity.contains(TEST_MARK)
    }

    /// The present moment for the schedule of windows, with the rate that the whole run so far gives.
    pub fn moment(&self) -> Moment {
        let anchor = true_anchor();
        let shared = meetings::since_shared_moment(steady());
        let elapsed = (anchor.steady - self.first.steady).max(1) as f64;
        let ticks_per_nanosecond = anchor.ticks.saturating_sub(self.first.ticks) as f64 / elapsed;
        Moment { ticks: now(), ticks_per_nanosecond, shared }
    }

    /// The present moment on all three clocks.
    pub fn anchor(&self) -> Anchor {
        let Anchor { ticks, steady, wall } = true_anchor();
        let gained = ((steady - self.first.steady) as f64 * self.drift) as i64;
        Anchor { ticks, steady: steady + gained, wall: wall + self.offset + gained }
    }
}

/// The tightest of a few tries, in case one is interrupted.
fn true_anchor() -> Anchor {
    let tries = std::array::from_fn::<_, 3, _>(|_| {
        let before = now().0;
        let steady = read(libc::CLOCK_MONOTONIC_RAW);
        let wall = read(libc::CLOCK_REALTIME);
        (now().0.wrapping_sub(before), Anchor { ticks: before, steady, wall })
    });
    tries.into_iter().min_by_key(|attempt| attempt.0).expect("there are three").1
}
