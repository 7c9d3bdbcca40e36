//! Picks a review's fields out of what the parser reports.

use super::{
    Depth, Name, Object, Request, Review, ReviewKind, ScanError,
    json::Reader,
    schema::{CONVERSION_REQUEST_KEYS, Field, MAX_OPEN_PLACES, Member, Place, Shape},
    strict::StrictObject,
    text::{self, Parts},
};

const UNKNOWN: Member = ("", Shape::Any);

#[derive(Default)]
pub(super) struct ReviewReader {
    /// Nothing means either kind.
    expected: Option<ReviewKind>,
    depth: Depth,
    objects: [StrictObject; MAX_OPEN_PLACES],
    open: usize,
    /// The member whose value is being read. Between members, a key is.
    member: Option<&'static Member>,
    parts: Parts,
    /// `kind` may come last, so a key that a conversion must not have is remembered until then.
    has_foreign_key: bool,
    kind: Option<ReviewKind>,
    api_version: Option<&'static str>,
    has_request: bool,
    request: Request,
}

impl ReviewReader {
    pub(super) fn new(expected: Option<ReviewKind>, depth: Depth) -> Self {
        Self {
            expected,
            depth,
            ..Self::default()
        }
    }

    pub(super) fn uid(&self) -> Option<(&'static str, &str)> {
        let version = ReviewKind::Admission.find_version(self.api_version?)?;
        Some((version, self.request.uid.as_deref()?))
    }

    pub(super) fn finish(self) -> Result<Review, ScanError> {
        let kind = self
            .kind
            .filter(|kind| self.expected.is_none_or(|expected| expected == *kind))
            .ok_or(ScanError::WrongKind)?;
        let api_version = self
            .api_version
            .and_then(|version| kind.find_version(version))
            .ok_or(ScanError::WrongApiVersion)?;
        if kind == ReviewKind::Conversion && self.has_foreign_key {
            return Err(ScanError::ForeignKey);
        }
        if !self.has_request {
            return Err(ScanError::NoRequest);
        }
        Ok(Review {
            kind,
            api_version,
            request: self.request,
        })
    }

    fn innermost(&mut self) -> &mut StrictObject {
        &mut self.objects[self.open - 1]
    }

    fn enter(&mut self, place: Place) {
        self.objects[self.open] = StrictObject::new(place);
        self.open += 1;
        self.has_request |= place == Place::Request;
        // An empty object is not an absent one, so its slot is filled now.
        if self.depth == Depth::Objects {
            self.name(place);
            self.object(place);
        }
    }

    fn name(&mut self, place: Place) -> Option<&mut Name> {
        let slot = match place {
            Place::Kind => &mut self.request.kind,
            Place::Resource => &mut self.request.resource,
            Place::RequestKind => &mut self.request.request_kind,
            Place::RequestResource => &mut self.request.request_resource,
            _ => return None,
        };
        Some(slot.get_or_insert_default())
    }

    fn object(&mut self, place: Place) -> Option<&mut Object> {
        let slot = match place {
            Place::Object => &mut self.request.object,
            Place::OldObject => &mut self.request.old_object,
            _ => return None,
        };
        Some(slot.get_or_insert_default())
    }

    fn store(&mut self, field: Field, text: &str) {
        let place = self.innermost().place;
        match (place, field) {
            (Place::Review, Field::Kind) => self.kind = ReviewKind::named(text),
            (Place::Review, _) => {
                self.api_version = ReviewKind::ALL
                    .iter()
                    .find_map(|kind| kind.find_version(text));
            }
            (_, Field::Uid) => self.request.uid = Some(text.into()),
            _ if self.depth == Depth::Envelope => {}
            (_, Field::SubResource) => self.request.sub_resource = Some(text.into()),
            (_, Field::RequestSubResource) => self.request.request_sub_resource = Some(text.into()),
            _ => {
                if let Some(slot) = self.slot(place, field) {
                    *slot = text.into();
                }
            }
        }
    }

    fn slot(&mut self, place: Place, field: Field) -> Option<&mut String> {
        Some(match field {
            Field::ApiVersion => &mut self.object(place)?.api_version,
            Field::Kind if place.is_stored() => &mut self.object(place)?.kind,
            Field::Kind => &mut self.name(place)?.kind,
            Field::Group => &mut self.name(place)?.group,
            Field::Version => &mut self.name(place)?.version,
            Field::Resource => &mut self.name(place)?.resource,
            Field::Uid | Field::SubResource | Field::RequestSubResource => return None,
        })
    }

    fn check_fits_conversion(&mut self, key: &[u8], is_known: bool) -> Result<(), ScanError> {
        let fits = match self.innermost().place {
            Place::Review => is_known,
            _ => CONVERSION_REQUEST_KEYS.contains(&&*text::decode(key)?),
        };
        self.has_foreign_key = !fits;
        if !fits && self.expected.or(self.kind) == Some(ReviewKind::Conversion) {
            return Err(ScanError::ForeignKey);
        }
        Ok(())
    }
}

// These stay out of line, which keeps the parser's loop small.
impl Reader for ReviewReader {
    #[inline(never)]
    fn value(&mut self, first: u8) -> Result<bool, ScanError> {
        let Some(&(key, shape)) = self.member else {
            if first != b'{' {
                return Err(ScanError::NotAnObject);
            }
            self.enter(Place::Review);
            return Ok(true);
        };
        if first != b'"' {
            self.member = None;
        }
        match (shape, first) {
            (Shape::Any, _) | (_, b'n') | (Shape::String(_), b'"') => Ok(false),
            (Shape::Object(place), _) if place.is_stored() && self.depth == Depth::Envelope => {
                Ok(false)
            }
            (Shape::Object(place), b'{') => {
                self.enter(place);
                Ok(true)
            }
            _ => Err(ScanError::WrongType(key)),
        }
    }

    #[inline(never)]
    fn part(&mut self, part: &[u8]) {
        if let None | Some((_, Shape::String(_))) = self.member {
            self.parts.push(part);
        }
    }

    #[inline(never)]
    fn key(&mut self, last_part: &[u8]) -> Result<(), ScanError> {
        let key = self.parts.finish(last_part);
        let member = self.innermost().key(&key)?;
        if self.expected != Some(ReviewKind::Admission) && !self.has_foreign_key {
            self.check_fits_conversion(&key, member.is_some())?;
        }
        self.member = member.or(Some(&UNKNOWN));
        Ok(())
    }

    #[inline(never)]
    fn string(&mut self, last_part: &[u8]) -> Result<(), ScanError> {
        if let Some(&(_, Shape::String(field))) = self.member.take() {
            let written = self.parts.finish(last_part);
            self.store(field, &text::decode(&written)?);
        }
        Ok(())
    }

    fn leave(&mut self) {
        self.open -= 1;
    }
}
