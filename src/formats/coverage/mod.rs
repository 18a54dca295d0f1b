//! Coverage reports. Lines are counted from the records, never taken from a report's own totals.

pub mod any;
pub mod clover;
pub mod cobertura;
pub mod go_cover;
pub mod hints;
pub mod istanbul;
pub mod jacoco;
pub mod lcov;
mod records;
pub mod v8;
