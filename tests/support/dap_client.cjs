// Debugs a.ss with VS Code's own test client. Usage: launch SS_DEBUG, or launch|attach PORT.
// Prints every message that the adapter sent, as one JSON list.
const assert = require("node:assert/strict");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const [request, target] = process.argv.slice(2);
const path = require("node:path").resolve("a.ss");
const client = new DebugClient("env", target, "ss");
const messages = [];
const dispatch = client.dispatch;
client.dispatch = (body) => (messages.push(JSON.parse(body)), dispatch.call(client, body));
client.defaultTimeout = 60_000;

const threadId = 1;
const step = (name, reason, line) =>
  Promise.all([client.assertStoppedLocation(reason, { path, line }), client[`${name}Request`]({ threadId })]);
const inside = async ({ variablesReference }) => (await client.variablesRequest({ variablesReference })).body.variables;
const value = async (expression) => (await client.evaluateRequest({ expression, context: "hover" })).body.result;

async function main() {
  await client.start(/^\d+$/.test(target) ? Number(target) : undefined);
  if (request === "attach") client.launchRequest = client.attachRequest;
  await client.hitBreakpoint({ program: path, args: ["bees"] }, { path, line: 3 });
  assert.equal((await client.threadsRequest()).body.threads[0].id, threadId);
  await step("next", "step", 4);
  const [{ body }] = await step("stepIn", "step", 12);
  assert.deepEqual(body.stackFrames.map((frame) => frame.name), ["%double", "(top level)"]);
  const [scope] = (await client.scopesRequest({ frameId: body.stackFrames[0].id })).body.scopes;
  const object = (await inside(scope)).find((each) => each.name === "$o");
  assert.deepEqual((await inside((await inside(object))[0])).map((each) => each.value), ['"BEES"', "1"]);
  await client.setVariableRequest({ variablesReference: scope.variablesReference, name: "$x", value: "5" });
  await client.setBreakpointsRequest({ source: { path }, breakpoints: [] });
  await step("stepOut", "step", 3);
  assert.equal(await value("$twice"), "10");
  await assert.rejects(value('infer "x"'), /a call cannot be evaluated/);

  await client.setExceptionBreakpointsRequest({ filters: ["error"] });
  const breakpoints = [{ line: 4, condition: "$n == 3" }, { line: 99 }];
  await client.setBreakpointsRequest({ source: { path }, breakpoints });
  await step("continue", "breakpoint", 4);
  assert.equal(await value("$n"), "3");

  // Line 7 reads a pipe, so the pause is sure to arrive while the script runs.
  await Promise.all([client.assertOutput("stderr", "waiting\n"), client.continueRequest({ threadId })]);
  const gate = await require("node:fs/promises").open("gate", "w");
  await client.pauseRequest({ threadId });
  await Promise.all([client.assertStoppedLocation("pause", { path, line: 8 }), gate.close()]);
  await step("continue", "exception", 9);
  assert.match((await client.exceptionInfoRequest({ threadId })).body.description, /No such file/);
  const ends = ["exited", "terminated"].map((name) => client.waitForEvent(name));
  const [exited] = await Promise.all([...ends, client.continueRequest({ threadId })]);
  assert.equal(exited.body.exitCode, 3);
  await client.stop();
  console.log(JSON.stringify(messages));
}

main().catch((error) => {
  console.error(error, messages.slice(-5));
  client.stopAdapter();
  process.exit(1);
});
