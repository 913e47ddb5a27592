//! Networks that files describe, as changes to a run.

use std::path::PathBuf;

use anyhow::Result;
use laggard_breakdown::{Breakdown, Change, Network, read_benchmarks_with_latency};
use laggard_predict::{Bandwidth, Notice, RecordedNetwork, Scenario};
use laggard_units::describe_seconds;

/// A run and a breakdown whose latencies differ by more than this factor are not of one machine.
const SAME_MACHINE: f64 = 4.0;
/// Measured times are looked up for the powers of two up to this one.
const LARGEST_SIZE: u32 = 32;

#[derive(clap::Args)]
pub struct Networks {
    /// Predict for the network that this output of OSU or IMB describes; may be given twice
    #[arg(long, visible_aliases = ["osu", "imb"], value_name = "FILE")]
    network: Vec<PathBuf>,
    /// Predict for the network of this saved breakdown
    #[arg(long, value_name = "FILE", conflicts_with_all = ["network", "latency"])]
    breakdown: Option<PathBuf>,
    /// Instead take the breakdown to be of the recorded network, and change this component or layer
    #[arg(long, value_name = "COMPONENT=-50%", requires = "breakdown")]
    change: Vec<Change>,
}

pub enum Described<'a> {
    Nothing,
    /// Benchmarks that give only a bandwidth keep the recorded latency, so they are read again.
    Benchmarks(&'a [PathBuf], Network),
    Breakdown(Network),
    Changed {
        before: Network,
        after: Network,
        changes: &'a [Change],
    },
}

impl Networks {
    /// Reads the files, so that a fault in them shows before a long run is loaded.
    pub fn read(&self) -> Result<Described<'_>> {
        let Some(path) = &self.breakdown else {
            let paths = &self.network[..];
            return Ok(match paths.first().map(|path| Breakdown::read(path)) {
                None => Described::Nothing,
                Some(Ok(saved)) if paths.len() == 1 => Described::Breakdown(saved.network()),
                _ => Described::Benchmarks(paths, read_benchmarks_with_latency(paths, 0.0)?),
            });
        };
        let saved = Breakdown::read(path)?;
        if self.change.is_empty() {
            return Ok(Described::Breakdown(saved.network()));
        }
        let changed =
            self.change.iter().try_fold(saved.clone(), |saved, change| saved.changed(change))?;
        Ok(Described::Changed {
            before: saved.network(),
            after: changed.network(),
            changes: &self.change,
        })
    }
}

impl Described<'_> {
    /// The eager limit of the recorded network, where the files describe that one.
    pub fn eager_limit(&self) -> Option<u64> {
        match self {
            Described::Changed { before, .. } => before.eager_limit,
            _ => None,
        }
    }

    /// Fills in the scenario, and says what it did and what is doubtful.
    pub fn apply(
        self,
        recorded: &RecordedNetwork,
        scenario: &mut Scenario,
    ) -> (Vec<String>, Vec<Notice>) {
        let latency = recorded.latency_seconds.unwrap_or(0.0);
        let network = match self {
            Described::Nothing => return Default::default(),
            Described::Benchmarks(paths, network) => {
                read_benchmarks_with_latency(paths, latency).unwrap_or(network)
            }
            Described::Breakdown(network) => network,
            Described::Changed { before, after, changes } => {
                let added = |of: fn(&Network) -> Option<f64>| {
                    of(&after).zip(of(&before)).map_or(0.0, |(a, b)| a - b)
                };
                scenario.added_latency = after.latency - before.latency;
                scenario.added_cpu_times =
                    [added(|it| it.send_overhead), added(|it| it.receive_overhead)];
                let mut notices = notices(&before);
                notices.extend(
                    recorded.latency_seconds.and_then(|own| another_machine(own, before.latency)),
                );
                return (changes.iter().map(Change::to_string).collect(), notices);
            }
        };
        scenario.latency = Some(network.latency);
        if let Some(rate) = network.bytes_per_second {
            scenario.bandwidth = Some(Bandwidth::Payload(rate));
            let sizes = (0..=LARGEST_SIZE).map(|power| 1 << power);
            scenario.message_times = sizes.map(|bytes| (bytes, network.seconds(bytes))).collect();
        }
        let overheads = network.send_overhead.zip(recorded.overhead_seconds);
        scenario.added_cpu_times[0] = overheads.map_or(0.0, |(new, old)| new - old);
        (vec![format!("the network of {}", network.origin)], notices(&network))
    }
}

fn notices(network: &Network) -> Vec<Notice> {
    let notice =
        |note: &String| Notice::Worded { code: "network_description", message: note.clone() };
    network.notes.iter().map(notice).collect()
}

fn another_machine(own: f64, saved: f64) -> Option<Notice> {
    let message = format!(
        "The run shows a latency of {}, and the breakdown one of {}. If they are not of the same \
         network, the change means little for this run.",
        describe_seconds(own),
        describe_seconds(saved)
    );
    (own.max(saved) > SAME_MACHINE * own.min(saved))
        .then_some(Notice::Worded { code: "another_network", message })
}
