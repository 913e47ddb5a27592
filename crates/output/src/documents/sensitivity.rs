//! The document of `sensitivity --json`.

use std::collections::BTreeMap;

use laggard_breakdown::stalls::Estimate;
use laggard_predict::{Regression, Sensitivity};
use schemars::JsonSchema;
use serde::Serialize;

use crate::notices::{self, ReportNotice};

/// A job's delay sensitivity. It serialises to the document of `sensitivity --json`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Sensitivity")]
pub struct SensitivityReport {
    /// The percentage of its run time that the job would spend on delay if every message took a
    /// millisecond. Ping-pong has 100.
    pub sensitivity: f64,
    /// The slope of run time against delivery time.
    pub seconds_per_second_of_delay: f64,
    /// `prediction` or `regression`.
    pub method: &'static str,
    /// The run time with no delay.
    pub undelayed_seconds: f64,
    /// The name of the job's program, by which `govern` picks from a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// From several runs, how well they agree.
    #[serde(flatten)]
    pub regression: Option<Regression>,
    /// What is doubtful.
    pub notices: Vec<ReportNotice>,
}

impl From<Sensitivity> for SensitivityReport {
    fn from(result: Sensitivity) -> SensitivityReport {
        // The runs are of one job, so one notice of each sort is enough.
        let of_runs = result.notices_of_runs.iter().map(notices::predict::word);
        let of_runs: BTreeMap<_, _> = of_runs.map(|notice| (notice.code, notice)).collect();
        let own = result.notices.iter().map(notices::predict::word);
        SensitivityReport {
            sensitivity: result.sensitivity,
            seconds_per_second_of_delay: result.seconds_per_second_of_delay,
            method: if result.regression.is_some() { "regression" } else { "prediction" },
            undelayed_seconds: result.undelayed_seconds,
            program: result.program,
            regression: result.regression,
            notices: of_runs.into_values().chain(own).collect(),
        }
    }
}

impl SensitivityReport {
    /// Says that its delivery times are from this fit of stall counters.
    pub fn name_stall_model(&mut self, estimate: &Estimate) {
        self.notices.extend(notices::breakdown::of_stalls(estimate));
    }
}
