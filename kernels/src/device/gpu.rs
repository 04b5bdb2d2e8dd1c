//! The PTX instructions that Rust has no words for.

use core::arch::asm;

use verifiable::recipe::Vector;

use crate::machine::Machine;

/// The running thread. Holding one is the licence to touch device memory by address.
#[derive(Clone, Copy)]
pub(super) struct Gpu(());

/// Fails the launch, for parameters that the host should never have sent.
#[inline(always)]
pub(super) fn trap() -> ! {
    // SAFETY: the instruction only ends the kernel.
    unsafe { asm!("trap;", options(noreturn, nostack)) }
}

impl Gpu {
    /// # Safety
    /// Every address given to the result's methods is aligned, mapped device memory.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        Self(())
    }

    #[inline(always)]
    pub fn add(self, address: u64, amount: u64) {
        // SAFETY: see `Self::new`.
        unsafe {
            asm!("red.global.add.u64 [{}], {};", in(reg64) address, in(reg64) amount, options(nostack))
        }
    }

    #[inline(always)]
    pub fn release(self, address: u64, value: u32) {
        // SAFETY: see `Self::new`.
        unsafe {
            asm!("st.release.sys.global.u32 [{}], {};", in(reg64) address, in(reg32) value, options(nostack));
        }
    }

    #[inline(always)]
    pub fn acquire(self, address: u64) -> u32 {
        let value;
        // SAFETY: see `Self::new`.
        unsafe {
            asm!("ld.acquire.sys.global.u32 {}, [{}];", out(reg32) value, in(reg64) address, options(nostack));
        }
        value
    }

    /// Not `bar.sync`, which is undefined if the compiler lets a warp arrive by different paths.
    #[inline(always)]
    pub fn synchronize_block(self) {
        // SAFETY: the instruction only waits.
        unsafe { asm!("barrier.sync 0;", options(nostack)) }
    }
}

/// The result of an instruction that touches no memory.
macro_rules! pure {
    ($instruction:literal, $class:ident $(, $operand_class:ident $operand:expr)?) => {{
        let result;
        // SAFETY: the instruction only computes a register.
        unsafe {
            asm!($instruction, out($class) result, $(in($operand_class) $operand,)? options(pure, nomem, nostack));
        }
        result
    }};
}

impl Machine for Gpu {
    #[inline(always)]
    fn thread(&self) -> u32 {
        pure!("mov.u32 {}, %tid.x;", reg32)
    }

    #[inline(always)]
    fn block(&self) -> u32 {
        pure!("mov.u32 {}, %ctaid.x;", reg32)
    }

    #[inline(always)]
    fn blocks(&self) -> u32 {
        pure!("mov.u32 {}, %nctaid.x;", reg32)
    }

    #[inline(always)]
    fn load(&self, address: u64, bytes: u64) -> Vector {
        let low;
        let mut high = 0;
        macro_rules! load {
            ($instruction:literal $(, $high:ident)?) => {
                // SAFETY: see `Self::new`.
                unsafe {
                    asm!($instruction, out(reg64) low, $(out(reg64) $high,)? in(reg64) address, options(nostack))
                }
            };
        }
        match bytes {
            1 => load!("ld.global.u8 {}, [{}];"),
            2 => load!("ld.global.u16 {}, [{}];"),
            4 => load!("ld.global.u32 {}, [{}];"),
            8 => load!("ld.global.u64 {}, [{}];"),
            _ => load!("ld.global.v2.u64 {{{}, {}}}, [{}];", high),
        }
        [low, high]
    }

    #[inline(always)]
    fn store(&self, address: u64, bytes: u64, [low, high]: Vector) {
        macro_rules! store {
            ($instruction:literal $(, $high:ident)?) => {
                // SAFETY: see `Self::new`.
                unsafe {
                    asm!($instruction, in(reg64) address, in(reg64) low, $(in(reg64) $high,)? options(nostack))
                }
            };
        }
        match bytes {
            1 => store!("st.global.u8 [{}], {};"),
            2 => store!("st.global.u16 [{}], {};"),
            4 => store!("st.global.u32 [{}], {};"),
            8 => store!("st.global.u64 [{}], {};"),
            _ => store!("st.global.v2.u64 [{}], {{{}, {}}};", high),
        }
    }

    #[inline(always)]
    fn half_to_f32(bits: u16) -> f32 {
        pure!("cvt.f32.f16 {}, {};", reg32, reg16 bits)
    }

    #[inline(always)]
    fn f32_to_half(value: f32) -> u16 {
        pure!("cvt.rn.f16.f32 {}, {};", reg16, reg32 value)
    }
}
