//! What a run finds and writes does not depend on how many threads it has.

use std::thread;
use std::time::{Duration, Instant};

use gpufs_device::{Checks, Groups, Range};

use crate::support::{Shader, spirv};

const WORDS: u32 = 4096;
const DECLARATIONS: &str = "#extension GL_EXT_shader_atomic_float : enable
    layout(binding = 1) buffer Halves { uint16_t halves[]; };
    layout(binding = 2) buffer Sums { float sums[]; };
    shared uint tile[64]; main: uint x = data[global] + uint(halves[8000]) + uint(sums[0] > 0), never;";

/// Unless `may_meet`, the workgroups can run side by side to the end. Otherwise a run may be undone at any point.
fn statement(random: &mut fastrand::Rng, may_meet: bool) -> String {
    let (near, place) = (random.u32(0..64), random.u32(2048..2052));
    let text = match random.u8(..if may_meet { 24 } else { 18 }) {
        0..=2 => "data[global] += x * 3 + group;".into(),
        3 | 4 => format!("x += data[global ^ {near}];"),
        5 => format!("x ^= data[{place} + 8];"),
        6 | 7 => format!("tile[local ^ {near}] = x;"),
        8 => format!("x += tile[local ^ {near}];"),
        9 | 10 => "memoryBarrierBuffer(); barrier();".into(),
        11 => format!("if (local != {near}) barrier();"),
        12 => "halves[6000 + global] += uint16_t(x);".into(),
        13 => format!("atomicAdd(sums[{place}], 1.0 / float(global + 1));"),
        14 if may_meet => format!("atomicMax(data[{place}], x); atomicXor(data[{place}], x + group);"),
        14 => format!("atomicAdd(data[{place}], x); atomicAdd(data[{place}], -group); atomicMax(data[2100], x);"),
        15 => format!("data[4096 - {near} + global] = x;"),
        16 => "data[global] = never;".into(),
        17 => format!("x /= local ^ {near};"),
        18 => format!("x += atomicAdd(data[{place}], 1);"),
        19 => format!("x += data[global + {near}];"),
        20 => format!("data[{place}] = 7;"),
        21 => format!("data[{place}] = x;"),
        22 => format!("halves[2 * global + {near}] = uint16_t(x);"),
        _ => format!("atomicExchange(data[{place}], global);"),
    };
    match random.u8(0..3) {
        0 => format!("if (group % 7 == {}) {{ {text} }}\n", random.u8(0..7)),
        _ => text + "\n",
    }
}

#[test]
fn any_number_of_threads_finds_and_writes_the_same() {
    for seed in 0..48 {
        let mut random = fastrand::Rng::with_seed(seed);
        let body = String::from_iter((0..random.u8(2..8)).map(|_| statement(&mut random, seed % 2 == 0)));
        let spirv = spirv(&format!("{DECLARATIONS}\n{body} data[global] ^= x;"), true, "-g");
        let (groups, is_robust, is_aliased) = (random.u32(2..16), random.bool(), random.bool());
        let allowed = random.bool().then(|| "race".parse().unwrap()).into_iter().collect();
        let checks = Checks { allowed, is_robust, limits: None };
        let before = Vec::from_iter((0..WORDS).flat_map(|_| random.u32(..1000).to_le_bytes()));
        let run = |threads| {
            let shader = Shader::of(&spirv, 16, threads, &checks);
            let mut buffers = [(); 3].map(|()| shader.buffer_of(before.len() as u64));
            buffers.iter().for_each(|buffer| buffer.memory.write(0, &before).unwrap());
            if is_aliased {
                buffers[1] = buffers[0].clone();
            }
            let found = shader.run_on(buffers.to_vec(), Groups::Direct([groups, 1, 1]));
            (found, buffers.map(|buffer| contents(&buffer)))
        };
        let (found, written) = run(1);
        for threads in [2, 5] {
            let again = run(threads);
            assert_eq!(again.0, found, "seed {seed}, {threads} threads:\n{body}");
            assert!(again.1 == written, "seed {seed}, {threads} threads:\n{body}");
        }
    }
}

fn contents(buffer: &Range) -> Vec<u8> {
    let mut bytes = vec![0; buffer.len as usize];
    buffer.memory.read(0, &mut bytes).unwrap();
    bytes
}

#[test]
fn a_workgroup_that_waits_for_an_earlier_one_gets_its_answer() {
    let source = "if (local > 0) return;
        if (group > 0) while (atomicLoad(data[group - 1], gl_ScopeDevice, 0, 0) == 0) {}
        atomicAdd(data[group], group + 1);";
    let shader = Shader::of(&spirv(source, false, "-g"), 32, 5, &Checks::default());
    let buffer = shader.buffer_of(4 * 40);
    assert_eq!(shader.run_on(vec![buffer.clone()], Groups::Direct([40, 1, 1])), (None, Vec::new()));
    assert_eq!(contents(&buffer), Vec::from_iter((1..=40u32).flat_map(u32::to_le_bytes)));
}

/// Workgroup 0 ends only once this thread has seen what workgroup 1 wrote.
#[test]
fn workgroups_that_share_reads_and_sums_run_side_by_side() {
    let source = "layout(binding = 1) readonly buffer Gate { uint gate; }; main:
        atomicAdd(data[2], data[3] + 1);
        if (group == 1) data[1] = 1;
        else while (atomicLoad(gate, gl_ScopeDevice, 0, 0) == 0) {}";
    let shader = Shader::of(&spirv(source, false, "-g"), 32, 2, &Checks::default());
    let (data, gate) = (shader.buffer_of(16), shader.buffer_of(4));
    thread::scope(|scope| {
        let run = scope.spawn(|| shader.run_on(vec![data.clone(), gate.clone()], Groups::Direct([2, 1, 1])));
        let deadline = Instant::now() + Duration::from_secs(60);
        while contents(&data)[4] == 0 && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        let seen = contents(&data)[4];
        gate.memory.write(0, &[1]).unwrap();
        assert_eq!((seen, run.join().unwrap().0, contents(&data)[8]), (1, None, 128));
    });
}
