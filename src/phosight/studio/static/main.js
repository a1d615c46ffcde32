// Any change of the controls ends the work for the old ones, and asks for a view of the new.

import * as camera from "./camera.js";
import {$, chooseInput, chooseMap, describe, form, gaze, refreshChoices, source} from "./controls.js";
import {forgetMap, refreshMap} from "./map.js";
import {Refusal, ask, views} from "./requests.js";
import * as screen from "./screen.js";

const CHOICES_MS = 3000, TYPING_MS = 400, GAZE_STEP = 0.025;
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]};

// `finished` is a promise of the view of the controls as they now are, or of null if there is none.
let work = new AbortController(), finished = Promise.resolve(null);
let filming = false, gliding = false, glided = false;

function update() {
  work.abort();
  work = new AbortController();
  const {signal} = work;
  if (source() !== "camera") setFilming(false);
  screen.expect();
  gliding = glided = false;
  finished = (filming ? film(signal) : viewOnce(signal)).catch(error => report(error, signal));
  refreshMap(update);
}

/** For a slider or the pointer: a still in the making is let finish, or nothing would show until the hand rests. */
function glide() {
  if (gliding) glided = true;
  else update();
}

function endGlide() {
  gliding = false;
  if (glided) update();
}

async function viewOnce(signal) {
  const controls = await describe();
  const status = source() === "camera" ? "The webcam is off." : controls.word?.trim() === "" && "Type a word.";
  if (status) await ask("check", controls.models, signal);  // A problem with the patient stays without an input.
  else if (controls.word) await new Promise(done => setTimeout(done, TYPING_MS));
  signal.throwIfAborted();
  if (status) return screen.showNothing({status});
  gliding = !controls.word;
  let view;
  for await (view of views(controls, null, signal)) {
    screen.show(view);
    endGlide();
  }
  return view;
}

/** Gives the first frame's view, and goes on in the background. */
async function film(signal) {
  const controls = {...await describe(), take: crypto.randomUUID()};
  const send = async frame => {
    let view;
    for await (view of views({...controls, gaze: controls.gaze && gaze.now}, frame, signal)) screen.show(view);
    return view;
  };
  const keepFilming = async () => {
    // Each frame is taken while the server works on the one before.
    for (let frame = await camera.nextFrame(signal), view; ;) {
      [view, frame] = await Promise.all([send(frame), camera.nextFrame(signal)]);
      signal.throwIfAborted();
      finished = Promise.resolve(view);
    }
  };
  const first = await send(await camera.nextFrame(signal));
  keepFilming().catch(error => report(error, signal));
  return first;
}

function setFilming(on) {
  filming = on;
  $("#camera").textContent = on ? "Stop the webcam" : "Start the webcam";
  if (!on) camera.release();
}

function stop() {
  work.abort();
  setFilming(false);
  gliding = false;
  finished = Promise.resolve(null);
}

function report(error, signal) {
  if (signal.aborted) return null;
  if (glided) return update();
  stop();
  const known = error instanceof Refusal;
  screen.showNothing({problem: known ? error.message : `the studio does not answer (${error.message})`, again: !known});
  $("#remedies").replaceChildren(...(error.columns ?? []).map(remedy));
  $("#problem").scrollIntoView({block: "nearest"});
  return null;
}

function remedy(statement) {
  const button = Object.assign(document.createElement("button"), {type: "button", textContent: statement});
  button.onclick = () => {
    $("#columns").value = `${$("#columns").value}\n${statement}`.trim();
    update();
  };
  return button;
}

/** Waits for the view of the controls on the screen, so it cannot hand out any other. */
async function download(index) {
  let awaited, view;
  do view = await (awaited = finished); while (awaited !== finished && !filming);
  if (!view) return;
  const {table, name} = view.sides[index];
  Object.assign(document.createElement("a"), {href: table, download: name}).click();
}

function openFile(file, isMap) {
  if (!file) return;
  if (isMap) $("#map").open = true;
  (isMap ? chooseMap : chooseInput)(file);
  update();
}

function look(at, hold) {
  if (!form.classList.contains("gazing")) return;
  gaze.now = at.map(share => Math.min(Math.max(share, -0.5), 0.5));
  if (hold) gaze.held = gaze.now;
  if (!filming) glide();
}

/** Right of and above the centre of the picture that a canvas holds, as shares of its size. */
function pointed({target: canvas, offsetX, offsetY}) {
  const scale = Math.min(canvas.clientWidth / canvas.width, canvas.clientHeight / canvas.height);
  return [(offsetX - canvas.clientWidth / 2) / canvas.width, (canvas.clientHeight / 2 - offsetY) / canvas.height]
    .map(share => share / scale);
}

form.onsubmit = event => event.preventDefault();
form.oninput = ({target}) => {
  if (target.name) target.type === "range" && !filming ? glide() : update();
};
for (const input of [$("#input-file"), $("#map-file")]) {
  input.onchange = () => {
    openFile(input.files[0], input.id === "map-file");
    input.value = "";  // So that the same file can be opened again after an edit.
  };
}
document.ondragover = event => event.preventDefault();
document.ondrop = event => {
  event.preventDefault();
  openFile(event.dataTransfer.files[0], Boolean(event.target.closest("#map, label:has(#map-file)")));
};
document.onpaste = event => openFile(event.clipboardData.files[0], false);
document.onvisibilitychange = () => {
  if (document.hidden && filming) $("#camera").click();
};

$("#example").onclick = () => { chooseInput(null); update(); };
$("#camera").onclick = () => { setFilming(!filming); update(); };
$("#again").onclick = update;
$("#cancel").onclick = () => {
  stop();
  screen.showNothing({status: "Cancelled.", again: true});
};
$("#left button").onclick = () => download(0);
$("#right button").onclick = () => download(1);
$("#map").ontoggle = () => refreshMap(update);

for (const canvas of form.querySelectorAll("canvas")) {
  canvas.onpointermove = event => look(pointed(event), false);
  canvas.onpointerup = event => look(pointed(event), true);
  canvas.onpointerleave = () => look(gaze.held, false);
  canvas.onkeydown = event => {
    if (!(event.key in ARROWS) || !form.classList.contains("gazing")) return;
    event.preventDefault();
    look(gaze.held.map((share, axis) => share + GAZE_STEP * ARROWS[event.key][axis]), true);
  };
}

setInterval(async () => {
  if (document.hidden || !await refreshChoices().catch(() => false)) return;
  forgetMap();
  update();
}, CHOICES_MS);
update();
