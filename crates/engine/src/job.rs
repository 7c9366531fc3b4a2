//! One run of a shader. However its arguments were gathered, it reaches the device through [`Job::run`].

use std::sync::Arc;

use gpufs_device::{Cancel, Command, Dispatch, Groups};

use crate::buffer::{Buffer, Span};
use crate::error::{Error, Result, check_alignment};
use crate::shader::Shader;
use crate::source::Reflection;
use crate::staging::{Notice, StagedBatch};

const COUNT_BYTES: u64 = size_of::<u32>() as u64;

/// How many workgroups to run.
pub enum Grid {
    Direct([u32; 3]),
    /// Three `u32` counts in a buffer.
    Indirect {
        buffer: Arc<Buffer>,
        offset: u64,
    },
}

impl Grid {
    pub(crate) fn resolve(&self) -> Result<Groups> {
        match self {
            Self::Direct(counts) => Ok(Groups::Direct(*counts)),
            Self::Indirect { buffer, offset } => {
                check_alignment(*offset, COUNT_BYTES)?;
                Ok(Groups::Indirect(buffer.range(Some(Span { offset: *offset, len: 3 * COUNT_BYTES }))?))
            }
        }
    }
}

/// All that a run needs, checked and kept alive. Later changes to the shader and its pool do not reach it.
pub struct Job<'a> {
    pub(crate) shader: &'a Shader,
    /// The shader's interface, and the index of the entry point in it.
    pub(crate) entry: (Arc<Reflection>, usize),
    pub(crate) dispatch: Dispatch,
}

impl Job<'_> {
    /// Returns when the run has ended. `cancel` ends it early, as does stopping or deleting the shader.
    pub fn run(self, cancel: &Cancel) -> Result<()> {
        let call = self.shader.header.activity.begin(cancel);
        // Bound after `call`, so dropped before it: whoever sees the call end finds its buffers free.
        let Self { shader, entry: (interface, index), dispatch } = self;
        let kernel = dispatch.kernel.clone();
        let timer = shader.port.clock.timer(&call.cancel);
        let result = if shader.is_deleted() || call.cancel.is_cancelled() {
            Err(Error::Stopped)
        } else {
            let (mut commands, notice) = (vec![Command::Dispatch(dispatch)], Notice::default());
            timer.time(1, || match StagedBatch::of(&mut commands, |_| Some(&interface.entries[index]), &notice) {
                Some(staged) => staged.submit(&shader.port, commands, &call.cancel)?.wait(),
                None => shader.port.context.submit(commands, &call.cancel)?.wait(),
            })
        };
        shader.collect_log(&*kernel);
        let times = result.map_err(|error| match error {
            Error::Stopped if cancel.is_cancelled() => Error::Interrupted,
            error => error,
        })?;
        timer.count(&times);
        shader.record_run(times.into_iter().sum());
        Ok(())
    }
}
