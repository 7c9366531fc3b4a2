//! Planted bugs and their correct twins, compiled by glslangValidator.

mod barriers;
mod bounds;
mod races;
mod reports;
mod support;
mod undefined;
