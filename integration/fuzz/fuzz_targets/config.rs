//! No file causes a panic, every error says something, and no valid file has an empty allow-list.
#![no_main]

use webhook_auth_proxy_config::Config;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    match Config::parse(file, "/etc".as_ref()) {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(config) => {
            let lists = config
                .routes
                .iter()
                .flat_map(|route| [&route.subjects, &route.configurations, &route.issuers]);
            assert!(!config.routes.is_empty() && lists.flatten().all(|list| !list.is_empty()));
        }
    }
});
