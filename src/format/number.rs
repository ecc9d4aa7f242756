//! Numbers as people type them and languages print them.

use std::str::FromStr;

use super::text::quoted;

/// Above this, a float no longer holds every whole number.
const MAX_EXACT: f64 = 9_007_199_254_740_992.0;

/// A finite number in decimal notation, with any sign and exponent.
pub(crate) fn parse_decimal(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

/// A whole number. It may be written `16.0`, `1_000`, or `1e+06` as Helm prints large ones.
pub(crate) fn parse_whole<T: FromStr>(text: &str) -> Result<T, String> {
    let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() <= MAX_EXACT;
    // In much of the world, 1.000 is a thousand.
    let is_grouped = text.trim().split_once('.').is_some_and(|(_, rest)| rest == "000");
    let whole = parse_decimal(text).filter(is_whole).filter(|_| !is_grouped);
    let refuse = |why| format!("{} is {why}", quoted(text.as_bytes()));
    match (text.trim().parse(), whole) {
        (Ok(number), _) => Ok(number),
        (_, Some(whole)) => whole.to_string().parse().map_err(|_| refuse("out of range")),
        _ => Err(refuse("not a whole number such as 16 or 1000")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_has_many_spellings_and_no_guessed_one() {
        for text in
            ["1000000", " 1000000\n", "+1000000", "1_000_000", "1e+06", "1000000.0", "1.0E6"]
        {
            assert_eq!(parse_whole::<u32>(text), Ok(1_000_000), "{text}");
        }
        for text in ["1,000", "1.000", "1.5", "NaN", "inf", "", "0x10", "1e30"] {
            assert!(parse_whole::<u32>(text).unwrap_err().contains("not a whole number"), "{text}");
        }
        assert!(parse_whole::<u32>("-1").unwrap_err().contains("out of range"));
    }
}
