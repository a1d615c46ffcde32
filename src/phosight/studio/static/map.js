// The map's panel: the choices that an uploaded file leaves, and the plot of what was read.

import {$, describeModels, setOptions} from "./controls.js";
import {ask} from "./requests.js";

// A plot is slow, and the server does one thing at a time.
const PERCEPTS_FIRST_MS = 250;
let shown = null, work = new AbortController();

function offer({sheets, participants}) {
  setOptions($("#sheet"), sheets, "Choose…");
  $("#sheet").parentElement.hidden = sheets.length < 2;
  const box = $("#participants"), key = JSON.stringify(participants);
  if (!participants || (box.dataset.key === key && box.children.length)) return false;
  const wasChosen = [...box.querySelectorAll("select")].some(select => select.value);
  box.dataset.key = key;
  box.replaceChildren(...Object.entries(participants).map(([heading, values], index) => {
    const select = Object.assign(document.createElement("select"), {name: "where", id: `participant-${index}`});
    select.append(new Option("Choose…", ""), ...values.map(value => new Option(value, `${heading}=${value}`)));
    const label = Object.assign(document.createElement("label"), {htmlFor: select.id, textContent: heading});
    const pair = document.createElement("div");
    pair.append(label, select);
    return pair;
  }));
  return wasChosen;
}

/** Brings the panel in line with the controls. `changed` is called if that takes away a choice that was made. */
export async function refreshMap(changed) {
  const models = await describeModels().catch(() => null);
  const controls = models && {...models, cap: undefined, dropout: undefined, position_error: undefined};
  const key = JSON.stringify([controls, $("#map").open]);
  if (key === shown) return;
  forgetMap();
  shown = key;
  if (!controls || !$("#map").open) return;
  const {signal} = work;
  try {
    if (controls.map_file && offer(await ask("map-choices", controls, signal))) return changed();
    await new Promise(done => setTimeout(done, PERCEPTS_FIRST_MS));
    const {plot, summary} = await ask("map", controls, signal);
    signal.throwIfAborted();
    Object.assign($("#plot"), {src: plot, hidden: false});
    $("#summary").textContent = summary;
  } catch {
    // The view meets the same problem, and reports it.
  }
}

export function forgetMap() {
  work.abort();
  work = new AbortController();
  shown = null;
  $("#plot").hidden = true;
  $("#summary").textContent = "";
}
