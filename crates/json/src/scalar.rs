//! What a scalar plainly means when it has another JSON type than its key asks for.

use serde_json::{Number, Value};

pub(crate) fn boolean(value: &Value) -> Option<bool> {
    let text = match value {
        Value::Bool(flag) => return Some(*flag),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.trim().to_ascii_lowercase(),
        _ => return None,
    };
    match text.as_str() {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}

pub(crate) fn integer(value: &Value) -> Option<i128> {
    match value {
        Value::Number(number) => whole(number),
        Value::String(text) => {
            let text = text.trim();
            match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
                Some(hex) => u64::from_str_radix(hex, 16).ok().map(i128::from),
                // Only `.0`: "1.000" is a thousand in half of the world.
                None => text.strip_suffix(".0").unwrap_or(text).parse().ok(),
            }
        }
        _ => None,
    }
}

pub(crate) fn float(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|float| float.is_finite())
}

#[expect(clippy::cast_possible_truncation, reason = "the value is whole and within range")]
fn whole(number: &Number) -> Option<i128> {
    /// Above this a float may not be the integer that was written.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    number.as_i128().or_else(|| {
        number.as_f64().filter(|f| f.fract() == 0.0 && f.abs() < EXACT).map(|f| f as i128)
    })
}
