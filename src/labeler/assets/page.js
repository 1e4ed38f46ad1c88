// What keys and clicks do. They count only for a frame that the user has had time to see, so
// nothing is queued: input that comes too early is dropped, and the page says so.

import { loadCard, loadSetup, loadUnsaved, saveLabels } from "./server.js";
import * as view from "./view.js";

const IGNORED = "An early key or click was ignored.";

let setup;
let position;
/** Null after the last card. */
let card = null;
/** Ticks that differ from what is saved, by position. */
const drafts = new Map();
/** By subject: a position, "conflict", "load" or "classifier". Each stays until it is put right. */
const problems = new Map();
/** Once the end is reached: its position, and those of the cards that were skipped by then. */
let end = null;
/** Whether moving on passes over the cards that are saved. */
let revisiting = false;
/** Whether the server's answer is awaited. */
let waiting = false;
/** Runs while what is on the screen is too new to have been seen. */
let reactionTimer = null;
let ignoredInput = false;

const savedTicks = () => card?.saved ?? setup.labels.map(() => false);
const ticks = () => drafts.get(position) ?? savedTicks();

function setTicks(next) {
  if (String(next) === String(savedTicks())) drafts.delete(position);
  else drafts.set(position, next);
  // Enter is now meant to save, whichever button was pressed last.
  document.querySelector("footer :focus")?.blur();
}

function draw() {
  view.drawProblems([...problems.values()]);
  view.drawBusy(waiting || reactionTimer !== null);
  if (!waiting) view.drawNotice(ignoredInput ? IGNORED : "");
  if (setup) view.drawTicks(ticks(), drafts.size - Number(drafts.has(position)));
}

function present() {
  view.drawCard(card, position, end?.unsaved.length);
  restartReactionTimer();
}

function restartReactionTimer() {
  clearTimeout(reactionTimer);
  reactionTimer = setTimeout(() => {
    reactionTimer = null;
    draw();
  }, setup.reaction_ms);
}

/** Runs `work`, which needs the server, and takes no input meanwhile. */
async function wait(activity, work) {
  waiting = true;
  view.drawNotice(`${activity}… Keys are ignored until the server answers.`, { waiting });
  draw();
  try {
    await work();
  } catch (error) {
    problems.set("load", `Cannot show the frame. ${error.message}`);
  }
  waiting = false;
  draw();
}

async function show(target) {
  const loaded = await loadCard(target);
  if (!loaded) end = { position: target, unsaved: await loadUnsaved() };
  card = loaded;
  position = target;
  problems.delete("load");
  problems.delete("conflict");
  present();
}

function nextPosition() {
  if (!revisiting) return position + 1;
  return end.unsaved.find((unsaved) => unsaved > position) ?? end.position;
}

function noteProgress(progress) {
  view.drawProgress(progress);
  const failure = progress.classifier_failure;
  if (failure) problems.set("classifier", `Frames now come at random: ${failure}`);
}

async function save() {
  const labels = ticks();
  let answer;
  try {
    answer = await saveLabels(position, labels, card.saved);
  } catch (error) {
    problems.set(position, `Not saved: frame ${card.name}. ${error.message}`);
    return;
  }
  problems.delete(position);
  noteProgress(answer.progress);
  card.saved = answer.conflict ?? labels;
  card.is_settled = true;
  if (answer.conflict) {
    drafts.set(position, labels);
    const stored = view.describeLabels(answer.conflict);
    problems.set("conflict", `Not saved: this frame was saved meanwhile as ${stored}. Enter replaces that, and s keeps it.`);
    present();
  } else {
    drafts.delete(position);
    await show(nextPosition());
  }
}

function skip() {
  if (problems.has("conflict")) drafts.delete(position);
  return show(nextPosition());
}

function goBack() {
  revisiting = false;
  return show(Math.max(position - 1, 0));
}

function revisit() {
  revisiting = true;
  return show(end.unsaved[0]);
}

function press(key) {
  // Moving about changes no label, so it need not wait for the eye.
  const moves = key === "Backspace" || key === "s";
  ignoredInput = waiting || (reactionTimer !== null && !moves);
  // The rest of a run of keys goes with its first, or half of a label would be saved.
  if (ignoredInput) restartReactionTimer();
  else act(key);
  draw();
}

function act(key) {
  if (key === "Backspace") return wait("Loading", goBack);
  if (!card) return key === "Enter" && end.unsaved.length > 0 && wait("Loading", revisit);
  if (key === "Enter") return wait("Saving", save);
  if (key === "s") return wait("Loading", skip);
  if (key === "a") return card.chances && setTicks(card.chances.map((chance) => chance > 0.5));
  setTicks(ticks().map((ticked, index) => ticked !== (setup.labels[index].key === key)));
}

function listen() {
  const buttons = [...document.querySelectorAll("button")];
  for (const button of buttons) {
    button.onclick = (event) => {
      // The second click of a double-click would act on the next frame, or undo the first.
      if (event.detail <= 1) press(button.dataset.key);
    };
  }
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (!buttons.some((button) => button.dataset.key === key)) return;
    event.preventDefault();
    // A held Enter would save frames that nobody looked at.
    if (event.repeat) return;
    const focused = key === "Enter" && document.querySelector("footer :focus");
    press(focused ? focused.dataset.key : key);
  };
  window.onbeforeunload = (event) => {
    if (drafts.size > 0) event.preventDefault();
  };
}

wait("Loading", async () => {
  setup = await loadSetup();
  view.drawRows(setup);
  noteProgress(setup.progress);
  await show(setup.progress.next_position);
  listen();
});
