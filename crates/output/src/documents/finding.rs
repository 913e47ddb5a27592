//! A finding in words.

use laggard_diagnose::{Conclusion, Finding};
use laggard_predict::SavingBasis;
use schemars::JsonSchema;
use serde::Serialize;

use crate::wording::{self, Topic};

/// One thing that the user should know about the run's speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Finding")]
pub struct FindingRow {
    /// A stable name for scripts.
    pub kind: &'static str,
    /// What was found. The first sentence stands alone.
    pub message: String,
    /// What to try.
    pub advice: String,
    /// The ranks concerned, in order. For a delay, those that cause the bulk of it.
    pub ranks: Vec<u32>,
    /// The time lost, summed over ranks.
    pub seconds: f64,
    /// The function that holds the excess.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// Where that is, as `file:line`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// How most of the time was spent, such as `computing`, `formatting` or `io`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<&'static str>,
    /// What kind of cause it is. For a `delay`: `uneven`, `whole_rank`, `moving`, `serial`, `role`,
    /// `order` or `critical_section`. For `openmp_overhead`: `fork_join` or `scheduling`.
    /// For `file_io`: `small_operations`, `independent`, `metadata`, `syncs` or `serial`.
    /// For `mpi_time`: `latency`, `bandwidth`, `packing`, `management` or `polling`. For
    /// `window_lock`: `critical_section`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nature: Option<&'static str>,
    /// When it acts: `steady`, `growing`, `shrinking`, `once`, `periodic` or `phase`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<&'static str>,
    /// The run time that following `advice` would save. It is 0 if that is not known, or under 2% of
    /// the run.
    pub saving_seconds: f64,
    /// Where that figure comes from: a `replay` of the run or of `windows` of it, the
    /// `critical_path`, or an `estimate` from the time lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_basis: Option<&'static str>,
    /// Whether the real gain may be less, since it depends on something that the run does not show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_is_upper_bound: Option<bool>,
    /// For `file_io`, the waiting that it causes on other ranks, if that is notable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_seconds: Option<f64>,
    /// The `kind` of another finding that tells of the same cause, and has the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part_of: Option<&'static str>,
    /// For `mpi_memory`, the bytes that it is about on its worst rank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The length of the headline in `message`, if more follows it.
    #[serde(skip)]
    pub headline_bytes: Option<usize>,
    /// What it is about, for the views that treat some findings apart.
    #[serde(skip)]
    pub topic: Topic,
    /// Whether it names a function by an offset.
    #[serde(skip)]
    pub names_offset: bool,
}

impl From<&Conclusion> for FindingRow {
    fn from(conclusion: &Conclusion) -> FindingRow {
        let wording = wording::word(conclusion);
        let headline_bytes = (!wording.details.is_empty()).then_some(wording.headline.len());
        FindingRow {
            kind: conclusion.finding.kind(),
            message: [vec![wording.headline], wording.details].concat().join(" "),
            advice: wording.advice,
            ranks: conclusion.ranks.clone(),
            seconds: conclusion.seconds,
            function: conclusion.finding.function().map(|function| function.name.clone()),
            source: wording.source.map(|source| source.to_string()),
            spent: wording.spent.map(|manner| manner.code()),
            nature: conclusion.finding.nature(),
            when: conclusion.finding.when().map(|when| when.code()),
            saving_seconds: conclusion.saving_seconds(),
            saving_basis: conclusion.gain.map(|gain| gain.basis.map_or("estimate", basis_code)),
            saving_is_upper_bound: conclusion.gain.map(|gain| gain.is_upper_bound),
            waiting_seconds: match &conclusion.finding {
                Finding::FileIo(io) => io.waiting_seconds,
                _ => None,
            },
            part_of: conclusion.part_of(),
            bytes: match &conclusion.finding {
                Finding::Memory(memory) => Some(memory.bytes()),
                _ => None,
            },
            headline_bytes,
            topic: wording.topic,
            names_offset: wording.names_offset,
        }
    }
}

impl FindingRow {
    /// The sentence that stands alone.
    pub fn headline(&self) -> &str {
        self.headline_bytes.and_then(|end| self.message.get(..end)).unwrap_or(&self.message)
    }

    /// The rest of the message.
    pub fn details(&self) -> Option<&str> {
        Some(self.message.get(self.headline_bytes?..)?.trim_start())
    }
}

fn basis_code(basis: SavingBasis) -> &'static str {
    match basis {
        SavingBasis::Replay => "replay",
        SavingBasis::Windows => "windows",
        SavingBasis::CriticalPath => "critical_path",
    }
}
