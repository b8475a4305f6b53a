//! A hub that fails for a while, and a cache that is damaged.

use std::fs;
use std::net::TcpListener;

use millstream_import::hub::{Error, Want};

use crate::mock::COMMIT;
use crate::{NAME, Setup, WEIGHTS, assert_says, weights, with_notes};

const TEMPLATE: &str = "chat_template.jinja";
const AT_ONCE: &str = "retry-after: 0\r\n";

#[test]
fn only_the_hubs_word_with_a_commit_marks_a_file_absent() {
    for headers in ["", "x-error-code: EntryNotFound\r\n"] {
        let setup = Setup::new();
        setup.mock.state().mishaps = vec![(TEMPLATE, 404, headers); if headers.is_empty() { 2 } else { 1 }];
        assert!(!setup.fetch().unwrap().join(TEMPLATE).exists());
        assert!(!setup.path(&format!(".no_exist/{COMMIT}/{TEMPLATE}")).exists());
        assert!(setup.fetch().unwrap().join(TEMPLATE).exists());
    }
}

#[test]
fn a_passing_failure_is_outlasted() {
    for status in [0, 404, 408, 429, 500, 502, 503, 504] {
        let setup = Setup::new();
        setup.mock.state().mishaps =
            ["config.json", TEMPLATE, WEIGHTS].map(|file| (file, status, AT_ONCE)).into();
        assert!(setup.fetch().unwrap().join(TEMPLATE).exists(), "{status}");
        assert!(setup.mock.state().mishaps.is_empty());
    }
}

#[test]
fn a_busy_hub_is_given_the_time_that_it_asks_for() {
    let setup = Setup::new();
    setup.mock.state().mishaps = vec![(TEMPLATE, 429, "retry-after: 2\r\n")];
    let (result, notes) = with_notes(|| setup.fetch());
    assert!(result.is_ok() && notes.ends_with("again in 2 s"), "{notes}");

    let setup = Setup::new();
    setup.mock.state().mishaps = vec![(TEMPLATE, 429, "retry-after: 86400\r\n")];
    assert_says(setup.fetch(), "run again in 86400 s");
    setup.mock.state().refusal = Some((503, "Busy"));
    setup.mock.state().seen.clear();
    assert!(matches!(setup.fetch(), Err(Error::Busy { status: 503, .. })));
    assert_eq!(setup.mock.state().seen.len(), 6);
}

#[test]
fn nobody_waits_for_a_busy_hub_when_the_cache_will_do() {
    let setup = Setup::new();
    let snapshot = setup.fetch().unwrap();
    fs::remove_dir_all(setup.path(".no_exist")).unwrap();
    for name in [NAME.to_owned(), format!("{NAME}@main"), format!("{NAME}@{COMMIT}")] {
        setup.mock.state().mishaps = vec![("generation_config.json", 429, AT_ONCE); 2];
        assert_eq!(setup.fetch_with(&name, Want::Checkpoint, &[]).unwrap(), snapshot);
        assert_eq!(setup.mock.state().mishaps.len(), 1);
    }
}

#[test]
fn a_redirect_need_not_give_a_size() {
    let setup = Setup::new();
    setup.mock.state().omits = vec!["x-linked-size"];
    setup.mock.state().cut_after = Some(200_000);
    setup.assert_fetches_weights();
    assert_eq!(setup.mock.storage_offsets(), [0, 200_000]);
}

#[test]
fn a_blob_of_the_wrong_size_is_fetched_again() {
    for file in [WEIGHTS, TEMPLATE, "config.json"] {
        let setup = Setup::new();
        let path = setup.fetch().unwrap().join(file);
        let whole = fs::read(&path).unwrap();
        for damaged in [&whole[..whole.len() / 2], &[&whole[..], b" "].concat()] {
            fs::write(&path, damaged).unwrap();
            assert_says(setup.fetch_with(NAME, Want::Checkpoint, &[("HF_HUB_OFFLINE", "1")]), "damaged");
            setup.fetch().unwrap();
            assert!(fs::read(&path).unwrap() == whole, "{file}");
        }
    }
}

#[test]
fn a_cut_blob_that_python_downloaded_is_fetched_again() {
    let header = br#"{"a": {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}}"#;
    let sound = [&(header.len() as u64).to_le_bytes()[..], header, &[7; 4]].concat();
    for (file, whole) in [(WEIGHTS, &sound[..]), ("tokenizer.json", b"{\"a\": 1}\n"), (TEMPLATE, b"template")]
    {
        let setup = Setup::new();
        setup
            .mock
            .state()
            .files
            .extend([(WEIGHTS.into(), sound.clone()), ("tokenizer.json".into(), b"{\"a\": 1}\n".into())]);
        let path = setup.fetch().unwrap().join(file);
        fs::remove_dir_all(setup.home.path().join("hub/.locks")).unwrap();
        setup.mock.state().seen.clear();
        setup.fetch().unwrap();
        assert_eq!(setup.mock.state().seen.len(), 0);

        fs::write(&path, &whole[..whole.len() - 2]).unwrap();
        setup.fetch().unwrap();
        assert!(fs::read(&path).unwrap() == whole, "{file}");
    }
}

/// Errors name the link, and say to delete it.
#[test]
fn deleting_a_link_replaces_a_blob_with_wrong_bytes() {
    for (file, whole) in [(WEIGHTS, weights()), (TEMPLATE, b"template".to_vec())] {
        let setup = Setup::new();
        let path = setup.fetch().unwrap().join(file);
        fs::write(&path, vec![0; whole.len()]).unwrap();
        fs::remove_file(&path).unwrap();
        setup.fetch().unwrap();
        assert!(fs::read(&path).unwrap() == whole, "{file}");
    }
}

#[test]
fn no_message_holds_a_password() {
    let setup = Setup::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    setup.mock.state().refusal = Some((503, "Busy"));
    for endpoint in [setup.mock.endpoint.clone(), format!("http://{}", silent.local_addr().unwrap())] {
        for credentials in ["me:secret", "secret", "me:top@secret"] {
            let secret = endpoint.replace("//", &format!("//{credentials}@"));
            let variables =
                [("HF_ENDPOINT", secret.as_str()), ("HF_HUB_ETAG_TIMEOUT", "0.3"), ("HF_TOKEN", "secret")];
            let (result, notes) = with_notes(|| setup.fetch_with(NAME, Want::ConfigOnly, &variables));
            let error = result.unwrap_err();
            let said = format!("{error} {error:?} {notes}");
            assert!(said.contains(&endpoint) && !said.contains("secret"), "{said}");
        }
    }
}
