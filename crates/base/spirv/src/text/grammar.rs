//! The grammar's tables, and the order in which they say that operands come.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| parse(include_str!("grammar.txt")));

/// Instructions, or the values of one kind of operand.
pub struct Table {
    pub name: &'static str,
    form: Form,
    rows: Vec<Row>,
    by_name: FxHashMap<&'static str, usize>,
    by_value: FxHashMap<u32, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Enum,
    Mask,
    Set,
}

pub struct Row {
    pub value: u32,
    pub name: &'static str,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub kind: Kind,
    /// The second of a pair.
    partner: Option<Kind>,
    count: Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Count {
    One,
    Optional,
    Many,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The id of the result's type.
    Type,
    Result,
    Id,
    /// An unsigned 32-bit number.
    Word,
    Float,
    String,
    /// A number of the result's type.
    Value,
    /// A number of the type of the first operand, a switch's selector.
    Case,
    /// An instruction of the set that the operand before names.
    Extended,
    /// The operation of an `OpSpecConstantOp`.
    Opcode,
    Enum(TableId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TableId(usize);

impl TableId {
    pub fn table(self) -> &'static Table {
        &TABLES[self.0]
    }
}

pub fn opcodes() -> &'static Table {
    &TABLES[0]
}

/// `name` is that of a table of the core grammar.
pub fn name_of(name: &str, value: u32) -> Option<&'static str> {
    Some(TABLES.iter().find(|table| table.name == name)?.row(value)?.name)
}

/// Some are imported with a revision after their name.
pub fn instruction_set(import: &str) -> Option<&'static Table> {
    let is_revision = |rest: &str| rest.strip_prefix('.').is_some_and(|number| number.parse::<u32>().is_ok());
    let is_named = |set: &&Table| match import.strip_prefix(set.name) {
        Some(rest) => rest.is_empty() || set.name.ends_with("Reflection") && is_revision(rest),
        None => false,
    };
    TABLES.iter().filter(|table| table.form == Form::Set).find(is_named)
}

impl Table {
    pub fn is_mask(&self) -> bool {
        self.form == Form::Mask
    }

    pub fn row(&self, value: u32) -> Option<&Row> {
        self.by_value.get(&value).map(|&index| &self.rows[index])
    }

    /// By its name or an alias.
    pub fn named(&self, name: &str) -> Option<&Row> {
        self.by_name.get(name).map(|&index| &self.rows[index])
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.by_name.keys().copied()
    }

    /// The rows that make up `value`, in the order of their operands. Only a mask has several.
    pub fn parts(&self, value: u32) -> Option<Vec<&Row>> {
        if !self.is_mask() || value == 0 {
            return Some(vec![self.row(value)?]);
        }
        (0..u32::BITS).map(|bit| value & 1 << bit).filter(|&bit| bit != 0).map(|bit| self.row(bit)).collect()
    }
}

impl Row {
    pub fn has_result(&self) -> bool {
        self.operands.iter().any(|operand| operand.kind == Kind::Result)
    }

    /// What follows the result's type and id, if it has both, as the operation of an `OpSpecConstantOp` must.
    pub fn arguments(&self) -> Option<&[Operand]> {
        match &self.operands[..] {
            [Operand { kind: Kind::Type, .. }, Operand { kind: Kind::Result, .. }, rest @ ..] => Some(rest),
            _ => None,
        }
    }
}

/// The operands that an instruction may still have, the next one last.
pub struct Expected(Vec<Operand>);

impl Expected {
    pub fn new(operands: &[Operand]) -> Self {
        Self(operands.iter().rev().copied().collect())
    }

    /// Takes the next operand, and says whether it is required.
    pub fn next(&mut self) -> Option<(Kind, bool)> {
        let operand = self.0.pop()?;
        if operand.count == Count::Many {
            self.0.push(operand);
        }
        self.0.extend(operand.partner.map(|kind| Operand { kind, partner: None, count: Count::One }));
        Some((operand.kind, operand.count == Count::One))
    }

    /// The operands of these enumerants come next.
    pub fn insert(&mut self, rows: &[&Row]) {
        self.0.extend(rows.iter().flat_map(|row| &row.operands).rev());
    }

    pub fn is_result_next(&self) -> bool {
        self.0.last().is_some_and(|operand| operand.kind == Kind::Result)
    }
}

/// The text is our own, and any use of the tables tests all of this.
fn parse(text: &'static str) -> Vec<Table> {
    let lines = || text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    let form =
        |word| [("enum", Form::Enum), ("mask", Form::Mask), ("set", Form::Set)].into_iter().find(|f| f.0 == word);
    let names: Vec<&str> = lines().filter(|(first, _)| form(*first).is_some()).map(|(_, name)| name).collect();
    let mut tables = Vec::new();
    for (first, rest) in lines() {
        if let Some((_, form)) = form(first) {
            let (by_name, by_value) = Default::default();
            tables.push(Table { name: rest, form, rows: Vec::new(), by_name, by_value });
            continue;
        }
        let table = tables.last_mut().expect("a row follows a heading");
        let (value, index) = (first.parse().expect("a row starts with a number"), table.rows.len());
        let (aliases, operands) = rest.split_once(' ').unwrap_or((rest, ""));
        table.by_name.extend(aliases.split(',').map(|alias| (alias, index)));
        table.by_value.entry(value).or_insert(index);
        let name = aliases.split_once(',').map_or(aliases, |(name, _)| name);
        let operands = operands.split_terminator(' ').map(|word| parse_operand(word, &names)).collect();
        table.rows.push(Row { value, name, operands });
    }
    tables
}

fn parse_operand(word: &str, tables: &[&str]) -> Operand {
    let kind = |name| match name {
        "type" => Kind::Type,
        "result" => Kind::Result,
        "id" => Kind::Id,
        "word" => Kind::Word,
        "float" => Kind::Float,
        "string" => Kind::String,
        "value" => Kind::Value,
        "case" => Kind::Case,
        "extended" => Kind::Extended,
        "opcode" => Kind::Opcode,
        _ => Kind::Enum(TableId(tables.iter().position(|table| *table == name).expect("an operand names a table"))),
    };
    let (word, count) = match word.split_at(word.len() - 1) {
        (word, "?") => (word, Count::Optional),
        (word, "*") => (word, Count::Many),
        _ => (word, Count::One),
    };
    match word.split_once('+') {
        Some((first, second)) => Operand { kind: kind(first), partner: Some(kind(second)), count },
        None => Operand { kind: kind(word), partner: None, count },
    }
}
