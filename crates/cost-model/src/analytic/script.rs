//! An execution as a flat list, in which each long loop has only a few of its turns.

use millstream_isa::{Op, Unit};

use super::form::{Form, Node};

/// Of a loop that is sampled, the turns that fill its pipelines, those that give its rate, and those that end it. The
/// fetch runs many turns ahead, and must have settled, and not yet have left the loop, in those that are measured.
const SAMPLED_TURNS: [u64; 3] = [16, 4, 10];
/// The same for a loop over experts, whose runs of like turns are many and short.
const STEERED_TURNS: [u64; 3] = [2, 2, 1];
/// A loop without products can run beside the products before it, which sampling would not see. So up to so many of
/// its turns are all taken.
const MOST_TURNS_BESIDE: u64 = 64;

#[derive(Clone, Copy)]
pub(super) enum Item {
    Issue(u32),
    /// A loop goes round.
    Turn,
    /// So many more turns of the last `length` items, which use the vector unit alone and so simply add up.
    VectorTurns {
        length: u32,
        turns: u32,
    },
    /// The sequencer waits for the vector unit's queue to have room.
    Room,
    Measure,
    /// What has run since the matching `Measure` is repeated so many times.
    Repeat(f32),
}

fn has(nodes: &[Node], forms: &[Form], is_wanted: fn(&Op) -> bool) -> bool {
    nodes.iter().any(|node| match node {
        Node::Issue(form) => is_wanted(&forms[*form as usize].op),
        Node::Turns(_, body) => has(body, forms, is_wanted),
    })
}

fn adds_up(nodes: &[Node], forms: &[Form]) -> bool {
    nodes.iter().all(|node| match node {
        Node::Issue(form) => {
            let form = &forms[*form as usize];
            form.op.unit().map_or(form.waits.iter().next().is_none(), |unit| unit == Unit::Vector)
        }
        Node::Turns(..) => false,
    })
}

pub(super) fn write(nodes: &[Node], forms: &[Form], script: &mut Vec<Item>) {
    for node in nodes {
        let (turns, body) = match node {
            Node::Issue(form) => {
                script.push(Item::Issue(*form));
                continue;
            }
            Node::Turns(turns, body) => (*turns, body),
        };
        let take = |turns: u64, script: &mut Vec<Item>| {
            for _ in 0..turns {
                write(body, forms, script);
                script.push(Item::Turn);
            }
        };
        let [filling, measured, ending] =
            if has(body, forms, |op| matches!(op, Op::Read(_))) { STEERED_TURNS } else { SAMPLED_TURNS };
        let sampled = filling + measured + ending;
        if turns > 2 && adds_up(body, forms) {
            take(1, script);
            script.extend([
                Item::VectorTurns { length: body.len() as u32 + 1, turns: turns as u32 - 1 },
                Item::Room,
            ]);
        } else if turns <= sampled
            || turns <= MOST_TURNS_BESIDE && !has(body, forms, |op| matches!(op, Op::MatMul(_)))
        {
            take(turns, script);
        } else {
            take(filling, script);
            script.push(Item::Measure);
            take(measured, script);
            script.push(Item::Repeat((turns - sampled) as f32 / measured as f32));
            take(ending, script);
        }
    }
}
