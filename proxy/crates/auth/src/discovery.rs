//! What an API server asks of everything behind an APIService. The proxy answers, so the webhook need not.

use std::sync::Arc;

use http::request::Parts;
use webhook_auth_proxy_config::{Config, RouteType};

use crate::{
    credential::{PeerCertificate, Trust, aggregator::check_front_proxy},
    principal::Caller,
    route::{aggregated_path, is_read},
    trail::{Refusal, Trail},
};

/// A request for one of these documents. They are empty, so anyone may have them.
pub enum Discovery<'a> {
    /// `/apis`. A 404 makes the server ask for the group's own list instead.
    AllGroups,
    Resources {
        group: &'a str,
    },
    /// The server logs a 404 for these as an error, and keeps asking.
    OpenApiV2,
    OpenApiV3,
}

impl<'a> Discovery<'a> {
    pub fn of(config: &'a Config, head: &'a Parts) -> Option<Self> {
        let aggregator = config
            .aggregator
            .as_ref()
            .filter(|_| is_read(&head.method))?;
        let path = head.uri.path();
        if let Some((_, "/")) = aggregated_path(config, head) {
            return Some(Self::Resources {
                group: &aggregator.group,
            });
        }
        let discovery = match path {
            "/apis" => Self::AllGroups,
            "/openapi/v2" => Self::OpenApiV2,
            "/openapi/v3" => Self::OpenApiV3,
            _ => return None,
        };
        let route = config.route_for(path, true);
        let is_the_webhooks = route.is_some_and(|(_, route)| route.kind == RouteType::Probe);
        (!is_the_webhooks).then_some(discovery)
    }

    /// These requests come with the front-proxy certificate, so they show whether it will count before any hook has moved.
    pub fn check_caller(
        &self,
        peer: &PeerCertificate,
        trust: &Trust<'_>,
    ) -> Result<Arc<Caller>, Refusal> {
        check_front_proxy(peer, trust, &mut Trail::default())
    }
}
