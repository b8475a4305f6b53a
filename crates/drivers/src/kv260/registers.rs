//! The board top's registers, all of 32 bits. `rtl/board/ms_registers_pkg.sv` is generated from these tables.

macro_rules! table {
    ($(#[doc = $table_doc:literal] $table:ident: $kind:ty { $(#[doc = $doc:literal] $name:ident = $value:expr,)+ })+) => {$(
        $(#[doc = $doc] pub const $name: $kind = $value;)+

        #[doc = $table_doc]
        pub const $table: &[(&str, $kind, &str)] = &[$((stringify!($name), $name, $doc)),+];
    )+};
}

table! {
    /// Each register's name, byte offset and meaning. A value of 64 bits has its low word first.
    OFFSETS: usize {
        /// Reads as "MILL".
        REGISTER_IDENTITY = 0x0,
        /// The version of this layout.
        REGISTER_LAYOUT_VERSION = 0x4,
        /// The version of the instruction set.
        REGISTER_ISA_VERSION = 0x8,
        /// Takes a command.
        REGISTER_COMMAND = 0xc,
        /// Busy, and done.
        REGISTER_STATUS = 0x10,
        /// While this is 1, the interrupt follows the status's done bit.
        REGISTER_INTERRUPT_ENABLE = 0x14,
        /// The last program's fault code, or 0.
        REGISTER_FAULT = 0x18,
        /// The index of the instruction at fault.
        REGISTER_FAULT_INDEX = 0x1c,
        /// Why the bridge stopped the last program, or 0. Its bytes are the code, the port and the port's response.
        REGISTER_ERROR = 0x20,
        /// The line of DRAM that was unmapped.
        REGISTER_ERROR_LINE = 0x24,
        /// The line of DRAM at which the program starts.
        REGISTER_PROGRAM_LINE = 0x28,
        /// Its length in instructions.
        REGISTER_PROGRAM_LENGTH = 0x2c,
        /// The length of the image, in 64 bits.
        REGISTER_READ_ONLY_BYTES = 0x30,
        /// The length of all DRAM, in 64 bits.
        REGISTER_TOTAL_BYTES = 0x38,
        /// The 8 arguments, of 64 bits each.
        REGISTER_ARGUMENTS = 0x40,
        /// The first instruction of the window whose cycles are counted by operator.
        REGISTER_FIRST_PROFILED = 0x80,
        /// Assigns an instruction to the operator in its low byte. The higher bytes give its place in that window.
        REGISTER_ASSIGNMENT = 0x84,
        /// Which ports the bridge uses, and how it deals bursts to them. A reset command leaves it.
        REGISTER_ARRANGEMENT = 0x88,
        /// Cycles of the ports' clock in which the core was busy. This and the next two wrap, and are read between programs.
        REGISTER_PORT_RUNNING = 0x90,
        /// Those in which a read was unanswered.
        REGISTER_PORT_READING = 0x94,
        /// Those in which a write was.
        REGISTER_PORT_WRITING = 0x98,
        /// The machine's parameters, as text of the form KEY=VALUE. A word has its first character highest.
        REGISTER_MACHINE = 0x400,
        /// The last program's 128 counters, of 64 bits each. The operators' cycles are the upper 64.
        REGISTER_COUNTERS = 0x800,
        /// The page table: each page's frame, and whether it is mapped.
        REGISTER_PAGES = 0x2000,
    }
    /// What the registers hold.
    VALUES: u32 {
        /// "MILL".
        IDENTITY = u32::from_be_bytes(*b"MILL"),
        /// Changes whenever a register does.
        LAYOUT_VERSION = 2,
        /// Runs the program, unless the board is busy.
        COMMAND_START = 1,
        /// Abandons any program, lets the bursts under way end, and resets the core. The page table stays.
        COMMAND_RESET = 2,
        /// A program or a reset is under way.
        STATUS_BUSY = 1,
        /// The last command has been carried out.
        STATUS_DONE = 2,
        /// Each port reads its own quarter of every row of DRAM.
        ARRANGEMENT_DEAL_ROWS = 1,
        /// HPC0 takes HP1's place.
        ARRANGEMENT_USE_HPC = 2,
        /// Is set beside the frame of a page that is mapped.
        PAGE_MAPPED = 1 << 31,
    }
    /// Why the bridge stops a program.
    ERRORS: u8 {
        /// A port refused a read.
        ERROR_BUS_READ = 1,
        /// A port refused a write.
        ERROR_BUS_WRITE = 2,
        /// The core read a page that is not mapped.
        ERROR_UNMAPPED_READ = 3,
        /// The core wrote one.
        ERROR_UNMAPPED_WRITE = 4,
    }
    /// The sizes behind the layout.
    SIZES: usize {
        /// Bits of a register's offset.
        OFFSET_BITS = 14,
        /// Bits of an address within a page.
        PAGE_BITS = 21,
        /// Bits of a frame's number. With those they reach the upper DDR, which starts at 32 GiB.
        FRAME_BITS = 15,
        /// Entries in the page table.
        PAGES = 2048,
        /// Words of the machine's text, which spaces fill up.
        MACHINE_WORDS = 256,
    }
}
