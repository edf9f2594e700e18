// All about the selected event.

// `chosen` is the mark whose reason comes first, and `choose` picks another.
function details(run, row, chosen, follow, choose) {
  const link = (at) => button("link", () => follow(at), run.name(at));
  const section = (id, title, body) => html("section", { id }, html("h3", {}, title), body);
  const none = (text) => html("p", { class: "none" }, text);
  const rest = run.marksAt(row).filter((mark) => mark !== chosen);
  const answer = rest.find((mark) => mark.kind === "witness"); // it explains the other guards
  const others = rest.filter((mark) => mark !== answer);
  const other = (mark) => html("li", {}, button("chip", () => choose(mark), markTitle(mark)));
  const context = contextOf(run, row, link);
  const variables = run.variables(row);
  const kept = run.kept(row);
  const messages = messagesOf(run, row, link);
  return [
    html("h2", {}, span("name", run.name(row)), " ", span("label", clip(run.labelOf(row), 400))),
    html("p", { class: "place" }, placeOf(run, row)),
    html(
      "div",
      { class: "lead" },
      chosen &&
        html(
          "div",
          { class: "marks" },
          markCard(chosen),
          answer?.reason && markCard(answer),
          others.length && section("others", "Also at this event", pagedList("", others, other)),
        ),
      context.length && html("div", { class: "context" }, context),
    ),
    section(
      "guards",
      "Guards, part by part",
      guardList(run, row, chosen, link) || none("None is asked here."),
    ),
    section(
      "variables",
      "Variables",
      variables.length
        ? pagedList("table", variables, (variable) => variableRow(variable, row, link), 30)
        : none("None is set."),
    ),
    kept.length &&
      section(
        "kept",
        "Kept values",
        pagedList("table", kept, (entry) => keptRow(run, entry, row, link), 30),
      ),
    section(
      "knows",
      "Latest known of each lifeline",
      pagedList("table", [...run.lifelines.keys()], (lane) => knownRow(run, row, lane, link), 16),
    ),
    messages.length &&
      section(
        "messages",
        "Messages",
        pagedList("", messages, (make) => make()),
      ),
  ].filter(Boolean);
}

function placeOf(run, row) {
  const [message, time] = [run.chatMessage[row], run.time[row]];
  return [
    `${run.texts[run.file[row]]}:${run.line[row]}`,
    message && `, message ${message}`,
    time !== NONE && `, time ${clip(run.texts[time], 200)}`,
    run.clock(row) !== undefined && span("now", `, now() = ${clip(run.clock(row), 200)}`),
  ];
}

const markTitle = ({ kind, name }) => [
  icon(symbol(kind)),
  span(`word ${kind}`, WORDS[kind]),
  html("code", {}, name),
];

function markCard({ kind, name, recorded, reason }) {
  const unargued = !reason && (kind === "violation" || kind === "blocked");
  return html(
    "div",
    { class: `card ${kind}` },
    html(
      "div",
      { class: "card-title" },
      markTitle({ kind, name }),
      recorded !== null && span("remark", `the run recorded ${recorded}`),
    ),
    reason && html("div", { class: "reason" }, reason.split("\n").map(reasonLine)),
    unargued &&
      html("p", { class: "none" }, "There are too many findings to give this one's reason."),
  );
}

// Indented by a margin, so that a line which wraps stays under its own start.
function reasonLine(line) {
  const text = line.trimStart();
  const depth = (line.length - text.length) / 2;
  return placed(html("div", { class: depth ? "step" : "" }, text), {
    marginLeft: 9 * Math.max(0, depth - 1),
  });
}

// The chosen guard comes first, and opens. Then come the others that something is said of.
function guardList(run, row, chosen, link) {
  const marks = run.marksAt(row);
  const named = new Set(marks.map((mark) => mark.name));
  const marked = run.asked(row).filter(({ name }) => named.has(name));
  marked.sort((a, b) => (b.name === chosen.name) - (a.name === chosen.name));
  const others = run.asked(row).filter(({ name }) => !named.has(name));
  const tree = new PartTree(run, link);
  const all = !marked.length || chosen.kind === "witness";
  const make = (guard) => tree.guard(guard, row, all || guard.name === chosen.name);
  return run.asked(row).length && pagedList("tree", [...marked, ...others], make);
}

function variableRow([name, value, setter], row, link) {
  const origin = setter === row ? "set here" : ["set at ", link(setter)];
  return html("li", {}, html("code", {}, name), valueOf(value), span("remark", origin));
}

function keptRow(run, { name, key, value, writer }, row, link) {
  const origin =
    writer === row ? "written here" : ["written at ", link(writer), run.age(row, writer)];
  const entry = html("code", {}, key === undefined ? name : `${name}[${clip(key, 200)}]`);
  return html("li", { "data-row": writer }, entry, valueOf(value), span("remark", origin));
}

function knownRow(run, row, lane, link) {
  const latest = run.past(row)[lane];
  const item = (...cells) => html("li", { "data-lane": lane, "data-row": latest }, ...cells);
  if (latest === NONE)
    return item(span("", clip(run.lifelines[lane], 60)), span("none", "nothing"));
  if (latest === row) return item(span("", run.name(row)), span("none", "this event"));
  const label = run.labelOf(latest);
  return item(
    link(latest),
    html("div", {}, label && span("", clip(label, 120)), assignments(run.variables(latest))),
    span("remark", `${run.index[latest]} of ${run.histories[lane].length}`),
  );
}

function messagesOf(run, row, link) {
  const item = (words, what) => (other) => () => html("li", {}, words, what(other));
  return [
    ...run.senders[row].map(item("Received from ", link)),
    ...run.receivers(row).map(item("Sent to ", link)),
    ...run.lostTo(row).map(item("Never received by ", (lane) => clip(run.lifelines[lane], 60))),
  ];
}
