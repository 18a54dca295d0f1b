//! Stands between a service and its clients on loopback, and writes down the responses.
//!
//! Each connection carries one request, so that only the heads of messages need be understood.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::Port;
use crate::os::locked;
use crate::record::redact;
use crate::text::MIB;

const LARGEST_HEAD: u64 = MIB;
/// A larger body is passed on, and recorded as absent.
const LARGEST_BODY: u64 = 8 * MIB;
const MOST_HEADERS: usize = 256;

/// It listens until it is dropped.
pub struct Recorder {
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Recorder {
    /// Each response becomes a line of JSON in `file`: `{method, path, status, media, body}`.
    pub fn open(port: u16, service: Port, file: &Path) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let log = Arc::new(Mutex::new(File::create(file)?));
        let recorder = Self { address: listener.local_addr()?, is_closed: Arc::default() };
        let is_closed = recorder.is_closed.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst)).flatten() {
                let (service, log) = (service.clone(), log.clone());
                std::thread::spawn(move || {
                    // The client sees a broken exchange as it would without gate.
                    relay(&client, &service, &log).ok();
                    client.shutdown(Shutdown::Both).ok();
                });
            }
        });
        Ok(recorder)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // Wakes the thread that waits for a client.
        TcpStream::connect(self.address).ok();
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut limited) = (Vec::new(), from.take(LARGEST_HEAD));
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
        if limited.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

fn header(headers: &[httparse::Header], name: &str) -> Option<String> {
    let found = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
    Some(String::from_utf8_lossy(found.value).trim().to_lowercase())
}

/// The head without some headers, for a connection that ends after this exchange unless it is upgraded.
fn closing(head: &[u8], headers: &[httparse::Header], dropped: &[&str]) -> Vec<u8> {
    if header(headers, "upgrade").is_some() {
        return head.to_vec();
    }
    let mut written = head.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default().to_vec();
    let is_dropped = |name: &str| {
        ["connection", "keep-alive"].iter().chain(dropped).any(|one| name.eq_ignore_ascii_case(one))
    };
    for kept in headers.iter().filter(|header| !is_dropped(header.name)) {
        written.extend([kept.name.as_bytes(), b": ", kept.value, b"\r\n"].concat());
    }
    written.extend(b"Connection: close\r\n\r\n");
    written
}

/// Reads a body into `raw` as it was sent, and gives its content unless it is too large or cut short.
fn read_body(
    from: &mut impl BufRead,
    headers: &[httparse::Header],
    raw: &mut Vec<u8>,
) -> io::Result<Option<Vec<u8>>> {
    let mut from = from.take(LARGEST_BODY);
    if header(headers, "transfer-encoding").is_none() {
        let length = header(headers, "content-length").and_then(|length| length.parse::<u64>().ok());
        let read = from.by_ref().take(length.unwrap_or(u64::MAX)).read_to_end(raw)? as u64;
        return Ok(length.map_or(read < LARGEST_BODY, |length| read == length).then(|| raw.clone()));
    }
    let mut content = Vec::new();
    loop {
        let start = raw.len();
        from.read_until(b'\n', raw)?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&raw[start..]) else {
            return Ok(None);
        };
        if size == 0 {
            return Ok(Some(content));
        }
        let start = raw.len();
        from.by_ref().take(size).read_to_end(raw)?;
        content.extend(&raw[start..]);
        from.read_until(b'\n', raw)?;
    }
}

fn relay(mut client: &TcpStream, service: &Port, log: &Mutex<File>) -> io::Result<()> {
    let mut from_client = BufReader::new(client.try_clone()?);
    let head = read_head(&mut from_client)?;
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    // A query may hold a credential, and tells nothing of the operation.
    let path = request.path.and_then(|target| target.split('?').next());

    let mut to_service = service.connect()?;
    let mut from_service = BufReader::new(to_service.try_clone()?);
    to_service.write_all(&closing(&head, request.headers, &["accept-encoding"]))?;
    std::thread::spawn(move || {
        io::copy(&mut from_client, &mut to_service).ok();
        to_service.shutdown(Shutdown::Write).ok();
    });

    loop {
        let head = read_head(&mut from_service)?;
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        response.parse(&head).map_err(io::Error::other)?;
        if matches!(response.code, Some(100 | 102..200)) {
            client.write_all(&head)?;
            continue;
        }
        let media = header(response.headers, "content-type").unwrap_or_default();
        let media = media.split(';').next().unwrap_or_default().trim();
        let mut entry =
            json!({ "method": request.method, "path": path, "status": response.code, "media": media });
        let has_body = request.method != Some("HEAD") && !matches!(response.code, Some(101 | 204 | 304));
        let is_json = media.ends_with("/json") || media.ends_with("+json");
        let mut raw = Vec::new();
        if has_body
            && is_json
            && header(response.headers, "content-encoding").is_none()
            && let Some(content) = read_body(&mut from_service, response.headers, &mut raw)?
        {
            match serde_json::from_slice::<Value>(&content) {
                Ok(body) => {
                    redact::add_fields(&body);
                    entry["body"] = body;
                }
                Err(_) => entry["broken"] = true.into(),
            }
        }
        // It is on file before the client has it, so nothing is missing when the tests end.
        locked(log).write_all(format!("{entry}\n").as_bytes())?;
        client.write_all(&[closing(&head, response.headers, &[]), raw].concat())?;
        return io::copy(&mut from_service, &mut client).map(drop);
    }
}
