//! Tables of numbers as text, as spreadsheets save them.
//!
//! Whatever could be read in two ways is refused, with its line.

mod columns;
mod numerals;
mod table;

use gpufs_library::binder::{Elements, Slot};
use gpufs_spirv::{Layout, Scalar};

use self::numerals::Numerals;
use self::table::{Cell, Table};
use super::{Data, Extent, the, zeroed};
use crate::run::failure::{Failure, Result, counted};

/// `delimiter` is the one that the file's name suggests.
pub fn decode(file: &[u8], slot: &Slot, delimiter: u8) -> Result<Data> {
    let elements = &slot.whole.elements.unbounded();
    let mut table = Table::read(file, delimiter)?;
    let takes_one_column = matches!(elements.element, Layout::Scalar(_)) && elements.header.is_empty();
    let only_column = || table.only_column_of_numbers().filter(|_| takes_one_column);
    let spare = match columns::by_name(&table, slot).or_else(only_column) {
        Some(choice) => table.choose(&choice)?,
        None => {
            let spare = table.skip_titles(elements)?;
            columns::check_unnamed(&table, elements)?;
            spare
        }
    };
    let extent = Extent::grid(arrangement(&table, elements)?, elements)?;
    let (mut bytes, numerals) = (zeroed(extent.size)?, Numerals::of(&table));
    let (mut cells, mut outcome) = (table.cells(), Ok(()));
    elements.for_each_number(extent.size, |offset, scalar| {
        if let Some(cell) = cells.next().filter(|_| outcome.is_ok()) {
            outcome = numerals.read(cell, scalar).map(|bits| scalar.store(&mut bytes, offset, bits));
        }
    });
    outcome.map(|()| Data { bytes, extent, left_out: the("column", spare) })
}

/// How the shader's elements are arranged in the table.
fn arrangement(table: &Table, elements: &Elements) -> Result<Vec<u64>> {
    let (rows, columns) = (table.rows.len() as u64, table.width()? as u64);
    let (element, each, header) =
        (&elements.element, elements.element.scalar_count().max(1), elements.numbers_in_header());
    let count = (rows * columns).checked_sub(header).filter(|rest| rest % each == 0).map(|rest| rest / each);
    // A matrix or an array may take several lines.
    let line_of_element = element.parts().map_or(each, |parts| parts.layout.scalar_count());
    match count {
        Some(count) if !elements.is_array && count == 1 => Ok(vec![]),
        Some(count) if elements.is_array && (rows <= 1 || columns == 1) => Ok(vec![count]),
        Some(count)
            if elements.is_array && header == 0 && (columns == each || columns == line_of_element && each > 1) =>
        {
            Ok(vec![count])
        }
        Some(_) if elements.is_array && header == 0 && columns % each == 0 => Ok(vec![rows, columns / each]),
        _ => {
            let (rows, columns, each) = (counted(rows, "line"), counted(columns, "number"), counted(each, "number"));
            let which = if elements.is_array { "each " } else { "" };
            let header = format!(", after {} of header in the same column", counted(header, "number"));
            let header = if elements.header.is_empty() { "" } else { &header };
            Err(Failure::usage(format!("it has {rows} of {columns}, and {which}{element} takes {each}{header}")))
        }
    }
}

/// An element has a line, and a struct's are under a line of names. Elements that are arranged in rows keep those.
pub fn encode(bytes: &[u8], extent: &Extent, elements: &Elements, delimiter: u8) -> Result<Vec<u8>> {
    let mut writer = ::csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    let has_names = elements.header.is_empty() && matches!(elements.element, Layout::Struct(_));
    if has_names {
        writer.write_record(columns::names(elements)).map_err(Failure::other)?;
    }
    let per_line = match (extent.grid.as_deref(), &elements.element) {
        _ if !elements.header.is_empty() => 1,
        (Some(grid @ [_, .., last]), _) if !has_names && elements.size_of(grid) == Some(extent.size) => {
            last * elements.element.scalar_count()
        }
        (_, element) => element.scalar_count(),
    };
    let (mut line, mut outcome) = (Vec::new(), Ok(()));
    elements.for_each_number(extent.size, |offset, scalar: Scalar| {
        line.push(scalar.format(scalar.load(bytes, offset)));
        if line.len() as u64 == per_line && outcome.is_ok() {
            outcome = writer.write_record(line.drain(..));
        }
    });
    outcome.map_err(Failure::other)?;
    writer.into_inner().map_err(Failure::other)
}

fn refusal(cell: Cell, problem: impl std::fmt::Display) -> Failure {
    let text = String::from_iter(cell.text.chars().take(40));
    Failure::usage(format!("line {}: {text:?} {problem}", cell.line))
}
