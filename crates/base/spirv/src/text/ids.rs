//! Numbers for the ids that a text names.

use std::collections::HashMap;

use rustc_hash::FxHashSet;

use super::error::{Fault, suggestion};
use super::lexer::{Lexer, Token};
use crate::binary::Id;

pub struct Ids<'a> {
    known: HashMap<&'a str, Entry<'a>>,
    /// The numbers that the text uses as names, if they are to be kept.
    kept: FxHashSet<Id>,
    last_given: Id,
}

struct Entry<'a> {
    id: Id,
    first: Token<'a>,
    defined: bool,
}

impl<'a> Ids<'a> {
    pub fn new(text: &'a [u8], preserve_numeric: bool) -> Self {
        let tokens = preserve_numeric.then(|| Lexer::new(text)).into_iter().flatten();
        Self { known: HashMap::new(), kept: tokens.filter_map(|token| numeric(token.text())).collect(), last_given: 0 }
    }

    pub fn mention(&mut self, token: Token<'a>) -> Result<Id, Fault> {
        Ok(self.entry(token)?.id)
    }

    pub fn define(&mut self, token: Token<'a>) -> Result<Id, Fault> {
        let entry = self.entry(token)?;
        if std::mem::replace(&mut entry.defined, true) {
            return Err(token.fault(format!("{} is defined a second time", token.quoted())));
        }
        Ok(entry.id)
    }

    pub fn bound(&self) -> Id {
        self.known.values().map(|entry| entry.id).max().unwrap_or(0) + 1
    }

    pub fn first_undefined(&self) -> Option<Fault> {
        let undefined = self.known.values().filter(|entry| !entry.defined);
        let token = undefined.map(|entry| entry.first).min_by_key(|token| token.at)?;
        let names = self.known.iter().filter(|(name, entry)| entry.defined && numeric(name).is_none());
        let hint = suggestion(token.text(), names.map(|(name, _)| *name));
        Some(token.fault(format!("{} is never defined{hint}", token.quoted())))
    }

    fn entry(&mut self, token: Token<'a>) -> Result<&mut Entry<'a>, Fault> {
        let name = token.text().strip_prefix('%').ok_or_else(|| token.is_not("an id such as %name"))?;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)) {
            return Err(token.is_not("an id of letters, digits and underscores"));
        }
        Ok(self.known.entry(token.text()).or_insert_with(|| {
            let id = numeric(token.text()).filter(|id| self.kept.contains(id)).unwrap_or_else(|| {
                self.last_given += 1;
                while self.kept.contains(&self.last_given) {
                    self.last_given += 1;
                }
                self.last_given
            });
            Entry { id, first: token, defined: false }
        }))
    }
}

/// `%0` and `%07` are only names, and the largest number would leave no room for the bound.
fn numeric(name: &str) -> Option<Id> {
    let digits = name.strip_prefix('%').filter(|digits| !digits.starts_with(['0', '+']))?;
    digits.parse().ok().filter(|&id| id < Id::MAX)
}
