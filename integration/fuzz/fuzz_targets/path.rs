//! A path that is let through has the same segments before and after decoding, and none that a server would rewrite.
#![no_main]

use webhook_auth_proxy_config::{Audience, decode_path, parse_duration};

libfuzzer_sys::fuzz_target!(|raw: &str| {
    // The request line's other part is `?timeout=`.
    let _ = parse_duration(raw);
    let audience = Audience::new(&format!("https://hook:443{raw}"));
    let Ok(path) = decode_path(raw) else { return };
    assert_eq!(path.matches('/').count(), raw.matches('/').count());
    assert!(path.starts_with('/') && !path.contains("//") && !path.contains(['\\', '\0', '\n']));
    assert!(
        path.split('/')
            .all(|segment| segment != "." && segment != "..")
    );
    assert!(audience.is_at(&Audience::new("https://hook"), &path));
});
