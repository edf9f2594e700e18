// The findings of all runs, or those of one rule, as a list. Only the lines on screen are made.

const NARROW = matchMedia("(max-width: 760px)"); // as in style.css: a finding takes two lines
const TALLEST_SHEET = 33e6; // pixels that a browser can scroll

class FindingList {
  #frame = byId("findings");
  #starts = []; // how many findings come before each run's
  #current = NONE;
  #byRule; // for each rule, its counts in each run
  rule; // the name to filter by, or null

  constructor({ runs, rules }, runAt, select) {
    [this.entries, this.runAt, this.select] = [runs, runAt, select];
    const counts = runs.flatMap((entry) => entry.findings);
    this.#byRule = lookUp(counts.map((count) => [count[0], count]));
    const triggered = new Map(rules);
    const names = [...new Set([...triggered.keys(), ...counts.map(([name]) => name)])];
    this.rules = [null, ...names.filter((name) => this.has(name))];
    const option = (name, facts) => html("option", {}, `${clip(name, 80)} (${facts})`);
    const quiet = (name) => {
      const times = triggered.get(name);
      return option(name, times ? `triggered ${counted(times, "time")}` : "never triggered");
    };
    const others = names.filter((name) => name && !this.has(name)).map(quiet);
    byId("rules").append(option("All rules", tally(counts) || "no finding"));
    for (const name of this.rules.slice(1)) {
      byId("rules").append(option(name, tally(this.#byRule(name))));
    }
    if (others.length) {
      byId("rules").append(html("optgroup", { label: "With no finding", disabled: "" }, others));
    }
    this.filter(null);
    this.#frame.addEventListener("scroll", () => this.#draw());
    NARROW.addEventListener("change", () => this.#reveal());
    this.#frame.addEventListener("click", (click) => {
      const place = click.target.closest("[role=option]")?.getAttribute("aria-posinset");
      if (place) this.go(place - 1);
    });
    byId("previous").addEventListener("click", () => this.step(-1));
    byId("next").addEventListener("click", () => this.step(1));
  }

  has(rule) {
    return rule !== "" && this.#byRule(rule).length > 0;
  }

  // The list is drawn at the next `follow`.
  filter(rule) {
    if (rule === this.rule) return;
    [this.rule, this.size, this.#starts] = [rule, 0, []];
    for (const { findings } of this.entries) {
      this.#starts.push(this.size);
      for (const [name, , count] of findings) this.size += name === (rule ?? name) ? count : 0;
    }
    byId("rules").selectedIndex = this.rules.indexOf(rule);
    for (const id of ["findings", "stepper"]) byId(id).hidden = !this.size;
  }

  go(place) {
    if (!this.size) return;
    const [number, mark] = this.at((place + this.size) % this.size);
    this.select(number, mark);
  }

  step(direction) {
    const between = direction > 0 ? this.next : this.next - 1;
    this.go(this.#current === NONE ? between : this.#current + direction);
  }

  // Keep up with the selection, however it was made.
  follow(number, row, mark) {
    const marks = this.runAt(number).findingsOf(this.rule);
    const [start, rows] = [this.#starts[number], marks.map((one) => one.row)];
    this.next = start + rank(rows, row);
    this.#current = marks.includes(mark) ? start + marks.indexOf(mark) : NONE;
    const place = this.#current === NONE ? "–" : grouped(this.#current + 1);
    byId("position").textContent = `${place} of ${grouped(this.size)}`;
    this.#reveal();
  }

  at(place) {
    const number = rank(this.#starts, place + 1) - 1;
    return [number, this.runAt(number).findingsOf(this.rule)[place - this.#starts[number]]];
  }

  get #height() {
    return Math.min(NARROW.matches ? 40 : 26, Math.floor(TALLEST_SHEET / this.size));
  }

  #reveal() {
    const [frame, height] = [this.#frame, this.#height];
    placed(byId("findings-sheet"), { height: this.size * height });
    if (this.#current !== NONE) {
      const top = this.#current * height;
      frame.scrollTop = clamp(frame.scrollTop, top + height - frame.clientHeight, top);
    }
    this.#draw();
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#frame;
    const first = Math.floor(scrollTop / this.#height);
    const end = Math.min(this.size, first + Math.ceil(clientHeight / this.#height) + 2);
    byId("findings-sheet").replaceChildren(...range(first, end).map((place) => this.#line(place)));
    if (first <= this.#current && this.#current < end) {
      this.#frame.setAttribute("aria-activedescendant", `finding-${this.#current}`);
    } else {
      this.#frame.removeAttribute("aria-activedescendant");
    }
  }

  #line(place) {
    const [number, { kind, name, row }] = this.at(place);
    const run = this.runAt(number);
    const line = html(
      "div",
      {
        id: `finding-${place}`,
        role: "option",
        "aria-selected": place === this.#current,
        "aria-posinset": place + 1,
        "aria-setsize": this.size,
      },
      span("what", icon(symbol(kind)), span(`word ${kind}`, WORDS[kind]), html("code", {}, name)),
      span(
        "where",
        span("", `at ${run.name(row)}`),
        this.entries.length > 1 && span("remark", abridged(run.title, NARROW.matches ? 28 : 48)),
      ),
    );
    return placed(line, { top: place * this.#height, height: this.#height });
  }
}

// `counts` are [rule, kind, count].
function tally(counts) {
  const [violations, blocked, shown] = LISTED.map((wanted) =>
    counts.reduce((sum, [, kind, count]) => sum + (kind === wanted ? count : 0), 0),
  );
  return [
    violations && counted(violations, "violation"),
    blocked && `${grouped(blocked)} blocked`,
    shown && `${grouped(shown)} in question`,
  ]
    .filter(Boolean)
    .join(", ");
}
