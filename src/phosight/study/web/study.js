// The course of a sitting, as a jsPsych timeline.
// Each direction's arrow, its keys, and its place in a grid of three by three.
const COMPASS = {
  "up left": ["↖", "7", "1/1"], up: ["↑", "8 ArrowUp", "1/2"], "up right": ["↗", "9", "1/3"],
  left: ["←", "4 ArrowLeft", "2/1"], right: ["→", "6 ArrowRight", "2/3"],
  "down left": ["↙", "1", "3/1"], down: ["↓", "2 ArrowDown", "3/2"], "down right": ["↘", "3", "3/3"],
};

// A jsPsych plugin whose trial is an async function of the display.
class Scripted {
  static info = { name: "scripted", version: "1", parameters: { run: { type: jsPsychModule.ParameterType.FUNCTION } }, data: {} };
  trial = (display, trial) => trial.run(display);
}

// A page of text with a button for each action.
function page(html, actions) {
  return {
    type: jsPsychHtmlButtonResponse,
    stimulus: html,
    choices: Object.keys(actions),
    button_layout: "flex",
    on_finish: (data) => Object.values(actions)[data.response]?.(),
  };
}

function choose(question, answer) {
  const buttons = question.choices.map((choice) => {
    const button = element("button", { ariaLabel: choice, onclick: () => answer(choice) }, choice);
    if (question.compass) [button.textContent, button.dataset.keys, button.style.gridArea] = COMPASS[choice];
    return button;
  });
  onkeydown = ({ key, repeat }) => {
    if (!repeat) buttons.find((button) => button.dataset.keys?.split(" ").includes(key))?.click();
  };
  return element("div", { className: question.compass ? "compass" : "choices" }, ...buttons);
}

function type(question, answer) {
  const input = element("input", { required: true, maxLength: question.length, autocomplete: "off", spellcheck: false });
  input.ariaLabel = question.prompt;
  input.oninput = () => (input.value = input.value.replace(/[^\p{L}\p{N}]/gu, ""));
  const onsubmit = (event) => {
    event.preventDefault();
    answer(input.value.toUpperCase());
  };
  return element("form", { onsubmit }, input, element("button", {}, "Enter"));
}

function ask(display, question) {
  return new Promise((answer) => {
    const answers = (question.choices.length ? choose : type)(question, answer);
    display.replaceChildren(element("h2", {}, question.prompt), answers);
    display.querySelector("input")?.focus();
  });
}

async function runTrial(display, block, stimulus, trial) {
  if (shareOfWindow() > 1) await calibrate(display);
  const { onset, offset } = await present(display, stimulus, block.box);
  const response = await ask(display, block.question);
  const [rt_ms, shown_ms] = [performance.now() - offset, offset - onset].map(Math.round);
  const px_per_degree = (pixelsPerDistance() * devicePixelRatio * Math.tan(Math.PI / 180)).toFixed(2);
  onkeydown = null;
  record.add({ trial, stimulus: stimulus.name, response, rt_ms, shown_ms, px_per_degree });
}

function introduction({ question }, number, part) {
  const keys = question.choices.length > 4 ? "the number pad" : "the arrow keys";
  const how = !question.choices.length ? "Type your answer and press Enter." : `Click your answer${question.compass ? `, or use ${keys}` : ""}.`;
  const html = `<h1>Part ${number + 1} of ${PLAN.blocks.length}${part === "practice" ? ": practice" : ""}</h1>
    <p>You will see ${question.shown}, made of spots of light. Then you are asked: “${question.prompt}”</p>
    <p>${how}</p><p>${part === "practice" ? "These few answers do not count." : "These answers count."}</p>`;
  return page(html, { Start: null, "Stop and save": () => jsPsych.abortExperiment() });
}

// Every trial that has no answer yet, each group of them after its introduction.
function remaining() {
  const [timeline, done] = [[], record.read().answers.length];
  let count = 0;
  for (const [number, block] of PLAN.blocks.entries()) {
    for (const part of ["practice", "trials"]) {
      const numbered = block[part].map((stimulus) => [stimulus, ++count]).filter(([, trial]) => trial > done);
      if (numbered.length) timeline.push(introduction(block, number, part));
      timeline.push(...numbered.map((each) => ({ type: Scripted, run: (display) => runTrial(display, block, ...each) })));
    }
  }
  return timeline;
}

function say(heading, text, ...buttons) {
  document.body.replaceChildren(element("main", {}, element("h1", {}, heading), element("p", {}, text), ...buttons));
}

function finish() {
  if (!record.read().answers.length) return say("Thank you", "You gave no answers. You can close this page.");
  const erase = () => {
    if (!confirm("Erase the answers? Do so only if their file is saved, or if you withdraw them.")) return;
    record.erase();
    say("Erased", "This browser no longer holds the answers.");
  };
  const unfinished = remaining().length ? " To go on later, open this page again in this browser." : "";
  say(
    "Thank you",
    `Your answers are downloaded as a file. Please give it to the researcher.${unfinished}`,
    element("button", { onclick: record.download }, "Download again"),
    element("button", { onclick: erase }, "Erase from this browser"),
  );
  record.download();
}

function stop(reason) {
  const text = `Please tell the researcher, and reload the page to go on. Its folder must be whole and unzipped,
    and the browser must let it store data. (${reason})`;
  say("The study has stopped", text);
}

addEventListener("error", (event) => stop(event.message));

const jsPsych = initJsPsych({ display_element: "display", use_webaudio: false, override_safe_mode: true, on_finish: finish });
const consent = page(document.getElementById("consent").innerHTML, {
  "I agree": null,
  "I do not agree": () => jsPsych.abortExperiment(),
});
const instructions = page(
  `<h1>What to do</h1><p>Each trial starts with a small cross. Sit straight in front of it, and keep your eyes there,
  even if the picture appears to one side.</p><p>A picture is shown briefly inside a faint frame. Answer as accurately
  and as quickly as you can. Many are hard to make out: if you are not sure, guess. You are not told the answers.</p>
  <p>You can rest or stop between parts. If the page closes, open it again to go on.</p>`,
  { Continue: null },
);
const trials = remaining();
// The screen may be another one after a reload, so its calibration is always shown.
const opening = [...(record.read().answers.length ? [] : [consent]), { type: Scripted, run: calibrate }, instructions];
trials.length ? jsPsych.run([...opening, ...trials]).catch(stop) : finish();
