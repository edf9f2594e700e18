// What a reason is read against: the user's message and the call, or a workflow's action results.
// Values are laid out from their JSON text and never parsed, so numbers and escapes stay exact.

const FLAT_WIDTH = 80; // an inner collection of plain values, up to this long, stays on its line
const DEEPEST_INDENT = 12;

function contextOf(run, row, link) {
  const block = (id, title, body) => html("section", { id }, html("h3", {}, title), body);
  const [args, text] = ["args", "text"].map((name) => run.setAt(row, name));
  const asked = run.latestUserMessage(row);
  const actions = run.listsActions ? run.actions() : [];
  return [
    asked !== NONE &&
      block(
        "user-message",
        ["The user's latest message", asked !== row && [", at ", link(asked)]].flat(),
        prose(run.setAt(asked, "text")),
      ),
    asked !== NONE && asked !== row && text && block("reply", "The reply", prose(text)),
    args &&
      run.setAt(row, "tool") &&
      block(
        "call",
        ["Arguments of ", html("code", {}, clip(unquoted(run.setAt(row, "tool")), 120))],
        html("div", { class: "quoted json", tabindex: 0 }, jsonLines(args).map(indented)),
      ),
    actions.length &&
      block(
        "actions",
        "The actions' results",
        pagedList("", actions, (at) => actionRow(run, at, link), 30),
      ),
  ].filter(Boolean);
}

function actionRow(run, row, link) {
  const label = clip(run.labelOf(row) || "arguments", 120);
  const results = run.sets[row].map((pair) => pair.map((text) => run.texts[text]));
  return html("li", {}, link(row), " ", html("b", {}, label), assignments(results));
}

function assignments(pairs) {
  const one = ([name, value]) => html("li", {}, html("code", {}, name), " = ", valueOf(value));
  return pagedList("inline", pairs, one, 6);
}

const prose = (text) => html("div", { class: "quoted prose", tabindex: 0 }, unquoted(text));

// A JSON string as its text. What does not print stays an escape.
function unquoted(text) {
  if (!text.startsWith('"')) return text;
  const plain = { '"': "", '\\"': '"', "\\\\": "\\", "\\n": "\n", "\\r\\n": "\n", "\\t": "\t" };
  return text.replace(/\\r\\n|\\.|"/g, (token) => plain[token] ?? token);
}

// JSON text, which may be cut short, as lines of [depth, pieces]. A line wraps between pieces.
function jsonLines(text) {
  const tokens = text.match(/"(?:\\.|[^"\\])*"?|[[\]{},]|[^"[\]{},]+/g);
  const lines = [[0, [""]]];
  const [opens, closes] = [/^[[{]$/, /^[\]}]$/];
  let [depth, flatUntil] = [0, NONE];
  for (const [place, token] of tokens.entries()) {
    if (place > flatUntil && opens.test(token)) {
      const ahead = tokens.slice(place + 1, place + FLAT_WIDTH);
      const end = ahead.findIndex((next) => opens.test(next) || closes.test(next));
      const isShort = ahead.slice(0, end).join("").length <= (depth ? FLAT_WIDTH : 0);
      if (end !== NONE && closes.test(ahead[end]) && isShort) flatUntil = place + 1 + end;
    }
    const breaks = place > flatUntil;
    if (breaks && closes.test(token)) lines.push([--depth, [""]]);
    const [, pieces] = lines.at(-1);
    pieces.push(pieces.pop() + token);
    if (breaks && opens.test(token)) depth++;
    if (breaks && (opens.test(token) || token === ",")) lines.push([depth, [""]]);
    else if (token === ",") pieces.push("");
  }
  return lines;
}

function indented([depth, pieces]) {
  const spans = pieces.flatMap((piece, place) => [place && " ", span("", piece.trimStart())]);
  return placed(html("div", {}, spans), { marginLeft: 12 * Math.min(depth, DEEPEST_INDENT) });
}
