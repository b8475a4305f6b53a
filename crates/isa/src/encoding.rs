//! Instructions as bytes.

use crate::field::{Bits, Field};
use crate::{Fault, FaultCode, INSTRUCTION_BYTES, Op, Waits};

/// The opcode and the waits.
pub(crate) const HEADER_BITS: u32 = 8 + Waits::BITS;

/// An operation, and what it waits for before it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// The operation.
    pub op: Op,
    /// The waits.
    pub waits: Waits,
}

impl Instruction {
    /// An operation that waits for nothing.
    pub fn new(op: impl Into<Op>) -> Self {
        Self { op: op.into(), waits: Waits::NONE }
    }

    /// Its encoding. The constant of a `Term32` is cut to 32 bits.
    pub fn encode(&self) -> [u8; INSTRUCTION_BYTES] {
        let mut bits = Bits::default();
        bits.put(self.op.opcode().into(), 8);
        self.waits.encode(&mut bits);
        self.op.encode_fields(&mut bits);
        std::array::from_fn(|byte| bits.words[byte / 8].to_le_bytes()[byte % 8])
    }

    /// The inverse of [`Self::encode`]. Bits that no field uses must be zero.
    pub fn decode(bytes: &[u8; INSTRUCTION_BYTES]) -> Result<Self, FaultCode> {
        let words = bytes.as_chunks().0;
        let mut bits = Bits::new(std::array::from_fn(|word| u64::from_le_bytes(words[word])));
        let opcode = bits.take(8) as u8;
        let waits = Waits::decode(&mut bits).ok_or(FaultCode::BadField)?;
        let instruction = Self { op: Op::decode_fields(opcode, &mut bits)?, waits };
        if instruction.encode() == *bytes { Ok(instruction) } else { Err(FaultCode::BadField) }
    }
}

/// Encodes instructions one after another.
pub fn encode_program(program: &[Instruction]) -> Vec<u8> {
    program.iter().flat_map(Instruction::encode).collect()
}

/// Decodes a whole program. Bytes left over count as a bad instruction.
pub fn decode_program(bytes: &[u8]) -> Result<Vec<Instruction>, Fault> {
    let decode = |(index, word): (usize, &[u8])| {
        let word = word.try_into().map_err(|_| FaultCode::BadField);
        word.and_then(Instruction::decode).map_err(|code| Fault { code, index })
    };
    bytes.chunks(INSTRUCTION_BYTES).enumerate().map(decode).collect()
}
