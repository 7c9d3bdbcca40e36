//! The objects of a review that are read, and their keys.

/// An object that is read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Place {
    #[default]
    Review,
    Request,
    Kind,
    Resource,
    RequestKind,
    RequestResource,
    Object,
    OldObject,
}

/// A string that is read.
#[derive(Clone, Copy)]
pub(super) enum Field {
    ApiVersion,
    Group,
    Kind,
    RequestSubResource,
    Resource,
    SubResource,
    Uid,
    Version,
}

/// What a key's value must be, unless it is null.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Any,
    String(Field),
    Object(Place),
}

pub(super) type Member = (&'static str, Shape);

/// The review, its request, and one of the request's names or objects.
pub(super) const MAX_OPEN_PLACES: usize = 3;

/// Anyone may send a conversion, and some webhooks treat every path as admission, so it has room for nothing else.
pub(super) const CONVERSION_REQUEST_KEYS: [&str; 3] = ["uid", "desiredAPIVersion", "objects"];

impl Place {
    /// At most 32.
    pub(super) fn members(self) -> &'static [Member] {
        match self {
            Self::Review => &[
                ("kind", Shape::String(Field::Kind)),
                ("apiVersion", Shape::String(Field::ApiVersion)),
                ("request", Shape::Object(Self::Request)),
                ("response", Shape::Any),
            ],
            Self::Request => &[
                ("uid", Shape::String(Field::Uid)),
                ("kind", Shape::Object(Self::Kind)),
                ("resource", Shape::Object(Self::Resource)),
                ("subResource", Shape::String(Field::SubResource)),
                ("requestKind", Shape::Object(Self::RequestKind)),
                ("requestResource", Shape::Object(Self::RequestResource)),
                (
                    "requestSubResource",
                    Shape::String(Field::RequestSubResource),
                ),
                ("name", Shape::Any),
                ("namespace", Shape::Any),
                ("operation", Shape::Any),
                ("userInfo", Shape::Any),
                ("object", Shape::Object(Self::Object)),
                ("oldObject", Shape::Object(Self::OldObject)),
                ("dryRun", Shape::Any),
                ("options", Shape::Any),
            ],
            Self::Kind | Self::Resource | Self::RequestKind | Self::RequestResource => &[
                ("group", Shape::String(Field::Group)),
                ("version", Shape::String(Field::Version)),
                ("kind", Shape::String(Field::Kind)),
                ("resource", Shape::String(Field::Resource)),
            ],
            Self::Object | Self::OldObject => &[
                ("apiVersion", Shape::String(Field::ApiVersion)),
                ("kind", Shape::String(Field::Kind)),
            ],
        }
    }

    /// Whether a user, and not the API server, chooses its keys.
    pub(super) fn is_stored(self) -> bool {
        matches!(self, Self::Object | Self::OldObject)
    }
}
