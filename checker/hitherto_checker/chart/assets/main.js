// The selection, and what changes it.

const RUNS_KEPT = 16;

class Viewer {
  #runs = new Map();
  #trail = [];
  #address;
  isKeyHeld = false; // browsers limit how fast an address may change, so it waits for the key

  constructor(index, lines) {
    [this.index, this.lines] = [index, lines];
    this.drawing = new Drawing((row) => this.select(this.number, row));
    this.findings = new FindingList(
      index,
      (number) => this.runAt(number),
      (number, mark) => this.select(number, mark.row, mark),
    );
    for (const { title, events, findings } of index.runs) {
      const facts = [counted(events, "event"), tally(findings)].filter(Boolean).join(", ");
      byId("runs").append(html("option", {}, `${abridged(title, 80)} (${facts})`));
    }
    onPick(byId("runs"), (number) => this.open(number));
    onPick(byId("rules"), (place) => this.only(place));
    const hasContext = index.runs.some((entry) => entry.hasCalls || entry.listsActions);
    byId("main").classList.toggle("with-context", hasContext);
    this.#address = new Address(this);
    addEventListener("popstate", () => this.arrive());
    this.arrive();
  }

  // Show what the address names. One that names nothing here is left as it is, with a notice.
  arrive() {
    const named = this.#address.read();
    const { only = null, number, row, mark } = named ?? {};
    this.findings.filter(only);
    if (row === undefined) this.#showOpening(number ?? this.#firstRun());
    else this.#show(number, row, mark);
    byId("astray").hidden = named !== null;
    if (named) this.#address.write("arrive");
  }

  #firstRun() {
    if (this.findings.rule !== null) return this.findings.at(0)[0];
    const having = (wanted) =>
      this.index.runs.findIndex((entry) => entry.findings.some(([, kind]) => kind === wanted));
    return ["witness", "violation", "blocked"].map(having).find((n) => n !== NONE) ?? 0;
  }

  runAt(number) {
    if (!this.#runs.has(number)) {
      if (this.#runs.size >= RUNS_KEPT) this.#runs.delete(this.#runs.keys().next().value);
      const entry = this.index.runs[number];
      const guards = this.index.guards[entry.guards];
      this.#runs.set(number, new Run(JSON.parse(this.lines[number]), entry, guards));
    }
    return this.#runs.get(number);
  }

  open(number) {
    if (!(number in this.index.runs)) return;
    this.#showOpening(number);
    this.#record("jump");
  }

  // Filter by the rule at this place in the picker. Stay at the event, if the rule is found there.
  only(place) {
    const { findings, run, row } = this;
    const rule = findings.rules.at(place % findings.rules.length);
    findings.filter(rule);
    const here = run.findingsOf(rule).find((mark) => mark.row === row);
    if (rule === null || here) this.select(this.number, row, rule === null ? this.mark : here);
    else findings.go(0);
  }

  move(row = NONE) {
    if (row !== NONE) this.select(this.number, row, undefined, "wander");
  }

  follow(row) {
    if (row === undefined) return;
    this.#trail.push([this.number, this.row, this.run.marksAt(this.row).indexOf(this.mark)]);
    this.select(this.number, row);
  }

  back() {
    if (!this.#trail.length) return;
    const [number, row, place] = this.#trail.pop();
    this.select(number, row, this.runAt(number).marksAt(row)[place]);
  }

  select(number, row, mark, how = "jump") {
    this.#show(number, row, mark);
    this.#record(how);
  }

  releaseKey() {
    if (!this.isKeyHeld) return;
    this.isKeyHeld = false;
    this.#address.write("arrive");
  }

  #record(how) {
    byId("astray").hidden = true;
    if (!this.isKeyHeld) this.#address.write(how);
  }

  #showOpening(number) {
    const mark = this.runAt(number).opening(this.findings.rule);
    this.#show(number, mark?.row ?? 0, mark);
  }

  #show(number, row, mark = this.runAt(number).markAt(row, this.findings.rule)) {
    this.run = this.runAt(number);
    if (number !== this.number) {
      byId("runs").selectedIndex = number;
      byId("legend").replaceChildren(...legend(this.run));
    }
    [this.number, this.row, this.mark] = [number, row, mark];
    const { run } = this;
    const panel = byId("details");
    // Whatever has the focus there is about to go.
    if (panel.contains(document.activeElement)) panel.focus();
    const choose = (other) => this.select(number, row, other);
    panel.replaceChildren(...details(run, row, mark, (other) => this.follow(other), choose));
    panel.scrollTop = 0;
    this.findings.follow(number, row, mark);
    this.drawing.show(run, row, mark, this.findings.rule);
    const caption = captionOf(run, row, mark).map(([, text]) => clip(text, 120));
    byId("spoken").textContent = `${run.name(row)} ${caption.join("")}`;
  }

  // The nearest event on the next lifeline that has any.
  sideways(direction) {
    const { run, row } = this;
    let lane = run.lane[row] + direction;
    while (run.histories[lane]?.length === 0) lane += direction;
    const history = run.histories[lane] ?? [];
    const place = rank(history, row);
    const [above = -Infinity, below] = [history[place - 1], history[place]];
    this.move(below - row < row - above ? below : history[place - 1]);
  }

  // What `key` does, where it is pressed. Elsewhere, arrows scroll or pick as they always do.
  action({ key, shiftKey, target }) {
    const { run, row, findings } = this;
    const by = (rows) => () => this.move(clamp(row + rows, 0, run.size - 1));
    const vertical = (step) => (shiftKey ? () => this.move(run.along(row, step)) : by(step));
    const anywhere = {
      n: () => findings.step(1),
      p: () => findings.step(-1),
      N: () => this.only(byId("rules").selectedIndex + 1),
      P: () => this.only(byId("rules").selectedIndex - 1),
      "]": () => this.open(this.number + 1),
      "[": () => this.open(this.number - 1),
      s: () => this.follow(run.senders[row][0]),
      r: () => this.follow(run.receivers(row)[0]),
      b: () => this.back(),
    };
    const inChart = {
      ArrowUp: vertical(-1),
      ArrowDown: vertical(1),
      ArrowLeft: () => this.sideways(-1),
      ArrowRight: () => this.sideways(1),
      PageUp: by(-this.drawing.rowsOnScreen),
      PageDown: by(this.drawing.rowsOnScreen),
      Home: by(-run.size),
      End: by(run.size),
    };
    const inList = {
      ArrowUp: anywhere.p,
      ArrowDown: anywhere.n,
      Home: () => findings.go(0),
      End: () => findings.go(-1),
    };
    const hasOwnKeys = target.closest("#details, select");
    const local = target.id === "findings" ? inList : hasOwnKeys ? {} : inChart;
    return anywhere[key] ?? local[key];
  }
}

// After a click, the arrows are the chart's again. Who picks with the arrows keeps them.
function onPick(picker, pick) {
  let byKey = false;
  picker.addEventListener("keydown", () => (byKey = true));
  for (const type of ["pointerdown", "blur"]) picker.addEventListener(type, () => (byKey = false));
  picker.addEventListener("change", () => {
    if (!byKey) byId("chart").focus({ preventScroll: true });
    pick(picker.selectedIndex);
  });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
}

function start() {
  const [first, ...lines] = byId("data").textContent.split("\n");
  const index = JSON.parse(first);
  const showKeys = () => byId("keys").showModal();
  const note = (text) => html("li", {}, text);
  byId("notes").append(pagedList("", index.notes, note, 50));
  byId("theme").addEventListener("click", switchTheme);
  byId("show-keys").addEventListener("click", showKeys);
  byId("empty").hidden = lines.length > 0;
  for (const id of ["main", "picker", "show-keys"]) byId(id).hidden = !lines.length;
  const viewer = lines.length ? new Viewer(index, lines) : null;
  byId("chart").focus({ preventScroll: true });
  document.addEventListener("keydown", (press) => {
    // AltGr, which types brackets on many keyboards, arrives as Ctrl with Alt.
    const chord = press.metaKey || (press.ctrlKey !== press.altKey && !"[]".includes(press.key));
    if (chord || press.target.closest("dialog")) return;
    const action = { t: switchTheme, "?": showKeys }[press.key] ?? viewer?.action(press);
    if (!action) return;
    press.preventDefault();
    if (viewer) viewer.isKeyHeld = press.repeat;
    action();
  });
  for (const type of ["keyup", "blur"]) addEventListener(type, () => viewer?.releaseKey());
}

start();
