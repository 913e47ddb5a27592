//! One rank's passes of a round, and how much their timers add to a stretch.
//!
//! Reading the clock takes some tens of nanoseconds, which in shared memory is as long as a layer. There are
//! two ways to tell how much of that is in a stretch, and each errs:
//!
//! - Two marks with nothing between them. That leaves out the hooks, and that the processor overlaps a
//!   reading with the code around it.
//! - Half of what a message takes longer in a pass with two marks than in the same loop with none, since a
//!   stretch has what follows one reading and what precedes the other. But that takes a mark's cost to lie
//!   evenly on both sides of its reading.
//!
//! In a ping-pong the first takes off too much and the second too little, and in a stream it is the other
//! way round. So their mean is taken off.

use serde::{Deserialize, Serialize};

use super::link::Link;
use super::marks;

/// Messages that take longer vary by more than a timer costs, and that cost is a small part of them.
/// It is then taken from the loop alone.
const MAX_IN_PLACE_NS: f64 = 2_000.0;

/// The times for one message.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TimedPass {
    /// From mark to mark, if both were passed.
    pub stretch_ns: Option<f64>,
    /// All of it, with the timers.
    pub whole_ns: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Round {
    /// For each stretch.
    pub passes: Vec<TimedPass>,
    /// A message in the loop of those passes, with no mark armed.
    pub unarmed_ns: f64,
    /// A message in the plain loop.
    pub observed_ns: f64,
    /// Two marks with nothing between them.
    pub timer_ns: f64,
}

impl Round {
    pub fn new(link: &Link, stretches: usize) -> Round {
        Round {
            passes: vec![TimedPass::default(); stretches],
            unarmed_ns: 0.0,
            observed_ns: 0.0,
            timer_ns: marks::timer_ticks() * link.tick_ns,
        }
    }

    /// What the timers added to a pass's stretch, of messages that take about `step_ns`. `in_loop_ns` is
    /// what they would add by their cost in a loop.
    fn timer_cost(&self, pass: usize, step_ns: f64, in_loop_ns: f64) -> f64 {
        let in_place_ns = (self.passes[pass].whole_ns - self.unarmed_ns) / 2.0;
        if step_ns < MAX_IN_PLACE_NS { in_loop_ns.midpoint(in_place_ns) } else { in_loop_ns }
    }

    /// A stretch without its timers, which cannot have added more than all of it.
    pub fn net_ns(&self, pass: usize, step_ns: f64, timed_ns: f64) -> f64 {
        (timed_ns - self.timer_cost(pass, step_ns, self.timer_ns)).max(0.0)
    }

    /// The same for a flight. That is a difference of two stretches, in which their cost in a loop cancels.
    pub fn net_flight_ns(&self, pass: usize, step_ns: f64, timed_ns: f64) -> f64 {
        timed_ns - self.timer_cost(pass, step_ns, 0.0)
    }
}
