// Talking to `towerctl label`. Cards are numbered by the server, so a reload keeps the way back.

/** Cards that are fetched, with their images, before they are shown. */
const PRELOADED = 2;
/** A dead tunnel can leave a request open for many minutes. */
const TIMEOUT_MS = 15000;
const CONFLICT = 409;
const NO_ANSWER = "No answer. Are `towerctl label` and the SSH tunnel still running?";

const cards = new Map();
/** The first card waits for the classifier, however long that takes. */
let opened = false;

const deadline = () => (opened ? AbortSignal.timeout(TIMEOUT_MS) : undefined);

async function request(path, options) {
  let response, text;
  try {
    response = await fetch(path, { ...options, signal: deadline() });
    text = await response.text();
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (!response.ok && response.status !== CONFLICT) throw new Error(text);
  return JSON.parse(text);
}

function fetchImage(position, name) {
  return new Promise((resolve, reject) => {
    const image = Object.assign(new Image(), { alt: `Frame ${name}` });
    image.onload = () => resolve(image);
    image.onerror = () => reject(new Error(`The image of frame ${name} did not arrive.`));
    deadline()?.addEventListener("abort", () => reject(new Error(NO_ANSWER)));
    image.src = `frames/${position}`;
  });
}

async function fetchCard(position) {
  const card = await request(`cards/${position}`);
  if (card) card.image = await fetchImage(position, card.name);
  return card;
}

function cached(position) {
  if (!cards.has(position)) {
    cards.set(position, fetchCard(position));
    cards.get(position).catch(() => cards.delete(position));
  }
  return cards.get(position);
}

export const loadSetup = () => request("start");

/** The positions of the cards that were dealt and not saved. */
export const loadUnsaved = () => request("unsaved");

/** Null after the last card. */
export async function loadCard(position) {
  const card = await cached(position);
  opened = true;
  for (let ahead = 1; card && ahead <= PRELOADED; ahead++) cached(position + ahead);
  return card;
}

/** Resolves to the progress, and to the stored labels as `conflict` if they are not `known`. */
export async function saveLabels(position, labels, known) {
  const answer = await request(`cards/${position}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ labels, known }),
  });
  // Whoever saved this card may have saved others.
  if (answer.conflict) cards.clear();
  return answer;
}
