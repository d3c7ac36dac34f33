// The review list: filtering, drawing, and working through it by mouse or keyboard.

const CLIPS_PER_PAGE = 10;
const clips = data.clips.data.map((values) => {
  const clip = Object.fromEntries(data.clips.columns.map((name, index) => [name, values[index]]));
  return Object.assign(clip, { key: keyOf(clip.id) });
});
const hasAny = (column) => clips.some((clip) => clip[column]);
const offered = (choices) => Object.keys(choices).filter((label) => choices[label]);

const FILTERS = {
  "All clips": () => true,
  "Probably wrong": hasAny("wrong") && ((clip) => clip.wrong),
  "Not decided": (clip) => verdictOf(clip) === "undecided",
  Decided: (clip) => verdictOf(clip) !== "undecided",
  "Edited since review": hasAny("outdated") && ((clip) => clip.outdated),
};
const ORDERS = {
  "Least trusted": hasAny("trust") && (() => 0), // as they come
  "Worst match": hasAny("a_raw") && ascending((clip) => clip.a_raw),
  "Most irregular text": hasAny("q_raw") && ascending((clip) => -clip.irregularity),
  "Worst sound": hasAny("q_raw") && ascending((clip) => clip.q_raw),
  "File and time": (a, b) => compareNames(a.source_file, b.source_file) || a.start - b.start,
};
const ANY_REASON = "Any";
const list = byId("clips");
let matching = [];
let group = null; // a speaker, recording, language or clip that was chosen elsewhere on the page

const searchable = (text) => text.normalize("NFC").toLowerCase();
const clipOf = (item) => matching[[...list.children].indexOf(item)];
const draftName = (clip) => `quasr draft ${entryName(clip)}`;

function currentText(clip) {
  return verdictOf(clip) === "corrected" ? latestDecision(clip).correction : clip.source_text;
}

function filterClips() {
  const [wanted, reason] = [searchable(byId("search").value.trim()), byId("reason").value];
  const holdsWanted = (clip) =>
    searchable([clip.text, currentText(clip), clip.speaker, clip.source_file, clip.recording].join("\n")).includes(wanted);
  matching = clips
    .filter(FILTERS[byId("show").value])
    .filter((clip) => reason === ANY_REASON || clip.trust_reason === reason)
    .filter((clip) => !group || clip[group.column] === group.name)
    .filter((clip) => !wanted || holdsWanted(clip))
    .sort(ORDERS[byId("order").value]);
  byId("group").hidden = !group;
  byId("group").textContent = group?.column === "key" ? "one clip ✕" : `${group?.name || "not named"} ✕`;
  stopPlaying();
  list.replaceChildren();
  showMoreClips();
  if (list.firstChild) makeCurrent(list.firstChild);
  showProgress();
}

function showGroup(column, name) {
  group = { column, name };
  byId("search").value = "";
  byId("show").selectedIndex = byId("reason").selectedIndex = 0;
  filterClips();
  byId("review").scrollIntoView();
  list.firstChild?.focus({ preventScroll: true });
}

function showMoreClips() {
  const shown = list.children.length;
  for (const clip of matching.slice(shown, shown + CLIPS_PER_PAGE)) {
    const item = byId("clip").content.firstElementChild.cloneNode(true);
    drawClip(item, clip);
    list.append(item);
  }
  byId("more-clips").hidden = list.children.length === matching.length;
}

function showProgress() {
  const decided = matching.filter(FILTERS.Decided).length;
  const count = `${formatCount(matching.length)} clip${matching.length === 1 ? "" : "s"}`;
  byId("progress").textContent = `${count}, ${formatCount(decided)} decided`;
  byId("save").textContent = countUnsaved() ? `Save decisions (${countUnsaved()} new)` : "Save decisions";
  byId("save").disabled = !inBrowser.size;
  if (countUnsaved()) byId("saved").hidden = true;
}

/** As ELAN shows it: the time in the annotation file, without the media offset. */
function clock(clip, seconds) {
  const time = new Date(Math.round(Math.max(0, seconds - clip.offset_s) * 1000)).toISOString();
  return time.slice(11, 23).replace(/^00:/, "");
}

function markedWords(clip) {
  const doubtful = clip.trust_words.split(" ");
  const words = clip.text.split(" ");
  return words.flatMap((word, index) => [doubtful.includes(`${index}`) ? element("mark", {}, word) : word, " "]);
}

function drawClip(item, clip) {
  const part = (selector) => item.querySelector(selector);
  const verdict = verdictOf(clip);
  const [score, scoreName] =
    clip.trust !== null ? [`${Math.floor(100 * clip.trust)}%`, "trust"] : [clip.a_raw?.toFixed(2), "match"];
  item.dataset.verdict = verdict;
  item.classList.toggle("doubted", clip.wrong);
  part(".score strong").textContent = score ?? "";
  part(".score span").textContent = score ? scoreName : "";
  part(".play").disabled = !soundOf(clip.key);
  part(".play").title = soundOf(clip.key) ? "" : "This page has no sound for this clip";

  const isAsBuilt = verdict !== "corrected" && !inFolder.has(clip.key);
  part("p.transcript").replaceChildren(...(isAsBuilt ? markedWords(clip) : [currentText(clip)]));
  part(".was bdi").textContent = clip.source_text;
  part(".was").hidden = verdict !== "corrected";
  part(".heard bdi").textContent = clip.trust_heard;
  part(".heard").hidden = !clip.trust_heard;

  const reviewer = latestDecision(clip)?.reviewer;
  const tag = (className, text) => element("span", { className: `tag ${className}` }, text);
  const isOwnFile = clip.source_file.includes(clip.recording);
  const details = [clip.source_file, !isOwnFile && clip.recording, clip.tier, !clip.tier.includes(clip.speaker) && clip.speaker];
  part(".place").replaceChildren(
    ...[
      verdict !== "undecided" && tag("verdict", reviewer ? `${verdict} (${reviewer})` : verdict),
      clip.trust_reason && tag("reason", clip.trust_reason),
      clip.outdated && verdict === "undecided" && tag("", "edited since it was reviewed"),
      ...details.map((detail) => detail && element("bdi", {}, detail)),
      element("span", {}, `${clock(clip, clip.start)} – ${clock(clip, clip.end)}`),
    ].filter(Boolean),
  );
  part("[data-action=undo]").disabled = verdict === "undecided";
  const draft = recall(draftName(clip));
  showEditor(item, draft !== null);
  part("textarea").value = draft ?? currentText(clip);
}

function showEditor(item, isOpen) {
  item.querySelector("form").hidden = !isOpen;
  item.querySelector("p.transcript").hidden = isOpen;
}

/** Only the current clip is a stop for Tab, so that the rest of the page stays within reach. */
function makeCurrent(item) {
  for (const each of list.children) {
    each.classList.toggle("current", each === item);
    for (const stop of [each, ...each.querySelectorAll("button")]) stop.tabIndex = each === item ? 0 : -1;
  }
}

function move(item, step) {
  if (step > 0 && !item.nextSibling) showMoreClips();
  const next = (step > 0 ? item.nextSibling : item.previousSibling) ?? item;
  stopPlaying();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

function closeEditor(item, clip) {
  remember(draftName(clip), null);
  drawClip(item, clip);
  item.focus();
}

/** A text that differs from the source's is a correction, and any other is right. */
function accept(item, clip, typed) {
  const tidy = (text) => text.trim().split(/\s+/).join(" ");
  if (!tidy(typed)) return;
  if (tidy(typed) === tidy(clip.source_text)) settle(item, clip, "right");
  else settle(item, clip, "corrected", tidy(typed));
}

function settle(item, clip, verdict, correction) {
  decide(clip, verdict, correction);
  closeEditor(item, clip);
  showProgress();
  if (verdict !== "undecided") move(item, 1);
}

const ACTIONS = {
  play: (item, clip) => togglePlaying(clip.key, item.querySelector(".play")),
  right: (item, clip) => accept(item, clip, item.querySelector("textarea").value),
  edit(item) {
    showEditor(item, true);
    item.querySelector("textarea").focus();
  },
  cancel: closeEditor,
  drop: (item, clip) => settle(item, clip, "dropped"),
  undo: (item, clip) => verdictOf(clip) !== "undecided" && settle(item, clip, "undecided"),
  next: (item) => move(item, 1),
  previous: (item) => move(item, -1),
};
const KEYS = { " ": "play", r: "right", e: "edit", d: "drop", u: "undo", arrowdown: "next", arrowup: "previous" };

function actionFor(event) {
  if (event.isComposing || event.altKey) return null;
  const isModified = event.ctrlKey || event.metaKey;
  if (event.target.matches("textarea")) return { Enter: isModified ? "play" : "right", Escape: "cancel" }[event.key];
  if (isModified || (event.key === " " && event.target.matches("button"))) return null;
  // On a keyboard for another script, the key in that letter's place serves.
  const key = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const action = KEYS[key.toLowerCase()];
  return event.repeat && !key.startsWith("Arrow") ? null : action;
}

function act(event, action) {
  const item = event.target.closest(".clip");
  if (!action || !item) return;
  event.preventDefault();
  if (action === "play" && event.type === "click") item.focus(); // so that Space plays, in any browser
  ACTIONS[action](item, clipOf(item));
}

list.addEventListener("click", (event) => act(event, event.target.dataset.action));
list.addEventListener("keydown", (event) => act(event, actionFor(event)));
list.addEventListener("submit", (event) => act(event, "right"));
list.addEventListener("focusin", (event) => makeCurrent(event.target.closest(".clip") ?? list.firstChild));
list.addEventListener("input", ({ target }) => remember(draftName(clipOf(target.closest(".clip"))), target.value));
byId("more-clips").addEventListener("click", () => move(list.lastChild, 1));
byId("group").addEventListener("click", () => {
  group = null;
  filterClips();
});
byId("save").addEventListener("click", () => {
  byId("command").textContent = `quasr build FOLDER --review ~/Downloads/${saveDecisions()}`;
  byId("saved").hidden = false;
  showProgress();
});
for (const id of ["search", "show", "reason", "order"]) byId(id).addEventListener("input", filterClips);
for (const button of document.querySelectorAll("[data-column]")) {
  button.addEventListener("click", () => showGroup(button.dataset.column, button.dataset.name));
}
document.querySelector("nav a").addEventListener("click", () => {
  setTimeout(() => list.querySelector(".current")?.focus({ preventScroll: true }));
});
addEventListener("storage", () => {
  loadDecisions(); // another tab has made one
  [...list.children].forEach((item, index) => drawClip(item, matching[index]));
  showProgress();
});

fillMenu(byId("show"), offered(FILTERS));
fillMenu(byId("order"), offered(ORDERS));
fillMenu(byId("reason"), [ANY_REASON, ...new Set(clips.map((clip) => clip.trust_reason).filter(Boolean))]);
byId("reason").parentElement.hidden = !hasAny("trust_reason");
filterClips();
