//! The job's GPUs, joined from the lists of its ranks.
//!
//! Ranks that may use different GPUs each count theirs from 0. So GPUs are told apart by their PCI
//! addresses and UUIDs, and are numbered anew where the ranks' numbers clash.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::resources::{GpuFacts, Metric, Resources, Series, unpair};

/// The figures of which a GPU that is read has at least one.
const FIGURES: [Metric; 5] =
    [Metric::GpuBusy, Metric::GpuMemory, Metric::GpuClock, Metric::GpuPower, Metric::GpuProcesses];

/// What a GPU is called on its host. It is shown as `2`, or as `2.1` for a part of a card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuNumber {
    /// The card's number among its vendor's.
    pub card: u32,
    /// The number of a MIG instance, a partition or a tile.
    pub part: Option<u32>,
}

impl GpuNumber {
    /// The number that these facts give.
    pub fn of(facts: &GpuFacts) -> GpuNumber {
        GpuNumber { card: facts.index, part: facts.part }
    }
}

impl fmt::Display for GpuNumber {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.part {
            Some(part) => write!(out, "{}.{part}", self.card),
            None => write!(out, "{}", self.card),
        }
    }
}

/// One GPU, with the rank that holds its readings.
#[derive(Clone, Copy, Debug)]
pub struct ListedGpu<'a> {
    /// That rank.
    pub reader: &'a Resources,
    /// The GPU's subject in its readings.
    pub subject: u32,
    /// What the GPU is, with the numbers that the reader knows it by.
    pub facts: &'a GpuFacts,
    /// No other GPU of its host and vendor has this one.
    pub number: GpuNumber,
}

impl<'a> ListedGpu<'a> {
    /// One of its figures.
    pub fn series(&self, metric: Metric) -> Option<&'a Series> {
        self.reader.series(metric, self.subject)
    }

    /// The mean of a figure over time.
    pub fn mean(&self, metric: Metric) -> Option<f64> {
        self.reader.mean(metric, self.subject)
    }

    /// The ids of the processes that were seen on it.
    pub fn users(&self) -> impl Iterator<Item = u32> + use<'a> {
        let subject = self.subject;
        let uses = self.reader.all(Metric::GpuUse).map(|(pair, _)| unpair(pair));
        uses.filter(move |&(_, gpu)| gpu == subject).map(|(pid, _)| pid)
    }

    fn is_read(&self) -> bool {
        FIGURES.into_iter().any(|metric| self.series(metric).is_some())
    }
}

/// Each GPU that any of these ranks may use, by host, vendor and number.
pub fn list_gpus<'a>(ranks: impl IntoIterator<Item = &'a Resources>) -> Vec<ListedGpu<'a>> {
    let mut by_identity = BTreeMap::new();
    for reader in ranks {
        for (facts, subject) in reader.gpus.iter().zip(0..) {
            let gpu = ListedGpu { reader, subject, facts, number: GpuNumber::of(facts) };
            let key = (&reader.host, &facts.vendor, facts.identity());
            let known = by_identity.entry(key).or_insert(gpu);
            if !known.is_read() && gpu.is_read() {
                *known = gpu;
            }
        }
    }
    let mut gpus: Vec<ListedGpu> = by_identity.into_values().collect();
    for alike in
        gpus.chunk_by_mut(|a, b| a.reader.host == b.reader.host && a.facts.vendor == b.facts.vendor)
    {
        renumber(alike);
        alike.sort_by_key(|gpu| gpu.number);
    }
    gpus
}

/// `gpus` are those of one host and vendor, in the order of their PCI addresses.
fn renumber(gpus: &mut [ListedGpu]) {
    let mut cards: Vec<&mut [ListedGpu]> =
        gpus.chunk_by_mut(|a, b| a.facts.bus == b.facts.bus).collect();
    let numbers: BTreeSet<u32> = cards.iter().map(|card| card[0].number.card).collect();
    let cards_clash = numbers.len() < cards.len();
    for (card, position) in cards.iter_mut().zip(0..) {
        let number = if cards_clash { position } else { card[0].number.card };
        let parts: BTreeSet<Option<u32>> = card.iter().map(|gpu| gpu.number.part).collect();
        let parts_clash = parts.len() < card.len();
        for (gpu, position) in card.iter_mut().zip(0..) {
            let part = if parts_clash { Some(position) } else { gpu.number.part };
            gpu.number = GpuNumber { card: number, part };
        }
    }
}
