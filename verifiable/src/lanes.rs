/// Arithmetic on all the elements that share a 64-bit word.
///
/// The element width is data, not a type, so one compiled generator serves every width.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Lanes {
    /// The lowest bit of each element.
    pub one: u64,
    /// The highest bit of each element.
    pub top: u64,
    pub bits: u32,
}

impl Lanes {
    pub fn new(element_bytes: usize) -> Self {
        let bits = 8 * element_bytes as u32;
        let one = u64::MAX / (u64::MAX >> (64 - bits));
        Self { one, top: one << (bits - 1), bits }
    }

    pub fn splat(self, element: u64) -> u64 {
        self.one * element
    }

    /// Subtracts, wrapping within each element.
    #[inline(always)]
    pub fn sub(self, left: u64, right: u64) -> u64 {
        (left | self.top).wrapping_sub(right & !self.top) ^ ((left ^ !right) & self.top)
    }

    /// All bits but the highest, in the elements whose highest bit is set.
    #[inline(always)]
    pub fn below_top(self, word: u64) -> u64 {
        let top = word & self.top;
        top - (top >> (self.bits - 1))
    }

    /// The highest bit of the elements that are more than `tolerance` (a splat) from `expected`.
    /// No element of `expected` may be less than `tolerance`.
    #[inline(always)]
    pub fn beyond(self, expected: u64, found: u64, tolerance: u64) -> u64 {
        let excess = self.sub(found, expected.wrapping_sub(tolerance));
        (((excess & !self.top) + (!self.top - 2 * tolerance)) | excess) & self.top
    }
}
