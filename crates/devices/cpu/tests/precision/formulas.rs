//! The bounds and formulas in Vulkan's table "Precision of GLSL.std.450 Instructions".
//!
//! For doubles Vulkan asks only what it does of floats. Here they get the same count of their own, finer, units.

use std::f64::consts::PI;

use gpufs_ir::ir::Type;

use super::bound::Bound;

fn by_width(x: Bound, half: f64, single: f64) -> f64 {
    if x.ty == Type::F16 { half } else { single }
}

pub fn exponential(x: Bound, function: fn(f64) -> f64) -> Bound {
    x.map(function).ulps(by_width(x, 1.0, 3.0) + 2.0 * x.size().min(1e3))
}

pub fn logarithm(x: Bound, function: fn(f64) -> f64) -> Bound {
    let y = x.map(function);
    if (0.5..=2.0).contains(&x.exact) { y.within(by_width(x, -7.0, -21.0).exp2()) } else { y.ulps(3.0) }
}

pub fn log(x: Bound) -> Bound {
    logarithm(x, f64::ln)
}

pub fn inverse_sqrt(x: Bound) -> Bound {
    x.map(|x| 1.0 / x.sqrt()).ulps(2.0)
}

pub fn sqrt(x: Bound) -> Bound {
    x.exactly(1.0) / inverse_sqrt(x)
}

/// Vulkan asks nothing beyond π. This holds on to the same bound up to 300π, and then asks for -1 to 1.
pub fn wave(x: Bound, function: fn(f64) -> f64) -> Bound {
    let is_far = x.exact.is_finite() && x.size() > 300.0 * PI;
    if is_far { x.exactly(0.0).within(1.0) } else { x.map(function).within(by_width(x, -7.0, -11.0).exp2()) }
}

pub fn arc(x: Bound) -> Bound {
    x.ulps(by_width(x, 5.0, 4096.0))
}

/// Half of e^x and e^-x, combined.
pub fn hyperbolic(x: Bound, combine: fn(Bound, Bound) -> Bound) -> Bound {
    combine(exponential(x, f64::exp), exponential(-x, f64::exp)) * x.exactly(0.5)
}

/// Inherited from `formula`. Where the operand or the result is not finite, and Vulkan would allow anything, the result
/// must be the C library's.
pub fn like(x: Bound, function: fn(f64) -> f64, formula: Bound) -> Bound {
    let exact = x.map(function);
    if x.exact.is_finite() && exact.exact.is_finite() { formula.around(exact.exact) } else { exact.ulps(3.0) }
}

pub fn pow(x: Bound, y: Bound) -> Bound {
    if x.exact < 0.0 || x.exact == 0.0 && y.exact <= 0.0 {
        return x.anything();
    }
    let exact = x.exact.powf(y.exact);
    if x.exact == 0.0 || !x.exact.is_finite() || !y.exact.is_finite() {
        return x.exactly(exact);
    }
    exponential(y * logarithm(x, f64::log2), f64::exp2).around(exact)
}

/// From either end.
pub fn sum(terms: impl Iterator<Item = Bound>) -> Bound {
    let terms: Vec<_> = terms.collect();
    let in_order = |terms: &mut dyn Iterator<Item = &Bound>| terms.copied().reduce(|a, b| a + b).expect("not empty");
    in_order(&mut terms.iter()).or(in_order(&mut terms.iter().rev()))
}

pub fn dot(x: &[Bound], y: &[Bound]) -> Bound {
    sum(x.iter().zip(y).map(|(&x, &y)| x * y))
}

pub fn length(x: &[Bound]) -> Bound {
    sqrt(dot(x, x))
}

pub fn smooth_step(low: Bound, high: Bound, x: Bound) -> Bound {
    let t = (x - low) / (high - low);
    if low.exact >= high.exact || t.exact.is_nan() {
        return x.anything();
    }
    let t = t.map(|t| t.clamp(0.0, 1.0));
    (t * t * (x.exactly(3.0) - x.exactly(2.0) * t)).inherited()
}

/// `test < 0 ? negative : otherwise`.
pub fn choose(test: Bound, negative: Bound, otherwise: Bound) -> Bound {
    match test.is_negative() {
        Some(true) => negative,
        Some(false) => otherwise,
        None => test.anything(),
    }
}

pub fn refract(incident: &[Bound], normal: &[Bound], eta: Bound) -> Vec<Bound> {
    let (along, one) = (dot(normal, incident), eta.exactly(1.0));
    let k = one - eta * eta * (one - along * along);
    let component = |(&i, &n)| choose(k, eta.exactly(0.0), (eta * i - (eta * along + sqrt(k)) * n).inherited());
    incident.iter().zip(normal).map(component).collect()
}

/// Vulkan gives no bound for this or the inverse. They are held to the expansion by cofactors.
pub fn determinant(matrix: &[Bound]) -> Bound {
    let size = matrix.len().isqrt();
    sum((0..size).map(|column| matrix[column * size] * cofactor(matrix, column, 0)))
}

fn cofactor(matrix: &[Bound], column: usize, row: usize) -> Bound {
    let size = matrix.len().isqrt();
    let rest = (0..matrix.len()).filter(|at| at / size != column && at % size != row);
    let rest: Vec<_> = rest.map(|at| matrix[at]).collect();
    let minor = if let [only] = rest[..] { only } else { determinant(&rest) };
    if (column + row).is_multiple_of(2) { minor } else { -minor }
}

/// The second column of the inverse.
pub fn inverse(matrix: &[Bound]) -> Vec<Bound> {
    let scale = matrix[0].exactly(1.0) / determinant(matrix);
    (0..matrix.len().isqrt()).map(|row| (cofactor(matrix, row, 1) * scale).inherited()).collect()
}
