// Overlapping windows over a long text, and where to join them.
// Follows trainers/tasks/featurizers/tokens.py and trainers/tasks/targets/tags.py.

/** Return windows that cover all units. Each has at most `room` tokens, and overlaps by a quarter of that or two units. */
export function cutWindows(sizes, room) {
  const edges = [0];
  for (const size of sizes) edges.push(edges.at(-1) + size);
  const windows = [];
  for (let start = 0, stop = 0; stop < sizes.length; ) {
    stop = Math.max(start + 1, countBelow(edges, edges[start] + room + 1) - 1);
    windows.push({ start, stop });
    if (stop < sizes.length) {
      const overlapping = Math.min(countBelow(edges, edges[stop] - Math.floor(room / 4)), stop - 2);
      const reachingOn = countBelow(edges, edges[stop + 1] - room);
      start = Math.min(stop, Math.max(start + 1, overlapping, reachingOn));
    }
  }
  return windows;
}

/**
 * Return the part of each window that goes into the joined path, given the entity type of each of its units.
 * A seam lies near the middle of an overlap, after a unit to which both windows give the same type.
 */
export function chooseSeams(windows, kinds) {
  const seams = [0];
  for (let at = 1; at < windows.length; at++) {
    const [left, right] = [windows[at - 1], windows[at]];
    const shared = [];
    for (let unit = Math.max(right.start, seams.at(-1)); unit < left.stop; unit++) shared.push(unit);
    const agreed = shared.filter((unit) => kinds[at - 1][unit - left.start] === kinds[at][unit - right.start]);
    const offMiddle = (seam) => Math.abs(seam - (right.start + left.stop) / 2);
    const candidates = (agreed.length ? agreed : shared).map((unit) => unit + 1);
    seams.push(candidates.sort((a, b) => offMiddle(a) - offMiddle(b))[0] ?? left.stop);
  }
  seams.push(windows.at(-1).stop);
  return windows.map((window, at) => ({ start: seams[at] - window.start, stop: seams[at + 1] - window.start }));
}

function countBelow(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
