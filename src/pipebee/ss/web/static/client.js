// A client of ss-web, for Node.js 22 or later and for its own page.

/** A request failed. It has the server's fields: status, exit_status, line, problems, usage, registers. */
export class Failure extends Error {
  constructor({ error, ...fields }) {
    super(error);
    Object.assign(this, fields);
  }
}

/** A whole number that a Number would round becomes a BigInt, where the engine shows its digits. */
function parse(json) {
  const isLong = (value, source) => typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return JSON.parse(json, (key, value, context) => (isLong(value, context?.source) ? BigInt(context.source) : value));
}

export class Client {
  #origin;
  #token;

  /** `address` is what ss-web printed. It holds the token, unless that is given apart. */
  constructor(address, token) {
    const url = new URL(address);
    this.#origin = url.origin;
    this.#token = token ?? url.searchParams.get("token");
  }

  /** {folder, model, agents: [{name, about}], files} */
  agents() {
    return this.request("GET", "/agents");
  }

  /** {text, version, inputs: [{name, type}], outputs, problems} of a saved script. */
  agent(name) {
    return this.request("GET", `/agents/${encodeURIComponent(name)}`);
  }

  /** {inputs, outputs, problems} of a script's text. No model is asked. */
  check(text) {
    return this.request("POST", "/check", { text });
  }

  /** `version` is the one that was read, or null for a new file. Gives {version}. */
  save(name, text, version = null) {
    return this.request("PUT", `/agents/${encodeURIComponent(name)}`, { text, version });
  }

  /** {text, outputs, registers, usage}. `inputs` is by name, or a list in order. Aborting `signal` stops the run. */
  run(agent, inputs = {}, { text, ...options } = {}) {
    return this.request(
      "POST",
      "/run",
      { agent, text, [Array.isArray(inputs) ? "arguments" : "inputs"]: inputs },
      options,
    );
  }

  /** Stop the run that a "started" event named, unless it has ended. Gives {usage}. */
  stop(run) {
    return this.request("POST", `/runs/${encodeURIComponent(run)}/stop`);
  }

  /** {text, remark, usage}: a new script, or `text` changed. It is neither saved nor run. */
  create(description, { text, earlier, refresh, ...options } = {}) {
    return this.request("POST", "/create", { description, text, earlier, refresh }, options);
  }

  /** Any request. With `onEvent`, the reply is streamed to it. */
  async request(method, path, body, { onEvent, signal } = {}) {
    const response = await fetch(this.#origin + path, {
      method,
      signal,
      headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
      body: body && JSON.stringify(onEvent ? { ...body, stream: true } : body),
    });
    if (!response.ok) throw new Failure({ status: response.status, ...(await response.json()) });
    if (!onEvent) return parse(await response.text());
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    try {
      for (let part, held = ""; !(part = await reader.read()).done;) {
        const lines = part.value.split("\n");
        lines[0] = held + lines[0];
        held = lines.pop();
        for (const line of lines) {
          const { event, ...fields } = parse(line);
          if (event === "done") return fields;
          if (event === "error") throw new Failure(fields);
          onEvent({ event, ...fields });
        }
      }
    } finally {
      reader.cancel().catch(() => {});
    }
    throw new Failure({ error: "the server ended before the run did" });
  }
}
