//! What tells one build of the compiler from another.

use std::ffi::{c_int, c_void};
use std::slice;

const NT_GNU_BUILD_ID: u32 = 3;

/// The linker's hash of the program or library that this code is in.
pub fn build_id() -> Option<Vec<u8>> {
    let mut found: Option<Vec<u8>> = None;
    // SAFETY: `visit` takes the pointer for what it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
    // SAFETY: the dynamic linker passes a loaded object's headers, and `build_id` passed `found`.
    let (base, headers, found) = unsafe {
        let info = &*info;
        let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        (info.dlpi_addr as usize, headers, &mut *found.cast::<Option<Vec<u8>>>())
    };
    let segments = |kind| {
        let of_kind = headers.iter().filter(move |header| header.p_type == kind);
        of_kind.map(|header| (base + header.p_vaddr as usize, header.p_memsz as usize, header.p_align as usize))
    };
    let here = build_id as *const () as usize;
    if !segments(libc::PT_LOAD).any(|(start, len, _)| (start..start + len).contains(&here)) {
        return 0;
    }
    *found = segments(libc::PT_NOTE).find_map(|(start, len, alignment)| {
        // SAFETY: our own notes are mapped and never change.
        id_in(unsafe { slice::from_raw_parts(start as *const u8, len) }, alignment.max(4))
    });
    1
}

/// A note is the lengths of its name and its contents, its type, and then those two, each padded.
fn id_in(mut notes: &[u8], alignment: usize) -> Option<Vec<u8>> {
    loop {
        let word = |index: usize| Some(u32::from_ne_bytes(*notes.get(4 * index..)?.first_chunk()?));
        let name_end = 12 + word(0)? as usize;
        let start = name_end.next_multiple_of(alignment);
        let end = start + word(1)? as usize;
        if word(2)? == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return notes.get(start..end).map(<[u8]>::to_vec);
        }
        notes = notes.get(end.next_multiple_of(alignment)..)?;
    }
}
