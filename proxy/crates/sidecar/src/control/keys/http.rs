//! Small GETs, with reqwest's generous defaults turned off.

use std::time::Duration;

use reqwest::{Certificate, Client, RequestBuilder, Response, Url, redirect::Policy};
use webhook_auth_proxy_config::is_loopback;

use crate::files::causes;
use webhook_auth_proxy_auth::pki;

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// Room for the largest Secret; key sets are a few kilobytes.
pub(super) const MAX_DOCUMENT_SIZE: usize = 2 << 20;

/// Trusts `ca` alone, or else the system's roots. Only an `outside` client obeys `HTTPS_PROXY`.
pub(super) async fn client(ca: Option<Vec<u8>>, outside: bool) -> Result<Client, String> {
    let mut builder = Client::builder()
        .user_agent(concat!("webhook-auth-proxy/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(TIMEOUT);
    if !outside {
        builder = builder.no_proxy();
    }
    if let Some(pem) = ca {
        let roots = pki::certificates(&pem).map_err(|problem| format!("the CA file: {problem}"))?;
        builder = builder.tls_certs_only(
            roots
                .iter()
                .filter_map(|der| Certificate::from_der(der).ok()),
        );
    }
    // Reading the system's roots takes milliseconds, which calls should not wait for.
    let built = tokio::task::spawn_blocking(|| builder.build())
        .await
        .map_err(|error| error.to_string())?;
    built.map_err(|error| causes(&error))
}

pub(super) fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

pub(super) async fn send(request: RequestBuilder) -> Result<Response, String> {
    let response = request.send().await.map_err(|error| causes(&error))?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status if status.is_redirection() => Err(format!(
            "{} answered {status}, and redirects are not followed",
            response.url()
        )),
        status => Err(format!("{} answered {status}", response.url())),
    }
}

pub(super) async fn document(request: RequestBuilder) -> Result<Vec<u8>, String> {
    let mut response = send(request.timeout(TIMEOUT)).await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| causes(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_DOCUMENT_SIZE {
            return Err(format!(
                "{} sent more than {MAX_DOCUMENT_SIZE} bytes",
                response.url()
            ));
        }
    }
    Ok(body)
}
