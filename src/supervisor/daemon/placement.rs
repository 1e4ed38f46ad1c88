//! Choosing a GPU for a job, or saying why it must wait.

use bytesize::ByteSize;
use towerctl_kinds::Settings;
use towerctl_run::settings::Device;

use crate::GpuView;

#[derive(Debug, PartialEq)]
pub enum Placement {
    /// It needs no GPU, or there is none to choose, or Slurm chooses.
    Anywhere,
    /// The card's index, and a sentence that says why.
    On(usize, String),
    Wait(String),
}

/// `gpus` is `None` until the driver has answered. `visible` is the user's `CUDA_VISIBLE_DEVICES`.
pub fn place(
    settings: &Settings,
    visible: Option<&[usize]>,
    gpus: Option<&[GpuView]>,
) -> Placement {
    if !settings.wants_gpu() || settings.shared.slurm.is_some() {
        return Placement::Anywhere;
    }
    let Some(gpus) = gpus else {
        return Placement::Wait("waiting for the GPU driver to answer".to_owned());
    };
    let mut allowed = visible.map_or_else(|| gpus.iter().map(|gpu| gpu.index).collect(), Vec::from);
    if let Some(Device::Cuda(position)) = settings.shared.device {
        allowed = allowed.get(position).copied().into_iter().collect();
    }
    // Of equals the last wins, and the lowest index should.
    let candidates = || gpus.iter().rev().filter(|gpu| allowed.contains(&gpu.index));
    let Some(best) = candidates().max_by_key(|gpu| gpu.free_bytes()) else {
        return Placement::Anywhere;
    };
    let size = |bytes| ByteSize(bytes).display().si();
    let needed = settings.shared.gpu_memory_bytes;
    let index = best.index;
    let free = size(best.free_bytes());
    let need = size(needed);
    if best.free_bytes() >= needed {
        Placement::On(
            index,
            format!("GPU {index} has the most free memory, {free}, of {need} needed"),
        )
    } else if candidates().all(|gpu| gpu.total_bytes < needed) {
        Placement::Wait(format!("no GPU has {need} at all: start it again with a lower gpu.memory"))
    } else {
        Placement::Wait(format!(
            "waiting for {need} of GPU memory (gpu.memory). GPU {index} has the most, {free}; \
             our jobs hold {} there and other people's {}",
            size(best.ours_bytes),
            size(best.others_bytes())
        ))
    }
}

#[cfg(test)]
mod tests {
    use towerctl_kinds::{Kind, Layers};

    use super::*;

    const GB: u64 = 1_000_000_000;

    /// Three cards of 24 GB, with 4, 10 and 10 GB free.
    fn placed(kind: Kind, changes: &[&str], visible: Option<&[usize]>) -> Placement {
        let changes: Vec<_> = changes.iter().map(|change| change.parse().unwrap()).collect();
        let settings = Layers::preset("full").unwrap().with(&changes).job(kind).unwrap();
        let card = |(index, used): (usize, u64)| GpuView {
            index,
            total_bytes: 24 * GB,
            used_bytes: used * GB,
            ours_bytes: 6 * GB,
            ..GpuView::default()
        };
        let gpus: Vec<_> = [20, 14, 14].into_iter().enumerate().map(card).collect();
        place(&settings, visible, Some(&gpus))
    }

    #[test]
    fn a_job_gets_the_emptiest_card_that_the_user_allows() {
        assert!(matches!(placed(Kind::Ppo, &[], None), Placement::On(1, _)));
        assert!(matches!(placed(Kind::Ppo, &[], Some(&[0, 2])), Placement::On(2, _)));
        assert!(matches!(placed(Kind::Ppo, &["device=cuda:0"], Some(&[2])), Placement::On(2, _)));
        assert!(matches!(placed(Kind::Exec, &["gpu.memory=1GB"], None), Placement::On(1, _)));
    }

    #[test]
    fn a_job_that_does_not_fit_says_who_holds_the_memory() {
        let Placement::Wait(reason) = placed(Kind::Ppo, &["device=cuda:0"], None) else { panic!() };
        for figure in ["for 8.0 GB", "the most, 4.0 GB", "hold 6.0 GB", "people's 14.0 GB"] {
            assert!(reason.contains(figure), "{reason}");
        }
        let Placement::Wait(reason) = placed(Kind::Ppo, &["gpu.memory=30GB"], None) else {
            panic!()
        };
        assert!(reason.contains("lower gpu.memory"), "{reason}");
    }

    #[test]
    fn work_without_a_gpu_never_waits_for_one() {
        assert_eq!(placed(Kind::Demos, &[], None), Placement::Anywhere);
        assert_eq!(placed(Kind::Exec, &[], None), Placement::Anywhere);
        assert_eq!(placed(Kind::Ppo, &["device=cpu"], None), Placement::Anywhere);
        assert_eq!(placed(Kind::Ppo, &[], Some(&[])), Placement::Anywhere);
    }
}
