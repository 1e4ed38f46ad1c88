//! Choosing the GPUs for a job, or saying why it must wait.

use std::cmp::Reverse;

use bytesize::ByteSize;
use towerctl_kinds::Settings;
use towerctl_run::settings::Device;

use crate::GpuView;

#[derive(Debug, PartialEq)]
pub enum Placement {
    /// It needs no GPU, or there is none to choose, or Slurm chooses.
    Anywhere,
    /// The cards' indices, and a sentence that says why.
    On(Vec<usize>, String),
    Wait(String),
    /// This machine has too few cards.
    Never(String),
}

/// What a job needs of each of its cards.
#[derive(Clone, Copy)]
pub enum Memory {
    Bytes(u64),
    WholeCard,
}

pub fn memory_for(settings: &Settings) -> Memory {
    match (settings.shared.gpu_memory_bytes, settings.gpu_count()) {
        (0, Some(_)) => Memory::WholeCard,
        (bytes, _) => Memory::Bytes(bytes),
    }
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
    let mut candidates: Vec<_> = gpus.iter().filter(|gpu| allowed.contains(&gpu.index)).collect();
    candidates.sort_by_key(|gpu| Reverse(gpu.free_bytes()));
    match settings.gpu_count() {
        None if candidates.is_empty() => Placement::Anywhere,
        Some(count) if count > candidates.len() => Placement::Never(format!(
            "gpu.count is {count}, and the job can use {} of this machine's cards",
            candidates.len()
        )),
        count => choose(&candidates, count.unwrap_or(1), memory_for(settings)),
    }
}

/// `candidates` are at least `count`, the emptiest first.
fn choose(candidates: &[&GpuView], count: usize, memory: Memory) -> Placement {
    let size = |bytes| ByteSize(bytes).display().si();
    let fits = |gpu: &&&GpuView| match memory {
        Memory::Bytes(needed) => gpu.free_bytes() >= needed,
        // A desktop or an idle context leaves a card as good as empty.
        Memory::WholeCard => gpu.ours_bytes == 0 && gpu.used_bytes <= gpu.total_bytes / 10,
    };
    let mut cards: Vec<_> =
        candidates.iter().filter(fits).take(count).map(|gpu| gpu.index).collect();
    cards.sort_unstable();
    let listed = Vec::from_iter(cards.iter().map(ToString::to_string)).join(", ");
    // The one that is the last to fit, or the first not to.
    let marginal = candidates[cards.len().min(count - 1)];
    let free = size(marginal.free_bytes());
    match memory {
        Memory::WholeCard if cards.len() == count => {
            Placement::On(cards, format!("it has GPU {listed} to itself"))
        }
        Memory::WholeCard => Placement::Wait(format!(
            "waiting for {count} free GPUs (gpu.count), and {} are. With gpu.memory it would share cards",
            cards.len()
        )),
        Memory::Bytes(needed) if cards.len() == count => Placement::On(
            cards,
            format!("GPU {listed} has the most free memory, {free}, of {} needed", size(needed)),
        ),
        Memory::Bytes(needed) if candidates.iter().all(|gpu| gpu.total_bytes < needed) => {
            Placement::Wait(format!(
                "no GPU has {} at all: start it again with a lower gpu.memory",
                size(needed)
            ))
        }
        Memory::Bytes(needed) => Placement::Wait(format!(
            "waiting for {} of GPU memory (gpu.memory){}. GPU {} has the {}most, {free}; \
             our jobs hold {} there and other people's {}",
            size(needed),
            if count > 1 { format!(" on each of {count} cards") } else { String::new() },
            marginal.index,
            if cards.is_empty() { "" } else { "next " },
            size(marginal.ours_bytes),
            size(marginal.others_bytes())
        )),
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

    fn cards(placement: Placement) -> Vec<usize> {
        let Placement::On(cards, _) = placement else { panic!("{placement:?}") };
        cards
    }

    #[test]
    fn a_job_gets_the_emptiest_cards_that_the_user_allows() {
        assert_eq!(cards(placed(Kind::Ppo, &[], None)), [1]);
        assert_eq!(cards(placed(Kind::Ppo, &[], Some(&[0, 2]))), [2]);
        assert_eq!(cards(placed(Kind::Ppo, &["device=cuda:0"], Some(&[2]))), [2]);
        assert_eq!(cards(placed(Kind::Exec, &["gpu.memory=1GB"], None)), [1]);
        assert_eq!(cards(placed(Kind::Exec, &["gpu.memory=5GB", "gpu.count=2"], None)), [1, 2]);
    }

    #[test]
    fn a_job_waits_until_it_can_have_all_its_cards() {
        for (changes, expected) in [
            (
                &["gpu.count=3", "gpu.memory=5GB"][..],
                "on each of 3 cards. GPU 0 has the next most, 4.0 GB",
            ),
            (&["gpu.count=2"], "2 free GPUs (gpu.count), and 0 are"),
        ] {
            let placement = placed(Kind::Exec, changes, None);
            assert!(
                matches!(&placement, Placement::Wait(it) if it.contains(expected)),
                "{placement:?}"
            );
        }
        assert!(matches!(placed(Kind::Exec, &["gpu.count=3"], Some(&[0, 1])), Placement::Never(_)));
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
