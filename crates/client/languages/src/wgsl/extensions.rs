//! The words of WGSL that naga does not know, though it or this crate has what they stand for.

use super::tokens::tokens;

/// What `enable` and `requires` may name, besides naga's own.
const SUPPLIED: [(&str, &str); 5] = [
    ("enable", "subgroups"),
    ("requires", "subgroup_id"),
    ("requires", "subgroup_uniformity"),
    ("requires", "uniform_buffer_standard_layout"),
    ("requires", "unrestricted_pointer_parameters"),
];

/// WGSL's declarations may come in any order, so this goes after the shader's lines.
const ELECT: &str = "\nfn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }\n";

/// The shader as naga can parse it. Every byte that stays keeps its place.
pub fn for_naga(text: &str) -> String {
    let ranges = tokens(text);
    let tokens = Vec::from_iter(ranges.iter().map(|range| &text[range.clone()]));
    let mut result = text.to_owned();
    let mut replace = |token: usize, word: &str| {
        result.replace_range(ranges[token].clone(), &format!("{word:0$}", ranges[token].len()));
    };
    supplied_directives(&tokens).into_iter().for_each(|token| replace(token, ""));
    for (at, _) in tokens.windows(3).enumerate().filter(|(_, three)| *three == ["var", "<", "push_constant"]) {
        replace(at + 2, "immediate");
    }
    let has = |pair: [&str; 2]| tokens.windows(2).any(|two| two == pair);
    if has(["subgroupElect", "("]) && !has(["fn", "subgroupElect"]) {
        result += ELECT;
    }
    result
}

/// Blanks the directives that open the text, and returns them on one line.
pub fn take_directives(text: &mut String) -> String {
    let (ranges, mut taken) = (tokens(text), String::new());
    let original = text.clone();
    for directive in ranges.split_inclusive(|range| &original[range.clone()] == ";") {
        let words = Vec::from_iter(directive.iter().map(|range| &original[range.clone()]));
        let ["enable" | "requires" | "diagnostic", .., ";"] = words[..] else { break };
        taken += &words.join(" ");
        directive.iter().for_each(|range| text.replace_range(range.clone(), &" ".repeat(range.len())));
    }
    taken
}

/// The tokens to take out of the directives that open the shader.
fn supplied_directives(tokens: &[&str]) -> Vec<usize> {
    let (mut supplied, mut start) = (Vec::new(), 0);
    for directive in tokens.split_inclusive(|&token| token == ";") {
        let [keyword @ ("enable" | "requires" | "diagnostic"), list @ .., ";"] = directive else { break };
        let is_supplied = |item: &[&str]| matches!(item, [name] | [name, ","] if SUPPLIED.contains(&(keyword, name)));
        if !list.is_empty() && list.chunks(2).all(is_supplied) {
            supplied.extend(start..start + directive.len());
        } else {
            let items = (start + 1..).step_by(2).zip(list.chunks(2)).filter(|(_, item)| is_supplied(item));
            supplied.extend(items.flat_map(|(at, item)| at..at + item.len()));
        }
        start += directive.len();
    }
    supplied
}
