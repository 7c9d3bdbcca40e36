//! Puts one call through the stages that `serve` drives, and keeps every step.

use std::{sync::Arc, time::SystemTime};

use http::{HeaderValue, Method, Request, header::AUTHORIZATION, request::Parts, uri::InvalidUri};
use webhook_auth_proxy_auth::{
    ClientCa, FrontProxy, Jwks, JwksError, KeySet, PeerCertificate, Refusal, Routed, Trail, Trust,
    unverified_claims,
};
use webhook_auth_proxy_config::{Config, Mode, RouteType};
use webhook_auth_proxy_pki as pki;
use webhook_auth_proxy_sidecar::{LoadError, files, keys, load_client_ca, load_front_proxy};

use super::{
    advice,
    report::{Explanation, IdentityHeaders},
};

pub(crate) struct Question<'a> {
    pub path: &'a str,
    pub method: Option<Method>,
    pub token: Option<String>,
    pub review: Option<Vec<u8>>,
    pub client_certificate: Option<Vec<u8>>,
    pub remote_users: &'a [HeaderValue],
    pub front_proxy_ca: Option<Vec<u8>>,
    pub cluster_keys: Option<Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadQuestion {
    #[error("--path: {0}. Write it like /validate")]
    Path(InvalidUri),
    #[error("--token-file: a token is one line. Remove the line breaks")]
    Token,
    #[error("--client-cert: {0}")]
    ClientCertificate(pki::Error),
    #[error("--client-cert: {0}")]
    ClientCa(LoadError),
    #[error("--front-proxy-ca: {0}")]
    FrontProxyCa(pki::Error),
    #[error("--cluster-keys: {0}")]
    ClusterKeys(JwksError),
}

pub(crate) async fn explain(
    config: &Config,
    question: Question<'_>,
) -> Result<Explanation, BadQuestion> {
    let mut notes = Vec::new();
    let head = head(config, &question)?;
    let claims = question
        .token
        .as_deref()
        .and_then(unverified_claims)
        .unwrap_or_default();
    let mut key_sets = Vec::new();
    if question.token.is_some() {
        let claimed_issuer = claims["iss"].as_str().unwrap_or_default();
        key_sets = fetch_keys(config, &question, claimed_issuer, &mut notes).await?;
    }
    let (mut peer, mut client_ca) = (PeerCertificate::default(), None);
    if let Some(pem) = &question.client_certificate {
        peer =
            PeerCertificate::new(pki::certificates(pem).map_err(BadQuestion::ClientCertificate)?);
        client_ca = load_client_ca(config).map_err(BadQuestion::ClientCa)?;
    }
    let front_proxy = front_proxy(config, &question, &mut notes).await?;
    let trust = Trust {
        front_proxy: front_proxy.as_ref(),
        key_sets: &key_sets,
        client_ca: client_ca.as_ref(),
        now: SystemTime::now(),
    };

    let mut trail = Trail::recording();
    let verdict = judge(
        config,
        &head,
        &peer,
        &trust,
        question.review,
        &mut trail,
        &mut notes,
    );
    if let Err(refusal) = &verdict {
        let path = head.uri.path();
        notes.extend(advice::about_token(&claims, config, path, refusal.reason));
        if config.mode == Mode::Observe {
            notes.push(
                "The mode is observe, so for now the call is forwarded as unverified.".into(),
            );
        }
    }
    Ok(Explanation {
        caller: trail.subject().map(str::to_owned),
        passed: trail.into_passed(),
        verdict,
        notes,
    })
}

fn judge(
    config: &Config,
    head: &Parts,
    peer: &PeerCertificate,
    trust: &Trust<'_>,
    body: Option<Vec<u8>>,
    trail: &mut Trail,
    notes: &mut Vec<String>,
) -> Result<IdentityHeaders, Refusal> {
    let routed = Routed::new(config, head, trail)?;
    let authenticated = routed.authenticate(peer, trust, trail)?;
    if body.is_none() && routed.route().kind != RouteType::Probe {
        if let Some(refusal) = authenticated.unless_conversion() {
            notes
                .push("A ConversionReview would pass here. Add --review FILE to check one.".into());
            return Err(refusal.clone());
        }
        notes.push("The body was not checked. Add --review FILE for that.".into());
        return Ok(IdentityHeaders::of(authenticated.identity_headers()));
    }
    let body = body.unwrap_or_default();
    let mut review = authenticated.review(Some(body.len() as u64), trail)?;
    review.feed(body.into())?;
    Ok(IdentityHeaders::of(
        review.finish(trail)?.head().identity_headers(),
    ))
}

fn head(config: &Config, question: &Question<'_>) -> Result<Parts, BadQuestion> {
    let (mut head, ()) = Request::new(()).into_parts();
    head.uri = question.path.parse().map_err(BadQuestion::Path)?;
    let route_type = config
        .route_for_review(head.uri.path())
        .map(|route| route.kind);
    head.method = match (&question.method, route_type) {
        (Some(method), _) => method.clone(),
        (None, Some(RouteType::Probe)) => Method::GET,
        (None, _) => Method::POST,
    };
    if let Some(token) = &question.token {
        let value = HeaderValue::try_from(format!("Bearer {token}")).or(Err(BadQuestion::Token))?;
        head.headers.insert(AUTHORIZATION, value);
    }
    for user in question.remote_users {
        head.headers.append("x-remote-user", user.clone());
    }
    Ok(head)
}

async fn front_proxy(
    config: &Config,
    question: &Question<'_>,
    notes: &mut Vec<String>,
) -> Result<Option<FrontProxy>, BadQuestion> {
    let aggregator = config.aggregator.as_ref();
    let Some(aggregator) = aggregator.filter(|_| question.client_certificate.is_some()) else {
        return Ok(None);
    };
    if let Some(pem) = &question.front_proxy_ca {
        let ca = Arc::new(ClientCa::new(pem).map_err(BadQuestion::FrontProxyCa)?);
        let names = aggregator
            .front_proxy
            .as_ref()
            .map(|file| file.names.clone());
        if names.is_none() {
            notes.push("With --front-proxy-ca, the cluster's list of names is not checked.".into());
        }
        return Ok(Some(FrontProxy {
            ca,
            names: names.unwrap_or_default(),
        }));
    }
    Ok(load_front_proxy(config).await.unwrap_or_else(|error| {
        notes.push(format!("The front-proxy CA could not be loaded from here: {error}"));
        notes.push(
            "Outside the pod, save it and add --front-proxy-ca ca.crt:\n  kubectl -n kube-system get configmap \
             extension-apiserver-authentication -o 'jsonpath={.data.requestheader-client-ca-file}' > ca.crt"
                .into(),
        );
        None
    }))
}

/// Fetches from each origin once, as `serve` does at its start.
async fn fetch_keys(
    config: &Config,
    question: &Question<'_>,
    claimed_issuer: &str,
    notes: &mut Vec<String>,
) -> Result<Vec<Arc<KeySet>>, BadQuestion> {
    let pod_token = files::read_word(&config.service_account_dir.join("token")).unwrap_or_default();
    let mut sets = Vec::new();
    for origin in keys::origins(config, keys::eks_issuer(&pod_token).as_deref()) {
        let set = match &question.cluster_keys {
            Some(jwks) if origin.is_cluster() => {
                let keys = Jwks::parse(jwks).map_err(BadQuestion::ClusterKeys)?.keys;
                notes.push(
                    "With --cluster-keys, the token's iss is taken to be the cluster's.".into(),
                );
                KeySet::new(vec![claimed_issuer.to_owned()], keys, SystemTime::now())
            }
            _ => match origin.fetch().await {
                Ok(fetched) => fetched.set,
                Err(error) => {
                    let name = origin.name();
                    notes.push(format!(
                        "The keys of {name} could not be fetched from here: {error}"
                    ));
                    if origin.is_cluster() {
                        notes.push(advice::OUTSIDE_THE_POD.to_owned());
                    }
                    origin.without_keys()
                }
            },
        };
        sets.push(Arc::new(set));
    }
    Ok(sets)
}
