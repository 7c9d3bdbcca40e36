//! Is it safe to enforce? Only traffic can say yes, and only if every replica has been heard.

use std::time::{Duration, SystemTime};

use webhook_auth_proxy_config::{Mode, RouteType};

use super::{
    Facts,
    report::{Enforcement, Verdict},
    rules::{has_no_credential, probes_without_route, why_refused},
    sidecar::Sidecar,
};
use crate::manifest::{Hook, Object};

pub(super) fn judge(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
    since: Duration,
) -> Option<Enforcement> {
    if sidecar.mode() == Some(Mode::Enforce) {
        return None;
    }
    let start = facts
        .now
        .checked_sub(since)
        .unwrap_or(SystemTime::UNIX_EPOCH);
    let would_refuse = sidecar.refused_callers(start);
    let mut certain: Vec<_> = probes_without_route(sidecar)
        .iter()
        .map(|path| format!("the probe of {path} would be refused"))
        .collect();
    if let Some(config) = sidecar.config() {
        let refused = hooks.iter().filter(|hook| {
            has_no_credential(hook, config)
                || why_refused(hook, config).is_some_and(|refusal| refusal.is_certain)
        });
        certain.extend(refused.map(|hook| format!("{} would be refused", hook.title())));
    }
    let doubts = doubts(sidecar, hooks, facts, start);
    let (verdict, because) = if !would_refuse.is_empty() || !certain.is_empty() {
        (Verdict::Unsafe, certain)
    } else if !doubts.is_empty() {
        (Verdict::Unknown, doubts)
    } else {
        let youngest = sidecar
            .statuses()
            .map(|(_, status)| status.started_at)
            .max()?;
        let because = format!(
            "every route in use has had verified calls and no other; the youngest replica has watched since {youngest}"
        );
        (Verdict::Safe, vec![because])
    };
    Some(Enforcement {
        workload: sidecar.title(),
        verdict,
        because,
        would_refuse,
    })
}

fn doubts(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
    start: SystemTime,
) -> Vec<String> {
    if !facts.is_live {
        return vec!["manifests show no traffic; run doctor against the cluster".into()];
    }
    let (Some(config), false) = (sidecar.config(), sidecar.replicas.is_empty()) else {
        return vec!["its configuration or its running pods were not seen".into()];
    };
    let unheard = sidecar.replicas.iter().filter(|replica| {
        replica
            .status
            .is_none_or(|status| status.reload_errors.contains_key("config"))
    });
    let mut doubts: Vec<_> = unheard
        .map(|replica| {
            format!(
                "{} was not heard from, or runs another configuration",
                replica.pod.name()
            )
        })
        .collect();

    let is_in_use = |name: &str| {
        !facts.sees_all_hooks()
            || hooks.is_empty()
            || hooks.iter().any(|hook| {
                config
                    .route_for_review(&hook.path)
                    .is_some_and(|route| route.to_string() == name)
            })
    };
    let admission = config
        .routes
        .iter()
        .filter(|route| route.kind == RouteType::Admission)
        .map(ToString::to_string);
    for name in admission.filter(|name| is_in_use(name)) {
        let mut seen = sidecar
            .statuses()
            .flat_map(|(_, status)| &status.routes)
            .filter(|seen| seen.route == name && seen.kind.as_deref() == Some("admission"));
        if !seen.any(|seen| seen.last_accepted.is_some_and(|at| at.0 >= start)) {
            doubts.push(format!(
                "{name} has had no traffic; a write with --dry-run=server makes some"
            ));
        }
    }
    doubts
}
