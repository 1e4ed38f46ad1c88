//! The one table of keys. It drives input, the footer, the help and the reference in the docs.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use strum::{Display, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum Screen {
    Jobs,
    Pipeline,
    Curves,
    Checkpoints,
    Logs,
    Workers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    First,
    Last,
}

impl Motion {
    /// The index that this leads to from `index`, in a list that shows `page` items at a time.
    pub fn within(self, index: usize, length: usize, page: usize) -> usize {
        let moved = match self {
            Self::Up => index.saturating_sub(1),
            Self::Down => index + 1,
            Self::PageUp => index.saturating_sub(page.max(1)),
            Self::PageDown => index + page.max(1),
            Self::First => 0,
            Self::Last => length,
            Self::Left | Self::Right => index,
        };
        moved.min(length.saturating_sub(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Go(Screen),
    Move(Motion),
    Enter,
    Back,
    NextPane,
    NextJob,
    PreviousJob,
    Filter,
    Mark,
    MarkAll,
    New,
    Events,
    Machine,
    Help,
    Redraw,
    Quit,
    Pause,
    Resume,
    Park,
    Step,
    Save,
    Adjust,
    Stop,
    Finish,
    Extend,
    Kill,
    Archive,
    ShowArchived,
    ShowAllJobs,
    Delete,
    RunAll,
    ZoomIn,
    ZoomOut,
    ZoomReset,
    Axis,
    LogScale,
    Smooth,
    Band,
    Against,
    Ungroup,
    Diff,
    Evaluate,
    Watch,
    Fork,
    Tag,
    Untag,
    Pin,
    Verify,
    Export,
    Find,
    FindOlder,
    FindNewer,
    RestartWorker,
    /// Hand the terminal to `towerctl` with these arguments, and come back when it ends.
    Run(&'static [&'static str]),
}

/// Where a key works. A screen's own keys come before the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Scope {
    #[strum(to_string = "{0}")]
    On(Screen),
    #[strum(to_string = "The selected job")]
    Job,
    Everywhere,
}

#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// Names as [`name_of`] gives them, with spaces between.
    pub keys: &'static str,
    pub action: Action,
    /// Its word in the footer. Keys without one are only in the help.
    pub label: &'static str,
    pub help: &'static str,
}

const fn key(
    keys: &'static str,
    action: Action,
    label: &'static str,
    help: &'static str,
) -> Binding {
    Binding { keys, action, label, help }
}

#[rustfmt::skip]
pub const TABLE: &[(Scope, &[Binding])] = {
    use {self::Motion::*, Action::*, Scope::*, Screen::*};
    &[
        (On(Jobs), &[
            key("Enter", Enter, "open", "Show everything about the job, or open or close a group"),
            key("n", New, "new", "Start a job of any kind"),
            key("/", Filter, "filter", "Filter by name, kind or state"),
            key("Space", Mark, "mark", "Mark the job, to overlay its curves or to act on several"),
            key("*", MarkAll, "", "Mark every job that the filter lets through, or none"),
            key("a", Archive, "archive", "Archive the job, or bring it back"),
            key("A", ShowArchived, "", "Show or hide archived jobs"),
            key("D", Delete, "delete", "Delete the job and its files, after asking"),
        ]),
        (On(Pipeline), &[
            key("Enter", Enter, "start", "Review the phase and change its settings, then start it"),
            key("a", RunAll, "run all", "Run every phase that remains"),
            key("l Right", Move(Right), "preset", "Next preset"),
            key("h Left", Move(Left), "", "Previous preset"),
            key("R", Run(&["record"]), "record", "Play the game, and record demonstrations"),
            key("L", Run(&["label", "--terminal"]), "label", "Label frames in this terminal"),
            key("V", Run(&["label", "--terminal", "--review"]), "review", "Review earlier labels, the most disputed first"),
            key("B", Run(&["label"]), "browser", "Label frames in a browser"),
            key("v", Run(&["replay"]), "replay", "Step through the recordings"),
            key("d", Run(&["data", "check"]), "check", "Check every recording and label"),
            key("i", Run(&["data", "stats"]), "count", "Count the recordings and labels"),
            key("w", Run(&["watch"]), "watch", "Watch the pipeline's agent play"),
        ]),
        (On(Curves), &[
            key("Enter", Enter, "enlarge", "Enlarge the chart, which then has a cursor. On clear rates, list the floor's failures"),
            key("+ =", ZoomIn, "zoom", "Zoom in on the cursor, or on the newest values"),
            key("-", ZoomOut, "out", "Zoom out"),
            key("0", ZoomReset, "", "Show the whole run"),
            key("x", Axis, "axis", "Draw against frames, updates or time"),
            key("v", Against, "versus", "Draw the other metrics against this one, or stop that"),
            key("u", Ungroup, "group", "Draw a job of a sweep alone, or with its group"),
            key("y", LogScale, "log", "Logarithmic scale on or off"),
            key("m", Smooth, "smooth", "Smoothing: light, medium, heavy or off"),
            key("b", Band, "band", "Hide the min/max band and fit the line, or show it"),
            key("Space", Mark, "overlay", "Mark the job, to keep its curves beside the others'"),
            key("/", Filter, "filter", "Filter metrics by name"),
        ]),
        (On(Checkpoints), &[
            key("Enter", Enter, "inspect", "Show its lineage, tensors and settings"),
            key("Space", Mark, "mark", "Mark it as the one to compare with"),
            key("d", Diff, "diff", "Compare it with the marked one, or else with its parent"),
            key("E", Evaluate, "eval", "Evaluate it"),
            key("w", Watch, "watch", "Watch it play"),
            key("f", Fork, "fork", "Start a job from it, with changed settings"),
            key("t", Tag, "tag", "Tag it, for instance as the prior"),
            key("T", Untag, "", "Remove one of its tags"),
            key("i", Pin, "pin", "Pin it, so that it is never pruned, or unpin it"),
            key("v", Verify, "verify", "Check its files against their hashes"),
            key("x", Export, "export", "Export its weights to a file"),
            key("D", Delete, "delete", "Delete it, after asking"),
            key("A", ShowAllJobs, "", "Show every job's checkpoints, or only the selected job's"),
            key("/", Filter, "filter", "Search every job's by job, id or tag"),
        ]),
        (On(Logs), &[
            key("Enter", Enter, "open", "Replay the episode, or show the whole line"),
            key("l Right", Move(Right), "next log", "Next of episodes, output and events"),
            key("h Left", Move(Left), "", "Previous of them"),
            key("/", Filter, "filter", "Keep only some lines, as in floor>=10"),
            key("f", Find, "find", "Find text, from the newest line back"),
            key("n", FindOlder, "older", "Go to the match before"),
            key("N", FindNewer, "newer", "Go to the match after"),
            key("G End", Move(Last), "follow", "Follow new lines"),
        ]),
        (On(Workers), &[
            key("R", RestartWorker, "restart", "Restart the worker, after asking"),
        ]),
        (Job, &[
            key("p", Pause, "pause", "Pause: hold at the next step and keep the GPU memory"),
            key("r", Resume, "resume", "Resume"),
            key("F", Finish, "finish", "End it early as done, with its best result, after asking"),
            key("P", Park, "park", "Park: save, exit and free the GPU"),
            key(".", Step, "step", "Finish one more update, then hold"),
            key("s", Save, "save", "Save a checkpoint"),
            key("X", Stop, "stop", "Save and end it, after asking"),
            key("c", Adjust, "change", "Change its stop rule, learning rate or a loss weight"),
            key("C", Extend, "extend", "Train a finished job on"),
            key("K", Kill, "", "End its processes at once, after asking"),
        ]),
        (Everywhere, &[
            key("1", Go(Jobs), "", "Jobs"),
            key("2", Go(Pipeline), "", "Pipeline"),
            key("3", Go(Curves), "", "Curves"),
            key("4", Go(Checkpoints), "", "Checkpoints"),
            key("5", Go(Logs), "", "Logs"),
            key("6", Go(Workers), "", "Workers"),
            key("k Up", Move(Up), "", "Up"),
            key("j Down", Move(Down), "", "Down"),
            key("h Left", Move(Left), "", "Left"),
            key("l Right", Move(Right), "", "Right"),
            key("PageUp Ctrl-U", Move(PageUp), "", "A page up"),
            key("PageDown Ctrl-D", Move(PageDown), "", "A page down"),
            key("g Home", Move(First), "", "To the start"),
            key("G End", Move(Last), "", "To the end"),
            key("]", NextJob, "next job", "Select the next job"),
            key("[", PreviousJob, "", "Select the previous job"),
            key("Tab", NextPane, "", "Next pane"),
            key("Esc", Back, "", "Close, clear the filter, or go back to Jobs"),
            key("n", New, "", "Start a job of any kind"),
            key("e", Events, "events", "Every job's events since you last looked"),
            key("M", Machine, "machine", "GPUs, processor, memory and disk"),
            key("Ctrl-L", Redraw, "", "Draw the screen again"),
            key("?", Help, "help", "These keys"),
            key("q Ctrl-C", Quit, "detach", "Leave the console. Jobs go on"),
        ]),
    ]
};

pub fn bindings(scope: Scope) -> &'static [Binding] {
    TABLE.iter().find(|(found, _)| *found == scope).map_or(&[], |(_, bindings)| bindings)
}

pub fn controls_job(action: Action) -> bool {
    bindings(Scope::Job).iter().any(|binding| binding.action == action)
}

pub fn scopes(pane: Screen) -> [Scope; 3] {
    [Scope::On(pane), Scope::Job, Scope::Everywhere]
}

pub fn action_for(key: KeyEvent, scopes: &[Scope]) -> Option<Action> {
    let name = name_of(key)?;
    let mut candidates = scopes.iter().flat_map(|&scope| bindings(scope));
    candidates
        .find(|binding| binding.keys.split(' ').any(|key| key == name))
        .map(|found| found.action)
}

fn name_of(key: KeyEvent) -> Option<String> {
    Some(match key.code {
        _ if key.modifiers.contains(KeyModifiers::ALT) => return None,
        KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            format!("Ctrl-{}", letter.to_ascii_uppercase())
        }
        KeyCode::Char(' ') => "Space".to_owned(),
        KeyCode::Char(character) => character.to_string(),
        named => format!("{named:?}"),
    })
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;
    use crate::format::joined;

    #[test]
    fn the_manual_lists_exactly_these_keys() {
        let mut reference = String::from("## Keys\n");
        for (scope, bindings) in TABLE {
            write!(reference, "\n### {scope}\n\n| Key | Does |\n|---|---|\n").unwrap();
            for binding in *bindings {
                let keys = joined(binding.keys.split(' ').map(|key| format!("`{key}`")), " ");
                writeln!(reference, "| {keys} | {} |", binding.help).unwrap();
            }
        }
        let manual = include_str!("../../docs/console.md");
        assert!(manual.ends_with(&reference), "docs/console.md must end with:\n{reference}");
    }

    #[test]
    fn no_screen_hides_a_key_of_job_control_or_binds_one_twice() {
        for &(scope, own) in TABLE {
            let others = if scope == Scope::Job { &[] } else { bindings(Scope::Job) };
            let keys: Vec<_> =
                own.iter().chain(others).flat_map(|key| key.keys.split(' ')).collect();
            let distinct: std::collections::BTreeSet<_> = keys.iter().collect();
            assert_eq!(distinct.len(), keys.len(), "{scope}: {keys:?}");
        }
    }
}
