// One run, as data.py wrote it. An event is its row, and every cause is in an earlier row.
// Truth values are only looked up here: all of them come from the checker's evaluation.

const NONE = -1;
const KINDS = ["violation", "blocked", "witness", "allowed", "unchecked"]; // most telling first
const LISTED = KINDS.slice(0, 3); // the findings
const PASTS_KEPT = 64;

class Run {
  #pasts = new Map();
  #tables = new Map();
  #findings;
  #byRule;

  constructor(data, entry, guards) {
    Object.assign(this, data);
    this.title = entry.title;
    this.listsActions = entry.listsActions;
    this.guards = guards;
    this.size = this.lane.length;
    this.quoted = new Map(data.quoted);
    this.slots = guards.roles.map((role) => new Map(role.parts.map((part, slot) => [part, slot])));
    this.histories = this.lifelines.map(() => []);
    this.index = this.lane.map((lane, row) => this.histories[lane].push(row));
    this.messages = this.senders.flatMap((senders, to) => senders.map((from) => [from, to]));
    this.receivers = lookUp(this.messages);
    this.lostTo = lookUp(this.lost);
    this.marks.sort((a, b) => a.row - b.row || KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
    this.marksAt = lookUp(this.marks.map((mark) => [mark.row, mark]));
    this.#findings = this.marks.filter((mark) => LISTED.includes(mark.kind));
    this.#byRule = lookUp(this.#findings.map((mark) => [mark.name, mark]));
  }

  // Of one rule, or of all if that is null.
  findingsOf(rule) {
    return rule === null ? this.#findings : this.#byRule(rule);
  }

  // The mark to show first. A witness may break other rules beside the one that it is named for.
  opening(rule) {
    const first = (kind) => this.marks.find((mark) => mark.kind === kind);
    const row = first("witness")?.row;
    const own = this.marksAt(row).find((mark) => mark.name === this.title) ?? this.marksAt(row)[0];
    return this.#byRule(rule)[0] ?? own ?? first("violation") ?? first("blocked") ?? this.marks[0];
  }

  // The mark to show at an event: that of `rule`, or else the most telling.
  markAt(row, rule) {
    return this.marksAt(row).find((mark) => mark.name === rule) ?? this.marksAt(row)[0];
  }

  name(row) {
    return `${clip(this.lifelines[this.lane[row]], 60)} #${this.index[row]}`;
  }

  labelOf(row) {
    return this.texts[this.label[row]];
  }

  along(row, steps) {
    return this.histories[this.lane[row]][this.index[row] - 1 + steps] ?? NONE;
  }

  // For each lifeline, its latest row in the causal past of `row`, or NONE.
  past(row) {
    if (!this.#pasts.has(row)) {
      if (this.#pasts.size >= PASTS_KEPT) this.#pasts.clear();
      const { lane, senders } = this;
      const latest = new Int32Array(this.lifelines.length).fill(NONE);
      latest[lane[row]] = row;
      for (let known = row; known >= 0; known--) {
        if (known > latest[lane[known]]) continue;
        for (const from of senders[known]) latest[lane[from]] = Math.max(latest[lane[from]], from);
      }
      this.#pasts.set(row, latest);
    }
    return this.#pasts.get(row);
  }

  knows(row, other) {
    return other <= this.past(row)[this.lane[other]];
  }

  // The event that `@` reads at `row`, for the lifeline at this place in `guards.watched`.
  latestWatched(row, watched) {
    return this.past(row)[this.watched[watched]] ?? NONE;
  }

  // The last event up to `row`, on its lifeline, that passes `test`.
  last(row, test) {
    while (row !== NONE && !test(row)) row = this.along(row, -1);
    return row;
  }

  asked(row) {
    return this.guards.roles[this.roles[this.lane[row]]].asked;
  }

  truth(part, row) {
    const slot = this.slots[this.roles[this.lane[row]]].get(part);
    const table = this.table[row];
    if (!this.#tables.has(table)) this.#tables.set(table, atob(this.tables[table]));
    return Boolean(this.#tables.get(table).charCodeAt(slot >> 3) & (128 >> (slot & 7)));
  }

  // Every variable at `row`, in the order first set, with the event that set it last.
  variables(row) {
    const found = new Map();
    for (const setter of this.histories[this.lane[row]].slice(0, this.index[row])) {
      for (const [name, value] of this.sets[setter]) found.set(name, [value, setter]);
    }
    const { texts } = this;
    return [...found].map(([name, [value, setter]]) => [texts[name], texts[value], setter]);
  }

  // The text of the value that this very event gives a variable, if it does.
  setAt(row, variable) {
    return this.texts[this.sets[row].find(([name]) => this.texts[name] === variable)?.[1]];
  }

  // In the causal past of `row`, or NONE.
  latestUserMessage(row) {
    const isOne = (at) => this.labelOf(at) === "user" && this.setAt(at, "text");
    let at = row;
    while (at !== NONE && !(isOne(at) && this.knows(row, at))) at--;
    return at;
  }

  // In a workflow's run: its first event, which sets the arguments, and its acts.
  actions() {
    return range(0, this.size).filter((at) => this.sets[at].length && (!at || this.labelOf(at)));
  }

  // Each entry of a kept name at `row`, the latest written first. A single value has no key.
  kept(row) {
    if (!this.changes || row === NONE) return [];
    const { texts } = this;
    const found = new Map();
    for (const at of this.histories[this.lane[row]].slice(0, this.index[row])) {
      for (const [name, key, value, isWritten] of this.changes[at]) {
        const id = `${name} ${key}`;
        const writer = isWritten ? at : found.get(id)?.writer;
        if (value === NONE) found.delete(id);
        else found.set(id, { name: texts[name], key: texts[key], value: texts[value], writer });
      }
    }
    return [...found.values()].sort((a, b) => b.writer - a.writer);
  }

  // The text of `now()` at `row`, if the guards use it there.
  clock(row) {
    return this.texts[this.now?.[row]];
  }

  // How long before `row` an earlier event of its lifeline was, to the microsecond.
  age(row, earlier) {
    if (this.clock(row) === undefined || earlier === row) return "";
    let rest = Math.round((this.clock(row) - this.clock(earlier)) * 1e6);
    const pieces = [];
    for (const [unit, size] of Object.entries({ d: 86400e6, h: 3600e6, m: 60e6 })) {
      if (rest >= size) pieces.push(Math.floor(rest / size) + unit);
      rest %= size;
    }
    if (rest || !pieces.length) pieces.push(`${rest / 1e6}s`);
    return `, ${pieces.join(" ")} earlier`;
  }

  // What a path in the guards is at `row`, and the event that set it. No path means the label.
  reading(path, row) {
    if (path === undefined) return [this.texts[this.quoted.get(this.label[row])], row];
    const change = (at) => this.reads[at].find(([changed]) => changed === path);
    const setter = this.last(row, change);
    return [setter === NONE ? undefined : this.texts[change(setter)[1]], setter];
  }
}

// From [key, item] pairs to a function that gives each key's items.
function lookUp(pairs) {
  const groups = new Map();
  for (const [key, item] of pairs) {
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return (key) => groups.get(key) ?? [];
}
