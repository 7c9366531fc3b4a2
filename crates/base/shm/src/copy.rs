//! Copies the parts of something that is too large for the caches.

/// The least that is too large. The C library decides by the length of one call, so it cannot know.
pub const UNCACHED_BYTES: u64 = 32 << 20;

/// Like `memcpy`, but the target is not fetched first. Others may write either side meanwhile.
///
/// # Safety
/// Both pointers are valid for `len` bytes, which do not overlap.
pub unsafe fn copy_around_caches(to: *mut u8, from: *const u8, len: usize) {
    let head = to.align_offset(64).min(len);
    let lines = if cfg!(target_arch = "x86_64") { (len - head) / 64 } else { 0 };
    let tail = head + 64 * lines;
    // SAFETY: the three parts make up the caller's bytes, and the middle one is aligned. The fence orders its stores.
    unsafe {
        for (at, len) in [(0, head), (tail, len - tail)] {
            std::hint::black_box(libc::memmove as unsafe extern "C" fn(_, _, _) -> _)(
                to.add(at).cast(),
                from.add(at).cast(),
                len,
            );
        }
        #[cfg(target_arch = "x86_64")]
        if lines > 0 {
            std::arch::asm!(
                "2:",
                "movdqu {a}, [{from}]", "movdqu {b}, [{from} + 16]",
                "movdqu {c}, [{from} + 32]", "movdqu {d}, [{from} + 48]",
                "movntdq [{to}], {a}", "movntdq [{to} + 16], {b}",
                "movntdq [{to} + 32], {c}", "movntdq [{to} + 48], {d}",
                "add {from}, 64", "add {to}, 64", "dec {lines}", "jnz 2b", "sfence",
                from = inout(reg) from.add(head) => _, to = inout(reg) to.add(head) => _, lines = inout(reg) lines => _,
                a = out(xmm_reg) _, b = out(xmm_reg) _, c = out(xmm_reg) _, d = out(xmm_reg) _,
                options(nostack),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_copies_just_the_bytes_at_any_alignment() {
        let source: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..70).flat_map(|start| (0..250).map(move |len| (start, len))) {
            let (mut target, mut expected) = ([0; 400], [0; 400]);
            expected[start..][..len].copy_from_slice(&source[3..][..len]);
            // SAFETY: both arrays are long enough.
            unsafe { super::copy_around_caches(target[start..].as_mut_ptr(), source[3..].as_ptr(), len) };
            assert_eq!(target, expected);
        }
    }
}
