//! What a launch of fill or verify holds, for running it without a GPU.

use verifiable::recipe::{Recipe, Stream};

use crate::{Job, Span};

impl Job {
    pub fn recipe(&self) -> Recipe {
        self.recipe
    }

    /// The address of the table, and the number of spans in it.
    pub fn table(&self) -> (u64, u64) {
        (self.table_address, self.spans)
    }

    pub fn counter_address(&self) -> u64 {
        self.counter_address
    }
}

impl Span {
    pub fn addresses(&self) -> core::ops::Range<u64> {
        self.address..self.address + self.bytes
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }
}
