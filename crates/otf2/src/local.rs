//! Local definitions: how one location's ids and times become global.

use crate::Error;
use crate::chunks::ChunkFile;

use crate::cursor::Cursor;

const MAPPING_TABLE: u8 = 5;
pub(crate) const CLOCK_OFFSET: u8 = 6;

/// The kinds of id, numbered as mapping tables name them.
pub(crate) mod table {
    pub(crate) const STRING: usize = 0;
    pub(crate) const ATTRIBUTE: usize = 1;
    pub(crate) const LOCATION: usize = 2;
    pub(crate) const REGION: usize = 3;
    pub(crate) const GROUP: usize = 4;
    pub(crate) const COMM: usize = 6;
    pub(crate) const PARAMETER: usize = 7;
    pub(crate) const WINDOW: usize = 8;
    pub(crate) const CONTEXT: usize = 10;
    pub(crate) const IO_HANDLE: usize = 13;
    pub(crate) const COUNT: usize = 15;
}

/// A location's mapping tables and clock offsets. The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct LocalDefinitions {
    mappings: [Mapping; table::COUNT],
    /// Pairs of a local time and its offset, in ascending order of time.
    offsets: Vec<(u64, i64)>,
}

/// An id that a table does not list is global already.
#[derive(Clone, Debug, Default)]
struct Mapping {
    dense: Vec<u64>,
    /// In ascending order of the local id.
    sparse: Vec<[u64; 2]>,
}

/// The tables that make the ids in these records global. An id beyond them is global already.
#[derive(Clone, Copy)]
pub(crate) struct Mappings<'a> {
    pub(crate) regions: &'a [u64],
    pub(crate) comms: &'a [u64],
}

impl LocalDefinitions {
    /// Whether any id of this location differs from the global one.
    pub fn has_mappings(&self) -> bool {
        self.mappings.iter().any(|table| !table.dense.is_empty() || !table.sparse.is_empty())
    }

    /// How often the location's clock was compared with the global one. Drift takes two.
    pub fn clock_offsets(&self) -> usize {
        self.offsets.len()
    }

    pub(crate) fn read(file: ChunkFile) -> Result<Self, Error> {
        let mut local = Self::default();
        file.read_definitions(|kind, mut fields| {
            match kind {
                MAPPING_TABLE => {
                    if let Some(mapping) = local.mappings.get_mut(usize::from(fields.u8()?)) {
                        *mapping = Mapping::read(fields)?;
                    }
                }
                CLOCK_OFFSET => local.offsets.push((fields.fixed(8)?, fields.u64()? as i64)),
                _ => {}
            }
            Some(())
        })?;
        local.offsets.sort_by_key(|&(time, _)| time);
        local.offsets.dedup_by_key(|&mut (time, _)| time);
        Ok(local)
    }

    #[inline(always)]
    pub(crate) fn global(&self, table: usize, id: u64) -> u64 {
        let Mapping { dense, sparse } = &self.mappings[table];
        match usize::try_from(id).ok().and_then(|index| dense.get(index)) {
            Some(&global) => global,
            None if sparse.is_empty() => id,
            None => sparse.binary_search_by_key(&id, |pair| pair[0]).map_or(id, |i| sparse[i][1]),
        }
    }

    /// The tables of regions and communicators, unless one of them needs a search.
    pub(crate) fn common_mappings(&self) -> Option<Mappings<'_>> {
        let [regions, comms] = [table::REGION, table::COMM].map(|table| &self.mappings[table]);
        (regions.sparse.is_empty() && comms.sparse.is_empty())
            .then_some(Mappings { regions: &regions.dense, comms: &comms.dense })
    }

    /// The piece of the clock correction that holds at a local time. The first and the last piece
    /// reach beyond the measurements.
    pub(crate) fn correction_at(&self, time: u64) -> Correction {
        let last = self.offsets.len().saturating_sub(2);
        let index = self.offsets.partition_point(|&(at, _)| at < time).saturating_sub(1).min(last);
        let (start, offset) = self.offsets.get(index).copied().unwrap_or_default();
        let next = self.offsets.get(index + 1);
        let slope = |&(end, next): &(u64, i64)| {
            (i128::from(next) - i128::from(offset)) as f64 / (end - start) as f64
        };
        Correction {
            start,
            offset,
            slope: next.map_or(0.0, slope),
            drifts: next.is_some_and(|next| next.1 != offset),
            until: next.filter(|_| index < last).map_or(u64::MAX, |&(end, _)| end),
        }
    }
}

impl Mapping {
    fn read(mut fields: Cursor) -> Option<Self> {
        let count = fields.u64()?;
        let is_sparse = fields.u8()? != 0;
        if !is_sparse {
            return Some(Mapping { dense: fields.list(count)?, sparse: Vec::new() });
        }
        let ids = fields.list(count.checked_mul(2)?)?;
        let mut sparse: Vec<_> = ids.chunks_exact(2).map(|pair| [pair[0], pair[1]]).collect();
        sparse.sort_unstable();
        // Low ids are looked up at every event, so they get a table in proportion to the input.
        let reach = sparse.last().map_or(0, |pair| pair[0].saturating_add(1));
        let mut dense: Vec<u64> = (0..reach.min(8 * count + 256)).collect();
        let low = sparse.partition_point(|pair| pair[0] < dense.len() as u64);
        for [local, global] in sparse.drain(..low) {
            dense[local as usize] = global;
        }
        Some(Mapping { dense, sparse })
    }
}

/// One linear piece of a clock correction.
#[derive(Clone, Copy)]
pub(crate) struct Correction {
    start: u64,
    offset: i64,
    slope: f64,
    drifts: bool,
    /// The last local time for which it holds.
    pub(crate) until: u64,
}

impl Correction {
    /// Only the drift passes through floating point, so an offset of days costs no precision.
    #[inline(always)]
    pub(crate) fn apply(&self, time: u64) -> u64 {
        let shifted = time.wrapping_add_signed(self.offset);
        if !self.drifts {
            return shifted;
        }
        shifted.wrapping_add_signed(self.drift(time))
    }

    #[inline(always)]
    fn drift(&self, time: u64) -> i64 {
        // Adding this rounds to the nearest integer, which on plain x86-64 would be a library call.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let drift = self.slope * (time.wrapping_sub(self.start) as i64) as f64;
        ((drift + ROUNDER) - ROUNDER) as i64
    }
}
