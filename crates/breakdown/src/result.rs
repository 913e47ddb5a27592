//! A breakdown, as it is printed and saved.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::read_text;
use crate::{Error, Network, NetworkCaveat, NetworkSource, Notice};

const SCHEMA_VERSION: u32 = 1;
/// The most JSON objects of a log that are tried, since each try may read all the rest.
const MAX_TRIED_OBJECTS: usize = 100;

/// Where a small message's time goes between two ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Breakdown {
    /// The version of this document.
    #[serde(default)]
    pub schema_version: u32,
    /// The library's name and version.
    #[serde(default)]
    pub mpi_library: String,
    /// The host of each rank.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// What carried the messages, as far as it was seen.
    #[serde(default)]
    pub transport: String,
    /// The size of the small message.
    #[serde(default)]
    pub message_bytes: u64,
    /// False if a notice gives a reason not to rely on the figures.
    #[serde(default)]
    pub trusted: bool,
    /// What is doubtful, or could not be measured.
    #[serde(default)]
    pub notices: Vec<Notice>,
    /// From the start of a send to the end of its receive.
    pub latency: Sum,
    /// The sender's time for each message of a stream.
    pub injection: Sum,
    /// The parameters of the LogGP model.
    #[serde(default)]
    pub loggp: Option<LogGp>,
    /// The largest message that is sent before its receive is posted.
    #[serde(default)]
    pub eager_limit_bytes: Option<u64>,
    /// One-way times, by rising size.
    #[serde(default)]
    pub sizes: Vec<SizeTime>,
}

/// A total, and the components that should add up to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sum {
    /// The total, from passes with no inner timer.
    pub observed_ns: f64,
    /// Its lower and upper quartile over the rounds.
    #[serde(default)]
    pub quartiles_ns: [f64; 2],
    /// The sum of the components.
    pub modelled_ns: f64,
    /// By what fraction the sum is above the observed total.
    #[serde(default)]
    pub error: f64,
    /// Half the width of the error's 95% confidence interval.
    #[serde(default)]
    pub error_margin: Option<f64>,
    /// With UCX, the error of the sum of the components' `timed_ns`.
    #[serde(default)]
    pub split_error: Option<f64>,
    /// How often each figure was measured.
    #[serde(default)]
    pub rounds: usize,
    /// In the order in which a message meets them.
    pub components: Vec<Component>,
    /// What cutting each component would gain.
    #[serde(default)]
    pub what_if: Vec<WhatIf>,
}

/// One stretch of a message's way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Component {
    /// Such as "UCP post".
    pub name: String,
    /// Such as "UCP".
    pub layer: String,
    /// Whose time it is.
    #[serde(default)]
    pub part: Part,
    /// Its time.
    pub ns: f64,
    /// Its time by its own timer, before any overlap with the flight is taken off.
    #[serde(default)]
    pub timed_ns: Option<f64>,
    /// Its lower and upper quartile over the rounds. Figures from a machine file have none.
    #[serde(default)]
    pub quartiles_ns: Option<[f64; 2]>,
}

/// The three parts of a message's way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The sender works.
    Post,
    /// The message is under way.
    #[default]
    Flight,
    /// The receiver works, or the sender finishes its requests.
    Completion,
}

/// The gain from cutting one component.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WhatIf {
    /// The component's name.
    pub component: String,
    /// The fraction of it that is cut.
    pub cut: f64,
    /// The time that this saves.
    pub saved_ns: f64,
    /// That time as a fraction of the sum.
    pub gain: f64,
}

/// The parameters of the LogGP model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LogGp {
    /// L: half a round trip, less both overheads.
    pub latency_ns: f64,
    /// o of the sender.
    pub send_overhead_ns: f64,
    /// o of the receiver.
    pub receive_overhead_ns: f64,
    /// g: the time between the small messages of a stream, as they arrive.
    pub gap_ns: f64,
    /// G: the time for each further byte of a large message.
    pub gap_per_byte_ns: Option<f64>,
}

/// Half the round trip of one size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SizeTime {
    /// The size of the message.
    pub bytes: u64,
    /// Its time.
    pub ns: f64,
}

impl Sum {
    /// Brings what follows from the components up to date.
    pub(crate) fn add_up(&mut self) {
        self.modelled_ns = self.components.iter().map(|component| component.ns).sum();
        let fraction = |ns: f64, of: f64| if of > 0.0 { ns / of } else { 0.0 };
        self.error = fraction(self.modelled_ns - self.observed_ns, self.observed_ns);
        self.what_if.clear();
        for component in &self.components {
            for cut in (1..=9).map(|tenths| f64::from(tenths) / 10.0) {
                let saved_ns = cut * component.ns;
                let gain = fraction(saved_ns, self.modelled_ns);
                self.what_if.push(WhatIf {
                    component: component.name.clone(),
                    cut,
                    saved_ns,
                    gain,
                });
            }
        }
    }

    /// The time of one part, if it has components.
    pub(crate) fn ns_of(&self, part: Part) -> Option<f64> {
        let members = self.components.iter().filter(|component| component.part == part);
        members.map(|component| component.ns).reduce(|sum, ns| sum + ns)
    }
}

impl Breakdown {
    /// Reads what `laggard breakdown` saved, or printed with `--json` into a job's log.
    pub fn read(path: &Path) -> Result<Breakdown, Error> {
        const REMEDY: &str = "save one with `mpirun -n 2 laggard breakdown -o FILE`";
        let refuse = |cause: &str| Error::in_file(path, format!("{cause}; {REMEDY}"));
        let text = read_text(path, 64)?;
        // A log may have braces of its own, so each that opens an object is tried.
        let opens = |&at: &usize| text[at + 1..].trim_start().starts_with('"');
        let mut first_fault = None;
        for at in text.match_indices('{').map(|found| found.0).filter(opens).take(MAX_TRIED_OBJECTS)
        {
            let mut reader = serde_json::Deserializer::from_str(&text[at..]);
            match Breakdown::deserialize(&mut reader) {
                Ok(found) => return found.checked().map_err(refuse),
                Err(fault) => first_fault.get_or_insert((at, fault)),
            };
        }
        let Some((at, fault)) = first_fault else {
            return Err(refuse("this is not a saved breakdown, which is JSON"));
        };
        let line = text[..at].matches('\n').count() + fault.line();
        let fault = fault.to_string();
        let cause = fault.rsplit_once(" at line ").map_or(&*fault, |parts| parts.0);
        Err(Error::at(path, line, format!("this is not a whole breakdown ({cause}); {REMEDY}")))
    }

    fn checked(mut self) -> Result<Breakdown, &'static str> {
        if self.schema_version > SCHEMA_VERSION {
            return Err("a later version of Laggard saved this breakdown");
        }
        let sums = [&self.latency, &self.injection];
        let components = sums.iter().flat_map(|sum| &sum.components).map(|component| component.ns);
        let totals = sums.iter().map(|sum| sum.observed_ns);
        let mut times = components.chain(totals).chain(self.sizes.iter().map(|size| size.ns));
        if !times.all(|ns| (0.0..1e12).contains(&ns)) {
            return Err("a time in this breakdown is negative or over 1000 s");
        }
        if !self.sizes.is_sorted_by(|a, b| a.bytes < b.bytes) {
            return Err("the sizes in this breakdown do not rise");
        }
        self.update_derived();
        Ok(self)
    }

    /// Brings all derived fields up to date.
    pub(crate) fn update_derived(&mut self) {
        self.schema_version = SCHEMA_VERSION;
        self.trusted = !self.notices.iter().any(|notice| notice.distrust);
        self.latency.add_up();
        self.injection.add_up();
    }

    /// The network that was measured.
    pub fn network(&self) -> Network {
        let small = (self.message_bytes, self.latency.observed_ns);
        let larger = self.sizes.iter().filter(|size| size.bytes > self.message_bytes);
        let curve = std::iter::once(small).chain(larger.map(|size| (size.bytes, size.ns)));
        let transport = Some(self.transport.clone()).filter(|name| !name.is_empty());
        let source = NetworkSource::Breakdown { transport };
        let mut network = Network::new(source, curve.map(|(size, ns)| (size, ns / 1e9)).collect());
        network.send_overhead = self.latency.ns_of(Part::Post).map(|ns| ns / 1e9);
        network.receive_overhead = self.latency.ns_of(Part::Completion).map(|ns| ns / 1e9);
        network.gap = Some(self.injection.observed_ns / 1e9);
        network.eager_limit = self.eager_limit_bytes;
        // The slope is taken as saved, since a changed latency may hide it in the curve.
        let per_byte = self.loggp.as_ref().and_then(|loggp| loggp.gap_per_byte_ns);
        if let Some(ns) = per_byte.filter(|&ns| ns > 0.0) {
            network.bytes_per_second = Some(1e9 / ns);
        }
        let reasons = self.notices.iter().filter(|notice| notice.distrust);
        network.caveats = reasons.cloned().map(NetworkCaveat::Untrusted).collect();
        network
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::input::file_with;

    const SAVED: &str = r#"{"message_bytes": 8,
        "latency": {"observed_ns": 1000, "modelled_ns": 0, "components": [
          {"name": "MPI post", "layer": "MPI", "part": "post", "ns": 100},
          {"name": "UCT post", "layer": "UCT", "part": "post", "ns": 200},
          {"name": "flight", "layer": "network", "part": "flight", "ns": 600},
          {"name": "MPI completion", "layer": "MPI", "part": "completion", "ns": 150}]},
        "injection": {"observed_ns": 250, "modelled_ns": 0, "components": [
          {"name": "MPI post", "layer": "MPI", "part": "post", "ns": 80},
          {"name": "UCT post", "layer": "UCT", "part": "post", "ns": 160},
          {"name": "MPI wait", "layer": "MPI", "part": "completion", "ns": 10}]},
        "sizes": [{"bytes": 100000, "ns": 11000}, {"bytes": 400000, "ns": 41000}]}"#;

    pub(crate) fn example() -> Breakdown {
        Breakdown::read(file_with(SAVED).path()).unwrap()
    }

    #[test]
    fn a_breakdown_is_found_in_a_log_and_survives_saving() {
        let saved = serde_json::to_string(&example()).unwrap();
        let log = format!("\u{feff}job {{7}} {{\"node\": 1}}\r\n0: {saved}\r\nepilogue\r\n");
        let read = Breakdown::read(file_with(log).path()).unwrap();
        assert_eq!(read.latency.components, example().latency.components);
        assert_eq!((read.latency.modelled_ns, read.latency.error), (1050.0, 0.05));
        let half = &read.latency.what_if[2 * 9 + 4];
        assert_eq!((&*half.component, half.cut, half.saved_ns), ("flight", 0.5, 300.0));
        let network = read.network();
        assert_eq!((network.latency, network.send_overhead), (1e-6, Some(300e-9)));
        assert!((network.bytes_per_second.unwrap() / 1e10 - 1.0).abs() < 1e-9);
    }

    #[test]
    fn other_files_are_refused_with_the_cause() {
        for (text, cause) in [
            ("Latency 1 us", "not a saved breakdown"),
            (&SAVED[..200], "line 4: this is not a whole breakdown (EOF"),
            (r#"{"run": {}}"#, "missing field `latency`"),
            (&SAVED.replace("600", "-600"), "negative"),
            (&SAVED.replace("400000", "4"), "do not rise"),
            (&SAVED.replace("message_bytes", "schema_version"), "later version"),
        ] {
            let error = Breakdown::read(file_with(text).path()).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("breakdown -o"), "{error}");
        }
    }
}
