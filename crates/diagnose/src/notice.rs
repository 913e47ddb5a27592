//! What is missing, repaired or doubtful in a diagnosis.

use std::collections::BTreeMap;

use crate::evidence::hosts::Host;
use crate::{GpuUnknown, ProbeCost};

/// Something that the user must be told beside the findings.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// What loading found.
    Input(laggard_model::Notice),
    /// What the passes found.
    Analysis(laggard_analysis::Notice),
    /// A port's counter of stalls had stopped at its greatest value, so congestion went unseen.
    StallCounterStopped {
        /// The first host with such a port.
        host: String,
        /// Its port.
        port: String,
        /// The number of other hosts with one.
        other_hosts: usize,
    },
    /// Ranks had no CPU inside MPI calls, so the time in MPI overstates the cost of communication.
    PreemptedInMpi {
        /// For how long, summed over ranks.
        seconds: f64,
    },
    /// The probe took a notable part of some rank's time.
    ProbeCost(ProbeCost),
    /// Something is not known of the GPUs.
    Gpus {
        /// What.
        unknown: GpuUnknown,
        /// Where.
        hosts: Vec<String>,
    },
}

impl Notice {
    /// A run that is too short for findings about GPUs may also end before they are read.
    pub(crate) fn of_gpus(hosts: &[Host]) -> impl Iterator<Item = Notice> + use<> {
        let mut places = BTreeMap::<GpuUnknown, Vec<String>>::new();
        for host in hosts.iter().filter(|host| host.can_show_waste()) {
            for unknown in host.gpus().unknown {
                places.entry(unknown).or_default().push(host.name.to_owned());
            }
        }
        places.into_iter().map(|(unknown, hosts)| Notice::Gpus { unknown, hosts })
    }
}
