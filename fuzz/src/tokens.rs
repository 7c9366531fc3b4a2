//! Tokens files.

use std::path::Path;

use gpufs_server::shared::{Entry, parse_tokens};

use crate::Target;
use crate::mutator::mutate_text;
use crate::users::{SECRET, check_entry, check_problem};

pub const TARGET: Target = Target { run, seeds, mutate: mutate_text };

fn run(file: &[u8]) {
    let parse = |file: &[u8]| parse_tokens(Path::new("tokens"), file, |_| ());
    let entries = match parse(file) {
        Ok(entries) => entries,
        Err(error) => return check_problem(&error.to_string()),
    };
    let has_same_token =
        |a: &Entry, b: &Entry| bool::from(a.token.as_ref().unwrap().matches(b.token.as_ref().unwrap()));
    for entry in &entries {
        check_entry(entry);
        assert!(entries.iter().all(|other| other.name == entry.name || !has_same_token(entry, other)));
    }
    // As Windows would save it.
    let saved = parse(format!("\u{feff}{}", String::from_utf8_lossy(file).replace('\n', "\r\n")).as_bytes()).unwrap();
    assert_eq!(saved.len(), entries.len());
    assert!(
        saved.iter().zip(&entries).all(|(a, b)| a.name == b.name && a.settings == b.settings && has_same_token(a, b))
    );
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    let files = [
        "ann SECRET\n",
        "# The team.\nann SECRET memory=2G # hers\n\nann second-token\n1000\tthird run_ms=5000\n",
        "\u{feff}box SECRET socket=/nowhere/box.sock mode=666\r\nbob other\r\n",
        "ann SECRET\nbob SECRET\n",
        "ann #SECRET\rSECRET\n",
    ];
    files.map(|file| file.replace("SECRET", SECRET).into()).into()
}
