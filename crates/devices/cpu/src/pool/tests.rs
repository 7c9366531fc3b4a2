use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(TICK);
    }
}

/// A task that ends only when `size` threads are in it at once.
struct Meeting {
    size: usize,
    arrived: AtomicUsize,
}

impl Meeting {
    fn of(size: usize) -> Arc<Meeting> {
        Arc::new(Meeting { size, arrived: AtomicUsize::new(0) })
    }

    fn arrived(&self) -> usize {
        self.arrived.load(Ordering::SeqCst)
    }
}

impl Task for Meeting {
    fn work(&self, _: &mut Workspace, _: usize) {
        self.arrived.fetch_add(1, Ordering::SeqCst);
        eventually(|| !self.has_parts_left());
    }

    fn has_parts_left(&self) -> bool {
        self.arrived() < self.size
    }

    fn finish(&self) {}
}

const ALL: Helpers = Helpers { at_once: 3, at_most: 3 };
const NONE_AT_FIRST: Helpers = Helpers { at_once: 0, at_most: 3 };

#[test]
fn workers_start_on_need_and_are_reused() {
    let pool = Pool::new(4);
    pool.run(Meeting::of(1), Helpers { at_once: 0, at_most: 0 });
    assert!(pool.shared.state.lock().watcher == Watcher::Absent);
    assert!(pool.shared.state.lock().idle.is_empty());
    for _ in 0..20 {
        pool.run(Meeting::of(4), ALL);
        assert_eq!(pool.shared.state.lock().idle.len(), 3);
    }
}

#[test]
fn a_task_that_was_thought_short_gets_workers_even_from_a_sleeping_pool() {
    let pool = Pool::new(4);
    for _ in 0..2 {
        let meeting = Meeting::of(4);
        pool.run(meeting.clone(), NONE_AT_FIRST);
        assert_eq!(meeting.arrived(), 4);
        eventually(|| pool.shared.state.lock().watcher == Watcher::Asleep);
    }
}

#[test]
fn endless_tasks_starve_no_other_and_threads_are_bounded() {
    let pool = Pool::new(4);
    let endless: Vec<_> = (0..FULL_TEAMS).map(|_| Meeting::of(100)).collect();
    thread::scope(|scope| {
        for meeting in &endless {
            pool.run(Meeting::of(4), ALL);
            scope.spawn(|| pool.run(meeting.clone(), ALL));
            eventually(|| meeting.arrived() == 4);
        }
        let alone = Meeting::of(1);
        pool.run(alone.clone(), ALL);
        assert_eq!(alone.arrived(), 1);
        endless.iter().for_each(|meeting| meeting.arrived.store(100, Ordering::SeqCst));
    });
    assert_eq!(pool.shared.state.lock().idle.len(), 3 * FULL_TEAMS);
}

#[test]
fn threads_end_with_the_pool() {
    let pool = Pool::new(4);
    pool.run(Meeting::of(4), ALL);
    let shared = Arc::downgrade(&pool.shared);
    drop(pool);
    eventually(|| shared.strong_count() == 0);
}
