//! `directgma`: a program that was written for AMD's DirectGMA, or its build, unchanged.

mod folder;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use gpufs_library::Options;

use crate::connection::Remote;
use crate::launch;

/// What makes a machine look like one with two of AMD's cards, unless the user has set it.
const DEFAULTS: [(&str, &str); 3] =
    [("GPUFS_OPENCL_AMD", "1"), ("GPUFS_OPENCL_SECOND_DEVICE", "1"), ("POCL_DEVICES", "pthread pthread")];

/// Run or build a program that was written for AMD's DirectGMA
#[derive(clap::Args)]
#[command(after_help = "\
The command gets the extension in OpenCL and OpenGL, two devices with AMD's name, a stand-in for AMD's display
library, and the declarations of AMD's <CL/cl_ext.h>. Its buffers are on the server's default device, unless one is
named. The status is the command's. It is 125 if directgma itself fails, and 126 or 127 if the command cannot be run
or found.

Examples:
  gpufs directgma -- make                           build a program that expects AMD's headers
  gpufs directgma -- ./program                      run it, on this machine's bus
  gpufs directgma -- wine program.exe               run a Direct3D program, once scripts/build_wine.sh has been run
  gpufs directgma --connect HOST:PORT -- ./program  on another machine's bus")]
pub struct Directgma {
    #[command(flatten)]
    remote: Remote,

    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Directgma {
    pub fn run(self) -> ExitCode {
        self.prepare().map_or_else(launch::failed, |mut command| {
            let cause = command.exec();
            launch::cannot_run(&command, &cause)
        })
    }

    fn prepare(&self) -> Result<Command> {
        let folder = folder::write()?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        // The first layer is nearest to the driver, so the user's see the extension as a driver's own.
        if !names("OPENCL_LAYERS", folder::LAYER) {
            command.env("OPENCL_LAYERS", join(folder.join(folder::LAYER), given("OPENCL_LAYERS")));
        }
        // The user's come first here, as a sanitizer must. This list is also split at spaces, which the next is not.
        if !names("LD_PRELOAD", folder::PRELOAD) {
            let has_space = folder.as_os_str().as_bytes().contains(&b' ');
            let preload = if has_space { folder::PRELOAD.into() } else { folder.join(folder::PRELOAD) };
            command.env("LD_PRELOAD", join(given("LD_PRELOAD"), preload));
        }
        command.env("LD_LIBRARY_PATH", join(given("LD_LIBRARY_PATH"), &folder));
        // Ours must come before any other <CL/cl_ext.h>, which it includes.
        command.env("CPATH", join(&folder, given("CPATH")));
        // scripts/build_wine.sh makes it. Its `wine` runs the real one, with our Direct3D DLL in the program.
        if let (Ok(wine), Some(path)) = (launch::find_library("gpufs-wine", ""), env::var_os("PATH")) {
            folder::check_searchable(&wine, "install gpufs elsewhere")?;
            command.env("PATH", join(wine, path));
        } else if self.command[0] == "wine" {
            bail!("the Direct3D DLL is not installed: in a checkout, run scripts/build_wine.sh and scripts/install.sh");
        }
        command.envs(DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        self.choose_device(&mut command)?;
        Ok(command)
    }

    /// What the user has named is opened here first, as few of these programs check for errors.
    fn choose_device(&self, command: &mut Command) -> Result<()> {
        let address = self.remote.absolute_address()?;
        let name = self.remote.device.clone().unwrap_or_else(|| given("GPUFS_DEVICE").to_string_lossy().into());
        if address.is_some() || !name.is_empty() {
            let options = address.iter().fold(Options::shared(), |options, address| options.connect(address));
            options.device(&name).open()?;
        }
        command.env("GPUFS", address.unwrap_or_default()).env("GPUFS_DEVICE", name);
        Ok(())
    }
}

fn given(variable: &str) -> OsString {
    env::var_os(variable).unwrap_or_default()
}

/// Whether the user's list has a library of this name. A second copy would stand in for the first.
fn names(variable: &str, library: &str) -> bool {
    given(variable).as_bytes().split(|byte| b": /".contains(byte)).any(|part| part == library.as_bytes())
}

/// It makes no empty entry, which would mean the current folder.
fn join(first: impl AsRef<OsStr>, second: impl AsRef<OsStr>) -> OsString {
    Vec::from_iter([first.as_ref(), second.as_ref()].into_iter().filter(|list| !list.is_empty())).join(OsStr::new(":"))
}
