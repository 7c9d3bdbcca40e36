//! The init container whose packet rules send the webhook's port to the sidecar.

use serde_json::{Value, json};

use super::target::Target;
use crate::{manifest::split_image, names::REDIRECT_CONTAINER};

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
            Ok(format!("{repository}:{}-redirect", tag.unwrap_or("latest")))
        }
    }
}

/// The `inet` family covers IPv4 and IPv6. Adding and deleting first makes a second run harmless.
pub(super) fn container(image: &str, from: u16, to: u16) -> Value {
    let rules = format!(
        "add table inet webhook_auth_proxy
delete table inet webhook_auth_proxy
table inet webhook_auth_proxy {{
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
    json!({
        "name": REDIRECT_CONTAINER,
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
