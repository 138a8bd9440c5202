// The panel that runs a script: its form, its calls as they happen, and its result.
import { asText, cost, count, cut, failure, fill, h, Job, server } from "./common.js";

const CLOCK_MS = 5000;
const STEPS_SHOWN = 300;
const VALUE_SHOWN = 200_000;
const HINTS = { number: "0", json: '{"a": 1}', repo: "A path or an address", file: "A path in the folder" };

/** An input's row of the form, with a `read` that gives its value. */
function field({ name, type, default: fallback }) {
  const isOptional = fallback !== undefined;
  const isLong = type === "string" || type === "json";
  const control = h(isLong ? "textarea" : "input", {
    name,
    ariaLabel: name,
    placeholder: isOptional ? asText(fallback) : (HINTS[type] ?? ""),
    required: type !== "string" && !isOptional,
  });
  if (type === "number") Object.assign(control, { type: "number", step: "any" });
  const row = h(
    "div.field",
    {},
    h("label", { onclick: () => control.focus() }, h("code", {}, `$${name}`), h("small", {}, type)),
  );
  let upload;
  if (type === "file") {
    const picker = h("input", { type: "file", hidden: true });
    picker.onchange = () => {
      [upload] = picker.files;
      if (upload) control.value = upload.name;
    };
    control.oninput = () => (upload = undefined);
    control.setAttribute("list", "files");
    row.append(
      h(
        "div.row",
        {},
        control,
        h("button", { type: "button", onclick: () => ((picker.value = ""), picker.click()) }, "Upload"),
        picker,
      ),
    );
  } else row.append(control);
  const typed = () => (isOptional && !control.value ? undefined : control.value);
  row.read = async () => [name, upload ? { name: upload.name, text: await uploaded(upload) } : typed()];
  return row;
}

async function uploaded(file) {
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} has changed or moved since it was chosen; upload it again`);
  });
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name}: not UTF-8 text`);
  }
}

function shown(value) {
  return h(typeof value === "string" ? "div.value" : "pre.value", {}, cut(asText(value, 2), VALUE_SHOWN));
}

function output([name, value]) {
  const copy = h(
    "button.quiet",
    { onclick: () => navigator.clipboard.writeText(asText(value, 2)).then(() => (copy.textContent = "Copied")) },
    "Copy",
  );
  return h("div.output", {}, h("header", {}, h("code", {}, name), copy), shown(value));
}

/** A row that opens to show more, which is built only then. */
function folded(className, summary, more) {
  const body = h("div");
  const details = h(`details.${className}`, {}, h("summary", {}, summary), body);
  details.ontoggle = details.refresh = () => details.open && fill(body, more());
  return details;
}

export class Runner {
  #fields = new Map();
  #inputs = h("div");
  #start = h("button.primary", {}, "Run");
  #stop = h("button", { type: "button", hidden: true }, "Stop");
  #status = h("span.status", { role: "status" });
  #usage = h("dl.usage", { hidden: true });
  #result = h("div.result");
  #steps = h("div.steps");
  #progress = h("section", { hidden: true }, h("h2", {}, "Calls"), this.#steps);
  #registers = h("section.registers", { hidden: true });
  #calls = new Map();
  #isValid = false;
  #job;
  #clock;
  busy = false;

  /** `script()` gives the name and the text to run. */
  constructor(editor, script) {
    Object.assign(this, { editor, script });
    const form = h(
      "form",
      {},
      h("h2", {}, "Inputs"),
      this.#inputs,
      h("div.row", {}, this.#start, this.#stop, this.#status),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      if (!this.#start.disabled) this.#run();
    };
    form.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    };
    this.element = h("div.panel.runner", {}, form, this.#usage, this.#result, this.#progress, this.#registers);
  }

  /** Lay the form out for these inputs, keeping what was typed. A script with errors has null. */
  declare(inputs) {
    this.#isValid = Boolean(inputs);
    this.#start.disabled = this.busy || !inputs;
    const rows = (inputs ?? []).map((input) => {
      const key = asText(input);
      if (!this.#fields.has(key)) this.#fields.set(key, field(input));
      return this.#fields.get(key);
    });
    const old = [...this.#inputs.children];
    if (!rows.length)
      fill(
        this.#inputs,
        h("p.faint", {}, inputs ? "This script takes no input." : "Mend the script's errors to run it."),
      );
    else if (old.length !== rows.length || rows.some((row, index) => row !== old[index])) fill(this.#inputs, rows);
  }

  async #run() {
    const { name, text } = this.script();
    const job = (this.#job = new Job((event) => this.#event(event)));
    this.#stop.onclick = job.stop;
    this.#setBusy(true, "Running…");
    const began = Date.now();
    const tick = () => (this.#status.textContent = `Running… ${Math.round((Date.now() - began) / 1000)} s`);
    this.#clock = setInterval(tick, CLOCK_MS);
    this.#progress.hidden = this.#registers.hidden = this.#usage.hidden = true;
    fill(this.#steps);
    fill(this.#result);
    try {
      const inputs = Object.fromEntries(
        await Promise.all([...this.#inputs.querySelectorAll(".field")].map((row) => row.read())),
      );
      this.#finish(await server.run(name, inputs, { text, ...job.options }));
    } catch (error) {
      const wasStopped = job.wasStopped(error);
      this.#setBusy(false, wasStopped ? "Stopped" : "Failed");
      this.#showRegisters(error.registers ?? {});
      if (!wasStopped) fill(this.#result, failure(error));
      if (error.line) this.editor.flag(error.line, "failed", true);
      const usage = await job.usage(error);
      if (job === this.#job) this.#showUsage(usage);
    }
  }

  #setBusy(busy, status) {
    const hadFocus = [this.#start, this.#stop].includes(document.activeElement);
    clearInterval(this.#clock);
    this.busy = busy;
    this.#start.disabled = busy || !this.#isValid;
    this.#stop.hidden = !busy;
    if (hadFocus) (busy ? this.#stop : this.#start).focus();
    this.#status.textContent = status;
    this.editor.clearFlags();
    for (const { row } of this.#calls.values()) row.dataset.state = "left";
    this.#calls.clear();
  }

  #finish({ text, outputs, registers, usage, seconds }) {
    this.#setBusy(false, `Done in ${seconds.toFixed(seconds < 1 ? 2 : 1)} s`);
    this.#showUsage(usage);
    const named = Object.entries(outputs).map(([name, value]) => [`$${name}`, value]);
    fill(this.#result, h("h2", {}, "Outputs"), (named.length ? named : [["text", text]]).map(output));
    this.#showRegisters(registers);
  }

  #showRegisters(registers) {
    const rows = Object.entries(registers).map(([name, value]) =>
      folded("step", [h("code", {}, `$${name}`), h("span", {}, cut(asText(value), 200))], () => shown(value)),
    );
    fill(this.#registers, h("h2", {}, "Registers"), h("div.steps", {}, rows)).hidden = !rows.length;
  }

  #showUsage(usage) {
    if (!usage) return;
    const [label, amount] = cost(usage);
    const requests = usage.has_tools ? "Requests, not counting tools" : "Requests";
    const cells = {
      [usage.cached ? `${requests} (+${usage.cached} cached)` : requests]: usage.requests.toLocaleString("en"),
      "Tokens in": usage.input_tokens.toLocaleString("en"),
      "Tokens out": usage.output_tokens.toLocaleString("en"),
      [label]: amount,
    };
    fill(
      this.#usage,
      Object.entries(cells).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
    ).hidden = false;
  }

  #add(row) {
    this.#progress.hidden = false;
    this.#steps.append(row);
    if (this.#steps.childElementCount > STEPS_SHOWN) {
      this.#steps.firstChild.remove();
      this.#progress.firstChild.textContent = `The last ${STEPS_SHOWN} calls`;
    } else this.#progress.firstChild.textContent = "Calls";
  }

  #event(event) {
    if (event.event === "note") return this.#add(h("p.step.note", {}, event.text));
    if (event.event === "call") {
      const call = { line: event.line, used: h("small") };
      const given = event.arguments.map((value) => asText(value));
      const summary = [
        h("b", {}, String(event.line)),
        h("code", {}, event.name),
        h("span", {}, cut(given.join(" "), 200)),
        call.used,
      ];
      call.row = folded("step", summary, () => [shown(given.join("\n")), "value" in call && shown(call.value)]);
      call.row.dataset.state = "busy";
      this.#calls.set(event.id, call);
      this.editor.flag(event.line, "busy", true);
      return this.#add(call.row);
    }
    const call = this.#calls.get(event.id);
    if (!call) return;
    this.#calls.delete(event.id);
    call.value = event.error ?? event.value;
    call.row.dataset.state = event.event;
    call.row.refresh();
    const tokens =
      "input_tokens" in event && (event.cached ? "cached" : count(event.input_tokens + event.output_tokens, "token"));
    call.used.textContent = [tokens, event.seconds >= 0.05 && `${event.seconds.toFixed(1)} s`]
      .filter(Boolean)
      .join(" · ");
    this.editor.flag(
      event.line,
      "busy",
      [...this.#calls.values()].some(({ line }) => line === event.line),
    );
    this.#showUsage(event.usage);
  }
}
