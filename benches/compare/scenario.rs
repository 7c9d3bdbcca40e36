use crate::contender::Contender;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// Kept-alive connections, one token, and a plain HTTP webhook.
    Usual,
    HttpsUpstream,
    NewConnection,
    NewToken,
    /// A token with a bad signature.
    Refusal,
}

pub(crate) struct Scenario {
    pub name: &'static str,
    pub shape: Shape,
    pub bytes: usize,
    /// In one turn at full speed.
    pub requests: usize,
    /// Per second, and for how many seconds, when latency is measured.
    pub fixed_rate: (usize, usize),
}

pub(crate) const MAIN: &str = "4 KB";

pub(crate) static SCENARIOS: [Scenario; 9] = [
    Scenario {
        name: "1 KB",
        shape: Shape::Usual,
        bytes: 1_000,
        requests: 16_000,
        fixed_rate: (1000, 2),
    },
    Scenario {
        name: MAIN,
        shape: Shape::Usual,
        bytes: 4_000,
        requests: 32_000,
        fixed_rate: (1000, 3),
    },
    Scenario {
        name: "100 KB",
        shape: Shape::Usual,
        bytes: 100_000,
        requests: 1_600,
        fixed_rate: (200, 2),
    },
    Scenario {
        name: "1.2 MB",
        shape: Shape::Usual,
        bytes: 1_200_000,
        requests: 320,
        fixed_rate: (20, 2),
    },
    Scenario {
        name: "12 MB",
        shape: Shape::Usual,
        bytes: 12_000_000,
        requests: 32,
        fixed_rate: (4, 2),
    },
    Scenario {
        name: "HTTPS upstream",
        shape: Shape::HttpsUpstream,
        bytes: 4_000,
        requests: 16_000,
        fixed_rate: (1000, 2),
    },
    Scenario {
        name: "new connection",
        shape: Shape::NewConnection,
        bytes: 4_000,
        requests: 1_600,
        fixed_rate: (200, 2),
    },
    Scenario {
        name: "new token",
        shape: Shape::NewToken,
        bytes: 4_000,
        requests: 0,
        fixed_rate: (0, 0),
    },
    Scenario {
        name: "refusal",
        shape: Shape::Refusal,
        bytes: 4_000,
        requests: 16_000,
        fixed_rate: (1000, 2),
    },
];

impl Scenario {
    /// Where tokens are the subject, only those who read them take part.
    pub(crate) fn includes(&self, contender: Contender) -> bool {
        match self.shape {
            Shape::NewToken => matches!(
                contender,
                Contender::HaproxyJwt | Contender::Go | Contender::Ours
            ),
            // HAProxy 2.6 drops connections after a bad signature, so its requests cannot be accounted for.
            Shape::Refusal => matches!(contender, Contender::Go | Contender::Ours),
            _ => true,
        }
    }
}
