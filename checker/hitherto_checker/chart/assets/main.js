// The selection, and what changes it.

const RUNS_KEPT = 16;

class Viewer {
  #runs = new Map();
  #trail = [];

  constructor(index, lines) {
    [this.index, this.lines] = [index, lines];
    this.drawing = new Drawing((row) => this.move(row));
    this.findings = new FindingList(
      index.runs,
      (n) => this.runAt(n),
      (n, row) => this.select(n, row),
    );
    for (const entry of index.runs) {
      const facts = [counted(entry.events, "event"), tally([entry])].filter(Boolean).join(", ");
      byId("runs").append(html("option", {}, `${clip(entry.title, 80)} (${facts})`));
    }
    byId("runs").addEventListener("change", () => this.open(byId("runs").selectedIndex));
    const having = (kind) => index.runs.findIndex((entry) => entry.findings[kind]);
    this.open(["witness", "violation", "blocked"].map(having).find((n) => n !== NONE) ?? 0);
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
    if (number in this.index.runs) this.select(number, this.runAt(number).opening);
  }

  move(row = NONE) {
    if (row !== NONE) this.select(this.number, row);
  }

  follow(row) {
    if (row === undefined) return;
    this.#trail.push([this.number, this.row]);
    this.move(row);
  }

  back() {
    if (this.#trail.length) this.select(...this.#trail.pop());
  }

  select(number, row) {
    if (number !== this.number) {
      this.run = this.runAt(number);
      byId("runs").selectedIndex = number;
      byId("legend").replaceChildren(...legend(this.run));
    }
    [this.number, this.row] = [number, row];
    const { run } = this;
    const panel = byId("details");
    // Whatever has the focus there is about to go.
    if (panel.contains(document.activeElement)) panel.focus();
    panel.replaceChildren(...details(run, row, (other) => this.follow(other)));
    panel.scrollTop = 0;
    this.findings.follow(number, row);
    this.drawing.show(run, row);
    const caption = captionOf(run, row).map(([, text]) => clip(text, 120));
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

  // What `key` does, where it is pressed. Elsewhere, arrows scroll as they always do.
  action({ key, shiftKey, target }) {
    const { run, row, findings } = this;
    const by = (rows) => () => this.move(clamp(row + rows, 0, run.size - 1));
    const vertical = (step) => (shiftKey ? () => this.move(run.along(row, step)) : by(step));
    const anywhere = {
      n: () => findings.step(1),
      p: () => findings.step(-1),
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
    const local = target.id === "findings" ? inList : target.closest("#details") ? {} : inChart;
    return anywhere[key] ?? local[key];
  }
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
  byId("chart").focus();
  document.addEventListener("keydown", (press) => {
    // AltGr, which types brackets on many keyboards, arrives as Ctrl with Alt.
    const chord = press.metaKey || (press.ctrlKey !== press.altKey && !"[]".includes(press.key));
    if (chord || press.target.closest("select, dialog")) return;
    const action = { t: switchTheme, "?": showKeys }[press.key] ?? viewer?.action(press);
    if (!action) return;
    press.preventDefault();
    action();
  });
}

start();
