// One agent: its text, whether that is saved, and the panels beside it. It lives on while others are shown.
import { Chat } from "./chat.js";
import { count, explain, fill, h, link, server } from "./common.js";
import { diffView, Editor } from "./editor.js";
import { Runner } from "./runner.js";

const CHECK_AFTER_MS = 80;
const TABS = { view: "Run", edit: "Edit" };
const FILLER = /^(a|an|the|that|which|to|of|in|for|and|me|my|make|write|create|agent|script)$/;

function nameFor(request, isTaken) {
  const words = (request.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).filter((word) => !FILLER.test(word));
  const stem = words.slice(0, 3).join("-").slice(0, 40) || "agent";
  let name = `${stem}.ss`;
  for (let number = 2; isTaken(name); number++) name = `${stem}-${number}.ss`;
  return name;
}

export class Workspace {
  #saved = { text: "", version: null };
  #proposal = null;
  #proposals = 0;
  #seenByModel = []; // the texts that the next proposal takes into account
  #isSaving = false;
  #timer;
  #title = h("h1");
  #newName = h("input.name", { ariaLabel: "File name", placeholder: "name.ss", spellcheck: false });
  #state = h("span.status", { role: "status" });
  #tabs = h("nav.tabs");
  #save = h("button", { onclick: () => this.save() }, "Save");
  #notice = h("div");
  #review = h("div.review", { hidden: true });
  #problems = h("div.problems", { role: "status" });

  /**
   * `name` is null until a new agent is saved. `onSaved(workspace, wasNew)` follows each save, and `onChanged()` each
   * edit. `isTaken(name)` says whether a script has that name, and `isInUse(name)` whether it has work in this page.
   */
  constructor(name, { onSaved, onChanged, isTaken, isInUse }) {
    Object.assign(this, { name, onSaved, onChanged, isTaken, isNameInUse: isInUse });
    this.editor = new Editor(() => this.#changed());
    this.editor.input.placeholder = "Write a script here, or ask the model for one.";
    this.runner = new Runner(this.editor, () => ({ name: this.name, text: this.editor.text }));
    this.chat = new Chat(
      () => this.#textForModel(),
      (text, request) => this.#propose(text, request),
    );
    const header = h("header", {}, this.#title, this.#state, this.#save, this.#tabs);
    const source = h("div.source", {}, this.#notice, this.#review, this.editor.element, this.#problems);
    this.element = h("div.workspace", {}, header, source, this.runner.element, this.chat.element);
  }

  get isDirty() {
    return this.editor.text !== this.#saved.text;
  }

  /** Whether closing the page would lose something. */
  get isInUse() {
    return this.isDirty || this.#proposal !== null || this.runner.busy || this.chat.busy;
  }

  /** `tab` is "view" or "edit". */
  show(tab) {
    this.tab = this.element.dataset.tab = tab;
    this.editor.input.readOnly = this.chat.element.hidden = tab === "view";
    this.runner.element.hidden = tab === "edit";
    fill(this.#title, this.name ?? this.#newName);
    if (this.name && !this.#tabs.hasChildNodes())
      for (const name in TABS) this.#tabs.append(h("a", { href: link(name, this.name), name }, TABS[name]));
    for (const each of this.#tabs.children) each.ariaCurrent = each.name === tab ? "page" : null;
    this.#refresh();
  }

  /** Take up what is on disk, unless an edit, a proposal or a run rests on the text that is shown. */
  async load() {
    if (!this.name || this.isInUse || this.#isSaving) return;
    const known = this.#saved,
      agent = await server.agent(this.name);
    if (!this.isInUse && known === this.#saved && agent.version !== known.version) this.#take(agent);
  }

  async save(version = this.#saved.version) {
    if (this.#isSaving) return;
    const typed = this.#newName.value.trim(),
      text = this.editor.text,
      wasNew = !this.name;
    if (wasNew && !typed) {
      this.#newName.focus();
      return this.#say("Give the agent a file name.");
    }
    const name = this.name ?? (typed.endsWith(".ss") ? typed : `${typed}.ss`);
    if (wasNew && this.isNameInUse(name)) return this.#say(`${name} is open here with unsaved work; choose another name.`);
    this.#isSaving = true;
    try {
      const stored = await server.save(name, text, version);
      this.name = name;
      this.#saved = { text, version: stored.version };
      this.#say(stored.warning);
      this.#refresh(stored.commit ? `Saved and committed as ${stored.commit}` : "Saved");
      this.onSaved(this, wasNew);
    } catch (error) {
      if (error.status === 409 && !wasNew) await this.#conflict().catch((cause) => this.#say(explain(cause)));
      else this.#say(explain(error));
    }
    this.#isSaving = false;
  }

  #take(agent) {
    this.#saved = agent;
    this.editor.text = agent.text;
    this.#mark(agent);
    this.#refresh();
  }

  #say(message) {
    fill(this.#notice, message && h("p.notice.bad", { role: "alert" }, message));
  }

  #refresh(state = "") {
    this.#state.textContent = this.isDirty ? "Unsaved changes" : state;
    this.#save.hidden = this.tab === "view" && !this.isDirty;
    this.#save.disabled = !this.isDirty;
    this.editor.element.hidden = this.#problems.hidden = this.tab === "edit" && !this.#review.hidden;
    this.chat.greet(!this.editor.text.trim());
    this.onChanged();
  }

  #changed() {
    this.#refresh();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(), CHECK_AFTER_MS);
  }

  async #check() {
    const text = this.editor.text;
    try {
      const checked = await server.check(text);
      if (text === this.editor.text) this.#mark(checked);
    } catch (error) {
      fill(this.#problems, h("p", {}, explain(error)));
    }
  }

  #mark(checked) {
    this.editor.mark(checked);
    this.runner.declare(checked.inputs);
    const rows = checked.problems.map(({ line, column, message, vibe }) =>
      h(
        vibe ? "button.vibe" : "button",
        { onclick: () => this.editor.goTo(line, column) },
        h("b", {}, `${line}:${column}`),
        message,
      ),
    );
    fill(this.#problems, rows);
  }

  /** Show a diff in place of the editor. `choices` are [label, action], the likeliest first. */
  async #offer(message, old, next, choices) {
    this.editor.input.readOnly = true; // what is typed now would not be in the diff
    const { lines } = await server
      .request("POST", "/diff", { old, new: next })
      .finally(() => (this.editor.input.readOnly = this.tab === "view"));
    const [added, removed] = ["+", "-"].map((wanted) => lines.filter(([sign]) => sign === wanted).length);
    const buttons = choices.map(([label, action], index) => {
      const onclick = () => {
        this.#review.hidden = true;
        this.#refresh();
        this.editor.input.focus();
        action();
      };
      return h(index ? "button" : "button.primary", { onclick }, label);
    });
    const summary = h(
      "p",
      { tabIndex: -1 },
      h("b", {}, message),
      h("span.status", {}, `${count(added, "line")} added, ${removed} removed`),
    );
    const hadFocus = [this.editor.input, this.#save].includes(document.activeElement);
    fill(this.#review, h("header", {}, summary, h("div.row", {}, buttons)), diffView(lines)).hidden = false;
    this.#refresh();
    if (hadFocus) summary.focus(); // not a button, which a key meant for the text would press
    this.#review.querySelector("ins, del")?.scrollIntoView({ block: "nearest" });
  }

  #textForModel() {
    this.#seenByModel = this.#proposal === null ? [this.editor.text] : [...this.#seenByModel, this.#proposal];
    return this.#seenByModel.at(-1);
  }

  #propose(text, request) {
    this.#proposal = text;
    this.#proposals++;
    this.#newName.value ||= nameFor(request, this.isTaken);
    return this.#showProposal();
  }

  /** Offer the proposal, if one is open. It stays open until it is accepted or discarded. */
  async #showProposal() {
    const text = this.#proposal;
    if (text === null) return;
    const close = () => {
      this.#proposal = null;
      this.#proposals = 0;
    };
    const accept = () => {
      close();
      this.#replace(text);
      this.save();
    };
    const discard = () => {
      this.chat.forget(this.#proposals);
      close();
    };
    if (this.#seenByModel.includes(this.editor.text))
      return this.#offer("The model's proposal", this.editor.text, text, [
        ["Accept and save", accept],
        ["Discard", discard],
      ]);
    return this.#offer("The script has changed since you asked, and the proposal lacks those changes", this.editor.text, text, [
      ["Discard", discard],
      ["Drop my changes and save", accept],
    ]);
  }

  #replace(text) {
    this.editor.replace(text);
    this.#changed();
  }

  async #conflict() {
    const theirs = await server.agent(this.name).catch((error) => {
      if (error.status !== 404) throw error;
      return { text: "", version: null };
    });
    const take = () => {
      this.#saved = theirs;
      this.#replace(theirs.text);
    };
    location.hash = link("edit", this.name);
    await this.#offer(
      `Not saved: the file ${theirs.version ? "has changed on disk" : "was removed"}`,
      theirs.text,
      this.editor.text,
      [
        ["Keep editing", () => {}],
        ...(theirs.version ? [["Load the file", take]] : []),
        [theirs.version ? "Overwrite it" : "Save it again", () => this.save(theirs.version)],
      ].map(([label, action]) => [label, () => (action(), this.#showProposal())]),
    );
  }
}
