//! The configuration file, through the loader that every command uses.

mod formats;
mod meaning;
mod messages;
mod shipped;

use std::path::Path;

use webhook_auth_proxy_config::Config;

const BASE: &str = "\
apiVersion: webhook-auth-proxy/v1
mode: enforce
listen: :8443
tls: {certFile: /certs/tls.crt, keyFile: /certs/tls.key}
upstream: {url: http://127.0.0.1:8080}
origins: [https://hook.demo.svc:443]
routes: [{path: /validate}]
";

fn parse(bytes: impl AsRef<[u8]>) -> Result<Config, String> {
    Config::parse(bytes.as_ref(), Path::new("/etc/proxy")).map_err(|error| error.to_string())
}

/// `BASE`, with these lines in place of those that have the same keys.
fn with(lines: &str) -> String {
    let is_replaced = |old: &str| {
        lines
            .lines()
            .any(|new| new.split(':').next() == old.split(':').next())
    };
    BASE.lines()
        .filter(|line| !is_replaced(line))
        .chain([lines, ""])
        .collect::<Vec<_>>()
        .join("\n")
}
