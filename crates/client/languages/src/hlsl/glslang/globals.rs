//! Lets the initial value of a global call a function, as `dot` and others do once they are rewritten.
//!
//! glslang takes such a call to be made by the function before it. It drops the callee and crashes if that function is
//! unused, and sees recursion if it is the callee. So an empty function goes there, which the entry point calls.

use crate::hlsl::declarations::{function_head, statements};
use crate::hlsl::tokens::{Token, fill, find};

pub fn keep_callees(tokens: &[Token], entry: &str) -> Vec<Token> {
    let mut calls = Vec::new();
    let tokens = scope(tokens, "", entry, &mut calls);
    fill("void gpufs_globals(); $0 void gpufs_globals() { $1 }", &[&tokens, &calls.concat()])
}

/// `path` qualifies a name in this namespace.
fn scope(tokens: &[Token], path: &str, entry: &str, calls: &mut Vec<Vec<Token>>) -> Vec<Token> {
    let mut result = Vec::new();
    for statement in statements(tokens) {
        match (statement, function_head(statement)) {
            ([keyword, name, body], _) if keyword.is("namespace") => {
                let inner = scope(&body.inner, &format!("{path}{}::", name.text), entry, calls);
                result.extend([keyword.clone(), name.clone(), body.with_inner(inner)]);
            }
            ([head @ .., body], Some((name, _))) if name == entry && body.is("{}") => {
                result.extend_from_slice(head);
                result.push(body.with_inner(fill("gpufs_globals(); $0", &[&body.inner])));
            }
            _ => {
                let value = statement.iter().position(|token| token.is("=")).map_or(&[][..], |at| &statement[at..]);
                if find(value, &mut |rest| rest[0].is("()")).is_some() {
                    let name = format!("gpufs_global{}", calls.len());
                    result.extend(fill(&format!("void {name}() {{}}"), &[]));
                    calls.push(fill(&format!("{path}{name}();"), &[]));
                }
                result.extend_from_slice(statement);
            }
        }
    }
    result
}
