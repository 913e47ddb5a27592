//! Long lists, allocated so that filling them is not dominated by page faults.

use laggard_model::reserve_huge;

/// The size from which a list gets huge pages.
const LONG: usize = 512 << 10;
/// The least room that it then gets. glibc gives a block of this size a mapping of its own, and
/// grows that without a copy.
const ROOM: usize = 33 << 20;

/// An empty list with room for `count` items.
pub(crate) fn with_room<T>(count: usize) -> Vec<T> {
    let mut column = Vec::new();
    grow(&mut column, count);
    column
}

pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut column = with_room(items.len());
    column.extend(items);
    column
}

pub(crate) fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    collect(std::iter::repeat_n(value, count))
}

/// Makes sure of room for `more` items, in a list whose final length is not known.
#[inline]
pub(crate) fn make_room<T>(column: &mut Vec<T>, more: usize) {
    if column.capacity() - column.len() < more {
        grow(column, more.max(3 * column.len()));
    }
}

#[inline]
pub(crate) fn push<T>(column: &mut Vec<T>, item: T) {
    make_room(column, 1);
    column.push(item);
}

/// Room that is never filled costs no memory, so a list of some size gets enough for huge pages.
#[cold]
fn grow<T>(column: &mut Vec<T>, more: usize) {
    let is_long = (column.len() + more) * size_of::<T>() >= LONG;
    reserve_huge(column, if is_long { more.max(ROOM / size_of::<T>()) } else { more });
}
