//! A caller that reads its answer while it still sends, as Go's client does.

use std::{
    io::{self, BufReader, Read, Write},
    net::{Shutdown, TcpStream},
    thread,
    time::Duration,
};

use rustls::{ClientConfig, ClientConnection, RootCertStore, Stream};

use crate::{
    Answer, Ca, Call, Proxy, certificates, client::SERVER_NAME, provider, scripted::read_head,
};

/// On a new connection. The answer may have any number of headers.
pub fn send_while_reading(ca: &Ca, proxy: &Proxy, call: &Call) -> io::Result<Answer> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca.pem().as_bytes()).unwrap());
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut tls = ClientConnection::new(config.into(), SERVER_NAME.try_into().unwrap()).unwrap();
    let mut socket = TcpStream::connect(proxy.address())?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    tls.complete_io(&mut socket)?;

    // Encrypted beforehand, so that the writer needs no share of the session and is never the slow side.
    tls.set_buffer_limit(None);
    tls.writer().write_all(&call.bytes())?;
    let mut records = Vec::new();
    while tls.wants_write() {
        tls.write_tls(&mut records)?;
    }
    thread::scope(|scope| {
        scope.spawn(|| (&socket).write_all(&records));
        let answer = read_answer(Stream::new(&mut tls, &mut &socket));
        let _ = socket.shutdown(Shutdown::Both);
        answer
    })
}

fn read_answer(stream: impl Read) -> io::Result<Answer> {
    let mut reader = BufReader::new(stream);
    let (status_line, headers) = read_head(&mut reader)?;
    let framing: String = headers
        .iter()
        .filter(|(name, _)| name == "content-length" || name == "transfer-encoding")
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let short_head = format!("{status_line}\r\n{framing}\r\n");
    let answer = Answer::read(&mut short_head.as_bytes().chain(reader))?;
    Ok(Answer { headers, ..answer })
}
