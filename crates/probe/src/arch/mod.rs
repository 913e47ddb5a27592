//! All that depends on the processor. Each file gives the same names.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// Defines bytes of which each thread has its own, at first zeroes, for `thread_address!`.
///
/// A preloaded library may use the initial-exec model of thread-local storage. `thread_local!` would
/// call the loader on every access, which takes time and may allocate.
macro_rules! thread_bytes {
    ($name:literal, $size:expr) => {
        std::arch::global_asm!(
            concat!(".pushsection .tbss.", $name, ", \"awT\", %nobits"),
            concat!(".globl ", $name),
            concat!(".hidden ", $name),
            concat!(".type ", $name, ", %tls_object"),
            ".balign 8",
            concat!($name, ": .zero {size}"),
            ".popsection",
            size = const $size,
        );
    };
}

pub(crate) use thread_bytes;
