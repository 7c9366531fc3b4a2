//! Runs a test's module on one device.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use gpufs_device::{Cancel, Command, Context, Dispatch, Error, Groups, Range, Resident};
use gpufs_spirv::{Module, Specialization};

use super::case::{Case, Ending, Slot};
use super::data::Data;

/// Lies on both sides of every buffer, so that a stray read that gets through is not zero, and a stray write shows.
const MOAT: [u8; 256] = [0xa5; 256];

/// Long enough for an endless shader to be well inside its loop.
const HEAD_START: Duration = Duration::from_millis(100);

pub type Buffers = BTreeMap<Slot, Range>;

/// Gives the buffers as the run left them.
pub fn run(case: &Case, spirv: &[u8], context: &dyn Context) -> Result<Buffers> {
    let constants = specialization(case, spirv)?;
    let compiled = match (context.compile(spirv, &constants), &case.ending) {
        (Err(Error::Refused(why)), Ending::Refused(words)) => {
            ensure!(why.contains(words), "the refusal `{why}` lacks `{words}`");
            return Ok(Buffers::new());
        }
        (Ok(_), Ending::Refused(_)) => bail!("the shader was not refused"),
        (compiled, _) => compiled?,
    };
    let program = Module::parse(spirv)?.specialize(&constants)?;
    let mut entries = program.interface().entries.iter().zip(compiled.kernels);
    let (entry, kernel) = entries.find(|(entry, _)| entry.name == case.entry).context("no such entry point")?;

    let buffers = case.buffers.iter().map(|(&slot, data)| Ok((slot, buffer(context, data)?)));
    let buffers = buffers.collect::<Result<Buffers>>()?;
    let bindings = entry.bindings.iter().map(|binding| {
        let slot = Slot { set: binding.set, binding: binding.binding };
        let buffer = buffers.get(case.aliases.get(&slot).unwrap_or(&slot));
        buffer.cloned().with_context(|| format!("the header has no buffer {slot}"))
    });
    let bindings = bindings.collect::<Result<_>>()?;
    let extra =
        buffers.iter().map(|(slot, range)| Resident { address: slot.address(), range: range.clone() }).collect();
    let bus = gpufs_device::Reachable { common: None, extra };
    let dispatch = Dispatch {
        kernel,
        bindings,
        descriptors: Vec::new(),
        bus,
        push: case.push.bytes()?,
        groups: Groups::Direct(case.groups),
        order: Default::default(),
    };
    finish(context, dispatch, &case.ending)?;
    for (slot, buffer) in &buffers {
        check_moats(buffer).with_context(|| format!("buffer {slot}"))?;
    }
    Ok(buffers)
}

fn specialization(case: &Case, spirv: &[u8]) -> Result<Specialization> {
    if case.constants.is_empty() {
        return Ok(Specialization::new());
    }
    let program = Module::parse(spirv)?.specialize(&Specialization::new())?;
    let bits = |(id, value): &(u32, String)| {
        let constant = program.interface().constants.iter().find(|constant| constant.id == *id);
        Ok((*id, constant.with_context(|| format!("the shader has no constant {id}"))?.scalar.parse(value)?))
    };
    case.constants.iter().map(bits).collect()
}

fn buffer(context: &dyn Context, data: &Data) -> Result<Range> {
    let (offset, len) = (MOAT.len() as u64, data.len);
    let memory = context.allocate(len + 2 * offset)?;
    memory.write(0, &MOAT)?;
    memory.write(offset + len, &MOAT)?;
    for (at, bytes) in data.stretches()? {
        memory.write(offset + at, &bytes)?;
    }
    Ok(Range { memory, offset, len })
}

fn check_moats(buffer: &Range) -> Result<()> {
    for start in [0, buffer.offset + buffer.len] {
        let mut found = [0; MOAT.len()];
        buffer.memory.read(start, &mut found)?;
        if let Some(at) = found.iter().zip(MOAT).position(|(&found, moat)| found != moat) {
            bail!("a stray write reached byte {}", (start + at as u64) as i64 - buffer.offset as i64);
        }
    }
    Ok(())
}

fn finish(context: &dyn Context, dispatch: Dispatch, ending: &Ending) -> Result<()> {
    let cancel = Cancel::new();
    let submission = context.submit(vec![Command::Dispatch(dispatch)], &cancel)?;
    if !matches!(ending, Ending::Endless) {
        return Ok(submission.wait().map(drop)?);
    }
    thread::spawn(move || {
        thread::sleep(HEAD_START);
        cancel.cancel();
    });
    match submission.wait() {
        Err(Error::Cancelled) => Ok(()),
        Err(other) => Err(other.into()),
        Ok(_) => bail!("the run ended by itself"),
    }
}
