//! What goes with a fit of the MPI library's memory over several runs.

use laggard_diagnose::comparison::GrowthRemark;
use laggard_units::describe_bytes;

use super::memory::describe_setting;

pub(crate) fn word(remark: &GrowthRemark) -> String {
    match remark {
        GrowthRemark::FastestGrowing { kind, library, function, bytes, setting } => {
            let advice = match setting {
                Some(setting) => {
                    format!("Make those buffers smaller with {}.", describe_setting(setting))
                }
                None => "Fewer ranks with more threads each need less of it.".to_owned(),
            };
            format!(
                "What grows most is the {} memory that {library} takes in {function}, by {}. \
                 {advice}",
                kind.name(),
                describe_bytes(*bytes),
            )
        }
        GrowthRemark::TwoRankCounts => {
            "Two rank counts cannot show whether the growth is linear; add a third.".to_owned()
        }
        GrowthRemark::OneHost => {
            "All runs were on one host. Shared segments stop growing once a host is full, and peers \
             on other hosts cost what the network's library needs; add a run on several."
                .to_owned()
        }
    }
}
