use std::{io, time::Duration};

use webhook_auth_proxy_kube::{cluster::Cluster, diagnose::examine, live::Client};

use super::{Outcome, print, source::Source, verbosity::Verbosity};

/// Show which webhooks are protected, what is wrong, and whether it is safe to enforce
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-auth-proxy doctor --context production
  helm template hook ./chart | webhook-auth-proxy doctor -f -

It only reads. Exits 1 unless it could read everything, and every webhook is protected or observing.")]
pub(super) struct Args {
    /// Taken only to say what to write instead, since `protect` has one.
    #[arg(hide = true)]
    workload: Option<String>,
    #[command(flatten)]
    source: Source,
    /// How far back traffic counts
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = webhook_auth_proxy_config::parse_duration)]
    since: Duration,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    verbosity: Verbosity,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn run(args: &Args) -> Outcome {
    if args.workload.is_some() {
        return Err("doctor takes no name. Give -n NAMESPACE for a webhook's namespace, or -f FILE for manifests".into());
    }
    let facts = args.source.facts(Client::gather)?;
    let report = examine(&Cluster::of(&facts), args.since);
    match args.output {
        Format::Json => print(format_args!("{:#}\n", report.to_json()))?,
        Format::Text => print(report.to_text(args.verbosity.style_for(&io::stdout())))?,
    }
    Ok(report.is_healthy())
}
