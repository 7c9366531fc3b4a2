//! Cuts a large kernel into functions. LLVM's time grows with the square of a function's size.

use super::Generator;
use crate::ir::{Stmt, size};

/// The most statements in a piece, unless `Options` says otherwise.
const PIECE_SIZE: usize = 400;
/// A kernel stays whole if it would make no more pieces than this.
const FEW_PIECES: usize = 3;
/// Less than this share of a piece is not worth a call.
const LEAST_SHARE: usize = 8;

impl<'a> Generator<'a> {
    pub(super) fn list(&mut self, mut body: &'a [Stmt]) {
        let limit = self.piece_size();
        if !self.makes_pieces() {
            return self.list_in_place(body);
        }
        while !body.is_empty() {
            let (len, statements) = next_piece(body, limit);
            let (first, rest) = body.split_at(len.max(1));
            if statements > limit / LEAST_SHARE {
                self.piece(first)
            } else {
                self.list_in_place(first)
            }
            body = rest;
        }
    }

    fn piece_size(&self) -> usize {
        self.options.piece_size.unwrap_or(PIECE_SIZE)
    }

    pub(super) fn makes_pieces(&self) -> bool {
        !self.is_in_piece && self.size > FEW_PIECES * self.piece_size()
    }

    fn list_in_place(&mut self, body: &'a [Stmt]) {
        if self.gang_index.is_some() { self.gang_list(body) } else { self.workgroup_list(body) }
    }

    fn piece(&mut self, body: &'a [Stmt]) {
        let mut results = self.outliving(body);
        results.retain(|value| !self.lives_in_slot(*value));
        let outline = self.w.open_function();
        self.is_in_piece = true;
        let carriers: Vec<_> = self.scope(|this| {
            this.list_in_place(body);
            results.iter().flat_map(|value| this.carriers(*value, *value)).collect()
        });
        self.is_in_piece = false;
        let (is_complete, carriers) = self.w.close_function(outline, &carriers, self.end);
        self.end_unless(is_complete);
        self.receive(&results, &carriers);
    }
}

/// How many of the first statements fit in a piece, and their size. An exit belongs with its loop.
fn next_piece(body: &[Stmt], limit: usize) -> (usize, usize) {
    let mut statements = 0;
    for (len, stmt) in body.iter().enumerate() {
        let more = statements + size(std::slice::from_ref(stmt));
        if more > limit || matches!(stmt, Stmt::Exit { .. }) {
            return (len, statements);
        }
        statements = more;
    }
    (body.len(), statements)
}
