//! Hears from OpenMP's runtimes what their threads do, and tells each thread's
//! [account](laggard_probe_core::team).
//!
//! | Runtime | Heard through |
//! |---|---|
//! | LLVM's and Intel's | [`ompt`], the standard's interface for tools |
//! | GCC's, which has no OMPT | [`gomp`], the calls that the compiler makes; [`redirect`] leads them there |
//!
//! Where neither works, the probe does nothing. The loader sees from the samples that work is missing
//! from the accounts, and then goes by the samples alone.

mod gomp;
mod ompt;
pub mod redirect;
