// The findings of all runs as one list, of which only the lines on screen are made.

const FINDING_HEIGHT = 26;

class FindingList {
  #frame = byId("findings");
  #starts = []; // how many findings come before each run's
  #current = NONE;

  constructor(entries, runAt, select) {
    [this.entries, this.runAt, this.select] = [entries, runAt, select];
    this.size = 0;
    for (const { findings } of entries) {
      this.#starts.push(this.size);
      this.size += Object.values(findings).reduce((sum, count) => sum + count);
    }
    byId("findings-title").append(span("remark", ` ${tally(entries) || "none"}`));
    this.#frame.hidden = !this.size;
    placed(byId("findings-sheet"), { height: this.size * FINDING_HEIGHT });
    this.#frame.addEventListener("scroll", () => this.#draw());
    this.#frame.addEventListener("click", (click) => {
      const place = click.target.closest("[role=option]")?.getAttribute("aria-posinset");
      if (place) this.go(place - 1);
    });
  }

  go(place) {
    if (!this.size) return;
    this.#current = (place + this.size) % this.size;
    const [number, mark] = this.#at(this.#current);
    this.select(number, mark.row);
  }

  step(direction) {
    const between = direction > 0 ? this.next : this.next - 1;
    this.go(this.#current === NONE ? between : this.#current + direction);
  }

  // Keep up with the selection, however it was made.
  follow(number, row) {
    const rows = this.runAt(number).findings.map((mark) => mark.row);
    const start = this.#starts[number];
    this.next = start + rank(rows, row);
    if (rows[this.#current - start] !== row) {
      this.#current = rows[this.next - start] === row ? this.next : NONE;
    }
    if (this.#current !== NONE) {
      const [frame, top] = [this.#frame, this.#current * FINDING_HEIGHT];
      frame.scrollTop = clamp(frame.scrollTop, top + FINDING_HEIGHT - frame.clientHeight, top);
    }
    this.#draw();
  }

  #at(place) {
    const number = rank(this.#starts, place + 1) - 1;
    return [number, this.runAt(number).findings[place - this.#starts[number]]];
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#frame;
    const first = Math.floor(scrollTop / FINDING_HEIGHT);
    const end = Math.min(this.size, first + Math.ceil(clientHeight / FINDING_HEIGHT) + 2);
    byId("findings-sheet").replaceChildren(...range(first, end).map((place) => this.#line(place)));
    if (first <= this.#current && this.#current < end) {
      this.#frame.setAttribute("aria-activedescendant", `finding-${this.#current}`);
    } else {
      this.#frame.removeAttribute("aria-activedescendant");
    }
  }

  #line(place) {
    const [number, { kind, name, row }] = this.#at(place);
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
      icon(symbol(kind)),
      span(`word ${kind}`, WORDS[kind]),
      name && html("code", {}, name),
      span("", `at ${run.name(row)}`),
      this.entries.length > 1 && span("remark", run.title),
    );
    return placed(line, { top: place * FINDING_HEIGHT, height: FINDING_HEIGHT });
  }
}

function tally(entries) {
  const [violations, blocked, shown] = ["violation", "blocked", "witness"].map((kind) =>
    entries.reduce((sum, entry) => sum + entry.findings[kind], 0),
  );
  return [
    violations && counted(violations, "violation"),
    blocked && `${grouped(blocked)} blocked`,
    shown && `${grouped(shown)} in question`,
  ]
    .filter(Boolean)
    .join(", ");
}
