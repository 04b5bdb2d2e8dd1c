use verifiable::recipe::Vector;

/// One thread of a launch, and what it needs of the hardware.
pub(crate) trait Machine {
    fn thread(&self) -> u32;
    fn block(&self) -> u32;
    fn blocks(&self) -> u32;

    /// Reads 1, 2, 4, 8 or 16 `bytes` from a multiple of that number, and fills up with zeros.
    fn load(&self, address: u64, bytes: u64) -> Vector;
    /// Writes the first 1, 2, 4, 8 or 16 `bytes` of `value` to a multiple of that number.
    fn store(&self, address: u64, bytes: u64, value: Vector);

    fn half_to_f32(bits: u16) -> f32;
    fn f32_to_half(value: f32) -> u16;
}

pub(crate) const VECTOR: u64 = verifiable::VECTOR_BYTES as u64;

#[inline(always)]
pub(crate) fn join(vector: Vector) -> u128 {
    u128::from(vector[1]) << 64 | u128::from(vector[0])
}

#[inline(always)]
pub(crate) fn split(bits: u128) -> Vector {
    [bits as u64, (bits >> 64) as u64]
}
