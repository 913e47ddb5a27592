//! Brings the ranks' clocks into agreement with their messages.
//!
//! A wait is a difference between times on two ranks, so an error of the clocks is an error of the
//! wait. All that the run itself shows of that error is the *clock condition*: nothing is received
//! before it is sent. Two corrections use it, one after the other.
//!
//! # Alignment
//!
//! This is for clocks whose offset nobody measured. Say that clock B is ahead of clock A by
//! `θ(t) = offset + drift·t`. A message's *transit* is the receiver's time at its end, less the
//! sender's at its start. Since no latency is negative, the fastest messages bound `θ` from both sides:
//!
//! ```text
//! lower = −min transit(B → A)  ≤  θ  ≤  min transit(A → B) = upper
//! ```
//!
//! The usual estimate is the middle. But if B always waits for A, only the messages to B are fast, and
//! the others lie waiting to be received. The middle would then hide half of that imbalance. So `θ` is
//! taken near the bound whose receivers were waiting. With `b` the median time in the receiving calls:
//!
//! ```text
//! θ = lower + (upper − lower) · b(B) / (b(A) + b(B))
//! ```
//!
//! If neither waited, `θ` is the offset with which all left `MPI_Init` together, kept within the bounds.
//!
//! [`fit`] does that for two clocks, and [`align`] joins all clocks in a tree of such estimates.
//!
//! # Repair
//!
//! If the condition is still violated, the *controlled logical clock* (Rabenseifner, 1997) shifts
//! times forward until it holds. For each rank's events in order, with `μ` the least latency:
//!
//! ```text
//! t′ = max(t + what is left of the rank's last shift,  t′ of the send + μ)
//! ```
//!
//! A shift fades by 10 ppm of the time that passes, so that the rank returns to its own clock. A sudden
//! jump would look like a delay, so it is also spread over a ramp before it, a hundred times as long.
//! [`events`] lists the events, [`forward`] computes the jumps, and [`repair`] the ramps.
//!
//! For both, [`happens_before`] says what order a collective operation imposes.

mod align;
mod events;
mod fit;
mod forward;
mod happens_before;
mod repair;
mod times;
mod violations;

pub(crate) use self::align::align;
pub(crate) use self::repair::repair;
pub(crate) use self::violations::Violations;
