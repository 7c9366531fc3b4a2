//! What shaders come to in the vector IR, and that the verifier misses no guard of theirs.

mod support;

use gpufs_codegen::target::Isa;
use gpufs_codegen::vector::{End, Function, Odds, Op, Predicate, Source, Stmt, Verified};

const HEAD: &str = "
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    #extension GL_EXT_shader_16bit_storage : require
    struct Block { float16_t scale; uint16_t pairs[8]; };
    layout(binding = 0) readonly buffer Floats { float a[]; };
    layout(binding = 1) readonly buffer Blocks { Block blocks[]; };
    layout(binding = 2) readonly buffer Halves { float16_t h[]; };
    layout(binding = 3) buffer Results { float b[]; };
    layout(push_constant) uniform Push { uint n; };";

const AFFINE: &str = "b[id] = a[(4 * id + 8) >> 2];";
const RECORDS: &str = "b[id] = float(blocks[n + id / 4].pairs[id % 4 * 2]) * blocks[n + id / 4].scale;";
const WRAPPED: &str = "b[id] = a[(id + 1) % n];";
const HALVES: &str = "float16_t x = h[id]; b[id] = (x * x + x) * (x + x);";
const ROWS: &str = "float sum = 0; for (uint k = 0; k < n; k++) sum += a[id * n + k]; b[id] = sum;";
const SCATTERED: &str = "b[uint(a[id])] = h[uint(a[id + 1])];";

fn function(body: &str, isa: Isa) -> Function {
    let source =
        format!("{HEAD} layout(local_size_x = 32) in; void main() {{ uint id = gl_GlobalInvocationID.x; {body} }}");
    support::generate(&source, isa, Some(1)).function.clone()
}

fn change(body: &mut [Stmt], edit: &impl Fn(&mut Stmt)) {
    for stmt in body {
        edit(stmt);
        stmt.blocks_mut().iter_mut().for_each(|block| change(&mut block.body, edit));
    }
}

/// The text, with only the likely arm of each branch.
fn usual_way(body: &str, isa: Isa) -> String {
    let mut function = function(body, isa);
    change(&mut function.body, &|stmt| {
        if let Stmt::If { odds: Odds::Likely, arms: [_, otherwise], .. } = stmt {
            (otherwise.body, otherwise.end) = (Vec::new(), End::Yield(Vec::new()));
        }
    });
    function.to_string()
}

#[test]
fn a_copy_is_one_check_one_load_and_one_store() {
    assert_eq!(function("b[id] = a[id];", Isa::Avx512).to_string(), include_str!("text/copy.ir"));
}

#[test]
fn patterns_need_no_gather() {
    for isa in Isa::ALL {
        for body in [AFFINE, RECORDS, WRAPPED, ROWS] {
            let text = usual_way(body, isa);
            assert!(text.contains("= load") && !text.contains("ptrx") && !text.contains("lanes"), "{isa}: {text}");
        }
        assert!(usual_way(SCATTERED, isa).contains("ptrx"));
    }
}

#[test]
fn halves_are_converted_once() {
    let text = usual_way(HALVES, Isa::Avx2);
    assert_eq!((text.matches("fpext").count(), text.matches("fptrunc").count()), (2, 1), "{text}");
    let precise = usual_way(&HALVES.replace("b[id] =", "precise float y = b[id] ="), Isa::Avx2);
    assert_eq!(precise.matches("fptrunc").count(), 4, "{precise}");
}

#[test]
fn a_precise_sum_keeps_its_order() {
    let reductions = |body: &str| usual_way(body, Isa::Avx512).matches("f32x32 = fusable fadd").count();
    assert_eq!((reductions(ROWS), reductions(&format!("precise {ROWS}"))), (5, 0));
}

#[test]
fn a_filter_s_taps_are_no_row() {
    assert!(!usual_way(&ROWS.replace("id * n", "id"), Isa::Avx512).contains("f32x32"));
}

#[test]
fn a_bound_is_found_however_long_its_proof() {
    for terms in 1..20 {
        let index = Vec::from_iter((0..terms).map(|at| format!("(uint(a[id + {at}]) & 1u)"))).join(" + ");
        let body = format!("vec4 t[32]; for (uint k = 0; k < n; k++) t[k % 32] = vec4(k); b[id] = t[{index}].y;");
        assert!(function(&body, Isa::Avx2).to_string().contains("ptrx"));
    }
}

#[test]
fn a_weaker_guard_is_refused() {
    let edits: [&dyn Fn(&mut Op); 4] = [
        &|op| {
            if let Op::Places { end, .. } = op {
                *end -= 1
            }
        },
        &|op| {
            if let Op::Compare(predicate @ Predicate::Ult, ..) = op {
                *predicate = Predicate::Ule
            }
        },
        &|op| {
            if let Op::Open(Source::Buffer { writable, .. }) = op {
                *writable = false
            }
        },
        &|op| {
            if let Op::Open(Source::Buffer { index, .. }) = op {
                *index += 4
            }
        },
    ];
    for isa in Isa::ALL {
        for body in [AFFINE, RECORDS, WRAPPED, HALVES, ROWS, SCATTERED] {
            let sound = function(body, isa);
            for (number, edit) in edits.iter().enumerate() {
                let mut function = sound.clone();
                change(&mut function.body, &|stmt| {
                    if let Stmt::Let(_, op) = stmt {
                        edit(op)
                    }
                });
                assert!(Verified::new(function).is_err(), "{isa}, edit {number}: {body}");
            }
        }
    }
}

/// x86 would return the third and the fourth in x87 registers.
#[test]
fn scalar_floats_leave_a_piece_as_bits() {
    let steps = "v = v * v.yzwx + a[0];".repeat(3000);
    let source = format!("{HEAD} void main() {{ vec4 v = vec4(a[1], a[2], a[3], a[4]); {steps} b[0] = dot(v, v); }}");
    let text = gpufs_codegen::llvm::print(&support::generate(&source, Isa::Avx2, Some(0)).function);
    let returns = Vec::from_iter(text.lines().filter(|line| line.trim_start().starts_with("ret { i1,")));
    assert!(returns.iter().any(|line| line.matches("i32").count() >= 4), "{returns:?}");
    assert!(!returns.iter().any(|line| line.contains("float")), "{returns:?}");
}
