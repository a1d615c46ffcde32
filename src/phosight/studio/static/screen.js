// Draws views. A view's panels come as one picture or one video, which is cut up onto the canvases.

import {$, form} from "./controls.js";

const canvases = [...form.querySelectorAll("canvas")], sides = [$("#left"), $("#right")];
const video = Object.assign(document.createElement("video"), {muted: true, loop: true, playsInline: true});
// Old percepts stay this long, so that a quick change does not flash.
const GRACE_MS = 300;
let regions = [], clearing = null;

function eachPanel(paint) {
  regions.forEach(([left, width, height], index) => {
    const canvas = canvases[index];
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height});
    paint(canvas.getContext("2d"), left, width, height);
  });
}

function drawPicture({picture, width}) {
  const greys = atob(picture), strip = new Uint8ClampedArray(4 * greys.length).fill(255);
  for (let index = 0; index < greys.length; index++) {
    strip[4 * index] = strip[4 * index + 1] = strip[4 * index + 2] = greys.charCodeAt(index);
  }
  eachPanel((context, left) => context.putImageData(new ImageData(strip, width), -left, 0));
}

function blank() {
  for (const canvas of canvases) canvas.getContext("2d").reset();
}

function setText(element, text = "") {
  if (element.textContent !== text) element.textContent = text;
}

function caption(view) {
  setText($("#source-name"), view.source);
  sides.forEach((side, index) => {
    setText(side.querySelector(".count"), view.sides?.[index].count);
    setText(side.querySelector(".about"), view.sides?.[index].about);
  });
}

function stopVideo() {
  $("#player").hidden = true;
  if (!video.hasAttribute("src")) return;
  video.removeAttribute("src");
  video.load();
}

function clear() {
  stopVideo();
  blank();
  caption({});
}

function setState({busy = false, progress = null, offered = busy, status = "", problem = null}) {
  clearTimeout(clearing);
  clearing = null;
  $("#stage").ariaBusy = busy;
  $("#working").hidden = progress === null;
  $("#again").hidden = true;
  if (progress) $("progress").value = progress;
  else $("progress").removeAttribute("value");
  for (const side of sides) side.querySelector("button").disabled = !offered;
  setText($("#status"), status);
  $("#problem").hidden = !problem;
  setText($("[role=alert]"), problem ?? "");
}

/** The controls have changed: what is on the screen goes, unless its successor comes at once. */
export function expect() {
  $("#stage").ariaBusy = true;
  for (const side of sides) side.querySelector("button").disabled = false;
  clearing ??= setTimeout(() => {
    clear();
    $("#working").hidden = false;
    $("#again").hidden = true;
    $("progress").removeAttribute("value");
    setText($("#status"));
  }, GRACE_MS);
}

export function show(view) {
  stopVideo();
  regions = view.regions ?? [];
  caption(view);
  setState(view.sides ? {offered: true} : {busy: true, progress: view.progress});
  if (view.sides) $("#habituation").hidden = !view.habituates;
  if (view.picture) return drawPicture(view);
  blank();
  if (!view.video) return;
  video.src = view.video;
  video.play().catch(() => {});  // If the browser will not start it, the button does.
  $("#player").hidden = false;
}

export function showNothing({status, problem, again = false}) {
  clear();
  setState({status, problem});
  $("#again").hidden = !again;
}

function drawVideo() {
  if (video.readyState < video.HAVE_CURRENT_DATA || !video.hasAttribute("src")) return;
  eachPanel((context, left, width, height) => context.drawImage(video, left, 0, width, height, 0, 0, width, height));
  Object.assign($("#position"), {max: video.duration, value: video.currentTime});
  setText($("#clock"), `${video.currentTime.toFixed(1)} / ${video.duration.toFixed(1)} s`);
}

let animation;
function animate() {
  drawVideo();
  setText($("#play"), video.paused ? "Play" : "Pause");
  cancelAnimationFrame(animation);
  if (!video.paused) animation = requestAnimationFrame(animate);
}

for (const event of ["loadeddata", "seeked", "play", "pause"]) video.addEventListener(event, animate);
video.onerror = () => setText($("#status"), "This browser cannot play H.264 video. The downloads are whole.");
$("#play").onclick = () => video.paused ? video.play() : video.pause();
$("#position").oninput = event => { video.currentTime = event.target.value; };
$("#full-screen").hidden = !document.fullscreenEnabled;
$("#full-screen").onclick = () => document.fullscreenElement ? document.exitFullscreen() : $("#stage").requestFullscreen();
