//! Writes the reference tables of the manual from the definitions that they describe.

use crate::encoding::HEADER_BITS;
use crate::field::HIGH_BIT;
use crate::format::MAX_SHIFT;
use crate::machine::{KEYS, Key, PRESETS};
use crate::op::{SPECS, SpecialFn};
use crate::table::Spec;
use crate::{FaultCode, Format, Machine};

const ISA_PAGE: &str = include_str!("isa.md");

/// The text of `docs/isa.md`.
pub fn isa_page() -> String {
    let constants = [
        ("{version}", crate::ISA_VERSION.to_string()),
        ("{instruction_bytes}", crate::INSTRUCTION_BYTES.to_string()),
        ("{registers}", crate::REGISTERS.to_string()),
        ("{arguments}", crate::ARGUMENTS.to_string()),
        ("{max_loop_depth}", crate::MAX_LOOP_DEPTH.to_string()),
        ("{max_count}", crate::MAX_COUNT.to_string()),
        ("{max_inputs}", crate::MAX_INPUTS.to_string()),
        ("{max_outstanding}", crate::MAX_OUTSTANDING.to_string()),
        ("{high_bit}", HIGH_BIT.to_string()),
        ("{max_shift}", MAX_SHIFT.to_string()),
        ("{formats}", formats()),
        ("{special_functions}", special_functions()),
        ("{faults}", faults()),
        ("{instructions}", SPECS.iter().map(instruction).collect::<Vec<_>>().join("\n")),
    ];
    constants.iter().fold(ISA_PAGE.to_owned(), |page, (slot, text)| page.replace(slot, text.trim_end()))
}

/// The table of keys and presets in `docs/machines.md`.
pub fn machine_keys() -> String {
    let presets: Vec<_> = PRESETS.iter().filter_map(|(name, _)| Machine::preset(name).ok()).collect();
    let heading = PRESETS.map(|(name, _)| format!("`{name}`")).join(" | ");
    let rows = KEYS.iter().map(|key| {
        let values: Vec<_> = presets.iter().map(|machine| (key.get)(machine).to_string()).collect();
        let Key { name, part, meaning, allowed, .. } = key;
        format!(
            "`{name}` | {part} | {} | {allowed} | {} | {}",
            meaning.trim(),
            key.default_value(),
            values.join(" | ")
        )
    });
    table(&format!("Key | Part | Meaning | Values | Default | {heading}"), rows)
}

fn table(heading: &str, rows: impl Iterator<Item = String>) -> String {
    let rule = vec!["---"; heading.split('|').count()].join(" | ");
    [heading.to_owned(), rule].into_iter().chain(rows).map(|row| format!("| {row} |\n")).collect()
}

fn formats() -> String {
    let rows = Format::ALL.iter().map(|format| {
        let bits = format.bits_per_weight();
        let levels = Vec::from_iter(format.levels().unwrap_or_default().iter().map(i8::to_string));
        format!("`{format}` | {} | {bits} | {}", format.block_bytes(), levels.join(", "))
    });
    table(
        "Format | Bytes of codes in a block | Bits per weight, without the row scale | Levels, by index",
        rows,
    )
}

fn special_functions() -> String {
    let rows = SpecialFn::ALL.iter().map(|function| {
        let bound = function.error_bound();
        let [absolute, relative, growth] = [bound.absolute, bound.relative, bound.growth]
            .map(|term| if term == 0.0 { "0".to_owned() } else { format!("{term:.1e}") });
        format!("`{}` | {absolute} | {relative} | {growth}", function.name())
    });
    table("Function | Absolute | Relative | Growth", rows)
}

fn faults() -> String {
    table("Code | Cause", FaultCode::ALL.iter().map(|&code| format!("{} | {code}", code as u8)))
}

fn instruction(spec: &Spec) -> String {
    let unit = spec.unit.map_or("sequencer", |unit| unit.name());
    let doc: String = spec.doc.iter().map(|line| format!("{}\n", line.trim())).collect();
    let mut text = format!(
        "### `{}`\n\nOpcode {:#04x}, {unit}, since version {}.\n{doc}",
        spec.mnemonic, spec.opcode, spec.since
    );
    let mut next_bit = HEADER_BITS;
    let rows = spec.fields.iter().map(|field| {
        next_bit += field.bits;
        let (low, high) = (next_bit - field.bits, next_bit - 1);
        let top = if field.has_high_bit { format!("{HIGH_BIT}, ") } else { String::new() };
        format!("`{}` | {} | {top}{high}:{low} | {}", field.name, field.kind, field.doc.concat().trim())
    });
    if !spec.fields.is_empty() {
        text += &format!("\n{}", table("Operand | Kind | Bits | Meaning", rows));
    }
    for field in spec.fields.iter().filter(|field| !field.choices.is_empty()) {
        let rows = field.choices.iter().enumerate().map(|(code, choice)| {
            format!("`.{}` | {code} | {} | {}", choice.name, choice.since, choice.meaning.trim())
        });
        text += &format!("\n{}", table(&format!("`{}` | Code | Since | Meaning", field.name), rows));
    }
    text
}
