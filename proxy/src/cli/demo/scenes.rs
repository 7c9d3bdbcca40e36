//! The calls that the demo makes.

pub(super) const GROUP: &str = "hook.demo.webhook-auth-proxy.internal";
pub(super) const FORGED_HEADER: (&str, &str) = ("X-Webhook-Auth-Subject", "system:admin");

pub(super) struct Scene {
    pub name: &'static str,
    pub story: &'static str,
    pub credential: Credential,
    pub header: Option<(&'static str, &'static str)>,
    pub refusal: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Credential {
    None,
    Token {
        audience_path: &'static str,
        group: &'static str,
    },
    /// The call goes to the aggregator's path, with the front-proxy certificate or without.
    Aggregator {
        has_certificate: bool,
    },
}

impl Scene {
    pub(super) fn path(&self) -> String {
        match self.credential {
            Credential::Aggregator { .. } => format!("/apis/{GROUP}/v1/validate"),
            Credential::None | Credential::Token { .. } => "/validate".to_owned(),
        }
    }

    pub(super) fn has_certificate(&self) -> bool {
        self.credential
            == Credential::Aggregator {
                has_certificate: true,
            }
    }
}

pub(super) const SCENES: [Scene; 8] = [
    Scene {
        name: "accepted",
        story: "The API server calls with its token",
        credential: Credential::Token {
            audience_path: "/validate",
            group: "*",
        },
        header: None,
        refusal: None,
    },
    Scene {
        name: "no-token",
        story: "A pod calls with no token",
        credential: Credential::None,
        header: None,
        refusal: Some("missing_token"),
    },
    Scene {
        name: "wrong-audience",
        story: "A token for another hook is replayed",
        credential: Credential::Token {
            audience_path: "/other",
            group: "*",
        },
        header: None,
        refusal: Some("wrong_audience"),
    },
    Scene {
        name: "wrong-group",
        story: "A token for the batch group carries a Deployment",
        credential: Credential::Token {
            audience_path: "/validate",
            group: "batch",
        },
        header: None,
        refusal: Some("group_not_attested"),
    },
    Scene {
        name: "forged-header",
        story: "A caller with a token for apps adds a forged header that names another subject",
        credential: Credential::Token {
            audience_path: "/validate",
            group: "apps",
        },
        header: Some(FORGED_HEADER),
        refusal: None,
    },
    Scene {
        name: "aggregated",
        story: "The API server calls through its aggregation layer, with its front-proxy certificate",
        credential: Credential::Aggregator {
            has_certificate: true,
        },
        header: Some(("X-Remote-User", "system:apiserver")),
        refusal: None,
    },
    Scene {
        name: "aggregated-impostor",
        story: "A pod sends the same path and header, but has no such certificate",
        credential: Credential::Aggregator {
            has_certificate: false,
        },
        header: Some(("X-Remote-User", "system:apiserver")),
        refusal: Some("missing_token"),
    },
    Scene {
        name: "aggregated-admin",
        story: "A cluster admin posts to that path, and the API server passes it on under their own name",
        credential: Credential::Aggregator {
            has_certificate: true,
        },
        header: Some(("X-Remote-User", "kubernetes-admin")),
        refusal: Some("subject_not_allowed"),
    },
];
