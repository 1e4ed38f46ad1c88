// The labelling page. Cards are numbered by the server, so a reload keeps the way back.

/** Cards that are fetched, with their images, before they are shown. */
const PRELOADED = 2;

const element = (id) => document.getElementById(id);
const cards = new Map();
let setup, rows, position, card, chosen;
/** Keys are handled one after another, so typing ahead never lands on the wrong frame. */
let pending = Promise.resolve();
/** The newest keystroke, until it has been handled. */
let awaited = null;

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("No answer. Are `towerctl label` and the SSH tunnel still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function fetchCard(number) {
  const fetched = await request(`cards/${number}`);
  if (fetched) {
    fetched.image = Object.assign(new Image(), { alt: `Frame ${fetched.name}` });
    await new Promise((resolve, reject) => {
      fetched.image.onload = resolve;
      fetched.image.onerror = () => reject(new Error(`Cannot load frame ${fetched.name}.`));
      fetched.image.src = `frames/${number}`;
    });
  }
  return fetched;
}

function load(number) {
  if (!cards.has(number)) {
    cards.set(number, fetchCard(number));
    cards.get(number).catch(() => cards.delete(number));
  }
  return cards.get(number);
}

async function show(number) {
  card = await load(number);
  position = number;
  chosen = card?.saved ? [...card.saved] : rows.map(() => false);
  drawCard();
  drawChoices();
  for (let ahead = 1; card && ahead <= PRELOADED; ahead++) load(number + ahead);
}

async function save() {
  const progress = await request(`cards/${position}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(chosen),
  }).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  card.saved = [...chosen];
  drawProgress(progress);
  await show(position + 1);
}

async function press(key) {
  if (key === "Backspace") return show(Math.max(position - 1, 0));
  if (!card) return;
  if (key === "Enter") return save();
  if (key === "s") return show(position + 1);
  if (key === "a" && card.chances) chosen = card.chances.map((chance) => chance > 0.5);
  const index = setup.labels.findIndex((label) => label.key === key);
  if (index >= 0) chosen[index] = !chosen[index];
  drawChoices();
}

function enqueue(work) {
  pending = pending.then(() => drawProblem("")).then(work).catch((error) => drawProblem(error.message));
}

function type(key) {
  // On a stalled link, an impatient second Enter would save a frame that nobody has seen.
  if (key === "Enter" && awaited?.key === "Enter") return;
  const stroke = (awaited = { key });
  enqueue(() => press(key).finally(() => awaited === stroke && (awaited = null)));
}

function drawCard() {
  element("frame").replaceChildren(...(card ? [card.image] : []));
  element("name").textContent = card?.name ?? "";
  element("details").textContent = card ? `floor ${card.floor} · ${card.split} split` : "";
  element("state").textContent = !card ? "No frames are left. Record more to go on."
    : card.saved ? "Saved before. Enter saves your correction."
    : "Mark everything that you can see.";
  element("state").classList.toggle("revisited", Boolean(card?.saved));
  element("key-ahead").textContent = !card ? ""
    : `${card.key_ahead ? "A key" : "No key"} is picked up within ${setup.key_horizon} frames.`;
  element("key-ahead").classList.toggle("yes", Boolean(card?.key_ahead));
  document.body.classList.toggle("unaided", !card?.chances);
  rows.forEach((row, index) => {
    const chance = card?.chances?.[index];
    row.querySelector("progress").value = chance ?? 0;
    row.querySelector(".chance").textContent = chance === undefined ? "" : `${Math.round(100 * chance)}%`;
  });
}

function drawChoices() {
  rows.forEach((row, index) => row.setAttribute("aria-checked", chosen[index]));
}

function drawProgress(progress) {
  element("total").textContent = progress.total.toLocaleString();
  element("sitting").textContent = progress.this_sitting.toLocaleString();
  element("pace").textContent = progress.per_minute?.toFixed(0) ?? "–";
  rows.forEach((row, index) => (row.querySelector(".count").textContent = progress.counts[index].toLocaleString()));
  if (progress.classifier_failure) drawProblem(`Frames now come at random: ${progress.classifier_failure}`);
}

function drawProblem(text) {
  element("problem").textContent = text;
  element("problem").hidden = !text;
}

function makeRow({ name, key }) {
  const row = element("label-row").content.firstElementChild.cloneNode(true);
  row.dataset.key = key;
  row.querySelector("kbd").textContent = key;
  row.querySelector(".label").textContent = name.replace("_", " ");
  return row;
}

async function start() {
  setup = await request("start");
  rows = setup.labels.map(makeRow);
  element("labels").replaceChildren(...rows);
  drawProgress(setup.progress);
  await show(setup.progress.next_position);

  const buttons = [...document.querySelectorAll("button")];
  for (const button of buttons) button.onclick = () => type(button.dataset.key);
  document.onkeydown = (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (!buttons.some((button) => button.dataset.key === key)) return;
    event.preventDefault();
    // A held Enter would save frames that nobody looked at.
    if (!event.repeat) type(key);
  };
}

enqueue(start);
