//! Makes one source of several files. Messages and findings still give each line's own file and number.

use gpufs_spirv::Language;

use crate::text::{line_directive, without_comments};
use crate::wgsl;

/// One of the files, in the joined text.
pub struct Part {
    pub name: String,
    /// How many lines come before it.
    pub lines_before: usize,
}

/// Each file is a name and a text. What has to open a shader is moved to the front.
pub fn join(files: Vec<(String, String)>, language: Language) -> (String, Vec<Part>) {
    let (mut opening, mut body, mut parts) = (String::new(), String::new(), Vec::new());
    for (name, mut text) in files {
        match language {
            Language::Wgsl => opening += &wgsl::take_directives(&mut text),
            Language::Glsl => opening = opening.max(take_version(&mut text)),
            _ => {}
        }
        if language != Language::Wgsl {
            body += &line_directive(1, &name);
        }
        parts.push(Part { name, lines_before: 1 + body.matches('\n').count() });
        body += &text;
        body.push('\n');
    }
    (format!("{opening}\n{body}"), parts)
}

/// Empty if it has none. A later version sorts after an earlier one.
fn take_version(text: &mut String) -> String {
    let (code, mut start) = (without_comments(text), 0);
    for line in code.split('\n') {
        let directive = line.trim_start().strip_prefix('#');
        if let Some(version) = directive.and_then(|rest| rest.trim_start().strip_prefix("version")) {
            let indent = line.len() - line.trim_start().len();
            text.replace_range(start + indent..start + line.trim_end().len(), "");
            return format!("#version {}", version.trim());
        }
        start += line.len() + 1;
    }
    String::new()
}
