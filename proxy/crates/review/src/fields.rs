//! What a scan gives.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Depth {
    /// Of the request, only `uid` is kept. No key inside the objects is read, so nothing that a user stores can fail a call.
    #[default]
    Envelope,
    /// All of [`Request`] is kept, with each object's `apiVersion` and `kind`.
    Objects,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Review {
    pub kind: ReviewKind,
    pub api_version: &'static str,
    pub request: Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewKind {
    Admission,
    Conversion,
}

impl ReviewKind {
    pub(crate) const ALL: [Self; 2] = [Self::Admission, Self::Conversion];

    pub(crate) fn named(kind: &str) -> Option<Self> {
        match kind {
            "AdmissionReview" => Some(Self::Admission),
            "ConversionReview" => Some(Self::Conversion),
            _ => None,
        }
    }

    pub(crate) fn find_version(self, api_version: &str) -> Option<&'static str> {
        let versions = match self {
            Self::Admission => ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"],
            Self::Conversion => ["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"],
        };
        versions.into_iter().find(|known| *known == api_version)
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub uid: Option<String>,
    pub kind: Option<Name>,
    pub resource: Option<Name>,
    pub sub_resource: Option<String>,
    pub request_kind: Option<Name>,
    pub request_resource: Option<Name>,
    pub request_sub_resource: Option<String>,
    pub object: Option<Object>,
    pub old_object: Option<Object>,
}

/// A GroupVersionKind or a GroupVersionResource. A missing group is the core group.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Name {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub resource: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Object {
    pub api_version: String,
    pub kind: String,
}
