//! A webhook that writes exactly the bytes that a test tells it to, whether they are HTTP or not.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use serde_json::{Value, json};

use crate::pause;

/// Runs a script for each request, on a thread for each connection. Dropping it closes them all.
pub struct ScriptedWebhook {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    heads: Mutex<Vec<RequestHead>>,
    sockets: Mutex<Vec<TcpStream>>,
    is_stopped: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct RequestHead {
    /// Connections are numbered in the order of their arrival.
    pub connection: usize,
    pub method: String,
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
}

/// A request whose head has been read. Unless the script fails or closes, the next one follows.
pub struct Exchange<'a> {
    pub head: RequestHead,
    body: io::Take<&'a mut BufReader<TcpStream>>,
    shared: &'a Shared,
}

impl ScriptedWebhook {
    pub fn start(script: impl Fn(&mut Exchange) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let webhook = Self {
            address: listener.local_addr().unwrap(),
            shared: Arc::default(),
        };
        let (shared, script) = (Arc::clone(&webhook.shared), Arc::new(script));
        thread::spawn(move || {
            for (number, socket) in listener.incoming().map_while(Result::ok).enumerate() {
                let mut sockets = shared.sockets.lock().unwrap();
                if shared.is_stopped.load(SeqCst) {
                    return;
                }
                sockets.push(socket.try_clone().unwrap());
                let (shared, script) = (Arc::clone(&shared), Arc::clone(&script));
                thread::spawn(move || {
                    let mut reader = BufReader::new(socket);
                    let _ = converse(number, &mut reader, &shared, &*script);
                    let _ = reader.get_ref().shutdown(Shutdown::Both);
                });
            }
        });
        webhook
    }

    /// `patch`, and the settings that lead a proxy here.
    pub fn settings(&self, patch: Value) -> Value {
        let url = format!("http://{}", self.address);
        crate::merged(json!({"upstream": {"url": url}}), patch)
    }

    /// Of every request so far.
    pub fn heads(&self) -> Vec<RequestHead> {
        self.shared.heads.lock().unwrap().clone()
    }
}

impl Drop for ScriptedWebhook {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, SeqCst);
        for socket in self.shared.sockets.lock().unwrap().iter() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn converse(
    connection: usize,
    reader: &mut BufReader<TcpStream>,
    shared: &Shared,
    script: &impl Fn(&mut Exchange) -> io::Result<()>,
) -> io::Result<()> {
    reader.get_ref().set_nodelay(true)?;
    loop {
        let (request_line, headers) = read_head(reader)?;
        let mut words = request_line.split(' ').map(str::to_owned);
        let head = RequestHead {
            connection,
            method: words.next().unwrap(),
            target: words.next().unwrap(),
            headers,
        };
        assert_eq!(
            head.header("transfer-encoding"),
            None,
            "scripts need a length"
        );
        let length = head.header("content-length").unwrap_or("0");
        let body = reader.take(length.parse().unwrap());
        shared.heads.lock().unwrap().push(head.clone());
        let mut exchange = Exchange { head, body, shared };
        script(&mut exchange)?;
        exchange.body()?;
    }
}

/// The first line of a well-formed message, and any number of headers.
pub(crate) fn read_head(reader: &mut impl BufRead) -> io::Result<(String, Vec<(String, String)>)> {
    let mut lines = reader.lines();
    let mut next = || lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let (first, mut headers) = (next()?, Vec::new());
    while let Some((name, value)) = next()?.split_once(':') {
        headers.push((name.to_lowercase(), value.trim().to_owned()));
    }
    Ok((first, headers))
}

impl RequestHead {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }
}

impl Exchange<'_> {
    /// The body's next bytes, or none at its end.
    pub fn piece(&mut self, max_size: u64) -> io::Result<Vec<u8>> {
        let (mut piece, wanted) = (Vec::new(), self.body.limit().min(max_size));
        if (&mut self.body).take(wanted).read_to_end(&mut piece)? as u64 != wanted {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(piece)
    }

    /// What is left of it.
    pub fn body(&mut self) -> io::Result<Vec<u8>> {
        self.piece(u64::MAX)
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.body.get_mut().get_mut().write_all(bytes.as_ref())
    }

    /// Reads the request to its end, and gives a well-formed 200.
    pub fn answer(&mut self, body: &str) -> io::Result<()> {
        self.body()?;
        self.write(Self::ok(body))
    }

    /// The bytes of a well-formed 200.
    pub fn ok(body: &str) -> String {
        format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    }

    pub fn close(&mut self) -> io::Result<()> {
        self.body.get_ref().get_ref().shutdown(Shutdown::Write)
    }

    /// Fails once the webhook is dropped. `holds` is told how many requests have arrived so far.
    pub fn wait_until(&self, holds: impl Fn(usize) -> bool) -> io::Result<()> {
        while !holds(self.shared.heads.lock().unwrap().len()) {
            if self.shared.is_stopped.load(SeqCst) {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            pause(0.01);
        }
        Ok(())
    }
}
