// The list of agents, and the routes: #/, #/new, #/view/NAME, #/edit/NAME and #/guide/SECTION.
import { failure, fill, h, link, server, token } from "./common.js";
import { Workspace } from "./workspace.js";

const $ = (selector) => document.querySelector(selector);
const workspaces = new Map();
const files = document.body.appendChild(h("datalist", { id: "files" }));
let agents = [];
let current = null;
let visit = 0;
let marked; // the scripts that the list shows as unsaved
let guide;

async function list() {
  const listing = await server.agents();
  $("#model").textContent = listing.model || "none is set";
  $("#folder").textContent = $("#folder").title = listing.folder;
  fill(
    files,
    listing.files.map((value) => h("option", { value })),
  );
  if (JSON.stringify(agents) === JSON.stringify(listing.agents)) return;
  agents = listing.agents;
  drawList();
}

function entry({ name, about }) {
  const ariaCurrent = name === current?.name ? "page" : null;
  const note = workspaces.get(name)?.isDirty ? h("small.unsaved", {}, "● Not saved") : h("small", {}, about);
  return h("a", { href: link("view", name), ariaCurrent }, h("b", {}, name.slice(0, -3)), note);
}

function drawList() {
  const wanted = $("#filter").value.toLowerCase();
  const gone = unsaved().filter((name) => !agents.some((agent) => agent.name === name));
  const all = [...agents, ...gone.map((name) => ({ name, about: "" }))];
  const found = all.filter(({ name, about }) => `${name} ${about}`.toLowerCase().includes(wanted));
  fill($("#agents"), found.length ? found.map(entry) : h("p.faint", {}, wanted && "Nothing matches."));
}

const unsaved = () => [...workspaces].filter(([name, each]) => name && each.isDirty).map(([name]) => name);
const isInUse = (name) => Boolean(workspaces.get(name)?.isInUse);
const isTaken = (name) => isInUse(name) || agents.some((agent) => agent.name === name);

function onChanged() {
  const names = JSON.stringify(unsaved());
  if (names !== marked) drawList();
  marked = names;
}

function onSaved(workspace, wasNew) {
  if (wasNew) {
    workspaces.delete(null);
    workspaces.set(workspace.name, workspace);
    if (workspace === current) location.replace(link("edit", workspace.name));
  }
  list().catch(() => {});
}

async function home() {
  await list();
  const about = agents.length
    ? "Pick one to run or edit, or describe a new one."
    : "This folder has no .ss script yet. Describe one, and a model will write it.";
  const first = h(
    "a.new",
    { href: "#/new" },
    h("b", {}, "New agent"),
    h("small", {}, "Describe it, or write it yourself"),
  );
  return h(
    "div.page",
    {},
    h("article", {}, h("h1", {}, "Agents"), h("p.faint", {}, about), h("div.cards", {}, agents.map(entry), first)),
  );
}

async function guidePage() {
  if (guide) return guide;
  // The only markup that the page takes in. It is the reference that ships with pipebee.
  const article = h("article.guide", { innerHTML: (await server.request("GET", "/guide")).html });
  const sections = [...article.querySelectorAll("h2")].map((heading) => {
    heading.id = `guide-${heading.textContent.toLowerCase().replace(/\W+/g, "-")}`;
    return h("a", { href: `#/guide/${heading.id.slice(6)}` }, heading.textContent);
  });
  article.querySelector("h1").after(h("nav", { ariaLabel: "Sections" }, sections));
  return (guide = h("div.page", {}, article));
}

async function route() {
  const own = ++visit;
  let [tab, ...rest] = location.hash.replace(/^#\/?/, "").split("/");
  let page,
    name = null,
    workspace = null;
  try {
    if (tab === "new" || ((tab === "view" || tab === "edit") && (name = decodeURIComponent(rest.join("/"))))) {
      if (name && !name.endsWith(".ss")) name += ".ss";
      if (!workspaces.has(name)) workspaces.set(name, new Workspace(name, { onSaved, onChanged, isTaken, isInUse }));
      await workspaces.get(name).load();
      workspace = workspaces.get(name);
    } else page = await (tab === "guide" ? guidePage() : home());
  } catch (error) {
    page = h("div.page", {}, h("article", {}, failure(error)));
  }
  if (own !== visit) return;
  current = workspace;
  workspace?.show(tab === "view" ? "view" : "edit");
  page ??= workspace.element;
  if ($("main").firstChild !== page) fill($("main"), Object.assign(page, { tabIndex: -1 })).firstChild.focus();
  if (tab === "new") workspace.chat.input.focus();
  if (tab === "guide") document.getElementById(`guide-${rest[0]}`)?.scrollIntoView();
  document.title = `${name || { new: "New agent", guide: "Guide" }[tab] || "Agents"} · ss-web`;
  $("#guide").ariaCurrent = tab === "guide" ? "page" : null;
  drawList();
}

// The token leaves the address, so that a link can be copied. The page that asks for it finds it here.
localStorage.setItem("token", token);
history.replaceState(null, "", `/${location.hash}`);

$("#filter").oninput = drawList;
$("#menu").onclick = () => ($("#menu").ariaExpanded = $("#menu").ariaExpanded !== "true");
$("aside").onclick = (event) => {
  if (event.target.closest("a")) $("#menu").ariaExpanded = false;
};
addEventListener("hashchange", route);
addEventListener("focus", () => Promise.allSettled([list(), current?.load()]));
addEventListener("beforeunload", (event) => [...workspaces.values()].some((each) => each.isInUse) && event.preventDefault());
addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || !current) return;
  event.preventDefault();
  if (current.isDirty) current.save();
});
route();
list().catch(() => {});
