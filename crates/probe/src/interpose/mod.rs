//! The functions of the C library that the probe stands in for, beside those of
//! [memory](crate::memory) and [sockets](crate::network::sockets).
//!
//! Each passes its call on with the same arguments, and leaves `errno` as the real one did.

mod blocking;
mod files;
mod loader;
mod python;
mod signals;
mod threads;
