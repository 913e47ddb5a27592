//! What a network is like, and which of its links a flight passes.
//!
//! Each host has one link out and one in. Hosts may hang on switches, each of which has one *uplink*
//! out and one in to the rest of the fabric. That rest is never full.

use std::sync::Arc;

use laggard_model::Nanos;

use crate::graph::{PacketKind, Route};

/// A network. Times are nanoseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NetworkModel {
    /// `L`: from the start of a small send to the end of a receive that waits for it.
    pub latency: Nanos,
    /// `G`: the time of a byte of payload on a host's link, and 0 if the run does not show it.
    pub per_byte: f64,
    /// The same on an uplink, and 0 if those are never full.
    pub uplink_per_byte: f64,
    /// For each host, its switch. It is empty if no host shares an uplink.
    pub switches: Arc<[u32]>,
    /// The bytes that pass an idle link at once: none on a wire, and some where a token bucket shapes it.
    pub burst: f64,
    /// Whether connections must be made, and their windows grow, as in TCP.
    pub starts_slowly: bool,
    /// Whether flights go frame by frame through `tcp`, and not whole over `links`.
    pub goes_by_frames: bool,
    /// Whether slow start there ends by the kernel's guess, and not just when the path is full.
    pub uses_hystart: bool,
    /// Whether a link's two directions take turns.
    pub is_half_duplex: bool,
    /// By size, what a whole message takes beyond its latencies and its time on the link.
    pub excess: Vec<SizeExcess>,
    /// The part of that which is a handshake, where there is one.
    pub handshake: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SizeExcess {
    pub bytes: f64,
    pub time: f64,
}

/// One direction of a link.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// Below [`NetworkModel::link_count`].
    pub number: usize,
    pub per_byte: f64,
}

impl NetworkModel {
    /// What the measured times of whole messages add to a flight.
    #[inline]
    pub fn excess(&self, bytes: f64, kind: PacketKind) -> f64 {
        let handshake = match kind {
            _ if self.excess.is_empty() => return 0.0,
            PacketKind::Request | PacketKind::Answer => return 0.0,
            PacketKind::Eager => 0.0,
            PacketKind::Data => self.handshake,
        };
        let above = self.excess.partition_point(|point| point.bytes < bytes);
        let low = self.excess[above.saturating_sub(1)];
        let high = self.excess[above.min(self.excess.len() - 1)];
        let share = if high.bytes > low.bytes {
            (bytes - low.bytes) / (high.bytes - low.bytes)
        } else {
            0.0
        };
        low.time + share * (high.time - low.time) - handshake
    }

    /// There are no more switches than hosts.
    pub fn link_count(&self, hosts: usize) -> usize {
        if self.uplink_per_byte > 0.0 { 4 * hosts } else { 2 * hosts }
    }

    /// The link that a flight passes after `passed` others, if it has not arrived by then.
    #[inline]
    pub fn link(&self, Route { from, to }: Route, passed: u8) -> Option<Link> {
        let inbound = usize::from(!self.is_half_duplex);
        let of_host = |host: u32, direction: usize| Link {
            number: 2 * host as usize + direction,
            per_byte: self.per_byte,
        };
        let uplink = |host: u32, direction: usize| {
            let switch = self.switches.len() + self.switches[host as usize] as usize;
            Link { number: 2 * switch + direction, per_byte: self.uplink_per_byte }
        };
        let leaves_switch = self.uplink_per_byte > 0.0
            && self.switches.get(from as usize) != self.switches.get(to as usize);
        match (passed, leaves_switch) {
            (0, _) => Some(of_host(from, 0)),
            (1, true) => Some(uplink(from, 0)),
            (2, true) => Some(uplink(to, inbound)),
            (1, false) | (3, true) => Some(of_host(to, inbound)),
            _ => None,
        }
    }

    /// The time of a byte on the narrowest link.
    pub fn slowest_per_byte(&self) -> f64 {
        self.per_byte.max(self.uplink_per_byte)
    }

    /// The time of a byte that every host sends to hosts all over the fabric at once.
    pub fn per_byte_across_fabric(&self) -> f64 {
        let switches = self.switches.iter().max().map_or(1.0, |&last| f64::from(last) + 1.0);
        let hosts_per_switch = self.switches.len() as f64 / switches;
        let leaving = hosts_per_switch * (1.0 - 1.0 / switches);
        self.per_byte.max(leaving * self.uplink_per_byte)
    }
}
