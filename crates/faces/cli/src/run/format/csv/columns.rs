//! The names of a table's columns, and of an element's numbers.

use gpufs_library::binder::{Elements, Slot, is_padding};
use gpufs_spirv::Layout;

use super::table::{Choice, Table};
use crate::run::failure::{Failure, Result};

/// The line of names is looked for among so many.
const MAX_TITLE_LINES: usize = 100;

/// A name for each of an element's numbers: `pos[1]`.
pub fn names(elements: &Elements) -> impl Iterator<Item = String> {
    elements.numbers_in_element().into_iter().map(|(path, ..)| {
        let name = path.trim_start_matches('.');
        // A spreadsheet would run what starts as a formula does.
        if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name.into() }
    })
}

/// The first line that names every number of an element, and the column of each.
///
/// An array of single numbers takes the column that has the buffer's name.
pub fn by_name(table: &Table, slot: &Slot) -> Option<Choice> {
    let elements = &slot.whole.elements;
    let wanted: Vec<Vec<String>> = match elements.element {
        _ if !elements.header.is_empty() => return None,
        Layout::Scalar(_) => vec![vec![slot.whole.name.clone(), slot.name.clone()]],
        // A vector's columns may also start with the buffer's name.
        Layout::Vector { .. } => {
            let with_own =
                |name: String| [spellings(name.clone()), spellings(slot.whole.name.clone() + &name)].concat();
            names(elements).map(with_own).collect()
        }
        _ => names(elements).map(spellings).collect(),
    };
    let is_optional = |names: &Vec<String>| match slot.role.is_parameters() {
        true => slot.member(&names[0]).is_ok_and(|member| !member.is_read()),
        false => names[0].split(['.', '[']).any(is_padding),
    };
    table.rows.iter().take(MAX_TITLE_LINES).enumerate().find_map(|(header, row)| {
        let cells = Vec::from_iter(row.iter().map(|cell| cell.trim_start_matches('#').trim()));
        let loose = Vec::from_iter(cells.iter().map(|cell| loosely(cell)));
        let column = |spellings: &Vec<String>| {
            // A number is never a name.
            let mut spellings = spellings.iter().filter(|name| name.contains(char::is_alphabetic));
            let exact = spellings.clone().find_map(|name| only(&cells, &name.as_str()));
            exact.or_else(|| spellings.find_map(|name| only(&loose, &loosely(name))))
        };
        let columns = Vec::from_iter(wanted.iter().map(column));
        let is_complete = columns.iter().zip(&wanted).all(|(column, names)| column.is_some() || is_optional(names));
        let mut taken = Vec::from_iter(columns.iter().flatten());
        taken.sort();
        let is_distinct = !taken.is_empty() && taken.windows(2).all(|pair| pair[0] != pair[1]);
        (is_complete && is_distinct).then_some(Choice { header, columns })
    })
}

/// Refuses columns that have names, where those are not the struct's.
pub fn check_unnamed(table: &Table, elements: &Elements) -> Result<()> {
    let Some(header) = &table.header else { return Ok(()) };
    let is_named = matches!(&elements.element, Layout::Struct(members) if members.iter().any(|it| !it.name.is_empty()));
    if !is_named || !elements.header.is_empty() || header.len() < 2 {
        return Ok(());
    }
    let (found, wanted) = (header.join(", "), Vec::from_iter(names(elements)).join(", "));
    Err(Failure::usage(format!("columns go by name: it has {}, and the shader takes {wanted}", found.escape_debug())))
}

/// `pos[1]` may also be `pos.y` or `pos.g`.
fn spellings(name: String) -> Vec<String> {
    let indexed = name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
    let letters = indexed.into_iter().flat_map(|(vector, index)| {
        let letter = move |letters: &str| letters.chars().nth(index.parse().ok()?);
        ["xyzw", "rgba"].into_iter().filter_map(letter).map(move |letter| format!("{vector}.{letter}"))
    });
    [name.clone()].into_iter().chain(letters).collect()
}

/// Without case and punctuation, so that `Pos_X` is `pos.x`.
fn loosely(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn only<T: PartialEq>(cells: &[T], wanted: &T) -> Option<usize> {
    let first = cells.iter().position(|cell| cell == wanted)?;
    (!cells[first + 1..].contains(wanted)).then_some(first)
}
