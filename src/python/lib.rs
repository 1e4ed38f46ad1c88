//! `towerctl._native`: the built-in tower for Python. The package in `towerctl` makes Gymnasium
//! environments of it, and checks the user's arguments.

mod pool;
mod towers;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;
    use towerctl_run::settings::KeyGroup;
    use towerctl_tower::{Action, Frame, MAX_FLOORS, settings::Env};

    #[pymodule_export]
    use crate::towers::Towers;

    #[pymodule_init]
    fn add_constants(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let defaults = Env::defaults();
        let actions = || (0..=u8::MAX).map_while(Action::new);
        let of_policy = actions().filter(|action| action.policy_index().is_some());
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("FRAME_SIDE", Frame::SIDE)?;
        module.add("MAX_FLOORS", MAX_FLOORS)?;
        module.add("DEFAULT_FLOORS", defaults.total_floors)?;
        module.add("MAX_SEED", Env::MAX_SEED)?;
        module.add("TRAINING_SEEDS", defaults.seeds.into_inner())?;
        module.add("ACTION_NAMES", Vec::from_iter(actions().map(|action| action.to_string())))?;
        module.add("POLICY_ACTIONS", Vec::from_iter(of_policy.map(|it| u32::from(it.index()))))
    }
}
