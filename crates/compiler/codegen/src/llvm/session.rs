//! One compilation, with an LLVM context and a thread of its own.
//!
//! LLVM ends the process when its fatal error handler returns, and cannot be unwound. So the handler reports to the
//! caller and then parks that thread for good: a fatal error leaks one compilation, and the process lives.

use std::cell::{OnceCell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::mpsc;
use std::thread;

use gpufs_limits::address_space::compiler_stack_bytes;

use super::Error;
use super::api::{self, Api, Ref};
use crate::target::{Isa, Target};

/// `LLVMCodeGenFileType`.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Assembly = 0,
    Object = 1,
}

thread_local! {
    static CALLER: OnceCell<mpsc::Sender<Result<Vec<u8>, Error>>> = const { OnceCell::new() };
}

pub fn run(api: &'static Api, text: &str, pipeline: &str, target: &Target, output: Output) -> Result<Vec<u8>, Error> {
    let (text, pipeline, target) = (text.to_owned(), pipeline.to_owned(), target.clone());
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        CALLER.with(|caller| drop(caller.set(sender.clone())));
        drop(sender.send(compile(api, &text, &pipeline, &target, output)));
    };
    // LLVM recurses along chains of instructions.
    let builder = thread::Builder::new().name("gpufs-llvm".into()).stack_size(compiler_stack_bytes() as usize);
    let thread = builder.spawn(work).map_err(Error::Thread)?;
    let result = receiver.recv().unwrap_or_else(|_| Err(Error::Fatal("its thread panicked".into())));
    // The next compile may need the room that the stack takes.
    if !matches!(result, Err(Error::Fatal(_))) {
        _ = thread.join();
    }
    result
}

pub extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a string that ends in a NUL.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().trim().to_owned();
    match CALLER.with(|caller| caller.get().cloned()) {
        Some(caller) => {
            drop(caller.send(Err(Error::Fatal(reason))));
            loop {
                thread::park();
            }
        }
        // Something else in the process, such as a Vulkan driver, uses this libLLVM too.
        None => eprintln!("LLVM ERROR: {reason}"),
    }
}

fn compile(api: &'static Api, text: &str, pipeline: &str, target: &Target, output: Output) -> Result<Vec<u8>, Error> {
    let diagnostics = Diagnostics { api, errors: RefCell::default() };
    let machine = machine(api, target).map_err(Error::Target)?;
    // SAFETY: it takes nothing.
    let context = Owned(unsafe { (api.LLVMContextCreate)() }, api.LLVMContextDispose);
    let handed = (&raw const diagnostics).cast_mut().cast();
    // SAFETY: the context is live. It is dropped after the module and before the diagnostics, as they are declared.
    unsafe { (api.LLVMContextSetDiagnosticHandler)(context.0, on_diagnostic, handed) };
    let module = parse(api, &context, &machine, text, target).map_err(Error::Parse)?;
    // SAFETY: the module is live.
    let verify = |message| unsafe { (api.LLVMVerifyModule)(module.0, api::VERIFIER_RETURNS_STATUS, message) };
    checked(api, verify).map_err(Error::Verify)?;
    tune(api, &module, target).map_err(Error::Target)?;
    if !pipeline.is_empty() {
        diagnostics.add_to(optimize(api, &machine, &module, pipeline)).map_err(Error::Passes)?;
    }
    diagnostics.add_to(emit(api, &machine, &module, output)).map_err(Error::Emit)
}

/// One of LLVM's objects, and the function that frees it.
struct Owned(Ref, unsafe extern "C" fn(Ref));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner.
        unsafe { (self.1)(self.0) }
    }
}

/// Without a handler that gathers them, LLVM prints its diagnostics, and exits after an error.
struct Diagnostics {
    api: &'static Api,
    errors: RefCell<Vec<String>>,
}

impl Diagnostics {
    /// A call that seems to have succeeded has failed if it reported an error.
    fn add_to<T>(&self, outcome: Result<T, String>) -> Result<T, String> {
        let errors = self.errors.take();
        outcome.and_then(|value| if errors.is_empty() { Ok(value) } else { Err(errors.join("; ")) })
    }
}

extern "C" fn on_diagnostic(info: Ref, diagnostics: *mut c_void) {
    // SAFETY: `compile` registered this pointer, to a value that outlives the context. `info` is live in this call.
    unsafe {
        let Diagnostics { api, errors } = &*diagnostics.cast::<Diagnostics>();
        if (api.LLVMGetDiagInfoSeverity)(info) == api::SEVERITY_ERROR {
            errors.borrow_mut().push(take((api.LLVMGetDiagInfoDescription)(info), api.LLVMDisposeMessage));
        }
    }
}

/// Copies one of LLVM's strings and frees it.
///
/// # Safety
/// `message` is null, or a string that `free` frees and nothing else owns.
unsafe fn take(message: *mut c_char, free: unsafe extern "C" fn(*mut c_char)) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().trim().to_owned();
        free(message);
        text
    }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|error| error.to_string())
}

/// Makes a call that gives true on failure, and may leave a message either way.
fn checked(api: &Api, call: impl FnOnce(*mut *mut c_char) -> c_int) -> Result<(), String> {
    let mut message = null_mut();
    let failed = call(&mut message) != 0;
    // SAFETY: the C API's messages are the caller's to free, with this function.
    let message = unsafe { take(message, api.LLVMDisposeMessage) };
    if failed { Err(message) } else { Ok(()) }
}

/// The machine is the architecture's plainest, so that it has no instruction that the features do not name.
fn machine(api: &Api, target: &Target) -> Result<Owned, String> {
    let (triple, features) = (c_string(target.triple)?, c_string(&target.features)?);
    let cpu = if target.isa == Isa::Neon { c"generic" } else { c"x86-64" };
    let mut backend = null_mut();
    // SAFETY: the strings outlive the calls, and `backend` is set once the first has succeeded.
    let machine = unsafe {
        checked(api, |message| (api.LLVMGetTargetFromTriple)(triple.as_ptr(), &mut backend, message))?;
        (api.LLVMCreateTargetMachine)(
            backend,
            triple.as_ptr(),
            cpu.as_ptr(),
            features.as_ptr(),
            api::OPTIMIZE_DEFAULT,
            api::RELOCATE_PIC,
            api::CODE_MODEL_SMALL,
        )
    };
    if machine.is_null() { Err(target.triple.into()) } else { Ok(Owned(machine, api.LLVMDisposeTargetMachine)) }
}

fn parse(api: &Api, context: &Owned, machine: &Owned, text: &str, target: &Target) -> Result<Owned, String> {
    // SAFETY: the machine is live, and the layout and its string are ours to free.
    let layout = unsafe {
        let layout = Owned((api.LLVMCreateTargetDataLayout)(machine.0), api.LLVMDisposeTargetData);
        take((api.LLVMCopyStringRepOfTargetData)(layout.0), api.LLVMDisposeMessage)
    };
    // The parser takes default alignments from the layout. Sharing the first line keeps the text's line numbers.
    let text = format!(r#"target datalayout = "{layout}" target triple = "{}" {text}"#, target.triple);
    let mut module = null_mut();
    // SAFETY: the buffer is a copy of `text`, which the parser takes over.
    checked(api, |message| unsafe {
        let name = c"kernel".as_ptr();
        let buffer = (api.LLVMCreateMemoryBufferWithMemoryRangeCopy)(text.as_ptr().cast(), text.len(), name);
        (api.LLVMParseIRInContext)(context.0, buffer, &mut module, message)
    })?;
    Ok(Owned(module, api.LLVMDisposeModule))
}

/// Gives each function the attributes that follow from the target.
fn tune(api: &Api, module: &Owned, target: &Target) -> Result<(), String> {
    let cpu = c_string(target.cpu)?;
    // Probes make a frame that outgrows the stack hit its guard page.
    let mut attributes = vec![(c"tune-cpu", cpu.as_c_str()), (c"probe-stack", c"inline-asm")];
    if target.isa == Isa::Avx512 {
        attributes.extend([(c"min-legal-vector-width", c"512"), (c"prefer-vector-width", c"512")]);
    }
    // SAFETY: the module is live, its list of functions ends with null, and LLVM copies the strings.
    unsafe {
        let mut function = (api.LLVMGetFirstFunction)(module.0);
        while !function.is_null() {
            if (api.LLVMIsDeclaration)(function) == 0 {
                for (key, value) in &attributes {
                    (api.LLVMAddTargetDependentFunctionAttr)(function, key.as_ptr(), value.as_ptr());
                }
            }
            function = (api.LLVMGetNextFunction)(function);
        }
    }
    Ok(())
}

fn optimize(api: &Api, machine: &Owned, module: &Owned, pipeline: &str) -> Result<(), String> {
    let pipeline = c_string(pipeline)?;
    // SAFETY: all four arguments are live. Taking an error's message frees the error.
    unsafe {
        let options = Owned((api.LLVMCreatePassBuilderOptions)(), api.LLVMDisposePassBuilderOptions);
        let error = (api.LLVMRunPasses)(module.0, pipeline.as_ptr(), machine.0, options.0);
        if error.is_null() { Ok(()) } else { Err(take((api.LLVMGetErrorMessage)(error), api.LLVMDisposeErrorMessage)) }
    }
}

fn emit(api: &Api, machine: &Owned, module: &Owned, output: Output) -> Result<Vec<u8>, String> {
    let mut buffer = null_mut();
    // SAFETY: the machine and the module are live. On success the buffer is ours, and holds that many bytes.
    unsafe {
        (api.LLVMSetTargetMachineAsmVerbosity)(machine.0, (output == Output::Assembly).into());
        checked(api, |message| {
            (api.LLVMTargetMachineEmitToMemoryBuffer)(machine.0, module.0, output as c_int, message, &mut buffer)
        })?;
        let buffer = Owned(buffer, api.LLVMDisposeMemoryBuffer);
        Ok(std::slice::from_raw_parts((api.LLVMGetBufferStart)(buffer.0), (api.LLVMGetBufferSize)(buffer.0)).to_vec())
    }
}
