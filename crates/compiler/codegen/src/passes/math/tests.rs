//! Each expansion is evaluated with `Fma` rounding once and twice, and compared with libm in double precision.

use std::f32::consts::PI;

use super::*;
use crate::ir::{self, Arm, Builtin, Convert, If, Type, Value};

const SAMPLES: usize = 3000;
const INF: f32 = f32::INFINITY;
const MAX: f32 = f32::MAX;
const EDGES: [f32; 8] = [0.0, -0.0, 1.0, -1.0, INF, -INF, f32::NAN, f32::from_bits(0xffc0_0101)];

/// An expanded operation on values 0 and 1.
struct Expansion(Kernel);

impl Expansion {
    fn new(op: impl FnOnce(&mut Builder, Value, Value) -> Value) -> Expansion {
        let mut kernel = Kernel::default();
        let [a, b] = [(); 2].map(|()| kernel.values.fresh(Type::F32));
        op(&mut Builder::new(&mut kernel.values, &mut kernel.body), a, b);
        expand(&mut kernel);
        Expansion(kernel)
    }

    fn unary(op: Unary) -> Expansion {
        Expansion::new(|builder, x, _| builder.unary(op, x))
    }

    fn binary(op: Binary) -> Expansion {
        Expansion::new(|builder, a, b| builder.binary(op, a, b))
    }

    /// Fused, then unfused.
    fn at(&self, a: f32, b: f32) -> [f32; 2] {
        [true, false].map(|fused| self.evaluate([a, b], fused))
    }

    fn evaluate(&self, operands: [f32; 2], fused: bool) -> f32 {
        let values = &self.0.values;
        let mut bits: Vec<u64> = operands.iter().map(|x| x.to_bits().into()).collect();
        bits.resize(values.count(), 0);
        let mut last = 0;
        for stmt in &self.0.body {
            let get = |value| values.as_constant(value).unwrap_or(bits[value.index()]);
            let (result, op) = match stmt {
                Stmt::If(large) if get(large.condition) == 0 => {
                    return f32::from_bits(get(large.otherwise.yields[0]) as u32);
                }
                Stmt::If(If { then: Arm { body, .. }, .. }) => match body[..] {
                    [Stmt::Let(_, Op::Unary(op, a))] => return f32::from_bits(ir::unary(op, Type::F32, get(a)) as u32),
                    _ => panic!("{stmt:?}"),
                },
                Stmt::Let(result, op) => (result, op),
                _ => panic!("{stmt:?}"),
            };
            let ty = values.ty(*result);
            last = match *op {
                Op::Unary(op, a) if function(op).or(circular::function(op).map(|it| it.0)).is_none() => {
                    ir::unary(op, ty, get(a))
                }
                Op::Binary(op, a, b) if !matches!(op, Binary::Pow | Binary::Atan2) => {
                    ir::binary(op, ty, get(a), get(b))
                }
                Op::Compare(op, a, b) => ir::compare(op, values.ty(a), get(a), get(b)).into(),
                Op::Convert(op, a) => ir::convert(op, values.ty(a), ty, get(a)),
                Op::Fma(a, b, c) if fused => ir::fma(ty, get(a), get(b), get(c)),
                Op::Fma(a, b, c) => ir::binary(Binary::FAdd, ty, ir::binary(Binary::FMul, ty, get(a), get(b)), get(c)),
                Op::Select(condition, a, b) => get(if get(condition) == 1 { a } else { b }),
                _ => panic!("{op:?} is not primitive"),
            };
            bits[result.index()] = last;
        }
        f32::from_bits(last as u32)
    }
}

/// Both ends, then seeded points spread evenly and points spread over the exponents.
fn samples(low: f32, high: f32) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    let rank = |x: f32| if x < 0.0 { -(x.abs().to_bits() as i32) } else { x.to_bits() as i32 };
    let mut points = vec![low, high];
    for _ in 0..SAMPLES {
        points.push((f64::from(low) + random.f64() * (f64::from(high) - f64::from(low))) as f32);
        let drawn = random.i32(rank(low)..=rank(high));
        points.push(f32::from_bits(drawn.unsigned_abs()).copysign(drawn as f32));
    }
    points
}

/// The distance in units of the last place. A value that is not finite must be matched.
fn ulps(got: f32, exact: f64) -> f64 {
    let nearest = exact as f32;
    if !nearest.is_finite() || !got.is_finite() {
        return if same(got, nearest) { 0.0 } else { f64::INFINITY };
    }
    let size = nearest.abs().min(MAX.next_down());
    (f64::from(got) - exact).abs() / f64::from(size.next_up() - size)
}

fn same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// `excess` is the error as a fraction of what is allowed.
fn check(
    name: &str,
    points: impl Iterator<Item = (f32, f32)>,
    code: &Expansion,
    excess: impl Fn(f32, f32, f32) -> f64,
) {
    let errors = points.flat_map(|(a, b)| code.at(a, b).map(|got| (excess(a, b, got), a, b, got)));
    let (worst, a, b, got) = errors.max_by(|x, y| x.0.abs().total_cmp(&y.0.abs())).unwrap();
    assert!(worst <= 1.0, "{name}({a:e}, {b:e}) gave {got:e}, {worst} times the allowed error");
}

fn sweep(op: Unary, low: f32, high: f32, excess: impl Fn(f64, f32) -> f64) {
    let points = samples(low, high).into_iter().map(|x| (x, 0.0));
    check(&format!("{op:?}"), points, &Expansion::unary(op), |x, _, got| excess(x.into(), got));
}

fn exact(op: Unary, x: f64) -> f64 {
    f64::from_bits(ir::unary(op, Type::F64, x.to_bits()))
}

fn within_ulps(op: Unary, ranges: &[(f32, f32)], allowed: impl Fn(f64) -> f64) {
    for &(low, high) in ranges {
        sweep(op, low, high, |x, got| ulps(got, exact(op, x)) / allowed(x.abs()));
    }
}

fn within_distance(op: Unary, low: f32, high: f32, allowed: f64) {
    sweep(op, low, high, |x, got| (f64::from(got) - exact(op, x)).abs() / allowed);
}

/// Vulkan allows 3 + 2|x| units.
#[test]
fn exponentials() {
    within_ulps(Unary::Exp2, &[(-126.0, MAX), (-126.0, 129.0), (-1.0, 1.0), (-MAX, -151.0)], |_| 3.0);
    within_ulps(Unary::Exp, &[(-87.0, 89.0), (-1.0, 1.0)], |x| 2.5 + 1.25 * x);
    within_distance(Unary::Exp2, -160.0, -126.0, f32::MIN_POSITIVE.into());
    let (exp2, log2) = (Expansion::unary(Unary::Exp2), Expansion::unary(Unary::Log2));
    for power in -126..128 {
        let (power, value) = (power as f32, libm::exp2f(power as f32));
        assert_eq!((exp2.at(power, 0.0), log2.at(value, 0.0)), ([value; 2], [power; 2]));
    }
}

/// Vulkan allows 2^-21 from 1/2 to 2, and 3 units elsewhere.
#[test]
fn logarithms() {
    for op in [Unary::Log, Unary::Log2] {
        within_ulps(op, &[(0.0, 0.5), (2.0, 8.0), (2.0, MAX), (-MAX, 0.0)], |_| 2.25);
        within_ulps(op, &[(0.5, 2.0), (0.999, 1.001)], |_| 4.5);
        within_distance(op, 0.5, 2.0, 1.8e-7);
    }
}

/// Vulkan allows 2^-11, and asks nothing beyond π.
#[test]
fn sines_and_tangents() {
    for op in [Unary::Sin, Unary::Cos] {
        let near_zero = |x, got| (f64::from(got) - exact(op, x)).abs() / 1e-12;
        sweep(op, -2.0 * PI, 2.0 * PI, |x, got| (ulps(got, exact(op, x)) / 3.0).min(near_zero(x, got)));
        within_distance(op, -1e5, 1e5, 2.5e-7);
        within_distance(op, -MAX, MAX, 2.5e-7);
        sweep(op, -MAX, MAX, |_, got| got.abs().into());
    }
    within_ulps(Unary::Sin, &[(-3.0, 3.0)], |_| 3.0);
    within_ulps(Unary::Tan, &[(-1.57, 1.57), (1.58, 3.1)], |_| 5.0);
    sweep(Unary::Tan, -5e4, 5e4, |x, got| (f64::from(got).atan() - x).sin().abs() / 2.5e-7);
    // The floats nearest to the zeroes and the poles.
    for (op, allowed) in [(Unary::Sin, 0.125), (Unary::Cos, 0.125), (Unary::Tan, 2e-4)] {
        let points = (1..70_000).map(|count| ((f64::from(count) * std::f64::consts::FRAC_PI_2) as f32, 0.0));
        let excess = |x: f32, _, got| (f64::from(got) / exact(op, x.into()) - 1.0).abs() / allowed;
        check(&format!("{op:?}"), points, &Expansion::unary(op), excess);
    }
    assert_eq!(Expansion::unary(Unary::Cos).at(0.0, 0.0), [1.0; 2]);
    assert_eq!(Expansion::unary(Unary::Cos).at(PI, 0.0), [-1.0; 2]);
    assert_eq!(Expansion::unary(Unary::Sin).at(PI / 2.0, 0.0), [1.0; 2]);
}

/// Vulkan allows 4096 units.
#[test]
fn inverse_circular_functions() {
    for op in [Unary::Asin, Unary::Acos, Unary::Atan] {
        within_ulps(op, &[(-1.0, 1.0), (0.99, 1.01), (-4.0, 4.0), (-MAX, MAX)], |_| 5.0);
    }
    for limit in [2.0, MAX] {
        let points = samples(-limit, limit);
        let pairs = points.iter().copied().zip(points.iter().copied().skip(2));
        let excess = |y: f32, x: f32, got| ulps(got, libm::atan2(y.into(), x.into())) / 5.0;
        check("Atan2", pairs, &Expansion::binary(Binary::Atan2), excess);
    }
}

/// Vulkan allows what their definitions by `exp` and `log` would lose, which near 0 is everything.
#[test]
fn hyperbolic_functions() {
    for op in [Unary::Sinh, Unary::Cosh] {
        within_ulps(op, &[(-2.0, 2.0), (-90.0, 90.0), (90.0, MAX)], |x| 3.0 + 1.25 * x);
    }
    for op in [Unary::Tanh, Unary::Asinh, Unary::Acosh, Unary::Atanh] {
        within_ulps(op, &[(-1.0, 1.0), (0.99, 1.01), (-12.0, 12.0), (-MAX, MAX)], |_| 6.0);
    }
    within_distance(Unary::Tanh, 10.0, MAX, 1e-8);
    sweep(Unary::Tanh, -11.0, 11.0, |_, got| got.abs().into());
}

/// Vulkan allows what `exp2(y * log2(x))` would lose.
#[test]
fn powers() {
    let excess = |x: f32, y: f32, got| {
        let exact = libm::pow(x.into(), y.into());
        ulps(got, exact) / (3.0 + 3.5 * exact.abs().log2().abs().max(0.0))
    };
    for (bases, powers) in [((1e-3, 1e3), (-10.0, 10.0)), ((0.9, 1.1), (-500.0, 500.0)), ((1e-40, MAX), (-0.9, 0.9))] {
        let pairs = samples(bases.0, bases.1).into_iter().zip(samples(powers.0, powers.1).into_iter().rev());
        check("Pow", pairs, &Expansion::binary(Binary::Pow), excess);
    }
    for y in (-3..20).map(|y| y as f32).chain([0.5, 2.5]) {
        let constant = Expansion::new(|builder, x, _| builder.binary_with(Binary::Pow, x, y.to_bits().into()));
        for code in [constant, Expansion::binary(Binary::Pow)] {
            check("Pow", [-3.0, -0.5, 0.3, 2.0, 7.0].into_iter().map(|x| (x, y)), &code, excess);
        }
    }
    let square = Expansion::new(|builder, x, _| builder.binary_with(Binary::Pow, x, 2f32.to_bits().into()));
    assert_eq!(square.at(-3.0, 0.0), [9.0; 2]);
}

/// Zeroes with their signs, infinities and NaNs must be matched; other results need only be near.
fn assert_edge(what: String, results: [f32; 2], exact: f64) {
    let strict = exact == 0.0 || !exact.is_finite();
    let right = |got| if strict { same(got, exact as f32) } else { ulps(got, exact) < 5.0 };
    assert!(results.into_iter().all(right), "{what} gave {results:?}, not {exact}");
}

#[test]
fn edges_are_as_in_libm() {
    use Unary::*;
    for op in [Exp, Exp2, Log, Log2, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh] {
        for x in EDGES {
            assert_edge(format!("{op:?}({x})"), Expansion::unary(op).at(x, 0.0), exact(op, x.into()));
        }
    }
    let edges = || EDGES.into_iter().chain([0.5, -0.5, 2.0, -2.0, 3.0, 16777215.0, -1e30]);
    for (a, b) in edges().flat_map(|a| edges().map(move |b| (a, b))) {
        let (wide_a, wide_b) = (f64::from(a), f64::from(b));
        assert_edge(format!("atan2({a}, {b})"), Expansion::binary(Binary::Atan2).at(a, b), libm::atan2(wide_a, wide_b));
        if (EDGES.contains(&a) || a.is_nan() || !b.is_normal()) && !(a == -INF && b.abs() == 0.5) {
            assert_edge(format!("pow({a}, {b})"), Expansion::binary(Binary::Pow).at(a, b), libm::pow(wide_a, wide_b));
        }
    }
}

#[test]
fn nested_operations_are_expanded_into_valid_ir() {
    let mut kernel = Kernel { workgroup_size: [1; 3], subgroup_size: ir::SUBGROUP_SIZE, ..Kernel::default() };
    let mut then = Arm::default();
    let mut builder = Builder::new(&mut kernel.values, &mut then.body);
    let index = builder.define(Type::I32, Op::Builtin(Builtin::LocalIndex));
    let mut x = builder.convert(Convert::UnsignedToFloat, Type::F32, index);
    for op in [Unary::Log, Unary::Cos, Unary::Tan, Unary::Asin, Unary::Acos, Unary::Sinh, Unary::Tanh, Unary::Asinh] {
        x = builder.unary(op, x);
    }
    x = builder.binary(Binary::Pow, x, x);
    builder.binary(Binary::Atan2, x, x);
    let condition = builder.bool(true);
    kernel.body.push(Stmt::If(If { condition, then, otherwise: Arm::default(), results: Vec::new() }));

    expand(&mut kernel);
    ir::verify(&kernel).unwrap();
    assert!(!ir::contains(
        &kernel.body,
        &|stmt| matches!(stmt, Stmt::Let(_, Op::Unary(op, _)) if function(*op).is_some())
    ));
}
