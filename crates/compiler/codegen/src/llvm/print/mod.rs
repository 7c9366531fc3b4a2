//! Prints the vector IR as LLVM's, in a form that version 15 and all later ones read. It decides nothing, and none of the
//! shader's own text goes in.

/// Adds a line to the open function.
macro_rules! line {
    ($printer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $printer.text.extend(["  ", &line, "\n"]);
    }};
}

mod instructions;
mod operands;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use self::operands::{Operand, Type};
use crate::launch::Mapping;
use crate::vector::{Block, End, Fixed, Function, Odds, Reg, Stmt, Ty, Verified};

/// The function in the text, a `launch::Entry`.
pub const SYMBOL: &str = "kernel";
/// What LLVM is to do to the text. Our own passes have done the rest, and `instcombine` would undo our masks.
pub const PIPELINE: &str = "function(early-cse<memssa>,simplifycfg,adce,loop-mssa(licm),early-cse)";

/// Every function takes these.
const PARAMETERS: &str = "ptr noalias %launch, ptr noalias align 64 %scratch, ptr noalias %first, i64 %steps";

pub fn print(function: &Verified) -> String {
    let mut printer = Printer::new(function);
    if function.mappings > 0 {
        let bytes = function.mappings as usize * size_of::<Mapping>();
        printer.call_void("llvm.memset.p0.i64", &[("ptr", &"%scratch"), ("i8", &0), ("i64", &bytes), ("i1", &0)]);
    }
    printer.list(&function.body);
    line!(printer, "ret void");
    let Printer { text, definitions, declarations, .. } = printer;
    let width = function.register_bits;
    // With no sanitizer's pass, `sanitize_memory` only keeps a prologue at its function's start. LLVM 15 may else move one
    // between a test and its branch, where it clobbers the flags.
    let attributes =
        format!("nounwind sanitize_memory \"min-legal-vector-width\"=\"{width}\" \"prefer-vector-width\"=\"{width}\"");
    let rest = String::from_iter(definitions.into_iter().chain(declarations).map(|item| item + "\n"));
    format!(
        "define void @{SYMBOL}({PARAMETERS}) #0 {{\nb0:\n{text}}}\n{rest}attributes #0 = {{ {attributes} }}\n\
         !0 = !{{!\"branch_weights\", i32 2000, i32 1}}\n!1 = !{{i32 1}}\n"
    )
}

/// A way into a block: the block that it comes from, and the values that it brings.
type Edge<'a> = (u32, &'a [Reg]);

struct Printer<'a> {
    function: &'a Function,
    /// Of the open function.
    text: String,
    /// How it ends the kernel.
    ret: String,
    block: u32,
    labels: u32,
    /// For each open loop, the block after it and the ways there.
    loops: Vec<(u32, Vec<Edge<'a>>)>,
    /// Other functions, and constants.
    definitions: Vec<String>,
    declarations: BTreeSet<String>,
    globals: FxHashMap<Vec<u8>, String>,
    /// What each `Op::Fixed` points to.
    fixed: FxHashMap<Reg, &'a Fixed>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function) -> Self {
        let (text, loops, definitions, declarations, globals, fixed) = Default::default();
        let ret = "ret void".into();
        Self { function, text, ret, block: 0, labels: 0, loops, definitions, declarations, globals, fixed }
    }

    fn operand(&self, reg: Reg) -> Operand<'a> {
        Operand { reg, constants: &self.function.constants }
    }

    fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }

    fn start(&mut self, label: u32) {
        self.text += &format!("b{label}:\n");
        self.block = label;
    }

    fn list(&mut self, body: &'a [Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Let(result, op) => self.operation(*result, op),
                Stmt::Do(effect) => self.effect(effect),
                Stmt::If { condition, odds, arms, results } => self.branch(*condition, *odds, arms, results),
                Stmt::Loop { params, first, body, results } => self.repeat(params, first, body, results),
                Stmt::Outlined { inputs, body, outputs } => self.outlined(inputs, body, outputs),
            }
        }
    }

    /// Gives its way to `next`, if it yields.
    fn block(&mut self, block: &'a Block, next: u32) -> Option<Edge<'a>> {
        self.list(&block.body);
        match (&block.end, self.loops.last_mut()) {
            (End::Yield(values), _) => {
                line!(self, "br label %b{next}");
                return Some((self.block, values));
            }
            (End::Break(values), Some((after, edges))) => {
                edges.push((self.block, values));
                line!(self, "br label %b{after}");
            }
            _ => line!(self, "{}", self.ret),
        }
        None
    }

    fn phis(&self, results: &[Reg], edges: &[Edge]) -> String {
        let phi = |(i, result): (usize, &Reg)| {
            let ways = edges.iter().map(|(from, values)| format!("[{:#}, %b{from}]", self.operand(values[i])));
            format!("  {:#} = phi {} {}\n", self.operand(*result), Type(result.ty), Vec::from_iter(ways).join(", "))
        };
        results.iter().enumerate().map(phi).collect()
    }

    fn branch(&mut self, condition: Reg, odds: Odds, arms: &'a [Block; 2], results: &[Reg]) {
        let [then, otherwise, after] = [(); 3].map(|()| self.label());
        let weights = if odds == Odds::Likely { ", !prof !0" } else { "" };
        line!(self, "br {}, label %b{then}, label %b{otherwise}{weights}", self.operand(condition));
        let mut edges = Vec::new();
        for (label, arm) in [then, otherwise].into_iter().zip(arms) {
            self.start(label);
            edges.extend(self.block(arm, after));
        }
        self.start(after);
        self.text += &self.phis(results, &edges);
    }

    fn repeat(&mut self, params: &[Reg], first: &'a [Reg], body: &'a Block, results: &[Reg]) {
        let ([header, after], entry) = ([(); 2].map(|()| self.label()), (self.block, first));
        line!(self, "br label %b{header}");
        self.start(header);
        let before = std::mem::take(&mut self.text);
        self.loops.push((after, Vec::new()));
        let edges = Vec::from_iter([entry].into_iter().chain(self.block(body, header)));
        let turn = std::mem::replace(&mut self.text, before);
        self.text += &(self.phis(params, &edges) + &turn);
        let (_, breaks) = self.loops.pop().expect("it was pushed above");
        self.start(after);
        self.text += &self.phis(results, &breaks);
    }

    /// The function gives whether the kernel goes on, and then the outputs. Registers have the same names in both.
    fn outlined(&mut self, inputs: &[Reg], body: &'a [Stmt], outputs: &[Reg]) {
        // On x86 the third and fourth scalar floats would return in x87 registers, which change a NaN's bits.
        let as_bits = |reg: &Reg| (reg.ty.is_float() && reg.ty.lanes < 2).then(|| Ty::int(reg.ty.bits()));
        let types = String::from_iter(outputs.iter().map(|reg| format!(", {}", Type(as_bits(reg).unwrap_or(reg.ty)))));
        let (ty, name) = (format!("{{ i1{types} }}"), self.label());
        let (mut given, mut remade) = (String::new(), Vec::new());
        for (i, reg) in inputs.iter().enumerate() {
            let input = self.operand(*reg);
            if let Some(Fixed::Scratch { offset, .. }) = self.fixed.get(reg) {
                // A kernel may have thousands of pointers into its scratch memory. They cost less to remake than to pass.
                remade.push(format!("{input:#} = getelementptr i8, ptr %scratch, i64 {offset}"));
            } else if let Some(bits) = as_bits(reg).filter(|_| reg.ty.lanes == 1).map(Type) {
                // On Arm, LLVM 15 cannot take a `<1 x float>` from the stack.
                line!(self, "%given{name}.{i} = bitcast {input} to {bits}");
                given += &format!(", {bits} %given{name}.{i}");
                remade.push(format!("{input:#} = bitcast {bits} %given{name}.{i} to {}", Type(reg.ty)));
            } else {
                given += &format!(", {input}");
            }
        }
        let ret = std::mem::replace(&mut self.ret, format!("ret {ty} zeroinitializer"));
        let (caller, block) = (std::mem::take(&mut self.text), self.block);
        self.start(0);
        for instruction in remade {
            line!(self, "{instruction}");
        }
        self.list(body);
        line!(self, "%all0 = insertvalue {ty} poison, i1 true, 0");
        for (i, reg) in (1..).zip(outputs) {
            let mut output = self.operand(*reg).to_string();
            if let Some(bits) = as_bits(reg).map(Type) {
                line!(self, "%bits{i} = bitcast {output} to {bits}");
                output = format!("{bits} %bits{i}");
            }
            line!(self, "%all{i} = insertvalue {ty} %all{}, {output}, {i}", i - 1);
        }
        line!(self, "ret {ty} %all{}", outputs.len());
        let text = std::mem::replace(&mut self.text, caller);
        // The inputs may point into the scratch memory, so it is not `noalias` here.
        let call = format!("{ty} @piece{name}(ptr %launch, ptr %scratch, ptr %first, i64 %steps{given})");
        self.definitions.push(format!("define internal {call} #0 {{\n{text}}}"));

        (self.ret, self.block) = (ret, block);
        let [ends, after] = [(); 2].map(|()| self.label());
        line!(self, "%call{name} = call {call}");
        line!(self, "%goes_on{name} = extractvalue {ty} %call{name}, 0");
        line!(self, "br i1 %goes_on{name}, label %b{after}, label %b{ends}, !prof !0");
        self.start(ends);
        line!(self, "{}", self.ret);
        self.start(after);
        for (i, reg) in (1..).zip(outputs) {
            if let Some(bits) = as_bits(reg).map(Type) {
                line!(self, "%call{name}.{i} = extractvalue {ty} %call{name}, {i}");
                line!(self, "{:#} = bitcast {bits} %call{name}.{i} to {}", self.operand(*reg), Type(reg.ty));
            } else {
                line!(self, "{:#} = extractvalue {ty} %call{name}, {i}", self.operand(*reg));
            }
        }
    }

    /// Declares a function, and gives the text of a call to it.
    fn call(&mut self, result: &str, name: &str, types: &[String], arguments: &[String]) -> String {
        let cold = if name.starts_with("llvm.") { "" } else { " cold" };
        self.declarations.insert(format!("declare {result} @{name}({}){cold}", types.join(", ")));
        format!("call {result} @{name}({})", arguments.join(", "))
    }

    fn call_on(&mut self, result: &str, name: &str, operands: &[Reg]) -> String {
        let types = Vec::from_iter(operands.iter().map(|reg| Type(reg.ty).to_string()));
        self.call(result, name, &types, &Vec::from_iter(operands.iter().map(|reg| self.operand(*reg).to_string())))
    }

    /// Each argument is a scalar's type, and then its value.
    fn call_void(&mut self, name: &str, arguments: &[(&str, &dyn std::fmt::Display)]) {
        let types = Vec::from_iter(arguments.iter().map(|(ty, _)| ty.to_string()));
        let call = self.call(
            "void",
            name,
            &types,
            &Vec::from_iter(arguments.iter().map(|(ty, value)| format!("{ty} {value:#}"))),
        );
        line!(self, "{call}");
    }

    /// The name of read-only data, which is aligned to 64.
    fn global(&mut self, bytes: &[u8]) -> String {
        let name = self.globals.entry(bytes.into()).or_insert_with(|| {
            let name = format!("@g{}", self.definitions.len());
            let data = String::from_iter(bytes.iter().map(|byte| format!("\\{byte:02X}")));
            self.definitions.push(format!("{name} = private constant [{} x i8] c\"{data}\", align 64", bytes.len()));
            name
        });
        name.clone()
    }
}
