//! Keeps a token for named API groups inside them.
//!
//! Some webhooks act on a review's resource, some on its kind and some on the object itself, so all must agree.

use webhook_auth_proxy_config::SubresourceKind;
use webhook_auth_proxy_review::{Name, Object, Request};

use crate::{
    reason::Reason,
    trail::{Refusal, Trail, any_of},
};

pub(crate) fn check(
    request: &Request,
    attested: &[String],
    foreign_kinds: &[SubresourceKind],
    trail: &mut Trail,
) -> Result<(), Refusal> {
    let absent = Name::default();
    let sent = Target {
        resource: request.resource.as_ref().unwrap_or(&absent),
        subresource: request.sub_resource.as_deref(),
        kind: request.kind.as_ref().unwrap_or(&absent),
    };
    // What the client asked for, before `matchPolicy: Equivalent` converted it.
    let requested = Target {
        resource: request.request_resource.as_ref().unwrap_or(sent.resource),
        subresource: request.request_sub_resource.as_deref().or(sent.subresource),
        kind: request.request_kind.as_ref().unwrap_or(sent.kind),
    };

    sent.require_attested("resource", attested, trail)?;
    sent.require_own_kind("kind", foreign_kinds, trail)?;
    sent.require_complete(trail)?;
    if request.request_resource.is_some() {
        requested.require_attested("requestResource", attested, trail)?;
    }
    if request.request_kind.is_some() {
        requested.require_own_kind("requestKind", foreign_kinds, trail)?;
    }

    let kind = sent.kind;
    for (field, object) in [
        ("object", &request.object),
        ("oldObject", &request.old_object),
    ] {
        let Some(object) = object else { continue };
        trail.require(is_of_kind(object, kind), Reason::KindMismatch, || {
            let expected = format!("{}/{} {}", kind.group, kind.version, kind.kind);
            (
                expected,
                format!("{field} is {} {}", object.api_version, object.kind),
            )
        })?;
    }
    Ok(())
}

/// What a review says that it is about.
struct Target<'a> {
    resource: &'a Name,
    subresource: Option<&'a str>,
    kind: &'a Name,
}

impl Target<'_> {
    fn require_attested(
        &self,
        field: &str,
        attested: &[String],
        trail: &mut Trail,
    ) -> Result<(), Refusal> {
        let group = &self.resource.group;
        let holds = attested.iter().any(|one| one == group);
        trail.require(holds, Reason::GroupNotAttested, || {
            (any_of(attested), format!("{field} in {}", shown(group)))
        })
    }

    /// The kind is in the resource's own group, even if the token attests others too.
    fn require_own_kind(
        &self,
        field: &str,
        foreign_kinds: &[SubresourceKind],
        trail: &mut Trail,
    ) -> Result<(), Refusal> {
        let (own, group) = (&self.resource.group, &self.kind.group);
        let holds = own == group || foreign_kinds.iter().any(|known| self.is(known));
        trail.require(holds, Reason::GroupNotAttested, || {
            (shown(own), format!("{field} in {}", shown(group)))
        })
    }

    /// A webhook might fill in what is missing with a default of its own.
    fn require_complete(&self, trail: &mut Trail) -> Result<(), Refusal> {
        let Self { resource, kind, .. } = self;
        let parts = [
            &resource.version,
            &resource.resource,
            &kind.version,
            &kind.kind,
        ];
        let holds = parts.iter().all(|part| !part.is_empty());
        trail.require(holds, Reason::KindMismatch, || {
            (
                "a resource and a kind, each with a version and a name",
                format!("{}/{} and {}/{}", parts[0], parts[1], parts[2], parts[3]),
            )
        })
    }

    fn is(&self, known: &SubresourceKind) -> bool {
        let allows =
            |only: &Option<String>, value: &str| only.as_ref().is_none_or(|only| only == value);
        allows(&known.resource_group, &self.resource.group)
            && allows(&known.resource, &self.resource.resource)
            && self.subresource == Some(&known.subresource)
            && known.group == self.kind.group
            && allows(&known.version, &self.kind.version)
            && known.kind == self.kind.kind
    }
}

fn shown(group: &str) -> &str {
    if group.is_empty() {
        "the core group"
    } else {
        group
    }
}

fn is_of_kind(object: &Object, kind: &Name) -> bool {
    let (group, version) = object
        .api_version
        .split_once('/')
        .unwrap_or(("", &object.api_version));
    group == kind.group && version == kind.version && object.kind == kind.kind
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Value, json};
    use webhook_auth_proxy_config::Config;

    use super::*;
    use webhook_auth_proxy_review::{Depth, Scanner};

    const CONFIG: &str = "
apiVersion: webhook-auth-proxy/v1
mode: enforce
listen: 8443
tls: {certFile: tls.crt, keyFile: tls.key}
upstream: {url: 'http://127.0.0.1:8080'}
origins: ['https://hook.demo.svc']
routes: [{path: /validate}]
subresourceKinds:
  - {subresource: disks/backup, group: storage, kind: Backup}
  - {subresource: restore, group: storage, version: v2, kind: Restore}
";
    const PASSES: Option<Reason> = None;
    const FOREIGN: Option<Reason> = Some(Reason::GroupNotAttested);
    const MISMATCH: Option<Reason> = Some(Reason::KindMismatch);

    /// From `GROUP/VERSION/RESOURCE/SUBRESOURCE` and `GROUP/VERSION/KIND`.
    fn request(resource: &str, kind: &str) -> Value {
        let [resource, kind] = [resource, kind].map(|text| text.split('/').collect::<Vec<_>>());
        json!({
            "resource": {"group": resource[0], "version": resource[1], "resource": resource[2]},
            "subResource": resource.get(3),
            "kind": {"group": kind[0], "version": kind[1], "kind": kind[2]},
        })
    }

    fn refusal(attested: &[&str], request: Value) -> Option<Reason> {
        let config = Config::parse(CONFIG.as_bytes(), Path::new("/")).unwrap();
        let attested: Vec<_> = attested.iter().map(ToString::to_string).collect();
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
        let review = Scanner::admission(Depth::Objects)
            .scan(body.as_bytes())
            .unwrap();
        let checked = check(
            &review.request,
            &attested,
            &config.subresource_kinds,
            &mut Trail::default(),
        );
        checked.err().map(|refusal| refusal.reason)
    }

    #[track_caller]
    fn assert_verdicts(attested: &[&str], rows: &[(&str, &str, Option<Reason>)]) {
        for &(resource, kind, expected) in rows {
            assert_eq!(
                refusal(attested, request(resource, kind)),
                expected,
                "{kind} under {resource}"
            );
        }
    }

    #[test]
    fn the_kind_is_in_the_group_of_an_attested_resource() {
        assert_verdicts(
            &["apps", "batch"],
            &[
                ("apps/v1/deployments", "apps/v1/Deployment", PASSES),
                ("batch/v1/jobs", "batch/v1/Job", PASSES),
                ("apps/v1/deployments", "batch/v1/Job", FOREIGN),
                ("/v1/pods", "/v1/Pod", FOREIGN),
            ],
        );
    }

    #[test]
    fn a_group_cannot_carry_an_eviction_or_a_token_request_under_its_own_pods_or_accounts() {
        let (eviction, token) = (
            "policy/v1/Eviction",
            "authentication.k8s.io/v1/TokenRequest",
        );
        assert_verdicts(
            &["apps", ""],
            &[
                ("/v1/pods/eviction", eviction, PASSES),
                ("/v1/serviceaccounts/token", token, PASSES),
                ("apps/v1/pods/eviction", eviction, FOREIGN),
                ("apps/v1/serviceaccounts/token", token, FOREIGN),
            ],
        );
    }

    #[test]
    fn a_foreign_kind_matches_in_subresource_and_in_version_where_one_is_given() {
        assert_verdicts(
            &["apps"],
            &[
                ("apps/v1/deployments/scale", "autoscaling/v1/Scale", PASSES),
                ("apps/v1/deployments/scale", "autoscaling/v2/Scale", FOREIGN),
                ("apps/v1/deployments", "autoscaling/v1/Scale", FOREIGN),
                ("apps/v1/disks/backup", "storage/v7/Backup", PASSES),
                ("apps/v1/tapes/backup", "storage/v7/Backup", FOREIGN),
                ("apps/v1/tapes/restore", "storage/v2/Restore", PASSES),
                ("apps/v1/tapes/restore", "storage/v1/Restore", FOREIGN),
            ],
        );
    }

    #[test]
    fn the_resource_and_the_kind_need_a_version_and_a_name() {
        assert_verdicts(
            &["apps"],
            &[
                ("apps//deployments", "apps/v1/Deployment", MISMATCH),
                ("apps/v1/", "apps/v1/Deployment", MISMATCH),
                ("apps/v1/deployments", "apps//Deployment", MISMATCH),
                ("apps/v1/deployments", "apps/v1/", MISMATCH),
            ],
        );
    }

    #[test]
    fn the_original_request_and_the_objects_must_agree_too() {
        let object = |api_version| json!({"apiVersion": api_version, "kind": "Deployment"});
        for (field, value, expected) in [
            ("requestResource", json!({"group": "apps"}), PASSES),
            ("requestResource", json!({"group": "batch"}), FOREIGN),
            ("requestKind", json!({"group": "batch"}), FOREIGN),
            ("object", object("apps/v1"), PASSES),
            ("object", object("apps/v2"), MISMATCH),
            ("oldObject", object("v1"), MISMATCH),
        ] {
            let mut request = request("apps/v1/deployments", "apps/v1/Deployment");
            request[field] = value;
            assert_eq!(refusal(&["apps"], request), expected, "{field}");
        }
    }
}
