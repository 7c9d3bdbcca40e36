//! Fixes that depend on the token at hand.

use serde_json::{Value, json};
use webhook_auth_proxy_config::{Audience, Binding, Config, Route};

use webhook_auth_proxy_auth::Reason;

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

pub(super) fn about_token(
    claims: &Value,
    config: &Config,
    path: &str,
    reason: Reason,
) -> Option<String> {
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
    let route = config.route_for_review(path)?;
    let steps = how_to_attest(claims, route, &hook_audience(claims, config, route, path)?);
    match reason {
        Reason::NotAttested => Some(steps),
        Reason::WrongAudience if kubernetes["attestations"].is_null() => Some(format!(
            "This is an ordinary token, which no audience would let in.\n{steps}"
        )),
        _ => None,
    }
}

/// The issuer compares an audience with the hook's byte for byte, though the proxy does not.
fn hook_audience(claims: &Value, config: &Config, route: &Route, path: &str) -> Option<String> {
    let configured: Vec<_> = match &route.audiences {
        Some(listed) => listed.iter().map(Audience::to_string).collect(),
        None => {
            let audience = |origin| format!("{origin}{path}");
            config.origins.iter().map(audience).collect()
        }
    };
    // Of several, the one that the caller meant. Only a caller knows how a hook's `url` is spelled.
    let mut claimed = match &claims["aud"] {
        Value::Array(audiences) => audiences.iter(),
        audience => std::slice::from_ref(audience).iter(),
    }
    .filter_map(Value::as_str);
    let meant = claimed.find(|&claimed| {
        let claimed = Audience::new(claimed);
        configured.iter().any(|one| Audience::new(one) == claimed)
    });
    Some(spell_out_service(meant.unwrap_or(configured.first()?)))
}

/// A Service's audience always has a port and a path.
fn spell_out_service(audience: &str) -> String {
    let Some(rest) = audience.strip_prefix("https://") else {
        return audience.to_owned();
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.split_once(':').unwrap_or((authority, "443"));
    if host.ends_with(".svc") {
        format!("https://{host}:{port}/{path}")
    } else {
        audience.to_owned()
    }
}

/// The namespace and the name, if they are safe to put in YAML and in a command.
fn service_account(claims: &Value) -> Option<(&str, &str)> {
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
    };
    let account = claims["sub"]
        .as_str()?
        .strip_prefix("system:serviceaccount:")?;
    account
        .split_once(':')
        .filter(|(namespace, name)| is_name(namespace) && is_name(name))
}

fn how_to_attest(claims: &Value, route: &Route, audience: &str) -> String {
    let (namespace, name) = service_account(claims).unwrap_or(("NAMESPACE", "NAME"));
    let (rights, request) = (rights(namespace, name), token_request(route, audience));
    format!(
        "If this caller is an API server, it can get an attested token from Kubernetes 1.37 or later, with the
feature gate APIServerWebhookAuthenticationToken. GROUP is the API group that it serves, or * for all.
Apply these, so that {namespace}/{name} may attest GROUP and request its own token. If someone else
makes the request, name them in the RoleBinding.

{rights}
Then send this with `kubectl create --raw /api/v1/namespaces/{namespace}/serviceaccounts/{name}/token -f -`.
The audience must be the hook's byte for byte: keep a final slash that its path has, and copy a `url` as it is.

{request:#}"
    )
}

fn rights(namespace: &str, name: &str) -> String {
    format!(
        r#"apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{name: "attest-webhook-calls:{namespace}:{name}"}}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [admissionReviewAPIGroups]
    resourceNames: ["GROUP"]
    verbs: [attest]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: "attest-webhook-calls:{namespace}:{name}"}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "attest-webhook-calls:{namespace}:{name}"}}
subjects: [{{kind: ServiceAccount, namespace: "{namespace}", name: "{name}"}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{namespace: "{namespace}", name: "request-token:{name}"}}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: ["{name}"]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{namespace: "{namespace}", name: "request-token:{name}"}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: "request-token:{name}"}}
subjects: [{{kind: ServiceAccount, namespace: "{namespace}", name: "{name}"}}]
"#
    )
}

fn token_request(route: &Route, audience: &str) -> Value {
    let mut allowed = route.configurations.iter().flatten();
    let (binding, configuration) = allowed
        .find_map(|allowed| allowed.split_once('/'))
        .unwrap_or((route.binding.map_or("", Binding::as_str), "CONFIGURATION"));
    let kind = if binding == Binding::Mutating.as_str() {
        "MutatingWebhookConfiguration"
    } else {
        "ValidatingWebhookConfiguration"
    };
    json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {
            "audiences": [audience],
            "expirationSeconds": 600,
            "boundObjectRef": {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "name": configuration,
            },
            "attestations": {"admissionReviewAPIGroups": ["GROUP"]},
        },
    })
}
