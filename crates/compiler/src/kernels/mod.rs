//! Expands each kernel to instructions, at the addresses that it is given.

mod attention;
mod cache;
mod chunked;
mod conv;
mod conv2d;
mod elementwise;
mod experts;
mod head;
mod layout;
mod mix;
mod norm;
mod product;
mod recurrence;
mod rope;
mod routing;
mod site;
mod stepwise;
mod tensor;
mod transfer;

pub(crate) use attention::attention_plans;
pub(crate) use cache::{ATTENTION_BLOCK, CacheRows, HADAMARD_FORMAT};
pub(crate) use chunked::CHUNKED_ROWS;
pub(crate) use experts::{Slabs, experts_scratch};
pub(crate) use head::head_part;
pub(crate) use site::{Site, Slots, Tile};
pub(crate) use tensor::{Positions, Tokens};

use self::recurrence::Stream;
use crate::build::Builder;
use crate::ir::{Kernel, Method};

/// Emits one operation. Its registers and temporaries are free afterwards.
pub(crate) fn expand(b: &mut Builder, site: &Site) {
    let x = || site.input(0).tensor();
    let result = || site.output(0).tensor();
    let second = || site.input(1).tensor();
    b.scope(|b| match &site.op.kernel {
        Kernel::Input { stride } => transfer::input(b, site, *stride),
        Kernel::Output => transfer::output(b, site),
        Kernel::Param { stride } => transfer::param(b, site, *stride),
        Kernel::Weights { format, inputs, outputs } => transfer::weights(b, site, *format, *inputs, *outputs),
        Kernel::Spill => transfer::spill(b, site.output(0), site.input(0), site.tile),
        Kernel::Reload => transfer::reload(b, site.output(0), site.input(0), site.tile),
        Kernel::ByPosition => transfer::by_position(b, site),
        Kernel::Rope => rope::rope(b, result(), x(), second()),
        Kernel::Reshape => layout::reshape(b, result(), x()),
        Kernel::Concat => layout::concat(b, result(), x(), second()),
        Kernel::Slice => layout::slice(b, result(), x(), site.op.piece.first),
        Kernel::Place => layout::place(b, result(), x(), site.op.piece.first),
        Kernel::Unary(function) => elementwise::unary(b, *function, result(), x()),
        Kernel::Binary(function, by) => elementwise::binary(b, site, *function, *by),
        Kernel::MulAdd(by, plus) => elementwise::mul_add(b, site, *by, *plus),
        Kernel::RmsNorm { epsilon } => norm::rms_norm(b, result(), x(), epsilon.get()),
        Kernel::LayerNorm { epsilon } => norm::layer_norm(b, result(), x(), epsilon.get()),
        Kernel::Softmax => norm::softmax(b, result(), x()),
        Kernel::Mix { epsilon } => mix::mix(b, site, epsilon.get()),
        Kernel::Quantize => product::quantize(b, site),
        Kernel::Step => product::step(b, site),
        Kernel::Round => product::round(b, site),
        Kernel::MatMul { format } => product::matmul(b, site, *format),
        Kernel::QuantizeBytes(format) => cache::quantize_bytes(b, *format, site.output(0).quantized(), x()),
        Kernel::Hadamard => cache::hadamard(b, result(), x(), site.symbols[0]),
        Kernel::Append(cache) => cache::append(b, site, *cache),
        Kernel::Queries { scale, group } => attention::queries(b, site, scale.get(), *group),
        Kernel::Attention(kernel) => attention::attention(b, site, kernel),
        Kernel::LoadHistory { stride } => conv::load_history(b, site, *stride),
        Kernel::Conv => conv::conv(b, site),
        Kernel::StoreHistory { stride } => conv::store_history(b, site, *stride),
        Kernel::LoadState(kernel) => recurrence::load_state(b, site, *kernel),
        Kernel::StoreState(kernel) => recurrence::store_state(b, site, *kernel),
        Kernel::Recurrence(kernel) => {
            let stream = Stream::at(site, *kernel);
            match kernel.method {
                Method::Streamed => stepwise::streamed(b, &stream),
                Method::Resident => stepwise::resident(b, &stream, site.output(1).fixed()),
                Method::Chunked => chunked::chunked(b, &stream),
            }
        }
        Kernel::Choose { count, groups } => routing::choose(b, result(), x(), *count, *groups),
        Kernel::Weigh { normalise, scale } => {
            routing::weigh(b, result(), x(), second(), *normalise, scale.get());
        }
        Kernel::Experts(expert) => experts::on_chip(b, site, expert, expand),
        Kernel::SpilledExperts(expert, plan) => experts::spilled(b, site, expert, *plan, expand),
        Kernel::Conv2d(kernel) => conv2d::conv2d(b, site, kernel),
        Kernel::Head(kernel) => head::head(b, site, kernel),
    });
}
