//! The printer and the parser.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use millstream_graph::{Error, HIDDEN, Model, Role};

use crate::example;

/// With the example, every operator and statement.
const OTHERS: &str = r#"
model "odd \"one\"\n\u{7f}é" context=64
embedding "table"[10, 8]
bank @pair "{}"[4, 4] "b # c"[4, 4, of=[2, 4, 4], offset=16] role=mla layer=3
main {
  %x = input embedding
  %map = reshape %x : tokens[2, 4]
  %image = conv2d %map "kernel"[4, 8] size=[1, 2] window=[1, 2] stride=[1, 2] padding=[0, 1]
  %l = linear %image @pair
  %r = rope %l amplitude=1.0000001 frequencies=[1e-45,  # The least subnormal.
                                                3.4028235e38]
  %c = conv %x "taps"[3, 8, of=[8, 3], row_stride=1, col_stride=3, transform=neg_exp]
  %g = linear %c "gate"[2, 8]
  %d = delta_rule %r %r %l %g %g
  %s = state_space %d %r %r %g %g
  %both = concat %s %d
  %n = layer_norm %both epsilon=0.1
  %m = max %n -0.0
  %flat = reshape %m : [16]
  %top = choose %flat count=2 groups=4 kept=2
  %logits = head %top "out"[10, 16] soft_cap=30
}
draft {
  %h = input hidden
  %logits = head %h "out"[10, 16]
}
"#;

#[test]
fn what_is_left_out_is_inferred() {
    let model = Model::parse(example()).unwrap();
    assert_eq!((model.vocabulary(), model.hidden()), (100, 32));
    let banks = Vec::from_iter(model.banks.iter().map(|bank| (bank.role, bank.layer, bank.matrices.len())));
    let expert = (Role::RoutedExpert, Some(0), 4);
    assert_eq!(
        banks,
        [(Role::Attention, Some(0), 1), (Role::Gate, Some(0), 1), expert, expert, (Role::Head, None, 1)]
    );
    assert_eq!(model.banks[2].matrices[3].tensor, "experts.3.up");
    let text = model.to_string();
    for line in [
        r#"bank @2 "experts.{}.up"[64, 32, count=4] role=routed_experts layer=0"#,
        "  %4 = cache %3 window=128 : positions[2, 16]",
        "  %5 = attention %3 %4 %4 scale=0.25 : tokens[2, 16]",
        r#"    output "y" %4"#,
        "  %12 = head %11 @4 : wanted[100]",
    ] {
        assert!(text.lines().any(|printed| printed == line), "{line} is not in\n{text}");
    }

    let model = Model::parse(OTHERS).unwrap();
    assert_eq!(model.architecture, "odd \"one\"\n\u{7f}é");
    assert_eq!(model.main.output(HIDDEN), Some(model.main.head().unwrap().x));
    assert_eq!(model.banks.last().unwrap().role, Role::DraftHead);
}

#[test]
fn printing_and_parsing_are_inverses() {
    for text in [example(), OTHERS, "main {\n%x = input embedding : [3]\n}"] {
        let model = Model::parse(text).unwrap();
        // Unlike equality, this tells the two zeros apart.
        assert_eq!(format!("{:?}", Model::parse(&model.to_string()).unwrap()), format!("{model:?}"));
    }
}

#[test]
fn errors_name_the_line_and_what_was_expected() {
    for (from, to, line, words) in [
        ("main {", "mian {", 2, "`main` and `draft`, in that order, found `mian`"),
        ("input embedding", "input hidden", 2, "expected an input named `embedding`"),
        ("embedding : [32]", "embedding", 3, "needs its type"),
        ("layer 0", "layer first", 4, "expected a whole number, found `first`"),
        ("rms_norm %x", "norm %x", 5, "expected an operator (input, linear,"),
        ("rms_norm %x", "rms_norm %q", 5, "expected the name of an earlier value, found `%q`"),
        ("rms_norm %x", "rms_norm %x %x", 5, "expected nothing more"),
        ("rms_norm %x", "rms_norm %x eps=1", 5, "`eps` is repeated, or has no meaning here"),
        ("%n = ", "%x = ", 5, "expected a new name"),
        ("\"qkv\"[32, 32]", "@qkv", 6, "expected a declared bank"),
        ("\"qkv\"[32, 32]", "\"qkv[32, 32]", 6, "expected a closing quote"),
        ("\"qkv\"[32, 32]", "\"qkv\"[32, 32, offset=1]", 6, "leaves the tensor"),
        ("\"qkv\"[32, 32]", "\"qkv\"[32, 31]", 6, "the bank must match the input"),
        ("window=128", ": tokens[2, 16]", 8, "expected the axis `positions`"),
        ("%q %kv %kv", "%q %q %kv", 9, "must have the axis `positions`"),
        ("reshape %heads", "reshape %kv", 10, "must have the axis `tokens`"),
        (" count=2", "", 13, "expected `count=` and a whole number"),
        ("input x", "input embedding : [32]", 14, "none that this graph is given"),
        ("32, count=4", "32, count=3", 16, "for each expert"),
        ("32, count=4", "32, count=99999999999", 16, "too many matrices"),
        ("bias\"[4, 64]", "bias\"[64]", 17, "a row for each expert"),
        ("silu %biased", "softmax %biased", 18, "an expert cannot hold this operator"),
        ("[100, 32]\n", "[100, 32]\noutput logits %sum\n", 2, "`logits` must be a head"),
        ("[100, 32]\n}\n", "[100, 32]", 22, "expected a `}` for the `{` of line 2"),
    ] {
        assert!(example().contains(from), "{from}");
        let message = Model::parse(&example().replacen(from, to, 1)).unwrap_err().to_string();
        assert!(message.contains(&format!("line {line}: ")) && message.contains(words), "{to}: {message}");
    }
    for deep in ["main [".repeat(100_000), "main {".repeat(100_000)] {
        assert!(Model::parse(&deep).unwrap_err().to_string().contains("nest too deeply"));
    }
}

#[test]
fn mangled_text_is_refused_or_valid() {
    const ODD: [&str; 14] = [
        "",
        "0",
        "1",
        "4294967296",
        "18446744073709551615",
        "NaN",
        "\"",
        "\\",
        "[",
        "]",
        "{",
        "}",
        "\n",
        "é",
    ];
    let printed = [example(), OTHERS].map(|text| Model::parse(text).unwrap().to_string());
    let texts = [example(), OTHERS, &printed[0], &printed[1]];
    let mut accepted = 0;
    let mut problems = BTreeSet::new();
    for seed in 0..20_000 {
        let mut draws = 0;
        let mut below = |limit: usize| {
            draws += 1;
            BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, draws)) as usize % limit
        };
        // Words and numbers, each whole, and single symbols.
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_%@".contains(byte);
        let pieces = texts[seed % texts.len()].as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
        let mut pieces = Vec::from_iter(pieces.map(|piece| str::from_utf8(piece).unwrap()));
        for _ in 0..=below(2) {
            let at = below(pieces.len());
            pieces[at] = if below(2) == 0 { ODD[below(ODD.len())] } else { pieces[below(pieces.len())] };
        }
        match Model::parse(&pieces.concat()) {
            Ok(model) => {
                model.validate().unwrap();
                assert_eq!(Model::parse(&model.to_string()).unwrap(), model);
                accepted += 1;
            }
            Err(Error::Syntax { problem, .. }) => {
                problems.insert(problem.split(", found").next().unwrap().to_owned());
            }
            Err(other) => panic!("{other} names no line"),
        }
    }
    assert!(accepted > 500 && problems.len() > 60, "{accepted} accepted, {problems:?}");
}
