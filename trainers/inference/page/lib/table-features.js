// Hashed categories and free text as features. Follows trainers/tasks/table_features.py.

const BUCKETS = 4096;
const UNSPACED = /[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]/g;
const WORD = /[\p{L}\p{M}\p{N}]+|[\p{So}!?]/gu;

export function hashedFeatures(category) {
  const digest = crc32(new TextEncoder().encode((category ?? "").replace(/^0+(?=[0-9]+$)/, "")));
  const features = new Array(2 * BUCKETS).fill(0);
  features[digest % BUCKETS] = features[BUCKETS + (Math.floor(digest / BUCKETS) % BUCKETS)] = 1;
  return features;
}

export function termFeatures(text, terms) {
  const words = (text ?? "").normalize("NFKC").toLowerCase().replace(UNSPACED, " $& ").match(WORD) ?? [];
  const found = new Set([...words, ...words.slice(1).map((word, at) => `${words[at]} ${word}`)]);
  const weight = 1 / Math.sqrt(terms.filter((term) => found.has(term)).length);
  return terms.map((term) => (found.has(term) ? weight : 0));
}

function crc32(bytes) {
  let remainder = -1;
  for (const byte of bytes) {
    remainder ^= byte;
    for (let bit = 0; bit < 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? 0xedb88320 : 0);
  }
  return ~remainder >>> 0;
}
