//! A finding in words.

use laggard_diagnose::Conclusion;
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
    /// How most of a delay was spent, such as `computing` or `io`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<&'static str>,
    /// The run time that balancing a delay's function would save.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_seconds: Option<f64>,
    /// Where that figure comes from: a `replay` of the run or of `windows` of it, or the
    /// `critical_path`, which gives an upper bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_basis: Option<&'static str>,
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
            saving_seconds: wording.saving.map(|saving| saving.seconds),
            saving_basis: wording.saving.map(|saving| basis_code(saving.basis)),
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
