//! The ctl grammar. A line is parsed whole before any of it takes effect.

use std::str::FromStr;
use std::time::Duration;

use gpufs_engine::Purpose;
use gpufs_engine::{Addresses, Condition, Constant, DEFAULT_QUEUE_PACKETS, Placement, Span, User};
use gpufs_texture::{Sampler, Subresources, Texture};
use gpufs_wire::number::unsigned;
use gpufs_wire::{LimitSet, Rule};

use crate::image::Shape;
use crate::lines::is_line_end;
use crate::text::quoted;
use crate::{Error, Result};

#[derive(Debug)]
pub enum RootCommand {
    New(New),
    ResizeSet { pool: u32, set: u32, count: u32 },
    Bind { buffer: Option<u32>, pool: u32, set: u32, binding: (u32, u32), span: Option<Span>, part: Subresources },
    Sampler { pool: u32, set: u32, binding: (u32, u32), sampler: Sampler },
    Delete(u32),
    DeletePool(u32),
    Stop(u32),
    Autofree,
    Lookup { owner: Option<User>, name: String },
}

#[derive(Debug)]
pub enum New {
    Buffer(Option<u64>, Placement),
    Window { size: u64, addresses: Addresses },
    Shader,
    Queue { packets: u32, overlaps: bool },
    Channel { address_bytes: u64 },
    Pool { sets: u32 },
}

#[derive(Debug)]
pub enum BufferCommand<'a> {
    Name(&'a str),
    Size(u64),
    Resident(Vec<User>),
    Evict,
    Image(Shape),
    Texture(Texture),
    Wait { condition: Condition, value: i64, timeout: Option<Duration> },
}

#[derive(Debug)]
pub enum ShaderCommand<'a> {
    Name(&'a str),
    Specialize(Constant, &'a str),
    Subgroup(u32),
    Allow(Rule),
    Robust,
    Limits(LimitSet),
    Compile(Purpose),
    Kernel(&'a str),
    Set { path: &'a str, values: &'a [&'a str] },
    UsePool(u32),
    Run { entry: &'a str, groups: [u32; 3] },
    RunIndirect { entry: &'a str, buffer: u32, offset: u64 },
}

/// What one kind of ctl file takes, for error messages.
struct Grammar {
    file: &'static str,
    usages: &'static [&'static str],
}

const ROOT: Grammar = Grammar {
    file: "the root's ctl",
    usages: &[
        "n b [SIZE [host]]",
        "n s",
        "n q [PACKETS [overlap]]",
        "n c SIZE",
        "n p SETS",
        "n x SIZE SURFACE MARKER",
        "s POOL SET COUNT",
        "b BUFFER POOL SET BINDING [OFFSET SIZE] [level FIRST [COUNT]] [layer FIRST [COUNT]]",
        "sampler POOL SET BINDING [WORD...]",
        "d ID",
        "d p POOL",
        "stop ID",
        "autofree",
        "lookup [USER/]NAME",
    ],
};

const BUFFER: Grammar = Grammar {
    file: "a buffer's ctl",
    usages: &[
        "size BYTES",
        "resident [USER...]",
        "evict",
        "wait [ge|lt|eq|ne] VALUE [MS]",
        "image WIDTH HEIGHT CHAN",
        "texture FORMAT WIDTH [HEIGHT [DEPTH]] [layers N] [levels N]",
        "name NAME",
    ],
};

const SHADER: Grammar = Grammar {
    file: "a shader's ctl",
    usages: &[
        "spec ID VALUE",
        "subgroup LANES",
        "allow RULE",
        "robust",
        "limits webgpu",
        "c [partial|dry]",
        "set NAME VALUE...",
        "b POOL",
        "r ENTRY [X [Y [Z]]]",
        "r ENTRY @BUFFER [OFFSET]",
        "kernel ENTRY",
        "name NAME",
    ],
};

const QUEUE: Grammar = Grammar { file: "a queue's ctl", usages: &["name NAME"] };

/// The commands that come to the same whether they are given once or twice.
const IDEMPOTENT: &str = "allow autofree b c evict image kernel limits lookup name resident robust s sampler set size spec subgroup texture wait";

/// Why a line is not a command.
enum Fault {
    Shape,
    Argument(String),
}

type Parsed<T> = std::result::Result<T, Fault>;

/// The lines of a write that are not blank, each as its words.
pub fn lines(data: &[u8]) -> impl Iterator<Item = Result<Vec<&str>>> {
    let problem = match data {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "the commands are UTF-16; write them as UTF-8",
        _ => "the command is not UTF-8 text",
    };
    let words = move |line| match str::from_utf8(line) {
        Ok(line) => Ok(line.trim_start_matches('\u{feff}').split_ascii_whitespace().collect::<Vec<_>>()),
        Err(_) => Err(Error::new(libc::EINVAL, problem)),
    };
    data.split(is_line_end).map(words).filter(|words| !matches!(words.as_deref(), Ok([])))
}

/// Whether a write is one `r` command, and nothing else.
pub fn is_run(data: &[u8]) -> bool {
    let mut lines = lines(data);
    lines.next().is_some_and(|words| words.is_ok_and(|words| short_form(words[0]) == "r")) && lines.next().is_none()
}

/// Whether a write that has failed may have done something that it would do a second time, if it were made again.
/// `may_have_run` says that the failure is one that a run can end with.
pub fn is_unsafe_to_repeat(data: &[u8], may_have_run: bool) -> bool {
    let verbs = Vec::from_iter(lines(data).map(|words| words.map_or("", |words| short_form(words[0]))));
    let Some((&last, earlier)) = verbs.split_last() else { return false };
    may_have_run && last == "r" || !earlier.iter().all(|verb| IDEMPOTENT.split(' ').any(|other| other == *verb))
}

fn short_form(verb: &str) -> &str {
    match verb {
        "compile" => "c",
        "run" => "r",
        _ => verb,
    }
}

pub fn for_root(words: &[&str]) -> Result<RootCommand> {
    root_command(words).map_err(|fault| ROOT.explain(words, fault))
}

pub fn for_buffer<'a>(words: &[&'a str]) -> Result<BufferCommand<'a>> {
    buffer_command(words).map_err(|fault| BUFFER.explain(words, fault))
}

pub fn for_shader<'a>(words: &'a [&'a str]) -> Result<ShaderCommand<'a>> {
    shader_command(words).map_err(|fault| SHADER.explain(words, fault))
}

/// The name that a queue is to have, which is all that its ctl can say.
pub fn for_queue<'a>(words: &[&'a str]) -> Result<&'a str> {
    match *words {
        ["name", name] => Ok(name),
        _ => Err(QUEUE.explain(words, Fault::Shape)),
    }
}

fn root_command(words: &[&str]) -> Parsed<RootCommand> {
    use RootCommand as C;
    Ok(match *words {
        ["n", "b"] => C::New(New::Buffer(None, Placement::Device)),
        ["n", "b", bytes] => C::New(New::Buffer(Some(size("SIZE", bytes)?), Placement::Device)),
        ["n", "b", bytes, "host"] => C::New(New::Buffer(Some(size("SIZE", bytes)?), Placement::Host)),
        ["n", "s"] => C::New(New::Shader),
        ["n", "q"] => C::New(New::Queue { packets: DEFAULT_QUEUE_PACKETS, overlaps: false }),
        ["n", "q", packets] | ["n", "q", packets, "overlap"] => {
            C::New(New::Queue { packets: number("PACKETS", packets)?, overlaps: words.len() == 4 })
        }
        ["n", "c", bytes] => C::New(New::Channel { address_bytes: size("SIZE", bytes)? }),
        ["n", "p", sets] => C::New(New::Pool { sets: number("SETS", sets)? }),
        ["n", "x", bytes, surface, marker] => C::New(New::Window {
            size: size("SIZE", bytes)?,
            addresses: Addresses { surface: address("SURFACE", surface)?, marker: address("MARKER", marker)? },
        }),
        ["lookup", path] => match path.rsplit_once('/') {
            Some((owner, name)) => C::Lookup { owner: Some(User::new(owner)), name: name.into() },
            None => C::Lookup { owner: None, name: path.into() },
        },
        ["s", pool, set, count] => {
            C::ResizeSet { pool: number("POOL", pool)?, set: number("SET", set)?, count: number("COUNT", count)? }
        }
        ["b", buffer, pool, set, binding, ref rest @ ..] => {
            let (span, part) =
                rest.split_at(rest.iter().position(|word| matches!(*word, "level" | "layer")).unwrap_or(rest.len()));
            C::Bind {
                buffer: if buffer == "-1" { None } else { Some(number("BUFFER", buffer)?) },
                pool: number("POOL", pool)?,
                set: number("SET", set)?,
                binding: place(binding)?,
                part: parsed(&part.join(" "))?,
                span: match *span {
                    [] => None,
                    [offset, len] => Some(Span { offset: size("OFFSET", offset)?, len: size("SIZE", len)? }),
                    _ => return Err(Fault::Shape),
                },
            }
        }
        ["sampler", pool, set, binding, ref words @ ..] => C::Sampler {
            pool: number("POOL", pool)?,
            set: number("SET", set)?,
            binding: place(binding)?,
            sampler: parsed(&words.join(" "))?,
        },
        ["d", "p", pool] => C::DeletePool(number("POOL", pool)?),
        ["d", id] if id != "p" => C::Delete(number("ID", id)?),
        ["stop", id] => C::Stop(number("ID", id)?),
        ["autofree"] => C::Autofree,
        _ => return Err(Fault::Shape),
    })
}

/// `BINDING` or `BINDING[I]`.
fn place(word: &str) -> Parsed<(u32, u32)> {
    Ok(match word.strip_suffix(']').and_then(|indexed| indexed.split_once('[')) {
        Some((binding, element)) => (number("BINDING", binding)?, number("I", element)?),
        None => (number("BINDING", word)?, 0),
    })
}

fn buffer_command<'a>(words: &[&'a str]) -> Parsed<BufferCommand<'a>> {
    match *words {
        ["name", name] => Ok(BufferCommand::Name(name)),
        ["size", bytes] => Ok(BufferCommand::Size(size("BYTES", bytes)?)),
        ["resident", ref users @ ..] => Ok(BufferCommand::Resident(users.iter().map(|user| User::new(user)).collect())),
        ["image", width, height, chan] => {
            let (width, height) = (number("WIDTH", width)?, number("HEIGHT", height)?);
            let shape = chan.parse().and_then(|chan| Shape::new(width.into(), height.into(), chan));
            shape.map(BufferCommand::Image).map_err(|problem| Fault::Argument(problem.to_string()))
        }
        ["texture", _, _, ..] => Ok(BufferCommand::Texture(parsed(&words[1..].join(" "))?)),
        ["evict"] => Ok(BufferCommand::Evict),
        ["wait", "ge", ref rest @ ..] => wait(Condition::Ge, rest),
        ["wait", "lt", ref rest @ ..] => wait(Condition::Lt, rest),
        ["wait", "eq", ref rest @ ..] => wait(Condition::Eq, rest),
        ["wait", "ne", ref rest @ ..] => wait(Condition::Ne, rest),
        ["wait", ref rest @ ..] => wait(Condition::Ge, rest),
        _ => Err(Fault::Shape),
    }
}

fn wait<'a>(condition: Condition, words: &[&str]) -> Parsed<BufferCommand<'a>> {
    let [value, timeout @ ..] = words else { return Err(Fault::Shape) };
    let value = marker_value(value).map_err(|problem| Fault::Argument(format!("VALUE {problem}")))?;
    let not_whole = |ms| Fault::Argument(format!("MS must be a whole number of milliseconds, not {}", quoted(ms)));
    let timeout = match *timeout {
        [] => None,
        [ms] => Some(Duration::from_millis(unsigned(ms).map_err(|_| not_whole(ms))?)),
        _ => return Err(Fault::Shape),
    };
    Ok(BufferCommand::Wait { condition, value, timeout })
}

fn shader_command<'a>(words: &'a [&'a str]) -> Parsed<ShaderCommand<'a>> {
    use ShaderCommand as C;
    Ok(match *words {
        ["r" | "run", entry, buffer, ref offset @ ..] if buffer.starts_with('@') && offset.len() <= 1 => {
            C::RunIndirect {
                entry,
                buffer: number("BUFFER", &buffer[1..])?,
                offset: offset.first().map_or(Ok(0), |offset| size("OFFSET", offset))?,
            }
        }
        ["r" | "run", entry, ref counts @ ..] if counts.len() <= 3 => {
            let count = |axis: usize, what| counts.get(axis).map_or(Ok(1), |count| number(what, count));
            C::Run { entry, groups: [count(0, "X")?, count(1, "Y")?, count(2, "Z")?] }
        }
        ["set", path, ref values @ ..] if !values.is_empty() => C::Set { path, values },
        ["spec", id, value] if id.starts_with(|c: char| c.is_ascii_digit()) => {
            C::Specialize(Constant::Id(number("ID", id)?), value)
        }
        ["spec", name, value] => C::Specialize(Constant::Name(name.into()), value),
        ["kernel", entry] => C::Kernel(entry),
        ["subgroup", lanes] => C::Subgroup(number("LANES", lanes)?),
        ["allow", ref rule @ ..] if !rule.is_empty() => C::Allow(parsed(&rule.join(" "))?),
        ["robust"] => C::Robust,
        ["limits", name] => C::Limits(parsed(name)?),
        ["c" | "compile"] => C::Compile(Purpose::Run),
        ["c" | "compile", "partial"] => C::Compile(Purpose::RunPartial),
        ["c" | "compile", "dry"] => C::Compile(Purpose::DryRun),
        ["b", pool] => C::UsePool(number("POOL", pool)?),
        ["name", name] => C::Name(name),
        _ => return Err(Fault::Shape),
    })
}

fn number(what: &str, word: &str) -> Parsed<u32> {
    let fault = || Fault::Argument(format!("{what} must be a number from 0 to {}, not {}", u32::MAX, quoted(word)));
    unsigned(word).ok().and_then(|value| value.try_into().ok()).ok_or_else(fault)
}

fn parsed<T: FromStr<Err: ToString>>(text: &str) -> Parsed<T> {
    text.parse().map_err(|problem: T::Err| Fault::Argument(problem.to_string()))
}

fn address(what: &str, word: &str) -> Parsed<u64> {
    unsigned(word).map_err(|_| Fault::Argument(format!("{what} must be a bus address, not {}", quoted(word))))
}

/// A signed number, or the end of a sentence that says why not.
pub fn marker_value(word: &str) -> std::result::Result<i64, String> {
    let value = match word.strip_prefix('-') {
        Some(magnitude) => unsigned(magnitude).ok().and_then(|magnitude| 0i64.checked_sub_unsigned(magnitude)),
        None => unsigned(word).ok().and_then(|value| value.try_into().ok()),
    };
    value.ok_or_else(|| format!("must be a whole number from -2^63 to 2^63-1, not {}", quoted(word)))
}

fn size(what: &str, word: &str) -> Parsed<u64> {
    gpufs_wire::number::size(word).map_err(|_| {
        Fault::Argument(format!("{what} must be a size below 2^64, such as 4096, 0x1000 or 4K, not {}", quoted(word)))
    })
}

impl Grammar {
    fn explain(&self, words: &[&str], fault: Fault) -> Error {
        let message = match (self.usage(words), fault) {
            (Some(usage), Fault::Shape) => format!("usage: {usage}"),
            (Some(usage), Fault::Argument(problem)) => format!("{problem}; usage: {usage}"),
            (None, _) => self.unknown(words),
        };
        Error::new(libc::EINVAL, message)
    }

    /// The forms that begin most like `words`.
    fn usage(&self, words: &[&str]) -> Option<String> {
        let best = self.usages.iter().map(|usage| shared_words(usage, words)).max().filter(|best| *best > 0)?;
        let forms: Vec<_> = self.usages.iter().copied().filter(|usage| shared_words(usage, words) == best).collect();
        Some(forms.join(" | "))
    }

    fn unknown(&self, words: &[&str]) -> String {
        let verb = quoted(words.first().unwrap_or(&""));
        let homes = [ROOT, BUFFER, SHADER, QUEUE].into_iter().filter(|other| other.usage(words).is_some());
        match homes.map(|home| home.file).collect::<Vec<_>>().as_slice() {
            [] => format!("unknown command {verb}; {} takes: {}", self.file, self.usages.join(" | ")),
            homes => format!("{verb} is a command for {}, and this is {}", homes.join(" or "), self.file),
        }
    }
}

fn shared_words(form: &str, words: &[&str]) -> usize {
    form.split(' ').zip(words).take_while(|(expected, word)| *expected == short_form(word)).count()
}
