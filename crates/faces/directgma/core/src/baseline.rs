//! What a driver's copy and its surface last had in common, which tells each side's writes from the other's.

use std::ops::Range;

use gpufs_wire::channel::{Changes, differences, mask_of};

use crate::{Result, Surface};

/// Each write to a surface that is not mapped is a round trip. More runs than this go as one.
const MAX_REMOTE_RUNS: usize = 64;

pub struct Baseline {
    bytes: Vec<u8>,
    staging: Vec<u8>,
}

impl Baseline {
    pub fn of(surface: &Surface, size: usize) -> Result<Self> {
        let mut bytes = vec![0; size];
        surface.read(0, &mut bytes)?;
        Ok(Self { bytes, staging: Vec::new() })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Takes in what others have written to a range of the surface. Returns the parts of [`Self::bytes`] that the copy
    /// now needs. They include unchanged bytes, so the copy's own changes must have been sent.
    pub fn fetch(&mut self, surface: &Surface, range: Range<usize>) -> Result<Vec<Range<usize>>> {
        let known = &mut self.bytes[range.clone()];
        self.staging.resize(known.len(), 0);
        surface.read(range.start, &mut self.staging)?;
        let changed = differences(&self.staging, known);
        changed.iter().for_each(|part| known[part.clone()].copy_from_slice(&self.staging[part.clone()]));
        Ok(changed.into_iter().map(|part| range.start + part.start..range.start + part.end).collect())
    }

    /// Sends bytes of the copy that are known to have been written.
    pub fn send(&mut self, surface: &Surface, offset: usize, now: &[u8]) -> Result {
        surface.write(offset, now)?;
        self.bytes[offset..][..now.len()].copy_from_slice(now);
        Ok(())
    }

    /// Sends those of these bytes of the copy that have changed, and leaves the rest as others left them.
    pub fn send_changes(&mut self, surface: &Surface, offset: usize, now: &[u8]) -> Result {
        for part in differences(now, &self.bytes[offset..][..now.len()]) {
            let (start, data) = (offset + part.start, &now[part]);
            let known = &mut self.bytes[start..][..data.len()];
            let changes = Changes { address: 0, data, mask: &mask_of(data, known) };
            if surface.memory().is_some() || changes.runs().nth(MAX_REMOTE_RUNS).is_none() {
                surface.write_runs(changes.runs().map(|(at, run)| (start + at, run)))?;
            } else {
                self.staging.resize(data.len(), 0);
                surface.read(start, &mut self.staging)?;
                changes.runs().for_each(|(at, run)| self.staging[at..][..run.len()].copy_from_slice(run));
                surface.write(start, &self.staging)?;
            }
            known.copy_from_slice(data);
        }
        Ok(())
    }
}
