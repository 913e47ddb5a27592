use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

const REQUESTER: Requester = Requester { path: 0, owner: 0, requested: None };

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_table_is_a_map(changes in prop::collection::vec((1..600u64, prop::option::of(0..9u64)), 0..2000)) {
        let mut table = Table::default();
        let mut expected = BTreeMap::new();
        for (key, value) in changes {
            match value {
                Some(value) => prop_assert_eq!(table.insert(key, value), Some(expected.insert(key, value))),
                None => prop_assert_eq!(table.remove(key), expected.remove(&key)),
            }
        }
        prop_assert_eq!(table.count(), expected.len());
        prop_assert!((1..600).all(|key| table.get(key) == expected.get(&key).copied()));
    }

    #[test]
    fn the_heaps_level_and_peak_follow_its_blocks(
        changes in prop::collection::vec((1..50usize, prop::option::of(0..5000u64)), 0..300),
    ) {
        let mut ledger = Ledger::default();
        let origin = ledger.origin(REQUESTER, Stock::Heap).unwrap();
        let mut live = BTreeMap::new();
        let mut peak = 0;
        for (number, size) in changes {
            let address = 16 * number;
            match size {
                Some(size) => {
                    ledger.add_block(address, Block { origin, size });
                    live.insert(address, size);
                }
                None => prop_assert_eq!(ledger.take_block(address).map(|block| block.size), live.remove(&address)),
            }
            peak = peak.max(live.values().sum());
        }
        prop_assert_eq!(ledger.figures.levels.heap, live.values().sum::<u64>());
        prop_assert_eq!(ledger.figures.peaks.heap, peak);
        prop_assert!(live.keys().all(|&address| may_have_block(address)));
    }

    #[test]
    fn overlapping_mappings_count_each_address_once(
        changes in prop::collection::vec((0..100usize, 1..30usize, any::<bool>()), 0..100),
    ) {
        let mut ledger = Ledger::default();
        let origin = ledger.origin(REQUESTER, Stock::Anonymous).unwrap();
        let mut mapped = BTreeSet::new();
        for (start, length, is_mapped) in changes {
            let end = start + length;
            if is_mapped {
                ledger.add_mapping(Mapping { start, end, segment: (0, 0), origin });
                mapped.extend(start..end);
            } else {
                ledger.cut(start..end);
                mapped.retain(|address| !(start..end).contains(address));
            }
        }
        prop_assert_eq!(ledger.figures.levels.anonymous, mapped.len() as u64);
        prop_assert!(ledger.mappings.iter().flat_map(|mapping| mapping.start..mapping.end).eq(mapped));
    }
}
