// Categories and free text as features. Follows trainers/tasks/featurizers/table_features.py and table_privacy.py.

import { sha256 } from "../vendor/sha256.js"; // a page on plain http has no crypto.subtle
import { match } from "./categories.js";

const BUCKETS = 4096;
const HASH_DIGITS = 16;
const UNSPACED = /[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]/g;
const WORD = /[\p{L}\p{M}\p{N}]+|[\p{So}!?]/gu;

export function categoryFeatures(column, category, hashes, spelling) {
  const isKnown = (key) => hashes.includes(hashOf(column, key));
  const found = category === null ? null : hashOf(column, match(spelling, category, isKnown) ?? category);
  return hashes.map((hash) => Number(hash === found));
}

export function bucketFeatures(category) {
  const digest = crc32(utf8(category.replace(/^0+(?=[0-9]+$)/, "")));
  const features = new Array(2 * BUCKETS).fill(0);
  features[digest % BUCKETS] = features[BUCKETS + (Math.floor(digest / BUCKETS) % BUCKETS)] = 1;
  return features;
}

export function termFeatures(column, text, hashes) {
  const words = (text ?? "").normalize("NFKC").toLowerCase().replace(UNSPACED, " $& ").match(WORD) ?? [];
  const terms = new Set([...words, ...words.slice(1).map((word, at) => `${words[at]} ${word}`)]);
  const found = new Set([...terms].map((term) => hashOf(column, term)));
  const weight = 1 / Math.sqrt(hashes.filter((hash) => found.has(hash)).length);
  return hashes.map((hash) => (found.has(hash) ? weight : 0));
}

function hashOf(column, value) {
  return sha256(utf8(`${column}\n${value}`)).slice(0, HASH_DIGITS);
}

/** Half a surrogate pair gets three bytes of its own, as in Python. TextEncoder would replace it. */
function utf8(text) {
  const encoder = new TextEncoder();
  const half = (code) => [0xed, 0x80 | ((code >> 6) & 0x3f), 0x80 | (code & 0x3f)];
  return text.split(/(\p{Cs})/u).flatMap((part, at) => (at % 2 ? half(part.charCodeAt(0)) : [...encoder.encode(part)]));
}

function crc32(bytes) {
  let remainder = -1;
  for (const byte of bytes) {
    remainder ^= byte;
    for (let bit = 0; bit < 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? 0xedb88320 : 0);
  }
  return ~remainder >>> 0;
}
