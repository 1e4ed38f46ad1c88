//! What the episodes of many games say about a policy, while some of them are still being played.

mod estimate;
mod window;

pub(crate) use estimate::Estimate;
pub(crate) use window::EpisodeWindow;
