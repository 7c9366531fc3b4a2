//! How text may be laid out, and what is said of its mistakes.

use gpufs_spirv::text::{self, AssemblyOptions};

use crate::{KEEP_IDS, SQUARE, asm, assembles_alike, bytes, tool, words};

#[test]
fn a_file_works_however_it_was_saved() {
    let clean = format!("{SQUARE}%source = OpString \"two\nlines\"\n");
    let utf16 = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(unit));
    let saved = [
        format!("\u{feff}{}\x1a", clean.replace('\n', "\r\n")).into_bytes(),
        format!("\n\n{}", clean.replace(" = ", "=").replace(' ', "\t").trim_end()).into_bytes(),
        [b"; caf\xe9 \"\n", clean.replace("OpLabel", "OpLabel; \"OpNop").as_bytes()].concat(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for file in saved {
        assert!(text::is_assembly(&file) && asm(&file) == asm(&clean), "{}", String::from_utf8_lossy(&file));
    }
    assert!(asm(SQUARE.replace('\n', "\r")) == assembles_alike(SQUARE));
}

#[test]
fn masks_take_their_operands_in_the_order_of_their_bits() {
    assembles_alike(
        "OpStore %a %b MakePointerAvailable|Aligned|Volatile 16 %scope
         OpCopyMemory %a %b Aligned 4 Aligned|Nontemporal 8
         OpLoopMerge %a %b PeelCount|DependencyLength 2 3",
    );
}

#[test]
fn immediates_go_anywhere() {
    assembles_alike(
        "OpCapability !0xffff\n!0x00020011 1\nOpMemoryModel !0 1\n%a = OpVariable !7 !2 %b\n%c = OpTypeInt !32 -1
         OpDecorate %a !1 1.5 \"text\" %c\n!0x00040015 %d 32 0\n!0x10000 OpNop",
    );
}

#[test]
fn numeric_ids_are_kept_on_request() {
    let source = b"%a = OpTypeVoid\n%2 = OpTypeBool\n%b = OpTypeStruct %2 %40\n%1 = OpTypeSampler";
    let module = text::assemble(source, KEEP_IDS).unwrap().binary;
    assert_eq!(module[12..], tool("spirv-as", &["--preserve-numeric-ids"], source)[12..]);
    assert_eq!([words(&module)[3], words(&asm(source))[3]], [41, 6]);
}

#[test]
fn the_version_is_the_flags_or_the_comments_or_the_latest() {
    let minor = |source: &str, flag: Option<&str>| {
        let options = AssemblyOptions { version: flag.map(|flag| flag.parse().unwrap()), ..Default::default() };
        text::assemble(source.as_bytes(), options).unwrap().binary[5]
    };
    assert_eq!([minor(SQUARE, None), minor(SQUARE, Some("spv1.0")), minor(SQUARE, Some("vulkan1.2"))], [3, 0, 5]);
    assert_eq!([minor("OpNop\n; Version: 1.1", None), minor(";Version:1.2", None), minor("", None)], [6, 2, 6]);
}

#[test]
fn a_shader_with_no_version_gets_one_that_its_entry_point_suits() {
    let minor = |source: &str| text::to_binary(source.as_bytes()).unwrap()[5];
    let old = SQUARE.replace("; Version: 1.3", "");
    assert_eq!([minor(&old), minor(&old.replace("\"main\" %group", "\"main\" %group %data"))], [3, 6]);
    assert_eq!(minor(&SQUARE.replace("1.3", "1.5")), 5);
}

#[test]
fn a_mistake_is_named_and_placed() {
    let mistakes = [
        ("%x = ^OpTypInt 32 0", "found 'OpTypInt' (did you mean OpTypeInt?)"),
        ("^layout(binding = 0)", "expected an instruction, found 'layout(binding'"),
        ("^%x OpLabel", "expected = after '%x'"),
        ("%x ^=", "expected an instruction after ="),
        ("^OpLabel", "needs a result"),
        ("^%x = OpReturn", "has no result"),
        ("^%u8 = OpLabel", "'%u8' is defined a second time"),
        ("%x = OpTypeInt 32^ ; no sign\nOpNop", "OpTypeInt needs another operand: a number"),
        ("OpDecorate %x Binding^", "needs another operand"),
        ("%x = OpPhi %u8 %a %b %c^", "needs another operand: an id"),
        ("OpReturn ^%x", "takes no more operands"),
        ("OpName %x \"größe\" ^1", "takes no more operands"),
        ("OpBranch ^12", "expected an id"),
        ("OpStore ^%a, %b", "found '%a,'"),
        ("OpCapability ^shader", "a value of Capability, found 'shader' (did you mean Shader?)"),
        ("OpStore %a %b Volatile|^Alined 4", "did you mean Aligned?"),
        ("OpName %x ^main", "a string in double quotes"),
        ("OpName %x ^\"main\nOpNop", "no closing quote"),
        ("%x = OpConstant %u8 ^256", "'256' is out of range for an unsigned 8-bit integer"),
        ("%x = OpConstant %u8 ^-1", "out of range"),
        ("%x = OpConstant %u8 ^1.0", "is not an unsigned 8-bit integer"),
        ("%x = OpConstant %f16 ^65536", "out of range"),
        ("%x = OpConstant %f16 ^0x3c00", "put ! before raw bits"),
        ("%x = OpConstant %f16 ^-inf", "0x1p+128 is infinity"),
        ("%x = OpConstant %later ^1", "type that is declared before it"),
        ("OpSwitch %later %a ^1 %b", "selector that is defined before it"),
        ("%x = ^OpExtInstImport \"GLSL.std.45\"", "unknown instruction set 'GLSL.std.45'"),
        ("%x = OpExtInst %u8 %glsl ^Sine %a", "of GLSL.std.450, found 'Sine'"),
        ("%x = OpExtInst %u8 %glsl Pow %a^", "needs another operand"),
        ("%x = OpSpecConstantOp %u8 ^Store %a %b", "an operation such as IAdd"),
        ("OpMemoryModel !0 ^GLSL450", "after a ! word"),
        ("OpCapability ^!x", "'!x' is not"),
        ("OpName ^%glls \"\"", "'%glls' is never defined"),
    ];
    let prelude = "%glsl = OpExtInstImport \"GLSL.std.450\"\r\n\r\n%f16 = OpTypeFloat 16\n%u8 = OpTypeInt 8 0\n";
    for (marked, message) in mistakes {
        let line = marked.replace('^', "");
        let error = text::assemble_shader((prelude.to_owned() + &line).as_bytes()).unwrap_err();
        assert!(error.message.contains(message), "{error}");
        assert_eq!((error.line, error.column), (5, 1 + marked.chars().position(|c| c == '^').unwrap()), "{error}");
        assert!(error.to_string().ends_with(line.lines().next().unwrap()), "{error}");
    }
}

#[test]
fn a_report_shows_the_line_and_is_harmless() {
    let report = |source: &str| text::assemble_shader(source.as_bytes()).unwrap_err().report("a.spvasm");
    let expected = "a.spvasm:2:11: expected an id such as %name, found '\\u{1b}c'\n OpBranch ?c\n          ^";
    assert_eq!(report("OpNop\n\tOpBranch \x1bc"), expected);
    assert!(report("; Version: 2.0").starts_with("a.spvasm:1:12: expected a SPIR-V version"));
    let long = report(&format!("OpName %x \"{}\"", "a".repeat(1 << 18)));
    assert!(long.contains("may have 65535 words") && long.len() < 300);
}

#[test]
fn a_module_that_does_not_fit_the_grammar_is_refused_by_place() {
    let refusals: [(&[u32], &str); 5] = [
        (&[0x2_0011, 0xffff], "OpCapability at byte 20 has the unknown Capability 65535"),
        (&[0x3_0011, 1, 1], "has too many operands"),
        (&[0x1_0011], "has too few operands"),
        (&[0x2_000a, 0x6161_6161], "has a string with no end"),
        (&[0x1_ffff], "unknown opcode 65535 at byte 20"),
    ];
    for (body, message) in refusals {
        let error = text::disassemble(&[asm(""), bytes(body)].concat(), Default::default()).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}
