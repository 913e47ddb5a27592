//! The options that say which hosts share an uplink.

use std::num::NonZeroU32;

use laggard_predict::{Assumptions, Switches};
use laggard_units::parse_bytes_per_second;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("switches").requires("uplinks"))]
#[command(group = clap::ArgGroup::new("uplinks").multiple(true).requires("switches"))]
pub struct FabricOptions {
    /// The rate of the one link from each switch to the rest of the fabric
    #[arg(long, value_name = "RATE", value_parser = parse_bytes_per_second, group = "uplinks", conflicts_with = "ideal")]
    pub uplink: Option<f64>,
    /// The same in the recorded run [default: never full]
    #[arg(long, value_name = "RATE", value_parser = parse_bytes_per_second, group = "uplinks")]
    recorded_uplink: Option<f64>,
    /// So many hosts share a switch, in the order of their ranks
    #[arg(long, value_name = "COUNT", group = "switches")]
    hosts_per_switch: Option<NonZeroU32>,
    /// These hosts share a switch; may be given for each. All others share one more
    #[arg(long, value_name = "HOST,HOST", group = "switches")]
    switch: Vec<String>,
}

impl FabricOptions {
    pub fn add_to(&self, assumptions: &mut Assumptions) {
        let lists: Vec<_> = self.switch.iter().map(|list| host_names(list)).collect();
        let named = (!lists.is_empty()).then_some(Switches::Named(lists));
        assumptions.switches = self.hosts_per_switch.map(Switches::OfSize).or(named);
        assumptions.recorded_uplink = self.recorded_uplink;
    }
}

/// Commas or white space part them, so that the output of `scontrol show hostnames` will do.
fn host_names(list: &str) -> Vec<String> {
    list.replace(',', " ").split_whitespace().map(str::to_owned).collect()
}
