//! The call to the webhook.

mod connection;
mod pool;
mod tls;

use std::sync::Arc;

use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Response, Uri, Version,
    header::{CONNECTION, TRANSFER_ENCODING, UPGRADE},
};
use hyper::body::Body;
use tokio::time::{Instant, timeout_at};
use webhook_auth_proxy_auth::{Forward, Reason, Refusal};

use self::connection::Unreachable;
pub(crate) use self::pool::{Relayed, Upstream};
pub(crate) use self::tls::TlsError;
use super::body::RequestBody;

pub(crate) struct Failure {
    pub refusal: Refusal,
    /// Unless it was, the caller can safely try again.
    pub was_sent: bool,
}

fn request(proof: Forward<'_>, body: RequestBody) -> Request<RequestBody> {
    const ROOM: usize = 16;
    let (head, checked) = proof.into_parts();
    let mut headers = HeaderMap::with_capacity(ROOM);
    for (name, value) in head.headers() {
        headers.append(name, value.clone());
    }
    let body = body.limited_to(checked);
    // Left to itself, hyper drops a GET's body of unknown length.
    if body.size_hint().exact().is_none() {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let mut request = Request::new(body);
    *request.method_mut() = head.method().clone();
    *request.uri_mut() = head.target().map(Uri::from).unwrap_or_default();
    *request.headers_mut() = headers;
    request
}

/// `upstream` is `None` until the files for its TLS have arrived.
pub(super) async fn send(
    upstream: Option<&Arc<Upstream>>,
    proof: Forward<'_>,
    body: RequestBody,
    deadline: Instant,
) -> Result<Response<Relayed>, Failure> {
    let mut was_sent = false;
    let exchange = async {
        let upstream = upstream.ok_or(Unreachable::NotLoaded)?;
        let mut request = request(proof, body);
        loop {
            let (mut connection, is_reused) = match upstream.take_idle() {
                Some(connection) => (connection, true),
                None => (Box::pin(upstream.connect()).await?, false),
            };
            was_sent = true;
            connection.set_deadline(Some(deadline));
            match connection.sender.try_send_request(request).await {
                Ok(response) => return Ok(response.map(|body| upstream.relay(body, connection))),
                // A POST is never replayed. hyper hands a request back only if it has written none of it.
                Err(mut error) => {
                    let unsent = error.take_message();
                    was_sent = unsent.is_none();
                    request = unsent
                        .filter(|_| is_reused)
                        .ok_or_else(|| Unreachable::Http(error.into_error()))?;
                }
            }
        }
    };
    let result: Result<Result<_, Unreachable>, _> = timeout_at(deadline, exchange).await;
    let refusal = match result {
        Ok(Ok(response)) => return Ok(for_another_hop(response)),
        Ok(Err(why)) => Refusal::new(
            Reason::UpstreamUnavailable,
            "an answer from the webhook",
            why,
        ),
        Err(_) => Refusal::new(
            Reason::UpstreamTimeout,
            "an answer within the caller's timeout",
            "none",
        ),
    };
    Err(Failure { refusal, was_sent })
}

fn for_another_hop<B>(mut response: Response<B>) -> Response<B> {
    static KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");
    let headers = response.headers_mut();
    if let Some(options) = headers.remove(CONNECTION) {
        for named in options.to_str().unwrap_or_default().split(',') {
            headers.remove(named.trim());
        }
    }
    for name in [&KEEP_ALIVE, &TRANSFER_ENCODING, &UPGRADE] {
        headers.remove(name);
    }
    *response.version_mut() = Version::HTTP_11;
    response
}
