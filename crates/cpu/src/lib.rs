//! The device that runs shaders on the host's processors.
