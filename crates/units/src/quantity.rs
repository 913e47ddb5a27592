//! A number with its unit.

use bytesize::ByteSize;

use crate::Refusal;

/// Any value up to this fits in 64 bits.
const MAX_VALUE: f64 = 1e18;

/// A time of zero or more, in seconds: `50us`, `50 µs`, `1.5ms`, `2 min`.
pub fn parse_seconds(text: &str) -> Result<f64, Refusal> {
    parse(text, "50us, 1.5ms or 2s", |unit| match unit.to_lowercase().as_str() {
        "ps" => Some(1e-12),
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => Some(1e-9),
        // The micro sign and the Greek letter look the same.
        "us" | "\u{b5}s" | "\u{3bc}s" | "usec" | "\u{b5}sec" | "\u{3bc}sec" | "microsecond"
        | "microseconds" => Some(1e-6),
        "ms" | "msec" | "millisecond" | "milliseconds" => Some(1e-3),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "min" | "minute" | "minutes" => Some(60.0),
        "h" | "hour" | "hours" => Some(3600.0),
        _ => None,
    })
}

/// A rate above zero, in bytes a second: `100Gbit/s`, `100 Gbps`, `12GB/s`, `1.5GiB/s`.
pub fn parse_bytes_per_second(text: &str) -> Result<f64, Refusal> {
    const EXAMPLE: &str = "100Gbit/s or 12GB/s";
    let rate = parse(text, EXAMPLE, rate_unit)?;
    if rate > 0.0 { Ok(rate) } else { Err(Refusal::new("a rate must be above zero", EXAMPLE)) }
}

/// A size in bytes: `8192B`, `200MB`, `1.5 GiB`.
pub fn parse_bytes(text: &str) -> Result<u64, Refusal> {
    let bytes_in = |unit: &str| format!("1{unit}").parse::<ByteSize>().ok();
    let factor = |unit: &str| bytes_in(unit).filter(|_| unit.starts_with(char::is_alphabetic));
    Ok(parse(text, "64KiB or 200MB", |unit| Some(factor(unit)?.0 as f64))?.round() as u64)
}

/// A percentage of zero or more, as a fraction: `25%` is 0.25.
pub fn parse_share(text: &str) -> Result<f64, Refusal> {
    parse(text, "25%", |unit| matches!(unit, "%" | "percent").then_some(0.01))
}

/// The bytes a second in one of this unit.
fn rate_unit(unit: &str) -> Option<f64> {
    let unit = unit.replace(' ', "");
    let per_second = |suffix: &str| {
        let at = unit.len().checked_sub(suffix.len())?;
        unit.get(at..)?.eq_ignore_ascii_case(suffix).then(|| &unit[..at])
    };
    let amount = ["/s", "/sec", "ps"].into_iter().find_map(per_second).unwrap_or(&unit);
    let (prefix, name) = amount.split_at(amount.find(['b', 'B'])?);
    let bytes = match name.to_lowercase().as_str() {
        // Like `tc`, people leave out "a second" after "Mbit". "12GB" is a size.
        "bit" | "bits" => 0.125,
        _ if amount.len() == unit.len() => return None,
        "byte" | "bytes" => 1.0,
        "b" if name == "B" && !unit.ends_with("PS") => 1.0,
        // Whoever writes "gb/s" ignores case, and may mean bits or bytes.
        "b" if name == "b" && !(unit.contains('/') && prefix.starts_with(['m', 'g', 't'])) => 0.125,
        _ => return None,
    };
    let prefix = prefix.to_lowercase();
    let (letter, base) = match prefix.strip_suffix('i') {
        Some(letter) if !letter.is_empty() => (letter, 1024f64),
        _ => (prefix.as_str(), 1000f64),
    };
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == letter)?;
    Some(bytes * base.powi(power as i32))
}

fn parse(
    text: &str,
    example: &'static str,
    factor_of: impl Fn(&str) -> Option<f64>,
) -> Result<f64, Refusal> {
    let refuse = |cause: String| Err(Refusal::new(cause, example));
    let text = text.trim();
    // No unit begins with an e, so that one belongs to an exponent.
    let end = text.find(|c: char| !c.is_ascii_digit() && !"+-.,eE".contains(c));
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    let unit = unit.trim_start();
    if number.contains(',') {
        return refuse(format!("the comma in {text:?} can be read in two ways: use a point"));
    }
    let Ok(number) = number.parse::<f64>() else {
        return refuse(format!("{text:?} does not begin with a number"));
    };
    match factor_of(unit).map(|factor| factor * number) {
        None if unit.is_empty() => refuse(format!("{text:?} has no unit")),
        None => refuse(format!("{unit:?} is not a clear unit for this")),
        Some(value) if value < 0.0 => refuse(format!("{text:?} is negative")),
        Some(value) if value > MAX_VALUE => refuse(format!("{text:?} is too large")),
        Some(value) => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(parse: fn(&str) -> Result<f64, Refusal>, texts: &[&str], expected: f64) {
        for text in texts {
            let value = parse(text).unwrap();
            assert!((value / expected - 1.0).abs() < 1e-12, "{text} gave {value}");
        }
    }

    #[test]
    fn spellings_of_one_quantity_agree() {
        let times = ["50us", " 50 µs", "50\u{a0}μs", "0.05ms", ".05 msec", "5e-5s", "+50000NS"];
        check(parse_seconds, &times, 50e-6);
        let rates = ["100Gbit/s", "100 Gb/s", "100gbps", "100gbit", "12.5GB/s", "12500 MBytes/sec"];
        check(parse_bytes_per_second, &rates, 12.5e9);
        check(parse_bytes_per_second, &["1MiB/s", "8192 Kibit/s"], 1048576.0);
        check(parse_share, &["25%", "25 %"], 0.25);
        assert_eq!(
            ["1536B", "1.5 KiB", "1.536kb"].map(|text| parse_bytes(text).unwrap()),
            [1536; 3]
        );
    }

    #[test]
    fn what_is_unclear_is_refused_with_an_example() {
        for text in ["50", "", "us", "1,5ms", "-1ms", "1e99s", "nan s", "5 m", "1ms 2us"] {
            assert!(parse_seconds(text).unwrap_err().to_string().contains("50us"), "{text}");
        }
        for text in ["64", "1,5GB", "-1MB", "5 5MB", "3 XB"] {
            assert!(parse_bytes(text).unwrap_err().to_string().contains("64KiB"), "{text}");
        }
        for text in ["100", "12GB", "10gb/s", "10GBPS", "0Gbit/s", "1 µs", "3 XB/s", "1é"] {
            let refusal = parse_bytes_per_second(text).unwrap_err();
            assert!(refusal.to_string().contains("100Gbit/s"), "{text}");
        }
    }
}
