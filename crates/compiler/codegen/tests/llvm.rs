//! Hand-written LLVM IR, compiled by libLLVM 15 and by the Rust toolchain's, then loaded and run.

use std::fs;

use gpufs_codegen::llvm::{Code, Error, Llvm, LoadError, OpenError};
use gpufs_codegen::target::{Isa, Target};
use gpufs_ir::ir::{self, Convert, Type, Unary};

const PIPELINE: &str = "default<O2>";
const ANSWER: &str = "define void @f(ptr %in, ptr %out) { store i64 42, ptr %out  ret void }";

fn libraries() -> [Llvm; 2] {
    [Llvm::from_system(15).expect("libLLVM 15"), Llvm::from_toolchain().expect("the toolchain's libLLVM")]
}

/// The text as each libLLVM compiles it for each target of the host.
fn builds(text: &str) -> Vec<Code> {
    let build = |llvm: &Llvm, target| Code::load(&llvm.compile(text, PIPELINE, &target).unwrap()).unwrap();
    libraries().iter().flat_map(|llvm| Target::all_on_host().into_iter().map(|target| build(llvm, target))).collect()
}

/// Calls `@f`, which reads the input and writes up to `N` words.
fn call<const N: usize>(code: &Code, input: &[u64]) -> [u64; N] {
    let mut output = [0; N];
    // SAFETY: every `@f` here has this type, and keeps within what its test passes.
    unsafe {
        let f: unsafe extern "C" fn(*const u64, *mut u64) = std::mem::transmute(code.function("f").unwrap());
        f(input.as_ptr(), output.as_mut_ptr());
    }
    output
}

#[test]
fn versions_are_told_apart() {
    let [old, new] = libraries();
    assert_eq!(old.version(), 15);
    assert!(new.version() > 15);
    for entry in fs::read_dir(new.path().parent().unwrap()).unwrap().flatten() {
        // One of these is a linker script.
        if entry.file_name().to_string_lossy().starts_with("libLLVM") {
            assert_eq!(Llvm::open(entry.path()).unwrap().version(), new.version());
        }
    }
}

#[test]
fn a_file_that_is_no_libllvm_is_refused_with_the_cause() {
    let missing = Llvm::open("/nonexistent/libLLVM.so").unwrap_err().to_string();
    assert!(missing.starts_with("cannot load /nonexistent/libLLVM.so: ") && missing.contains("No such"), "{missing}");
    assert!(matches!(
        Llvm::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")),
        Err(OpenError::Unloadable { .. })
    ));
    assert!(matches!(Llvm::open("libm.so.6"), Err(OpenError::Incomplete { .. })));
}

#[test]
fn constants_tables_and_calls_are_linked() {
    let text = r#"
        @table = constant [4 x i64] [i64 10, i64 20, i64 30, i64 40]
        @functions = private constant [2 x ptr] [ptr @double, ptr @choose]
        define i64 @double(i64 %x) noinline { %y = add i64 %x, %x  ret i64 %y }
        define internal i64 @choose(i64 %x) noinline {
          switch i64 %x, label %e [i64 0, label %a  i64 1, label %b  i64 2, label %c  i64 3, label %d]
          a: %va = call i64 @double(i64 1)  ret i64 %va
          b: %vb = call i64 @double(i64 50)  ret i64 %vb
          c: %vc = load volatile i64, ptr @table  ret i64 %vc
          d: fence seq_cst  ret i64 7
          e: ret i64 0
        }
        define void @f(ptr %in, ptr %out) {
          %i = load i64, ptr %in
          %p = getelementptr i64, ptr @table, i64 %i
          %t = load i64, ptr %p
          %q = getelementptr ptr, ptr @functions, i64 %i
          %g = load ptr, ptr %q
          %r = call i64 %g(i64 %i)
          %v0 = insertelement <4 x i64> zeroinitializer, i64 %t, i32 0
          %v1 = insertelement <4 x i64> %v0, i64 %r, i32 1
          %v = add <4 x i64> %v1, <i64 1000, i64 2000, i64 3000, i64 4000>
          store <4 x i64> %v, ptr %out, align 8
          ret void
        }"#;
    for code in builds(text) {
        assert_eq!(call(&code, &[0]), [1010, 2000, 3000, 4000]);
        assert_eq!(call(&code, &[1]), [1020, 2100, 3000, 4000]);
    }
}

#[test]
fn memory_functions_resolve() {
    let text = r#"
        declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
        declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
        declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
        define void @f(ptr %in, ptr %out) {
          %n = load i64, ptr %in
          %second = getelementptr i64, ptr %out, i64 1
          %fourth = getelementptr i64, ptr %out, i64 3
          call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %in, i64 %n, i1 false)
          call void @llvm.memmove.p0.p0.i64(ptr %second, ptr %out, i64 %n, i1 false)
          call void @llvm.memset.p0.i64(ptr %fourth, i8 -1, i64 %n, i1 false)
          ret void
        }"#;
    for code in builds(text) {
        assert_eq!(call(&code, &[16, 5]), [16, 16, 5, u64::MAX, u64::MAX, 0]);
    }
}

const FLOATS: [(Type, &str); 3] = [(Type::F16, "half"), (Type::F32, "float"), (Type::F64, "double")];
const SAMPLES: [f64; 8] = [0.5, 1.5, 2.5, 7.75, 0.1, 1e-6, 65519.0, 1.000_488_281_250_001];

/// `%x` is the input, of type `from`; `body` defines `%y`, of type `to`.
fn check_function(from: (Type, &str), to: &str, declaration: &str, body: &str, expect: impl Fn(u64) -> u64) {
    let text = format!(
        "{declaration}\ndefine void @f(ptr %in, ptr %out) {{ %x = load {}, ptr %in  {body}  store {to} %y, ptr %out  ret void }}",
        from.1
    );
    for code in builds(&text) {
        for bits in SAMPLES.map(|x| from.0.float_bits(x)) {
            assert_eq!(call(&code, &[bits]), [expect(bits)], "{body} of {bits:#x}");
        }
    }
}

#[test]
fn float_functions_resolve() {
    let roundings = ["roundeven", "rint", "nearbyint"].map(|name| (name, Unary::RoundEven));
    let others = [("floor", Unary::Floor), ("ceil", Unary::Ceil), ("trunc", Unary::Trunc), ("sqrt", Unary::Sqrt)];
    for (ty, t) in FLOATS {
        for (name, op) in roundings.into_iter().chain(others) {
            let function = format!("{t} @llvm.{name}.f{}", ty.bits());
            let (declaration, body) = (format!("declare {function}({t})"), format!("%y = call {function}({t} %x)"));
            check_function((ty, t), t, &declaration, &body, |x| ir::unary(op, ty, x));
        }
        let function = format!("{t} @llvm.fma.f{}", ty.bits());
        let (declaration, body) =
            (format!("declare {function}({t}, {t}, {t})"), format!("%y = call {function}({t} %x, {t} %x, {t} %x)"));
        check_function((ty, t), t, &declaration, &body, |x| ir::fma(ty, x, x, x));
    }
}

#[test]
fn halves_convert() {
    let [half, wider @ ..] = FLOATS;
    for wide in wider {
        for (op, from, to) in [("fpext", half, wide), ("fptrunc", wide, half)] {
            let body = format!("%y = {op} {} %x to {}", from.1, to.1);
            check_function(from, to.1, "", &body, |x| ir::convert(Convert::Float, from.0, to.0, x));
        }
    }
}

#[test]
fn each_isa_uses_its_whole_registers() {
    let text = "define void @f(ptr %p) {
        %x = load <16 x float>, ptr %p  %y = fmul <16 x float> %x, %x  store <16 x float> %y, ptr %p  ret void }";
    for llvm in libraries() {
        for (isa, register) in [(Isa::Sse, "%xmm"), (Isa::Avx2, "%ymm"), (Isa::Avx512, "%zmm"), (Isa::Neon, ".4s")] {
            let assembly = llvm.assembly(text, PIPELINE, &Target::baseline(isa)).unwrap();
            let multiplies = assembly.lines().filter(|line| line.contains("mul") && line.contains(register));
            assert_eq!(multiplies.count() as u32, 16 / isa.lanes(), "{llvm:?}: {assembly}");
        }
    }
}

#[test]
fn what_llvm_rejects_is_an_error_and_the_next_compile_works() {
    let target = Target::baseline(Isa::Sse);
    let undominated = "define i32 @f() { %a = add i32 %b, 1  %b = add i32 %a, 1  ret i32 %b }";
    let diagnosed = r#"define void @f() { call void asm sideeffect "nonsense", ""()  ret void }"#;
    let unselectable = "declare i32 @llvm.x86.sse42.crc32.32.32(i32, i32)
        define i32 @f(i32 %x) { %y = call i32 @llvm.x86.sse42.crc32.32.32(i32 %x, i32 %x)  ret i32 %y }";
    for llvm in libraries() {
        let error = |text, pipeline| llvm.compile(text, pipeline, &target).unwrap_err();
        assert!(matches!(error("\n\nnonsense", PIPELINE), Error::Parse(text) if text.contains("kernel:3:")));
        assert!(matches!(error(undominated, PIPELINE), Error::Verify(text) if text.contains("dominate")));
        assert!(matches!(error(ANSWER, "nonsense"), Error::Passes(text) if text.contains("nonsense")));
        assert!(matches!(error(diagnosed, PIPELINE), Error::Emit(text) if text.contains("nonsense")));
        assert!(matches!(error(unselectable, PIPELINE), Error::Fatal(text) if text.contains("crc32")));
        let code = Code::load(&llvm.compile(ANSWER, PIPELINE, &Target::host()).unwrap()).unwrap();
        assert_eq!(call(&code, &[]), [42]);
    }
}

#[test]
fn the_loader_refuses_by_name() {
    let [llvm, _] = libraries();
    let load = |text, target| Code::load(&llvm.compile(text, "", &target).unwrap());
    let calls = "declare i32 @getpid()  define i32 @f() { %x = call i32 @getpid()  ret i32 %x }";
    assert!(matches!(load(calls, Target::host()), Err(LoadError::Undefined(name)) if name == "getpid"));
    assert!(matches!(load("@x = global i32 1", Target::host()), Err(LoadError::Writable(name)) if name == ".data"));
    let foreign = Target::baseline(if Target::host().isa == Isa::Neon { Isa::Sse } else { Isa::Neon });
    assert!(matches!(load(ANSWER, foreign), Err(LoadError::Foreign(_))));
    assert!(matches!(load(ANSWER, Target::host()).unwrap().entry("g"), Err(LoadError::NoFunction(_))));
}

#[test]
fn a_damaged_object_never_panics() {
    let text = "@x = constant i64 5  define i64 @f() { %x = load volatile i64, ptr @x  ret i64 %x }";
    let object = libraries()[0].compile(text, "", &Target::host()).unwrap();
    for at in 0..object.len() {
        assert!(Code::load(&object[..at]).is_err());
        let mut damaged = object.clone();
        damaged[at] ^= 0xff;
        drop(Code::load(&damaged));
    }
}

#[test]
fn code_is_not_writable_and_constants_are_not_executable() {
    let text = "@x = constant i64 5  define void @f(ptr %in, ptr %out) { store ptr @x, ptr %out  ret void }";
    let code = builds(text).remove(0);
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let permissions = |address: u64| {
        maps.lines().find_map(|line| {
            let fields: Vec<_> = line.splitn(3, ['-', ' ']).collect();
            let [start, end] = [0, 1].map(|field| u64::from_str_radix(fields[field], 16).unwrap());
            (start..end).contains(&address).then(|| &fields[2][..3])
        })
    };
    assert_eq!(permissions(code.function("f").unwrap() as u64), Some("r-x"));
    assert_eq!(permissions(call::<1>(&code, &[])[0]), Some("r--"));
}

#[test]
fn threads_compile_at_once() {
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| builds(ANSWER).iter().for_each(|code| assert_eq!(call(code, &[]), [42])));
        }
    });
}
