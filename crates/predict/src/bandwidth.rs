//! The bandwidth that a run was recorded with.
//!
//! The time of a byte, `G`, is the largest at which hardly any message would have arrived later than the
//! call that completed it returned. A run does not always pin it down: work may hide all transfers, or a
//! token bucket may let short messages through faster than long ones. So a fit also gives the other
//! networks that the run allows, and a prediction's range covers those.

use laggard_model::Run;
use laggard_model::network::Connection;
use laggard_statistics::median;

use crate::graph::{Graph, Hop};
use crate::network::NetworkModel;
use crate::protocol::SMALL_MESSAGE_BYTES;
use crate::tcp::{FIRST_WINDOW_BYTES, FRAME_BYTES};
use crate::timing::Calibration;

/// The bounds of the search for the nanoseconds of a byte: 1 TB/s and 100 kB/s.
const MIN_PER_BYTE: f64 = 1e-3;
const MAX_PER_BYTE: f64 = 1e4;
/// They find it to 0.4%.
const BISECTIONS: usize = 12;
/// The link is as slow as it can be without this share of its time contradicting the recording. That
/// leaves room for a few messages whose times are off.
const MAX_CONTRADICTED_SHARE: f64 = 0.01;
/// Time on links adds this share to a misfit, so that messages which nobody waited for are not taken
/// to have arrived just in time. It is above the share that may be contradicted.
const OCCUPANCY_WEIGHT: f64 = 0.03;
/// Whole messages leave out the acknowledgements, which take up to a twentieth of a link. So frame by
/// frame, `G` is looked for among these shares of theirs.
const SHARES_BY_FRAMES: [f64; 6] = [1.0, 0.99, 0.98, 0.97, 0.96, 0.95];

/// A token bucket has room for two frames at least, or it would lose time whenever its timer is late.
const MIN_BURST_BYTES: f64 = 2.0 * FRAME_BYTES;
/// Larger ones are tried in steps of this factor, up to half the largest message.
const BURST_STEP: f64 = 4.0;
/// A burst is one more parameter, so it must leave no more than this share of the misfit.
const MAX_MISFIT_WITH_BURST: f64 = 0.5;
/// Nothing passes a wire faster than its rate. A round trip that the kernel timed at this many times
/// that rate is beyond the error of both.
const MIN_PEAK_RATIO: f64 = 1.15;

/// Why a run does not pin its bandwidth down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Doubt {
    /// No call waited for a large message.
    Hidden,
    /// Short bursts passed faster than long ones.
    Shaped,
}

#[derive(Clone, Default)]
pub(crate) struct BandwidthFit {
    pub network: NetworkModel,
    pub doubt: Option<Doubt>,
    /// Other networks that explain the run about as well.
    pub alternatives: Vec<NetworkModel>,
}

struct Trial {
    network: NetworkModel,
    /// The time that it leaves unexplained, and the part of that which tests show.
    misfit: f64,
    too_early: f64,
    /// The time that all messages spend on its links.
    occupancy: f64,
}

impl Trial {
    fn new(graph: &Graph, network: NetworkModel) -> Trial {
        let calibration = Calibration::new(graph, &network);
        let Calibration { too_early, occupancy, .. } = calibration;
        let steps = calibration.step_residuals.iter().zip(&graph.predecessor_counts);
        let after_hops: f64 =
            steps.filter(|&(_, &hops)| hops > 0).map(|(&time, _)| time as f64).sum();
        let too_late = match network.goes_by_frames {
            true => calibration.late_flights(graph),
            false => contradicted_time(&calibration) + OCCUPANCY_WEIGHT * occupancy,
        };
        Trial { network, misfit: after_hops + too_late + too_early, too_early, occupancy }
    }
}

/// What the kernels measured, on connections that carried more than a window.
fn kernel_readings(run: &Run) -> Vec<&Connection> {
    let signals = run.resources.iter().flat_map(|rank| &rank.signals);
    let connections = signals.flat_map(|signals| &signals.connections);
    connections
        .filter(|it| it.delivered as f64 > FIRST_WINDOW_BYTES && it.delivery_rate > 0)
        .collect()
}

fn largest_flight(graph: &Graph) -> f64 {
    graph.hops.iter().map(Hop::bytes).fold(0.0, f32::max).into()
}

/// The network with the bandwidth of wires that best explains the calls' times.
pub(crate) fn roughly(graph: &Graph, network: NetworkModel) -> NetworkModel {
    if largest_flight(graph) <= SMALL_MESSAGE_BYTES as f64 {
        return network;
    }
    let wire = slowest(graph, &network, 0.0);
    let endless = Trial::new(graph, network);
    wire.filter(|wire| wire.misfit < endless.misfit).unwrap_or(endless).network
}

/// The same with all that the run shows, which costs several times as much.
pub(crate) fn closely(graph: &Graph, network: NetworkModel, run: &Run) -> BandwidthFit {
    let goes_by_frames = network.goes_by_frames;
    let mut fit = of_whole_messages(graph, NetworkModel { goes_by_frames: false, ..network }, run);
    if goes_by_frames {
        fit.network.goes_by_frames = true;
        let is_fitted = fit.network.per_byte > 0.0 && fit.doubt != Some(Doubt::Hidden);
        let share = if is_fitted { share_by_frames(graph, &fit.network) } else { 1.0 };
        for network in fit.alternatives.iter_mut().chain([&mut fit.network]) {
            network.goes_by_frames = true;
            network.per_byte *= share;
        }
    }
    fit
}

fn of_whole_messages(graph: &Graph, network: NetworkModel, run: &Run) -> BandwidthFit {
    let largest = largest_flight(graph);
    let has_large = largest > SMALL_MESSAGE_BYTES as f64;
    let Some(wire) = has_large.then(|| slowest(graph, &network, 0.0)).flatten() else {
        return BandwidthFit { network, ..BandwidthFit::default() };
    };
    let readings = if network.starts_slowly { kernel_readings(run) } else { Vec::new() };
    let measured = median(readings.iter().map(|reading| reading.delivery_rate as f64));
    let measured = measured.filter(|_| network.uplink_per_byte == 0.0);
    let endless = Trial::new(graph, network.clone());
    // Tests show a message's end only to within the work between them, so the kernel knows better.
    let is_only_tested = wire.misfit - wire.too_early >= endless.misfit - endless.too_early;
    if wire.misfit >= endless.misfit || is_only_tested && measured.is_some() {
        let per_byte = measured.map_or(0.0, |rate| (1e9 / rate).min(wire.network.per_byte));
        let likely = NetworkModel { per_byte, ..network.clone() };
        let fastest = (wire.misfit >= endless.misfit).then_some(network);
        let alternatives = fastest.into_iter().chain([wire.network]).collect();
        return BandwidthFit { network: likely, doubt: Some(Doubt::Hidden), alternatives };
    }
    // Only the kernel's network stack has token buckets.
    if !network.starts_slowly {
        return BandwidthFit { network: wire.network, ..BandwidthFit::default() };
    }

    with_burst(graph, wire, &readings)
}

/// Takes the link for shaped if a burst explains the run better than this wire, or the kernel saw one.
fn with_burst(graph: &Graph, wire: Trial, readings: &[&Connection]) -> BandwidthFit {
    let largest = largest_flight(graph);
    let peak = readings.iter().max_by_key(|reading| reading.delivery_rate);
    let peak = peak
        .filter(|peak| peak.delivery_rate as f64 * wire.network.per_byte > MIN_PEAK_RATIO * 1e9);
    let has_peak = peak.is_some();
    // The kernel timed that rate over a round trip at least, and what the wire had not carried was a burst.
    let seen = peak.map_or(0.0, |peak| {
        (peak.delivery_rate as f64 - 1e9 / wire.network.per_byte) * f64::from(peak.least_round_trip)
            / 1e6
    });
    let least = seen.min(largest / 2.0).max(MIN_BURST_BYTES);
    let bursts = std::iter::successors(Some(least), |burst| Some(burst * BURST_STEP));
    let bursts = bursts.take_while(|&burst| burst <= (largest / 2.0).max(least));
    let mut shaped: Vec<_> =
        bursts.filter_map(|burst| slowest(graph, &wire.network, burst)).collect();
    let best = (0..shaped.len()).min_by(|&a, &b| shaped[a].misfit.total_cmp(&shaped[b].misfit));
    // With one size of message, a burst cannot be told from a higher bandwidth.
    let mut sizes = graph.hops.iter().map(|hop| f64::from(hop.bytes()));
    let has_sizes = sizes.any(|bytes| bytes > SMALL_MESSAGE_BYTES as f64 && bytes <= largest / 2.0);
    let fitting =
        best.filter(|&best| has_sizes && shaped[best].misfit < MAX_MISFIT_WITH_BURST * wire.misfit);
    let tolerance = MAX_CONTRADICTED_SHARE * wire.occupancy;
    let least_fits =
        |least: &Trial| has_peak || has_sizes && least.misfit < wire.misfit - tolerance;
    let Some(chosen) = fitting.or(shaped.first().is_some_and(least_fits).then_some(0)) else {
        let alternatives = shaped.into_iter().take(1).map(|trial| trial.network).collect();
        return BandwidthFit { network: wire.network, doubt: None, alternatives };
    };
    let network = shaped.remove(chosen).network;
    let larger = shaped.into_iter().skip(chosen).take(1).map(|trial| trial.network);
    let alternatives = larger.chain([wire.network]).collect();
    BandwidthFit { network, doubt: Some(Doubt::Shaped), alternatives }
}

/// The network with this burst and the lowest bandwidth that the recording allows, if it sets a bound.
fn slowest(graph: &Graph, network: &NetworkModel, burst: f64) -> Option<Trial> {
    let with = |per_byte: f64| NetworkModel { per_byte, burst, ..network.clone() };
    let contradicted_share = |per_byte: f64| {
        let tried = Calibration::new(graph, &with(per_byte));
        contradicted_time(&tried) / tried.occupancy.max(1.0)
    };
    // Some messages contradict the model at any bandwidth.
    let allowed = contradicted_share(MIN_PER_BYTE) + MAX_CONTRADICTED_SHARE;
    let mut low = MIN_PER_BYTE;
    let mut high = MAX_PER_BYTE;
    for _ in 0..BISECTIONS {
        let middle = (low * high).sqrt();
        if contradicted_share(middle) > allowed {
            high = middle;
        } else {
            low = middle;
        }
    }
    let network = (low > MIN_PER_BYTE && high < MAX_PER_BYTE).then(|| with(low))?;
    Some(Trial::new(graph, network))
}

fn share_by_frames(graph: &Graph, network: &NetworkModel) -> f64 {
    let misfits = SHARES_BY_FRAMES.map(|share| {
        let network = NetworkModel { per_byte: share * network.per_byte, ..network.clone() };
        (share, Trial::new(graph, network).misfit)
    });
    misfits.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1.0, |(share, _)| share)
}

/// The time on links that the model has, and that the recording has no room for.
fn contradicted_time(calibration: &Calibration) -> f64 {
    calibration.hop_residuals.iter().map(|residual| residual.link.max(0) as f64).sum()
}
