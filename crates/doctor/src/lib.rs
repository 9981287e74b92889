//! The judge: pure functions from snapshots, real or predicted, to answers and findings.

mod next_boot;
mod will_load;

pub use next_boot::{Expectation, judge_next_boot};
pub use will_load::{KernelAnswers, ModuleAnswer, will_load};
