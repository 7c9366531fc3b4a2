//! Numbers of every type, and strings.

use crate::{asm, assembles_alike, bytes, dis, disassembles_alike, survives, words};

const TYPES: &str = "
%u8 = OpTypeInt 8 0    %i8 = OpTypeInt 8 1    %u16 = OpTypeInt 16 0  %i16 = OpTypeInt 16 1
%u32 = OpTypeInt 32 0  %i32 = OpTypeInt 32 1  %u64 = OpTypeInt 64 0  %i64 = OpTypeInt 64 1
%i48 = OpTypeInt 48 1  %f16 = OpTypeFloat 16  %f32 = OpTypeFloat 32  %f64 = OpTypeFloat 64
";

fn constants(values: impl Iterator<Item = (&'static str, String)>) -> String {
    let lines = values.enumerate().map(|(at, (ty, value))| format!("%c{at} = OpConstant %{ty} {value}\n"));
    TYPES.to_owned() + &lines.collect::<String>()
}

#[test]
fn edge_values_are_read_and_written_as_spirv_tools_does() {
    let edges = [
        ("u8", "0 255 0xff +3 010"),
        ("i8", "-128 127 0x80 0xff -0x7f"),
        ("i16", "-32768 0x8000 0X7FFF"),
        ("u32", "4294967295 0x80000000"),
        ("i32", "-2147483648 0xffffffff -0"),
        ("i48", "-1 0x800000000000 140737488355327"),
        ("u64", "18446744073709551615 0x100000000"),
        ("i64", "-9223372036854775808 0xffffffffffffffff"),
        ("f16", "0 -0.0 0.1 1.0009 65504 1e-7 1e-9 0x1p-24 0x1p+16 -0x1p+16 0x1.8p+16 0x1.004p+16"),
        ("f32", "0 -0 .5 5. 0.1 1e10 123456789 1e9 0.0001 1e-5 1e-40 1e-50 3.4028235e38 16777217 0x1.ffffffp0"),
        ("f32", "0x1p+128 -0x1p+128 0x1.8p+128 -0x1.000002p+128 0x1p+200 0x1p-149 0x1p-150 0x0.8p1 0x18p-4"),
        ("f64", "0.1 1e-5 1e16 1e17 1.7976931348623157e308 0x1p-1074 0x1p+1024 -0x1.8p+1024 0x1.0000000000001p+1024"),
    ];
    let values = edges.iter().flat_map(|(ty, values)| values.split(' ').map(|value| (*ty, value.to_owned())));
    disassembles_alike(&assembles_alike(&constants(values)));
}

#[test]
fn any_bits_of_a_float_survive() {
    let mut random = fastrand::Rng::with_seed(1);
    let halves = (0..=u16::MAX).step_by(13).map(|bits| ("f16", format!("!{bits}")));
    let mut values = Vec::from_iter(halves);
    for _ in 0..1000 {
        // The masks make denormals and NaNs common.
        let high = random.u32(..) & [!0, 0x800f_ffff][random.usize(..2)] | [0, 0, 0, 0x7ff0_0000][random.usize(..4)];
        values.extend([("f32", format!("!{high}")), ("f64", format!("!{} !{high}", random.u32(..)))]);
    }
    let module = asm(constants(values.into_iter()));
    assert!(!dis(&module).contains('!'));
    disassembles_alike(&module);
    survives(&module);
}

#[test]
fn small_floats_have_their_own_encodings() {
    let value = |ty: &str, value: &str| {
        let module = asm(format!("%t = OpTypeFloat {ty}\n%c = OpConstant %t {value}"));
        assert!(asm(dis(&module)) == module);
        words(&module).pop().unwrap()
    };
    assert_eq!(value("16 BFloat16KHR", "-1.5"), 0xbfc0);
    assert_eq!(value("8 Float8E4M3EXT", "448"), 0x7e);
    assert_eq!(value("8 Float8E5M2EXT", "57344"), 0x7b);
}

#[test]
fn a_case_has_the_type_of_its_selector() {
    let source = "%a = OpUndef %i64  %b = OpUndef %i8\nOpSwitch %a %l -1 %l 0x100000000 %l\nOpSwitch %b %l -128 %l";
    disassembles_alike(&assembles_alike(&(TYPES.to_owned() + source)));
}

#[test]
fn strings_keep_every_byte() {
    let source = "%a = OpString \"\"  %b = OpString \"abc\" %c = OpString \"abcd\"
        %d = OpString \"a \\\"b\\\" ; \\\\ \\n = %x\nOpNop\r\n\tgröße\"
        OpName %e \"a.b é\"  OpName %f \"a.b é\"  OpName %g \"\"  OpName %h \"9\"  %i = OpLabel";
    disassembles_alike(&assembles_alike(source));
}

#[test]
fn what_no_literal_can_say_is_written_as_words() {
    let sources: [&[u8]; 5] = [
        b"OpSource GLSL 450 %file \"caf\xe9\"",
        b"OpDecorate %f LinkageAttributes \"\x1b[2J\" Export",
        b"OpEntryPoint GLCompute %main !0x61000061 %input",
        b"%t = OpTypeInt 8 1\n%c = OpConstant %t !0x80",
        b"%t = OpTypeInt 96 0\n%c = OpConstant %t !1 !2 !3",
    ];
    for module in sources.map(asm) {
        assert!(dis(&module).contains(" !0x") && !dis(&module).contains('\x1b'));
        survives(&module);
    }
}

#[test]
fn either_byte_order_reads_alike() {
    let module = asm(crate::SQUARE);
    let swapped = bytes(&Vec::from_iter(words(&module).into_iter().map(u32::swap_bytes)));
    assert_eq!(dis(&swapped), dis(&module));
}
