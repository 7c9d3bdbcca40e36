//! What must be seen before each step. The judgements are `doctor`'s.

use std::time::{Duration, SystemTime};

use super::{installed::Installed, step::Step};
use crate::{
    cluster::Sidecar,
    diagnose::{Fronted, Reach, Report, Verdict, examine},
    diagnostic::{Diagnostic, Problem, State},
    manifest::Object,
    names::PROBE_PATH,
};

/// Longer than a dry-run write and a look at the cluster take, and than clocks differ.
const JUST_NOW: Duration = Duration::from_secs(10);

impl<'a> Installed<'a> {
    fn is_about_it(&self, subject: &str) -> bool {
        self.workload
            .sidecars
            .iter()
            .any(|sidecar| sidecar.title() == subject)
    }

    pub(crate) fn diagnostics(&self) -> Vec<Diagnostic> {
        let Report {
            mut diagnostics, ..
        } = examine(self.cluster, JUST_NOW);
        diagnostics.retain(|one| one.workload == Some(self.workload.title()));
        diagnostics
    }

    /// A new pod is called as soon as it is ready, so a certificate that the hooks reject cannot wait for a deadline.
    pub(crate) fn unless_untrusted(&self, step: Step) -> Step {
        let untrusted = self.diagnostics().into_iter().find(|one| {
            matches!(one.problem, Problem::Untrusted { .. }) && one.effect == Some(State::Broken)
        });
        untrusted.map_or(step, |one| {
            Step::Stop(format!("{}: {}", one.subject, one.problem.sentence()))
        })
    }

    pub(crate) fn hear_from_all(&self) -> Step {
        let is_heard = |sidecar: &Sidecar<'_>| {
            sidecar
                .replicas
                .iter()
                .all(|replica| replica.status.is_some())
        };
        if !self.workload.sidecars.is_empty() && self.workload.sidecars.iter().all(is_heard) {
            return Step::Done;
        }
        Step::Wait(
            self.cluster
                .facts
                .not_seen
                .first()
                .cloned()
                .unwrap_or_else(|| "no sidecar has answered".into()),
        )
    }

    /// Until the API server has shown a credential for every hook, as it is now.
    pub(crate) fn see_credentials(&self) -> Step {
        let start = self.cluster.facts.now - JUST_NOW;
        let unshown = self.workload.sidecars.iter().flat_map(|sidecar| {
            let hooks = self.admission_hooks().filter(|hook| {
                Reach::of_hook(hook, self.cluster)
                    .sidecars()
                    .any(|own| std::ptr::eq(own, sidecar))
            });
            let fronted = Fronted::new(self.cluster, sidecar, hooks.collect());
            let is_shown = fronted.credentials_shown(start);
            fronted
                .admission_hooks()
                .filter(|hook| hook.has_rules() && !is_shown(hook))
                .collect::<Vec<_>>()
        });
        Step::awaiting(unshown.map(|hook| format!("no verified call has come for {}; make a write that it reviews, with --dry-run=server", hook.title())))
    }

    pub(crate) fn await_aggregator(&self) -> Step {
        let moves = examine(self.cluster, JUST_NOW).aggregator.into_iter();
        let open =
            moves.filter(|one| self.is_about_it(&one.workload) && one.verdict != Verdict::Safe);
        Step::awaiting(open.map(|one| one.because.join("; ")))
    }

    /// Until `enforce` would have refused no call for as long as `since`.
    pub(crate) fn await_quiet(&self, since: Duration) -> Step {
        let start = self.credential_since();
        let plain_wait = format!(
            "only verified calls must come for {}",
            humantime::format_duration(since)
        );
        if start.is_some_and(|start| self.cluster.facts.now < start + since) {
            return Step::Wait(plain_wait);
        }
        let verdicts = examine(self.cluster, since.max(JUST_NOW))
            .enforcement
            .into_iter();
        let open =
            verdicts.filter(|one| self.is_about_it(&one.workload) && one.verdict != Verdict::Safe);
        Step::awaiting(open.map(|one| {
            let callers = one.would_refuse.iter();
            match callers.max_by_key(|caller| caller.latest.last_seen) {
                // The API server's own calls from just before the hooks moved are no cause for alarm.
                Some(caller)
                    if start.is_some_and(|start| caller.latest.last_seen.0 < start + JUST_NOW) =>
                {
                    plain_wait.clone()
                }
                Some(caller) => format!("enforce would refuse {}", caller.describe()),
                None => one.because.join("; "),
            }
        }))
    }

    /// The oldest replica has seen the most, and a hook's credential counts since it moved.
    fn credential_since(&self) -> Option<SystemTime> {
        let started = self
            .workload
            .sidecars
            .iter()
            .flat_map(Sidecar::statuses)
            .map(|(_, status)| status.started_at.0);
        let moved = self
            .of_kind("MutatingAdmissionPolicy")
            .filter_map(|policy| {
                humantime::parse_rfc3339(policy["metadata"]["creationTimestamp"].text()).ok()
            });
        started.min().into_iter().chain(moved).max()
    }

    /// Until each replica tells of having refused the call that `protect` made after `start`.
    pub(crate) fn see_refusal(&self, start: SystemTime) -> Step {
        let replicas = self
            .workload
            .sidecars
            .iter()
            .flat_map(|sidecar| &sidecar.replicas);
        let open = replicas.filter(|replica| {
            let mut refused = replica
                .status
                .into_iter()
                .flat_map(|status| &status.routes)
                .flat_map(|route| &route.would_refuse);
            !refused.any(|latest| {
                latest.path == PROBE_PATH
                    && !latest.forwarded
                    && latest.last_seen.0 + JUST_NOW >= start
            })
        });
        Step::awaiting(open.map(|replica| {
            format!(
                "pod {} has not refused a call without a credential",
                replica.name()
            )
        }))
    }

    /// Until `doctor` finds no hook of it open or broken.
    pub(crate) fn be_healthy(&self) -> Step {
        let faults = self
            .diagnostics()
            .into_iter()
            .filter(|one| one.effect >= Some(State::Unprotected));
        Step::awaiting(
            faults.map(|one| format!("{}: {}: {}", one.id(), one.subject, one.problem.sentence())),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use webhook_auth_proxy_config::Mode;
    use webhook_auth_proxy_status::Time;

    use super::*;
    use crate::{
        cluster::{Cluster, Facts},
        settings::Stage,
        testing::{Product, at_stage, object},
    };

    /// Why a wait of 600 s goes on, one second after its end. The times are since the sidecar started.
    fn reason_after_refusal_at(seconds: u64) -> String {
        let product = Product::new().injected(Mode::Observe, at_stage(Stage::On));
        let template = &product.get("Deployment")["spec"]["template"];
        let mut pod = object("v1", "Pod", "a", template["spec"].clone());
        pod["metadata"]["labels"] = template["metadata"]["labels"].clone();
        pod["status"] = json!({"phase": "Running"});

        let mut facts = Facts::new(true, None);
        let at = |seconds| Time(facts.now - Duration::from_secs(601 - seconds));
        let refused = json!({"reason": "missing_token", "count": 1, "lastSeen": at(seconds), "peer": "10.0.0.1", "path": "/validate"});
        let route = json!({"route": "/validate", "accepted": 0, "wouldRefuse": [refused]});
        let status = json!({"version": "1", "mode": "observe", "startedAt": at(0), "ready": true, "notReadyBecause": [], "keys": [], "reloadErrors": {}, "restartRequired": [], "bypass": "closed", "routes": [route]});
        facts
            .statuses
            .insert(pod.title(), serde_json::from_value(status).unwrap());
        facts.objects = product.clone().with(pod).0;

        let cluster = Cluster::of(&facts);
        let installed = Installed::find(&cluster, &product.reference("Deployment")).unwrap();
        match installed.await_quiet(Duration::from_secs(600)) {
            Step::Wait(why) => why,
            _ => panic!("it does not wait"),
        }
    }

    #[test]
    fn calls_from_before_the_hooks_moved_are_waited_out_without_alarm() {
        assert_eq!(
            reason_after_refusal_at(3),
            "only verified calls must come for 10m"
        );
        assert!(reason_after_refusal_at(300).starts_with("enforce would refuse"));
    }
}
