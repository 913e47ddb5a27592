//! `laggard predict`

mod fabric;
mod networks;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use laggard_analysis::Options;
use laggard_output::PredictionReport;
use laggard_predict::{Assumptions, Bandwidth, LongRun, Replay, Scenario};

use self::fabric::FabricOptions;
use self::networks::NetworkOptions;
use super::input::{InputOptions, with_progress};
use crate::stdout::TextOrJson;

/// Predict the run time on another network, or with a cause removed
///
/// With no change, it shows how the run time grows with latency, and what an ideal network would gain.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard predict laggard-app
  laggard predict laggard-app --add-latency 50us --bandwidth 100Gbit/s
  laggard predict laggard-app --hosts-per-switch 1 --uplink 10Gbit/s
  laggard predict laggard-app --network osu_latency.out --network osu_bw.out
  laggard predict laggard-app --breakdown machine.json --change 'flight=-50%'
  laggard predict traces.otf2 --balance solve --speed-up halo_pack=2x")]
pub struct PredictCommand {
    /// A recording's folder, an OTF2 anchor file, or the folder that holds one
    input: PathBuf,
    /// Add this to the latency of every message between hosts
    #[arg(long, value_name = "TIME", value_parser = values::time, allow_hyphen_values = true)]
    add_latency: Option<f64>,
    /// The latency instead, from the start of a small send to the end of its receive
    #[arg(long, value_name = "TIME", value_parser = values::time, conflicts_with = "network")]
    latency: Option<f64>,
    /// The rate of each host's link, or a percentage of the recorded one
    #[arg(long, value_name = "RATE", value_parser = values::bandwidth)]
    bandwidth: Option<Bandwidth>,
    /// Add this to every MPI call
    #[arg(long, value_name = "TIME", value_parser = values::time, allow_hyphen_values = true)]
    add_overhead: Option<f64>,
    /// The time in an MPI call instead, in place of what a small send took
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    overhead: Option<f64>,
    #[command(flatten)]
    networks: NetworkOptions,
    #[command(flatten)]
    fabric: FabricOptions,
    /// Let communication take no time, and split its efficiency into serialisation and transfer
    #[arg(long, conflicts_with_all = ["add_latency", "latency", "bandwidth", "add_overhead", "overhead", "network", "breakdown"])]
    ideal: bool,
    /// Share a function's time evenly among the ranks
    #[arg(long, value_name = "FUNCTION")]
    balance: Vec<String>,
    /// Make a function faster by this factor
    #[arg(long, visible_alias = "faster", value_name = "FUNCTION=2x", value_parser = values::speedup)]
    speed_up: Vec<(String, f64)>,
    /// Count a function without the program's functions that it calls, as the report does
    #[arg(long)]
    own_time: bool,
    /// Show the recorded run's latency curve also beside a change
    #[arg(long)]
    curve: bool,
    /// The largest message that goes without a handshake [default: inferred]
    #[arg(long, value_name = "SIZE", value_parser = laggard_units::parse_bytes)]
    eager_limit: Option<u64>,
    /// What carried the messages between hosts [default: inferred]
    #[arg(long, value_name = "KIND")]
    transport: Option<TransportChoice>,
    #[command(flatten)]
    reading: InputOptions,
    #[command(flatten)]
    form: TextOrJson,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum TransportChoice {
    Tcp,
    Rdma,
}

impl PredictCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let described = self.networks.read()?;
        let mut run = self.reading.load(&self.input)?;
        let mut assumptions = Assumptions::default();
        assumptions.eager_limit = self.eager_limit.or(described.eager_limit());
        assumptions.is_tcp = self.transport.map(|transport| transport == TransportChoice::Tcp);
        self.fabric.add_to(&mut assumptions);
        let options = Options::default();
        let long = run.unread.take().map(|unread| {
            with_progress("Sampling", |bar| {
                LongRun::new(std::mem::take(&mut run), unread, &options, bar)
            })
        });
        let replay = match &long {
            Some(long) => long.sample(&assumptions)?,
            None => Replay::new(&mut run, &options, &assumptions)?,
        };

        let mut scenario = Scenario::default();
        let described = described.apply(&replay.network(), &mut scenario);
        scenario.latency = self.latency.or(scenario.latency);
        scenario.added_latency += self.add_latency.unwrap_or(0.0);
        if self.bandwidth.is_some() {
            scenario.bandwidth = self.bandwidth;
            scenario.message_times.clear();
        }
        scenario.uplink = self.fabric.uplink;
        scenario.overhead = self.overhead;
        scenario.added_overhead = self.add_overhead.unwrap_or(0.0);
        scenario.balanced = self.balance;
        scenario.speedups = self.speed_up;
        scenario.is_ideal = self.ideal;
        scenario.own_time_only = self.own_time;

        let mut prediction = PredictionReport::from(replay.predict(&scenario)?);
        described.name_in(&mut prediction);
        let is_plain = prediction.changes.is_empty();
        let wants_ideal = is_plain || self.ideal;
        if let Some(long) = &long {
            let (of_all, ideal) = with_progress("Replaying", |bar| {
                long.predict(&replay, &scenario, wants_ideal, bar)
            })?;
            prediction = PredictionReport::from(of_all);
            described.name_in(&mut prediction);
            prediction.ideal_network = ideal;
        } else {
            prediction.ideal_network = wants_ideal.then(|| replay.ideal_network());
        }
        prediction.latency_curve = (is_plain || self.curve).then(|| replay.latency_curve());
        self.form.print(&prediction, laggard_output::write_prediction)?;
        // The process is about to end, and freeing a large run piece by piece takes time.
        drop(replay);
        std::mem::forget(run);
        Ok(ExitCode::SUCCESS)
    }
}
