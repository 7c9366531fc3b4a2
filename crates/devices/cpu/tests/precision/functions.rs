//! Every function of GLSL.std.450 that a compute shader may use, with what it may give.

use std::ops::{Add, Sub};

use gpufs_ir::ir::Type;

use super::bound::{Bound, format};
use super::formulas::*;

type Rule = Box<dyn Fn(&[Bound]) -> Vec<Bound>>;

pub struct Function {
    /// An expression of up to four components, in the terms of `sweep.glsl`.
    pub call: &'static str,
    pub operands: usize,
    pub rule: Rule,
    /// May take a subnormal operand or result for 0. Vulkan lets every function, and ours do so only here.
    pub flushes: bool,
}

impl Function {
    fn flushing(self) -> Self {
        Self { flushes: true, ..self }
    }
}

fn many(call: &'static str, operands: usize, rule: impl Fn(&[Bound]) -> Vec<Bound> + 'static) -> Function {
    Function { call, operands, rule: Box::new(rule), flushes: false }
}

fn of<const N: usize>(call: &'static str, rule: impl Fn([Bound; N]) -> Bound + 'static) -> Function {
    many(call, N, move |x| vec![rule(x.try_into().expect("as many as it asked for"))])
}

/// `None` is undefined.
fn exact<const N: usize>(call: &'static str, rule: impl Fn([f64; N]) -> Option<f64> + 'static) -> Function {
    of(call, move |x: [Bound; N]| rule(x.map(|x| x.exact)).map_or(x[0].anything(), |y| x[0].exactly(y)))
}

pub fn all(ty: Type) -> Vec<Function> {
    let mut functions = [simple(), parts(), inherited(), geometric()].into_iter().flatten().collect::<Vec<_>>();
    match ty {
        Type::F16 => functions.extend(transcendental()),
        Type::F32 => functions.extend([transcendental(), integer(), packing()].into_iter().flatten()),
        _ => functions.push(exact("packDouble2x32(uvec2(unpackDouble2x32(a).y, unpackDouble2x32(b).x))", |[a, b]| {
            Some(f64::from_bits(a.to_bits() >> 32 | b.to_bits() << 32))
        })),
    }
    functions
}

fn simple() -> Vec<Function> {
    let numbers = |x: &[f64]| !x.iter().any(|x| x.is_nan());
    let clamp = |[x, low, high]: [f64; 3]| if low > high { None } else { Some(x.max(low).min(high)) };
    vec![
        of("round(a)", |[x]| x.map(f64::round).or(-(-x).map(f64::round_ties_even))),
        exact("roundEven(a)", |[x]| Some(x.round_ties_even())),
        exact("trunc(a)", |[x]| Some(x.trunc())),
        exact("floor(a)", |[x]| Some(x.floor())),
        exact("ceil(a)", |[x]| Some(x.ceil())),
        exact("abs(a)", |[x]| Some(x.abs())),
        exact("sign(a)", |[x]| (!x.is_nan()).then(|| if x == 0.0 { 0.0 } else { x.signum() })),
        of("fract(a)", |[x]| x - x.map(f64::floor)),
        exact("min(a, b)", move |[x, y]| numbers(&[x, y]).then(|| x.min(y))),
        exact("max(a, b)", move |[x, y]| numbers(&[x, y]).then(|| x.max(y))),
        exact("clamp(a, b, c)", move |x| clamp(x).filter(|_| numbers(&x))),
        exact("nmin(a, b)", |[x, y]| Some(x.min(y))),
        exact("nmax(a, b)", |[x, y]| Some(x.max(y))),
        exact("nclamp(a, b, c)", clamp),
        exact("step(a, b)", |[edge, x]| Some(if x < edge { 0.0 } else { 1.0 })),
    ]
}

fn parts() -> Vec<Function> {
    let modf = |x: &[Bound]| <[f64; 2]>::from(libm::modf(x[0].exact)).map(|part| x[0].exactly(part)).into();
    let frexp = |x: &[Bound]| {
        let (significand, exponent) = libm::frexp(x[0].exact);
        let part = |part| if x[0].exact.is_finite() { x[0].exactly(part) } else { x[0].anything() };
        vec![part(significand), part(exponent.into())]
    };
    let ldexp = |[x, y]: [Bound; 2]| {
        let reach = 3 * format(x.ty).1;
        let exponent = (x.ty.float_bits(y.exact) & 0x7fff) as i32 % (2 * reach) - reach;
        let exact = x.map(|x| libm::ldexp(x, exponent));
        if x.ty == Type::F64 { exact } else { exact.rounded() }
    };
    vec![
        many("modf(a, whole), whole", 1, modf),
        many("frexp(a, exponent), exponent", 1, frexp),
        of("ldexp(a, int(BITS(b) & 0x7fffu) % (6 * GREATEST_EXPONENT) - 3 * GREATEST_EXPONENT)", ldexp),
    ]
}

fn inherited() -> Vec<Function> {
    vec![
        of("inversesqrt(a)", |[x]| inverse_sqrt(x)).flushing(),
        of("sqrt(a)", |[x]| if x.exact == 0.0 { x } else { like(x, f64::sqrt, sqrt(x)) }),
        of("fma(a, b, c)", |[x, y, z]| (x * y + z).around(x.exact.mul_add(y.exact, z.exact))),
        of("mix(a, b, c)", |[x, y, a]| (x * (a.exactly(1.0) - a) + y * a).inherited()),
        of("smoothstep(a, b, c)", |[low, high, x]| smooth_step(low, high, x)),
    ]
}

fn transcendental() -> Vec<Function> {
    let (sinh, cosh) = (|x| hyperbolic(x, Bound::sub), |x| hyperbolic(x, Bound::add));
    let inverse = |x: Bound, offset| log(x + sqrt(x * x + x.exactly(offset)));
    let scaled = |factor: f64| move |[x]: [Bound; 1]| (x * x.exactly(factor).rounded()).inherited();
    vec![
        of("radians(a)", scaled(1f64.to_radians())),
        of("degrees(a)", scaled(1f64.to_degrees())),
        of("exp(a)", |[x]| exponential(x, f64::exp)).flushing(),
        of("exp2(a)", |[x]| exponential(x, f64::exp2)).flushing(),
        of("pow(a, b)", |[x, y]| pow(x, y)).flushing(),
        of("log(a)", |[x]| log(x)),
        of("log2(a)", |[x]| logarithm(x, f64::log2)),
        of("sin(a)", |[x]| wave(x, f64::sin)),
        of("cos(a)", |[x]| wave(x, f64::cos)),
        of("tan(a)", |[x]| like(x, f64::tan, wave(x, f64::sin) / wave(x, f64::cos))),
        // Their formulas end in `atan2`, and these allow only its error.
        of("asin(a)", |[x]| arc(x.map(f64::asin))),
        of("acos(a)", |[x]| arc(x.map(f64::acos))),
        of("atan(a)", |[x]| arc(x.map(f64::atan))),
        of("atan(a, b)", |[y, x]| arc(y.map(|y| y.atan2(x.exact)))),
        of("sinh(a)", move |[x]| like(x, f64::sinh, sinh(x))),
        of("cosh(a)", move |[x]| like(x, f64::cosh, cosh(x))),
        of("tanh(a)", move |[x]| like(x, f64::tanh, sinh(x) / cosh(x))),
        of("asinh(a)", move |[x]| like(x, f64::asinh, inverse(x, 1.0))),
        of("acosh(a)", move |[x]| like(x, f64::acosh, inverse(x, -1.0))),
        of("atanh(a)", |[x]| like(x, f64::atanh, log((x.exactly(1.0) + x) / (x.exactly(1.0) - x)) * x.exactly(0.5))),
    ]
}

fn geometric() -> Vec<Function> {
    let each = |rule: fn(&[Bound], usize) -> Bound| move |x: &[Bound]| (0..3).map(|i| rule(x, i).inherited()).collect();
    let mut functions = vec![
        of("length(A)", |x: [Bound; 3]| length(&x).inherited()),
        of("distance(A, B)", |x: [Bound; 6]| length(&[0, 1, 2].map(|i| x[i] - x[3 + i])).inherited()),
        many("normalize(A)", 3, each(|x, i| x[i] * inverse_sqrt(dot(x, x)))),
        many("cross(A, B)", 6, each(|x, i| x[(i + 1) % 3] * x[3 + (i + 2) % 3] - x[(i + 2) % 3] * x[3 + (i + 1) % 3])),
        many("faceforward(A, B, C)", 9, each(|x, i| choose(dot(&x[6..], &x[3..6]), x[i], -x[i]))),
        many("reflect(A, B)", 6, each(|x, i| x[i] - x[0].exactly(2.0) * dot(&x[3..], &x[..3]) * x[3 + i])),
        many("refract(A, B, X(6))", 7, |x| refract(&x[..3], &x[3..6], x[6])),
    ];
    let determinants = [(4, "determinant(M2)"), (9, "determinant(M3)"), (16, "determinant(M4)")];
    functions.extend(determinants.map(|(len, call)| many(call, len, |x| vec![determinant(x).inherited()])));
    let inverses = [(4, "inverse(M2)[1]"), (9, "inverse(M3)[1]"), (16, "inverse(M4)[1]")];
    functions.extend(inverses.map(|(len, call)| many(call, len, inverse)));
    functions
}

fn word(x: Bound) -> u32 {
    (x.exact as f32).to_bits()
}

/// On the operands' bits. The result comes in two halves, which floats hold exactly.
fn on_words<const N: usize>(call: &'static str, rule: fn([u32; N]) -> u32) -> Function {
    many(call, N, move |x| {
        let result = rule(std::array::from_fn(|at| word(x[at])));
        [result & 0xffff, result >> 16].map(|half| x[0].exactly(half.into())).into()
    })
}

fn integer() -> Vec<Function> {
    fn highest(x: u32) -> u32 {
        x.checked_ilog2().unwrap_or(u32::MAX)
    }
    vec![
        on_words("HALVES(abs(I(a)))", |[x]| (x as i32).unsigned_abs()),
        on_words("HALVES(sign(I(a)))", |[x]| (x as i32).signum() as u32),
        on_words("HALVES(min(I(a), I(b)))", |[x, y]| (x as i32).min(y as i32) as u32),
        on_words("HALVES(max(I(a), I(b)))", |[x, y]| (x as i32).max(y as i32) as u32),
        on_words("HALVES(min(BITS(a), BITS(b)))", |[x, y]| x.min(y)),
        on_words("HALVES(max(BITS(a), BITS(b)))", |[x, y]| x.max(y)),
        on_words("HALVES(clamp(I(a), min(I(b), I(c)), I(c)))", |[x, y, z]| {
            (x as i32).max(y as i32).min(z as i32) as u32
        }),
        on_words("HALVES(clamp(BITS(a), min(BITS(b), BITS(c)), BITS(c)))", |[x, y, z]| x.max(y).min(z)),
        on_words("HALVES(findLSB(BITS(a)))", |[x]| highest(x & x.wrapping_neg())),
        on_words("HALVES(findMSB(BITS(a)))", |[x]| highest(x)),
        on_words("HALVES(findMSB(I(a)))", |[x]| highest(if (x as i32) < 0 { !x } else { x })),
    ]
}

/// `least` is -1 or 0, and `one` is the field that stands for 1.
fn pack(call: &'static str, fields: usize, least: f64, one: f64) -> Function {
    let field = move |x: &Bound| match x.exact.is_nan() {
        true => x.anything(),
        false => (x.map(|x| x.clamp(least, 1.0)) * x.exactly(one)).within(0.5),
    };
    many(call, fields, move |x| x.iter().map(field).collect())
}

fn unpack(call: &'static str, bits: u32, is_signed: bool) -> Function {
    let field = move |x: Bound, at: u32| {
        let (top, spare) = (word(x) >> at << (32 - bits), 32 - bits);
        let field = if is_signed { f64::from(top as i32 >> spare) } else { f64::from(top >> spare) };
        let one = u32::MAX >> (spare + u32::from(is_signed));
        (x.exactly(field) / x.exactly(one.into())).map(|x| x.max(-1.0))
    };
    many(call, 1, move |x| (0..32).step_by(bits as usize).map(|at| field(x[0], at)).collect())
}

fn packing() -> Vec<Function> {
    let half = |x: &Bound| Bound::point(Type::F16, x.exact).rounded();
    vec![
        pack("unpack8(int(packSnorm4x8(vec4(A, X(3)))))", 4, -1.0, 127.0),
        pack("unpack8(packUnorm4x8(vec4(A, X(3))))", 4, 0.0, 255.0),
        pack("unpack16(int(packSnorm2x16(vec2(a, b))))", 2, -1.0, 32767.0),
        pack("unpack16(packUnorm2x16(vec2(a, b)))", 2, 0.0, 65535.0),
        many("unpackFloat2x16(packHalf2x16(vec2(a, b)))", 2, move |x| x.iter().map(half).collect()),
        unpack("unpackSnorm4x8(BITS(a))", 8, true),
        unpack("unpackUnorm4x8(BITS(a))", 8, false),
        unpack("unpackSnorm2x16(BITS(a))", 16, true),
        unpack("unpackUnorm2x16(BITS(a))", 16, false),
        many("unpackHalf2x16(BITS(a))", 1, |x| {
            [0, 16].map(|at| x[0].exactly(Type::F16.float((word(x[0]) >> at & 0xffff).into()))).into()
        }),
    ]
}
