//! What earlier instructions say about how later ones are written. Both directions keep it alike.

use rustc_hash::FxHashMap;
use spirv::Op;

use super::error::quoted;
use super::float::Float;
use super::grammar::{self, Kind, Row, Table};
use super::number::Number;
use crate::binary::{self, Id};

#[derive(Default)]
pub struct Context {
    types: FxHashMap<Id, Number>,
    integer_values: FxHashMap<Id, Number>,
    sets: FxHashMap<Id, Set>,
}

/// An imported set of instructions.
#[derive(Clone, Copy)]
pub struct Set {
    pub table: Option<&'static Table>,
    /// Then its instructions take only ids, and need not be known.
    pub non_semantic: bool,
}

/// Its errors continue a sentence that starts with the instruction's name. `words` are those after the opcode.
impl Context {
    pub fn record(&mut self, row: &Row, words: &[u32]) -> Result<(), String> {
        match (Op::from_u32(row.value), words) {
            (Some(Op::TypeInt), &[id, width, signed]) => _ = self.types.insert(id, Number::integer(width, signed != 0)),
            (Some(Op::TypeFloat), &[id, width, ref encoding @ ..]) => {
                self.types.insert(id, Number::float(width, encoding.first().copied()));
            }
            (Some(Op::ExtInstImport), &[id, ref name @ ..]) => {
                let name = binary::string(name);
                let set =
                    Set { table: grammar::instruction_set(&name), non_semantic: name.starts_with("NonSemantic.") };
                if set.table.is_none() && !set.non_semantic {
                    return Err(format!("names the unknown instruction set {}", quoted(&name)));
                }
                self.sets.insert(id, set);
            }
            (_, [ty, id, ..]) if row.arguments().is_some() => {
                if let Some(&number @ Number::Integer { .. }) = self.types.get(ty) {
                    self.integer_values.insert(*id, number);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The type of a numeric operand that follows `words`.
    pub fn number(&self, kind: Kind, words: &[u32]) -> Result<Number, &'static str> {
        let first = |known: &FxHashMap<Id, Number>| known.get(words.first()?).copied();
        match kind {
            Kind::Value => first(&self.types).ok_or("needs an integer or float type that is declared before it"),
            Kind::Case => first(&self.integer_values).ok_or("needs an integer selector that is defined before it"),
            Kind::Float => Ok(Number::Float(Float::SINGLE)),
            _ => Ok(Number::WORD),
        }
    }

    /// The set of an extended instruction that follows `words`.
    pub fn set(&self, words: &[u32]) -> Result<Set, &'static str> {
        words.last().and_then(|id| self.sets.get(id)).copied().ok_or("needs a set that is imported before it")
    }
}
