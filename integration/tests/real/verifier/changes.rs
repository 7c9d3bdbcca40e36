//! Changes to a rightful call, and what each must lead to when it is the only one.

use std::time::UNIX_EPOCH;

use integration::*;

use super::draft::Draft;

#[derive(Clone, Copy)]
pub(super) enum Expected {
    Both(bool),
    /// The first cell of a row in docs/security.md.
    Difference(&'static str),
}

pub(super) struct Change {
    pub name: String,
    pub expected: Expected,
    pub apply: Box<dyn Fn(&mut Draft)>,
}

impl Change {
    pub(super) fn row(&self) -> Option<&'static str> {
        match self.expected {
            Expected::Both(_) => None,
            Expected::Difference(row) => Some(row),
        }
    }
}

pub(super) fn changes() -> Vec<Change> {
    let groups = [accepted(), refused()]
        .into_iter()
        .chain(stricter_here())
        .chain(laxer_here());
    let mut changes = Vec::new();
    for (expected, edits) in groups {
        changes.extend(edits.into_iter().map(|(name, apply)| Change {
            name,
            expected,
            apply,
        }));
    }
    changes
}

type Edit = (String, Box<dyn Fn(&mut Draft)>);
type Group = (Expected, Vec<Edit>);

fn accepted() -> Group {
    let edits = vec![
        authorization(&["bearer TOKEN"]),
        key("bare"),
        key("may verify"),
        header(json!({"typ": "JWT"})),
        claims(json!({"aud": format!("{ORIGIN}/validate")})),
        claims(json!({"aud": ["other", format!("{ORIGIN}/validate")]})),
        claims(json!({"nbf": null, "iat": null, "jti": null, "unknown": [1]})),
        time("nbf", 30),
        time("exp", 86_400),
        groups(json!(["*"])),
        groups(json!(["batch", "apps"])),
        about(
            ["apps", "v1", "deployments", "scale"],
            ["autoscaling", "v1", "Scale"],
        ),
        about(
            ["apps", "v2", "deployments", "status"],
            ["apps", "v2", "Deployment"],
        ),
        request(json!({"object": null})),
        request(json!({"requestKind": null, "requestResource": null, "unknown": {}})),
        rewrite("\"group\"", "\"\\u0067roup\""),
    ];
    (Expected::Both(true), edits)
}

fn refused() -> Group {
    let edits = vec![
        authorization(&[]),
        authorization(&["Basic TOKEN"]),
        authorization(&["Bearer TOKEN."]),
        edit("a forged signature", |draft| draft.is_forged = true),
        key("unpublished"),
        header(json!({"alg": "none"})),
        header(json!({"alg": "HS256"})),
        header(json!({"crit": ["unknown"], "unknown": 1})),
        claims(json!({"iss": "https://other.example"})),
        claims(json!({"iss": null})),
        claims(json!({"aud": format!("{ORIGIN}/mutate")})),
        claims(json!({"aud": []})),
        claims(json!({"aud": null})),
        claims(json!({"exp": null})),
        claims(json!({"sub": 1})),
        claims(json!({"kubernetes.io": null})),
        time("exp", -600),
        time("nbf", 900),
        groups(json!([])),
        groups(json!("apps")),
        groups(json!(["batch"])),
        groups(json!(["Apps"])),
        about(["", "v1", "pods", "eviction"], ["policy", "v1", "Eviction"]),
        about(
            ["apps", "v1", "pods", "eviction"],
            ["policy", "v1", "Eviction"],
        ),
        about(
            ["apps", "v1", "serviceaccounts", "token"],
            ["authentication.k8s.io", "v1", "TokenRequest"],
        ),
        about(
            ["apps", "v1", "deployments", "scale"],
            ["autoscaling", "v2", "Scale"],
        ),
        about(
            ["apps", "v1", "deployments", ""],
            ["autoscaling", "v1", "Scale"],
        ),
        about(["apps", "v1", "deployments", ""], ["batch", "v1", "Job"]),
        about(
            ["apps", "", "deployments", ""],
            ["apps", "v1", "Deployment"],
        ),
        about(["apps", "v1", "", ""], ["apps", "v1", "Deployment"]),
        about(
            ["apps", "v1", "deployments", ""],
            ["apps", "", "Deployment"],
        ),
        about(["apps", "v1", "deployments", ""], ["apps", "v1", ""]),
        request(json!({"object": {"apiVersion": "apps/v3"}})),
        request(json!({"object": {"kind": null}})),
        request(json!({"oldObject": {"apiVersion": "v1", "kind": "Secret"}})),
        request(json!({"uid": 1})),
        review_root(json!({"request": null})),
        review_root(json!({"kind": "ConversionReview"})),
        review_root(json!({"apiVersion": "admission.k8s.io/v2"})),
        rewrite("\"operation\":", "\"operation\""),
    ];
    (Expected::Both(false), edits)
}

fn stricter_here() -> Vec<Group> {
    let kubernetes = |patch| claims(json!({"kubernetes.io": patch}));
    let unknown_keys: Value = (0..1025).map(|n| (format!("key{n}"), 0)).collect();
    vec![
        row(
            "A token that is not bound to exactly one configuration, of the route's kind",
            [
                kubernetes(json!({"validatingwebhookconfiguration": null})),
                kubernetes(json!({"mutatingwebhookconfiguration": {"name": "demo"}})),
                kubernetes(
                    json!({"validatingwebhookconfiguration": null, "mutatingwebhookconfiguration": {"name": "demo"}}),
                ),
            ],
        ),
        row(
            "A subject or a configuration that the route's allow-list leaves out",
            [
                claims(json!({"sub": "system:serviceaccount:demo:other"})),
                kubernetes(json!({"validatingwebhookconfiguration": {"name": "other"}})),
            ],
        ),
        row("A token with no `sub`", [claims(json!({"sub": null}))]),
        row(
            "A token that attests the core group by name",
            [groups(json!(["", "apps"]))],
        ),
        row(
            "An `nbf` one to five minutes ahead, or an `iat` over a minute ahead",
            [time("nbf", 240), time("iat", 900)],
        ),
        row(
            "A token with no `kid`, when the keys have one",
            [header(json!({"kid": null}))],
        ),
        row(
            "A token with `crit: [b64]`",
            [header(json!({"crit": ["b64"], "b64": true}))],
        ),
        row(
            "A claim that is repeated, in other letter case, or of an odd type",
            [
                rewrite("\"sub\":", "\"sub\":\"other\",\"sub\":"),
                rewrite("\"aud\":", "\"AUD\":"),
                claims(json!({"exp": "9999999999"})),
                claims(json!({"jti": 1})),
            ],
        ),
        row(
            "A key whose `alg`, `use` or `key_ops` rules the signature out",
            [key("for RS512"), key("use enc"), key("may encrypt")],
        ),
        row("An RSA key below 2048 bits", [key("short")]),
        row(
            "Two `Authorization` headers, or more words after the token",
            [
                authorization(&["Bearer TOKEN", "Bearer other"]),
                authorization(&["Bearer TOKEN more"]),
            ],
        ),
        row(
            "A call that is not a POST of JSON",
            [
                edit("PUT", |draft| draft.method = "PUT"),
                edit("another media type", |draft| {
                    draft.content_type = "application/yaml"
                }),
                rewrite(
                    "{\"kind\":\"AdmissionReview\"",
                    "# YAML\n{\"kind\":\"AdmissionReview\"",
                ),
            ],
        ),
        row(
            "A review with no `apiVersion` or `kind`",
            [
                review_root(json!({"apiVersion": null})),
                review_root(json!({"kind": null})),
            ],
        ),
        row(
            "A review with a repeated or folded key, or over 1,024 unknown ones at a level",
            [
                rewrite("\"operation\":", "\"operation\":\"DELETE\",\"operation\":"),
                request(json!({"RESOURCE": {"group": "batch"}})),
                ("unknown keys".into(), request(unknown_keys).1),
            ],
        ),
        row(
            "A `requestResource` or `requestKind` outside the attested group",
            [
                request(json!({"requestResource": {"group": "other.example"}})),
                request(json!({"requestKind": {"group": "other.example"}})),
            ],
        ),
    ]
}

fn laxer_here() -> Vec<Group> {
    let padded = request(json!({"options": {"padding": "x".repeat(3 << 20)}}));
    vec![
        row(
            "A review above 3 MiB",
            [("3 MiB of options".into(), padded.1)],
        ),
        row(
            "A v1beta1 review",
            [review_root(
                json!({"apiVersion": "admission.k8s.io/v1beta1"}),
            )],
        ),
        row("A token that expired under a minute ago", [time("exp", -5)]),
        row(
            "An audience that differs only by `:443`, a final slash or percent-encoding",
            [
                claims(json!({"aud": "https://hook.demo.svc/validate"})),
                claims(json!({"aud": format!("{ORIGIN}/validate/")})),
                claims(json!({"aud": format!("{ORIGIN}/%76alidate")})),
            ],
        ),
        row(
            "A foreign kind that `subresourceKinds` lists",
            [about(
                ["apps", "v1", "deployments", "backup"],
                ["storage.example", "v1", "Backup"],
            )],
        ),
        row(
            "Several spaces after `Bearer`",
            [authorization(&["Bearer  TOKEN"])],
        ),
        row(
            "A wrong value in a field that the proxy does not read",
            [
                header(json!({"jwk": 1})),
                claims(json!({"nonce": 1})),
                claims(json!({"NBF": 9_999_999_999_u64})),
                request(json!({"dryRun": "no"})),
            ],
        ),
    ]
}

fn row(first_cell: &'static str, edits: impl Into<Vec<Edit>>) -> Group {
    (Expected::Difference(first_cell), edits.into())
}

fn edit(name: impl ToString, apply: impl Fn(&mut Draft) + 'static) -> Edit {
    (name.to_string(), Box::new(apply))
}

fn authorization(values: &'static [&'static str]) -> Edit {
    edit(format!("Authorization {values:?}"), move |draft| {
        draft.authorization = values
    })
}

fn key(variant: &'static str) -> Edit {
    edit(format!("key {variant}"), move |draft| {
        draft.key_variant = variant
    })
}

fn header(patch: Value) -> Edit {
    edit(format!("header {patch}"), move |draft| {
        draft.header = patch.clone()
    })
}

fn claims(patch: Value) -> Edit {
    edit(format!("claims {patch}"), move |draft| {
        draft.claims = merged(draft.claims.take(), patch.clone())
    })
}

fn time(claim: &'static str, seconds_from_now: i64) -> Edit {
    edit(format!("{claim} in {seconds_from_now} s"), move |draft| {
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
        draft.claims[claim] = now.saturating_add_signed(seconds_from_now).into();
    })
}

fn groups(groups: Value) -> Edit {
    edit(format!("groups {groups}"), move |draft| {
        draft.attest(groups.clone())
    })
}

fn about(resource: [&'static str; 4], kind: [&'static str; 3]) -> Edit {
    edit(format!("{kind:?} under {resource:?}"), move |draft| {
        draft.about(resource, kind)
    })
}

fn review_root(patch: Value) -> Edit {
    edit(format!("review {patch}"), move |draft| {
        draft.review = merged(draft.review.take(), patch.clone())
    })
}

fn request(patch: Value) -> Edit {
    review_root(json!({"request": patch}))
}

fn rewrite(old: &'static str, new: &'static str) -> Edit {
    edit(format!("{old} as {new}"), move |draft| {
        draft.rewrites.push((old, new))
    })
}
