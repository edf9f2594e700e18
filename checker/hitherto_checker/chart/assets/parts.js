// A guard part by part. A part's operands are made only when it is opened, so a formula that
// shares its parts costs what is shown of it, and not what it would be if written out.

const OPENED_AT_FIRST = 40; // rows
const DEEPEST_AT_FIRST = 8;
const WIDE = 12; // operands

const truthSign = (truth) => span(`truth ${truth}`, truth ? "✓ true" : "✗ false");

class PartTree {
  #opened = new Set();
  #budget = OPENED_AT_FIRST;

  constructor(run, link) {
    this.run = run;
    this.link = link;
  }

  guard({ name, keyword, part }, row, open) {
    const title = [span("keyword", `${keyword} `), html("b", {}, name)];
    return this.#item(title, this.run.truth(part, row), [], open, () =>
      this.#list(this.run.guards.parts[part], part, row),
    );
  }

  // A guard that is a chain lists its operands directly, as its own text would only repeat them.
  #list({ word }, part, row) {
    if (word === "and" || word === "or") {
      const remark = html("div", { class: "remark" }, word === "and" ? "all of" : "any of");
      return [remark, this.#operands(part, row, 1, true)];
    }
    return [html("ul", {}, this.#part(part, row, [], 1, true, false))];
  }

  #part(number, row, remarks, depth, deciding, named = true) {
    const { run } = this;
    const { text, name, operands, reads } = run.guards.parts[number];
    const title = [named && name && html("b", {}, `${name} = `), text];
    const facts = reads?.length && pagedList("reads", reads, (term) => this.#reading(term, row));
    const places = this.#places(number, row);
    const leaf = !operands.length || places[0]?.row === NONE;
    const below = [...remarks, places[0]?.own, facts].filter(Boolean);
    const key = `${number} ${row}`;
    const open = deciding && depth < DEEPEST_AT_FIRST && !this.#opened.has(key);
    if (open) this.#opened.add(key);
    const inside = leaf ? null : (first) => [this.#operands(number, row, depth + 1, first)];
    const item = this.#item(title, run.truth(number, row), below, open, inside);
    return filled(item, { "data-part": number, "data-row": row }, []);
  }

  #item(title, truth, below, open, inside) {
    const formula = html("code", {}, title);
    const item = html("li", { class: "part" });
    if (!inside) return filled(item, {}, [span("line", truthSign(truth), formula), below]);
    const body = html("div", { class: "operands" });
    const set = (shown, first) => {
      toggle.setAttribute("aria-expanded", shown);
      body.replaceChildren(...(shown ? inside(first) : []));
    };
    const flip = () => set(!body.firstChild, false);
    const toggle = button("line", flip, truthSign(truth), formula);
    set(open && this.#budget > 0, true);
    return filled(item, {}, [toggle, below, body]);
  }

  #operands(number, row, depth, first) {
    const { run } = this;
    const { word, operands } = run.guards.parts[number];
    const places = this.#places(number, row);
    const deciding = (operand) => {
      if (word === "and" || word === "or")
        return run.truth(operand, row) === run.truth(number, row);
      return word !== "implies" || operand === operands[0] || run.truth(operands[0], row);
    };
    let order = [...operands.keys()];
    if (operands.length > WIDE) {
      const [front, back] = [true, false].map((is) =>
        order.filter((n) => deciding(operands[n]) === is),
      );
      order = [...front, ...back];
    }
    this.#budget -= Math.min(WIDE, operands.length);
    const make = (n) => {
      const { row: at = row, remark } = places[n] ?? {};
      return this.#part(operands[n], at, [remark], depth, first && deciding(operands[n]));
    };
    return pagedList("", order, make, WIDE);
  }

  // The event at which each operand is shown, if not this one: the one that settles the part.
  // `own` is a remark on the part, and `remark` one on the operand.
  #places(number, row) {
    const { run } = this;
    const { word, operands, watched } = run.guards.parts[number];
    const say = (...words) => html("div", { class: "remark" }, words);
    const age = (at) => (word.endsWith("_within") ? run.age(row, at) : "");
    const found = (at, words) => ({ row: at, remark: say(words, this.link(at), age(at)) });
    const search = (operand, truth, words, otherwise) => {
      const at = run.last(row, (earlier) => run.truth(operand, earlier) === truth);
      return at === NONE ? { remark: say(otherwise) } : found(at, words);
    };
    const readAt = (at, otherwise) => [
      { row: at, own: at === NONE ? say(otherwise) : say("read at ", this.link(at)) },
    ];
    const began = (operand) => search(operand, true, "last true at ", "never true so far");
    switch (word) {
      case "at":
        return readAt(run.latestWatched(row, watched), this.#unknown(watched));
      case "prev":
        return readAt(run.along(row, -1), "there is no event before");
      case "once":
      case "once_within":
        return [began(operands[0])];
      case "historically":
      case "historically_within":
        return [search(operands[0], false, "last false at ", "always true so far")];
      case "since":
      case "since_within": {
        const start = began(operands[1]);
        const lapsed = start.row !== undefined && !run.truth(number, row);
        const lapse = lapsed ? search(operands[0], false, "last false at ") : {};
        return [lapse.row > start.row ? lapse : {}, start]; // a window also ends by age
      }
      case "seen": {
        const holds = (at) => run.knows(row, at) && run.truth(operands[0], at);
        const at = run.truth(number, row) ? range(0, row + 1).findLast(holds) : NONE;
        return [
          at === NONE ? { remark: say("true nowhere in the causal past") } : found(at, "true at "),
        ];
      }
      case undefined: // an atom
      case "not":
      case "and":
      case "or":
      case "implies":
      case "iff":
        return [];
      default:
        throw new Error(`unknown operator: ${word}`);
    }
  }

  #unknown(watched) {
    return `no ${clip(this.run.guards.watched[watched], 60)} event is known`;
  }

  #reading(term, row) {
    const { text, watched, path } = term;
    const at = watched === undefined ? row : this.run.latestWatched(row, watched);
    const name = html("code", {}, text);
    if (at === NONE) return html("li", {}, name, `: ${this.#unknown(watched)}`);
    if (term.kept !== undefined) return html("li", { class: "kept" }, name, this.#kept(term, at, row));
    const [value, setter] = this.run.reading(path, at);
    return html(
      "li",
      {},
      name,
      value === undefined ? " is not set" : [" = ", valueOf(value)],
      at !== row && [" at ", this.link(at)],
      value !== undefined && setter !== at && [", set at ", this.link(setter)],
    );
  }

  // A table's entries are under "Kept values", at the event that this names.
  #kept({ kept, isTable, isOld }, latest, row) {
    const at = isOld ? this.run.along(latest, -1) : latest;
    const entries = this.run.kept(at).filter(({ name }) => name === kept);
    const where = at !== row && at !== NONE && [" at ", this.link(at)];
    if (isTable) return [` has ${entries.length} ${entries.length === 1 ? "key" : "keys"}`, where];
    if (!entries.length) return [" holds no write", where];
    const [{ value, writer }] = entries;
    return [" = ", valueOf(value), where, writer !== at && [", written at ", this.link(writer)]];
  }
}

const SHORT_VALUE = 160;

function valueOf(text) {
  const node = html("code", { class: "value" }, clip(text, SHORT_VALUE));
  const whole = () => {
    node.replaceChildren(text);
    node.tabIndex = -1;
    node.focus();
  };
  if (text.length > SHORT_VALUE) node.append(button("link", whole, "show all"));
  return node;
}
