//! The totals of a rank's MPI calls.

use laggard_model::{CallTotal, Nanos, RegionId};

use crate::otf2::regions::Region;

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    time: Nanos,
    bytes_sent: u64,
    has_records: bool,
}

/// Indexed by region, and cleared at a cost that depends only on the functions that were called.
pub(in crate::otf2) struct CallTotals {
    totals: Vec<Total>,
    called: Vec<Region>,
}

impl CallTotals {
    pub(in crate::otf2) fn new(regions: usize) -> Self {
        CallTotals { totals: vec![Total::default(); regions], called: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn add_call(&mut self, region: Region, time: Nanos, has_records: bool) {
        let total = &mut self.totals[region.id.index()];
        total.count += 1;
        total.time = total.time.saturating_add(time);
        total.has_records |= has_records;
        if total.count == 1 {
            self.called.push(region);
        }
    }

    #[inline(always)]
    pub(super) fn add_bytes(&mut self, function: Option<RegionId>, bytes: u64) {
        if let Some(function) = function {
            let sum = &mut self.totals[function.index()].bytes_sent;
            *sum = sum.saturating_add(bytes);
        }
    }

    /// Ends a rank. Gives its totals, and the functions that need records and had none.
    pub(in crate::otf2) fn take(&mut self) -> (Vec<CallTotal>, Vec<RegionId>) {
        let mut without_records = Vec::new();
        let total = |Region { id: function, role }: Region| {
            let Total { count, time, bytes_sent, has_records } =
                std::mem::take(&mut self.totals[function.index()]);
            if role.needs_records() && !has_records {
                without_records.push(function);
            }
            CallTotal { function, count, time, bytes_sent }
        };
        (self.called.drain(..).map(total).collect(), without_records)
    }
}
