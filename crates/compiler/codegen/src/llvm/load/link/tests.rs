//! AArch64 objects cannot run on most hosts, so these link them and follow the patched instructions by hand.

use super::*;
use crate::llvm::Llvm;
use crate::target::{Isa, Target};

const BASE: u64 = 0x7f12_3456_7000;

const TEXT: &str = r#"
@filler = constant [9000 x i8] zeroinitializer
@b = hidden constant i8 17
@h = hidden constant i16 4386
@w = hidden constant i32 287454020
@d = hidden constant i64 1234605616436508552
@q = hidden constant <2 x i64> <i64 77, i64 78>
@shared = constant i64 99
@pointer = hidden constant ptr @d
declare ptr @memset(ptr, i32, i64)
define i8 @byte() { %v = load volatile i8, ptr @b  ret i8 %v }
define i16 @half() { %v = load volatile i16, ptr @h  ret i16 %v }
define i32 @word() { %v = load volatile i32, ptr @w  ret i32 %v }
define i64 @double() { %v = load volatile i64, ptr @d  ret i64 %v }
define <2 x i64> @quad() { %v = load volatile <2 x i64>, ptr @q  ret <2 x i64> %v }
define ptr @address() { ret ptr @pointer }
define ptr @got() { ret ptr @shared }
define i8 @near() { %v = tail call i8 @byte()  ret i8 %v }
define ptr @far(ptr %p, i32 %v, i64 %n) { %r = call ptr @memset(ptr %p, i32 %v, i64 %n)  ret ptr %r }
"#;

struct Image {
    bytes: Vec<u8>,
    functions: FxHashMap<String, usize>,
}

fn sign_extend(value: u64, bits: u32) -> i64 {
    ((value << (64 - bits)) as i64) >> (64 - bits)
}

impl Image {
    fn read(&self, address: u64, len: usize) -> u64 {
        self.bytes[(address - BASE) as usize..][..len].iter().rev().fold(0, |sum, &byte| (sum << 8) | u64::from(byte))
    }

    fn start(&self, function: &str) -> u64 {
        BASE + self.functions[function] as u64
    }

    /// The address and bits of the function's first instruction that matches.
    fn find(&self, function: &str, mask: u64, pattern: u64) -> (u64, u64) {
        let instructions = (self.start(function)..).step_by(4).take(4).map(|at| (at, self.read(at, 4)));
        instructions.into_iter().find(|(_, bits)| bits & mask == pattern).unwrap()
    }

    /// What an `adrp` and the instruction after it, whose offset counts in `scale` bytes, point at.
    fn pointed_at(&self, function: &str, scale: u64) -> u64 {
        let (at, adrp) = self.find(function, 0x9f00_0000, 0x9000_0000);
        let pages = sign_extend((((adrp >> 5) & 0x7ffff) << 2) | ((adrp >> 29) & 3), 21);
        (at & !0xfff).wrapping_add_signed(pages << 12) + ((self.read(at + 4, 4) >> 10) & 0xfff) * scale
    }

    /// Where a `b` or a `bl` goes.
    fn called(&self, function: &str) -> u64 {
        let (at, branch) = self.find(function, 0x7c00_0000, 0x1400_0000);
        at.wrapping_add_signed(sign_extend(branch, 26) * 4)
    }
}

#[test]
fn aarch64_instructions_reach_their_symbols() {
    for llvm in [Llvm::from_system(15).expect("libLLVM 15"), Llvm::from_toolchain().expect("the toolchain's libLLVM")] {
        let object = llvm.compile(TEXT, "", &Target::baseline(Isa::Neon)).unwrap();
        let linker = Linker::new(&object, 4096).unwrap();
        let mut image = Image { bytes: vec![0; linker.image_bytes], functions: linker.functions().unwrap() };
        linker.link(&mut image.bytes, BASE).unwrap();

        assert_eq!(image.read(image.pointed_at("byte", 1), 1), 0x11);
        assert_eq!(image.read(image.pointed_at("half", 2), 2), 0x1122);
        assert_eq!(image.read(image.pointed_at("word", 4), 4), 0x1122_3344);
        assert_eq!(image.read(image.pointed_at("double", 8), 8), 0x1122_3344_5566_7788);
        assert_eq!(image.read(image.pointed_at("quad", 16) + 8, 8), 78);
        assert_eq!(image.read(image.pointed_at("address", 1), 8), image.pointed_at("double", 8));
        assert_eq!(image.read(image.read(image.pointed_at("got", 8), 8), 8), 99);
        assert_eq!(image.called("near"), image.start("byte"));

        let assembled = "define void @f() naked { call void asm \"ldr x16, .+8; br x16\", \"\"() unreachable }";
        let assembled = llvm.compile(assembled, "", &Target::baseline(Isa::Neon)).unwrap();
        let stub = image.called("far");
        assert!(assembled.windows(8).any(|bytes| bytes == image.read(stub, 8).to_le_bytes()));
        assert_eq!(Some(image.read(stub + 8, 8)), libcalls::address("memset"));
    }
}
