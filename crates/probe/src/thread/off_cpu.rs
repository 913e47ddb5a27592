//! Measures how much of a gap between calls a thread spent off its CPU, and why.
//!
//! The thread's CPU clock is read after long gaps and long calls. Only short ones, and some of their
//! [usual length](UsualLengths), lie between two readings. So what is missing belongs to the last one.

use laggard_format::Ticks;
use laggard_format::event::{Event, Mode};
use laggard_host::Machine;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::usual_lengths::UsualLengths;
use laggard_probe_core::{clock, sys};

use super::Thread;
use crate::recorder::Recorder;

/// Less than this is an interrupt, or noise.
const MIN_OFF_NANOSECONDS: u64 = 20_000;

/// A thread's counters at the last reading.
pub struct OffCpu {
    /// The steady clock less the thread's CPU clock.
    missing: i64,
    yields: i64,
    run_queue: Option<u64>,
    /// Each site has two places: the gap before it, and its call.
    usual: UsualLengths,
}

/// Nanoseconds off the CPU, by their cause.
struct Absence {
    blocked: u64,
    preempted: u64,
}

impl OffCpu {
    pub fn new(recorder: &Recorder, tid: u32) -> OffCpu {
        OffCpu {
            usual: UsualLengths::new(recorder.clock.ticks_in(1000)),
            run_queue: recorder.machine.run_queue_wait(tid),
            yields: sys::voluntary_switches(),
            missing: clock::off_cpu(),
        }
    }

    /// The time off the CPU since the last reading, if it is worth a record.
    fn read(&mut self, machine: &Machine, tid: u32) -> Option<Absence> {
        let before = std::mem::replace(&mut self.missing, clock::off_cpu());
        let off =
            u64::try_from(self.missing - before).ok().filter(|&off| off >= MIN_OFF_NANOSECONDS)?;
        shielded(|| self.divide(off, machine.run_queue_wait(tid)))
    }

    fn divide(&mut self, off: u64, run_queue: Option<u64>) -> Absence {
        let yields = sys::voluntary_switches();
        let has_blocked = std::mem::replace(&mut self.yields, yields) != yields;
        let waited = std::mem::replace(&mut self.run_queue, run_queue).zip(run_queue);
        // Without a voluntary switch it is all the doing of other threads, or of a hypervisor.
        let preempted = match has_blocked {
            true => waited.map_or(0, |(before, now)| now.saturating_sub(before).min(off)),
            false => off,
        };
        Absence { blocked: off - preempted, preempted }
    }
}

impl Thread {
    /// A call at `site` is about to be `entered`. Gives the time at which it then is.
    #[cold]
    pub(super) fn after_long_gap(
        &mut self,
        site: u32,
        entered: Ticks,
        follows_polls: bool,
    ) -> Ticks {
        let length = entered.0.saturating_sub(self.left.0);
        // A summary needs it only to tell a thread that sleeps between its polls from one that works.
        let is_needed = self.mode != Mode::Counted || follows_polls;
        if !is_needed || !self.off_cpu.usual.wants_reading(2 * site, length) {
            return entered;
        }
        let off = self.off_cpu.read(&self.recorder.machine, self.followed.tid);
        self.off_cpu.usual.add_reading(2 * site, length, off.is_some());
        if let Some(Absence { blocked, preempted }) = off.filter(|_| self.outer.is_empty()) {
            self.stream.event(Event::OffCpu { blocked, preempted });
            if self.mode == Mode::Detail && self.followed.note_blocked(blocked) {
                self.recorder.bell.ring();
            }
        }
        self.book_own_time(entered)
    }

    #[cold]
    pub(super) fn after_long_call(&mut self, site: u32, length: u64) {
        if self.mode != Mode::Counted && self.off_cpu.usual.wants_reading(2 * site + 1, length) {
            let began = clock::now();
            let off = self.off_cpu.read(&self.recorder.machine, self.followed.tid);
            self.off_cpu.usual.add_reading(2 * site + 1, length, off.is_some());
            self.book_own_time(began);
        }
    }
}
