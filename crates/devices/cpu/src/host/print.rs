//! Turns what `debugPrintfEXT` appended into lines for the log.

use std::ffi::CString;

use gpufs_ir::ir::{Format, Prints, Type};

/// Marks each line, so that a shader's text cannot pass for the device's own.
const PREFIX: &str = "printf: ";
/// Of one run.
const MAX_BYTES: usize = 256 << 10;

/// `words` is the whole buffer. Lines come by workgroup, and within one as they were printed.
pub fn lines(prints: &Prints, words: &[u64]) -> Vec<String> {
    let mut messages = messages(prints, &words[Prints::FIRST_MESSAGE..]);
    messages.sort_by_key(|&(_, [x, y, z], _)| [z, y, x]);
    let (mut lines, mut bytes, mut dropped) = (Vec::new(), 0, words[Prints::DROPPED]);
    for (format, _, bits) in messages {
        dropped += u64::from(bytes >= MAX_BYTES);
        let text = if bytes < MAX_BYTES { text(format, bits) } else { continue };
        for line in text.lines() {
            if bytes < MAX_BYTES {
                lines.push(format!("{PREFIX}{line}"));
                bytes += PREFIX.len() + line.len();
            }
        }
    }
    lines.extend((dropped > 0).then(|| format!("{PREFIX}({dropped} more messages were dropped)")));
    lines
}

/// Each one's format, workgroup and arguments.
fn messages<'a>(prints: &'a Prints, mut words: &'a [u64]) -> Vec<(&'a Format, [u64; 3], &'a [u64])> {
    let mut messages = Vec::new();
    while let [number @ (1..), x, y, z, ref rest @ ..] = *words
        && let Some(format) = prints.formats.get(number as usize - 1)
        && let Some((bits, rest)) = rest.split_at_checked(format.arguments.iter().map(Vec::len).sum())
    {
        messages.push((format, [x, y, z], bits));
        words = rest;
    }
    messages
}

/// What is not a conversion, or has no argument, stays as it was written.
fn text(format: &Format, bits: &[u64]) -> String {
    let (mut text, mut arguments, mut bits) = (String::new(), format.arguments.iter(), bits.iter());
    let mut rest = format.text.as_str();
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        let Some(((conversion, after), types)) = Conversion::parse(after).and_then(|it| Some((it, arguments.next()?)))
        else {
            text.push('%');
            rest = after.strip_prefix('%').unwrap_or(after);
            continue;
        };
        let scalars: Vec<_> = types.iter().zip(&mut bits).map(|(&ty, &bits)| conversion.apply(ty, bits)).collect();
        text += &scalars.join(", ");
        // `%ul` is the extension's first spelling of `%lu`.
        rest = after.strip_prefix('l').filter(|_| conversion.letter == 'u' && types[0] == Type::I64).unwrap_or(after);
    }
    text + rest
}

struct Conversion<'a> {
    /// C's flags, width and precision.
    shape: &'a str,
    letter: char,
}

impl<'a> Conversion<'a> {
    /// Takes the text after a `%`, and gives what follows the conversion. A width or precision has at most two digits.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let number = |text: &'a str| {
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            (text.len() - rest.len() <= 2).then_some(rest)
        };
        let rest = number(text.trim_start_matches(['-', '+', ' ', '#', '0']))?;
        let rest = rest.strip_prefix('.').map_or(Some(rest), number)?;
        let shape = &text[..text.len() - rest.len()];
        // An argument's own type says how many components it has, and how wide they are.
        let rest = rest.strip_prefix('v').and_then(|rest| rest.strip_prefix(['2', '3', '4'])).unwrap_or(rest);
        let mut rest = rest.trim_start_matches(['l', 'h']).chars();
        let letter = rest.next().filter(|&letter| "diuoxXaAeEfFgG".contains(letter))?;
        Some((Self { shape, letter }, rest.as_str()))
    }

    fn apply(&self, ty: Type, bits: u64) -> String {
        let is_integer = "diuoxX".contains(self.letter);
        let format = format!("%{}{}{}", self.shape, if is_integer { "ll" } else { "" }, self.letter);
        let format = CString::new(format).expect("a conversion has no NUL");
        let signed = if ty == Type::Bool { bits as i64 } else { ty.signed(bits) };
        // Room for the largest double with 99 decimals.
        let mut text = [0u8; 512];
        let (to, room, format) = (text.as_mut_ptr().cast(), text.len(), format.as_ptr());
        // SAFETY: the format is one numeric conversion with no `*`, and gets the one argument of the type that it takes.
        let len = unsafe {
            match self.letter {
                'd' | 'i' => libc::snprintf(to, room, format, signed),
                _ if is_integer => libc::snprintf(to, room, format, bits),
                _ if ty.is_float() => libc::snprintf(to, room, format, ty.float(bits)),
                _ => libc::snprintf(to, room, format, signed as f64),
            }
        };
        String::from_utf8_lossy(&text[..len.clamp(0, room as i32 - 1) as usize]).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(format: &str, types: &[Type], bits: &[u64]) -> String {
        text(&Format { text: format.into(), arguments: vec![types.to_vec()] }, bits)
    }

    #[test]
    fn conversions_are_c_s() {
        let minus_two = [0xffff_fffe];
        for (format, expected) in [("%d", "-2"), ("%u", "4294967294"), ("%#X", "0XFFFFFFFE"), ("%-4i|", "-2  |")] {
            assert_eq!(printed(format, &[Type::I32], &minus_two), expected);
        }
        let floats = [1.5f32, -0.25].map(|float| float.to_bits().into());
        assert_eq!(printed("(%1.2v2f)", &[Type::F32; 2], &floats), "(1.50, -0.25)");
        assert_eq!(printed("%e", &[Type::F16], &[0x3c00]), "1.000000e+00");
        assert_eq!(printed("%99.99f", &[Type::F64], &[f64::MAX.to_bits()]).len(), 409);
        assert_eq!(printed("%ul.", &[Type::I64], &[1 << 40]), "1099511627776.");
        assert_eq!(printed("%d%%", &[Type::Bool], &[1]), "1%");
    }

    #[test]
    fn anything_else_stays_text() {
        for format in ["%s", "%n", "%*d", "%1$d", "%100d", "%.100f", "%é", "%"] {
            assert_eq!(printed(format, &[Type::I32], &[7]), format);
        }
        assert_eq!(printed("%d %d", &[Type::I32], &[7]), "7 %d");
    }
}
