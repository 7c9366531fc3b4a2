//! What the `check` device is told about a shader: the rules that turn findings into warnings, and the limits to hold it to.

use std::fmt;
use std::str::FromStr;

use crate::text::quoted;

const MAX_RULE_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Checks {
    pub allowed: Vec<Rule>,
    /// Whether the program has enabled Vulkan's `robustBufferAccess`.
    pub is_robust: bool,
    pub limits: Option<LimitSet>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChecksError {
    #[error(
        "{} is not a rule, which is KIND or KIND:FILE:LINE; the kinds are {}",
        quoted(.0),
        FindingKind::ALL.map(FindingKind::word).join(", ")
    )]
    Rule(String),
    #[error("a rule has at most {MAX_RULE_BYTES} bytes")]
    LongRule,
    #[error("there are no limits called {}; there is: webgpu", quoted(.0))]
    Limits(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    OutOfBounds,
    Race,
    Barrier,
    Uninitialised,
    UndefinedArithmetic,
    Limit,
    Matrix,
}

/// The findings of one kind, or those of them at one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    kind: FindingKind,
    /// The file is as `escaped` leaves it. An empty one means a source that has no name.
    place: Option<(String, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitSet {
    /// The defaults of WebGPU's core feature level.
    WebGpu,
}

impl Checks {
    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.allowed.iter().map(Rule::bytes).sum()
    }
}

impl FindingKind {
    const ALL: [Self; 7] = [
        Self::OutOfBounds,
        Self::Race,
        Self::Barrier,
        Self::Uninitialised,
        Self::UndefinedArithmetic,
        Self::Limit,
        Self::Matrix,
    ];

    /// Its name in a rule. A finding starts with the same, but with blanks for the hyphens.
    pub fn word(self) -> &'static str {
        match self {
            Self::OutOfBounds => "out-of-bounds",
            Self::Race => "race",
            Self::Barrier => "barrier",
            Self::Uninitialised => "uninitialised",
            Self::UndefinedArithmetic => "undefined-arithmetic",
            Self::Limit => "limit",
            Self::Matrix => "matrix",
        }
    }
}

impl Rule {
    /// The narrowest rule for a finding at a file and a line, if it has them.
    pub fn narrowest(kind: FindingKind, place: Option<(&str, u32)>) -> Self {
        Self { kind, place: place.map(|(file, line)| (escaped(file), line)) }
    }

    pub fn allows(&self, kind: FindingKind, place: Option<(&str, u32)>) -> bool {
        let is_there = |(end, wanted): &(String, u32)| {
            place.filter(|(_, line)| line == wanted).is_some_and(|(file, _)| {
                let file = escaped(file);
                let (file, end) = (Vec::from_iter(components(&file)), Vec::from_iter(components(end)));
                file.ends_with(&end) && file.is_empty() == end.is_empty()
            })
        };
        self.kind == kind && self.place.as_ref().is_none_or(is_there)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.place.as_ref().map_or(0, |(file, _)| file.len())
    }
}

/// A path as one word that a shell leaves alone. Escaping it again changes nothing, so a rule may have either form.
fn escaped(path: &str) -> String {
    let escape = |c: char| match c {
        '\\' => "/".into(),
        _ if c.is_alphanumeric() || "%+,-./:=@_".contains(c) => c.to_string(),
        _ => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
    };
    path.chars().map(escape).collect()
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

impl FromStr for Rule {
    type Err = ChecksError;

    fn from_str(text: &str) -> Result<Self, ChecksError> {
        let parse = || {
            let (word, place) = text.split_once(':').map_or((text, None), |(word, place)| (word, Some(place)));
            let kind = FindingKind::ALL.into_iter().find(|kind| kind.word() == word)?;
            let Some(place) = place else { return Some(Self { kind, place: None }) };
            let (file, line) = place.rsplit_once(':')?;
            Some(Self::narrowest(kind, Some((file, line.parse().ok()?))))
        };
        let rule = parse().ok_or_else(|| ChecksError::Rule(text.into()))?;
        if rule.to_string().len() > MAX_RULE_BYTES { Err(ChecksError::LongRule) } else { Ok(rule) }
    }
}

/// One word.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind.word())?;
        self.place.iter().try_for_each(|(file, line)| write!(f, ":{file}:{line}"))
    }
}

impl FromStr for LimitSet {
    type Err = ChecksError;

    fn from_str(text: &str) -> Result<Self, ChecksError> {
        if text == "webgpu" { Ok(Self::WebGpu) } else { Err(ChecksError::Limits(text.into())) }
    }
}

impl fmt::Display for LimitSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::WebGpu => "webgpu",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, file: &str, line: u32) -> bool {
        rule.parse::<Rule>().unwrap().allows(FindingKind::Race, Some((file, line)))
    }

    #[test]
    fn a_file_matches_by_its_last_components() {
        for rule in ["race", "race:a.comp:7", "race:./a.comp:7", "race:my src/a.comp:7", "race:my%20src/a.comp:7"] {
            assert!(allows(rule, "/home/my src/a.comp", 7) && allows(rule, r"C:\my src\a.comp", 7), "{rule}");
        }
        for rule in
            ["barrier", "race:a.comp:8", "race:.comp:7", "race:src/a.comp:7", "race:x/my src/a.comp:7", "race::7"]
        {
            assert!(!allows(rule, "my src/a.comp", 7), "{rule}");
        }
        assert!(allows("race::7", "", 7) && !allows("race::7", "", 8));
        assert!(!"race:a.comp:7".parse::<Rule>().unwrap().allows(FindingKind::Race, None));
    }

    #[test]
    fn the_narrowest_rule_is_one_word_that_allows_its_finding() {
        for file in ["a.comp", "c:/a b/größe(1).comp", "50%\n", "<stdin>", "", "/"] {
            let rule = Rule::narrowest(FindingKind::Race, Some((file, 3))).to_string();
            assert!(allows(&rule, file, 3) && !rule.contains([' ', '\n', '(', '<']), "{rule}");
        }
    }

    #[test]
    fn a_bad_rule_gets_the_kinds() {
        for text in ["", "races", "out of bounds", "race:", "race:a.comp", "race:7", "race:a.comp:-1"] {
            let error = text.parse::<Rule>().unwrap_err().to_string();
            assert!(
                error.ends_with("out-of-bounds, race, barrier, uninitialised, undefined-arithmetic, limit, matrix")
            );
        }
        assert_eq!(format!("race:{}:1", " ".repeat(2000)).parse::<Rule>(), Err(ChecksError::LongRule));
    }
}
