//! The files `ps` and `kill`.

use std::sync::Arc;

use gpufs_engine::{RunStatus, Space};

use crate::text::word;
use crate::tree::Tree;
use crate::{Error, Result, User};

/// An entry point's name is cut to this many characters.
const MAX_ENTRY_CHARS: usize = 64;

/// Each with the name of its device.
pub type Runs = Vec<(String, RunStatus)>;

pub fn of(spaces: &[Arc<Space>]) -> Runs {
    let mut runs = Vec::from_iter(
        spaces.iter().flat_map(|space| space.runs().into_iter().map(|run| (space.device().name.clone(), run))),
    );
    for entry in runs.iter_mut().filter_map(|(_, run)| run.entry.as_mut()) {
        *entry = entry.chars().take(MAX_ENTRY_CHARS).collect();
    }
    runs
}

/// Never empty, so that columns keep their places.
fn field(text: &str) -> String {
    if text.is_empty() { "-".into() } else { word(text) }
}

/// Each user's name and runs, if those are known.
pub fn render(users: &[(String, Option<Runs>)]) -> String {
    let lines = users.iter().flat_map(|(user, runs)| runs.iter().flatten().map(move |run| (user, run)));
    let line = |(user, (device, RunStatus { id, entry, age, client })): (&String, &(String, _))| {
        let (entry, client) =
            (entry.as_deref().map_or("-".into(), field), client.map_or("-".into(), |it| it.to_string()));
        format!("{} {} {id} {entry} {:.3} {client}\n", field(user), field(device), age.as_secs_f64())
    };
    let unknown =
        users.iter().filter(|(_, runs)| runs.is_none()).map(|(user, _)| format!("{} - - - - -\n", field(user)));
    lines.map(line).chain(unknown).collect()
}

pub fn kill(tree: &Tree, words: &[&str]) -> Result<()> {
    let own = tree.space.account().name();
    let usage = || Error::new(libc::EINVAL, "usage: [USER [DEVICE]] ID");
    let (user, device, id) = match *words {
        [id] => (own, None, id),
        [user, id] => (user, None, id),
        [user, device, id] => (user, Some(device), id),
        _ => return Err(usage()),
    };
    let id = id.parse().map_err(|_| usage())?;
    match &tree.supervisor {
        _ if user == own => Ok(tree.engine.kill(&User::new(user), device, id)?),
        Some(supervisor) => supervisor.kill(user, device, id),
        None => Err(Error::new(libc::EPERM, "only the user who runs a server may end another's runs")),
    }
}
