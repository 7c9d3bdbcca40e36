//! The init containers whose nftables rules lead calls to the sidecar, and keep them from going around it.

use serde_json::Value;

use crate::manifest::Object;

/// The `inet` family covers IPv4 and IPv6. Adding and deleting first makes a second run harmless.
const TABLE: &str = "add table inet TABLE
delete table inet TABLE
table inet TABLE {
";
const REDIRECT_CHAIN: &str = "  chain to_sidecar {
    type nat hook prerouting priority -110;
";
const FILTER_CHAIN: &str = "  chain around_sidecar {
    type filter hook input priority 0;
    iif lo ip daddr 127.0.0.0/8 accept
    iif lo ip6 daddr ::1 accept
";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct PacketRules {
    /// From the webhook's port to the sidecar's.
    pub redirects: Vec<(u16, u16)>,
    /// Left to callers inside the pod.
    pub closed: Vec<u16>,
}

impl PacketRules {
    /// All that these init containers set.
    pub(super) fn read(init_containers: &[Value]) -> Self {
        let commands = init_containers
            .iter()
            .map(|container| container["command"].items());
        let scripts = commands.filter(|words| {
            words
                .first()
                .is_some_and(|program| program.text().ends_with("nft"))
        });
        let mut rules = Self::default();
        for line in scripts.flatten().flat_map(|script| script.text().lines()) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["tcp", "dport", port, "drop"] => rules.closed.extend(port.parse::<u16>()),
                ["tcp", "dport", from, "redirect", "to", to] => {
                    let to = to.trim_start_matches(':').parse().ok();
                    rules.redirects.extend(from.parse().ok().zip(to));
                }
                _ => {}
            }
        }
        rules
    }

    pub(crate) fn script(&self, table: &str) -> String {
        let mut script = TABLE.replace("TABLE", table);
        for (from, to) in &self.redirects {
            script += &format!("{REDIRECT_CHAIN}    tcp dport {from} redirect to :{to}\n  }}\n");
        }
        script += FILTER_CHAIN;
        script.extend(
            self.closed
                .iter()
                .map(|port| format!("    tcp dport {port} drop\n")),
        );
        script + "  }\n}\n"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_is_read_back() {
        let rules = PacketRules {
            redirects: vec![(9443, 9791)],
            closed: vec![9443, 8080],
        };
        let container = json!({"command": ["/usr/sbin/nft", rules.script("ours")]});
        assert_eq!(PacketRules::read(&[container]), rules);
    }
}
