//! What `enforce` would do with a call that has not been made yet. `doctor` asks this of each hook and probe.

use http::{Method, Request, request::Parts};
use webhook_auth_proxy_config::{Aggregator, Binding, Config, RouteType};

use crate::{
    credential::{aggregator, token},
    jwt::TokenAudience,
    reason::Reason,
    route::Routed,
    trail::{Refusal, Trail},
};

/// The call that an API server makes to one hook.
pub struct HookCall<'a> {
    pub path: &'a str,
    pub audience: &'a str,
    /// The webhook configuration's kind and its `KIND/NAME`. `None` for a conversion.
    pub configuration: Option<(Binding, String)>,
}

pub enum Foreseen {
    /// The call is refused whatever credential it has.
    AnyCaller(Refusal),
    /// The call is refused if it comes with the token that Kubernetes would issue for it.
    Token(Refusal),
}

pub fn foresee_hook(config: &Config, hook: HookCall<'_>) -> Result<(), Foreseen> {
    let kind = match hook.configuration {
        Some(_) => RouteType::Admission,
        None => RouteType::Conversion,
    };
    let head = request(Method::POST, hook.path).map_err(Foreseen::AnyCaller)?;
    let call = route(config, &head, kind).map_err(Foreseen::AnyCaller)?;
    if kind == RouteType::Conversion && call.route().has_open_conversions {
        return Ok(());
    }
    if let Some(settings) = call.aggregator {
        let user = aggregator::check_user(
            &call,
            settings,
            Aggregator::API_SERVER,
            &mut Trail::default(),
        );
        return user.map(drop).map_err(Foreseen::AnyCaller);
    }
    match hook.configuration {
        None => {
            let (expected, received) = ("a conversion through the aggregator", "a direct one");
            Err(Foreseen::AnyCaller(Refusal::new(
                Reason::MissingToken,
                expected,
                received,
            )))
        }
        Some(configuration) if !config.issuers.is_empty() => {
            check_token(&call, hook.audience, configuration).map_err(Foreseen::Token)
        }
        Some(_) => Ok(()),
    }
}

/// A GET with no credential, such as the kubelet's.
pub fn foresee_probe(config: &Config, path: &str) -> Result<(), Refusal> {
    route(config, &request(Method::GET, path)?, RouteType::Probe).map(drop)
}

fn request(method: Method, path: &str) -> Result<Parts, Refusal> {
    match Request::builder().method(method).uri(path).body(()) {
        Ok(request) => Ok(request.into_parts().0),
        Err(_) => Err(Refusal::new(Reason::BadPath, "an unambiguous path", path)),
    }
}

fn route<'a>(config: &'a Config, head: &'a Parts, kind: RouteType) -> Result<Routed<'a>, Refusal> {
    let call = Routed::new(config, head, &mut Trail::default())?;
    let route = call.route();
    if route.kind != kind && !(kind == RouteType::Conversion && route.also_conversion) {
        let expected = format!("a route of type {kind}");
        let received = format!("{route} of type {}", route.kind);
        return Err(Refusal::new(Reason::NoRoute, expected, received));
    }
    Ok(call)
}

fn check_token(
    call: &Routed<'_>,
    audience: &str,
    configuration: (Binding, String),
) -> Result<(), Refusal> {
    let trail = &mut Trail::default();
    token::check_audience(call, &[TokenAudience::new(audience.to_owned())], trail)?;
    let bindings = [configuration];
    let configuration = token::check_binding(call, &bindings, trail)?;
    token::check_configuration(call, configuration, trail)
}
