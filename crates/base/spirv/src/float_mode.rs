//! Keeps the host program's floating-point mode out of our arithmetic.
//!
//! The mode belongs to a thread, and a new thread starts with its creator's. A program may have set it to flush
//! denormals, to round another way or to trap, and just loading a library that was built with `-ffast-math` can do so.

use std::hint::black_box;

/// Calls `work` in the mode that a process starts with: denormals are kept, rounding is to the nearest, and nothing
/// traps. Afterwards the thread has its own mode and exception flags back.
#[inline]
pub fn with_default_float_mode<T>(work: impl FnOnce() -> T) -> T {
    let saved = Saved(register::read());
    // Reading the register costs far less than writing it.
    if !register::is_default(saved.0) {
        register::set(register::DEFAULT);
    }
    // The optimiser knows nothing of modes, and would be free to move arithmetic that it could see past the changes.
    black_box(black_box(work)())
}

struct Saved(register::Bits);

impl Drop for Saved {
    fn drop(&mut self) {
        if register::read() != self.0 {
            register::set(self.0);
        }
    }
}

/// MXCSR. The x87 unit has a mode of its own, but neither Rust nor our machine code uses that unit.
#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Bits = u32;

    /// Every exception is masked.
    pub const DEFAULT: Bits = 0x1f80;
    const FLAGS: Bits = 0x3f;

    pub fn is_default(bits: Bits) -> bool {
        bits & !FLAGS == DEFAULT
    }

    pub fn read() -> Bits {
        let mut bits = 0;
        // SAFETY: it writes four bytes, to `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    pub fn set(bits: Bits) {
        // SAFETY: the bits are the mode that Rust assumes, or those that the thread came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

/// FPCR, which has the mode, and FPSR, which has the flags.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Bits = [u64; 2];

    pub const DEFAULT: Bits = [0; 2];

    pub fn is_default([control, _]: Bits) -> bool {
        control == 0
    }

    pub fn read() -> Bits {
        let (control, status);
        // SAFETY: it only reads two registers.
        unsafe { asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack)) };
        [control, status]
    }

    pub fn set([control, status]: Bits) {
        // SAFETY: the bits are the mode that Rust assumes, or those that the thread came with.
        unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) control, in(reg) status, options(nostack)) };
    }
}
