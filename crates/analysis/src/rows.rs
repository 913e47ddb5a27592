//! Tables as lists of rows, in which those with the same key add up.

/// Sorts rows by a key, and adds those with the same to the first of them.
pub(crate) fn merge_rows<T, K: Ord>(
    rows: &mut Vec<T>,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, &T),
) {
    rows.sort_by_key(&key);
    rows.dedup_by(|next, kept| {
        let is_same = key(next) == key(kept);
        if is_same {
            add(kept, next);
        }
        is_same
    });
}
