//! From a proof to the head of the webhook's answer.

use std::{future::poll_fn, task::Poll};

use http::{
    HeaderValue, Request, Response, Uri,
    header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING},
};
use hyper::body::Body;
use webhook_auth_proxy_auth::{ForwardHead, Grounds, Redirect};

use super::{
    exchange::Exchange,
    flow::Flow,
    outbound::Outbound,
    upstream::{AnswerBody, Failure, Owner},
};
use crate::traffic::RouteTraffic;

/// What is read of an answer while its review is still being checked.
const MAX_EARLY_ANSWER: usize = 64 << 10;
/// As in Go's client.
const MAX_REDIRECTS: usize = 10;

pub(super) type Delivered = Result<Response<AnswerBody>, Failure>;

/// When it ends, a flowing body has its verdict.
pub(super) async fn deliver(
    call: &Exchange<'_>,
    head: &ForwardHead<'_>,
    body: &Outbound,
    route: &RouteTraffic,
) -> Delivered {
    let (mut target, mut redirects) = (head.target(), 0);
    if let Outbound::Flowing(flow) = body
        && head.grounds() == Grounds::Unverified
        && head.is_aggregated()
    {
        // Its caller may be anyone, and must not use up what admission needs.
        flow.keep_a_copy(&call.snapshot.conversion_budget);
    }
    loop {
        let mut sent = send(call, head, &target, body, route).await;
        if let Outbound::Flowing(flow) = body
            && flow.is_undecided()
        {
            sent = Box::pin(await_verdict(call, flow, sent)).await;
        }
        let mut answer = sent?;
        let redirect = head.redirect(&target, answer.status(), answer.headers());
        if let Some(Redirect::Away(path)) = &redirect {
            route.saw_redirect(target.path(), path);
        }
        if !head.is_aggregated() {
            return Ok(answer);
        }

        // The API server follows a redirect when it calls directly. Its aggregator refuses one.
        target = match redirect {
            None => {
                keep_from_rewriting(&mut answer);
                return Ok(answer);
            }
            Some(Redirect::Away(path)) => return Err(Failure::Redirect(path)),
            Some(Redirect::WithinRoute(next)) if redirects == MAX_REDIRECTS => {
                return Err(Failure::Redirect(next.path().to_owned()));
            }
            Some(Redirect::WithinRoute(next)) => next,
        };
        redirects += 1;
        if head.grounds() == Grounds::Verified {
            route.hold_reviews();
        }
        // Until it is dropped, its connection may take more of the body.
        drop(answer);
        if let Outbound::Flowing(flow) = body
            && !flow.rewind()
        {
            return Err(Failure::RedirectOfStream);
        }
    }
}

async fn send(
    call: &Exchange<'_>,
    head: &ForwardHead<'_>,
    target: &Uri,
    body: &Outbound,
    route: &RouteTraffic,
) -> Delivered {
    let upstream = call.snapshot.upstream.as_ref().ok_or(Failure::NotLoaded)?;
    let mut headers = head.headers(|name| route.saw_dropped(name, head.grounds()));
    // hyper would leave both out: the first for any method, and the second for a GET.
    match body.size_hint().exact() {
        Some(0) if !head.method().is_safe() => headers.insert(CONTENT_LENGTH, 0.into()),
        None => headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        Some(_) => None,
    };
    let mut request = Request::new(body.clone());
    *request.method_mut() = head.method().clone();
    *request.uri_mut() = target.clone();
    *request.headers_mut() = headers;

    let owner = match head.principal() {
        Some(principal) => Owner::Verified(principal.caller().clone()),
        None => Owner::Anonymous(call.peer.slot.id),
    };
    upstream.send(owner, request).await
}

/// The webhook has answered or failed before it had the whole review. Its answer counts only if the review passes.
async fn await_verdict(call: &Exchange<'_>, flow: &Flow, mut sent: Delivered) -> Delivered {
    if let Ok(answer) = &mut sent {
        let body = answer.body_mut();
        let read = poll_fn(|cx| match body.poll_ahead(cx, MAX_EARLY_ANSWER) {
            Poll::Pending if !flow.is_undecided() => Poll::Ready(Ok(())),
            read => read,
        });
        match read.await {
            Err(failure) => sent = Err(failure),
            Ok(()) if !flow.is_undecided() => {}
            Ok(()) if body.has_ended() => body.hang_up(),
            // It may read no more until its answer is read.
            Ok(()) => flow.hold_the_rest(&call.admission_allowance()).await,
        }
    }
    flow.skip_the_rest().await;
    sent
}

/// The aggregator rewrites a body labelled `text/html`, as Flask and Express label any string. The API server
/// itself reads an answer as JSON whatever its label, and shows an error as text.
fn keep_from_rewriting(answer: &mut Response<AnswerBody>) {
    let label = answer
        .headers()
        .get(CONTENT_TYPE)
        .map_or(&[][..], HeaderValue::as_bytes);
    if label.starts_with(b"text/html") {
        let label = if answer.status().is_success() {
            "application/json"
        } else {
            "text/plain"
        };
        answer
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(label));
    }
}
