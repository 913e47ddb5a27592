//! A list of ranks.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::Refusal;

/// Ranks as in `0-7,12`. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankList(Vec<RangeInclusive<u32>>);

impl RankList {
    /// Whether the list names this rank.
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }

    /// The highest rank that it names.
    pub fn highest(&self) -> u32 {
        self.0.iter().map(|range| *range.end()).max().unwrap_or(0)
    }
}

impl Display for RankList {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let describe = |range: &RangeInclusive<u32>| match range.start() == range.end() {
            true => range.start().to_string(),
            false => format!("{}-{}", range.start(), range.end()),
        };
        out.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for RankList {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let refuse = |cause| Refusal::new(cause, "0-7,12");
        let range = |part: &str| {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            match (first.trim().parse(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
                (Ok(_), Ok(_)) => Err(refuse(format!("the range {part:?} runs backwards"))),
                _ => Err(refuse(format!("{part:?} is not a rank or a range of ranks"))),
            }
        };
        let list = text.trim().trim_end_matches(',');
        list.split(',').map(str::trim).map(range).collect::<Result<_, _>>().map(RankList)
    }
}

#[test]
fn lists_hold_their_ranges_and_refuse_the_rest() {
    let list: RankList = "12, 0-2,".parse().unwrap();
    assert_eq!((0..20).filter(|&rank| list.contains(rank)).collect::<Vec<_>>(), [0, 1, 2, 12]);
    assert_eq!(list.highest(), 12);
    assert_eq!(list.to_string(), "12,0-2");
    for text in ["", "3-1", "-1", "a", "1,,2", "99999999999"] {
        assert!(text.parse::<RankList>().is_err(), "{text}");
    }
}
