//! The assembler and the disassembler, held against spirv-as and spirv-dis.

mod damaged;
mod grammar;
mod literals;
mod shaders;
mod syntax;

use std::fs;
use std::process::Command;

use gpufs_spirv::text::{self, AssemblyOptions, DisassemblyOptions};

const SQUARE: &str = include_str!("../../../../../examples/square.spvasm");
const KEEP_IDS: AssemblyOptions = AssemblyOptions { version: None, preserve_numeric_ids: true };
const RAW_IDS: DisassemblyOptions = DisassemblyOptions { raw_ids: true, no_header: false, no_indent: false };

#[track_caller]
fn asm(source: impl AsRef<[u8]>) -> Vec<u8> {
    text::assemble(source.as_ref(), Default::default()).unwrap().binary
}

#[track_caller]
fn dis(module: &[u8]) -> String {
    text::disassemble(module, Default::default()).unwrap()
}

fn words(module: &[u8]) -> Vec<u32> {
    module.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// What `command` writes to the file that `-o` names.
#[track_caller]
fn output_of(command: &mut Command) -> Vec<u8> {
    let output = tempfile::NamedTempFile::new().unwrap();
    let done = command.arg("-o").arg(output.path()).output();
    let done = done.unwrap_or_else(|error| panic!("these tests need {:?}: {error}", command.get_program()));
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&[done.stdout, done.stderr].concat()));
    fs::read(output).unwrap()
}

#[track_caller]
fn tool(name: &str, flags: &[&str], input: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    output_of(Command::new(name).args(flags).arg(file.path()))
}

/// Both assemblers make the same bound and instructions of it.
#[track_caller]
fn assembles_alike(source: &str) -> Vec<u8> {
    let (ours, theirs) = (asm(source), tool("spirv-as", &[], source.as_bytes()));
    if ours[12..] != theirs[12..] {
        assert_same_lines(&dis(&ours), &dis(&theirs));
        assert_eq!(words(&ours)[3..], words(&theirs)[3..]);
    }
    ours
}

/// Both disassemblers make the same instructions of it. Their notes, which vary with the release, are left out.
#[track_caller]
fn disassembles_alike(module: &[u8]) {
    let ours = text::disassemble(module, DisassemblyOptions { no_header: true, ..Default::default() }).unwrap();
    assert_same_lines(&ours, &String::from_utf8(tool("spirv-dis", &["--no-header"], module)).unwrap());
}

#[track_caller]
fn assert_same_lines(ours: &str, theirs: &str) {
    let different = Vec::from_iter(ours.lines().zip(theirs.lines()).filter(|(a, b)| a != b).take(20));
    assert!(different.is_empty() && ours == theirs, "{different:#?}");
}

/// Our text of it gives back every word after the header, through either assembler.
#[track_caller]
fn survives(module: &[u8]) {
    let source = text::disassemble(module, RAW_IDS).unwrap();
    assert!(text::assemble(source.as_bytes(), KEEP_IDS).unwrap().binary[20..] == module[20..]);
    assert!(tool("spirv-as", &["--preserve-numeric-ids"], source.as_bytes())[20..] == module[20..]);
}
