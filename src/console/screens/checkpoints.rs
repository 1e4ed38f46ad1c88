//! The catalog of checkpoints, and what can be done with one.

use ratatui::{
    buffer::Buffer,
    text::{Line, Span},
    widgets::Widget,
};
use towerctl_run::{CheckpointRef, Role, checkpoint::ModelRole};
use towerctl_supervisor::CheckpointView;

use super::{Pane, Place, Reaction, cell, filter_note};
use crate::{
    dialogs::{Confirm, Form, Prompt},
    feeds::{Order, Wants},
    format,
    keys::Action,
    log::Filter,
    theme,
    widgets::{Column, Scroll, Table, placeholder, rule},
    world::World,
};

const COLUMNS: [Column; 9] = [
    Column::text("JOB", 1),
    Column::number("STEP", 0),
    Column::text("ID", 7),
    Column::number("AGE", 3),
    Column::number("SIZE", 6),
    Column::text("SCORE", 2),
    Column::text("RESUME", 5),
    Column::text("TAGS", 4),
    Column::text("NEEDED BY", 8),
];

#[derive(Default)]
pub struct Checkpoints {
    /// Until the user moves, the cursor is on the selected job's newest.
    selected: Option<CheckpointRef>,
    marked: Option<CheckpointRef>,
    filter: Filter,
    scroll: Scroll,
    /// As a pane of the Jobs screen, it lists only the selected job's.
    all_jobs: std::cell::Cell<bool>,
}

impl Checkpoints {
    /// The listed checkpoints, and the index of the one under the cursor.
    fn listed<'a>(&self, world: &'a World) -> (Vec<&'a CheckpointView>, usize) {
        let of_selected =
            |view: &CheckpointView| Some(&view.reference.job) == world.selected.as_ref();
        let matches = |view: &CheckpointView| {
            let text = || format!("{} {}", view.reference, labels(view));
            self.filter.is_empty() || self.filter.accepts_text(&text())
        };
        let listed: Vec<_> = (world.checkpoints.iter())
            .filter(|view| (self.all_jobs.get() || of_selected(view)) && matches(view))
            .collect();
        let kept = self.selected.as_ref().filter(|kept| Some(&kept.job) == world.selected.as_ref());
        let at_or_before = |view: &&CheckpointView| {
            of_selected(view) && kept.is_none_or(|kept| view.reference.step <= kept.step)
        };
        let index = (listed.iter().position(|view| Some(&view.reference) == kept))
            .or_else(|| listed.iter().position(at_or_before))
            .or_else(|| listed.iter().rposition(|view| of_selected(view)));
        (listed, index.unwrap_or(0))
    }

    fn diff(&self, view: &CheckpointView, world: &World) -> Reaction {
        let is_kept = |parent: &&CheckpointRef| {
            world.checkpoints.iter().any(|kept| kept.reference.id == parent.id)
        };
        let parent = [Role::Previous, Role::From, Role::Prior]
            .iter()
            .find_map(|role| view.parents.get(role).filter(is_kept));
        match self.marked.as_ref().filter(|&marked| *marked != view.reference).or(parent) {
            Some(first) => Order::Diff(first.clone(), view.reference.clone()).into(),
            None => Reaction::Complain(
                "None of its parents is kept. Mark another checkpoint with Space first.".into(),
            ),
        }
    }
}

impl Pane for Checkpoints {
    fn act(&mut self, action: Action, world: &mut World) -> Option<Reaction> {
        match action {
            Action::Filter => return Some(Prompt::filter(&self.filter, "job, id or tag").into()),
            Action::Back if !self.filter.is_empty() => {
                self.filter = Filter::default();
                return Some(Reaction::None);
            }
            _ => {}
        }
        let (listed, mut index) = self.listed(world);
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
            Action::Enter => Order::Inspect(it.clone()).into(),
            Action::Diff => self.diff(view, world),
            Action::Evaluate => Reaction::open(Form::evaluate(view, world)),
            Action::Watch => Reaction::run(&["watch", it.id.as_str()]),
            Action::Fork => Order::PrepareFork(it.clone()).into(),
            Action::Tag => {
                let usual = view.model.map(|model| {
                    if model.role == ModelRole::Policy { "prior" } else { "classifier" }
                });
                Prompt::order(format!("Tag {it} as"), usual.unwrap_or_default(), {
                    let it = it.clone();
                    move |tag| Order::Tag(it.clone(), tag)
                })
                .into()
            }
            Action::Untag => match view.tags.first() {
                Some(tag) => Prompt::order("Remove the tag".into(), tag, Order::Untag).into(),
                None => Reaction::Complain(format!("{it} has no tag.")),
            },
            Action::Pin if view.pinned => Order::Unpin(it.clone()).into(),
            Action::Pin => Order::Pin(it.clone()).into(),
            Action::Verify => Order::Verify(it.clone()).into(),
            Action::Export => {
                let (file, it) = (format!("{}-{}.safetensors", it.job, it.step), it.clone());
                Prompt::order("Export to".into(), &file, move |file| {
                    Order::Export(it.clone(), file)
                })
                .into()
            }
            Action::Delete if !view.tags.is_empty() => {
                Reaction::Complain(format!("{it} is tagged, so it stays. T removes a tag."))
            }
            Action::Delete if view.pinned => {
                Reaction::Complain(format!("{it} is pinned, so it stays. i unpins it."))
            }
            Action::Delete => {
                let loss = format!(
                    "Its {} of weights and state are gone for good.",
                    format::bytes(view.bytes)
                );
                Confirm::new(format!("Delete checkpoint {it}?"), loss, Order::Remove(it.clone()))
                    .into()
            }
            _ => return None,
        };
        world.selected = Some(it.job.clone());
        self.selected = Some(it);
        Some(reaction)
    }

    fn accept(&mut self, _: Action, text: &str, _: &mut World) -> Result<(), String> {
        self.filter = Filter::parse(text, &[])?;
        Ok(())
    }

    fn want(&self, _: &World, wants: &mut Wants) {
        wants.checkpoints = true;
    }

    fn draw(&self, world: &World, place: Place, buffer: &mut Buffer) {
        self.all_jobs.set(place.alone);
        let (listed, selected) = self.listed(world);
        let name = if place.alone { "every job's checkpoints" } else { "checkpoints" };
        let mut title = place.title(name.into(), world);
        title.extend(filter_note(&self.filter));
        let bytes = format::bytes(listed.iter().map(|view| view.bytes).sum());
        let note = cell(
            (!listed.is_empty())
                .then(|| format!("{} of {}, {bytes} in all", selected + 1, listed.len())),
        );
        let body = rule(title, note, place.area, buffer);
        if listed.is_empty() {
            let text = match self.filter.is_empty() {
                true => {
                    "No checkpoints yet. Jobs save as they train, and s saves the selected one now."
                }
                false => "No checkpoint matches the filter. Esc clears it.",
            };
            return placeholder(text, body, buffer);
        }
        let range = self.scroll.show(selected, listed.len(), body.height.saturating_sub(1));
        let shown = &listed[range.clone()];
        Table {
            columns: COLUMNS,
            rows: shown.iter().map(|view| row(view, place, world)).collect(),
            selected: place.focused.then(|| selected - range.start),
            marked: shown
                .iter()
                .position(|view| Some(&view.reference) == self.marked.as_ref())
                .into_iter()
                .collect(),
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
    let flags = flags
        .into_iter()
        .filter(|(set, ..)| *set)
        .map(|(_, word, style)| Span::styled(word, style));
    tags.chain(flags).flat_map(|label| [" ".into(), label]).skip(1).collect()
}

fn row(view: &CheckpointView, place: Place, world: &World) -> [Line<'static>; COLUMNS.len()] {
    let reference = &view.reference;
    [
        cell(place.alone.then_some(&reference.job)),
        reference.step.to_string().into(),
        Line::styled(reference.id.short().to_owned(), theme::DIM),
        world.age(view.created).into(),
        format::bytes(view.bytes).into(),
        cell(
            view.score
                .as_ref()
                .map(|score| format!("{} {}", score.metric, format::number(score.value))),
        ),
        if view.can_resume { "yes" } else { "no" }.into(),
        labels(view),
        format::joined(&view.dependants, ", ").into(),
    ]
}
