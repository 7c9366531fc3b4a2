//! Plain pages, and their change into a memfd.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use gpufs_shm::{Cancel, Condition, Marker, Pages, Region, without_signals};

fn words(region: &Region) -> &[AtomicU64] {
    region.slice(0, region.len() / 8).unwrap()
}

fn file_of(region: &Region) -> File {
    region.fd().unwrap().try_clone_to_owned().unwrap().into()
}

#[test]
fn a_descriptor_reaches_its_region_and_no_other() {
    let pages = Arc::<Pages>::default();
    for len in [8, 4096, 12288, 256 << 10, 300 << 10, 40 << 20] {
        let [before, shared, after] = [(); 3].map(|()| Region::create_in(Some(&pages), len).unwrap());
        let last = len / 8 - 1;
        for (region, value) in [(&before, 1), (&shared, 2), (&after, 3)] {
            assert_eq!(words(region)[last].swap(value, SeqCst), 0);
        }
        let file = file_of(&shared);
        assert_eq!([&before, &shared, &after].map(Region::is_plain), [true, false, true]);
        assert_eq!(file.metadata().unwrap().len(), len.next_multiple_of(gpufs_shm::page_bytes()) as u64);
        assert!(file.metadata().unwrap().blocks() * 512 <= 2 << 20, "zeroes were copied");
        let theirs = Region::from_fd(file.try_clone().unwrap().into()).unwrap();
        assert_eq!(words(&theirs)[last].swap(4, SeqCst), 2);
        assert_eq!([&before, &shared, &after].map(|region| words(region)[last].load(SeqCst)), [1, 4, 3]);

        // The next owner of these pages shares nothing with whoever kept the descriptor.
        drop((before, shared, after));
        let next = [(); 3].map(|()| Region::create_in(Some(&pages), len).unwrap());
        file.write_all_at(&[5], 0).unwrap();
        assert!(next.iter().all(|region| words(region)[0].swap(6, SeqCst) == 0));
        assert_eq!(words(&theirs)[0].load(SeqCst), 5);
    }
}

#[test]
fn no_write_is_lost_while_pages_are_replaced() {
    let pages = Arc::<Pages>::default();
    for len in [4096; 40].into_iter().chain([20 << 20]) {
        let (region, done) = (Region::create_in(Some(&pages), len).unwrap(), AtomicBool::new(false));
        let counters = Vec::from_iter(words(&region).iter().step_by(len / 8 / 16));
        let count = || {
            let rounds = (1..).find(|_| {
                counters.iter().for_each(|counter| _ = counter.fetch_add(1, SeqCst));
                done.load(SeqCst)
            });
            rounds.unwrap()
        };
        let rounds: u64 = thread::scope(|scope| {
            let writers = [scope.spawn(count), without_signals(|| scope.spawn(count))];
            while counters[0].load(SeqCst) == 0 {
                thread::yield_now();
            }
            region.fd().unwrap();
            done.store(true, SeqCst);
            writers.map(|writer| writer.join().unwrap()).iter().sum()
        });
        assert!(counters.iter().all(|counter| counter.load(SeqCst) == rounds));
    }
}

#[test]
fn one_who_slept_on_plain_pages_is_woken_through_the_memfd() {
    let (ours, cancel) = (Marker::create(Some(&Arc::default())).unwrap(), Cancel::new());
    let deadline = Instant::now() + Duration::from_secs(60);
    thread::scope(|scope| {
        let sleeper = scope.spawn(|| ours.wait(Condition::Ge, 1, Some(deadline), &cancel));
        while !cancel.is_watched() {
            thread::yield_now();
        }
        thread::sleep(Duration::from_millis(20));
        Marker::in_region(Region::from_fd(file_of(ours.region()).into()).unwrap().into()).unwrap().store(1);
        assert_eq!(sleeper.join().unwrap(), Ok(1));
    });
    assert!(Instant::now() < deadline, "only the deadline woke it");
}

#[test]
fn other_faults_still_end_the_process() {
    const NAME: &str = "plain::other_faults_still_end_the_process";
    if let Ok(how) = env::var("GPUFS_TEST_FAULT") {
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0).unwrap();
        // SAFETY: this process is there to die. Rust's own handler would let a signal that was sent go by.
        unsafe { libc::signal(libc::SIGSEGV, libc::SIG_DFL) };
        Region::create_in(Some(&Arc::default()), 8).unwrap().fd().unwrap();
        // SAFETY: as above.
        unsafe {
            match &*how {
                "sent" => _ = libc::raise(libc::SIGSEGV),
                "read-only" => NAME.as_ptr().cast_mut().write_volatile(0),
                _ => std::ptr::dangling_mut::<u8>().write_volatile(0),
            }
        }
        process::exit(0);
    }
    for how in ["sent", "read-only", "unmapped"] {
        let child = process::Command::new(env::current_exe().unwrap()).arg(NAME).env("GPUFS_TEST_FAULT", how).output();
        assert_eq!(child.unwrap().status.signal(), Some(libc::SIGSEGV), "{how}");
    }
}

/// As a Java runtime does, say. Threads that fault during a remap all get to our handler, and only one can take it out.
#[test]
fn a_program_that_handles_its_own_faults_goes_on_doing_so() {
    extern "C" fn replace_page(_: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: only the threads below fault, each at the start of a page that is its own.
        unsafe { libc::mmap((*info).si_addr(), 1, access, kind | libc::MAP_FIXED, -1, 0) };
    }
    if env::var_os("GPUFS_TEST_FAULT").is_none() {
        let mut child = process::Command::new(env::current_exe().unwrap());
        let output = child.arg("handles_its_own_faults").env("GPUFS_TEST_FAULT", "").output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    // SAFETY: the struct is integers, and the function has the signature that `SA_SIGINFO` calls for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (replace_page as *const () as _, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
    }
    let (pages, done) = (Arc::<Pages>::default(), AtomicBool::new(false));
    let fault = || {
        let page = gpufs_shm::Mapping::new(1).unwrap();
        while !done.load(SeqCst) {
            // SAFETY: the page is this thread's, and the handler makes it writable again.
            unsafe {
                libc::mprotect(page.start().cast(), 1, libc::PROT_NONE);
                page.start().write_volatile(1);
            }
        }
    };
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(fault));
        for _ in 0..20 {
            let region = Region::create_in(Some(&pages), 64 << 10).unwrap();
            region.fd().unwrap();
            thread::sleep(Duration::from_millis(30));
        }
        done.store(true, SeqCst);
    });
}

#[test]
fn recycled_pages_come_back_as_zeroes_unless_they_were_shared() {
    let (pages, len) = (Arc::<Pages>::default(), 7 << 20);
    let filled = || {
        let region = Region::create_in(Some(&pages), len).unwrap();
        assert!(words(&region).iter().all(|word| word.swap(7, SeqCst) == 0));
        region
    };
    (0..3).for_each(|_| drop(filled()));
    let shared = file_of(&filled());
    words(&filled())[0].store(8, SeqCst);
    let mut first = [0];
    shared.read_exact_at(&mut first, 0).unwrap();
    assert_eq!(first, [7]);
}
