use std::time::Duration;

use http::Uri;
use webhook_auth_proxy_config::parse_duration;

/// The API server's longest timeout, and the one that it uses for conversions.
const DEFAULT: Duration = Duration::from_secs(30);
/// A caller without credentials can write any number here.
const LONGEST: Duration = Duration::from_secs(60);

/// How long the caller says it will wait, from `?timeout=10s`.
pub(crate) fn callers_timeout(uri: &Uri) -> Duration {
    let value = uri.query().and_then(|query| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix("timeout="))
    });
    let stated = value.and_then(|value| parse_duration(value).ok());
    stated
        .filter(|timeout| !timeout.is_zero())
        .unwrap_or(DEFAULT)
        .min(LONGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_is_bounded_and_has_a_default() {
        let seconds = |uri: &str| callers_timeout(&uri.parse().unwrap()).as_secs_f32();
        assert_eq!(seconds("/?a=b&timeout=10s"), 10.0);
        assert_eq!(seconds("/?timeout=500ms"), 0.5);
        assert_eq!(seconds("/?timeout=999h"), 60.0);
        assert_eq!(seconds("/"), 30.0);
        for unusable in [
            "",
            "0s",
            "-1s",
            "18446744073709551615s1000ms",
            "584542046090y19767615s1000ms",
        ] {
            assert_eq!(
                seconds(&format!("/?timeout={unusable}")),
                30.0,
                "{unusable}"
            );
        }
    }
}
