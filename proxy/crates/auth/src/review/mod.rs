//! The skim: the few fields of a review that the checks need, borrowed from the body.

pub(crate) mod scope;
mod strict;

use std::borrow::Cow;

use serde::de::MapAccess;

use crate::review::strict::{Level, nested, nested_into, skip, text};

type Text<'a> = Option<Cow<'a, str>>;

const ADMISSION_VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];
const CONVERSION_VERSIONS: [&str; 2] = ["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Depth {
    /// No key inside the objects is read, so nothing that a user stores can fail a call.
    #[default]
    Envelope,
    /// Also each object's `apiVersion` and `kind`.
    Objects,
}

#[derive(Default)]
pub struct Envelope<'a, R> {
    api_version: Text<'a>,
    kind: Text<'a>,
    has_request: bool,
    pub request: R,
}

pub type Review<'a> = Envelope<'a, Request<'a>>;

impl<'a> Review<'a> {
    pub fn skim(body: &'a [u8], depth: Depth) -> Result<Self, String> {
        let mut review = Self::default();
        review.request.depth = depth;
        review.read_as(body, "AdmissionReview", ADMISSION_VERSIONS)?;
        Ok(review)
    }
}

pub(crate) fn skim_conversion(body: &[u8]) -> Result<(), String> {
    Envelope::<ConversionRequest>::default().read_as(body, "ConversionReview", CONVERSION_VERSIONS)
}

/// The `apiVersion` and `uid` from the start of a review: all that a denial must echo.
pub fn peek(start: &[u8]) -> Option<(String, String)> {
    let mut review = Review::default();
    // The text is cut short, so an error is the usual ending.
    let _ = strict::read(start.utf8_chunks().next()?.valid(), &mut review);
    let version = review
        .api_version
        .filter(|version| ADMISSION_VERSIONS.contains(&version.as_ref()))?;
    Some((version.into_owned(), review.request.uid?.into_owned()))
}

impl<'a, R: Level<'a>> Envelope<'a, R> {
    fn read_as(&mut self, body: &'a [u8], kind: &str, versions: [&str; 2]) -> Result<(), String> {
        // serde_json does not check the strings that it skips.
        strict::read(
            str::from_utf8(body).or(Err("bytes that are not UTF-8"))?,
            self,
        )?;
        if self.kind.as_deref() != Some(kind) {
            Err("another kind, or none".into())
        } else if !self
            .api_version
            .as_deref()
            .is_some_and(|version| versions.contains(&version))
        {
            Err("another apiVersion, or none".into())
        } else if !self.has_request {
            Err("a review with no request".into())
        } else {
            Ok(())
        }
    }
}

impl<'de, R: Level<'de>> Level<'de> for Envelope<'de, R> {
    const KEYS: &'static [&'static str] = &["kind", "apiVersion", "request", "response"];
    const ALLOWS_UNKNOWN_KEYS: bool = R::ALLOWS_UNKNOWN_KEYS;

    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "kind" => self.kind = text(map)?,
            "apiVersion" => self.api_version = text(map)?,
            "request" => self.has_request = nested_into(map, &mut self.request)?,
            _ => skip(map)?,
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Request<'a> {
    depth: Depth,
    pub uid: Text<'a>,
    pub kind: Option<Name<'a>>,
    pub resource: Option<Name<'a>>,
    pub sub_resource: Text<'a>,
    pub request_kind: Option<Name<'a>>,
    pub request_resource: Option<Name<'a>>,
    pub request_sub_resource: Text<'a>,
    pub object: Option<Object<'a>>,
    pub old_object: Option<Object<'a>>,
}

impl<'de> Level<'de> for Request<'de> {
    const KEYS: &'static [&'static str] = &[
        "uid",
        "kind",
        "resource",
        "subResource",
        "requestKind",
        "requestResource",
        "requestSubResource",
        "name",
        "namespace",
        "operation",
        "userInfo",
        "object",
        "oldObject",
        "dryRun",
        "options",
    ];

    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "uid" => self.uid = text(map)?,
            "kind" => self.kind = nested(map)?,
            "resource" => self.resource = nested(map)?,
            "subResource" => self.sub_resource = text(map)?,
            "requestKind" => self.request_kind = nested(map)?,
            "requestResource" => self.request_resource = nested(map)?,
            "requestSubResource" => self.request_sub_resource = text(map)?,
            "object" if self.depth == Depth::Objects => self.object = nested(map)?,
            "oldObject" if self.depth == Depth::Objects => self.old_object = nested(map)?,
            _ => skip(map)?,
        }
        Ok(())
    }
}

/// A GroupVersionKind or a GroupVersionResource. A missing group is the core group.
#[derive(Default)]
pub struct Name<'a> {
    pub group: Cow<'a, str>,
    pub version: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub resource: Cow<'a, str>,
}

impl<'de> Level<'de> for Name<'de> {
    const KEYS: &'static [&'static str] = &["group", "version", "kind", "resource"];

    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        let value = text(map)?.unwrap_or_default();
        match key {
            "group" => self.group = value,
            "version" => self.version = value,
            "kind" => self.kind = value,
            _ => self.resource = value,
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Object<'a> {
    pub api_version: Cow<'a, str>,
    pub kind: Cow<'a, str>,
}

impl<'de> Level<'de> for Object<'de> {
    const KEYS: &'static [&'static str] = &["apiVersion", "kind"];

    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        *(if key == "kind" {
            &mut self.kind
        } else {
            &mut self.api_version
        }) = text(map)?.unwrap_or_default();
        Ok(())
    }
}

/// Anyone may send one, and some webhooks treat every path as admission, so it has room for nothing else.
#[derive(Default)]
struct ConversionRequest;

impl<'de> Level<'de> for ConversionRequest {
    const KEYS: &'static [&'static str] = &["uid", "desiredAPIVersion", "objects"];
    const ALLOWS_UNKNOWN_KEYS: bool = false;

    fn read<A: MapAccess<'de>>(&mut self, _: &str, map: &mut A) -> Result<(), A::Error> {
        skip(map)
    }
}
