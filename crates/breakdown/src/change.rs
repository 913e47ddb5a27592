//! A breakdown with one component changed.

use std::fmt;
use std::str::FromStr;

use laggard_units::{parse_seconds, parse_share};

use crate::{Breakdown, Component, Error, Part, Sum};

/// A new time for a component or a layer: `flight=-50%`, `UCP=+20ns` or `MPI post=200ns`.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    name: String,
    amount: String,
    /// The new time is the old one times this factor, plus `ns`.
    factor: f64,
    ns: f64,
}

impl FromStr for Change {
    type Err = Error;

    fn from_str(text: &str) -> Result<Change, Error> {
        let refuse = |cause: &str| {
            Error(format!("{cause}; write for example flight=-50%, flight=+1us or flight=200ns"))
        };
        let (name, amount) = text.split_once('=').ok_or_else(|| refuse("there is no ="))?;
        let name = name.trim().to_owned();
        let amount = amount.trim().to_owned();
        let (sign, size) = match amount.strip_prefix(['-', '−', '–']) {
            Some(size) => (Some(-1.0), size),
            None => amount.strip_prefix('+').map_or((None, &*amount), |size| (Some(1.0), size)),
        };
        let (factor, ns) = match (sign, parse_share(size), parse_seconds(size)) {
            (Some(sign), Ok(share), _) if sign * share >= -1.0 => (1.0 + sign * share, 0.0),
            (Some(_), Ok(_), _) => return Err(refuse("no more than 100% can be cut")),
            (None, Ok(_), _) => return Err(refuse("a percentage needs a sign")),
            (Some(sign), _, Ok(seconds)) => (1.0, sign * seconds * 1e9),
            (None, _, Ok(seconds)) => (0.0, seconds * 1e9),
            _ => return Err(refuse(&format!("{amount:?} is no percentage or time with a unit"))),
        };
        Ok(Change { name, amount, factor, ns })
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.name, self.amount)
    }
}

/// `MPI post`, `mpi_post` and `mpi-post` are one name.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    letters(a) == letters(b)
}

fn list_distinct<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut distinct = Vec::new();
    for word in words {
        if !distinct.contains(&word) {
            distinct.push(word);
        }
    }
    distinct.join(", ")
}

impl Sum {
    /// Gives the chosen components a new total in their old proportions, and returns the time added.
    fn resize(&mut self, chosen: impl Fn(&Component) -> bool, total: impl Fn(f64) -> f64) -> f64 {
        let members: Vec<_> = self.components.iter_mut().filter(|c| chosen(c)).collect();
        let old: f64 = members.iter().map(|member| member.ns).sum();
        let count = members.len() as f64;
        let mut added = 0.0;
        for member in members {
            let ns = total(old) * if old > 0.0 { member.ns / old } else { 1.0 / count };
            added += ns - member.ns;
            member.ns = ns;
            member.quartiles_ns = None;
        }
        self.observed_ns = (self.observed_ns + added).max(0.0);
        self.quartiles_ns = self.quartiles_ns.map(|ns| (ns + added).max(0.0));
        added
    }
}

impl Breakdown {
    /// The breakdown as it would be after the change. A time refers to the latency; the same
    /// components of the injection change in proportion. Messages of all sizes gain alike.
    pub fn changed(&self, change: &Change) -> Result<Breakdown, Error> {
        let all = || self.latency.components.iter().chain(&self.injection.components);
        let by_name = all().any(|component| same_name(&component.name, &change.name));
        let chosen =
            |c: &Component| same_name(if by_name { &c.name } else { &c.layer }, &change.name);
        let total_in = |sum: &Sum| {
            sum.components.iter().filter(|c| chosen(c)).map(|c| c.ns).reduce(|sum, ns| sum + ns)
        };
        let Some(old) = total_in(&self.latency).or(total_in(&self.injection)) else {
            return Err(Error(format!(
                "the breakdown has no component {:?}; name one of {}, or one of the layers {}",
                change.name,
                list_distinct(all().map(|component| &*component.name)),
                list_distinct(all().map(|component| &*component.layer))
            )));
        };
        let new = old * change.factor + change.ns;
        if new < 0.0 {
            return Err(Error(format!("{change} cuts more than the {old:.0} ns that there are")));
        }
        let mut changed = self.clone();
        let added = changed.latency.resize(chosen, |_| new);
        let gap =
            changed.injection.resize(chosen, |ns| if old > 0.0 { ns * new / old } else { new });
        let shift = |ns: &mut f64, by: f64| *ns = (*ns + by).max(0.0);
        changed.sizes.iter_mut().for_each(|size| shift(&mut size.ns, added));
        if let Some(loggp) = &mut changed.loggp {
            let ns = |sum: &Sum, part| sum.ns_of(part).unwrap_or(0.0);
            let by = |part| ns(&changed.latency, part) - ns(&self.latency, part);
            shift(&mut loggp.send_overhead_ns, by(Part::Post));
            shift(&mut loggp.latency_ns, by(Part::Flight));
            shift(&mut loggp.receive_overhead_ns, by(Part::Completion));
            shift(&mut loggp.gap_ns, gap);
        }
        changed.update_derived();
        Ok(changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::tests::example;

    fn apply(text: &str) -> Result<Breakdown, Error> {
        example().changed(&text.parse()?)
    }

    #[test]
    fn a_change_reaches_latency_overheads_gap_and_all_sizes() {
        for (text, expected) in [
            ("flight=-50%", [700.0, 300.0, 250.0, 40700.0]),
            ("Flight = +1 µs", [2000.0, 300.0, 250.0, 42000.0]),
            ("uct_post=50ns", [850.0, 150.0, 130.0, 40850.0]),
            ("mpi=-100%", [750.0, 200.0, 160.0, 40750.0]),
            ("MPI wait=+100%", [1000.0, 300.0, 260.0, 41000.0]),
        ] {
            let new = apply(text).unwrap().network();
            let got =
                [new.latency, new.send_overhead.unwrap(), new.gap.unwrap(), new.seconds(400000)];
            assert_eq!(got.map(|seconds| (seconds * 1e9).round()), expected, "{text}");
        }
    }

    #[test]
    fn unclear_changes_are_refused() {
        for (text, cause) in [
            ("flight", "no ="),
            ("flight=50%", "needs a sign"),
            ("flight=50", "with a unit"),
            ("flight=-101%", "100%"),
            ("flight=-1us", "the 600 ns"),
            ("wire=1us", "MPI completion, MPI wait, or one of the layers MPI, UCT, network"),
        ] {
            let error = apply(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
