// SentencePiece's table of replacements: the size of a double-array trie over UTF-8, the trie, and its strings.

const LONGEST_CLUSTER = 5; // bytes; a longer one is replaced character by character

export function charactersMap(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const trieBytes = new DataView(bytes.buffer).getUint32(0, true);
  const trie = new Uint32Array(bytes.buffer, 4, trieBytes / 4);
  const strings = bytes.subarray(4 + trieBytes);
  const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];
  const clusters = new Intl.Segmenter("und", { granularity: "grapheme" });

  const offset = (node) => (node >>> 10) << (node & 0x200 ? 8 : 0);
  const label = (node) => node & 0x800000ff;
  const hasLeaf = (node) => node & 0x100;

  /** Return what stands for the shortest start of `key` that the table has. */
  function lookUp(key) {
    let place = offset(trie[0]);
    for (const byte of key) {
      const node = trie[place ^ byte];
      if (byte === 0 || label(node) !== byte) break;
      place ^= byte ^ offset(node);
      if (hasLeaf(node)) {
        const start = trie[place] & 0x7fffffff;
        return decoder.decode(strings.subarray(start, strings.indexOf(0, start)));
      }
    }
    return undefined;
  }

  function replaced({ segment }) {
    const key = encoder.encode(segment);
    const whole = key.length <= LONGEST_CLUSTER ? lookUp(key) : undefined;
    return whole ?? Array.from(segment, (character) => lookUp(encoder.encode(character)) ?? character).join("");
  }

  return (text) => Array.from(clusters.segment(text), replaced).join("");
}
