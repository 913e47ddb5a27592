//! Follows what one thread's stream says of the probe's own time. All of that lies in the gaps.

use laggard_format::event::Event;

/// In ticks.
#[derive(Default)]
pub(in crate::recording) struct ProbeTime {
    per_call: f64,
    /// What the present gap has beside the cost of one call.
    extra: f64,
    /// All of it among the calls that were only counted.
    pub while_counting: f64,
}

impl ProbeTime {
    /// Takes in an event between calls.
    #[inline]
    pub fn note(&mut self, event: Event) {
        match event {
            Event::CallCost { milliticks } => self.per_call = milliticks as f64 / 1000.0,
            Event::ProbeTime { ticks } => self.extra += ticks as f64,
            Event::Counted { probe, .. } => self.while_counting += probe as f64,
            _ => {}
        }
    }

    /// The present gap has the cost of this many more calls: polls that were folded into one.
    pub fn add_calls(&mut self, calls: u64) {
        self.extra += calls as f64 * self.per_call;
    }

    /// Forgets the present gap's, which is a part of a spin.
    pub fn skip(&mut self) {
        self.extra = 0.0;
    }

    /// Ends the present gap, and gives its part. What was timed may have been preempted, so no more than
    /// the `busy` ticks count.
    #[inline]
    pub(super) fn take(&mut self, busy: f64) -> f64 {
        self.per_call + std::mem::take(&mut self.extra).min(busy)
    }
}
