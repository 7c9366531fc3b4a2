//! Makes a generated shader reach its buffers by their addresses.

/// The shader's declarations, line by line, with a pointer in the push constants for each of its `bindings`.
pub fn by_address(line: &str, bindings: u32) -> String {
    if line.starts_with("// push:") {
        return (0..bindings).fold(line.into(), |line, binding| format!("{line} &{binding}"));
    }
    if line.starts_with("#version") {
        return format!("{line}\n#extension GL_EXT_buffer_reference : require");
    }
    if line.starts_with("layout(push_constant)") {
        return line.replace("};", &format!("uint64_t addresses[{bindings}]; }};"));
    }
    reference(line).unwrap_or_else(|| line.into())
}

/// A macro for each member keeps the code as it is.
fn reference(line: &str) -> Option<String> {
    let (binding, block) = line.strip_prefix("layout(binding = ")?.split_once(") ")?;
    let (head, members) = block.split_once(" { ")?;
    let name = head.rsplit(' ').next()?;
    let members = members.split(' ').filter_map(|word| Some(word.split_once('[')?.0));
    let macros = members.map(|member| format!("\n#define {member} {name}(addresses[{binding}]).{member}"));
    Some(format!("layout(buffer_reference) {block}{}", macros.collect::<String>()))
}
