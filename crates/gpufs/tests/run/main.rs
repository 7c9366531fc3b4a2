//! `gpufs run`, through the real binary. tests/test_run.py has the cases that need NumPy, Pillow, a server or a mount.

mod checking;
mod files;
mod findings;
mod names;
mod sources;
mod support;
