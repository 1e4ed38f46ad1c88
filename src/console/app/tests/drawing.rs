//! Every screen at the two main sizes, at any size, and on plainer terminals.

use proptest::{prelude::*, test_runner::RngSeed};
use ratatui::{style::Color, text::Span};

use super::{Rig, fixture::FIXTURE, text_of};
use crate::{
    feeds::Message,
    keys,
    theme::{Colours, Glyphs, Theme},
};

/// The keys that lead to each screen.
const SCREENS: [(&str, &str); 7] = [
    ("jobs", ""),
    ("pipeline", "2"),
    ("curves", "3"),
    ("curve", "k j3\nhhh"),
    ("checkpoints", "4"),
    ("logs", "5"),
    ("workers", "6"),
];

const DIALOGS: [(&str, &str); 11] = [
    ("job", "\n"),
    ("new_job", "n"),
    ("kill", "K"),
    ("phase", "2\n"),
    ("clear_rates", "3/floor\n\n"),
    ("portrait", "3v"),
    ("checkpoint", "4\n"),
    ("diff", "4d"),
    ("bad_filter", "5/flor>1\n"),
    ("events", "e"),
    ("machine", "M"),
];

fn every_scene() -> impl Iterator<Item = Rig> {
    SCREENS.into_iter().chain(DIALOGS).chain([("help", "?")]).map(|(_, keys)| {
        let mut rig = Rig::new((80, 24));
        rig.press(keys);
        rig
    })
}

#[test]
fn snapshots() {
    let large = SCREENS.map(|scene| (scene, (200, 50)));
    let small = SCREENS.into_iter().chain(DIALOGS).map(|scene| (scene, (80, 24)));
    let mut settings = insta::Settings::clone_current();
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for ((name, keys), size) in small.chain(large) {
        let screen = Rig::new(size).press(keys).screen();
        settings.bind(|| insta::assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), screen));
    }
}

#[test]
fn every_scene_draws_at_every_tiny_size() {
    for mut rig in every_scene() {
        for size in (1..=10).flat_map(|width| (1..=8).map(move |height| (width, height))) {
            rig.size = size;
            assert!(size.0 < 3 || size.1 < 3 || !rig.screen().trim().is_empty(), "{size:?}");
            rig.draw();
        }
    }
}

#[test]
fn plain_terminals_get_only_ascii_and_no_colour() {
    for rig in every_scene() {
        let mut buffer = rig.draw();
        Theme { colours: Colours::None, glyphs: Glyphs::Ascii }.adapt(&mut buffer);
        assert!(text_of(&buffer).is_ascii(), "{}", text_of(&buffer));
        assert!(
            buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
        );

        let mut buffer = rig.draw();
        Theme { colours: Colours::Sixteen, glyphs: Glyphs::Unicode }.adapt(&mut buffer);
        let mut colours = buffer.content.iter().flat_map(|cell| [cell.fg, cell.bg]);
        assert!(!colours.any(|colour| matches!(colour, Color::Rgb(..) | Color::Indexed(_))));
    }
}

#[test]
fn wide_characters_and_long_names_keep_columns_aligned() {
    let mut overview = FIXTURE.overview.clone();
    overview.jobs[0].name = "塔".repeat(40).parse().unwrap();
    overview.jobs[1].name = "x".repeat(60).parse().unwrap();
    for width in [80, 81, 200] {
        let mut rig = Rig::unconnected((width, 24));
        rig.app.receive(Message::Overview(overview.clone().into()));
        let screen = rig.screen();
        let column = |(row, word): (&str, &str)| Span::raw(row.split_once(word).unwrap().0).width();
        let words = ["STATE", "done", "done", "paused", "running"];
        let columns: Vec<_> = screen.lines().skip(1).zip(words).map(column).collect();
        assert_eq!(columns, [columns[0]; 5], "{screen}");
    }
}

fn any_key() -> impl Strategy<Value = char> {
    let names =
        keys::TABLE.iter().flat_map(|(_, bindings)| *bindings).flat_map(|key| key.keys.split(' '));
    let characters = names.filter_map(|name| name.parse().ok()).chain("\n\n\n\t \x1b\x1b".chars());
    prop::sample::select(characters.collect::<Vec<char>>())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_screen_draws_at_any_size(size in (1..=250_u16, 1..=70_u16)) {
        for (_, keys) in SCREENS {
            let mut rig = Rig::new((1, 1));
            rig.press(keys).size = size;
            rig.settle();
            prop_assert!(size.1 < 2 || !rig.screen().trim().is_empty());
        }
    }

    #[test]
    fn any_keys_leave_a_way_back_to_the_jobs(
        size in (1..=120_u16, 1..=30_u16),
        screen in prop::sample::select(&SCREENS[..]),
        keys in prop::collection::vec(any_key(), 25),
    ) {
        let mut rig = Rig::new(size);
        rig.press(screen.1).press(&String::from_iter(keys)).press("\x1b1\x1b").size = (80, 24);
        rig.shows("[1 Jobs]").shows("STATE");
    }
}

#[test]
fn a_live_frame_without_names_or_size_still_shows() {
    let mut rig = Rig::new((80, 24));
    let (job, worker) = rig.press("6").app.queries().frames.unwrap();
    let mut old = serde_json::to_value(super::fixture::live_frame(worker)).unwrap();
    old.as_object_mut().unwrap().retain(|key, _| key != "size" && !key.ends_with("_names"));
    rig.app.receive(crate::feeds::Message::Frame(job, serde_json::from_value(old).unwrap()));
    rig.shows("▀▀▀▀").shows("6   60%").hides("forward");
}
