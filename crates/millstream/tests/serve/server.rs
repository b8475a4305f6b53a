//! A server on a free port, and the plainest of clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use serde_json::Value;

use crate::common::Desk;

pub const CHAT: &str = "/v1/chat/completions";
pub const COMPLETIONS: &str = "/v1/completions";
/// Only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Server {
    pub child: Child,
    pub url: String,
    log: Mutex<mpsc::Receiver<String>>,
}

/// A response whose head has come.
pub struct Response {
    pub status: u16,
    pub head: String,
    body: BufReader<TcpStream>,
}

impl Server {
    pub fn start(desk: &Desk, arguments: &str) -> Self {
        let mut command = desk.command(&format!("serve --port 0 --json {arguments}"));
        let mut child = command
            .env_remove("MILLSTREAM_API_KEY")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let ((lines, log), stderr) = (mpsc::channel(), BufReader::new(child.stderr.take().unwrap()));
        std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|line| lines.send(line))
        });
        let Some(Ok(line)) = BufReader::new(child.stdout.take().unwrap()).lines().next() else {
            panic!("{}: {:?}", child.wait().unwrap(), Vec::from_iter(log));
        };
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        Self { child, url, log: Mutex::new(log) }
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches("/v1")
    }

    /// Sends these bytes, and waits for nothing.
    pub fn connect(&self, bytes: &[u8]) -> TcpStream {
        let mut connection = TcpStream::connect(self.address()).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(bytes).unwrap();
        connection
    }

    /// HTTP/1.0, so that a body ends with its connection.
    pub fn send(&self, start: &str, headers: &str, body: &[u8]) -> TcpStream {
        let head = format!("{start} HTTP/1.0\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
        self.connect(&[head.as_bytes(), body].concat())
    }

    pub fn submit(&self, path: &str, body: &Value) -> TcpStream {
        self.send(&format!("POST {path}"), "", body.to_string().as_bytes())
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        Response::of(self.submit(path, body))
    }

    /// The tokens read, of the prompt and written, in the next line of the log about a client that left.
    pub fn next_departure(&self) -> [usize; 3] {
        let log = self.log.lock().unwrap();
        let mut lines = std::iter::repeat_with(|| log.recv_timeout(PATIENCE).unwrap());
        let line = lines.find(|line| line.ends_with("the client left")).unwrap();
        Vec::from_iter(line.split(' ').filter_map(|word| word.parse().ok())).try_into().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Response {
    pub fn of(connection: TcpStream) -> Self {
        let mut body = BufReader::new(connection);
        let lines = body.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head = Vec::from_iter(lines).join("\n");
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let json: Value = serde_json::from_reader(self.body).unwrap();
        assert_eq!(self.status, 200, "{json}");
        json
    }

    /// The next object of a stream, or `None` at its proper end.
    pub fn event(&mut self) -> Option<Value> {
        let mut lines = self.body.by_ref().lines().map(Result::unwrap);
        let data = lines.find_map(|line| line.strip_prefix("data: ").map(str::to_owned)).expect("no [DONE]");
        (data != "[DONE]").then(|| serde_json::from_str(&data).unwrap())
    }

    /// The first choice's text, streamed or not.
    pub fn text(mut self) -> String {
        let text = |object: Value| {
            let places = ["text", "message/content", "delta/content"];
            let found = places.iter().find_map(|place| object.pointer(&format!("/choices/0/{place}")));
            assert!(object["error"].is_null(), "{object}");
            found.and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        match self.head.contains("text/event-stream") {
            true => std::iter::from_fn(|| self.event()).map(text).collect(),
            false => text(self.json()),
        }
    }

    /// It must be an error in OpenAI's shape that has this status and names the cause.
    #[track_caller]
    pub fn refuses(self, status: u16, cause: &str) -> Value {
        let error = serde_json::from_reader::<_, Value>(self.body).unwrap()["error"].take();
        assert!(
            self.status == status && error["message"].as_str().unwrap().contains(cause),
            "{}: {error}",
            self.status
        );
        assert!(
            error["type"].is_string() && error["code"].is_string() && error.get("param").is_some(),
            "{error}"
        );
        error
    }
}
