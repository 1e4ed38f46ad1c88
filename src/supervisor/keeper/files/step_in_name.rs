//! The step that the name of a program's checkpoint gives.

use std::path::Path;

/// The step that a checkpoint's name gives, in the part of it that `pattern` leaves open.
pub fn step_in(path: &Path, pattern: &str) -> Option<u64> {
    let text = path.to_str()?;
    let fixed = pattern.find(['*', '?', '['])?;
    let fixed_end = pattern.len() - pattern.rfind(['*', '?', ']'])? - 1;
    let name_start = text.rfind('/')? + 1;
    let name = text[name_start..].to_lowercase();
    let number = |digits: &str| digits.parse().ok();
    let is_digit = |c: char| c.is_ascii_digit();
    if let Some((before, after)) = name.rsplit_once("step").or_else(|| name.rsplit_once("iter")) {
        let after = after.trim_start_matches(['s', '=', '_', '-']);
        let before = before.trim_end_matches(['_', '-']);
        let following = after.split(|c| !is_digit(c)).next().and_then(number);
        return following.or_else(|| before.rsplit(|c| !is_digit(c)).next().and_then(number));
    }
    let open = text.get(fixed.max(name_start)..text.len().checked_sub(fixed_end)?)?;
    let open =
        open.rsplit_once('.').filter(|(_, it)| !it.starts_with(is_digit)).map_or(open, |it| it.0);
    let last = open.rsplit(['-', '_']).next().filter(|_| !name.contains("epoch"))?;
    number(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_step_unless_it_gives_something_else() {
        for (name, pattern, expected) in [
            ("epoch=2-step=300.ckpt", "*.ckpt", Some(300)),
            ("rl_model_1000_steps.zip", "*.zip", Some(1000)),
            ("checkpoint-500", "checkpoint-*", Some(500)),
            ("model_000250.pt", "*", Some(250)),
            ("ckpt40.pt", "ckpt*.pt", Some(40)),
            ("resnet50.pt", "*.pt", None),
            ("epoch_3.pt", "*.pt", None),
            ("best_0.93.pt", "*.pt", None),
            ("seed_3.pt", "seed_3.pt", None),
        ] {
            let path = Path::new("/runs/7").join(name);
            assert_eq!(step_in(&path, &format!("/runs/7/{pattern}")), expected, "{name}");
        }
    }
}
