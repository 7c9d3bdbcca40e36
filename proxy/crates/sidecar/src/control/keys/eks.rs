//! Recognising an EKS cluster, whose keys are published outside it.

use crate::control::api::issuer_of;

/// The token's `iss`, if it is on one of EKS's OIDC hosts.
pub fn eks_issuer(pod_token: &str) -> Option<String> {
    issuer_of(pod_token).filter(|issuer| is_eks(issuer))
}

fn is_eks(issuer: &str) -> bool {
    const HOSTS: [(&str, &str); 4] = [
        ("oidc.eks.", ".amazonaws.com"),
        ("oidc.eks.", ".amazonaws.com.cn"),
        ("oidc-eks.", ".api.aws"),
        ("oidc-eks.", ".api.amazonwebservices.com.cn"),
    ];
    let Some((host, _)) = issuer
        .strip_prefix("https://")
        .and_then(|rest| rest.split_once("/id/"))
    else {
        return false;
    };
    // A loose match would take in S3 buckets, which anyone can name `oidc.eks`.
    let is_region = |label: &str| {
        let words: Vec<_> = label.split('-').collect();
        matches!(words.split_last(), Some((number, words)) if words.len() >= 2
            && number.parse::<u8>().is_ok()
            && words.iter().all(|word| word.bytes().all(|byte| byte.is_ascii_lowercase())))
    };
    HOSTS
        .iter()
        .filter_map(|(start, end)| host.strip_prefix(start)?.strip_suffix(end))
        .any(is_region)
}

#[cfg(test)]
mod tests {
    use super::is_eks;

    #[test]
    fn only_eks_oidc_hosts_count_as_eks() {
        for host in [
            "oidc.eks.us-east-1.amazonaws.com",
            "oidc.eks.cn-north-1.amazonaws.com.cn",
            "oidc-eks.us-gov-west-1.api.aws",
        ] {
            assert!(is_eks(&format!("https://{host}/id/ABC")), "{host}");
            assert!(!is_eks(&format!("http://{host}/id/ABC")), "{host}");
        }
        for host in [
            "oidc.eks.s3.amazonaws.com",
            "oidc.eks.s3-us-west-2.amazonaws.com",
            "oidc.eks.us-east-1.amazonaws.com.example",
            "oidc.eks.us-east-1.amazonaws.com@example",
            "example/oidc.eks.us-east-1.amazonaws.com",
        ] {
            assert!(!is_eks(&format!("https://{host}/id/ABC")), "{host}");
        }
    }
}
