// The table that compares speakers, recordings or languages.

const GROUPS_PER_PAGE = 12;
const medianOf = (entry, measure) => entry.spreads[measure]?.[2];
const GROUP_ORDERS = {
  "Most wrong": hasAny("trust") && (() => 0), // as they come
  "Worst match": hasAny("a_raw") && ascending((entry) => medianOf(entry, 2)),
  "Worst sound": ascending((entry) => medianOf(entry, 0)),
  "Most irregular text": ascending((entry) => -entry.spreads[1]?.[4]),
  "Most clips": ascending((entry) => -entry.clips),
  Name: (a, b) => compareNames(a.name, b.name),
};

function spreadCell(spread) {
  if (!spread) return element("td", {}, "–");
  const [low, lowerQuartile, median, upperQuartile, high] = spread;
  const stretch = (className, from, to) => {
    const made = element("i", { className });
    Object.assign(made.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
    return made;
  };
  const strip = element(
    "span",
    { className: "strip", title: `Nine in ten clips lie from ${low} to ${high}` },
    stretch("whisker", low, high),
    stretch("box", lowerQuartile, upperQuartile),
    stretch("median", median, median),
  );
  return element("td", {}, element("div", { className: "spread" }, strip, median.toFixed(2)));
}

function groupRow(column, entry) {
  const name = element("button", { className: "link", onclick: () => showGroup(column, entry.name) });
  name.append(element("bdi", {}, entry.name || "not named"));
  const counts = [entry.clips, entry.wrong].map((count) => element("td", {}, count === null ? "–" : formatCount(count)));
  return element("tr", {}, element("th", {}, name), ...counts, ...entry.spreads.map(spreadCell));
}

function showGroups(count) {
  const column = byId("grouping").value;
  const { groups, left_out: leftOut } = data.comparisons[column];
  const ordered = [...groups].sort(GROUP_ORDERS[byId("group-order").value]);
  byId("groups").replaceChildren(...ordered.slice(0, count).map((entry) => groupRow(column, entry)));
  byId("more-groups").hidden = count >= groups.length;
  const why = column === "recording" ? "are single clips or have the fewest doubts" : "have the fewest doubts";
  byId("groups-left-out").textContent = leftOut ? `Not shown: ${formatCount(leftOut)} ${column}s that ${why}.` : "";
}

if (byId("quality")) {
  fillMenu(byId("group-order"), offered(GROUP_ORDERS));
  for (const id of ["grouping", "group-order"]) byId(id).addEventListener("input", () => showGroups(GROUPS_PER_PAGE));
  byId("more-groups").addEventListener("click", () => showGroups(3 * byId("groups").children.length));
  showGroups(GROUPS_PER_PAGE);
}
