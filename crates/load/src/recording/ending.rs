//! Works out how far a rank got.

use laggard_format::meta::Cause;
use laggard_model::{Ending, StopCause};

use super::clocks::Scale;
use super::file::RankFile;
use super::replay::Strand;
use super::sites::Site;
use super::stacks::{Namer, Stack};
use super::{Tables, locked};

/// A run of polls is written this often, in nanoseconds, so a thread that still spins has one as
/// recent.
pub(super) const RECENT_POLLS: u64 = 500_000_000;

/// How a rank ends, and when. `last_sample` is the main thread's.
pub(super) fn describe(
    file: &RankFile,
    scale: Scale,
    namer: &mut Namer,
    tables: &Tables,
    (strands, main): (&[Strand], usize),
    sites: &[Site],
    last_sample: Option<(i64, Stack)>,
) -> (Ending, i64) {
    let lane = &strands[main].lane;
    let (left, last_site) = lane.last.unzip();
    let (left, time) = (left.unwrap_or(0), scale.last_seen().max(left.unwrap_or(0)));
    let cause = match file.end.as_ref().map(|end| end.cause) {
        Some(Cause::Finalized) => {
            return (Ending::Finished, if lane.is_hidden() { time } else { left });
        }
        Some(Cause::Abort(code)) => StopCause::Abort(code),
        Some(Cause::Exit) => StopCause::Exit,
        Some(Cause::Signal(signal)) => StopCause::Signal(signal),
        None => StopCause::Unknown,
    };
    let spinning =
        last_site.filter(|_| lane.is_spinning() && time - left < scale.ticks(RECENT_POLLS));
    let inside = strands[main]
        .blocked_at
        .or_else(|| strands.iter().find_map(|strand| strand.blocked_at))
        .or(spinning);
    // While calls were not written, the last one that was says nothing of where the rank is.
    let site =
        inside.or(last_site.filter(|_| !lane.is_hidden())).map(|site| &sites[site.0 as usize]);

    let frames = file.end.as_ref().map(|end| &end.frames[..]).filter(|frames| !frames.is_empty());
    let stack = match (frames, cause) {
        (Some(frames), StopCause::Signal(_)) => Some(namer.stack(frames, u64::MAX)),
        (Some(frames), _) => Some(namer.stack(frames, u64::MAX).at_call_site()),
        (None, _) => match last_sample
            .filter(|(sampled, _)| inside.is_none() && (*sampled > left || site.is_none()))
        {
            Some((_, stack)) => Some(stack),
            None => site.map(|site| site.stack.clone()),
        },
    };
    let call = site.map(|site| locked(&tables.tree).tree.region_of(site.path));
    let stack = stack.unwrap_or_default().frames();
    (Ending::Stopped { time, cause, call, in_call: inside.is_some(), stack }, time)
}
