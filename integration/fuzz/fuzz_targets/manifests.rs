//! No manifests cause a panic, and with nothing to change they pass byte for byte.
#![no_main]

use webhook_auth_proxy::internals::Stream;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(stream) = Stream::parse(text.as_bytes()) {
        assert_eq!(stream.render(&Default::default()), text);
    }
});
