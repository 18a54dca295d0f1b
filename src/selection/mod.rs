//! Test selection: which test files a change can affect, by what each of them ran and read when it last passed.

mod impact;
mod knowledge;
mod outline;
mod recording;
mod request;
mod times;
mod trail;

pub use recording::{Choice, Observed, Recording};
pub use request::{CoverageUse, Request};
pub use times::Times;
pub use trail::{Trail, failures_in};
