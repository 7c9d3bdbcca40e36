//! What `doctor` says. The JSON form is these types as they are.

use std::fmt::Display;

use serde::Serialize;
use webhook_auth_proxy_status::Refused;

use super::Facts;
use crate::manifest::Hook;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub webhooks: Vec<Row>,
    pub findings: Vec<Finding>,
    /// One for each sidecar that is not enforcing yet.
    pub enforcement: Vec<Enforcement>,
    /// One for each sidecar that is prepared for the aggregator, and still has a direct hook.
    pub aggregator: Vec<Move>,
    /// What a state takes on trust.
    pub not_verified: Vec<Caveat>,
    /// What `inject` warned of, unless the facts have settled it.
    pub risks: Vec<Caveat>,
    pub not_seen: Vec<String>,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Protected,
    Observing,
    Unprotected,
    Broken,
}

#[derive(Serialize)]
pub struct Row {
    pub state: State,
    /// Both are null for a workload whose hooks are not among the facts.
    pub configuration: Option<String>,
    pub name: Option<String>,
    pub workloads: Vec<String>,
    /// How many entries of `notVerified` and `risks` are about it.
    pub caveats: usize,
}

#[derive(Serialize)]
pub struct Caveat {
    pub workload: String,
    pub message: String,
}

impl Row {
    pub fn of_hook(hook: &Hook<'_>, workloads: Vec<String>, state: State) -> Self {
        Self {
            state,
            configuration: Some(hook.configuration()),
            name: hook.spec["name"].as_str().map(str::to_owned),
            workloads,
            caveats: 0,
        }
    }

    pub fn of_broken_api_service(name: &str, workloads: Vec<String>) -> Self {
        Self {
            state: State::Broken,
            configuration: Some(format!("apiservice/{name}")),
            name: None,
            workloads,
            caveats: 0,
        }
    }

    pub fn of_workload(title: String, state: State) -> Self {
        Self {
            state,
            configuration: None,
            name: None,
            workloads: vec![title],
            caveats: 0,
        }
    }

    pub fn with_caveats(self, caveats: usize) -> Self {
        Self { caveats, ..self }
    }
}

macro_rules! kinds {
    ($($variant:ident $id:literal $severity:ident),+ $(,)?) => {
        #[derive(Clone, Copy, PartialEq, Eq, Serialize)]
        pub enum Kind { $(#[serde(rename = $id)] $variant),+ }

        pub const FINDINGS: &[&str] = &[$($id),+];

        impl Kind {
            /// One that changes a webhook's state is an error, whatever this says.
            fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),+ }
            }
        }
    };
}

kinds! {
    NoSidecar "no_sidecar" Error,
    NoBackend "no_backend" Error,
    ServiceSkipsSidecar "service_skips_sidecar" Error,
    BypassOpen "bypass_open" Error,
    NothingProtected "nothing_protected" Warning,
    InvalidConfiguration "invalid_configuration" Error,
    HookRefused "hook_refused" Warning,
    ConversionWithoutRoute "conversion_without_route" Warning,
    ProbeWithoutRoute "probe_without_route" Warning,
    UnusedRoute "unused_route" Note,
    UntrustedCertificate "untrusted_ca_bundle" Error,
    CertificateExpiring "certificate_expiring" Warning,
    SubPath "sub_path" Warning,
    FailsOpen "fails_open" Warning,
    SkippedNamespaces "skipped_namespaces" Note,
    BlocksTokenRequest "blocks_token_request" Warning,
    KeysUnreachable "keys_unreachable" Warning,
    ReloadFailing "reload_failing" Warning,
    Refusing "refusing" Warning,
    CallerLockedOut "caller_locked_out" Error,
    CallerCertificateExpiring "caller_certificate_expiring" Warning,
    ModeChanging "mode_changing" Note,
    RuleNeverMatches "rule_never_matches" Warning,
    NoApiService "no_api_service" Error,
    ApiServiceUnavailable "api_service_unavailable" Error,
    ApiServiceOrphaned "api_service_orphaned" Error,
    ApiServiceUnverified "api_service_unverified" Warning,
    HookStillDirect "hook_still_direct" Warning,
    NoNamespace "no_namespace" Warning,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Serialize)]
pub struct Finding {
    pub id: Kind,
    pub severity: Severity,
    pub subject: String,
    pub message: String,
    pub fix: String,
    /// The state that its webhooks are in because of it.
    #[serde(skip)]
    pub effect: Option<State>,
}

impl Finding {
    pub fn new(id: Kind, subject: String, message: impl Display, fix: impl Display) -> Self {
        Self {
            id,
            severity: id.severity(),
            subject,
            message: message.to_string(),
            fix: fix.to_string(),
            effect: None,
        }
    }

    pub fn making(self, state: State) -> Self {
        Self {
            severity: Severity::Error,
            effect: Some(state),
            ..self
        }
    }

    pub fn breaking_if(self, breaks: bool) -> Self {
        if breaks {
            self.making(State::Broken)
        } else {
            self
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Enforcement {
    pub workload: String,
    pub verdict: Verdict,
    pub because: Vec<String>,
    pub would_refuse: Vec<RefusedCaller>,
}

/// Whether a workload's hooks can be moved to the aggregator.
#[derive(Serialize)]
pub struct Move {
    pub workload: String,
    pub verdict: Verdict,
    pub because: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Safe,
    Unsafe,
    Unknown,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RefusedCaller {
    pub pod: String,
    pub route: String,
    /// Who is at the caller's address now.
    pub peer_name: Option<String>,
    #[serde(flatten)]
    pub latest: Refused,
}

impl Report {
    pub fn is_healthy(&self) -> bool {
        self.webhooks
            .iter()
            .all(|row| row.state <= State::Observing)
    }
}

impl RefusedCaller {
    pub(super) fn new(pod: &str, route: &str, latest: &Refused, facts: &Facts) -> Self {
        Self {
            pod: pod.into(),
            route: route.into(),
            peer_name: facts.peers.name(latest.peer),
            latest: latest.clone(),
        }
    }

    pub fn describe(&self) -> String {
        let Refused {
            reason,
            last_seen,
            peer,
            path,
            ..
        } = &self.latest;
        let count = if self.latest.forwarded {
            self.latest.count
        } else {
            self.latest.count.saturating_sub(self.latest.observed)
        };
        let who = self
            .latest
            .subject
            .as_deref()
            .unwrap_or("an unverified caller");
        let mut text = format!(
            "{count} x {reason} at {}, last at {last_seen}: {who} from {peer}",
            self.pod
        );
        text.extend(self.peer_name.iter().map(|name| format!(" ({name})")));
        text += &format!(" to {path}");
        if self.latest.relayed {
            text += ", with the headers of a relayed call";
        }
        text.extend(
            self.latest
                .certificate
                .iter()
                .map(|shown| format!(", showing {shown}")),
        );
        text.extend(
            self.latest
                .received
                .iter()
                .map(|what| format!("; received {what}")),
        );
        text
    }
}
