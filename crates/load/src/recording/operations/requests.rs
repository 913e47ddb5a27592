//! What one rank's request handles stand for.

use laggard_format::Handle;
use rustc_hash::FxHashMap;

use super::At;
use super::ends::{Operation, Started};
use crate::recording::drafts::Spot;

/// Partitioned messages match only each other, so their tags get this bit, which no tag has.
const PARTITIONED: u32 = 1 << 31;

/// What one use of a request handle stands for. A send-receive has two operations.
pub(super) struct Pending {
    pub since: i64,
    /// The call that made it.
    pub call: Spot,
    pub operations: [Option<Started>; 2],
}

#[derive(Default)]
pub(super) struct Requests {
    /// Several requests can be open under one handle: those of finished sends share one.
    pub open: FxHashMap<Handle, Vec<Pending>>,
    pub persistent: FxHashMap<Handle, Operation>,
    /// The calls that made the persistent requests, also those that have no operation.
    pub persistent_calls: FxHashMap<Handle, Spot>,
}

impl Requests {
    #[inline]
    pub fn add(&mut self, request: Handle, operations: [Option<Started>; 2], at: At) {
        let pending = Pending { since: at.leave, call: (at.thread, at.segment), operations };
        self.open.entry(request).or_default().push(pending);
    }

    pub fn persist(
        &mut self,
        request: Handle,
        mut operation: Option<Operation>,
        partitioned: bool,
        at: At,
    ) {
        self.persistent_calls.insert(request, (at.thread, at.segment));
        match &mut operation {
            Some(Operation::Send { envelope, .. }) if partitioned => envelope.tag |= PARTITIONED,
            Some(Operation::Receive { mark, .. }) if partitioned => *mark = PARTITIONED,
            _ => {}
        }
        match operation {
            Some(operation) => self.persistent.insert(request, operation),
            None => self.persistent.remove(&request),
        };
    }

    /// The newest use of a handle from before this call. While the call was returning, another
    /// thread may already have got the handle again.
    #[inline]
    pub fn take(&mut self, request: Handle, at: At) -> [Option<Started>; 2] {
        let open = self.open.get_mut(&request);
        let taken = open.and_then(|open| {
            Some(open.remove(open.iter().rposition(|pending| pending.since <= at.enter)?))
        });
        taken.map_or([None, None], |pending| pending.operations)
    }

    pub fn release(&mut self, request: Handle, at: At) {
        self.persistent.remove(&request);
        self.persistent_calls.remove(&request);
        self.take(request, at);
    }
}
