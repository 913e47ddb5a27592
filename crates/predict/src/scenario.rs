//! What the user asks to change, and what that means for a replay.

use std::collections::BTreeMap;

use laggard_analysis::seconds;
use laggard_model::Nanos;

use crate::bandwidth::Doubt;
use crate::network::{NetworkModel, SizeExcess};
use crate::notice::Notice;
use crate::protocol::Protocol;
use crate::range::PredictedRange;
use crate::replay::Replay;
use crate::result::{CollectiveModel, PredictError, RecordedNetwork};
use crate::timing::Changes;
use crate::{functions, work};

/// Sums that near the limit of their type have saturated somewhere.
const MAX_RUN_NANOS: Nanos = Nanos::MAX / 4;

/// The bandwidth of each host's link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bandwidth {
    /// The link's rate in bytes a second. On TCP, headers take some of it.
    Link(f64),
    /// The bytes of payload a second, as a benchmark measures them.
    Payload(f64),
    /// The recorded bandwidth times this.
    Times(f64),
}

/// Changes to a run. Times are seconds, and the default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Scenario {
    /// From the start of a small send to the end of its receive.
    pub latency: Option<f64>,
    /// Added to that, or else to the recorded latency. It may be negative.
    pub added_latency: f64,
    /// The bandwidth.
    pub bandwidth: Option<Bandwidth>,
    /// The rate of each uplink in bytes a second, where the replay was told which hosts share one.
    pub uplink: Option<f64>,
    /// Measured one-way times by rising size, with any handshake. They need `latency`.
    pub message_times: Vec<(u64, f64)>,
    /// The time in a call, in place of that which a small send took.
    pub overhead: Option<f64>,
    /// Added to every MPI call.
    pub added_overhead: f64,
    /// Added to the sender's CPU time, as a part of the latency.
    pub added_send_time: f64,
    /// The same for the receiver's.
    pub added_receive_time: f64,
    /// Communication takes no time.
    pub is_ideal: bool,
    /// Functions whose time is shared evenly among the ranks.
    pub balanced: Vec<String>,
    /// Functions, each with how many times as fast it becomes.
    pub speedups: Vec<(String, f64)>,
    /// Whether a function counts without the application's functions that it calls.
    pub own_time_only: bool,
}

/// One change that a replay made. Times are seconds.
#[derive(Clone, Debug, PartialEq)]
pub enum AppliedChange {
    /// Another bandwidth.
    Bandwidth(Bandwidth),
    /// Uplinks of this many bytes a second.
    Uplink(f64),
    /// Another latency.
    Latency(f64),
    /// More latency, or less.
    AddedLatency(f64),
    /// Another time in each call.
    Overhead(f64),
    /// More time in each call, or less.
    AddedOverhead(f64),
    /// Communication takes no time.
    IdealNetwork,
    /// This function is balanced.
    Balanced(String),
    /// This function becomes this many times as fast.
    SpedUp(String, f64),
}

/// The run time in one scenario. Run times are from the end of `MPI_Init` to `MPI_Finalize`.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// As it was.
    pub recorded_seconds: f64,
    /// As it would be.
    pub predicted_seconds: f64,
    /// What else it could be.
    pub range: PredictedRange,
    /// What was changed.
    pub changes: Vec<AppliedChange>,
    /// The network that the changes start from.
    pub recorded_network: RecordedNetwork,
    /// How collectives were replayed, if the run has any.
    pub collective_model: Option<CollectiveModel>,
    /// Where the prediction is unsound.
    pub notices: Vec<Notice>,
}

/// What a scenario does to one function.
struct FunctionChange<'a> {
    name: &'a str,
    /// For each call path, whether it is the function's.
    is_chosen: Vec<bool>,
    speedup: f64,
    is_balanced: bool,
}

fn nanos(seconds: f64) -> Nanos {
    (seconds * 1e9).round() as Nanos
}

impl Replay<'_> {
    /// What a scenario changes, and a prediction that has all but the times.
    pub(crate) fn changes(
        &self,
        scenario: &Scenario,
    ) -> Result<(Changes, Prediction), PredictError> {
        let mut prediction = Prediction {
            recorded_seconds: self.recorded_seconds(),
            predicted_seconds: self.recorded_seconds(),
            range: PredictedRange::default(),
            changes: Vec::new(),
            recorded_network: self.network(),
            collective_model: self.collective_model(),
            notices: self.notices(),
        };
        // Each of these also tells the prediction what it changed, and what is doubtful about that.
        let mut changes = Changes::none(&self.calibration);
        scenario.change_bandwidth(self.protocol, &mut changes.network, &mut prediction)?;
        scenario.change_latency(&mut changes.network, &mut prediction);
        scenario.change_calls(self, &mut changes, &mut prediction)?;
        scenario.change_work(self, &mut changes, &mut prediction)?;
        Ok((changes, prediction))
    }

    /// The run time in a scenario.
    pub fn predict(&self, scenario: &Scenario) -> Result<Prediction, PredictError> {
        let (changes, mut prediction) = self.changes(scenario)?;

        let estimate = self.estimate(&changes, |recorded| {
            let mut network = recorded.clone();
            let mut untold = prediction.clone();
            scenario.change_bandwidth(self.protocol, &mut network, &mut untold).ok()?;
            scenario.change_latency(&mut network, &mut untold);
            Some(network)
        });
        if estimate.time > MAX_RUN_NANOS as f64 {
            return Err(PredictError::TooLong);
        }
        prediction.notices.extend(self.bandwidth_notice(scenario));
        estimate.add_notices(&mut prediction.notices);
        let predicted_seconds = seconds(estimate.time);
        Ok(Prediction { predicted_seconds, range: estimate.range(), ..prediction })
    }

    /// What is to be said of the recorded bandwidth, however little it moves the result.
    fn bandwidth_notice(&self, scenario: &Scenario) -> Option<Notice> {
        let is_delayed = scenario.latency.is_some() || scenario.added_latency > 0.0;
        match (self.fit.doubt?, scenario.bandwidth) {
            (Doubt::Hidden, None) if is_delayed => Some(Notice::BandwidthUnknown),
            (Doubt::Hidden, Some(Bandwidth::Times(_))) => Some(Notice::BandwidthUnknown),
            (Doubt::Shaped, Some(_)) => Some(Notice::ShapedLink),
            _ => None,
        }
    }
}

impl Scenario {
    fn change_bandwidth(
        &self,
        protocol: Protocol,
        network: &mut NetworkModel,
        prediction: &mut Prediction,
    ) -> Result<(), PredictError> {
        if let Some(rate) = self.uplink {
            if network.switches.is_empty() {
                return Err(PredictError::OneSwitch);
            }
            network.uplink_per_byte = protocol.per_byte(rate);
            prediction.changes.push(AppliedChange::Uplink(rate));
        }
        let Some(bandwidth) = self.bandwidth else { return Ok(()) };
        network.per_byte = match bandwidth {
            Bandwidth::Link(rate) => protocol.per_byte(rate),
            Bandwidth::Payload(rate) => 1e9 / rate,
            Bandwidth::Times(_) if network.per_byte == 0.0 => {
                return Err(PredictError::BandwidthUnknown);
            }
            Bandwidth::Times(factor) => network.per_byte / factor,
        };
        prediction.changes.push(AppliedChange::Bandwidth(bandwidth));
        Ok(())
    }

    fn change_latency(&self, network: &mut NetworkModel, prediction: &mut Prediction) {
        if let Some(latency) = self.latency {
            network.latency = nanos(latency);
            prediction.changes.push(AppliedChange::Latency(latency));
            if prediction.recorded_network.latency_seconds.is_none() {
                prediction.notices.push(Notice::LatencyUnknown);
            }
            for &(bytes, time) in &self.message_times {
                let bytes = bytes as f64;
                let time = (time - latency) * 1e9 - bytes * network.per_byte;
                network.excess.push(SizeExcess { bytes, time });
            }
            if !network.excess.is_empty() {
                network.burst = 0.0;
                network.handshake = 2e9 * latency;
            }
        }
        if self.added_latency != 0.0 {
            network.latency = network.latency.saturating_add(nanos(self.added_latency));
            prediction.changes.push(AppliedChange::AddedLatency(self.added_latency));
            if network.latency < 0 {
                network.latency = 0;
                prediction.notices.push(Notice::LatencyBelowZero);
            }
        }
    }

    fn change_calls(
        &self,
        replay: &Replay,
        changes: &mut Changes,
        prediction: &mut Prediction,
    ) -> Result<(), PredictError> {
        if let Some(overhead) = self.overhead {
            let recorded = replay.protocol.overhead.ok_or(PredictError::OverheadUnknown)?;
            changes.overhead = nanos(overhead) - recorded;
            prediction.changes.push(AppliedChange::Overhead(overhead));
        }
        if self.added_overhead != 0.0 {
            changes.overhead += nanos(self.added_overhead);
            prediction.changes.push(AppliedChange::AddedOverhead(self.added_overhead));
        }
        changes.send_overhead = nanos(self.added_send_time);
        changes.receive_overhead = nanos(self.added_receive_time);
        if self.is_ideal {
            changes.is_ideal = true;
            prediction.changes.push(AppliedChange::IdealNetwork);
        }
        Ok(())
    }

    /// Each function once, even if it is both made faster and balanced.
    fn function_changes(&self, replay: &Replay) -> Vec<FunctionChange<'_>> {
        let mut speedups = BTreeMap::<&str, f64>::new();
        speedups.extend(self.balanced.iter().map(|name| (name.as_str(), 1.0)));
        for (name, speedup) in &self.speedups {
            *speedups.entry(name).or_insert(1.0) *= speedup;
        }
        let changes = speedups.into_iter().map(|(name, speedup)| FunctionChange {
            name,
            is_chosen: functions::paths_of(&replay.threads, name, self.own_time_only),
            speedup,
            is_balanced: self.balanced.iter().any(|balanced| balanced == name),
        });
        changes.collect()
    }

    fn change_work(
        &self,
        replay: &Replay,
        changes: &mut Changes,
        prediction: &mut Prediction,
    ) -> Result<(), PredictError> {
        let Replay { graph, threads, .. } = replay;
        let mut functions = self.function_changes(replay);
        // Where one function calls another, the inner one has fewer paths and keeps them.
        functions.sort_by_key(|function| function.is_chosen.iter().filter(|&&is| is).count());
        let mut is_taken = vec![false; threads.run.tree.path_count()];
        for FunctionChange { name, mut is_chosen, speedup, is_balanced } in functions {
            // A part of a run may well lack a function that the run has.
            let is_unknown = match replay.windows.is_empty() {
                true => work::time_in(graph, threads, &is_chosen).iter().all(|&time| time == 0),
                false => !is_chosen.contains(&true),
            };
            if is_unknown {
                let suggestions = functions::suggest(threads, name);
                return Err(PredictError::UnknownFunction { name: name.into(), suggestions });
            }
            for (is_chosen, is_taken) in is_chosen.iter_mut().zip(&mut is_taken) {
                *is_chosen &= !*is_taken;
                *is_taken |= *is_chosen;
            }
            let work = changes.work.get_or_insert_with(|| work::recorded(graph));
            work::change(work, work::time_in(graph, threads, &is_chosen), |times| {
                if is_balanced {
                    work::balance(graph, &work::lanes_of_all_ranks(graph, threads, times), times);
                }
                times.iter_mut().for_each(|time| *time = (*time as f64 / speedup) as Nanos);
            });
            if is_balanced {
                prediction.changes.push(AppliedChange::Balanced(name.into()));
            }
            if speedup != 1.0 {
                prediction.changes.push(AppliedChange::SpedUp(name.into(), speedup));
            }
        }
        Ok(())
    }
}
