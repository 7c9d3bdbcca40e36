//! Where a webhook's redirect of a review leads.

use http::{HeaderMap, StatusCode, Uri, header::LOCATION};
use url::{Position, Url};
use webhook_auth_proxy_config::Config;

#[derive(Debug, PartialEq)]
pub enum Redirect {
    /// The same review may go here, since it has passed this route's checks.
    WithinRoute(Uri),
    /// To this path, for which it has not been checked, or with another method.
    Away(String),
}

impl Redirect {
    /// A location's host is not looked at: the next request goes to the webhook, wherever that believes itself to be.
    pub(crate) fn of(
        config: &Config,
        from: &Uri,
        status: StatusCode,
        answer: &HeaderMap,
    ) -> Option<Self> {
        let location = status.is_redirection().then(|| answer.get(LOCATION))??;
        let location = String::from_utf8_lossy(location.as_bytes());
        let Ok(url) =
            Url::parse(&format!("https://webhook{from}")).and_then(|base| base.join(&location))
        else {
            return Some(Self::Away(location.into()));
        };
        let route = config.route_for_review(from.path());
        let is_within = matches!(
            status,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        ) && route.is_some()
            && route == config.route_for_review(url.path());
        Some(
            match url[Position::BeforePath..Position::AfterQuery].parse() {
                Ok(next) if is_within => Self::WithinRoute(next),
                _ => Self::Away(url.path().to_owned()),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::World;

    #[test]
    fn a_review_goes_on_only_within_its_route_and_as_a_post() {
        let (world, from) = (
            World::new(json!({})),
            Uri::from_static("/validate?timeout=5s"),
        );
        let within = |target| Some(Redirect::WithinRoute(Uri::from_static(target)));
        let away = |path: &str| Some(Redirect::Away(path.into()));
        for (status, location, expected) in [
            (
                307,
                "/validate/?timeout=5s",
                within("/validate/?timeout=5s"),
            ),
            (
                308,
                "http://hook.demo.svc:443/validate/",
                within("/validate/"),
            ),
            (307, "validate/", within("/validate/")),
            (302, "/validate/", away("/validate/")),
            (307, "/convert", away("/convert")),
            (307, "/validate/../v1/policies", away("/v1/policies")),
            (200, "/elsewhere", None),
        ] {
            let answer = HeaderMap::from_iter([(LOCATION, location.parse().unwrap())]);
            let status = StatusCode::from_u16(status).unwrap();
            assert_eq!(
                Redirect::of(&world.config, &from, status, &answer),
                expected
            );
        }
    }
}
