use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use clap::builder::NonEmptyStringValueParser;
use webhook_auth_proxy_config::{Mode, parse_duration};
use webhook_auth_proxy_kube::{
    live::Client,
    protect::{self, DesiredError, Goal, Progress, Prospect, Protect, Unprotect},
    render::plain,
    settings::Options,
};

use super::{
    Failure, Outcome, answers::with_command, note, print, sidecar_flags::SidecarFlags,
    source::Connection, verbosity::Verbosity,
};

/// Take a running webhook to enforce, and keep it there
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-auth-proxy protect
  webhook-auth-proxy protect cert-manager/cert-manager-webhook --image IMAGE

It shows its plan and asks once. If a step fails, it undoes what it did and exits 1. Run it again to upgrade, or to go on after it was stopped.")]
pub(super) struct Args {
    /// The webhook's Deployment, StatefulSet or DaemonSet. Without it, the cluster's webhooks are listed
    #[arg(value_name = "NAMESPACE/WORKLOAD", value_parser = workload, requires = "image")]
    workload: Option<(String, String)>,
    /// The sidecar's image
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Where to stop: enforce, or observe, which only watches
    #[arg(long, default_value = "enforce")]
    mode: Mode,
    /// How long only verified calls must come before it enforces
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    since: Duration,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    sidecar: SidecarFlags,
}

/// Take the sidecar out of a running cluster, in the safe order
#[derive(clap::Args)]
#[command(after_help = "Example:
  webhook-auth-proxy unprotect cert-manager/cert-manager-webhook

It also undoes a half-finished protect and an applied inject, and works while the webhook blocks writes.")]
pub(super) struct UnprotectArgs {
    /// The webhook's Deployment, StatefulSet or DaemonSet
    #[arg(value_name = "NAMESPACE/WORKLOAD", value_parser = workload)]
    workload: (String, String),
    #[command(flatten)]
    run: RunFlags,
}

#[derive(clap::Args)]
struct RunFlags {
    /// Each step's deadline
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    /// Print the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

fn workload(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    match text.split_once('/') {
        Some((namespace, name)) if is_name(namespace) && is_name(name) => {
            Ok((namespace.into(), name.into()))
        }
        _ => Err(
            "write the namespace and the workload's name, as in cert-manager/cert-manager-webhook",
        ),
    }
}

pub(super) fn run(args: Args) -> Outcome {
    let image = args.image.unwrap_or_else(|| "IMAGE".into());
    let options = Options {
        image,
        mode: args.mode,
        workloads: Vec::new(),
        settings: args.sidecar.settings()?,
    };
    let client = args.run.connection.open()?;
    let Some((namespace, name)) = &args.workload else {
        return list(&client, &options, args.verbosity);
    };
    let goal = Goal {
        options,
        since: args.since,
        timeout: args.run.timeout,
    };
    let run =
        Protect::plan(&client, (namespace, name), &goal, tell).map_err(|error| match error {
            protect::Error::Desired(DesiredError::Plan(error)) => with_command(error),
            other => other.into(),
        })?;
    print(
        run.summary()
            .to_text(args.verbosity.style_for(&io::stdout())),
    )?;
    if args.run.is_confirmed(&client)? {
        run.run()?;
        let state = if args.mode == Mode::Enforce {
            "protected"
        } else {
            "observing"
        };
        print(format_args!("{namespace}/{name} is {state}.\n"))?;
    }
    Ok(true)
}

pub(super) fn unprotect(args: &UnprotectArgs) -> Outcome {
    let (client, (namespace, name)) = (args.run.connection.open()?, &args.workload);
    let run = Unprotect::plan(&client, (namespace, name), args.run.timeout, tell)?;
    if run.changes.is_empty() {
        return print(format_args!(
            "{namespace}/{name} has no sidecar, and nothing is left of one.\n"
        ))
        .map(|()| true);
    }
    let lines: String = run
        .changes
        .iter()
        .map(|change| format!("  - {}\n", plain(change)))
        .collect();
    print(format_args!("{namespace}/{name}\n{lines}"))?;
    if args.run.is_confirmed(&client)? {
        run.run()?;
        print(format_args!(
            "{namespace}/{name} is as it was without the sidecar.\n"
        ))?;
    }
    Ok(true)
}

fn list(client: &Client, options: &Options, verbosity: Verbosity) -> Outcome {
    let (prospects, elsewhere) = protect::prospects(client, options)?;
    let style = verbosity.style_for(&io::stdout());
    for Prospect {
        workload,
        state,
        plan,
    } in &prospects
    {
        let body = match plan {
            Ok(summary) => summary.body(style),
            Err(error) => format!("  x {}\n", error.to_string().replace('\n', "\n    ")),
        };
        print(format_args!(
            "{} is {}\n{body}\n",
            workload.path(),
            state.as_str()
        ))?;
    }
    elsewhere
        .iter()
        .try_for_each(|line| print(format_args!("{}\n", plain(line))))?;
    let ending = if prospects.is_empty() {
        "No webhook runs in this cluster."
    } else {
        "To protect one, run: webhook-auth-proxy protect NAMESPACE/WORKLOAD --image IMAGE"
    };
    print(format_args!("{ending}\n")).map(|()| true)
}

impl RunFlags {
    /// False for a dry run. Any other refusal is a failure, since the goal is not reached.
    fn is_confirmed(&self, client: &Client) -> Result<bool, Failure> {
        if self.dry_run || self.yes {
            return Ok(!self.dry_run);
        }
        if !io::stdin().is_terminal() {
            return Err("there is no terminal to ask on, so nothing was written. Add --yes".into());
        }
        write!(io::stderr(), "Do this on {}? [y/N] ", client.server)?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            return Err("nothing was written".into());
        }
        Ok(true)
    }
}

/// A closed pipe must not stop a rollout halfway.
fn tell(progress: Progress<'_>) {
    match progress {
        Progress::Done { what, took } => drop(writeln!(
            io::stdout(),
            "ok    {what} ({} s)",
            took.as_secs()
        )),
        Progress::Waiting(why) => drop(writeln!(io::stdout(), "wait  {why}")),
        Progress::Undoing(cause) => note(format_args!("undo  {cause}")),
    }
}
