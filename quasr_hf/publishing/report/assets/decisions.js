// Decisions: kept in the browser as they are made, and saved to a file for the build.

const DECISION_PREFIX = "quasr decision ";
const memory = new Map(); // what the browser refused to store

function recall(name) {
  try {
    return memory.has(name) ? memory.get(name) : JSON.parse(localStorage.getItem(name));
  } catch {
    return null;
  }
}

function remember(name, value) {
  try {
    if (value === null) localStorage.removeItem(name);
    else localStorage.setItem(name, JSON.stringify(value));
    memory.delete(name);
  } catch {
    memory.set(name, value);
    byId("storage-warning").hidden = false;
  }
}

function rememberedNames() {
  try {
    return [...new Set([...Object.keys(localStorage), ...memory.keys()])];
  } catch {
    return [...memory.keys()];
  }
}

const inFolder = new Map(data.decisions.map((decision) => [keyOf(decision.id), decision]));
const corpusKeys = new Set([...data.clips.data.map(([id]) => keyOf(id)), ...data.unlisted]);
const inBrowser = new Map();

// One entry for each clip as it stood, so that neither two tabs nor two corpora overwrite each other.
const entryName = (clip) => DECISION_PREFIX + JSON.stringify([clip.key, clip.recording, clip.source_text]);

function loadDecisions() {
  inBrowser.clear();
  for (const name of rememberedNames().filter((name) => name.startsWith(DECISION_PREFIX))) {
    const entry = recall(name);
    if (entry && corpusKeys.has(keyOf(entry.decision.id))) inBrowser.set(name, entry);
  }
}

/** The later of this browser's decision and the dataset folder's, unless the clip has moved since. */
function latestDecision(clip) {
  const [own, kept] = [inBrowser.get(entryName(clip))?.decision, inFolder.get(clip.key)];
  const fits = own && ["start", "end"].every((edge) => Math.abs(own[edge] - clip[edge]) <= data.sameTime);
  return fits && (!kept || Date.parse(own.decided_at) >= Date.parse(kept.decided_at)) ? own : kept;
}

function verdictOf(clip) {
  return latestDecision(clip)?.verdict ?? "undecided";
}

function decide(clip, verdict, correction = "") {
  const { id, source_text, source_file, tier, recording, start, end } = clip;
  // Later than the decision that it replaces, even if that reviewer's clock was ahead of this one.
  const time = Math.max(Date.now(), Date.parse(latestDecision(clip)?.decided_at) + 1 || 0);
  const decision = {
    ...{ id, verdict, correction, reviewer: byId("reviewer").value.trim() },
    ...{ decided_at: new Date(time).toISOString(), source_text, source_file, tier, recording, start, end },
  };
  store(entryName(clip), { decision, isSaved: false });
}

function store(name, entry) {
  inBrowser.set(name, entry);
  remember(name, entry);
}

const countUnsaved = () => [...inBrowser.values()].filter((entry) => !entry.isSaved).length;

/** Every save holds all sittings, so the newest file is always enough. Returns its name. */
function saveDecisions() {
  const reviewer = byId("reviewer").value.trim();
  for (const [name, { decision, isSaved }] of inBrowser) {
    const signed = isSaved ? decision : { ...decision, reviewer: decision.reviewer || reviewer };
    store(name, { decision: signed, isSaved: true });
  }
  const decisions = [...inBrowser.values()].map((entry) => entry.decision);
  const content = JSON.stringify({ format_version: data.formatVersion, decisions }, null, 2);
  const now = new Date().toLocaleString("sv"); // 2027-01-31 14:05:09
  const name = `review ${data.name} ${reviewer} ${now}`.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-") + ".json";
  const href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  element("a", { href, download: name }).click();
  return name;
}

loadDecisions();
byId("reviewer").value = recall("quasr reviewer") ?? "";
byId("reviewer").addEventListener("input", (event) => remember("quasr reviewer", event.target.value));
addEventListener("beforeunload", (event) => {
  if (memory.size && countUnsaved()) event.preventDefault();
});
