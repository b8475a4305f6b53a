//! A part's circuit before mapping, in a form that changes only when the part does.

use std::collections::HashMap;

use super::parts::is_part;

pub struct Circuit {
    pub module: String,
    /// RTLIL, without source positions, Yosys's own numbering or the parameters of other parts.
    pub text: String,
    /// The other parts that it instantiates, once for each instance.
    pub inner: Vec<String>,
}

impl Circuit {
    pub fn new(module: &str, rtlil: &str) -> Self {
        let lines = || rtlil.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let mut numbers = HashMap::new();
        for words in lines() {
            if let ["wire" | "cell", .., name] = words[..]
                && name.starts_with('$')
            {
                numbers.insert(name, format!("$n{}", numbers.len()));
            }
        }
        let (mut text, mut inner, mut in_box) = (String::new(), Vec::new(), false);
        for words in lines() {
            match words[..] {
                ["#" | "autoidx", ..] | ["attribute", "\\src" | "\\hdlname", ..] => continue,
                ["parameter", ..] if in_box => continue,
                ["module", _] => in_box = true,
                ["cell", kind, _] => {
                    in_box = kind.starts_with('\\');
                    inner.extend(kind.strip_prefix('\\').filter(|kind| is_part(kind)).map(String::from));
                }
                _ => {}
            }
            for word in words {
                text += numbers.get(word).map_or(word, String::as_str);
                text.push(' ');
            }
            text.push('\n');
        }
        Self { module: module.into(), text, inner }
    }
}

#[test]
fn only_a_change_of_the_circuit_changes_its_text() {
    let circuit = |id: u32, machine: u32, width: u32| {
        let rtlil = format!(
            "autoidx {id}\nattribute \\src \"a.sv:{id}\"\nmodule \\top\n wire ${id}y\n cell \\ms_core \\u\n \
             parameter \\M {machine}\n connect \\a ${id}y\n end\n cell $not ${id}\n parameter \\WIDTH {width}\n end\nend"
        );
        Circuit::new("top", &rtlil)
    };
    assert_eq!(circuit(1, 1, 1).text, circuit(7, 2, 1).text);
    assert_ne!(circuit(1, 1, 1).text, circuit(1, 1, 2).text);
    assert_eq!(circuit(1, 1, 1).inner, ["ms_core"]);
}
