//! A file tree as a FUSE mount.
