//! Runs a shader compiler from `PATH`.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use tempfile::TempDir;

use crate::Options;
use crate::error::{Error, Result};
use crate::language::Source;

/// A compiler's command line, and a private folder with its input and its output.
pub struct Compiler {
    pub command: Command,
    folder: TempDir,
}

/// The first of these programs that is on `PATH`.
pub fn find_program(names: &[&str]) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    let candidates = names.iter().flat_map(|name| env::split_paths(&folders).map(move |folder| folder.join(name)));
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    candidates.filter(runs).find_map(|path| path::absolute(path).ok())
}

impl Compiler {
    /// `text` stands in for the source's file. Includes are looked for beside that file, and then in each include folder.
    pub fn new(program: &Path, source: &Source, text: &str, options: &Options) -> Result<Self> {
        let scratch =
            |error: io::Error| Error::failed(format!("cannot write in {}: {error}", env::temp_dir().display()));
        let folder = (options.scratch)(|| tempfile::tempdir_in(path::absolute(env::temp_dir())?)).map_err(scratch)?;
        let mut compiler = Self { command: Command::new(program), folder };
        fs::write(compiler.input(), text).map_err(scratch)?;
        let input = fs::File::open(compiler.input()).map_err(scratch)?;
        compiler.command.stdin(Stdio::from(input)).current_dir(source.folder()).arg("-I.");
        for folder in options.includes {
            let folder = fs::canonicalize(folder)
                .map_err(|error| Error::IncludeFolder { folder: folder.clone(), cause: error })?;
            compiler.command.arg(OsString::from_iter([OsStr::new("-I"), folder.as_os_str()]));
        }
        compiler.command.args(options.defines.iter().map(|define| format!("-D{define}")));
        Ok(compiler)
    }

    /// glslang, set up for a compute shader on its standard input.
    pub fn glslang(source: &Source, text: &str, options: &Options) -> Result<Self> {
        let program = find_program(&["glslang", "glslangValidator"]).ok_or_else(|| {
            Error::failed(format!(
                "{}: compiling it needs glslang or glslangValidator on PATH (Debian's package is glslang-tools); \
                 WGSL and SPIR-V need nothing",
                source.name
            ))
        })?;
        let mut compiler = Self::new(&program, source, text, options)?;
        let output = compiler.output();
        compiler.command.args(["--stdin", "-S", "comp", "-V", "--target-env", "vulkan1.2", "-g", "--quiet"]);
        compiler.command.args(["--auto-map-bindings", "-o"]).arg(output);
        Ok(compiler)
    }

    pub fn input(&self) -> PathBuf {
        self.folder.path().join("source")
    }

    pub fn output(&self) -> PathBuf {
        self.folder.path().join("module.spv")
    }

    /// The module, and the compiler's warnings.
    pub fn run(mut self, source: &Source) -> Result<(Vec<u8>, String)> {
        let program = self.command.get_program().display().to_string();
        let done = self.command.output().map_err(|error| Error::failed(format!("cannot run {program}: {error}")))?;
        let messages = tidy(&String::from_utf8_lossy(&[done.stdout, done.stderr].concat()), source);
        match (done.status.code(), fs::read(self.output())) {
            (Some(0), Ok(spirv)) => Ok((spirv, messages)),
            (Some(_), _) => Err(Error::refused(format!("{} does not compile:\n{messages}", source.name))),
            (None, _) => {
                Err(Error::failed(format!("{program} failed on {}: {}\n{messages}", source.name, done.status)))
            }
        }
    }
}

/// Drops what glslang says after every error, and names the source and its includes as the user would.
fn tidy(messages: &str, source: &Source) -> String {
    const NOISE: [&str; 4] =
        ["compilation terminated", "compilation errors.", "SPIR-V is not generated", "Missing entry point"];
    let lines: Vec<&str> =
        messages.lines().map(str::trim_end).filter(|line| !line.is_empty() && *line != "stdin").collect();
    let mut causes: Vec<&str> =
        lines.iter().copied().filter(|line| !NOISE.iter().any(|noise| line.contains(noise))).collect();
    if causes.is_empty() {
        causes = lines;
    }
    let mut text = causes.join("\n").replace(": stdin:", &format!(": {}:", source.name));
    if !source.name.starts_with("./") {
        text = text.replace(": ./", &format!(": {}/", source.folder().display()));
    }
    if text.contains("'\u{fffd}'") || text.contains("'<bad token>'") {
        text.push_str("\nThat character is not ASCII. An included file must be UTF-8 with no byte order mark.");
    }
    text
}
