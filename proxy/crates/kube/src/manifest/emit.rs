//! Writes YAML that means the same in versions 1.1 and 1.2: whatever might not be read as text is quoted.

use serde_json::Value;

use super::yaml::plain_scalar;

pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    node(value, 0, &mut out);
    out
}

/// The cursor is at the node's first column, `indent`. It ends on a new line.
fn node(value: &Value, indent: usize, out: &mut String) {
    let margin = |is_first: bool, out: &mut String| {
        out.extend(std::iter::repeat_n(' ', if is_first { 0 } else { indent }))
    };
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, value)) in map.iter().enumerate() {
                margin(index == 0, out);
                *out += &inline(key);
                match value {
                    Value::Object(inner) if !inner.is_empty() => {
                        *out += &format!(":\n{:1$}", "", indent + 2)
                    }
                    Value::Array(inner) if !inner.is_empty() => {
                        *out += &format!(":\n{:1$}", "", indent + 2)
                    }
                    _ => *out += ": ",
                }
                node(value, indent + 2, out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                margin(index == 0, out);
                *out += "- ";
                node(item, indent + 2, out);
            }
        }
        Value::String(text) if indent > 0 && fits_a_block(text) => {
            *out += "|\n";
            for line in text.lines() {
                margin(line.is_empty(), out);
                *out += line;
                out.push('\n');
            }
        }
        Value::String(text) => *out += &(inline(text) + "\n"),
        other => *out += &format!("{other}\n"),
    }
}

fn fits_a_block(text: &str) -> bool {
    text.ends_with('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.contains(" \n")
        && text
            .bytes()
            .all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte))
}

fn inline(text: &str) -> String {
    let after_dashes = text.strip_prefix("--").unwrap_or(text);
    let is_plain = after_dashes.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_./=:@$()+-".contains(c))
        && !text.ends_with(':')
        && plain_scalar(text).is_string();
    if is_plain {
        return text.to_owned();
    }
    if text.contains('"') && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    // JSON leaves these bare, but YAML takes them for line breaks or forbids them.
    let escape = |c: char| match c {
        '\u{7F}'..='\u{A0}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' => {
            format!("\\u{:04X}", c as u32)
        }
        _ => c.to_string(),
    };
    Value::from(text).to_string().chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::{super::from_yaml, *};

    fn values() -> impl Strategy<Value = Value> {
        let text = r#"on|No|~|<<|=|0644|1e3|1:30|---|[-a:# '"\\\n\t\r\u{85}\u{2028}é0-9._]{0,6}|[a ]{0,3}(\n[a #-]{0,3}){0,3}\n"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            text.prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Value::from),
                vec((text, inner), 0..4).prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_reads_back_the_same(value in values()) {
            prop_assert_eq!(from_yaml(&to_yaml(&value), 1), Ok(value));
        }
    }
}
