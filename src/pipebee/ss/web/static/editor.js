// A text area with clear text, over lines that the server has highlighted.
import { fill, h } from "./common.js";

const INDENT = "    ";
const textOf = (pieces) => pieces.map(([, text]) => text).join("");

/** The pieces of a line between two offsets. */
function slice(pieces, start, end = Infinity) {
  let at = 0;
  return pieces.flatMap(([kind, text]) => {
    const part = text.slice(Math.max(0, start - at), Math.max(0, end - at));
    at += text.length;
    return part ? [[kind, part]] : [];
  });
}

/** How many items two sequences share at the start, and how many of the rest at the end. */
function shared(a, b) {
  const most = Math.min(a.length, b.length);
  let head = 0,
    tail = 0;
  while (head < most && a[head] === b[head]) head++;
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  return [head, tail];
}

/** A line that was just typed in keeps its colours until the server has seen it. */
function retyped(pieces, text) {
  const old = textOf(pieces);
  const [head, tail] = shared(old, text);
  const before = slice(pieces, 0, head);
  return [
    ...before,
    [before.at(-1)?.[0] ?? "", text.slice(head, text.length - tail)],
    ...slice(pieces, old.length - tail),
  ];
}

export const spans = (pieces) => pieces.map(([className, text]) => (className ? h("span", { className }, text) : text));

function row({ pieces, problem }) {
  if (!problem) return h("div.line", {}, spans(pieces));
  const text = textOf(pieces);
  const start = [...text].slice(0, problem.column - 1).join("").length;
  const end = start + text.slice(start).match(/^[$%]?[\p{L}\p{N}_.-]+|^\s*\S*/u)[0].length;
  const marked = [
    spans(slice(pieces, 0, start)),
    h("u", {}, spans(slice(pieces, start, end))),
    spans(slice(pieces, end)),
  ];
  const note = h("i", {}, problem.vibe ? "vibe line" : problem.message);
  return h(problem.vibe ? "div.line.vibe" : "div.line.wrong", {}, problem.vibe ? spans(pieces) : marked, note);
}

export class Editor {
  #lines = [];
  #shown = h("div.lines", { ariaHidden: "true" });
  #mayLeave = false;

  constructor(onChange) {
    this.input = h("textarea", { ariaLabel: "Script", spellcheck: false, autocapitalize: "off", autocomplete: "off" });
    this.element = h("div.code", {}, h("div.sheet", {}, this.#shown, this.input));
    this.input.oninput = () => {
      this.#follow();
      onChange();
    };
    this.input.onkeydown = (event) => this.#key(event);
    this.#follow();
  }

  get text() {
    return this.input.value;
  }

  set text(text) {
    this.input.value = text;
    this.#follow();
  }

  /** Like setting `text`, as an edit that can be undone. */
  replace(text) {
    this.input.focus();
    this.input.select();
    if (document.activeElement !== this.input || !document.execCommand("insertText", false, text)) this.text = text;
  }

  /** Show what the server made of the present text. */
  mark({ lines, problems }) {
    this.#draw(lines.map((pieces, index) => ({ pieces, problem: problems.find(({ line }) => line === index + 1) })));
  }

  flag(line, className, isOn) {
    this.#shown.children[line - 1]?.classList.toggle(className, isOn);
  }

  clearFlags() {
    for (const line of this.#shown.querySelectorAll(".busy, .failed")) line.classList.remove("busy", "failed");
  }

  goTo(line, column) {
    const lines = this.text.split("\n", line);
    const at = [...lines.slice(0, -1), [...lines.at(-1)].slice(0, column - 1).join("")].join("\n").length;
    this.input.focus({ preventScroll: true });
    this.input.setSelectionRange(at, at);
    this.#shown.children[line - 1]?.scrollIntoView({ block: "center" });
  }

  #follow() {
    const old = this.#lines,
      texts = this.text.split("\n");
    const [head, tail] = shared(
      old.map(({ pieces }) => textOf(pieces)),
      texts,
    );
    const changed = texts
      .slice(head, texts.length - tail)
      .map((text) => ({ pieces: retyped(old[head]?.pieces ?? [], text) }));
    this.#draw([...old.slice(0, head), ...changed, ...old.slice(old.length - tail)]);
  }

  #draw(lines) {
    const keys = (list) => list.map((line) => (line.key ??= JSON.stringify(line)));
    const [head, tail] = shared(keys(this.#lines), keys(lines));
    for (const gone of [...this.#shown.children].slice(head, this.#lines.length - tail)) gone.remove();
    const added = fill(new DocumentFragment(), lines.slice(head, lines.length - tail).map(row));
    this.#shown.insertBefore(added, this.#shown.children[head] ?? null);
    this.#lines = lines;
  }

  /** Tab indents, unless it follows Escape. Enter keeps the indentation. */
  #key(event) {
    const mayLeave = this.#mayLeave;
    this.#mayLeave = event.key === "Escape";
    if (this.input.readOnly || event.isComposing || event.shiftKey || event.ctrlKey || event.metaKey || event.altKey)
      return;
    const { selectionStart: start, selectionEnd: end } = this.input;
    let typed;
    if (event.key === "Tab" && !mayLeave && start === end) typed = INDENT;
    if (event.key === "Enter") {
      const line = this.text.slice(0, start).split("\n").at(-1);
      typed = `\n${line.match(/^[ \t]*/)[0]}${/^\s*(if|elif|else|try|for|def)\b.*:\s*$/.test(line) ? INDENT : ""}`;
    }
    if (typed && document.execCommand("insertText", false, typed)) event.preventDefault();
  }
}

/** The lines of a diff, as the server gives them. */
export function diffView(lines) {
  const tags = { " ": "div.line", "+": "ins.line", "-": "del.line" };
  return h(
    "div.code.diff",
    { tabIndex: 0 },
    h(
      "div.lines",
      {},
      lines.map(([sign, pieces]) => h(tags[sign], {}, spans(pieces))),
    ),
  );
}
