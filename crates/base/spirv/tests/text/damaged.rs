//! Damaged input gets an error or a faithful result, and never a panic.

use fastrand::Rng;
use gpufs_spirv::text;

use crate::{KEEP_IDS, RAW_IDS, SQUARE, asm, bytes, dis, words};

const MORE: &str = "
%glsl = OpExtInstImport \"GLSL.std.450\"  %debug = OpExtInstImport \"NonSemantic.Shader.DebugInfo.100\"
%half = OpTypeFloat 16  %double = OpTypeFloat 64  %long = OpTypeInt 64 1
%h = OpConstant %half -0x1.8p+16  %d = OpConstant %double 1.5e-3  %l = OpSpecConstant %long -9
%o = OpSpecConstantOp %long CompositeExtract %l 1  %e = OpExtInst %half %glsl FMax %h %h
%n = OpExtInst %void %debug DebugSource %s  %s = OpString \"a \\\" é\"
OpSwitch %l %start -1 %start  OpStore %place %h Aligned|Volatile 4  OpCapability !1
";

#[test]
fn damaged_text() {
    let source = SQUARE.to_owned() + MORE;
    let extremes = "! \" \\ = | - 0 0x 0x.p 0x1p2147483647 0x1p-2147483648 1e999 %4294967295 %4294967294 64 65 \0 é";
    let tokens = Vec::from_iter(source.split_whitespace().chain(extremes.split(' ').cycle().take(200)));
    let (mut random, mut accepted) = (Rng::with_seed(2), 0);
    for _ in 0..3000 {
        let mut damaged = Vec::from_iter(source.split(' ').map(|word| word.as_bytes().to_vec()));
        let at = std::iter::repeat_with(|| random.usize(..damaged.len())).find(|&at| !damaged[at].is_empty()).unwrap();
        let len = damaged[at].len();
        match random.u8(..4) {
            0 => damaged[at][random.usize(..len)] = random.u8(..),
            1 => damaged[at].truncate(random.usize(..len)),
            _ => damaged[at] = tokens[random.usize(..tokens.len())].into(),
        }
        let damaged = damaged.join(&b' ');
        _ = text::to_binary(&damaged[..random.usize(..damaged.len())]);
        match text::assemble(&damaged, KEEP_IDS) {
            Ok(assembled) => accepted += usize::from(text::disassemble(&assembled.binary, RAW_IDS).is_ok()),
            Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
        }
    }
    assert!((300..2700).contains(&accepted), "{accepted}");
}

#[test]
fn damaged_modules() {
    let module = words(&asm(SQUARE.to_owned() + MORE));
    let (mut random, mut faithful) = (Rng::with_seed(3), 0);
    for _ in 0..3000 {
        let mut damaged = module.clone();
        let word = &mut damaged[random.usize(5..module.len())];
        *word =
            [*word ^ 1 << random.u32(..32), *word & !0xffff | random.u32(1..400), random.u32(..)][random.usize(..3)];
        let damaged = bytes(&damaged);
        _ = text::disassemble(&damaged[..random.usize(..damaged.len())], Default::default());
        let Ok(source) = text::disassemble(&damaged, RAW_IDS) else { continue };
        match text::assemble(source.as_bytes(), KEEP_IDS) {
            // No id can have these numbers, so they are only names.
            Ok(_) if source.split_whitespace().any(|word| ["%0", "%4294967295"].contains(&word)) => {}
            Ok(again) => {
                assert!(again.binary[20..] == damaged[20..], "{source}");
                assert!(asm(dis(&damaged))[12..] == asm(&source)[12..], "{source}");
                faithful += 1;
            }
            Err(error) => assert!(error.message.contains("a second time"), "{error}"),
        }
    }
    assert!(faithful > 500, "{faithful}");
}

#[test]
fn names_do_not_grow_without_bound() {
    let nested = (0..200).map(|level| format!("%t{} = OpTypeArray %t{level} %t{level}\n", level + 1));
    assert!(dis(&asm(nested.collect::<String>())).len() < 1 << 20);
}
