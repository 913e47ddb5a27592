//! The map of which rank sat on which core.

use laggard_diagnose::tables::{CpuRow, GpuRow, NodeRow};
use laggard_model::GpuNumber;
use laggard_units::{describe_bytes, describe_share};
use maud::{Markup, html};

use super::text::{name, percent};
use crate::placement::by_place;
use crate::words::describe_cpus;
use crate::words::grouped_count;

/// More than any real node has, so that a damaged input cannot make the page huge.
const MAX_CPUS: usize = 2048;
const MAX_GPUS: usize = 16;
/// With more ranks, a sentence for each would be longer than the map.
const MAX_NAMED_RANKS: usize = 8;

pub(super) fn node(node: &NodeRow) -> Markup {
    let cpus = by_place(&node.cpus[..node.cpus.len().min(MAX_CPUS)]);
    let domain = |row: &CpuRow| (row.place.socket, row.place.numa);
    html! {
        article .node .card {
            h3 { (name(&node.host)) }
            p .aside {
                (grouped_count(node.ranks.len() as u64, "rank")) " · " (grouped_count(node.cpus.len() as u64, "CPU"))
                @if let Some(bytes) = node.memory_bytes { " · " (describe_bytes(bytes)) }
            }
            @for cpus in cpus.chunk_by(|a, b| domain(a) == domain(b)) {
                h4 {
                    @if let Some(socket) = cpus[0].place.socket { span { "socket " (socket) } }
                    @if let Some(numa) = cpus[0].place.numa { span { "NUMA " (numa) } }
                }
                div .cores {
                    @for core in cpus.chunk_by(|a, b| a.place.core == b.place.core) {
                        div .core { @for row in core { (cpu(row)) } }
                    }
                }
            }
            @for row in node.gpus.iter().take(MAX_GPUS) { (gpu(row)) }
            @if let Some(energy) = crate::energy::summary(std::slice::from_ref(node)) {
                p .aside { "Energy: " (energy) }
            }
            @if node.ranks.len() <= MAX_NAMED_RANKS {
                @for rank in node.ranks.iter().filter(|rank| !rank.cpus.is_empty()) {
                    p .aside {
                        "Rank " (rank.rank) " may use " (describe_cpus(&rank.cpus)) " and has "
                        (grouped_count(rank.busy_threads as u64, "busy thread")) "."
                    }
                }
            }
        }
    }
}

fn cpu(row: &CpuRow) -> Markup {
    let mut ranks: Vec<u32> = row.threads.iter().map(|&(rank, _)| rank).collect();
    ranks.dedup();
    let busy = row.busy_share;
    let title = format!(
        "CPU {}: {}, busy {}",
        row.place.cpu,
        grouped_count(row.threads.len() as u64, "thread"),
        busy.map_or("-".to_owned(), describe_share)
    );
    html! {
        div .cpu .used[!ranks.is_empty()] .shared[row.threads.len() > 1] title=(title)
            style={ "--busy:" (percent(busy.unwrap_or(0.0))) } {
            small { (row.place.cpu) }
            (few(&ranks))
            @if ranks.len() == 1 && row.threads.len() > 1 { "×" (row.threads.len()) }
        }
    }
}

fn few(ranks: &[u32]) -> String {
    let named: Vec<String> = ranks.iter().take(4).map(|rank| format!("r{rank}")).collect();
    named.join(" ") + if ranks.len() > named.len() { " …" } else { "" }
}

fn gpu(row: &GpuRow) -> Markup {
    html! {
        p .device {
            span .cpu .used[!row.ranks.is_empty()] style={ "--busy:" (percent(row.busy.unwrap_or(0.0))) } {
                small { "GPU " (GpuNumber::of(&row.facts).to_string()) } (few(&row.ranks))
            }
            span {
                (name(&row.facts.name))
                ", " (name(&row.facts.bus))
                @if let Some(numa) = row.facts.numa { ", NUMA " (numa) }
                @if let Some(busy) = row.busy { ", busy " (describe_share(busy)) }
            }
        }
    }
}
