// Each kind of event has a shape and a word of its own, so colour is never the only sign.

const WORDS = {
  violation: "Violation",
  blocked: "Blocked",
  witness: "In question",
  allowed: "Allowed",
  unchecked: "Unchecked",
};
const DIAMOND = "M0-11 11 0 0 11-11 0Z";
const SHAPES = {
  violation: ["M0-11 11.5 9H-11.5Z", "M0-3.5V2M0 5.4V5.5"],
  blocked: [DIAMOND, "M-4.5 0H4.5"],
  witness: ["M-8-8H8V8H-8Z", "M-2.5-2.5H2.5V2.5H-2.5Z"],
  allowed: [DIAMOND, "M-4 0-1 3 4-3"],
  unchecked: [DIAMOND, ""],
};

function symbol(kind) {
  if (!(kind in SHAPES)) return svg("circle", { class: `dot ${kind}`, r: 5 });
  const [outline, sign] = SHAPES[kind];
  return svg(
    "g",
    { class: `symbol ${kind}` },
    svg("path", { class: "outline", d: outline }),
    svg("path", { class: "sign", d: sign }),
  );
}

const icon = (...children) =>
  svg("svg", { class: "icon", viewBox: "-12 -12 24 24", "aria-hidden": "true" }, ...children);

const cross = (x, y) => `M${x - 4} ${y - 4}l8 8m0-8l-8 8`;

function legend(run) {
  const item = (text, ...shapes) => span("", icon(...shapes), text);
  const shade = svg("rect", { class: "shade", x: -12, y: -12, width: 24, height: 24 });
  const kinds = KINDS.filter((kind) => run.marks.some((mark) => mark.kind === kind));
  const lost = svg("path", { class: "lost-end", d: `M-12 0h4m3 0h3${cross(6, 0)}` });
  return [
    item("Causal past", shade, symbol("known")),
    item("Not known", symbol("unknown")),
    ...kinds.map((kind) => item(WORDS[kind], symbol(kind))),
    ...(run.lost.length ? [item("Never received", lost)] : []),
  ];
}
