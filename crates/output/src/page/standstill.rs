//! Draws who waits for whom in a job that hangs.

use std::f64::consts::TAU;

use laggard_diagnose::{Party, PartyState, Standstill};
use laggard_model::describe_ranks;
use maud::{Markup, html};

use super::text::{name, prose};
use crate::wording::standstill::describe_party;
use crate::words::grouped_count;
use crate::words::shorten;

/// The radius of a party's circle in pixels, which has room for the name of an MPI function.
const RADIUS: f64 = 44.0;

/// A place in the figure, in pixels from its centre.
#[derive(Clone, Copy, PartialEq)]
struct Point {
    x: f64,
    y: f64,
}

pub(super) fn figure(standstill: &Standstill) -> Markup {
    let parties = &standstill.parties;
    let count = parties.len() as f64;
    let ring = if count < 2.0 { 0.0 } else { (2.9 * RADIUS * count / TAU).max(2.1 * RADIUS) };
    let start = if count == 2.0 { -0.5 } else { -0.25 };
    let centre = |at: usize| {
        let (sin, cos) = (TAU * (start + at as f64 / count)).sin_cos();
        Point { x: ring * cos, y: ring * sin }
    };
    let reach = |pick: fn(Point) -> f64| {
        (0..parties.len()).map(|at| pick(centre(at))).fold(0.0, f64::max) + RADIUS + 6.0
    };
    let has_loop = parties.iter().enumerate().any(|(at, party)| party.awaited.contains(&at));
    let side = reach(|at| at.x.abs());
    let below = reach(|at| at.y);
    let above = reach(|at| -at.y) + if has_loop { 34.0 } else { 0.0 };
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
                    @let Point { x, y } = centre(at);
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
                    li .aside { "Not drawn: " (grouped_count(standstill.more as u64, "more waiting rank")) "." }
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
fn arrow(from: Point, to: Point) -> String {
    if from == to {
        return format!("M{:.1} {:.1}c-22 -44 58 -44 36 0", from.x - 18.0, from.y - RADIUS + 3.0);
    }
    let dx = to.x - from.x;
    let dy = to.y - from.y;
    let bend = Point { x: from.x + dx / 2.0 + dy / 6.0, y: from.y + dy / 2.0 - dx / 6.0 };
    format!("M{}Q{:.1} {:.1} {}", edge(from, bend), bend.x, bend.y, edge(to, bend))
}

/// The coordinates of the point just outside a circle that faces `towards`.
fn edge(centre: Point, towards: Point) -> String {
    let dx = towards.x - centre.x;
    let dy = towards.y - centre.y;
    let scale = (RADIUS + 3.0) / dx.hypot(dy);
    format!("{:.1} {:.1}", centre.x + dx * scale, centre.y + dy * scale)
}
