//! The instruction table. The encoder, decoder, assembler, disassembler and manual derive from it.

use crate::format::Format;
use crate::operand::{DramRows, Reg, Rows, Term32, Term64, Tiles, VectorSource, Waits};
use crate::table::{choice, instructions};

instructions! {
    /// Does nothing, but holds the sequencer until its waits are met.
    0x01 "sync" Sequencer Sync since 1 {}

    /// Register arithmetic on signed 64-bit integers. Overflow wraps.
    0x02 "reg" Sequencer Scalar since 1 {
        /// The function.
        function: ScalarFn,
        /// Receives the result.
        dst: Reg,
        /// The first operand.
        a: Term64,
        /// The second operand.
        b: Term64,
    }

    /// Stops the device unless a register lies between 0 and `most`. This is how an argument or an index
    /// read from data declares its range to the race checker.
    0x03 "bound" Sequencer Bound since 1 {
        /// The register.
        reg: Reg,
        /// Its greatest allowed value.
        most: u32,
    }

    /// Runs the next `length` instructions `count` times, which may be none. The body must end within the
    /// program and any enclosing loop, and fit the machine's loop buffer.
    0x04 "loop" Sequencer Loop since 1 {
        /// Set to the iteration's number, from 0, as each iteration begins.
        index: Reg,
        /// Read once, on entry.
        count: Term32,
        /// Instructions in the body; at least 1.
        length: u32,
    }

    /// Reads an unsigned 32-bit word of the scratchpad into a register.
    0x05 "read" Sequencer Read since 1 {
        /// Receives the word.
        dst: Reg,
        /// Its address.
        src: Term32,
    }

    /// Copies rows of 32-bit words from DRAM to the scratchpad.
    0x10 "load" Load Load since 1 {
        /// Starts on a line.
        dst: Rows,
        /// Starts on a line.
        src: DramRows,
        /// Number of rows.
        rows: Term32,
        /// Words in each row.
        cols: Term32,
    }

    /// Multiplies rows of int16 by a packed matrix. Each sum of `src × code × group scale` is exact in 48 bits, which only
    /// the shifts of `mxfp4` can make it wrap around, and is rounded to f32 once. It is then multiplied by the matrix's row scale, unless transposed, and last by
    /// the power of two in the row's `step`.
    0x20 "matmul" Matrix MatMul since 1 {
        /// The matrix's format.
        format: Format,
        /// Which way it is read.
        orientation: Orientation,
        /// `rows × outputs` of f32. Starts on a line.
        dst: Rows,
        /// `rows × inputs` of int16. Starts on a line.
        src: Rows,
        /// One f32 for each row, of which only the exponent is read.
        step: Rows,
        /// The matrix.
        weights: Tiles,
        /// Number of rows of `src`. The matrix is fetched once for all of them.
        rows: Term32,
        /// Terms in each sum.
        inputs: Term32,
        /// Sums for each row.
        outputs: Term32,
        /// What the fetch of `weights` waits for. It runs ahead of the product, under these waits alone.
        fetch: Waits,
    }

    /// A function of two f32 operands.
    0x30 "binary" Vector Binary since 1 {
        /// The function.
        function: BinaryFn,
        /// Receives the result.
        dst: Rows,
        /// The first operand.
        a: VectorSource,
        /// The second operand.
        b: VectorSource,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// `a × b + c`, rounded after the product and again after the sum.
    0x31 "muladd" Vector MulAdd since 1 {
        /// Receives the result.
        dst: Rows,
        /// A factor.
        a: VectorSource,
        /// The other factor.
        b: VectorSource,
        /// The addend.
        c: VectorSource,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// A special function of one f32 operand.
    0x32 "special" Vector Special since 1 {
        /// The function.
        function: SpecialFn,
        /// Receives the result.
        dst: Rows,
        /// The operand.
        src: VectorSource,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// Reduces each row of the products `a × b` to one f32.
    0x33 "reduce" Vector Reduce since 1 {
        /// The reduction.
        function: ReduceFn,
        /// One f32 for each row, at any word.
        dst: Rows,
        /// A factor.
        a: VectorSource,
        /// The other factor; 1.0 reduces `a` itself.
        b: VectorSource,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// Divides f32 by the power of two in `step` and rounds to int16, ties to even. The result saturates at
    /// ±32,767, and NaN gives 0.
    0x34 "quantize" Vector Quantize since 1 {
        /// int16. Starts on a line.
        dst: Rows,
        /// The operand.
        src: VectorSource,
        /// Only its exponent is read.
        step: VectorSource,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// Converts between f32 and IEEE half precision.
    0x35 "convert" Vector Convert since 1 {
        /// The direction.
        function: ConvertFn,
        /// Receives the result.
        dst: Rows,
        /// The operand.
        src: Rows,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// Copies 32-bit words unchanged. It is the one instruction whose rows may start at any word.
    0x36 "copy" Vector Move since 1 {
        /// Receives the words.
        dst: Rows,
        /// The words.
        src: VectorSource,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// Overwrites what lies outside a diagonal band. Row `r` keeps the `width` columns that end with column
    /// `last + r ÷ repeat`.
    0x37 "mask" Vector Mask since 1 {
        /// Changed in place.
        dst: Rows,
        /// Written, unchanged, outside the band.
        fill: VectorSource,
        /// The last column that row 0 keeps. It may be negative or beyond the row, within 32 signed bits.
        last: Term32,
        /// Columns in the band.
        width: u32,
        /// Rows that share a band; at least 1.
        repeat: u32,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// Writes 1.0 for the `count` greatest elements of each row and 0.0 for the others. Elements rank as in
    /// `max`, and ties go to the lower column.
    0x38 "topk" Vector TopK since 1 {
        /// Receives the marks.
        dst: Rows,
        /// f32.
        src: Rows,
        /// How many to mark.
        count: u32,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }

    /// Lists the rows whose word is not zero: first how many there are, then their numbers in ascending
    /// order, as 32-bit integers for `read`. Later words of `dst` are left alone.
    0x39 "find" Vector Find since 1 {
        /// Room for `rows + 1` words.
        dst: Term32,
        /// One word for each row.
        src: Rows,
        /// Number of rows.
        rows: Term32,
    }

    /// Copies rows of 32-bit words from the scratchpad to DRAM.
    0x40 "store" Store Store since 1 {
        /// Starts on a line.
        dst: DramRows,
        /// Starts on a line.
        src: Rows,
        /// Number of rows.
        rows: Term32,
        /// Words in each row.
        cols: Term32,
    }

    /// Writes rows of int16, with their scales, into a packed matrix: row `r` becomes its row
    /// `(first + r) mod capacity`, padded with zeros to a whole group. Its other rows are left alone.
    0x41 "pack" Store Pack since 1 {
        /// `w16`; `c8`, whose codes saturate at ±127; or `c4`, which takes the nearest level, and of two the greater.
        format: Format,
        /// The matrix.
        dst: Tiles,
        /// int16. Starts on a line.
        src: Rows,
        /// One f32 for each row, which becomes its row scale.
        scale: Rows,
        /// Less than `capacity`.
        first: Term32,
        /// Rows in the matrix; no fewer than `rows`.
        capacity: u32,
        /// Number of rows.
        rows: Term32,
        /// Number of columns.
        cols: Term32,
    }
}

choice! {
    /// Functions of the `reg` instruction.
    ScalarFn: 3 {
        /// `a + b`
        Add = "add" since 1,
        /// `a − b`
        Sub = "sub" since 1,
        /// `a × b`
        Mul = "mul" since 1,
        /// The lesser.
        Min = "min" since 1,
        /// The greater.
        Max = "max" since 1,
        /// Bitwise and.
        And = "and" since 1,
        /// `a` shifted right, keeping its sign, by the low 6 bits of `b`.
        Shr = "shr" since 1,
    }
}

choice! {
    /// How `matmul` reads its matrix.
    Orientation: 1 {
        /// Its rows are outputs and its columns are inputs.
        Plain = "plain" since 1,
        /// Its rows are inputs, and its row scales are not applied. Only for `w16`, `c8` and `c4`.
        Transposed = "transposed" since 1,
    }
}

choice! {
    /// Functions of the `binary` instruction.
    BinaryFn: 3 {
        /// `a + b`
        Add = "add" since 1,
        /// `a − b`
        Sub = "sub" since 1,
        /// `a × b`
        Mul = "mul" since 1,
        /// The lesser; −0 is less than +0, and NaN if either is.
        Min = "min" since 1,
        /// The greater; +0 is greater than −0, and NaN if either is.
        Max = "max" since 1,
    }
}

choice! {
    /// Functions of the `special` instruction.
    SpecialFn: 3 {
        /// eˣ
        Exp = "exp" since 1,
        /// ln x
        Log = "log" since 1,
        /// 1 ÷ x
        Recip = "recip" since 1,
        /// 1 ÷ √x
        Rsqrt = "rsqrt" since 1,
        /// 1 ÷ (1 + e⁻ˣ)
        Sigmoid = "sigmoid" since 1,
    }
}

choice! {
    /// Reductions of the `reduce` instruction.
    ReduceFn: 2 {
        /// Column `c` is added to partial sum `c mod 32`, each starting at +0; these are summed by halving.
        Sum = "sum" since 1,
        /// The greatest, as in `binary.max`.
        Max = "max" since 1,
        /// The greatest magnitude, or NaN.
        Peak = "peak" since 1,
        /// The least normal power of two that divides the peak to below 2¹⁵; infinity if that is not finite.
        Step = "step" since 1,
    }
}

choice! {
    /// Directions of the `convert` instruction. Rows of halves start on a line.
    ConvertFn: 1 {
        /// f32 to half, ties to even, keeping subnormal halves. NaN gives `0x7e00`.
        Narrow = "narrow" since 1,
        /// Half to f32, exactly.
        Widen = "widen" since 1,
    }
}
