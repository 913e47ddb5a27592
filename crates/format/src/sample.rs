//! A thread's stream of stack samples. Each holds only the frames that the one before lacks.

use crate::team::Moment;
use crate::wire::{self, Field, FixedSink, Sink, StreamState, codes};
use crate::{Malformed, Ticks};

/// The most frames that a stack holds. The outer frames of a deeper one are dropped.
pub const MAX_FRAMES: usize = 256;
/// A power of two that any one sample fits in.
pub const MAX_SAMPLE_BYTES: usize = 4096;
/// Set in the number that holds a sample's weight, above the weight's own bits.
const PAGE_FAULT_FLAG: u64 = 1 << 33;
/// Its bits from this one on hold the sample's [`Moment`]. Earlier readers pass over them too.
const MOMENT_SHIFT: u32 = 34;

/// The most bytes that a sample with this many frames takes: ten for each of its numbers.
pub fn max_sample_bytes(frames: usize) -> usize {
    10 * (5 + frames)
}

codes! {
    /// What the thread was doing when it was sampled.
    State {
        /// Running the application's code.
        0 => User,
        /// Running in the kernel, as for a system call.
        1 => Kernel,
        /// Blocked in a sleep.
        2 => Sleeping,
        /// Blocked in reading, writing or syncing a file or socket.
        3 => InputOutput,
        /// Blocked on a lock, or waiting for another thread.
        4 => Lock,
        /// Blocked in some other way.
        5 => Blocked,
        /// Ready to run, while something else had the CPU. Only start-up and shutdown have it.
        6 => Preempted,
        /// Running in the kernel for a page fault. It is written as `Kernel` with a flag, which
        /// earlier readers pass over.
        7 => PageFault,
    }
}

/// One look at a thread's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample<'a> {
    /// When it was taken.
    pub time: Ticks,
    /// What the thread was doing.
    pub state: State,
    /// The microseconds that it stands for.
    pub weight: u32,
    /// Whether the stack reaches the thread's first frame.
    pub whole: bool,
    /// Addresses inside the running and the calling instructions, innermost first.
    pub frames: &'a [u64],
    /// What its team was doing, if it has been in a parallel region.
    pub moment: Option<Moment>,
}

/// One end of a stream. It never allocates, so a signal handler may encode.
#[derive(Clone, Debug)]
pub struct Codec {
    context: StreamState,
    /// The previous stack fills the end, so that outer frames keep their places.
    frames: [u64; MAX_FRAMES],
    depth: usize,
}

impl Default for Codec {
    fn default() -> Self {
        Codec { context: StreamState::default(), frames: [0; MAX_FRAMES], depth: 0 }
    }
}

impl Codec {
    /// Encodes a sample and returns its length.
    pub fn put(&mut self, sample: Sample, bytes: &mut [u8; MAX_SAMPLE_BYTES]) -> usize {
        let frames = &sample.frames[..sample.frames.len().min(MAX_FRAMES)];
        let previous = self.frames.iter().rev().take(self.depth);
        let kept = frames.iter().rev().zip(previous).take_while(|(a, b)| a == b).count();
        let mut out = FixedSink { bytes, length: 0 };
        sample.time.put(&mut self.context, &mut out);
        let (state, flag) = match sample.state {
            State::PageFault => (State::Kernel, PAGE_FAULT_FLAG),
            other => (other, 0),
        };
        state.put(&mut self.context, &mut out);
        let moment = u64::from(sample.moment.map_or(0, Moment::pack)) << MOMENT_SHIFT;
        out.varint(moment | flag | u64::from(sample.weight) << 1 | u64::from(sample.whole));
        out.varint(kept as u64);
        out.varint((frames.len() - kept) as u64);
        for (known, &frame) in self.frames.iter_mut().rev().zip(frames.iter().rev()).skip(kept) {
            out.varint(wire::zigzag(frame.wrapping_sub(*known) as i64));
            *known = frame;
        }
        self.depth = frames.len();
        out.length
    }

    /// Decodes the sample at the front of `input` and moves past it.
    pub fn get(&mut self, input: &mut &[u8]) -> Result<Sample<'_>, Malformed> {
        let time = Ticks::get(&mut self.context, input)?;
        let state = State::get(&mut self.context, input)?;
        let weight = wire::varint(input)?;
        let state = if weight & PAGE_FAULT_FLAG == 0 { state } else { State::PageFault };
        let kept = u32::get(&mut self.context, input)? as usize;
        let added = u32::get(&mut self.context, input)? as usize;
        if kept > self.depth || kept + added > MAX_FRAMES {
            return Err(Malformed);
        }
        for known in self.frames.iter_mut().rev().skip(kept).take(added) {
            *known = known.wrapping_add_signed(wire::unzigzag(wire::varint(input)?));
        }
        self.depth = kept + added;
        let frames = &self.frames[MAX_FRAMES - self.depth..];
        let moment = Moment::unpack((weight >> MOMENT_SHIFT) as u32);
        let whole = weight & 1 == 1;
        Ok(Sample { time, state, weight: (weight >> 1) as u32, whole, frames, moment })
    }
}
