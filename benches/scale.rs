//! How the CPU time of `inject` and `doctor -f` grows with their input. It fails where a limit is passed.

use std::{
    fs,
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use clap::Parser;
use integration::*;

/// For ten times the input.
const MAX_RATIO: f64 = 20.0;
const WORKLOADS: usize = 2000;
const MAX_SECONDS: f64 = 2.0;
/// A run is ended after this long, so that a fault cannot make the benchmark endless.
const PATIENCE: Duration = Duration::from_secs(30);

/// What grows, its smaller count, and the input with that many.
type Shape = (&'static str, usize, fn(usize) -> Manifests);

const SHAPES: [Shape; 8] = [
    ("hooks in one configuration", 200, hooks),
    ("configurations", 100, configurations),
    ("webhooks in one namespace", 50, |count| {
        webhooks(count, |index| (format!("hook{index}"), "demo".into()))
    }),
    ("webhooks of one name", 50, |count| {
        webhooks(count, |index| ("hook".into(), format!("team{index}")))
    }),
    ("other workloads", 200, |count| {
        workloads(count, |name| name)
    }),
    ("other workloads of one account", 200, |count| {
        workloads(count, |_| "default")
    }),
    ("roles of the webhook", 200, |count| {
        with_roles(Manifests::product("demo"), count)
    }),
    ("roles and configurations", 100, |count| {
        with_roles(configurations(count), count)
    }),
];

#[derive(Parser)]
struct Args {
    /// Each figure is the least of this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=20))]
    runs: u32,
    /// Only the rows whose names have this text
    #[arg(long, default_value = "")]
    only: String,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn hook(index: usize) -> Value {
    let service = json!({"name": "hook", "namespace": "demo", "path": format!("/check-{index}")});
    configuration(
        "Validating",
        &format!("check-{index}"),
        json!({"service": service}),
        json!({}),
    )
}

fn hooks(count: usize) -> Manifests {
    let hooks: Vec<_> = (0..count)
        .map(|index| hook(index)["webhooks"][0].take())
        .collect();
    Manifests::product("demo").edit(
        "ValidatingWebhookConfiguration",
        "",
        json!({"webhooks": hooks}),
    )
}

fn configurations(count: usize) -> Manifests {
    (0..count)
        .map(hook)
        .fold(Manifests::product("demo"), Manifests::with)
}

/// A Deployment, a Service and a configuration, with names of their own.
fn product(name: &str, namespace: &str, account: &str) -> Manifests {
    let text = Manifests::product(namespace).to_string();
    let renamed = text
        .replace("\"hook\"", &format!("\"{name}\""))
        .replace("hook-tls", &format!("{name}-tls"));
    Manifests::parse(&renamed)
        .pod(json!({"serviceAccountName": account}))
        .edit(
            "ValidatingWebhookConfiguration",
            "/metadata",
            json!({"name": format!("{name}.{namespace}")}),
        )
}

/// A role of this kind, and its binding to an account.
fn role(kind: &str, name: &str, account: &str, namespace: &str) -> [Value; 2] {
    let metadata = merged(
        json!({"name": name}),
        json!({"namespace": (kind == "Role").then_some(namespace)}),
    );
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["get", "list", "watch"]}]);
    let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
    let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": namespace}]);
    let version = "rbac.authorization.k8s.io/v1";
    [
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({"apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata, "roleRef": reference, "subjects": subjects}),
    ]
}

/// `place_of` gives each its name and its namespace.
fn webhooks(count: usize, place_of: fn(usize) -> (String, String)) -> Manifests {
    let one = |index| {
        let (name, namespace) = place_of(index);
        let rights = role("ClusterRole", &format!("role{index}"), &name, &namespace);
        let opt_out = json!({"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]});
        let own = product(&name, &namespace, &name)
            .hook(json!({"namespaceSelector": opt_out}))
            .with(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            );
        own.0.into_iter().chain(rights)
    };
    Manifests((0..count).flat_map(one).collect())
}

/// Each has a Service and a role, and is in the webhook's namespace.
fn workloads(count: usize, account_of: fn(&str) -> &str) -> Manifests {
    let one = |index: usize| {
        let name = format!("app{index}");
        let account = account_of(&name);
        let rights = role(["Role", "ClusterRole"][index % 2], &name, account, "demo");
        product(&name, "demo", account)
            .without("ValidatingWebhookConfiguration")
            .0
            .into_iter()
            .chain(rights)
    };
    (0..count)
        .flat_map(one)
        .fold(Manifests::product("demo"), Manifests::with)
}

fn with_roles(manifests: Manifests, count: usize) -> Manifests {
    let one = |index: usize| {
        role(
            ["Role", "ClusterRole"][index % 2],
            &format!("role{index}"),
            "default",
            "demo",
        )
    };
    (0..count).flat_map(one).fold(manifests, Manifests::with)
}

/// The CPU seconds of one run, by the scheduler's count. Its output goes to the file `to`.
fn run_once(args: &[&str], files: &Volume, to: &str) -> f64 {
    let mut command = Command::new(binary());
    let output = fs::File::create(files.path(to)).unwrap();
    let mut child = command
        .args(args)
        .stdout(output)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // The count can be read until the process is waited for.
    let (start, pid) = (Instant::now(), child.id());
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    while !read("stat").contains(") Z ") && start.elapsed() < PATIENCE {
        pause(0.005);
    }
    let nanoseconds: f64 = read("schedstat")
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(
        status.success(),
        "{args:?}: {status} after {:?}",
        start.elapsed()
    );
    nanoseconds / 1e9
}

const COMMANDS: [&str; 3] = ["inject", "inject again", "doctor -f"];

/// One for each of [`COMMANDS`]. The last two read what the first has written.
fn seconds(input: &Manifests, runs: u32) -> [f64; 3] {
    let files = Volume::default();
    let (plain, injected) = (files.put("plain", input.to_string()), files.arg("injected"));
    let inject = |file| {
        vec![
            "inject",
            "--image",
            "proxy:1",
            "--mode",
            "observe",
            "--aggregator",
            "on",
            "-f",
            file,
        ]
    };
    let commands = [
        (inject(&plain), "injected"),
        (inject(&injected), "again"),
        (vec!["doctor", "-f", &injected], "report"),
    ];
    commands.map(|(args, to)| {
        (0..runs)
            .map(|_| run_once(&args, &files, to))
            .fold(f64::INFINITY, f64::min)
    })
}

fn main() -> ExitCode {
    let (args, mut holds) = (Args::parse(), true);
    let mut mark = |is_within: bool| {
        holds &= is_within;
        if is_within { "" } else { " (over)" }
    };
    println!(
        "| CPU time, ms | n | {} |\n|---|--:|--:|--:|--:|",
        COMMANDS.join(" | ")
    );
    for (name, count, input) in SHAPES
        .into_iter()
        .filter(|(name, ..)| name.contains(&args.only))
    {
        let [few, many] = [count, 10 * count].map(|count| seconds(&input(count), args.runs));
        let cells = few.into_iter().zip(many).map(|(few, many)| {
            let ratio = many / few;
            format!(
                "{:.0} to {:.0}: {ratio:.1} times{}",
                few * 1e3,
                many * 1e3,
                mark(ratio <= MAX_RATIO)
            )
        });
        println!(
            "| n to 10n {name} | {count} | {} |",
            cells.collect::<Vec<_>>().join(" | ")
        );
    }
    let name = "workloads with their roles";
    if name.contains(&args.only) {
        let cells = seconds(&workloads(WORKLOADS, |name| name), args.runs)
            .map(|time| format!("{:.0}{}", time * 1e3, mark(time < MAX_SECONDS)));
        println!("| n {name} | {WORKLOADS} | {} |", cells.join(" | "));
    }
    ExitCode::from(u8::from(!holds))
}
