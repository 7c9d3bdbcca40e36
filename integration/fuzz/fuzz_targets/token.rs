//! The input is tried as a token, which must never verify, and as signed claims, which must never cause a panic.
#![no_main]

use std::{
    path::Path,
    sync::{Arc, LazyLock},
    time::SystemTime,
};

use http::{Request, header::AUTHORIZATION};
use webhook_auth_proxy::internals::*;
use webhook_auth_proxy_config::Config;

static WORLD: LazyLock<(Config, SigningKey, [Arc<KeySet>; 1])> = LazyLock::new(|| {
    let config = Config::parse(
        include_bytes!("../../../config/examples/minimal.yaml"),
        Path::new(""),
    )
    .unwrap();
    let key = SigningKey::new(Algorithm::ES256).unwrap();
    let jwks = Jwks::parse(
        serde_json::json!({"keys": [key.jwk()]})
            .to_string()
            .as_bytes(),
    )
    .unwrap();
    (
        config,
        key,
        [Arc::new(KeySet::new(
            vec!["issuer".into()],
            jwks.keys,
            SystemTime::now(),
        ))],
    )
});

fn is_signed(token: &[u8]) -> bool {
    let (config, _, sets) = &*WORLD;
    let Ok(request) = Request::post("/validate")
        .header(AUTHORIZATION, [b"Bearer ", token].concat())
        .body(())
    else {
        return false;
    };
    let (head, mut trail) = (request.into_parts().0, Trail::recording());
    let trust = Trust {
        key_sets: sets,
        client_ca: None,
        front_proxy: None,
        now: SystemTime::now(),
    };
    let routed = Routed::new(config, &head, &mut trail).unwrap();
    let _ = routed.authenticate(&PeerCertificate::default(), &trust, &mut trail);
    trail.caller.is_some()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    assert!(!is_signed(input));
    if let Ok(claims) = str::from_utf8(input) {
        let key = &WORLD.1;
        is_signed(
            key.sign_text(&key.header().to_string(), claims)
                .unwrap()
                .as_bytes(),
        );
    }
});
