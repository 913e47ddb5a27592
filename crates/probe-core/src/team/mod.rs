//! Keeps account of a thread's time in OpenMP's parallel regions, whatever the runtime.
//!
//! A [`Member`] is one thread's own. Each change of its state reads the clock once and adds to a sum,
//! and touches nothing that another thread writes. Its [`Status`] is there for others to read, which
//! they do only as they take a sample.

mod member;
mod regions;
mod status;

pub use self::member::{Member, Pace, Timing};
pub use self::regions::{Body, BodyKind, Registered, body, register};
pub use self::status::Status;
