//! Limits a rank's sending while its network is congested, the less the more sensitive its job is.
//!
//! A [`Governor`] runs the [law](Control) on each of the MPI library's TCP connections, and once on
//! the node's InfiniBand ports. The kernel keeps a connection to its limit; all other limits are
//! kept by the [`Spacer`], which the rank's sends must ask. `docs/governor.md` has the method.

mod flow;
mod law;
mod ports;
mod spacer;

use std::time::{Duration, Instant, UNIX_EPOCH};

use laggard_host::{Machine, Socket};

use flow::Flow;
pub use law::{Control, Fabric, Observation};
use ports::Ports;
pub use spacer::Spacer;

/// The mean time between readings of a busy connection: a few round trips of a congested link.
const BUSY_PERIOD: Duration = Duration::from_millis(5);
/// That period varies by up to this share, so that it cannot fall in step with the job's own.
const BUSY_PERIOD_JITTER: f64 = 0.2;
/// Multiples of this, modulo 1, never repeat and spread evenly.
const GOLDEN_RATIO_FRACTION: f64 = 0.618_034;
/// The time between readings of all connections is this many times as long as reading them took, within
/// these bounds. So they take a small share of a CPU, however many there are.
const FULL_PERIOD_PER_READING_TIME: u32 = 200;
const MIN_FULL_PERIOD: Duration = Duration::from_millis(25);
const MAX_FULL_PERIOD: Duration = Duration::from_millis(250);

/// One time, on both clocks.
#[derive(Clone, Copy)]
struct Moment {
    instant: Instant,
    /// The wall clock, in seconds.
    clock: f64,
}

/// What a governor has done so far, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Account {
    /// The time in which any limit was set.
    pub limited: f64,
    /// The time that paced connections would have saved at the rates that they reach unpaced.
    pub paced: f64,
}

/// One rank's governor. Dropping it lifts all limits.
pub struct Governor<'a> {
    sensitivity: f64,
    paces_sockets: bool,
    spacer: &'a Spacer,
    flows: Vec<Flow>,
    ports: Option<Ports>,
    last_turn: Instant,
    /// When the idle connections are next read too.
    full_reading_due: Instant,
    /// What [`Spacer::held`] was at the last turn.
    last_held: u64,
    turns: u32,
    account: Account,
}

impl<'a> Governor<'a> {
    /// A governor that watches the ports of `machine`, if one is given, and no connection yet.
    pub fn new(
        sensitivity: f64,
        paces_sockets: bool,
        machine: Option<Machine>,
        spacer: &'a Spacer,
    ) -> Governor<'a> {
        let now = Instant::now();
        Governor {
            sensitivity,
            paces_sockets,
            spacer,
            flows: Vec::new(),
            ports: machine.and_then(|machine| Ports::new(machine, sensitivity, now)),
            last_turn: now,
            full_reading_due: now,
            last_held: 0,
            turns: 0,
            account: Account::default(),
        }
    }

    /// Governs one more connection, until it is closed.
    pub fn add(&mut self, socket: Socket) {
        self.flows.push(Flow::new(socket, self.sensitivity, self.paces_sockets));
    }

    /// Whether the rank's sends must from now on go through the spacer.
    pub fn needs_spacing(&self) -> bool {
        self.ports.as_ref().is_some_and(|ports| ports.has_stalled)
            || self.flows.iter().any(|flow| !flow.is_paced)
    }

    /// What it has done so far.
    pub fn account(&self) -> Account {
        Account { paced: self.account.paced.max(0.0), ..self.account }
    }

    /// Observes and acts, at `nanoseconds` on the spacer's clock. Gives the time until the next
    /// turn, or `None` while there is nothing to watch.
    pub fn turn(&mut self, nanoseconds: u64) -> Option<Duration> {
        let clock = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let now = Moment { instant: Instant::now(), clock };
        let seconds = (now.instant - self.last_turn).as_secs_f64();
        self.last_turn = now.instant;
        let held = self.spacer.held();
        let was_spaced = held != self.last_held || self.spacer.wait(nanoseconds).is_some();
        self.last_held = held;

        let lost_share = self.turn_flows(now, was_spaced);
        if let Some(ports) = self.ports.as_mut().filter(|ports| ports.due <= now.instant) {
            ports.turn(now, self.spacer.sent());
        }
        self.account.paced += seconds * lost_share.unwrap_or(0.0);
        if lost_share.is_some() || self.spacer.is_limited() {
            self.account.limited += seconds;
        }
        self.update_spacer(nanoseconds);
        self.time_until_next_turn()
    }

    /// Runs the law on the connections that are due, and forgets closed ones. If the kernel held any
    /// to a limit, it returns the mean share of the time that those lost by it.
    fn turn_flows(&mut self, now: Moment, was_spaced: bool) -> Option<f64> {
        let reads_all = now.instant >= self.full_reading_due;
        let mut paced_flows = 0;
        let mut lost_shares = 0.0;
        self.flows.retain_mut(|flow| {
            if !reads_all && !flow.control.is_active() {
                return true;
            }
            let Some(effect) = flow.turn(now, was_spaced) else { return false };
            if effect.is_limited && flow.is_paced {
                paced_flows += 1;
                lost_shares += effect.lost_share;
            }
            true
        });
        if reads_all {
            let period = FULL_PERIOD_PER_READING_TIME * now.instant.elapsed();
            self.full_reading_due = now.instant + period.clamp(MIN_FULL_PERIOD, MAX_FULL_PERIOD);
        }
        (paced_flows > 0).then(|| lost_shares / f64::from(paced_flows))
    }

    /// Gives the spacer the lower of two limits: that of the ports, and the sum over the connections
    /// that the kernel does not pace.
    fn update_spacer(&self, nanoseconds: u64) {
        let unpaced = self.flows.iter().filter(|flow| !flow.is_paced);
        let of_flows = unpaced.clone().filter_map(|flow| flow.control.limit()).reduce(|a, b| a + b);
        let of_ports = self.ports.as_ref().and_then(|ports| ports.control.limit());
        self.spacer.set_limit(of_flows.into_iter().chain(of_ports).reduce(f64::min));
        if of_flows.is_some() {
            self.spacer.owe(unpaced.map(Flow::unsent).sum(), nanoseconds);
        }
    }

    fn time_until_next_turn(&mut self) -> Option<Duration> {
        self.turns = self.turns.wrapping_add(1);
        let flows_due = if self.flows.iter().any(|flow| flow.control.is_active()) {
            let jitter = 2.0 * (f64::from(self.turns) * GOLDEN_RATIO_FRACTION).fract() - 1.0;
            Some(self.last_turn + BUSY_PERIOD.mul_f64(1.0 + BUSY_PERIOD_JITTER * jitter))
        } else {
            (!self.flows.is_empty()).then_some(self.full_reading_due)
        };
        let ports_due = self.ports.as_ref().map(|ports| ports.due);
        let due = flows_due.into_iter().chain(ports_due).min()?;
        Some(due.saturating_duration_since(Instant::now()))
    }
}

impl Drop for Governor<'_> {
    fn drop(&mut self) {
        self.spacer.set_limit(None);
    }
}
