//! The values of `predict`'s options.

use anyhow::{Context, Result, ensure};
use laggard_predict::Bandwidth;
use laggard_units::{parse_bytes_per_second, parse_seconds, parse_share};

/// The longest latency or overhead, in seconds.
const MAX_SECONDS: f64 = 3_600.0;

pub fn time(text: &str) -> Result<f64> {
    let seconds = parse_seconds(text)?;
    ensure!(seconds <= MAX_SECONDS, "{text:?} is over an hour; write for example 50us or 1.5ms");
    Ok(seconds)
}

pub fn bandwidth(text: &str) -> Result<Bandwidth> {
    match parse_share(text) {
        Ok(share) if share > 0.0 => Ok(Bandwidth::Times(share)),
        _ => Ok(Bandwidth::Link(parse_bytes_per_second(text)?)),
    }
}

pub fn speedup(text: &str) -> Result<(String, f64)> {
    const EXAMPLE: &str =
        "write for example solve=2x for twice as fast, or solve=-30% for 30% less time";
    let (name, amount) =
        text.rsplit_once('=').with_context(|| format!("{text:?} has no speed-up; {EXAMPLE}"))?;
    let amount = amount.trim();
    let factor = match (amount.strip_suffix(['x', 'X', '×']), amount.strip_prefix('-')) {
        (Some(number), _) => number.trim().parse().ok(),
        (_, Some(cut)) => parse_share(cut).ok().map(|cut| 1.0 / (1.0 - cut)),
        _ => None,
    };
    let factor = factor.filter(|&factor: &f64| factor > 0.0);
    Ok((
        name.trim().to_owned(),
        factor.with_context(|| format!("{amount:?} is not a clear speed-up; {EXAMPLE}"))?,
    ))
}
