//! Sets of ranks in words.

use std::fmt::Write;

/// The most ranges that [`describe_ranks`] spells out.
const MAX_RANGES: usize = 6;

/// Names sorted ranks briefly, however many they are: "rank 3", "ranks 0-7, 12".
pub fn describe_ranks(ranks: &[u32]) -> String {
    describe_numbered("rank", ranks)
}

/// The same for other things that have numbers: "CPUs 0-7, 12".
pub fn describe_numbered(noun: &str, numbers: &[u32]) -> String {
    let mut text = format!("{noun}{} ", if numbers.len() == 1 { "" } else { "s" });
    let mut named = 0;
    for range in numbers.chunk_by(|a, b| a + 1 == *b).take(MAX_RANGES) {
        let separator = if named == 0 { "" } else { ", " };
        let _ = match range {
            [first, .., last] => write!(text, "{separator}{first}-{last}"),
            _ => write!(text, "{separator}{}", range[0]),
        };
        named += range.len();
    }
    if named < numbers.len() {
        let _ = write!(text, " and {} more", numbers.len() - named);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::describe_ranks;

    #[test]
    fn ranks_are_named_as_ranges_and_cut_short() {
        assert_eq!(describe_ranks(&[3]), "rank 3");
        assert_eq!(describe_ranks(&[0, 1, 2, 7]), "ranks 0-2, 7");
        let even: Vec<u32> = (0..100).step_by(2).collect();
        assert_eq!(describe_ranks(&even), "ranks 0, 2, 4, 6, 8, 10 and 44 more");
    }
}
