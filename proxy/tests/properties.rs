//! Seeded property tests of the code that reads what a caller sends.

use std::{
    cell::Cell,
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use integration::*;
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{RngSeed, TestRunner},
};

const ISSUER: &str = "https://issuer.example";

struct Signed {
    sets: Vec<Arc<KeySet>>,
    tokens: Vec<String>,
}

static SIGNED: LazyLock<Signed> = LazyLock::new(|| {
    let keys = [
        Algorithm::RS256,
        Algorithm::ES256,
        Algorithm::ES384,
        Algorithm::ES512,
    ]
    .map(|one| SigningKey::new(one).unwrap());
    let jwks = Jwks::parse(
        json!({"keys": keys.each_ref().map(SigningKey::jwk)})
            .to_string()
            .as_bytes(),
    )
    .unwrap();
    Signed {
        sets: vec![Arc::new(KeySet::new(
            vec![ISSUER.into()],
            jwks.keys,
            SystemTime::now(),
        ))],
        tokens: keys
            .iter()
            .map(|key| key.sign(&webhook_claims(ISSUER, ORIGIN, "apps")).unwrap())
            .collect(),
    }
});

fn verifies(token: &[u8]) -> bool {
    let Ok(value) = HeaderValue::from_bytes(&[b"Bearer ", token].concat()) else {
        return false;
    };
    let headers = HeaderMap::from_iter([(AUTHORIZATION, value)]);
    let keys = Keys {
        sets: &SIGNED.sets,
        max_age: Duration::MAX,
        now: SystemTime::now(),
    };
    Bearer::from_headers(&headers)
        .unwrap()
        .unwrap()
        .verify(&keys, |_| true, &mut Trail::default())
        .is_ok()
}

/// Each is a position, a number of bytes to remove there, and the bytes to put in.
fn edits(
    insertion: impl Strategy<Value = Vec<u8>>,
) -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    vec((any::<Index>(), 0..3_usize, insertion), 1..4)
}

fn edited(original: &[u8], edits: Vec<(Index, usize, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for (position, removed, inserted) in edits {
        let start = position.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + removed), inserted);
    }
    bytes
}

fn json_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let key = "kind|Kind|group|apiVersion|request|.{0,4}";
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((key, inner), 0..4).prop_map(Value::from_iter)
        ]
    })
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(6060),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    vec(any::<Index>(), 0..12)
}

fn scan_in_pieces(mut body: &[u8], cuts: &[Index]) -> Result<Review, ScanError> {
    let mut scanner = Scanner::admission(Depth::Objects);
    for cut in cuts {
        let (piece, rest) = body.split_at(cut.index(body.len() + 1));
        scanner.feed(piece)?;
        body = rest;
    }
    scanner.scan(body)
}

/// Wherever `body` is cut, the scanner and a full parse agree on its syntax and its fields. Returns whether it was taken.
fn assert_agreement(body: &[u8], cuts: &[Index]) -> bool {
    let (scanned, full) = (
        scan_in_pieces(body, cuts),
        serde_json::from_slice::<Value>(body),
    );
    assert_eq!(scanned, Review::skim(body, Depth::Objects));
    let skimmed = match scanned {
        Ok(review) => review,
        Err(error) => {
            let is_about_syntax = matches!(error, ScanError::Syntax { .. } | ScanError::Truncated);
            assert!(!is_about_syntax || full.is_err(), "{error}");
            return false;
        }
    };
    let full = full.expect("the scanner took what a full parse refuses");
    let request = &skimmed.request;
    let text = |pointer: String| {
        full.pointer(&format!("/request/{pointer}"))
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    assert_eq!(
        request.uid.as_deref().unwrap_or_default(),
        text("uid".into())
    );
    assert_eq!(
        request.sub_resource.as_deref().unwrap_or_default(),
        text("subResource".into())
    );
    let names = [
        ("kind", &request.kind),
        ("resource", &request.resource),
        ("requestKind", &request.request_kind),
        ("requestResource", &request.request_resource),
    ];
    for (field, name) in names {
        let skimmed = name
            .as_ref()
            .map_or([""; 3], |name| [&name.group, &name.kind, &name.resource]);
        assert_eq!(
            skimmed,
            ["group", "kind", "resource"].map(|key| text(format!("{field}/{key}")))
        );
    }
    for (field, object) in [
        ("object", &request.object),
        ("oldObject", &request.old_object),
    ] {
        assert_eq!(object.is_some(), !full["request"][field].is_null());
        let skimmed = object
            .as_ref()
            .map_or([""; 2], |object| [&object.api_version, &object.kind]);
        assert_eq!(
            skimmed,
            ["apiVersion", "kind"].map(|key| text(format!("{field}/{key}")))
        );
    }
    true
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_edit_of_a_tokens_text_verifies(which in 0..4_usize, edits in edits("[A-Za-z0-9_.= -]{0,2}".prop_map(String::into_bytes))) {
        let token = SIGNED.tokens[which].as_bytes();
        prop_assert!(verifies(token));
        let changed = edited(token, edits);
        prop_assert_eq!(verifies(&changed), changed.trim_ascii() == token);
    }

    #[test]
    fn no_edit_of_a_tokens_json_or_signature_verifies(which in 0..4_usize, part in 0..3_usize, edits in edits(vec(any::<u8>(), 0..3))) {
        let token = &SIGNED.tokens[which];
        let mut parts: Vec<_> = token.split('.').map(str::to_owned).collect();
        parts[part] = BASE64_URL_SAFE_NO_PAD.encode(edited(&BASE64_URL_SAFE_NO_PAD.decode(&parts[part]).unwrap(), edits));
        prop_assert_eq!(verifies(parts.join(".").as_bytes()), parts.join(".") == *token);
    }

    #[test]
    fn the_scanner_takes_every_well_formed_review(group in ".{0,12}", kind in ".{0,12}", spec in json_value(), pretty: bool, cuts in cuts()) {
        let mut review = review(&group, &kind);
        review["request"]["object"]["spec"] = spec;
        let body = if pretty { format!("{review:#}") } else { review.to_string() };
        prop_assert!(assert_agreement(body.as_bytes(), &cuts));
    }
}

#[test]
fn the_scanner_agrees_with_a_full_parse_on_damaged_reviews() {
    let insertion =
        r#"[\[\]{}",: a-z]{0,2}|\\u006[0-9]|"(group|kind|resource|object)":(null|"x"|\{\}),"#;
    let damage = (edits(insertion.prop_map(String::into_bytes)), cuts());
    let original = review("apps", "Deployment").to_string();
    let (taken, refused) = (Cell::new(0), Cell::new(0));
    TestRunner::new(config())
        .run(&damage, |(edits, cuts)| {
            let is_taken = assert_agreement(&edited(original.as_bytes(), edits), &cuts);
            if is_taken { &taken } else { &refused }.update(|count| count + 1);
            Ok(())
        })
        .unwrap();
    let (taken, refused) = (taken.get(), refused.get());
    assert!(
        taken > 200 && refused > 200,
        "the edits must cover both sides: {taken} taken, {refused} refused"
    );
}
