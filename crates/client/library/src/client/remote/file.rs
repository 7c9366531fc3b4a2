//! A server's open file. Long transfers keep several messages in flight, and a script is one message.

use std::any::Any;
use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use gpufs_wire::channel::{READ_BYTES, READS};
use gpufs_wire::ninep::{NO_TAG, Payload, Reply, Request, ScriptStep};
use gpufs_wire::{Cancel, Error, File, Result, Shared, Sharing, Step};

use super::Fid;
use super::calls::{interrupted, unexpected};

/// Reads under way. Four of a megabyte fill ten gigabits a second with a round trip of 3 ms.
const READ_WINDOW: usize = 4;
/// What a script's message keeps for all but its data. It is a page, so that the pieces of a long write stay aligned.
const SCRIPT_HEADER: usize = 4096;
const MAX_STEPS: usize = 64;
/// Bytes of replies asked for with a script.
const REPLY_STEP: usize = 16 << 10;

pub struct OpenFid {
    pub fid: Fid,
    /// Whether the server has said that no write to it blocks.
    pub takes_posts: bool,
}

impl OpenFid {
    /// Sends a request of the private dialect. A server that does not know it holds nothing that it could ask about.
    fn ask<T: Default>(&self, request: &Request, cancel: &Cancel, pick: impl FnOnce(Reply) -> Option<T>) -> Result<T> {
        if self.fid.link.is_private { self.fid.link.call(request, cancel, pick) } else { Ok(T::default()) }
    }

    fn script_room(&self) -> usize {
        self.fid.link.iounit().saturating_sub(SCRIPT_HEADER)
    }

    /// The steps as one message has them, if the server takes such a message.
    fn script<'a>(&self, steps: &[Step<'a>]) -> Option<(Vec<ScriptStep>, Cow<'a, [u8]>)> {
        let bytes: usize = steps.iter().map(|step| step.data.len()).sum();
        if !self.fid.link.is_private || bytes > self.script_room() || steps.len() > MAX_STEPS {
            return None;
        }
        let encode = |step: &Step| {
            let Self { fid, .. } = (step.file as &dyn Any).downcast_ref()?;
            let step = ScriptStep { fid: fid.number, offset: step.offset, len: step.data.len() as u32 };
            Arc::ptr_eq(&fid.link, &self.fid.link).then_some(step)
        };
        let data = match steps {
            [only] => only.data.into(),
            _ => steps.iter().map(|step| step.data).collect::<Vec<_>>().concat().into(),
        };
        Some((steps.iter().map(encode).collect::<Option<_>>()?, data))
    }

    /// Only the end is answered.
    fn write_ahead(&self, offset: u64, data: &[u8], cancel: &Cancel) -> Result<()> {
        let (&Fid { ref link, number: fid, .. }, room) = (&self.fid, self.script_room());
        let chain = link.new_chain();
        let sent = data.chunks(room).enumerate().try_for_each(|(index, piece)| {
            let step =
                ScriptStep { fid, offset: offset.saturating_add((index * room) as u64), len: piece.len() as u32 };
            let post = Request::Post { fid, chain, steps: vec![step], data: Payload(piece) };
            if cancel.is_cancelled() { Err(interrupted()) } else { link.send(NO_TAG, &post) }
        });
        let end = Request::Converse { fid, chain, count: 0, steps: Vec::new(), data: Payload(&[]) };
        link.call(&end, &Cancel::new(), |_| Some(())).and(sent)
    }
}

impl File for OpenFid {
    fn read(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        // What a stream gives depends on what was taken before, so only data is read ahead.
        let (link, window) = (&self.fid.link, if self.takes_posts { READ_WINDOW } else { 1 });
        let mut pieces = into.chunks_mut(link.iounit()).enumerate();
        let (mut calls, mut places, mut filled) = (VecDeque::new(), VecDeque::new(), 0);
        loop {
            for (index, piece) in pieces.by_ref().take(window - calls.len()) {
                let offset = offset.saturating_add((index * link.iounit()) as u64);
                let call =
                    link.start(&Request::Read { fid: self.fid.number, offset, count: piece.len() as u32 }, cancel)?;
                places.push_back((call.tag, piece));
                calls.push_back(call);
            }
            let Some(call) = calls.pop_front() else { return Ok(filled) };
            let count = call.finish_read(places.make_contiguous())?;
            filled += count;
            if places.pop_front().is_some_and(|(_, piece)| count < piece.len()) {
                return Ok(filled);
            }
        }
    }

    fn write(&self, mut offset: u64, mut data: &[u8], cancel: &Cancel) -> Result<()> {
        let Fid { link, number, .. } = &self.fid;
        if self.takes_posts && data.len() > link.iounit() && self.script_room() > 0 {
            return self.write_ahead(offset, data, cancel);
        }
        let len = data.len();
        loop {
            let piece = &data[..data.len().min(link.iounit())];
            let request = Request::Write { fid: *number, offset, data: Payload(piece) };
            let count = link.call(&request, cancel, |reply| match reply {
                Reply::Write { count } => Some(count as usize).filter(|&count| count <= piece.len()),
                _ => None,
            });
            let count = count.map_err(|error| match error.errno {
                libc::EINTR if data.len() < len => Error { errno: libc::ECANCELED, ..error },
                _ => error,
            })?;
            (offset, data) = (offset.saturating_add(count as u64), &data[count..]);
            match (data.is_empty(), count) {
                (true, _) => return Ok(()),
                (false, 0) => return Err(unexpected()),
                (false, _) => {}
            }
        }
    }

    fn finish(&self, cancel: &Cancel) -> Result<()> {
        self.ask(&Request::Finish { fid: self.fid.number }, cancel, |_| Some(()))
    }

    fn abandon(&self) -> Result<()> {
        self.ask(&Request::Abandon { fid: self.fid.number }, &Cancel::new(), |_| Some(()))
    }

    fn last_reply(&self) -> Result<Option<String>> {
        self.ask(&Request::LastReply { fid: self.fid.number }, &Cancel::new(), |reply| match reply {
            Reply::LastReply { text } => Some(text.first().map(|&text| text.into())),
            _ => None,
        })
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        self.fid.link.share(self.fid.number, how)
    }

    fn converse(&self, steps: &[Step], cancel: &Cancel) -> Result<Vec<u8>> {
        let Some((steps, data)) = self.script(steps) else { return self.take_replies(Step::write_all(steps, cancel)) };
        let count = REPLY_STEP.min(self.fid.link.iounit());
        let request =
            Request::Converse { fid: self.fid.number, chain: 0, count: count as u32, steps, data: Payload(&data) };
        let mut replies = self.fid.link.call(&request, cancel, |reply| match reply {
            Reply::Read { data } => Some(data.0.to_vec()),
            _ => None,
        })?;
        if replies.len() == count {
            replies.extend(self.take_replies(Ok(()))?);
        }
        Ok(replies)
    }

    fn post(&self, steps: &[Step]) -> Result<()> {
        let Some((steps, data)) = self.script(steps) else { return Step::write_all(steps, &Cancel::new()) };
        self.fid.link.send(NO_TAG, &Request::Post { fid: self.fid.number, chain: 0, steps, data: Payload(&data) })
    }

    fn follow(&self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Error {
        let (&Fid { ref link, number: fid, .. }, cancel) = (&self.fid, Cancel::new());
        let (mut calls, mut bytes, mut turns) = (VecDeque::new(), vec![0; READ_BYTES], 0..);
        let step = || {
            for offset in turns.by_ref().take(READS - calls.len()) {
                calls.push_back(link.start(&Request::Read { fid, offset, count: READ_BYTES as u32 }, &cancel)?);
            }
            let mut call = calls.pop_front().expect("some were just started");
            call.round = None;
            let mut places = [(call.tag, &mut bytes[..])];
            let count = call.finish_read(&mut places)?;
            each(&bytes[..count])
        };
        std::iter::repeat_with(step).find_map(Result::err).expect("only a failure ends it")
    }
}
