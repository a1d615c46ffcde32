// The webcam. It is held only while its frames are being shown.

import {Refusal} from "./requests.js";

const WANTED = {video: {width: 640, height: 480, frameRate: 30}};
const video = Object.assign(document.createElement("video"), {muted: true, playsInline: true});
const canvas = document.createElement("canvas");
let opening = null, lastTime = 0;

async function open() {
  try {
    return await navigator.mediaDevices.getUserMedia(WANTED);
  } catch (error) {
    throw new Refusal({error: `the webcam cannot be used (${error.message}): connect it, and let this page use it`});
  }
}

export function release() {
  opening?.then(stream => stream.getTracks().forEach(track => track.stop()), () => {});
  opening = video.srcObject = null;
}

/** The next frame as a JPEG. */
export async function nextFrame(signal) {
  const stream = await (opening ??= open());
  signal.throwIfAborted();
  if (video.srcObject !== stream) video.srcObject = stream;
  if (video.paused) await video.play();
  await new Promise(done => setTimeout(done, lastTime + 1000 / WANTED.video.frameRate - performance.now()));
  signal.throwIfAborted();
  if (!stream.active) throw new Refusal({error: "the webcam has been disconnected"});
  lastTime = performance.now();
  Object.assign(canvas, {width: video.videoWidth, height: video.videoHeight});
  canvas.getContext("2d", {willReadFrequently: true}).drawImage(video, 0, 0);
  // `toBlob` waits for the browser to be idle, which can take longer than a frame.
  const text = atob(canvas.toDataURL("image/jpeg", 0.9).split(",")[1]), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}
