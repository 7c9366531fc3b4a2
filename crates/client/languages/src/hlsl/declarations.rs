//! What a shader declares at its top level. Compilers drop or garble some of it: majorness, offsets and registers.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::tokens::{Token, find, is_image};

pub const GLOBALS: &str = "$Globals";
const QUALIFIERS: [&str; 24] = [
    "static",
    "const",
    "uniform",
    "extern",
    "groupshared",
    "shared",
    "volatile",
    "precise",
    "inline",
    "typedef",
    "row_major",
    "column_major",
    "globallycoherent",
    "nointerpolation",
    "linear",
    "centroid",
    "noperspective",
    "sample",
    "unorm",
    "snorm",
    "unsigned",
    "public",
    "internal",
    "private",
];

#[derive(Default)]
pub struct Declarations {
    /// In the order of the source.
    pub resources: Vec<Resource>,
    /// The functions that have `[numthreads]` or `[shader("compute")]`.
    pub entries: Vec<String>,
    /// Methods too.
    pub functions: HashSet<String>,
    /// The functions that are not methods, each with every number of arguments that it takes.
    pub free_functions: HashSet<(String, usize)>,
    /// Structs and typedefs.
    pub types: HashMap<String, Type>,
}

/// As much of a type as bears on its layout and is not in SPIR-V. An array has its element's.
#[derive(Clone, Default)]
pub struct Type {
    /// What a typedef or a template comes to, such as `float3` or `StructuredBuffer`.
    pub base: String,
    /// `None` where neither a keyword nor the pragma says.
    pub row_major: Option<bool>,
    /// Of a struct, or of a buffer's element.
    pub members: Rc<Vec<Member>>,
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    pub offset: Option<Offset>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Offset {
    /// By `packoffset` or `[[vk::offset]]`. The next member follows it.
    Bytes(u64),
    /// By `register(cN)`. The members with none follow all that have one.
    Register(u64),
    /// Not a literal.
    Unknown,
}

pub struct Resource {
    pub name: String,
    pub ty: Type,
    /// `b`, `t`, `u` or `s`. Push constants have none.
    pub class: Option<char>,
    pub register: Option<u32>,
    pub space: u32,
    /// The arguments of `[[vk::binding]]`, each `None` unless it is a literal.
    pub binding: Vec<Option<u32>>,
    pub counter_binding: Option<u32>,
    /// Whether its members are globals, as those of a `cbuffer` are.
    pub is_open: bool,
}

/// The shape of a numeric type that is built in.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Scalar,
    Vector,
    Matrix,
}

/// Splits `float3x4` into `float` and its shape.
pub fn numeric(word: &str) -> Option<(&str, Shape)> {
    const SCALARS: [&str; 21] = [
        "bool",
        "int",
        "uint",
        "dword",
        "half",
        "float",
        "double",
        "min16float",
        "min10float",
        "min16int",
        "min12int",
        "min16uint",
        "int16_t",
        "uint16_t",
        "float16_t",
        "int32_t",
        "uint32_t",
        "float32_t",
        "int64_t",
        "uint64_t",
        "float64_t",
    ];
    let (length, shape) = match word.as_bytes() {
        b"vector" => return Some(("float", Shape::Vector)),
        b"matrix" => return Some(("float", Shape::Matrix)),
        [scalar @ .., b'1'..=b'4', b'x', b'1'..=b'4'] => (scalar.len(), Shape::Matrix),
        [scalar @ .., b'1'..=b'4'] => (scalar.len(), Shape::Vector),
        scalar => (scalar.len(), Shape::Scalar),
    };
    SCALARS.contains(&&word[..length]).then_some((&word[..length], shape))
}

/// Of a scalar type. A boolean counts.
pub fn is_integer(scalar: &str) -> bool {
    scalar.contains("int") || matches!(scalar, "bool" | "dword")
}

/// The arguments of `[NAME(...)]` or `[[NAME(...)]]`, if `token` is that attribute or a list that has it.
pub fn attribute<'a>(token: &'a Token, name: &str) -> Option<Vec<&'a [Token]>> {
    let list = match &token.inner[..] {
        _ if !token.is("[]") => return None,
        [inner] if inner.is("[]") => inner,
        _ => token,
    };
    list.arguments().into_iter().find_map(|item| {
        let end = item.iter().position(|token| token.is("()")).unwrap_or(item.len());
        let found = String::from_iter(item[..end].iter().map(|token| &*token.text));
        found.eq_ignore_ascii_case(name).then(|| item.get(end).map_or_else(Vec::new, Token::arguments))
    })
}

/// What `: packoffset(c1.y)` or `: register(c1)` says, if `tokens` start with one.
pub fn packed_offset(tokens: &[Token]) -> Option<Offset> {
    let [colon, word, group, ..] = tokens else { return None };
    let (first, rest) = group.inner.split_first().filter(|_| colon.is(":"))?;
    let start = 16 * u64::from(first.text.strip_prefix('c')?.parse::<u32>().ok()?);
    let component = |name: &Token| ["x", "y", "z", "w"].iter().position(|axis| name.is(axis));
    match (&*word.text, rest) {
        ("register", []) => Some(Offset::Register(start)),
        ("packoffset", []) => Some(Offset::Bytes(start)),
        ("packoffset", [_, name]) => Some(Offset::Bytes(start + 4 * component(name)? as u64)),
        _ => None,
    }
}

impl Declarations {
    pub fn read(tokens: &[Token]) -> Self {
        let mut declarations = Self::default();
        declarations.scope(tokens);
        declarations
    }

    pub fn resource(&self, name: &str) -> Option<&Resource> {
        let name = name.rsplit("::").next()?;
        self.resources.iter().find(|resource| resource.name == name)
    }

    /// The scalar and the shape of a numeric type, or of a typedef of one.
    pub fn numeric<'a>(&'a self, word: &'a str) -> Option<(&'a str, Shape)> {
        numeric(self.types.get(word).map_or(word, |ty| &ty.base))
    }

    /// Whether the type is a matrix, or a struct with one in it.
    pub fn holds_matrix(&self, word: &str) -> bool {
        fn holds(ty: &Type, seen: &mut HashSet<*const Vec<Member>>) -> bool {
            matches!(numeric(&ty.base), Some((_, Shape::Matrix)))
                || seen.insert(Rc::as_ptr(&ty.members)) && ty.members.iter().any(|member| holds(&member.ty, seen))
        }
        matches!(numeric(word), Some((_, Shape::Matrix)))
            || self.types.get(word).is_some_and(|ty| holds(ty, &mut HashSet::new()))
    }

    fn scope(&mut self, tokens: &[Token]) {
        for statement in bare_statements(tokens) {
            let keyword = statement.iter().position(|token| token.is_any(&["namespace", "cbuffer", "tbuffer"]));
            match (keyword.map(|at| &statement[at..]), statement.last()) {
                (Some([keyword, ..]), Some(body)) if keyword.is("namespace") => self.scope(&body.inner),
                (Some([keyword, name, rest @ ..]), Some(body)) => {
                    let ty = Type { members: self.members(&body.inner).into(), ..Type::default() };
                    let class = if keyword.is("cbuffer") { 'b' } else { 't' };
                    self.resources.push(Resource { is_open: true, ..resource(&name.text, ty, class, statement, rest) });
                }
                _ => {
                    if let Some((name, parameters)) = function_head(statement) {
                        let counts = argument_counts(&parameters.arguments());
                        self.free_functions.extend(counts.map(|count| (name.into(), count)));
                    }
                    self.variables(statement).into_iter().for_each(|found| self.global(found, statement));
                }
            }
        }
    }

    fn global(&mut self, (member, declarator): (Member, &[Token]), statement: &[Token]) {
        let base = member.ty.base.as_str();
        let class = match base {
            _ if has_attribute(statement, "vk::push_constant") || base == "ConstantBuffer" => 'b',
            "StructuredBuffer" | "ByteAddressBuffer" | "TextureBuffer" => 't',
            "SamplerState" | "SamplerComparisonState" => 's',
            _ if is_image(base) && !base.starts_with("RW") => 't',
            _ if is_image(base) || base.ends_with("StructuredBuffer") || base.ends_with("ByteAddressBuffer") => 'u',
            _ => {
                let is_constant =
                    statement.iter().any(|token| token.is("const")) && declarator.iter().any(|t| t.is("="));
                if is_constant || base == "ParameterBlock" {
                    return;
                } else if self.resource(GLOBALS).is_none() {
                    self.resources
                        .push(Resource { is_open: true, ..resource(GLOBALS, Type::default(), 'b', &[], &[]) });
                }
                let globals = self.resources.iter_mut().find(|resource| resource.name == GLOBALS);
                return Rc::make_mut(&mut globals.expect("it was just added").ty.members).push(member);
            }
        };
        self.resources.push(resource(&member.name, member.ty, class, statement, declarator));
    }

    fn members(&mut self, body: &[Token]) -> Vec<Member> {
        bare_statements(body).flat_map(|statement| self.variables(statement)).map(|(member, _)| member).collect()
    }

    /// A statement's variables that take room in a buffer, each with its declarator. Notes its types and functions.
    fn variables<'a>(&mut self, statement: &'a [Token]) -> Vec<(Member, &'a [Token])> {
        if let Some((name, _)) = function_head(statement) {
            let is_compute = |token| {
                attribute(token, "shader").is_some() && find(&token.inner, &mut |t| t[0].is("\"compute\"")).is_some()
            };
            let is_entry = has_attribute(statement, "numthreads") || statement.iter().any(is_compute);
            if is_entry && !self.entries.iter().any(|entry| entry == name) {
                self.entries.push(name.into());
            }
            self.functions.insert(name.into());
            return Vec::new();
        }
        let has = |words: &[&str]| statement.iter().any(|token| token.is_any(words));
        let Some((ty, rest)) = self.ty(statement) else { return Vec::new() };
        let named = rest.split(|token| token.is(",")).filter_map(|tokens| Some((tokens.first()?.word()?, tokens)));
        if has(&["typedef"]) {
            self.types.extend(named.map(|(name, _)| (name.into(), ty.clone())));
            return Vec::new();
        } else if has(&["static", "groupshared", "import", "module", "implementing", "typealias", "using"]) {
            return Vec::new();
        }
        let member = |(name, declarator): (&str, &'a [Token])| {
            let bytes =
                statement.iter().find_map(|token| attribute(token, "vk::offset")).map(|list| literal(list.first()?));
            let explicit = bytes.map(|bytes| bytes.map_or(Offset::Unknown, |at| Offset::Bytes(at.into())));
            let offset = explicit.or_else(|| (0..declarator.len()).find_map(|at| packed_offset(&declarator[at..])));
            let by_pragma = declarator[0].place.as_ref().is_some_and(|place| place.row_major).then_some(true);
            let ty = Type { row_major: ty.row_major.or(by_pragma), ..ty.clone() };
            (Member { name: name.into(), ty, offset }, declarator)
        };
        named.map(member).collect()
    }

    /// The type that `tokens` start with, after their attributes and qualifiers, and what follows it.
    fn ty<'a>(&mut self, tokens: &'a [Token]) -> Option<(Type, &'a [Token])> {
        let start = tokens.iter().position(|token| !token.is("[]") && !token.is_any(&QUALIFIERS))?;
        let (qualifiers, mut rest) = tokens.split_at(start);
        let body = rest.iter().position(|token| token.is("{}")).filter(|_| rest[0].is_any(&["struct", "class"]));
        let mut ty;
        if let Some(body) = body {
            ty = Type { members: self.members(&rest[body].inner).into(), ..Type::default() };
            self.types.extend(rest[1].word().map(|name| (name.into(), ty.clone())));
            rest = &rest[body + 1..];
        } else {
            rest = &rest[usize::from(rest[0].is("struct"))..];
            while rest.get(1).is_some_and(|token| token.is("::")) {
                rest = &rest[2..];
            }
            let name = rest.first()?.word()?;
            ty = self.types.get(name).cloned().unwrap_or_else(|| Type { base: name.into(), ..Type::default() });
            rest = &rest[1..];
            if let Some((arguments, after)) = rest.split_first().filter(|(first, _)| first.is("<>")) {
                let element = self.ty(&arguments.inner).map(|found| found.0).unwrap_or_default();
                (ty, rest) = (Type { base: ty.base, ..element }, after);
            }
        }
        let majorness = qualifiers.iter().find(|token| token.is_any(&["row_major", "column_major"]));
        ty.row_major = majorness.map(|token| token.is("row_major")).or(ty.row_major);
        Some((ty, rest))
    }
}

/// Each with its semicolon. One that ends in a body may have none.
pub fn statements(mut rest: &[Token]) -> impl Iterator<Item = &[Token]> {
    std::iter::from_fn(move || {
        let mut ends_at_body = true;
        let is_last = |token: &Token| {
            ends_at_body &= !token.is_any(&["=", "struct", "class"]);
            token.is(";") || token.is("{}") && ends_at_body
        };
        let end = rest.iter().position(is_last).or(rest.len().checked_sub(1))?;
        rest.split_off(..=end)
    })
}

fn bare_statements(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    statements(tokens).map(|statement| match statement {
        [bare @ .., last] if last.is(";") => bare,
        _ => statement,
    })
}

/// The name and the parameters, if the statement declares a function.
pub fn function_head(statement: &[Token]) -> Option<(&str, &Token)> {
    let head = statement.split(|token| token.is_any(&["=", ":", "{}"])).next()?;
    let pair = head.windows(2).rfind(|pair| pair[1].is("()"))?;
    Some((pair[0].word()?, &pair[1]))
}

fn argument_counts(parameters: &[&[Token]]) -> RangeInclusive<usize> {
    let is_required = |parameter: &&&[Token]| !parameter.iter().any(|token| token.is_any(&["=", "void"]));
    parameters.iter().filter(is_required).count()..=parameters.len()
}

fn has_attribute(statement: &[Token], name: &str) -> bool {
    statement.iter().any(|token| attribute(token, name).is_some())
}

fn literal(tokens: &[Token]) -> Option<u32> {
    match tokens {
        [group] if group.is("()") => literal(&group.inner),
        [number] => number.integer()?.try_into().ok(),
        _ => None,
    }
}

/// `statement` has its attributes, and `declarator` its register.
fn resource(name: &str, ty: Type, class: char, statement: &[Token], declarator: &[Token]) -> Resource {
    let register = declarator.windows(2).find(|pair| pair[0].is("register")).map_or(&[][..], |pair| &pair[1].inner);
    let number = |prefix: &str| {
        register.iter().find_map(|token| token.text.to_ascii_lowercase().strip_prefix(prefix)?.parse().ok())
    };
    let arguments = |name| statement.iter().find_map(|token| attribute(token, name)).unwrap_or_default();
    Resource {
        name: name.into(),
        ty,
        class: (!has_attribute(statement, "vk::push_constant")).then_some(class),
        register: [class, 'b', 't', 'u'].iter().find_map(|class| number(&class.to_string())),
        space: number("space").unwrap_or(0),
        binding: arguments("vk::binding").into_iter().map(literal).collect(),
        counter_binding: arguments("vk::counter_binding").first().and_then(|tokens| literal(tokens)),
        is_open: false,
    }
}
