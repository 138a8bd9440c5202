// The panel in which a model is asked for a script, or for a change to one.
import { cost, count, failure, fill, h, Job, server } from "./common.js";

function used(usage) {
  if (usage.cached && !usage.requests) return "From the cache";
  return `${count(usage.input_tokens + usage.output_tokens, "token")} · ${cost(usage).join(" ").toLowerCase()}`;
}

export class Chat {
  #log = h("div.log");
  #hint = h("p.faint");
  #send = h("button.primary", {}, "Send");
  #stop = h("button", { type: "button", hidden: true }, "Stop");
  #earlier = [];
  #turnedDown = new Set();
  busy = false;

  /** `script()` gives the text to change, and `propose(text, request)` takes the model's. */
  constructor(script, propose) {
    Object.assign(this, { script, propose });
    this.input = h("textarea", { ariaLabel: "Request", required: true });
    const form = h(
      "form",
      {},
      this.input,
      h("div.row", {}, this.#send, this.#stop, h("span.status", {}, "Shift+Enter for a new line")),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      if (!this.busy && this.input.value.trim()) this.#ask(this.input.value.trim());
    };
    this.input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    };
    this.#log.append(h("h2", {}, "Ask the model"), this.#hint);
    this.element = h("div.panel.chat", {}, this.#log, form);
  }

  /** Word the panel for a script that is empty, or not. */
  greet(isEmpty) {
    this.input.placeholder = isEmpty
      ? "Summarize each file in a folder, then list the open questions"
      : "Also output a one-line title";
    this.#hint.textContent = `${isEmpty ? "Say what the agent should do." : "Say what to change."} You will see a diff to accept. Nothing is saved or run until you say so.`;
  }

  /** The requests behind a proposal that was turned down no longer describe the script, and get a new answer. */
  forget(proposals) {
    for (const request of this.#earlier.splice(-proposals, proposals)) this.#turnedDown.add(request);
  }

  async #ask(request) {
    const thought = h("div.thought"),
      text = h("pre"),
      retries = h("div");
    const reply = h("div.reply.writing", {}, retries, thought, text);
    const job = new Job((event) => {
      const isAtEnd = this.#log.scrollHeight - this.#log.scrollTop - this.#log.clientHeight < 60;
      if (event.event === "text") text.append(event.text);
      if (event.event === "thought") thought.append(event.text);
      if (event.event === "note") retries.append(h("p.faint", {}, event.text));
      if (event.event === "retry") {
        retries.append(h("p.faint", {}, `Asking again: ${event.problems[0]}`));
        fill(text);
      }
      if (isAtEnd) this.#toEnd();
    });
    this.#stop.onclick = job.stop;
    this.#log.append(h("p.request", {}, request), reply);
    this.input.value = "";
    this.#setBusy(true);
    try {
      const made = await server.create(request, {
        text: this.script(),
        earlier: this.#earlier,
        refresh: this.#turnedDown.has(request),
        ...job.options,
      });
      const reasoning = thought.hasChildNodes() && h("details", {}, h("summary.faint", {}, "Reasoning"), thought);
      const remark = (made.remark || "Here is the script.")
        .split(/`([^`\n]+)`/)
        .map((part, index) => (index % 2 ? h("code", {}, part) : part));
      fill(reply, retries, reasoning, h("p", {}, remark), h("small", {}, used(made.usage)));
      this.#earlier.push(request);
      await this.propose(made.text, request);
    } catch (error) {
      fill(reply, retries, job.wasStopped(error) ? h("p.faint", {}, "Stopped.") : failure(error));
      job.usage(error).then((usage) => usage && reply.append(h("small", {}, used(usage))));
      this.input.value ||= request;
    }
    reply.classList.remove("writing");
    this.#setBusy(false);
  }

  #setBusy(busy) {
    if ([this.#send, this.#stop].includes(document.activeElement)) this.input.focus();
    this.busy = this.#send.disabled = busy;
    this.#stop.hidden = !busy;
    this.#toEnd();
  }

  #toEnd() {
    this.#log.scrollTop = this.#log.scrollHeight;
  }
}
