//! Runs a shader compiler from `PATH`.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::{env, fs, io};

use tempfile::TempDir;

use crate::Options;
use crate::error::{Error, Result};
use crate::language::Source;
use crate::watchdog::{SHELL, Watchdog};

pub const NOT_ASCII: &str =
    "A character there may not be ASCII. An included file must be UTF-8 with no byte order mark.";
pub const GLSLANG: [&str; 2] = ["glslang", "glslangValidator"];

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

    pub fn find_glslang(source: &Source) -> Result<PathBuf> {
        find_program(&GLSLANG).ok_or_else(|| {
            Error::failed(format!(
                "{}: compiling it needs glslang or glslangValidator on PATH (Debian's package is glslang-tools); \
                 WGSL and SPIR-V need nothing",
                source.name
            ))
        })
    }

    /// glslang, set up for a compute shader on its standard input.
    pub fn glslang(source: &Source, text: &str, options: &Options) -> Result<Self> {
        let mut compiler = Self::new(&Self::find_glslang(source)?, source, text, options)?;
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
        let done = self.wait()?;
        let messages = tidy(&String::from_utf8_lossy(&[done.stdout, done.stderr].concat()), source);
        match fs::read(self.output()) {
            Ok(spirv) if done.status.success() => Ok((spirv, messages)),
            _ => Err(self.failure(done.status, &messages, source)),
        }
    }

    /// What it prints, and its warnings.
    pub fn print(mut self, source: &Source) -> Result<(String, String)> {
        let done = self.wait()?;
        let messages = tidy(&String::from_utf8_lossy(&done.stderr), source);
        match done.status.success() {
            true => Ok((String::from_utf8_lossy(&done.stdout).into_owned(), messages)),
            false => Err(self.failure(done.status, &messages, source)),
        }
    }

    fn wait(&mut self) -> Result<Output> {
        let cannot_run = |program: &OsStr, error| Error::failed(format!("cannot run {}: {error}", program.display()));
        let watchdog = Watchdog::start(self.folder.path()).map_err(|error| cannot_run(SHELL.as_ref(), error))?;
        let done = self.command.process_group(watchdog.group()).output();
        done.map_err(|error| cannot_run(self.command.get_program(), error))
    }

    fn failure(&self, status: ExitStatus, messages: &str, source: &Source) -> Error {
        let program = self.command.get_program().display();
        match status.code() {
            Some(_) => Error::refused(format!("{} does not compile:\n{messages}", source.name)),
            None => Error::failed(format!("{program} failed on {}: {status}\n{messages}", source.name)),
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
    if ["'\u{fffd}'", "'<bad token>'", "cannot be preceded by another token"].iter().any(|sign| text.contains(sign)) {
        text = format!("{text}\n{NOT_ASCII}");
    }
    text
}
