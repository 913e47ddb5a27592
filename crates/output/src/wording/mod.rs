//! Every sentence and piece of advice of the findings, in one file for each rule or family of rules.
//!
//! A wording only chooses among words for what its rule has decided. A threshold that changes what is
//! claimed or advised belongs in the rule.

mod advice;
mod balanced;
mod congestion;
mod delay;
mod file_io;
mod gain;
mod governed;
mod gpu_starved;
mod host;
mod launchers;
mod lifetime;
mod load_imbalance;
mod memory;
pub(crate) mod memory_growth;
mod mpi_time;
mod obstruction;
mod places;
pub(crate) mod python;
mod remarks;
mod scattered_waiting;
pub(crate) mod standstill;
pub(crate) mod stopped;
mod threads;
mod too_short;
mod transport;
mod unproductive;

use laggard_analysis::blame::Manner;
use laggard_diagnose::code::{Function, FunctionKind, Place};
use laggard_diagnose::{Conclusion, Finding};
use laggard_model::SourceLine;

/// For a report that names functions by offsets, and has no notice that says why.
pub(crate) const OFFSETS_HINT: &str = "A name with +0x is an offset in a binary that has no symbols. \
    Give an unstripped copy or its debug file, under any name, with --debug-dir.";

/// What a finding is about, as far as any view treats it apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Topic {
    /// A delay in a function.
    Delay,
    /// Ranks that had to compete for CPUs.
    CpuContention,
    /// Time in MPI that is known to be communication and nothing else.
    Communication,
    /// The MPI library's memory.
    MpiMemory,
    /// A deadlock.
    Deadlock,
    /// Anything else.
    #[default]
    Other,
}

/// How a finding is told.
#[derive(Default)]
pub(crate) struct Wording {
    /// One sentence that stands alone.
    pub headline: String,
    /// More sentences.
    pub details: Vec<String>,
    /// What to try.
    pub advice: String,
    /// Where in the program to look.
    pub source: Option<SourceLine>,
    /// How most of a delay was spent.
    pub spent: Option<Manner>,
    pub topic: Topic,
    /// Whether it names a function by an offset.
    pub names_offset: bool,
}

pub(crate) fn word(conclusion: &Conclusion) -> Wording {
    let mut wording = match &conclusion.finding {
        Finding::Balanced(finding) => balanced::word(finding),
        Finding::Congestion(finding) => congestion::word(finding),
        Finding::Deadlock(finding) => standstill::word_deadlock(finding),
        Finding::Delay(finding) => delay::word(finding, conclusion),
        Finding::FileIo(finding) => file_io::word(finding, conclusion),
        Finding::Governed(finding) => governed::word(finding, conclusion),
        Finding::GpuStarved(finding) => gpu_starved::word(finding, conclusion),
        Finding::Hang(finding) => standstill::word_hang(finding, conclusion),
        Finding::Host(finding) => host::word(finding),
        Finding::Lifetime(finding) => lifetime::word(finding, conclusion),
        Finding::LoadImbalance(finding) => load_imbalance::word(finding, conclusion),
        Finding::Memory(finding) => memory::word(finding, conclusion),
        Finding::MpiTime(finding) => mpi_time::word(finding, conclusion),
        Finding::Obstruction(finding) => obstruction::word(finding, conclusion),
        Finding::Preemption(finding) => delay::word_preemption(finding, conclusion),
        Finding::ScatteredWaiting(finding) => scattered_waiting::word(finding, conclusion),
        Finding::Threads(finding) => threads::word(finding, conclusion),
        Finding::SlowTransport(finding) => transport::word_slow_transport(finding, conclusion),
        Finding::WrongLauncher(finding) => transport::word_wrong_launcher(finding),
        Finding::TooShort(finding) => too_short::word(finding),
        Finding::Unproductive(finding) => unproductive::word(finding, conclusion),
    };
    for remark in &conclusion.remarks {
        remarks::add(&mut wording, remark, conclusion);
    }
    wording
}

impl Wording {
    fn new(headline: impl Into<String>) -> Wording {
        Wording { headline: headline.into(), ..Wording::default() }
    }

    /// Adds a sentence.
    fn detail(self, sentence: impl Into<String>) -> Wording {
        self.details([sentence.into()])
    }

    /// Adds any number of sentences, as from an `Option`.
    fn details(mut self, sentences: impl IntoIterator<Item = String>) -> Wording {
        self.details.extend(sentences);
        self
    }

    fn advice(self, advice: impl Into<String>) -> Wording {
        Wording { advice: advice.into(), ..self }
    }

    fn topic(self, topic: Topic) -> Wording {
        Wording { topic, ..self }
    }

    fn source(self, source: Option<&SourceLine>) -> Wording {
        Wording { source: source.cloned(), ..self }
    }

    /// Notes the place that the finding is about.
    fn at(self, place: &Place) -> Wording {
        self.source(place.source.as_ref()).naming([&place.function]).naming(&place.caller)
    }

    /// Notes the functions that the sentences name.
    fn naming<'a>(mut self, functions: impl IntoIterator<Item = &'a Function>) -> Wording {
        self.names_offset |= functions.into_iter().any(|own| own.kind == FunctionKind::Offset);
        self
    }
}
