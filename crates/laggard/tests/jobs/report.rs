//! Questions to the output of `laggard report --json`.

use std::path::Path;
use std::process::Command;

use laggard_load::{RecordingOptions, Scope, Slicing, load_recording_within};
use serde_json::Value;

use crate::harness::LAGGARD;

pub struct Report(pub Value);

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// A row's path, joined by slashes.
pub fn path(row: &Value) -> String {
    row["path"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap())
        .collect::<Vec<_>>()
        .join("/")
}

fn passes_through(row: &Value, function: &str) -> bool {
    row["path"].as_array().unwrap().iter().any(|name| name == function)
}

/// Asserts that two documents are the same, but for the rounding of their numbers.
#[track_caller]
pub fn assert_alike(left: &Value, right: &Value) {
    let mut pairs = vec![("", left, right)];
    while let Some((name, left, right)) = pairs.pop() {
        match (left, right) {
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                pairs.extend(a.iter().zip(b).map(|(a, b)| (name, a, b)));
            }
            (Value::Object(a), Value::Object(b)) if a.keys().eq(b.keys()) => {
                pairs.extend(a.iter().zip(b.values()).map(|((name, a), b)| (&name[..], a, b)));
            }
            (Value::Number(_), Value::Number(_)) => {
                assert!((number(left) - number(right)).abs() < 1e-7, "{name}: {left}, {right}");
            }
            _ => assert_eq!(left, right, "{name}"),
        }
    }
}

impl Report {
    /// The report of an input. Whatever that is, its costs must add up to its waiting.
    #[track_caller]
    pub fn of(input: &Path, options: &[&str]) -> Report {
        let output = Command::new(LAGGARD)
            .args(["report", "--json"])
            .arg(input)
            .args(options)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let report = Report(serde_json::from_slice(&output.stdout).unwrap());
        let waiting: f64 = report.rows("waits").map(|row| number(&row["seconds"])).sum();
        let explained = report.cost(|_| true) + number(&report.0["unexplained_seconds"]);
        assert!(
            (waiting - explained).abs() < 1e-5,
            "{waiting} s of waiting, {explained} s explained"
        );
        if std::env::var_os("LAGGARD_TEST_SHARES").is_some() && options.is_empty() {
            report.check_in_shares(input);
        }
        report
    }

    /// Asserts that three processes make the same of a recording.
    #[track_caller]
    pub fn check_in_shares(&self, input: &Path) {
        if !input.is_dir() || laggard_load::find_otf2_anchor(input).unwrap().is_some() {
            return;
        }
        let together = crate::threads::among(3, |workers| {
            let (mut scope, options) = (Scope::default(), RecordingOptions::default());
            scope.workers = workers;
            scope.slicing = Slicing::IfLong;
            let mut share = load_recording_within(input, &options, &scope, &|_, _| ()).ok()?;
            laggard_diagnose::diagnose_share(&mut share, &scope.workers, &|_, _| ())
                .map(laggard_output::Report::from)
        });
        assert_alike(&serde_json::to_value(together.unwrap()).unwrap(), &self.0);
    }

    pub fn rows(&self, table: &str) -> impl Iterator<Item = &Value> {
        self.0[table].as_array().unwrap().iter()
    }

    fn cost(&self, chosen: impl Fn(&Value) -> bool) -> f64 {
        let rows = self.rows("delays").filter(|row| chosen(row));
        rows.map(|row| number(&row["short_term_seconds"]) + number(&row["long_term_seconds"])).sum()
    }

    /// The waiting that a function and all below it cause, on any rank.
    pub fn cost_of(&self, function: &str) -> f64 {
        self.cost(|row| passes_through(row, function))
    }

    /// The waiting of one kind that a function causes on one rank.
    pub fn cost_on(&self, rank: u32, function: &str, kind: &str) -> f64 {
        self.cost(|row| row["rank"] == rank && row["kind"] == kind && passes_through(row, function))
    }

    /// A rank's waiting of one kind, in paths through a function or MPI call.
    pub fn waiting(&self, rank: u32, function: &str, kind: &str) -> f64 {
        let rows = self.rows("waits").filter(|row| row["rank"] == rank && row["kind"] == kind);
        rows.filter(|row| passes_through(row, function)).map(|row| number(&row["seconds"])).sum()
    }

    /// The costliest finding of a kind.
    #[track_caller]
    pub fn finding(&self, kind: &str) -> &Value {
        let finding = self.rows("findings").find(|finding| finding["kind"] == kind);
        finding.unwrap_or_else(|| panic!("no {kind} among {}", self.0["findings"]))
    }

    pub fn has_finding(&self, kind: &str) -> bool {
        self.rows("findings").any(|finding| finding["kind"] == kind)
    }

    /// The count and the bytes sent of a function on a rank.
    pub fn calls(&self, rank: u32, function: &str) -> (u64, u64) {
        let row = self.rows("calls").find(|row| row["rank"] == rank && row["function"] == function);
        row.map_or((0, 0), |row| {
            (row["count"].as_u64().unwrap(), row["bytes_sent"].as_u64().unwrap())
        })
    }

    /// The codes of the notices, but for those that a busy machine can cause.
    pub fn notices(&self) -> Vec<&str> {
        let codes = self.rows("notices").map(|notice| notice["code"].as_str().unwrap());
        codes.filter(|code| !["preempted_in_mpi", "probe_cost"].contains(code)).collect()
    }

    /// Asserts that the run is whole, and that all its communication was matched.
    #[track_caller]
    pub fn whole(self) -> Report {
        assert!(self.notices().is_empty(), "{}", self.0["notices"]);
        assert_eq!(self.0["run"]["complete"], true);
        self
    }
}
