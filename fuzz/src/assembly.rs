//! SPIR-V as text: to a module, and there and back again.

use gpufs_spirv::text::{self, AssemblyOptions, DisassemblyOptions};
use spirv::Op;

use crate::{Mutator, Target, shaders};

pub const TARGET: Target = Target { run, seeds, mutate };

const KEEP_IDS: AssemblyOptions = AssemblyOptions { version: None, preserve_numeric_ids: true };
const RAW_IDS: DisassemblyOptions = DisassemblyOptions { raw_ids: true, no_header: false, no_indent: true };
const HEADER_BYTES: usize = 20;
/// Nothing here needs a valid module, and a short text runs faster.
const SEED_LINES: usize = 24;

/// What glslang never writes.
const RARE: &str = r#"; Version: 1.3
%glsl = OpExtInstImport "GLSL.std.450"
%debug = OpExtInstImport "NonSemantic.Shader.DebugInfo.100"
%half = OpTypeFloat 16
%float = OpTypeFloat 32
%double = OpTypeFloat 64
%byte = OpTypeInt 8 1
%long = OpTypeInt 64 0
%1 = OpConstant %half -0x1.8p+16
%2 = OpConstant %half 6.1e-5
%3 = OpConstant %float 0x1.8p-140
%4 = OpConstant %double 1.5e-300
%5 = OpSpecConstant %long 0xffffffffff
%6 = OpConstant %byte -128
%7 = OpSpecConstantOp %long CompositeExtract %5 1
%8 = OpExtInst %half %glsl FMax %1 %2
%9 = OpExtInst %void %debug DebugSource %s
%s = OpString "a \" é"
OpSwitch %5 %start 1 %start
OpStore %place %1 Aligned|Volatile 4
OpCapability !1
!0x00020011 !5
"#;

fn run(source: &[u8]) {
    _ = text::to_binary(source);
    match text::assemble(source, KEEP_IDS) {
        Ok(assembled) => round_trip(&assembled.binary),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

/// A module that can be disassembled comes back the same. With names for ids, it does so but for their numbers.
pub(crate) fn round_trip(module: &[u8]) {
    let Ok(raw) = text::disassemble(module, RAW_IDS) else { return };
    // No id can have these numbers, so they are only names.
    if raw.split_whitespace().any(|word| ["%0", "%4294967295"].contains(&word)) {
        return;
    }
    let again = match text::assemble(raw.as_bytes(), KEEP_IDS) {
        Ok(again) => again.binary,
        Err(error) => return assert!(error.message.contains("a second time"), "{error}"),
    };
    let is_swapped = module[..4] != again[..4];
    assert!(is_swapped || again[HEADER_BYTES..] == module[HEADER_BYTES..], "it comes back changed:\n{raw}");
    let named = text::disassemble(module, DisassemblyOptions::default()).unwrap();
    let renumbered = |text: &str| text::assemble(text.as_bytes(), AssemblyOptions::default()).unwrap().binary;
    assert!(renumbered(&named) == renumbered(&raw), "names change it:\n{named}");
}

fn seeds(step: usize) -> Vec<Vec<u8>> {
    let options = DisassemblyOptions { no_indent: true, ..DisassemblyOptions::default() };
    let excerpts = shaders::modules(step).into_iter().enumerate().map(|(index, module)| {
        let text = text::disassemble(&module, options).unwrap();
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let kept = ["OpExtInstImport", "OpTypeInt", "OpTypeFloat"];
        let (before, after) = lines.split_at(index * 7 % lines.len());
        let context = before.iter().filter(|line| kept.iter().any(|name| line.contains(name)));
        context.chain(after.iter().take(SEED_LINES)).flat_map(|line| line.bytes()).collect()
    });
    excerpts.chain(vec![RARE.into(); 8]).collect()
}

fn mutate(source: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    let donor = mutator.donor();
    let lines = |text: &[u8]| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec));
    let mut own = lines(source);
    match (mutator.random.u8(..8), mutator.random.choice(&mut own)) {
        (0, Some(line)) => *line = any_instruction(mutator),
        (1, Some(line)) => mutator.bytes(line),
        (2..4, Some(line)) => mutator.text(line, donor),
        (4..7, Some(line)) => mutator.text(line, source),
        _ => mutator.rearrange(&mut own, &lines(donor)),
    }
    own.concat()
}

/// Of any opcode, with small operands. It is in raw words unless it fits the grammar.
fn any_instruction(mutator: &mut Mutator) -> Vec<u8> {
    let limit = [420, 7000][mutator.random.usize(..2)];
    let op = std::iter::repeat_with(|| mutator.random.u32(..limit)).find_map(Op::from_u32).unwrap();
    let count = mutator.random.u32(1..8);
    let words =
        Vec::from_iter([count << 16 | op as u32].into_iter().chain((1..count).map(|_| mutator.number() as u32)));
    let module = [spirv::MAGIC_NUMBER, 0x10600, 0, 1, 0].iter().chain(&words).flat_map(|word| word.to_le_bytes());
    let raw = || words.iter().map(|word| format!("!{word} ")).collect::<String>() + "\n";
    let options = DisassemblyOptions { no_header: true, ..RAW_IDS };
    text::disassemble(&Vec::from_iter(module), options).unwrap_or_else(|_| raw()).into_bytes()
}
