//! Times that only an analyser on the hardware can measure, from a TOML file.

use std::path::Path;

use laggard_units::parse_seconds;
use toml::de::{DeTable, DeValue};

use crate::change::same_name;
use crate::input::{quoted, read_text};
use crate::{Breakdown, Component, Error, Notice, Part, Sum};

/// A key of the file, and the component that it gives.
struct MachineKey {
    key: &'static str,
    name: &'static str,
    layer: &'static str,
    /// The part of a message's way that it splits.
    part: Part,
}

/// In the order of a message's way.
const KEYS: [MachineKey; 7] = [
    MachineKey { key: "descriptor", name: "descriptor", layer: "device", part: Part::Post },
    MachineKey { key: "barriers", name: "barriers", layer: "device", part: Part::Post },
    MachineKey { key: "pio_copy", name: "PIO copy", layer: "device", part: Part::Post },
    MachineKey { key: "pcie", name: "PCIe", layer: "I/O", part: Part::Flight },
    MachineKey { key: "wire", name: "wire", layer: "network", part: Part::Flight },
    MachineKey { key: "switch", name: "switch", layer: "network", part: Part::Flight },
    MachineKey { key: "root_complex", name: "root complex", layer: "I/O", part: Part::Flight },
];

/// Times for one small message going one way, which split the flight and the transport's post.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineFile {
    ns: [Option<f64>; KEYS.len()],
}

impl MachineFile {
    /// Reads lines like `wire = "275ns"`. They may be grouped in tables.
    pub fn read(path: &Path) -> Result<MachineFile, Error> {
        const EXAMPLE: &str = "write for example wire = \"275ns\"";
        let text = read_text(path, 1)?;
        let line_of = |at: usize| text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
        let refuse = |at: usize, cause: String| Error::at(path, line_of(at), cause);
        let document = DeTable::parse(&text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            let line = quoted(text.lines().nth(line_of(at) - 1).unwrap_or_default());
            refuse(at, format!("{line} is not valid TOML ({}); {EXAMPLE}", error.message().trim()))
        })?;
        let mut file = MachineFile::default();
        let mut tables = vec![document.get_ref()];
        while let Some(table) = tables.pop() {
            for (key, value) in table {
                let at = key.span().start;
                let key = key.get_ref();
                let index = KEYS.iter().position(|known| same_name(known.key, key));
                match (value.get_ref(), index) {
                    (DeValue::Table(table), None) => tables.push(table),
                    (_, None) if key == "name" => {}
                    (_, None) => {
                        let keys = KEYS.map(|known| known.key).join(", ");
                        return Err(refuse(
                            at,
                            format!("{} is not a key; use {keys} or name", quoted(key)),
                        ));
                    }
                    (DeValue::String(time), Some(index)) => {
                        let seconds =
                            parse_seconds(time).map_err(|cause| refuse(at, cause.to_string()))?;
                        if file.ns[index].replace(seconds * 1e9).is_some() {
                            return Err(refuse(at, format!("{key} is given twice; keep one")));
                        }
                    }
                    _ => {
                        return Err(refuse(
                            at,
                            format!("{key} needs a time with its unit, in quotes; {EXAMPLE}"),
                        ));
                    }
                }
            }
        }
        if file == MachineFile::default() {
            return Err(Error::in_file(path, format!("it gives no time; {EXAMPLE}")));
        }
        Ok(file)
    }

    /// Takes its times for one part out of the measured component that holds them.
    fn split(&self, part: Part, what: &str, sum: &mut Sum) -> Option<Notice> {
        let given = KEYS.iter().zip(self.ns).filter(|(key, _)| key.part == part);
        let given = given.filter_map(|(&MachineKey { name, layer, part, .. }, ns)| {
            Some(Component {
                name: name.into(),
                layer: layer.into(),
                part,
                ns: ns?,
                ..Component::default()
            })
        });
        let given: Vec<_> = given.collect();
        let total = given.iter().map(|component| component.ns).reduce(|sum, ns| sum + ns)?;
        let at = sum.components.iter().rposition(|component| component.part == part)?;
        let whole = &mut sum.components[at];
        let cause = if KEYS.iter().any(|key| key.name == whole.name) {
            format!("the {what} has been split by one already")
        } else if total > whole.ns {
            format!(
                "they come to {total:.0} ns, but the {} in the {what} is {:.0} ns",
                whole.name, whole.ns
            )
        } else {
            whole.ns -= total;
            whole.quartiles_ns =
                whole.quartiles_ns.map(|both| both.map(|ns| (ns - total).max(0.0)));
            whole.name = format!("rest of {}", whole.name);
            sum.components.splice(at + 1..at + 1, given);
            return None;
        };
        let names: Vec<_> = given.iter().map(|component| component.name.as_str()).collect();
        let message =
            format!("The machine file's times for {} are not used: {cause}.", names.join(", "));
        Some(Notice::new("machine_file", message))
    }

    /// Adds its times as components. The sums stay as they were measured.
    pub fn apply(&self, breakdown: &mut Breakdown) {
        let notices = [
            self.split(Part::Post, "latency", &mut breakdown.latency),
            self.split(Part::Flight, "latency", &mut breakdown.latency),
            self.split(Part::Post, "injection", &mut breakdown.injection),
        ];
        breakdown.notices.extend(notices.into_iter().flatten());
        breakdown.update_derived();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::file_with;
    use crate::result::tests::example;

    fn apply(text: &str) -> Result<Breakdown, Error> {
        let mut breakdown = example();
        MachineFile::read(file_with(text).path())?.apply(&mut breakdown);
        Ok(breakdown)
    }

    #[test]
    fn times_are_taken_out_of_their_component() {
        let text = "\u{feff}name = 'rack 2'\r\npio-copy = '180 ns'\r\n[flight]\r\nwire = '0.25 µs' # cable\r\nPCIe = '100ns'";
        let breakdown = apply(text).unwrap();
        let times = breakdown.latency.components.iter().map(|c| format!("{} {:.0}", c.name, c.ns));
        assert_eq!(
            times.collect::<Vec<_>>().join(", "),
            "MPI post 100, rest of UCT post 20, PIO copy 180, rest of flight 250, PCIe 100, wire 250, MPI completion 150"
        );
        assert_eq!(breakdown.latency.what_if.len(), 7 * 9);
        assert_eq!(breakdown.injection.components, example().injection.components);
        assert!(
            breakdown.notices[0]
                .message
                .contains("180 ns, but the UCT post in the injection is 160")
        );
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_line() {
        for (text, cause) in [
            ("# nothing", "gives no time"),
            ("\nwire = 275", "line 2: wire needs a time with its unit"),
            ("\nwire = '275'", "line 2: \"275\" has no unit"),
            ("\nwire = 275ns", "line 2: \"wire = 275ns\" is not valid TOML"),
            ("\nwires = '1ns'", "line 2: \"wires\" is not a key"),
            ("wire = '1ns'\n[a]\nWire = '2ns'", "line 3: Wire is given twice"),
        ] {
            let error = apply(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
