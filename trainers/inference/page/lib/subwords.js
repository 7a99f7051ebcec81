// A word to the ids of its pieces.

const UNKNOWN_PENALTY = 10; // below the least likely piece

const MODELS = { WordPiece: wordPiece, BPE: bytePairs, Unigram: unigram };

export function subwordModel(saved) {
  const { vocab } = saved;
  const ids = new Map(Array.isArray(vocab) ? vocab.map(([piece], id) => [piece, id]) : Object.entries(vocab));
  return { encode: MODELS[saved.type](saved, ids), idOf: (piece) => ids.get(piece) };
}

/** Cut a word by taking the longest piece that fits, from the left. */
function wordPiece({ unk_token: unknown, continuing_subword_prefix: prefix, max_input_chars_per_word: most }, ids) {
  return (word) => {
    const characters = [...word];
    if (characters.length > most) return [ids.get(unknown)];
    const piece = (start, stop) => (start ? prefix : "") + characters.slice(start, stop).join("");
    const pieces = [];
    for (let start = 0, stop; start < characters.length; start = stop) {
      stop = characters.length;
      while (stop > start && !ids.has(piece(start, stop))) stop--;
      if (stop === start) return [ids.get(unknown)];
      pieces.push(ids.get(piece(start, stop)));
    }
    return pieces;
  };
}

/** Neighbours are merged, in the order in which the merges were learnt. */
function bytePairs({ merges, unk_token: unknown, ignore_merges: wholeWords }, ids) {
  const rankOf = new Map(merges.map(([left, right], rank) => [`${left} ${right}`, rank]));
  return (word) => {
    if (wholeWords && ids.has(word)) return [ids.get(word)];
    const pieces = [...word].map((each) => (ids.has(each) ? each : unknown)).filter((each) => each !== null);
    const rankAt = (at) => rankOf.get(`${pieces[at]} ${pieces[at + 1] ?? ""}`) ?? merges.length;
    const ranks = pieces.map((_, at) => rankAt(at));
    for (;;) {
      let best = 0;
      for (let at = 1; at < ranks.length; at++) if (ranks[at] < ranks[best]) best = at;
      if (!(ranks[best] < merges.length)) return pieces.map((piece) => ids.get(piece));
      pieces.splice(best, 2, pieces[best] + pieces[best + 1]);
      ranks.splice(best, 2, rankAt(best));
      if (best > 0) ranks[best - 1] = rankAt(best - 1);
    }
  };
}

/** Cut a word in the likeliest way. A run of unknown characters is one piece. */
function unigram({ vocab, unk_id: unknown }, ids) {
  const longest = vocab.reduce((most, [piece]) => Math.max(most, piece.length), 1);
  const unknownScore = vocab.reduce((least, [, score]) => Math.min(least, score), Infinity) - UNKNOWN_PENALTY;
  return (word) => {
    const characters = [...word];
    const best = [{ score: 0 }]; // for each length, the last piece of the best cut
    for (let start = 0; start < characters.length; start++) {
      let piece = "";
      for (let stop = start + 1; stop <= Math.min(characters.length, start + longest); stop++) {
        const id = ids.get((piece += characters[stop - 1]));
        if (id === undefined && stop > start + 1) continue;
        const score = best[start].score + (id === undefined ? unknownScore : vocab[id][1]);
        if (!best[stop] || score > best[stop].score) best[stop] = { score, start, id: id ?? unknown };
      }
    }
    const pieces = [];
    for (let stop = characters.length; stop > 0; stop = best[stop].start) {
      if (best[stop].id !== unknown || pieces.at(-1) !== unknown) pieces.push(best[stop].id);
    }
    return pieces.reverse();
  };
}
