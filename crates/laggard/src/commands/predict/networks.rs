//! Networks that files describe, as changes to a run.

use std::path::PathBuf;

use anyhow::Result;
use laggard_breakdown::{Breakdown, Change, Network, read_benchmarks_with_latency};
use laggard_output::PredictionReport;
use laggard_predict::{Bandwidth, RecordedNetwork, Scenario};

/// Measured times are looked up for the powers of two up to this one.
const MAX_SIZE_POWER: u32 = 32;

#[derive(clap::Args)]
pub struct NetworkOptions {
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

pub enum DescribedNetwork<'a> {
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

impl NetworkOptions {
    /// Reads the files, so that a fault in them shows before a long run is loaded.
    pub fn read(&self) -> Result<DescribedNetwork<'_>> {
        let Some(path) = &self.breakdown else {
            let paths = &self.network[..];
            return Ok(match paths.first().map(|path| Breakdown::read(path)) {
                None => DescribedNetwork::Nothing,
                Some(Ok(saved)) if paths.len() == 1 => DescribedNetwork::Breakdown(saved.network()),
                _ => DescribedNetwork::Benchmarks(paths, read_benchmarks_with_latency(paths, 0.0)?),
            });
        };
        let saved = Breakdown::read(path)?;
        if self.change.is_empty() {
            return Ok(DescribedNetwork::Breakdown(saved.network()));
        }
        let changed =
            self.change.iter().try_fold(saved.clone(), |saved, change| saved.changed(change))?;
        Ok(DescribedNetwork::Changed {
            before: saved.network(),
            after: changed.network(),
            changes: &self.change,
        })
    }
}

impl DescribedNetwork<'_> {
    /// The eager limit of the recorded network, where the files describe that one.
    pub fn eager_limit(&self) -> Option<u64> {
        match self {
            DescribedNetwork::Changed { before, .. } => before.eager_limit,
            _ => None,
        }
    }

    /// Fills in the scenario. Returns the description, with what the recorded network adds to it.
    pub fn apply(mut self, recorded: &RecordedNetwork, scenario: &mut Scenario) -> Self {
        match &mut self {
            DescribedNetwork::Nothing => {}
            DescribedNetwork::Benchmarks(paths, network) => {
                let latency = recorded.latency_seconds.unwrap_or(0.0);
                if let Ok(with_latency) = read_benchmarks_with_latency(paths, latency) {
                    *network = with_latency;
                }
                replace_network(network, recorded, scenario);
            }
            DescribedNetwork::Breakdown(network) => replace_network(network, recorded, scenario),
            DescribedNetwork::Changed { before, after, .. } => {
                scenario.added_latency = after.latency - before.latency;
                scenario.added_send_time = difference(after.send_overhead, before.send_overhead);
                scenario.added_receive_time =
                    difference(after.receive_overhead, before.receive_overhead);
                if let Some(latency) = recorded.latency_seconds {
                    before.check_against_run(latency);
                }
            }
        }
        self
    }

    /// Tells a report where its changes come from, and what is doubtful about them.
    pub fn name_in(&self, report: &mut PredictionReport) {
        match self {
            DescribedNetwork::Nothing => {}
            DescribedNetwork::Benchmarks(_, network) | DescribedNetwork::Breakdown(network) => {
                report.name_network(network)
            }
            DescribedNetwork::Changed { before, changes, .. } => {
                report.name_breakdown_changes(changes, &before.caveats)
            }
        }
    }
}

fn replace_network(network: &Network, recorded: &RecordedNetwork, scenario: &mut Scenario) {
    scenario.latency = Some(network.latency);
    if let Some(rate) = network.bytes_per_second {
        scenario.bandwidth = Some(Bandwidth::Payload(rate));
        let sizes = (0..=MAX_SIZE_POWER).map(|power| 1 << power);
        scenario.message_times = sizes.map(|bytes| (bytes, network.seconds(bytes))).collect();
    }
    scenario.added_send_time = difference(network.send_overhead, recorded.overhead_seconds);
}

/// It is 0 unless both are known.
fn difference(new: Option<f64>, old: Option<f64>) -> f64 {
    new.zip(old).map_or(0.0, |(new, old)| new - old)
}
