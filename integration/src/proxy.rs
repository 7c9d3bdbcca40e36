use std::{
    io::{BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::Path,
    process::Command,
};

use serde_json::Value;

use crate::{Answer, Call, Client, Connection, Daemon, eventually, sidecar_binary};

/// A running `serve`.
pub struct Proxy {
    pub process: Daemon,
    pub addresses: Vec<SocketAddr>,
    pub admin: SocketAddr,
    pub client: Client,
}

impl Proxy {
    /// The configuration must ask for JSON logs, which tell the ports.
    pub fn start(config: &Path, env: &[(&str, String)], client: Client) -> Self {
        let mut command = Command::new(sidecar_binary());
        let mut process = Daemon::start(
            command
                .arg("serve")
                .arg("--config")
                .arg(config)
                .env_clear()
                .envs(env.to_vec()),
        );
        eventually("the proxy listens", || {
            process.assert_running();
            !lines(&process, "listening").is_empty()
        });
        let line = lines(&process, "listening").remove(0);
        let addresses = |key: &str| {
            line[key]
                .as_str()
                .unwrap()
                .split(',')
                .map(|one| one.parse().unwrap())
                .collect::<Vec<_>>()
        };
        Self {
            addresses: addresses("listen"),
            admin: addresses("admin")[0],
            process,
            client,
        }
    }

    pub fn ready(self) -> Self {
        eventually("the proxy is ready", || self.admin("/readyz").status == 200);
        self
    }

    pub fn address(&self) -> SocketAddr {
        let first = self.addresses[0];
        if first.ip().is_unspecified() {
            (Ipv4Addr::LOCALHOST, first.port()).into()
        } else {
            first
        }
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        self.client.try_connect(self.address()).unwrap()
    }

    /// On a new connection.
    #[track_caller]
    pub fn send(&self, call: &Call) -> Answer {
        self.connect().send(call)
    }

    #[track_caller]
    pub fn verdict(&self, call: &Call) -> String {
        self.send(call).verdict()
    }

    pub fn admin(&self, path: &str) -> Answer {
        let mut stream = TcpStream::connect(self.admin).unwrap();
        stream.write_all(&Call::new("GET", path).bytes()).unwrap();
        Answer::read(&mut BufReader::new(stream)).unwrap()
    }

    pub fn status(&self) -> Value {
        self.admin("/status").json()
    }

    /// The sum of a metric's series that have all these labels, such as `route="/validate"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let text = self.admin("/metrics").body;
        let series = text
            .lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(&format!("webhook_auth_{name}")));
        let chosen = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        chosen
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// Like [`Self::logged`], once there is such a line.
    pub fn await_logged(&self, message: &str) -> Vec<Value> {
        eventually(message, || !self.logged(message).is_empty());
        self.logged(message)
    }

    /// The log's lines with this message.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        lines(&self.process, message)
    }
}

fn lines(process: &Daemon, message: &str) -> Vec<Value> {
    let output = process.output();
    let parsed = output
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    parsed.filter(|line| line["message"] == message).collect()
}
