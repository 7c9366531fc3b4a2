//! From a SPIR-V module to kernels.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpufs_compiler::{front, ir};
use gpufs_device::{Compiled, Result};
use gpufs_host::refused;
use gpufs_spirv::{Module, Program, Specialization};

use crate::Backend;
use crate::dump::Dump;
use crate::kernel::CpuKernel;
use crate::unwind;

pub struct Compiler {
    pub backend: Backend,
    pub dump: Option<PathBuf>,
}

/// Times the stages of a compile, for its line in the log.
pub struct Stopwatch {
    last: Instant,
    stages: Vec<(&'static str, Duration)>,
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch { last: Instant::now(), stages: Vec::new() }
    }

    /// Ends a stage, and starts the next.
    pub fn lap(&mut self, stage: &'static str) {
        let started = std::mem::replace(&mut self.last, Instant::now());
        self.stages.push((stage, self.last - started));
    }

    /// Reports the stages since the last report.
    fn report(&mut self) -> String {
        let milliseconds = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
        let total = milliseconds(self.stages.iter().map(|(_, time)| time).sum());
        let stages: Vec<_> =
            self.stages.drain(..).map(|(stage, time)| format!("{stage} {}", milliseconds(time))).collect();
        format!("{total} ms ({})", stages.join(", "))
    }
}

impl Compiler {
    pub fn compile(&self, spirv: &[u8], specialization: &Specialization) -> Result<Compiled> {
        unwind::on_deep_stack(|| {
            let mut watch = Stopwatch::start();
            let program = Module::parse(spirv).and_then(|module| module.specialize(specialization)).map_err(refused)?;
            watch.lap("parse");
            let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
            for (index, entry) in program.interface().entries.iter().enumerate() {
                let dump =
                    self.dump.as_ref().map(|folder| Dump::new(folder, &entry.name, (spirv, specialization, index)));
                compiled.kernels.push(Arc::new(self.kernel(&program, index, dump, &mut watch)?));
                let name = entry.name.escape_debug();
                compiled.log.push(format!("compiled {name} for {} in {}", self.backend, watch.report()));
            }
            Ok(compiled)
        })
    }

    fn kernel(&self, program: &Program, entry: usize, dump: Option<Dump>, watch: &mut Stopwatch) -> Result<CpuKernel> {
        let options = front::Options { subgroup_size: ir::SUBGROUP_SIZE, prints: true, remarks: false };
        let kernel = gpufs_host::lower(program, entry, options)?;
        if let Some(dump) = &dump {
            dump.write("ir", &kernel)?;
        }
        ir::verify(&kernel).map_err(unwind::bug)?;
        watch.lap("lower");
        CpuKernel::new(kernel, &self.backend, dump, watch)
    }
}
