//! A server on a free port, and the plainest of clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::Desk;

pub const CHAT: &str = "/v1/chat/completions";
pub const COMPLETIONS: &str = "/v1/completions";
/// Only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A conversation of one message.
pub fn user(text: &str) -> Value {
    json!([{"role": "user", "content": text}])
}

/// `request`, with the fields of `more` too.
pub fn with(request: &Value, more: Value) -> Value {
    let mut request = request.clone();
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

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
    pub fn command(desk: &Desk, arguments: &str) -> Command {
        let mut command = desk.command(&format!("serve --port 0 --json {arguments}"));
        command.env_remove("MILLSTREAM_API_KEY").stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(desk: &Desk, arguments: &str) -> Self {
        Self::spawn(&mut Self::command(desk, arguments)).ready()
    }

    /// It has no address until it is [`ready`](Self::ready).
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (lines, log) = mpsc::channel();
        if let Some(stderr) = child.stderr.take().map(BufReader::new) {
            std::thread::spawn(move || {
                stderr.lines().map_while(Result::ok).try_for_each(|line| lines.send(line))
            });
        }
        Self { child, url: String::new(), log: Mutex::new(log) }
    }

    pub fn ready(mut self) -> Self {
        let Some(Ok(line)) = BufReader::new(self.child.stdout.take().unwrap()).lines().next() else {
            panic!("{:?}: {:?}", self.exit_code(), Vec::from_iter(self.log.lock().unwrap().iter()));
        };
        self.url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        self
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` has no preconditions, and the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    /// Waits for it to end. A process that a signal kills has no code.
    pub fn exit_code(&mut self) -> Option<i32> {
        let started = Instant::now();
        loop {
            match self.child.try_wait().unwrap() {
                Some(status) => return status.code(),
                None => assert!(started.elapsed() < PATIENCE, "it does not end"),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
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

    /// The next line of the log that has this text.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        let log = self.log.lock().unwrap();
        std::iter::from_fn(|| log.recv_timeout(PATIENCE).ok()).find(|line| line.contains(text)).expect(text)
    }

    /// The tokens read, of the prompt and written, in the next line of the log about a client that left.
    pub fn next_departure(&self) -> [usize; 3] {
        let line = self.logged("the client left");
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

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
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

    /// The text of every choice, unstreamed.
    #[track_caller]
    pub fn choices(self) -> Vec<String> {
        let text = |choice: &Value| {
            choice.get("text").unwrap_or(&choice["message"]["content"]).as_str().unwrap().to_owned()
        };
        self.json()["choices"].as_array().unwrap().iter().map(text).collect()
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
