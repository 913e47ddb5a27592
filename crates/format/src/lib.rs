//! Laggard's recording on disk. `docs/recording-format.md` describes the bytes.
//!
//! A recording is a folder with one file a rank. A file is a header followed by typed, checksummed
//! [chunks](chunk), and is only ever appended to. Chunks of [events](event) and [samples](sample)
//! continue one stream a thread; the other chunks stand alone and hold [metadata](meta).

mod call_codec;
pub mod chunk;
pub mod event;
pub mod files;
pub mod folder;
pub mod libraries;
pub mod memory;
pub mod meta;
pub mod network;
pub mod offered;
pub mod python;
pub mod resources;
pub mod sample;
pub mod settings;
pub mod team;
mod wire;

pub use wire::{Handle, Malformed, Ticks};
