//! The init container whose packet rules send the webhook's port to the sidecar.

use serde_json::{Value, json};

use super::target::Target;
use crate::{
    manifest::split_image,
    names::{CLOSE_PORTS_CONTAINER, CONTAINER, REDIRECT_CONTAINER},
};

/// Why the init container cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum RedirectError {
    #[error("the redirect image cannot be derived from a digest. Name it with --redirect-image")]
    ImageByDigest,
}

pub(super) fn image(target: &Target<'_>, image: &str) -> Result<String, RedirectError> {
    match (&target.settings.redirect_image, split_image(image)) {
        (Some(given), _) => Ok(given.clone()),
        (None, _) if image.contains('@') => Err(RedirectError::ImageByDigest),
        (None, (repository, tag)) => {
            let tag = tag.unwrap_or("latest");
            let version = tag.strip_suffix("-slim").unwrap_or(tag);
            Ok(format!("{repository}:{version}-redirect"))
        }
    }
}

/// The `inet` family covers IPv4 and IPv6. Adding and deleting first makes a second run harmless.
pub(super) fn container(target: &Target<'_>, image: &str, to: u16) -> Value {
    let (from, table) = (target.port, target.numbered(CONTAINER).replace('-', "_"));
    let rules = format!(
        "add table inet {table}
delete table inet {table}
table inet {table} {{
  chain to_sidecar {{
    type nat hook prerouting priority -110;
    tcp dport {from} redirect to :{to}
  }}
  chain around_sidecar {{
    type filter hook input priority 0;
    iif lo ip daddr 127.0.0.0/8 accept
    iif lo ip6 daddr ::1 accept
    tcp dport {from} drop
  }}
}}
"
    );
    with_rules(&target.numbered(REDIRECT_CONTAINER), image, &rules)
}

/// Leaves these ports to callers inside the pod.
pub(super) fn closing(image: &str, ports: &[u16]) -> Value {
    let drops: String = ports
        .iter()
        .map(|port| format!("    tcp dport {port} drop\n"))
        .collect();
    let rules = format!(
        "add table inet webhook_auth_proxy_closed
delete table inet webhook_auth_proxy_closed
table inet webhook_auth_proxy_closed {{
  chain around_sidecar {{
    type filter hook input priority 0;
    iif lo ip daddr 127.0.0.0/8 accept
    iif lo ip6 daddr ::1 accept
{drops}  }}
}}
"
    );
    with_rules(CLOSE_PORTS_CONTAINER, image, &rules)
}

fn with_rules(name: &str, image: &str, rules: &str) -> Value {
    json!({
        "name": name,
        "image": image,
        "command": ["/usr/sbin/nft", rules],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": {
            "runAsNonRoot": false,
            "runAsUser": 0,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    })
}
