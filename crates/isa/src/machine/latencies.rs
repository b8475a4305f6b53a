//! The depths of the core's pipelines.

macro_rules! latencies {
    ($(#[doc = $doc:literal] $field:ident = $default:expr,)+) => {
        /// The depths of the core's pipelines, in cycles. They become parameters of the RTL, and both timing engines and
        /// the scheduler read them from here. They have no keys. The RTL cannot be built for less than the defaults.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Latencies {
            $(#[doc = $doc] pub $field: u64,)+
        }

        impl Default for Latencies {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl Latencies {
            /// Each one's name, meaning and value.
            pub fn fields(&mut self) -> Vec<(&'static str, &'static str, &mut u64)> {
                vec![$((stringify!($field), $doc, &mut self.$field),)+]
            }
        }
    };
}

latencies! {
    /// From the start until the registers hold the arguments.
    start = crate::REGISTERS as u64,
    /// The stages that check an instruction before it issues.
    check = 5,
    /// From reading the registers of `reg.mul` to its result. Other scalar functions take a cycle.
    scalar_multiply = 3,
    /// From the grant of a read of the scratchpad to its data.
    scratchpad = 3,
    /// From a push until data is at the head of its queue.
    fifo = 2,
    /// The same for an entry that steers a unit, which passes one more register.
    queue = 3,
    /// From a read of the stream buffer until its lines are gathered.
    gather = 4,
    /// From weights entering the multipliers until their scaled sum meets its accumulator.
    dot = 11,
    /// The conversion of an integer to f32.
    to_f32 = 3,
    /// An f32 multiplication.
    f32_multiply = 3,
    /// An f32 addition or comparison.
    f32_add = 4,
    /// The lookup and evaluation of a special function's parabola.
    parabola = 5,
    /// From elements entering the unit of `topk` until it has their marks, or its next threshold.
    rank = 9,
}

impl Latencies {
    /// From a read of the scratchpad until a register holds its data.
    pub fn read(&self) -> u64 {
        self.scratchpad + 1
    }

    /// From a beat of weights leaving the read port until the stream buffer counts it.
    pub fn fill(&self) -> u64 {
        2
    }

    /// From the end of a product's last step until its sums can drain. Weights are held and decoded after they are gathered.
    pub fn sums(&self) -> u64 {
        self.gather + 2 + self.dot + self.fifo
    }

    /// From sums being taken until they are written: they are chosen, rounded, scaled twice and gathered.
    pub fn drain(&self) -> u64 {
        1 + self.to_f32 + self.f32_multiply + 2
    }

    /// From a vector step until the lanes have its operands.
    pub fn operands(&self) -> u64 {
        self.read() + 1
    }

    /// From a vector step until the lanes have its results.
    pub fn lanes(&self) -> u64 {
        self.operands() + self.f32_multiply + self.f32_add
    }

    /// The five levels of a sum by halving.
    pub fn halving(&self) -> u64 {
        u64::from(crate::GROUP.ilog2()) * self.f32_add
    }

    /// A reciprocal or an inverse square root.
    pub fn inverse(&self) -> u64 {
        self.parabola + 1
    }

    /// `exp`, whose argument first becomes a fixed-point number.
    pub fn exp(&self) -> u64 {
        2 + self.parabola + 1
    }

    /// `log`.
    pub fn log(&self) -> u64 {
        self.inverse() + self.to_f32 + self.f32_multiply
    }

    /// `sigmoid`.
    pub fn sigmoid(&self) -> u64 {
        self.exp() + self.f32_add + self.inverse()
    }

    /// From the store unit's read of the scratchpad until the data can be sent. A beat is laid out in two stages.
    pub fn store(&self) -> u64 {
        self.scratchpad + self.fifo + 2
    }

    /// The sums above that the RTL needs, each with its name and meaning.
    pub(crate) fn sums_for_rtl(&self) -> [(&'static str, &'static str, u64); 10] {
        [
            ("read", " From a read of the scratchpad until a register holds its data.", self.read()),
            ("fill", " From a beat of weights until the stream buffer counts it.", self.fill()),
            ("drain", " From sums being taken until they are written.", self.drain()),
            ("operands", " From a vector step until the lanes have its operands.", self.operands()),
            ("lanes", " From a vector step until the lanes have its results.", self.lanes()),
            ("halving", " A sum by halving.", self.halving()),
            ("inverse", " A reciprocal or an inverse square root.", self.inverse()),
            ("exp", " `exp`.", self.exp()),
            ("log", " `log`.", self.log()),
            ("sigmoid", " `sigmoid`.", self.sigmoid()),
        ]
    }
}
