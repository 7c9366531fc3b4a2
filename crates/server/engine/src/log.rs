//! A shader's log, of bounded size.

use std::collections::VecDeque;

use gpufs_limits::{Account, Charge, Limit};

/// Keeps one huge message from pushing out all the others.
const MAX_LINE_BYTES: usize = 4096;
const LINE_OVERHEAD: usize = 64;

pub(crate) struct Log {
    lines: VecDeque<String>,
    bytes: usize,
    dropped: u64,
    charge: Charge,
}

impl Log {
    pub fn new(account: &Account) -> Self {
        Self { lines: VecDeque::new(), bytes: 0, dropped: 0, charge: account.no_overhead() }
    }

    /// The oldest lines go at the user's limit on a log, or on memory.
    pub fn push(&mut self, line: &str, account: &Account) {
        let end = (0..=line.len().min(MAX_LINE_BYTES)).rfind(|end| line.is_char_boundary(*end)).unwrap_or(0);
        self.bytes += end + 1;
        self.lines.push_back(line[..end].into());
        while (self.bytes as u64 > account.meter(Limit::LogBytes).limit()
            || self.charge.set((self.bytes + self.lines.len() * LINE_OVERHEAD) as u64).is_err())
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.len() + 1;
            self.dropped += 1;
        }
    }

    /// Those after the first `seen`, which becomes the count of all so far.
    pub fn since(&self, seen: &mut u64) -> Vec<String> {
        let earlier = std::mem::replace(seen, self.dropped + self.lines.len() as u64).saturating_sub(self.dropped);
        self.lines.iter().skip(earlier as usize).cloned().collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let notice = (self.dropped > 0).then(|| format!("{} earlier lines were dropped", self.dropped));
        notice.into_iter().chain(self.lines.iter().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_drops_its_oldest_lines_and_says_so() {
        let account = Account::private();
        let mut log = Log::new(&account);
        let long = "€".repeat(MAX_LINE_BYTES);
        (0..300).for_each(|_| log.push(&long, &account));
        log.push("last", &account);
        let lines = log.lines();
        assert_eq!(lines[0], "45 earlier lines were dropped");
        assert_eq!(lines[1].len(), MAX_LINE_BYTES - 1);
        assert_eq!(lines.len(), 257);
        assert_eq!(lines[256], "last");
    }
}
