//! The MPI library's memory by origin.

use laggard_units::describe_bytes;
use maud::{Markup, html};

use super::text::{name, percent};
use crate::detail::Memory;

pub(super) fn table(memory: &Memory) -> Markup {
    let largest = memory.shares.iter().map(|share| share.mean_bytes).max().unwrap_or(0);
    html! {
        div .card {
            h3 {
                (describe_bytes(memory.mean_bytes)) " on the average rank, and at most "
                (describe_bytes(memory.most_bytes)) ", on rank " (memory.rank)
            }
            div .wide {
                table .figures .origins {
                    tr { th { "Taken in" } th { "By" } th { "As" } th .gauge {} th { "A rank" } }
                    @for share in &memory.shares {
                        tr {
                            th scope="row" { code { (name(&share.function)) } }
                            td { (name(&share.library)) }
                            td { (share.kind) }
                            td .gauge {
                                i .mpi style={ "width:" (percent(share.mean_bytes as f64 / largest as f64)) } {}
                            }
                            td { (describe_bytes(share.mean_bytes)) }
                        }
                    }
                }
            }
            @if memory.requested_bytes > 0 {
                p .aside {
                    "Not counted: up to " (describe_bytes(memory.requested_bytes))
                    " a rank that the application asked MPI for."
                }
            }
        }
    }
}
