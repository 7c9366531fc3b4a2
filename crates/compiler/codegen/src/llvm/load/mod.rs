//! Loads the relocatable objects that LLVM emits for a kernel: functions and constants, with no variables.

mod libcalls;
mod link;
mod relocate;

use std::io;

use link::Linker;
use memmap2::{Mmap, MmapMut};
use object::Architecture;
use rustc_hash::FxHashMap;

use crate::launch::Entry;

const HOST: Architecture = if cfg!(target_arch = "aarch64") { Architecture::Aarch64 } else { Architecture::X86_64 };

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the object is damaged: {0}")]
    Unreadable(#[from] object::Error),
    #[error("the object is damaged: {0}")]
    Malformed(&'static str),
    #[error("the object is for another processor ({0:?})")]
    Foreign(Architecture),
    #[error("the code has writable data, in {0}")]
    Writable(String),
    #[error("the code needs {0}, which the loader does not provide")]
    Undefined(String),
    #[error("the code needs relocation type {0}, which the loader does not know")]
    Relocation(u32),
    #[error("the code defines no function {0}")]
    NoFunction(String),
    #[error("cannot map the code: {0}")]
    Map(#[from] io::Error),
}

/// Machine code in memory. No page of it is ever both writable and executable, and its constants are never executable.
#[derive(Debug)]
pub struct Code {
    map: Mmap,
    functions: FxHashMap<String, usize>,
}

impl Code {
    pub fn load(object: &[u8]) -> Result<Code, LoadError> {
        // SAFETY: it only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let linker = Linker::new(object, page)?;
        if linker.architecture() != HOST {
            return Err(LoadError::Foreign(linker.architecture()));
        }
        let mut map = MmapMut::map_anon(linker.image_bytes)?;
        let base = map.as_ptr() as u64;
        linker.link(&mut map, base)?;
        let map = map.make_read_only()?;
        make_executable(&map[..linker.code_bytes])?;
        Ok(Code { map, functions: linker.functions()? })
    }

    /// A thread calls this before it runs code that another thread may have loaded. An Arm core may else go on with
    /// instructions that it fetched from those addresses earlier.
    #[inline]
    pub fn synchronize() {
        // SAFETY: it only empties this core's pipeline.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!("isb", options(nostack, preserves_flags));
        }
    }

    /// The code, and after it the constants.
    pub fn image(&self) -> &[u8] {
        &self.map
    }

    /// Where a function with external linkage starts. The address is good until `self` is dropped.
    pub fn function(&self, name: &str) -> Result<*const u8, LoadError> {
        let code = self.functions.get(name).and_then(|&offset| self.map.get(offset));
        code.map(std::ptr::from_ref).ok_or_else(|| LoadError::NoFunction(name.to_owned()))
    }

    /// [`Code::function`] for a kernel. Whoever calls the result vouches that it is one, and that `self` still lives.
    pub fn entry(&self, name: &str) -> Result<Entry, LoadError> {
        // SAFETY: the address is not null, and `Entry` is an unsafe function, whose caller answers for the rest.
        self.function(name).map(|address| unsafe { std::mem::transmute::<*const u8, Entry>(address) })
    }
}

fn make_executable(pages: &[u8]) -> io::Result<()> {
    #[cfg(target_arch = "aarch64")]
    {
        unsafe extern "C" {
            fn __clear_cache(start: *const u8, end: *const u8);
        }
        // SAFETY: the range is mapped.
        unsafe { __clear_cache(pages.as_ptr_range().start, pages.as_ptr_range().end) };
    }
    // SAFETY: these are whole pages of our own mapping, and they stay readable.
    match unsafe { libc::mprotect(pages.as_ptr().cast_mut().cast(), pages.len(), libc::PROT_READ | libc::PROT_EXEC) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
