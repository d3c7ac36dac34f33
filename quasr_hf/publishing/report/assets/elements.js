// The scripts are joined into one module, and this one comes first.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const formatCount = (count) => count.toLocaleString("en");
const keyOf = (id) => id.slice(id.lastIndexOf("-") + 1);

/** Strings among the children become text nodes, so a transcript is never read as markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fillMenu(menu, labels) {
  menu.replaceChildren(...labels.map((label) => new Option(label, label)));
}

/** A comparison for sort(), with missing values last. */
function ascending(valueOf) {
  return (one, other) => {
    const [a, b] = [valueOf(one) ?? Infinity, valueOf(other) ?? Infinity];
    return a < b ? -1 : Number(a > b);
  };
}

const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;
