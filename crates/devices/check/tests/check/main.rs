//! Planted bugs and their correct twins, compiled by glslangValidator.

mod barriers;
mod bounds;
mod limits;
mod races;
mod reports;
mod rules;
mod support;
mod threads;
mod undefined;
