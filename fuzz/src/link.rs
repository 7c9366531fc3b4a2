//! What a worker that has been taken over could send to the supervisor: calls, and replies to the supervisor's own.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use gpufs_engine::{Addresses, Change, Ending, Terms};
use gpufs_limits::Account;
use gpufs_server::link::{Event, Link, Others, Own, ToSupervisor, ToWorker};
use gpufs_tree::{runs, stats};
use gpufs_wire::ninep::NO_TAG;

use crate::mutator::{join, records};
use crate::world::{check_error, check_text};
use crate::{Mutator, Target};

pub const TARGET: Target = Target { run, seeds, mutate };

const MAX_BYTES: u32 = 1 << 16;

/// Each record is a message but for its size. The supervisor waits for replies with the tags 0 to 3.
fn run(input: &[u8]) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    let link = Link::new(ours, MAX_BYTES, None).unwrap();
    let [samples, runs, terms, found] = [(); 4].map(|()| link.start(&ToWorker::Status, &[]).unwrap());
    let messages = records(input).map(|record| [&(record.len() as u32 + 4).to_le_bytes(), record].concat());
    theirs.write_all(&Vec::from_iter(messages.flatten().take(MAX_BYTES as usize))).unwrap();
    theirs.shutdown(Shutdown::Write).unwrap();
    while let Ok(request) = link.receive::<ToSupervisor>() {
        let bytes = postcard::to_stdvec(&request.message).unwrap();
        assert_eq!(postcard::to_stdvec(&postcard::from_bytes::<ToSupervisor>(&bytes).unwrap()).unwrap(), bytes);
    }
    let outcomes = [
        samples.wait(None).map(|(samples, _)| check_samples(samples)),
        runs.wait(None).map(|(runs, _)| check_runs(runs)),
        terms.wait::<Option<Terms>>(None).map(drop),
        found.wait::<Option<(u64, Addresses)>>(None).map(drop),
    ];
    outcomes
        .into_iter()
        .filter_map(Result::err)
        .filter(|error| !error.message.is_empty())
        .for_each(|it| check_error(&it));
}

/// No line can pass for another user's.
fn check_samples(samples: stats::Samples) {
    let text = stats::render(&[("ann".into(), samples)]);
    assert!(
        text.split_terminator('\n')
            .all(|line| line.starts_with("# ") || line.split_once('{').unwrap().1.starts_with("user=\"ann\""))
    );
}

fn check_runs(runs: runs::Runs) {
    let text = runs::render(&[("ann".into(), Some(runs))]);
    check_text(&text);
    assert!(text.lines().all(|line| line.starts_with("ann ") && line.split(' ').count() == 6), "{text}");
}

fn seeds(_: usize) -> Vec<Vec<u8>> {
    let message = |kind: u8, tag: u16, body: Vec<u8>| [&[kind][..], &tag.to_le_bytes(), &body].concat();
    let call = |request| message(0, NO_TAG, postcard::to_stdvec(&request).unwrap());
    let samples = || stats::samples(&Account::private(), &[]);
    let own = [
        Own::Lease { gpu: Some("vulkan".into()), amounts: [1 << 30, 4096], only_lower: false },
        Own::Shared { key: 3, bytes: 4096, is_overhead: false },
        Own::Event(Event::Disconnect { peer: "uid 0".into(), error: Some("timed out".into()) }),
        Own::Idle { adopted: 2, samples: samples() },
    ];
    let others = [
        Others::Borrow { address: 1 << 50 },
        Others::Tell { guest: "bob".into(), surface: 1 << 50, change: Change::Ended(Ending::Evicted) },
        Others::ChangeUsers { words: vec!["del".into(), "bob".into()], reply_is_read: true },
    ];
    let run = gpufs_engine::RunStatus { id: 1, entry: Some("main".into()), age: Default::default(), client: Some(7) };
    let replies = [
        postcard::to_stdvec(&Ok::<_, ()>(samples())),
        postcard::to_stdvec(&Ok::<_, ()>(vec![("cpu", run)])),
        postcard::to_stdvec(&Err::<(), _>((libc::EMFILE, "no descriptor"))),
        postcard::to_stdvec(&Ok::<_, ()>(Some((4096u64, Addresses { surface: 1 << 50, marker: 1 << 51 })))),
    ];
    let calls = own.map(ToSupervisor::Own).into_iter().chain(others.map(ToSupervisor::Others)).map(call);
    let replies = Vec::from_iter((0..).zip(replies).map(|(tag, body)| message(1, tag, body.unwrap())));
    calls.map(|call| join(replies.iter().cloned().chain([call]))).collect()
}

fn mutate(input: &[u8], mutator: &mut Mutator) -> Vec<u8> {
    mutator.record(input, |mutator, record, _| mutator.bytes(record))
}
