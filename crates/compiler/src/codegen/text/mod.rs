//! Writes a kernel's LLVM IR as text, in a form that LLVM 15 and all later versions read.
//!
//! Nothing of the shader's own text goes in. Equal pure instructions are written once where one dominates the other,
//! which the caller says with `enter` and `leave`.

mod instructions;
mod outline;
mod reg;

use std::collections::BTreeSet;
use std::fmt::Write;

pub use reg::{Elem, Name, Reg, Ty};
use rustc_hash::FxHashMap;

use crate::scoped::Scoped;

const LONG_BLOCK: u32 = 700;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label(u32);

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "%b{}", self.0)
    }
}

/// Which way a branch usually goes.
#[derive(Clone, Copy)]
pub enum Odds {
    Unknown,
    Likely,
}

/// A way into a block, and the values that it brings.
pub struct Edge {
    from: Label,
    values: Vec<Reg>,
}

/// A loop whose back edge is not written yet.
pub struct Header {
    pub label: Label,
    pub phis: Vec<Reg>,
    entry: Edge,
    chunk: usize,
}

pub struct Writer {
    /// The entry block, which stays open to the end.
    prologue: String,
    prologue_values: FxHashMap<String, Reg>,
    in_prologue: bool,
    /// The rest. A loop's phis have a chunk of their own, which is filled last.
    chunks: Vec<String>,
    values: Scoped<String, Reg>,
    /// Low bits that are known to be 0 in integers.
    zeros: FxHashMap<Reg, u32>,
    declarations: BTreeSet<String>,
    globals: Vec<String>,
    /// Those that the kernel's own calls.
    functions: Vec<String>,
    /// Of each `Name::Local`.
    types: FxHashMap<u32, Ty>,
    block: Label,
    /// About how many machine instructions the open block has.
    block_len: u32,
    names: u32,
}

impl Writer {
    pub fn new() -> Writer {
        Writer {
            prologue: String::new(),
            prologue_values: FxHashMap::default(),
            in_prologue: false,
            chunks: vec!["b0:\n".into()],
            values: Scoped::default(),
            zeros: FxHashMap::default(),
            declarations: BTreeSet::new(),
            globals: Vec::new(),
            functions: Vec::new(),
            types: FxHashMap::default(),
            block: Label(0),
            block_len: 0,
            names: 1,
        }
    }

    /// `signature` is the function's name and parameters.
    pub fn finish(self, signature: &str, attributes: &str) -> String {
        let mut text = format!("define void {signature} #0 {{\nentry:\n{}  br label %b0\n", self.prologue);
        text.extend(self.chunks);
        text.push_str("}\n");
        text.extend(self.functions);
        text += &format!("attributes #0 = {{ {attributes} }}\n");
        text.extend(self.globals.into_iter().chain(self.declarations).map(|line| line + "\n"));
        text + "!0 = !{!\"branch_weights\", i32 2000, i32 1}\n!1 = !{i32 1}\n"
    }

    pub fn name(&mut self, ty: Ty) -> Reg {
        self.names += 1;
        self.types.insert(self.names, ty);
        Reg { ty, name: Name::Local(self.names) }
    }

    pub fn line(&mut self, instruction: std::fmt::Arguments) {
        let out = if self.in_prologue { &mut self.prologue } else { self.chunks.last_mut().expect("never empty") };
        writeln!(out, "  {instruction}").expect("a String takes any text");
        self.block_len += 1;
    }

    /// LLVM's time grows with the square of a block's length.
    pub fn is_in_long_block(&self) -> bool {
        self.block_len > LONG_BLOCK
    }

    /// An instruction that must stay where it is.
    pub fn effect(&mut self, ty: Ty, instruction: &str) -> Reg {
        let result = self.name(ty);
        self.line(format_args!("{} = {instruction}", result.bare()));
        result
    }

    pub fn pure(&mut self, ty: Ty, instruction: String) -> Reg {
        let in_scope = || self.values.get(&instruction).filter(|_| !self.in_prologue);
        if let Some(earlier) = self.prologue_values.get(&instruction).or_else(in_scope) {
            return *earlier;
        }
        let result = self.effect(ty, &instruction);
        if self.in_prologue {
            self.prologue_values.insert(instruction, result);
        } else {
            self.values.insert(instruction, result);
        }
        result
    }

    /// Writes instructions that run once, when the function starts.
    pub fn at_start<T>(&mut self, write: impl FnOnce(&mut Writer) -> T) -> T {
        let outer = std::mem::replace(&mut self.in_prologue, true);
        let result = write(self);
        self.in_prologue = outer;
        result
    }

    /// Read-only data, aligned to 64.
    pub fn global(&mut self, bytes: &[u8]) -> Reg {
        let id = self.globals.len() as u32;
        let data: String = bytes.iter().map(|byte| format!("\\{byte:02X}")).collect();
        self.globals.push(format!("@g{id} = private constant [{} x i8] c\"{data}\", align 64", bytes.len()));
        Reg { ty: Ty::PTR, name: Name::Global(id) }
    }

    /// Declares the intrinsic, and gives the text of a call to it.
    pub fn call_text(&mut self, result: &str, intrinsic: &str, args: &[Reg]) -> String {
        let list = |text: fn(&Reg) -> String| args.iter().map(text).collect::<Vec<_>>().join(", ");
        self.declarations.insert(format!("declare {result} @llvm.{intrinsic}({})", list(|arg| arg.ty.to_string())));
        format!("call {result} @llvm.{intrinsic}({})", list(Reg::to_string))
    }

    /// Calls one of the loader's own functions, on a path that is seldom taken.
    pub fn call_runtime(&mut self, name: &str, args: &[Reg]) {
        let list = |text: fn(&Reg) -> String| args.iter().map(text).collect::<Vec<_>>().join(", ");
        self.declarations.insert(format!("declare void @gpufs_{name}({}) cold", list(|arg| arg.ty.to_string())));
        self.line(format_args!("call void @gpufs_{name}({})", list(Reg::to_string)));
    }

    pub fn enter(&mut self) {
        self.values.enter();
    }

    pub fn leave(&mut self) {
        self.values.leave();
    }

    pub fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names)
    }

    pub fn start(&mut self, label: Label) {
        self.chunks.push(format!("b{}:\n", label.0));
        (self.block, self.block_len) = (label, 0);
    }

    pub fn jump(&mut self, to: Label, values: Vec<Reg>) -> Edge {
        self.line(format_args!("br label {to}"));
        Edge { from: self.block, values }
    }

    pub fn branch(&mut self, condition: Reg, odds: Odds, then: Label, otherwise: Label) {
        let weights = if matches!(odds, Odds::Likely) { ", !prof !0" } else { "" };
        self.line(format_args!("br {condition}, label {then}, label {otherwise}{weights}"));
    }

    /// Starts the block that the edges lead to, and gives the values that they bring.
    pub fn meet(&mut self, label: Label, edges: &[Edge]) -> Vec<Reg> {
        self.start(label);
        let Some(first) = edges.first() else { return Vec::new() };
        let mut merged = first.values.clone();
        for (i, value) in merged.iter_mut().enumerate() {
            if edges.iter().any(|edge| edge.values[i] != *value) {
                *value = self.effect(value.ty, &phi(edges.iter(), i));
            }
        }
        merged
    }

    pub fn open_loop(&mut self, first: Vec<Reg>) -> Header {
        let label = self.label();
        let phis = first.iter().map(|value| self.name(value.ty)).collect();
        let entry = self.jump(label, first);
        self.start(label);
        self.chunks.push(String::new());
        Header { label, phis, entry, chunk: self.chunks.len() - 2 }
    }

    /// Goes round again with `next` if `again` holds, else to `otherwise`.
    pub fn close_loop(&mut self, header: &Header, next: Vec<Reg>, again: Reg, odds: Odds, otherwise: Label) {
        self.branch(again, odds, header.label, otherwise);
        let back = Edge { from: self.block, values: next };
        for (i, value) in header.phis.iter().enumerate() {
            self.chunks[header.chunk] += &format!("  {} = {}\n", value.bare(), phi([&header.entry, &back], i));
        }
    }

    /// `close_loop`, going on after the loop.
    pub fn repeat_while(&mut self, header: &Header, next: Vec<Reg>, again: Reg) {
        let done = self.label();
        self.close_loop(header, next, again, Odds::Unknown, done);
        self.start(done);
    }
}

fn phi<'a>(edges: impl IntoIterator<Item = &'a Edge>, i: usize) -> String {
    let mut text = String::new();
    for Edge { from, values } in edges {
        let lead = if text.is_empty() { format!("phi {}", values[i].ty) } else { ",".into() };
        text += &format!("{lead} [{}, {from}]", values[i].bare());
    }
    text
}
