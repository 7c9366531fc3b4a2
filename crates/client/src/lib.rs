//! One client for every transport.
