//! Rewrites the intrinsics, methods, constructors and swizzles that glslang mistranslates.

use super::operators::Rewriter;
use crate::error::{Error, Result};
use crate::hlsl::declarations::{Shape, numeric};
use crate::hlsl::tokens::{Kind, Token, fill};

/// Intrinsics of one argument, by what they take.
const OF_FLOATS: [&str; 32] = [
    "acos",
    "asin",
    "atan",
    "ceil",
    "cos",
    "cosh",
    "D3DCOLORtoUBYTE4",
    "degrees",
    "determinant",
    "exp",
    "exp2",
    "floor",
    "frac",
    "isfinite",
    "isinf",
    "isnan",
    "length",
    "log",
    "log10",
    "log2",
    "normalize",
    "radians",
    "rcp",
    "round",
    "rsqrt",
    "saturate",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
];
const OF_BOOLEANS: [&str; 5] =
    ["WaveActiveAnyTrue", "WaveActiveAllTrue", "WaveActiveBallot", "WaveActiveCountBits", "WavePrefixCountBits"];
const OF_NUMBERS: [&str; 4] = ["abs", "reversebits", "Wave", "Quad"];
/// Intrinsics that convert their arguments to a common type, or that are rewritten to multiply them.
const PROMOTED: [&str; 22] = [
    "abs",
    "atan2",
    "clamp",
    "cross",
    "distance",
    "dot",
    "dst",
    "faceforward",
    "fma",
    "fmod",
    "ldexp",
    "lerp",
    "mad",
    "max",
    "min",
    "mul",
    "pow",
    "reflect",
    "refract",
    "sign",
    "smoothstep",
    "step",
];

impl Rewriter<'_> {
    /// What lies between binary operators. It `is_written` on the left of an assignment.
    pub fn operand(&mut self, tokens: &[Token], is_written: bool) -> Result<Vec<Token>> {
        let mut result: Vec<Token> = Vec::new();
        // Where the expression starts that a method or a swizzle would apply to.
        let mut start = 0;
        let mut casts_to_matrix = false;
        for (at, token) in tokens.iter().enumerate() {
            let previous = at.checked_sub(1).map(|at| &tokens[at]);
            let is_member = previous.is_some_and(|previous| previous.is_any(&[".", "::"]));
            let is_call = token.is("()") && previous.is_some_and(|name| name.kind == Kind::Word || name.is("<>"));
            if !is_member && !is_call && (token.is("()") || matches!(token.kind, Kind::Word | Kind::Number)) {
                start = result.len();
            }
            result.push(match token.is_any(&["()", "[]", "{}"]) {
                true => token.with_inner(self.statements(&token.inner, false)?),
                false => token.clone(),
            });
            let replacement = if is_call {
                let follows_type = result[..start].last().is_some_and(|ty| ty.kind == Kind::Word || ty.is("<>"));
                self.call(&result[start..], &token.inner).filter(|_| !follows_type)
            } else if is_member && !(is_written && at + 1 == tokens.len()) {
                self.matrix_swizzle(&result[start..], &tokens[..at])?
            } else {
                casts_to_matrix |= self.is_cast(token) && self.declarations.holds_matrix(&token.inner[0].text);
                None
            };
            if let Some(replacement) = replacement {
                result.splice(start.., replacement);
            }
        }
        // glslang folds most operations on matrices wrongly, so none is a constant.
        Ok(if casts_to_matrix { fill("(0, $0)", &[&result]) } else { result })
    }

    /// `tokens` end in the arguments, which were `written` so.
    fn call(&self, tokens: &[Token], written: &[Token]) -> Option<Vec<Token>> {
        let (group, callee) = tokens.split_last()?;
        let (template, callee) = match callee.split_last()? {
            (last, callee) if last.is("<>") => (&last.inner[..], callee),
            _ => (&[][..], callee),
        };
        let (name, before) = callee.split_last()?;
        let mut parts = group.arguments();
        let count = parts.len();
        let pattern = match before {
            [] if self.is_shaders_own(&name.text, count) => match (&*name.text, count) {
                // Unmarked, the intrinsic would be taken for `*`.
                ("mul", 2) => self.intrinsic("mul", count, written)?,
                _ => return None,
            },
            [] if matches!(self.declarations.numeric(&name.text), Some((_, Shape::Matrix))) => {
                return Some(fill("(0, $0)", &[tokens]));
            }
            [] if self.needs_widening(&name.text, written) => {
                let plain =
                    || format!("{}({})", name.text, Vec::from_iter((0..count).map(|at| format!("${at}"))).join(", "));
                let pattern = self.intrinsic(&name.text, count, written).unwrap_or_else(plain);
                (0..count)
                    .fold(pattern, |pattern, at| pattern.replace(&format!("${at}"), &format!("gpufs_widen(${at})")))
            }
            [] => self.intrinsic(&name.text, count, written)?,
            [object @ .., dot] if dot.is(".") && self.is_buffers_method(object.first()?, &name.text) => {
                parts.extend([object, template]);
                method(&name.text, &parts[..count], template)?
            }
            _ => return None,
        };
        let mut replacement = fill(&pattern, &parts);
        replacement[0].place.clone_from(&tokens[0].place);
        Some(replacement)
    }

    /// Whether a call may be to a function of the shader. Only the arguments' types would tell for sure.
    fn is_shaders_own(&self, name: &str, count: usize) -> bool {
        self.methods.contains(name) || self.declarations.free_functions.contains(&(name.into(), count))
    }

    fn is_buffers_method(&self, object: &Token, name: &str) -> bool {
        !self.images.contains(&*object.text)
            && (self.buffers.contains(&*object.text) || !self.declarations.functions.contains(name))
    }

    /// Where glslang cannot convert an intrinsic's arguments to one type, the result is zero.
    fn needs_widening(&self, name: &str, arguments: &[Token]) -> bool {
        let is_promoted = PROMOTED.contains(&name) || name.starts_with("Wave") || name.starts_with("Quad");
        let is_ours = matches!(name, "min" | "max" | "clamp") && self.is_wide(arguments);
        is_promoted && !is_ours && (self.has_halves || self.is_wide(arguments)) && !self.is_constant(arguments, true)
    }

    fn intrinsic(&self, name: &str, count: usize, arguments: &[Token]) -> Option<String> {
        let is_wide = || self.is_wide(arguments) && !self.is_constant(arguments, true);
        Some(match (name, count) {
            ("any" | "all" | "WaveActiveAllEqual" | "sign" | "f16tof32" | "f32tof16", 1) => format!("gpufs_{name}($0)"),
            ("lit" | "msad4" | "sincos", 3) => format!("gpufs_{name}($0, $1, $2)"),
            ("modf" | "frexp", 2) => format!("gpufs_{name}($0, $1)"),
            ("min" | "max", 2) if is_wide() => format!("gpufs_{name}($0, $1)"),
            ("clamp", 3) if is_wide() => "gpufs_min(gpufs_max($0, $1), $2)".into(),
            ("saturate", 1) if is_wide() => "gpufs_min(gpufs_max($0, 0.0), 1.0)".into(),
            // Their results are unsigned, whatever the argument is.
            ("countbits" | "firstbithigh" | "firstbitlow", 1) => format!("({name}(($0) * 1) + 0u)"),
            // Newer releases fold these to zero for some types.
            ("asfloat" | "asint" | "asuint", 1) => format!("{name}((0, $0) * 1)"),
            ("mul", 2) => "gpufs_product(mul($0, $1))".into(),
            ("dot", 2) => "gpufs_dot(($0) * ($1))".into(),
            ("ldexp", 2) => "(($0) * exp2($1))".into(),
            ("fmod", 2) => "fmod($0, (0, $1))".into(),
            // glslang drops it without a word.
            ("InterlockedCompareStore", 3) => "InterlockedCompareExchange($0, $1, $2, gpufs_original)".into(),
            // These are newer than glslang.
            ("select", 3) => "(($0) ? ($1) : ($2))".into(),
            ("and", 2) => "(($0) && ($1))".into(),
            ("or", 2) => "(($0) || ($1))".into(),
            // Where a lone argument needs converting, and is a call or a unary operation, glslang looks at the types of
            // that one's operands instead. If no overload takes those, the result is zero.
            (_, 1) if is_safe_argument(arguments) => return None,
            (_, 1) if OF_FLOATS.contains(&name) => format!("{name}(($0) * 1.0)"),
            (_, 1) if OF_BOOLEANS.contains(&name) => format!("{name}(($0) != 0)"),
            (_, 1) if OF_NUMBERS.iter().any(|start| name.starts_with(start)) => format!("{name}(($0) * 1)"),
            _ => return None,
        })
    }

    /// glslang reads only one element, or a whole row. `tokens` end in the selector, which follows `written`.
    fn matrix_swizzle(&self, tokens: &[Token], written: &[Token]) -> Result<Option<Vec<Token>>> {
        let [matrix @ .., _, selector] = tokens else { return Ok(None) };
        let Some(elements) = matrix_elements(selector) else { return Ok(None) };
        if self.has_effects(written) || !self.is_of_floats(written) {
            let (place, selector) = (selector.location(), &selector.text);
            return Err(Error::refused(format!("{place}: glslang cannot read the swizzle {selector} of this matrix")));
        }
        let reads = Vec::from_iter(elements.iter().map(|element| format!("$0._{element}")));
        Ok(Some(fill(&format!("float{}({})", elements.len(), reads.join(", ")), &[matrix])))
    }
}

/// The parts of a selector such as `_m00_m11`, if it has several.
pub fn matrix_elements(selector: &Token) -> Option<Vec<&str>> {
    let elements = Vec::from_iter(selector.text.strip_prefix('_')?.split('_'));
    let is_element = |name: &&str| matches!(name.trim_start_matches('m').as_bytes(), [b'0'..=b'4', b'0'..=b'4']);
    (elements.len() > 1 && elements.iter().all(is_element)).then_some(elements)
}

/// Whether glslang reads it as a name, a number or a binary operation, which selecting and indexing are too.
fn is_safe_argument(tokens: &[Token]) -> bool {
    let is_atom = |token: &Token| matches!(token.kind, Kind::Word | Kind::Number) || token.is("[]");
    // A swizzle of a scalar or of a matrix becomes a constructor's call.
    let may_be_swizzle = matches!(tokens, [.., dot, name] if dot.is(".") && name.text.len() > 1);
    tokens.first().is_some_and(is_atom) && tokens.last().is_some_and(is_atom) && !may_be_swizzle
}

/// In the pattern, the buffer and the template's argument follow the method's own arguments.
fn method(name: &str, arguments: &[&[Token]], template: &[Token]) -> Option<String> {
    // To dxc, a literal with no minus is unsigned here.
    let is_literal = matches!(arguments, [_, [value], ..] if value.kind == Kind::Number);
    Some(match (name, arguments.len(), template) {
        // `buffers` corrects what is stored in the two variables.
        ("GetDimensions", 1, []) => "($1.GetDimensions(gpufs_count, gpufs_stride), $0 = 4 * gpufs_count)".into(),
        ("GetDimensions", 2, []) => {
            "($2.GetDimensions(gpufs_count, gpufs_stride), $0 = gpufs_count, $1 = gpufs_stride)".into()
        }
        ("Store", 2, []) => "gpufs_Store($2, $0, $1)".into(),
        ("Store", 2, _) => "gpufs_Store($2, $0, ($3)($1))".into(),
        ("Store2" | "Store3" | "Store4", 2, []) => format!("gpufs_Store($2, $0, (uint{})($1))", &name["Store".len()..]),
        ("Load", 1, [ty]) => match numeric(&ty.text)? {
            (scalar @ ("float" | "int" | "uint"), Shape::Scalar | Shape::Vector) => {
                format!("as{scalar}($1.Load{}($0))", ty.text.strip_prefix(scalar)?)
            }
            _ => return None,
        },
        ("InterlockedMin" | "InterlockedMax", 2, []) if !is_literal => format!("$2.{name}($0, gpufs_bound($1))"),
        ("InterlockedMin" | "InterlockedMax", 3, []) if !is_literal => format!("$3.{name}($0, gpufs_bound($1), $2)"),
        // glslang does not convert the arguments of these.
        ("InterlockedCompareStore", 3, []) => {
            "$3.InterlockedCompareExchange($0, (uint)($1), (uint)($2), gpufs_original)".into()
        }
        ("InterlockedCompareExchange", 4, []) => format!("$4.{name}($0, (uint)($1), (uint)($2), $3)"),
        (_, 2, []) if name.starts_with("Interlocked") => format!("$2.{name}($0, (uint)($1))"),
        (_, 3, []) if name.starts_with("Interlocked") => format!("$3.{name}($0, (uint)($1), $2)"),
        _ => return None,
    })
}
