//! Lists in words.

/// The first few of some names, and how many more there are.
pub(crate) fn name_some(names: &[String]) -> String {
    const MOST: usize = 3;
    match names.len().checked_sub(MOST).filter(|&more| more > 0) {
        Some(more) => format!("{} and {more} more", names[..MOST].join(", ")),
        None => names.join(", "),
    }
}
