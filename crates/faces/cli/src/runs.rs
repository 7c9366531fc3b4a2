//! `ps` and `kill`: the runs under way on a server.

use std::io::{self, Write};

use anyhow::{Result, bail};
use gpufs_library::client::Cancel;

use crate::connection::Remote;

const COLUMNS: &str = "USER DEVICE ID ENTRY AGE PID";

/// List the runs under way on a server
#[derive(clap::Args)]
#[command(after_help = "\
ID is that of the shader or the queue, AGE is in seconds, and PID is the client's. The user who runs the server sees
everybody's runs, and any other user their own.")]
pub struct Ps {
    #[command(flatten)]
    remote: Remote,
}

/// End a run that `gpufs ps` lists
#[derive(clap::Args)]
#[command(
    override_usage = "gpufs kill [OPTIONS] [USER] <ID>",
    after_help = "\
Only the user who runs the server may end another's. A queue is stopped for good. If a GPU cannot stop the run, its
user's worker is ended, with all their objects.

Examples:
  gpufs kill 3        the runs of your own shader or queue 3
  gpufs kill ann 3    ann's"
)]
pub struct Kill {
    /// The user, unless it is you, and the id of the shader or the queue
    #[arg(value_name = "[USER] ID", required = true, num_args = 1..=2)]
    target: Vec<String>,

    #[command(flatten)]
    remote: Remote,
}

impl Ps {
    pub fn run(self) -> Result<()> {
        let client = self.remote.client()?;
        let (text, device) = (String::from_utf8(client.read("ps")?)?, client.root_info()?.device.name);
        let mut rows = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(' '))));
        rows.retain(|row| self.remote.device.is_none() || row.get(1).is_some_and(|&it| it == device || it == "-"));
        rows.insert(0, COLUMNS.split(' ').collect());
        let width =
            |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
        let widths = Vec::from_iter((0..rows[0].len()).map(width));
        for row in &rows {
            let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
            writeln!(io::stdout(), "{}", String::from_iter(cells).trim_end())?;
        }
        Ok(())
    }
}

impl Kill {
    pub fn run(self) -> Result<()> {
        if let Some(odd) = self.target.iter().find(|word| word.is_empty() || word.contains(char::is_whitespace)) {
            bail!("{odd:?} is neither a user nor an id");
        }
        let (client, mut words) = (self.remote.client()?, self.target);
        if let Some(device) = self.remote.device {
            if words.len() == 1 {
                words.insert(0, client.root_info()?.user);
            }
            words.insert(1, device);
        }
        Ok(client.ctl("kill")?.command(&words.join(" "), &Cancel::new()).map(drop)?)
    }
}
