//! The examples and the schema that ship with the crate.

use std::fs;

use webhook_auth_proxy_config::json_schema;

use crate::parse;

#[test]
fn the_examples_load_without_a_warning() {
    let examples: Vec<_> = fs::read_dir("examples")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!examples.is_empty());
    for path in examples {
        assert_eq!(
            parse(fs::read(&path).unwrap()).unwrap().warnings,
            [""; 0],
            "{path:?}"
        );
    }
}

#[test]
fn the_shipped_schema_is_the_generated_one() {
    assert!(
        include_str!("../../schema.json") == json_schema(),
        "run: cargo run -- schema > config/schema.json"
    );
}
