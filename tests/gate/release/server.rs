//! A small HTTP server on a free loopback port, which lasts as long as the tests do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    /// `METHOD /path?query`.
    pub line: String,
    /// With names in lower case.
    pub headers: Vec<String>,
    pub body: String,
}

pub struct Reply {
    pub status: u16,
    pub header: String,
    pub body: String,
}

pub fn json(status: u16, body: &str) -> Reply {
    Reply { status, header: "content-type: application/json".into(), body: body.into() }
}

pub fn html(body: &str) -> Reply {
    Reply { status: 200, header: "content-type: text/html".into(), body: body.into() }
}

pub fn redirect(to: &str) -> Reply {
    Reply { status: 302, header: format!("location: {to}"), body: String::new() }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Server {
    pub url: String,
    pub port: u16,
    seen: Arc<Mutex<Vec<Request>>>,
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = head.next()?.rsplit_once(' ')?.0.to_owned();
    let lower = |header: String| {
        header.split_once(':').map(|(name, value)| format!("{}:{value}", name.to_lowercase()))
    };
    let headers: Vec<String> = head.filter_map(lower).collect();
    let length = headers.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
    let mut body = Vec::new();
    reader.take(length.unwrap_or(0)).read_to_end(&mut body).ok()?;
    Some(Request { line, headers, body: String::from_utf8_lossy(&body).into_owned() })
}

impl Server {
    pub fn new(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::on(0, answer)
    }

    pub fn on(port: u16, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let (port, seen) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<Request>>>::default());
        let log = seen.clone();
        let serve = Arc::new(move |mut stream: TcpStream| {
            let request = read(&stream)?;
            log.lock().unwrap().push(request.clone());
            let Reply { status, header, body } = answer(&request);
            let head = format!(
                "HTTP/1.1 {status} X\r\n{header}\r\nconnection: close\r\ncontent-length: {}",
                body.len()
            );
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        Self { url: format!("http://127.0.0.1:{port}"), port, seen }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.line).collect()
    }
}
