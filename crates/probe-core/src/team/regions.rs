//! Numbers the process's parallel regions and kinds of task. It neither locks nor allocates.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use laggard_format::team::MAX_REGIONS;

/// How many places of the table are tried. That finds room until it is about three quarters full.
const MAX_TRIES: usize = 32;
/// No address of a program has the bits from this one on, so they hold its kind.
const KIND_SHIFT: u32 = 62;

/// A hash table of addresses, in which 0 is a free place. A number is a place, and never changes.
static BODIES: [AtomicUsize; MAX_REGIONS] = [const { AtomicUsize::new(0) }; MAX_REGIONS];

/// What a runtime is given to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyKind {
    /// A parallel region.
    Region,
    /// A parallel region that is timed only now and then.
    ThinnedRegion,
    /// A task.
    Task,
}

/// A region or a kind of task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Body {
    /// Its code, or the place that starts it.
    pub address: usize,
    /// What it is.
    pub kind: BodyKind,
}

/// A body's place in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registered {
    /// Its number.
    pub id: u16,
    /// Whether it has got that just now.
    pub is_new: bool,
}

/// `None` if there is no room for it.
#[inline]
pub fn register(body: Body) -> Option<Registered> {
    let key = body.address | (body.kind as usize) << KIND_SHIFT;
    let first = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    for id in (first..first + MAX_TRIES).map(|place| place % MAX_REGIONS) {
        let mut present = BODIES[id].load(Acquire);
        if present == 0 {
            match BODIES[id].compare_exchange(0, key, AcqRel, Acquire) {
                Ok(_) => return Some(Registered { id: id as u16, is_new: true }),
                Err(other) => present = other,
            }
        }
        if present == key {
            return Some(Registered { id: id as u16, is_new: false });
        }
    }
    None
}

/// The body that was given a number.
#[inline]
pub fn body(id: u16) -> Body {
    let key = BODIES[usize::from(id) % MAX_REGIONS].load(Acquire);
    let kind = match key >> KIND_SHIFT {
        0 => BodyKind::Region,
        1 => BodyKind::ThinnedRegion,
        _ => BodyKind::Task,
    };
    Body { address: key & ((1 << KIND_SHIFT) - 1), kind }
}

#[test]
fn a_body_keeps_its_number_also_once_the_table_is_full() {
    let bodies = (1..2 * MAX_REGIONS).map(|number| Body {
        address: 0x40_0000 + 48 * number,
        kind: [BodyKind::Region, BodyKind::ThinnedRegion, BodyKind::Task][number % 3],
    });
    let places: Vec<_> = bodies.clone().map(register).collect();
    assert!(places[..MAX_REGIONS / 2].iter().all(|place| place.unwrap().is_new));
    assert!(places.contains(&None));
    for (own, place) in bodies.zip(places) {
        assert_eq!(register(own), place.map(|place| Registered { is_new: false, ..place }));
        assert!(place.is_none_or(|place| body(place.id) == own));
    }
}
