//! The verifier, the printer and the interpreter, on kernels built by hand.

use std::sync::atomic::AtomicU32;

use gpufs_ir::interp::Interpreter;
use gpufs_ir::ir::*;
use gpufs_ir::launch::{Launch, Span};

const BUFFER: MemoryId = MemoryId(0);
const TABLE: MemoryId = MemoryId(1);
const TILE: MemoryId = MemoryId(2);

type Build = fn(&mut Builder, Value);

/// `build` is given the local index.
fn kernel(invocations: u32, subgroup_size: u32, build: impl FnOnce(&mut Builder, Value)) -> Kernel {
    let spaces = [
        ("out", Space::Buffer { index: 0, writable: true }),
        ("table", Space::Constant(vec![0; 8])),
        ("tile", Space::Workgroup { bytes: 4, zeroed: false }),
    ];
    let memories = spaces.map(|(name, space)| Memory { name: name.into(), space }).into();
    let workgroup_size = [invocations, 1, 1];
    let mut kernel =
        Kernel { name: "main".into(), workgroup_size, subgroup_size, buffers: 1, memories, ..Kernel::default() };
    let mut builder = Builder::new(&mut kernel.values, &mut kernel.body);
    let id = builder.define(Type::I32, Op::Builtin(Builtin::LocalIndex));
    build(&mut builder, id);
    kernel
}

fn word(memory: MemoryId, index: Value) -> Address {
    Address { memory, offset: 0, terms: vec![Term { index, stride: 4, count: None }] }
}

/// Runs one workgroup for each buffer, all on one interpreter.
fn run(kernel: &Kernel, buffers: &mut [[u32; 72]]) {
    #[repr(align(8))]
    struct Aligned([u32; 72]);

    verify(kernel).unwrap();
    let mut interpreter = Interpreter::new(kernel);
    for buffer in buffers {
        let (mut words, cancel) = (Aligned(*buffer), AtomicU32::new(0));
        let span = Span { base: words.0.as_mut_ptr().cast(), len: size_of_val(buffer) as u64 };
        let launch = Launch {
            pause: std::ptr::null(),
            buffers: &span,
            push: Span { len: 0, ..span },
            cancel: &cancel,
            groups: [1; 3],
            mappings: std::ptr::null(),
            mapping_count: 0,
        };
        // SAFETY: the kernel is valid, and its one buffer is aligned and outlives the run.
        unsafe { interpreter.run(&launch, [0; 3]) };
        *buffer = words.0;
    }
}

/// Stores the sum of the numbers below the local index.
fn triangle(b: &mut Builder, id: Value) {
    let [i, sum, result] = [(); 3].map(|()| b.values.fresh(Type::I32));
    let (zero, mut body) = (b.u32(0), Vec::new());
    let mut inner = Builder::new(b.values, &mut body);
    let condition = inner.compare(Compare::Eq, i, id);
    inner.body.push(Stmt::Exit { condition, results: vec![sum] });
    let next = vec![inner.binary_with(Binary::Add, i, 1), inner.binary(Binary::Add, sum, i)];
    b.body.push(Stmt::Loop(Loop { params: vec![i, sum], first: vec![zero; 2], body, next, results: vec![result] }));
    b.body.push(Stmt::Store(word(BUFFER, id), result));
}

#[test]
fn values_are_numbered_as_they_appear() {
    let text = r#"kernel "main": 8x1x1, subgroups of 4
m0 = buffer 0 "out"
m1 = constant, 8 bytes "table"
m2 = workgroup, 4 bytes "tile"
%0: i32 = local_index
%1: i32 = loop (%2: i32 = 0, %3: i32 = 0) {
  %4: bool = eq %2, %0
  exit %3 if %4
  %5: i32 = add %2, 1
  %6: i32 = add %3, %2
  next %5, %6
}
store m0[%0*4], %1
"#;
    assert_eq!(kernel(8, 4, triangle).to_string(), text);
}

#[test]
fn each_broken_rule_is_named_with_its_statement() {
    let refusal = |build: Build| verify(&kernel(1, 32, build)).unwrap_err().to_string();
    let cases: [(Build, &str); 9] = [
        (|b, id| _ = b.binary(Binary::FAdd, id, id), "cannot give i32, in `%1: i32 = fadd %0, %0`"),
        (|b, id| _ = b.select(id, id, id), "%0 has type i32, not bool"),
        (|b, id| _ = b.convert(Convert::Truncate, Type::I64, id), "does not go from i32 to i64"),
        (|b, id| b.body.push(Stmt::Let(id, Op::Unary(Unary::Not, id))), "%0 is defined twice"),
        (|b, id| b.body.push(Stmt::Store(word(TABLE, id), id)), "m1 is read-only, in `store m1[%0*4], %0`"),
        (|b, id| _ = b.define(Type::F64, Op::Load(word(BUFFER, id))), "f64 has a stride of 4"),
        (|b, id| _ = b.binary(Binary::Add, id, Value(id.0 + 1)), "%1 is used before it is defined"),
        (
            |b, id| {
                triangle(b, id);
                b.unary(Unary::Not, Value(id.0 + 1));
            },
            "%2 is used outside its scope",
        ),
        (|b, id| b.body.push(Stmt::Exit { condition: id, results: vec![] }), "directly in a loop's body"),
    ];
    for (build, words) in cases {
        assert!(refusal(build).contains(words), "`{}` lacks `{words}`", refusal(build));
    }
}

#[test]
fn lanes_leave_a_loop_one_by_one() {
    let mut buffers = [[0; 72]];
    run(&kernel(80, 32, triangle), &mut buffers);
    assert_eq!(buffers[0], std::array::from_fn(|id| (0..id as u32).sum::<u32>()));
}

#[test]
fn subgroups_have_the_size_that_the_kernel_asks_for() {
    for size in [1, 4, 32, 64] {
        let kernel = kernel(72, size, |b, id| {
            let sum =
                b.define(Type::I32, Op::Subgroup(Subgroup::Scan { op: Binary::Add, inclusive: false, value: id }));
            b.body.push(Stmt::Store(word(BUFFER, id), sum));
        });
        let mut buffers = [[0; 72]];
        run(&kernel, &mut buffers);
        assert_eq!(buffers[0], std::array::from_fn(|id| (id as u32 / size * size..id as u32).sum::<u32>()));
    }
}

#[test]
fn workgroup_memory_shows_nothing_of_the_last_run() {
    let kernel = kernel(1, 32, |b, id| {
        let secret = b.define(Type::I32, Op::Load(word(BUFFER, id)));
        let old = b.define(Type::I32, Op::Atomic(Atomic::Exchange(secret), word(TILE, id)));
        b.body.push(Stmt::Store(word(BUFFER, id), old));
    });
    let mut buffers = [[7; 72], [8; 72]];
    run(&kernel, &mut buffers);
    assert_eq!(buffers.map(|buffer| buffer[0]), [0, 0]);
}
