//! What one rank's request handles stand for.

use laggard_format::Handle;
use laggard_model::Envelope;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CallContext;
use super::ends::{Both, Requested, Started};
use super::pending::CallRef;
use crate::recording::scale::Ticks;

/// What one use of a request handle stands for.
pub(super) struct RequestUse {
    /// When the call that made it returned.
    pub since: Ticks,
    /// The call that made it.
    pub call: CallRef,
    pub operations: Both<Started>,
}

#[derive(Default)]
pub(super) struct Requests {
    /// Several requests can be open under one handle: those of finished sends share one.
    pub open: FxHashMap<Handle, Vec<RequestUse>>,
    pub persistent: FxHashMap<Handle, Requested>,
    /// The calls that made the persistent requests, also those that have no operation.
    pub persistent_calls: FxHashMap<Handle, CallRef>,
    /// The persistent requests whose datatype has gaps.
    pub with_gaps: FxHashSet<Handle>,
}

impl Requests {
    #[inline(always)]
    pub fn add(&mut self, request: Handle, operations: Both<Started>, call: CallContext) {
        let new_use = RequestUse { since: call.leave, call: call.reference(), operations };
        // Handles come again, and for those this is quicker than an entry.
        match self.open.get_mut(&request) {
            Some(uses) => uses.push(new_use),
            None => _ = self.open.insert(request, vec![new_use]),
        }
    }

    pub fn persist(
        &mut self,
        request: Handle,
        mut operation: Option<Requested>,
        partitioned: bool,
        call: CallContext,
    ) {
        self.persistent_calls.insert(request, call.reference());
        match &mut operation {
            Some(Requested::Send { envelope, .. }) if partitioned => {
                envelope.tag |= Envelope::PARTITIONED
            }
            Some(Requested::Receive { tag_bits, .. }) if partitioned => {
                *tag_bits = Envelope::PARTITIONED
            }
            _ => {}
        }
        match operation {
            Some(operation) => self.persistent.insert(request, operation),
            None => self.persistent.remove(&request),
        };
    }

    /// Handles are reused, so each new persistent request is set either way.
    pub fn set_gaps(&mut self, request: Handle, has_gaps: bool) {
        match has_gaps {
            true => self.with_gaps.insert(request),
            false => self.with_gaps.remove(&request),
        };
    }

    /// The newest use of a handle from before this call. While the call was returning, another
    /// thread may already have got the handle again.
    #[inline(always)]
    pub fn take(&mut self, request: Handle, call: CallContext) -> Both<Started> {
        let Some(uses) = self.open.get_mut(&request) else { return Both::default() };
        let Some(newest) = uses.iter().rposition(|own| own.since <= call.enter) else {
            return Both::default();
        };
        let operations = uses[newest].operations;
        if newest + 1 == uses.len() {
            uses.truncate(newest);
        } else {
            uses.remove(newest);
        }
        operations
    }

    pub fn release(&mut self, request: Handle, call: CallContext) {
        self.persistent.remove(&request);
        self.persistent_calls.remove(&request);
        self.take(request, call);
    }
}
