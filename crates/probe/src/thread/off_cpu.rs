//! Measures how much of a gap between calls a thread spent off its CPU, and why.
//!
//! The thread's CPU clock is read after every long gap and every long call. Only short ones lie
//! between two readings, and those cannot hide a sleep, so what is missing belongs to the long one.

use laggard_format::event::{Event, Mode};
use laggard_host::Machine;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::{clock, sys};

use super::Thread;

/// Less than this is an interrupt, or noise.
const MIN_OFF_NANOSECONDS: u64 = 20_000;

/// A thread's counters at the last reading.
pub struct OffCpu {
    /// The steady clock less the thread's CPU clock.
    missing: i64,
    yields: i64,
    run_queue: Option<u64>,
}

/// Nanoseconds off the CPU, by their cause.
struct Absence {
    blocked: u64,
    preempted: u64,
}

impl OffCpu {
    pub fn new(machine: &Machine, tid: u32) -> OffCpu {
        let run_queue = machine.run_queue_wait(tid);
        OffCpu { yields: sys::voluntary_switches(), run_queue, missing: clock::off_cpu() }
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
    #[cold]
    pub(super) fn after_long_gap(&mut self) {
        if self.mode == Mode::Totals {
            return;
        }
        let off = self.off_cpu.read(&self.recorder.machine, self.followed.tid);
        if let Some(Absence { blocked, preempted }) =
            off.filter(|_| self.mode == Mode::Detail && self.outer.is_empty())
        {
            self.stream.event(Event::OffCpu { blocked, preempted });
            if self.followed.note_blocked(blocked) {
                self.recorder.bell.ring();
            }
        }
    }

    #[cold]
    pub(super) fn after_long_call(&mut self) {
        if self.mode != Mode::Totals {
            self.off_cpu.read(&self.recorder.machine, self.followed.tid);
        }
    }
}
