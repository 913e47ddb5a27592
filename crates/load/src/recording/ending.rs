//! Works out how far a rank got.

use laggard_format::meta::{Cause, End};
use laggard_model::{Ending, StopCause};

use super::call_stream::POLLS_PERIOD_NANOS;
use super::replay::Replay;
use super::samples::{Sample, SampledStacks};
use super::scale::Ticks;
use crate::lock::locked;

/// How a rank ends, and when. `end` is what the probe wrote of that, and `samples` are those of the
/// `main` thread.
pub(super) fn find(
    end: Option<&End>,
    replay: &mut Replay,
    main: usize,
    samples: &[Sample],
    stacks: &SampledStacks,
) -> (Ending, Ticks) {
    let builder = &replay.builders[main];
    let last_leave = builder.last_leave();
    let time = replay.scale.last_seen().max(last_leave);
    let cause = match end.map(|end| end.cause) {
        Some(Cause::Finalized) => {
            return (Ending::Finished, if builder.is_hidden() { time } else { last_leave });
        }
        Some(Cause::Abort(code)) => StopCause::Abort(code),
        Some(Cause::Exit) => StopCause::Exit,
        Some(Cause::Signal(signal)) => StopCause::Signal(signal),
        None => StopCause::Unknown,
    };

    let last_site = builder.last_call.map(|call| call.site);
    let is_spinning = builder.spinning_since().is_some()
        && time - last_leave < replay.scale.ticks(POLLS_PERIOD_NANOS);
    let inside = (replay.cursors[main].ends_inside)
        .or_else(|| replay.cursors.iter().find_map(|cursor| cursor.ends_inside))
        .or(last_site.filter(|_| is_spinning));
    // While calls were not written, the last one that was says nothing of where the rank is.
    let site = inside.or(last_site.filter(|_| !builder.is_hidden())).map(|id| &replay.sites[id]);

    let final_frames = end.map_or(&[][..], |end| &end.frames);
    let last_sample = samples.iter().max_by_key(|sample| sample.time);
    let stack = if !final_frames.is_empty() {
        let stack = replay.namer.stack(final_frames, u64::MAX);
        // A crash inside the MPI library is shown where it happened.
        if matches!(cause, StopCause::Signal(_)) { stack } else { stack.at_call_site() }.frames()
    } else if let Some(sample) = last_sample
        && inside.is_none()
        && (sample.time > last_leave || site.is_none())
    {
        stacks.stack(sample).frames()
    } else {
        site.map(|site| site.stack.frames()).unwrap_or_default()
    };
    let call = site.map(|site| locked(&replay.shared.tree).tree.region_of(site.path));
    (Ending::Stopped { time, cause, call, in_call: inside.is_some(), stack }, time)
}
