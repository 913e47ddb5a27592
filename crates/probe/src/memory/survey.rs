//! What the kernel says of the library's mappings.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use laggard_format::memory::{Blind, Segment, Stock};
use laggard_probe_core::arch::page;
use laggard_probe_core::ledger::{Mapping, Requester};

use super::owners::with_modules;
use super::{Books, context};
use crate::entry::Frame;

/// The pages that one system call asks about.
const BATCH_PAGES: usize = 1 << 12;
/// The C library maps a page by itself for each semaphore, which is worth no notice.
const NOTABLE_BYTES: usize = 1 << 20;

/// The writable shared mappings of the process.
pub fn shared_mappings() -> Vec<Mapping> {
    let parse = |line: &str| {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|access| access.starts_with("rw") && access.ends_with('s'))?;
        let (major, minor) = fields.nth(1)?.split_once(':')?;
        let inode = fields.next()?;
        let hex = |digits| usize::from_str_radix(digits, 16).ok();
        let device = libc::makedev(hex(major)? as u32, hex(minor)? as u32);
        let segment = (device, inode.parse().ok()?);
        Some(Mapping { start: hex(start)?, end: hex(end)?, segment, origin: 0 })
    };
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(parse).collect()
}

/// Books the shared mappings that came during `MPI_Init` without the probe's seeing it.
pub fn adopt_unseen(before: &[Mapping], init: &Frame) {
    let stack = context::scope_stack();
    let mut after = shared_mappings();
    after.retain(|new| before.iter().all(|old| old.start != new.start));
    with_modules(|Books { ledger, owners, paths }| {
        let requester =
            Requester { path: paths.walk(init, &stack, owners)?, owner: 0, requested: None };
        let mut unseen = 0;
        for new in &after {
            if ledger.mappings.iter().all(|old| old.end <= new.start || new.end <= old.start)
                && let Some(origin) = ledger.origin(requester, Stock::Shared)
            {
                ledger.add_mapping(Mapping { origin, ..*new });
                unseen += new.end - new.start;
            }
        }
        if unseen >= NOTABLE_BYTES {
            ledger.go_blind(Blind::Mappings);
        }
        Ok(())
    });
}

/// Each batch of a mapping's pages, as its first page and their number.
fn batches(mapping: &Mapping) -> impl Iterator<Item = (usize, usize)> {
    let end = mapping.end / page();
    (mapping.start / page()..end)
        .step_by(BATCH_PAGES)
        .map(move |first| (first, BATCH_PAGES.min(end - first)))
}

/// The bytes of these mappings that the process has in memory. It is what `smaps` calls `Rss`, but
/// reading that would walk all of the application's pages too.
pub fn resident<'a>(mappings: impl Iterator<Item = &'a Mapping>) -> Option<u64> {
    const PRESENT: u8 = 0x80;
    let file = File::open("/proc/self/pagemap").ok()?;
    let mut entries = vec![[0u8; 8]; BATCH_PAGES];
    let mut pages = 0;
    for (first, count) in mappings.flat_map(batches) {
        file.read_exact_at(entries[..count].as_flattened_mut(), 8 * first as u64).ok()?;
        pages += entries[..count].iter().filter(|entry| entry[7] & PRESENT != 0).count();
    }
    Some((pages * page()) as u64)
}

/// The segments behind shared mappings.
pub fn segments<'a>(mappings: impl Iterator<Item = &'a Mapping>) -> Vec<Segment> {
    let mut segments = BTreeMap::<_, Segment>::new();
    let mut flags = [0u8; BATCH_PAGES];
    for mapping in mappings {
        let segment = segments.entry(mapping.segment).or_default();
        segment.id = mapping.segment;
        segment.bytes += (mapping.end - mapping.start) as u64;
        for (first, count) in batches(mapping) {
            // SAFETY: there is a flag for each page, and addresses that are gone give an error.
            if unsafe { libc::mincore((first * page()) as _, count * page(), flags.as_mut_ptr()) }
                == 0
            {
                let pages = flags[..count].iter().filter(|&flag| flag & 1 != 0).count();
                segment.resident += (pages * page()) as u64;
            }
        }
    }
    segments.into_values().collect()
}
