//! What the user asks to change, and what that means for a replay.

use std::collections::BTreeMap;

use laggard_analysis::blame;
use laggard_model::{CallTree, Nanos, PathId, RegionKind};
use laggard_units::{describe_rate, describe_seconds, describe_share};

use super::network::Network;
use super::timing::Changes;
use super::{PredictError, Prediction, Replay, balance, doubts, work};
use crate::Notice;

/// The share of an Ethernet link's rate that is left for the payload of TCP.
const TCP_PAYLOAD: f64 = 1448.0 / 1514.0;
/// An unknown function is answered with so many names.
const SUGGESTIONS: usize = 5;

/// What a replay would otherwise infer from the run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Assumptions {
    /// The largest message between hosts that goes without a handshake.
    pub eager_limit: Option<u64>,
    /// Whether messages between hosts go over TCP.
    pub is_tcp: Option<bool>,
}

/// The bandwidth of each host's link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bandwidth {
    /// The link's rate in bytes a second. On TCP, headers take some of it.
    Link(f64),
    /// The bytes of payload a second, as a benchmark measures them.
    Payload(f64),
    /// So many times the recorded bandwidth.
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
    /// Measured one-way times by rising size, with any handshake. They need `latency`.
    pub message_times: Vec<(u64, f64)>,
    /// The time in a call, in place of that which a small send took.
    pub overhead: Option<f64>,
    /// Added to every MPI call.
    pub added_overhead: f64,
    /// Added to the sender's and to the receiver's CPU time, as a part of the latency.
    pub added_cpu_times: [f64; 2],
    /// Communication takes no time.
    pub is_ideal: bool,
    /// Functions whose time is shared evenly among the ranks.
    pub balanced: Vec<String>,
    /// Functions, each with how many times as fast it becomes.
    pub speedups: Vec<(String, f64)>,
    /// Whether a function counts without the application's functions that it calls.
    pub own_time_only: bool,
}

fn nanos(seconds: f64) -> Nanos {
    (seconds * 1e9).round() as Nanos
}

fn signed(seconds: f64) -> String {
    format!("{} {}", describe_seconds(seconds.abs()), if seconds < 0.0 { "less" } else { "more" })
}

impl Scenario {
    /// Also puts the changes, and doubts about them, into the prediction.
    pub(super) fn changes(
        &self,
        replay: &Replay,
        prediction: &mut Prediction,
    ) -> Result<Changes, PredictError> {
        let mut changes = Changes::none(&replay.calibration);
        self.change_network(&mut changes.network, prediction)?;
        prediction.notices.extend(doubts::of_network(replay, &changes.network));
        let words = &mut prediction.changes;
        changes.overhead = nanos(self.added_overhead);
        if let Some(overhead) = self.overhead {
            let recorded = replay.protocol.overhead.ok_or(PredictError::Unmeasured(
                "the run has no small send that shows its overhead; give the difference with --add-overhead",
            ))?;
            changes.overhead += nanos(overhead) - recorded;
            words.push(format!("an overhead of {} a call", describe_seconds(overhead)));
        }
        if self.added_overhead != 0.0 {
            words.push(format!("{} overhead a call", signed(self.added_overhead)));
        }
        [changes.send_overhead, changes.receive_overhead] = self.added_cpu_times.map(nanos);
        changes.is_ideal = self.is_ideal;
        words.extend(self.is_ideal.then(|| "an ideal network".to_owned()));

        let (graph, threads) = (&replay.graph, &replay.threads);
        // A function that is both made faster and balanced is changed once.
        let mut functions = BTreeMap::<&str, (f64, bool)>::new();
        for (name, speedup) in &self.speedups {
            functions.entry(name).or_insert((1.0, false)).0 *= speedup;
        }
        self.balanced
            .iter()
            .for_each(|name| functions.entry(name).or_insert((1.0, false)).1 = true);
        let mut taken = vec![false; threads.run.tree.path_count()];
        let mut chosen: Vec<_> = functions
            .into_iter()
            .map(|(name, how)| (self.paths_of(replay, name), name, how))
            .collect();
        // Where one function calls another, the inner one has fewer paths and keeps them.
        chosen.sort_by_key(|function| function.0.iter().filter(|&&is| is).count());
        for (mut paths, name, (speedup, is_balanced)) in chosen {
            if work::time_in(graph, threads, &paths).iter().all(|&time| time == 0) {
                return Err(PredictError::UnknownFunction {
                    name: name.into(),
                    hint: suggest(replay, name),
                });
            }
            paths
                .iter_mut()
                .zip(&mut taken)
                .for_each(|(is, taken)| *is = *is && !std::mem::replace(taken, true));
            let work = changes.work.get_or_insert_with(|| work::recorded(graph));
            work::change((graph, threads), &paths, work, |own| {
                if is_balanced {
                    balance::balance(graph, threads, own);
                }
                own.iter_mut().for_each(|time| *time = (*time as f64 / speedup) as Nanos);
            });
            words.extend(is_balanced.then(|| format!("{name} balanced")));
            words.extend(
                (speedup != 1.0).then(|| {
                    format!("{name} taking {} of its time", describe_share(1.0 / speedup))
                }),
            );
        }
        Ok(changes)
    }

    fn change_network(
        &self,
        network: &mut Network,
        prediction: &mut Prediction,
    ) -> Result<(), PredictError> {
        let Prediction { changes: words, recorded_network: recorded, notices, .. } = prediction;
        if let Some(bandwidth) = self.bandwidth {
            let rate = match bandwidth {
                Bandwidth::Link(rate) => rate * if recorded.is_tcp { TCP_PAYLOAD } else { 1.0 },
                Bandwidth::Payload(rate) => rate,
                Bandwidth::Times(_) if network.per_byte == 0.0 => {
                    return Err(PredictError::Unmeasured(
                        "no call waited for a large message, so the run does not show its bandwidth; give a rate such as 10Gbit/s",
                    ));
                }
                Bandwidth::Times(factor) => factor * 1e9 / network.per_byte,
            };
            network.per_byte = 1e9 / rate;
            words.push(match bandwidth {
                Bandwidth::Link(rate) | Bandwidth::Payload(rate) => {
                    format!("a bandwidth of {}", describe_rate(rate))
                }
                Bandwidth::Times(factor) => format!("{} of the bandwidth", describe_share(factor)),
            });
        }
        if let Some(latency) = self.latency {
            network.latency = nanos(latency);
            words.push(format!("a latency of {}", describe_seconds(latency)));
            if recorded.latency_seconds.is_none() {
                notices.push(Notice::Worded {
                    code: "latency_unknown",
                    message:
                        "No call waited for a small message, so the recorded latency is not known. \
                              The new one is added to it, which can overstate the run time."
                            .into(),
                });
            }
            let excess = |&(bytes, time): &(u64, f64)| {
                (bytes as f64, (time - latency) * 1e9 - bytes as f64 * network.per_byte)
            };
            network.excess = self.message_times.iter().map(excess).collect();
            if !network.excess.is_empty() {
                (network.burst, network.handshake) = (0.0, 2e9 * latency);
            }
        }
        if self.added_latency != 0.0 {
            network.latency = network.latency.saturating_add(nanos(self.added_latency));
            words.push(format!("{} latency", signed(self.added_latency)));
            if network.latency < 0 {
                network.latency = 0;
                notices.push(Notice::Worded {
                    code: "latency_below_zero",
                    message:
                        "The change takes off more than the latency that the run shows, so it \
                              was replayed with none."
                            .into(),
                });
            }
        }
        Ok(())
    }

    /// For each path, whether its time counts as this function's.
    fn paths_of(&self, replay: &Replay, name: &str) -> Vec<bool> {
        let tree = &replay.threads.run.tree;
        let is_exact = paths(tree).any(|path| tree.name(path) == name);
        let is_named = |path| {
            if is_exact { tree.name(path) == name } else { is_loosely(tree.name(path), name) }
        };
        let mut chosen: Vec<bool> = Vec::new();
        if self.own_time_only {
            let is_own =
                |(owner, path)| is_named(owner) && tree.kind(path) != RegionKind::Preempted;
            chosen.extend(blame::owners(tree).zip(paths(tree)).map(is_own));
        } else {
            for path in paths(tree) {
                chosen
                    .push(is_named(path) || tree.parent(path).is_some_and(|up| chosen[up.index()]));
            }
        }
        chosen
            .iter_mut()
            .zip(paths(tree))
            .for_each(|(is, path)| *is &= replay.threads.is_work(path));
        chosen
    }
}

fn paths(tree: &CallTree) -> impl Iterator<Item = PathId> {
    (0..tree.path_count() as u32).map(PathId)
}

/// Whether `name` is a function's name without its arguments, namespaces, module or case.
fn is_loosely(function: &str, name: &str) -> bool {
    let function =
        function.split('(').next().unwrap_or(function).trim_end_matches('_').to_lowercase();
    let front =
        function.strip_suffix(&name.trim_end_matches("()").trim_end_matches('_').to_lowercase());
    front.is_some_and(|front| front.is_empty() || front.ends_with("::") || front.ends_with(' '))
}

/// The functions with a name like this one, or else those that take longest.
fn suggest(replay: &Replay, name: &str) -> String {
    let tree = &replay.threads.run.tree;
    let owners: Vec<_> = blame::owners(tree).collect();
    let mut times = vec![0.0; tree.path_count()];
    for timeline in replay.threads.all.iter().take(64).map(|thread| thread.timeline) {
        for (activity, span) in timeline.activities.iter().zip(timeline.times.windows(2)) {
            let mut add = |path: PathId, share: f32| {
                times[owners[path.index()].index()] +=
                    (span[1] - span[0]) as f64 * f64::from(share);
            };
            match activity.path() {
                Ok(path) => add(path, 1.0),
                Err(distribution) => timeline.distributions[distribution.index()]
                    .shares
                    .iter()
                    .for_each(|one| add(one.0, one.1)),
            }
        }
    }
    let mut names = BTreeMap::<&str, f64>::new();
    for path in paths(tree)
        .filter(|&path| tree.kind(path) == RegionKind::Function && times[path.index()] > 0.0)
    {
        *names.entry(tree.name(path)).or_default() += times[path.index()];
    }
    let mut names: Vec<_> = names.into_iter().collect();
    let is_alike = |function: &str| function.to_lowercase().contains(&name.to_lowercase());
    names.sort_by(|a, b| is_alike(b.0).cmp(&is_alike(a.0)).then(b.1.total_cmp(&a.1)));
    let names: Vec<_> = names.iter().take(SUGGESTIONS).map(|function| function.0).collect();
    match names[..] {
        [] => "the input names no functions".to_owned(),
        _ => format!("it has for example {}", names.join(", ")),
    }
}
