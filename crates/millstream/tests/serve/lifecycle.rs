//! What the server survives, and how it ends.

use std::io::Write;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::common::Desk;
use crate::server::{COMPLETIONS, Server, with};

fn short() -> Value {
    json!({"prompt": "It", "max_tokens": 2})
}

#[test]
fn a_failed_request_leaves_the_next_one_its_reply() {
    let desk = Desk::sharing_builds("llama");
    let expected = desk.json("chat model --raw -p It --max-tokens 2 --precision w4");
    let server =
        Server::start(&desk, "model --precision w4 --device rtl --machine tiny --cycle-limit 100000");
    for _ in 0..2 {
        server.post(COMPLETIONS, &json!({"prompt": vec![7; 200]})).refuses(500, "limit of 100000 cycles");
        assert_eq!(server.post(COMPLETIONS, &short()).text(), expected["reply"]);
    }
}

#[test]
fn it_answers_and_ends_though_nobody_reads_its_log() {
    let desk = Desk::with("llama");
    let names = Value::from_iter((0..16).map(|number| (format!("{number:064}"), 1)));
    for is_closed in [false, true] {
        let (reader, writer) = std::io::pipe().unwrap();
        let _reader = (!is_closed).then_some(reader);
        // The pipe is full from the start, and the requests would fill it twice over.
        let mut filler = writer.try_clone().unwrap();
        std::thread::spawn(move || filler.write_all(&vec![b'\n'; 4 << 20]));
        let mut server = Server::spawn(Server::command(&desk, "model").stderr(writer)).ready();
        for _ in 0..128 {
            server.post(COMPLETIONS, &with(&short(), names.clone())).json();
        }
        server.signal(libc::SIGTERM);
        assert_eq!(server.exit_code(), Some(0));
    }
}

#[test]
fn a_signal_ends_every_request_with_an_error_and_the_server_with_zero() {
    let desk = Desk::with("nemotron_h");
    let endless = json!({"prompt": "It was", "max_tokens": 262_144, "stream": true});
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let mut server = Server::start(&desk, "model --context 262144 --threads 1");
        let _silent = server.connect(b"");
        let streams = [(); 2].map(|()| server.post(COMPLETIONS, &endless));
        server.signal(signal);
        for mut stream in streams {
            let last = std::iter::from_fn(|| stream.event()).find(|event| event["choices"].is_null());
            assert_eq!(last.unwrap()["error"]["code"], "shutting_down");
        }
        assert_eq!(server.exit_code(), Some(0));
        server.logged("Stopped");
    }
}

#[test]
fn a_signal_ends_a_server_that_is_still_loading() {
    let desk = Desk::with("llama");
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let silent_hub = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut command = Server::command(&desk, "owner/name");
        command.env("HF_ENDPOINT", format!("http://{}", silent_hub.local_addr().unwrap()));
        command.env("HF_HOME", desk.path("home")).env("HF_HUB_CACHE", desk.path("hub"));
        command.env("HF_HUB_OFFLINE", "0").env("NO_PROXY", "*").env("no_proxy", "*").env_remove("HF_TOKEN");
        let mut server = Server::spawn(&mut command);
        let _waiting = silent_hub.accept().unwrap();
        server.signal(signal);
        assert_eq!(server.exit_code(), Some(0));
    }
}

#[test]
fn an_image_that_is_overwritten_stops_the_server() {
    let desk = Desk::with("llama");
    desk.text("compile model --precision w8 -o first.mill");
    desk.text("compile model --precision w4 -o shorter.mill");
    desk.text("compile model --precision w16 -o longer.mill");
    for (other, stream) in [("shorter.mill", false), ("longer.mill", false), ("longer.mill", true)] {
        desk.write("served.mill", desk.read("first.mill"));
        let mut server = Server::start(&desk, "served.mill");
        server.post(COMPLETIONS, &short()).json();
        desk.write("served.mill", desk.read(other));
        let response = server.post(COMPLETIONS, &with(&short(), json!({"stream": stream})));
        response.refuses(500, "served.mill");
        assert_eq!(server.exit_code(), Some(2));
        assert!(server.logged("error: ").contains("served.mill"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_board_no_thread_is_root_once_the_model_is_loaded() {
    let desk = Desk::sharing_builds("llama");
    desk.write("eager.toml", std::fs::read(crate::common::fixture("machines/eager.toml")).unwrap());
    let mut command = Server::command(&desk, "model --machine eager.toml --device board-rtl --precision w4");
    let server = Server::spawn(command.env("SUDO_UID", "1234").env("SUDO_GID", "5678")).ready();
    // SAFETY: these only read this process's own credentials.
    let own = unsafe { [libc::geteuid(), libc::getegid()] };
    let [user, group] = if own[0] == 0 { [1234, 5678] } else { own };
    for thread in std::fs::read_dir(format!("/proc/{}/task", server.child.id())).unwrap() {
        let status = std::fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        let ids = |name, id| format!("{name}:{}\n", format!("\t{id}").repeat(4));
        assert!(status.contains(&ids("Uid", user)) && status.contains(&ids("Gid", group)), "{status}");
    }
    assert_eq!(server.post("/v1/completions", &json!({"prompt": "a", "max_tokens": 1})).status, 200);
}
