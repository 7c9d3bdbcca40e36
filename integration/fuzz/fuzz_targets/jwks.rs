//! No key set causes a panic, and none verifies a token that a key from outside it has signed.
#![no_main]

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use http::{HeaderMap, header::AUTHORIZATION};
use webhook_auth_proxy::internals::*;

static TOKENS: LazyLock<[HeaderMap; 4]> = LazyLock::new(|| {
    [
        Algorithm::RS256,
        Algorithm::ES256,
        Algorithm::ES384,
        Algorithm::ES512,
    ]
    .map(|algorithm| {
        let header = format!(r#"{{"alg":"{algorithm:?}","kid":"k"}}"#);
        let token = SigningKey::new(algorithm)
            .unwrap()
            .sign_text(&header, &webhook_claims("issuer", "a", "*").to_string())
            .unwrap();
        HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {token}").parse().unwrap())])
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(jwks) = Jwks::parse(input) else { return };
    assert!(!jwks.keys.is_empty());
    let sets = [Arc::new(KeySet::new(
        vec!["issuer".into()],
        jwks.keys,
        SystemTime::now(),
    ))];
    let keys = Keys {
        sets: &sets,
        max_age: Duration::MAX,
        now: SystemTime::now(),
    };
    for headers in &*TOKENS {
        assert!(
            Bearer::from_headers(headers)
                .unwrap()
                .unwrap()
                .verify(&keys, |_| true, &mut Trail::default())
                .is_err()
        );
    }
});
