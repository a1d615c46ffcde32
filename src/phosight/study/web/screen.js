// Calibration, and timed pictures at their true size and place.
// A box is [left, right, bottom, top] in viewing distances from the fixation cross.
const CARD_CM = 8.56;
const CROSS = [-0.005, 0.005, -0.005, 0.005];
// The cross keeps one place throughout, chosen so that it and every block's box fit in the window.
const BOUNDS = [Math.min, Math.max, Math.min, Math.max].map((most, side) =>
  most(CROSS[side], ...PLAN.blocks.map((block) => block.box[side])),
);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The card is kept in device pixels, which a change of the browser's zoom leaves alone.
function pixelsPerDistance({ card, distance } = record.read().screen) {
  return (card / devicePixelRatio / CARD_CM) * distance;
}

function shareOfWindow(screen) {
  const [left, right, bottom, top] = BOUNDS;
  return pixelsPerDistance(screen) * Math.max((right - left) / innerWidth, (top - bottom) / innerHeight);
}

function calibrate(display) {
  display.replaceChildren(document.getElementById("calibration").content.cloneNode(true));
  const form = display.querySelector("form");
  const before = record.read().screen ?? { card: 324 * devicePixelRatio, distance: PLAN.distanceCm };
  form.card.value = before.card / devicePixelRatio;
  form.distance.value = before.distance;
  form.card.oninput = () => (form.querySelector(".card").style.width = `${form.card.value}px`);
  form.card.oninput();
  form.full.onclick = () => document.documentElement.requestFullscreen();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      const screen = { card: form.card.value * devicePixelRatio, distance: Number(form.distance.value) };
      if (shareOfWindow(screen) <= 1) return resolve(record.change({ screen }));
      const farthest = Math.floor(screen.distance / shareOfWindow(screen));
      form.querySelector("[role=alert]").textContent =
        `The pictures would not fit in this window. Use the full screen or a larger one, or sit within ${farthest} cm.`;
    };
  });
}

function place(target, [left, right, bottom, top]) {
  const scale = pixelsPerDistance();
  Object.assign(target.style, {
    left: `${innerWidth / 2 + scale * (left - (BOUNDS[0] + BOUNDS[1]) / 2)}px`,
    top: `${innerHeight / 2 - scale * (top - (BOUNDS[2] + BOUNDS[3]) / 2)}px`,
    width: `${scale * (right - left)}px`,
    height: `${scale * (top - bottom)}px`,
  });
  return target;
}

async function load(stimulus) {
  const pictures = Array.from({ length: stimulus.frames }, (_, frame) =>
    element("img", { src: `pictures/${stimulus.name}-${frame}.png`, alt: "" }),
  );
  await Promise.all(pictures.map((picture) => picture.decode()));
  return pictures;
}

const nextRefresh = () => new Promise(requestAnimationFrame);

// Wait for the refresh of the screen that is nearest to a time, and give its own time.
async function refreshAt(time) {
  let now = await nextRefresh();
  for (let step = 0; now + step / 2 < time; ) {
    const before = now;
    now = await nextRefresh();
    step = now - before;
  }
  return now;
}

// Show the cross and then the stimulus, and give the times at which the stimulus came and went.
async function present(display, stimulus, box) {
  const pictures = await load(stimulus);
  const frame = place(element("div", { className: "frame" }), box);
  const cross = place(element("div", { className: "cross" }), CROSS);
  display.replaceChildren(element("div", { className: "stage" }, frame, cross));
  const onset = await refreshAt(performance.now() + PLAN.fixationMs);
  record.change({ showings: record.read().showings + 1 });
  // The cross stays beside an off-centre picture, but would hide part of one that surrounds it.
  const inMiddle = (low, high) => Math.abs(low + high) < 0.8 * (high - low);
  cross.hidden = inMiddle(box[0], box[1]) && inMiddle(box[2], box[3]);
  let offset;
  for (const [number, picture] of pictures.entries()) {
    frame.replaceChildren(picture);
    offset = await refreshAt(onset + (number + 1) * stimulus.frameMs);
  }
  return { onset, offset };
}
