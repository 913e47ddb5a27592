//! The range of a prediction.
//!
//! A recording leaves things open: the bandwidth may be hidden, or the model may not explain all of a
//! call's time. Each such *cause* gets a replay of its own in which it goes the other way. The range covers
//! them all, with a margin for what differs from one run of a job to the next. A cause that moves the result
//! noticeably also gets a notice.

use laggard_analysis::seconds;
use laggard_model::Nanos;
use schemars::JsonSchema;
use serde::Serialize;

use crate::bandwidth::Doubt;
use crate::graph::{Graph, Hop, PacketKind};
use crate::network::NetworkModel;
use crate::notice::Notice;
use crate::replay::Replay;
use crate::tcp::FIRST_WINDOW_BYTES;
use crate::timing::{Calibration, Changes};

/// Runs of one job on a quiet machine differ by about this share.
const RUN_TO_RUN_SHARE: f64 = 0.015;
/// The share of the difference that a replay is usually right to: for the network, where the fit of the
/// bandwidth and the protocol's details limit it, and for the work, where the samples do.
const NETWORK_ERROR_SHARE: f64 = 0.03;
const WORK_ERROR_SHARE: f64 = 0.1;
/// Until it has a connection, Open MPI looks for one only this often: `mpi_event_tick_rate`.
const CONNECTION_TICK_NANOS: f64 = 10e6;
/// A first contact may also have to ask for the peer's address, there and back.
const ADDRESS_TRIPS: f64 = 2.0;
/// A queue may drop frames once it is this long, the target of Linux's CoDel, and this many times as long
/// as it ever was in the recording.
const MIN_LOSSY_QUEUE_NANOS: Nanos = 5_000_000;
const MIN_LOSSY_QUEUE_GROWTH: Nanos = 2;
/// A cause gets a notice if it moves the result by this share.
const MIN_NOTICED_SHARE: f64 = 0.05;

/// The run times that the recording allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct PredictedRange {
    /// The shortest.
    pub low_seconds: f64,
    /// The longest.
    pub high_seconds: f64,
}

/// A prediction in nanoseconds.
pub(crate) struct Estimate {
    pub time: f64,
    /// What else the replays gave, each with its cause.
    others: Vec<(f64, Option<Notice>)>,
    margin: f64,
}

impl Estimate {
    pub fn range(&self) -> PredictedRange {
        let times = || self.others.iter().map(|&(time, _)| time);
        PredictedRange {
            low_seconds: seconds((times().fold(self.time, f64::min) - self.margin).max(0.0)),
            high_seconds: seconds(times().fold(self.time, f64::max) + self.margin),
        }
    }

    /// Adds the causes that matter, unless they are there.
    pub fn add_notices(&self, notices: &mut Vec<Notice>) {
        for (time, cause) in &self.others {
            let matters = (time - self.time).abs() > MIN_NOTICED_SHARE * self.time;
            if let Some(cause) = cause.as_ref().filter(|cause| matters && !notices.contains(cause))
            {
                notices.push(cause.clone());
            }
        }
    }
}

impl Replay<'_> {
    /// `change_network` makes the changed network of any recorded one, where it can.
    pub(crate) fn estimate(
        &self,
        changes: &Changes,
        change_network: impl Fn(&NetworkModel) -> Option<NetworkModel>,
    ) -> Estimate {
        let recorded = self.span.length() as f64;
        let outcome = changes.outcome(&self.graph, &self.calibration);
        let time = self.length(outcome.ends) as f64;
        let mut estimate = Estimate { time, others: vec![(time, None)], margin: 0.0 };
        if !changes.is_ideal && changes.network != self.fit.network {
            if self.graph.hops.iter().any(|hop| f64::from(hop.bytes()) > FIRST_WINDOW_BYTES) {
                self.vary_transfers(changes, outcome.longest_merge_queue, &mut estimate);
            }
            for network in &self.fit.alternatives {
                let Some(changed) = change_network(network) else { continue };
                let changes = Changes { network: changed, ..changes.clone() };
                let time = self.time_with(&changes, &Calibration::new(&self.graph, network));
                estimate.others.push((time, Some(self.notice_of_doubt())));
            }
            if self.protocol.is_tcp {
                let address = ADDRESS_TRIPS * changes.network.latency as f64;
                estimate.margin += CONNECTION_TICK_NANOS + address;
            }
        }
        let difference = (estimate.time - recorded).abs();
        let share = if changes.work.is_some() { WORK_ERROR_SHARE } else { NETWORK_ERROR_SHARE };
        if difference > 0.0 || estimate.margin > 0.0 {
            estimate.margin += share * difference + RUN_TO_RUN_SHARE * estimate.time;
        }
        estimate
    }

    fn time_with(&self, changes: &Changes, calibration: &Calibration) -> f64 {
        self.length(changes.replay(&self.graph, calibration)) as f64
    }

    fn notice_of_doubt(&self) -> Notice {
        match self.fit.doubt {
            Some(Doubt::Hidden) => Notice::BandwidthUnknown,
            Some(Doubt::Shaped) => Notice::ShapedLink,
            None => Notice::OneMessageSize,
        }
    }

    /// What large messages may do otherwise than the replay has it.
    ///
    /// The residuals of such a message tell how its transfer went that time, and may not hold on another
    /// network. So the run is also replayed without them, and with windows that take their own course.
    fn vary_transfers(&self, changes: &Changes, merge_queue: Nanos, estimate: &mut Estimate) {
        let free = |network: &NetworkModel| NetworkModel { uses_hystart: true, ..network.clone() };
        let model = Calibration::new(&self.graph, &free(&self.fit.network));
        let model = model.without_transfers(&self.graph);
        let changes = Changes { network: free(&changes.network), ..changes.clone() };
        let before = self.time_with(&Changes::none(&model), &model);
        let after = self.time_with(&changes, &model);

        // What the model leaves unexplained stays through a small change, and fades with a larger one.
        let unexplained = self.span.length() as f64 - before;
        let faded = (unexplained.abs() - (after - before).abs() / 2.0).max(0.0);
        let modelled = after + faded.copysign(unexplained);
        estimate.others.push((modelled, Some(Notice::UnexplainedTransfers)));
        if changes.network.goes_by_frames {
            // Only frame by frame is the model as good a guide as the recording.
            estimate.time = estimate.time.midpoint(modelled);
        }
        // It may also be time on the links, and change as that does.
        let growth = changes.network.slowest_per_byte() / self.fit.network.slowest_per_byte();
        if growth.is_finite() && growth != 1.0 && unexplained > 0.0 {
            estimate
                .others
                .push((after + growth * unexplained, Some(Notice::UnexplainedTransfers)));
        }

        let recorded_queue = self.calibration.longest_merge_queue;
        let may_lose =
            merge_queue > MIN_LOSSY_QUEUE_NANOS.max(MIN_LOSSY_QUEUE_GROWTH * recorded_queue);
        if self.protocol.is_tcp && (may_lose || has_crossing_data(&self.graph)) {
            // Either leaves a link idle for up to half of the time, as if it had only one direction.
            let network = NetworkModel { is_half_duplex: true, ..changes.network.clone() };
            let time = self.time_with(&Changes { network, ..changes }, &model);
            let cause = if may_lose { Notice::LongQueues } else { Notice::CrossingMessages };
            estimate.others.push((time.max(estimate.time), Some(cause)));
        }
    }
}

/// Whether some route and its way back both carry data after a handshake.
fn has_crossing_data(graph: &Graph) -> bool {
    let mut is_used = vec![false; graph.routes.len()];
    for hop in &graph.hops {
        if let Hop::Flight { route, kind: PacketKind::Data, .. } = *hop {
            is_used[route as usize] = true;
        }
    }
    is_used.chunks(2).any(|both| both == [true; 2])
}
