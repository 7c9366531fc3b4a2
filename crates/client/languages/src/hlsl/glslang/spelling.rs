//! Respells the types, literals and declarations that glslang misreads or does not know.

use super::PREFIX;
use crate::hlsl::declarations::{attribute, numeric, packed_offset};
use crate::hlsl::tokens::{Kind, Token, fill};

/// Attributes that `declarations` has read, or that mean nothing in Vulkan.
const NEEDLESS: [&str; 3] = ["vk::offset", "vk::counter_binding", "RootSignature"];

/// glslang's preprocessor prints `'a'` as `a`, so it is given the character's number.
pub fn without_characters(text: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\'') {
        let (before, literal) = rest.split_at(at);
        let (length, code) = match literal.as_bytes() {
            [_, b'\\', b'n', b'\'', ..] => (4, Some(b'\n')),
            [_, b'\\', b't', b'\'', ..] => (4, Some(b'\t')),
            [_, b'\\', b'r', b'\'', ..] => (4, Some(b'\r')),
            [_, b'\\', b'0', b'\'', ..] => (4, Some(0)),
            [_, b'\\', code @ (b'\\' | b'\''), b'\'', ..] => (4, Some(*code)),
            [_, code @ b' '..=b'~', b'\'', ..] => (3, Some(*code)),
            _ => (1, None),
        };
        result += before;
        result += &code.map_or_else(|| "'".into(), |code| code.to_string());
        rest = &literal[length..];
    }
    result + rest
}

pub fn rewrite(tokens: &[Token]) -> Vec<Token> {
    let mut result: Vec<Token> = Vec::new();
    let mut rest = tokens;
    while let Some((token, after)) = rest.split_first() {
        // Offsets are ours to give, and glslang refuses some that are proper.
        if packed_offset(rest).is_some() {
            rest = &rest[3..];
            continue;
        }
        let is_push = || {
            result
                .iter()
                .rev()
                .take_while(|token| token.is_any(&["[]", "const", "uniform"]))
                .any(|token| attribute(token, "vk::push_constant").is_some())
        };
        let is_typedef = result.last().is_some_and(|last| last.is("typedef"));
        if let Some((block, after)) = wrapped_block(rest, is_push()).filter(|_| !is_typedef) {
            if after.first().is_some_and(|next| next.is(";")) {
                while result.pop_if(|last| last.is_any(&["const", "uniform"])).is_some() {}
            }
            result.extend(block);
            rest = after;
            continue;
        }
        rest = after;
        match token.kind {
            _ if NEEDLESS.iter().any(|name| attribute(token, name).is_some()) => {}
            Kind::Group => result.push(token.with_inner(rewrite(&token.inner))),
            Kind::Word if token.is_any(&["row_major", "column_major"]) => {}
            Kind::Word => result.push(type_name(token)),
            // Its preprocessor parts `0.xxx` after the dot.
            Kind::Number if token.text.ends_with('.') && after.first().is_some_and(|next| next.kind == Kind::Word) => {
                result.extend(fill("($0) .", &[&[token.with_text(token.text.trim_end_matches('.'))]]));
            }
            Kind::Number => result.push(number(token, result.last().is_some_and(|last| last.is("-")))),
            _ => result.push(token.clone()),
        }
    }
    result
}

/// Respells `ConstantBuffer<T> x;` as `cbuffer gpufs_x { T x; };`, and returns what follows it too.
///
/// glslang does not take that `x` for a `T`, confuses the types of the two, and ignores `[[vk::push_constant]]` on a
/// plain struct. `buffers` takes the wrapping off again.
fn wrapped_block(tokens: &[Token], is_push: bool) -> Option<(Vec<Token>, &[Token])> {
    let is_template = tokens[0].is_any(&["ConstantBuffer", "TextureBuffer"]);
    if !is_template && (!is_push || tokens[0].is_any(&["cbuffer", "const", "uniform", "[]"])) {
        return None;
    }
    let element = tokens.get(1).filter(|_| is_template).map(|element| rewrite(&element.inner));
    let end = tokens.iter().position(|token| token.is(";")).unwrap_or(0);
    if end == 0 || is_template && tokens.get(3).is_some_and(|next| next.is_any(&["=", "()"])) {
        // It is the type of a parameter, a local variable or a result.
        return Some((element?, tokens.get(2..)?));
    }
    let register = tokens[..end].iter().position(|token| token.is(":")).unwrap_or(end);
    let (name, ty) = tokens[..register].split_last()?;
    let ty = if ty.len() == 2 { element } else { None }.or_else(|| (!is_template).then(|| rewrite(ty)))?;
    let keyword = if tokens[0].is("TextureBuffer") { "tbuffer" } else { "cbuffer" };
    let pattern = format!("{keyword} {PREFIX}{} $0 {{ $1 $2; }}", name.word()?);
    Some((fill(&pattern, &[&tokens[register..end], &ty, &tokens[register - 1..register]]), &tokens[end..]))
}

/// glslang has no names of the form `float16_t`. With 16-bit types on, it takes `half` and `min16int` for those.
fn type_name(token: &Token) -> Token {
    let Some((scalar, _)) = numeric(&token.text) else { return token.clone() };
    let known = match scalar {
        "float16_t" => "half",
        "int16_t" => "min16int",
        "uint16_t" => "min16uint",
        "float32_t" => "float",
        "int32_t" => "int",
        "uint32_t" => "uint",
        "float64_t" => "double",
        _ => return token.clone(),
    };
    token.with_text(&format!("{known}{}", &token.text[scalar.len()..]))
}

fn number(token: &Token, follows_minus: bool) -> Token {
    match token.integer() {
        Some(0x8000_0000) if follows_minus && !token.text.starts_with('0') => token.clone(),
        // glslang makes a negative `int` of it.
        Some(0x8000_0000..=0xffff_ffff) if !token.text.ends_with(['u', 'U', 'l', 'L']) => {
            token.with_text(&format!("{}u", token.text))
        }
        // Its preprocessor drops the `#`.
        _ => token.with_text(&token.text.replace(".INF", ".#INF")),
    }
}
