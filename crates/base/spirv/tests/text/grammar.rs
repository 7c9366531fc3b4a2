//! A use of every row of the tables.

use std::collections::BTreeMap;
use std::process::Command;

use crate::{asm, assembles_alike, dis, disassembles_alike};

const PRELUDE: &str = "%uint = OpTypeInt 32 0\n%x = OpConstant %uint 1\n";

struct Row {
    value: u32,
    names: Vec<&'static str>,
    operands: Vec<&'static str>,
}

/// Rows, by the heading of their table.
struct Grammar(BTreeMap<(&'static str, &'static str), Vec<Row>>);

impl Grammar {
    fn load() -> Self {
        let (mut tables, mut heading) = (BTreeMap::<_, Vec<Row>>::new(), ("", ""));
        for line in include_str!("../../src/text/grammar.txt").lines().filter(|line| !line.starts_with('#')) {
            let words = Vec::from_iter(line.split(' '));
            match words[0].parse() {
                Ok(value) => {
                    let row = Row { value, names: words[1].split(',').collect(), operands: words[2..].into() };
                    tables.entry(heading).or_default().push(row);
                }
                Err(_) => heading = (words[1], words[0]),
            }
        }
        Self(tables)
    }

    fn table(&self, name: &str) -> &[Row] {
        self.0.iter().find(|(heading, _)| heading.0 == name).map_or(&[], |(_, rows)| rows)
    }

    /// Every way to write one operand: each name of each enumerant below `limit`, with its own operands.
    fn forms(&self, operand: &str, limit: u32) -> Vec<String> {
        let form = match operand.trim_end_matches(['?', '*']) {
            "result" => "",
            "type" => " %uint",
            "id" => " %x",
            "word" | "value" => " 7",
            "float" => " 1.5",
            "string" => " \"text\"",
            "opcode" => " IAdd %x %x",
            "case+id" => " 7 %x",
            "id+word" => " %x 7",
            "id+id" => " %x %x",
            table => return self.table(table).iter().flat_map(|row| self.uses(row, limit)).collect(),
        };
        vec![form.into()]
    }

    /// Varies one operand at a time.
    fn uses(&self, row: &Row, limit: u32) -> Vec<String> {
        let forms = Vec::from_iter(row.operands.iter().map(|operand| self.forms(operand, limit)));
        let with = |varied, form: &str| {
            let first = |at: usize| forms[at].first().map_or("", String::as_str);
            String::from_iter((0..forms.len()).map(|at| if at == varied { form } else { first(at) }))
        };
        let mut uses = Vec::from_iter(row.names.iter().map(|name| format!(" {name}{}", with(usize::MAX, ""))));
        for (at, forms) in forms.iter().enumerate() {
            uses.extend(forms.iter().skip(1).map(|form| format!(" {}{}", row.names[0], with(at, form))));
        }
        uses.retain(|_| row.value < limit);
        uses
    }

    fn text(&self, limit: u32, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut lines = Vec::new();
        for row in self.table("Op").iter().filter(|row| !row.names[0].starts_with("OpExtInst")) {
            lines.extend(self.uses(row, limit).into_iter().map(|line| (row.operands.contains(&"result"), line)));
        }
        let mut text = String::from(PRELUDE);
        for (index, ((set, _), rows)) in
            self.0.iter().filter(|((set, form), _)| *form == "set" && is_wanted(set)).enumerate()
        {
            text += &format!("%set{index} = OpExtInstImport \"{set}\"\n");
            let uses = rows.iter().flat_map(|row| self.uses(row, limit));
            lines.extend(uses.map(|line| (true, format!(" OpExtInst %uint %set{index}{line}"))));
        }
        for (index, (has_result, line)) in lines.iter().filter(|(_, line)| is_wanted(line)).enumerate() {
            text += &if *has_result { format!("%r{index} ={line}\n") } else { format!("{line}\n") };
        }
        // Each built-in gets a variable of its own to name.
        String::from_iter(
            text.lines().enumerate().map(|(at, line)| line.replace("%x BuiltIn", &format!("%b{at} BuiltIn")) + "\n"),
        )
    }
}

#[test]
fn every_row_survives_a_round_trip() {
    let module = asm(Grammar::load().text(u32::MAX, |_| true));
    let text = dis(&module);
    assert!(text.lines().count() > 3000 && !text.contains('!'));
    assert!(asm(text) == module);
}

/// An old release knows only the rows of the core, which have low numbers.
#[test]
fn the_rows_that_spirv_tools_knows_mean_the_same_there() {
    let version = Command::new("spirv-as").arg("--version").output().expect("these tests need spirv-as").stdout;
    let is_recent =
        String::from_utf8_lossy(&version).trim_start_matches("SPIRV-Tools ").trim_start_matches('v') >= "2026.2";
    let later = [
        "DebugCompilationUnit",
        "UniformDecoration",
        "OpSource ",
        "EXT",
        "KHR",
        "NV",
        "INTEL",
        "ALTERA",
        "ARM",
        "AllowContract",
    ];
    // The sample operands do not suit a float's encodings, and spirv-dis cannot write these two decorations.
    let never = ["NonSemantic.", "OpTypeFloat", "InitMode", "FPMaxError"];
    let (limit, left_out) = if is_recent { (u32::MAX, never.to_vec()) } else { (4096, [&never[..], &later].concat()) };
    let source = Grammar::load().text(limit, |line| !left_out.iter().any(|word| line.contains(word)));
    disassembles_alike(&assembles_alike(&source));
}
