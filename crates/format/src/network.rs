//! Signs of congestion, and what the governor was told and did.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// In a thread's events, a call of this name is time for which the governor held the next send.
pub const HELD: &str = "[held back by the governor]";

const SENSITIVITY: &str = "LAGGARD_SENSITIVITY";
const PACE_SOCKETS: &str = "LAGGARD_PACE_SOCKETS";

/// The signals at one moment. Times are microseconds, and counters run on from reading to reading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Signals {
    /// The wall clock.
    pub time: u64,
    /// Those of the MPI library's TCP connections that have sent since they were last read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connections: Vec<Connection>,
    /// Whether the rank has more connections than are read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// Each port of the node's fast network, with the time that it was stalled. One rank reads them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<(String, u64)>,
    /// The ports whose counter of stalls has stopped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stopped_ports: Vec<String>,
}

/// The sending side of a TCP connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Connection {
    /// Tells a rank's connections apart.
    pub id: u64,
    /// The smoothed round-trip time, with any time by which acknowledgements were delayed.
    pub round_trip: u32,
    /// The least round-trip time of the last five minutes.
    pub least_round_trip: u32,
    /// The bytes that have arrived.
    pub delivered: u64,
    /// The time with data waiting or on its way, and room for it at the receiver.
    pub busy: u64,
    /// The segments that are on their way.
    pub in_flight: u32,
    /// The bytes a second that got through in a recent round trip, or 0 if that is not known.
    pub delivery_rate: u64,
}

/// What a rank's governor has done so far. Times are microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Governed {
    /// The sensitivity that it was given.
    pub sensitivity: f64,
    /// The time in which any limit was set.
    pub limited: u64,
    /// The time that paced connections would have saved at the rates that they reach unpaced.
    pub paced: u64,
    /// The time that sends waited for their turn.
    pub spaced: u64,
}

/// What `laggard govern` tells the probe, through the job's environment.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Governing {
    /// The job's delay sensitivity.
    pub sensitivity: f64,
    /// Whether the kernel may pace the MPI library's sockets.
    pub paces_sockets: bool,
}

impl Governing {
    /// The usual settings for a job of this sensitivity.
    pub fn new(sensitivity: f64) -> Governing {
        Governing { sensitivity, paces_sockets: true }
    }

    /// The environment variables that carry them.
    pub fn to_environment(&self) -> Vec<(&'static str, OsString)> {
        vec![
            (SENSITIVITY, self.sensitivity.to_string().into()),
            (PACE_SOCKETS, u8::from(self.paces_sockets).to_string().into()),
        ]
    }

    /// The settings in this process's environment, if it is to be governed.
    pub fn from_environment() -> Option<Governing> {
        let sensitivity = std::env::var(SENSITIVITY).ok()?.parse().ok()?;
        let paces_sockets = std::env::var_os(PACE_SOCKETS).is_none_or(|value| value != "0");
        Some(Governing { sensitivity, paces_sockets })
    }
}

/// What a rank's MPI library has sent over TCP so far, and what may have made it choose that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transport {
    /// The bytes that went to this same host.
    pub local_bytes: u64,
    /// Those that went to others.
    pub remote_bytes: u64,
    /// The host's ports of a fast network that are up, such as `mlx5_0/1`.
    pub fast_ports: Vec<String>,
    /// The settings that choose among transports.
    pub settings: Vec<TransportSetting>,
}

/// A setting that chooses among transports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TransportSetting {
    /// Its name as an environment variable, such as `OMPI_MCA_btl`.
    pub name: String,
    /// Its value.
    pub value: String,
    /// The file that it is from, unless that is the environment.
    pub file: Option<String>,
}
