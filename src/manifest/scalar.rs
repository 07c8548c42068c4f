//! What an unquoted YAML scalar means to kubectl, whose parser follows YAML 1.1: `yes` is true and
//! `010` is 8.

use serde_json::Value;

pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            false.into()
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let (sign, digits) = text.strip_prefix('-').map_or_else(
        || (1, text.strip_prefix('+').unwrap_or(&text)),
        |digits| (-1, digits),
    );
    let mut prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter();
    let after = |prefix: &str| digits.strip_prefix(prefix).filter(|rest| !rest.is_empty());
    let prefixed = prefixes.find_map(|(prefix, radix)| Some((radix, after(prefix)?)));
    let (radix, digits) = prefixed.unwrap_or((10, digits));
    let integer = i64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with(['+', '-']));
    let is_float = text
        .chars()
        .all(|c| c.is_ascii_digit() || "+-.e".contains(c));
    integer.map(|integer| (sign * integer).into()).or_else(|| {
        serde_json::Number::from_f64(text.parse().ok().filter(|_| is_float)?).map(Value::Number)
    })
}

#[test]
fn plain_scalars_mean_what_they_mean_to_kubectl() {
    use serde_json::json;
    for (text, value) in [
        ("on", json!(true)),
        ("n", json!(false)),
        ("tRUE", json!("tRUE")),
        ("010", json!(8)),
        ("0x1F", json!(31)),
        ("1_000", json!(1000)),
        ("-5", json!(-5)),
        ("1e3", json!(1000.0)),
        ("1.20", json!(1.2)),
        ("1.2.3", json!("1.2.3")),
        ("10m", json!("10m")),
        ("1:30", json!("1:30")),
        ("2025-01-01", json!("2025-01-01")),
        ("~", json!(null)),
    ] {
        assert_eq!(resolve(text), value, "{text}");
    }
}
