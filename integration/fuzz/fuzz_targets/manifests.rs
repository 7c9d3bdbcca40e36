//! No manifests cause a panic, and with nothing to change they pass byte for byte.
#![no_main]

use webhook_auth_proxy::internals::uninject;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(output) = uninject(text.as_bytes())
        && !text.contains("webhook-auth-proxy")
    {
        assert_eq!(output.result, text);
    }
});
