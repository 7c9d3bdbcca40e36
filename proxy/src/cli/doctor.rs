use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use super::{Outcome, print, read_manifests, source::Source};
use webhook_auth_proxy_kube::{doctor, doctor::Facts};

/// Show which webhooks are protected, what is wrong, and whether it is safe to enforce
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-auth-proxy doctor --context production
  helm template hook ./chart | webhook-auth-proxy doctor -f -

It only reads. Exits 1 when a webhook is unprotected or broken.")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// How far back traffic counts
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = webhook_auth_proxy_config::parse_duration)]
    since: Duration,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn run(args: &Args) -> Outcome {
    let namespace = args.source.namespace.clone();
    let facts = if args.source.files.is_empty() {
        args.source.kubectl().gather(namespace)?
    } else {
        Facts::from_manifests(&read_manifests(&args.source.files)?, namespace)?
    };
    let report = doctor::examine(&facts, args.since);
    match args.output {
        Format::Json => print(format_args!("{:#}\n", serde_json::json!(report)))?,
        Format::Text => print(
            report.to_text(io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()),
        )?,
    }
    Ok(report.is_healthy())
}
