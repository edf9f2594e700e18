// The page's address, as in #run=4&lifeline=Assistant&event=25&rule=budget&only=budget.
// It has names and not positions, so it still holds when the page is made again with more runs.

class Address {
  #runs;
  #wandering = false;

  constructor(viewer) {
    this.viewer = viewer;
    this.#runs = distinct(viewer.index.runs.map((entry) => entry.name));
  }

  // A "jump" is a step for Back. So is a whole series of moves that "wander" from event to event.
  write(how) {
    const { run, number, row, mark, findings } = this.viewer;
    const marks = run.marksAt(row);
    const fields = new URLSearchParams();
    if (this.#runs[number]) fields.set("run", this.#runs[number]);
    fields.set("lifeline", distinct(run.lifelines)[run.lane[row]]);
    fields.set("event", run.index[row]);
    if (mark?.name || marks.length > 1) fields.set("rule", namesOf(marks)[marks.indexOf(mark)]);
    if (findings.rule !== null) fields.set("only", findings.rule);
    const hash = `#${fields}`;
    if (hash === location.hash) return;
    const replaces = how === "arrive" || (how === "wander" && this.#wandering);
    this.#wandering = how === "wander";
    history[replaces ? "replaceState" : "pushState"](null, "", hash);
  }

  // The rule to filter by, and what to select, if it says. Null if the page has no such thing.
  read() {
    this.#wandering = false;
    const fields = new URLSearchParams(location.hash.slice(1));
    const only = fields.get("only");
    if (only !== null && !this.viewer.findings.has(only)) return null;
    if (!["run", "lifeline", "event", "rule"].some((key) => fields.has(key))) return { only };
    const number = this.#runs.indexOf(fields.get("run") ?? "");
    if (number === NONE) return null;
    if (!["lifeline", "event", "rule"].some((key) => fields.has(key))) return { only, number };
    const run = this.viewer.runAt(number);
    const lane = distinct(run.lifelines).indexOf(fields.get("lifeline"));
    const row = run.histories[lane]?.[fields.get("event") - 1];
    if (row === undefined) return null;
    const marks = run.marksAt(row);
    const mark = marks[namesOf(marks).indexOf(fields.get("rule"))];
    return fields.has("rule") && !mark ? null : { only, number, row, mark };
  }
}

const namesOf = (marks) => distinct(marks.map((mark) => mark.name));

// Names may repeat, or look alike once they are escaped or cut. The later ones get a `~`.
function distinct(names) {
  const taken = new Set();
  for (let name of names) {
    while (taken.has(name)) name += "~";
    taken.add(name);
  }
  return [...taken];
}
