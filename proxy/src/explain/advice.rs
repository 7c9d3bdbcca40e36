//! Fixes that depend on the token at hand.

use serde_json::{Value, json};
use webhook_auth_proxy_config::{Binding, Route};

use webhook_auth_proxy_auth::{Reason, clip};

pub(super) const OUTSIDE_THE_POD: &str = "Outside the pod, run `kubectl get --raw /openid/v1/jwks > keys.json` and add --cluster-keys keys.json.";

/// Keys under `kubernetes.io` from the KEP's text, and the ones that shipped instead.
const DRAFT_NAMES: [(&str, &str); 5] = [
    ("attestationClaims", "attestations"),
    (
        "webhook-authentication.k8s.io/allowedAPIGroup",
        "admissionReviewAPIGroups",
    ),
    ("allowedAPIGroup", "admissionReviewAPIGroups"),
    (
        "validatingWebhookConfiguration",
        "validatingwebhookconfiguration",
    ),
    (
        "mutatingWebhookConfiguration",
        "mutatingwebhookconfiguration",
    ),
];

pub(super) fn about_token(claims: &Value, route: &Route, reason: Reason) -> Option<String> {
    if !matches!(
        reason,
        Reason::WrongAudience | Reason::NotAttested | Reason::WrongBinding
    ) {
        return None;
    }
    let kubernetes = &claims["kubernetes.io"];
    let levels = [
        kubernetes,
        &kubernetes["attestations"],
        &kubernetes["attestationClaims"],
    ];
    let drafts = DRAFT_NAMES
        .iter()
        .filter(|(draft, _)| levels.iter().any(|level| level.get(draft).is_some()));
    let renames: String = drafts
        .map(|(draft, shipped)| format!("\n  {draft} -> {shipped}"))
        .collect();
    if !renames.is_empty() {
        return Some(format!(
            "This token uses the draft claim names of KEP-6060. Kubernetes shipped others:{renames}"
        ));
    }
    let audience = claims["aud"][0]
        .as_str()
        .or(claims["aud"].as_str())
        .unwrap_or("AUDIENCE");
    match reason {
        Reason::NotAttested => Some(how_to_attest(claims, route, &clip(audience))),
        Reason::WrongAudience if kubernetes["attestations"].is_null() => Some(format!(
            "This is an ordinary token, which no audience would let in.\n{}",
            how_to_attest(claims, route, "AUDIENCE")
        )),
        _ => None,
    }
}

fn how_to_attest(claims: &Value, route: &Route, audience: &str) -> String {
    let is_name = |text: &&str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c))
    };
    let account = claims["sub"]
        .as_str()
        .filter(is_name)
        .and_then(|sub| sub.strip_prefix("system:serviceaccount:"));
    let (namespace, name) = account
        .and_then(|account| account.split_once(':'))
        .unwrap_or(("NAMESPACE", "NAME"));
    let allowed = route
        .configurations
        .iter()
        .flatten()
        .find_map(|allowed| allowed.split_once('/'));
    let (binding, configuration) =
        allowed.unwrap_or((route.binding.map_or("", Binding::as_str), "CONFIGURATION"));
    let kind = if binding == Binding::Mutating.as_str() {
        "Mutating"
    } else {
        "Validating"
    };
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {
            "audiences": [audience],
            "expirationSeconds": 600,
            "boundObjectRef": {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": format!("{kind}WebhookConfiguration"),
                "name": configuration,
            },
            "attestations": {"admissionReviewAPIGroups": ["GROUP"]},
        },
    });
    format!(
        r#"If this caller is an API server, it can get an attested token from Kubernetes 1.37 or later, with the
feature gate APIServerWebhookAuthenticationToken. GROUP is the API group that it serves, or * for all.
Bind this role to {namespace}/{name}:

apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: attest-webhook-calls
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [admissionReviewAPIGroups]
    resourceNames: ["GROUP"]
    verbs: [attest]

Then send this with `kubectl create --raw /api/v1/namespaces/{namespace}/serviceaccounts/{name}/token -f -`:

{request:#}"#
    )
}
