use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use clap::builder::NonEmptyStringValueParser;
use serde_json::Value;
use webhook_auth_proxy_config::{Mode, decode_text, no_break_space_advice};

use super::{Failure, Outcome, helm, note, print, read_manifests};
use webhook_auth_proxy_kube::{
    inject,
    inject::{CloseBypass, Mount, Options, Output, PolicyVersion, Profile, Settings, Stage},
    manifest::from_yaml,
};
use webhook_auth_proxy_sidecar::{files, files::in_file};

/// Add the sidecar to the webhooks in some manifests
#[derive(clap::Args)]
#[command(after_help = "Example:
  helm template hook ./chart | webhook-auth-proxy inject --image IMAGE --mode observe | kubectl apply -f -

Each change and each risk is one line on stderr. When it cannot be sure, it prints no manifests, asks every open question, and ends with the command to run.")]
pub(super) struct Args {
    /// The manifests, or - for standard input. May be repeated
    #[arg(
        short = 'f',
        long = "filename",
        value_name = "FILE",
        default_value = "-"
    )]
    files: Vec<PathBuf>,
    /// The sidecar's image
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: String,
    /// observe, which only watches, or enforce
    #[arg(long)]
    mode: Mode,
    /// Write a kustomize component into this directory, instead of printing manifests
    #[arg(long, value_name = "DIR")]
    kustomize: Option<PathBuf>,
    /// Have the API server call through its aggregation layer, which gives it a credential on any cluster
    #[arg(long, value_name = "STAGE")]
    aggregator: Option<Stage>,
    /// The API version of the MutatingAdmissionPolicy for a webhook that writes its own hooks [default: v1]
    #[arg(long, value_name = "VERSION")]
    policy_version: Option<PolicyVersion>,

    /// Your own settings, merged into the generated configuration
    #[arg(long, value_name = "FILE", help_heading = "Your settings")]
    config_patch: Option<PathBuf>,
    /// Mount a Secret that those settings name
    #[arg(long, value_name = "NAME=DIR", help_heading = "Your settings")]
    mount_secret: Vec<Mount>,
    /// Mount a ConfigMap that those settings name
    #[arg(long, value_name = "NAME=DIR", help_heading = "Your settings")]
    mount_configmap: Vec<Mount>,
    /// Merged into the sidecar's container: resources, env, imagePullPolicy
    #[arg(long, value_name = "FILE", help_heading = "Your settings")]
    sidecar_patch: Option<PathBuf>,
    /// Add a plain container, for clusters without native sidecars
    #[arg(long, help_heading = "Your settings")]
    plain_container: bool,
    /// Add a PodMonitor for the sidecar's metrics, with any labels that your Prometheus selects monitors by
    #[arg(long, value_name = "KEY=VALUE,...", num_args = 0..=1, require_equals = true, default_missing_value = "", value_parser = labels, help_heading = "Your settings")]
    pod_monitor: Option<BTreeMap<String, String>>,

    /// How to keep pods from a webhook that cannot move to loopback [default: redirect, or network-policy where the input forbids that]
    #[arg(long, value_name = "HOW", help_heading = "When it asks")]
    close_bypass: Option<CloseBypass>,
    /// Also close this port of the webhook's pod, on which the same paths are served without TLS. May be repeated
    #[arg(long, value_name = "PORT", help_heading = "When it asks")]
    close_port: Vec<u16>,
    /// The image for redirect [default: the sidecar's, with -redirect after the tag, in place of any -slim]
    #[arg(long, value_name = "IMAGE", help_heading = "When it asks")]
    redirect_image: Option<String>,
    /// The argument or NAME=VALUE variable that moves the webhook to loopback. {port} stands for its port. `none` says that there is none
    #[arg(
        long,
        value_name = "ARG",
        allow_hyphen_values = true,
        help_heading = "When it asks"
    )]
    bind_arg: Option<String>,
    /// The Secret with the webhook's certificate
    #[arg(long, value_name = "NAME", help_heading = "When it asks")]
    tls_secret: Option<String>,
    /// Its keys, to mount only those where the input does not tell them
    #[arg(long, value_name = "CERT,KEY", value_parser = key_pair, help_heading = "When it asks")]
    tls_keys: Option<(String, String)>,
    /// A Secret with only the webhook's CA, which the pod may get and watch
    #[arg(long, value_name = "NAME", conflicts_with_all = ["tls_secret", "tls_keys"], help_heading = "When it asks")]
    ca_secret: Option<String>,
    /// The webhook's container
    #[arg(long, value_name = "NAME", help_heading = "When it asks")]
    container: Option<String>,
    /// Inject only this workload. May be repeated
    #[arg(long, value_name = "NAME", help_heading = "When it asks")]
    workload: Vec<String>,
    /// Go on although this webhook configuration or CRD leads nowhere in the input. May be repeated
    #[arg(long, value_name = "NAME", help_heading = "When it asks")]
    skip: Vec<String>,
    /// The namespace, where the manifests leave it out
    #[arg(short, long, help_heading = "When it asks")]
    namespace: Option<String>,
    /// A flag of the webhook's that only looks as if it demands client certificates
    #[arg(
        long,
        value_name = "NAME",
        allow_hyphen_values = true,
        help_heading = "When it asks"
    )]
    ignore_flag: Vec<String>,
    /// Describes a product that has no built-in profile, or replaces one. May be repeated
    #[arg(long, value_name = "FILE", help_heading = "When it asks")]
    profile: Vec<PathBuf>,
}

/// Take the sidecar out of manifests again
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  webhook-auth-proxy uninject -f injected.yaml | kubectl apply -f -"
)]
pub(super) struct UninjectArgs {
    /// The manifests, or - for standard input. May be repeated
    #[arg(
        short = 'f',
        long = "filename",
        value_name = "FILE",
        default_value = "-"
    )]
    files: Vec<PathBuf>,
}

fn labels(text: &str) -> Result<BTreeMap<String, String>, &'static str> {
    let label = |entry: &str| match entry.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write KEY=VALUE, with commas between several"),
    };
    text.split_terminator(',').map(label).collect()
}

fn key_pair(text: &str) -> Result<(String, String), &'static str> {
    let keys = text
        .split_once(',')
        .filter(|(cert, key)| !cert.is_empty() && !key.is_empty());
    keys.map(|(cert, key)| (cert.to_owned(), key.to_owned()))
        .ok_or("write CERT,KEY")
}

pub(super) fn run(args: Args) -> Outcome {
    let settings = Settings {
        close_bypass: args.close_bypass,
        close_ports: args.close_port,
        redirect_image: args.redirect_image,
        bind_arg: args.bind_arg,
        container: args.container,
        namespace: args.namespace,
        tls_secret: args.tls_secret,
        tls_keys: args.tls_keys,
        ca_secret: args.ca_secret,
        config_patch: args.config_patch.as_deref().map(read_patch).transpose()?,
        sidecar_patch: args.sidecar_patch.as_deref().map(read_patch).transpose()?,
        secret_mounts: args.mount_secret,
        config_map_mounts: args.mount_configmap,
        plain_container: args.plain_container,
        pod_monitor: args.pod_monitor,
        profiles: args
            .profile
            .iter()
            .map(|path| read_profile(path))
            .collect::<Result<_, _>>()?,
        skip: args.skip,
        ignored_flags: args.ignore_flag,
        aggregator: args.aggregator,
        policy_version: args.policy_version,
    };
    let options = Options {
        image: args.image,
        mode: args.mode,
        workloads: args.workload,
        settings,
    };
    let input = read_manifests(&args.files)?;
    let Some(directory) = args.kustomize else {
        return finish(inject::inject(&input, &options).map_err(with_command)?);
    };

    let Output {
        result: component,
        notes,
    } = inject::inject_as_component(&input, &options).map_err(with_command)?;
    let existing = fs::read_to_string(directory.join("kustomization.yaml")).unwrap_or_default();
    if !existing.is_empty() && !existing.contains(inject::COMPONENT_MARK) {
        return Err(format!(
            "{} has a kustomization of its own. Give --kustomize a new directory",
            directory.display()
        )
        .into());
    }
    for (name, text) in component.files {
        let written =
            fs::create_dir_all(&directory).and_then(|()| fs::write(directory.join(name), text));
        written
            .map_err(|error| format!("cannot write {}: {error}", directory.join(name).display()))?;
    }
    finish(Output {
        result: String::new(),
        notes,
    })
}

/// Ends open questions with this command as it would answer them.
fn with_command(error: inject::Error) -> Failure {
    let answers = match &error {
        inject::Error::Questions(questions) => questions.answers(),
        _ => Vec::new(),
    };
    if answers.is_empty() {
        return error.into();
    }
    let given: Vec<_> = env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let how = match &answers[..] {
        [only] if helm::is_running_us() => {
            let flags = only
                .chunks(2)
                .map(|pair| quoted(&format!("--post-renderer-args={}", pair.join("="))));
            format!(
                "add to the helm command:\n  {}",
                flags.collect::<Vec<_>>().join(" ")
            )
        }
        _ => format!("run:\n  {}", pipeline(&given, &answers)),
    };
    format!("{error}\nFill in any word in capitals, and {how}").into()
}

/// Only the first run reads the files.
fn pipeline(given: &[String], answers: &[Vec<String>]) -> String {
    let run = |(index, answer): (usize, &Vec<String>)| {
        let mut replaced: Vec<_> = answer.iter().step_by(2).map(String::as_str).collect();
        // These add up.
        replaced.retain(|flag| !["--skip", "--ignore-flag"].contains(flag));
        if index > 0 {
            replaced.extend(["-f", "--filename"]);
        }
        let words = without(given, &replaced).into_iter().chain(answer);
        let words: Vec<_> = words.map(|word| quoted(word)).collect();
        format!("webhook-auth-proxy {}", words.join(" "))
    };
    let runs: Vec<_> = answers.iter().enumerate().map(run).collect();
    runs.join(" |\n  ")
}

/// Each of `flags` takes a value.
fn without<'a>(words: &'a [String], flags: &[&str]) -> Vec<&'a String> {
    let (mut kept, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((flag, _)) if flags.contains(&flag) => {}
            None if flags.contains(&word.as_str()) => drop(words.next()),
            _ => kept.push(word),
        }
    }
    kept
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=./:,@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub(super) fn uninject(args: &UninjectArgs) -> Outcome {
    let output = inject::uninject(&read_manifests(&args.files)?)?;
    if output.notes.is_empty() {
        note("nothing in the input was injected");
    }
    finish(output)
}

fn finish(output: Output<String>) -> Outcome {
    output.notes.iter().for_each(note);
    print(output.result).map(|()| true)
}

fn read_patch(path: &Path) -> Result<Value, Failure> {
    let bytes = files::read(path)?;
    let text = decode_text(&bytes).map_err(in_file(path))?;
    let patch = from_yaml(&text).map_err(in_file(path))?;
    warn_of_no_break_spaces(path, &text);
    match patch {
        Value::Null => Ok(serde_json::json!({})),
        map @ Value::Object(_) => Ok(map),
        _ => Err(format!("{}: a patch is a map of keys", path.display()).into()),
    }
}

fn read_profile(path: &Path) -> Result<Profile, Failure> {
    let bytes = files::read(path)?;
    warn_of_no_break_spaces(path, &decode_text(&bytes).map_err(in_file(path))?);
    Ok(Profile::parse(&bytes).map_err(in_file(path))?)
}

/// A file with them often parses, and then fails later or matches nothing.
fn warn_of_no_break_spaces(path: &Path, text: &str) {
    if let Some(advice) = no_break_space_advice(text, 1) {
        note(format_args!("warning: {}: {advice}", path.display()));
    }
}
