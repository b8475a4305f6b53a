//! A sequence of tokens on a device: what has been fed, and how to go on from any prefix of it.

use std::ops::ControlFlow;
use std::sync::Arc;

use millstream_image::{Buffer, Call, Image, Manifest, ProgramKind, Routes, Slot};
use millstream_io::Failure;
use millstream_isa::Device;

use crate::{Context, ContextBound, Error, Result};

/// Any two conversations share a template's first few tokens, which are not worth a snapshot.
const SHORTEST_COMMON_PREFIX: usize = 16;
const ZEROED_AT_ONCE: usize = 1 << 20;

type Watcher<'a> = &'a mut dyn FnMut(usize) -> ControlFlow<()>;

/// Looks for the fault behind suspect logits, by running a session's tokens again.
pub type Inspector = Box<dyn Fn(&Session) -> std::result::Result<(), Box<dyn Failure>> + Send>;

/// A point that the session can return to, whatever has been fed since.
struct Snapshot {
    length: usize,
    furthest: usize,
    /// Copies of the caches that overwrite themselves. Recurrent state stays on the device, in its own slot.
    rings: Vec<Vec<u8>>,
}

/// A model on a device.
pub struct Session {
    image: Arc<Image>,
    device: Box<dyn Device>,
    tokens: Vec<u32>,
    context: Context,
    /// The most tokens in a call, whatever the programs take.
    chunk_limit: usize,
    uses_prompt_program: bool,
    /// Holds the recurrent state after `tokens`.
    slot: Slot,
    /// One past the furthest position that the rings have been written to.
    furthest: usize,
    snapshot: Option<Snapshot>,
    /// What the last prompt expected the next to share.
    shared_prefix: usize,
    drafting: bool,
    /// How many of the last tokens have hidden rows on the device that the draft network has not seen.
    undrafted: usize,
    computed: u64,
    /// Where the last call left its logits.
    last_logits: Buffer,
    inspector: Option<Inspector>,
    /// Whether the inspector has seen equal logits, and found no fault.
    allows_flat_logits: bool,
    bytes: Vec<u8>,
    floats: Vec<f32>,
}

impl Session {
    /// The device's DRAM must hold the image, with zeros after it.
    pub fn new(image: Arc<Image>, device: Box<dyn Device>) -> Self {
        let manifest = image.manifest();
        let context = Context::of(manifest, ContextBound::Option);
        Self {
            last_logits: manifest.programs[0].logits,
            inspector: None,
            allows_flat_logits: false,
            image,
            device,
            tokens: Vec::new(),
            context,
            chunk_limit: usize::MAX,
            uses_prompt_program: true,
            slot: Slot::EMPTY,
            furthest: 0,
            snapshot: None,
            shared_prefix: 0,
            drafting: false,
            undrafted: 0,
            computed: 0,
            bytes: Vec::new(),
            floats: Vec::new(),
        }
    }

    /// The model.
    pub fn image(&self) -> &Arc<Image> {
        &self.image
    }

    fn manifest(&self) -> &Manifest {
        self.image.manifest()
    }

    /// The tokens that the device's caches and state stand for.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The most tokens that the session can hold.
    pub fn context(&self) -> usize {
        self.context.positions
    }

    /// The same, with what bounds it.
    pub fn room(&self) -> Context {
        self.context
    }

    /// The most tokens that can be [scored](Self::score) at once. Longer runs of a prompt may go in longer calls.
    pub fn chunk(&self) -> usize {
        self.manifest().prefill_rows().min(self.chunk_limit)
    }

    /// How many of so many tokens the next call of [`Self::feed`] takes, and in which program.
    pub fn next_chunk(&self, tokens: usize) -> (ProgramKind, usize) {
        let tokens = tokens.min(self.chunk_limit);
        match self.uses_prompt_program && !self.drafting {
            true => self.manifest().next_chunk(tokens),
            false => self.manifest().next_scored_chunk(tokens),
        }
    }

    /// How many tokens the main network has been run on, those run again and wrong guesses included.
    pub fn computed(&self) -> u64 {
        self.computed
    }

    /// Keeps to this context, as far as the image has room for it.
    pub fn set_context(&mut self, context: Context) {
        self.context = Context { positions: context.positions.min(self.manifest().context), ..context };
    }

    /// From now on, [logits](Self::logits) that are not finite are an error, as are equal ones that this finds a fault in.
    pub fn inspect_with(&mut self, inspector: Inspector) {
        self.inspector = Some(inspector);
    }

    /// Whether the draft network is kept in step with the tokens.
    pub fn is_drafting(&self) -> bool {
        self.drafting
    }

    /// Lowers the chunk size. Chunks of one token use the decode program.
    pub fn limit_chunk(&mut self, most: usize) {
        self.chunk_limit = self.chunk_limit.min(most.max(1));
    }

    /// From now on, even a long prompt goes through prefill.
    pub fn keep_to_prefill(&mut self) {
        self.uses_prompt_program = false;
    }

    /// From now on, keeps the model's draft network in step with the tokens. Returns whether it has one.
    pub fn enable_drafting(&mut self) -> bool {
        self.drafting = self.manifest().program(ProgramKind::Draft).is_some();
        self.drafting
    }

    /// Forgets every token.
    pub fn reset(&mut self) {
        self.tokens.clear();
        (self.slot, self.furthest, self.snapshot, self.undrafted) = (Slot::EMPTY, 0, None, 0);
    }

    /// Forgets every token, and stands at `position` without running anything, as if earlier tokens had left zeros
    /// in the caches. The zeros are really written, so what follows takes its true time; its logits mean nothing.
    pub fn skip_to(&mut self, position: usize) -> Result {
        self.check_room(position)?;
        self.reset();
        if position == 0 {
            return Ok(());
        }
        let dram = self.manifest().dram;
        let zeros = vec![0; ZEROED_AT_ONCE];
        for address in (dram.read_only_bytes..dram.total_bytes).step_by(zeros.len()) {
            millstream_io::check_cancelled()?;
            let bytes = (dram.total_bytes - address).min(zeros.len() as u64);
            self.device.write(address, &zeros[..bytes as usize])?;
        }
        self.tokens.resize(position, 0);
        self.furthest = position;
        Ok(())
    }

    /// Refuses a length that the context cannot hold.
    pub fn check_room(&self, needed: usize) -> Result {
        self.context.check(needed)
    }

    /// Feeds tokens. The last one's logits are then [row](Self::logits) 0.
    pub fn feed(&mut self, ids: &[u32]) -> Result {
        self.feed_to(ids, 1, Slot::working(0), &mut |_| ControlFlow::Continue(())).map(drop)
    }

    /// Feeds tokens whose logits nobody needs.
    pub fn feed_without_logits(&mut self, ids: &[u32]) -> Result {
        self.feed_to(ids, 0, Slot::working(0), &mut |_| ControlFlow::Continue(())).map(drop)
    }

    /// Feeds at most a [chunk](Self::chunk) of tokens. Each one's logits are then the row of its index.
    pub fn score(&mut self, ids: &[u32]) -> Result {
        let (kind, _) = self.manifest().next_scored_chunk(ids.len());
        self.run_main(kind, ids, ids.len(), Slot::working(0))
    }

    /// Makes the session hold exactly `prompt`, with its last logits as row 0, computing as little as possible.
    /// `shared_prefix` is how many of its tokens the next prompt is likely to share. `progress` is told of each batch of
    /// tokens that is ready, and may stop the work. Returns whether it went to the end.
    pub fn resume(
        &mut self,
        prompt: &[u32],
        shared_prefix: Option<usize>,
        progress: Watcher,
    ) -> Result<bool> {
        self.check_room(prompt.len())?;
        let last = prompt.len().checked_sub(1).ok_or(Error::EmptyPrompt)?;
        let shared =
            self.tokens.iter().zip(&prompt[..last]).take_while(|(ours, theirs)| ours == theirs).count();
        self.rewind(shared)?;
        if progress(self.tokens.len()).is_break() {
            return Ok(false);
        }
        if let Some(shared_prefix) =
            shared_prefix.filter(|_| self.manifest().forgets()).map(|length| length.min(last))
        {
            // There is one snapshot. A prompt that branches off the last one, as under a common system message,
            // shows that the place of the branch is worth more than the end of either.
            let branches = (SHORTEST_COMMON_PREFIX..self.shared_prefix).contains(&shared);
            let length = if branches { shared } else { shared_prefix };
            self.shared_prefix = shared_prefix;
            if length > self.tokens.len() && !self.feed_to_snapshot(&prompt[..length], progress)? {
                return Ok(false);
            }
        }
        self.feed_to(&prompt[self.tokens.len()..], 1, Slot::working(0), progress)
    }

    fn feed_to_snapshot(&mut self, tokens: &[u32], progress: Watcher) -> Result<bool> {
        self.snapshot = None;
        if !self.feed_to(&tokens[self.tokens.len()..], 0, Slot::SNAPSHOT, progress)? {
            return Ok(false);
        }
        let mut rings = Vec::new();
        for ring in &self.image.manifest().rings {
            let mut copy = vec![0; ring.bytes as usize];
            self.device.read(ring.address, &mut copy)?;
            rings.push(copy);
        }
        self.snapshot = Some(Snapshot { length: tokens.len(), furthest: self.furthest, rings });
        Ok(true)
    }

    /// Goes back to `length` tokens, or failing that to the nearest earlier point that can be restored.
    fn rewind(&mut self, length: usize) -> Result {
        if length == self.tokens.len() {
            return Ok(());
        }
        self.undrafted = 0;
        self.snapshot.take_if(|snapshot| snapshot.length > length);
        let manifest = self.image.manifest();
        if !manifest.recurrent && manifest.ring_slack.is_none_or(|slack| self.furthest - length <= slack) {
            self.tokens.truncate(length);
        } else if let Some(snapshot) = &self.snapshot {
            for (ring, copy) in manifest.rings.iter().zip(&snapshot.rings) {
                self.device.write(ring.address, copy)?;
            }
            self.tokens.truncate(snapshot.length);
            (self.slot, self.furthest) = (Slot::SNAPSHOT, snapshot.furthest);
        } else {
            self.reset();
        }
        Ok(())
    }

    /// Feeds tokens chunk by chunk. `logit_rows` and the slot apply to the last chunk. Returns whether all were fed.
    fn feed_to(&mut self, ids: &[u32], logit_rows: usize, to: Slot, progress: Watcher) -> Result<bool> {
        self.check_room(self.tokens.len() + ids.len())?;
        let mut rest = ids;
        while !rest.is_empty() {
            let (kind, rows) = self.next_chunk(rest.len());
            let chunk;
            (chunk, rest) = rest.split_at(rows);
            let (logit_rows, to) = if rest.is_empty() { (logit_rows, to) } else { (0, Slot::working(0)) };
            self.run_main(kind, chunk, logit_rows, to)?;
            if progress(rows).is_break() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn run_main(&mut self, kind: ProgramKind, ids: &[u32], logit_rows: usize, to: Slot) -> Result {
        let position = self.tokens.len();
        self.check_room(position + ids.len())?;
        let &first = ids.first().ok_or(Error::EmptyPrompt)?;
        self.draft(first, 0)?;
        self.run(kind, ids, Call { position, rows: ids.len(), logit_rows, from: self.slot, to })?;
        self.tokens.extend(ids);
        self.slot = to;
        self.furthest = self.furthest.max(self.tokens.len());
        // The draft network takes no more tokens than prefill does.
        self.undrafted = if kind == ProgramKind::Prompt { 0 } else { ids.len() };
        self.computed += ids.len() as u64;
        Ok(())
    }

    /// The most tokens that [`Self::try_tokens`] takes now.
    pub(crate) fn most_tries(&self) -> usize {
        let rows = self.manifest().program(ProgramKind::Verify).map_or(1, |program| program.max_rows);
        rows.min(self.context().saturating_sub(self.tokens.len()))
    }

    /// Like [`Self::score`], for tokens of which the last few may be [taken back](Self::take_back).
    pub(crate) fn try_tokens(&mut self, ids: &[u32]) -> Result {
        let kind = if ids.len() == 1 { ProgramKind::Decode } else { ProgramKind::Verify };
        self.run_main(kind, ids, ids.len(), Slot::working(ids.len().saturating_sub(1)))
    }

    /// Keeps only the first `kept`, at least one, of the `tried` tokens. No state is copied: each has its own slot.
    pub(crate) fn take_back(&mut self, tried: usize, kept: usize) {
        self.tokens.truncate(self.tokens.len() - (tried - kept));
        (self.slot, self.undrafted) = (Slot::working(kept - 1), kept);
    }

    /// Runs the draft network over the tokens of the last call, given the token that follows them. The last
    /// `logit_rows` of them get logits, which predict two tokens ahead. Returns whether there was anything to run.
    pub fn draft(&mut self, next: u32, logit_rows: usize) -> Result<bool> {
        let rows = std::mem::take(&mut self.undrafted);
        if !self.drafting || rows == 0 {
            return Ok(false);
        }
        let position = self.tokens.len() - rows;
        let following = [&self.tokens[position + 1..], &[next]].concat();
        let call = Call {
            position,
            rows,
            logit_rows: logit_rows.min(rows),
            from: Slot::EMPTY,
            to: Slot::working(0),
        };
        self.run(ProgramKind::Draft, &following, call).map(|()| true)
    }

    fn run(&mut self, kind: ProgramKind, ids: &[u32], call: Call) -> Result {
        let manifest = self.image.manifest();
        let program = manifest.program(kind).filter(|program| ids.len() <= program.max_rows);
        let program = program.ok_or(Error::NoProgram { kind, tokens: ids.len() })?;
        let vocabulary = self.image.vocabulary();
        if let Some(&id) = ids.iter().find(|&&id| id as usize >= vocabulary) {
            return Err(Error::UnknownToken { id, vocabulary });
        }
        millstream_io::check_cancelled()?;
        let stride = program.embeddings.stride as usize;
        self.bytes.clear();
        self.bytes.resize(ids.len() * stride, 0);
        ids.iter().zip(self.bytes.chunks_mut(stride)).for_each(|(&id, row)| self.image.embed(id, row));
        self.device.write(program.embeddings.address, &self.bytes)?;
        self.last_logits = program.logits;
        let outcome = self.device.run(program.entry, &program.registers(&call));
        // A file that changed explains any fault too.
        self.image.check_unchanged()?;
        Ok(outcome?)
    }

    /// A row of the logits that the last call produced.
    pub fn logits(&mut self, row: usize) -> Result<&[f32]> {
        self.read_row(self.last_logits, row)?;
        if let Some(inspect) = &self.inspector {
            let is_finite = self.floats.iter().fold(true, |all, logit| all & logit.is_finite());
            // A norm whose sum of squares overflows gives zeros, and so does all that follows.
            let is_flat = self.floats.iter().all(|&logit| logit == self.floats[0]);
            if !is_finite || (is_flat && !self.allows_flat_logits) {
                inspect(self).map_err(Error::Inspected)?;
                self.allows_flat_logits |= is_flat;
            }
            if !is_finite {
                return Err(Error::NotFinite { position: self.tokens.len().saturating_sub(1) });
            }
        }
        Ok(&self.floats)
    }

    /// Fills the first rows of logits with NaN, so that a call which does not write them can be found out.
    pub fn spoil_logits(&mut self, rows: usize) -> Result {
        let logits = self.last_logits;
        let nans = f32::NAN.to_le_bytes().repeat(logits.width);
        Ok((0..rows).try_for_each(|row| self.device.write(logits.row(row), &nans))?)
    }

    /// Each expert's weight for a token of the last call, in one of the manifest's layers; zero if it was not chosen.
    pub fn expert_weights(&mut self, layer: &Routes, row: usize) -> Result<&[f32]> {
        self.read_row(layer.weights, row)
    }

    /// The experts, in ascending order, that one of the manifest's layers chose for a token of the last call.
    pub fn experts(&mut self, layer: &Routes, row: usize) -> Result<Vec<usize>> {
        let weights = self.expert_weights(layer, row)?;
        Ok((0..weights.len()).filter(|&expert| weights[expert] != 0.0).collect())
    }

    fn read_row(&mut self, buffer: Buffer, row: usize) -> Result<&[f32]> {
        self.bytes.resize(4 * buffer.width, 0);
        self.device.read(buffer.row(row), &mut self.bytes)?;
        self.floats.clear();
        self.floats.extend(self.bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)));
        Ok(&self.floats)
    }
}
