use millstream_tokenizer::{ChatTemplate, Error, Message};
use serde_json::json;

use crate::{assert_says, blobs};

fn render_files(files: &[(&str, &str)]) -> Result<String, Error> {
    let messages = [Message::new("assistant", " Be brief. "), Message::new("user", "<a>b</a>é")];
    ChatTemplate::new(&blobs(files))?.render(&messages, true)
}

fn render(source: &str) -> Result<String, Error> {
    let config =
        r#"{"bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": null, "add_bos_token": true}"#;
    render_files(&[("chat_template.jinja", source), ("tokenizer_config.json", config)])
}

#[test]
fn templates_render_as_in_transformers() {
    for (source, expected) in [
        ("  {% if add_generation_prompt %}\r\n a\r\n  {% endif %}\r\nb\r\n", " a\nb"),
        ("{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ tools is none }}", "<s></s>True"),
        (
            "{% for n in range(9) %}{% if n == 1 %}{% continue %}{% elif n == 3 %}{% break %}{% endif %}{{ n }}{% endfor %}",
            "02",
        ),
        ("a {%- generation %}\nb{% endgeneration -%} c generation %}", "abc generation %}"),
        (
            "{{ messages[0].content.strip() }}{{ messages[1].content.split('</a>')[-1].upper() }}",
            "Be brief.É",
        ),
        (
            "{% set s = namespace(all=[]) %}{% for m in messages[::-1] %}{% set s.all = s.all + [m.role] %}{% endfor %}{{ s.all | join('>') }}",
            "user>assistant",
        ),
        (
            "{% macro tag(m, end='.') %}{{ m.get('name', m.role) ~ end }}{% endmacro %}{{ tag(messages[1]) }}",
            "user.",
        ),
        (
            "{% for n in [1, [2, [3]]] recursive %}{{ n if n is number else '(' ~ loop(n) ~ ')' }}{% endfor %}",
            "1(2(3))",
        ),
        ("{{ '{}={:>3}'.format('a', 1) }} {{ '%s=%02d' | format('a', 1) }}", "a=  1 a=01"),
        ("{{ tools is iterable }} {{ 'a' is sequence }} {{ 1 is sequence }}", "False True False"),
        ("{{ messages[1] | tojson }}", r#"{"role": "user", "content": "<a>b</a>é"}"#),
        (
            "{{ [1.0, 0.00001, 1e16, none, true, 'é\\n😀'] | tojson(ensure_ascii=true) }}",
            r#"[1.0, 1e-05, 1e+16, null, true, "\u00e9\n\ud83d\ude00"]"#,
        ),
        (
            "{{ {'b': [1], 'a': {}} | tojson(indent=1, sort_keys=true) }}",
            "{\n \"a\": {},\n \"b\": [\n  1\n ]\n}",
        ),
        ("{{ {1: [2, 3]} | tojson(separators=(',', ':')) }}", r#"{"1":[2,3]}"#),
        ("{{ strftime_now('%Y') | int > 2000 }} {{ strftime_now('%d %b') | length }}", "True 6"),
    ] {
        assert_eq!(render(source).unwrap(), expected, "{source}");
    }
}

/// The results are those of transformers 5.27.1.
#[test]
fn floats_methods_and_filters_are_pythons() {
    for (source, expected) in [
        ("{{ 0.00001 }}", "1e-05"),
        (
            "{{ [1e16, 1e15, 0.0001, -1.5e-7, 1.0, (1e-5,), {'a': 1e22, 1: none}, \"it's\", 'é\\n'] }}",
            "[1e+16, 1000000000000000.0, 0.0001, -1.5e-07, 1.0, (1e-05,), {'a': 1e+22, 1: None}, \"it's\", 'é\\n']",
        ),
        ("{{ 'x' ~ 0.00001 ~ [1e-5] ~ 1/100000 ~ none ~ true }}", "x1e-05[1e-05]1e-05NoneTrue"),
        ("{{ [0.00001]|map('string')|join }}", "1e-05"),
        ("{{ [{'a':0.00001}]|join(',', attribute='a') }}", "1e-05"),
        ("{{ '%s and %d%% %5.2f %s' % ('a', 3, 2.5, [1e-5]) }}", "a and 3%  2.50 [1e-05]"),
        ("{{ '%(a)s' % {'a': 1} }}", "1"),
        ("{{ '%r' % 'a' }}", "'a'"),
        ("{{ 7 % 3 ~ -7 % 3 ~ 7.5 % 2 }}", "121.5"),
        ("{{ '{} {:.2f} {a}'.format(1e-5, 2, a=1e16) }}", "1e-05 2.00 1e+16"),
        ("{{ ' a b  c '.rsplit() }}", "['a', 'b', 'c']"),
        ("{{ ' a b  c '.split(maxsplit=1) }}", "['a', 'b  c ']"),
        ("{{ 'a,b,,c'.rsplit(',', 2) }}", "['a,b', '', 'c']"),
        (
            "{{ 'a=b=c'.partition('=') ~ 'a=b=c'.rpartition('=') ~ 'a'.partition('x') ~ 'a'.rpartition('x') }}",
            "('a', '=', 'b=c')('a=b', '=', 'c')('a', '', '')('', '', 'a')",
        ),
        ("{{ 'abc'.removeprefix('a').removesuffix('c').removeprefix('x') }}", "b"),
        (
            "{{ 'éabab'.index('b') ~ 'éabab'.rindex('b') ~ 'éabab'.find('b', 3) ~ 'éabab'.rfind('a', 0, -2) ~ 'a'.find('', 5) ~ [4,5].index(5) }}",
            "2441-11",
        ),
        (
            "{{ 'abab'.count('a', 1) ~ 'abc'.startswith('b', 1) ~ 'abc'.endswith(('x','b'), 0, 2) }}",
            "1TrueTrue",
        ),
        (
            "{{ '-5'.zfill(4) ~ 'ab'.center(5, '*') ~ 'a'.center(4) ~ 'a'.ljust(3, '.') ~ 'a'.rjust(3) ~ 'a'|center(5) }}",
            "-005**ab* a  a..  a  a  ",
        ),
        ("{{ 'aB'.swapcase() ~ 'Straße'.casefold() ~ '12'.isdecimal() }}", "AbstrasseTrue"),
        (
            "{{ 'a\\r\\nb\\rc\\n\\nd'.splitlines() ~ 'a\\r\\nb'.splitlines(true) }}",
            "['a', 'b', 'c', '', 'd']['a\\r\\n', 'b']",
        ),
        ("{{ 'a\\tb'.expandtabs(4) }}", "a   b"),
        (
            "{{ 'foo bar baz qux'|truncate(9) ~ 'foo bar baz qux'|truncate(9, true, '..', 0) }}",
            "foo...foo bar..",
        ),
        ("{{ 'a b c'|wordcount ~ '<b>x</b>'|striptags ~ 1000000|filesizeformat }}", "3x1.0 MB"),
        ("{{ 'a b/é'|urlencode }}", "a%20b/%C3%A9"),
        ("{% set j = joiner(', ') %}{% for i in [1,2] %}{{ j() }}{{ i }}{% endfor %}", "1, 2"),
        ("{% set c = cycler('a', 'b') %}{{ c.next() }}{{ c.next() }}", "ab"),
        (
            "{{ 'a\\nb\\n\\nc'|indent(2) ~ 'a\\nb'|indent(2, true) ~ 'a\\nb'|indent('> ') }}",
            "a\n  b\n\n  c  a\n  ba\n> b",
        ),
        ("{{ '<a>\"\\'/'|e }}", "&lt;a&gt;&#34;&#39;/"),
        ("{{ dict(a=1) ~ dict([('a',1)])  }}", "{'a': 1}{'a': 1}"),
        ("{{ 'a'|default('b', true) ~ ''|d('b', boolean=true) }}", "ab"),
        ("{{ '\\x1f a\\x1c'.strip() }}", "a"),
        ("{{ 'x' | int ~ '3.7' | int ~ 'x' | float }}", "030.0"),
    ] {
        assert_eq!(render(source).unwrap(), expected, "{source}");
    }
    assert_says(render("{{ 'a'.index('b') }}"), "not found");
}

#[test]
fn a_large_table_is_no_long_chain() {
    let pairs = Vec::from_iter((0..3000).map(|number| format!("'code-{number}': ['Language', {number}]")));
    let source = format!("{{% set names = {{{}}} %}}{{{{ names['code-2999'][1] }}}}", pairs.join(", "));
    assert_eq!(render(&source).unwrap(), "2999");
    let chain = |inner: &str| format!("[0, {inner}{}]", " + x".repeat(600));
    assert_says(render(&format!("{{{{ {} }}}}", chain(&chain("x")))), "words and symbols");
}

#[test]
fn the_first_file_with_a_template_wins() {
    let files = [
        ("chat_template.jinja", "0"),
        ("tokenizer_config.json", r#"{"chat_template": "1"}"#),
        ("chat_template.json", r#"{"chat_template": "2"}"#),
    ];
    for first in 0..files.len() {
        assert_eq!(render_files(&files[first..]).unwrap(), first.to_string());
    }
}

#[test]
fn tools_choose_among_named_templates() {
    let named =
        json!([{"name": "tool_use", "template": "{{ tools[0] }}"}, {"name": "default", "template": "plain"}]);
    let config = json!({ "chat_template": named }).to_string();
    let template = ChatTemplate::new(&blobs(&[("tokenizer_config.json", &config)])).unwrap();
    assert_eq!(template.render(&[], true).unwrap(), "plain");
    assert_eq!(
        template.render_with(&[], true, json!({"tools": ["saw"]}).as_object().unwrap()).unwrap(),
        "saw"
    );
    assert_says(
        render_files(&[("tokenizer_config.json", &config.replace("default", "other"))]),
        "named \"default\"",
    );
}

#[test]
fn faults_are_explained() {
    let raised = render("{% macro no() %}{{ raise_exception('Take turns') }}{% endmacro %}{{ no() }}");
    assert!(matches!(raised, Err(Error::Refused { reason }) if reason == "Take turns"));
    assert_says(render("a\n{% if %}"), "chat_template.jinja:2");
    assert_says(render("a\n\n{{ 1 + 'a' }}"), "chat_template.jinja:3");
    assert_says(render("{{ strftime_now('%Y' * 9999) }}"), "over 4096 bytes");
    assert_says(render(" \n"), "the `raw` option");
    assert_says(render(&"a".repeat(300 << 10)), "256 KiB");
}

#[test]
fn runaway_templates_are_stopped() {
    let repeat = |step: &str| {
        format!(
            "{{% set s = namespace(x=['ab'], t='ab') %}}{{% for _ in range(99999) %}}{step}{{% endfor %}}{{{{ s }}}}"
        )
    };
    let big = |expression: &str| format!("{{% set big = 'a' * 4000000 %}}{{{{ {expression} }}}}");
    for (source, words) in [
        (repeat("{% for _ in range(99999) %}{% endfor %}"), "too much work"),
        (repeat("{{ 'a' * 1000000 }}"), "too much work"),
        (repeat("{{ 'a' * 100 }}"), "8 MiB"),
        (repeat("{% set s.t = s.t ~ s.t %}"), "8 MiB"),
        (repeat("{% set s.x = s.x + s.x %}"), "8 MiB"),
        (repeat("{% set s.x = [s.x, s.x] %}"), "8 MiB"),
        (repeat("{% set s.x = dict(a=s.x) %}"), "64 deep"),
        (repeat("{% set s.x = s %}"), "cannot be stored"),
        (repeat("{% set s.x = loop %}"), "cannot be stored"),
        (repeat("{{ 1 | tojson(indent=8000000) }}"), "too much work"),
        (repeat("{% set s.x = cycler(s.x) %}"), "cannot be stored"),
        (big("'%s' * 99999 % big"), "8 MiB"),
        (big("'a'.center(99999999999)"), "8 MiB"),
        (big("big | replace('a', ' ') | indent(big, true) | indent(big, true)"), "8 MiB"),
        (big("[big] * 99999"), "8 MiB"),
        (big("('%(a)s' * 99999) | format({'a': big})"), "8 MiB"),
        (big("('{0}' * 99999).format(big)"), "8 MiB"),
        (big("'{:>99999999999}'.format(1)"), "8 MiB"),
        (big("big.replace('a', big)"), "too much work"),
        (big("big | replace('a', big)"), "too much work"),
        (big("range(99999) | join(big)"), "too much work"),
        (big("[[1]] | tojson(indent=99999999999)"), "8 MiB"),
        (big("range(99999) | tojson(indent=9999)"), "8 MiB"),
        (big(&["1"; 50_000].join("+")), "words and symbols"),
        (big(&format!("{}1{}", "(".repeat(900), ")".repeat(900))), "recursion"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".into(), "recursion"),
        ("{% for n in [1] recursive %}{{ loop([1]) }}{% endfor %}".into(), "recursion"),
    ] {
        assert_says(render(&source), words);
    }
}

#[test]
fn a_long_conversation_is_within_the_limits() {
    let files = millstream_tokenizer::TextFiles::read(&crate::fixture("llama")).unwrap();
    let messages = vec![Message::new("user", "word ".repeat(200)); 5000];
    assert!(ChatTemplate::new(&files).unwrap().render(&messages, true).unwrap().len() > 5_000_000);
}

#[test]
fn no_message_and_no_variable_is_passed_over() {
    let render = |source: &str, role: &'static str, variables: serde_json::Value| {
        let source = format!("{{% for m in messages %}}{source}{{% endfor %}}");
        let template = ChatTemplate::new(&blobs(&[("chat_template.jinja", &source)]))?;
        template.render_with(&[Message::new(role, "Be brief")], true, variables.as_object().unwrap())
    };
    let only = |role: &str| {
        format!("{{% if m.role == '{role}' and not shy %}}{{{{ m.role }}}}: {{{{ m.content }}}}{{% endif %}}")
    };
    assert_eq!(render(&only("system"), "developer", json!({})).unwrap(), "system: Be brief");
    assert_eq!(render(&only("developer"), "developer", json!({})).unwrap(), "developer: Be brief");
    assert_eq!(render("{{ m.role }}: {{ m.content }}", "tool", json!({})).unwrap(), "tool: Be brief");
    for role in ["system", "developer", "tool"] {
        assert_says(render(&only("user"), role, json!({})), "which the chat template leaves out");
    }
    assert_eq!(render(&only("user"), "user", json!({"shy": true})).unwrap(), "");
    for name in ["sh", "messages"] {
        assert_says(render(&only("user"), "user", json!({name: true})), "has no variable");
    }
}
