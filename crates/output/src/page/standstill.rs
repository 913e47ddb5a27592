//! Draws who waits for whom in a job that hangs.

use std::f64::consts::TAU;

use laggard_diagnose::{Party, PartyState, Standstill};
use laggard_model::describe_ranks;
use maud::{Markup, html};

use super::text::{name, plural, prose};
use crate::wording::standstill::describe_party;
use crate::words::shorten;

/// Of a party's circle.
const RADIUS: f64 = 44.0;

pub(super) fn figure(standstill: &Standstill) -> Markup {
    let parties = &standstill.parties;
    let count = parties.len() as f64;
    let ring = if count < 2.0 { 0.0 } else { (2.9 * RADIUS * count / TAU).max(2.1 * RADIUS) };
    let start = if count == 2.0 { -0.5 } else { -0.25 };
    let centre = |at: usize| {
        let (sin, cos) = (TAU * (start + at as f64 / count)).sin_cos();
        (ring * cos, ring * sin)
    };
    let reach = |pick: fn((f64, f64)) -> f64| {
        (0..parties.len()).map(|at| pick(centre(at))).fold(0.0, f64::max) + RADIUS + 6.0
    };
    let has_loop = parties.iter().enumerate().any(|(at, party)| party.awaited.contains(&at));
    let (side, below) = (reach(|at| at.0.abs()), reach(|at| at.1));
    let above = reach(|at| -at.1) + if has_loop { 34.0 } else { 0.0 };
    html! {
        section #standstill .card {
            h2 { "Who waits for whom" }
            svg role="img" aria-label="Each arrow points to the rank that is waited for."
                width=(2.0 * side) viewBox={ (-side) " " (-above) " " (2.0 * side) " " (above + below) } {
                marker #head viewBox="0 0 10 10" refX="9" refY="5" markerWidth="5" markerHeight="5" orient="auto" {
                    path d="M0 0L10 5L0 10z" {}
                }
                @for (at, party) in parties.iter().enumerate() {
                    @for &other in &party.awaited {
                        path .arrow d=(arrow(centre(at), centre(other))) marker-end="url(#head)" {}
                    }
                    @let (x, y) = centre(at);
                    g .party .waits[call(party).is_some()] transform=(format!("translate({x:.1} {y:.1})")) {
                        circle r=(RADIUS) {}
                        text y="-2" { (shorten(&describe_ranks(&party.ranks), 12)) }
                        text .call y="14" {
                            (shorten(&name(call(party).unwrap_or("elsewhere")), 13))
                        }
                    }
                }
            }
            ul {
                @for party in parties { li { (prose(&describe_party(party))) } }
                @if standstill.more > 0 {
                    li .aside { "Not drawn: " (plural(standstill.more as u64, "more waiting rank")) "." }
                }
            }
        }
    }
}

/// The MPI function that a party waits in.
fn call(party: &Party) -> Option<&str> {
    match &party.state {
        PartyState::Waiting(blocked) => Some(&blocked.site.call),
        PartyState::Elsewhere(_) => None,
    }
}

/// A bow from one circle's edge to another's, so that two that are opposed do not meet.
fn arrow(from: (f64, f64), to: (f64, f64)) -> String {
    if from == to {
        return format!("M{:.1} {:.1}c-22 -44 58 -44 36 0", from.0 - 18.0, from.1 - RADIUS + 3.0);
    }
    let (x, y) = (to.0 - from.0, to.1 - from.1);
    let bend = (from.0 + x / 2.0 + y / 6.0, from.1 + y / 2.0 - x / 6.0);
    let edge = |centre: (f64, f64)| {
        let (x, y) = (bend.0 - centre.0, bend.1 - centre.1);
        let scale = (RADIUS + 3.0) / x.hypot(y);
        format!("{:.1} {:.1}", centre.0 + x * scale, centre.1 + y * scale)
    };
    format!("M{}Q{:.1} {:.1} {}", edge(from), bend.0, bend.1, edge(to))
}
