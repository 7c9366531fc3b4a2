//! The code words of a compressed block.

/// Appends what `codes` stand for, which must bring `pixels` to just `end` bytes. No byte yields more than 17.
pub(crate) fn expand(mut codes: &[u8], pixels: &mut Vec<u8>, end: u64) -> Result<(), &'static str> {
    const CUT: &str = "ends within a code word";
    while let Some((&code, rest)) = codes.split_first() {
        if code & 0x80 != 0 {
            let literal;
            (literal, codes) = rest.split_at_checked(usize::from(code & 0x7f) + 1).ok_or(CUT)?;
            pixels.extend(literal);
        } else {
            let low;
            (low, codes) = rest.split_first().ok_or(CUT)?;
            let back = (usize::from(code & 3) << 8 | usize::from(*low)) + 1;
            let from = pixels.len().checked_sub(back).ok_or("copies from before the first pixel")?;
            // Byte by byte, since a copy may run into its own output.
            for index in from..from + usize::from(code >> 2) + 3 {
                pixels.push(pixels[index]);
            }
        }
        if pixels.len() as u64 > end {
            return Err("holds more than its rows");
        }
    }
    if (pixels.len() as u64) < end { Err("holds less than its rows") } else { Ok(()) }
}
