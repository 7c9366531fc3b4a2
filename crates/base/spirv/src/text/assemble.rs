//! From text to a binary.

use super::context::Context;
use super::error::{Fault, SyntaxError, quoted, suggestion};
use super::grammar::{self, Expected, Kind, Row, Table};
use super::ids::Ids;
use super::lexer::{self, Lexer, Token};
use super::number::Number;
use super::version::Version;
use crate::binary::MAX_MODULE_BYTES;

type Result<T> = std::result::Result<T, Fault>;

/// The number for tools that Khronos has not registered.
const GENERATOR: u32 = 0;

#[derive(Clone, Copy, Debug, Default)]
pub struct AssemblyOptions {
    /// Overrides the text's `; Version:` comment. With neither, it is the latest.
    pub version: Option<Version>,
    /// Makes `%12` id 12. Otherwise ids are numbered as they appear.
    pub preserve_numeric_ids: bool,
}

#[derive(Debug)]
pub struct Assembled {
    /// Little-endian.
    pub binary: Vec<u8>,
    /// The first use of an id that nothing defines. A fragment may have one, and a module that is to run may not.
    pub undefined: Option<SyntaxError>,
    pub(super) has_version: bool,
}

/// Checks the syntax, and not whether the module is valid.
pub fn assemble(text: &[u8], options: AssemblyOptions) -> std::result::Result<Assembled, SyntaxError> {
    let text = lexer::plain(text);
    assemble_plain(&text, options).map_err(|fault| fault.locate(&text))
}

fn assemble_plain(text: &[u8], options: AssemblyOptions) -> Result<Assembled> {
    let lexer = Lexer::new(text);
    let version = match (options.version, lexer.version_comment()) {
        (None, Some(word)) => Some(word.text().parse().map_err(|_| word.is_not("a SPIR-V version from 1.0 to 1.6"))?),
        (version, _) => version,
    };
    let ids = Ids::new(text, options.preserve_numeric_ids);
    let mut assembler = Assembler { lexer, ids, context: Context::default(), words: Vec::new(), has_raw: false };
    let mut body = Vec::new();
    while let Some(first) = assembler.lexer.next() {
        assembler.instruction(first, &mut body)?;
        if body.len() > MAX_MODULE_BYTES / 4 {
            return Err(first.fault(format!("a module may have {} MiB", MAX_MODULE_BYTES >> 20)));
        }
    }
    let header = [spirv::MAGIC_NUMBER, version.unwrap_or(Version::LATEST).word(), GENERATOR, assembler.ids.bound(), 0];
    let undefined = assembler.ids.first_undefined().filter(|_| !assembler.has_raw);
    Ok(Assembled {
        binary: header.into_iter().chain(body).flat_map(u32::to_le_bytes).collect(),
        undefined: undefined.map(|fault| fault.locate(text)),
        has_version: version.is_some(),
    })
}

struct Assembler<'a> {
    lexer: Lexer<'a>,
    ids: Ids<'a>,
    context: Context,
    /// The operands of the instruction under way.
    words: Vec<u32>,
    /// Whether an instruction had `!` for its opcode, and so may have defined any id.
    has_raw: bool,
}

impl<'a> Assembler<'a> {
    fn instruction(&mut self, first: Token<'a>, body: &mut Vec<u32>) -> Result<()> {
        if first.starts_with(b'!') {
            self.has_raw = true;
            self.immediate(first)?;
            self.raw_operands()?;
        } else {
            let (result, opcode) = self.head(first)?;
            let row = look_up(grammar::opcodes(), "an instruction", opcode.text(), opcode.at)?;
            match (result, row.has_result()) {
                (Some(result), false) => return Err(result.fault(format!("{} has no result", row.name))),
                (None, true) => return Err(opcode.fault(format!("{0} needs a result, as in %name = {0}", row.name))),
                _ => self.operands(row, result)?,
            }
            self.context.record(row, &self.words).map_err(|problem| opcode.fault(format!("{} {problem}", row.name)))?;
            let count = u16::try_from(self.words.len() + 1)
                .map_err(|_| opcode.fault(format!("an instruction may have {} words", u16::MAX)))?;
            body.push(u32::from(count) << 16 | row.value);
        }
        body.append(&mut self.words);
        Ok(())
    }

    /// The result, if there is one, and the opcode.
    fn head(&mut self, first: Token<'a>) -> Result<(Option<Token<'a>>, Token<'a>)> {
        if !first.starts_with(b'%') {
            return Ok((None, first));
        }
        let equals = self.lexer.next().filter(|token| token.starts_with(b'='));
        let equals = equals.ok_or_else(|| first.fault(format!("expected = after {}", first.quoted())))?;
        Ok((Some(first), self.lexer.next().ok_or_else(|| equals.fault("expected an instruction after ="))?))
    }

    fn operands(&mut self, row: &Row, result: Option<Token<'a>>) -> Result<()> {
        let mut expected = Expected::new(&row.operands);
        while let Some((kind, required)) = expected.next() {
            if let (Kind::Result, Some(result)) = (kind, result) {
                self.words.push(self.ids.define(result)?);
                continue;
            }
            match self.lexer.operand() {
                Some(token) if token.starts_with(b'!') => {
                    self.immediate(token)?;
                    if let Some(result) = result.filter(|_| expected.is_result_next()) {
                        self.words.push(self.ids.define(result)?);
                    }
                    return self.raw_operands();
                }
                Some(token) => self.operand(row, kind, token, &mut expected)?,
                None if required => {
                    let message = format!("{} needs another operand: {}", row.name, describe(kind));
                    return Err(Fault { at: self.lexer.at, message });
                }
                None => return Ok(()),
            }
        }
        match self.lexer.clone().operand() {
            Some(extra) if !extra.starts_with(b'!') && self.lexer.is_on_this_line(&extra) => {
                Err(extra.fault(format!("{} takes no more operands, found {}", row.name, extra.quoted())))
            }
            _ => Ok(()),
        }
    }

    fn operand(&mut self, row: &Row, kind: Kind, token: Token<'a>, expected: &mut Expected) -> Result<()> {
        let lacking = |problem| token.fault(format!("{} {problem}", row.name));
        match kind {
            Kind::Type | Kind::Result | Kind::Id => self.words.push(self.ids.mention(token)?),
            Kind::String => self.string(token)?,
            Kind::Word | Kind::Float | Kind::Value | Kind::Case => {
                self.number(self.context.number(kind, &self.words).map_err(lacking)?, token.text(), token)?;
            }
            Kind::Extended => {
                let set = self.context.set(&self.words).map_err(lacking)?;
                let Some(table) = set.table.filter(|_| !set.non_semantic || Number::WORD.parse(token.text()).is_err())
                else {
                    return self.number(Number::WORD, token.text(), token);
                };
                let row = look_up(table, &format!("an instruction of {}", table.name), token.text(), token.at)?;
                self.words.push(row.value);
                *expected = Expected::new(&row.operands);
            }
            Kind::Opcode => {
                let row = grammar::opcodes().named(&format!("Op{}", token.text()));
                let (row, arguments) =
                    row.zip(row.and_then(Row::arguments)).ok_or_else(|| token.is_not(&describe(kind)))?;
                self.words.push(row.value);
                *expected = Expected::new(arguments);
            }
            Kind::Enum(id) => {
                let value = enumerant(id.table(), &describe(kind), token)?;
                self.words.push(value);
                expected.insert(&id.table().parts(value).unwrap_or_default());
            }
        }
        Ok(())
    }

    /// After a `!` the grammar no longer says what comes, so each operand speaks for itself.
    fn raw_operands(&mut self) -> Result<()> {
        while let Some(token) = self.lexer.operand() {
            if token.starts_with(b'!') {
                self.immediate(token)?;
            } else if token.starts_with(b'%') {
                self.words.push(self.ids.mention(token)?);
            } else if token.starts_with(b'"') {
                self.string(token)?;
            } else if token.text().starts_with(char::is_alphabetic) {
                return Err(token.is_not("a number, a string or an id, as always after a ! word"));
            } else {
                self.number(Number::guess(token.text()), token.text(), token)?;
            }
        }
        Ok(())
    }

    fn immediate(&mut self, token: Token) -> Result<()> {
        self.number(Number::WORD, token.text().strip_prefix('!').unwrap_or_default(), token)
    }

    fn number(&mut self, number: Number, text: &str, token: Token) -> Result<()> {
        self.words.extend(number.parse(text).map_err(|problem| token.fault(format!("{} {problem}", token.quoted())))?);
        Ok(())
    }

    fn string(&mut self, token: Token) -> Result<()> {
        self.words.extend(crate::string_words(&token.string()?));
        Ok(())
    }
}

fn enumerant(table: &Table, what: &str, token: Token) -> Result<u32> {
    let (mut value, mut at) = (0, token.at);
    for name in token.text().split(|c| c == '|' && table.is_mask()) {
        value |= look_up(table, what, name, at)?.value;
        at += name.len() + 1;
    }
    Ok(value)
}

fn look_up<'t>(table: &'t Table, what: &str, name: &str, at: usize) -> Result<&'t Row> {
    table.named(name).ok_or_else(|| Fault {
        at,
        message: format!("expected {what}, found {}{}", quoted(name), suggestion(name, table.names())),
    })
}

fn describe(kind: Kind) -> String {
    match kind {
        Kind::Type => "the id of its type".into(),
        Kind::Result | Kind::Id => "an id".into(),
        Kind::Word | Kind::Float | Kind::Value | Kind::Case => "a number".into(),
        Kind::String => "a string".into(),
        Kind::Extended => "an instruction of its set".into(),
        Kind::Opcode => "an operation such as IAdd".into(),
        Kind::Enum(id) => format!("a value of {}", id.table().name),
    }
}
