//! The part of LLVM's C API that we call, looked up by name.

use std::error::Error;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use super::{OLDEST_VERSION, OpenError, session};

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;
/// Where LLVM may leave a string that the caller must free.
type Message = *mut *mut c_char;
type Text = *const c_char;

pub const OPTIMIZE_DEFAULT: c_int = 2;
pub const RELOCATE_PIC: c_int = 2;
pub const CODE_MODEL_SMALL: c_int = 3;
pub const VERIFIER_RETURNS_STATUS: c_int = 2;
pub const SEVERITY_ERROR: c_int = 0;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            pub version: u32,
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            /// The error is the first function that the library lacks.
            fn bind(library: &Library, version: u32) -> Result<Api, &'static str> {
                // SAFETY: each type is the one in LLVM's headers, whose C API keeps its signatures.
                unsafe { Ok(Api { version, $($name: *library.get(stringify!($name)).or(Err(stringify!($name)))?,)* }) }
            }
        }
    };
}

functions! {
    LLVMInstallFatalErrorHandler(extern "C" fn(Text));
    LLVMDisposeMessage(*mut c_char);
    LLVMGetErrorMessage(Ref) -> *mut c_char;
    LLVMDisposeErrorMessage(*mut c_char);

    LLVMContextCreate() -> Ref;
    LLVMContextDispose(Ref);
    LLVMContextSetDiagnosticHandler(Ref, extern "C" fn(Ref, *mut c_void), *mut c_void);
    LLVMGetDiagInfoSeverity(Ref) -> c_int;
    LLVMGetDiagInfoDescription(Ref) -> *mut c_char;

    LLVMCreateMemoryBufferWithMemoryRangeCopy(Text, usize, Text) -> Ref;
    LLVMGetBufferStart(Ref) -> *const u8;
    LLVMGetBufferSize(Ref) -> usize;
    LLVMDisposeMemoryBuffer(Ref);

    LLVMParseIRInContext(Ref, Ref, *mut Ref, Message) -> c_int;
    LLVMVerifyModule(Ref, c_int, Message) -> c_int;
    LLVMDisposeModule(Ref);
    LLVMGetFirstFunction(Ref) -> Ref;
    LLVMGetNextFunction(Ref) -> Ref;
    LLVMIsDeclaration(Ref) -> c_int;
    LLVMAddTargetDependentFunctionAttr(Ref, Text, Text);

    LLVMCreatePassBuilderOptions() -> Ref;
    LLVMDisposePassBuilderOptions(Ref);
    LLVMRunPasses(Ref, Text, Ref, Ref) -> Ref;

    LLVMGetTargetFromTriple(Text, *mut Ref, Message) -> c_int;
    LLVMCreateTargetMachine(Ref, Text, Text, Text, c_int, c_int, c_int) -> Ref;
    LLVMDisposeTargetMachine(Ref);
    LLVMSetTargetMachineAsmVerbosity(Ref, c_int);
    LLVMCreateTargetDataLayout(Ref) -> Ref;
    LLVMCopyStringRepOfTargetData(Ref) -> *mut c_char;
    LLVMDisposeTargetData(Ref);
    LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_int, Message, *mut Ref) -> c_int;
}

impl Api {
    pub fn open(path: &Path) -> Result<&'static Api, OpenError> {
        // Registering targets is not thread-safe, so it happens once for each library, under this lock.
        static OPEN: Mutex<Vec<&'static Api>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);

        let library = load(path)?;
        let incomplete = |symbol| OpenError::Incomplete { path: path.to_owned(), symbol };
        if !has(library, "LLVMContextCreate") {
            return Err(incomplete("LLVMContextCreate"));
        }
        let version = version(library).ok_or_else(|| OpenError::TooOld { path: path.to_owned() })?;
        let api = Api::bind(library, version).map_err(incomplete)?;
        if let Some(known) = open.iter().find(|known| std::ptr::fn_addr_eq(known.LLVMRunPasses, api.LLVMRunPasses)) {
            return Ok(known);
        }

        let native = if cfg!(target_arch = "aarch64") { "AArch64" } else { "X86" };
        for backend in ["X86", "AArch64"] {
            if register(library, backend).is_none() && backend == native {
                return Err(incomplete("back end for this processor"));
            }
        }
        // SAFETY: the handler is a plain function, valid for the life of the process.
        unsafe { (api.LLVMInstallFatalErrorHandler)(session::on_fatal_error) };
        let api = &*Box::leak(Box::new(api));
        open.push(api);
        Ok(api)
    }
}

/// The library is never unloaded: LLVM's global destructors do not expect that.
fn load(path: &Path) -> Result<&'static Library, OpenError> {
    // SAFETY: this runs the library's constructors. It is one that the user or the system installed as libLLVM.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            let cause = cause.strip_prefix(&format!("{}: ", path.display())).unwrap_or(&cause).to_owned();
            Err(OpenError::Unloadable { path: path.to_owned(), cause })
        }
    }
}

fn has(library: &Library, name: &str) -> bool {
    // SAFETY: the address is not used.
    unsafe { library.get::<*const c_void>(name).is_ok() }
}

/// The major version, unless it is too old.
fn version(library: &Library) -> Option<u32> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    // SAFETY: that is the function's type.
    let Ok(get_version) = (unsafe { library.get::<GetVersion>("LLVMGetVersion") }) else {
        // `LLVMGetVersion` came with 16, and this one with 15.
        return has(library, "LLVMGetAggregateElement").then_some(OLDEST_VERSION);
    };
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: it writes one number through each pointer.
    unsafe { get_version(&mut major, &mut minor, &mut patch) };
    Some(major)
}

/// Gives `None` if the library was built without that back end.
fn register(library: &Library, backend: &str) -> Option<()> {
    for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
        // SAFETY: these take and give nothing, and the caller holds the lock that keeps other threads out.
        unsafe { library.get::<unsafe extern "C" fn()>(format!("LLVMInitialize{backend}{part}")).ok()?() };
    }
    Some(())
}
