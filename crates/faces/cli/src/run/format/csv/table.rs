//! From text to the cells that hold numbers.

use csv::{ReaderBuilder, StringRecord, Trim};
use gpufs_library::binder::Elements;
use gpufs_spirv::{Layout, Scalar};

use super::numerals::{is_grouped, is_number, is_value};
use super::refusal;
use crate::run::failure::{Failure, Result, counted};

pub struct Table {
    /// None is blank.
    pub rows: Vec<StringRecord>,
    /// The names above them.
    pub header: Option<Vec<String>>,
    /// What stands between the cells of a line.
    pub delimiter: u8,
    /// Whether a line `sep=,` said so.
    is_declared: bool,
    /// The columns to take, in order. `None` stands for zeroes.
    columns: Vec<Option<usize>>,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub line: u64,
}

/// A row of names, and the columns that they pick.
pub struct Choice {
    pub header: usize,
    pub columns: Vec<Option<usize>>,
}

impl Table {
    pub fn read(file: &[u8], suggested: u8) -> Result<Self> {
        let text = encoding_rs::UTF_8.decode(file).0.replace("\r\n", "\n").replace('\r', "\n");
        // Some programs end a file with Ctrl-Z.
        let text = text.trim_end_matches('\x1a');
        let first = text.lines().next().unwrap_or_default().trim_matches('"');
        let declared = first.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
        let delimiter = declared.unwrap_or_else(|| delimiter_of(text, suggested));
        let mut builder = ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).trim(Trim::All).delimiter(delimiter);
        let (mut rows, mut has_numbers) = (Vec::new(), false);
        for row in reader.from_reader(text.as_bytes()).into_records().skip(declared.is_some().into()) {
            let mut row = row.map_err(Failure::other)?;
            // The reader's position is from before the empty lines that it skips.
            let mut position = row.position().cloned().unwrap_or_else(csv::Position::new);
            let rest = &text.as_bytes()[position.byte() as usize..];
            let blank_lines = rest.iter().take_while(|&&byte| byte == b'\n').count();
            position.set_line(position.line() + blank_lines as u64);
            // In a table of one column, this is how an empty cell differs from an empty line.
            let is_empty_cell = row.len() == 1 && rest[blank_lines..].starts_with(b"\"\"");
            if delimiter == b' ' {
                row = row.iter().filter(|cell| !cell.is_empty() && *cell != "#").collect();
            }
            row.set_position(Some(position));
            // Above the numbers, a comment may be the line of names.
            let is_comment = has_numbers && row.get(0).is_some_and(|cell| cell.starts_with("# "));
            has_numbers = has_numbers || row.iter().any(is_number);
            if (is_empty_cell || row.iter().any(|cell| !cell.is_empty())) && !is_comment {
                rows.push(row);
            }
        }
        Ok(Self { rows, header: None, delimiter, is_declared: declared.is_some(), columns: Vec::new() })
    }

    /// Takes the columns that a row of names picks, and gives the names of the others.
    pub fn choose(&mut self, choice: &Choice) -> Result<Vec<String>> {
        let header = self.rows.drain(..=choice.header).next_back().unwrap_or_default();
        self.join_decimal_commas(&header);
        let is_total =
            |text: &str| ["total", "totals", "sum"].contains(&text.trim_end_matches(':').to_lowercase().as_str());
        if let Some(total) = self.rows.last().and_then(|row| cells(row).find(|cell| is_total(cell.text))) {
            return Err(refusal(total, "looks like a line of totals, which is no element; delete it"));
        }
        if let Some(extra) =
            self.rows.iter().find_map(|row| cells(row).skip(header.len()).find(|it| !it.text.is_empty()))
        {
            return Err(refusal(extra, "is in a column that has no name"));
        }
        self.columns.clone_from(&choice.columns);
        let spare = (0..).zip(&header).filter(|&(at, _)| !self.columns.contains(&Some(at)) && self.has_column(at));
        Ok(spare.map(|(_, name)| name.into()).collect())
    }

    /// Takes every column of numbers, and gives the names of any others.
    pub fn skip_titles(&mut self, elements: &Elements) -> Result<Vec<String>> {
        let is_numbers = |row: &StringRecord| row.iter().all(|cell| cell.is_empty() || is_number(cell));
        // Rows that have labels are under a line of names whose first cell is empty, as pandas and R write it.
        let is_labelled = |pair: &[StringRecord]| {
            let has_names = pair[0].iter().all(|cell| !is_value(cell)) || counts_columns(pair[0].iter().skip(1));
            pair[0].get(0) == Some("") && has_names && pair[1].get(0) != Some("") && pair[0].len() == pair[1].len()
        };
        let plain = self.rows.iter().position(is_numbers);
        let labelled = self.rows.windows(2).position(is_labelled).filter(|&at| plain.is_none_or(|plain| at <= plain));
        let first = labelled.map(|header| header + 1).or(plain).unwrap_or(self.rows.len());
        // What is skipped must end in a line of names, and not be numbers with a slip.
        let suspects = self.rows[..first].iter().rev().take_while(|row| row.iter().any(is_value));
        if let Some(bad) = suspects.last().filter(|_| labelled.is_none()).and_then(first_word) {
            let advice = "; to take one column of several, give it the buffer's name";
            let has_several = self.rows.last().is_some_and(|row| row.len() > 1) && first > 1;
            return Err(refusal(bad, format_args!("is not a number{}", if has_several { advice } else { "" })));
        } else if first == self.rows.len() && first > 1 {
            return Err(Failure::usage("it holds no numbers"));
        }
        let header = self.rows.drain(..first).next_back();
        self.check_spaces(header.as_ref())?;
        match &header {
            Some(header) if is_lone_float(elements) => self.join_decimal_commas(header),
            Some(_) => {}
            None => self.check_headless(elements)?,
        }
        let (skipped, width) = (labelled.is_some().into(), self.rows.iter().map(StringRecord::len).max().unwrap_or(0));
        self.columns = (skipped..width).filter(|&column| self.has_column(column)).map(Some).collect();
        let names =
            header.map(|header| Vec::from_iter(header.iter().filter(|name| !name.is_empty()).map(String::from)));
        self.header = names.filter(|names| !counts_columns(names.iter().map(String::as_str)));
        Ok(labelled.map(|_| "of labels".into()).into_iter().collect())
    }

    /// The one column of numbers, under a line of names, if the others hold only words.
    pub fn only_column_of_numbers(&self) -> Option<Choice> {
        let first = self.rows.iter().rposition(|row| !row.iter().any(is_value))? + 1;
        let (header, rows) = (&self.rows[first - 1], &self.rows[first..]);
        let has = |column, test: fn(&str) -> bool| rows.iter().any(|row| row.get(column).is_some_and(test));
        let (numbers, others): (Vec<usize>, Vec<usize>) = (0..header.len()).partition(|&column| has(column, is_value));
        let has_words = others.iter().any(|&column| has(column, |cell| !cell.is_empty()));
        // A line above it that is as full would be the names, and this one numbers with a slip.
        let is_title =
            |row: &StringRecord| row.iter().filter(|cell| !cell.is_empty()).count() < 2 && !row.iter().any(is_number);
        (numbers.len() == 1 && has_words && self.rows[..first - 1].iter().all(is_title))
            .then(|| Choice { header: first - 1, columns: vec![Some(numbers[0])] })
    }

    /// The numbers in a line.
    pub fn width(&self) -> Result<usize> {
        let filled = |row: &StringRecord| {
            self.columns
                .iter()
                .filter(|column| column.is_none_or(|at| row.get(at).is_some_and(|it| !it.is_empty())))
                .count()
        };
        match self.rows.iter().find(|row| filled(row) < self.columns.len()) {
            Some(short) => {
                let (line, has, all) = (line_of(short), counted(filled(short) as u64, "number"), self.columns.len());
                Err(Failure::usage(format!("line {line} has {has}, and the table has {all} columns; fill every cell")))
            }
            None => Ok(self.columns.len()),
        }
    }

    /// Line by line.
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.rows.iter().flat_map(|row| {
            let text = |column: &Option<usize>| column.map_or("0", |at| row.get(at).unwrap_or_default());
            self.columns.iter().map(move |column| Cell { text: text(column), line: line_of(row) })
        })
    }

    fn has_column(&self, column: usize) -> bool {
        self.rows.iter().any(|row| row.get(column).is_some_and(|cell| !cell.is_empty()))
    }

    /// Whether it could be one column of numbers with decimal commas.
    fn may_have_decimal_commas(&self) -> bool {
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_one_number = |row: &StringRecord| {
            let whole = row[0].trim_start_matches(['-', '+', '\u{2212}']);
            let fraction = row.get(1).map(|rest| rest.split(['e', 'E', '%']).next().unwrap_or_default());
            row.len() <= 2 && (is_digits(whole) || is_grouped(whole, ',')) && fraction.is_none_or(is_digits)
        };
        let is_open = self.delimiter == b',' && !self.is_declared;
        is_open && self.rows.iter().any(|row| row.len() == 2) && self.rows.iter().all(is_one_number)
    }

    /// Under one name, such lines are one number each.
    fn join_decimal_commas(&mut self, header: &StringRecord) {
        if header.len() == 1 && self.may_have_decimal_commas() {
            self.delimiter = b';';
            for row in &mut self.rows {
                let (position, joined) = (row.position().cloned(), Vec::from_iter(row.iter()).join(","));
                *row = StringRecord::from(vec![joined]);
                row.set_position(position);
            }
        }
    }

    /// Refuses lines such as `1 200`, unless each part is under a name and could be a number by itself.
    fn check_spaces(&self, header: Option<&StringRecord>) -> Result<()> {
        let is_open = self.delimiter == b' ' && !self.is_declared;
        let could_be_one_column = is_open && self.rows.iter().all(|row| is_grouped(&self.joined(row), '.'));
        let is_named = |row: &StringRecord| {
            header.is_some_and(|header| header.len() == row.len()) && !row.iter().any(|cell| cell.starts_with('0'))
        };
        self.rows.iter().find(|row| could_be_one_column && !is_named(row)).map_or(Ok(()), |row| {
            self.ambiguous(row, "is several numbers, or one in groups of digits; put commas between numbers, or a line sep=, above them")
        })
    }

    fn joined(&self, row: &StringRecord) -> String {
        Vec::from_iter(row.iter()).join(&char::from(self.delimiter).to_string())
    }

    fn ambiguous(&self, row: &StringRecord, problem: &str) -> Result<()> {
        Err(refusal(Cell { text: &self.joined(row), line: line_of(row) }, problem))
    }

    /// Refuses what a line of names would have settled.
    fn check_headless(&self, elements: &Elements) -> Result<()> {
        let Some((first, rest)) = self.rows.split_first() else { return Ok(()) };
        let widest = self.rows.iter().find(|row| row.len() > 1).unwrap_or(first);
        let others = || rest.iter().flatten().filter(|cell| !cell.is_empty());
        let has_floats = !rest.is_empty() && others().all(|cell| cell.contains('.'));
        if is_lone_float(elements) && self.may_have_decimal_commas() {
            self.ambiguous(
                widest,
                "is two numbers, or one with a decimal comma; start the file with a line sep=, or sep=;",
            )
        } else if counts_columns(first.iter())
            && has_floats
            && (first.len() > 1 || others().any(|it| it.ends_with(".0")))
        {
            self.ambiguous(
                first,
                "is numbers, or pandas's names for the columns; put a line of names in its place, or above it",
            )
        } else {
            Ok(())
        }
    }
}

/// Goes by the last line of numbers, since a title may hold anything.
fn delimiter_of(text: &str, suggested: u8) -> u8 {
    let is_data = |line: &&str| line.contains(|c: char| c.is_ascii_digit()) && !line.starts_with('#');
    let last = text.lines().rev().find(is_data).unwrap_or_default();
    let unquoted = String::from_iter(last.split('"').step_by(2));
    let candidates = if suggested == b'\t' { &b"\t;"[..] } else { b"\t;|," };
    let found = candidates.iter().copied().find(|&delimiter| unquoted.contains(char::from(delimiter)));
    found.unwrap_or(if suggested != b'\t' && unquoted.trim().contains(' ') { b' ' } else { suggested })
}

fn is_lone_float(elements: &Elements) -> bool {
    matches!(elements.element, Layout::Scalar(Scalar::Float { .. }))
}

/// Whether they are 0, 1, 2 and so on, as pandas names columns that have no names.
fn counts_columns<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    cells.enumerate().all(|(index, cell)| cell.parse() == Ok(index))
}

fn first_word(row: &StringRecord) -> Option<Cell<'_>> {
    cells(row).find(|cell| !cell.text.is_empty() && !is_number(cell.text))
}

fn cells(row: &StringRecord) -> impl Iterator<Item = Cell<'_>> {
    row.iter().map(|text| Cell { text, line: line_of(row) })
}

fn line_of(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}
