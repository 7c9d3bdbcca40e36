//! Writes YAML that means the same in versions 1.1 and 1.2.

use serde_json::Value;

pub fn to_yaml(value: &Value) -> String {
    // Folding would break a long annotation over lines, where `grep` no longer finds it.
    let options =
        serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    // JSON is YAML too.
    serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| format!("{value:#}\n"))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::{super::from_yaml, *};

    fn values() -> impl Strategy<Value = Value> {
        let text = r#"on|No|~|<<|=|0644|1e3|1_0|0x1F|0b1|0o7|y|\.5|\+1|1:30|---|[-a:# '"\\\n\t\r\u{85}\u{2028}é0-9._]{0,6}|[a ]{0,3}(\n[a #-]{0,3}){0,3}\n"#;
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
            prop_assert_eq!(from_yaml(&to_yaml(&value)), Ok(value));
        }
    }
}
