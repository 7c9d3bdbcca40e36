use std::{num::NonZeroUsize, path::PathBuf};

use crate::console::{Outcome, block_on};
use webhook_auth_proxy_sidecar::{ConfigFile, Server, StartError, telemetry::log};

/// Run the sidecar
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  webhook-auth-proxy serve --config /etc/webhook-auth-proxy/config.yaml"
)]
pub struct Args {
    /// The configuration. It is read again when it changes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Threads for calls [default: the container's CPU limit, or 1 without one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    threads: Option<u8>,
}

pub(super) fn run(args: &Args) -> Outcome {
    let config = ConfigFile::open(&args.config)?;
    let _log = log::init(config.log_format, config.log_level).map_err(StartError::Thread)?;
    block_on(
        args.threads
            .and_then(|threads| NonZeroUsize::new(threads.into())),
        async {
            Server::start(&args.config, config).await?.run().await;
            Outcome::Ok(true)
        },
    )
}
