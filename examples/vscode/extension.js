// Starts ss-debug, or connects to ss-vm --debug-port. The grammar needs no code.
const path = require("node:path");
const vscode = require("vscode");

const INPUT = /^[ \t]*input[ \t]+\$([\p{L}\p{N}_]+)(?:[ \t]+as[ \t]+(\w+))?/gmu;
const REGISTER = /\$\{[\p{L}_][\p{L}\p{N}_.]*\}|\$[\p{L}_][\p{L}\p{N}_]*(?:\.[\p{L}\p{N}_]+)*/gu;
const lastAnswers = new Map();

/** F5 with no launch.json debugs the open script. */
function resolveDebugConfiguration(folder, config) {
  if (config.request) return config;
  return { ...config, type: "ss", request: "launch", name: "Debug this script", program: "${file}" };
}

/** Ask for the inputs, unless the configuration gives some. Escape gives up the launch. */
async function resolveDebugConfigurationWithSubstitutedVariables(folder, config) {
  if (config.request !== "launch" || !config.program || config.debugServer) return config;
  config.cwd ??= folder ? folder.uri.fsPath : path.dirname(config.program);
  if (config.args || config.inputs) return config;
  const file = path.resolve(config.cwd, config.program);
  const text = (await vscode.workspace.openTextDocument(file)).getText();
  const wanted = [...text.matchAll(INPUT)].map(([, name, type]) => [name, type ?? "string"]);
  if (!wanted.length && /^[^#\n]*\$\{?prompt\b/m.test(text)) wanted.push(["prompt", "string"]);
  config.inputs = {};
  for (const [name, type] of wanted) {
    const key = `${name} ${file}`;
    const options = { prompt: `$${name} (${type})`, value: lastAnswers.get(key), ignoreFocusOut: true };
    const answer = await vscode.window.showInputBox(options);
    if (answer === undefined) return undefined;
    lastAnswers.set(key, answer);
    config.inputs[name] = answer;
  }
  return config;
}

function createDebugAdapterDescriptor({ configuration }) {
  if (configuration.request === "attach") return new vscode.DebugAdapterServer(configuration.port, "127.0.0.1");
  return new vscode.DebugAdapterExecutable(vscode.workspace.getConfiguration("pipebee").get("debugCommand"), []);
}

/** A hover over `b` in `$a.b.c` shows `$a.b`. */
function provideEvaluatableExpression(document, { line, character }) {
  for (const { 0: word, index } of document.lineAt(line).text.matchAll(REGISTER)) {
    if (index <= character && character < index + word.length) {
      const dot = word.startsWith("${") ? -1 : word.indexOf(".", character - index);
      const shown = dot < 0 ? word : word.slice(0, dot);
      return new vscode.EvaluatableExpression(new vscode.Range(line, index, line, index + shown.length), shown);
    }
  }
  return undefined;
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.debug.registerDebugConfigurationProvider("ss", {
      resolveDebugConfiguration,
      resolveDebugConfigurationWithSubstitutedVariables,
    }),
    vscode.debug.registerDebugAdapterDescriptorFactory("ss", { createDebugAdapterDescriptor }),
    vscode.languages.registerEvaluatableExpressionProvider("ss", { provideEvaluatableExpression }),
  );
};
