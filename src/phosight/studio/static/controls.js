// The form, and the one description of it from which every view is made.

import {upload} from "./requests.js";

export const form = document.querySelector("#controls");
export const $ = selector => form.querySelector(selector);
const field = name => form.elements[name];
const OTHER_LAYOUT = "other layout", MAP_FILE = "map file";
const CONVENTIONS = ["sheet", "y_down", "angle_origin", "clockwise", "hemisphere", "cortex_model", "eye"];

// Promises of uploaded files. One that was refused stays so until another file takes its place.
const files = {input: null, map: null};
export const gaze = {now: [0, 0], held: [0, 0]};
let choices = null;

export function setOptions(select, values, blank) {
  const chosen = select.value;
  select.replaceChildren(new Option(blank, ""), ...values.map(value => new Option(value)));
  select.value = values.includes(chosen) ? chosen : "";
}

/** Offers what the server now has, and tells whether a run on the page has been trained again or removed. */
export async function refreshChoices() {
  const earlier = choices;
  choices = await (await fetch("choices")).json();
  if (JSON.stringify(choices) === JSON.stringify(earlier)) return false;
  if (!earlier) {
    for (const [name, values] of Object.entries(choices.settings)) setOptions(field(name), values, "Automatic");
    field("implant").add(new Option("Another layout…", OTHER_LAYOUT));
  }
  return ["left", "right"].map((side, index) => {
    const chosen = field(side).value || choices.first[index];
    offerEncoders(field(side), chosen);
    return choices.runs[chosen] !== earlier?.runs[chosen];
  }).some(Boolean);
}

function offerEncoders(select, chosen) {
  const runs = Object.keys(choices.runs);
  if (!runs.includes(chosen) && !choices.names.includes(chosen)) runs.push(chosen);
  select.replaceChildren();
  for (const [label, values] of [["Trained runs", runs], ["No training", choices.names]]) {
    const group = Object.assign(document.createElement("optgroup"), {label});
    group.append(...values.map(value => new Option(choices.labels[value] ?? value, value)));
    if (values.length) select.append(group);
  }
  select.value = chosen;
}

function send(file, as) {
  const sent = ready.then(() => upload(file, as, choices.upload_bytes));
  sent.catch(() => {});  // It is reported when the controls are read.
  return sent;
}

export function chooseInput(file) {
  files.input = file && send(file, "input");
  field("source").value = "file";
  gaze.now = gaze.held = [0, 0];
}

export function chooseMap(file) {
  files.map = send(file, "map");
  $(`option[value="${MAP_FILE}"]`)?.remove();
  field("implant").add(new Option(file.name, MAP_FILE, false, true));
  // What was said of another file does not hold for this one.
  for (const control of $("#reading").elements) control.value = "";
  $("#participants").replaceChildren();
}

/** Shows the controls that apply, and disables the others, which leaves them out of the description. */
function showApplicable(moving) {
  const source = field("source").value, implant = field("implant").value;
  const facts = {
    [source]: true,
    still: source === "file" && !moving,
    video: source === "file" && moving,
    pointer: field("pointer").checked && (source === "camera" || (source === "file" && !moving)),
    "other-layout": implant === OTHER_LAYOUT,
    "map-file": implant === MAP_FILE,
  };
  for (const part of form.querySelectorAll("[data-when]")) {
    part.hidden = part.disabled = !part.dataset.when.split(" ").some(fact => facts[fact]);
  }
  form.classList.toggle("gazing", facts.pointer);
  for (const output of form.querySelectorAll("output")) {
    output.value = document.getElementById(output.htmlFor).value + output.dataset.unit;
  }
}

export const source = () => field("source").value;

/** The controls that decide the two models, once an uploaded map has arrived. */
export async function describeModels() {
  await ready;
  const map = field("implant").value === MAP_FILE ? await files.map : null;
  const data = new FormData(form), given = name => data.get(name) || undefined;
  const lines = name => data.getAll(name).flatMap(text => text.split("\n")).filter(line => line.trim());
  const reading = Object.fromEntries(CONVENTIONS.map(name => [name, given(name)]));
  for (const name of ["where", "column"]) if (lines(name).length) reading[name] = lines(name);
  return {
    ...Object.fromEntries(["left", "right", "simulator", "cap", "dropout", "position_error"].map(n => [n, given(n)])),
    ...(map ? {map_file: map.key, reading} : {layout: data.get("layout")?.trim() ?? given("implant")}),
  };
}

let moving = false;

export async function describe() {
  showApplicable(moving);
  const input = source() === "file" ? await files.input : null;
  showApplicable(moving = input?.moving ?? false);
  const models = await describeModels(), data = new FormData(form);
  return {
    models,
    file: input?.key,
    word: data.get("word") ?? undefined,
    zoom: data.get("zoom") ?? undefined,
    fit: data.has("fit"),
    invert: data.has("invert"),
    gaze: data.has("pointer") ? gaze.now : undefined,
    fading: data.has("fading"),
  };
}

const ready = refreshChoices();
