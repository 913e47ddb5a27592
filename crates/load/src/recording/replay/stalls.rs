//! Describes the calls that a rank's streams end in.

use laggard_model::{PendingOp, StuckCall};

use super::super::ending::RECENT_POLLS;
use super::super::file::Streams;
use super::{Replay, locked};

impl Replay<'_> {
    /// The threads' open calls, and the receives that are posted. It must come before those calls
    /// are closed. `callers` has the streams of each strand.
    pub fn stuck_calls(&mut self, callers: &[&Streams]) -> (Vec<StuckCall>, Vec<PendingOp>) {
        let stuck_calls: Vec<StuckCall> = callers
            .iter()
            .enumerate()
            .filter_map(|(thread, streams)| self.stall(thread, streams))
            .collect();
        if stuck_calls.is_empty() {
            return Default::default();
        }
        let mut posted = self.operations.needs_of_requests(None, &mut self.strands);
        posted.extend(stuck_calls.iter().flat_map(|stall| &stall.needs));
        posted.retain(|need| matches!(need, PendingOp::Receive { .. }));
        (stuck_calls, posted)
    }

    fn stall(&mut self, thread: usize, streams: &Streams) -> Option<StuckCall> {
        let (strand, now) = (&self.strands[thread], self.scale.last_seen());
        let open = strand.open.last().copied();
        let (site, since) = match open {
            Some(open) => (open.site, open.enter),
            None => {
                let (left, site) = strand.lane.last?;
                let is_recent = now - left < self.scale.ticks(RECENT_POLLS);
                (site, strand.lane.spinning_since().filter(|_| is_recent)?)
            }
        };
        let site = &self.sites.all[site.0 as usize];
        let call = locked(&self.tables.tree).tree.name(site.path).to_owned();
        let caller =
            site.stack.clone().frames().into_iter().rfind(|frame| !is_binding(&frame.function));
        let takes_requests = call.starts_with("MPI_Wait") || call.starts_with("MPI_Test");
        let (needs, any) = if takes_requests {
            let is_current = |ticks| open.is_some() && self.scale.since_start(ticks) >= since;
            let awaited = streams.awaited.as_ref().filter(|awaited| is_current(awaited.ticks));
            let handles = awaited.map(|awaited| &awaited.requests[..]);
            let needs = self.operations.needs_of_requests(handles, &mut self.strands);
            (needs, handles.is_none() || call != "MPI_Waitall")
        } else {
            let events = open.map_or(&[][..], |open| &strand.events[open.events..]);
            (self.operations.needs_of_call(events), false)
        };
        let waited = self.scale.nanos((now - since).max(0));
        Some(StuckCall {
            tid: streams.tid,
            call,
            caller,
            waited,
            needs,
            any,
            is_polling: open.is_none(),
        })
    }
}

/// Whether a function is an MPI call, or a language's way into one.
fn is_binding(function: &str) -> bool {
    let name = function.to_ascii_lowercase();
    ["mpi_", "pmpi_", "ompi_"].iter().any(|prefix| name.starts_with(prefix))
}
