//! A request's path: judge it, then forward it or refuse it.

use http::{Request, request::Parts};
use hyper::body::{Body, Incoming};
use webhook_auth_proxy_auth::{Discovery, Forward, Reason, Refusal, Routed};

use super::{
    answer::{self, Answer},
    authenticate::authenticate,
    body::RequestBody,
    deadline::callers_timeout,
    discovery,
    exchange::{Exchange, Peer},
    process::Process,
    record::Record,
    upstream,
};

pub(crate) async fn handle(
    process: &Process,
    peer: &Peer<'_>,
    request: Request<Incoming>,
) -> Answer {
    let snapshot = process.snapshot.load_full();
    let _in_flight = peer.slot.begin_call();
    let (head, body) = request.into_parts();
    let mut body = RequestBody::arriving(body);
    let mut record = Record::begin(&snapshot, &head, peer.slot.address);
    let deadline = record.started + callers_timeout(&head.uri);
    let call = Exchange {
        snapshot: &snapshot,
        peer,
        deadline,
    };

    let mut answer = match Discovery::of(&snapshot.config, &head) {
        Some(asked) => discovery::answer(&call, &asked, body, &mut record),
        None => match judge(&call, &head, &mut body, &mut record).await {
            Ok(proof) => forward(&call, proof, body, &mut record).await,
            Err(_) if body.is_cut_short => return answer::error(Reason::MalformedReview, false),
            Err(refusal) => Box::pin(refuse(&call, &head, refusal, body, &mut record)).await,
        },
    };
    if process.lifecycle.is_draining() {
        answer::close_after(&mut answer);
    }
    record.answered(answer.status());
    answer
}

/// Drives the engine's stages. The caller is known before a byte of its body is read.
async fn judge<'a>(
    call: &Exchange<'a>,
    head: &'a Parts,
    body: &mut RequestBody,
    record: &mut Record<'a>,
) -> Result<Forward<'a>, Refusal> {
    let routed = Routed::new(&call.snapshot.config, head, &mut record.trail)?;
    record.routed(&routed);
    let authenticated = authenticate(call, &routed, &mut record.trail).await?;
    let allowance = call.allowance(&routed, &authenticated);
    let mut review = authenticated.review(body.size_hint().exact(), &mut record.trail)?;
    body.read_into(&mut review, &allowance).await?;
    review.finish(&mut record.trail)
}

async fn forward(
    call: &Exchange<'_>,
    proof: Forward<'_>,
    body: RequestBody,
    record: &mut Record<'_>,
) -> Answer {
    record.forwarding(proof.head().grounds());
    match upstream::send(call.snapshot.upstream.as_ref(), proof, body, call.deadline).await {
        Ok(response) => answer::relay(response),
        Err(failure) => {
            let answer = answer::error(failure.refusal.reason, failure.was_sent);
            record.failed(failure.refusal);
            answer
        }
    }
}

/// `observe` records the refusal and forwards the call all the same.
async fn refuse(
    call: &Exchange<'_>,
    head: &Parts,
    refusal: Refusal,
    body: RequestBody,
    record: &mut Record<'_>,
) -> Answer {
    let config = &call.snapshot.config;
    if let Some(unverified) = Forward::unverified(config, head) {
        call.peer.slot.mark_observed(config.limits.max_connections);
        record.would_refuse(refusal);
        return forward(call, unverified, body, record).await;
    }
    let reason = refusal.reason;
    record.refused(refusal);
    answer::refusal(reason, record.route, body, &mut record.trail).await
}
