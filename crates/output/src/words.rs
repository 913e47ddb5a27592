//! Small pieces of sentences.

use std::borrow::Cow;

use laggard_diagnose::GpuName;
use laggard_model::describe_numbered;

/// A text of at most `longest` characters. What does not fit is cut from its middle.
pub(crate) fn shorten(text: &str, longest: usize) -> Cow<'_, str> {
    if text.chars().nth(longest).is_none() {
        return Cow::Borrowed(text);
    }
    let end = text.char_indices().nth(longest / 2).map_or(0, |(at, _)| at);
    let start = text.char_indices().rev().take(longest.saturating_sub(longest / 2 + 1)).last();
    Cow::Owned(format!("{}…{}", &text[..end], start.map_or("", |(at, _)| &text[at..])))
}

/// Words of ours as the start of a sentence.
pub(crate) fn capitalise(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

/// A number with its noun: "1 send", "3 sends".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A number in groups of three digits: "16,384".
pub(crate) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// The same with its noun: "960,000 writes".
pub(crate) fn grouped_count(number: u64, noun: &str) -> String {
    count(number, noun).replacen(&number.to_string(), &grouped(number), 1)
}

/// Names sorted CPUs briefly: "CPU 3", "CPUs 0-7, 12".
pub(crate) fn describe_cpus(cpus: &[u32]) -> String {
    describe_numbered("CPU", cpus)
}

/// The same for GPUs. A part of a card is written as in "GPU 0.1".
pub(crate) fn describe_gpus(gpus: &[GpuName]) -> String {
    if gpus.iter().all(|gpu| gpu.number.part.is_none()) {
        let cards: Vec<u32> = gpus.iter().map(|gpu| gpu.number.card).collect();
        return describe_numbered("GPU", &cards);
    }
    let numbers: Vec<String> = gpus.iter().map(|gpu| gpu.number.to_string()).collect();
    format!("GPU{} {}", if gpus.len() == 1 { "" } else { "s" }, numbers.join(", "))
}
