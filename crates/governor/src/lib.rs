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

/// How often a busy connection is observed, in the mean.
const TICK: Duration = Duration::from_millis(5);
/// How often all connections are.
const DOZE: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
struct Moment {
    instant: Instant,
    /// The wall clock, in seconds.
    clock: f64,
}

/// What a limit did between two observations.
#[derive(Clone, Copy, Default)]
struct Period {
    is_limited: bool,
    /// The share of the time that the sender would have saved at its reference rate. Single periods
    /// scatter to both sides of 0.
    held: f64,
}

impl Period {
    fn under(control: &Control, seen: &Observation) -> Period {
        let Some(reference) = control.reference() else { return Period::default() };
        let held = 1.0 - seen.bytes / (reference * seen.seconds.max(1e-6));
        Period { is_limited: true, held: if seen.is_busy { held } else { 0.0 } }
    }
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
    last: Instant,
    /// When the idle connections are next read.
    round_due: Instant,
    /// The spacer's time of holding at the last turn.
    held: u64,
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
        let ports = machine.and_then(|machine| Ports::new(machine, sensitivity, now));
        let (flows, account, last, round_due) = (Vec::new(), Account::default(), now, now);
        let (held, turns) = (0, 0);
        Governor {
            sensitivity,
            paces_sockets,
            spacer,
            flows,
            ports,
            last,
            round_due,
            held,
            turns,
            account,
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
        let seconds = (now.instant - std::mem::replace(&mut self.last, now.instant)).as_secs_f64();
        let was_spaced = std::mem::replace(&mut self.held, self.spacer.held()) != self.held
            || self.spacer.wait(nanoseconds).is_some();

        let (is_round, mut limited, mut held) = (now.instant >= self.round_due, 0.0, 0.0);
        self.flows.retain_mut(|flow| {
            if !is_round && !flow.control.is_active() {
                return true;
            }
            let Some(period) = flow.turn(now, was_spaced) else { return false };
            if period.is_limited && flow.is_paced {
                (limited, held) = (limited + 1.0, held + period.held);
            }
            true
        });
        if is_round {
            // However many connections there are, reading them takes a small share of a CPU.
            self.round_due = now.instant + (200 * now.instant.elapsed()).clamp(DOZE, 10 * DOZE);
        }
        if let Some(ports) = self.ports.as_mut().filter(|ports| ports.due <= now.instant) {
            ports.turn(now, self.spacer.sent());
        }
        self.account.paced += seconds * held / f64::max(limited, 1.0);
        if limited > 0.0 || self.spacer.is_limited() {
            self.account.limited += seconds;
        }
        self.space(nanoseconds);
        self.pause()
    }

    fn space(&self, nanoseconds: u64) {
        let unpaced = || self.flows.iter().filter(|flow| !flow.is_paced);
        let of_flows = unpaced().filter_map(|flow| flow.control.limit()).reduce(|a, b| a + b);
        let of_ports = self.ports.as_ref().and_then(|ports| ports.control.limit());
        self.spacer.set_limit(of_flows.into_iter().chain(of_ports).reduce(f64::min));
        if of_flows.is_some() {
            self.spacer.owe(unpaced().map(Flow::unsent).sum(), nanoseconds);
        }
    }

    fn pause(&mut self) -> Option<Duration> {
        // An uneven beat cannot fall in step with a job's own.
        self.turns = self.turns.wrapping_add(1);
        let tick = TICK.mul_f64(0.8 + 0.4 * (f64::from(self.turns) * 0.618_034).fract());
        let is_active = self.flows.iter().any(|flow| flow.control.is_active());
        let dues = [
            is_active.then(|| self.last + tick),
            (!is_active && !self.flows.is_empty()).then_some(self.round_due),
            self.ports.as_ref().map(|ports| ports.due),
        ];
        Some(dues.into_iter().flatten().min()?.saturating_duration_since(Instant::now()))
    }
}

impl Drop for Governor<'_> {
    fn drop(&mut self) {
        self.spacer.set_limit(None);
    }
}
