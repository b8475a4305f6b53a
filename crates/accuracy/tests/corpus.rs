//! Which tokens of a text reach the model, and which positions count.

use std::path::Path;

use millstream_accuracy::{Corpus, Encoder, Text, Window, Windows};
use millstream_tokenizer::{TextFiles, Tokenizer};
use serde_json::{Value, json};

const WINDOWS: Windows = Windows { length: 128, positions: 1, from_start: true, assistant_only: false };

/// The tiny Llama's tokenizer, with its own chat template or another.
fn encoder(template: Option<&str>) -> (Encoder, Tokenizer) {
    let own = TextFiles::read(Path::new("../../tests/models/llama")).unwrap();
    let other = template.map(|template| ("chat_template.jinja", template.as_bytes()));
    let files = TextFiles::from_blobs(own.iter().chain(other)).unwrap();
    (Encoder::new(files.clone()).unwrap(), Tokenizer::new(&files).unwrap())
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

fn conversation() -> String {
    let turns = [
        ("system", "Be brief."),
        ("user", "Who came?"),
        ("assistant", "Nobody."),
        ("user", "Why?"),
        ("assistant", "It was late."),
    ];
    lines([json!({"messages": turns.map(|(role, content)| json!({"role": role, "content": content}))})])
}

fn read(text: &str, encoder: &Encoder, windows: Windows) -> Result<Vec<Window>, String> {
    let corpus = Corpus::read(&[Text::new("text", text)], encoder, windows);
    Ok(corpus.map_err(|error| error.to_string())?.windows().cloned().collect())
}

/// Every window that can be scored.
fn all(text: &str, encoder: &Encoder, windows: Windows) -> Vec<Window> {
    let reads = (1..).map_while(|positions| read(text, encoder, Windows { positions, ..windows }).ok());
    let exact = reads.zip(1..).map(|(windows, positions)| {
        assert_eq!(windows.iter().map(Window::count).sum::<usize>(), positions);
        windows
    });
    exact.last().unwrap()
}

#[test]
fn the_assistants_tokens_are_those_that_transformers_marks() {
    let windows = all(&conversation(), &encoder(None).0, Windows { assistant_only: true, ..WINDOWS });
    // By `return_assistant_tokens_mask`, with `generation` blocks around each reply and its `<|im_end|>`.
    let marked =
        (35..43).zip([52, 85, 72, 85, 74, 95, 20, 2]).chain((61..68).zip([47, 90, 309, 296, 483, 20, 2]));
    let [window] = &windows[..] else { panic!("{windows:?}") };
    assert!(window.positions().map(|position| (position + 1, window.ids[position + 1])).eq(marked));
}

#[test]
fn replies_are_found_in_templates_that_rewrite_turns_or_lack_special_tokens() {
    let turns = "{% for m in messages %}<|im_start|>{{ m.role }}\n";
    let end = "{{ m.content }}<|im_end|> {% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n";
    for (template, documents, expected) in [
        // Only the last reply keeps its reasoning.
        (
            format!("{turns}{{% if loop.last and m.role == 'assistant' %}}(Hm) {{% endif %}}{end}{{% endif %}}"),
            2,
            ["(Hm) Nobody.<|im_end|>", "(Hm) It was late.<|im_end|>"],
        ),
        // A finished conversation is closed.
        (format!("{turns}{end}{{% else %}}<|endoftext|>{{% endif %}}"), 1, ["Nobody.<|im_end|>", "It was late.<|im_end|>"]),
        (
            "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ 'assistant:' if add_generation_prompt }}".into(),
            1,
            [" Nobody.", " It was late."],
        ),
    ] {
        let (encoder, tokenizer) = encoder(Some(&template));
        let windows = all(&conversation(), &encoder, Windows { assistant_only: true, ..WINDOWS });
        let replies = windows.iter().flat_map(|window| {
            window.scored.iter().map(|run| tokenizer.decode(&window.ids[run.start + 1..=run.end], false))
        });
        assert_eq!((windows.len(), Vec::from_iter(replies)), (documents, expected.map(String::from).into()));
    }
}

#[test]
fn no_window_crosses_documents_and_a_short_one_is_scored() {
    let (encoder, tokenizer) = encoder(None);
    let texts = ["It was late.".to_owned(), "1234567890".repeat(4)];
    let [short, long] = texts.each_ref().map(|text| tokenizer.encode(text, false).unwrap());
    assert_eq!((short.len(), long.len()), (6, 40));
    let records = lines(texts.map(|text| json!({"text": text})));
    let expected = [(3, &short[..]), (8, &long[..16]), (8, &long[16..32]), (8, &long[24..])];
    let expected = expected.map(|(first, ids)| Window::scored_from(first, ids.to_vec()));
    for from_start in [true, false] {
        assert_eq!(all(&records, &encoder, Windows { length: 16, from_start, ..WINDOWS }), expected);
    }
    // The last window scores nothing twice.
    let windows = all(&records, &encoder, Windows { length: 18, ..WINDOWS });
    assert_eq!(windows[3], Window::scored_from(14, long[22..].to_vec()));
    let refusal = read(&records, &encoder, Windows { length: 16, positions: 28, ..WINDOWS }).unwrap_err();
    assert!(refusal.contains("have 27 positions"), "{refusal}");
    for text in [&records, "It was late."] {
        let refusal = read(text, &encoder, Windows { assistant_only: true, ..WINDOWS }).unwrap_err();
        assert!(refusal.contains("this text has none"), "{refusal}");
    }
}

#[test]
fn calibration_shares_its_budget_and_carries_the_mask() {
    let (encoder, _) = encoder(None);
    let digits = |count: usize| "1234567890".repeat(count / 10);
    let (long, short, records) = (digits(900), digits(40), lines(vec![json!({"text": digits(10)}); 90]));
    let texts = [Text::new("long", &long), Text::new("short", &short), Text::new("records", &records)];
    let corpus = Corpus::sample(&texts, &encoder, 20, 12, false).unwrap();
    let shares = corpus.sources.iter().map(|source| (source.windows.len(), source.positions()));
    assert_eq!(Vec::from_iter(shares), [(5, 100), (2, 40), (10, 100)]);

    let chats = conversation();
    let corpus = Corpus::sample(&[Text::new("chats", &chats)], &encoder, 50, 12, true).unwrap();
    assert!(corpus.windows().flat_map(|window| window.scored.clone()).eq([34..42, 10..17]));
}
