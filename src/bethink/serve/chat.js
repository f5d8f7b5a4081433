"use strict";

// All text goes in as text. The one exception is Markdown, which the server renders and makes safe.
const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const storageKey = (name) => `bethink:${location.pathname}:${name}`;
const load = (name) => JSON.parse(sessionStorage.getItem(storageKey(name)));
const save = (name, value) => sessionStorage.setItem(storageKey(name), JSON.stringify(value));

let chat; // the conversation on screen; replaced when another is opened
let attached = [];
const MAX_KEPT = 2_000_000; // characters of unsent attachments; the browser's storage is small

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

function notify(text = "") {
  $("notice").textContent = text;
  $("notice").hidden = !text;
}

/** An event handler that shows what went wrong. */
const handler = (action) => async (event) => {
  event?.preventDefault();
  try {
    await action(event);
  } catch (error) {
    if (error.name !== "AbortError") notify(error.message);
  }
};

// Requests

/** Retries while the server is away or busy. Every request here is safe to repeat. */
async function request(path, { body, headers = {}, signal } = {}) {
  for (let attempt = 0; ; attempt++) {
    const token = localStorage.getItem(storageKey("token"));
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
      body,
      signal,
    }).catch(() => signal?.throwIfAborted());
    if (response && ![429, 502, 503, 504].includes(response.status)) {
      if (attempt) notify();
      if (response.ok) return response;
      const { error } = await response.json().catch(() => ({}));
      if (response.status === 401) showSignIn(error?.code === "invalid_api_key");
      const message = error?.code === "invalid_api_key" ? token && "That token is not valid." : error?.message;
      throw Object.assign(new Error(message ?? (response.status === 401 ? "" : response.statusText)), { status: response.status });
    }
    notify("The server cannot be reached just now. Trying again…");
    await sleep(Math.min(250 * 2 ** attempt, 2000));
  }
}

const json = async (path, options) => (await request(path, options)).json();

async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read().catch(() => ({ done: true }))).done; ) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries([...block.matchAll(/^(\w+): (.*)$/gm)].map((found) => found.slice(1)));
      if (fields.data) yield { ...fields, data: JSON.parse(fields.data) };
    }
  }
}

// Turns

const DECIDED = { approve: "Approved", deny: "Denied", happened: "It happened", not_happened: "It did not happen" };
const callText = ({ tool, args_json }) => `${tool} ${args_json.replace(/\n */g, " ")}`;
const said = (text, files = []) =>
  element("div", { className: "said", dir: "auto" }, text, files.map((name) => element("small", {}, `Attached: ${name}`)));
const reply = (innerHTML) => element("div", { className: "reply", dir: "auto", innerHTML });
const note = (text) => element("p", { className: "quiet" }, text);
const asked = ({ html, text }, prefix = "") => (html ? reply(html) : note(prefix + text));
const image = (src) => element("img", { src, alt: "What the tool showed" });

function stepRow(event, who = "") {
  const row = (className, label, text, images = []) =>
    element("div", { className: `row ${className}` }, element("span", {}, who + label), element("div", {}, element("pre", {}, text), images.map(image)));
  if (event.call?.tool === "ask_user" && !event.error) return; // it is shown as a question and its answer
  switch (event.type) {
    case "Thought": return row("thought", "Thought", event.text);
    case "Planned": return row("", "Plan", event.text);
    case "Called": return row("action", "Call", callText(event.call));
    case "Observed": return row(event.error ? "seen bad" : "seen", "Result", event.text, event.images);
    case "Guarded": return row("warn", "Guard", event.text);
    case "Nested": return stepRow(event.event, `${event.name}: `);
  }
}

class Turn {
  constructor(run) {
    this.node = element("article", { className: "turn" });
    this.show(run);
  }

  show(run) {
    const wasOpen = [...this.node.querySelectorAll("details")].map((steps) => steps.open);
    Object.assign(this, { run, seen: run.events.length, steps: null, question: null });
    this.draft = element("div", { className: "draft", dir: "auto" });
    this.ending = element("div");
    this.node.replaceChildren(said(run.task, run.files), this.draft, this.ending);
    run.events.forEach((event) => this.add(event));
    this.node.querySelectorAll("details").forEach((steps, index) => (steps.open = wasOpen[index] ?? steps.open));
    if (run.answer_html) this.draft.before(reply(run.answer_html));
    this.showEnding();
  }

  add(event) {
    if (event.type === "Delta" && event.kind === "answer") this.draft.append(event.text);
    if (event.type === "Delta" && event.kind === "withdrawn") this.draft.replaceChildren();
    if (event.type === "Question") this.question = event;
    if (event.type === "Decision" && event.kind === "lapse") {
      if (this.question) this.draft.before(asked(this.question, "Not decided: "));
    } else if (event.type === "Decision") {
      const parts = [DECIDED[event.kind], event.args && JSON.stringify(event.args), event.text];
      if (this.question) this.draft.before(asked(this.question));
      this.draft.before(said(parts.filter(Boolean).join(": ")));
      this.steps = this.question = null;
    }
    const row = stepRow(event);
    if (!row) return;
    if (!this.steps) {
      this.steps = element("details", { className: "steps" }, element("summary"), element("div", { className: "rows" }));
      this.draft.before(this.steps);
    }
    const count = this.steps.lastChild.appendChild(row).parentNode.querySelectorAll(".action").length;
    this.steps.firstChild.textContent = count ? `${count} step${count > 1 ? "s" : ""}` : "Details";
    if (event.images?.length) this.steps.open = true;
  }

  showEnding() {
    const { status, cause, reason, question } = this.run;
    const isLast = chat.turns.at(-1) === this;
    let content = [];
    if (question && isLast) content = [decisionCard(this)];
    else if (question) content = [asked(question, "Not decided: ")];
    else if (status === "unfinished") content = [note(isLast ? "Working…" : "Interrupted.")];
    else if (cause === "cancelled") content = [note("Stopped.")];
    else if (status !== "done" && cause !== "superseded") {
      const retry = element("button", { onclick: handler(() => act(this, "resume", '{"wait": false}')) }, "Try again");
      content = [element("div", { className: "callout bad" }, element("p", {}, `It could not finish: ${reason}`), isLast && cause === "model_error" && retry)];
    }
    this.ending.replaceChildren(...content);
  }
}

function decisionCard(turn) {
  const { id, kind, text, html, call } = turn.run.question;
  const card = element("form", { className: "decision callout warn", tabIndex: -1, ariaLabel: "Decision" });
  const field = (label, input) => element("label", {}, label, input);
  const button = (label, onclick, className = "") => element("button", { type: "button", className, onclick: handler(onclick) }, label);
  const comment = element("input", { type: "text" });
  // Edited arguments go as typed, since parsing them here would round large numbers.
  const decide = (kind, args = "null") =>
    act(turn, "decision", `${JSON.stringify({ about: id, kind, text: comment.value, wait: false }).slice(0, -1)}, "args": ${args}}`);
  const title = { question: "A question for you", in_doubt: "Did this happen?", plan: "Review the plan" }[kind] ?? "Approval needed";
  card.append(element("h2", {}, title), html ? reply(html) : element("p", { dir: "auto" }, text));
  card.onsubmit = handler(() => kind === "question" && decide("answer"));

  if (kind === "question") {
    comment.required = true;
    card.className = "decision callout live";
    card.append(field("Your answer", comment), element("div", { className: "actions" }, element("button", { className: "primary" }, "Answer")));
    return card;
  }
  const shown = call && element("pre", { className: "code" }, `${call.tool} ${call.args_json}`);
  card.append(shown ?? "");
  if (!turn.run.can_approve) {
    card.append(note("Someone else has to decide this."));
    return card;
  }
  const editor = element("textarea", { rows: 6, spellcheck: false, value: kind === "plan" ? text : call?.args_json });
  const editing = Object.assign(field(kind === "plan" ? "Plan" : "Arguments, as JSON", editor), { hidden: true });
  const approve = button("Approve", () => {
    if (editing.hidden) return decide("approve");
    if (kind !== "plan") JSON.parse(editor.value);
    return decide("approve", kind === "plan" ? JSON.stringify({ plan: editor.value }) : editor.value);
  }, "primary");
  const edit = button("Edit", () => {
    editing.hidden = false;
    edit.hidden = true;
    shown?.remove();
    approve.textContent = "Approve as edited";
    editor.focus();
    card.scrollIntoView({ block: "nearest" });
  });
  const actions = kind === "in_doubt"
    ? [button("It happened", () => decide("happened")), button("It did not happen", () => decide("not_happened"))]
    : [approve, kind !== "escalation" && edit, button("Deny", () => decide("deny"))];
  card.append(editing, field("Note (optional)", comment), element("div", { className: "actions" }, actions));
  return card;
}

// The conversation

function keepingScroll(change) {
  const { scrollHeight, scrollTop, clientHeight } = $("scroller");
  change();
  if (scrollHeight - scrollTop - clientHeight < 80) $("scroller").scrollTop = $("scroller").scrollHeight;
}

function updateControls() {
  const isWorking = chat.turns.at(-1)?.run.status === "unfinished";
  if (!isWorking && document.activeElement === $("stop")) $("message").focus();
  $("stop").hidden = !isWorking;
  $("send").disabled = isWorking || chat.isSending;
  $("message").readOnly = chat.isSending;
}

/** Shows the turn's events until it ends, reconnecting from the last one seen. */
async function follow(turn) {
  const { signal } = chat.abort;
  updateControls();
  while (turn.run.status === "unfinished") {
    const response = await request(`api/runs/${turn.run.id}/events?after=${turn.seen}`, { signal });
    turn.draft.replaceChildren();
    for await (const { id, event, data } of serverEvents(response)) {
      turn.seen = id ?? turn.seen;
      if (event === "error" && data.error.code !== "shutting_down") throw new Error(data.error.message);
      if (event !== "error") keepingScroll(() => (event === "result" ? turn.show(data) : turn.add(data)));
    }
    if (turn.run.status === "unfinished") await sleep(250);
    signal.throwIfAborted();
  }
  updateControls();
  $("announcer").textContent = turn.run.question?.text ?? turn.run.answer ?? turn.run.reason;
  // The card gets the focus, and not its buttons, so that a stray Enter approves nothing.
  const card = turn.node.querySelector(".decision");
  if (card && !$("message").value) (card.querySelector("input:required") ?? card).focus();
}

async function act(turn, action, body) {
  const { signal } = chat.abort;
  const buttons = turn.ending.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  notify();
  const run = await json(`api/runs/${turn.run.id}/${action}`, { body, signal }).catch((error) => {
    buttons.forEach((button) => (button.disabled = false));
    if (error.status !== 409) throw error;
    notify("That was already settled.");
    return json(`api/runs/${turn.run.id}`, { signal });
  });
  keepingScroll(() => turn.show(run));
  $("message").focus();
  await follow(turn);
}

function append(run) {
  const previous = chat.turns.at(-1);
  const turn = new Turn(run);
  chat.turns.push(turn);
  previous?.showEnding();
  turn.showEnding();
  $("turns").append(turn.node);
  $("scroller").scrollTop = $("scroller").scrollHeight;
  return turn;
}

async function send() {
  const text = $("message").value.trim();
  const [current, last] = [chat, chat.turns.at(-1)];
  if ($("send").disabled || !(text || attached.length)) return;
  notify();
  if (last?.run.question?.kind === "question" && !attached.length) {
    last.node.querySelector(".decision input").value = text;
    setDraft("");
    return last.node.querySelector(".decision").requestSubmit();
  }
  // The key outlives a reload, so sending the same draft again cannot do its work twice.
  const message = { task: text || "See the attached files.", after: last?.run.id, wait: false };
  const unsent = load(`unsent:${chat.id}`);
  const key = unsent?.text === text && unsent.after === message.after ? unsent.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  save(`unsent:${chat.id}`, { text, key, after: message.after });
  current.isSending = true;
  updateControls();
  let run;
  try {
    const body = JSON.stringify({ ...message, files: attached });
    run = await json("api/runs", { body, headers: { "Idempotency-Key": key }, signal: current.abort.signal });
  } catch (error) {
    if (error.status) save(`unsent:${current.id}`, null);
    throw error;
  } finally {
    current.isSending = false;
    updateControls();
  }
  save(`unsent:${chat.id}`, null);
  clearComposer();
  if (!chat.id) {
    history.replaceState(null, "", `#${(chat.id = run.conversation)}`);
    listConversations();
  }
  await follow(append(run));
}

async function openConversation() {
  chat?.abort.abort();
  chat = { id: location.hash.slice(1), turns: [], abort: new AbortController(), isSending: true };
  $("turns").replaceChildren();
  $("earlier").hidden = true;
  $("message").value = load(`draft:${chat.id}`) ?? "";
  setAttached(load(`attached:${chat.id}`) ?? []);
  setMenu(false);
  updateControls();
  markCurrent();
  const { runs } = chat.id ? await json(`api/conversations/${encodeURIComponent(chat.id)}`, { signal: chat.abort.signal }) : { runs: [] };
  const last = runs.reverse().map(append).at(-1);
  chat.isSending = false;
  const unsent = load(`unsent:${chat.id}`);
  if (unsent && last && last.run.after === unsent.after && last.run.task === $("message").value.trim()) clearComposer();
  $("earlier").hidden = !chat.id || chat.turns[0].run.id === chat.id;
  updateControls();
  $("message").focus();
  if (last) await follow(last);
}

/** A question may be decided elsewhere: by the staff, or in another tab. */
async function watchQuestion() {
  await sleep(3000);
  const turn = chat?.turns.at(-1);
  const shown = turn?.run;
  try {
    if (!shown?.question || document.hidden || !$("sign-in").hidden) return;
    const run = await json(`api/runs/${shown.id}`, { signal: chat.abort.signal });
    if (turn.run !== shown || run.events.length === shown.events.length || turn.ending.querySelector(":disabled")) return;
    keepingScroll(() => turn.show(run));
    await follow(turn);
  } finally {
    handler(watchQuestion)();
  }
}

async function showEarlier() {
  const [first] = chat.turns;
  const { runs } = await json(`api/conversations/${chat.id}?before=${first.run.id}`, { signal: chat.abort.signal });
  if (first !== chat.turns[0]) return; // the button was pressed twice
  const turns = runs.reverse().map((run) => new Turn(run));
  const { top } = first.node.getBoundingClientRect();
  chat.turns.unshift(...turns);
  $("turns").prepend(...turns.map((turn) => turn.node));
  $("earlier").hidden = !turns.length || chat.turns[0].run.id === chat.id;
  $("scroller").scrollTop += first.node.getBoundingClientRect().top - top;
  Object.assign(first.node, { tabIndex: -1 }).focus({ preventScroll: true });
}

// The rest of the page

async function listConversations(before = "") {
  const { conversations } = await json(`api/conversations?limit=50&before=${before}`);
  const links = conversations.map(({ id, task }) => element("a", { href: `#${id}`, dir: "auto", onclick: () => setMenu(false) }, task));
  $("conversations")[before ? "append" : "replaceChildren"](...links);
  $("more").hidden = links.length < 50;
  markCurrent();
}

function markCurrent() {
  for (const link of $("conversations").children) link.ariaCurrent = link.hash === location.hash ? "page" : null;
}

function setMenu(isOpen) {
  document.body.classList.toggle("menu-open", isOpen);
  $("menu").ariaExpanded = isOpen;
}

function setDraft(text) {
  $("message").value = text;
  save(`draft:${chat.id}`, text);
}

function clearComposer() {
  setDraft("");
  setAttached([]);
}

function setAttached(files) {
  attached = files;
  try {
    save(`attached:${chat.id}`, JSON.stringify(files).length <= MAX_KEPT ? files : null);
  } catch {} // the storage is full, so they last only until a reload
  const remove = (file) => () => {
    setAttached(attached.filter((other) => other !== file));
    $("message").focus();
  };
  $("attached").replaceChildren(...files.map((file) =>
    element("button", { type: "button", ariaLabel: `Remove ${file.name}`, onclick: remove(file) }, `${file.name} ×`)));
}

async function attach(files) {
  const read = (file) => new Promise((resolve, reject) => {
    const onload = ({ target }) => resolve({ name: file.name, data: target.result });
    Object.assign(new FileReader(), { onload, onerror: () => reject(new Error(`Cannot read ${file.name}.`)) }).readAsDataURL(file);
  });
  const added = await Promise.all([...files].map(read));
  setAttached([...attached, ...added]);
  $("files").value = "";
}

function showSignIn(needsToken) {
  for (const id of ["menu", "new", "sidebar", "scroller", "composer"]) $(id).hidden = true;
  $("sign-in").hidden = !needsToken;
  $("token").focus();
}

async function start() {
  const { data } = await json("v1/models");
  notify();
  $("title").textContent = document.title = data[0].id;
  $("sign-in").hidden = true;
  for (const id of ["menu", "new", "sidebar", "scroller", "composer"]) $(id).hidden = false;
  await Promise.all([openConversation(), listConversations()]);
}

$("sign-in").onsubmit = handler(() => {
  localStorage.setItem(storageKey("token"), $("token").value.trim());
  $("token").value = "";
  return start();
});
$("composer").onsubmit = handler(send);
$("message").oninput = () => save(`draft:${chat.id}`, $("message").value);
$("message").onkeydown = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing ? handler(send)(event) : undefined;
$("message").onpaste = (event) => event.clipboardData.files.length && !event.clipboardData.getData("text") ? handler(() => attach(event.clipboardData.files))(event) : undefined;
$("attach").onclick = () => $("files").click();
$("files").onchange = handler(() => attach($("files").files));
$("stop").onclick = handler(async () => {
  const turn = chat.turns.at(-1);
  turn.ending.replaceChildren(note("Stopping…"));
  turn.show(await json(`api/runs/${turn.run.id}/stop`, { body: "{}", signal: chat.abort.signal }));
  updateControls();
});
$("menu").onclick = () => setMenu(!document.body.classList.contains("menu-open"));
$("new").onclick = () => {
  location.hash = "";
  setMenu(false);
  $("message").focus();
};
$("earlier").onclick = handler(showEarlier);
$("more").onclick = handler(() => listConversations($("conversations").lastChild.hash.slice(1)));
addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.body.classList.contains("menu-open") ? setMenu(false) : $("stop").hidden || $("stop").click();
});
addEventListener("hashchange", handler(() => {
  notify();
  return openConversation();
}));
handler(start)();
handler(watchQuestion)();
