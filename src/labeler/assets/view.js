// Drawing the labelling page.

const element = (id) => document.getElementById(id);
const frames = (count) => `${count.toLocaleString()} ${count === 1 ? "frame" : "frames"}`;
let setup;
let rows = [];
/** How many frames the review has. Null if this is no review. */
let toReview = null;

export function drawRows(serverSetup) {
  setup = serverSetup;
  toReview = setup.progress.to_review;
  element("mode").textContent = toReview ? "review" : "label";
  element("corrected").parentElement.hidden = !toReview;
  element("disputed").hidden = !toReview;
  rows = setup.labels.map(({ name, key }) => {
    const row = element("label-row").content.firstElementChild.cloneNode(true);
    row.dataset.key = key;
    row.querySelector("kbd").textContent = key;
    row.querySelector(".label").textContent = name.replace("_", " ");
    return row;
  });
  element("labels").replaceChildren(...rows);
}

export function describeLabels(labels) {
  const ticked = rows.filter((_, index) => labels[index]);
  return ticked.map((row) => row.querySelector(".label").textContent).join(", ") || "empty";
}

/** After the last card, `card` is null and `skipped` counts those that were not saved. */
export function drawCard(card, position, skipped) {
  element("frame").replaceChildren(...(card ? [card.image] : []));
  // In a narrow window the buttons are a screen below the frame.
  element(card ? "frame" : "state").scrollIntoView({ block: "nearest" });
  element("name").textContent = card?.name ?? "";
  element("details").textContent = card ? describeOrigin(card) : "";
  element("state").textContent = describeState(card, position, skipped);
  element("state").classList.toggle("revisited", Boolean(card?.is_settled));
  element("enter").textContent = !card && skipped ? "show skipped frames" : "save";
  element("key-ahead").textContent = !card || card.key_ahead === null ? ""
    : `${card.key_ahead ? "A key" : "No key"} is picked up within ${setup.key_horizon} frames.`;
  element("key-ahead").classList.toggle("yes", Boolean(card?.key_ahead));
  document.body.classList.toggle("unaided", !card?.chances);
  const disputed = rows.map((_, index) => isDisputed(card, index));
  element("disputed").textContent = disputed.includes(true) ? `The classifier disputes: ${describeLabels(disputed)}.` : "";
  rows.forEach((row, index) => {
    const chance = card?.chances?.[index];
    row.classList.toggle("disputed", disputed[index]);
    row.querySelector("progress").value = chance ?? 0;
    row.querySelector(".chance").textContent = chance === undefined ? "" : `${Math.round(100 * chance)}%`;
  });
}

function isDisputed(card, index) {
  if (!card?.saved || !card.chances) return false;
  return card.saved[index] !== (card.chances[index] > 0.5);
}

function describeOrigin({ floor, split }) {
  return floor === null ? `${split} split` : `floor ${floor} · ${split} split`;
}

function describeState(card, position, skipped) {
  if (card?.is_settled) return "Saved before. Enter saves your correction.";
  if (card && toReview) return `Frame ${position + 1} of ${toReview}. Enter confirms or corrects it.`;
  if (card) return "Mark everything that you can see.";
  if (skipped) return `You skipped ${frames(skipped)}. Enter goes back there.`;
  return toReview ? "No frames are left to review." : "No frames are left. Record more to go on.";
}

export function drawTicks(ticks, otherDrafts) {
  rows.forEach((row, index) => row.setAttribute("aria-checked", ticks[index]));
  element("drafts").textContent = otherDrafts ? `Unsaved ticks wait on ${frames(otherDrafts)}.` : "";
}

export function drawProgress(progress) {
  element("total").textContent = progress.total.toLocaleString();
  element("sitting").textContent = progress.this_sitting.toLocaleString();
  element("corrected").textContent = progress.corrected.toLocaleString();
  element("pace").textContent = progress.per_minute?.toFixed(0) ?? "–";
  rows.forEach((row, index) => (row.querySelector(".count").textContent = progress.counts[index].toLocaleString()));
}

/** Whether ticks and saves are ignored for now. */
export function drawBusy(busy) {
  document.querySelector("main").setAttribute("aria-busy", busy);
}

export function drawProblems(texts) {
  drawMessage("problem", texts.join("\n"));
}

export function drawNotice(text, { waiting = false } = {}) {
  drawMessage("notice", text);
  element("notice").classList.toggle("waiting", waiting);
}

function drawMessage(id, text) {
  // Writing the same text again would have a screen reader repeat it.
  if (element(id).textContent !== text) element(id).textContent = text;
  element(id).hidden = !text;
}
