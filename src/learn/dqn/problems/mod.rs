//! The small problems of DeepQLearning.jl's tests, as POMDPModels.jl defines them, and Gymnasium's.

mod gym;
mod tabular;
mod test_mdp;
mod tiger;

pub use gym::GymEnv;
pub use tabular::Tabular;
pub use test_mdp::TestMdp;
pub use tiger::Tiger;
