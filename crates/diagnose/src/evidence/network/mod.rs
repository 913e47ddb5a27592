//! What the ranks saw of the network.

pub(crate) mod connections;
pub(crate) mod settings;

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_analysis::Slice;
use laggard_analysis::sample::starting_in;
use laggard_model::resources::Resources;
use laggard_model::{CollectiveOp, Run, Timeline};
use laggard_workers::Workers;

use crate::Notice;

/// No idle network inside a cluster has a longer round trip.
pub(crate) const MAX_IDLE_ROUND_TRIP_SECONDS: f64 = 1e-3;

/// Whether any of these ranks read its connections or its node's ports.
pub(crate) fn has_signals(run: &Run) -> bool {
    run.resources.iter().any(|rank| !rank.signals.is_empty())
}

/// A notice, if the stall counter of any port had stopped by the end of the run.
pub(crate) fn stopped_counters(run: &Run) -> Option<Notice> {
    let mut stopped = run.resources.iter().filter_map(|rank| {
        let port = rank.signals.iter().find_map(|signals| signals.stopped_ports.first())?;
        Some((rank.host.clone(), port.clone()))
    });
    let (host, port) = stopped.next()?;
    Some(Notice::StallCounterStopped { host, port, other_hosts: stopped.count() })
}

/// The most [`crossings`] of any thread, if there are signals to weigh them against. This is
/// collective.
pub(crate) fn most_crossings(slice: Slice, workers: &Workers) -> f64 {
    let run = slice.run;
    let mut most = 0;
    if workers.any(has_signals(run)) {
        for (index, process) in run.processes.iter().enumerate() {
            for (thread, timeline) in process.threads.iter().enumerate() {
                most = most.max(crossings(run, timeline, &slice.counted(index, thread)));
            }
        }
    }
    workers.all_gather(most as f64).into_iter().fold(0.0, f64::max)
}

/// How often a thread waited for a message to cross the network, at most: once for each call that
/// completes receives, and log₂(members) times for each collective.
fn crossings(run: &Run, thread: &Timeline, counted: &Range<u32>) -> usize {
    let receives = &thread.receives[starting_in(&thread.receives, |own| own.start, counted)];
    let collectives =
        &thread.collectives[starting_in(&thread.collectives, |own| own.start, counted)];
    let mut crossings = receives.chunk_by(|a, b| a.completion == b.completion).count();
    for collective in collectives.iter().filter(|own| own.op != CollectiveOp::Init) {
        let communicator = run.communicators.get(collective.comm.index());
        let members = communicator.map_or(0, |communicator| communicator.members.len());
        crossings += members.next_power_of_two().ilog2() as usize;
    }
    crossings
}

/// A port of a fast network that had data and could not send it.
pub(crate) struct StalledPort<'a> {
    pub host: &'a str,
    pub name: &'a str,
    pub seconds: f64,
}

/// The port of a rank's node that was stalled longest.
pub(crate) fn most_stalled_port(rank: &Resources) -> Option<StalledPort<'_>> {
    let mut last_micros = BTreeMap::<&str, u64>::new();
    let mut stalled = BTreeMap::<&str, f64>::new();
    for (name, micros) in rank.signals.iter().flat_map(|signals| &signals.ports) {
        let before = last_micros.insert(name, *micros).unwrap_or(*micros);
        // A site's monitoring may reset the counter.
        *stalled.entry(name).or_default() += micros.saturating_sub(before) as f64 / 1e6;
    }
    let ports = stalled.into_iter();
    ports
        .map(|(name, seconds)| StalledPort { host: &rank.host, name, seconds })
        .max_by(|a, b| a.seconds.total_cmp(&b.seconds))
}
