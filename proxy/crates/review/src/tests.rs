use super::{ScanError::*, *};

const ADMISSION: &str = r#""kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1""#;
const CONVERSION: &str = r#""kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1""#;

/// Scans it whole and in pieces, which must come to the same.
fn scan(scanner: impl Fn() -> Scanner, body: impl AsRef<[u8]>) -> Result<Review, ScanError> {
    let whole = scanner().scan(body.as_ref());
    for piece_size in [1, 7] {
        let mut scanner = scanner();
        for piece in body.as_ref().chunks(piece_size) {
            let _ = scanner.feed(piece);
        }
        assert_eq!(scanner.finish(), whole);
    }
    whole
}

fn request(depth: Depth, members: impl AsRef<[u8]>) -> Result<Request, ScanError> {
    let start = format!(r#"{{{ADMISSION},"request":{{"#);
    let body = [start.as_bytes(), members.as_ref(), b"}}"].concat();
    Ok(scan(|| Scanner::admission(depth), body)?.request)
}

fn unknown_keys(count: usize) -> String {
    let members: Vec<_> = (0..count).map(|index| format!(r#""{index}":0"#)).collect();
    members.join(",")
}

#[test]
fn fields_are_decoded_and_kept_as_deep_as_asked() {
    let members = r#""uid":"\ud83d\ude00","kind":{"\u0067roup":"a\u003cé","version":null},"resource":{},
        "subResource":"scale","object":{"spec":{"kind":"Inner"},"kind":"Outer"},"oldObject":null"#;
    let envelope = || Request {
        uid: Some("😀".into()),
        ..Request::default()
    };
    assert_eq!(request(Depth::Envelope, members), Ok(envelope()));
    let all = Request {
        kind: Some(Name {
            group: "a<é".into(),
            ..Name::default()
        }),
        resource: Some(Name::default()),
        sub_resource: Some("scale".into()),
        object: Some(Object {
            kind: "Outer".into(),
            ..Object::default()
        }),
        ..envelope()
    };
    assert_eq!(request(Depth::Objects, members), Ok(all));
}

#[test]
fn what_decoders_could_read_differently_is_refused() {
    let long = |written: &str| format!(r#""uid":"{}""#, written.repeat(4097));
    let cases: [(Vec<u8>, _); _] = [
        (br#""uid":null,"uid":"a""#.into(), RepeatedKey("uid")),
        (br#""name":1,"n\u0061me":2"#.into(), RepeatedKey("name")),
        (br#""x":1,"y":1,"\u0078":2"#.into(), RepeatedUnknownKey),
        (br#""kind":{"Group":""}"#.into(), FoldedKey("group")),
        (br#""\u212aind":{}"#.into(), FoldedKey("kind")),
        (r#""reſource":{}"#.into(), FoldedKey("resource")),
        (br#""uid":1"#.into(), WrongType("uid")),
        (br#""uid":{}"#.into(), WrongType("uid")),
        (br#""kind":"Pod""#.into(), WrongType("kind")),
        (b"\"kind\":{\"group\":\"\xE9\"}".into(), NotUnicode),
        (br#""kind":{"group":"\ud800"}"#.into(), NotUnicode),
        (b"\"\xE9\":1".into(), NotUnicode),
        (long("x").into(), TextTooLong),
        (long("\\u0078").into(), TextTooLong),
        (unknown_keys(1025).into(), TooManyKeys),
    ];
    for (members, error) in cases {
        for depth in [Depth::Envelope, Depth::Objects] {
            assert_eq!(request(depth, &members), Err(error));
        }
    }
}

#[test]
fn the_limits_themselves_pass() {
    assert!(request(Depth::Objects, unknown_keys(1024)).is_ok());
    let uid = format!(r#""uid":"{}""#, "\\u0078".repeat(4096));
    assert_eq!(
        request(Depth::Objects, uid).unwrap().uid,
        Some("x".repeat(4096))
    );
}

#[test]
fn nothing_that_a_user_writes_fails_the_envelope() {
    for key in [
        "object",
        "oldObject",
        "userInfo",
        "options",
        "name",
        "namespace",
    ] {
        for value in [
            &b"\"\xE9\\ud800\""[..],
            b"{\"kind\":1,\"kind\":2,\"Kind\":\"\xE9\",\"\xE9\":1e999}",
            format!("\"{}\"", "x".repeat(30_000)).as_bytes(),
        ] {
            let member = [format!(r#""{key}":"#).as_bytes(), value].concat();
            assert_eq!(request(Depth::Envelope, member), Ok(Request::default()));
        }
    }
}

#[test]
fn an_objects_own_keys_are_free_unless_they_fold_onto_its_kind() {
    let object = |members: &str| {
        request(
            Depth::Objects,
            format!(r#""object":{{{members},"kind":"Widget"}}"#),
        )
    };
    for members in [unknown_keys(2000), format!(r#""{}":0"#, "x".repeat(30_000))] {
        assert_eq!(object(&members).unwrap().object.unwrap().kind, "Widget");
    }
    assert_eq!(object(r#""Kind":"Pod""#), Err(FoldedKey("kind")));
    assert_eq!(object(r#""kind":"Pod""#), Err(RepeatedKey("kind")));
}

#[test]
fn a_conversion_has_room_for_nothing_else_wherever_its_kind_stands() {
    for scanner in [Scanner::conversion, || Scanner::either(Depth::Objects)] {
        for (members, expected) in [
            (
                r#""request":{"uid":"1","desiredAPIVersion":"v2","objects":[{"x":1}]}"#,
                Ok(ReviewKind::Conversion),
            ),
            (r#""request":{"object":{},"uid":"1"}"#, Err(ForeignKey)),
            (r#""request":{"Objects":[]}"#, Err(ForeignKey)),
            (r#""input":{},"request":{}"#, Err(ForeignKey)),
            (
                r#""request":{"objects":[],"objects":[]}"#,
                Err(RepeatedUnknownKey),
            ),
            (r#""request":null"#, Err(NoRequest)),
        ] {
            for body in [
                format!("{{{CONVERSION},{members}}}"),
                format!("{{{members},{CONVERSION}}}"),
            ] {
                assert_eq!(
                    scan(scanner, &body).map(|review| review.kind),
                    expected,
                    "{body}"
                );
            }
        }
    }
}

#[test]
fn the_kind_and_its_version_must_be_the_expected_ones() {
    let kind = |scanner: fn() -> Scanner, head: &str| {
        scan(scanner, format!(r#"{{{head},"request":{{}}}}"#)).map(|review| review.kind)
    };
    let either = || Scanner::either(Depth::Envelope);
    assert_eq!(kind(either, ADMISSION), Ok(ReviewKind::Admission));
    assert_eq!(kind(Scanner::conversion, ADMISSION), Err(WrongKind));
    assert_eq!(
        kind(|| Scanner::admission(Depth::Envelope), CONVERSION),
        Err(WrongKind)
    );
    let mixed = ADMISSION.replace("Admission", "Conversion");
    assert_eq!(kind(either, &mixed), Err(WrongApiVersion));
    assert_eq!(scan(either, "[]"), Err(NotAnObject));
    assert_eq!(scan(either, ""), Err(Truncated));
}

#[test]
fn it_closes_at_the_last_brace_and_then_takes_only_whitespace() {
    let mut scanner = Scanner::admission(Depth::Envelope);
    for byte in format!(r#" {{{ADMISSION},"request":{{}}}}"#).bytes() {
        assert!(!scanner.is_closed());
        scanner.feed(&[byte]).unwrap();
    }
    scanner.feed(b" \n").unwrap();
    assert!(scanner.is_closed());
    assert!(matches!(scanner.feed(b"{}"), Err(Syntax { .. })));
    assert!(scanner.finish().is_err());
}

#[test]
fn the_uid_outlives_an_error_but_is_never_half_read() {
    let start = format!(r#"{{{ADMISSION},"request":{{"uid":"12"#);
    assert_eq!(peek(start.as_bytes()), None);
    assert_eq!(
        peek(format!(r#"{start}3",!"#).as_bytes()),
        Some(("admission.k8s.io/v1".into(), "123".into()))
    );
}
