/// Why a webhook cannot be called through the aggregator.
#[derive(Debug, thiserror::Error)]
pub(in crate::plan) enum AggregatorError {
    #[error(
        "nothing in the input tells its namespace, which is part of its API group. Add -n NAMESPACE"
    )]
    NoNamespace,
    #[error(
        "{hook} has a url, and the aggregator takes only hooks that name a Service. Write its clientConfig.service instead, or give the API server a client certificate"
    )]
    UrlHook { hook: String },
    #[error(
        "it registers {origin}, and an APIService checks the certificate for {host}. Have it register that host"
    )]
    OtherOrigin { origin: String, host: String },
    #[error(
        "no Service in the input leads to its port {port}, and an APIService needs one. Add it to the input"
    )]
    NoService { port: u16 },
    #[error(
        "it is called through the Services {names}, and its APIService can name only one. Give all its hooks the same Service, or the API server a client certificate"
    )]
    SeveralServices { names: String },
    #[error(
        "{other} gets calls from the same Service, so the two need the same --aggregator. Inject them in one run"
    )]
    SplitService { other: String },
    #[error(
        "it writes its own hooks, and its APIService must trust what they do. Name one that always exists in the profile, as `registersItself.configuration: validating/NAME`"
    )]
    NoBundleSource,
    #[error("the caBundle of {hook} is not base64")]
    BundleNotBase64 { hook: String },
    #[error(
        "--config-patch removes `aggregator`. Leave it in, or give the API server a client certificate"
    )]
    PatchedAway,
    #[error(
        "it may write its hooks and its certificate, and no flag tells it its Service. If it names the certificate after the moved hooks, \
         the aggregator rejects that, and they fail open. Have something else issue it, or if it does not do so, add --accept certificate_from_hooks"
    )]
    CertificateFromHooks,
}
