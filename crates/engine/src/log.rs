//! A shader's log, of bounded size.

use std::collections::VecDeque;

use crate::limits::MAX_LOG_BYTES;

/// Keeps one huge message from pushing out all the others.
const MAX_LINE_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Log {
    lines: VecDeque<String>,
    bytes: usize,
    dropped: u64,
}

impl Log {
    pub fn push(&mut self, line: &str) {
        let end = (0..=line.len().min(MAX_LINE_BYTES)).rfind(|end| line.is_char_boundary(*end)).unwrap_or(0);
        self.bytes += end + 1;
        self.lines.push_back(line[..end].into());
        while self.bytes > MAX_LOG_BYTES
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.len() + 1;
            self.dropped += 1;
        }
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
        let mut log = Log::default();
        let long = "€".repeat(MAX_LINE_BYTES);
        (0..300).for_each(|_| log.push(&long));
        log.push("last");
        let lines = log.lines();
        assert_eq!(lines[0], "45 earlier lines were dropped");
        assert_eq!(lines[1].len(), MAX_LINE_BYTES - 1);
        assert_eq!(lines.len(), 257);
        assert_eq!(lines[256], "last");
    }
}
