// Stands in for VS Code around the extension in the folder given.
// `scopes FILE...` prints, for each line of each file, the innermost scopes of each character. `debug` activates it.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");

const [folder, mode, ...files] = process.argv.slice(2);
const manifest = require(path.join(folder, "package.json"));

async function scopes() {
  const [textmate, oniguruma] = [require("vscode-textmate"), require("vscode-oniguruma")];
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const [{ scopeName, path: file }] = manifest.contributes.grammars;
  const loadGrammar = async () => require(path.join(folder, file));
  const grammar = await new textmate.Registry({ onigLib: Promise.resolve(oniguruma), loadGrammar }).loadGrammar(scopeName);
  const tokenized = (name) => {
    let state = textmate.INITIAL;
    return fs.readFileSync(name, "utf8").split("\n").map((line) => {
      const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
      state = ruleStack;
      return tokens.flatMap((token) => Array(token.endIndex - token.startIndex).fill(token.scopes.at(-1)));
    });
  };
  console.log(JSON.stringify(files.map(tokenized)));
}

async function debug() {
  const hooks = {};
  const asked = [];
  let answer = "typed";
  const register = (type, provider) => Object.assign(hooks, provider);
  const recorded = class { constructor(...given) { this.given = given; } };
  const settings = manifest.contributes.configuration.properties;
  const vscode = {
    debug: { registerDebugConfigurationProvider: register, registerDebugAdapterDescriptorFactory: register },
    languages: { registerEvaluatableExpressionProvider: register },
    window: { showInputBox: async ({ prompt }) => (asked.push(prompt), answer) },
    workspace: {
      openTextDocument: async (name) => ({ getText: () => fs.readFileSync(name, "utf8") }),
      getConfiguration: (section) => ({ get: (key) => settings[`${section}.${key}`].default }),
    },
    DebugAdapterExecutable: recorded, DebugAdapterServer: recorded, EvaluatableExpression: recorded, Range: recorded,
  };
  const load = Module._load;
  Module._load = (name, ...rest) => (name === "vscode" ? vscode : load(name, ...rest));
  require(path.join(folder, manifest.main)).activate({ subscriptions: [] });

  const launch = () => ({ ...hooks.resolveDebugConfiguration(undefined, {}), program: files[0] });
  const configuration = await hooks.resolveDebugConfigurationWithSubstitutedVariables(undefined, launch());
  assert.deepEqual(asked, ["$message (string)"]);
  answer = undefined;
  assert.equal(await hooks.resolveDebugConfigurationWithSubstitutedVariables(undefined, launch()), undefined);
  assert.deepEqual(hooks.createDebugAdapterDescriptor({ configuration }).given, ["ss-debug", []]);
  const attach = { request: "attach", port: 9 };
  assert.deepEqual(hooks.createDebugAdapterDescriptor({ configuration: attach }).given, [9, "127.0.0.1"]);
  const document = { lineAt: () => ({ text: "x $a.b.c ${d.e}" }) };
  const hovered = (character) => hooks.provideEvaluatableExpression(document, { line: 0, character })?.given[1];
  assert.deepEqual([0, 3, 5, 7, 11].map(hovered), [undefined, "$a", "$a.b", "$a.b.c", "${d.e}"]);
  console.log(JSON.stringify(configuration));
}

({ scopes, debug })[mode]();
