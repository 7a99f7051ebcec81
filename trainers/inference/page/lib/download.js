// Files from their chunks, each checked by size and hash.

export async function fetchJson(address) {
  const bytes = await fetchBytes(address, { cache: "no-cache" });
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    throw damaged(address, "it is not JSON");
  }
}

/** Return the bytes of each part, by name. */
export async function download(parts, base, onProgress) {
  const total = Object.values(parts).reduce((sum, part) => sum + storedSize(part), 0);
  const stop = new AbortController();
  let loaded = 0;

  function advance(bytes) {
    loaded += bytes;
    if (!stop.signal.aborted) onProgress({ loaded, total });
  }

  async function join(part) {
    const whole = new Uint8Array(storedSize(part));
    let filled = 0;
    for (const chunk of part.chunks) {
      whole.set(await fetchChunk(new URL(chunk.file, base), chunk, stop.signal, advance), filled);
      filled += chunk.bytes;
    }
    return part.gzip ? gunzip(whole) : whole;
  }

  advance(0);
  try {
    const named = Object.entries(parts).map(async ([name, part]) => [name, await join(part)]);
    return Object.fromEntries(await Promise.all(named));
  } finally {
    stop.abort(); // once one chunk has failed, the others are of no use
  }
}

/** Refuse labels or preprocessing that differ from their copy, whose hash was checked. */
export function checkDescription({ parts, ...described }, copy, address) {
  if (!copy || canonical(described) !== canonical(JSON.parse(new TextDecoder().decode(copy)))) {
    throw damaged(address, "it was changed since it was written");
  }
}

function canonical(value) {
  const sorted = (object) => Object.fromEntries(Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1)));
  const isObject = (each) => each !== null && typeof each === "object" && !Array.isArray(each);
  return JSON.stringify(value, (_, each) => (isObject(each) ? sorted(each) : each));
}

function storedSize(part) {
  return part.chunks.reduce((sum, chunk) => sum + chunk.bytes, 0);
}

async function fetchChunk(address, expected, signal, advance) {
  const bytes = await fetchBytes(address, { signal }, advance);
  let fault;
  if (bytes.length !== expected.bytes) fault = `it has ${bytes.length} bytes, not ${expected.bytes}`;
  else if ((await sha256(bytes)) !== expected.sha256) fault = "it does not match its hash";
  if (!fault) return bytes;
  // Or the browser's cache would go on serving the damaged copy once the file is fixed.
  await fetchBytes(address, { signal, cache: "reload" });
  throw damaged(address, fault);
}

async function fetchBytes(address, options, advance = () => {}) {
  const pieces = [];
  try {
    const response = await fetch(address, options);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const reader = response.body.getReader();
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      pieces.push(piece.value);
      advance(piece.value.length);
    }
  } catch (error) {
    throw new Error(`${address} could not be loaded: ${error.message}. Check that the whole folder is served.`);
  }
  return new Uint8Array(await new Blob(pieces).arrayBuffer());
}

function damaged(address, fault) {
  return new Error(`${address} is damaged: ${fault}. Copy the folder to the server again.`);
}

async function sha256(bytes) {
  // Browsers keep their own hashing from pages that come over plain http from another host.
  if (!crypto.subtle) return (await import("../vendor/sha256.js")).sha256(bytes);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function gunzip(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}
