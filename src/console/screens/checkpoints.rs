//! The catalog of checkpoints, and what can be done with one.

use ratatui::prelude::*;
use towerctl_kinds::ModelRole;
use towerctl_run::{CheckpointRef, JobName, Role, checkpoint::Evaluation};
use towerctl_supervisor::CheckpointView;

use super::{Pane, Placement, Reaction, cell, filter_note};
use crate::{
    dialogs::{Confirm, Form, Prompt},
    feeds::{Operation, Queries},
    format,
    keys::Action,
    log::Filter,
    store::Store,
    theme,
    widgets::{Column, Scroll, Table, placeholder, rule},
};

const COLUMNS: [Column; 10] = [
    Column::text("JOB", 1),
    Column::number("STEP", 0),
    Column::text("ID", 7),
    Column::number("AGE", 5),
    Column::number("SIZE", 6),
    Column::text("SCORE", 4),
    Column::text("EVALUATION", 3).cut_to(44),
    Column::text("RESUME", 9),
    Column::text("TAGS", 2),
    Column::text("NEEDED BY", 8),
];

#[derive(Default)]
pub struct CheckpointsPane {
    /// Until the user moves, the cursor is on the selected job's newest.
    selected: Option<CheckpointRef>,
    /// The job that was selected when the user moved.
    selected_under: Option<JobName>,
    shows_all_jobs: bool,
    marked: Option<CheckpointRef>,
    filter: Filter,
    scroll: Scroll,
    /// As a pane of the Jobs screen, it lists only the selected job's.
    is_alone: std::cell::Cell<bool>,
}

impl CheckpointsPane {
    /// The listed checkpoints, and the index of the one under the cursor.
    fn listed<'a>(&self, store: &'a Store) -> (Vec<&'a CheckpointView>, usize) {
        let of_selected =
            |view: &CheckpointView| Some(&view.reference.job) == store.selected.as_ref();
        let matches = |view: &CheckpointView| {
            let text = || format!("{} {}", view.reference, labels(view));
            self.filter.is_empty() || self.filter.accepts_text(&text())
        };
        let is_wanted = |view: &CheckpointView| {
            self.lists_all_jobs()
                || of_selected(view)
                || (self.is_alone.get() && !view.tags.is_empty())
        };
        let mut listed: Vec<_> = (store.checkpoints.iter())
            .filter(|view| view.kind.saves_models() && is_wanted(view) && matches(view))
            .collect();
        listed.sort_by_key(|view| view.tags.is_empty());
        let kept = self.selected.as_ref().filter(|_| self.selected_under == store.selected);
        // The one before, if the kept one has been removed.
        let distance = |view: &CheckpointView| {
            let step = view.reference.step;
            let aim = kept.map_or(u64::MAX, |kept| kept.step);
            (Some(&view.reference) != kept, step > aim, step.abs_diff(aim))
        };
        let has_place = |view: &CheckpointView| Some(&view.reference) == kept || of_selected(view);
        let places = (0..listed.len()).filter(|&index| has_place(listed[index]));
        let index = places.min_by_key(|&index| distance(listed[index]));
        (listed, index.unwrap_or(0))
    }

    fn lists_all_jobs(&self) -> bool {
        self.is_alone.get() && (self.shows_all_jobs || !self.filter.is_empty())
    }

    fn diff(&self, view: &CheckpointView, store: &Store) -> Reaction {
        let is_kept = |parent: &&CheckpointRef| {
            store.checkpoints.iter().any(|kept| kept.reference.id == parent.id)
        };
        let parent = [Role::Previous, Role::From, Role::Prior]
            .iter()
            .find_map(|role| view.parents.get(role).filter(is_kept));
        match self.marked.as_ref().filter(|&marked| *marked != view.reference).or(parent) {
            Some(first) => Operation::Diff(first.clone(), view.reference.clone()).into(),
            None => Reaction::Error(
                "None of its parents is kept. Mark another checkpoint with Space first.".into(),
            ),
        }
    }
}

impl Pane for CheckpointsPane {
    fn act(&mut self, action: Action, store: &mut Store) -> Option<Reaction> {
        match action {
            Action::Filter => return Some(Prompt::filter(&self.filter, "job, id or tag").into()),
            Action::ShowAllJobs => {
                self.shows_all_jobs ^= true;
                return Some(Reaction::None);
            }
            Action::Back if !self.filter.is_empty() => {
                self.filter = Filter::default();
                return Some(Reaction::None);
            }
            _ => {}
        }
        let (listed, mut index) = self.listed(store);
        if let Action::Move(motion) = action {
            index = motion.within(index, listed.len(), self.scroll.page());
        }
        let Some(&view) = listed.get(index) else {
            // These two would otherwise reach the job.
            return matches!(action, Action::Mark | Action::Delete).then_some(Reaction::None);
        };
        let it = view.reference.clone();
        let reaction = match action {
            Action::Move(_) => Reaction::None,
            Action::Mark => {
                self.marked = Some(it.clone()).filter(|it| self.marked.as_ref() != Some(it));
                Reaction::None
            }
            Action::Enter => Operation::Inspect(it.clone()).into(),
            Action::Diff => self.diff(view, store),
            Action::Evaluate => Reaction::open(Form::evaluate(view, store)),
            Action::Watch => Reaction::run(&["watch", it.id.as_str()]),
            Action::Fork => Operation::PrepareFork(it.clone()).into(),
            Action::Tag => {
                let usual = view.model.map(|model| {
                    if model.role == ModelRole::Policy { "prior" } else { "classifier" }
                });
                Prompt::operation(format!("Tag {it} as"), usual.unwrap_or_default(), {
                    let it = it.clone();
                    move |tag| Operation::Tag(it.clone(), tag)
                })
                .into()
            }
            Action::Untag => match view.tags.first() {
                Some(tag) => {
                    Prompt::operation("Remove the tag".into(), tag, Operation::Untag).into()
                }
                None => Reaction::Error(format!("{it} has no tag.")),
            },
            Action::Pin if view.pinned => Operation::Unpin(it.clone()).into(),
            Action::Pin => Operation::Pin(it.clone()).into(),
            Action::Verify => Operation::Verify(it.clone()).into(),
            Action::Export => {
                let file = format!("{}-{}.safetensors", it.job, it.step);
                let it = it.clone();
                Prompt::operation("Export to".into(), &file, move |file| {
                    Operation::Export(it.clone(), file)
                })
                .into()
            }
            Action::Delete if !view.tags.is_empty() => {
                Reaction::Error(format!("{it} is tagged, so it stays. T removes a tag."))
            }
            Action::Delete if view.pinned => {
                Reaction::Error(format!("{it} is pinned, so it stays. i unpins it."))
            }
            Action::Delete => {
                let size = format::bytes(view.bytes);
                let loss = format!("Its {size} of weights and state are gone for good.");
                Confirm::new(
                    format!("Delete checkpoint {it}?"),
                    loss,
                    Operation::Remove(it.clone()),
                )
                .into()
            }
            _ => return None,
        };
        // Otherwise the list would change under the cursor.
        if self.lists_all_jobs() {
            store.selected = Some(it.job.clone());
        }
        self.selected_under = store.selected.clone();
        self.selected = Some(it);
        Some(reaction)
    }

    fn accept(&mut self, _: Action, text: &str, _: &mut Store) -> Result<(), String> {
        self.filter = Filter::parse(text, &[])?;
        Ok(())
    }

    fn add_queries(&self, _: &Store, queries: &mut Queries) {
        queries.checkpoints = true;
    }

    fn draw(&self, store: &Store, place: Placement, buffer: &mut Buffer) {
        self.is_alone.set(place.alone);
        let (listed, selected) = self.listed(store);
        let name = match () {
            () if self.lists_all_jobs() => "every job's checkpoints",
            () if place.alone => "tagged checkpoints, then its own",
            () => "checkpoints",
        };
        let mut title = place.title(name.into(), store);
        title.extend(filter_note(&self.filter));
        let bytes = format::bytes(listed.iter().map(|view| view.bytes).sum());
        let note = format!("{} of {}, {bytes} in all", selected + 1, listed.len());
        let body = rule(title, cell((!listed.is_empty()).then_some(note)), place.area, buffer);
        if listed.is_empty() {
            let text = match self.filter.is_empty() {
                true => {
                    "This job has saved no model yet. s saves one now, and A shows every job's."
                }
                false => "No checkpoint matches the filter. Esc clears it.",
            };
            return placeholder(text, body, buffer);
        }
        let range = self.scroll.show(selected, listed.len(), body.height.saturating_sub(1));
        let shown = &listed[range.clone()];
        let is_marked = |view: &&CheckpointView| Some(&view.reference) == self.marked.as_ref();
        Table {
            columns: COLUMNS,
            rows: shown.iter().map(|view| row(view, place, store)).collect(),
            selected: place.focused.then(|| selected - range.start),
            marked: Vec::from_iter(shown.iter().position(is_marked)),
            focused: place.focused,
        }
        .render(body, buffer);
    }
}

/// Its tags, and whether it is pinned or its job's best.
fn labels(view: &CheckpointView) -> Line<'static> {
    let tags = view.tags.iter().map(|tag| Span::styled(tag.clone(), theme::KEY));
    let flags = [
        (view.best && view.score.is_some(), "best", theme::GOOD),
        (view.pinned, "pinned", theme::WARNING),
    ];
    let flags = flags.into_iter().filter(|(is_set, ..)| *is_set);
    let flags = flags.map(|(_, word, style)| Span::styled(word, style));
    let file = view.external.as_ref().and_then(|path| path.file_name());
    let file = file.map(|name| Span::styled(name.to_string_lossy().into_owned(), theme::DIM));
    tags.chain(flags).chain(file).flat_map(|label| [" ".into(), label]).skip(1).collect()
}

fn row(view: &CheckpointView, place: Placement, store: &Store) -> [Line<'static>; COLUMNS.len()] {
    let CheckpointView { reference, score, .. } = view;
    [
        cell(place.alone.then_some(&reference.job)),
        reference.step.to_string().into(),
        Line::styled(reference.id.short().to_owned(), theme::DIM),
        store.age(view.created).into(),
        format::bytes(view.bytes).into(),
        cell(
            score.as_ref().map(|score| format!("{} {}", score.metric, format::number(score.value))),
        ),
        cell(view.evaluations.last().map(Evaluation::brief)),
        if view.can_resume { "yes" } else { "no" }.into(),
        labels(view),
        format::joined(&view.dependants, ", ").into(),
    ]
}
