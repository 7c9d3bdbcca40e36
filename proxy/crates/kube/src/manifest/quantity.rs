//! Amounts of CPU and memory.

use serde_json::Value;

/// In thousandths of a core or of a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quantity(pub u128);

const MEBIBYTE: u128 = 1000 << 20;

impl Quantity {
    pub(crate) const fn mebibytes(count: u128) -> Self {
        Self(count * MEBIBYTE)
    }

    pub(crate) fn of(value: &Value) -> Option<Self> {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let number = text.trim_end_matches(char::is_alphabetic);
        let power = |unit: &str| {
            "KMGTPE"
                .find(unit)
                .filter(|_| unit.len() == 1)
                .map(|index| index as i32 + 1)
        };
        let scale = match &text[number.len()..] {
            "" => 1.0,
            "m" => 0.001,
            "k" => 1000.0,
            unit => match unit.strip_suffix('i') {
                Some(unit) => 1024_f64.powi(power(unit)?),
                None => 1000_f64.powi(power(unit)?),
            },
        };
        Some(Self(
            (number.parse::<f64>().ok()? * scale * 1000.0).round() as u128
        ))
    }

    pub(crate) fn written_as(self, resource: &str) -> String {
        match resource {
            "cpu" => format!("{}m", self.0),
            _ if self.0.is_multiple_of(MEBIBYTE) => format!("{}Mi", self.0 / MEBIBYTE),
            _ => self.0.div_ceil(1000).to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_notation_is_read_and_written_back() {
        let written =
            |value, resource| Quantity::of(&value).map(|amount| amount.written_as(resource));
        for (value, resource, expected) in [
            (json!(0.5), "cpu", "500m"),
            (json!("25m"), "cpu", "25m"),
            (json!("1Gi"), "memory", "1024Mi"),
            (json!("1e3"), "memory", "1000"),
            (json!("64M"), "memory", "64000000"),
        ] {
            assert_eq!(written(value, resource).as_deref(), Some(expected));
        }
        assert_eq!(
            [json!(null), json!("1i"), json!("much")].map(|value| Quantity::of(&value)),
            [None; 3]
        );
    }
}
