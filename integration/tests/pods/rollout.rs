//! The commands of docs/rollout.md, run as they are written. Only the block of the reader's own names is replaced.
//!
//! Those for a managed cluster run inside the aggregator's test, which has such an API server and counts lost writes.

use std::{collections::VecDeque, fs, process::Command};

use integration::{
    manual::{scripts, scripts_under, shell},
    *,
};

use crate::{aggregator::VERIFIED, install::Install, node::NODE, writes::Writes};

const PAGE: &str = "docs/rollout.md";
const STATIC_POD: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

/// The blocks of one section, to be run in order and to the last.
struct Section(VecDeque<String>);

impl Section {
    fn named(heading: &str) -> Self {
        Self(scripts_under(PAGE, heading).into())
    }

    #[track_caller]
    fn block(&mut self) -> String {
        self.0.pop_front().expect("the page has too few blocks")
    }

    #[track_caller]
    fn finish(self) {
        assert!(self.0.is_empty(), "never run: {:#?}", self.0);
    }
}

/// Someone with a shell, a directory and the page.
pub(crate) struct Operator {
    directory: Volume,
    kubeconfig: String,
    /// The variables and the function, which a real shell would keep from block to block.
    preamble: String,
}

impl Operator {
    pub(crate) fn new(cluster: &Cluster, namespace: &str, flags: &[&str]) -> Self {
        let mut section = Section::named("## Before you start");
        let own_name = |line: &str| {
            let (name, _) = line.split_once('=').expect(line);
            let value = match name {
                "IMAGE" => "localhost/webhook-auth-proxy:test-slim",
                "NAMESPACE" => namespace,
                "DEPLOYMENT" | "SERVICE" => "hook",
                "SINCE" => "5s",
                "FLAGS" => &format!("({})", flags.join(" ")),
                _ => panic!("no value for {name}"),
            };
            format!("{name}={value}\n")
        };
        let names: String = section.block().lines().map(own_name).collect();
        let preamble = names + &section.block();
        section.finish();

        let directory = Volume::default();
        fs::copy(cluster.kubeconfig(), directory.path("kubeconfig")).unwrap();
        Self {
            kubeconfig: directory.arg("kubeconfig"),
            directory,
            preamble,
        }
    }

    /// The manifests that the page starts from.
    pub(crate) fn has(&self, manifests: &Manifests) {
        self.directory.put("webhook.yaml", manifests.to_string());
    }

    pub(crate) fn enforces_on_a_managed_cluster(&self, writes: &Writes) {
        let mut section = Section::named("## A managed cluster");
        writes.step("prepare");
        self.restarts_pods_with(&section.block());
        self.repeats_until(&section.block(), "to the aggregator? safe");
        writes.await_warning("from unverified");

        writes.step("on");
        self.restarts_nothing_with(&section.block());
        writes.await_warning(VERIFIED);
        self.repeats_until(&section.block(), "/hook? safe");

        writes.step("enforce");
        self.restarts_nothing_with(&section.block());
        self.repeats_until_state(&section.block(), "protected");
        section.finish();
        self.sees_a_refusal();
    }

    pub(crate) fn goes_back_on_a_managed_cluster(&self) {
        let mut section = Section::named("### Back on a managed cluster");
        self.restarts_nothing_with(&section.block());
        self.repeats_until_state(&section.block(), "observing");
        self.restarts_nothing_with(&section.block());
        self.restarts_nothing_with(&section.block());
        self.restarts_pods_with(&section.block());
        section.finish();
        self.assert_nothing_is_left();
    }

    fn sees_a_refusal(&self) {
        let mut section = Section::named("## See a refusal");
        let ran = self.paste(&section.block());
        assert_contains(&ran.stderr, &["missing_token"]);
        section.finish();
    }

    fn paste(&self, block: &str) -> Ran {
        let mut shell = shell(&format!("{}{block}", self.preamble), &self.directory);
        shell.env("KUBECONFIG", &self.kubeconfig);
        run(shell.env("KUBECACHEDIR", self.directory.path("cache")), "")
    }

    /// Whether the Deployment got a new revision.
    #[track_caller]
    fn changes_pods(&self, block: &str) -> bool {
        let revision = || self.paste("kubectl rollout history deployment/hook");
        let before = revision().succeeds();
        self.paste(block).succeeds();
        revision().succeeds() != before
    }

    #[track_caller]
    fn restarts_pods_with(&self, block: &str) {
        assert!(self.changes_pods(block), "{block}");
    }

    #[track_caller]
    fn restarts_nothing_with(&self, block: &str) {
        assert!(!self.changes_pods(block), "{block}");
    }

    #[track_caller]
    fn repeats_until(&self, block: &str, text: &str) {
        eventually(&format!("{block} says {text:?}"), || {
            self.paste(block).stdout.contains(text)
        });
    }

    /// Until `doctor` is content, and gives every hook this state.
    #[track_caller]
    fn repeats_until_state(&self, block: &str, state: &str) {
        eventually(&format!("{block} says {state:?}"), || {
            let ran = self.paste(block);
            let states = ["protected", "observing", "unprotected", "broken"];
            let words = ran.stdout.split_whitespace();
            let mut shown = words.filter(|word| states.contains(word)).peekable();
            let is_changing = ran.stdout.contains("mode_changing");
            ran.code == 0 && !is_changing && shown.peek().is_some() && shown.all(|s| s == state)
        });
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        let left = self.paste("kubectl get deployments,configmaps,networkpolicies -o yaml");
        let left = left.succeeds();
        assert!(!left.contains("webhook-auth-proxy"), "{left}");
    }
}

/// The admission flag in kubeadm's static pod, if it has one. The pod must have that file mounted.
fn admission_flag() -> Option<String> {
    let manifests = Manifests::parse(&fs::read_to_string(STATIC_POD).unwrap());
    let container = &manifests.get("Pod")["spec"]["containers"][0];
    let (flag, file) = container["command"]
        .as_array()
        .unwrap()
        .iter()
        .map(|flag| flag.as_str().unwrap())
        .find_map(|flag| Some((flag, flag.strip_prefix("--admission-control-config-file=")?)))?;
    let mut mounts = container["volumeMounts"].as_array().unwrap().iter();
    assert!(mounts.any(|mount| file.starts_with(mount["mountPath"].as_str().unwrap())));
    Some(flag.into())
}

/// The test's API server publishes none itself. This is the address from which it calls pods.
fn api_server_endpoint() -> Value {
    let labels = json!({"kubernetes.io/service-name": "kubernetes"});
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "kubernetes", "namespace": "default", "labels": labels},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.88.0.1"]}],
    })
}

#[test]
fn the_readme_has_the_whole_way_to_enforce_on_a_managed_cluster() {
    let way = [
        "## Before you start",
        "## A managed cluster",
        "## See a refusal",
    ]
    .map(|heading| scripts_under(PAGE, heading))
    .concat();
    assert!(
        scripts("README.md")
            .windows(way.len())
            .any(|run| run == way)
    );
}

/// kubeadm writes the API server's static pod, and the page's commands edit it, but that pod never runs. In the kubelet's
/// place, the test restarts its own API server with the flag from that file. There is one server, and the node's
/// commands run in the operator's directory, so nothing is copied between machines.
#[test]
fn the_commands_for_a_self_managed_cluster_go_to_enforce_out_of_a_lockout_and_back() {
    let mut node = NODE.write().unwrap();
    let mut kubeadm = Command::new("kubeadm");
    kubeadm.args(["init", "phase", "control-plane", "apiserver"]);
    kubeadm.arg(format!("--apiserver-advertise-address={SERVICE_ADDRESS}"));
    run(kubeadm.arg("--kubernetes-version=v1.34.3"), "").succeeds();
    let static_pod = fs::read_to_string(STATIC_POD).unwrap();

    let install = Install::new(&node.cluster, "by-hand");
    let operator = Operator::new(
        install.cluster,
        install.namespace,
        &["--close-bypass", "redirect"],
    );
    let product = install.product();
    operator.has(&product);
    install.roll_out(&product);
    install.eventually_reviews();
    // A restart needs the node to itself.
    let Install { namespace, ca, .. } = install;

    let mut section = Section::named("## A self-managed cluster");
    operator.paste(&section.block()).succeeds();
    operator.restarts_pods_with(&section.block());
    operator.paste(&section.block()).succeeds();
    operator.paste(&section.block()).succeeds();
    node.restart_server(&[&admission_flag().unwrap()]);

    let cluster = &node.cluster;
    let install = Install {
        cluster,
        namespace,
        ca,
    };
    install.assert_no_write_fails_during("from verified kube-apiserver", || {
        operator.repeats_until(&section.block(), "/hook? safe");
        operator.restarts_nothing_with(&section.block());
        operator.repeats_until_state(&section.block(), "protected");
        install.assert_impostor_is_shut_out("/validate", &["9443", "9791"]);
    });
    section.finish();

    // No write follows this call, so nothing would end a lockout if it counted as one.
    cluster.apply(api_server_endpoint());
    operator.sees_a_refusal();
    let report = install.doctor(&[]);
    assert_eq!(report.states(), ["protected"], "{:#}", report.0);
    assert_contains(
        &report.finding("refusing"),
        &["an API server's address", "a relayed call"],
    );
    let Install { ca, .. } = install;

    // With its usual flags, the server has no credential for this webhook.
    node.restart_server(&[]);
    let cluster = &node.cluster;
    let install = Install {
        cluster,
        namespace,
        ca,
    };
    let await_write = |text: &str| {
        eventually(&format!("a write gets {text:?}"), || {
            let ran = install.write("probe --dry-run=server");
            (ran.stdout + &ran.stderr).contains(text)
        });
    };
    let mut section = Section::named("### If writes are blocked");
    let [observe, take_away, put_back] = [(); 3].map(|()| section.block());
    section.finish();
    await_write("missing_token");
    assert_eq!(install.doctor(&[]).states(), ["broken"]);
    cluster.must("delete endpointslice kubernetes -n default");
    operator.restarts_nothing_with(&take_away.replace("/NAME", "/by-hand"));
    await_write("created");
    operator.restarts_nothing_with(&put_back);
    await_write("missing_token");
    operator.restarts_nothing_with(&observe);
    await_write("from unverified");

    let mut section = Section::named("### Back on a self-managed cluster");
    operator.restarts_nothing_with(&section.block());
    operator.repeats_until_state(&section.block(), "observing");
    operator.restarts_pods_with(&section.block());
    operator.paste(&section.block()).succeeds();
    section.finish();
    operator.assert_nothing_is_left();
    assert_eq!(fs::read_to_string(STATIC_POD).unwrap(), static_pod);
    await_write("from   by ,");
    install.must("delete deployment hook");
}
