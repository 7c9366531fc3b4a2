//! Sweeps GLSL.std.450's functions on every backend, and holds each result to Vulkan's bound.

mod bound;
mod formulas;
mod functions;

use std::{env, fs};

use anyhow::{Context as _, Result, ensure};
use gpufs_cpu::Backend;
use gpufs_device::{Cancel, Command, Device, Dispatch, Groups, Range};
use gpufs_ir::ir::Type;
use gpufs_spirv::Specialization;

use self::bound::{Bound, format, greatest, least_normal};
use self::functions::Function;
use crate::harness::{backends, tools};

pub const TYPES: [Type; 3] = [Type::F16, Type::F32, Type::F64];

/// How many points each function gets.
const POINTS_VARIABLE: &str = "GPUFS_TEST_POINTS";
const WORKGROUP: usize = 64;
/// The components of a result.
const WIDTH: usize = 4;

/// One call of a function, and what each component may be.
struct Point {
    operands: Vec<f64>,
    bounds: Vec<Bound>,
}

pub fn check(ty: Type) -> Result<(), String> {
    sweep(ty).map_err(|error| format!("{error:#}"))
}

fn sweep(ty: Type) -> Result<()> {
    let count = env::var(POINTS_VARIABLE).map_or(Ok(1024usize), |text| text.parse()).context(POINTS_VARIABLE)?;
    let (count, functions) = (count.max(1).next_multiple_of(WORKGROUP), functions::all(ty));
    let points: Vec<_> = functions.iter().map(|function| points(ty, function, count)).collect();
    let (spirv, mut operands) = (module(ty, &functions, &points)?, Vec::new());
    for (function, points) in functions.iter().zip(&points) {
        let columns = (0..function.operands).flat_map(|at| points.iter().map(move |point| point.operands[at]));
        columns.for_each(|x| operands.extend(&ty.float_bits(x).to_le_bytes()[..ty.bits() as usize / 8]));
    }
    let mut report = Vec::new();
    // The arithmetic differs with the instruction set and for scalars, but not with a gang's size.
    let differs = |backend: &Backend| !matches!(backend, Backend::Llvm { parts: Some(1..), .. });
    for backend in backends::all()?.into_iter().filter(differs) {
        let results = run(ty, &backends::device(&backend)?, &spirv, &operands, [count, functions.len()])?;
        let rows = functions.iter().zip(&points).zip(results.chunks(WIDTH * count));
        let faults = rows.filter_map(|((function, points), results)| fault(ty, function, points, results));
        report.extend(faults.map(|fault| format!("{backend}: {fault}")));
    }
    ensure!(report.is_empty(), "{}", report.join("\n"));
    Ok(())
}

/// First every edge, and every pair of them. Then any bits, and numbers up to sizes at which functions change.
fn points(ty: Type, function: &Function, count: usize) -> Vec<Point> {
    let least = least_normal(ty);
    let edges =
        [0.0, 0.5, 1.0, 2.0, 2.5, ty.float(1), least - ty.float(1), least, greatest(ty), f64::INFINITY, f64::NAN];
    let edges: Vec<_> = edges.into_iter().flat_map(|x| [x, -x]).collect();
    // Where exponentials leave the normal numbers.
    let limits = [least.ln(), least.log2(), greatest(ty).ln(), greatest(ty).log2()];
    let mut random = fastrand::Rng::with_seed(1);
    let mut operand = |point: usize, at: usize| match point % 8 {
        _ if at < 2 && point < edges.len().pow(function.operands.min(2) as u32) => {
            edges[point / edges.len().pow(at as u32) % edges.len()]
        }
        0 if random.u8(..8) == 0 => edges[random.usize(..edges.len())],
        0 | 1 => ty.float(random.u64(..) & ty.mask()),
        2 if at == 0 => ty.float(random.u64(..) & (ty.sign_bit() | (ty.float_bits(2.0 * least) - 1))),
        3 if at == 0 => 1.0 + (random.f64() - 0.5) * 0.5f64.powi(random.i32(..).rem_euclid(format(ty).0)),
        4 if at == 0 && random.bool() => limits[random.usize(..limits.len())] + 4.0 * random.f64() - 2.0,
        kind => (2.0 * random.f64() - 1.0) * [1.0, 1.0, 4.0, 100.0, 1.0, 4.0, 20.0, 160.0][kind],
    };
    let point = |point| {
        let operands: Vec<_> = (0..function.operands).map(|at| ty.float(ty.float_bits(operand(point, at)))).collect();
        Point { bounds: bounds(ty, function, &operands), operands }
    };
    (0..count).map(point).collect()
}

fn module(ty: Type, functions: &[Function], points: &[Vec<Point>]) -> Result<Vec<u8>> {
    let (mut cases, mut first) = (String::new(), 0);
    for (index, (Function { call, operands, .. }, points)) in functions.iter().zip(points).enumerate() {
        let padding = ", 0".repeat(WIDTH - points[0].bounds.len());
        cases += &format!("case {index}: first = {first} * points; result = V(vec4)({call}{padding}); break; ");
        first += operands;
    }
    let defines = format!("#define BITS_WIDE {}\n#define GREATEST_EXPONENT {}", ty.bits(), format(ty).1);
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("sweep.comp");
    fs::write(&file, format!("#version 450\n{defines}\n#define CASES {cases}\n{}", include_str!("sweep.glsl")))?;
    tools::translate(&file, "vulkan1.2", folder.path())
}

fn run(ty: Type, device: &dyn Device, spirv: &[u8], operands: &[u8], [points, rows]: [usize; 2]) -> Result<Vec<f64>> {
    let (context, size) = (device.open(&gpufs_device::Account::private())?, ty.bits() as usize / 8);
    let mut results = vec![0; points * rows * WIDTH * size];
    let buffer = |len: usize| context.allocate(len as u64).map(|memory| Range { memory, offset: 0, len: len as u64 });
    let (input, output) = (buffer(operands.len())?, buffer(results.len())?);
    input.memory.write(0, operands)?;
    let kernel = context.compile(spirv, &Specialization::new())?.kernels.swap_remove(0);
    let groups = Groups::Direct([(points / WORKGROUP) as u32, rows as u32, 1]);
    let dispatch = Dispatch {
        kernel,
        bindings: vec![input, output.clone()],
        descriptors: Vec::new(),
        bus: Default::default(),
        push: Vec::new(),
        groups,
        order: Default::default(),
    };
    context.submit(vec![Command::Dispatch(dispatch)], &Cancel::new())?.wait()?;
    output.memory.read(0, &mut results)?;
    Ok(results.chunks(size).map(|bytes| ty.float(crate::harness::little_endian(bytes))).collect())
}

fn fault(ty: Type, function: &Function, points: &[Point], results: &[f64]) -> Option<String> {
    let mut wrong = points.iter().zip(results.chunks(WIDTH)).filter(|(point, got)| {
        let is_inside = point.bounds.iter().zip(*got).all(|(bound, &got)| bound.allows(got));
        !(is_inside || function.flushes && is_flushed(ty, function, point, got[0]))
    });
    let (Point { operands, bounds }, got) = wrong.next()?;
    Some(format!("{} of {operands:?} is {got:?}, outside {bounds:?}; so are {} more", function.call, wrong.count()))
}

fn is_flushed(ty: Type, function: &Function, point: &Point, got: f64) -> bool {
    let flushed = point.operands.iter().map(|&x| if x.abs() < least_normal(ty) { 0f64.copysign(x) } else { x });
    got == 0.0 && point.bounds[0].may_be_subnormal()
        || bounds(ty, function, &flushed.collect::<Vec<_>>())[0].allows(got)
}

/// A NaN must come of a NaN among a few operands, or of a lone one outside the domain. Any other, such as the
/// difference of two infinite products, may be lost in a fused operation.
fn bounds(ty: Type, function: &Function, operands: &[f64]) -> Vec<Bound> {
    let bounds = (function.rule)(&operands.iter().map(|&x| Bound::point(ty, x)).collect::<Vec<_>>());
    let keeps_nans = operands.len() == 1 || operands.len() <= 3 && operands.iter().any(|x| x.is_nan());
    bounds.into_iter().map(|bound| if bound.exact.is_nan() && !keeps_nans { bound.anything() } else { bound }).collect()
}
