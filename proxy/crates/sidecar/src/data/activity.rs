//! How far a connection has come. That decides its deadline, and how readily it is evicted.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};
use webhook_auth_proxy_auth::lock::Lock;

/// Above the API server's 90 s, so that it is the one to close an idle connection and no call races the close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// After the caller's timeout, so that `upstream_timeout` can still be written.
const ANSWER_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// Not a byte has come.
    Silent,
    Handshake,
    /// The handshake is done, and nothing has followed. Go dials spare connections and pools them.
    Spare,
    /// The head of the first request is arriving.
    FirstRequest,
    /// From a request's head to the end of its answer.
    Call,
    Idle,
}

/// Which deadline a connection has missed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Overdue {
    Start,
    Idle,
    /// The webhook is still answering.
    Answer,
    /// The caller does not read its answer.
    Reader,
}

pub(crate) struct Activity {
    pub opened: Instant,
    pub eviction: Notify,
    /// The latest read found nothing from the caller.
    pub is_starved: AtomicBool,
    state: Lock<State>,
}

struct State {
    stage: Stage,
    since: Instant,
    answer_due: Option<Instant>,
    is_write_blocked: bool,
    /// An unchecked body is on its way to the webhook, and it is the caller's turn.
    is_awaiting_body: bool,
    is_spared: bool,
}

impl Activity {
    pub(crate) fn new(opened: Instant) -> Self {
        let state = State {
            stage: Stage::Silent,
            since: opened,
            answer_due: None,
            is_write_blocked: false,
            is_awaiting_body: false,
            is_spared: false,
        };
        Self {
            opened,
            eviction: Notify::new(),
            is_starved: AtomicBool::default(),
            state: Lock::new(state),
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        self.state.lock().stage
    }

    pub(crate) fn enter(&self, stage: Stage) {
        let mut state = self.state.lock();
        state.stage = stage;
        state.since = Instant::now();
    }

    pub(crate) fn has_had_call(&self) -> bool {
        self.state.lock().answer_due.is_some()
    }

    /// `deadline` is when the caller stops waiting.
    pub(crate) fn begin_call(self: &Arc<Self>, deadline: Instant) -> InFlight {
        let mut state = self.state.lock();
        state.stage = Stage::Call;
        state.answer_due = Some(deadline + ANSWER_GRACE);
        (state.is_awaiting_body, state.is_spared) = (false, false);
        InFlight(Arc::clone(self))
    }

    pub(crate) fn set_write_blocked(&self, is_blocked: bool) {
        self.state.lock().is_write_blocked = is_blocked;
    }

    pub(crate) fn set_awaiting_body(&self, is_awaiting: bool) {
        self.state.lock().is_awaiting_body = is_awaiting;
    }

    /// Keeps the current call from being evicted, for as long as it is the webhook that takes the time.
    pub(crate) fn spare(&self) {
        self.state.lock().is_spared = true;
    }

    pub(crate) fn is_spared(&self) -> bool {
        let state = self.state.lock();
        state.is_spared
            && state.stage == Stage::Call
            && !state.is_awaiting_body
            && !state.is_write_blocked
    }

    /// When the connection is closed if it gets no further, and why.
    pub(crate) fn deadline(&self, handshake_timeout: Duration) -> (Instant, Overdue) {
        let state = self.state.lock();
        match (state.stage, state.answer_due) {
            (Stage::Silent | Stage::Handshake, _) => {
                (self.opened + handshake_timeout, Overdue::Start)
            }
            (Stage::FirstRequest, _) => (state.since + handshake_timeout, Overdue::Start),
            (_, Some(due)) if state.is_write_blocked => (due, Overdue::Reader),
            (Stage::Call, Some(due)) => (due, Overdue::Answer),
            _ => (state.since + IDLE_TIMEOUT, Overdue::Idle),
        }
    }
}

/// A call, until it is dropped.
pub(crate) struct InFlight(Arc<Activity>);

impl InFlight {
    pub(crate) fn is_awaiting_body(&self) -> bool {
        self.0.state.lock().is_awaiting_body
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.enter(Stage::Idle);
    }
}
