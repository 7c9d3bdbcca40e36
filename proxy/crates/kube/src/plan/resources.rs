//! Requests and limits that the pod and its namespace admit.

use serde_json::{Value, json};

use super::target::Target;
use crate::manifest::{Object, Quantity, merge};

/// For one resource.
struct Wish {
    resource: &'static str,
    request: Quantity,
    /// Only where one is demanded.
    limit: Quantity,
}

/// docs/performance.md derives the requests. The memory limit is above the worst case in docs/security.md.
const SIDECAR: [Wish; 2] = [
    Wish {
        resource: "cpu",
        request: Quantity(25),
        limit: Quantity(500),
    },
    Wish {
        resource: "memory",
        request: Quantity::mebibytes(16),
        limit: Quantity::mebibytes(1024),
    },
];
const INIT_CONTAINER: [Wish; 2] = [
    Wish {
        resource: "cpu",
        request: Quantity(10),
        limit: Quantity(100),
    },
    Wish {
        resource: "memory",
        request: Quantity::mebibytes(16),
        limit: Quantity::mebibytes(64),
    },
];
/// One container takes at most this part of a quota, so that a rollout of a few replicas still fits.
const SHARE_OF_QUOTA: u128 = 8;

pub(super) fn for_sidecar(target: &Target<'_>) -> Value {
    fit(target, &SIDECAR)
}

pub(super) fn for_init_container(target: &Target<'_>) -> Value {
    fit(target, &INIT_CONTAINER)
}

pub(super) fn are_usual(resources: &Value) -> bool {
    *resources
        == Value::from_iter([(
            "requests",
            Value::from_iter(
                SIDECAR
                    .iter()
                    .map(|wish| (wish.resource, wish.request.written_as(wish.resource))),
            ),
        )])
}

fn fit(target: &Target<'_>, wishes: &[Wish]) -> Value {
    // Its containers share the pod's own, and their requests may not add up to more.
    if target.pod.spec["resources"]
        .as_object()
        .is_some_and(|own| !own.is_empty())
    {
        return Value::Null;
    }
    let ranges = target
        .nearby("LimitRange")
        .flat_map(|range| range["spec"]["limits"].items());
    let (for_containers, for_pods): (Vec<_>, Vec<_>) = ranges
        .filter(|range| range["type"] != "PersistentVolumeClaim")
        .partition(|range| range["type"] == "Container");
    let mut resources = Value::Null;
    for &Wish {
        resource,
        request,
        limit,
    } in wishes
    {
        let bounds = |key: &'static str| {
            for_containers
                .iter()
                .filter_map(move |range| Quantity::of(&range[key][resource]))
        };
        let quotas = target
            .nearby("ResourceQuota")
            .filter_map(|quota| Quantity::of(&quota["spec"]["hard"][format!("limits.{resource}")]));
        let caps = quotas.chain(
            for_pods
                .iter()
                .filter_map(|range| Quantity::of(&range["max"][resource])),
        );
        let share = caps.min().map(|all| Quantity(all.0 / SHARE_OF_QUOTA));
        let (default, ratio) = (
            bounds("default").chain(bounds("max")).min(),
            bounds("maxLimitRequestRatio").min(),
        );

        let mut request = bounds("min").fold(request, Quantity::max);
        let is_demanded = default.is_none() && (share.is_some() || ratio.is_some());
        let limit = is_demanded.then(|| limit.min(share.unwrap_or(limit)).max(request));
        if let Some(ceiling) = limit.or(default) {
            let least = ratio.map_or(0, |ratio| (ceiling.0 * 1000).div_ceil(ratio.0.max(1)));
            request = request.max(Quantity(least)).min(ceiling);
        }
        merge(
            &mut resources,
            &json!({"requests": {resource: request.written_as(resource)}}),
        );
        if let Some(limit) = limit {
            merge(
                &mut resources,
                &json!({"limits": {resource: limit.written_as(resource)}}),
            );
        }
    }
    resources
}
