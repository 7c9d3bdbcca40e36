//! What a webhook might write, right or wrong. The server closes its connection after each.

/// A name, and all of an answer's bytes.
pub(super) type Case = (String, Vec<u8>);

/// Each is followed by a length and its body.
const STATUS_LINES: &[(&str, &[u8])] = &[
    ("plain", b"HTTP/1.1 200 OK"),
    ("no reason", b"HTTP/1.1 200"),
    ("empty reason", b"HTTP/1.1 200 "),
    ("long reason", b"HTTP/1.1 200 All is well, thanks"),
    ("Latin-1 reason", b"HTTP/1.1 200 Tr\xE8s bien"),
    ("tab in reason", b"HTTP/1.1 200 O\tK"),
    ("control byte in reason", b"HTTP/1.1 200 O\x01K"),
    ("two spaces before code", b"HTTP/1.1  200 OK"),
    ("two spaces after code", b"HTTP/1.1 200  OK"),
    ("tab before code", b"HTTP/1.1\t200 OK"),
    ("tab after code", b"HTTP/1.1 200\tOK"),
    ("leading space", b" HTTP/1.1 200 OK"),
    ("leading empty line", b"\r\nHTTP/1.1 200 OK"),
    ("byte order mark", b"\xEF\xBB\xBFHTTP/1.1 200 OK"),
    ("1.0", b"HTTP/1.0 200 OK"),
    ("1.2", b"HTTP/1.2 200 OK"),
    ("2.0", b"HTTP/2.0 200 OK"),
    ("0.9", b"HTTP/0.9 200 OK"),
    ("2", b"HTTP/2 200 OK"),
    ("lower case", b"http/1.1 200 OK"),
    ("another protocol", b"ICY 200 OK"),
    ("no code", b"HTTP/1.1 OK"),
    ("two digits", b"HTTP/1.1 20 OK"),
    ("four digits", b"HTTP/1.1 2000 OK"),
    ("signed code", b"HTTP/1.1 +20 OK"),
    ("099", b"HTTP/1.1 099 Low"),
    ("201", b"HTTP/1.1 201 Created"),
    ("204 with a body", b"HTTP/1.1 204 No Content"),
    ("205 with a body", b"HTTP/1.1 205 Reset Content"),
    ("299", b"HTTP/1.1 299 Odd"),
    ("304 with a body", b"HTTP/1.1 304 Not Modified"),
    ("307", b"HTTP/1.1 307 Moved\r\nLocation: /validate/"),
    ("308 to nowhere", b"HTTP/1.1 308 Moved"),
    ("403", b"HTTP/1.1 403 Forbidden"),
    ("500", b"HTTP/1.1 500 Internal Server Error"),
    ("502", b"HTTP/1.1 502 Bad Gateway"),
    ("999", b"HTTP/1.1 999 High"),
];

/// Each stands between a good status line and a length.
const HEADERS: &[(&str, &[u8])] = &[
    ("folded with a space", b"X-A: 1\r\n 2"),
    ("folded with a tab", b"X-A: 1\r\n\t2"),
    ("folded twice", b"X-A: 1\r\n 2\r\n   3"),
    ("folded at once", b"X-A:\r\n 1"),
    ("folded onto nothing", b"X-A: 1\r\n "),
    ("folded after a bare LF", b"X-A: 1\n 2"),
    ("folded, hiding a length", b"X-A: 1\r\n Content-Length: 1"),
    ("first one indented", b" X-A: 1"),
    ("space before colon", b"X-A : 1"),
    ("tab before colon", b"X-A\t: 1"),
    ("no space after colon", b"X-A:1"),
    ("spaces around value", b"X-A: \t 1 \t "),
    ("empty value", b"X-A:"),
    ("empty name", b": 1"),
    ("no colon", b"X-A"),
    ("space in name", b"X A: 1"),
    ("punctuation in name", b"X_!#$%&'*+.^`|~: 1"),
    ("bracket in name", b"X[A]: 1"),
    ("Latin-1 in name", b"X-\xE9: 1"),
    ("NUL in name", b"X-\0: 1"),
    ("Latin-1 in value", b"X-A: caf\xE9"),
    ("UTF-8 in value", b"X-A: caf\xC3\xA9"),
    ("NUL in value", b"X-A: 1\x002"),
    ("control byte in value", b"X-A: 1\x012"),
    ("DEL in value", b"X-A: 1\x7F2"),
    ("bare CR in value", b"X-A: 1\r2"),
    ("bare LF between two", b"X-A: 1\nX-B: 2"),
    ("repeated", b"Set-Cookie: a=1\r\nSet-Cookie: b=2"),
    ("close", b"Connection: close"),
    (
        "keep-alive",
        b"Connection: keep-alive\r\nKeep-Alive: timeout=x",
    ),
    ("Connection names the length", b"Connection: Content-Length"),
    ("offer to upgrade", b"Connection: Upgrade\r\nUpgrade: h2c"),
    ("trailer without chunks", b"Trailer: X-A"),
    ("unknown content encoding", b"Content-Encoding: br"),
    ("false gzip", b"Content-Encoding: gzip"),
];

/// Each is followed by an empty line and `hello`.
const LENGTHS: &[(&str, &str)] = &[
    ("zero", "Content-Length: 0"),
    ("short", "Content-Length: 2"),
    ("long", "Content-Length: 6"),
    ("leading zeros", "Content-Length: 005"),
    ("padded", "Content-Length: \t5 \t"),
    ("upper case", "CONTENT-LENGTH: 5"),
    ("folded", "Content-Length:\r\n 5"),
    ("space before colon", "Content-Length : 5"),
    ("short, space before colon", "Content-Length : 2"),
    ("plus", "Content-Length: +5"),
    ("negative", "Content-Length: -1"),
    ("hexadecimal", "Content-Length: 0x5"),
    ("decimal point", "Content-Length: 5.0"),
    ("empty", "Content-Length:"),
    ("twice", "Content-Length: 5\r\nContent-Length: 5"),
    (
        "twice, spelled apart",
        "Content-Length: 5\r\nContent-Length: 05",
    ),
    ("twice, unequal", "Content-Length: 5\r\nContent-Length: 2"),
    ("list", "Content-Length: 5, 5"),
    ("list, unequal", "Content-Length: 5, 2"),
    ("2^63", "Content-Length: 9223372036854775808"),
    ("2^64", "Content-Length: 18446744073709551616"),
    ("none", "Server: x"),
    ("none, close", "Connection: close"),
    ("none, keep-alive", "Connection: keep-alive"),
];

/// Each is followed by an empty line and `hello` in good chunks.
const ENCODINGS: &[(&str, &str)] = &[
    ("upper case", "Transfer-Encoding: CHUNKED"),
    ("padded", "Transfer-Encoding:  chunked "),
    ("folded", "Transfer-Encoding:\r\n chunked"),
    ("space before colon", "Transfer-Encoding : chunked"),
    (
        "after a length",
        "Content-Length: 2\r\nTransfer-Encoding: chunked",
    ),
    (
        "before a length",
        "Transfer-Encoding: chunked\r\nContent-Length: 2",
    ),
    (
        "with a bad length",
        "Transfer-Encoding: chunked\r\nContent-Length: x",
    ),
    (
        "twice",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
    ),
    ("identity", "Transfer-Encoding: identity"),
    ("gzip, chunked", "Transfer-Encoding: gzip, chunked"),
    ("chunked, gzip", "Transfer-Encoding: chunked, gzip"),
    ("empty", "Transfer-Encoding:"),
    (
        "announces a trailer",
        "Transfer-Encoding: chunked\r\nTrailer: X-A",
    ),
    (
        "announces a length as trailer",
        "Transfer-Encoding: chunked\r\nTrailer: Content-Length",
    ),
];

/// Each follows a good head that announces chunks.
const CHUNKS: &[(&str, &str)] = &[
    ("one", "5\r\nhello\r\n0\r\n\r\n"),
    ("several", "2\r\nhe\r\n1\r\nl\r\n2\r\nlo\r\n0\r\n\r\n"),
    ("none", "0\r\n\r\n"),
    (
        "both cases",
        "A\r\n0123456789\r\na\r\n0123456789\r\n0\r\n\r\n",
    ),
    ("leading zeros", "0005\r\nhello\r\n000\r\n\r\n"),
    ("17 digits", "00000000000000005\r\nhello\r\n0\r\n\r\n"),
    ("extension", "5;a=b\r\nhello\r\n0;c\r\n\r\n"),
    ("quoted extension", "5;a=\"b;c\"\r\nhello\r\n0\r\n\r\n"),
    ("space before extension", "5 ;a\r\nhello\r\n0\r\n\r\n"),
    ("LF in extension", "5;a\nb\r\nhello\r\n0\r\n\r\n"),
    ("space after size", "5 \r\nhello\r\n0\r\n\r\n"),
    ("tab after size", "5\t\r\nhello\r\n0\r\n\r\n"),
    ("space before size", " 5\r\nhello\r\n0\r\n\r\n"),
    ("0x", "0x5\r\nhello\r\n0\r\n\r\n"),
    ("plus", "+5\r\nhello\r\n0\r\n\r\n"),
    ("no size", "5\r\nhello\r\n\r\n\r\n"),
    ("only an extension", "5\r\nhello\r\n;a\r\n\r\n"),
    ("letters for a size", "5\r\nhello\r\nzz\r\n\r\n"),
    ("2^64", "5\r\nhello\r\n10000000000000000\r\n\r\n"),
    ("size too small", "2\r\nhello\r\n0\r\n\r\n"),
    ("size too large", "7\r\nhello\r\n0\r\n\r\n"),
    ("bare LF after size", "5\nhello\r\n0\r\n\r\n"),
    ("bare LF after data", "5\r\nhello\n0\r\n\r\n"),
    ("bare LF after zero", "5\r\nhello\r\n0\n\r\n"),
    ("bare LF at the end", "5\r\nhello\r\n0\r\n\n"),
    ("nothing after data", "5\r\nhello0\r\n\r\n"),
    ("bytes after the end", "5\r\nhello\r\n0\r\n\r\nmore"),
    ("trailer", "5\r\nhello\r\n0\r\nX-A: 1\r\n\r\n"),
    (
        "two trailers",
        "5\r\nhello\r\n0\r\nX-A: 1\r\nX-B: 2\r\n\r\n",
    ),
    (
        "length as trailer",
        "5\r\nhello\r\n0\r\nContent-Length: 2\r\n\r\n",
    ),
    ("folded trailer", "5\r\nhello\r\n0\r\nX-A: 1\r\n 2\r\n\r\n"),
    (
        "trailer with space before colon",
        "5\r\nhello\r\n0\r\nX-A : 1\r\n\r\n",
    ),
    ("trailer without colon", "5\r\nhello\r\n0\r\nX-A\r\n\r\n"),
];

/// Each is followed by a good answer.
const INTERIM: &[(&str, &str)] = &[
    ("100", "HTTP/1.1 100 Continue\r\n\r\n"),
    (
        "100 with a length",
        "HTTP/1.1 100 Continue\r\nContent-Length: 5\r\n\r\n",
    ),
    ("101", "HTTP/1.1 101 Switching Protocols\r\n\r\n"),
    (
        "101 with an upgrade",
        "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n",
    ),
    ("102", "HTTP/1.1 102 Processing\r\n\r\n"),
    ("103", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"),
    ("199", "HTTP/1.1 199 Odd\r\n\r\n"),
];

const WHOLE: &[(&str, &[u8])] = &[
    ("bare LF throughout", b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello"),
    ("bare LF ends the head", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\nhello"),
    ("bare CR throughout", b"HTTP/1.1 200 OK\rContent-Length: 5\r\rhello"),
    ("no headers", b"HTTP/1.1 200 OK\r\n\r\nhello"),
    ("no headers or body", b"HTTP/1.1 200 OK\r\n\r\n"),
    ("no head", b"{\"response\":{}}\n"),
    ("odd bytes in the body", b"HTTP/1.1 200 OK\r\n\r\n\0\xFF\xE9\r\n\r\n"),
    ("204", b"HTTP/1.1 204 No Content\r\n\r\n"),
    ("204 in chunks", b"HTTP/1.1 204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
    ("1.0 until closed", b"HTTP/1.0 200 OK\r\nServer: x\r\n\r\nhello"),
    ("1.0 kept alive", b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 5\r\n\r\nhello"),
    ("1.0 in chunks", b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n"),
    ("1.0 that only announces chunks", b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nhello"),
    ("gzip", b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n\x1F\x8B\x08\0\0\0\0\0\0\x03\xCB\x48\xCD\xC9\xC9\x07\0\x86\xA6\x10\x36\x05\0\0\0"),
];

const OK: &str = "HTTP/1.1 200 OK\r\n";
const REST: &str = "\r\nContent-Length: 5\r\n\r\nhello";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

fn framed(group: &str, before: &str, parts: &[(&str, impl AsRef<[u8]>)], after: &str) -> Vec<Case> {
    let cases = parts.iter().map(|(name, part)| {
        let bytes = [before.as_bytes(), part.as_ref(), after.as_bytes()].concat();
        (format!("{group}: {name}"), bytes)
    });
    cases.collect()
}

fn large() -> Vec<Case> {
    let x = |size| "x".repeat(size);
    let lines = |count| {
        (0..count)
            .map(|number| format!("X-{number}: 1\r\n"))
            .collect::<String>()
    };
    // The length is one more.
    let headers = |count: usize| format!("{OK}{}{}", lines(count - 1), &REST[2..]);
    let value = |size| format!("{OK}X-A: {}{REST}", x(size));
    let hello =
        |extension, trailers| format!("{CHUNKED}5;{extension}\r\nhello\r\n0\r\n{trailers}\r\n");
    let interim = |count| "HTTP/1.1 102 Processing\r\n\r\n".repeat(count) + &headers(1);
    let cases = [
        ("101 headers", headers(101)),
        ("150 headers", headers(150)),
        ("1,024 headers", headers(1024)),
        ("1,025 headers", headers(1025)),
        ("value of 64 KiB", value(64 << 10)),
        ("value of 255 KiB", value(255 << 10)),
        ("value of 1 MiB", value(1 << 20)),
        ("value of 11 MiB", value(11 << 20)),
        ("name of 1 KiB", format!("{OK}{}: 1{REST}", x(1 << 10))),
        ("name of 64 KiB", format!("{OK}{}: 1{REST}", x(64 << 10))),
        (
            "reason of 8 KiB",
            format!("HTTP/1.1 200 {}{REST}", x(8 << 10)),
        ),
        ("5 interim answers", interim(5)),
        ("100 interim answers", interim(100)),
        ("extension of 1 KiB", hello(x(1 << 10), String::new())),
        ("extension of 8 KiB", hello(x(8 << 10), String::new())),
        ("extension of 32 KiB", hello(x(32 << 10), String::new())),
        ("150 trailers", hello(x(1), lines(150))),
        (
            "trailer of 8 KiB",
            hello(x(1), format!("X-A: {}\r\n", x(8 << 10))),
        ),
        (
            "trailer of 1 MiB",
            hello(x(1), format!("X-A: {}\r\n", x(1 << 20))),
        ),
        (
            "10,000 chunks",
            format!("{CHUNKED}{}0\r\n\r\n", "1\r\nx\r\n".repeat(10_000)),
        ),
        (
            "chunk of 1 MiB",
            format!("{CHUNKED}100000\r\n{}\r\n0\r\n\r\n", x(1 << 20)),
        ),
        (
            "length of 1 MiB",
            format!("{OK}Content-Length: 1048576\r\n\r\n{}", x(1 << 20)),
        ),
        (
            "1 MiB cut short",
            format!("{OK}Content-Length: 1048577\r\n\r\n{}", x(1 << 20)),
        ),
        ("1 MiB until closed", format!("{OK}\r\n{}", x(1 << 20))),
    ];
    framed("large", "", &cases, "")
}

/// Good answers, cut off after each byte.
fn truncated() -> Vec<Case> {
    let answers = [
        (
            "length",
            format!("HTTP/1.1 100 Continue\r\n\r\n{OK}X-A: 1{REST}"),
        ),
        (
            "chunks",
            format!("{CHUNKED}2\r\nhe\r\n3;a\r\nllo\r\n0\r\nX-A: 1\r\n\r\n"),
        ),
    ];
    let cuts = answers.iter().flat_map(|(name, whole)| {
        (0..whole.len()).map(move |end| (format!("cut: {name} at {end}"), whole[..end].into()))
    });
    cuts.collect()
}

pub(super) fn corpus() -> Vec<Case> {
    [
        framed("status", "", STATUS_LINES, REST),
        framed("header", OK, HEADERS, REST),
        framed("length", OK, LENGTHS, "\r\n\r\nhello"),
        framed("encoding", OK, ENCODINGS, "\r\n\r\n5\r\nhello\r\n0\r\n\r\n"),
        framed("chunks", CHUNKED, CHUNKS, ""),
        framed("interim", "", INTERIM, &format!("HTTP/1.1 200 OK{REST}")),
        framed("whole", "", WHOLE, ""),
        large(),
        truncated(),
    ]
    .concat()
}
