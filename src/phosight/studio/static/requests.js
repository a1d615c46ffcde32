// Talking to the studio's server.

export class Refusal extends Error {
  constructor({error, columns = []}) {
    super(error);
    this.columns = columns;
  }
}

async function post(path, parameters, body, signal) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, {method: "POST", body, signal});
  if (!response.ok) throw new Refusal(await response.json());
  return response;
}

export async function ask(path, controls, signal) {
  return (await post(path, {controls: JSON.stringify(controls)}, null, signal)).json();
}

export async function upload(file, as, limit) {
  if (file.size > limit) throw new Refusal({error: `${file.name} is past the limit of ${limit / 2 ** 20} MiB`});
  return (await post("uploads", {name: file.name, as}, file)).json();
}

/** Yields glimpses of work in progress, and then the finished view. */
export async function* views(controls, frame, signal) {
  const response = await post("view", {controls: JSON.stringify(controls)}, frame, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "", view;
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (view of lines.map(line => JSON.parse(line))) {
      signal.throwIfAborted();
      if ("error" in view) throw new Refusal(view);
      yield view;
    }
  }
  if (!view?.sides) throw new Refusal({error: "the studio stopped before it had finished"});
}
