//! Keeps a token for named API groups inside them.
//!
//! Some webhooks act on a review's resource, some on its kind and some on the object itself, so all must agree.

use webhook_auth_proxy_config::SubresourceKind;

use super::{Name, Object, Request};
use crate::{Reason, Refusal, Trail, trail::any_of};

pub(crate) fn check(
    request: &Request,
    attested: &[String],
    foreign_kinds: &[SubresourceKind],
    trail: &mut Trail,
) -> Result<(), Refusal> {
    let core = Name::default();
    let resource = request.resource.as_ref().unwrap_or(&core);
    let kind = request.kind.as_ref().unwrap_or(&core);
    let subresource = request.sub_resource.as_deref();
    let is_known_foreign = |kind: &Name, resource: &Name, subresource: Option<&str>| {
        foreign_kinds.iter().any(|known| {
            (known.group == kind.group && known.kind == kind.kind)
                && subresource == Some(&known.subresource)
                && known
                    .resource
                    .as_ref()
                    .is_none_or(|only| *only == resource.resource)
        })
    };
    let mut in_group = |field: &str, name: &Name, is_excused: bool| {
        let holds = is_excused || attested.iter().any(|group| *group == name.group);
        trail.require(holds, Reason::GroupNotAttested, || {
            let group = if name.group.is_empty() {
                "the core group"
            } else {
                &name.group
            };
            (any_of(attested), format!("{field} in {group}"))
        })
    };

    in_group("resource", resource, false)?;
    in_group("kind", kind, is_known_foreign(kind, resource, subresource))?;
    if let Some(request_resource) = &request.request_resource {
        in_group("requestResource", request_resource, false)?;
    }
    if let Some(request_kind) = &request.request_kind {
        let resource = request.request_resource.as_ref().unwrap_or(resource);
        let subresource = request.request_sub_resource.as_deref().or(subresource);
        in_group(
            "requestKind",
            request_kind,
            is_known_foreign(request_kind, resource, subresource),
        )?;
    }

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

fn is_of_kind(object: &Object, kind: &Name) -> bool {
    let (group, version) = object
        .api_version
        .split_once('/')
        .unwrap_or(("", &object.api_version));
    group == kind.group && version == kind.version && object.kind == kind.kind
}
