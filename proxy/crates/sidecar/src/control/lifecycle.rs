//! Draining and shutdown. The API server never repeats a POST after a reset, so no connection is cut in use.

use std::{io, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};

use crate::Process;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Serving,
    /// Not ready, and every answer says `Connection: close`, which sheds connections without a race.
    Draining,
    /// The delay is over: connections that stayed idle through it are closed.
    Shedding,
    /// No new connections.
    Closing,
}

#[derive(Default)]
pub(crate) struct Lifecycle(watch::Sender<Phase>);

impl Lifecycle {
    pub(crate) fn is_draining(&self) -> bool {
        *self.0.borrow() >= Phase::Draining
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        let _ = self
            .0
            .subscribe()
            .wait_for(|current| *current >= phase)
            .await;
    }
}

pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    /// Sent by the `drain` command.
    drain: Signal,
}

impl Signals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            drain: signal(SignalKind::user_defined1())?,
        })
    }
}

pub(crate) async fn run(process: &Process, signals: Signals) {
    let Signals {
        mut terminate,
        mut interrupt,
        mut drain,
    } = signals;
    let phase = &process.lifecycle;
    let (stop, mut stopped) = watch::channel(false);

    let drain_on_request = async {
        tokio::select! {
            _ = drain.recv() => {}
            _ = stopped.changed() => {}
        }
        let delay = process.snapshot.load().config.shutdown_delay;
        tracing::info!(delay = %humantime::format_duration(delay), "draining");
        phase.0.send_replace(Phase::Draining);
        sleep(delay).await;
        phase.0.send_replace(Phase::Shedding);
        std::future::pending::<()>().await;
    };
    let stop_on_request = async {
        // The delay is for a Service's endpoints to catch up, which does not concern someone at a terminal.
        let waits_for_delay = tokio::select! {
            _ = terminate.recv() => true,
            _ = interrupt.recv() => false,
        };
        stop.send_replace(true);
        let finish = async {
            phase
                .reached(if waits_for_delay {
                    Phase::Shedding
                } else {
                    Phase::Draining
                })
                .await;
            phase.0.send_replace(Phase::Closing);
            // The pause comes first, so that connections in the kernel's queue have been taken up.
            loop {
                sleep(Duration::from_millis(20)).await;
                if process.slots.counts() == (0, 0) {
                    break;
                }
            }
        };
        let limit = process.snapshot.load().config.shutdown_timeout;
        match timeout(limit, finish).await {
            Ok(()) => tracing::info!("stopped"),
            Err(_) => tracing::warn!("stopped at shutdown.timeout, with connections still open"),
        }
    };
    tokio::select! {
        () = drain_on_request => {}
        () = stop_on_request => {}
    }
}
