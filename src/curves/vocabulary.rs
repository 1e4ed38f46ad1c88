//! What the names that programs give their numbers mean: counters, results and settings.

use serde::{Deserialize, Serialize};
use strum::Display;

/// What a program counts, the coarsest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
pub enum Counter {
    Epoch,
    Episode,
    /// It may start again with each epoch.
    Step,
    /// Over the whole run, as `global_step` is.
    #[strum(serialize = "total steps")]
    Total,
}

static COUNTERS: [(Counter, Words); 4] = [
    (Counter::Epoch, Words::new("epoch")),
    (Counter::Episode, Words::new("episode ep numepisode nepisode totalepisode")),
    (
        Counter::Step,
        Words::new(
            "step iter itr it iteration update batch trainstep trainingiteration nupdate \
         numupdate timestep",
        ),
    ),
    (
        Counter::Total,
        Words::new(
            "globalstep totaltimestep numtimestep timestepstotal totalstep envstep \
         totalenvstep totalenvinteract",
        ),
    ),
];
/// They rise or stay whatever the program learns.
static BOOKKEEPING: Words = Words::new(
    "vnum pid seed eta elapsed timeelapsed elapsedtime runtime walltime timestamp serialtimesteps \
     mem maxmem memory",
);
/// One of each makes a tally, as in `episodes_total`, `num_steps_sampled` or `time_since_restore`.
static TALLIED: [Words; 2] = [
    Words::new("steps timesteps episodes iterations time workers"),
    Words::new("total since this lifetime sampled trained healthy"),
];
/// The words of results, the most telling first.
static RESULTS: [Words; 8] = [
    Words::new("gained"),
    Words::new("floor"),
    Words::new("return returns reward rewards rew ret epret eprewmean"),
    Words::new("success"),
    Words::new(
        "accuracy acc acc1 top1 f1 auc ap map map50 precision recall iou miou dice bleu score psnr",
    ),
    Words::new("loss nll"),
    Words::new("perplexity ppl error err mse mae rmse wer"),
    Words::new("entropy kl"),
];
/// Alone, these are losses too.
static SPLITS_AS_LOSS: Words = Words::new("test val train");
static SETTINGS: Words = Words::new(
    "coef coeff weight weights scale clip threshold target factor num size every interval norm",
);
/// Beside a result's word, these make a name less than the result itself.
static SIDELINES: Words = Words::new("std var min max best len length time runtime per aux grad");
static HELD_OUT: Words =
    Words::new("val valid validation validating eval evaluation evaluating test testing dev");
static DULL: Words = Words::new("lr learning epoch fps sps time hp step steps frames");

/// Whether `word` is among the `listed`, in any case.
pub fn is_among(listed: &str, word: &str) -> bool {
    listed.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// A list that most words can be told not to be in at a glance, as every printed one is looked up.
pub struct Words {
    listed: &'static str,
    /// For each first letter, a bit for each length.
    lengths: [u32; 32],
}

impl Words {
    pub const fn new(listed: &'static str) -> Self {
        let bytes = listed.as_bytes();
        let mut lengths = [0; 32];
        let mut start = 0;
        while start < bytes.len() {
            let mut end = start;
            while end < bytes.len() && bytes[end] != b' ' {
                end += 1;
            }
            lengths[bytes[start] as usize % 32] |= 1 << ((end - start) % 32);
            start = end + 1;
        }
        Self { listed, lengths }
    }

    pub fn has(&self, word: &str) -> bool {
        let first = word.bytes().next().map_or(0, usize::from);
        self.lengths[first % 32] >> (word.len() % 32) & 1 == 1 && is_among(self.listed, word)
    }
}

/// `rollout/ep_rew_mean` and `AverageEpRet` have four and three.
fn words(name: &str) -> impl Iterator<Item = &str> + Clone {
    name.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).flat_map(|part| {
        let joined =
            |left: &u8, right: &u8| !(left.is_ascii_lowercase() && right.is_ascii_uppercase());
        part.as_bytes().chunk_by(joined).filter_map(|word| str::from_utf8(word).ok())
    })
}

fn has_word(listed: &Words, name: &str) -> bool {
    words(name).any(|word| listed.has(word))
}

/// `time/total_timesteps` gives `totaltimesteps`.
fn letters(name: &str) -> String {
    let last = name.rsplit('/').next().unwrap_or_default();
    last.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// What `name` counts, and whether it is plural. `steps` is as often a length or a setting.
pub fn counter(name: &str) -> Option<(Counter, bool)> {
    // `ms/batch` is a rate.
    if name.split_once('/').is_some_and(|(unit, _)| is_among("ms s us sec loss reward", unit)) {
        return None;
    }
    let letters = letters(name);
    let find = |word| COUNTERS.iter().find(|(_, listed)| listed.has(word)).map(|it| it.0);
    let singular = find(&letters).map(|counter| (counter, false));
    singular.or_else(|| Some((find(letters.strip_suffix('s')?)?, true)))
}

pub fn is_bookkeeping(name: &str) -> bool {
    let is_tally = || TALLIED.iter().all(|listed| has_word(listed, name)) && !is_result(name);
    BOOKKEEPING.has(&letters(name)) || is_tally()
}

/// Whether it names a time in seconds since 1970.
pub fn is_clock(name: &str) -> bool {
    is_among("walltime timestamp time", &letters(name))
}

/// Whether it is a word such as `Validation`.
pub fn is_split(word: &str) -> bool {
    HELD_OUT.has(word)
}

/// Whether it says that a number is measured on other data than that of training.
pub fn is_held_out(name: &str) -> bool {
    has_word(&HELD_OUT, name)
}

/// Whether it is the name of a result, such as a loss or a reward, and not of its setting.
pub fn is_result(name: &str) -> bool {
    let is_named = words(name).any(|word| RESULTS.iter().any(|listed| listed.has(word)));
    (is_named && !has_word(&SETTINGS, name)) || SPLITS_AS_LOSS.has(name)
}

/// How much a curve says about learning. Higher is more, and 0 is nothing.
pub fn interest(name: &str) -> usize {
    // Stable-Baselines3's monitor calls the return `r`.
    let name = if name == "r" { "return" } else { name };
    // Of two words the lesser holds, as in `reward_loss`.
    let class = RESULTS.iter().rposition(|listed| has_word(listed, name));
    let class = class.or(SPLITS_AS_LOSS.has(name).then_some(RESULTS.len() - 2));
    let Some(class) = class.filter(|_| is_result(name) && !has_word(&SIDELINES, name)) else {
        return usize::from(!has_word(&DULL, name));
    };
    // An agent is judged as it trains, and a model on data that it has not seen.
    let is_reward = has_word(&RESULTS[2], name);
    let is_usual_split = is_held_out(name) != is_reward;
    let is_of_episodes = has_word(&Words::new("ep episode episodic"), name);
    let is_of_a_part =
        name.starts_with("rank") || has_word(&Words::new("value policy actor critic"), name);
    let details = [!is_of_a_part, is_usual_split, is_of_episodes];
    details.into_iter().fold(RESULTS.len() - class, |sum, detail| 2 * sum + usize::from(detail))
}
