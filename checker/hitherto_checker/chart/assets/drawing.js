// The chart. Only the rows and lifelines near the screen are ever in the document.

const ROW = 34;
const HEAD = 44; // the height of the lifelines' names
const NARROWEST = 104;
const WIDEST = 230;
const MARGIN = 110; // room on the right for the last lifeline's captions
const SPARE_ROWS = 8;
const LETTER = 7.3; // the width of a caption's character
const LONGEST_BOWED = 30; // rows
const LONGEST_CAPTION = 72;
const FAIR_CAPTION = 32; // with this much clear room, a caption stays on the right

class Drawing {
  #frame = byId("chart");

  constructor(select) {
    this.#frame.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.run && this.#fit()).observe(this.#frame);
    byId("drawing").addEventListener("click", (click) => {
      const row = click.target.closest("[data-row]")?.dataset.row;
      if (row !== undefined) select(Number(row));
    });
  }

  get rowsOnScreen() {
    return Math.max(1, Math.floor((this.#frame.clientHeight - HEAD) / ROW));
  }

  // `mark` is the one chosen at `row`. Elsewhere, a caption names `rule` if it can.
  show(run, row, mark, rule) {
    const [frame, changed] = [this.#frame, run !== this.run];
    [this.run, this.selected, this.mark, this.rule] = [run, row, mark, rule];
    if (changed) {
      this.#measure();
      frame.scrollTo(0, 0);
    }
    const [x, y] = [this.#x(run.lane[row]), this.#y(row)];
    frame.scrollTo(
      revealing(frame.scrollLeft, frame.clientWidth, x, this.pitch / 2, this.pitch / 2, 0.5),
      revealing(frame.scrollTop, frame.clientHeight, y, HEAD + ROW, ROW, 0.65),
    );
    this.draw();
  }

  draw() {
    const { run, pitch } = this;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.#frame;
    const near = (start, length, step, spare, count) =>
      range(
        Math.max(0, Math.floor(start / step) - spare),
        Math.min(count, Math.ceil((start + length) / step) + spare),
      );
    const rows = near(scrollTop - HEAD, clientHeight, ROW, SPARE_ROWS, run.size);
    const lanes = near(scrollLeft, clientWidth, pitch, 2, run.lifelines.length);
    const left = Math.max(0, scrollLeft - pitch);
    const top = Math.max(0, scrollTop - SPARE_ROWS * ROW);
    const width = Math.min(this.width - left, clientWidth + 2 * pitch);
    const height = Math.min(this.height - top, clientHeight + 2 * SPARE_ROWS * ROW);
    // Coordinates are from this corner, as SVG's own lose precision far down a long run.
    this.view = { left, top, width, height };
    placed(byId("drawing"), this.view).replaceChildren(
      ...lanes.flatMap((lane) => this.#lifeline(lane)),
      ...this.#messages(),
      ...rows.flatMap((row) => (run.lostTo(row).length ? this.#lost(row, lanes) : [])),
      ...rows.map((row) => this.#event(row)),
      ...lanes.flatMap((lane) => this.#shade(lane)),
    );
    byId("lifelines").replaceChildren(...lanes.map((lane) => this.#heading(lane)));
  }

  #fit() {
    this.#measure();
    this.draw();
  }

  #measure() {
    const { clientWidth, clientHeight } = this.#frame;
    const count = this.run.lifelines.length;
    this.pitch = clamp(Math.floor((clientWidth - MARGIN) / count), NARROWEST, WIDEST);
    this.width = Math.max(clientWidth, this.pitch * count + MARGIN / 2);
    this.height = Math.max(clientHeight, HEAD + ROW * (this.run.size + 1));
    placed(byId("sheet"), { width: this.width, height: this.height });
  }

  #x(lane) {
    return Math.round((lane + 0.5) * this.pitch);
  }

  #y(row) {
    return HEAD + ROW * row + ROW * 0.75;
  }

  #point(row, lane = this.run.lane[row]) {
    return [this.#x(lane) - this.view.left, this.#y(row) - this.view.top];
  }

  #heading(lane) {
    const name = this.run.lifelines[lane];
    const own = lane === this.run.lane[this.selected] ? "own" : "";
    const room = Math.floor((this.pitch - 22) / LETTER);
    const text = html("span", { class: own, title: name }, abridged(name, 2 * room));
    const node = html("div", {}, text);
    return placed(node, { left: lane * this.pitch, width: this.pitch });
  }

  #lifeline(lane) {
    const latest = this.run.past(this.selected)[lane];
    const [x, y] = this.#point(latest, lane);
    const line = svg("path", { class: "lifeline", d: `M${x} 0V${this.view.height}` });
    if (latest === NONE || y < 0) return [line];
    const known = `M${x} 0V${Math.min(y, this.view.height)}`;
    return [line, svg("path", { class: "lifeline known", d: known })];
  }

  // A tint over all else, so that it covers the captions' halos too.
  #shade(lane) {
    const latest = this.run.past(this.selected)[lane];
    const [, y] = this.#point(latest, lane);
    if (latest === NONE || y + ROW / 2 < 0) return [];
    const [left, width] = [lane * this.pitch - this.view.left, this.pitch];
    const height = Math.min(y + ROW / 2, this.view.height + ROW);
    return [
      svg("rect", { class: "shade", x: left, width, height }),
      svg("path", { class: "frontier", d: `M${left} ${height}h${width}` }),
    ];
  }

  // Thousands may cross the screen at once, so each style of message is a single path.
  #messages() {
    const { run, selected, view } = this;
    const past = run.past(selected);
    const [first, last] = [view.top, view.top + view.height].map((y) => (y - HEAD) / ROW);
    const styles = ["unknown", "known", "chosen"].map((name) => [name, new Set(), []]);
    for (const [from, to] of run.messages) {
      if (to < first - 1 || from > last) continue;
      const chosen = from === selected || to === selected;
      const [, lines, heads] = styles[chosen ? 2 : Number(to <= past[run.lane[to]])];
      const gap = run.marksAt(to).length || to === selected ? 14 : 7;
      const [start, end] = [this.#point(from), this.#point(to)];
      const between = to - from < LONGEST_BOWED ? range(from + 1, to) : [];
      const bowed = between.some((row) => grazes(start, end, this.#point(row)));
      const [line, head] = arrow(start, end, gap, view.height, bowed);
      lines.add(line);
      if (to <= last) heads.push(head);
    }
    return styles.flatMap(([name, lines, heads]) => [
      svg("path", { class: `message ${name}`, d: [...lines].join("") }),
      svg("path", { class: `head ${name}`, d: heads.join("") }),
    ]);
  }

  // A stub that heads for each addressee, and stops short of it.
  #lost(row, lanes) {
    const [x, y] = this.#point(row);
    const own = this.run.lane[row];
    const targets = this.run.lostTo(row).map((lane) => clamp(lane, lanes[0] - 1, lanes.at(-1) + 1));
    return [...new Set(targets)].flatMap((lane) => {
      const end = this.#point(row, lane)[0] + (lane > own ? -44 : 44);
      return [
        svg("path", { class: "lost", d: `M${x} ${y}L${end} ${y + ROW * 0.6}` }),
        svg("path", { class: "lost-end", d: cross(end, y + ROW * 0.6) }),
      ];
    });
  }

  #markAt(row) {
    return row === this.selected ? this.mark : this.run.markAt(row, this.rule);
  }

  #event(row) {
    const { run, selected, view } = this;
    const [x, y] = this.#point(row);
    const known = run.knows(selected, row) ? "known" : "unknown";
    return svg(
      "g",
      {
        class: `event ${known} ${row === selected ? "selected" : ""}`,
        transform: `translate(${x} ${y})`,
        "data-row": row,
      },
      svg("title", {}, `${run.name(row)} ${run.labelOf(row)}`),
      svg("rect", { class: "target", x: -x, y: -ROW / 2, width: view.width, height: ROW }),
      row === selected && svg("circle", { class: "ring", r: run.marksAt(row).length ? 15 : 11 }),
      symbol(this.#markAt(row)?.kind ?? known),
      this.#caption(row),
    );
  }

  // Beside the event, on a side with room, and above or below its messages on that side.
  // The event's number is on the other side.
  #caption(row) {
    const { run } = this;
    const { scrollLeft, clientWidth } = this.#frame;
    const pieces = captionOf(run, row, this.#markAt(row));
    const length = Math.min(
      LONGEST_CAPTION,
      pieces.reduce((n, [, text]) => n + text.length, 0),
    );
    const gap = run.marksAt(row).length || row === this.selected ? 20 : 12;
    const x = this.#x(run.lane[row]) - scrollLeft;
    if (x < 0 || x > clientWidth) return null;
    const sides = [1, -1].map((sign) => {
      const towards = (lane) => (lane - run.lane[row] || 1) * sign > 0;
      const arriving = run.senders[row].some((other) => towards(run.lane[other]));
      const leaving = [...run.receivers(row).map((to) => run.lane[to]), ...run.lostTo(row)];
      const room = Math.floor(((sign > 0 ? clientWidth - x : x) - gap - 6) / LETTER);
      const lift = arriving ? 8 : -7 * leaving.some(towards); // never over an arrow's head
      const clear = !arriving && !leaving.some(towards) && room >= Math.min(length, FAIR_CAPTION);
      const merit = Math.min(room, length) + (clear && sign > 0 ? LONGEST_CAPTION : 0);
      return { sign, lift, merit, room: Math.min(room, length) };
    });
    const [side, opposite] = sides[1].merit > sides[0].merit ? sides.toReversed() : sides;
    let { room } = side;
    const shown = pieces.map(([classes, text]) => {
      const piece = room > 0 && svg("tspan", { class: classes }, clip(text, room));
      room -= text.length;
      return piece;
    });
    const beside = ({ sign, lift }, classes, children) => {
      const anchor = sign > 0 ? "start" : "end";
      const place = { x: sign * gap, y: 4 + lift, "text-anchor": anchor };
      return svg("text", { class: classes, ...place }, children);
    };
    return [beside(side, "caption", shown), beside(opposite, "number", `#${run.index[row]}`)];
  }
}

// Where to scroll to: nowhere if `at` shows, a little if it is close, else to put it at `share`.
function revealing(start, length, at, before, after, share) {
  const nearest = clamp(start, at + after - length, at - before);
  return Math.abs(nearest - start) <= 2 * after ? nearest : at - length * share;
}

// A caption's pieces, as [classes, text].
function captionOf(run, row, mark) {
  const others = run.marksAt(row).length - 1;
  const pieces = [
    [`word ${mark?.kind}`, mark && `${WORDS[mark.kind].toUpperCase()} ${mark.name}`.trim()],
    ["word", others > 0 && `+${others}`],
    ["label", run.labelOf(row)],
    ["values", captionValues(run, row)],
  ].filter(([, text]) => text);
  return pieces.map(([classes, text], place) => [classes, place ? ` ${text}` : text]);
}

// The label of a call already names its tool, and the news in its answer is the result.
function captionValues(run, row) {
  const isOfCall = run.setAt(row, "tool") === run.texts[run.quoted.get(run.label[row])];
  const pairs = run.sets[row].slice(0, 12).map((pair) => pair.map((text) => run.texts[text]));
  const others = pairs.filter(([name]) => !isOfCall || name !== "tool");
  const result = others.filter(([name]) => isOfCall && name === "result");
  const assignment = ([name, value]) => `${name} = ${clip(value, 80)}`;
  return (result.length ? result : others).map(assignment).join(", ");
}

// A message that ran through another event would seem to be relayed by it.
function grazes([x0, y0], [x1, y1], [x, y]) {
  const area = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0);
  return Math.abs(area) < 8 * Math.hypot(x1 - x0, y1 - y0);
}

// The line and the head of an arrow that ends `gap` short. The line is cut to the drawing's height.
function arrow([x0, y0], [x1, y1], gap, height, bowed) {
  const at = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const head = (dx, dy) => {
    const [x, y] = [x1 - dx * gap, y1 - dy * gap];
    const corner = (side) => at(x - 9 * dx + side * dy, y - 9 * dy - side * dx);
    return `M${at(x, y)}L${corner(3.5)}L${corner(-3.5)}Z`;
  };
  if (x0 === x1) {
    // A lifeline's message to itself steps out to the side.
    const [start, end] = [y0, y1].map((y) => clamp(y, -ROW, height + ROW));
    return [`M${at(x0, start)}l26 12V${end - 12}l-15 7`, head(-0.91, 0.42)];
  }
  const length = Math.hypot(x1 - x0, y1 - y0);
  const [dx, dy] = [(x1 - x0) / length, (y1 - y0) / length];
  if (bowed) {
    const bow = 32 * Math.sign(dx);
    const [x, y] = [(x0 + x1) / 2 - bow * dy, (y0 + y1) / 2 + bow * dx];
    const [ex, ey] = [x1 - x, y1 - y].map((side) => side / Math.hypot(x1 - x, y1 - y));
    const end = at(x1 - ex * (gap + 6), y1 - ey * (gap + 6));
    return [`M${at(x0, y0)}Q${at(x, y)} ${end}`, head(ex, ey)];
  }
  const along = (y) => at(x0 + ((y - y0) * dx) / dy, y);
  const [start, end] = [Math.max(y0, 0), Math.min(y1 - dy * (gap + 6), height)];
  return [`M${along(start)}L${along(end)}`, head(dx, dy)];
}
