//! Figures as people read them.

/// From this share of a unit on, a value is rounded to 1.00 of that unit.
const ROUNDS_TO_ONE: f64 = 0.9995;

/// The decimals that give a value of 1 or more three digits once it is rounded.
fn decimals_for(value: f64) -> usize {
    usize::from(value < 99.95) + usize::from(value < 9.995)
}

/// A duration to three digits, in the unit that suits it: "1.25 s", "340 µs".
pub fn describe_seconds(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    match units.into_iter().find(|(unit, _)| seconds >= unit * ROUNDS_TO_ONE) {
        Some((unit, name)) => {
            let value = seconds / unit;
            let decimals = decimals_for(value);
            format!("{value:.decimals$} {name}")
        }
        None if seconds < 0.5e-9 => "0 s".to_owned(),
        None => format!("{:.0} ns", seconds * 1e9),
    }
}

/// A fraction as a percentage: "38%", "2.5%".
pub fn describe_share(share: f64) -> String {
    let percent = share.max(0.0) * 100.0;
    let decimals = usize::from((0.05..9.95).contains(&percent));
    format!("{percent:.decimals$}%")
}

/// A size to three digits: "1.25 GiB".
pub fn describe_bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let value = bytes as f64 / 1024f64.powi(power as i32);
    let decimals = if power == 0 { 0 } else { decimals_for(value) };
    format!("{value:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

/// Bytes a second as a network's rate is given, to three digits: "95.6 Mbit/s".
pub fn describe_rate(bytes_per_second: f64) -> String {
    let bits = 8.0 * bytes_per_second;
    let power = ((bits / ROUNDS_TO_ONE).log10() / 3.0).floor().clamp(0.0, 4.0);
    let value = bits / 1000f64.powf(power);
    let decimals = decimals_for(value);
    format!("{value:.decimals$} {}bit/s", ["", "k", "M", "G", "T"][power as usize])
}

#[test]
fn figures_have_three_digits_and_a_fitting_unit() {
    let described = [1234.5, 0.99999, 0.0456, 3.4e-4, 7e-9, 0.0].map(describe_seconds);
    assert_eq!(described, ["1234 s", "1.00 s", "45.6 ms", "340 µs", "7 ns", "0 s"]);
    assert_eq!([0.381, 0.025, 0.0, 1.0].map(describe_share), ["38%", "2.5%", "0%", "100%"]);
}
