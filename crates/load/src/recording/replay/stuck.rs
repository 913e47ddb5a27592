//! Describes the calls that a rank's streams end in.

use laggard_model::{
    CallPlace, Completes, Frame, LastCalls, MpiClass, PastCollective, PendingOp, StuckCall,
    WindowSync,
};

use super::Replay;
use crate::lock::locked;
use crate::recording::call_stream::{POLLS_PERIOD_NANOS, SiteId};
use crate::recording::operations::RecentCollective;
use crate::recording::sites::Site;

/// How the symbols of MPI's language bindings begin, in lower case.
const BINDING_PREFIXES: [&str; 3] = ["mpi_", "pmpi_", "ompi_"];

impl Replay {
    /// The threads' open calls. It must come before those are closed.
    pub fn stuck_calls(&mut self) -> Vec<StuckCall> {
        (0..self.cursors.len()).filter_map(|thread| self.stuck_call(thread)).collect()
    }

    /// The receives that a rank with these stuck calls has posted and not completed.
    pub fn posted_receives(&mut self, stuck_calls: &[StuckCall]) -> Vec<PendingOp> {
        if stuck_calls.is_empty() {
            return Vec::new();
        }
        let mut posted = self.operations.pending_in_requests(None, &mut self.builders);
        posted.extend(stuck_calls.iter().flat_map(|call| &call.needs));
        posted.retain(|pending| matches!(pending, PendingOp::Receive { .. }));
        posted
    }

    /// What the rank did last. It must come after the open calls are closed, so that it has those.
    pub fn last_calls(&self) -> LastCalls {
        let recent = &self.operations.recent;
        let mut last = LastCalls::default();
        for past in &recent.all {
            let place = self.add_place(past.site, &mut last.places);
            let RecentCollective { comm, number, op, root, .. } = *past;
            last.collectives.push(PastCollective { comm, number, op, root, place });
            if let Some(&origin) = recent.origins.get(&comm)
                && last.origins.iter().all(|&(known, _)| known != comm)
            {
                last.origins.push((comm, self.add_place(origin, &mut last.places)));
            }
        }
        for (lock, site) in self.operations.open_locks() {
            last.locks.push((lock, self.add_place(site, &mut last.places)));
        }
        last
    }

    /// The index of a site's place, which is added if it is new.
    fn add_place(&self, site: SiteId, places: &mut Vec<CallPlace>) -> u32 {
        let site = &self.sites[site];
        let tree = &locked(&self.shared.tree).tree;
        let place = CallPlace {
            call: tree.name(site.path).to_owned(),
            function: tree.mpi_function(site.path),
            caller: caller(site),
        };
        let index = places.iter().position(|known| *known == place).unwrap_or_else(|| {
            places.push(place);
            places.len() - 1
        });
        index as u32
    }

    fn stuck_call(&mut self, thread: usize) -> Option<StuckCall> {
        let cursor = &self.cursors[thread];
        let now = self.scale.last_seen();
        let open = cursor.decoder.open_calls().last();
        let (site, since) = match open {
            Some(call) => (call.site, self.scale.since_start(call.enter)),
            None => {
                let builder = &self.builders[thread];
                let last = builder.last_call?;
                let is_recent = now - last.leave < self.scale.ticks(POLLS_PERIOD_NANOS);
                (last.site, builder.spinning_since().filter(|_| is_recent)?)
            }
        };
        let site = &self.sites[site];
        let tree = &locked(&self.shared.tree).tree;
        let function = tree.mpi_function(site.path);

        let needs;
        let mut any = false;
        if let Some(function) = function.filter(|function| function.completes().is_some()) {
            // The probe notes the requests of a wait that is stuck. Otherwise it may be for any.
            let is_current = |time| open.is_some() && self.scale.since_start(time) >= since;
            let awaited = cursor.awaited.as_ref().filter(|own| is_current(own.ticks));
            let handles = awaited.map(|awaited| &awaited.requests[..]);
            needs = self.operations.pending_in_requests(handles, &mut self.builders);
            any = handles.is_none() || function.class != MpiClass::Wait(Completes::All);
        } else if function.is_some_and(|own| own.class == MpiClass::WindowSync(WindowSync::Test)) {
            needs = self.operations.pending_exposures();
            any = true;
        } else {
            needs = self.operations.pending_in_call(cursor.decoder.events());
        }
        Some(StuckCall {
            tid: cursor.tid,
            call: tree.name(site.path).to_owned(),
            caller: caller(site),
            waited: self.scale.nanos((now - since).max(0)),
            needs,
            any,
            is_polling: open.is_none(),
        })
    }
}

/// The application's frame that makes a call.
fn caller(site: &Site) -> Option<Frame> {
    site.stack.frames().into_iter().rfind(|frame| !is_binding(&frame.function))
}

/// Whether a function is a language's way into MPI. Linked statically, it is in no library of MPI's.
fn is_binding(function: &str) -> bool {
    let name = function.to_ascii_lowercase();
    BINDING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
